"""One table, whatever holds it: its columns found by role, read and validated."""

import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.data.batching import file_batches
from uosr_cli.data.columns import (
    FORMAT_COLUMN,
    ROLE_NAMES,
    Columns,
    Reading,
    is_known_column,
    simplified,
)
from uosr_cli.data.conventions.rules import interpret
from uosr_cli.data.conventions.sample import Interpretation
from uosr_cli.data.options import ReadOptions
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values, vectors
from uosr_cli.io.arrow import CellError
from uosr_cli.io.opening import (
    Shard,
    TableSource,
    data_files,
    existing,
    is_path,
    open_readers,
)
from uosr_cli.io.reader import Batch, FileReader
from uosr_cli.io.reshaping import SEQUENCE, with_fields
from uosr_cli.io.targets import SAMPLE_COLUMN
from uosr_cli.io.values import Value, Values
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array

Key: TypeAlias = str | Reading  # a role, or some columns by name
SCORE_FORMAT = 1
_SCALAR_BATCH = 1 << 20
_FLAGS: dict[Value, bool] = {0: False, 1: True, "no": False, "yes": True, "n": False, "y": True}


class Table:
    """Opened at first use, so that a split which the request does not need is never touched."""

    def __init__(
        self,
        table: TableSource,
        name: str,
        options: ReadOptions,
        settled: Interpretation | None = None,
    ) -> None:
        self._table = table
        self.options = options
        self._settled = settled
        named = [simplified(column) for column in options.named_columns()]
        self._is_column = partial(is_known_column, extra=named)
        place = table.path if isinstance(table, Shard) else table
        self.name = str(place) if is_path(place) and place != "-" else name
        self._values: dict[Key, Values] = {}
        self._shapes: dict[Key, tuple[int, ...]] = {}

    @cached_property
    def stored(self) -> list[FileReader]:
        """The files as they are, before any convention is applied."""
        return list(map(with_fields, open_readers(self._table, self.name, self._is_column)))

    def files(self) -> list[Path] | None:
        """None for a table in memory or a stream."""
        places = self._table if isinstance(self._table, tuple) else (self._table,)
        if not all(is_path(place) and place != "-" for place in places):
            return None
        paths = map(existing, places)
        files = [file for path in paths for file in (data_files(path) if path.is_dir() else [path])]
        return files if all(file.is_file() for file in files) else None

    def how_read(self) -> str:
        """The options that, together with the table's bytes, decide the values that it gives."""
        return repr((self.options.for_new_rows(), self.options.classes))

    @cached_property
    def interpretation(self) -> Interpretation:
        return self._settled or interpret(self.name, self.stored, self.options)

    @cached_property
    def readers(self) -> list[FileReader]:
        return [self.interpretation.applied(reader) for reader in self.stored]

    @cached_property
    def columns(self) -> Columns:
        return self.interpretation.columns

    @cached_property
    def _counted_column(self) -> str:
        with_roles = [self.columns.roles[role][0][0] for role in ROLE_NAMES if self.has(role)]
        names = [*with_roles, *self.columns.scores.values(), *self.columns.names]
        if not names:
            raise InputError(f"{self.name} has no columns. Export it again.")
        return names[0]

    @cached_property
    def _starts(self) -> list[int]:
        starts = [0, *accumulate(reader.count(self._counted_column) for reader in self.readers)]
        if starts[-1] <= 0:
            raise InputError(f"{self.name} has no rows. Check the step that wrote it.")
        return starts

    def __len__(self) -> int:
        return self._starts[-1]

    def with_choices(self, count: int) -> "Table":
        """The same table, with its rows of unequal length padded to this many choices."""
        if count == self.interpretation.choices:
            return self
        options = replace(self.options, classes=tuple(range(count)))
        return Table(tuple(self.stored), self.name, options)

    def is_same(self, other: "Table") -> bool:
        ours: Any = self._table
        theirs: Any = other._table
        on_disk = all(is_path(source) and os.path.exists(source) for source in (ours, theirs))
        return os.path.samefile(ours, theirs) if on_disk else ours is theirs

    def has(self, role: str) -> bool:
        return role in self.columns.roles

    def absent(self, *names: str) -> str:
        wanted = " or ".join(f"'{name}'" for name in names)
        return f"{self.name} has no {wanted} column (it has {listing(self.columns.names)})"

    def missing(self, *roles: str) -> str:
        """A message that the table has none of these roles, and how to supply the last one."""
        return f"{self.absent(*roles)}; add one, or name it with `--column {roles[-1]}=NAME`"

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        reader = self.readers[index]
        return f"{reader.name}, row {reader.first_row + row - self._starts[index]}"

    @property
    def confidence(self) -> str | None:
        """The column of the prediction's confidence, if that is all there is to judge."""
        if self.has("logits") or self.has("probs") or self.columns.scores:
            return None
        return self.columns.describe("confidence") if self.has("confidence") else None

    def key_of(self, name: str) -> Key:
        if (column := self.columns.find(name)) is None:
            raise InputError(f"{self.absent(name)}. Check the name.")
        return (column,)

    def refuse(self, key: Key, row: int, problem: str) -> NoReturn:
        column = self.columns.describe(key) if isinstance(key, str) else key[0]
        raise InputError(f"{self.locate(row)}, column '{column}': {problem}")

    @contextmanager
    def pointing_at(self, key: Key, rows: Array) -> Iterator[None]:
        """Turn a `CellError` in a batch into an error that names the file, row and column."""
        try:
            yield
        except CellError as error:
            problem, roles = str(error), self.columns.roles
            of_outputs = key in (*roles.get("logits", ()), *roles.get("probs", ()))
            if of_outputs and isinstance(error, vectors.UnequalLengths):
                problem += " If the rows have different numbers of choices, pass `--ragged`."
            self.refuse(key, int(rows[error.row]), problem)

    def raw_batches(
        self, columns: Collection[str], size: int, rows: Array | None = None
    ) -> Iterator[tuple[Array, Batch]]:
        """Row numbers and raw columns, of all rows or of the sorted `rows`."""
        for reader, start, end in zip(self.readers, self._starts, self._starts[1:]):
            if start == end or (rows is not None and not np.diff(rows.searchsorted([start, end]))):
                continue
            yield from file_batches(reader, range(start, end), list(columns), size, rows)

    def _readings(self, key: Key) -> list[Reading]:
        return self.columns.roles[key] if isinstance(key, str) else [key]

    def _vector(self, key: Key, reading: Reading, rows: Array, batch: Batch, gaps: bool) -> Array:
        shape = self._shapes.get(key, ()) if len(reading) == 1 else ()
        is_logits = key == "logits" or reading in self.columns.roles.get("logits", ())
        decoded = []
        for column in reading:
            with self.pointing_at((column,), rows):
                decoded.append(
                    vectors.decode(batch[column], shape, allow_missing=gaps, allow_masked=is_logits)
                )
        with self.pointing_at(reading, rows):
            result = decoded[0] if len(reading) == 1 else vectors.side_by_side(decoded)
        self._shapes.setdefault(key, result.shape[1:])
        return result

    def _refuse_conflict(self, role: Key, other: Reading, row: int) -> NoReturn:
        first = self.columns.describe(str(role))
        self.refuse(
            other,
            row,
            f"both this and '{first}' could be the {role}, and they disagree. "
            f"Choose one with `--column {role}=NAME`.",
        )

    def vectors(
        self,
        keys: Collection[Key],
        size: int,
        rows: Array | None = None,
        gaps: Collection[Key] = (),
    ) -> Iterator[tuple[Array, dict[Key, Array]]]:
        """Batches of row numbers and [rows, ...] floats. Keys in `gaps` may have missing values."""
        columns = dict.fromkeys(c for key in keys for r in self._readings(key) for c in r)
        for numbers, batch in self.raw_batches(columns, size, rows):
            decoded = {}
            for key in keys:
                first, *others = self._readings(key)
                vector = decoded[key] = self._vector(key, first, numbers, batch, key in gaps)
                for other in others:
                    twin = self._vector(other, other, numbers, batch, key in gaps)
                    if twin.shape != vector.shape:
                        self._refuse_conflict(key, other, numbers[0])
                    if (differs := (twin != vector).reshape(len(twin), -1).any(axis=1)).any():
                        self._refuse_conflict(key, other, numbers[differs.argmax()])
            yield numbers, decoded

    def shape(self, key: Key, rows: Array | None = None) -> tuple[int, ...]:
        if key not in self._shapes:
            next(self.vectors([key], 1 if rows is None else 256, rows))
        return self._shapes[key]

    def _categories(self, reading: Reading) -> Values:
        parts = []
        for rows, batch in self.raw_batches(reading, _SCALAR_BATCH // len(reading)):
            with self.pointing_at(reading, rows):
                if len(reading) == 1:
                    parts.append(values.decode(batch[reading[0]]))
                else:
                    one_hot = self._vector(reading, reading, rows, batch, gaps=False)
                    parts.append(values.from_one_hot(one_hot))
        return values.joined(parts)

    def values(self, key: Key) -> Values:
        if key not in self._values:
            first, *others = self._readings(key)
            column = self._categories(first)
            for other in others:
                both = values.joined([column, self._categories(other)]).codes.reshape(2, -1)
                if (differs := both[0] != both[1]).any():
                    self._refuse_conflict(key, other, int(differs.argmax()))
            self._values[key] = column
        return self._values[key]

    def check(
        self, key: Key, rows: Array | None, is_bad: Callable[[Value], bool], why: str
    ) -> None:
        """Refuse the first of `rows` with a bad value. `why` may hold {} for that value."""
        column = self.values(key).take(rows)
        if any(map(is_bad, column.present())):
            index = int(column.map(is_bad).argmax())
            value = "a missing value" if column.at(index) is None else repr(column.at(index))
            row = index if rows is None else int(rows[index])
            self.refuse(key, row, why.replace("{}", value[:60], 1))

    def yes_or_no(self, role: str, rows: Array | None, may_be_blank: bool = False) -> Array:
        """1 for yes, 0 for no, and -1 for a blank."""

        def flag(value: Value) -> int:
            return _FLAGS.get(value.lower() if isinstance(value, str) else value, -1)

        why = "{} is not a flag. Write true or false, or 1 or 0."
        self.check(role, rows, lambda v: flag(v) < 0 and not (may_be_blank and v is None), why)
        return self.values(role).take(rows).map(flag, np.int8)

    @cached_property
    def flags(self) -> Array:
        """Which rows `is_ood` marks as unknown."""
        if not self.has("is_ood"):
            return np.zeros(len(self), bool)
        return np.asarray(self.yes_or_no("is_ood", None) == 1)

    @property
    def has_tokens(self) -> bool:
        return bool(self.interpretation.per_token)

    @cached_property
    def _source_starts(self) -> Array:
        if not self.has_tokens:
            return np.array(self._starts)
        column = self.interpretation.per_token[0]
        return np.cumsum([0, *(reader.count(column) for reader in self.stored)])

    @cached_property
    def sequences(self) -> Array | None:
        """If the rows are tokens, the number of each one's sequence."""
        if not self.has_tokens:
            return None
        in_file = np.concatenate(list(map(arrow.to_numpy, self.chunks(SEQUENCE, None))))
        return np.asarray(in_file + np.repeat(self._source_starts[:-1], np.diff(self._starts)))

    def places(self, source_rows: Array) -> tuple[Array, Array]:
        """For rows as they are stored: the number of each one's file, and its row in that file."""
        files = self._source_starts.searchsorted(source_rows, "right") - 1
        first_rows = np.array([reader.first_row for reader in self.stored])
        return files, source_rows + (first_rows - self._source_starts[:-1])[files]

    def chunks(self, column: str, rows: Array | None) -> list[pa.Array]:
        """A column as it is stored."""
        return [batch[column] for _, batch in self.raw_batches([column], _SCALAR_BATCH, rows)]

    def ids(self, rows: Array | None, role: str = "id") -> pa.Array:
        try:
            return arrow.joined_ids(self.chunks(self.columns.roles[role][0][0], rows))
        except pa.ArrowException:
            self.refuse(
                role, 0, f"it must hold numbers or UTF-8 text. Ignore it with `--column {role}=`"
            )

    @property
    def is_score_file(self) -> bool:
        """Whether uosr wrote this table."""
        return self.columns.find(FORMAT_COLUMN) is not None

    @property
    def is_sheet(self) -> bool:
        """Whether `monitor` wrote this table for people to label."""
        return self.columns.find(SAMPLE_COLUMN) is not None

    def require_known_format(self) -> None:
        if self.is_score_file:
            why = f"the file has format version {{}}, but uosr reads {SCORE_FORMAT}. Upgrade uosr."
            self.check(self.key_of(FORMAT_COLUMN), None, lambda v: v != SCORE_FORMAT, why)

    @cached_property
    def stored_class_names(self) -> list[Value]:
        """The names of a Hugging Face `ClassLabel`, from the schema's metadata."""
        try:
            schema: Any = self.readers[0].schema
            features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
            names = features[self.columns.roles["label"][0][0]]["names"]
            return [values.parse_value(name) for name in names]
        except (KeyError, ValueError, TypeError, AttributeError):
            return []
