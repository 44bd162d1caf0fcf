"""NGC's cleaning of noisy labels on the graph of nearest neighbours (Wu et al. 2021)."""

from typing import Any, NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import TINY, Array, members
from uosr_cli.numerics.neighbours import nearest
from uosr_cli.numerics.resources import require_memory

SURE = 0.8  # the share that a label needs to replace a row's own
_DAMPING, _ROUNDS = 0.5, 20  # which solves the linear system to within 1e-6


class Propagated(NamedTuple):
    graph: Any  # sparse [rows, rows]
    shares: Array  # [rows, labels]
    from_neighbours: Array  # the same, without the row's own label


def _shares(weights: Array) -> Array:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), TINY))


def propagate(unit: Array, labels: Array, k: int) -> Propagated:
    """Spread the labels along links that weigh the cube of the cosine.

    Every label starts with the same total weight, so that a large class cannot swamp a small one.
    """
    from scipy.sparse import csr_array, diags_array

    count = len(unit)
    sizes = np.bincount(labels)
    k = min(k + 1, count)  # each row finds itself too
    require_memory(40 * count * len(sizes), "propagating labels", "Use fewer training rows.")
    neighbours = nearest(unit, unit, k)
    is_another = neighbours.rows != np.arange(count)[:, None]
    links = np.maximum(neighbours.values, 0).astype(np.float64) ** 3 * is_another
    starts = np.arange(count + 1) * k
    graph = csr_array((links.ravel(), neighbours.rows.ravel(), starts), (count, count))
    graph = graph + graph.T
    scale = diags_array(np.maximum(graph.sum(axis=1), 1e-12) ** -0.5)
    graph = scale @ graph @ scale
    spread = seeds = (labels[:, None] == np.arange(len(sizes))) / np.maximum(sizes, 1)
    for _ in range(_ROUNDS):
        spread = seeds + _DAMPING * (graph @ spread)
    return Propagated(graph, _shares(spread), _shares(spread - seeds))


def corrected(shares: Array, labels: Array) -> Array:
    """Keep a label whose share is above chance. Replace others by a `SURE` label, or by -1."""
    stays = shares[np.arange(len(labels)), labels] > 1 / shares.shape[1]
    return np.where(stays, labels, np.where(shares.max(axis=1) > SURE, shares.argmax(axis=1), -1))


def in_largest_component(graph: Any, labels: Array) -> Array:
    """Whether each row is in the largest connected part of the rows that have its label."""
    from scipy.sparse.csgraph import connected_components

    inside = np.zeros(len(labels), bool)
    for rows in filter(len, members(labels + 1)):
        parts = connected_components(graph[rows][:, rows] > 0, directed=False)[1]
        inside[rows] = parts == np.bincount(parts).argmax()
    return inside & (labels >= 0)
