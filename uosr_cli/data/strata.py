"""What `--by` means: the rows divided by their prediction, their label or a column's value.

These groups are strata. They have nothing to do with `--group`, which names units.
"""

from typing import NamedTuple

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io import values
from uosr_cli.io.values import Value, Values, repeated, value_order
from uosr_cli.numerics.arrays import Array, members

BY_PREDICTION, BY_LABEL = "prediction", "label"
BLANK = "(blank)"
MAX_STRATA = 10_000


def stratum_values(by: str, rows: Split, predictions: Array | None, strict: bool = False) -> Values:
    """Each row's predicted class, class, or value in the column `by`.

    An unknown row has no class, and gets None. So do the rows of an unknown set that lacks the
    column, unless `strict` makes that an error.
    """
    if by in (BY_PREDICTION, BY_LABEL):
        if by == BY_LABEL:
            rows.require_classes("`--by label`")
        positions = predictions if by == BY_PREDICTION else rows.labels
        if positions is None:
            raise InputError(
                "`--by prediction` needs the model's predictions. Add logits, or name a column."
            )
        return values.joined([Values(positions, rows.classes.answers)])
    return values.joined(
        repeated(None, len(part))
        if not strict and part.unknown_set is not None and not part.table.columns.find(by)
        else part.values(part.table.key_of(by))
        for part in rows.slices
    )


def has_strata(by: str, rows: Split) -> bool:
    return by in (BY_PREDICTION, BY_LABEL) or all(
        part.table.columns.find(by) for part in rows.slices
    )


def row_numbers_by_value(strata: Values) -> dict[Value, Array]:
    """The rows that have each value, with the values in order."""
    if np.count_nonzero(np.bincount(strata.codes)) > MAX_STRATA:
        raise InputError(
            f"`--by` makes more than {MAX_STRATA:,} groups. Name a column of categories."
        )
    numbers = {strata.at(rows[0]): rows for rows in members(strata.codes)}
    return {value: numbers[value] for value in sorted(numbers, key=value_order)}


class Strata(NamedTuple):
    """Every row is in exactly one place: the group of its value, or else among the `unplaced`."""

    groups: dict[Value, Array]  # row numbers by name
    unplaced: Array  # the unknown rows that have no value
    unplaced_labels: Values | None = None  # as they were written, when the groups are by label

    def all_named(self) -> dict[Value, Array]:
        """The groups, followed by the unplaced rows as groups of their own."""
        if self.unplaced_labels is None:
            blank = np.union1d(self.groups.get(BLANK, self.unplaced), self.unplaced)
            return self.groups | {BLANK: blank} if len(blank) else self.groups
        named = dict(self.groups)
        for label, places in row_numbers_by_value(self.unplaced_labels).items():
            name = BLANK if label is None else label
            # Unknown sets have their own numbering, so a label may equal that of a known class.
            named[f"{name} (unknown)" if name in self.groups else name] = self.unplaced[places]
        return named


def strata(by: str, rows: Split, predictions: Array | None) -> Strata:
    groups = row_numbers_by_value(stratum_values(by, rows, predictions))
    blank = groups.pop(None, np.zeros(0, int))
    if len(known := blank[~rows.unknown[blank]]):
        groups[BLANK] = known
    unplaced = blank[rows.unknown[blank]]
    return Strata(groups, unplaced, rows.values("label").take(unplaced) if by == BY_LABEL else None)
