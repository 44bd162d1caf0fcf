"""libMR's Weibull tail model, in a form that stays exact when the shape reaches 10^4 and more."""

from typing import NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import Array

MAX_LOG_HAZARD = 700.0


class Tail(NamedTuple):
    """A shape of 0 marks a step at `anchor`, for a tail with too few distinct values to fit."""

    sign: float
    anchor: float
    translation: float
    shape: float
    log_scale: float  # log(scale / translation)


def _shape_of(logs: Array) -> float:
    """The root of the likelihood equation, for logs that run from -1 to 0."""
    low, high, shape = 0.0, np.inf, 1 / -logs.mean()
    for _ in range(200):
        weights = np.exp(shape * logs)
        mean = weights @ logs / weights.sum()
        excess = mean - logs.mean() - 1 / shape
        slope = weights @ (logs - mean) ** 2 / weights.sum() + shape**-2
        if abs(excess / slope) < 1e-12 * shape:
            break
        low, high = (low, shape) if excess > 0 else (shape, high)
        newton = shape - excess / slope
        shape = newton if low < newton < high else (low + high) / 2
    return float(shape)


def fit_tail(values: Array, size: int, sign: int, translation: float) -> Tail:
    """Fit the `size` highest values (sign +1) or the lowest (sign -1)."""
    tail = np.sort(sign * np.asarray(values, np.float64))[-max(size, 3) :]
    if len(tail) < 3 or tail[-1] - tail[0] < 1e-12 * max(1, abs(tail[0])):
        return Tail(sign, tail[-1] if len(tail) else -np.inf, translation, 0, 0)
    logs = np.log1p((tail - tail[0]) / translation)
    shape = _shape_of(logs / logs[-1] - 1) / logs[-1]
    log_scale = logs[-1] + np.log(np.mean(np.exp(shape * (logs - logs[-1])))) / shape
    return Tail(sign, tail[0], translation, shape, log_scale)


def shifted(values: Array, tails: Array) -> Array:
    """z: how far out each value lies. `tails` is one Tail, or an array with one per column."""
    sign, anchor, translation = np.asarray(tails).T[:3]
    return np.asarray(sign * values - anchor + translation)


def hazard(values: Array, tails: Array) -> Array:
    """H, so that 1 - exp(-H) is near 1 far out in the tail."""
    sign, anchor, translation, shape, log_scale = np.asarray(tails).T
    beyond = sign * values - anchor
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = shape * (np.log1p(np.maximum(beyond / translation, -1)) - log_scale)
    logs = np.where(shape > 0, logs, np.where(beyond > 0, np.inf, -np.inf))
    return np.asarray(np.exp(np.minimum(logs, MAX_LOG_HAZARD)))
