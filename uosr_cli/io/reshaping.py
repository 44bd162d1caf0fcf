"""Readers over another reader: columns worked out from its own, and sequences as rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.arrow import CellError
from uosr_cli.io.reader import Batch, FileReader
from uosr_cli.lists import unique
from uosr_cli.numerics.arrays import Array, blocks


class Derived(NamedTuple):
    sources: tuple[str, ...]
    compute: Callable[..., pa.Array]  # of the sources' arrays; may raise CellError


def with_derived(reader: FileReader, derived: Mapping[str, Derived]) -> FileReader:
    def stored(columns: Sequence[str]) -> list[str]:
        return unique(s for c in columns for s in (derived[c].sources if c in derived else (c,)))

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        start = reader.first_row
        for batch in reader.read(stored(columns), size):
            found = dict(batch)
            for column in derived.keys() & columns:
                sources, compute = derived[column]
                try:
                    found[column] = compute(*(arrow.without_views(batch[s]) for s in sources))
                except CellError as error:
                    where = f"{reader.name}, row {start + error.row}, column '{sources[0]}'"
                    raise InputError(f"{where}: {error}") from None
            start += len(found[columns[0]])
            yield found

    return reader._replace(
        columns=[*reader.columns, *derived], count=lambda c: reader.count(stored([c])[0]), read=read
    )


def list_lengths(array: pa.Array) -> Array | None:
    """None unless it holds lists. A null list is empty."""
    if not arrow.is_list((array := arrow.plain(array)).type):
        return None
    return np.where(arrow.nulls(array), 0, arrow.to_numpy(array.value_lengths()))


def as_tokens(reader: FileReader, label: str, per_token: Collection[str]) -> FileReader:
    """A row for each entry of the `label` lists. Other columns than `per_token` are repeated."""

    def lengths(batch: Batch, column: str, start: int, expected: Array | None = None) -> Array:
        found = list_lengths(batch[column])
        if found is None or (expected is not None and (found != expected).any()):
            row = start + (0 if found is None else int((found != expected).argmax()))
            raise InputError(
                f"{reader.name}, row {row}, column '{column}': it needs one entry for each token "
                f"of '{label}'. Pad or cut both alike."
            )
        return found

    @cache
    def count() -> int:
        return sum(int(lengths(batch, label, 0).sum()) for batch in reader.read([label], 1 << 14))

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        start, per_row = 0, max(count() // max(reader.count(label), 1), 1)
        for batch in reader.read(unique([label, *columns]), max(size // per_row, 1)):
            tokens, found = lengths(batch, label, start), {}
            for column in columns:
                array = arrow.plain(arrow.without_views(batch[column]))
                if column in per_token:
                    lengths(batch, column, start, tokens)
                    found[column] = array.flatten()
                else:
                    found[column] = array.take(
                        arrow.from_numpy(np.repeat(np.arange(len(tokens)), tokens))
                    )
            start += len(tokens)
            for span in blocks(int(tokens.sum()), size):
                yield {column: array[span] for column, array in found.items()}

    return reader._replace(name=f"{reader.name} (by token)", count=lambda _: count(), read=read)
