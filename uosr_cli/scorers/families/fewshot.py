"""Methods that use a few labelled examples of the unknown classes."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, portable_step, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import covariance
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import Tensor, namespace
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.moments import spread, train_moments
from uosr_cli.scorers.blocks.references import REFERENCES, few_shot_terms
from uosr_cli.scorers.blocks.terms import UNIT
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.families.joint import sirc_penalty
from uosr_cli.scorers.parameters import Count, Default, Positive

PAPER = "Cen et al. 2023"
K = Default(5)
_BELOW_ANY_LOG = -750.0


@method("fs-knn", "few-shot", PAPER, k=(1, 3, 5, 10))
def fs_knn(k: Count = K) -> Node:
    """u1 = 1 - the k-th largest cosine to train + the k-th largest cosine to the references

    Few-shot KNN. A row is uncertain if it is far from the training rows, or close to the
    references, which are examples of unknown classes. If there are fewer references than the
    default k, their number is used in the second term.
    """
    return few_shot_terms(k).u1


@step
def _gate_level(u1_of_references: Array, beta: float) -> Any:
    return u1_of_references.mean(dtype=np.float64) - beta * u1_of_references.std(dtype=np.float64)


@method("fs-knns", "few-shot", PAPER, beta=(0, 0.5, 1, 1.5), k=(1, 5))
def fs_knns(k: Count = K, alpha: Positive = 50, beta: float = 1) -> Formula:
    """u0 + u1 * sigmoid(alpha * (u1 - lambda)), with u0 from `msp` and u1 from `fs-knn`

    The main few-shot method of the paper. It adds the neighbour score to the softmax score only
    where the neighbour score is high. lambda is the mean minus `beta` standard deviations of u1
    over the references, where each reference counts as its own nearest neighbour.
    """
    u0, u1, u1_of_references, _ = few_shot_terms(k)
    level = named("lambda", _gate_level(u1_of_references, beta))
    fused = u0 + u1 * terms.sigmoid(alpha * (u1 - level))
    return Formula(fused, shown={"lambda": level}, parts={"u0": u0, "u1": u1})


@method("fs-knn-sum", "few-shot", PAPER, k=(1, 3, 5, 10))
def fs_knn_sum(k: Count = K) -> Node:
    """u0 + u1, with u0 from `msp` and u1 from `fs-knn`"""
    u0, u1, *_ = few_shot_terms(k)
    return u0 + u1


@method("fs-knn-product", "few-shot", PAPER, k=(1, 3, 5, 10))
def fs_knn_product(k: Count = K) -> Node:
    """u0 * u1, with u0 from `msp` and u1 from `fs-knn`"""
    u0, u1, *_ = few_shot_terms(k)
    return u0 * u1


@portable_step
def _log_plus(u0: Tensor, penalty: Tensor) -> Tensor:
    """log u0 + penalty. A stored or min-max scaled u0 can be 0, and such rows tie for lowest."""
    xp = namespace(u0)
    return xp.where(u0 > 0, xp.log(u0) + penalty, _BELOW_ANY_LOG)


@method("fs-sirc", "few-shot", PAPER, k=(1, 3, 5, 10))
def fs_sirc(k: Count = K) -> Node:
    """log u0 + softplus((u1 - mean - 3 std) / std)

    It combines u0 from `msp` and u1 from `fs-knn` in the way that `sirc` does. The mean and std are
    those of the training rows' k-th largest cosine to the references.
    """
    u0, u1, _, u1_of_train = few_shot_terms(k)
    return _log_plus(u0, sirc_penalty(u1, named("u1_spread", spread(u1_of_train))))


@step
def _train_gaussian(moments: dict[str, Any]) -> dict[str, Any]:
    mean, matrix = moments["mean"], moments["covariance"]
    shrinkage = covariance.ledoit_wolf(matrix, moments["fourth"], moments["count"], len(mean))
    return covariance.full_gaussian(mean, matrix, shrinkage)


@step
def _reference_gaussian(rows: Array) -> dict[str, Any]:
    if len(rows) < 3:  # two points have a Ledoit-Wolf shrinkage of 0, and so no density
        raise Unavailable(
            f"a covariance needs 3 references, and there are {len(rows)}. Add references, or use "
            "more shots."
        )
    return covariance.shrunk_gaussian(rows)


@method("ssd", "few-shot", "Sehwag et al. 2021")
def ssd() -> Node:
    """Squared Mahalanobis distance of unit h to train, minus that to the references

    The training rows and the references are each modelled as one Gaussian, with a Ledoit-Wolf
    covariance.
    """
    distances = step(covariance.gaussian_distances)
    known = distances(UNIT, named("train_gaussian", _train_gaussian(train_moments(UNIT))))
    return known - distances(UNIT, named("reference_gaussian", _reference_gaussian(REFERENCES)))
