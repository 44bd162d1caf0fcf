"""Methods that model each class as a Gaussian."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import covariance
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.numerics.portable import row_dots
from uosr_cli.numerics.resources import require_memory
from uosr_cli.numerics.softmax import softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES, TRAIN_LABELS
from uosr_cli.scorers.blocks.distances import (
    NO_CLASS_MEAN,
    class_distances,
    tied_gaussians,
    whitened,
)
from uosr_cli.scorers.blocks.moments import class_moments
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, FEATURES, UNIT
from uosr_cli.scorers.definition import method


@method("mahalanobis", "features", "Lee et al. 2018; Müller & Hein 2025", normalize=(False, True))
def mahalanobis(normalize: bool = False) -> Node:
    """min over classes of (h - mean_k)' inv(S) (h - mean_k), with S the within-class covariance

    The squared Mahalanobis distance to the nearest class mean. To keep S invertible, 1e-6 times its
    mean eigenvalue is added to its diagonal. `normalize=true` first scales h to length 1, which is
    known as Mahalanobis++.
    """
    rows = UNIT if normalize else FEATURES
    fit = named("gaussians", tied_gaussians(class_moments(rows), CLASS_NAMES))
    return terms.row_min(class_distances(rows, fit))


@step
def _single_gaussian(moments: dict[str, Any]) -> dict[str, Any]:
    """All the rows as one class: within-class plus between-class covariance."""
    offsets = moments["means"] - moments["mean"]
    shares = moments["counts"] / moments["counts"].sum()
    whole = moments["covariance"] + (offsets.T * shares) @ offsets
    return {"mean": moments["mean"], "axes": covariance.whitener(whole)}


@method("rmd", "features", "Ren et al. 2021", normalize=(False, True))
def rmd(normalize: bool = False) -> Node:
    """`mahalanobis` minus the squared distance to one Gaussian on all training rows

    The relative Mahalanobis distance.
    """
    rows = UNIT if normalize else FEATURES
    background = whitened(rows, named("background", _single_gaussian(class_moments(rows))))
    return mahalanobis(normalize) - terms.dots(background, background)


@step
def _class_gaussians(features: Array, labels: Array, names: Array) -> dict[str, Any]:
    width = features.shape[1]
    counts = np.bincount(labels, minlength=len(names))
    remark = f"too few training rows for a covariance of {width} features. Use mahalanobis."
    if problem := terms.about_classes(names, (counts > 0) & (counts <= width), remark):
        raise Unavailable(problem)
    groups = members(labels)
    require_memory(8 * len(groups) * width**2, "a covariance per class", "Use mahalanobis.")
    means, axes = np.empty((len(groups), width)), np.empty((len(groups), width, width))
    for index, rows in enumerate(groups):
        means[index] = features[rows].mean(axis=0, dtype=np.float64)
        matrix = covariance.scatter(features[rows] - means[index]) / len(rows)
        # The second term only keeps huge singular covariances positive through rounding.
        ridge = max(covariance.RIDGE, 1e-13 * np.trace(matrix))
        axes[index] = covariance.inverse_root(matrix + ridge * np.eye(width))
    offsets = np.log(counts[counts > 0] / len(labels)) - width / 2 * np.log(2 * np.pi)
    offsets += np.log(np.diagonal(axes, axis1=1, axis2=2)).sum(axis=1)
    note = terms.about_classes(names, counts == 0, NO_CLASS_MEAN)
    return {"means": means, "axes": axes, "offsets": offsets, "note": note}


@step
def _log_density(features: Array, fit: dict[str, Any]) -> Any:
    projections = ((features - mean) @ axes for mean, axes in zip(fit["means"], fit["axes"]))
    distances = np.stack([row_dots(rows, rows) for rows in projections], axis=1)
    return softmax(fit["offsets"] - distances / 2).log_sum_exp()


@method("gmm", "features", "as in pytorch-ood")
def gmm() -> Node:
    """-log sum over classes of share_k * N(h; mean_k, S_k + 1e-6 I)

    A mixture with one Gaussian for each class, each with its own covariance S_k. Every class needs
    more training rows than there are features, and the method does best with far more.
    """
    fit = named("gaussians", _class_gaussians(TRAIN_FEATURES, TRAIN_LABELS, CLASS_NAMES))
    return -_log_density(FEATURES, fit)
