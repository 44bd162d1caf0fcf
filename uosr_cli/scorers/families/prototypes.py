"""Open-set classifiers that go by distance: to the nearest row, or to the nearest class mean."""

from typing import Any, Literal, TypeAlias

import numpy as np

from uosr_cli.engine.graph import named, slot, step
from uosr_cli.numerics import covariance
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.softmax import softmax
from uosr_cli.scorers.blocks import bank, terms
from uosr_cli.scorers.blocks.classifying import training_set
from uosr_cli.scorers.blocks.distances import class_distances
from uosr_cli.scorers.blocks.moments import CLASS_MEANS_SLOT, class_means, class_moments
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, FEATURES, SEED
from uosr_cli.scorers.definition import Formula, Rule, method
from uosr_cli.scorers.parameters import Count

Metric: TypeAlias = Literal["whitened", "identity", "learned"]
_STEPS, _BATCH, _STEP_SIZE = 1000, 100, 0.001


@method("nn-cap", "classifiers", "Scheirer, Jain & Boult 2014")
def nn_cap() -> Formula:
    """The Euclidean distance to the nearest training row, whose class is the prediction"""
    nearest = terms.argmax(bank.CLASS_CLOSENESS)
    return Formula(bank.distance_to_class(nearest), nearest)


@step
def _feature_scale(moments: dict[str, Any]) -> Array:
    shares = moments["counts"] / moments["counts"].sum()
    between = shares @ (moments["means"] - moments["mean"]) ** 2
    return covariance.deviations(moments["mean"], np.diag(moments["covariance"]) + between)


@step
def _whitening(moments: dict[str, Any], scale: Array) -> Array:
    within = moments["covariance"] / np.outer(scale, scale)
    if not np.trace(within) > 0:  # one row per class: there is nothing to whiten by
        return np.eye(len(scale))
    return covariance.whitener(within, covariance.oracle_shrinkage(within, moments["counts"].sum()))


@step
def _learned(train: dict[str, Any], means: Array, scale: Array, dim: int, seed: int) -> Array:
    """SGD on the cross-entropy of softmax(-d^2), with the means fixed."""
    rows = train["rows"] / scale
    centres = (means[train["classes"]] - train["mean"]) / scale
    labels = train["classes"].searchsorted(train["labels"])
    random = np.random.default_rng(seed)
    axes = random.normal(0, 0.1, (len(scale), dim))
    for batch in random.integers(len(rows), size=(_STEPS, _BATCH)):
        points, anchors = rows[batch] @ axes, centres @ axes
        pull = -softmax(-covariance.squared_distances(points, anchors)).probs()
        pull[np.arange(_BATCH), labels[batch]] += 1  # the loss's slope in each squared distance
        on_anchors = pull.sum(axis=0)[:, None] * anchors - pull.T @ points
        change = (
            (centres.T @ on_anchors - rows[batch].T @ (pull @ anchors)) * 2 * _STEP_SIZE / _BATCH
        )
        # Thousands of features would make the authors' step diverge.
        axes -= change / max(1, 10 * np.linalg.norm(change) / np.linalg.norm(axes))
    return axes


@step
def _prototypes(classes: dict[str, Any], mean: Array, axes: Array) -> dict[str, Any]:
    return {
        "mean": mean,
        "axes": axes,
        "centres": (classes["means"] - mean) @ axes,
        "empty": classes["counts"] == 0,
    }


@step
def _noting_empty(classes: dict[str, Any], names: Array) -> dict[str, Any]:
    remark = "no training rows, so never predicted."
    return classes | {"note": terms.about_classes(names, classes["counts"] == 0, remark)}


def _nearest_mean(metric: Metric, dim: int) -> Formula:
    moments = class_moments(FEATURES)
    scale = _feature_scale(moments)
    axes = step(np.diag)(scale**-1.0)
    if metric == "whitened":
        axes @= _whitening(moments, scale)
    elif metric == "learned":
        axes @= _learned(training_set(None, None), moments["means"], scale, dim, SEED)
    classes = slot(CLASS_MEANS_SLOT, _noting_empty(class_means(FEATURES), CLASS_NAMES))
    fit = named("prototypes", _prototypes(classes, moments["mean"], axes))
    squares = class_distances(FEATURES, fit)
    return Formula(terms.row_min(squares) ** 0.5, terms.argmax(-squares))


@method("ncm", "classifiers", "Mensink et al. 2013")
def ncm(metric: Metric = "whitened", dim: Count = 512) -> Formula:
    """The distance to the nearest class mean, whose class is the prediction

    The nearest class mean classifier. The features are standardised first. `metric=whitened` then
    whitens them by the shrunk within-class covariance, `identity` leaves them as they are, and
    `learned` projects them on `dim` learned axes. In `openness`, `openworld` and `adapt`, it never
    rejects a row.
    """
    return _nearest_mean(metric, dim)._replace(rule=Rule.NEVER)


@method("nno", "classifiers", "Bendale & Boult 2015")
def nno(metric: Metric = "whitened", dim: Count = 512) -> Formula:
    """The distance to the nearest class mean, as in `ncm`

    The nearest non-outlier classifier. In `openness`, `openworld` and `adapt`, it rejects a row
    beyond a radius that all classes share.
    """
    return _nearest_mean(metric, dim)
