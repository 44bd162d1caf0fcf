"""What accept and reject decisions achieved on labelled rows, with intervals."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist

import numpy as np

from uosr_cli.metrics.bounds import Estimates, Rate, effective_sample_size, estimate
from uosr_cli.metrics.ranking import INC, INW, OOD
from uosr_cli.metrics.shares import ShareWeights
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.numerics.arrays import Array


def _effective_rows(rows: Array, units: Array | None) -> float:
    return float(rows.sum()) if units is None else effective_sample_size(np.bincount(units[rows]))


def _rate(hits: Array, among: Array, units: Array | None) -> Rate:
    return int((hits & among).sum()) / max(int(among.sum()), 1), _effective_rows(among, units)


def share_estimate(
    hits: Array, among: Array, units: Array | None, level: float = LEVEL
) -> tuple[float, list[float]] | None:
    """The share of the rows `among` that are `hits`, with its interval."""
    if not among.any():
        return None
    return estimate(lambda share: share, _rate(hits, among, units), level=level)


def decision_metrics(
    kinds: Array,
    accepted: Array,
    units: Array | None,
    weights: ShareWeights | None,
    level: float = LEVEL,
) -> Estimates:
    """Estimate the coverage, the risk and their parts, each with its interval.

    With `weights`, the known and the unknown rows are two separate samples, mixed by those weights.
    """
    at_level = partial(estimate, level=level)
    rate = partial(_rate, units=units)
    plain_share = partial(share_estimate, units=units, level=level)
    correct, unknown, every = kinds == INC, kinds == OOD, np.ones(len(kinds), bool)
    estimates = {
        "coverage": plain_share(accepted, every),
        "risk": plain_share(~correct, accepted),
        "risk_inw": plain_share(kinds == INW, accepted),
        "risk_ood": plain_share(unknown, accepted),
        "correct_kept": plain_share(accepted, correct),
        "accuracy": plain_share(correct, ~unknown),
        "unknown_share": plain_share(unknown, every),
    }
    if weights is None or unknown.all() or not unknown.any():
        return estimates
    unknown_mass = weights.unknown * int(unknown.sum())
    share = unknown_mass / (unknown_mass + weights.known * int((~unknown).sum()))
    # a: known rows accepted; e: errors among those; u: unknown rows accepted.
    a, e, u = rate(accepted, ~unknown), rate(~correct, accepted & ~unknown), rate(accepted, unknown)

    def covered(a: float, u: float) -> float:
        return (1 - share) * a + share * u

    return estimates | {
        "coverage": at_level(covered, a, u),
        "risk": at_level(lambda a, e, u: covered(a * e, u) / covered(a, u), a, e, u),
        "risk_inw": at_level(lambda a, e, u: covered(a * e, 0) / covered(a, u), a, e, u),
        "risk_ood": at_level(lambda a, u: covered(0, u) / covered(a, u), a, u),
        "unknown_share": (share, [share, share]),
    }


def paired_change(
    numerators: Sequence[Array], denominators: Sequence[Array], weights: Array, units: Array
) -> tuple[float, list[float]] | None:
    """Estimate the change between two weighted ratios on the same rows, by the delta method."""
    totals = [float(weights @ denominator) for denominator in denominators]
    if not all(totals):
        return None
    ratios = [float(weights @ numerator) / total for numerator, total in zip(numerators, totals)]
    before, after = (
        weights * (t - r * b) / n for t, b, r, n in zip(numerators, denominators, ratios, totals)
    )
    # One row's worth is added, so that a few rows which all agree do not look like certainty.
    spread = math.sqrt(
        (np.bincount(units, after - before) ** 2).sum() + (weights.max() / min(totals)) ** 2
    )
    change, reach = ratios[1] - ratios[0], NormalDist().inv_cdf(0.975) * spread
    return change, [change - reach, change + reach]
