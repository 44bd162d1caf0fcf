"""The array type, and small row-wise operations that several layers use."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
TINY = 1e-300


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def row_dots(left: Array, right: Array) -> Array:
    dots: Array = np.einsum("ij,ij->i", left, right, dtype=np.float64)
    return dots


def row_norms(rows: Array) -> Array:
    norms: Array = np.sqrt(row_dots(rows, rows))
    return norms


def unit_rows(rows: Array) -> Array:
    """Rows scaled to length 1, in float32. A zero row stays zero, so its cosines are 0."""
    norms = row_norms(rows)
    norms[norms == 0] = 1
    if norms.min() > 1e-30 and norms.max() < 1e30:
        norms = norms.astype(rows.dtype)
    unit: Array = (rows / norms[:, None]).astype(np.float32, copy=False)
    return unit


def pick(rows: Array, columns: Array) -> Array:
    """One entry of each row."""
    picked: Array = rows[np.arange(len(rows)), columns]
    return picked


def sigmoid(values: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -values))
    return result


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
    """An order that depends on what the rows hold, and not on where they stand."""
    direction = np.random.default_rng(0).normal(size=(1, rows.shape[1]))
    return np.argsort(row_dots(rows, np.broadcast_to(direction, rows.shape)), kind="stable")


def even_sample(rows: Array, count: int) -> Array:
    """The numbers of at most `count` rows, chosen so that the rows' order has no say."""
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
