"""Summaries of scores for figures, whose size does not grow with the number of rows."""

from typing import Literal, NamedTuple

import numpy as np

from uosr_cli.metrics.calibration import BINS, confidence_bins
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INC, KINDS, OOD, Reweighted, rank
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTAINED

_EVEN_POINTS, _END_POINTS = 400, 50
HISTOGRAM_BINS = 48


class Curve(NamedTuple):
    """The expected InC, InW and OoD rows among the `accepted` lowest scores, from none to all."""

    accepted: Array
    inc: Array
    inw: Array
    ood: Array
    threshold: Array

    def risk(self) -> Array:
        """With nothing accepted, the risk of the first row."""
        risks = (self.inw + self.ood)[1:] / self.accepted[1:]
        return np.asarray(np.r_[risks[0], risks])

    def keeping(self, share: float) -> int:
        """The first point that accepts this share of the InC rows."""
        return int(np.searchsorted(self.inc, share * self.inc[-1] - 1e-9))


def curve(judged: Outcomes) -> Curve:
    """Sample the ranking at even steps, with extra points at both ends, which figures magnify."""
    ranking, scores = rank(judged.uncertainty, judged.kinds)
    rows = len(judged.kinds)
    if judged.weights is not None:
        weights = judged.weights / judged.weights.mean()
        ranking = Reweighted(judged.uncertainty, judged.kinds).ranking(weights)
    ends = np.geomspace(1, rows, _END_POINTS)
    points = np.unique(np.r_[np.linspace(0, rows, _EVEN_POINTS + 1), ends, rows - ends].round())
    accepted = ranking.inc + ranking.inw + ranking.ood
    wanted = np.clip(points.astype(accepted.dtype), accepted[accepted > 0][0], accepted[-1])
    after = accepted.searchsorted(wanted)
    # Within a tie, each kind is accepted in proportion.
    short = (accepted[after] - points) / (accepted[after] - accepted[after - 1])
    inc, inw, ood = (kind[after] - short * (kind[after] - kind[after - 1]) for kind in ranking)
    return Curve(points, inc, inw, ood, scores[after - 1])


class Histogram(NamedTuple):
    """`counts` is [kinds, bins]. The outer bins also take the few scores beyond them."""

    edges: Array
    counts: Array
    scale: Literal["linear", "log", "symlog"]
    linear_within: float = 1.0  # of a symlog scale


def axis_scale(values: Array) -> tuple[Literal["linear", "log", "symlog"], float, float, float]:
    """A scale, its limits and a typical size. It is logarithmic if rows crowd the low end alone."""
    low, tenth, upper, high = np.percentile(values, [0.2, 10, 85, 99.8], method="nearest").tolist()
    if low == high:
        return "linear", low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2, 1
    if low > 0 and tenth < high / 100 and upper < 0.95 * high:
        return "log", max(low, tenth * 1e-6), high, 1
    size = np.percentile(np.abs(values[values != 0]), 10)
    return "symlog" if max(-low, high) > 1000 * size else "linear", low, high, float(size)


def histogram(judged: Outcomes) -> Histogram:
    sample = judged.uncertainty[:: max(1, len(judged.kinds) // 50_000)]
    answered = sample[sample < ABSTAINED]
    scale, low, high, size = axis_scale(answered if len(answered) else sample)
    if scale == "symlog":
        ends = np.arcsinh(low / size), np.arcsinh(high / size)
        edges = size * np.sinh(np.linspace(*ends, HISTOGRAM_BINS + 1))
    else:
        edges = (np.geomspace if scale == "log" else np.linspace)(low, high, HISTOGRAM_BINS + 1)
    cells = edges[1:-1].searchsorted(judged.uncertainty) + HISTOGRAM_BINS * judged.kinds.astype(int)
    counts = np.bincount(cells, minlength=len(KINDS) * HISTOGRAM_BINS).reshape(len(KINDS), -1)
    return Histogram(edges, counts, scale, size)


class Reliability(NamedTuple):
    """The size, mean confidence and accuracy of each confidence bin that holds known rows."""

    counts: Array
    confidence: Array
    accuracy: Array


def reliability(judged: Outcomes) -> Reliability | None:
    known = judged.kinds != OOD
    if judged.probability is None or not known.any():
        return None
    confidence = judged.probability[known, 0]
    bins = confidence_bins(confidence)
    counts = np.bincount(bins, minlength=BINS)
    filled = counts > 0

    def bin_means(values: Array) -> Array:
        return np.asarray(np.bincount(bins, values, BINS)[filled] / counts[filled])

    return Reliability(counts[filled], bin_means(confidence), bin_means(judged.kinds[known] == INC))
