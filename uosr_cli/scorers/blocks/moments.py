"""Means and covariances of the training rows, in two streaming passes for accuracy."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, collect, step, total
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, group_sums
from uosr_cli.numerics.covariance import covariance_root, scatter
from uosr_cli.numerics.portable import row_dots
from uosr_cli.scorers.blocks.terms import CLASS_COUNT, LABEL

# A method that reads its class means through this slot can learn more classes without refitting.
CLASS_MEANS_SLOT = "class means"


@step
def _sums(rows: Array) -> dict[str, Any]:
    return {"count": len(rows), "sum": rows.sum(axis=0, dtype=np.float64)}


def train_mean(rows: Node) -> Node:
    sums = total("train", _sums(rows))
    return sums["sum"] / sums["count"]


@step
def _squares(rows: Array, mean: Array, all_rows: int) -> dict[str, Any]:
    centred = rows - mean
    sums = {"count": len(rows), "fourth": np.sum(row_dots(centred, centred) ** 2)}
    return sums | ({"batches": [rows]} if all_rows < len(mean) else {"scatter": scatter(centred)})


@step
def _moments(mean: Array, squares: dict[str, Any]) -> dict[str, Any]:
    count = squares["count"]
    moments = {"count": count, "mean": mean, "fourth": squares["fourth"] / count}
    if "batches" in squares:
        return moments | {"batches": squares["batches"]}
    return moments | {"covariance": squares["scatter"] / count}


def compact_moments(rows: Node) -> Node:
    """Like `train_moments`, but with fewer rows than features, `batches` replaces `covariance`."""
    mean, count = train_mean(rows), total("train", _sums(rows))["count"]
    return _moments(mean, total("train", _squares(rows, mean, count)))


@step
def _with_covariance(moments: dict[str, Any]) -> dict[str, Any]:
    return (
        moments | {"covariance": scatter(covariance_root(moments))}
        if "batches" in moments
        else moments
    )


def train_moments(rows: Node) -> Node:
    """`count`, `mean`, `covariance`, and `fourth`: the mean of |x - mean|^4."""
    return _with_covariance(compact_moments(rows))


@step
def _class_sums(rows: Array, labels: Array, classes: int, keep: Array | None) -> dict[str, Any]:
    if keep is not None:
        rows, labels = rows[keep], labels[keep]
    return {
        "counts": np.bincount(labels, minlength=classes),
        "sums": group_sums(rows, labels, classes),
    }


@step
def _class_means(sums: dict[str, Any]) -> dict[str, Any]:
    return {
        "counts": sums["counts"],
        "means": sums["sums"] / np.maximum(sums["counts"], 1)[:, None],
    }


def class_means(rows: Node, keep: Node | None = None) -> Node:
    """`counts` and `means` of each class, over the rows that `keep` allows. Empty means are 0."""
    return _class_means(total("train", _class_sums(rows, LABEL, CLASS_COUNT, keep)))


@step
def _within_scatter(rows: Array, labels: Array, means: Array, keep: Array | None) -> Array:
    if keep is not None:
        rows, labels = rows[keep], labels[keep]
    return scatter(rows - means[labels])


@step
def _class_moments(classes: dict[str, Any], within: Array) -> dict[str, Any]:
    counts = classes["counts"]
    count = max(counts.sum(), 1)
    return classes | {"mean": counts @ classes["means"] / count, "covariance": within / count}


def class_moments(rows: Node, keep: Node | None = None) -> Node:
    """`class_means`, with the overall `mean` and the pooled within-class `covariance`."""
    classes = class_means(rows, keep)
    return _class_moments(
        classes, total("train", _within_scatter(rows, LABEL, classes["means"], keep))
    )


@step
def spread(values: Array) -> dict[str, Any]:
    mean, deviation = values.mean(dtype=np.float64), values.std(dtype=np.float64)
    if not deviation > 1e-7 * abs(mean):
        raise Unavailable(
            "its second score is the same for every training row, so it has no scale. "
            "Choose another score, or give more varied rows."
        )
    return {"mean": mean, "std": deviation}


def train_spread(score: Node) -> Node:
    return spread(collect("train", score))
