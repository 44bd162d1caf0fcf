"""Methods for several passes per row, and the score rules of specially trained models."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from uosr_cli.engine.graph import Node, column, either, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import pick
from uosr_cli.numerics.softmax import Softmax, log_mean_softmax, softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.terms import LABEL, LOGITS, TRUE_LOGITS
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Count, Positive

SPECIAL = "it suits only a specially trained model"
PASSES = column("passes")
_LOG_MEAN = step(log_mean_softmax)(PASSES)
_MEAN = terms.softmax_of(_LOG_MEAN)
_EVIDENCE: dict[str, Callable[[Array], Any]] = {
    "exp": lambda z: np.exp(np.clip(z, -10, 10)),
    "relu": lambda z: np.maximum(z, 0),
    "softplus": lambda z: np.logaddexp(0, z),
}


def _of_the_ensemble(uncertainty: Node) -> Formula:
    return Formula(uncertainty, prediction=terms.argmax(_LOG_MEAN))


@method("ensemble", "special", "Lakshminarayanan et al. 2017; Gal & Ghahramani 2016")
def ensemble() -> Formula:
    """1 - max of the mean p over the passes

    A pass is one of several sets of logits for a row. Passes may come from the members of an
    ensemble, from MC dropout or from a Bayesian network.
    """
    return _of_the_ensemble(terms.error(_MEAN))._replace(softmax=_MEAN)


@method("predictive-entropy", "special", "Gal & Ghahramani 2016")
def predictive_entropy() -> Formula:
    """The entropy of the mean p over the passes"""
    return _of_the_ensemble(terms.entropy_of(_MEAN))


@step
def _mean_entropy(passes: Array) -> Any:
    return (
        softmax(passes.reshape(-1, passes.shape[2])).entropy().reshape(len(passes), -1).mean(axis=1)
    )


@method("expected-entropy", "special", "as in FD-Shifts")
def expected_entropy() -> Formula:
    """The mean over the passes of the entropy of p"""
    return _of_the_ensemble(_mean_entropy(PASSES))


@method("bald", "special", "Houlsby et al. 2011")
def bald() -> Formula:
    """`predictive-entropy` minus `expected-entropy`, and at least 0

    The mutual information between the class and the pass.
    """
    return _of_the_ensemble(terms.at_least(terms.entropy_of(_MEAN) - _mean_entropy(PASSES), 0))


@step
def _dissent(passes: Array) -> Any:
    votes = np.sort(passes.argmax(axis=2), axis=1)
    places = np.arange(votes.shape[1])
    run_starts = np.maximum.accumulate(places * (np.diff(votes, prepend=-1) != 0), axis=1)
    return 1 - (places - run_starts + 1).max(axis=1) / len(places)


@method("variation-ratio", "special", "Freeman 1965; Gal 2016")
def variation_ratio() -> Formula:
    """The share of the passes that do not vote for the most common class"""
    return _of_the_ensemble(_dissent(PASSES))


@step
def _deviations(passes: Array) -> Any:
    return softmax(passes.reshape(-1, passes.shape[2])).probs().reshape(passes.shape).std(axis=1)


@method("softmax-spread", "special", "as in FD-Shifts")
def softmax_spread() -> Formula:
    """The mean over the classes of the standard deviation of p over the passes"""
    return _of_the_ensemble(terms.row_mean(_deviations(PASSES)))


@method("waic", "special", "Choi et al. 2018, as in FD-Shifts")
def waic() -> Formula:
    """`ensemble` plus the standard deviation over the passes of its predicted class's p"""
    return _of_the_ensemble(
        terms.error(_MEAN) + step(pick)(_deviations(PASSES), terms.argmax(_LOG_MEAN))
    )


@step
def _disagreement(passes: Array) -> Any:
    if passes.shape[1] != 2:
        raise Unavailable(
            f"it compares two heads, and there are {passes.shape[1]} passes. Use bald."
        )
    return np.abs(softmax(passes[:, 0]).probs() - softmax(passes[:, 1]).probs()).sum(axis=1)


@method("discrepancy", "special", "Yu & Aizawa 2019")
def discrepancy() -> Formula:
    """|p1 - p2|_1 of two heads, stored as two passes"""
    return _of_the_ensemble(_disagreement(PASSES))


@step
def _vacuity(logits: Array, evidence: str) -> Any:
    return 1 / (_EVIDENCE[evidence](logits.astype(np.float64)) + 1).mean(axis=1)


@method("vacuity", "special", "Bao et al. 2021 (DEAR); Sensoy et al. 2018", SPECIAL)
def vacuity(evidence: Literal["exp", "relu", "softplus"] = "exp") -> Node:
    """C / sum(e + 1), with e = exp(clip(z, -10, 10)), relu(z) or softplus(z)

    For a model that was trained with an evidential loss. `evidence` must be the function that it
    was trained with.
    """
    return _vacuity(TRUE_LOGITS, evidence)


@step
def _with_placeholder(logits: Array, dummies: int, bias: float, labels: Array | None) -> Array:
    """The real classes' logits, and then the largest of the last `dummies`."""
    classes = logits.shape[1] - dummies
    if classes < 1:
        raise Unavailable(f"{dummies} dummies leave none of {logits.shape[1]} logits. Use fewer.")
    if labels is not None and labels.max() >= classes:
        raise Unavailable(
            f"some known rows are labelled as one of the last {dummies} outputs, which this method "
            "reads as no class. Label unknown rows -1, or flag them in is_ood."
        )
    placeholder = logits[:, classes:].max(axis=1).astype(np.float64) + bias
    return np.column_stack([logits[:, :classes], placeholder])


@step
def _last_probability(softmax: Softmax, subtract_top: bool) -> Any:
    last = np.full(len(softmax.top), softmax.shifted.shape[1] - 1)
    chance = np.exp(pick(softmax.shifted, last)) * softmax.confidence()
    return chance - softmax.probs()[:, :-1].max(axis=1) if subtract_top else chance


@step
def _best_real_class(logits: Array) -> Any:
    return logits[:, :-1].argmax(axis=1)


def _placeholder_score(
    dummies: int, bias: float, temperature: float, subtract_top: bool
) -> Formula:
    logits = _with_placeholder(LOGITS, dummies, bias, either(LABEL, None))
    chance = _last_probability(terms.softmax_of(logits, temperature), subtract_top)
    return Formula(chance, prediction=_best_real_class(logits))


@method("abstain", "special", "Thulasidasan et al. 2021 (EB)", SPECIAL)
def abstain() -> Formula:
    """The last entry of p, for a model whose last logit is an abstain class"""
    return _placeholder_score(1, 0.0, 1.0, subtract_top=False)


@method("proser", "special", "Zhou et al. 2021", SPECIAL)
def proser(
    dummies: Count = 1, temperature: Positive = 1024, bias: float = 0, subtract_top: bool = False
) -> Formula:
    """The last entry of softmax([z, max dummy logit + bias] / temperature)

    For a model that was trained with PROSER, whose last `dummies` logits stand for no real class.
    `subtract_top=true` subtracts the largest probability of a real class, as the authors' code
    does.
    """
    return _placeholder_score(dummies, bias, temperature, subtract_top)


@method("reciprocal", "special", "Chen et al. 2020 (RPL), 2021 (ARPL)", SPECIAL)
def reciprocal() -> Node:
    """-max d, where the logits are the distances d to the reciprocal points"""
    return -terms.row_max(TRUE_LOGITS)
