"""The rows of one split, from one source or several, as the engine and workflows see them."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.batching import even_batch_size, regrouped
from uosr_cli.data.classes import (
    ABSTENTION_REMEDY,
    OUTSIDE,
    Classes,
    is_blank,
    names_a_class,
    refuse_near_miss,
)
from uosr_cli.data.columns import BLANK_LABEL_COLUMN
from uosr_cli.data.table_slice import ColumnName, Content, Stored, TableSlice, holds
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.values import Values
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTENTION, NAMES_A_CLASS, UNKNOWN_CLASS, VERDICT

DEFAULT_SET = "test"
_ALWAYS_THERE = (UNKNOWN_CLASS, NAMES_A_CLASS, ABSTENTION)
_CATEGORIES = ("label", "prediction", *_ALWAYS_THERE)


class Split:
    """The rows of one split, as slices of one or more tables, with the model's classes."""

    def __init__(self, slices: Iterable[TableSlice], classes: Classes) -> None:
        self.slices = [part.in_order_of(classes.names) for part in slices if len(part)]
        self.classes = classes
        self._starts = np.cumsum([0, *map(len, self.slices)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __add__(self, other: "Split") -> "Split":
        return Split([*self.slices, *other.slices], self.classes)

    def where(self, keep: Array) -> "Split":
        if keep.all():
            return self
        masks = self.by_slice(keep)
        return Split(map(TableSlice.where, self.slices, masks), self.classes)

    def by_slice(self, values: Array) -> list[Array]:
        return np.split(values, self._starts[1:-1])

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        part = self.slices[index]
        return part.table.locate(int(part.row_numbers()[row - self._starts[index]]))

    def _slice_labels(self, part: TableSlice) -> Array:
        labels = np.full(len(part), OUTSIDE, np.int32)
        maybe_known = ~part.flagged()
        if part.table.has("label") and maybe_known.any():
            known = part.where(maybe_known)
            labels[maybe_known] = self.classes.positions(known, "label")
            if (outside := labels[maybe_known] == OUTSIDE).any():
                written = known.values("label")
                strays = written.take(outside).present()
                refuse_near_miss(known, strays, self.classes.names, set(written.present()))
        return labels

    @cached_property
    def labels(self) -> Array:
        """Each row's class, or OUTSIDE where it is unknown or has no label."""
        return np.concatenate([np.zeros(0, np.int32), *map(self._slice_labels, self.slices)])

    @cached_property
    def unknown(self) -> Array:
        """Which rows are unknown. A flag decides where there is one, and otherwise the label."""
        unknown: Array = self.labels == OUTSIDE
        for part, rows in zip(self.slices, self.by_slice(unknown)):
            if part.table.has("is_ood") or not part.table.has("label"):
                rows[:] = part.flagged()
        return unknown

    @cached_property
    def verdicts(self) -> Array | None:
        """Where a reviewer's verdict stands in for the label: 1 or 0, and -1 for other rows."""
        if not any(part.table.has(VERDICT) for part in self.slices):
            return None
        return np.concatenate(
            [
                part.table.yes_or_no(VERDICT, part.rows, may_be_blank=True)
                if part.table.has(VERDICT)
                else np.full(len(part), -1)
                for part in self.slices
            ]
        )

    def is_right(self, predictions: Array | None, chosen: Array | slice = slice(None)) -> Array:
        """Whether the predictions, which are of all the rows, are right on the `chosen` ones."""
        labels = self.labels[chosen]
        by_label = (labels != OUTSIDE) & (predictions is not None and predictions[chosen] == labels)
        is_right = by_label if self.verdicts is None else by_label | (self.verdicts[chosen] == 1)
        if self.classes.abstentions:  # whatever a method or a reviewer made of the row
            is_right &= self.abstentions[chosen] == 0
        return np.asarray(is_right)

    def require_classes(self, option: str) -> None:
        if self.verdicts is not None:
            raise InputError(
                f"{option} needs each row's class, and {self.slices[0].table.name} has only "
                "verdicts (right or wrong). Add a label column, or leave the option out."
            )

    @cached_property
    def abstentions(self) -> Array:
        """Each row's `abstention_position`: negative where the model abstained, and else 0."""
        if not self.classes.abstentions:
            return np.zeros(len(self), np.int32)
        positions = self.values("prediction").map(self.classes.abstention_position, np.int32)
        if (of_outputs := self.classes.abstaining_outputs()) is not None:
            for part, of_part in zip(self.slices, self.by_slice(positions)):
                if part.outputs.role and not part.table.has("prediction"):
                    of_part[:] = of_outputs[part.argmax()]
        return positions

    def blank_labels(self) -> Array:
        """The rows with a blank verdict, or that are unknown only because their label is blank."""
        masks = []
        for part, unknown in zip(self.slices, self.by_slice(self.unknown)):
            if marked := part.table.columns.find(BLANK_LABEL_COLUMN):
                masks.append(part.values((marked,)).among([1]))
            elif part.table.has(VERDICT):
                masks.append(~unknown & part.values(VERDICT).among([None]))
            elif part.table.has("is_ood") or part.unknown_set is not None:
                masks.append(np.zeros(len(part), bool))
            else:
                masks.append(unknown & part.values("label").map(is_blank))
        return np.concatenate(masks)

    def require_labels(self) -> None:
        """Refuse rows that are said to be known but have no class."""
        unlabelled = (self.labels == OUTSIDE) & ~self.unknown
        for part, rows in zip(self.slices, self.by_slice(unlabelled)):
            if part.table.has(VERDICT):
                part.table.yes_or_no(VERDICT, part.row_numbers()[rows])
            elif rows.any():
                why = (
                    "{} is not one of the model's classes, yet is_ood says that the row is "
                    "known. Give it a label, or flag it as unknown."
                )
                part.table.check("label", part.row_numbers()[rows], lambda _: True, why)

    def values(self, role: str) -> Values:
        """A column of categories as it was written."""
        return values.joined(part.values(role) for part in self.slices)

    @cached_property
    def unknown_sets(self) -> Values:
        """The name of each unknown row's set, and None for known rows."""
        spellings: dict[str, str] = {}

        def names(part: TableSlice) -> Values:
            codes, distinct = part.values("ood_set")
            default = part.unknown_set or DEFAULT_SET
            texts = (default if name is None else str(name) for name in distinct)
            return Values(codes, [spellings.setdefault(text.casefold(), text) for text in texts])

        codes, distinct = values.joined(map(names, self.slices))
        return Values(np.where(self.unknown, codes, np.int32(len(distinct))), [*distinct, None])

    @cached_property
    def unknown_classes(self) -> Array:
        """A number for each pair of unknown set and label: each set has its own classes."""
        labels = self.values("label")
        return self.unknown_sets.codes.astype(np.int64) * len(labels.distinct) + labels.codes

    def has_ids(self) -> bool:
        return any(part.table.has("id") for part in self.slices)

    def ids(self) -> pa.Array:
        """Rows without an id are numbered by their place, and tokens by that of their sequence."""
        chunks, start = [], 0
        for part in self.slices:
            places = part.source_rows() if part.table.has_tokens else np.arange(len(part))
            numbers = start + places
            start = numbers[-1] + 1
            has_ids = part.table.has("id")
            chunks.append(part.table.ids(part.rows) if has_ids else arrow.from_numpy(numbers))
        return arrow.joined_ids(chunks)

    def group_names(self) -> pa.Array | None:
        """Each row's value in the `--group` column; None if no table of these rows has it."""
        if not any(part.table.has("group") for part in self.slices):
            return None
        return arrow.joined_ids([part.texts("group") for part in self.slices])

    @cached_property
    def dependent_units(self) -> Array | None:
        """The `units`, or None if every row is a unit of its own."""
        options = self.slices[0].table.options
        by_id = self.has_ids() and options.all_columns().get("group") != ""
        if (names := self.group_names()) is not None:
            codes = arrow.codes_of(names)
        elif wanted := options.columns.get("group"):
            raise InputError(f"`--group {wanted}`: {self.slices[0].table.absent(wanted)}.")
        elif by_id or any(part.table.has_tokens for part in self.slices):
            by_slice = [
                arrow.codes_of(part.texts("id"))
                if by_id and part.table.has("id")
                else np.unique(part.source_rows(), return_inverse=True)[1]
                for part in self.slices
            ]
            codes = np.concatenate([ids + start for ids, start in zip(by_slice, self._starts)])
        else:
            return None
        return codes if np.bincount(codes).max() > 1 else None

    @property
    def units(self) -> Array:
        """A number for each row, shared by rows that are not independent of each other.

        The `--group` column says which those are. Without one, an id that repeats in a table does,
        and the tokens of one sequence are one unit.
        """
        return np.arange(len(self)) if self.dependent_units is None else self.dependent_units

    def _stored(self, part: TableSlice, column: ColumnName) -> ColumnName | None:
        """The stored column of numbers that gives `column`; None for a column of categories."""
        if column == "prediction" and not part.table.has("prediction"):
            return "argmax"
        of_classes = column in _CATEGORIES or holds(column, Content.CLASS)
        return None if of_classes else column

    def why_unavailable(self, column: ColumnName) -> str | None:
        """Why the column cannot be had, if it cannot. Labels give the verdict too."""
        if column == VERDICT:
            without = (part for part in self.slices if not part.table.has(VERDICT))
            return Split(without, self.classes).why_unavailable("label")
        if column in _ALWAYS_THERE:
            return None
        for part in self.slices:
            if column == "label" and not part.table.has("label") and part.flagged().all():
                continue
            if column == "prediction" and not (part.table.has("prediction") or part.outputs.role):
                if part.flagged().all():  # an unknown row is wrong whatever was predicted
                    continue
                return part.table.missing("logits", "prediction")
            if reason := part.why_unavailable(self._stored(part, column) or column):
                return reason
        return None

    def _numeric(
        self, columns: Collection[ColumnName]
    ) -> Iterator[tuple[TableSlice, list[ColumnName]]]:
        for part in self.slices:
            stored = dict.fromkeys(self._stored(part, column) for column in columns)
            yield part, [c for c in stored if c and (c != "argmax" or part.outputs.role)]

    def width(self, column: ColumnName) -> int:
        widths = (p.stored_width(c) for p, stored in self._numeric([column]) for c in stored)
        return max(widths, default=1)

    def batch_size(self, columns: Collection[ColumnName]) -> int:
        """Features go in batches big enough for a fast product; the rest, to stay in cache."""
        width = max(map(self.width, columns), default=1)
        wanted = 1024 if "features" in columns else min(max(256, (1 << 17) // width), 1 << 16)
        most_values = 1 << 21 if width > 4096 else 1 << 22
        return even_batch_size(len(self), max(1, min(wanted, most_values // width)))

    def _predictions(self, part: TableSlice, column: ColumnName) -> Array:
        if isinstance(column, Stored):
            return self.classes.positions(part, part.table.key_of(column.name))
        positions = self.classes.positions(part, "prediction")
        stray = positions == OUTSIDE
        if self.classes.abstentions:
            abstained = self.by_slice(self.abstentions)[self.slices.index(part)] < 0
            stray &= ~abstained
            if part.outputs.role and abstained.any():  # methods see the most likely class instead
                positions[abstained] = part.where(abstained).argmax()
        if not part.outputs.role:  # nothing is looked up by position, so only gaps are faults
            stray &= part.values("prediction").map(lambda value: value is None) & ~part.flagged()
        if stray.any():
            why = (
                f"{{}} is not a class of the model, going by {self.classes.origin or 'its rows'}. "
                "Give a class for every row, or ignore the column with "
                f"`--column prediction=`. {ABSTENTION_REMEDY}"
            )
            part.table.check("prediction", part.row_numbers()[stray], lambda _: True, why)
        return positions

    def _categories(self, part: TableSlice, column: ColumnName) -> Array:
        if column == "label":
            whole = self.labels
        elif column == UNKNOWN_CLASS:
            whole = self.unknown_classes
        elif column == NAMES_A_CLASS:
            whole = self.values("label").map(names_a_class)
        elif column == ABSTENTION:
            whole = self.abstentions
        else:
            return self._predictions(part, column)
        start = self._starts[self.slices.index(part)]
        return whole[start : start + len(part)]

    def _slice_batches(
        self, part: TableSlice, columns: Collection[ColumnName], stored: list[ColumnName], size: int
    ) -> Iterator[tuple[int, dict[Any, Array]]]:
        whole = {
            column: self._categories(part, column)
            for column in columns
            if self._stored(part, column) not in stored
        }
        start = 0
        for batch in part.read(stored, size) if stored else [{}]:
            count = len(batch[stored[0]]) if stored else len(part)
            if "prediction" in columns and "prediction" not in whole:
                batch["prediction"] = batch["argmax"].astype(np.int32)
            yield count, batch | {name: rows[start : start + count] for name, rows in whole.items()}
            start += count

    def batches(self, columns: Collection[ColumnName], size: int) -> Iterator[dict[Any, Array]]:
        """Batches of exactly `size` rows, except the last, however the files are divided."""
        if not columns:
            return repeat({}, -(-len(self) // size))
        by_slice = (
            self._slice_batches(part, columns, stored, size)
            for part, stored in self._numeric(columns)
        )
        return regrouped(chain.from_iterable(by_slice), columns, size)
