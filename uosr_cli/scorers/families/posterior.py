"""`posterior`: the probability that an answer is wrong, from two small logistic models."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, collect, named, step, when, whether
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import discriminator
from uosr_cli.numerics.arrays import Array, content_order
from uosr_cli.numerics.covariance import deviations, standardiser
from uosr_cli.numerics.logistic import logistic_regression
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
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.families.joint import chance_of_either
from uosr_cli.scorers.parameters import Share

MAX_KERNEL_ROWS = 1500  # of val, and of the references
_LEAST_VAL_ROWS, _FEW_ERRORS = 10, 10
_WRONG_PENALTY, _UNKNOWN_PENALTY, _INTERCEPT_PENALTY = 3.0, 10.0, 0.1
_ASSUMED_SHIFT = 1.5  # how many deviations unknown rows lie along the prior direction
_LIKENESS_PRIOR = (1.0, 0.3)  # the kernel discriminator, and the nearest prototype
_UNLIKE_REFERENCES = 0.02  # the share of unknown rows expected to resemble no reference


def _design(values: Array, scaling: dict[str, Array]) -> Array:
    return np.column_stack([(values - scaling["mean"]) / scaling["scale"], np.ones(len(values))])


def _line(coefficients: Array, scaling: dict[str, Array]) -> dict[str, Any]:
    """The same model on the cues as they come."""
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
    errors, scaling, notes = int((~correct).sum()), standardiser(val), []
    prior = np.r_[priors[0], np.log((errors + 0.5) / (len(val) - errors + 0.5))]
    penalty = _penalty(_WRONG_PENALTY, val.shape[1])
    fit = logistic_regression(
        _design(val, scaling), 1.0 - correct, np.ones(len(val)), prior, penalty
    )
    if errors < _FEW_ERRORS:
        notes.append(f"val has only {errors} errors, so posterior leans on its prior weights.")
    if not has_geometry:
        notes.append(
            "without features and labels for train, posterior uses the cues that are left."
        )
    return _line(fit, scaling) | {"note": " ".join(notes)}


def _prior_direction(val: Array, priors: Array) -> Array:
    """The log density ratio if unknown rows are like val, but moved along the prior weights."""
    spread = (_design(val, standardiser(val))[:, :-1] @ priors[1]).std()
    return np.asarray(np.r_[priors[1] * _ASSUMED_SHIFT / (spread or 1), -(_ASSUMED_SHIFT**2) / 2])


@step
def _generic_model(val: Array, priors: Array, has_references: bool) -> dict[str, Any]:
    note = "with no usable references, posterior takes far from training to mean unknown."
    line = _line(_prior_direction(val, priors), standardiser(val))
    return line if has_references else line | {"note": note}


@step
def _unknown_model(
    val: Array, priors: Array, known: Array, unknown: Array, *likeness: Array
) -> dict[str, Any]:
    """Balanced logistic regression, shrunk toward the prior direction and not toward 0.

    `likeness` is empty, or holds the likeness cues of the known and of the unknown rows.
    """
    scaling, prior = standardiser(val), _prior_direction(val, priors)
    if likeness:
        of_known, of_unknown = likeness
        mean, variance = of_known.mean(axis=0), of_known.var(axis=0)
        variance[0] = (variance[0] + of_unknown[:, 0].var()) / 2  # near 0 for most known rows
        scale = deviations(mean, variance)
        scaling = {"mean": np.r_[mean, scaling["mean"]], "scale": np.r_[scale, scaling["scale"]]}
        known, unknown = np.hstack([of_known, known]), np.hstack([of_unknown, unknown])
        prior = np.r_[_LIKENESS_PRIOR, prior]
    sizes = np.array([len(known), len(unknown)])
    weights = np.repeat(2 / (1 / sizes).sum() / sizes, sizes)
    inputs, targets = _design(np.vstack([known, unknown]), scaling), np.repeat([0.0, 1.0], sizes)
    penalty = _penalty(_UNKNOWN_PENALTY, known.shape[1])
    return _line(logistic_regression(inputs, targets, weights, prior, penalty), scaling)


@step
def _sample(directions: Array, what: str) -> dict[str, Any]:
    """Evenly through an order that the file's order cannot affect."""
    count = len(directions)
    if count <= MAX_KERNEL_ROWS:
        return {"rows": np.arange(count)}
    picks = np.linspace(0, count - 1, MAX_KERNEL_ROWS).round().astype(int)
    note = f"posterior's kernel uses {MAX_KERNEL_ROWS:,} of the {count:,} {what}."
    return {"rows": content_order(directions)[picks], "note": note}


@step
def _likeness(discriminant: Array, cosines: Array) -> Array:
    return np.column_stack([discriminant, -np.log(1.001 - cosines.astype(np.float64))])


@step
def _loo_cosines(fit: dict[str, Array], known_cosines: Array) -> Any:
    """A lone reference has nothing to be compared with, so it counts as no more alike than val."""
    return np.where(fit["on_unknown"] > -1, fit["on_unknown"], np.median(known_cosines))


def _with_likeness(val: Node) -> Node:
    """The log density ratio, when the cues include how much a row resembles the references."""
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
    line = _unknown_model(val, PRIORS, val[val_rows], REFERENCE_CUES[chosen], of_known, of_unknown)
    return _log_odds(terms.side_by_side(of_rows, CUES), "like_references", line)


@step
def _mixture(like_references: Array, generic: Array) -> Any:
    shares = np.log([1 - _UNLIKE_REFERENCES, _UNLIKE_REFERENCES])
    return np.logaddexp(like_references + shares[0], generic + shares[1])


@method("posterior", "joint", "uosr")
def posterior(unknown_share: Share = 0.5) -> Node:
    """1 - P(known) * P(correct | known), each a logistic model on cues from logits and features

    The probability that the answer is wrong, if `unknown_share` of the rows are unknown. It learns
    from labelled val rows, and from the references if there are any.
    """
    val = collect("val", CUES)
    wrong = _wrong_model(val, collect("val", CORRECT), PRIORS, cues.HAS_CLASS_GEOMETRY)
    plain = _log_odds(CUES, "like_references", _unknown_model(val, PRIORS, val, REFERENCE_CUES))
    generic = _log_odds(CUES, "unlike_references", _generic_model(val, PRIORS, whether(plain)))
    alike = _with_likeness(val)
    ratio = when(alike, _mixture(alike, generic), when(plain, _mixture(plain, generic), generic))
    return chance_of_either(terms.sigmoid(_log_odds(CUES, "wrong", wrong)), ratio, unknown_share)
