"""Labels spread over the graph of nearest neighbours."""

import numpy as np

from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.neighbours import nearest
from uosr_cli.numerics.resources import require_memory

_ROUNDS, _KEPT = 10, 0.5


def neighbour_votes(unit: Array, labels: Array, k: int) -> Array:
    """[rows, labels] shares: what each row's neighbours say of it, after label propagation."""
    from scipy.sparse import csr_array

    count, kinds, k = len(unit), int(labels.max()) + 1, min(k + 1, len(unit))
    require_memory(16 * count * kinds, "propagating labels", "Use fewer training rows.")
    found, own = nearest(unit, unit, k), np.arange(count)[:, None]
    links = np.maximum(found.values, 0) * (found.rows != own)
    graph = csr_array((links.ravel(), found.rows.ravel(), np.arange(count + 1) * k), (count, count))
    graph = graph + graph.T
    degrees = np.maximum(graph.sum(axis=1), 1e-12)[:, None]
    spread = start = (labels[:, None] == np.arange(kinds)).astype(np.float32)
    for _ in range(_ROUNDS):
        spread = _KEPT * start + (1 - _KEPT) * (graph @ spread) / degrees
    return np.asarray(graph @ spread / degrees)
