"""The trainer of the heads that are not convex: Adam on seeded batches, in float32."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from uosr_cli.numerics.arrays import Array, members
from uosr_cli.numerics.blas import held_to

Weights: TypeAlias = dict[str, Array]
BATCH = 256
# A decorator for training loops: on a busy machine, threads would make small products crawl.
on_one_core = held_to(1)
_ROWS_IN_A_TURN = 4
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 10, 300, 5000


def step_count(rows: int) -> int:
    return min(max(_EPOCHS * rows // BATCH, _LEAST_STEPS), _MOST_STEPS)


def batches(rows: int, random: "np.random.Generator") -> Iterator[Array]:
    """Row numbers without end: every row comes once before any comes again."""
    while True:
        yield from np.array_split(random.permutation(rows), max(rows // BATCH, 1))


def class_aware_batches(labels: Array, random: "np.random.Generator") -> Iterator[Array]:
    """Row numbers without end, in which every class is as frequent, whatever its size.

    The classes take turns, in a new order each round, and each gives its next few rows.
    """

    def endlessly(items: Array) -> Iterator[int]:
        while True:
            yield from random.permutation(items).tolist()

    by_class = [endlessly(rows) for rows in members(labels)]
    turns = endlessly(np.arange(len(by_class)))
    rows = chain.from_iterable(islice(by_class[turn], _ROWS_IN_A_TURN) for turn in turns)
    while True:
        yield np.fromiter(rows, np.intp, BATCH)


def layer(name: str, inputs: int, outputs: int, random: "np.random.Generator") -> Weights:
    weight = random.uniform(-1, 1, (inputs, outputs)) / math.sqrt(inputs)
    return {name: weight.astype(np.float32), f"{name}_bias": np.zeros(outputs, np.float32)}


def linear(weights: Weights, name: str, rows: Array) -> Array:
    return np.asarray(rows @ weights[name] + weights[f"{name}_bias"])


def linear_gradient(name: str, rows: Array, slopes: Array) -> Weights:
    """`slopes` is the loss's derivative by each [row, output] of the layer."""
    return {name: rows.T @ slopes, f"{name}_bias": slopes.sum(axis=0)}


def probabilities(logits: Array) -> Array:
    values = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -60))
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def cross_entropy(logits: Array, labels: Array) -> tuple[float, Array]:
    """The mean loss, and its derivative by the logits."""
    slopes = probabilities(logits)
    places = np.arange(len(labels)), labels
    loss = -float(np.log(slopes[places]).mean())
    slopes[places] -= 1
    return loss, slopes / len(labels)


class Adam:
    """Changes `weights` in place. The rate falls along a cosine, to 0 after `steps`."""

    def __init__(
        self, weights: Weights, steps: int, rate: float, momentum: float = 0.9, decay: float = 5e-4
    ) -> None:
        self._weights = weights
        self._steps = steps
        self._done = 0
        self._rate, self._momentum, self._decay = rate, momentum, decay
        self._means = {name: np.zeros_like(values) for name, values in weights.items()}
        self._squares = {name: np.zeros_like(values) for name, values in weights.items()}

    def update(self, gradient: Weights) -> None:
        rate = self._rate * (1 + math.cos(math.pi * self._done / self._steps)) / 2
        self._done += 1
        rate *= math.sqrt(1 - 0.999**self._done) / (1 - self._momentum**self._done)
        for name, slopes in gradient.items():
            values, mean, square = self._weights[name], self._means[name], self._squares[name]
            decay = self._decay if values.ndim > 1 else 0.0  # biases do not decay
            slopes = slopes + decay * values
            mean += (1 - self._momentum) * (slopes - mean)
            square += 0.001 * (slopes * slopes - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
