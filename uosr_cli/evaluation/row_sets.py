"""Which rows each result is measured on, and how much each of them weighs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import Stored
from uosr_cli.data.truth import (
    BY_PREDICTION,
    group_values,
    require_few_groups,
    row_sets,
)
from uosr_cli.errors import InputError, require_unknown_share
from uosr_cli.io import values
from uosr_cli.io.values import Value, Values, value_order
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED

FULL_SPECTRUM = "full spectrum"


class RowSet(NamedTuple):
    """Known rows of one test set, the rows of one unknown set, and perhaps of one group only."""

    ood: str | None
    mask: Array
    test_set: str | None = None
    group: Value = None


class Weighting(NamedTuple):
    unknown_share: float | None = None
    balanced: bool = False
    weight: str | None = None  # a column

    def checked(self) -> "Weighting":
        require_unknown_share(self.unknown_share)
        return self

    def of_column(self, rows: Split) -> Array:
        """An unknown set that lacks the column has weights of 1."""
        if self.weight is None:
            return np.ones(len(rows))
        name, found = Stored(self.weight), []
        for part in rows.slices:
            if not (reason := part.why_unavailable(name)):
                found += [batch[name] for batch in part.read([name], len(part))]
            elif part.unknown_set is None:
                raise InputError(f"--weight {self.weight}: {reason}.")
            else:
                found.append(np.ones(len(part)))
        weights = np.concatenate(found, dtype=np.float64)
        if (odd := (weights < 0) | (weights > 1e12)).any() or not weights.any():
            raise InputError(
                f"{rows.locate(int(odd.argmax()))}: column '{self.weight}' holds "
                f"{weights[odd.argmax()]:g}. Weights must be from 0 to 1e12, and not all 0."
            )
        return weights

    def weights(self, given: Array, labels: Array, unknown: Array) -> Array:
        """For one set of rows. Whole numbers count as repeats, and others are scaled to mean 1."""
        weights, known = given.copy(), ~unknown
        if self.balanced and weights[known].any():
            sizes = np.bincount(labels[known], weights[known])
            weights[known] *= (sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, 1))[
                labels[known]
            ]
        if (
            (share := self.unknown_share) is not None
            and weights[known].any()
            and weights[unknown].any()
        ):
            weights[unknown] *= share / (1 - share) * weights[known].sum() / weights[unknown].sum()
        return (
            weights if (weights == weights.round()).all() else weights / weights[weights > 0].mean()
        )


def _test_sets(run: Run, full_spectrum: bool) -> Iterator[tuple[str | None, Array]]:
    rows = run.rows(EVALUATED)
    if full_spectrum:
        if not run.shifted:
            raise InputError(
                f"--full-spectrum: {run.name} has no shifted set. Add test_<name>.parquet."
            )
        yield FULL_SPECTRUM, np.ones(len(rows), bool)
        return
    plain = np.arange(len(rows)) < min((s.start for s in run.shifted.values()), default=len(rows))
    yield None, plain
    for name, span in run.shifted.items():
        mask = plain & rows.unknown
        mask[span] = True
        yield name, mask


def _groups(rows: Split, by: str, prediction: Array | None) -> Iterator[tuple[Value, Array]]:
    """An unknown row belongs to every group, unless it has a value that known rows have too."""
    if by == BY_PREDICTION and prediction is None:
        raise InputError(
            "--by prediction needs the model's predictions. Add logits, or name a column."
        )
    if by in (BY_PREDICTION, "label"):
        found = group_values(by, rows, rows.labels if prediction is None else prediction)
    else:
        found = values.joined(
            part.values(part.table.key_of(by))
            if part.unknown_set is None or part.table.columns.find(by)
            else Values(np.zeros(len(part), np.int32), [None])
            for part in rows.slices
        )
    names = sorted(found.take(~rows.unknown).present(), key=value_order)
    require_few_groups(len(names))
    shared = rows.unknown & ((by == "label") | ~found.among([n for n in names if n is not None]))
    for name in names:
        yield "(blank)" if name is None else name, found.among([name]) | shared


def judged_sets(
    run: Run, full_spectrum: bool = False, by: str | None = None, prediction: Array | None = None
) -> list[RowSet]:
    """With `by`, the whole comes first and then each group."""
    rows = run.rows(EVALUATED)
    groups = [(None, True), *(_groups(rows, by, prediction) if by else ())]
    tests, unknown_sets = list(_test_sets(run, full_spectrum)), row_sets(rows)
    found = (
        RowSet(ood, of_ood & of_test & of_group, test_set, group)
        for group, of_group in groups
        for test_set, of_test in tests
        for ood, of_ood in unknown_sets.items()
    )
    return [each for each in found if each.mask.any()]
