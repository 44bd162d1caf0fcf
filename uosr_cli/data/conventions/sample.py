"""What a convention's rule may look at, and what it may decide."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.columns import Columns
from uosr_cli.data.options import ReadOptions
from uosr_cli.io import arrow, values, vectors
from uosr_cli.io.arrow import CellError
from uosr_cli.io.reader import FileReader
from uosr_cli.io.reshaping import Derived, as_tokens, with_derived
from uosr_cli.io.values import Value, Values
from uosr_cli.numerics.arrays import Array

SAMPLE_ROWS = 500


@dataclass
class Interpretation:
    """How to read one input. `uosr apply` decides this once, and uses it for every part."""

    columns: Columns
    class_names: list[Value] | None = None  # where the columns name them
    sorts_classes: bool = False  # whether uosr put those names in order
    choices: int = 0  # what rows of unequal length are padded to
    derived: dict[str, Derived] = field(default_factory=dict)
    per_token: list[str] = field(default_factory=list)  # the columns with an entry for each token
    notes: list[str] = field(default_factory=list)
    outputs: Any = None  # the `OutputForm` of the logits or probabilities, if already decided

    def applied(self, reader: FileReader) -> FileReader:
        if self.per_token:
            reader = as_tokens(reader, self.per_token)
        return with_derived(reader, self.derived) if self.derived else reader


class Sample:
    """The first rows of a table. A bad column gives None, and is refused later when it is read."""

    def __init__(
        self,
        name: str,
        readers: Sequence[FileReader],
        interpretation: Interpretation,
        options: ReadOptions,
    ) -> None:
        self.name = name
        self.interpretation = interpretation
        self.columns = interpretation.columns
        self.is_ragged = options.ragged
        self.listed = options.classes or ()  # classes that are known from elsewhere
        self._readers = readers

    def batches(self, columns: Sequence[str], rows: int | None) -> Iterator[list[pa.Array]]:
        """Batches of the first `rows` rows, or a few more. None means all the rows."""
        for reader in map(self.interpretation.applied, self._readers):
            if not set(columns) <= set(reader.columns):
                continue
            for batch in reader.read(columns, rows or 1 << 16):
                if count := min(len(batch[column]) for column in columns):
                    yield [arrow.without_views(batch[column][:count]) for column in columns]
                if rows is not None and (rows := rows - count) <= 0:
                    return

    def raw(self, column: str, rows: int = 1) -> pa.Array:
        return arrow.plain(next(self.batches([column], rows), [pa.nulls(0)])[0])

    def numbers(self, reading: Sequence[str], rows: int | None = SAMPLE_ROWS) -> Array | None:
        """The first rows as floats of [rows, ...]; None if the columns are not numbers."""
        with suppress(CellError, ValueError):
            decoded = (
                [vectors.decode(array, allow_masked=True) for array in batch]
                for batch in self.batches(reading, rows)
            )
            return np.concatenate(
                [
                    arrays[0] if len(arrays) == 1 else vectors.side_by_side(arrays)
                    for arrays in decoded
                ]
            )
        return None

    def classes(self, role: str) -> Values | None:
        """A column of classes. All its rows are read, since the file may be sorted by it."""
        if len(reading := self.columns.roles.get(role, [()])[0]) == 1:
            with suppress(CellError, ValueError):
                return values.joined(
                    values.decode(array) for (array,) in self.batches(reading, None)
                )
        return None

    def has_outputs(self) -> bool:
        return "logits" in self.columns.roles or "probs" in self.columns.roles
