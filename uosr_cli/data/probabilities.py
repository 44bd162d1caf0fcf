"""Whether numbers are probabilities, in what form, and their logarithms."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.io.arrow import CellError, refuse_first
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.softmax import log_mean_softmax

# The columns that graphs may read from a model's outputs.
OUTPUT_COLUMNS = ("logits", "log_probs", "passes", "argmax")
_SMALLEST = np.finfo(np.float64).smallest_subnormal
_SUM_ROOM = 0.05
ROUNDING_ROOM = 1e-3  # how far outside 0 to 1 a probability may be written; fastText adds 1e-5


def are_fractions(values: Array) -> bool:
    return bool(values.min() >= -ROUNDING_ROOM and values.max() <= 1 + ROUNDING_ROOM)


def _require_fractions(rows: Array) -> None:
    is_bad = (rows.min(axis=1) < -ROUNDING_ROOM) | (rows.max(axis=1) > 1 + ROUNDING_ROOM)
    remedy = "Mend or drop the row."
    if len(rows) > 1 and np.mean(rows.min(axis=1) < -ROUNDING_ROOM) > 0.1:
        remedy = "If these are logits, say `--column logits=NAME`."
    refuse_first(is_bad, f"a probability lies outside 0 to 1. {remedy}")


def is_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    if not are_fractions(rows):
        return False
    return bool(rows.shape[-1] == 1 or np.abs(rows.sum(axis=-1) - 1).max() < tolerance)


def is_log_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    return bool(rows.shape[-1] > 1 and rows.max() <= 0 and is_distribution(np.exp(rows), tolerance))


def falls(rows: Array) -> bool:
    """Whether the values fall along every row, as ranks do."""
    return rows.ndim == 2 and bool((np.diff(rows) <= 0).all() and (rows[:, 0] > rows[:, -1]).any())


class ProbabilityForm(NamedTuple):
    whole: float = 1.0  # 100 for percent
    step: float = 0.0  # of their rounding, as a fraction

    def logs(self, probs: Array) -> Array:
        """A single probability is that of class 1."""
        probs = probs.astype(np.float64) / self.whole
        if not are_fractions(probs):
            _require_fractions(probs.reshape(len(probs), -1))
        if probs.shape[-1] == 1:
            probs = np.concatenate([1 - probs, probs], axis=-1)
        short = 1 - probs.sum(axis=-1, keepdims=True)
        room = max(_SUM_ROOM, self.step / 2 * probs.shape[-1] + 1e-6)
        refuse_first(
            ((np.abs(short) > room) | (short == 1)).reshape(len(probs), -1).any(axis=1),
            "the probabilities do not sum to 1. Export those of all classes, or the logits.",
        )
        if self.step:  # what rounding took from the zeros is theirs, and not the top class's
            zeros = probs == 0
            probs += zeros * (short / np.maximum(zeros.sum(axis=-1, keepdims=True), 1)).clip(
                0, self.step / 2
            )
        logs: Array = np.log(np.maximum(probs, _SMALLEST))
        return logs


def probability_form(rows: Array) -> ProbabilityForm | None:
    """None if these rows are no probabilities in any form."""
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
    outputs: Array, wanted: Collection[Any], kept: Sequence[int] | None = None
) -> dict[str, Array]:
    """The wanted OUTPUT_COLUMNS, from logits or log-probabilities of one pass or several."""
    if outputs.shape[1:] == (1,):  # symmetric, so that neither class is favoured by energy
        outputs = outputs * np.array([-0.5, 0.5], outputs.dtype)
    if kept is not None:
        outputs = outputs[..., list(kept)]
    columns = {"logits": outputs, "log_probs": outputs, "passes": outputs}
    if outputs.ndim == 3 and ("log_probs" in wanted or "argmax" in wanted):
        columns["log_probs"] = log_mean_softmax(outputs)
    if "argmax" in wanted:
        columns["argmax"] = columns["log_probs"].argmax(axis=1)
    return {name: array for name, array in columns.items() if name in wanted}
