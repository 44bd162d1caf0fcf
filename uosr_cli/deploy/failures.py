"""The accepted rows that were wrong, as a list to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uosr_cli.data.carried import shown_columns
from uosr_cli.data.split import Split
from uosr_cli.data.truth import label_values
from uosr_cli.numerics.arrays import Array

_LISTED = 10


def describe_rows(
    rows: Split, numbers: Array, positions: Array, uncertainty: Array, show: Sequence[str]
) -> list[dict[str, Any]]:
    """Each row's id, prediction, uncertainty and shown columns. The arrays are of all `rows`."""
    if not len(numbers):
        return []
    order, keep = np.argsort(numbers), np.zeros(len(rows), bool)
    keep[numbers] = True
    chosen = rows.where(keep)
    ids = chosen.ids().to_pylist() if rows.has_ids() else list(map(rows.locate, numbers[order]))
    shown = {name: values.to_pylist() for name, values in shown_columns(chosen, show).items()}
    names = rows.classes.answers
    return [
        {
            "id": ids[place],
            "prediction": names[positions[row]],
            "uncertainty": float(uncertainty[row]),
        }
        | {name: values[place] for name, values in shown.items()}
        for row, place in zip(numbers, np.argsort(order))
    ]


def worst_failures(
    rows: Split, failed: Array, positions: Array, uncertainty: Array, show: Sequence[str]
) -> list[dict[str, Any]]:
    """Describe the `failed` rows that have the lowest uncertainty."""
    # Refuse a wrong column name even if no row failed.
    shown_columns(rows.where(np.arange(len(rows)) == 0), show)
    numbers = np.flatnonzero(failed)
    numbers = numbers[np.argsort(uncertainty[numbers], kind="stable")[:_LISTED]]
    labels = label_values(rows)
    described = describe_rows(rows, numbers, positions, uncertainty, show)
    return [
        {"id": row["id"], "label": labels.at(int(number)), "unknown": bool(rows.unknown[number])}
        | row
        for number, row in zip(numbers, described)
    ]
