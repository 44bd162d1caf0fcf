"""Some rows of one source, all of which belong to one split."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from uosr_cli.data.arrow import refuse_first
from uosr_cli.data.outputs import OUTPUT_COLUMNS, Outputs
from uosr_cli.data.source import Source
from uosr_cli.data.values import Values, repeated
from uosr_cli.numerics.arrays import Array

# Columns named by a prefix: any one numeric column, and one that may have gaps.
NUMBER, NUMBER_OR_GAP = "number:", "number or gap:"

_LARGEST_FEATURE = float(np.finfo(np.float32).max)  # so that squares and their sums stay finite
_TOO_LARGE = "a value is beyond the range of float32. Rescale the features."


class Piece:
    """`unknown_set` is set when the split itself says that the rows are unknown."""

    def __init__(
        self,
        source: Source,
        rows: Array | None = None,
        unknown_set: str | None = None,
        outputs: Outputs | None = None,
    ) -> None:
        self.source, self.rows, self.unknown_set = source, rows, unknown_set
        self._outputs = outputs

    @cached_property
    def outputs(self) -> Outputs:
        return self._outputs or Outputs(self.source, self.rows)

    def __len__(self) -> int:
        return len(self.source if self.rows is None else self.rows)

    def row_numbers(self) -> Array:
        return np.arange(len(self.source)) if self.rows is None else self.rows

    def where(self, keep: Array) -> "Piece":
        if keep.all():
            return self
        return Piece(self.source, self.row_numbers()[keep], self.unknown_set, self.outputs)

    def values(self, key: str) -> Values:
        if key.startswith("=") or self.source.has(key):
            return self.source.values(key).take(self.rows)
        return repeated(None, len(self))

    def flagged(self) -> Array:
        """The rows that are unknown whatever their label."""
        if self.unknown_set is not None:
            return np.ones(len(self), bool)
        return self.source.flags if self.rows is None else self.source.flags[self.rows]

    def _key(self, column: str) -> str:
        if column in OUTPUT_COLUMNS:
            return str(self.outputs.role)
        _, is_named, name = column.partition(":")
        return f"={self.source.columns.find(name)}" if is_named else column

    def lacks(self, column: str) -> str | None:
        if column in OUTPUT_COLUMNS:
            return self.outputs.lacks(column)
        _, is_named, name = column.partition(":")
        if is_named and self.source.columns.find(name) is None:
            return self.source.absent(name)
        return None if is_named or self.source.has(column) else self.source.missing(column)

    def shape(self, column: str) -> tuple[int, ...]:
        if column in OUTPUT_COLUMNS:
            passes = self.outputs.shape[:-1] if column == "passes" else ()
            return (*passes, self.outputs.classes)
        if column.startswith(NUMBER_OR_GAP):
            return (1,)
        key = self._key(column)
        shape = self.source.shape(key, self.rows)
        if key == "features" and len(shape) > 1:
            self.source.refuse(key, 0, f"each row has shape {shape}. Pool it to one vector.")
        if key != "features" and shape != (1,):
            self.source.refuse(key[1:], 0, "a score must be one number per row, not a vector.")
        return shape

    def stored_width(self, column: str) -> int:
        return math.prod(self.outputs.shape if column in OUTPUT_COLUMNS else self.shape(column))

    def read(self, columns: Collection[str], size: int) -> Iterator[dict[str, Array]]:
        """Batches of at most `size` rows, of columns that are stored as numbers."""
        keys = {column: self._key(column) for column in columns}
        gaps = [key for column, key in keys.items() if column.startswith(NUMBER_OR_GAP)]
        outputs = [column for column in columns if column in OUTPUT_COLUMNS]
        for rows, raw in self.source.vectors(dict.fromkeys(keys.values()), size, self.rows, gaps):
            batch = self.outputs.columns(rows, raw[keys[outputs[0]]], outputs) if outputs else {}
            if "features" in raw and raw["features"].dtype == np.float64:
                with self.source.pointing_at("features", rows):
                    refuse_first(np.abs(raw["features"]).max(axis=1) > _LARGEST_FEATURE, _TOO_LARGE)
            for column, key in keys.items():
                if column not in outputs:
                    batch[column] = raw[key] if key == "features" else raw[key][:, 0]
            yield batch
