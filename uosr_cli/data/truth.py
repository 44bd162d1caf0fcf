"""What is known about each row, checked for judging and written beside per-row outputs."""

import math
from collections import Counter
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import OUTSIDE, marks_unknown
from uosr_cli.data.columns import BLANK_LABEL_COLUMN
from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.split import Split
from uosr_cli.errors import InputError, with_flags
from uosr_cli.io import arrow, values
from uosr_cli.io.values import Values
from uosr_cli.lists import counted, listing
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED, VERDICT

BlankLabels: TypeAlias = Literal["unknown", "skip"]
_ROWS_TO_TELL = 100
_CLEAR_SKILL = 0.25  # of the way from chance to no errors


def labelled_rows(run: OpenRun) -> Split:
    """The judged rows, checked to have what judging needs before any long work starts."""
    rows = run.rows(EVALUATED)
    if reason := rows.why_unavailable(VERDICT):
        raise InputError(f"{reason}. To score rows without labels, use `uosr score`.")
    rows.require_labels()
    return rows


def row_sets(rows: Split) -> dict[str | None, Array]:
    """For each unknown set, a mask of the known rows and that set."""
    sets = rows.unknown_sets
    names = [str(name) for name in sets.present() if name is not None]
    return {name: sets.among((name, None)) for name in names or (None,)}


def class_column(rows: Split, positions: Array) -> pa.Array:
    """Classes by the names that the labels use."""
    names = rows.classes.answers
    as_text = any(isinstance(name, str) for name in names)
    return Values(positions % len(names), names).to_arrow(as_text)


def label_values(rows: Split) -> Values:
    """Known rows by their class's name. An unknown row keeps the label that it came with."""
    both = values.joined([Values(rows.labels, [*rows.classes.names, None]), rows.values("label")])
    as_class, as_written = both.codes.reshape(2, -1)
    return Values(np.where(rows.labels == OUTSIDE, as_written, as_class), both.distinct)


def truth_columns(rows: Split, unknown: Array) -> dict[str, pa.Array]:
    if rows.verdicts is None:
        columns = {"label": label_values(rows).to_arrow()}
    else:
        columns = {VERDICT: arrow.from_numpy(rows.verdicts == 1, rows.verdicts < 0)}
    columns |= {
        "is_ood": arrow.from_numpy(unknown),
        "ood_set": rows.unknown_sets.to_arrow(as_text=True),
    }
    return columns | {BLANK_LABEL_COLUMN: arrow.from_numpy(rows.blank_labels())}


def require_blank_label_rule(rule: str | None) -> None:
    if rule not in (None, "unknown", "skip"):
        raise InputError(f"`--blank-labels` must be unknown or skip, not '{rule}'.")


def settle_blank_labels(run: OpenRun, rows: Split, rule: BlankLabels | None) -> Split:
    """A blank label may mean an unknown class, or a row that nobody has labelled yet."""
    if rule == "unknown" or not (blank := rows.blank_labels()).any():
        return rows
    if rule is None and rows.verdicts is not None:
        raise InputError(
            f"{rows.locate(int(blank.argmax()))}, column '{VERDICT}': the verdict is blank. Fill "
            "it in, or pass `--blank-labels skip` to leave out the rows that have none."
        )
    if rule is None:
        raise InputError(
            f"{rows.locate(int(blank.argmax()))}, column 'label': the label is blank, as it is in "
            f"{counted(int(blank.sum()), 'row')} of {len(rows):,}. Pass `--blank-labels unknown` "
            "if such rows are of unknown classes, or `--blank-labels skip` if they are not "
            "labelled yet."
        )
    if blank.all():
        raise InputError(f"no row of {run.name} has a label yet. Fill in the label column.")
    run.caveat(
        f"{blank.sum():,} of the {len(rows):,} rows have no label and are left out. The result "
        "holds for them too only if they are like the labelled ones."
    )
    return rows.where(~blank)


def shifted_labels(rows: Split, predictions: Array) -> str | None:
    """A warning, if the labels fit the predictions far better when moved by one."""
    gaps = (rows.labels - predictions)[~rows.unknown]
    if len(gaps) < 20 or len(rows.classes.names) < 3:
        return None
    accuracy = np.mean(gaps == 0)
    for shift, words in ((1, "plus"), (-1, "minus")):
        if (share := np.mean(gaps == shift)) > max(2 * accuracy, 0.4):
            return (
                f"the labels look shifted by one: they equal the prediction {words} one on "
                f"{share:.0%} of known rows, and the prediction on {accuracy:.0%}. "
                "Renumber them, or see `--first-label`."
            )
    return None


def about_unknown_rows(rows: Split) -> str | None:
    """How many rows are unknown, and what marked them."""
    marks = Counter[str]()
    for part, unknown in zip(rows.slices, rows.by_slice(rows.unknown)):
        if part.unknown_set is not None:
            marks[f"in the unknown set {part.unknown_set}"] += len(part)
        elif part.table.has("is_ood"):
            marks[f"flagged by '{part.table.columns.describe('is_ood')}'"] += int(unknown.sum())
        elif unknown.any():
            labels = sorted(part.values("label").take(unknown).present(), key=values.value_order)
            shown = listing(["a blank" if label is None else label for label in labels])
            if not all(map(marks_unknown, labels)):
                shown += f", outside {rows.classes.origin}"
            marks[f"labelled {shown}"] += int(unknown.sum())
    marks = +marks  # drops the counts of 0
    if not marks:
        return None
    reasons = "; ".join(
        f"{count:,} {how}" if len(marks) > 1 else how for how, count in marks.items()
    )
    return f"{marks.total():,} of the {len(rows):,} rows are unknown: {reasons}."


def at_chance(rows: Split, predictions: Array) -> str | None:
    """A warning, if there are enough rows to tell that the accuracy is no better than chance."""
    labels, predicted = rows.labels[~rows.unknown], predictions[~rows.unknown]
    if (
        len(labels) < _ROWS_TO_TELL
        or predicted.min() == predicted.max()
        or labels.min() == labels.max()
    ):
        return None
    accuracy = np.mean(labels == predicted)
    chance = 1 / np.count_nonzero(np.bincount(labels))
    noise = math.sqrt(chance * (1 - chance) / len(labels))
    beats_chance = accuracy > chance + 2.5 * noise
    may_be_skilled = accuracy + 2 * noise > chance + _CLEAR_SKILL * (1 - chance)
    if beats_chance or may_be_skilled:
        return None
    causes = shifted_labels(rows, predictions) or (
        "the classes may be in another order (`--classes`), the labels may number a subset of the "
        "outputs (`--keep-outputs`), or the labels and the outputs may be in different row orders."
    )
    return (
        f"accuracy is {accuracy:.1%} on {len(labels):,} known rows, no better than chance: {causes}"
    )


def require_skill(run: OpenRun, predictions: Array | None) -> list[str]:
    """Refuse accuracy at chance, unless the run allows it. Lesser doubts come back as notes."""
    rows = run.rows(EVALUATED)
    if predictions is None or rows.verdicts is not None:
        return []
    if (doubt := at_chance(rows, predictions)) and not run.options.allow_chance:
        where = rows.slices[0].table.name
        raise InputError(
            f"{where}: {doubt} If the model is really that bad, pass `--allow-chance`."
        )
    note = doubt or shifted_labels(rows, predictions)
    return [with_flags(note)] if note else []
