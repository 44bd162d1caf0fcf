"""OpenGAN's discriminator, on frozen features."""

from typing import Annotated, Any

import numpy as np

from uosr_cli.engine.graph import collect, either, named, step
from uosr_cli.metrics.ranking import INC, OOD, rank, ranking_metrics
from uosr_cli.numerics.arrays import Array, content_order, sigmoid
from uosr_cli.numerics.training import (
    BATCH,
    Adam,
    Weights,
    batches,
    layer,
    linear,
    linear_gradient,
    on_one_core,
    step_count,
)
from uosr_cli.scorers.blocks.frozen import SCALED, TRAINING
from uosr_cli.scorers.blocks.references import of_references
from uosr_cli.scorers.blocks.terms import SEED
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Between, Positive

_NOISE = 64
_LEAK = 0.2
_RATE = 0.002
_CHECKPOINTS = 20
_HELD_OUT = 10  # every tenth row is held out, to choose among the checkpoints


def network(weights: Weights, rows: Array) -> tuple[Array, Array]:
    """The outputs of two layers, and the leaky ReLU between them."""
    hidden = linear(weights, "hidden", rows)
    hidden = np.maximum(hidden, _LEAK * hidden)
    return linear(weights, "out", hidden), hidden


def _backward(weights: Weights, rows: Array, hidden: Array, slopes: Array) -> tuple[Weights, Array]:
    """The gradient, and the derivative by the first layer's outputs."""
    inner = slopes @ weights["out"].T
    inner *= np.maximum(hidden > 0, inner.dtype.type(_LEAK))
    return linear_gradient("out", hidden, slopes) | linear_gradient("hidden", rows, inner), inner


def discriminator_loss(weights: Weights, rows: Array, shares: Array) -> tuple[float, Weights]:
    """A row's share of the logistic loss is positive if it is known, and otherwise negative."""
    outputs, hidden = network(weights, rows)
    shares = shares[:, None]
    margins = np.sign(shares) * outputs
    loss = float((np.abs(shares) * np.logaddexp(0, -margins)).sum())
    return loss, _backward(weights, rows, hidden, -shares * sigmoid(-margins))[0]


def generator_loss(weights: Weights, critic: Weights, noise: Array) -> tuple[float, Weights]:
    made, hidden = network(weights, noise)
    outputs, seen = network(critic, made)
    inner = _backward(critic, made, seen, -sigmoid(-outputs) / len(noise))[1]
    gradient = _backward(weights, noise, hidden, inner @ critic["hidden"].T)[0]
    return float(np.logaddexp(0, -outputs).mean()), gradient


@step
@on_one_core
def _checkpoints(
    train: dict[str, Any], outliers: Array | None, hidden: int, weight: float, seed: int
) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    width = train["rows"].shape[1]
    rows = np.delete(train["rows"], np.s_[1::_HELD_OUT], axis=0)
    outliers = (
        rows[:0] if outliers is None else outliers[content_order(outliers)].astype(np.float32)
    )
    training_outliers = np.delete(outliers, np.s_[1::_HELD_OUT], axis=0)
    critic = layer("hidden", width, hidden, random) | layer("out", hidden, 1, random)
    generator = layer("hidden", _NOISE, hidden, random) | layer("out", hidden, width, random)
    steps = step_count(len(rows))
    saved = []
    generated = []
    critic_adam, generator_adam = (
        Adam(weights, steps, _RATE, momentum=0.5) for weights in (critic, generator)
    )
    for done, known, others in zip(
        range(1, steps + 1), batches(len(rows), random), batches(len(training_outliers), random)
    ):
        noise = random.standard_normal((BATCH, _NOISE), np.float32)
        parts = rows[known], training_outliers[others], network(generator, noise)[0]
        totals = 1, -1, -weight if len(training_outliers) else -1
        shares = [np.full(len(p), t / max(len(p), 1), np.float32) for p, t in zip(parts, totals)]
        critic_adam.update(
            discriminator_loss(critic, np.concatenate(parts), np.concatenate(shares))[1]
        )
        generator_adam.update(generator_loss(generator, critic, noise)[1])
        if done % (steps // _CHECKPOINTS) == 0:
            saved.append({name: values.copy() for name, values in critic.items()})
            generated.append(parts[2][:64])
    unknown = outliers[1::_HELD_OUT] if len(outliers) > 1 else np.concatenate(generated)
    return {"saved": saved, "known": train["rows"][1::_HELD_OUT], "unknown": unknown}


@step
def _best(run: dict[str, Any], val: Array | None, references: Array | None) -> dict[str, Any]:
    sides = (
        run["known"] if val is None else val,
        run["unknown"] if references is None else references,
    )
    rows, kinds = np.concatenate(sides), np.repeat([INC, OOD], list(map(len, sides)))
    aurocs = [
        ranking_metrics(rank(-network(weights, rows)[0][:, 0], kinds)[0]).get("auroc_osr", 0)
        for weights in run["saved"]
    ]
    best = int(np.argmax(aurocs))
    return {**run["saved"][best], "checkpoint": best + 1}


@step
def _doubt(weights: Weights, rows: Array) -> Any:
    return -network(weights, rows)[0][:, 0]


@method("opengan", "heads", "Kong & Ramanan 2021", "it is slow, since it trains two networks")
def opengan(hidden: Annotated[int, Between(1, 4096)] = 256, weight: Positive = 0.2) -> Formula:
    """-logit of a discriminator that tells training features from generated ones and `outliers`

    As in the original, the classifier's features stay frozen. The generator and the discriminator
    each have one layer of `hidden` units. If there are outliers, the generated rows count `weight`
    times as much as they do. Of 20 checkpoints, it keeps the one with the best AUROC between known
    and unknown rows. The known rows are val, or else a tenth of train. The unknown rows are the
    references, or else a tenth of the outliers, or else generated rows.
    """
    run = _checkpoints(TRAINING, either(collect("outliers", SCALED), None), hidden, weight, SEED)
    best = named(
        "discriminator",
        _best(run, either(collect("val", SCALED), None), either(of_references(SCALED), None)),
    )
    return Formula(_doubt(best, SCALED), shown={"checkpoint": best["checkpoint"]})
