"""Which methods differ from the best, over repeats that they share."""

import numpy as np

from uosr_cli.numerics.arrays import Array

LEVEL = 0.05


def against_best(merits: Array) -> list[float | None]:
    """From [methods, repeats], higher being better: p-values of two-sided paired t-tests.

    Holm's correction counts every pair of methods, since the best was picked by looking. The best
    has None, and so has every method if there is only one repeat.
    """
    methods, repeats = merits.shape
    if methods < 2 or repeats < 2:
        return [None] * methods
    from scipy.special import stdtr

    first, second = np.triu_indices(methods, 1)
    gaps = merits[first] - merits[second]
    with np.errstate(all="ignore"):
        t = np.abs(gaps.mean(axis=1)) / gaps.std(axis=1, ddof=1) * np.sqrt(repeats)
    raw = np.where(np.isnan(t), 1, 2 * stdtr(repeats - 1, -t))
    order, corrected = np.argsort(raw), np.zeros((methods, methods))
    steps = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    corrected[first[order], second[order]] = np.minimum(steps, 1)
    best = int(merits.mean(axis=1).argmax())
    return [None if m == best else float(p) for m, p in enumerate((corrected + corrected.T)[best])]


def mean_ranks(merits: Array) -> Array:
    """From [methods, cases]: 1 is best, and tied methods share their places."""
    better = (merits[None] > merits[:, None]).sum(axis=1)
    tied = (merits[None] == merits[:, None]).sum(axis=1)
    return np.asarray((better + (tied + 1) / 2).mean(axis=1))


def rate_difference(before: Array, after: Array) -> tuple[float, float]:
    """The centre and standard error of a change in a rate, between two samples of flags.

    One success and one failure join each sample (Agresti and Caffo), so that a few rows which
    all agree prove little. The centre must come from those adjusted rates too.
    """
    counts = np.array([len(before), len(after)]) + 2
    rates = (np.array([before.sum(), after.sum()]) + 1) / counts
    return float(rates[1] - rates[0]), float(np.sqrt((rates * (1 - rates) / counts).sum()))


def paired_rate_difference(before: Array, after: Array) -> tuple[float, float]:
    """The same for two flags of each row, where half a row joins each cell (Agresti and Min)."""
    count, changed = len(before) + 2, int(np.count_nonzero(before != after)) + 1
    gain = int(after.sum()) - int(before.sum())
    return gain / count, float(np.sqrt(changed - gain**2 / count)) / count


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
