"""The inputs that methods read, and the per-row terms that many of them share."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, column, either, given, named, portable_step, step
from uosr_cli.errors import Unavailable
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics import arrays
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import (
    Tensor,
    as_float64,
    column_stack,
    constant,
    logaddexp,
    namespace,
    pick,
    row_argmax,
    row_dots,
    row_sums,
)
from uosr_cli.numerics.softmax import Softmax, softmax

TRUE_LOGITS = column("logits")
# For methods that see only the softmax: log-probabilities serve as well.
LOGITS = either(TRUE_LOGITS, column("log_probs"))
FEATURES = column("features")
LABEL = column("label")
PREDICTION = column("prediction")
GIVEN_SEED = given("seed")
SEED = named("seed", GIVEN_SEED)
CLASS_NAMES = named("class_names", given("classes"))
CLASS_COUNT = step(len)(CLASS_NAMES)

_softmax = step(softmax)
error = step(Softmax.error)
entropy_of = step(Softmax.entropy)
gini = step(Softmax.gini)
probs = step(Softmax.probs)
log_probs = step(Softmax.log_probs)
log_odds = step(Softmax.log_odds)
probability_of = step(Softmax.probability_of)
losses = step(Softmax.losses)
unit = step(arrays.unit_rows)
norms = step(arrays.row_norms)
dots = step(row_dots)
argmax = step(row_argmax)
sigmoid = step(arrays.sigmoid)
_log_sum_exp = step(Softmax.log_sum_exp)


def softmax_of(logits: Node, temperature: Node | float = 1.0) -> Node:
    return _softmax(logits, temperature)


def log_sum_exp(logits: Node, temperature: float = 1.0) -> Node:
    return _log_sum_exp(softmax_of(logits, temperature))


@portable_step
def log(values: Tensor) -> Tensor:
    return namespace(values).log(values)


@portable_step
def row_max(rows: Tensor) -> Tensor:
    return as_float64(pick(rows, row_argmax(rows)))


@portable_step
def row_min(rows: Tensor) -> Tensor:
    return as_float64(pick(rows, namespace(rows).argmin(rows, axis=1)))


@portable_step
def row_mean(rows: Tensor) -> Tensor:
    return row_sums(rows) / rows.shape[1]


@portable_step
def side_by_side(*blocks: Tensor | None) -> Tensor:
    return column_stack([block for block in blocks if block is not None])


@portable_step
def at_least(values: Tensor, floor: Any) -> Tensor:
    return namespace(values).maximum(values, constant(values, floor))


@portable_step
def at_most(values: Tensor, ceiling: Any) -> Tensor:
    return namespace(values).minimum(values, constant(values, ceiling))


@portable_step
def l1_norms(rows: Tensor) -> Tensor:
    return row_sums(namespace(rows).abs(rows))


@portable_step
def softplus(values: Tensor) -> Tensor:
    return logaddexp(values, 0.0)


@portable_step
def margin_of(terms: Softmax) -> Tensor:
    """The second largest logit minus the largest."""
    others = terms.without_top()
    return pick(others, row_argmax(others))


@step
def unmasked(logits: Array) -> Array:
    if logits.min() <= MASKED:
        raise Unavailable(
            "it needs the value of every logit, and some are -inf. Export the logits unmasked."
        )
    return logits


def about_classes(names: Array, chosen: Array, remark: str) -> str:
    """A remark that names the chosen classes, or nothing if there are none."""
    if not (count := chosen.sum()):
        return ""
    shown = ", ".join(names[chosen][:5]) + (" and more" if count > 5 else "")
    return f"{'classes' if count > 1 else 'class'} {shown}: {remark}"


UNMASKED_LOGITS = unmasked(TRUE_LOGITS)
SOFTMAX = softmax_of(LOGITS)
ERROR = error(SOFTMAX)
PROBS = probs(SOFTMAX)
LOG_SUM_EXP = log_sum_exp(TRUE_LOGITS)
UNIT = unit(FEATURES)
CORRECT = step(np.equal)(PREDICTION, LABEL)
