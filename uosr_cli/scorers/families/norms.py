"""Methods that read the size and direction of a feature vector."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.covariance import squared_distances
from uosr_cli.numerics.portable import look_up, pick, row_dots, row_sums
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.last_layer import HEAD
from uosr_cli.scorers.blocks.moments import class_means, train_mean
from uosr_cli.scorers.blocks.terms import (
    CLASS_COUNT,
    CLASS_NAMES,
    CORRECT,
    FEATURES,
    PREDICTION,
    PROBS,
    UNMASKED_LOGITS,
)
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.parameters import NonNegative

_CENTRED = FEATURES - named("feature_mean", train_mean(FEATURES))
_DISTANCE_FROM_MEAN = terms.at_least(terms.norms(_CENTRED), 1e-12)


@method("l1-norm", "features", "Xia & Bouganis 2022")
def l1_norm() -> Node:
    """-|h|_1"""
    return -terms.l1_norms(FEATURES)


@method("gradnorm", "features", "Huang et al. 2021")
def gradnorm() -> Node:
    """-|h|_1 * |p - 1 / C|_1

    This is the norm of the last layer's gradient, which has a closed form.
    """
    return l1_norm() * terms.l1_norms(PROBS - named("uniform", CLASS_COUNT**-1.0))


@step
def _match_with_pattern(
    features: Array, predictions: Array, patterns: dict[str, Any], names: Array
) -> Any:
    predicted = np.bincount(predictions, minlength=len(names)) > 0
    remark = "no correctly classified training rows to make a pattern from. Add some to train."
    if problem := terms.about_classes(names, predicted & (patterns["counts"] == 0), remark):
        raise Unavailable(problem)
    return row_dots(features, patterns["means"][predictions])


@method("she", "features", "Zhang et al. 2023")
def she() -> Node:
    """-<h, m_c>, with m_c the mean of the correctly classified training rows of class c

    The simplified Hopfield energy.
    """
    patterns = named("patterns", class_means(FEATURES, CORRECT))
    return -_match_with_pattern(FEATURES, PREDICTION, patterns, CLASS_NAMES)


_TABLED_CLASSES = 4096


def _inverse_distances(rows: Array, centred: Array) -> Array:
    """1 / |w_j - w_k|, and 0 where two classes have no boundary between them."""
    squares = squared_distances(rows, centred)
    return np.where(squares > 1e-12 * row_dots(centred, centred).max(), squares**-0.5, 0)


@step
def _inverse_gaps(weight: Array) -> Any:
    """A table for all pairs of classes. With too many classes, each batch computes its own."""
    centred = weight - weight.mean(axis=0)
    return (
        _inverse_distances(centred, centred)
        if len(weight) <= _TABLED_CLASSES
        else {"weight": centred}
    )


@step
def _gaps_from(predictions: Array, gaps: Any) -> Array:
    if isinstance(gaps, dict):
        return _inverse_distances(gaps["weight"][predictions], gaps["weight"])
    return np.asarray(gaps[predictions])


@step
def _leads(values: Array, predictions: Array) -> Array:
    """How far the predicted class's value is above each class's."""
    return np.asarray(pick(values, predictions).astype(np.float64)[:, None] - values)


_GAPS = _gaps_from(PREDICTION, named("inverse_gaps", _inverse_gaps(HEAD["weight"])))
# The distance from h to the boundary between the predicted class and each class.
_TO_BOUNDARIES = _leads(UNMASKED_LOGITS, PREDICTION) * _GAPS


@step
def _mean_of_others(values: Array) -> Array:
    return np.asarray(row_sums(values) / (values.shape[1] - 1))


@method("fdbd", "features", "Liu & Qin 2024")
def fdbd() -> Node:
    """-(mean over k other than c of (z_c - z_k) / |w_c - w_k|) / |h - training mean|

    The mean distance from h to the decision boundaries of the predicted class, relative to its
    distance from the training mean. w_k is the row of W for class k.
    """
    return -_mean_of_others(_TO_BOUNDARIES) / _DISTANCE_FROM_MEAN


@step
def _mean_of_class_means(classes: dict[str, Any]) -> Array:
    return np.asarray(classes["means"][classes["counts"] > 0].mean(axis=0))


@step
def _largest_angle(distances: Array, along: Array, lengths: Array) -> Array:
    """The largest angle between a row and its projections on the boundaries, as a share of pi.

    `distances` are to the boundaries, and `along` is the row's component on each boundary's normal.
    These and the row's length give the angle, so no projection is formed.
    """
    squares = lengths[:, None] ** 2
    across = np.abs(distances) * np.sqrt(np.maximum(squares - along**2, 0))
    return np.asarray(np.arctan2(across, squares - distances * along).max(axis=1) / np.pi)


@method("ora", "features", "Demirel et al. 2025")
def ora() -> Node:
    """-max over k of the angle between h and its projection on the boundary of c and k, over pi

    The angles are measured from the mean of the class means in train. The authors take that mean
    from validation rows.
    """
    centred = FEATURES - named("centre", _mean_of_class_means(class_means(FEATURES)))
    along = _leads(centred @ step(np.transpose)(HEAD["weight"]), PREDICTION) * _GAPS
    return -_largest_angle(_TO_BOUNDARIES, along, terms.norms(centred))


@method("nci", "features", "Liu & Qin 2025", alpha=(0.0001, 0.001, 0.01, 0.1))
def nci(alpha: NonNegative = 0.0001) -> Node:
    """-<w_c, h - mean> / |h - mean| - alpha * |h|_1, with the mean from train

    A row is trusted if its centred features point along w_c, the row of W for the predicted class.
    """
    alignment = (
        terms.dots(step(look_up)(HEAD["weight"], PREDICTION), _CENTRED) / _DISTANCE_FROM_MEAN
    )
    return alpha * l1_norm() - alignment
