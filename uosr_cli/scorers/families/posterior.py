"""`posterior`: the probability that an answer is wrong, from two small logistic models."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, collect, column, either, named, portable_step, step, when
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import discriminator
from uosr_cli.numerics.arrays import Array, even_sample
from uosr_cli.numerics.covariance import deviations, standardiser
from uosr_cli.numerics.logistic import logistic_regression
from uosr_cli.numerics.portable import Tensor, as_float64, column_stack, logaddexp, namespace
from uosr_cli.scorers.blocks import cues, terms
from uosr_cli.scorers.blocks.cues import (
    CLASS_DIRECTION,
    CUES,
    OVERALL_DIRECTION,
    PRIORS,
    REFERENCE_CUES,
)
from uosr_cli.scorers.blocks.references import REFERENCE_CLASSES, REFERENCES, of_references
from uosr_cli.scorers.blocks.terms import CORRECT
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.families.joint import chance_of_either
from uosr_cli.scorers.parameters import Chance, Share
from uosr_cli.vocabulary import NAMES_A_CLASS

MAX_KERNEL_ROWS = 1500  # of val, and of the references
_LEAST_VAL_ROWS = 10
_FEW_ERRORS = 10
_WRONG_PENALTY, _UNKNOWN_PENALTY, _INTERCEPT_PENALTY = 3.0, 10.0, 0.1
_ASSUMED_SHIFT = 1.5  # how many deviations unknown rows lie along the prior direction
_LIKENESS_PRIOR = (0.9, 0.9)  # the kernel discriminator, and the nearest prototype
_WITH_LIKENESS = 2.0  # scales the prior: a known row near a reference is near train too
_NEW_CLASS_PENALTY = 5.0
_VAL_CORRECT = collect("val", CORRECT)
_FEW_CLASSES = 2.5
_NOVELTY_OF_ONE_CLASS = 16
_ROWS_PER_CLASS = 5  # as evidence about other classes, one class counts as at most this many rows


def _design(values: Array, scaling: dict[str, Array]) -> Array:
    return np.column_stack([(values - scaling["mean"]) / scaling["scale"], np.ones(len(values))])


def _line(coefficients: Array, scaling: dict[str, Array]) -> dict[str, Any]:
    """Rewrite a model on standardised cues as one on the raw cues."""
    weights = coefficients[:-1] / scaling["scale"]
    return {"weights": weights, "bias": coefficients[-1] - scaling["mean"] @ weights}


def _penalty(strength: float, cue_count: int) -> Array:
    return np.diag([strength] * cue_count + [_INTERCEPT_PENALTY])


def _log_odds(values: Node, name: str, model: Node) -> Node:
    line = named(name, model)
    return values @ line["weights"] + line["bias"]


@step
def _wrong_model(val: Array, correct: Array, priors: Array, has_geometry: bool) -> Any:
    if len(val) < _LEAST_VAL_ROWS:
        raise Unavailable(
            f"it needs {_LEAST_VAL_ROWS} labelled val rows, not {len(val)}. Add more."
        )
    errors = int((~correct).sum())
    scaling = standardiser(val)
    notes = []
    prior = np.r_[priors[0], np.log((errors + 0.5) / (len(val) - errors + 0.5))]
    penalty = _penalty(_WRONG_PENALTY, val.shape[1])
    fit = logistic_regression(
        _design(val, scaling), 1.0 - correct, np.ones(len(val)), prior, penalty
    )
    if errors < _FEW_ERRORS:
        notes.append(
            f"val has only {errors} errors, so posterior relies mostly on its built-in weights."
        )
    if not has_geometry:
        notes.append(
            "without features and labels for train, posterior uses fewer cues and may be less "
            "accurate."
        )
    return _line(fit, scaling) | {"note": " ".join(notes)}


def _prior_direction(val: Array, priors: Array) -> Array:
    """The log density ratio if unknown rows are like val, but moved along the prior weights."""
    spread = (_design(val, standardiser(val))[:, :-1] @ priors[1]).std()
    return np.asarray(np.r_[priors[1] * _ASSUMED_SHIFT / (spread or 1), -(_ASSUMED_SHIFT**2) / 2])


@step
def _generic_model(val: Array, priors: Array) -> dict[str, Any]:
    note = (
        "with no usable references, posterior assumes that unknown rows lie far from the "
        "training rows."
    )
    return _line(_prior_direction(val, priors), standardiser(val)) | {"note": note}


def _to_keep(rows: Array, correct: Array) -> Array:
    """The correct rows, if there are enough. Wrong ones should be rejected anyway."""
    return rows[correct] if correct.sum() >= _LEAST_VAL_ROWS else rows


def _balanced_fit(
    known: Array,
    unknown: Array,
    effective_size: float,
    scaling: dict[str, Array],
    prior: Array,
    strength: float,
) -> dict[str, Any]:
    """Logistic regression that weighs both sides equally, with `effective_size` unknown rows."""
    sizes = np.array([len(known), len(unknown)])
    weights = np.repeat(2 / (1 / len(known) + 1 / effective_size) / sizes, sizes)
    inputs = _design(np.vstack([known, unknown]), scaling)
    targets = np.repeat([0.0, 1.0], sizes)
    penalty = _penalty(strength, known.shape[1])
    return _line(logistic_regression(inputs, targets, weights, prior, penalty), scaling)


@step
def _variety(classes: Array, is_named: Array) -> float:
    """How many unknown classes the references show. Rows with no class name may be of any."""
    return len(np.unique(classes[is_named])) + np.count_nonzero(~is_named) / _ROWS_PER_CLASS


@step
def _new_class_model(
    val: Array, correct: Array, priors: Array, references: Array, classes: Array, variety: float
) -> Any:
    """The model for unknown classes that no reference shows.

    Its cues do not compare a row with the references, so each reference can stand for a new class.
    One or two classes say little about others, so with few the fit stays near its prior.
    """
    effective_size = np.minimum(np.unique(classes, return_counts=True)[1], _ROWS_PER_CLASS).sum()
    generic = _line(_prior_direction(val, priors), standardiser(val))
    val = _to_keep(val, correct)
    prior = _prior_direction(val, priors)
    fitted = _balanced_fit(
        val, references, effective_size, standardiser(val), prior, _NEW_CLASS_PENALTY
    )
    trust = variety**2 / (variety**2 + _FEW_CLASSES**2)
    return {key: trust * fitted[key] + (1 - trust) * generic[key] for key in fitted}


@step
def _for_variety(line: dict[str, Any], variety: float, novel_share: float, is_novel: bool) -> Any:
    """Shift a model's bias: with few classes among the references, new classes are likelier."""
    raised_odds = 1 + _NOVELTY_OF_ONE_CLASS / max(variety, 1) ** 2
    weight = (raised_odds if is_novel else 1) / (1 + novel_share * (raised_odds - 1))
    return line | {"bias": line["bias"] + np.log(weight)}


@step
def _unknown_model(
    val: Array, priors: Array, known: Array, correct: Array, unknown: Array, *likeness: Array
) -> dict[str, Any]:
    """Balanced logistic regression, shrunk toward the prior direction and not toward 0.

    `likeness` is empty, or holds the likeness cues of the known and of the unknown rows.
    """
    scaling = standardiser(val)
    prior = _prior_direction(val, priors)
    known = _to_keep(known, correct)
    if likeness:
        of_known, of_unknown = _to_keep(likeness[0], correct), likeness[1]
        mean, variance = of_known.mean(axis=0), of_known.var(axis=0)
        variance[0] = (variance[0] + of_unknown[:, 0].var()) / 2  # near 0 for most known rows
        scale = deviations(mean, variance)
        scaling = {"mean": np.r_[mean, scaling["mean"]], "scale": np.r_[scale, scaling["scale"]]}
        known, unknown = np.hstack([of_known, known]), np.hstack([of_unknown, unknown])
        prior = np.r_[_LIKENESS_PRIOR, _WITH_LIKENESS * prior[:-1], prior[-1]]
    return _balanced_fit(known, unknown, len(unknown), scaling, prior, _UNKNOWN_PENALTY)


@step
def _sample(directions: Array, what: str) -> dict[str, Any]:
    rows = even_sample(directions, MAX_KERNEL_ROWS)
    note = f"to save time, posterior's kernel uses {len(rows):,} of the {len(directions):,} {what}."
    return {"rows": rows, "note": note if len(rows) < len(directions) else ""}


@portable_step
def _likeness(discriminant: Tensor, cosines: Tensor) -> Tensor:
    closeness = -namespace(cosines).log(1.001 - as_float64(cosines))
    return column_stack([as_float64(discriminant), closeness])


@step
def _loo_cosines(fit: dict[str, Array], known_cosines: Array) -> Any:
    """Leave-one-out cosines. A lone reference has none, and gets the median of val."""
    return np.where(fit["on_unknown"] > -1, fit["on_unknown"], np.median(known_cosines))


def _with_likeness(val: Node) -> tuple[Node, Node]:
    """The cues, with how much a row resembles the references, and the model that weighs them."""
    kernel = step(discriminator.kernel)
    val_rows = _sample(collect("val", terms.UNIT), "val rows")["rows"]
    chosen = _sample(REFERENCES, "references")["rows"]
    known = named(
        "known", step(discriminator.known_side)(collect("val", CLASS_DIRECTION)[val_rows])
    )
    references = named("reference_directions", of_references(CLASS_DIRECTION)[chosen])
    ridge = named("ridge", step(discriminator.ridge_discriminator)(known, references))
    means = step(discriminator.prototypes)(of_references(OVERALL_DIRECTION), REFERENCE_CLASSES)
    means = named("prototypes", means)

    discriminant = kernel(CLASS_DIRECTION, references, known["gamma"]) @ ridge["weights"]
    discriminant += kernel(CLASS_DIRECTION, known["rows"], known["gamma"]) @ ridge["known_weights"]
    of_rows = _likeness(discriminant, terms.row_max(OVERALL_DIRECTION @ means["directions"]))
    val_cosines = terms.row_max(collect("val", OVERALL_DIRECTION)[val_rows] @ means["directions"])
    of_known = _likeness(ridge["on_known"], val_cosines)
    of_unknown = _likeness(ridge["on_unknown"], _loo_cosines(means, val_cosines)[chosen])
    line = _unknown_model(
        val,
        PRIORS,
        val[val_rows],
        _VAL_CORRECT[val_rows],
        REFERENCE_CUES[chosen],
        of_known,
        of_unknown,
    )
    return terms.side_by_side(of_rows, CUES), line


@portable_step
def _mixture(like_references: Tensor, unlike: Tensor, novel_share: float) -> Tensor:
    return logaddexp(like_references + np.log1p(-novel_share), unlike + np.log(novel_share))


@method("posterior", "joint", "uosr")
def posterior(unknown_share: Chance = 0.5, novel_share: Share = 0.4) -> Formula:
    """1 - P(known) * P(correct | known), each a logistic model on cues from logits and features

    The score is the probability that the answer is wrong, given that a share `unknown_share` of the
    rows are of unknown classes. The method learns from labelled val rows, and from the references
    if there are any. `novel_share` is the share of unknown rows that are expected to resemble no
    reference.
    """
    val = collect("val", CUES)
    wrong = _wrong_model(val, _VAL_CORRECT, PRIORS, cues.HAS_CLASS_GEOMETRY)
    generic = _log_odds(CUES, "unlike_references", _generic_model(val, PRIORS))
    # Optional, so that the branches below settle alike for saved files that never read it.
    variety = either(_variety(REFERENCE_CLASSES, of_references(column(NAMES_A_CLASS))), None)

    def mixed_in(values: Node, line: Node, is_novel: bool) -> Node:
        name = "unlike_references" if is_novel else "like_references"
        return _log_odds(values, name, _for_variety(line, variety, novel_share, is_novel))

    new = _new_class_model(val, _VAL_CORRECT, PRIORS, REFERENCE_CUES, REFERENCE_CLASSES, variety)
    plain = mixed_in(CUES, _unknown_model(val, PRIORS, val, _VAL_CORRECT, REFERENCE_CUES), False)
    alike = mixed_in(*_with_likeness(val), False)
    mixed = _mixture(when(alike, alike, plain), mixed_in(CUES, new, True), novel_share)
    chance_wrong = terms.sigmoid(_log_odds(CUES, "wrong", wrong))
    return chance_of_either(chance_wrong, when(plain, mixed, generic), unknown_share)
