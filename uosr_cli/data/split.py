"""The rows of one split, from one source or several, as the engine and workflows see them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import OUTSIDE, Classes, is_blank, refuse_near_miss
from uosr_cli.data.columns import BLANK_LABEL_COLUMN
from uosr_cli.data.table_slice import ColumnName, Content, Stored, TableSlice, holds
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.values import Values
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.vocabulary import UNKNOWN_CLASS

DEFAULT_SET = "test"


class Split:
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
            labels[maybe_known] = self.classes.positions(known := part.where(maybe_known), "label")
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
        """A flag decides where there is one, and otherwise the label."""
        unknown: Array = self.labels == OUTSIDE
        for part, rows in zip(self.slices, self.by_slice(unknown)):
            if part.table.has("is_ood") or not part.table.has("label"):
                rows[:] = part.flagged()
        return unknown

    def blank_labels(self) -> Array:
        """The rows that count as unknown only because their label is blank."""
        masks = []
        for part, unknown in zip(self.slices, self.by_slice(self.unknown)):
            if marked := part.table.columns.find(BLANK_LABEL_COLUMN):
                masks.append(part.values((marked,)).among([1]))
            elif part.table.has("is_ood") or part.unknown_set is not None:
                masks.append(np.zeros(len(part), bool))
            else:
                masks.append(unknown & part.values("label").map(is_blank))
        return np.concatenate(masks)

    def require_labels(self) -> None:
        """Refuse rows that are said to be known but have no class."""
        unlabelled = (self.labels == OUTSIDE) & ~self.unknown
        for part, rows in zip(self.slices, self.by_slice(unlabelled)):
            if rows.any():
                why = "{} is not one of the model's classes, yet is_ood says that the row is "
                why += "known. Give it a label, or flag it as unknown."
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
        """Rows without an id are numbered by their place in the split."""
        chunks = [
            part.table.ids(part.rows)
            if part.table.has("id")
            else arrow.from_numpy(np.arange(start, start + len(part)))
            for part, start in zip(self.slices, self._starts)
        ]
        return arrow.joined_ids(chunks)

    def shown(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Columns to carry along, such as a text. They are null where a table lacks them."""
        found = {}
        for name in names:
            own = [part.table.columns.find(name) for part in self.slices]
            if not any(own):
                raise InputError(f"`--show {name}`: {self.slices[0].table.absent(name)}.")
            chunks = [
                arrow.plain(chunk)
                for part, column in zip(self.slices, own)
                for chunk in (
                    part.table.chunks(column, part.rows)
                    if column
                    else [pa.nulls(len(part), pa.string())]
                )
            ]
            alike = len({chunk.type for chunk in chunks}) == 1 and arrow.is_number(chunks[0].type)
            try:
                found[name] = (
                    pa.concat_arrays(chunks)
                    if alike
                    else pa.concat_arrays([c.cast(pa.large_string()) for c in chunks])
                )
            except pa.ArrowException:
                raise InputError(
                    f"`--show {name}`: it must hold text or one number per row."
                ) from None
        return found

    def group_names(self) -> pa.Array | None:
        """Each row's value in the `--group` column; None if no table of these rows has it."""
        if not any(part.table.has("group") for part in self.slices):
            return None
        return arrow.joined_ids([part.texts("group") for part in self.slices])

    @cached_property
    def dependent_units(self) -> Array | None:
        """The `units`, or None if every row is a unit of its own."""
        options = self.slices[0].table.options
        if (names := self.group_names()) is not None:
            codes = arrow.codes_of(names)
        elif wanted := options.columns.get("group"):
            raise InputError(f"`--group {wanted}`: {self.slices[0].table.absent(wanted)}.")
        elif self.has_ids() and options.all_columns().get("group") != "":
            by_slice = [arrow.codes_of(part.texts("id")) for part in self.slices]
            codes = np.concatenate([ids + start for ids, start in zip(by_slice, self._starts)])
        else:
            return None
        return codes if np.bincount(codes).max() > 1 else None

    @property
    def units(self) -> Array:
        """A number for each row, shared by rows that are not independent of each other.

        The `--group` column says which those are. Without one, an id that repeats in a table does.
        """
        return np.arange(len(self)) if self.dependent_units is None else self.dependent_units

    def _stored(self, part: TableSlice, column: ColumnName) -> ColumnName | None:
        """The column of numbers behind a column, or None if it is one of classes."""
        if column == "prediction" and not part.table.has("prediction"):
            return "argmax"
        of_classes = column in ("label", "prediction", UNKNOWN_CLASS) or holds(
            column, Content.CLASS
        )
        return None if of_classes else column

    def why_unavailable(self, column: ColumnName) -> str | None:
        """Why the column cannot be had, if it cannot."""
        for part in self.slices if column != UNKNOWN_CLASS else ():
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
        count = -(-len(self) // max(1, min(wanted, (1 << 22) // width // (1 + (width > 4096)))))
        return -(-len(self) // (count + (count > 1 and count % 2)))  # no thread left with a tail

    def _predictions(self, part: TableSlice, column: ColumnName) -> Array:
        if isinstance(column, Stored):
            return self.classes.positions(part, part.table.key_of(column.name))
        positions = self.classes.positions(part, "prediction")
        stray = positions == OUTSIDE
        if not part.outputs.role:  # nothing is looked up by position, so only gaps are faults
            stray &= part.values("prediction").map(lambda value: value is None) & ~part.flagged()
        if stray.any():
            why = f"{{}} is not a class of the model, going by {self.classes.origin or 'its rows'}"
            why += ". Give a class for every row, or ignore the column with `--column prediction=`"
            part.table.check("prediction", part.row_numbers()[stray], lambda _: True, why)
        return positions

    def _categories(self, part: TableSlice, column: ColumnName) -> Array:
        if column not in ("label", UNKNOWN_CLASS):
            return self._predictions(part, column)
        start = self._starts[self.slices.index(part)]
        whole = self.labels if column == "label" else self.unknown_classes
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
        """Exactly `size` rows each, but for the last, however the files are divided."""
        if not columns:
            yield from repeat({}, -(-len(self) // size))
            return
        held: list[dict[Any, Array]] = []
        filled = 0
        for count, batch in chain.from_iterable(
            self._slice_batches(part, columns, stored, size)
            for part, stored in self._numeric(columns)
        ):
            first = min(count, size - filled)
            rest = (slice(first + s.start, first + s.stop) for s in blocks(count - first, size))
            for span in (slice(0, first), *rest):
                held.append({column: batch[column][span] for column in columns})
                filled += span.stop - span.start
                if filled == size:
                    yield _stacked(held)
                    held, filled = [], 0
        if held:
            yield _stacked(held)


def _stacked(batches: list[dict[Any, Array]]) -> dict[Any, Array]:
    if len(batches) == 1:
        return batches[0]
    return {column: np.concatenate([batch[column] for batch in batches]) for column in batches[0]}
