"""The AURC where scores are tied."""

import numpy as np

from uosr_cli.metrics.ranking import INC, OOD, Ranking, risk_weights
from uosr_cli.numerics.arrays import Array

TIE_RANGE = "tie range"


def tie_range(ranking: Ranking) -> float:
    """The AURC with the errors first in every tie, less that with them last."""
    rows = sum(int(counts[-1]) for counts in ranking)
    if len(ranking.inc) > rows:
        return 0
    errors = ranking.inw + ranking.ood
    mixed = np.flatnonzero((ranking.inc[1:] > ranking.inc[:-1]) & (errors[1:] > errors[:-1]))
    start, end = (ranking.inc[at] + errors[at] for at in (mixed, mixed + 1))
    count, weights = errors[mixed + 1] - errors[mixed], risk_weights(rows)
    return float(
        (weights[start + count] - weights[start] - weights[end] + weights[end - count]).sum() / rows
    )


def file_order_aurc(uncertainty: Array, kinds: Array) -> float:
    """As in the paper's code: a stable sort on 1 - u, in the precision of `uncertainty`."""
    errors = (kinds != INC)[np.lexsort([kinds == OOD, -(1 - uncertainty)])]
    return float(np.mean(np.cumsum(errors) / np.arange(1, len(errors) + 1)))
