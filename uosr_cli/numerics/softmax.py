"""The softmax in a form that does not saturate, and temperature fitting."""

from typing import NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import TINY, Array, blocks, pick, row_dots

TEMPERATURE_RANGE = (1e-4, 1e4)


class Softmax(NamedTuple):
    """Terms relative to the top class, which is kept out of the sum so that none is lost."""

    peak: Array  # the largest logit
    top: Array  # its class
    shifted: Array  # logits less the peak
    others: Array  # exp(shifted), with 0 for the top class
    rest: Array  # the sum of the others

    def log_sum_exp(self) -> Array:
        result: Array = self.peak + np.log1p(self.rest)
        return result

    def confidence(self) -> Array:
        return np.asarray(1 / (1 + self.rest))

    def probs(self) -> Array:
        confidence = self.confidence()
        probs: Array = self.others * confidence[:, None]
        probs[np.arange(len(probs)), self.top] = confidence
        return probs

    def log_probs(self) -> Array:
        result: Array = self.shifted - np.log1p(self.rest)[:, None]
        return result

    def log_complements(self) -> Array:
        """log(1 - p) for every class."""
        logs: Array = np.log1p(-self.others * self.confidence()[:, None])
        logs[np.arange(len(logs)), self.top] = self.log_odds() - np.log1p(self.rest)
        return logs

    def log_odds(self) -> Array:
        """log((1 - max p) / max p), exact even where the other terms underflow."""
        odds: Array = np.log(np.maximum(self.rest, TINY))
        if (lost := np.flatnonzero(self.rest < TINY)).size:
            others = self.shifted[lost]
            others[np.arange(len(lost)), self.top[lost]] = -np.finfo(float).max
            odds[lost] = softmax(others).log_sum_exp()
        return odds

    def error(self) -> Array:
        """1 - max p."""
        return self._ordered(self.rest / (1 + self.rest))

    def entropy(self) -> Array:
        spread = row_dots(self.others, self.shifted)
        return self._ordered(np.log1p(self.rest) - spread / (1 + self.rest))

    def gini(self) -> Array:
        """1 - sum of p squared."""
        cross = self.rest * (2 + self.rest) - row_dots(self.others, self.others)
        return self._ordered(cross / (1 + self.rest) ** 2)

    def _ordered(self, values: Array) -> Array:
        """Values too small for float64 keep their order, in the room below 1e-300."""
        if self.rest.min() >= TINY:
            return values
        depth = np.maximum(np.log(TINY) - self.log_odds(), 0)
        return np.where(self.rest < TINY, TINY / (1 + depth), values)

    def probability_of(self, classes: Array) -> Array:
        return np.asarray(np.exp(pick(self.shifted, classes)) * self.confidence())

    def losses(self, labels: Array) -> Array:
        """The log loss and the Brier score of each row, as [rows, 2]."""
        log_loss = np.log1p(self.rest) - pick(self.shifted, labels)
        squares = (1 + row_dots(self.others, self.others)) * self.confidence() ** 2
        return np.stack([log_loss, np.maximum(squares - 2 * np.exp(-log_loss) + 1, 0)], axis=1)


def softmax(logits: Array, temperature: float = 1.0) -> Softmax:
    shifted = logits.astype(np.float64)
    if temperature != 1:
        shifted /= temperature
    rows, top = np.arange(len(logits)), logits.argmax(axis=1)
    peak = shifted[rows, top]
    shifted -= peak[:, None]
    others = np.exp(shifted)
    others[rows, top] = 0
    return Softmax(peak, top, shifted, others, np.einsum("ij->i", others))


def log_mean_softmax(passes: Array) -> Array:
    """[rows, passes, classes] of logits to the log of their mean probabilities."""
    logs = softmax(passes.reshape(-1, passes.shape[2])).log_probs().reshape(passes.shape)
    peak = logs.max(axis=1)
    result: Array = peak + np.log(np.exp(logs - peak[:, None]).mean(axis=1))
    return result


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
    scale, tried = 1.0, []
    for _ in range(60):
        loss, slope, curvature = log_loss_terms(logits, labels, 1 / scale)
        tried.append((loss, 1 / scale))
        low, high = (low, scale) if slope > 0 else (scale, high)
        newton = scale - slope / curvature if curvature > 1e-100 else np.inf
        if slope == 0 or abs(newton - scale) < 1e-9 * scale or high - low < 1e-9 * scale:
            break
        scale = newton if low < newton < high else np.sqrt(low * high)
    (loss_at_one, _), (loss, temperature) = tried[0], tried[-1]
    return float(temperature) if loss <= loss_at_one else 1.0
