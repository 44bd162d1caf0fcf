"""One machine per class, scored as plain arrays. scikit-learn trains the RBF ones."""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.covariance import inverse_root, scatter
from uosr_cli.numerics.logistic import minimise
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.portable import row_dots
from uosr_cli.numerics.resources import require_memory

_BLOCK_VALUES = 1 << 17
# Shares of C times the positive rows with which to push a bias below 0, tried in turn.
_BIAS_PRESSURES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.9)


class Machine(NamedTuple):
    support: Array  # row numbers
    weights: Array
    bias: float


def _factors(rows: Array, gamma: float) -> tuple[Array, Array]:
    """Two matrices whose product is -gamma |x - y|^2, so the kernel is a product and an exp."""
    lengths, ones = -gamma * row_dots(rows, rows), np.ones(len(rows))
    left = np.column_stack([2 * gamma * rows, lengths, ones])
    return left, np.column_stack([rows, ones, lengths])


def rbf_kernel(rows: Array, gamma: float, spare: int = 0) -> Array:
    """The RBF kernel matrix of the rows, padded with `spare` rows and columns of zeros."""
    count = len(rows)
    require_memory(
        8 * (count + spare) ** 2, f"a kernel of {count:,} rows", "Lower the parameter per_class."
    )
    kernel = np.zeros((count + spare,) * 2)
    left, right = _factors(rows, gamma)

    def fill(span: slice) -> None:
        block = kernel[span, :count]
        np.exp(np.matmul(left[span], right.T, out=block), out=block)

    spans = list(blocks(count, min(max(64, 4 * rows.shape[1]), 1024)))
    list(parallel_map(fill, spans, len(spans)))
    return kernel


def decision_values(rows: Array, machines: dict[str, Any]) -> Array:
    """[rows, classes], from one blocked product with the union of the support vectors."""
    left = _factors(rows - machines["mean"], machines["gamma"])[0]
    values = np.tile(machines["bias"], (len(rows), 1))
    for span in blocks(len(machines["support"]), max(128, _BLOCK_VALUES // len(rows))):
        kernel = left @ machines["support"][span].T
        values += np.exp(kernel, out=kernel) @ machines["weights"][span]
    return values


def _dense_weights(machines: list[Machine], count: int) -> Array:
    weights = np.zeros((count, len(machines)))
    for column, machine in enumerate(machines):
        weights[machine.support, column] = machine.weights
    return weights


def packed(machines: list[Machine], rows: Array, mean: Array, gamma: float) -> dict[str, Any]:
    """The state that `decision_values` reads. `rows` have had `mean` taken off."""
    weights = _dense_weights(machines, len(rows))
    used = weights.any(axis=1)
    return {
        "mean": mean,
        "gamma": gamma,
        "support": _factors(rows[used], gamma)[1],
        "weights": weights[used],
        "bias": np.array([machine.bias for machine in machines]),
    }


def _solve(model: Any, kernel: Array, *arguments: Any) -> Machine:
    from sklearn import config_context

    with config_context(assume_finite=True):  # or every class would scan the whole kernel
        model.fit(kernel, *arguments)
    return Machine(model.support_, model.dual_coef_[0], float(model.intercept_[0]))


def _each_class(train: Callable[[Array], Any], groups: list[Array], task: str) -> list[Any]:
    return list(parallel_map(train, groups, len(groups), task))


def _signs(group: Array, count: int) -> Array:
    signs = np.full(count, -1)
    signs[group] = 1
    return signs


def one_against_rest(
    rows: Array, groups: list[Array], cost: float, gamma: float
) -> tuple[list[Machine], Array]:
    """The machines, and their [rows, classes] values on the training rows."""
    from sklearn.svm import SVC

    kernel = rbf_kernel(rows, gamma)

    def train(group: Array) -> Machine:
        return _solve(SVC(C=cost, kernel="precomputed"), kernel, _signs(group, len(rows)))

    machines = _each_class(train, groups, "Training one SVM per class")
    values = _dense_weights(machines, len(rows)).T @ kernel
    return machines, values.T + [machine.bias for machine in machines]


def pairwise(
    rows: Array, groups: list[Array], cost: float, gamma: float
) -> list[tuple[Machine, Array]]:
    """For each pair of classes i < j, a machine that favours i, and its values on their rows."""
    from sklearn.svm import SVC

    pairs = list(combinations(groups, 2))
    require_memory(
        16 * len(pairs) * len(rows),
        f"{len(pairs):,} pairwise machines",
        "Lower the parameter per_class.",
    )

    def train(pair: tuple[Array, Array]) -> tuple[Machine, Array]:
        both = np.concatenate(pair)
        kernel = rbf_kernel(rows[both], gamma)
        signs = _signs(np.arange(len(pair[0])), len(both))
        support, weights, bias = _solve(SVC(C=cost, kernel="precomputed"), kernel, signs)
        return Machine(both[support], weights, bias), weights @ kernel[support] + bias

    return list(parallel_map(train, pairs, len(pairs), "Training one SVM per pair"))


def with_negative_bias(
    machines: list[Machine], rows: Array, groups: list[Array], cost: float, gamma: float
) -> list[Machine]:
    """Retrain the machines whose positive region is unbounded.

    A dummy negative row, whose kernel values are all 0, adds a multiple of the bias to the loss.
    """
    from sklearn.svm import SVC

    unbounded = [index for index, machine in enumerate(machines) if machine.bias >= 0]
    if not unbounded:
        return machines
    kernel = rbf_kernel(rows, gamma, spare=1)

    def train(group: Array) -> Machine:
        for pressure in _BIAS_PRESSURES:
            weights = np.r_[np.ones(len(rows)), pressure * len(group)]
            model = SVC(C=cost, kernel="precomputed")
            machine = _solve(model, kernel, _signs(group, len(kernel)), weights)
            if machine.bias < 0:
                break
        real = machine.support < len(rows)
        return Machine(machine.support[real], machine.weights[real], machine.bias)

    retrained = _each_class(train, [groups[i] for i in unbounded], "Bounding the SVMs")
    changes = dict(zip(unbounded, retrained))
    return [changes.get(index, machine) for index, machine in enumerate(machines)]


def linear_against_rest(rows: Array, groups: list[Array], cost: float) -> Array:
    """[features, classes] weights of the squared-hinge machines that `LinearSVC` fits one by one.

    Solved together, each step is one dense product, and whitening keeps the steps few.
    """
    design = np.column_stack([rows, np.ones(len(rows))])
    signs = np.column_stack([_signs(group, len(rows)) for group in groups])
    # About a tenth of the rows end up inside the margin, where the loss has curvature.
    change = inverse_root(np.eye(design.shape[1]) + cost / 5 * scatter(design))

    def objective(flat: Array) -> tuple[float, Array]:
        weights = change @ flat.reshape(-1, len(groups))
        slack = np.maximum(1 - signs * (design @ weights), 0)
        gradient = weights - 2 * cost * ((signs * slack).T @ design).T
        loss = np.vdot(weights, weights) / 2 + cost * np.vdot(slack, slack)
        return float(loss), (change.T @ gradient).ravel()

    solution = minimise(objective, np.zeros(design.shape[1] * len(groups)), tolerance=1e-9)
    return np.asarray(change @ solution.reshape(-1, len(groups)))[:-1]


def one_class(
    rows: Array, groups: list[Array], nu: float, gamma: float
) -> tuple[list[Machine], list[Array]]:
    """The machines, and each one's values on its own class's rows."""
    from sklearn.svm import OneClassSVM

    def train(group: Array) -> tuple[Machine, Array]:
        kernel = rbf_kernel(rows[group], gamma)
        support, weights, bias = _solve(OneClassSVM(nu=nu, kernel="precomputed"), kernel)
        return Machine(group[support], weights, bias), weights @ kernel[support] + bias

    trained = _each_class(train, groups, "Training one-class SVMs")
    return [machine for machine, _ in trained], [values for _, values in trained]
