"""Whether numbers are probabilities, in what form, and their logarithms."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.io.arrow import CellError, refuse_first
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import Tensor, as_float64, namespace, never, row_argmax
from uosr_cli.numerics.softmax import log_mean_softmax

# The columns that graphs may read from a model's outputs.
OUTPUT_COLUMNS = ("logits", "log_probs", "passes", "argmax")
_LOG_OF_ZERO = float(np.log(np.finfo(np.float64).smallest_subnormal))
LEAST_LOG_PROB = -700  # below this, a class is masked or its probability was written as 0
_SUM_ROOM = 0.05
ROUNDING_ROOM = 1e-3  # how far outside 0 to 1 a probability may be written; fastText adds 1e-5


def are_fractions(values: Array) -> bool:
    return bool(values.min() >= -ROUNDING_ROOM and values.max() <= 1 + ROUNDING_ROOM)


def _require_fractions(rows: Array) -> None:
    is_bad = (rows.min(axis=1) < -ROUNDING_ROOM) | (rows.max(axis=1) > 1 + ROUNDING_ROOM)
    remedy = "Correct or drop the row."
    if len(rows) > 1 and np.mean(rows.min(axis=1) < -ROUNDING_ROOM) > 0.1:
        remedy = "If these are logits, pass `--column logits=NAME`."
    refuse_first(is_bad, f"a probability lies outside 0 to 1. {remedy}")


def is_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    if not are_fractions(rows):
        return False
    return bool(rows.shape[-1] == 1 or np.abs(rows.sum(axis=-1) - 1).max() < tolerance)


def is_log_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    return bool(rows.shape[-1] > 1 and rows.max() <= 0 and is_distribution(np.exp(rows), tolerance))


def falls(rows: Array) -> bool:
    """Whether every row is in descending order, as a list of the top classes is."""
    return rows.ndim == 2 and bool((np.diff(rows) <= 0).all() and (rows[:, 0] > rows[:, -1]).any())


class ProbabilityForm(NamedTuple):
    whole: float = 1.0  # 100 for percent
    step: float = 0.0  # what they were rounded to, as a fraction; 0 if they were not

    def fractions(self, probs: Tensor) -> Tensor:
        """The probability of every class. A single probability is that of class 1."""
        probs = as_float64(probs) / self.whole
        return (
            namespace(probs).concat([1 - probs, probs], axis=-1) if probs.shape[-1] == 1 else probs
        )

    def misses_one(self, fractions: Tensor) -> Tensor:
        """Where they do not sum to 1, even allowing for their rounding."""
        xp = namespace(fractions)
        total = xp.sum(fractions, axis=-1)
        room = max(_SUM_ROOM, self.step / 2 * fractions.shape[-1] + 1e-6)
        return (xp.abs(1 - total) > room) | (total == 0)

    def unchecked_logs(self, fractions: Tensor) -> Tensor:
        xp = namespace(fractions)
        if self.step:
            # Give the mass that rounding lost back to the zeros, or the top class would gain it.
            zeros = as_float64(fractions == 0)
            short = 1 - xp.sum(fractions, axis=-1, keepdims=True)
            per_zero = short / xp.maximum(xp.sum(zeros, axis=-1, keepdims=True), 1.0)
            fractions = fractions + zeros * xp.clip(per_zero, 0.0, self.step / 2)
        if never(is_zero := fractions <= 0):
            return xp.log(fractions)
        return xp.where(is_zero, _LOG_OF_ZERO, xp.log(xp.where(is_zero, 1.0, fractions)))

    def logs(self, probs: Array) -> Array:
        fractions = self.fractions(probs)
        if not are_fractions(fractions):
            _require_fractions(probs.reshape(len(probs), -1) / self.whole)
        refuse_first(
            self.misses_one(fractions).reshape(len(probs), -1).any(axis=1),
            "the probabilities do not sum to 1. Export those of all classes, or the logits.",
        )
        return np.asarray(self.unchecked_logs(fractions))


def probability_form(rows: Array) -> ProbabilityForm | None:
    """How these probabilities are written; None if the rows are not probabilities."""
    sums = rows.sum(axis=-1, dtype=np.float64)
    whole = 100.0 if (sums.max() if rows.shape[-1] == 1 else np.median(sums)) > 20 else 1.0
    form = ProbabilityForm(whole)
    if rows.shape[-1] > 1 and np.abs(sums / whole - 1).max() > 1e-6:
        steps = (10.0**-digits for digits in range(1, 5))
        fractions = rows.astype(np.float64) / whole
        exact = (s for s in steps if np.abs(fractions / s - np.round(fractions / s)).max() < 2e-3)
        form = ProbabilityForm(whole, next(exact, 0.0))
    with suppress(CellError):
        form.logs(rows)
        return form
    return None


def output_columns(
    outputs: Tensor, wanted: Collection[Any], kept: Sequence[int] | None = None
) -> dict[str, Tensor]:
    """The wanted OUTPUT_COLUMNS, from logits or log-probabilities of one pass or several."""
    xp = namespace(outputs)
    if outputs.shape[1:] == (1,):  # symmetric, so that neither class is favoured by energy
        outputs = xp.concat([outputs * -0.5, outputs * 0.5], axis=1)
    if kept is not None:
        outputs = xp.take(outputs, xp.asarray(np.array(kept)), axis=-1)
    columns = {"logits": outputs, "log_probs": outputs, "passes": outputs}
    if outputs.ndim == 3 and ("log_probs" in wanted or "argmax" in wanted):
        columns["log_probs"] = log_mean_softmax(outputs)
    if "argmax" in wanted:
        columns["argmax"] = row_argmax(columns["log_probs"])
    return {name: array for name, array in columns.items() if name in wanted}
