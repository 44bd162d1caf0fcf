"""Methods made for misclassified and unknown rows together."""

import math
from typing import Any, Literal

import numpy as np

from uosr_cli.engine.graph import Node, collect, either, named, step, when
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.logistic import logistic_regression
from uosr_cli.numerics.neighbours import Largest
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import (
    BANK,
    kth_cosine,
    kth_train_cosine,
    largest,
    neighbour_count,
    of_bank_rows,
    search,
)
from uosr_cli.scorers.blocks.distances import class_distances, tied_gaussians
from uosr_cli.scorers.blocks.moments import class_moments, train_spread
from uosr_cli.scorers.blocks.references import REFERENCES, of_references
from uosr_cli.scorers.blocks.terms import CORRECT, FEATURES, UNIT
from uosr_cli.scorers.definition import Causes, Formula, method
from uosr_cli.scorers.families.logits import doctor, energy, entropy, margin
from uosr_cli.scorers.families.norms import l1_norm
from uosr_cli.scorers.families.subspace import residual_norm
from uosr_cli.scorers.parameters import Chance, Count, NonNegative


def sirc_penalty(score: Node, spread: Node) -> Node:
    """Near 0 until the score is 3 training deviations above the training mean."""
    return terms.softplus((score - spread["mean"]) / spread["std"] - 3)


@method("sirc", "joint", "Xia & Bouganis 2022")
def sirc(
    first: Literal["msp", "entropy", "doctor"] = "entropy",
    second: Literal["residual", "l1-norm", "knn", "all"] = "residual",
    dim: Count | None = None,
    k: Count = 10,
) -> Formula:
    """log first + softplus((second - mean - 3 std) / std), with mean and std from train

    SIRC raises a softmax score, `first`, for rows on which a feature score, `second`, is unusually
    high. `second=all` adds a term for each of the three feature scores, which is known as SIRC+.
    `dim` is passed to `residual`, and `k` to `knn`. For the mean and std of `knn`, a training row
    does not count as its own neighbour.
    """
    residual = residual_norm(dim, below_rank=True)
    beyond_itself = kth_cosine(BANK, neighbour_count(BANK, k + 1, name="k_with_itself"))
    seconds = {  # the score, and the same for a training row
        "residual": (residual.uncertainty, residual.uncertainty),
        "l1-norm": (l1_norm(), l1_norm()),
        "knn": (1 - kth_train_cosine(k), 1 - beyond_itself),
    }
    score = terms.log({"msp": terms.ERROR, "entropy": entropy(), "doctor": doctor()}[first])
    for name, (on_row, on_train) in seconds.items():
        if second in (name, "all"):
            score += sirc_penalty(on_row, named(f"{name}_spread", train_spread(on_train)))
    return Formula(score, shown=residual.shown if second in ("residual", "all") else {})


_ASSUMED_SHIFT = 2.0


@step
def _log_density_ratio(known: Array, unknown: Array | None) -> dict[str, Any]:
    """log g = slope * v + intercept."""
    mean, scale = known.mean(), known.std()
    if not scale > 0:
        raise Unavailable("its score is the same for every row of val. Give more varied rows.")
    # This line is exact for two unit normals that far apart. With references, it is the prior.
    line = np.array([_ASSUMED_SHIFT, -(_ASSUMED_SHIFT**2) / 2])
    note = (
        f"with no references, scod assumes that unknown rows score {_ASSUMED_SHIFT:g} standard "
        "deviations higher than val rows."
    )
    if unknown is not None:
        values = (np.r_[known, unknown] - mean) / scale
        targets = np.r_[np.zeros(len(known)), np.ones(len(unknown))]
        weights = np.where(targets, 1, len(unknown) / len(known))
        inputs = np.column_stack([values, np.ones(len(values))])
        line = logistic_regression(inputs, targets, weights, line, np.diag([1, 0.1]))
        note = ""
    return {"slope": line[0] / scale, "intercept": line[1] - line[0] * mean / scale, "note": note}


def chance_of_either(wrong: Node, log_density_ratio: Node, unknown_share: float) -> Formula:
    """Bayes' rule for P(unknown), then P(unknown or wrong) in a form that is exact near 0."""
    prior_odds = math.log(unknown_share / (1 - unknown_share)) if unknown_share else -math.inf
    unknown = terms.sigmoid(log_density_ratio + prior_odds)
    return Formula(unknown + wrong * (1 - unknown), causes=Causes(unknown, wrong))


@method("scod", "joint", "Narasimhan et al. 2024; Franc et al. 2024")
def scod(unknown_share: Chance = 0.5, second: Literal["knn", "energy"] | None = None) -> Formula:
    """(r + L g) / (1 + L g), with r = 1 - max p and L = unknown_share / (1 - unknown_share)

    An estimate of the probability that a row is unknown or misclassified. g = exp(slope * v +
    intercept) is the density ratio of unknown to known rows, fitted by a balanced logistic
    regression of val against the references. `second` chooses v: the log of `knn`, or `energy`. By
    default it is the first of these that the input allows. Without references, unknown rows are
    assumed to lie 2 standard deviations above the mean of val.
    """

    def log_distance(rows: Node) -> Node:
        cosine = kth_cosine(BANK, neighbour_count(BANK, 1), rows)
        return terms.log(terms.at_least(1 - cosine, 1e-6))

    def chosen(by_knn: Node, by_energy: Node) -> Node:
        if second is None:
            return when(log_distance(UNIT) + collect("val", UNIT), by_knn, by_energy)
        return by_knn if second == "knn" else by_energy

    value = chosen(log_distance(UNIT), energy())
    of_unknown = chosen(log_distance(REFERENCES), of_references(energy()))
    fit = named(
        "density_ratio", _log_density_ratio(collect("val", value), either(of_unknown, None))
    )
    ratio = fit["slope"] * value + fit["intercept"]
    shown = {name: fit[name] for name in ("slope", "intercept")}
    return chance_of_either(terms.ERROR, ratio, unknown_share)._replace(shown=shown)


_WRONG = step(np.logical_not)(CORRECT)


def _plus_margin(score: Node, weight: float) -> Node:
    return score + weight * margin() if weight else score


@method("delta-knn", "joint", "Heng & Soh 2026", k=(5, 25, 50))
def delta_knn(k: Count = 25, weight: NonNegative = 0) -> Node:
    """mean log(d^2 + 1e-6) over the k nearest correct training rows, minus that over wrong ones

    A row is uncertain if it is closer to misclassified training rows than to correct ones. d is the
    distance between unit features. `weight` times the score of `margin` is added.
    """

    def mean_log_distance(among: Node, name: str, what: str) -> Node:
        mask = named(f"{name}_rows", of_bank_rows(among))
        count = neighbour_count(mask, k, f"{what} training rows", f"{name}_k")
        cosines = largest(search(UNIT, BANK, Largest, count, None, mask), count)
        return terms.row_mean(terms.log(terms.at_least(2 - 2 * cosines, 0) + 1e-6))

    correct = mean_log_distance(CORRECT, "correct", "correctly classified")
    return _plus_margin(correct - mean_log_distance(_WRONG, "wrong", "misclassified"), weight)


@step
def _enough_rows(moments: dict[str, Any], what: str) -> dict[str, Any]:
    rows = moments["counts"].sum()
    width = len(moments["mean"])
    if rows < (needed := width + np.count_nonzero(moments["counts"])):
        raise Unavailable(
            f"train has {rows} {what} rows, and a covariance of {width} features needs {needed}. "
            "Use mahalanobis, or give held-out rows as `--train`."
        )
    return moments


@method("delta-mds", "joint", "Heng & Soh 2026")
def delta_mds(weight: NonNegative = 0) -> Node:
    """`mahalanobis` fitted on the correct training rows, minus that fitted on the wrong ones

    Both fits group the rows by their true label. `weight` times the score of `margin` is added.
    """

    def distance(among: Node, name: str, what: str) -> Node:
        fit = named(name, tied_gaussians(_enough_rows(class_moments(FEATURES, among), what), None))
        return terms.row_min(class_distances(FEATURES, fit))

    correct = distance(CORRECT, "correct", "correctly classified")
    return _plus_margin(correct - distance(_WRONG, "wrong", "misclassified"), weight)
