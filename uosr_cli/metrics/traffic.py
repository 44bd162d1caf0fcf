"""What the scores of unlabelled rows say about the share of unknown ones, and about the risk.

Everything here rests on one assumption: known rows score as they did in calibration.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from uosr_cli.metrics.bounds import Estimate, Estimates, Rate, as_rate, estimate
from uosr_cli.metrics.ranking import INW, OOD
from uosr_cli.metrics.shares import share_weights
from uosr_cli.numerics.arrays import Array

# A row lies in one of five bands. The first two are accepted.
SURE, DOUBTFUL, JUST_BEYOND, MIDDLING, FAR = _BANDS = range(5)
_SURE_SHARE = 0.6  # of the accepted known rows; the rest are the doubtful ones
_JUST_BEYOND_SHARE = 0.6  # of the rejected known rows
_NEARER_THAN_FAR = 0.2  # of the unknown rows
_CONFIDENT = (0.4, 0.5, 0.6, 0.7, 0.8)  # quantiles of the known rows' scores
EXTRA_MARGIN = 0.02  # fewer extra rows than this share raise no alarm
_CLASS_PRIOR = 10  # each class's own rate is blended with this many rows of the pooled rate


class Decided(NamedTuple):
    """A rejector's decisions on some rows. `positions` are those of the predicted classes."""

    uncertainty: Array
    positions: Array
    accepted: Array

    @classmethod
    def joined(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches)))

    def take(self, rows: Array | slice) -> "Decided":
        return Decided(*(column[rows] for column in self))

    def classes(self, count: int) -> Array:
        """The positions, with `count` for any prediction that is none of that many classes."""
        return np.where((self.positions >= 0) & (self.positions < count), self.positions, count)


class Baseline(NamedTuple):
    """The rows that set a threshold, or a sample of them. Unknown rows weigh `unknown_share`."""

    uncertainty: Array
    prediction: Array
    kinds: Array
    accepted: Array
    of_new_classes: Array  # scores of unknown rows whose class the scorer never saw; may be empty
    unknown_share: float

    def sides(self) -> tuple[Decided, Decided]:
        """The known rows, and the unknown ones."""
        rows = Decided(self.uncertainty, self.prediction, self.accepted)
        return rows.take(self.kinds != OOD), rows.take(self.kinds == OOD)


class BandCounts(NamedTuple):
    by_class: Array  # [classes + 1, bands]
    independence: float  # the number of units for each row

    @property
    def totals(self) -> Array:
        return np.asarray(self.by_class.sum(axis=0))

    def rate(self, bands: slice, among: slice) -> Rate:
        rows = int(self.totals[among].sum())
        return int(self.totals[bands].sum()) / max(rows, 1), rows * self.independence


class CrowdedClass(NamedTuple):
    position: int
    doubtful: int
    expected: float


_DOUBTFUL, _ACCEPTED, _ALL = slice(DOUBTFUL, JUST_BEYOND), slice(JUST_BEYOND), slice(None)


def _quantile(scores: Array, share: float) -> float:
    return float(np.quantile(scores, share, method="lower")) if len(scores) else -np.inf


class ScoreBands:
    """The calibration rows, counted by predicted class and by band of score."""

    def __init__(self, baseline: Baseline, classes: int, independence: float) -> None:
        self._baseline, self._classes = baseline, classes
        known, unknown = baseline.sides()
        self._sure = _quantile(known.uncertainty[known.accepted], _SURE_SHARE)
        self._just_beyond = _quantile(known.uncertainty[~known.accepted], _JUST_BEYOND_SHARE)
        self._far = max(_quantile(unknown.uncertainty, _NEARER_THAN_FAR), self._just_beyond)
        self._known, self._unknown = (self.count(side, independence) for side in (known, unknown))
        self._weights = share_weights(
            len(known.accepted), len(unknown.accepted), baseline.unknown_share
        )
        self._edges = np.unique([_quantile(known.uncertainty, share) for share in _CONFIDENT])
        new = baseline.of_new_classes if len(baseline.of_new_classes) else unknown.uncertainty
        self._known_under = self._under_edges(known.uncertainty)
        self._unknown_under = np.minimum(self._under_edges(new), self._known_under / 2)

    def _under_edges(self, scores: Array) -> Array:
        counts = np.array([np.count_nonzero(scores <= edge) for edge in self._edges])
        return counts / max(len(scores), 1)

    def count(self, rows: Decided, independence: float) -> BandCounts:
        scores = rows.uncertainty
        if_rejected = JUST_BEYOND + (scores > self._just_beyond) + (scores > self._far)
        cells = len(_BANDS) * rows.classes(self._classes) + np.where(
            rows.accepted, scores > self._sure, if_rejected
        )
        counts = np.bincount(cells, minlength=len(_BANDS) * (self._classes + 1))
        return BandCounts(counts.reshape(-1, len(_BANDS)), independence)

    def shares(self, rows: Decided) -> tuple[Array, Array]:
        """The share of rows expected, and that seen, in four bands: the last two count as one."""
        expected = (
            self._weights.known * self._known.totals + self._weights.unknown * self._unknown.totals
        )
        seen = self.count(rows, 1).totals / len(rows.accepted)
        return np.add.reduceat(expected, range(FAR)), np.add.reduceat(seen, range(FAR))

    def crowded_classes(self, seen: BandCounts, level: float) -> list[CrowdedClass]:
        """Find the predicted classes whose accepted rows are more often doubtful than before.

        A class that only grows, and keeps its ratio of doubtful to sure rows, is not reported.
        """
        known = self._known.by_class[:, _ACCEPTED] * self._known.independence
        let_in = self._unknown.by_class[:, DOUBTFUL] * self._unknown.independence
        let_in = let_in * self._weights.unknown / self._weights.known
        doubtful, sizes = known[:, DOUBTFUL] + let_in, known.sum(axis=1) + let_in
        blended = (doubtful + _CLASS_PRIOR * self._known.rate(_DOUBTFUL, _ACCEPTED)[0]) / (
            sizes + _CLASS_PRIOR
        )
        # Blending must not lower a class's rate, or its own calibration rows would look crowded.
        rates = np.maximum(blended, doubtful / np.maximum(sizes, 1e-9)).clip(0.01, 0.99)
        sure_now, doubtful_now = seen.by_class[:, _ACCEPTED].T
        sizes_now = (sure_now + doubtful_now) * seen.independence
        # Anscombe's transform gives a rate the same variance wherever it lies.
        rates_now = (doubtful_now * seen.independence + 0.375) / (sizes_now + 0.75)
        rise = 2 * (np.arcsin(np.sqrt(rates_now)) - np.arcsin(np.sqrt(rates)))
        noise = np.sqrt(1 / (sizes_now + 0.5) + 1 / (known.sum(axis=1) + 0.5))
        z = NormalDist().inv_cdf(1 - level / max(int(np.count_nonzero(sizes_now)), 1))
        expected = (sure_now + 1) * rates / (1 - rates)
        crowded = [
            CrowdedClass(place, int(doubtful_now[place]), float(expected[place]))
            for place in np.flatnonzero((rise > z * noise) & (doubtful_now > expected)).tolist()
            if place < self._classes
        ]
        if _extra_rows(crowded) <= EXTRA_MARGIN * seen.totals[_ACCEPTED].sum():
            return []
        return sorted(crowded, key=lambda c: c.expected - c.doubtful)

    def border_excess(self, seen: BandCounts, level: float) -> float | None:
        """Estimate the share of extra rows near the threshold; None if chance could explain it.

        Known rows are assumed to keep their ratio of rows near the threshold to sure ones.
        """
        for end in (MIDDLING, FAR):
            near, among = slice(DOUBTFUL, end), slice(end)
            unknown = self._weights.unknown * self._unknown.totals[near].sum()
            known = self._weights.known * self._known.totals[among].sum()
            excess = estimate(
                partial(_excess, allowed=float(unknown / known) if known else 0),
                self._known.rate(near, among),
                seen.rate(near, among),
                level=level,
            )
            if excess and excess[1][0] > EXTRA_MARGIN:
                return excess[0]
        return None

    def _unknown_share(self, rows: Decided, independence: float) -> Estimate:
        """Estimate the unknown share from the fall in the share of confident rows.

        The estimate allows for the few unknown rows that also get confident scores.
        """
        known_rows = self._known.totals.sum() * self._known.independence
        by_edge = [
            estimate(
                lambda known, seen, unknown=unknown: (known - seen) / (known - unknown),
                (known, known_rows),
                (seen, len(rows.accepted) * independence),
            )
            for known, seen, unknown in zip(
                self._known_under, self._under_edges(rows.uncertainty), self._unknown_under
            )
        ]
        shares, intervals = zip(*filter(None, by_edge))
        return float(np.mean(shares)), np.mean(intervals, axis=0).tolist()

    def _unknown_rates(self) -> tuple[Rate, Rate]:
        """The shares of unknown rows that are accepted: as in calibration, and of new classes."""
        baseline, listed = self._baseline, self._unknown.rate(_ACCEPTED, _ALL)
        if not len(baseline.of_new_classes):
            return listed, listed
        threshold = baseline.uncertainty[baseline.accepted].max(initial=-np.inf)
        return listed, (float(np.mean(baseline.of_new_classes <= threshold)), listed[1])

    def _risk(
        self, seen: BandCounts, share: Estimate, crowded: Sequence[CrowdedClass]
    ) -> Estimate | None:
        """Estimate the risk in three ways that each see some unknown rows, and take the largest."""
        baseline, accepted = self._baseline, int(seen.totals[_ACCEPTED].sum())
        if not accepted:
            return None
        then, coverage = self._known.rate(_DOUBTFUL, _ACCEPTED), seen.rate(_ACCEPTED, _ALL)[0]
        errors = np.count_nonzero(baseline.accepted & (baseline.kinds == INW))
        wrong = errors / max(int(self._known.totals[_ACCEPTED].sum()), 1), then[1]

        def risk(unknown_among_accepted: Callable[..., float], *rates: Rate) -> Estimate | None:
            def of(wrong: float, *values: float) -> float:
                unknown = min(max(unknown_among_accepted(*values), 0), 1)
                return unknown + (1 - unknown) * wrong

            return estimate(of, wrong, *rates)

        def from_share(share: float, listed: float, new: float) -> float:
            expected = min(share, baseline.unknown_share)
            return (expected * listed + (share - expected) * new) / coverage

        estimates = [
            risk(_excess, then, seen.rate(_DOUBTFUL, _ACCEPTED)),
            risk(lambda: _extra_rows(crowded) / accepted),
        ]
        if self._unknown.totals.any():
            estimates.append(risk(from_share, as_rate(share), *self._unknown_rates()))
        values, intervals = zip(*filter(None, estimates))
        return max(values), np.max(intervals, axis=0).tolist()

    def estimates(
        self, rows: Decided, seen: BandCounts, crowded: Sequence[CrowdedClass]
    ) -> Estimates:
        share = self._unknown_share(rows, seen.independence)
        return {
            "coverage": estimate(lambda rate: rate, seen.rate(_ACCEPTED, _ALL)),
            "unknown_share": share,
            "risk": self._risk(seen, share, crowded),
        }


def _excess(near_then: float, near_now: float, allowed: float = 0) -> float:
    """The share of rows that are extra, if the sure ones are all known and keep their ratio."""
    return 1 - (1 + allowed) * (1 - near_now) / (1 - near_then)


def _extra_rows(crowded: Sequence[CrowdedClass]) -> float:
    return sum(c.doubtful - c.expected for c in crowded)
