"""The array type, and small row-wise operations that several layers use."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uosr_cli.numerics.portable import Tensor, logaddexp, namespace, never, portable, row_dots

Array: TypeAlias = NDArray[Any]
TINY = 1e-300


def all_finite(values: Array) -> bool:
    """Whether every value is finite. On a single row, counting is quicker than `all`."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@portable
def row_norms(rows: Tensor) -> Tensor:
    return namespace(rows).sqrt(row_dots(rows, rows))


@portable
def unit_rows(rows: Tensor) -> Tensor:
    """Rows scaled to length 1, in float32. A zero row stays zero, so its cosines are 0."""
    xp, norms = namespace(rows), row_norms(rows)
    if never((norms < 1e-30) | (norms > 1e30)):
        norms = norms.astype(rows.dtype)  # dividing in float32 is faster
    else:
        norms = xp.where(norms == 0, 1.0, norms)
    return xp.astype(rows / norms[:, None], xp.float32, copy=False)


@portable
def sigmoid(values: Tensor) -> Tensor:
    return namespace(values).exp(-logaddexp(-values, 0.0))


def group_sums(rows: Array, groups: Array, count: int) -> Array:
    """The float64 sum of the rows in each of `count` groups."""
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    sums = np.zeros((count, rows.shape[1]))
    if 8 * len(present) < len(rows):  # reduceat is slow down long runs of rows
        for group, chosen in zip(present, np.split(order, starts[1:])):
            sums[group] = rows[chosen].sum(axis=0, dtype=np.float64)
    elif len(rows):
        sums[present] = np.add.reduceat(rows[order], starts, axis=0, dtype=np.float64)
    return sums


def members(groups: Array) -> list[Array]:
    """The row numbers of each group that occurs, in order of group and then of row."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


def content_order(rows: Array) -> Array:
    """An order of the rows that depends only on their values, and not on their order in a file."""
    direction = np.random.default_rng(0).normal(size=(1, rows.shape[1]))
    return np.argsort(row_dots(rows, np.broadcast_to(direction, rows.shape)), kind="stable")


def even_sample(rows: Array, count: int) -> Array:
    """The numbers of at most `count` rows. Shuffling the rows would select the same ones."""
    if len(rows) <= count:
        return np.arange(len(rows))
    return content_order(rows).take(np.linspace(0, len(rows) - 1, count).round().astype(int))


@cache
def _multipliers(width: int) -> Array:
    return np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)


def fingerprints(rows: Array) -> Array:
    """64 bits per row, the same for equal vectors whichever float type stored them."""
    with np.errstate(over="ignore"):
        words = np.add(rows, 0, dtype=np.float32).view(np.uint32)  # -0 is 0
    words ^= words >> 15  # round numbers end in zero bits, which would waste the multiplier
    return np.asarray(np.einsum("ij,j->i", words, _multipliers(words.shape[1]), dtype=np.uint64))
