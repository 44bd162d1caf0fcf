"""Batches of rows: as the files give them, and regrouped to one size."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.reader import Batch, FileReader
from uosr_cli.numerics.arrays import Array, blocks


def file_batches(
    reader: FileReader, span: range, columns: list[str], size: int, rows: Array | None
) -> Iterator[tuple[Array, Batch]]:
    """Row numbers and raw columns of a file, which holds the rows `span` of its table.

    With `rows`, which are sorted, only those are given.
    """

    def refuse_length(column: str) -> NoReturn:
        raise InputError(
            f"{reader.name}: column '{column}' does not have the {len(span):,} rows of the other "
            f"columns (it has {reader.count(column):,}, or the file is damaged). Give every "
            "column the same length."
        )

    for column in columns:
        if column not in reader.columns:
            raise InputError(f"{reader.name} has no '{column}' column. Export it again.")
    start = span.start
    for batch in reader.read(columns, size):
        count = len(batch[columns[0]])
        for column in columns:
            if len(batch[column]) != count or start + count > span.stop:
                refuse_length(column)
        batch = {column: arrow.without_views(batch[column]) for column in columns}
        numbers = np.arange(start, start + count)
        if rows is not None:
            numbers = rows[slice(*rows.searchsorted([start, start + count]))]
            if 0 < len(numbers) < count:
                keep = arrow.from_numpy(numbers - start)
                batch = {column: array.take(keep) for column, array in batch.items()}
        if len(numbers):
            yield numbers, batch
        start += count
    if start != span.stop:
        refuse_length(columns[0])


def even_batch_size(rows: int, most: int) -> int:
    """A size up to `most` that gives an even number of batches, so that no thread is left idle."""
    count = -(-rows // most)
    if count > 1:
        count += count % 2
    return -(-rows // count)


def _stacked(batches: list[dict[Any, Array]]) -> dict[Any, Array]:
    if len(batches) == 1:
        return batches[0]
    return {column: np.concatenate([batch[column] for batch in batches]) for column in batches[0]}


def regrouped(
    batches: Iterable[tuple[int, dict[Any, Array]]], columns: Collection[Any], size: int
) -> Iterator[dict[Any, Array]]:
    """From batches of any length, each with its count, to batches of exactly `size` rows."""
    held: list[dict[Any, Array]] = []
    filled = 0
    for count, batch in batches:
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
