"""One tie-grouped ranking, and every threshold-free metric read from it."""

from bisect import bisect_left
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.metrics.names import point_of
from uosr_cli.numerics.arrays import Array, blocks

INC, INW, OOD = KINDS = (0, 1, 2)
_SLACK = 1e-12  # sums of fractional weights are not exact
_BLOCK = 1 << 15  # groups summed at a time, so that temporaries stay in cache


class Ranking(NamedTuple):
    """How many rows of each kind are accepted as the threshold passes each distinct score.

    Each array starts with 0, for a threshold below every score.
    """

    inc: Array
    inw: Array
    ood: Array


def row_kinds(unknown: Array, correct: Array) -> Array:
    return np.where(unknown, np.int8(OOD), (~correct).view(np.int8))


def rank(uncertainty: Array, kinds: Array) -> tuple[Ranking, Array]:
    """The ranking, and the distinct scores in rising order."""
    # Three plain sorts and a merge cost a fraction of one argsort.
    runs = [np.sort(np.compress(kinds == kind, uncertainty)) for kind in KINDS]
    sizes = [len(run) for run in runs]
    scores = np.concatenate(runs)
    del runs
    merged = np.repeat(np.array(KINDS, np.int8), sizes)[np.argsort(scores, kind="stable")]
    scores.sort(kind="stable")
    last_of_group = np.ones(len(scores) + 1, bool)
    np.not_equal(scores[1:], scores[:-1], out=last_of_group[1:-1])
    ends = slice(None) if last_of_group.all() else np.flatnonzero(last_of_group)

    def accepted(kind: int) -> Array:
        counts = np.zeros(len(scores) + 1, np.int32 if len(scores) < 2**31 else np.int64)
        np.cumsum(merged == kind, out=counts[1:])
        return counts[ends]

    return Ranking(*map(accepted, KINDS)), scores[last_of_group[1:]]


@lru_cache(maxsize=2)
def risk_weights(rows: int) -> Array:
    """Entry m is n x AURC of a ranking whose first m rows are its only errors."""
    weights = np.zeros(rows + 1)
    np.cumsum(1 / np.arange(rows, 0, -1.0), out=weights[-2::-1])
    weights += 1
    weights *= np.arange(rows + 1.0)
    return weights


def _first_errors_risk(errors: Any, rows: float, whole: bool) -> Any:
    """`risk_weights` at these places. The digamma function extends it to fractions of rows."""
    if whole:
        return risk_weights(int(rows)).take(np.asarray(errors, np.intp))
    from scipy.special import digamma

    return errors * (1 + digamma(rows + 1) - digamma(errors + 1))


def _sums(ranking: Ranking, rows: float, whole: bool) -> Array:
    """Sum what the metrics need in one pass.

    The six sums are the correctly ordered InC/InW, InC/OoD and InW/OoD pairs, n x AURC, and the
    precisions behind the AUPR of UOSR and of OSR.
    """
    all_errors, all_ood = rows - float(ranking.inc[-1]), float(ranking.ood[-1])
    sums = np.zeros(6)
    for block in blocks(len(ranking.inc) - 1, _BLOCK):
        span = slice(block.start, block.stop + 1)
        inc, inw, ood = (counts[span].astype(np.float64, copy=False) for counts in ranking)
        errors = inw + ood
        accepted = errors + inc
        new_inw, new_ood = inw[1:] - inw[:-1], ood[1:] - ood[:-1]
        new_errors = new_inw + new_ood
        inc_below = inc[1:] + inc[:-1]  # twice those below, and once those tied
        group_sizes = np.maximum(accepted[1:] - accepted[:-1], _SLACK)
        weight = _first_errors_risk(accepted, rows, whole)
        per_rejected = 1 / np.maximum(rows - accepted[:-1], rows * _SLACK)
        sums += [
            np.einsum("i,i", *pair)
            for pair in (
                (inc_below, new_inw),
                (inc_below, new_ood),
                (inw[1:] + inw[:-1], new_ood),
                (new_errors / group_sizes, weight[1:] - weight[:-1]),
                (new_errors, (all_errors - errors[:-1]) * per_rejected),
                (new_ood, (all_ood - ood[:-1]) * per_rejected),
            )
        ]
    sums[:3] /= 2
    return sums


def _rates_at_95(good: tuple[Array, ...], bad: tuple[Array, ...]) -> tuple[float, float]:
    """Bad rows accepted once 95% of the good are, and good rejected once 95% of the bad are."""

    def at(side: tuple[Array, ...], index: int) -> float:
        return sum(float(counts[index]) for counts in side)

    steps, all_good, all_bad = range(len(good[0])), at(good, -1), at(bad, -1)
    lax = bisect_left(steps, True, key=lambda i: 20 * at(good, i) >= 19 * all_good * (1 - _SLACK))
    strict = bisect_left(steps, True, key=lambda i: 20 * at(bad, i) > all_bad * (1 + _SLACK)) - 1
    return at(bad, lax) / all_bad, 1 - at(good, strict) / all_good


def _equal_error_rate(ranking: Ranking, known: float, unknown: float) -> float:
    def rates(index: int) -> tuple[float, float]:
        false_accepts = float(ranking.ood[index]) / unknown
        false_rejects = 1 - float(ranking.inc[index] + ranking.inw[index]) / known
        return false_accepts, false_accepts - false_rejects

    crossing = bisect_left(range(len(ranking.ood)), True, key=lambda index: rates(index)[1] >= 0)
    (before, gap_before), (after, gap_after) = rates(crossing - 1), rates(crossing)
    return before + (after - before) * gap_before / (gap_before - gap_after)


def _trapezoid_aupr(positives: Array, negatives: Array) -> float:
    """The area under the precision-recall curve by trapezoids, starting at a precision of 1."""
    flagged = positives + negatives
    precision = np.divide(positives, flagged, out=np.ones(len(flagged)), where=flagged > 0)
    return float(np.trapezoid(precision, positives / positives[-1]))


def _at_point(ranking: Ranking, name: str, value: float) -> float:
    """The risk at the lowest threshold that reaches a coverage, or the most coverage at a risk."""
    errors = (ranking.inw + ranking.ood).astype(np.float64)
    accepted = errors + ranking.inc
    if name == "risk":
        place = accepted.searchsorted(value * accepted[-1] * (1 - _SLACK))
        return float(errors[place] / accepted[place])
    return float(accepted[errors <= value * accepted * (1 + _SLACK)].max() / accepted[-1])


class Reweighted:
    """The ranking under any row weights, from one sort."""

    def __init__(self, uncertainty: Array, kinds: Array) -> None:
        order = np.lexsort([uncertainty, kinds])
        self._rows = np.split(order, np.searchsorted(kinds[order], KINDS[1:]))
        self._places = rank(uncertainty, kinds)[0]

    def ranking(self, weights: Array) -> Ranking:
        def accepted(rows: Array, places: Array) -> Array:
            running = np.zeros(len(rows) + 1)
            np.cumsum(weights.take(rows), out=running[1:])
            return running.take(places)

        return Ranking(*map(accepted, self._rows, self._places))


def ranking_metrics(
    ranking: Ranking, keys: Collection[str] = (), whole: bool = True
) -> dict[str, float]:
    """The metrics that these rows define, and the operating points among `keys`.

    With `keys`, others may be left out. `whole` says that the ranking counts rows, and not weights.
    """
    inc, inw, ood = (float(counts[-1]) for counts in ranking)
    rows, known, errors = inc + inw + ood, inc + inw, inw + ood
    if not rows:
        return {}
    inc_inw, inc_ood, inw_ood, risk, precision_uosr, precision_osr = _sums(
        ranking, rows, whole
    ).tolist()
    least_risk = rows - _first_errors_risk(inc, rows, whole)
    values = {
        "aurc": min(risk / rows, 1.0),
        "eaurc": max(float(risk - least_risk) / rows, 0.0),
        "augrc": (inc * errors - inc_inw - inc_ood + errors**2 / 2) / rows**2,
    }
    values |= {key: _at_point(ranking, *point_of(key)) for key in keys if "@" in key}
    for key, count, pairs in (
        ("accuracy", inc, known),
        ("auroc_uosr", inc_inw + inc_ood, inc * errors),
        ("auroc_osr", inc_ood + inw_ood, known * ood),
        ("auroc_inc_inw", inc_inw, inc * inw),
        ("auroc_inc_ood", inc_ood, inc * ood),
        ("auroc_inw_ood", inw_ood, inw * ood),
        ("oscr", inc_ood, known * ood),
    ):
        if pairs:
            values[key] = count / pairs
    if keys and all(key in values or "@" in key for key in keys):
        return values
    if inc and errors:
        values["aupr_uosr"] = min(precision_uosr / errors, 1.0)
        values["fpr95_uosr"], values["frr95_uosr"] = _rates_at_95(ranking[:1], ranking[1:])
    if known and ood:
        values["aupr_osr"] = min(precision_osr / ood, 1.0)
        values["fpr95_osr"], values["frr95_osr"] = _rates_at_95(ranking[:2], ranking[2:])
        values["eer"] = _equal_error_rate(ranking, known, ood)
        if "aupr_in" in keys or "aupr_out" in keys:
            accepted = ranking.inc + ranking.inw, ranking.ood
            rejected = [(counts[-1] - counts)[::-1] for counts in accepted]
            values["aupr_in"] = _trapezoid_aupr(*accepted)
            values["aupr_out"] = _trapezoid_aupr(*reversed(rejected))
    return values
