"""How well a method's probabilities match its accuracy, on known rows."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from uosr_cli.numerics.arrays import Array

BINS = 15
_INFINITE = 1e25  # the log loss of a label whose logit is masked
_DIGITS = 12  # a probability of 0.2 comes back from its logarithm a little changed
CLASSWISE = "classwise_ece"
CALIBRATION_METRICS = ("ece", "nll", "brier", "ace", CLASSWISE)
USUAL_TERMS = 3  # the confidence, the log loss and the Brier score of a row


def confidence_bins(confidence: Array, bins: int = BINS) -> Array:
    """Equal bins (low, high], with 0 in the first."""
    return np.searchsorted(np.arange(1, bins) / bins + 10.0**-_DIGITS, confidence)


def _total_gap(bins: Array, gaps: Array) -> float:
    return float(np.abs(np.bincount(bins, gaps)).sum())


class _Classwise:
    """Nearly every probability lies in its class's first bin, so only the others are listed."""

    def __init__(self, labels: Array, probs: Array) -> None:
        self._low_gaps = (labels[:, None] == np.arange(probs.shape[1])) - probs
        rows, classes = np.nonzero(probs > 1 / BINS + 10.0**-_DIGITS)
        self._rows, self._gaps = rows, self._low_gaps[rows, classes]
        self._bins = classes * BINS + confidence_bins(probs[rows, classes])
        self._low_gaps[rows, classes] = 0

    def total_gap(self, weights: Array) -> float:
        """The mean over the classes."""
        low = np.abs(np.einsum("i,ij->j", weights, self._low_gaps))
        high = _total_gap(self._bins, self._gaps * weights[self._rows])
        return float(low.sum() + high) / len(low)


class Calibration:
    """The calibration metrics of some known rows, under any row weights.

    Each row of `terms` holds the confidence, the log loss and the Brier score. For the classwise
    ECE, the label and the probability of every class follow. `bins` applies only to `ece`.
    """

    def __init__(self, terms: Array, correct: Array, bins: int = BINS) -> None:
        self._terms = terms
        self._confidence, self._log_loss, self._brier = terms.T[:USUAL_TERMS]
        self._bins = confidence_bins(self._confidence, bins)
        self._gaps = correct - self._confidence

    @cached_property
    def _ranks(self) -> Array:
        """The place of each row's confidence among the distinct ones."""
        return np.unique(self._confidence.round(_DIGITS), return_inverse=True)[1]

    @cached_property
    def _classwise(self) -> _Classwise:
        return _Classwise(self._terms[:, USUAL_TERMS], self._terms[:, USUAL_TERMS + 1 :])

    def _equal_mass_bins(self, weights: Array) -> Array:
        """Tied rows go together, into the bin that holds the middle of their weight."""
        masses = np.bincount(self._ranks, weights)
        middles = (np.cumsum(masses) - masses / 2) / masses.sum()
        bins: Array = np.minimum(middles * BINS + 1e-9, BINS - 1).astype(np.intp)
        return bins.take(self._ranks)

    def metrics(self, weights: Array | None = None, keys: Collection[str] = ()) -> dict[str, float]:
        """`ace` and `classwise_ece` are measured only if they are among `keys`."""
        if weights is None:
            weights = np.ones(len(self._gaps))
        gaps = self._gaps * weights
        sums = {
            "ece": _total_gap(self._bins, gaps),
            "nll": np.einsum("i,i", self._log_loss, weights),
            "brier": np.einsum("i,i", self._brier, weights),
        }
        if "ace" in keys and np.isfinite(sums["ece"]):
            sums["ace"] = _total_gap(self._equal_mass_bins(weights), gaps)
        if CLASSWISE in keys and self._terms.shape[1] > USUAL_TERMS:
            sums[CLASSWISE] = self._classwise.total_gap(weights)
        count = weights.sum()
        return {key: float(total / count) for key, total in sums.items() if total < _INFINITE}
