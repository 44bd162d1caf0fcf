"""Small heads trained on the frozen features."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from uosr_cli.engine.graph import Node, collect, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, blocks, sigmoid, unit_rows
from uosr_cli.numerics.covariance import standardiser
from uosr_cli.numerics.logistic import minimise
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.portable import pick
from uosr_cli.numerics.propagation import SURE, corrected, in_largest_component, propagate
from uosr_cli.numerics.resources import require_memory
from uosr_cli.numerics.softmax import Softmax, softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES, TRAIN_LABELS
from uosr_cli.scorers.blocks.terms import CLASS_COUNT, CORRECT, FEATURES, LABEL, SOFTMAX
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Positive

_GRAPH_NEIGHBOURS = 30
# From a head's outputs before the sigmoid to each row's loss and its derivative.
Loss: TypeAlias = Callable[[Array], tuple[Array, Array]]


@step
def _head_inputs(features: Array, softmax: Softmax) -> Array:
    """The features, and the softmax log-odds, which a linear head could not work out from them."""
    return np.column_stack([features, np.arcsinh(softmax.log_odds())])


@step
def _log_true_probability(softmax: Softmax, labels: Array) -> Array:
    return np.asarray(pick(softmax.shifted, labels) - np.log1p(softmax.rest))


@step
def _design(inputs: Array, correct: Array) -> dict[str, Any]:
    """Scale the inputs so that all the features together weigh as much as the log-odds."""
    if correct.all() or not correct.any():
        lacking = "errors" if correct.all() else "correct rows"
        raise Unavailable(f"val has no {lacking} for the head to learn from. Give more val rows.")
    fit = standardiser(inputs)
    fit["scale"][:-1] *= np.sqrt(inputs.shape[1] - 1)
    rows = np.column_stack([(inputs - fit["mean"]) / fit["scale"], np.ones(len(inputs))])
    return fit | {"rows": rows}


def _train(design: dict[str, Any], loss: Loss, decay: float) -> Array:
    rows = design["rows"]
    penalty = np.r_[np.full(rows.shape[1] - 1, decay), 0]

    def objective(weights: Array) -> tuple[float, Array]:
        losses, slopes = loss(rows @ weights)
        total = losses.sum() + penalty @ weights**2 / 2
        return total / len(rows), (slopes @ rows + penalty * weights) / len(rows)

    return minimise(objective, np.zeros(rows.shape[1]), tolerance=1e-10)


def _head(design: dict[str, Any], weights: Array) -> dict[str, Any]:
    weight = weights[:-1] / design["scale"]
    return {"weight": weight, "bias": weights[-1] - design["mean"] @ weight}


_INPUTS = _head_inputs(FEATURES, SOFTMAX)
_VAL_CORRECT = collect("val", CORRECT)
_VAL_LOG_TRUE = collect("val", _log_true_probability(SOFTMAX, LABEL))
_DESIGN = _design(collect("val", _INPUTS), _VAL_CORRECT)


def _doubt(head: Node) -> Node:
    head = named("head", head)
    return terms.sigmoid(-(_INPUTS @ head["weight"] + head["bias"]))


@step
def _fit_bce(design: dict[str, Any], correct: Array, decay: float) -> dict[str, Any]:
    def loss(outputs: Array) -> tuple[Array, Array]:
        return np.logaddexp(0, outputs) - correct * outputs, sigmoid(outputs) - correct

    return _head(design, _train(design, loss, decay))


@method("bce-head", "heads", "as in Cen et al. 2023")
def bce_head(decay: Positive = 1) -> Node:
    """1 - s, for a sigmoid head s trained on val by cross-entropy against "prediction correct"

    A small model that learns from val whether a prediction is correct. It is linear in the
    standardised features, divided by the square root of their number, and in asinh of the softmax
    log-odds. Training minimises the summed loss plus `decay` times half the squared weights.
    """
    return _doubt(_fit_bce(_DESIGN, _VAL_CORRECT, decay))


@step
def _fit_tcp(design: dict[str, Any], log_true: Array, decay: float) -> dict[str, Any]:
    def loss(outputs: Array) -> tuple[Array, Array]:
        s = sigmoid(outputs)
        gaps = s - np.exp(log_true)
        return gaps**2, 2 * gaps * s * (1 - s)

    return _head(design, _train(design, loss, decay))


@method("tcp-head", "heads", "Corbière et al. 2019")
def tcp_head(decay: Positive = 0.25) -> Node:
    """1 - s, for the head of `bce-head` trained by squared error against the true class's p

    The head learns to estimate the probability that the model gives to the true class (TCP).
    """
    return _doubt(_fit_tcp(_DESIGN, _VAL_LOG_TRUE, decay))


@step
def _fit_lc(design: dict[str, Any], log_true: Array, decay: float, budget: float) -> dict[str, Any]:
    """With no search for lambda: the budget sets the bias, and lambda is its multiplier."""
    from scipy.optimize import brentq

    def within_budget(outputs: Array) -> Array:
        def excess(shift: float) -> float:
            return float(np.logaddexp(0, -outputs - shift).mean() - budget)

        # Every row spends more than the budget at one end, and less at the other.
        ends = -outputs.max() - budget, -outputs.min() + max(-np.log(budget), 0) + 1
        return np.asarray(outputs + brentq(excess, *ends, xtol=1e-13))

    def slopes(outputs: Array) -> tuple[Array, float]:
        s = sigmoid(outputs)
        of_hints = s - sigmoid(outputs + log_true)
        price = of_hints.sum() / (1 - s).sum()
        return of_hints - price * (1 - s), price

    def loss(outputs: Array) -> tuple[Array, Array]:
        outputs = within_budget(outputs)
        return np.logaddexp(0, outputs) - np.logaddexp(0, outputs + log_true), slopes(outputs)[0]

    weights = _train(design, loss, decay)
    outputs = design["rows"] @ weights
    weights[-1] += within_budget(outputs)[0] - outputs[0]
    return _head(design, weights) | {"lambda": slopes(within_budget(outputs))[1]}


@method("lc-head", "heads", "DeVries & Taylor 2018")
def lc_head(budget: Positive = 0.3, decay: Positive = 0.25) -> Formula:
    """1 - s, for the head of `bce-head` trained on -log(s p_y + 1 - s) - lambda log s

    Learned confidence, where p_y is the probability of the true class. lambda is set so that the
    mean of -log s on val equals `budget`. The original method also trains the backbone.
    """
    head = _fit_lc(_DESIGN, _VAL_LOG_TRUE, decay, budget)
    return Formula(_doubt(head), shown={"lambda": head["lambda"]})


@step
def _fit_exposed(
    features: Array, labels: Array, outliers: Array, classes: int, weight: float, decay: float
) -> dict[str, Any]:
    size = 8 * (features.size + outliers.size)
    require_memory(2 * size, "retraining the last layer", "Use fewer training rows.")
    fit = standardiser(features)

    def designed(rows: Array) -> Array:
        return np.column_stack([(rows - fit["mean"]) / fit["scale"], np.ones(len(rows))])

    # Blocks of rows, their labels (None for outliers), and the weight of each row in the loss.
    parts: list[tuple[Array, Array | None, float]] = [
        *((designed(features[b]), labels[b], 1 / len(labels)) for b in blocks(len(labels), 4096)),
        *(
            (designed(outliers[b]), None, weight / len(outliers))
            for b in blocks(len(outliers), 4096)
        ),
    ]

    def objective(flat: Array) -> tuple[float, Array]:
        def of_part(part: tuple[Array, Array | None, float]) -> Array:
            rows, truth, share = part
            outputs = softmax(rows @ flat.reshape(-1, classes))
            slopes = outputs.probs()
            if truth is None:
                slopes -= 1 / classes
            else:
                slopes[np.arange(len(rows)), truth] -= 1
            aimed = outputs.shifted.mean(axis=1) if truth is None else pick(outputs.shifted, truth)
            return np.asarray(
                share * np.r_[(np.log1p(outputs.rest) - aimed).sum(), (rows.T @ slopes).ravel()]
            )

        sums = np.sum(list(parallel_map(of_part, parts, len(parts))), axis=0)
        return sums[0] + decay * flat @ flat / 2, sums[1:] + decay * flat

    layer = minimise(objective, np.zeros((features.shape[1] + 1) * classes)).reshape(-1, classes)
    scaled = layer[:-1] / fit["scale"][:, None]
    return {"weight": scaled, "bias": layer[-1] - fit["mean"] @ scaled}


@step
def _cleaned(features: Array, labels: Array, outliers: Array, classes: int) -> dict[str, Any]:
    """Clean the labels on the neighbour graph, where the outliers count as one more class."""
    rows, is_train = np.r_[features, outliers], np.arange(len(labels) + len(outliers)) < len(labels)
    first_labels = np.r_[labels, np.full(len(outliers), classes)]
    graph, shares, from_neighbours = propagate(unit_rows(rows), first_labels, _GRAPH_NEIGHBOURS)
    chosen = corrected(shares, first_labels)
    selected = is_train & (chosen < classes) & in_largest_component(graph, chosen)
    strays = is_train & ~selected & (from_neighbours[:, classes] > SURE)
    known = ~is_train & (from_neighbours[:, :classes].max(axis=1) > SURE)
    exposed = strays | (~is_train & ~known)
    if not exposed.any() or not selected.any():
        raise Unavailable(
            "the neighbour graph cannot tell the outliers from train. Use clean=false."
        )
    note = (
        f"oe-head: {strays.sum():,} training rows lie among the outliers and joined them, "
        f"{(is_train & ~selected & ~strays).sum():,} lie apart from their class and were dropped, "
        f"and {(selected & (chosen != first_labels)).sum():,} got another label; "
        f"{known.sum():,} outliers lie within a known class and were dropped."
    )
    return {
        "features": rows[selected],
        "labels": chosen[selected],
        "outliers": rows[exposed],
        "note": note,
    }


@method("oe-head", "heads", "Hendrycks et al. 2019", weight=(0.1, 0.5, 1))
def oe_head(weight: Positive = 0.5, decay: Positive = 0.001, clean: bool = False) -> Formula:
    """1 - max p of a last layer retrained with outlier exposure

    Training minimises the mean cross-entropy on train, plus `weight` times the cross-entropy of
    `outliers` against the uniform distribution, plus `decay` times half the squared weights on
    standardised features. `clean=true` is for noisy data. It first selects training rows by one
    round of NGC (Wu et al. 2021) on the graph of 30 nearest neighbours. A training row that is not
    selected joins the outliers if its neighbours are outliers. An outlier is dropped if its
    neighbours are of one known class.
    """
    rows = [TRAIN_FEATURES, TRAIN_LABELS, collect("outliers", FEATURES)]
    if clean:
        rows = [_cleaned(*rows, CLASS_COUNT)[part] for part in ("features", "labels", "outliers")]
    layer = _fit_exposed(*rows, CLASS_COUNT, weight, decay)
    layer = named("layer", layer)
    logits = FEATURES @ layer["weight"] + layer["bias"]
    retrained = terms.softmax_of(logits)
    return Formula(terms.error(retrained), terms.argmax(logits), retrained)
