"""Exact neighbour search: one tiled float32 product, which any number of readers share.

Where only the largest products are wanted, an 8-bit screen may pick those worth computing.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.parallel import parallel_map, thread_count
from uosr_cli.numerics.portable import Tensor, largest_columns, matmul, namespace
from uosr_cli.numerics.screen import Screen, screen_for

TILE_VALUES = 1 << 22  # 16 MiB of similarities: smaller tiles cost more in the product
QUERY_BLOCK = 1024
_GROUP = 16
_FEW_PRODUCTS = 1 << 16  # for so few, the tiles' bookkeeping would cost more than it saves
_MOST_CANDIDATES = 0.04  # of a screened tile; past that, its float32 product is cheaper
_scratch = threading.local()


class Reader(Protocol):
    def read(self, similarities: Array, tile: slice) -> None:
        """Take in the [bank rows, queries] products for `bank[tile]`, without changing them."""

    def result(self) -> Any: ...


class Neighbours(NamedTuple):
    """Per query, best first."""

    values: Tensor
    rows: Tensor


class Largest:
    """Each query's k largest products, optionally weighted per bank row or among some rows.

    Most products are seen once, by an element-wise maximum over groups of bank rows. Only a
    group whose maximum beats the k-th best so far is opened, which loses nothing.
    """

    is_portable = True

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
        best = self.start(similarities.shape[1])
        if len(rows):
            query, row, values = self._candidates(best, similarities)
            self.offer(query, rows.take(row), values)

    def start(self, queries: int) -> Neighbours:
        if self._best is None:
            shape = (queries, self.k)
            self._best = Neighbours(np.full(shape, -np.inf, np.float32), np.zeros(shape, int))
        return self._best

    def offer(self, query: Array, rows: Array, values: Array) -> None:
        """Candidates, each a query's number, a bank row and their product. None may come twice."""
        assert self._best is not None
        self._pending.append((query, rows, values))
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
        query, row, offered = map(np.concatenate, zip(*self._pending))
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
        values[line, place], numbers[line, place] = offered[order], row[order]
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

    def __init__(self, k: int, queries: Array | None = None) -> None:
        self.k, self._queries = int(k), queries
        self._tiles: list[tuple[slice, Array]] = []

    def read(self, similarities: Array, tile: slice) -> None:
        if self._queries is not None:
            similarities = similarities.take(self._queries, axis=1)
        self._tiles.append((tile, _largest_in_rows(similarities, self.k)))

    def result(self) -> Array:
        values = np.empty((self._tiles[0][0].stop, self._tiles[0][1].shape[1]), np.float32)
        for tile, largest in self._tiles:
            values[tile] = largest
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
    places, maxima = np.empty((k, len(values)), int), np.empty((k, len(values)), values.dtype)
    for rank in range(k):
        places[rank] = starts + values.argmax(axis=1)
        maxima[rank], flat[places[rank]] = flat[places[rank]], -np.inf
    flat[places] = maxima
    return maxima.T


def _tile_buffer(values: int) -> Array:
    """Reused by each thread: fresh pages would cost as much as the selection."""
    if len(getattr(_scratch, "buffer", ())) < values:
        _scratch.buffer = np.empty(values, np.float32)
    buffer: Array = _scratch.buffer[:values]
    return buffer


def _reaching(products: Iterable[tuple[slice, Array]], levels: Array) -> tuple[Array, Array]:
    """The flat places in a tile, and the values, of the products that reach their query's level."""
    places, values = [], []
    for span, part in products:
        reached = np.flatnonzero(part >= levels)
        places.append(reached + span.start * len(levels))
        values.append(part.take(reached))
    return np.concatenate(places), np.concatenate(values)


def _screened(queries: Array, bank: Array, screen: Screen, reader: Largest) -> list[slice]:
    """Offer the reader every row that the screen cannot rule out. Gives the tiles left unread."""
    probe, count = screen.probe(queries), len(queries)
    best, waiting = reader.start(count), list[tuple[Array, Array, Array]]()

    def offer(query: Array, rows: Array) -> None:
        values = np.empty(len(rows), np.float32)
        for span in blocks(len(rows), max(1, (1 << 15) // bank.shape[1])):
            np.vecdot(bank[rows[span]], queries[query[span]], out=values[span])
        kept = values > best.values[query, -1]
        reader.offer(query[kept], rows[kept], values[kept])
        reader.result()

    def offer_waiting() -> None:
        floor = probe.level(best.values[:, -1], 1)
        while waiting:
            query, rows, rough = waiting.pop()
            offer(query[kept := rough >= floor[query]], rows[kept])

    for done, (tile, codes) in enumerate(zip(screen.tiles, screen.codes)):
        products: Iterable[tuple[slice, Array]] = screen.products(codes, probe)
        if not done:  # the first tile's rough best give a floor to start from
            products, first = list(products), Largest(reader.k)
            for span, part in products:
                first.read(part, span)
            seeds = first.result().rows
            floor = np.vecdot(bank[tile][seeds], queries[:, None]).min(axis=1)
        else:
            floor = best.values[:, -1]
        places, rough = _reaching(products, probe.level(floor, 1))
        if len(places) > _MOST_CANDIDATES * len(codes) * count:
            screen.failures += 1
            offer_waiting()
            return screen.tiles[done:]
        row, query = np.divmod(places, count)
        rows, likely = tile.start + row * tile.step, rough >= probe.level(floor, 0)[query]
        if not done:
            likely |= (seeds[query] == row[:, None]).any(axis=1)
        # Likely neighbours raise the floor now. The rest wait, and most then fall below it.
        offer(query[likely], rows[likely])
        waiting.append((query[~likely], rows[~likely], rough[~likely]))
        if sum(len(query) for query, _, _ in waiting) > TILE_VALUES // 2:
            offer_waiting()
    offer_waiting()
    return []


def _top(products: Tensor, k: int) -> Neighbours:
    """Straight from all the [queries, bank rows] products."""
    rows = largest_columns(products, k)
    if isinstance(products, np.ndarray):
        lines = np.arange(len(rows))[:, None]
        rows = rows[lines, (-products[lines, rows]).argsort()]
        return Neighbours(products[lines, rows], rows)
    return Neighbours(namespace(products).take_along_axis(products, rows, axis=1), rows)


def scan(queries: Array, bank: Array, readers: Sequence[Reader]) -> list[Any]:
    """Multiply the bank by the queries once, and return what each reader made of it.

    Plain `Largest` readers share the selection too, so their results may hold more than k.
    """
    plain = [r for r in readers if isinstance(r, Largest) and r.weights is r.among is None]
    widest = max(plain, key=lambda reader: reader.k, default=None)
    served = [widest if widest and reader in plain else reader for reader in readers]
    is_plain = len(plain) == len(readers)
    if widest and is_plain and widest.k <= len(bank) <= _FEW_PRODUCTS // len(queries):
        return [_top(np.matmul(bank, queries.T).T, widest.k)] * len(readers)
    count = min(len(bank), -(-len(bank) * len(queries) // TILE_VALUES))
    # Strided tiles sample a bank that is sorted by class evenly, so the floor rises early.
    tiles = [slice(first, len(bank), count) for first in range(count)]
    if widest and is_plain and (screen := screen_for(queries, bank, widest.k)):
        tiles = _screened(queries, bank, screen, widest)
    for tile in tiles:
        rows = bank[tile]
        products = _tile_buffer(len(rows) * len(queries)).reshape(len(rows), len(queries))
        np.matmul(rows, queries.T, out=products)
        for reader in dict.fromkeys(served):
            reader.read(products, tile)
    return [reader.result() for reader in served]


def scan_in_a_graph(queries: Tensor, bank: Array, readers: Sequence[Any]) -> list[Neighbours]:
    """`scan` for symbolic queries and `Largest` readers: one product, and the top of each row."""
    xp, products = namespace(queries), matmul(queries, bank.T)

    def own(reader: Largest) -> Neighbours:
        values = products if reader.weights is None else products * reader.weights
        if reader.among is not None:
            values = xp.where(xp.asarray(reader.among), values, -np.inf)
        return _top(values, reader.k)

    plain = [reader for reader in readers if reader.weights is reader.among is None]
    shared = _top(products, max(reader.k for reader in plain)) if plain else None
    return [shared if shared and reader in plain else own(reader) for reader in readers]


def scan_in_blocks(queries: Array, bank: Array, makers: Sequence[Callable[[], Any]]) -> list[Any]:
    """`scan` for any number of queries, on every core. `makers` make the readers."""
    spans = list(blocks(len(queries), -(-len(queries) // -(-len(queries) // QUERY_BLOCK))))

    def scan_block(span: slice) -> list[Any]:
        return scan(queries[span], bank, [make() for make in makers])

    task = "Searching" if len(spans) > 1 else None
    by_reader = zip(*parallel_map(scan_block, spans, len(spans), task))
    return [make().combined(results) for make, results in zip(makers, by_reader)]


def scan_in_bank_parts(
    queries: Array, bank: Array, makers: Sequence[Callable[[], Any]]
) -> list[Any]:
    """`scan_in_blocks` for readers that pick among the queries, and so need them all at once."""
    spans = list(blocks(len(bank), -(-len(bank) // thread_count())))

    def scan_part(span: slice) -> list[Any]:
        return scan(queries, bank[span], [make() for make in makers])

    def joined(parts: Sequence[Any]) -> Any:
        if not isinstance(parts[0], Neighbours):
            return np.concatenate([part.min(axis=1) for part in parts])
        values = np.hstack([part.values for part in parts])
        rows = np.hstack([part.rows + span.start for part, span in zip(parts, spans)])
        order = np.argsort(-values, axis=1, kind="stable")[:, : parts[0].values.shape[1]]
        return Neighbours(*(np.take_along_axis(array, order, axis=1) for array in (values, rows)))

    return list(map(joined, zip(*parallel_map(scan_part, spans, len(spans), "Searching"))))


def nearest(queries: Array, bank: Array, k: int) -> Neighbours:
    """The k largest products of each query with the bank."""
    neighbours: Neighbours = scan_in_blocks(queries, bank, [partial(Largest, k)])[0]
    return neighbours
