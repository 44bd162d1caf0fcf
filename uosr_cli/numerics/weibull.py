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
    from scipy.optimize import brentq

    def excess(shape: float) -> float:
        weights = np.exp(shape * logs)
        return float(weights @ logs / weights.sum() - logs.mean() - 1 / shape)

    low = 0.5 / -logs.mean()  # the weighted mean is below 0, so the excess is negative here
    high = 4 * low
    while excess(high) < 0:
        high *= 4
    return float(brentq(excess, low, high, xtol=1e-13))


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
