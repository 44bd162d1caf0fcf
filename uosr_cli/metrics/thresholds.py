"""Choosing a threshold from calibration rows, with or without a guarantee on the risk."""

import math
from typing import NamedTuple

import numpy as np

from uosr_cli.metrics.ranking import rank
from uosr_cli.numerics.arrays import Array

_START_SPACING = 2.5


class Operating(NamedTuple):
    """A threshold, and what the calibration rows say that it will do."""

    threshold: float
    coverage: float
    risk: float | None
    correct_kept: float | None


def _upper_bound(hits: float, trials: float, level: float) -> float:
    """Clopper-Pearson: the rate exceeds this with probability at most `level`."""
    from scipy.special import betainccinv

    return float(betainccinv(hits + 1, trials - hits, level)) if hits < trials else 1.0


class Sweep:
    """Every threshold that the calibration rows tell apart, by index; 0 accepts nothing.

    With `unknown_share`, known and unknown rows are two samples, mixed in that proportion.
    Without it, they are one sample of what the model will meet.
    """

    def __init__(self, uncertainty: Array, kinds: Array, unknown_share: float | None) -> None:
        (self._inc, self._inw, self._ood), self._scores = rank(uncertainty, kinds)
        self._known, self._unknown = int(self._inc[-1] + self._inw[-1]), int(self._ood[-1])
        self._share, self._rows = unknown_share, len(kinds)
        self._accepted = self._inc + self._inw + self._ood
        share = self._unknown / self._rows if unknown_share is None else unknown_share
        per_known, per_unknown = (1 - share) / max(self._known, 1), share / max(self._unknown, 1)
        self._errors = per_known * self._inw + per_unknown * self._ood
        self._coverage = self._errors + per_known * self._inc

    def at(self, index: int) -> Operating:
        coverage, correct = float(self._coverage[index]), int(self._inc[-1])
        risk = float(self._errors[index] / coverage) if coverage else None
        kept = int(self._inc[index]) / correct if correct else None
        return Operating(float(self._scores[index - 1]), min(coverage, 1.0), risk, kept)

    def covering(self, share: float) -> int:
        wanted = min(share * (self._rows + 1) / self._rows, 1) - 1e-12
        return max(int(self._coverage.searchsorted(wanted)), 1)

    def keeping(self, share: float) -> int | None:
        """The split-conformal quantile, which keeps `share` of InC rows on average."""
        wanted = max(math.ceil((int(self._inc[-1]) + 1) * share - 1e-9), 1)
        return int(self._inc.searchsorted(wanted)) if wanted <= self._inc[-1] else None

    def most_keepable(self) -> float:
        return int(self._inc[-1]) / (int(self._inc[-1]) + 1)

    def _risk_bound(self, inc: int, inw: int, ood: int, level: float) -> float:
        if not self._share:
            return _upper_bound(inw + ood, inc + inw + ood, level)
        # Three rates, each bounded at a third of the level.
        right = 1 - _upper_bound(self._known - inc, self._known, level / 3)
        wrong = _upper_bound(inw, self._known, level / 3)
        errors = (1 - self._share) * wrong + self._share * _upper_bound(
            ood, self._unknown, level / 3
        )
        return errors / (errors + (1 - self._share) * right)

    def _grid(self, risk: float, delta: float) -> tuple[list[int], list[int]]:
        """The thresholds to test, and those at which a walk may start. Neither reads a label."""
        counts, count = [], 1
        while count < self._rows:
            counts.append(count)
            count += max(1, min(count // 10, self._rows // 100))
        grid = np.unique(self._accepted.searchsorted([*counts, self._rows])).tolist()
        starts: list[int] = []
        for index in grid:
            count = int(self._accepted[index])
            if starts:
                is_start = count >= _START_SPACING * self._accepted[starts[-1]]
            else:  # the first that would pass with room to spare if every row were right
                is_start = (
                    self._risk_bound(min(count, self._known or count), 0, 0, delta**2) <= risk
                )
            starts += [index] * bool(is_start)
        return grid, starts or grid[-1:]

    def within_risk(self, risk: float, delta: float) -> int | None:
        """The laxest threshold whose risk is at most `risk` with probability 1 - `delta`.

        Wiens's fallback procedure: each start gets an equal share of delta, a pass hands its level
        on to the next threshold, and a failure loses it. One unlucky row among the first few thus
        costs one share, where it would end a plain walk.
        """
        grid, starts = self._grid(risk, delta)
        level, best = 0.0, None
        for index in grid:
            level += delta / len(starts) * (index in starts)
            inc, inw, ood = (int(each[index]) for each in (self._inc, self._inw, self._ood))
            if level and self._risk_bound(inc, inw, ood, level) <= risk:
                best = index
            else:
                level = 0.0
        return best

    def least_risk(self, above: float, delta: float) -> tuple[float, int] | None:
        """The lowest whole percent that could be met, and its threshold."""
        for percent in range(math.floor(100 * above + 1e-9) + 1, 100):
            if (index := self.within_risk(percent / 100, delta)) is not None:
                return percent / 100, index
        return None
