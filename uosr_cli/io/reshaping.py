"""Readers that wrap another reader, to add computed columns or to give a row for each token."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.arrow import CellError
from uosr_cli.io.reader import Batch, FileReader
from uosr_cli.io.vectors import is_spark_vector
from uosr_cli.lists import unique
from uosr_cli.numerics.arrays import Array, blocks

# Tokens get these columns: the row that each came from, and its place in that row.
SEQUENCE, TOKEN = "uosr_sequence", "uosr_token"


class Derived(NamedTuple):
    sources: tuple[str, ...]
    compute: Callable[..., pa.Array]  # of the sources' arrays; may raise CellError


def with_derived(reader: FileReader, derived: Mapping[str, Derived]) -> FileReader:
    def stored(columns: Sequence[str]) -> list[str]:
        sources = (derived[name].sources if name in derived else (name,) for name in columns)
        return unique(chain.from_iterable(sources))

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        start = reader.first_row
        for batch in reader.read(stored(columns), size):
            arrays = dict(batch)
            for column in derived.keys() & columns:
                sources, compute = derived[column]
                try:
                    arrays[column] = compute(*(arrow.without_views(batch[s]) for s in sources))
                except CellError as error:
                    where = f"{reader.name}, row {start + error.row}, column '{sources[0]}'"
                    raise InputError(f"{where}: {error}") from None
            start += len(arrays[columns[0]])
            yield arrays

    return reader._replace(
        columns=unique([*reader.columns, *derived]),
        count=lambda c: reader.count(stored([c])[0]),
        read=read,
    )


def _leaves(path: tuple[str, ...], kind: pa.DataType) -> Iterator[tuple[str, ...]]:
    if not pa.types.is_struct(kind) or is_spark_vector(kind):
        yield path
        return
    for field in kind:
        yield from _leaves((*path, field.name), field.type)


def _field(path: Sequence[str], records: pa.Array) -> pa.Array:
    for name in path:
        records = records.flatten()[records.type.names.index(name)]
    return records


def with_fields(reader: FileReader) -> FileReader:
    """Replace each column of records by its fields, under names such as `answer.name`."""
    if reader.schema is None:
        return reader
    fields = {
        ".".join(path): Derived(path[:1], partial(_field, path[1:]))
        for column in reader.schema
        if column.name in reader.columns and pa.types.is_struct(column.type)
        for path in _leaves((column.name,), column.type)
        if len(path) > 1
    }
    if not fields:
        return reader
    records = {field.sources[0] for field in fields.values()}
    reader = with_derived(reader, fields)
    return reader._replace(columns=[name for name in reader.columns if name not in records])


def list_lengths(array: pa.Array) -> Array | None:
    """The length of each list, with 0 for a null; None if the array does not hold lists."""
    array = arrow.plain(array)
    if not arrow.is_list(array.type):
        return None
    return np.where(arrow.nulls(array), 0, arrow.to_numpy(array.value_lengths()))


def as_tokens(reader: FileReader, per_token: Sequence[str]) -> FileReader:
    """A row for each entry of the lists in the `per_token` columns. The others are repeated."""
    first = per_token[0]

    def lengths(batch: Batch, column: str, start: int, expected: Array | None = None) -> Array:
        counts = list_lengths(batch[column])
        if counts is None or (expected is not None and (counts != expected).any()):
            row = start + (0 if counts is None else int((counts != expected).argmax()))
            raise InputError(
                f"{reader.name}, row {row}, column '{column}': it needs one entry for each token "
                f"of '{first}'. Pad or truncate both columns to the same length."
            )
        return counts

    @cache
    def count() -> int:
        return sum(int(lengths(batch, first, 0).sum()) for batch in reader.read([first], 1 << 10))

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        start = 0
        per_row = max(count() // max(reader.count(first), 1), 1)
        stored = [column for column in columns if column not in (SEQUENCE, TOKEN)]
        for batch in reader.read(unique([first, *stored]), max(size // per_row, 1)):
            tokens = lengths(batch, first, start)
            rows = np.repeat(np.arange(len(tokens)), tokens)
            places = np.arange(len(rows)) - (np.cumsum(tokens) - tokens)[rows]
            arrays = {SEQUENCE: arrow.from_numpy(start + rows), TOKEN: arrow.from_numpy(places)}
            for column in stored:
                array = arrow.plain(arrow.without_views(batch[column]))
                if column in per_token:
                    lengths(batch, column, start, tokens)
                    arrays[column] = array.flatten()
                else:
                    arrays[column] = array.take(arrow.from_numpy(rows))
            start += len(tokens)
            for span in blocks(int(tokens.sum()), size):
                yield {column: arrays[column][span] for column in columns}

    return reader._replace(
        name=f"{reader.name} (by token)",
        columns=[*reader.columns, SEQUENCE, TOKEN],
        count=lambda _: count(),
        read=read,
    )
