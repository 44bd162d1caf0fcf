"""Methods that need only the logits."""

from typing import Annotated, Any

import numpy as np

from uosr_cli.engine.graph import Node, collect, named, portable_step, step, total
from uosr_cli.errors import Unavailable
from uosr_cli.io.vectors import MASKED
from uosr_cli.metrics.ranking import rank, ranking_metrics
from uosr_cli.numerics.arrays import TINY, Array, group_sums
from uosr_cli.numerics.portable import (
    Tensor,
    as_float64,
    largest_columns,
    namespace,
    pick,
    portable,
    row_dots,
    row_sums,
)
from uosr_cli.numerics.resources import require_memory
from uosr_cli.numerics.softmax import (
    TEMPERATURE_RANGE,
    Softmax,
    best_temperature,
    log_loss_terms,
    softmax,
)
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.terms import (
    CORRECT,
    LABEL,
    LOGITS,
    PROBS,
    SOFTMAX,
    TRUE_LOGITS,
    softmax_of,
)
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Between, Count, Positive


def _softmax_score(temperature: Node | float) -> Formula:
    scaled = softmax_of(LOGITS, temperature)
    return Formula(terms.error(scaled), softmax=scaled)


@method("msp", "logits", "Hendrycks & Gimpel 2017", temperature=(0.5, 1, 2, 5))
def msp(temperature: Positive = 1) -> Formula:
    """1 - max softmax(z / temperature)

    The maximum softmax probability, which is the usual baseline.
    """
    return _softmax_score(float(temperature))


@step
def _fit_temperature(logits: Array, labels: Array) -> dict[str, Any]:
    fitted = best_temperature(logits, labels)
    note = ""
    if (pick(logits, labels) == logits.max(axis=1)).all():
        fitted = 1.0
        note = "val has no errors, so no temperature can be fitted, and it stays at 1."
    elif not 1.01 * TEMPERATURE_RANGE[0] < fitted < 0.99 * TEMPERATURE_RANGE[1]:
        note = f"the temperature stopped at its limit of {fitted:.0g}; check the labels of val."
    before, after = (log_loss_terms(logits, labels, value)[0] for value in (1.0, fitted))
    return {"temperature": fitted, "val_nll": after, "val_nll_at_1": before, "note": note}


@method("temperature", "logits", "Guo et al. 2017")
def temperature_scaling() -> Formula:
    """1 - max softmax(z / T), with the T that minimises the NLL on val

    Temperature scaling. NLL is the negative log-likelihood.
    """
    fit = _fit_temperature(collect("val", LOGITS), collect("val", LABEL))
    shown = {name: fit[name] for name in ("temperature", "val_nll", "val_nll_at_1")}
    return _softmax_score(named("temperature", fit["temperature"]))._replace(shown=shown)


@method("odin", "logits", "Liang et al. 2018", temperature=(1, 10, 100, 1000))
def odin(temperature: Positive = 1000) -> Formula:
    """1 - max softmax(z / temperature)

    This is only the temperature part of ODIN. Its input perturbation is left out, because that
    needs the model's gradients.
    """
    return _softmax_score(float(temperature))


@method("max-logit", "logits", "Hendrycks et al. 2022")
def max_logit() -> Node:
    """-max z"""
    return -terms.row_max(TRUE_LOGITS)


@method("energy", "logits", "Liu et al. 2020", temperature=(0.5, 1, 2, 5))
def energy(temperature: Positive = 1) -> Node:
    """-temperature * LSE(z / temperature)"""
    return -temperature * terms.log_sum_exp(TRUE_LOGITS, float(temperature))


@method("entropy", "logits", "Shannon 1948")
def entropy() -> Node:
    """-sum p log p"""
    return terms.entropy_of(SOFTMAX)


@method("margin", "logits", "Liang, Peng & Sun 2024")
def margin() -> Node:
    """The second largest logit minus the largest"""
    return terms.margin_of(SOFTMAX)


@method("doctor", "logits", "Granese et al. 2021")
def doctor() -> Node:
    """1 - sum p^2

    DOCTOR's input perturbation is left out, because that needs the model.
    """
    return terms.gini(SOFTMAX)


@portable_step
def _generalised_entropy(softmax: Softmax, gamma: float, top: int) -> Tensor:
    logs = softmax.log_probs() + softmax.log_complements()
    xp = namespace(logs)
    if top < logs.shape[1]:
        logs = xp.take_along_axis(logs, largest_columns(softmax.shifted, top), axis=1)
    return row_sums(xp.exp(gamma * logs))


@method("gen", "logits", "Liu et al. 2023", gamma=(0.01, 0.1, 0.5, 1), top=(10, 100))
def gen(gamma: Positive = 0.1, top: Count = 100) -> Node:
    """sum (p (1 - p))^gamma over the `top` largest p

    The generalised entropy.
    """
    return _generalised_entropy(SOFTMAX, gamma, top)


@step
def _pair_sums(probs: Array, correct: Array) -> dict[str, Any]:
    classes = probs.shape[1]
    require_memory(64 * classes**2, f"a matrix of {classes:,} classes", "Use doctor.")
    right, wrong = probs[correct], probs[~correct]
    counts = np.array([len(right), len(wrong)])
    return {"right": right.T @ right, "wrong": wrong.T @ wrong, "counts": counts}


@step
def _class_distances(sums: dict[str, Any], weight: float) -> dict[str, Any]:
    rights, wrongs = np.maximum(sums["counts"], 1)
    matrix = np.maximum(weight * sums["wrong"] / wrongs - (1 - weight) * sums["right"] / rights, 0)
    np.fill_diagonal(matrix, 0)
    note = ""
    if not matrix.any():
        matrix = 1 - np.eye(len(matrix))
        note = (
            "rel-u found no pair of classes that goes with errors in val, so it ranks like doctor."
        )
    matrix /= matrix.max()  # so that its squares cannot underflow
    return {"matrix": matrix / np.linalg.norm(matrix), "note": note}


@method("rel-u", "logits", "Dadalto et al. 2024", weight=(0.5, 0.8, 1), temperature=(1, 2, 5))
def rel_u(weight: Annotated[float, Between(0, 1)] = 0.5, temperature: Positive = 1) -> Node:
    """p' D p, where D says how much each pair of classes goes with the errors of val

    Relative uncertainty, which is designed to find misclassified rows. D is `weight` times the mean
    of p p' over the wrong rows of val, minus (1 - `weight`) times that mean over the correct rows.
    Its diagonal and its negative entries are set to 0, and it is scaled to norm 1. The input
    perturbation is left out, because that needs the model.
    """
    probs = terms.probs(softmax_of(LOGITS, float(temperature)))
    fit = _class_distances(total("val", _pair_sums(probs, CORRECT)), weight)
    return terms.dots(probs @ named("distances", fit["matrix"]), probs)


_NORM_ORDERS = range(10)


@portable
def _normalised_max_logit(logits: Tensor, q: int | str) -> Tensor:
    if isinstance(q, str):
        return softmax(logits).error()
    if q > 0 and logits.shape[1] == 2:
        raise Unavailable(
            "with two classes, every row gets the same score if q is above 0. Use q=0, or msp."
        )
    xp, unmasked = namespace(logits), as_float64(logits > MASKED)
    centred = (logits - (row_dots(logits, unmasked) / row_sums(unmasked))[:, None]) * unmasked
    sizes, top = xp.abs(centred), xp.max(centred, axis=1)
    if q == 0:
        return -top / xp.maximum(row_sums(as_float64(sizes > 0)), 1.0)
    peak = xp.maximum(xp.max(sizes, axis=1), TINY)  # keeps the powers in range
    return -top / (peak * xp.maximum(row_sums((sizes / peak[:, None]) ** q), 1.0) ** (1 / q))


@step
def _every_order(logits: Array) -> Array:
    orders = _NORM_ORDERS if logits.shape[1] > 2 else (0,)
    return np.stack([_normalised_max_logit(logits, q) for q in ("msp", *orders)], axis=1)


@step
def _best_order(scores: Array, correct: Array) -> int | str:
    kinds = (~correct).astype(np.int8)
    risks = [ranking_metrics(rank(column, kinds)[0])["aurc"] for column in scores.T]
    best = int(np.argmin(risks))
    return best - 1 if best else "msp"


@method("p-norm", "logits", "Cattelan & Silva 2024")
def p_norm(q: Annotated[int, Between(0, 9)] | None = None) -> Formula:
    """-max z / |z|_q, with z centred

    By default, q is the order with the lowest AURC on val, and `msp` is used if no order beats it.
    For q = 0, the norm is the number of entries that are not 0.
    """
    if q is not None:
        return Formula(step(_normalised_max_logit)(LOGITS, q))
    tuned = named("q", _best_order(collect("val", _every_order(LOGITS)), collect("val", CORRECT)))
    return Formula(step(_normalised_max_logit)(LOGITS, tuned), shown={"q": tuned})


@step
def _predicted_classes(predictions: Array, classes: int) -> dict[str, Any]:
    present, counts = np.unique(predictions, return_counts=True)
    require_memory(
        40 * len(present) * classes, f"{len(present):,} templates", "Give fewer val rows."
    )
    return {"present": present, "counts": counts}


@step
def _template_sums(probs: Array, predictions: Array, present: Array) -> Array:
    return group_sums(probs, present.searchsorted(predictions), len(present))


@step
def _log_templates(sums: Array, counts: Array) -> Array:
    return np.asarray(np.log(np.maximum(sums / counts[:, None], TINY)).T)


@method("kl-matching", "logits", "Hendrycks et al. 2022")
def kl_matching() -> Node:
    """min over k of KL(p || d_k), with d_k the mean p of the val rows predicted k

    It compares a row's probabilities with a typical pattern d_k for each class. A class that is
    never predicted on val has no pattern.
    """
    predictions = terms.argmax(LOGITS)
    classes = _predicted_classes(collect("val", predictions), terms.CLASS_COUNT)
    sums = total("val", _template_sums(PROBS, predictions, classes["present"]))
    templates = _log_templates(sums, classes["counts"])
    return -terms.row_max(PROBS @ named("log_templates", templates)) - entropy()
