"""Whether logits are a linear function of features."""

import math

import numpy as np

from uosr_cli.numerics.arrays import Array

# Features stored as bfloat16 reproduce their logits to about 0.5%.
LINEAR_TOLERANCE = 0.02


def misfit(squared_error: float, squared_size: float) -> float:
    """The root-mean-square error as a share of the logits' own size."""
    return math.sqrt(max(squared_error, 0) / squared_size) if squared_size > 0 else 0.0


def least_squares(rows: Array, targets: Array) -> tuple[Array, Array]:
    """The weights and bias of a linear fit. A faint ridge settles features that never vary."""
    mean, target_mean = rows.mean(axis=0), targets.mean(axis=0)
    centred = rows - mean
    scatter = centred.T @ centred
    scatter[np.diag_indices_from(scatter)] += 1e-9 * (np.trace(scatter) / len(mean) or 1)
    weight = np.linalg.solve(scatter, centred.T @ (targets - target_mean))
    return weight, target_mean - mean @ weight
