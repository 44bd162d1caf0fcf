"""The softmax in a form that does not saturate, and temperature fitting."""

import math
import sys
from typing import NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import TINY, Array, blocks
from uosr_cli.numerics.portable import (
    Tensor,
    as_float64,
    namespace,
    never,
    pick,
    portable,
    row_argmax,
    row_dots,
    row_sums,
    with_entries,
)

TEMPERATURE_RANGE = (1e-4, 1e4)


class Softmax(NamedTuple):
    """Terms relative to the top class, which is kept out of the sum so that none is lost."""

    peak: Tensor  # the largest logit
    top: Tensor  # its class
    shifted: Tensor  # logits minus the peak
    others: Tensor  # exp(shifted), with 0 for the top class
    rest: Tensor  # the sum of the others

    def _log_total(self) -> Tensor:
        return namespace(self.rest).log1p(self.rest)

    @portable
    def log_sum_exp(self) -> Tensor:
        return self.peak + self._log_total()

    def confidence(self) -> Tensor:
        return 1 / (1 + self.rest)

    @portable
    def probs(self) -> Tensor:
        confidence = self.confidence()
        return with_entries(self.others * confidence[:, None], self.top, confidence)

    @portable
    def log_probs(self) -> Tensor:
        return self.shifted - self._log_total()[:, None]

    def log_complements(self) -> Tensor:
        """log(1 - p) for every class."""
        logs = namespace(self.rest).log1p(-self.others * self.confidence()[:, None])
        return with_entries(logs, self.top, self.log_odds() - self._log_total())

    def without_top(self) -> Tensor:
        """`shifted`, with the lowest number there is for the top class."""
        return with_entries(self.shifted.copy(), self.top, -sys.float_info.max)

    @portable
    def log_odds(self) -> Tensor:
        """log((1 - max p) / max p), exact even where the other terms underflow."""
        xp, underflows = namespace(self.rest), self.rest < TINY
        if never(underflows):
            return xp.log(self.rest)
        exact = softmax(self.without_top()).log_sum_exp()
        return xp.where(underflows, exact, xp.log(xp.maximum(self.rest, TINY)))

    @portable
    def error(self) -> Tensor:
        """1 - max p."""
        return self._ordered(self.rest / (1 + self.rest))

    @portable
    def entropy(self) -> Tensor:
        spread = row_dots(self.others, self.shifted)
        return self._ordered(self._log_total() - spread / (1 + self.rest))

    @portable
    def gini(self) -> Tensor:
        """1 - sum of p squared."""
        cross = self.rest * (2 + self.rest) - row_dots(self.others, self.others)
        return self._ordered(cross / (1 + self.rest) ** 2)

    def _ordered(self, values: Tensor) -> Tensor:
        """Map values that underflow to numbers below 1e-300 that keep their order."""
        xp, underflows = namespace(self.rest), self.rest < TINY
        if never(underflows):
            return values
        depth = xp.maximum(math.log(TINY) - self.log_odds(), 0.0)
        return xp.where(underflows, TINY / (1 + depth), values)

    def probability_of(self, classes: Array) -> Array:
        return np.asarray(np.exp(pick(self.shifted, classes)) * self.confidence())

    def losses(self, labels: Array) -> Array:
        """The log loss and the Brier score of each row, as [rows, 2]."""
        log_loss = self._log_total() - pick(self.shifted, labels)
        squares = (1 + row_dots(self.others, self.others)) * self.confidence() ** 2
        return np.stack([log_loss, np.maximum(squares - 2 * np.exp(-log_loss) + 1, 0)], axis=1)


@portable
def softmax(logits: Tensor, temperature: float = 1.0) -> Softmax:
    xp, shifted = namespace(logits), as_float64(logits)
    if temperature != 1:
        shifted /= temperature
    top = row_argmax(logits)
    peak = pick(shifted, top)
    shifted -= peak[:, None]
    others = with_entries(xp.exp(shifted), top, 0.0)
    return Softmax(peak, top, shifted, others, row_sums(others))


@portable
def log_mean_softmax(passes: Tensor) -> Tensor:
    """[rows, passes, classes] of logits to the log of their mean probabilities."""
    xp, shape = namespace(passes), passes.shape[1:]
    logs = xp.reshape(softmax(xp.reshape(passes, (-1, shape[1]))).log_probs(), (-1, *shape))
    peak = xp.max(logs, axis=1)
    return peak + xp.log(xp.mean(xp.exp(logs - peak[:, None, :]), axis=1))


def log_loss_terms(logits: Array, labels: Array, temperature: float) -> Array:
    """The mean log loss, and its first two derivatives in 1 / temperature."""
    sums = np.zeros(3)
    for block in blocks(len(logits), max(1, (1 << 17) // logits.shape[1])):
        terms = softmax(logits[block], temperature)
        true = pick(terms.shifted, labels[block])
        weighted = terms.others * terms.shifted
        mean = weighted.sum(axis=1) / (1 + terms.rest)
        variance = row_dots(weighted, terms.shifted) / (1 + terms.rest) - mean**2
        sums += [(np.log1p(terms.rest) - true).sum(), (mean - true).sum(), variance.sum()]
    result: Array = sums * [1, temperature, temperature**2] / len(logits)
    return result


def best_temperature(logits: Array, labels: Array) -> float:
    """Minimise the log loss, which is convex in 1 / temperature: Newton's method in a bracket.

    Each step is a pass over the logits, and SciPy's `brentq` takes three times as long.
    """
    high, low = (1 / bound for bound in TEMPERATURE_RANGE)
    scale = 1.0
    tried = []
    for _ in range(60):
        loss, slope, curvature = log_loss_terms(logits, labels, 1 / scale)
        tried.append((loss, 1 / scale))
        low, high = (low, scale) if slope > 0 else (scale, high)
        newton = scale - slope / curvature if curvature > 1e-100 else np.inf
        if slope == 0 or abs(newton - scale) < 1e-9 * scale or high - low < 1e-9 * scale:
            break
        scale = newton if low < newton < high else np.sqrt(low * high)
    loss_at_one = tried[0][0]
    loss, temperature = tried[-1]
    return float(temperature) if loss <= loss_at_one else 1.0
