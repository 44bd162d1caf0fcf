"""Whether unlabelled rows differ from the calibration rows by more than chance and a margin.

The calibration rows are a sample too, so every test allows for their noise. That is why the
chance of a false alarm does not grow with the number of new rows.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from uosr_cli.metrics.bounds import Estimates
from uosr_cli.metrics.traffic import Baseline, CrowdedClass, Decided, ScoreBands
from uosr_cli.numerics.arrays import Array

_QUANTILES = np.arange(1, 10) / 10  # of the known rows' scores
# A difference must exceed these, as well as chance. Each is a share of the rows.
SCORE_MARGIN, CLASS_MARGIN, MIX_MARGIN = 0.025, 0.05, 0.1
# How the chance of a false alarm is shared among the signs.
_OF_SCORES, _OF_CLASSES, _OF_CROWDING = 0.4, 0.1, 0.06


class ClassShift(NamedTuple):
    position: int
    share: float
    expected: float


class Drift(NamedTuple):
    """The signs of drift that were found, and what can be estimated of the new rows."""

    estimates: Estimates
    less_sure: bool
    more_sure: bool
    shifted_classes: list[ClassShift]  # the largest shift first
    border_excess: float | None
    crowded_classes: list[CrowdedClass]


class _Shares(NamedTuple):
    """For several tests at once: the mean and variance of a value over some rows."""

    mean: Array
    variance: Array
    size: float  # the number of independent rows

    @classmethod
    def of(cls, counts: Array, values: Array, independence: float) -> Self:
        """`counts` are rows by band, and `values` is [bands, tests]."""
        rows = max(int(counts.sum()), 1)
        mean = counts @ values / rows
        return cls(mean, counts @ values**2 / rows - mean**2, rows * independence)

    @classmethod
    def of_counts(cls, counts: Array, independence: float) -> Self:
        """The share of the rows that each count makes up."""
        rows = max(int(counts.sum()), 1)
        return cls(counts / rows, counts / rows * (1 - counts / rows), rows * independence)


_Measure: TypeAlias = Callable[[Decided, float], _Shares]  # of rows, and their independence


class _Range(NamedTuple):
    """What to expect: anything from known rows alone to the full share of unknown ones."""

    known: _Shares
    mixed: _Shares

    @classmethod
    def of(cls, known: _Shares, unknown: _Shares, share: float) -> Self:
        weights = np.array([1 - share, share])
        mean, variance, sizes = map(np.array, zip(known, unknown))
        return cls(
            known, _Shares(weights @ mean, weights @ variance, 1 / (weights**2 @ (1 / sizes)))
        )

    def gaps(self, seen: _Shares) -> tuple[Array, Array]:
        """How far each value lies above the range (below, if negative), and the noise of that."""
        low, high = np.sort([self.known.mean, self.mixed.mean], axis=0)
        nearest = seen.mean.clip(low, high)
        is_known = nearest == self.known.mean
        expected = np.where(is_known, self.known.variance, self.mixed.variance)
        size = np.where(is_known, self.known.size, self.mixed.size)
        # The larger variance serves for both, so that a few rows which all agree prove little.
        variance = np.maximum(expected, seen.variance)
        return seen.mean - nearest, np.sqrt(variance * (1 / size + 1 / seen.size))


def _beyond(gaps: Array, noise: Array, margin: float, level: float) -> Array:
    """Mark the gaps that exceed both the margin and chance. The tests share the `level`."""
    z = NormalDist().inv_cdf(1 - level / (2 * len(gaps)))
    return np.asarray(np.abs(gaps) > np.hypot(margin, z * noise))


class DriftCheck:
    """Compares batches of new rows with a baseline.

    `independence` is the number of units for each row: 1 if the rows are independent.
    """

    def __init__(self, baseline: Baseline, classes: int, independence: float) -> None:
        self.bands = ScoreBands(baseline, classes, independence)
        self._classes = classes
        known, unknown = baseline.sides()
        self._edges = np.unique(np.quantile(known.uncertainty, _QUANTILES, method="lower"))
        measures: list[_Measure] = [
            self._sure_shares,
            self._class_shares,
            self._accepted_class_shares,
        ]
        self._expected = {
            measure: _Range.of(
                measure(known, independence), measure(unknown, independence), baseline.unknown_share
            )
            for measure in measures
        }

    def _sure_shares(self, rows: Decided, independence: float) -> _Shares:
        """The share of rows under each edge, the mean of those, and the share that is accepted."""
        bands = len(self._edges) + 1
        under = np.tile(np.arange(bands)[:, None] <= np.arange(bands - 1), (2, 1))
        values = np.column_stack([under, under.mean(axis=1), np.arange(2 * bands) >= bands])
        cells = self._edges.searchsorted(rows.uncertainty) + bands * rows.accepted
        return _Shares.of(np.bincount(cells, minlength=2 * bands), values, independence)

    def _class_shares(self, rows: Decided, independence: float) -> _Shares:
        counts = np.bincount(rows.classes(self._classes), minlength=self._classes + 1)
        return _Shares.of_counts(counts, independence)

    def _accepted_class_shares(self, rows: Decided, independence: float) -> _Shares:
        return self._class_shares(rows.take(rows.accepted), independence)

    def _shifted_classes(
        self,
        measure: _Measure,
        rows: Decided,
        independence: float,
        level: float,
    ) -> list[ClassShift]:
        """Classes whose share has moved a lot, or which have moved a lot taken together."""
        seen = measure(rows, independence)
        gaps, noise = self._expected[measure].gaps(seen)
        shifted = _beyond(gaps, noise, CLASS_MARGIN, level)
        if np.maximum(np.abs(gaps) - 2 * noise, 0).sum() / 2 > MIX_MARGIN and not shifted.any():
            shifted = _beyond(gaps, noise, 0, level)
        positions = sorted(np.flatnonzero(shifted).tolist(), key=lambda place: -abs(gaps[place]))
        return [
            ClassShift(c, float(seen.mean[c]), float(seen.mean[c] - gaps[c])) for c in positions
        ]

    def check(self, rows: Decided, independence: float, level: float) -> Drift:
        """`level` is the chance of a false alarm that may be spent on these rows."""
        gaps, noise = self._expected[self._sure_shares].gaps(self._sure_shares(rows, independence))
        moved = _beyond(gaps, noise, SCORE_MARGIN, _OF_SCORES * level)
        more_sure = bool((moved & (gaps > 0)).any())
        of_all, of_accepted = (
            self._shifted_classes(measure, rows, independence, _OF_CLASSES * level)
            for measure in (self._class_shares, self._accepted_class_shares)
        )
        seen = self.bands.count(rows, independence)
        crowded = self.bands.crowded_classes(seen, _OF_CROWDING * level)
        estimates = self.bands.estimates(rows, seen, crowded)
        # Both estimates assume that known rows score, and are classified, as in calibration.
        if more_sure:
            estimates["unknown_share"] = None
        if more_sure or of_accepted:
            estimates["risk"] = None
        return Drift(
            estimates,
            less_sure=bool((moved & (gaps < 0)).any()),
            more_sure=more_sure,
            shifted_classes=of_all or of_accepted,
            border_excess=self.bands.border_excess(seen, _OF_CROWDING * level),
            crowded_classes=crowded,
        )
