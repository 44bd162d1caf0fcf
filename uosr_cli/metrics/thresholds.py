"""Choosing a threshold from calibration rows, with or without a guarantee on the risk."""

import copy
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uosr_cli.metrics.bounds import (
    effective_sample_size,
    implied_correlation,
    observed_correlation,
    score_correlation,
    upper_bound,
)
from uosr_cli.metrics.ranking import OOD, rank
from uosr_cli.metrics.shares import share_weights
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTAINED

_START_SPACING = 2.5
_GROWTHS = (1.25, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000)
_COST_WINDOW = 0.04  # of the rows, on each side
_FIRM_SHARE = 0.6  # of delta, for a threshold beyond the strictest that passes on new classes
# Scores within a real unknown class have about this correlation. A sample that shows less has
# usually missed the hard classes.
_LEAST_CORRELATION = 0.5
# With fewer, the spread between classes is itself too uncertain.
LEAST_CLASSES_FOR_A_PROBABILITY = 20


class Operating(NamedTuple):
    """A threshold, and what the calibration rows say that it will do."""

    threshold: float
    coverage: float
    risk: float | None
    correct_kept: float | None


class _Sample:
    """The units of some rows, in order of score, so that a threshold accepts the first few."""

    def __init__(self, uncertainty: Array, units: Array | None, rows: Array) -> None:
        self._units = None
        if units is not None:
            codes = np.unique(units[rows], return_inverse=True)[1]
            self._units = codes[np.argsort(uncertainty[rows], kind="stable")]
        self._effective_rows: dict[int, float] = {}

    def sizes(self, count: int) -> Array:
        assert self._units is not None
        return np.bincount(self._units[:count], minlength=self._units.max() + 1)

    @cached_property
    def correlation(self) -> float:
        assert self._units is not None
        return max(score_correlation(self._units), _LEAST_CORRELATION)

    def effective_rows(self, count: int) -> float:
        """The first `count` rows as a number of independent ones, at the worst."""
        if self._units is None:
            return count
        if count not in self._effective_rows:
            self._effective_rows[count] = effective_sample_size(self.sizes(count))
        return self._effective_rows[count]


class Sweep:
    """Every threshold that the calibration rows tell apart, by index; 0 accepts nothing.

    With `unknown_share`, known and unknown rows are two samples, mixed in that proportion.
    Without it, they are one sample of what the model will meet. Rows of one of the `units` are
    not independent. `classes` makes the unknown rows a sample of classes, and not of rows.
    With `among`, the threshold is for those rows alone, and the rest only weigh the two samples.
    With `sample_rows`, the share and the unknown rows are those of a sample of that many
    independent rows, so the share is uncertain too.
    """

    def __init__(
        self,
        uncertainty: Array,
        kinds: Array,
        unknown_share: float | None,
        units: Array | None = None,
        classes: Array | None = None,
        among: Array | None = None,
        sample_rows: float | None = None,
    ) -> None:
        unknown = kinds == OOD
        self._sample_rows = sample_rows
        self._is_mixed = bool(unknown_share or sample_rows)
        among = np.ones(len(kinds), bool) if among is None else among
        (self._inc, self._inw, self._ood), self._scores = rank(uncertainty[among], kinds[among])
        self._known, self._unknown = int((~unknown).sum()), int(unknown.sum())
        self._share = unknown_share or 0
        self.rows = int(among.sum())
        self._accepted = self._inc + self._inw + self._ood
        per_known, per_unknown = share_weights(self._known, self._unknown, unknown_share)
        errors = per_known * self._inw + per_unknown * self._ood
        coverage = errors + per_known * self._inc
        self.mass = float(coverage[-1])  # the share of all rows that are `among`
        self._errors, self._coverage = errors / self.mass, coverage / self.mass
        scores = np.where(among, uncertainty, np.inf)
        first = ~unknown if self._is_mixed else among
        # The first sample is the known rows if two samples are mixed, and else all the rows.
        self._first = _Sample(scores, units, first)
        self._second = _Sample(scores, units, unknown)
        self._classes = None if classes is None else _Sample(scores, classes, unknown)
        self._scale = 1.0  # to ask what more rows like these would show

    def at(self, index: int) -> Operating:
        if index > 0 and self._scores[index - 1] >= ABSTAINED:  # abstentions are never accepted
            index -= 1
        coverage = float(self._coverage[index])
        correct = self.correct_rows
        risk = float(self._errors[index] / coverage) if coverage else None
        kept = int(self._inc[index]) / correct if correct else None
        return Operating(float(self._scores[index - 1]), min(coverage, 1.0), risk, kept)

    def below(self, threshold: float) -> Operating:
        return self.at(int(self._scores.searchsorted(threshold, "right")))._replace(
            threshold=threshold
        )

    def cheapest(self, error_cost: float) -> int:
        """Find the threshold of least cost, averaged over its neighbours to smooth out luck."""
        costs = error_cost * self._errors + 1 - self._coverage
        sums, places = np.r_[0, np.cumsum(costs)], np.arange(len(costs))
        reach = np.minimum(np.minimum(places, places[::-1]), int(_COST_WINDOW * len(costs)))
        return int(((sums[places + reach + 1] - sums[places - reach]) / (2 * reach + 1)).argmin())

    def curve(self, points: int = 200) -> tuple[Array, Array]:
        """Coverages, and the risk at each."""
        places = np.unique(np.linspace(1, len(self._scores), points).astype(int))
        return self._coverage[places], self._errors[places] / self._coverage[places]

    def covering(self, share: float) -> int:
        wanted = min(share * (self.rows + 1) / self.rows, 1) - 1e-12
        return max(int(self._coverage.searchsorted(wanted)), 1)

    def keeping(self, share: float) -> int | None:
        """The split-conformal quantile, which keeps `share` of InC rows on average."""
        wanted = max(math.ceil((int(self._inc[-1]) + 1) * share - 1e-9), 1)
        return int(self._inc.searchsorted(wanted)) if wanted <= self._inc[-1] else None

    @property
    def correct_rows(self) -> int:
        return int(self._inc[-1])

    def tied_rows(self, index: int) -> int:
        """How many rows have the highest score that a threshold accepts."""
        return int(self._accepted[index] - self._accepted[index - 1])

    def most_keepable(self) -> float:
        return self.correct_rows / (self.correct_rows + 1)

    def _effective_unknown_rows(self, accepted: int, tolerable: float, level: float) -> float:
        """Count the unknown rows as independent ones, allowing for their classes.

        A few accepted rows cannot show how acceptance clusters by class, so the correlation is also
        estimated from the scores of all the rows.
        """
        size = self._second.effective_rows(self._unknown)
        if self._classes is None:
            return size
        sizes = self._classes.sizes(self._unknown)
        correlation = max(
            implied_correlation(self._classes.correlation, min(tolerable, 0.5)),
            observed_correlation(self._classes.sizes(accepted), sizes, level),
        )
        return min(size, effective_sample_size(sizes, correlation))

    def _passes(self, inc: int, inw: int, ood: int, risk: float, level: float) -> bool:
        """Whether these accepted rows show, at this level, that the risk is at most `risk`."""

        def above(rate: float, size: float) -> float:
            return upper_bound(rate, self._scale * size, level) - rate

        if not self._is_mixed:
            count = inc + inw + ood
            wrong = (inw + ood) / count
            return wrong + above(wrong, self._first.effective_rows(count)) <= risk
        if not (count := inc + inw):
            return False
        # The accepted known rows may hold fewer errors than `risk` allows. The bound holds if that
        # spare allowance covers the accepted unknown rows, with a margin for the noise in each
        # rate.
        answered, wrong, let_in = count / self._known, inw / count, ood / max(self._unknown, 1)
        known, price = 1 - self._share, self._share * (1 - risk)
        spare = known * answered * (risk - wrong)
        if spare <= price * let_in:
            return False
        if self._sample_rows:
            # More unknown rows mean both more of them accepted and fewer known ones to spare.
            for_unknown = (1 - risk) * above(self._share * let_in, self._sample_rows)
            for_unknown += spare / known * above(self._share, self._sample_rows)
        else:
            unknown_rows = self._effective_unknown_rows(ood, spare / price, level)
            for_unknown = price * above(let_in, unknown_rows)
        margins = (
            known * answered * above(wrong, self._first.effective_rows(count)),
            known * (risk - wrong) * above(1 - answered, self._first.effective_rows(self._known)),
            for_unknown,
        )
        return math.hypot(*margins) <= spare - price * let_in

    def could_pass(self, risk: float, delta: float) -> bool:
        """Whether half of the known rows would pass if all were right. It reads no label."""
        count = int(self._inc[-1] + self._inw[-1] if self._is_mixed else self.rows) // 2
        return count > 0 and self._passes(count, 0, 0, risk, delta)

    def growth_needed(self, risk: float, delta: float) -> float | None:
        """About how many times as many rows like these would meet the aim; None if none would."""
        larger = copy.copy(self)
        for growth in _GROWTHS:
            larger._scale = growth
            if larger.within_risk(risk, delta) is not None:
                return growth
        return None

    @cached_property
    def _grid(self) -> dict[int, tuple[int, int, int]]:
        """The thresholds to test, chosen without labels, and how many of each kind they accept."""
        counts, count = [], 1
        while count < self.rows:
            counts.append(count)
            count += max(1, min(count // 10, self.rows // 200))
        grid = np.unique(self._accepted.searchsorted([*counts, self.rows])).tolist()
        return {i: (int(self._inc[i]), int(self._inw[i]), int(self._ood[i])) for i in grid}

    def _starts(self, risk: float, delta: float) -> list[int]:
        """Choose the thresholds at which the walk gets a new share of delta."""
        starts: list[int] = []
        for index in self._grid:
            count = int(self._accepted[index])
            if starts:
                is_start = count >= _START_SPACING * self._accepted[starts[-1]]
            else:  # the first that would pass with room to spare if every row were right
                is_start = self._passes(
                    min(count, self._known if self._is_mixed else count), 0, 0, risk, delta**2
                )
            if is_start:
                starts.append(index)
        return starts or list(self._grid)[-1:]

    def _walk(self, risk: float, delta: float) -> int | None:
        """Test the thresholds from strict to lax, by Wiens's fallback procedure.

        Each start gets an equal share of delta, a pass hands its level on to the next threshold,
        and a failure loses it. One unlucky row among the first few thus costs one share, where it
        would end a plain walk.
        """
        starts = self._starts(risk, delta)
        level = 0.0
        best = None
        for index, counts in self._grid.items():
            if index in starts:
                level += delta / len(starts)
            if level and self._passes(*counts, risk, level):
                best = index
            else:
                level = 0.0
        return best

    def within_risk(self, risk: float, delta: float) -> int | None:
        """The laxest threshold whose risk is at most `risk` with probability 1 - `delta`."""
        if self._classes is None:
            return self._walk(risk, delta)
        # With few classes only a narrow band of thresholds can pass, and a walk would miss it.
        passing = [i for i, counts in self._grid.items() if self._passes(*counts, risk, delta)]
        firm = [i for i in passing if self._passes(*self._grid[i], risk, _FIRM_SHARE * delta)]
        return firm[-1] if firm else next(iter(passing), None)

    def has_enough_classes(self, threshold: float, risk: float, delta: float) -> bool:
        """Whether the unknown classes are enough to state a probability for new ones.

        No margin covers a kind of class that the sample missed altogether. So a kind that is common
        enough to break the promise by itself must be missed with a chance of at most half of
        `delta`. The margin matters, because a sample that only just passes is often a lucky one.
        """
        if self._classes is None or not self._share:
            return True
        index = int(self._scores.searchsorted(threshold, "right"))
        accepted, wrong = int(self._inc[index] + self._inw[index]), int(self._inw[index])
        spare = (1 - self._share) * (risk * accepted - wrong) / self._known
        tolerable = min(spare / (self._share * (1 - risk)), 1)
        classes = np.count_nonzero(self._classes.sizes(self._unknown))
        return bool(
            classes >= LEAST_CLASSES_FOR_A_PROBABILITY and (1 - tolerable) ** classes <= delta / 2
        )

    def least_risk(self, above: float, delta: float) -> tuple[float, int] | None:
        """The lowest whole percent that could be met, and its threshold."""
        for percent in range(math.floor(100 * above + 1e-9) + 1, 100):
            if (index := self.within_risk(percent / 100, delta)) is not None:
                return percent / 100, index
        return None
