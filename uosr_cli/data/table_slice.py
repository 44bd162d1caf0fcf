"""Some rows of one table, all of which belong to one split."""

import math
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.data.outputs import Outputs
from uosr_cli.data.probabilities import OUTPUT_COLUMNS
from uosr_cli.data.table import Key, Table
from uosr_cli.io.arrow import refuse_first
from uosr_cli.io.values import Value, Values, repeated
from uosr_cli.numerics.arrays import Array


class Content(Enum):
    NUMBER = auto()
    NUMBER_OR_GAP = auto()
    CLASS = auto()


class Stored(NamedTuple):
    """A column that is asked for by its name in the file, and not by a role."""

    name: str
    content: Content = Content.NUMBER


ColumnName: TypeAlias = str | Stored


def holds(column: ColumnName, content: Content) -> bool:
    return isinstance(column, Stored) and column.content is content


_LARGEST_FEATURE = float(np.finfo(np.float32).max)  # so that squares and their sums stay finite
_TOO_LARGE = "a value is beyond the range of float32. Rescale the features."


class TableSlice:
    """`unknown_set` is set when the split itself says that the rows are unknown."""

    def __init__(
        self,
        table: Table,
        rows: Array | None = None,
        unknown_set: str | None = None,
        outputs: Outputs | None = None,
    ) -> None:
        self.table, self.rows, self.unknown_set = table, rows, unknown_set
        self._outputs = outputs

    @cached_property
    def outputs(self) -> Outputs:
        return self._outputs or Outputs(self.table, self.rows)

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def row_numbers(self) -> Array:
        return np.arange(len(self.table)) if self.rows is None else self.rows

    def where(self, keep: Array) -> "TableSlice":
        if keep.all():
            return self
        return TableSlice(self.table, self.row_numbers()[keep], self.unknown_set, self.outputs)

    def in_order_of(self, classes: Sequence[Value]) -> "TableSlice":
        outputs = self.outputs.in_order_of(classes)
        if outputs is self.outputs:
            return self
        return TableSlice(self.table, self.rows, self.unknown_set, outputs)

    def values(self, key: Key) -> Values:
        if not isinstance(key, str) or self.table.has(key):
            return self.table.values(key).take(self.rows)
        return repeated(None, len(self))

    def texts(self, role: str) -> pa.Array:
        """A column of names or numbers, such as ids; null where the table lacks it."""
        return (
            self.table.ids(self.rows, role)
            if self.table.has(role)
            else pa.nulls(len(self), pa.int64())
        )

    def padding(self) -> Array:
        """Which rows are padding, by their mask or their label.

        An unknown row may have the padding label only because it has no class, and is then kept.
        """
        masked = np.zeros(len(self), bool)
        if self.table.has("mask"):
            masked = self.table.yes_or_no("mask", self.rows) == 0
        is_ignored = self.values("label").among(self.table.options.ignore_labels)
        if not is_ignored.any():
            return masked
        flagged = self.flagged()
        if self.table.is_score_file or is_ignored[flagged].all():
            is_ignored &= ~flagged
        return np.asarray(masked | is_ignored)

    def answered(self) -> "TableSlice":
        """Without the rows on which the model abstained."""
        if not (names := {str(name).casefold() for name in self.table.options.abstentions}):
            return self
        return self.where(self.values("prediction").map(lambda v: str(v).casefold() not in names))

    def argmax(self) -> Array:
        return np.concatenate([batch["argmax"] for batch in self.read(["argmax"], 1024)])

    def source_rows(self) -> Array:
        """Each row's number in the files. For a token, that is the number of its sequence."""
        sequences = self.table.sequences
        return self.row_numbers() if sequences is None else sequences[self.row_numbers()]

    def flagged(self) -> Array:
        """The rows that are unknown whatever their label."""
        if self.unknown_set is not None:
            return np.ones(len(self), bool)
        return self.table.flags if self.rows is None else self.table.flags[self.rows]

    def _key(self, column: ColumnName) -> Key:
        if isinstance(column, Stored):
            return self.table.key_of(column.name)
        return str(self.outputs.role) if column in OUTPUT_COLUMNS else column

    def why_unavailable(self, column: ColumnName) -> str | None:
        if isinstance(column, Stored):
            return None if self.table.columns.find(column.name) else self.table.absent(column.name)
        if column in OUTPUT_COLUMNS:
            return self.outputs.why_unavailable(column)
        return None if self.table.has(column) else self.table.missing(column)

    def shape(self, column: ColumnName) -> tuple[int, ...]:
        if column in OUTPUT_COLUMNS:
            passes = self.outputs.shape[:-1] if column == "passes" else ()
            return (*passes, self.outputs.classes)
        if holds(column, Content.NUMBER_OR_GAP):
            return (1,)
        key = self._key(column)
        shape = self.table.shape(key, self.rows)
        if key == "features" and len(shape) > 1:
            self.table.refuse(key, 0, f"each row has shape {shape}. Pool it to one vector.")
        if key != "features" and shape != (1,):
            self.table.refuse(key, 0, "a score must be one number per row, not a vector.")
        return shape

    def stored_width(self, column: ColumnName) -> int:
        return math.prod(self.outputs.shape if column in OUTPUT_COLUMNS else self.shape(column))

    def read(self, columns: Collection[ColumnName], size: int) -> Iterator[dict[Any, Array]]:
        """Batches of at most `size` rows, of columns that are stored as numbers."""
        keys = {column: self._key(column) for column in columns}
        gaps = [key for column, key in keys.items() if holds(column, Content.NUMBER_OR_GAP)]
        outputs = [str(column) for column in columns if column in OUTPUT_COLUMNS]
        for rows, raw in self.table.vectors(dict.fromkeys(keys.values()), size, self.rows, gaps):
            batch: dict[Any, Array] = {}
            if outputs:
                batch |= self.outputs.columns(rows, raw[keys[outputs[0]]], outputs)
            if "features" in raw and raw["features"].dtype == np.float64:
                with self.table.pointing_at("features", rows):
                    refuse_first(np.abs(raw["features"]).max(axis=1) > _LARGEST_FEATURE, _TOO_LARGE)
            for column, key in keys.items():
                if column not in outputs:
                    batch[column] = raw[key] if key == "features" else raw[key][:, 0]
            yield batch
