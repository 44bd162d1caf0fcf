"""The nearest stored row of each class, by Euclidean distance."""

from itertools import pairwise
from typing import Any

import numpy as np

from uosr_cli.numerics.arrays import Array, blocks, row_norms
from uosr_cli.numerics.portable import row_dots
from uosr_cli.numerics.resources import require_memory

_TILE_ROWS = 2048


def _standardised(rows: Array, bank: dict[str, Any]) -> Array:
    """Centred and scaled, so that a float32 product keeps its digits."""
    return np.asarray((rows - bank["mean"]) / bank["scale"], np.float32)


def class_bank(rows: Array, labels: Array, classes: int) -> dict[str, Any]:
    """Rows by class, each followed by -|x|^2 / 2 so that the largest product is the nearest."""
    require_memory(4 * rows.size, "a second bank, sorted by class", "Use fewer training rows.")
    order = np.argsort(labels, kind="stable")
    bank = {
        "mean": rows.mean(axis=0, dtype=np.float64),
        "scale": float(np.ptp(rows, axis=0).max()) or 1.0,
        "starts": np.searchsorted(labels[order], np.arange(classes + 1)),
        "rows": np.empty((len(rows), rows.shape[1] + 1), np.float32),
    }
    for block in blocks(len(rows), 256):
        stored = _standardised(rows[order[block]], bank)
        bank["rows"][block, :-1], bank["rows"][block, -1] = stored, -row_dots(stored, stored) / 2
    return bank


def nearest_of_each_class(rows: Array, bank: dict[str, Any]) -> dict[str, Array]:
    """`closeness` [rows, classes] ranks the classes (-inf if empty); `index` is the bank row."""
    queries = np.hstack([_standardised(rows, bank), np.ones((len(rows), 1), np.float32)])
    starts = bank["starts"]
    lines = np.arange(len(rows))
    closeness = np.full((len(starts) - 1, len(rows)), -np.inf, np.float32)
    index = np.zeros(closeness.shape, int)
    for label, (start, stop) in enumerate(pairwise(starts)):
        for first in range(start, stop, _TILE_ROWS):
            products = queries @ bank["rows"][first : min(first + _TILE_ROWS, stop)].T
            best = products.argmax(axis=1)
            better = products[lines, best] > closeness[label]
            closeness[label, better] = products[lines, best][better]
            index[label, better] = first + best[better]
    return {"queries": queries[:, :-1], "closeness": closeness.T, "index": index.T}


def distance_to_class(nearest: dict[str, Array], bank: dict[str, Any], classes: Array) -> Array:
    """The distance, computed from the difference because the product is too coarse near 0."""
    lines = np.arange(len(classes))
    gaps = nearest["queries"] - bank["rows"][nearest["index"][lines, classes], :-1]
    present = nearest["closeness"][lines, classes] > -np.inf
    return np.where(present, row_norms(gaps) * bank["scale"], np.inf)
