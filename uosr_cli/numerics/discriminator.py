"""Telling a few unknown rows from known ones, with leave-one-out values for those rows.

All rows have length 1 and are float32.
"""

from typing import Any

import numpy as np

from uosr_cli.numerics.arrays import Array, group_sums, unit_rows
from uosr_cli.numerics.covariance import inverse_root
from uosr_cli.numerics.portable import Tensor, matmul, namespace, portable, row_dots

_SHARPNESS = 4.0  # the kernel falls to exp(-4) at the mean squared distance between known rows
_RIDGE, _LEAST_RIDGE = 1.0, 0.1


@portable
def kernel(rows: Tensor, others: Array, gamma: float) -> Tensor:
    values = matmul(rows, others.T)
    values -= 1
    values *= float(2 * gamma)
    return namespace(rows).exp(values)


def _ridged_root(matrix: Array, ridge: float) -> Array:
    matrix[np.diag_indices_from(matrix)] += ridge
    return inverse_root(matrix)


def known_side(rows: Array) -> dict[str, Any]:
    """The part of the kernel ridge regression that every set of unknown rows shares."""
    mean = rows.mean(axis=0, dtype=np.float64)
    gamma = _SHARPNESS / max(2 - 2 * float(mean @ mean), 0.01)
    root = _ridged_root(kernel(rows, rows, gamma), _RIDGE)
    return {"rows": rows, "gamma": gamma, "inverse": root @ root.T}


def ridge_discriminator(known: dict[str, Any], rows: Array) -> dict[str, Array]:
    """Kernel ridge regression of 1 for these rows against 0 for the known, by block elimination."""
    cross = kernel(rows, known["rows"], known["gamma"])
    explained = cross @ known["inverse"]
    remainder = kernel(rows, rows, known["gamma"]) - explained @ cross.T
    # The fewer the unknown rows, the closer each is fitted, which balances the two sides.
    root = _ridged_root(remainder, max(_RIDGE * len(rows) / len(known["rows"]), _LEAST_RIDGE))
    weights = root @ root.sum(axis=0)
    known_weights = -weights @ explained
    spread = explained.T @ root
    return {
        "weights": weights,
        "known_weights": known_weights,
        "on_unknown": 1 - weights / row_dots(root, root),
        "on_known": -known_weights / (np.diag(known["inverse"]) + row_dots(spread, spread)),
    }


def prototypes(rows: Array, classes: Array) -> dict[str, Array]:
    """Each class's mean direction, and each row's best cosine to them with itself left out."""
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    sums = group_sums(rows, classes, len(counts))
    directions = unit_rows(sums)
    cosines = rows @ directions.T
    to_own_class = row_dots(rows, unit_rows(sums[classes] - rows))
    cosines[np.arange(len(rows)), classes] = np.where(counts[classes] > 1, to_own_class, -1)
    return {"directions": directions.T, "on_unknown": cosines.max(axis=1)}
