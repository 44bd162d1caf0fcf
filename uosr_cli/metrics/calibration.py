"""How well a method's probabilities match its accuracy, on known rows."""

import numpy as np

from uosr_cli.numerics.arrays import Array

BINS = 15
_INFINITE = 1e25  # the log loss of a label whose logit is masked
CALIBRATION_METRICS = ("ece", "nll", "brier")


def confidence_bins(confidence: Array, bins: int = BINS) -> Array:
    """Equal bins (low, high], with 0 in the first."""
    return np.searchsorted(np.arange(1, bins) / bins, confidence)


class Calibration:
    """From each known row's confidence, log loss and Brier score, and whether it is right."""

    def __init__(self, terms: Array, correct: Array, bins: int = BINS) -> None:
        confidence, self._log_loss, self._brier = terms.T
        self._bins = confidence_bins(confidence, bins)
        self._gaps = correct - confidence

    def metrics(self, weights: Array | None = None) -> dict[str, float]:
        if weights is None:
            weights = np.ones(len(self._gaps))
        count = weights.sum()
        sums = (
            np.abs(np.bincount(self._bins, self._gaps * weights)).sum(),
            np.einsum("i,i", self._log_loss, weights),
            np.einsum("i,i", self._brier, weights),
        )
        return {k: float(s / count) for k, s in zip(CALIBRATION_METRICS, sums) if s < _INFINITE}
