"""Closed-set classifiers with a threshold on their probability: the open-set baselines."""

from itertools import combinations
from typing import Any, Literal

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.numerics import svm
from uosr_cli.numerics.arrays import Array, blocks, members, sigmoid
from uosr_cli.numerics.logistic import logistic_regression
from uosr_cli.numerics.weibull import hazard
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.classifying import SLOW, training_set, unsaturated
from uosr_cli.scorers.blocks.machines import (
    binary_machines,
    kernel_gamma,
    machine_values,
    rest_tails,
)
from uosr_cli.scorers.blocks.terms import FEATURES
from uosr_cli.scorers.definition import Formula, Rule, method
from uosr_cli.scorers.parameters import Count, Positive

_SATURATED = 20.0  # the hazard at which a probability is within 2e-9 of 1


def _platt(values: Array, positive: Array) -> Array:
    """The slope and intercept of a sigmoid, fitted to Platt's smoothed targets."""
    ones, zeros = positive.sum(), (~positive).sum()
    targets = np.where(positive, (ones + 1) / (ones + 2), 1 / (zeros + 2))
    inputs = np.column_stack([values, np.ones(len(values))])
    return logistic_regression(inputs, targets, np.ones(len(values)), np.zeros(2), 1e-9 * np.eye(2))


@step
def _sigmoids(train: dict[str, Any], fit: dict[str, Any]) -> Array:
    sides = (train["labels"] == label for label in train["classes"])
    return np.column_stack(list(map(_platt, fit["values"].T, sides)))


@step
def _pairwise(train: dict[str, Any], cost: float, gamma: float) -> dict[str, Any]:
    groups = members(train["labels"])
    machines, values = zip(*svm.pairwise(train["rows"], groups, cost, gamma))
    sides = (np.arange(len(a) + len(b)) < len(a) for a, b in combinations(groups, 2))
    return {
        "machines": list(machines),
        "sigmoids": np.column_stack(list(map(_platt, values, sides))),
    }


@step
def _coupled(log_odds: Array, classes: Array) -> Array:
    """[rows, classes] from [rows, pairs], by the second method of Wu, Lin and Weng, 2004."""
    count = len(classes)
    first, second = np.triu_indices(count, 1)
    chances = np.empty((len(log_odds), count))
    diagonal = np.arange(count)
    for span in blocks(len(log_odds), max(1, (1 << 20) // count**2)):
        wins = np.zeros((span.stop - span.start, count, count))
        wins[:, first, second] = sigmoid(log_odds[span]).clip(1e-7, 1 - 1e-7)
        wins[:, second, first] = 1 - wins[:, first, second]
        system = -wins * wins.transpose(0, 2, 1)
        system[:, diagonal, diagonal] = (wins**2).sum(axis=1)
        # Adding ones folds in the constraint that the probabilities sum to 1.
        chances[span] = np.linalg.solve(system + 1, np.ones((len(wins), count, 1)))[..., 0]
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _thresholded(train: Node, uncertainty: Node, merits: Node, **shown: Node) -> Formula:
    return Formula(
        uncertainty, train["classes"][terms.argmax(merits)], shown=shown, rule=Rule.PROBABILITY
    )


@method("platt-svm", "classifiers", "Platt 1999; Wu, Lin & Weng 2004", SLOW)
def platt_svm(
    C: Positive = 1,
    gamma: Positive | None = None,
    pairwise: bool = False,
    per_class: Count | None = None,
) -> Formula:
    """1 - max P, with P a sigmoid of each one-against-rest RBF SVM's score

    It uses the same SVMs as `pi-svm`. `pairwise=true` trains one for each pair of classes instead,
    and couples their probabilities. The sigmoids are fitted on the training scores, whereas LIBSVM
    uses cross-validation.
    """
    train = training_set(per_class, "all")
    width = kernel_gamma(train, gamma)
    fit = (_pairwise if pairwise else binary_machines)(train, C, width)
    line = named("sigmoids", fit["sigmoids"] if pairwise else _sigmoids(train, fit))
    log_odds = machine_values(train, fit, width) * line[0] + line[1]
    if pairwise:
        chances = _coupled(log_odds, train["classes"])
        return _thresholded(train, 1 - terms.row_max(chances), chances, gamma=width)
    return _thresholded(train, terms.sigmoid(-terms.row_max(log_odds)), log_odds, gamma=width)


@step
def _of_the_rest(hazards: Array, merits: Array) -> Array:
    """The probability of belonging to the other classes. `merits` order the rows at 0 and at 1."""
    return unsaturated(np.exp(-hazards), -merits)


@step
def _ties_by_value(hazards: Array, values: Array) -> Any:
    return np.where(hazards == hazards.max(axis=1, keepdims=True), values, -np.inf)


@method("mas", "classifiers", "Scheirer, Kumar, Belhumeur & Boult 2012", SLOW)
def mas(
    C: Positive = 1,
    gamma: Positive | None = None,
    tail: Positive = 1.5,
    translation: Positive = 1,
    per_class: Count | None = None,
    ties: Literal["score", "hazard"] = "score",
) -> Formula:
    """1 - max P, with P a Weibull probability of lying beyond the other classes' highest scores

    Multi-attribute spaces. It uses the same SVMs as `pi-svm`, and P is what `w-svm` calls P(not of
    the rest). P often reaches 1, and such ties are broken by the SVM's score. `ties=hazard` breaks
    them by the Weibull's hazard, which may do no better than chance.
    """
    train = training_set(per_class, "all")
    width = kernel_gamma(train, gamma)
    fit = binary_machines(train, C, width)
    values = machine_values(train, fit, width)
    hazards = step(hazard)(
        values, named("rest", rest_tails(train, fit, tail, translation))["tails"]
    )
    if ties == "score":
        hazards = terms.at_most(hazards, _SATURATED)
    largest = terms.row_max(hazards)
    merits = _ties_by_value(hazards, values)
    order = terms.row_max(merits) if ties == "score" else terms.log(largest)
    return _thresholded(train, _of_the_rest(largest, order), merits, gamma=width)


@step
def _fit_logistic(train: dict[str, Any], cost: float) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression

    # Weighing every row by C is the same as passing C, which scikit-learn is renaming.
    costs = np.full(len(train["labels"]), cost)
    model = LogisticRegression(max_iter=5000).fit(train["rows"], train["labels"], costs)
    weight, bias = model.coef_.T, model.intercept_ - model.coef_ @ train["mean"]
    if len(bias) == 1:  # two classes come as one logit
        weight, bias = np.column_stack([0 * weight, weight]), np.r_[0, bias]
    return {"weight": weight, "bias": bias}


@method(
    "logistic",
    "classifiers",
    "as in Jain, Scheirer & Boult 2014",
    "it is a baseline that retrains the classifier",
)
def logistic(C: Positive = 1, per_class: Count | None = None) -> Formula:
    """1 - max p of scikit-learn's multinomial logistic regression on the features"""
    train = training_set(per_class, None)
    fit = named("layer", _fit_logistic(train, C))
    logits = FEATURES @ fit["weight"] + fit["bias"]
    return _thresholded(train, terms.error(terms.softmax_of(logits)), logits)
