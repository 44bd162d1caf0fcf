"""What unlabelled rows say about the share of unknown ones, and about the risk.

Everything rests on one assumption: known rows score as they did in calibration.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.metrics.bounds import estimate, interval_estimates, point_estimates
from uosr_cli.metrics.ranking import INW, OOD
from uosr_cli.metrics.shares import ShareWeights, share_weights
from uosr_cli.numerics.arrays import Array

_CONFIDENT = (0.4, 0.5, 0.6, 0.7, 0.8)  # quantiles of the known rows' scores
_SURE = 0.6  # of the accepted known rows; the rest are the doubtful ones
_BEYOND = 0.6  # of the rejected known rows lie just beyond the threshold
_PLAIN = 0.2  # of the unknown rows score below the plainly unknown ones
# A shift matters when its lower bound passes these.
SHARE_MARGIN, BORDER_MARGIN, CLASS_MARGIN = 0.05, 0.02, 0.01
_CLASS_LEVEL = 0.003
_CLASS_PRIOR = 10  # rows' worth of the pooled rate, in each class's own


class Baseline(NamedTuple):
    """The rows that set a threshold, or a sample of them. Unknown rows weigh `unknown_share`."""

    uncertainty: Array
    prediction: Array
    kinds: Array
    accepted: Array
    of_new_classes: Array  # scores of unknown rows whose class the scorer never saw; may be empty
    unknown_share: float


class Drift(NamedTuple):
    values: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    share_rose: bool
    border_excess: float | None  # of all rows, if it matters
    classes: list[tuple[int, int, float]]  # a class, its doubtful rows, and how many were due


class Tally:
    """Counts rows by predicted class and by band of score, a batch at a time."""

    def __init__(self, baseline: Baseline, classes: int) -> None:
        self._base, self._known = baseline, baseline.kinds != OOD
        scores, accepted = baseline.uncertainty[self._known], baseline.accepted[self._known]

        def quantile(values: Array, shares: Any, otherwise: float) -> Any:
            return np.quantile(values, shares, method="lower") if len(values) else otherwise

        self._edges = np.unique(quantile(scores, _CONFIDENT, 0))
        self._sure = quantile(scores[accepted], _SURE, -np.inf)
        self._beyond = quantile(scores[~accepted], _BEYOND, -np.inf)
        plain = quantile(baseline.uncertainty[~self._known], _PLAIN, -np.inf)
        self._plain = max(plain, self._beyond)
        self.rows = 0
        self._below = np.zeros(len(self._edges))
        self._bands = np.zeros((classes + 1, 5), int)  # sure, doubtful, just beyond, middling, far

    def _band_counts(self, uncertainty: Array, prediction: Array, accepted: Array) -> Array:
        rejected = 2 + (uncertainty > self._beyond) + (uncertainty > self._plain)
        bands = np.where(accepted, uncertainty > self._sure, rejected)
        classes = np.where(
            (prediction >= 0) & (prediction < len(self._bands)), prediction, len(self._bands) - 1
        )
        return np.bincount(5 * classes + bands, minlength=self._bands.size).reshape(-1, 5)

    def add(self, uncertainty: Array, prediction: Array, accepted: Array) -> None:
        self.rows += len(uncertainty)
        self._below += (uncertainty[:, None] <= self._edges).sum(axis=0)
        self._bands += self._band_counts(uncertainty, prediction, accepted)

    def _of_baseline(self, rows: Array) -> Array:
        return self._band_counts(
            *(
                each[rows]
                for each in (self._base.uncertainty, self._base.prediction, self._base.accepted)
            )
        )

    def _weights(self) -> ShareWeights:
        known = int(self._known.sum())
        return share_weights(known, len(self._known) - known, self._base.unknown_share)

    def _totals(self) -> tuple[Array, Array, Array]:
        """Rows in each band: the known and the unknown ones of calibration, and the new ones."""
        known, unknown = self._of_baseline(self._known), self._of_baseline(~self._known)
        return known.sum(axis=0), unknown.sum(axis=0), self._bands.sum(axis=0)

    def band_shares(self) -> tuple[Array, Array]:
        """The share of rows due, and that seen, in four bands: the last two count as one."""
        (known, unknown, seen), weights = self._totals(), self._weights()
        due = weights.known * known + weights.unknown * unknown
        return np.add.reduceat(due, range(4)), np.add.reduceat(seen / self.rows, range(4))

    def _share(self) -> tuple[float, list[float]]:
        """Unknown rows thin out the confident end, less the few of them that lie there."""
        base = self._base
        unknown = (
            base.of_new_classes if len(base.of_new_classes) else base.uncertainty[~self._known]
        )

        def below(scores: Array) -> Array:
            return np.asarray((scores[:, None] <= self._edges).sum(axis=0) / max(len(scores), 1))

        known, others = below(base.uncertainty[self._known]), below(unknown)
        others = np.minimum(others, known / 2)
        found = [
            estimate(
                lambda k, seen, u=u: (k - seen) / (k - u),
                (k, int(self._known.sum())),
                (seen, self.rows),
            )
            for k, seen, u in zip(known, self._below / self.rows, others)
        ]
        shares, ends = zip(*filter(None, found))
        return float(np.mean(shares)), np.mean(ends, axis=0).tolist()

    def _crowded_classes(self) -> list[tuple[int, int, float]]:
        """Classes with too many doubtful rows for their sure ones. Growth alone is no sign."""
        seen, base = self._bands[:, :2], self._of_baseline(self._known)[:, :2]
        unknown = self._of_baseline(~self._known)[:, 1]
        pooled = base[:, 1].sum() / max(int(base.sum()), 1)
        sizes, weight = seen.sum(axis=1), base.sum(axis=1) + _CLASS_PRIOR
        weights = self._weights()
        let_in = unknown * weights.unknown / weights.known
        rates = ((base[:, 1] + let_in + _CLASS_PRIOR * pooled) / (weight + let_in)).clip(0.01, 0.99)
        found_rates = (seen[:, 1] + 0.375) / (sizes + 0.75)  # Anscombe's, for a stable variance
        angles = np.arcsin(np.sqrt(found_rates)) - np.arcsin(np.sqrt(rates))
        scores = 2 * angles / np.sqrt(1 / (sizes + 0.5) + 1 / weight)
        limit = NormalDist().inv_cdf(1 - _CLASS_LEVEL / max(int(np.count_nonzero(sizes)), 1))
        due = (seen[:, 0] + 1) * rates / (1 - rates)
        crowded = np.flatnonzero(scores[:-1] > limit)
        found = [(int(c), int(seen[c, 1]), float(due[c])) for c in crowded if seen[c, 1] > due[c]]
        return sorted(found, key=lambda each: each[2] - each[1])

    def _border_excess(self, end: int) -> float | None:
        """Extra rows in the bands from doubtful to `end`. Known rows keep their ratio to sure."""
        (known, unknown, seen), weights = self._totals(), self._weights()
        unknown_due = weights.unknown * unknown[1:end].sum()
        known_due = weights.known * known[:end].sum()
        found = estimate(
            lambda k, f: 1 - (1 + unknown_due / known_due) * (1 - f) / (1 - k),
            *((c[1:end].sum() / max(c[:end].sum(), 1), c[:end].sum()) for c in (known, seen)),
        )
        return found[0] if found and found[1][0] > BORDER_MARGIN else None

    def _risk(self, share: float, in_classes: float) -> tuple[float, list[float]] | None:
        """The accepted unknown rows are the most that any of three signs shows."""
        base, (known, unknown, seen) = self._base, self._totals()
        accepted, known_accepted = seen[:2].sum(), max(int(known[:2].sum()), 1)
        if not accepted:
            return None
        listed = unknown[:2].sum() / max(unknown.sum(), 1)
        top = base.uncertainty[base.accepted].max(initial=-np.inf)
        new = np.mean(base.of_new_classes <= top) if len(base.of_new_classes) else listed
        let_in = min(share, base.unknown_share) * listed + max(share - base.unknown_share, 0) * new

        def risk(k: float, found: float, error: float) -> float:
            signs = 1 - (1 - found) / (1 - k), in_classes, let_in * self.rows / accepted
            unknown_part = min(max(signs), 1)
            return float(unknown_part + (1 - unknown_part) * error)

        wrong = np.count_nonzero(base.accepted & (base.kinds == INW))
        return estimate(
            risk,
            (known[1] / known_accepted, known_accepted),
            (seen[1] / accepted, accepted),
            (wrong / known_accepted, known_accepted),
        )

    def drift(self, labelled: bool) -> Drift:
        (share, share_ends), crowded = self._share(), self._crowded_classes()
        accepted = int(self._bands[:, :2].sum())
        in_classes = sum(count - due for _, count, due in crowded) / max(accepted, 1)
        found = {
            "coverage": estimate(lambda rate: rate, (accepted / self.rows, self.rows)),
            "unknown_share": (share, share_ends),
            "risk": self._risk(share, in_classes) if labelled else None,
        }
        return Drift(
            point_estimates(found),
            interval_estimates(found),
            share_ends[0] > self._base.unknown_share + SHARE_MARGIN,
            self._border_excess(3) or self._border_excess(4),
            crowded if in_classes > CLASS_MARGIN else [],
        )
