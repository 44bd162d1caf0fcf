"""Methods that learn better class probabilities from val, class by class."""

import math
from typing import Any

import numpy as np

from uosr_cli.data.probabilities import LEAST_LOG_PROB
from uosr_cli.engine.graph import Node, collect, named, portable_step, step, when
from uosr_cli.errors import Unavailable
from uosr_cli.io.vectors import MASKED
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.logistic import minimise
from uosr_cli.numerics.portable import Tensor, as_float64, logaddexp, look_up, namespace, pick
from uosr_cli.numerics.softmax import Softmax, best_temperature, softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, LABEL, PROBS, SOFTMAX, TRUE_LOGITS
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import NonNegative

_VAL_LABELS = collect("val", LABEL)
_MODEL_SHARE = 1e-9


def _of_new_logits(logits: Node) -> Formula:
    probabilities = terms.softmax_of(logits)
    return Formula(terms.error(probabilities), terms.argmax(logits), probabilities)


@portable_step
def _scaled(logits: Tensor, scale: Array, bias: Array) -> Tensor:
    return namespace(logits).where(logits > MASKED, as_float64(logits) * scale + bias, MASKED)


@portable_step
def _zeros_masked(log_probs: Tensor) -> Tensor:
    """The logs that stand in for zeros are so far out that the fit would follow them alone."""
    return namespace(log_probs).where(log_probs > LEAST_LOG_PROB, log_probs, MASKED)


def _log_loss(start: Array, inputs: Array, labels: Array, changes: Array) -> tuple[float, Array]:
    """The summed log loss of `start + inputs * changes[0] + changes[1]`, and its gradient."""
    loss, gradient = 0.0, np.zeros_like(changes)
    for block in blocks(len(labels), max(1, (1 << 17) // start.shape[1])):
        scaled = softmax(start[block] + inputs[block] * changes[0] + changes[1])
        loss += float((np.log1p(scaled.rest) - pick(scaled.shifted, labels[block])).sum())
        errors = scaled.probs()
        errors[np.arange(len(errors)), labels[block]] -= 1
        gradient += np.einsum("ij,ij->j", errors, inputs[block]), errors.sum(axis=0)
    return loss, gradient


def _overfitting_note(predictions: Array, labels: Array, names: Array) -> str:
    wrong = predictions != labels
    flawless = ~np.isin(np.arange(len(names)), [predictions[wrong], labels[wrong]])
    remark = "no errors in val, so vector-scaling is likely to overfit. Try penalty=10."
    return terms.about_classes(names, flawless, remark)


@step
def _fit_scaling(logits: Array, labels: Array, names: Array, penalty: float) -> dict[str, Any]:
    """The search starts from temperature scaling, and moves in units of the logits' spread."""
    classes = logits.shape[1]
    is_absent = (np.bincount(labels, minlength=classes) == 0) & (logits > MASKED).any(axis=0)
    if not penalty and (absent := names[is_absent].tolist()):
        raise Unavailable(
            f"val has no rows of {listing(absent, 5)}, which would then never be predicted. Use "
            "temperature, or vector-scaling:penalty=10."
        )
    possible = pick(logits, labels) > MASKED
    logits, labels = logits[possible], labels[possible]
    if (pick(logits, labels) == logits.max(axis=1)).all():
        note = "val has no errors, so vector-scaling leaves the logits as they are."
        return {"scale": np.ones(classes), "bias": np.zeros(classes), "note": note}
    temperature = best_temperature(logits, labels)
    unmasked = logits > MASKED
    start = np.where(unmasked, logits.astype(np.float64) / temperature, MASKED)
    centre, spread = start.mean(where=unmasked), start.std(where=unmasked) or 1.0
    inputs = np.where(unmasked, (start - centre) / spread, 0)

    def objective(flat: Array) -> tuple[float, Array]:
        loss, gradient = _log_loss(start, inputs, labels, flat.reshape(2, -1))
        return loss + penalty * float(flat @ flat) / 2, gradient.ravel() + penalty * flat

    slopes, shifts = minimise(objective, np.zeros(2 * classes)).reshape(2, -1)
    return {
        "scale": (1 + slopes / spread) / temperature,
        "bias": shifts - slopes * centre / spread,
        "note": "" if penalty else _overfitting_note(logits.argmax(axis=1), labels, names),
    }


@method("vector-scaling", "logits", "Guo et al. 2017", penalty=(0, 1, 10, 100))
def vector_scaling(penalty: NonNegative = 0) -> Formula:
    """1 - max softmax(w * z + b), with the w and b for each class that minimise the NLL on val

    It predicts the class with the largest new logit. With few val rows for each class it overfits,
    and then a `penalty` above 0 pulls it towards temperature scaling. The penalty is the precision
    of a Gaussian prior on each class's change of bias and of slope, in units of the logits'
    standard deviation. Without one, val needs rows of every class.
    """
    logits = when(TRUE_LOGITS, TRUE_LOGITS, _zeros_masked(terms.log_probs(SOFTMAX)))
    fit = _fit_scaling(collect("val", logits), _VAL_LABELS, CLASS_NAMES, penalty)
    return _of_new_logits(_scaled(logits, named("scale", fit["scale"]), named("bias", fit["bias"])))


@step
def _fit_curves(probs: Array, labels: Array, names: Array) -> dict[str, Any]:
    """Each class's curve as [classes, knots] tables, padded to a power of two."""
    from sklearn.isotonic import IsotonicRegression

    absent = np.bincount(labels, minlength=probs.shape[1]) == 0
    curves = [([0, 1], [0, 1])] * len(absent)
    for position in np.flatnonzero(~absent).tolist():
        fit = IsotonicRegression().fit(probs[:, position], labels == position)
        curves[position] = fit.X_thresholds_, fit.y_thresholds_
    width = 1 << (max(len(knots) for knots, _ in curves) - 1).bit_length()
    knots = np.full((len(curves), width), 2.0)  # above every probability
    values, slopes = np.zeros((2, *knots.shape))
    for position, (xs, ys) in enumerate(curves):
        knots[position, : len(xs)], values[position, : len(xs)] = xs, ys
        slopes[position, : len(xs) - 1] = np.diff(ys) / np.diff(xs)
    note = terms.about_classes(names, absent, "no val rows, so isotonic fits no curve there.")
    return {"knots": knots, "values": values, "slopes": slopes, "note": note}


@portable_step
def _along_curves(model: Softmax, knots: Array, values: Array, slopes: Array) -> Tensor:
    """The log of each class's curve at its probability. A binary search finds the segment."""
    probs = model.probs()
    classes, width = knots.shape
    xp, knots = namespace(probs), knots.ravel()
    places = xp.astype(probs < 0, xp.int64) + np.arange(classes) * width
    while width := width // 2:
        places = xp.where(look_up(knots, places + width) <= probs, places + width, places)
    beyond = xp.maximum(probs - look_up(knots, places), 0.0)
    curve = look_up(values.ravel(), places) + look_up(slopes.ravel(), places) * beyond
    return logaddexp(xp.log(curve), model.log_probs() + math.log(_MODEL_SHARE))


@method("isotonic", "logits", "Zadrozny & Elkan 2002")
def isotonic() -> Formula:
    """1 - max q, with q_k proportional to f_k(p_k), and f_k a rising curve fitted on val

    Each f_k is scikit-learn's isotonic regression of one class against the rest. The method
    predicts the class with the largest q. The curves often give exactly 0, so 1e-9 p_k is added to
    them. That keeps the NLL finite, and orders the rows that would otherwise tie.
    """
    fit = _fit_curves(collect("val", PROBS), _VAL_LABELS, CLASS_NAMES)
    tables = (named(name, fit[name]) for name in ("knots", "values", "slopes"))
    return _of_new_logits(_along_curves(SOFTMAX, *tables))
