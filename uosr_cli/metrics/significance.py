"""Tests of whether methods or rates differ by more than chance."""

from collections.abc import Sequence

import numpy as np

from uosr_cli.numerics.arrays import Array

LEVEL = 0.05


def _paired_p_values(gaps: Array) -> Array:
    """Two-sided t-tests on [pairs, repeats], with NaN where there is nothing to test.

    A gap that is the same in every repeat shows that the repeats are copies, not that it is sure.
    """
    if (repeats := gaps.shape[1]) < 2:
        return np.full(len(gaps), np.nan)
    from scipy.special import stdtr

    means, spreads = np.abs(gaps.mean(axis=1)), gaps.std(axis=1, ddof=1)
    t = means / np.where(spreads > 1e-12, spreads, np.nan) * np.sqrt(repeats)
    return np.where(means == 0, 1, 2 * stdtr(repeats - 1, -t))


def _holm(p_values: Array) -> Array:
    """Holm's correction, over the tests that could be made."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    corrected = p_values.copy()
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _or_none(p_values: Array) -> list[float | None]:
    return [None if np.isnan(p_value) else p_value for p_value in p_values.tolist()]


def against_best(merits: Array) -> list[float | None]:
    """From [methods, repeats], higher being better: the p-value of each method against the best.

    Holm's correction counts every pair of methods, since the best was picked by looking. The best
    has None, and so has every method if there is only one repeat.
    """
    first, second = np.triu_indices(len(merits), 1)
    p_values = np.full((len(merits), len(merits)), np.nan)
    corrected = _holm(_paired_p_values(merits[first] - merits[second]))
    p_values[first, second] = p_values[second, first] = corrected
    return _or_none(p_values[merits.mean(axis=1).argmax()])


def against_one(values: Array, method: int) -> list[float | None]:
    """From [methods, repeats]: the p-value of each method against one that was named beforehand."""
    p_values = _paired_p_values(values - values[method])
    p_values[method] = np.nan
    return _or_none(_holm(p_values))


def mean_ranks(merits: Array) -> Array:
    """From [methods, cases]: 1 is best, and tied methods share their places."""
    better = (merits[None] > merits[:, None]).sum(axis=1)
    tied = (merits[None] == merits[:, None]).sum(axis=1)
    return np.asarray((better + (tied + 1) / 2).mean(axis=1))


def _adjusted_mean(values: Array, units: Array | None, added: Array) -> tuple[float, float]:
    """The mean and its variance, after two units' worth of rows with the `added` values join.

    The variance comes from the totals of the units, which are single rows if `units` is None. An
    added unit is as large as the unit of the average row, so large units that agree prove little.
    """
    totals, sizes = values.astype(float), np.ones(len(values))
    if units is not None:
        codes = np.unique(units, return_inverse=True)[1]
        totals, sizes = np.bincount(codes, totals), np.bincount(codes).astype(float)
    size = (sizes**2).sum() / len(values)
    count = len(values) + 2 * size
    mean = (totals.sum() + 2 * size * added.mean()) / count
    squares = ((totals - sizes * mean) ** 2).sum() + 2 * size**2 * ((added - mean) ** 2).mean()
    return float(mean), float(squares / count**2)


def rate_difference(
    before: Array, after: Array, units: Sequence[Array | None] = (None, None)
) -> tuple[float, float]:
    """The centre and standard error of a change in a rate, between two samples of flags.

    One success and one failure join each sample (Agresti and Caffo), so that a few rows which
    all agree prove little. The centre must come from those adjusted rates too. For each sample,
    `units` numbers the sets of rows that are not independent.
    """
    old, old_variance = _adjusted_mean(before, units[0], np.array([0, 1]))
    new, new_variance = _adjusted_mean(after, units[1], np.array([0, 1]))
    return new - old, float(np.sqrt(old_variance + new_variance))


def paired_rate_difference(
    before: Array, after: Array, units: Sequence[Array | None] = (None, None)
) -> tuple[float, float]:
    """The same for two flags of each row, where half a row joins each cell (Agresti and Min)."""
    shared = units[1] if units[0] is None else units[0]
    gain, variance = _adjusted_mean(after.astype(int) - before, shared, np.array([-1, 0, 0, 1]))
    return gain, float(np.sqrt(variance))


def rank_shift(first: Array, second: Array) -> float:
    """How far `first` ranks above `second`, in standard errors: Mann and Whitney's test."""
    if not len(first) or not len(second):
        return 0.0
    _, codes, ties = np.unique(np.r_[first, second], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[codes]
    variance = ranks.var() / len(first) * len(second) / (len(ranks) - 1)
    return (
        float((ranks[: len(first)].mean() - ranks.mean()) / np.sqrt(variance)) if variance else 0.0
    )
