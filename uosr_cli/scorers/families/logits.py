"""Methods that need only the logits."""

from typing import Any

from uosr_cli.engine.graph import Node, collect, step
from uosr_cli.numerics.arrays import Array, pick
from uosr_cli.numerics.softmax import TEMPERATURE_RANGE, best_temperature, log_loss_terms
from uosr_cli.scorers import terms
from uosr_cli.scorers.definition import Score, method
from uosr_cli.scorers.parameters import Positive
from uosr_cli.scorers.terms import LABEL, LOGITS, SOFTMAX, TRUE_LOGITS, softmax_of


def _softmax_score(temperature: Node | float) -> Score:
    softmax = softmax_of(LOGITS, temperature)
    return Score(terms.error(softmax), softmax=softmax)


@method("msp", "logits", "Hendrycks & Gimpel 2017")
def msp(temperature: Positive = 1) -> Score:
    """1 - max softmax(z / temperature)"""
    return _softmax_score(float(temperature))


@step
def _fit_temperature(logits: Array, labels: Array) -> dict[str, Any]:
    fitted, note = best_temperature(logits, labels), ""
    if (pick(logits, labels) == logits.max(axis=1)).all():
        fitted, note = 1.0, "val has no errors, so no temperature is best; it stays at 1."
    elif not 1.01 * TEMPERATURE_RANGE[0] < fitted < 0.99 * TEMPERATURE_RANGE[1]:
        note = f"the temperature stopped at its limit of {fitted:.0g}; check the labels of val."
    before, after = (log_loss_terms(logits, labels, value)[0] for value in (1.0, fitted))
    return {"temperature": fitted, "val_nll": after, "val_nll_at_1": before, "note": note}


@method("temperature", "logits", "Guo et al. 2017")
def temperature_scaling() -> Score:
    """1 - max softmax(z / T), with the T that minimises the NLL on val"""
    fit = _fit_temperature(collect("val", LOGITS), collect("val", LABEL))
    shown = {name: fit[name] for name in ("temperature", "val_nll", "val_nll_at_1")}
    return _softmax_score(fit["temperature"])._replace(shown=shown)


@method("max-logit", "logits", "Hendrycks et al. 2022")
def max_logit() -> Node:
    """-max z"""
    return -terms.row_max(TRUE_LOGITS)


@method("energy", "logits", "Liu et al. 2020")
def energy(temperature: Positive = 1) -> Node:
    """-temperature * LSE(z / temperature)"""
    return -temperature * terms.log_sum_exp(TRUE_LOGITS, float(temperature))


@method("entropy", "logits", "Shannon 1948")
def entropy() -> Node:
    """-sum p log p"""
    return terms.entropy_of(SOFTMAX)


@method("doctor", "logits", "Granese et al. 2021")
def doctor() -> Node:
    """1 - sum p^2

    Without the input perturbation, which needs the model.
    """
    return terms.gini(SOFTMAX)
