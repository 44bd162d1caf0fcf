"""Squared Mahalanobis distances to the classes, under one covariance for all."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, portable_step, step
from uosr_cli.numerics import covariance
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import Tensor
from uosr_cli.scorers.blocks import terms

NO_CLASS_MEAN = "no training rows, so no mean to measure a distance from."


@step
def tied_gaussians(moments: dict[str, Any], names: Array | None) -> dict[str, Any]:
    """Class Gaussians with one covariance. With `names`, a note lists the empty classes."""
    axes, empty = covariance.whitener(moments["covariance"]), moments["counts"] == 0
    centres = (moments["means"] - moments["mean"]) @ axes
    note = "" if names is None else terms.about_classes(names, empty, NO_CLASS_MEAN)
    return {"mean": moments["mean"], "axes": axes, "centres": centres, "empty": empty, "note": note}


def whitened(rows: Node, fit: Node) -> Node:
    return (rows - fit["mean"]) @ fit["axes"]


@portable_step
def to_centres(rows: Tensor, centres: Array, empty: Array) -> Tensor:
    distances = covariance.squared_distances(rows, centres)
    return (
        distances + np.where(empty, np.float32(np.inf), np.float32(0)) if empty.any() else distances
    )


def class_distances(rows: Node, fit: Node) -> Node:
    """[rows, classes] of squared Mahalanobis distances; infinite for a class with no rows."""
    return to_centres(whitened(rows, fit), fit["centres"], fit["empty"])
