"""Standard errors without resampling, from how much each row moves a metric.

This is the delta method, which for an AUROC is DeLong's. With enough rows it gives what a
bootstrap of endlessly many draws would.
"""

from collections.abc import Sequence

import numpy as np

from uosr_cli.metrics.bootstrap import resampling_strata
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INC, INW, KINDS, OOD, Ranking, rank
from uosr_cli.numerics.arrays import Array

# The kinds of row that each AUROC wants to see accepted, and rejected.
_AUROCS = {
    "auroc_uosr": ((INC,), (INW, OOD)),
    "auroc_osr": ((INC, INW), (OOD,)),
    "auroc_inc_inw": ((INC,), (INW,)),
    "auroc_inc_ood": ((INC,), (OOD,)),
    "auroc_inw_ood": ((INW,), (OOD,)),
}
SMOOTH_METRICS = ("accuracy", "aurc", *_AUROCS)
_LEAST_UNITS = 30  # of each kind of row; with fewer, the terms of second order matter


def has_enough_for_influence(outcomes: Outcomes) -> bool:
    """Whether each kind of row is either absent or frequent."""
    units = np.arange(len(outcomes.kinds)) if outcomes.units is None else outcomes.units
    counts = (np.count_nonzero(np.bincount(units[outcomes.kinds == kind])) for kind in KINDS)
    return not any(0 < count < _LEAST_UNITS for count in counts)


def _centred(values: Array, members: Array) -> Array:
    """The influence of each row on the mean of the values among the members."""
    if not members.any():
        return np.full(len(members), np.nan)
    return np.asarray(np.where(members, values - values[members].mean(), 0) / members.sum())


def _on_auroc(key: str, ranking: Ranking, ties: Array, kinds: Array) -> Array:
    def share_below(side: Sequence[int]) -> Array:
        counts = np.sum([ranking[kind] for kind in side], axis=0)
        return np.asarray((counts[1:] + counts[:-1])[ties] / (2 * max(counts[-1], 1)))

    good, bad = _AUROCS[key]
    of_bad = _centred(share_below(good), np.isin(kinds, bad))
    return np.asarray(of_bad - _centred(share_below(bad), np.isin(kinds, good)))


def _on_aurc(ranking: Ranking, ties: Array, kinds: Array) -> Array:
    """A row adds the risk at its own rank to the mean, and moves the risk at every later rank."""
    accepted, ranks = np.sum(ranking, axis=0), np.arange(1, len(kinds) + 1)
    risks = np.interp(ranks, accepted, ranking.inw + ranking.ood) / ranks

    def from_here_on(values: Array) -> Array:
        return np.cumsum(values[::-1])[::-1]

    def of_each_row(by_rank: Array) -> Array:
        return np.asarray((np.add.reduceat(by_rank, accepted[:-1]) / np.diff(accepted))[ties])

    of_any_row = of_each_row(risks - from_here_on(risks / ranks)) - risks.mean()
    return np.asarray(
        (of_any_row + (kinds != INC) * of_each_row(from_here_on(1 / ranks))) / len(kinds)
    )


def influences(outcomes: Outcomes, keys: Sequence[str]) -> Array:
    """[keys, rows]: each metric's derivative by each row's weight, or NaN if it is undefined."""
    kinds = outcomes.kinds
    ranking, scores = rank(outcomes.uncertainty, kinds)
    ties = scores.searchsorted(outcomes.uncertainty)  # the number of each row's distinct score

    def on(key: str) -> Array:
        if key == "accuracy":
            return _centred((kinds == INC).astype(float), kinds != OOD)
        return (
            _on_aurc(ranking, ties, kinds)
            if key == "aurc"
            else _on_auroc(key, ranking, ties, kinds)
        )

    return np.array([on(key) for key in keys]).reshape(len(keys), len(kinds))


def variances(influence: Array, outcomes: Outcomes) -> Array:
    """Return the variance of each metric, if the rows were drawn as `resample` draws them."""
    if outcomes.units is not None:
        by_unit = [np.bincount(outcomes.units, of_metric) for of_metric in influence]
        influence = np.reshape(by_unit, (len(influence), outcomes.units.max() + 1))
    strata = filter(len, resampling_strata(outcomes.kinds == OOD, outcomes.units))
    return np.asarray(sum(len(members) * influence[:, members].var(axis=1) for members in strata))
