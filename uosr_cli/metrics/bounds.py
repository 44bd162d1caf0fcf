"""Confidence bounds on a rate, for rows that are independent or that come in groups."""

import math
from collections.abc import Callable
from contextlib import suppress
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from uosr_cli.metrics.significance import LEVEL
from uosr_cli.numerics.arrays import Array


def upper_bound(rate: float, size: float, level: float) -> float:
    """The Clopper-Pearson upper bound for a `rate` seen in `size` independent rows.

    The true rate exceeds it with probability at most `level`. The counts need not be whole.
    """
    from scipy.special import betainccinv

    return (
        float(betainccinv(rate * size + 1, (1 - rate) * size, level)) if rate < 1 and size else 1.0
    )


def effective_sample_size(sizes: Array, correlation: float = 1.0) -> float:
    """How many independent rows these groups are worth, by Kish's design effect.

    At the worst correlation, 1, each group is one observation.
    """
    rows = float(sizes.sum())
    return rows / (1 + (float(sizes @ sizes) / rows - 1) * correlation) if rows else 0.0


def score_correlation(groups: Array) -> float:
    """The intraclass correlation of normal scores. `groups` numbers the rows in order of score."""
    from scipy.special import ndtri

    rows, sizes = len(groups), np.bincount(groups)
    if not 1 < len(sizes) < rows:
        return 1.0
    scores = ndtri((np.arange(rows) + 0.5) / rows)
    means = np.bincount(groups, scores) / sizes
    between = float(sizes @ means**2) / (len(sizes) - 1)
    within = float(((scores - means[groups]) ** 2).sum()) / (rows - len(sizes))
    typical = (rows - float(sizes @ sizes) / rows) / (len(sizes) - 1)
    return max((between - within) / (between + (typical - 1) * within), 0.0)


def implied_correlation(of_scores: float, rate: float) -> float:
    """Convert a correlation of scores into the correlation of being among the lowest `rate`.

    It assumes that the scores of two rows in a group are bivariate normal.
    """
    from scipy.special import ndtri, owens_t

    apart = 2 * owens_t(ndtri(rate), math.sqrt((1 - of_scores) / (1 + of_scores)))
    return float(1 - apart / (rate * (1 - rate)))


def observed_correlation(hits: Array, sizes: Array, level: float) -> float:
    """Estimate the correlation of hits within a group, by Korn and Graubard's design effect.

    The effect is raised by (t / z)^2 at the bound's `level`, since few groups estimate it poorly.
    """
    from scipy.special import ndtri, stdtrit

    rows, groups, total_hits = float(sizes.sum()), len(sizes), float(hits.sum())
    typical = float(sizes @ sizes) / rows
    if groups < 2 or typical <= 1 or not 0 < total_hits < rows:
        return 0.0
    tail = min(level, 0.4)  # at one half, both quantiles are 0
    spread = groups / (groups - 1) * float(((hits - total_hits / rows * sizes) ** 2).sum())
    effect = (
        spread
        / (total_hits * (1 - total_hits / rows))
        * (stdtrit(groups - 1, tail) / ndtri(tail)) ** 2
    )
    return float(np.clip((effect - 1) / (typical - 1), 0, 1))


Rate: TypeAlias = tuple[float, float]  # a rate, and the number of independent rows behind it
Estimate: TypeAlias = tuple[float, list[float]]  # a value, and its 95% interval


def rate_interval(rate: float, size: float, level: float = LEVEL) -> tuple[float, float]:
    """Wilson's interval with a continuity correction, which keeps it wide enough near 0."""
    z = NormalDist().inv_cdf(1 - level / 2)

    def limit(sign: int) -> float:
        moved = rate + sign / (2 * size)
        if not 0 < moved < 1 and sign * (moved - 0.5) > 0:
            return float(sign > 0)
        reach = z * math.sqrt(max(moved * (1 - moved), 0) / size + z**2 / (4 * size**2))
        return (moved + z**2 / (2 * size) + sign * reach) / (1 + z**2 / size)

    return (limit(-1), limit(1)) if size else (0.0, 1.0)


def estimate(function: Callable[..., float], *rates: Rate, level: float = LEVEL) -> Estimate | None:
    """A share that is a function of independent rates, and its interval; None if undefined.

    Each rate goes to its own limits in turn, and the moves add in quadrature.
    """
    values = [rate for rate, _ in rates]
    try:
        centre = function(*values)
    except ZeroDivisionError:
        return None
    down = up = 0.0
    for place, rate in enumerate(rates):
        moves = [0.0]
        for end in rate_interval(*rate, level):
            with suppress(ZeroDivisionError):
                moves.append(function(*values[:place], end, *values[place + 1 :]) - centre)
        down, up = math.hypot(down, min(moves)), math.hypot(up, max(moves))
    low, middle, high = (
        min(max(float(value), 0.0), 1.0) for value in (centre - down, centre, centre + up)
    )
    return middle, [low, high]


def as_rate(estimated: Estimate) -> Rate:
    """An estimated share, with the number of rows that would give an interval of its width."""
    share, (low, high) = estimated
    middle, z = (low + high) / 2, NormalDist().inv_cdf(1 - LEVEL / 2)
    return share, middle * (1 - middle) * (2 * z / (high - low)) ** 2 if high > low else math.inf


Estimates: TypeAlias = dict[str, Estimate | None]


def point_estimates(estimates: Estimates) -> dict[str, float | None]:
    return {key: pair and pair[0] for key, pair in estimates.items()}


def interval_estimates(estimates: Estimates) -> dict[str, list[float] | None]:
    return {key: pair and pair[1] for key, pair in estimates.items()}
