"""Small convex fits: logistic regression with a prior, and a smooth minimiser."""

from collections.abc import Callable

import numpy as np

from uosr_cli.numerics.arrays import Array, sigmoid


def logistic_regression(
    inputs: Array, targets: Array, weights: Array, prior: Array, penalty: Array
) -> Array:
    """Coefficients that minimise the weighted log loss plus (w - prior)' penalty (w - prior) / 2.

    `inputs` must bring their own constant column. Newton's method, halving any step that fails.
    """

    def loss(coefficients: Array) -> float:
        margins, gap = inputs @ coefficients, coefficients - prior
        return float(
            weights @ (np.logaddexp(0, margins) - targets * margins) + gap @ penalty @ gap / 2
        )

    coefficients, current = prior.astype(np.float64), loss(prior)
    for _ in range(100):
        chances = sigmoid(inputs @ coefficients)
        gradient = inputs.T @ (weights * (chances - targets)) + penalty @ (coefficients - prior)
        curvature = (inputs.T * (weights * chances * (1 - chances))) @ inputs + penalty
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-12 * (1 + current):
            break
        while not (lowered := loss(coefficients - step)) <= current and np.abs(step).max() > 1e-12:
            step /= 2
        coefficients, current = coefficients - step, lowered
    return coefficients


def minimise(
    loss_and_gradient: Callable[[Array], tuple[float, Array]],
    start: Array,
    tolerance: float = 1e-12,
) -> Array:
    from scipy.optimize import minimize

    options = {"maxiter": 500, "ftol": tolerance, "gtol": 1e-6}
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(result.x)
