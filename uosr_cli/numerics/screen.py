"""An 8-bit copy of a bank, which rules out most of its rows as a query's neighbours.

A bank row is b = low + scale * c + r, with bytes c. A query q has q * scale = step * d + e, with
bytes d. So q.b = offset + step * d.c + e.(c - mean c) + q.r, where the offset is the query's own,
d.c is an exact integer, and Cauchy-Schwarz bounds the last two terms.
"""

import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import Array, blocks, row_norms
from uosr_cli.numerics.int8 import Multiplier, multiplier
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.resources import free_memory

TILE_ROWS = 4096
# Below these, making the copy or ranking its candidates costs more than it saves.
LEAST_QUERIES, LEAST_ROWS, LEAST_WIDTH, ROWS_PER_NEIGHBOUR = 400, 16_000, 256, 1500
_MOST_QUERIES = 2048  # at once, for the size of a tile's products
_MOST_WIDTH = 1 << 16  # or a sum could pass 32 bits
_CACHED_VALUES = 1 << 16
_CACHED_PRODUCTS = 1 << 19  # the 8-bit product runs at half speed once its result leaves the cache
_lock = threading.Lock()
_screens: dict[int, "Screen"] = {}  # by the id of a living bank


class Probe(NamedTuple):
    """Queries in bytes. A true product is within `bound` of offset + step * the integer one."""

    codes: Array  # [features, queries]
    offset: Array
    step: Array
    bound: Array

    def level(self, values: Array, slack: float) -> Array:
        """The integer product that stands for each value, less `slack` times the bound."""
        levels = np.floor((values - self.offset - slack * self.bound) / self.step)
        return np.asarray(levels.clip(-(2**31), 2**31 - 1).astype(np.int32))


def _extremes(rows: Array) -> tuple[Array, Array]:
    return rows.min(axis=0), rows.max(axis=0)


class Screen:
    def __init__(self, bank: Array, product: Multiplier) -> None:
        self._multiply, self._limit = product
        self.failures = 0  # blocks of queries for which it ruled out too little
        count = -(-len(bank) // TILE_ROWS)
        # Strided tiles sample a bank that is sorted by class evenly, so the floor rises early.
        self.tiles = [slice(first, len(bank), count) for first in range(count)]
        # Every other thread that searches this bank is waiting, so all the cores are free.
        parts = [bank[span] for span in blocks(len(bank), TILE_ROWS)]
        lows, highs = zip(*parallel_map(_extremes, parts, count, uses_blas=False))
        self._low = np.min(lows, axis=0)
        self._scale = np.maximum((np.max(highs, axis=0) - self._low) / 255, np.float32(1e-20))
        self._centre = (bank[self.tiles[0]].mean(axis=0) - self._low) / self._scale
        parts = [bank[tile] for tile in self.tiles]
        self.codes, lengths = zip(*parallel_map(self._encoded, parts, count))
        self._longest = np.max(lengths, axis=0)

    def _encoded(self, rows: Array) -> tuple[Array, Array]:
        """The rows' bytes, and the greatest lengths of c - mean c, of r and of b among them."""
        codes, longest = np.empty(rows.shape, np.uint8), np.zeros(3)
        for span in blocks(len(rows), max(1, _CACHED_VALUES // rows.shape[1])):
            exact = rows[span] - self._low
            exact /= self._scale
            codes[span] = rounded = np.rint(exact)
            exact -= rounded
            exact *= self._scale
            rounded -= self._centre
            squares = [np.vecdot(part, part).max() for part in (rounded, exact, rows[span])]
            np.maximum(longest, np.sqrt(squares), out=longest)
        return codes, longest

    def probe(self, queries: Array) -> Probe:
        scaled = queries * self._scale
        step = np.maximum(np.abs(scaled).max(axis=1) / self._limit, np.float32(1e-30))
        codes = np.rint(scaled / step[:, None])
        scaled -= codes * step[:, None]
        spread, residual, length = self._longest
        # What float32 may lose in any of these sums, and in the product that it stands in for.
        rounding = 2.0**-22 * queries.shape[1] * (length + np.linalg.norm(self._low))
        bound = 1.01 * (row_norms(scaled) * spread + row_norms(queries) * (residual + rounding))
        offset = (queries @ self._low).astype(np.float64) + scaled @ self._centre
        return Probe(np.ascontiguousarray(codes.astype(np.int8).T), offset, step, bound)

    def products(self, codes: Array, probe: Probe) -> Iterator[tuple[slice, Array]]:
        """The integer [rows, queries] products of a tile's bytes, some rows at a time."""
        for span in blocks(len(codes), _CACHED_PRODUCTS // len(probe.step)):
            yield span, self._multiply(codes[span], probe.codes)


def screen_for(queries: Array, bank: Array, k: int) -> Screen | None:
    """The bank's screen, made at first use, if the extra is installed and the screen pays."""
    rows, width = bank.shape
    if not LEAST_QUERIES <= len(queries) <= _MOST_QUERIES or rows < max(
        LEAST_ROWS, ROWS_PER_NEIGHBOUR * k
    ):
        return None
    if not LEAST_WIDTH <= width <= _MOST_WIDTH or not queries.dtype == bank.dtype == np.float32:
        return None
    with _lock:
        if id(bank) not in _screens:
            if (product := multiplier()) is None or 2 * bank.size > (free_memory() or np.inf):
                return None
            _screens[id(bank)] = Screen(bank, product)
            weakref.finalize(bank, _screens.pop, id(bank), None)
        screen = _screens[id(bank)]
    return screen if screen.failures < 3 else None
