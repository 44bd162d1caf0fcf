"""Open-set classifiers built on support vector machines. They need features and labels only."""

from typing import Any

import numpy as np

from uosr_cli.data.priors import class_priors
from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import svm
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.weibull import fit_tail, hazard, shifted
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.classifying import SLOW, tail_state, training_set, unsaturated
from uosr_cli.scorers.blocks.machines import (
    binary_machines,
    kernel_gamma,
    machine_values,
    one_class_machines,
    rest_tails,
)
from uosr_cli.scorers.blocks.terms import FEATURES
from uosr_cli.scorers.definition import Formula, Rule, method
from uosr_cli.scorers.parameters import BOOLEANS, Chance, Count, Positive, Share


@step
def _inclusion_tails(train: dict[str, Any], fit: dict[str, Any], tail: float, shift: float) -> Any:
    tails = []
    for column, (group, machine) in enumerate(zip(members(train["labels"]), fit["machines"])):
        supports = int((machine.weights > 0).sum())
        size = int(tail * supports) if 3 < int(tail * supports) < len(group) else supports
        tails.append(fit_tail(fit["values"][group, column], size, -1, shift))
    return tail_state(tails, train["names"])


@step
def _one_class_tails(train: dict[str, Any], fit: dict[str, Any], tail: float, shift: float) -> Any:
    tails = []
    for values, machine in zip(fit["values"], fit["machines"]):
        size = int(tail * len(machine.support))
        tails.append(
            fit_tail(values, size if size < len(values) else len(machine.support), -1, shift)
        )
    return tail_state(tails, train["names"])


@step
def _least_surprise(surprise: Array, values: Array, tails: Array) -> Any:
    """The class of least -log P. Ties go to the smallest z, or if every P is 0 to the largest f."""
    least = surprise.min(axis=1, keepdims=True)
    among_tied = np.where(surprise == least, shifted(values, tails), np.inf).argmin(axis=1)
    return np.where(np.isfinite(least[:, 0]), among_tied, values.argmax(axis=1))


@step
def _complement(surprise: Array) -> Array:
    return unsaturated(-np.expm1(-surprise), np.log(surprise))


def _most_probable(train: Node, surprise: Node, values: Node, tails: Node, gamma: Node) -> Formula:
    best = train["classes"][_least_surprise(surprise, values, tails)]
    uncertainty = _complement(terms.row_min(surprise))
    return Formula(uncertainty, best, shown={"gamma": gamma}, rule=Rule.PROBABILITY)


@method("pi-svm", "classifiers", "Jain, Scheirer & Boult 2014", SLOW)
def pi_svm(
    C: Positive = 1,
    gamma: Positive | None = None,
    tail: Positive = 1.5,
    translation: Positive = 1,
    priors: str = "false",
    per_class: Count | None = None,
) -> Formula:
    """1 - max P, with P a Weibull probability of inclusion on each one-against-rest RBF SVM

    The Weibull is fitted on a class's lowest training scores, and takes `tail` times as many of
    them as the class has support vectors. By default `gamma` is 1 / (the number of features * their
    variance). `priors=true` multiplies P by the class's size relative to the largest class.
    `priors=FILE` reads those sizes from a table with the columns `label` and `prior`. `per_class`
    trains on a seeded sample of that many rows from each class.
    """
    train = training_set(per_class, "all")
    width = kernel_gamma(train, gamma)
    fit = binary_machines(train, C, width)
    values = machine_values(train, fit, width)
    tails = named("inclusion", _inclusion_tails(train, fit, tail, translation))["tails"]
    surprise = step(hazard)(values, tails)
    if (by_size := BOOLEANS.get(priors.lower())) is not False:
        shares = train["priors"] if by_size else step(class_priors)(priors, train["names"])
        surprise = surprise - named("log_priors", terms.log(shares))
    return _most_probable(train, surprise, values, tails, width)


@method("pi-osvm", "classifiers", "Jain, Scheirer & Boult 2014", SLOW)
def pi_osvm(
    gamma: Positive | None = None,
    nu: Share = 0.5,
    tail: Positive = 1.5,
    translation: Positive = 1,
    per_class: Count | None = None,
) -> Formula:
    """1 - max P, as in `pi-svm` but on a one-class SVM for each class"""
    train = training_set(per_class, "class")
    width = kernel_gamma(train, gamma)
    fit = one_class_machines(train, nu, width)
    values = machine_values(train, fit, width)
    tails = named("one_class", _one_class_tails(train, fit, tail, translation))["tails"]
    return _most_probable(train, step(hazard)(values, tails), values, tails, width)


@step
def _gated(inclusion: Array, rest: Array, one_class: Array, gate: float) -> Any:
    return np.where(one_class < -np.log(gate), inclusion - np.log(-np.expm1(-rest)), np.inf)


@method("w-svm", "classifiers", "Scheirer, Jain & Boult 2014", SLOW)
def w_svm(
    C: Positive = 1,
    gamma: Positive | None = None,
    nu: Share = 0.5,
    one_class_gamma: Positive | None = None,
    gate: Chance = 0.001,
    tail: Positive = 1.5,
    translation: Positive = 1,
    per_class: Count | None = None,
) -> Formula:
    """1 - max of P(inclusion) * P(not of the rest), over classes whose `pi-osvm` P exceeds `gate`

    The Weibull-calibrated SVM. It uses the same SVMs as `pi-svm`. By default `one_class_gamma`
    equals `gamma`.
    """
    train = training_set(per_class, "all")
    width = kernel_gamma(train, gamma)
    one_class_width = kernel_gamma(train, one_class_gamma or gamma)
    binary = binary_machines(train, C, width)
    one_class = one_class_machines(train, nu, one_class_width)
    values = machine_values(train, binary, width)
    tails = named("inclusion", _inclusion_tails(train, binary, tail, translation))["tails"]
    surprise = _gated(
        step(hazard)(values, tails),
        step(hazard)(values, named("rest", rest_tails(train, binary, tail, translation))["tails"]),
        step(hazard)(
            machine_values(train, one_class, one_class_width, "one_class_machines"),
            named("one_class", _one_class_tails(train, one_class, tail, translation))["tails"],
        ),
        gate,
    )
    return _most_probable(train, surprise, values, tails, width)


@step
def _bounded(train: dict[str, Any], fit: dict[str, Any], cost: float, gamma: float) -> Any:
    groups = members(train["labels"])
    machines = svm.with_negative_bias(fit["machines"], train["rows"], groups, cost, gamma)
    biases = np.array([machine.bias for machine in machines])
    note = terms.about_classes(
        train["names"],
        biases >= 0,
        "ssvm found no negative bias, so it may accept rows far from the data. Raise C.",
    )
    return {"machines": machines, "largest_bias": biases.max(), "note": note}


def _highest(train: Node, values: Node, **shown: Node) -> Formula:
    best = train["classes"][terms.argmax(values)]
    return Formula(-terms.row_max(values), best, shown=shown, rule=Rule.NEGATIVE)


@method("ssvm", "classifiers", "Mendes Júnior, Boult, Wainer & Rocha 2021", SLOW)
def ssvm(C: Positive = 1, gamma: Positive | None = None, per_class: Count | None = None) -> Formula:
    """-max f, over one-against-rest RBF SVMs that are retrained until each has a negative bias

    f is an SVM's score. Far from the data f tends to the bias, so with a negative bias the accepted
    region, where f > 0, is bounded.
    """
    train = training_set(per_class, "all")
    width = kernel_gamma(train, gamma)
    fit = _bounded(train, binary_machines(train, C, width), C, width)
    return _highest(
        train, machine_values(train, fit, width), gamma=width, largest_bias=fit["largest_bias"]
    )


_LEAST_WIDTH = 1e-4
_SLAB_CANDIDATES = 2000


def best_slab(positives: Array, negatives: Array) -> tuple[float, float]:
    """The pair of positive scores that minimises the open-space risk plus 2 / F1."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    if (extent := positives[-1] - positives[0]) < _LEAST_WIDTH:
        middle = (positives[0] + positives[-1]) / 2
        return middle - _LEAST_WIDTH / 2, middle + _LEAST_WIDTH / 2
    picks = np.linspace(0, len(positives) - 1, min(len(positives), _SLAB_CANDIDATES)).round()
    edges = np.unique(positives[picks.astype(int)])
    low, high = np.triu_indices(len(edges), 1)
    hits, strays = (
        scores.searchsorted(edges, "right")[high] - scores.searchsorted(edges)[low]
        for scores in (positives, negatives)
    )
    ratio = np.maximum(edges[high] - edges[low], _LEAST_WIDTH) / extent
    best = np.argmin(1 / ratio + (hits + strays + len(positives)) / hits)
    return edges[low[best]], edges[high[best]]


@step
def _slabs(train: dict[str, Any], cost: float, near: float, far: float) -> dict[str, Any]:
    groups = members(train["labels"])
    weights = svm.linear_against_rest(train["rows"], groups, cost)
    values = weights.T @ train["rows"].T

    def fit(column: int) -> tuple[float, float]:
        positives = values[column, groups[column]]
        low, high = best_slab(positives, np.delete(values[column], groups[column]))
        extent = max(np.ptp(positives), _LEAST_WIDTH)
        return low - near * extent / 2, high + far * extent / 2

    columns = list(range(len(groups)))
    slabs = np.array(list(parallel_map(fit, columns, len(columns), "Fitting one slab per class")))
    if (slabs[:, 0] >= slabs[:, 1]).any():
        raise Unavailable(
            "the pressures close a class's slab, so that it accepts no row. Raise near_pressure "
            "or far_pressure."
        )
    return {
        "mean": train["mean"],
        "low": slabs[:, 0],
        "high": slabs[:, 1],
        "weights": weights,
    }


@step
def _depth_in_slab(features: Array, slabs: dict[str, Any]) -> Any:
    values = (features - slabs["mean"]) @ slabs["weights"]
    low = slabs["low"]
    high = slabs["high"]
    return np.minimum(values - low, high - values) / (high - low)


@method("one-vs-set", "classifiers", "Scheirer, Rocha, Sapkota & Boult 2013", SLOW)
def one_vs_set(
    C: Positive = 1,
    near_pressure: float = 0,
    far_pressure: float = 0,
    per_class: Count | None = None,
) -> Formula:
    """-max of min(f - A, B - f) / (B - A), for a slab A <= f <= B on each class's linear SVM

    f is the SVM's score. An exhaustive search finds the slab that minimises the open-space risk
    plus the training error. A positive `near_pressure` or `far_pressure` moves that side of the
    slab outwards, by that share of half the range of the class's scores.
    """
    train = training_set(per_class, None)
    slabs = named("slabs", _slabs(train, C, near_pressure, far_pressure))
    return _highest(train, _depth_in_slab(FEATURES, slabs))
