"""Exact neighbour search: one tiled float32 product, which any number of readers share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.parallel import parallel_map

TILE_VALUES = 1 << 22  # 16 MiB of similarities: smaller tiles cost more in the product
QUERY_BLOCK = 1024
_GROUP = 16
_scratch = threading.local()


class Reader(Protocol):
    def read(self, similarities: Array, tile: slice) -> None:
        """Take in the [bank rows, queries] products for `bank[tile]`, without changing them."""

    def result(self) -> Any: ...


class Neighbours(NamedTuple):
    """Per query, best first."""

    values: Array
    rows: Array


class Largest:
    """Each query's k largest products, optionally weighted per bank row or among some rows.

    Most products are seen once, by an element-wise maximum over groups of bank rows. Only a
    group whose maximum beats the k-th best so far is opened, which loses nothing.
    """

    def __init__(self, k: int, weights: Array | None = None, among: Array | None = None) -> None:
        self.k, self.weights, self.among = int(k), weights, among
        self._best: Neighbours | None = None
        self._pending: list[tuple[Array, Array, Array]] = []

    def read(self, similarities: Array, tile: slice) -> None:
        rows = np.arange(tile.start, tile.stop, tile.step)
        if self.among is not None:
            keep = self.among[tile]
            similarities, rows = similarities[keep], rows[keep]
        if self.weights is not None:
            similarities = similarities * self.weights[rows, None]
        if self._best is None:
            shape = (similarities.shape[1], self.k)
            self._best = Neighbours(np.full(shape, -np.inf, np.float32), np.zeros(shape, int))
        if len(rows):
            query, row, values = self._candidates(self._best, similarities)
            self._pending.append((query, rows.take(row), values))
        # Merging costs k per query, so it waits until there are about as many candidates.
        if sum(len(query) for query, _, _ in self._pending) > 0.7 * self._best.values.size:
            self._merge(self._best)

    def _candidates(self, best: Neighbours, similarities: Array) -> tuple[Array, Array, Array]:
        """The query, tile row and value of every product that may be among the k largest."""
        count, queries = similarities.shape
        size = max(1, min(_GROUP, int(np.sqrt(count / (2 * self.k)))))
        groups = count // size
        # Group g holds rows g, g + groups, ...; the few rows left over are looked at one by one.
        maxima = similarities[: groups * size].reshape(size, groups, queries).max(axis=0)
        floor = best.values[:, -1]
        if groups >= self.k and floor[0] == -np.inf:
            kth_maximum = np.sort(maxima.T.copy(), axis=1)[:, -self.k]
            floor = np.nextafter(kth_maximum, -np.inf)
        floor = np.ascontiguousarray(floor)
        opened = np.flatnonzero(maxima > floor)
        places = opened + (np.arange(size) * (groups * queries))[:, None]
        flat = similarities.reshape(-1)
        places = places.take(np.flatnonzero(flat.take(places) > floor.take(opened % queries)))
        spare = np.flatnonzero(similarities[groups * size :] > floor) + groups * size * queries
        places = np.concatenate([places, spare])
        row, query = np.divmod(places, queries)
        return query, row, flat.take(places)

    def _merge(self, best: Neighbours) -> None:
        query, row, found = map(np.concatenate, zip(*self._pending))
        self._pending = []
        if not len(query):
            return
        order = np.argsort(query.astype(np.min_scalar_type(len(best.values))), kind="stable")
        counts = np.bincount(query)
        changed = np.flatnonzero(counts)
        counts = counts[changed]
        line = np.repeat(np.arange(len(changed)), counts)
        place = self.k + np.arange(len(query)) - (np.cumsum(counts) - counts)[line]
        values = np.full((len(changed), self.k + counts.max()), -np.inf, np.float32)
        numbers = np.zeros(values.shape, int)
        values[:, : self.k], numbers[:, : self.k] = best.values[changed], best.rows[changed]
        values[line, place], numbers[line, place] = found[order], row[order]
        keep = np.argsort(-values, axis=1)[:, : self.k]
        keep += np.arange(0, values.size, values.shape[1])[:, None]
        best.values[changed], best.rows[changed] = values.take(keep), numbers.take(keep)

    def result(self) -> Neighbours:
        assert self._best is not None
        if self._pending:
            self._merge(self._best)
        return self._best

    def combined(self, results: Iterable[Neighbours]) -> Neighbours:
        return Neighbours(*map(np.concatenate, zip(*results)))


class LargestPerBankRow:
    """The other way round: each bank row's k largest products with the queries, in any order."""

    def __init__(self, k: int) -> None:
        self.k = int(k)
        self._tiles: list[tuple[slice, Array]] = []

    def read(self, similarities: Array, tile: slice) -> None:
        self._tiles.append((tile, _largest_in_rows(similarities, self.k)))

    def result(self) -> Array:
        values = np.empty((self._tiles[0][0].stop, self._tiles[0][1].shape[1]), np.float32)
        for tile, found in self._tiles:
            values[tile] = found
        return values

    def combined(self, results: Iterable[Array]) -> Array:
        """Each bank row's k-th largest product."""
        merged = reduce(lambda a, b: _largest_in_rows(np.hstack([a, b]), self.k), results)
        return np.asarray(merged.min(axis=1))


def _largest_in_rows(values: Array, k: int) -> Array:
    if k > 8 or values.shape[1] <= 256:
        return np.sort(values, axis=1)[:, -k:].copy()
    # For a small k, peeling off the maxima beats any sort. They are put back for other readers.
    flat, starts = values.reshape(-1), np.arange(0, values.size, values.shape[1])
    places, found = np.empty((k, len(values)), int), np.empty((k, len(values)), values.dtype)
    for rank in range(k):
        places[rank] = starts + values.argmax(axis=1)
        found[rank], flat[places[rank]] = flat[places[rank]], -np.inf
    flat[places] = found
    return found.T


def _tile_buffer(values: int) -> Array:
    """Reused by each thread: fresh pages would cost as much as the selection."""
    if len(getattr(_scratch, "buffer", ())) < values:
        _scratch.buffer = np.empty(values, np.float32)
    buffer: Array = _scratch.buffer[:values]
    return buffer


def scan(queries: Array, bank: Array, readers: Sequence[Reader]) -> list[Any]:
    """Multiply the bank by the queries once, and return what each reader made of it.

    Plain `Largest` readers share the selection too, so their results may hold more than k.
    """
    plain = [r for r in readers if isinstance(r, Largest) and r.weights is r.among is None]
    widest = max(plain, key=lambda reader: reader.k, default=None)
    served = [widest if widest and reader in plain else reader for reader in readers]
    tiles = min(len(bank), -(-len(bank) * len(queries) // TILE_VALUES))
    for first in range(tiles):
        # Strided tiles sample a bank that is sorted by class evenly, so the floor rises early.
        tile = slice(first, len(bank), tiles)
        rows = bank[tile]
        products = _tile_buffer(len(rows) * len(queries)).reshape(len(rows), len(queries))
        np.matmul(rows, queries.T, out=products)
        for reader in dict.fromkeys(served):
            reader.read(products, tile)
    return [reader.result() for reader in served]


def scan_in_blocks(queries: Array, bank: Array, makers: Sequence[Callable[[], Any]]) -> list[Any]:
    """`scan` for any number of queries, on every core. `makers` make the readers."""
    spans = list(blocks(len(queries), -(-len(queries) // -(-len(queries) // QUERY_BLOCK))))

    def scan_block(span: slice) -> list[Any]:
        return scan(queries[span], bank, [make() for make in makers])

    task = "Searching" if len(spans) > 1 else None
    found = zip(*parallel_map(scan_block, spans, len(spans), task))
    return [make().combined(results) for make, results in zip(makers, found)]


def nearest(queries: Array, bank: Array, k: int) -> Neighbours:
    """The k largest products of each query with the bank."""
    found: Neighbours = scan_in_blocks(queries, bank, [partial(Largest, k)])[0]
    return found
