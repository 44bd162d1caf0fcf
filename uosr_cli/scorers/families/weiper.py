"""WeiPer: scores a row by the logits of many randomly perturbed copies of the last layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.numerics.arrays import Array, blocks, content_order
from uosr_cli.numerics.resources import require_memory
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES
from uosr_cli.scorers.blocks.last_layer import HEAD
from uosr_cli.scorers.blocks.terms import FEATURES, SEED
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.parameters import Count, NonNegative

_BINS, _SMOOTHING, _FITTED_ROWS = 100, 20, 5000
_FLOORS = {"features": 0.01, "logits": 0.025}  # added to every bin, in each space


@step
def _perturbed(head: dict[str, Any], repeats: int, delta: float, seed: int) -> dict[str, Any]:
    weight = head["weight"].astype(np.float32)
    require_memory(
        12 * repeats * weight.size, f"{repeats:,} copies of the last layer", "Lower repeats."
    )
    noise = np.random.default_rng(seed).standard_normal((repeats, *weight.shape), np.float32)
    noise *= (
        delta * np.linalg.norm(weight, axis=1)[:, None] / np.linalg.norm(noise, axis=2)[..., None]
    )
    noise += weight
    return {
        "weight": noise.reshape(-1, weight.shape[1]),
        "bias": np.tile(head["bias"], repeats).astype(np.float32),
        "repeats": repeats,
    }


def _spaces(features: Array, layers: dict[str, Any]) -> Iterator[dict[str, Array]]:
    """The features and perturbed logits, a few rows at a time since the logits are many."""
    for span in blocks(len(features), max(16, (1 << 21) // len(layers["bias"]))):
        rows = features[span].astype(np.float32, copy=False)
        yield {"features": rows, "logits": rows @ layers["weight"].T + layers["bias"]}


def _histograms(rows: Array, ends: Array) -> Array:
    """[rows, bins]: the share of each row's own values in each bin between the ends."""
    low, high = ends.tolist()
    places = np.clip((rows - low) * (_BINS / (high - low)) + 1, 0, _BINS + 1).astype(np.uint8)
    counts = np.array([np.bincount(row, minlength=_BINS + 2) for row in places])
    return np.asarray(counts[:, 1:-1] / rows.shape[1])


@step
def _typical(features: Array, layers: dict[str, Any]) -> dict[str, Any]:
    sample = features[content_order(features)[:: -(-len(features) // _FITTED_ROWS)]]
    fit: dict[str, Any] = {}
    extremes = [
        {k: (v.min(), v.max()) for k, v in spaces.items()} for spaces in _spaces(sample, layers)
    ]
    for space in _FLOORS:
        ends = np.array([spaces[space] for spaces in extremes], float)
        gap = np.ptp(ends) / len(sample) or 1
        fit[f"{space}_ends"] = np.array([ends.min() - gap, ends.max() + gap])
        fit[space] = 0
    for spaces in _spaces(sample, layers):
        for space, rows in spaces.items():
            fit[space] += _histograms(rows, fit[f"{space}_ends"]).sum(axis=0) / len(sample)
    return fit


def _divergence(histograms: Array, typical: Array, floor: float) -> Array:
    from scipy.ndimage import uniform_filter1d

    smoothed = uniform_filter1d(histograms, _SMOOTHING, mode="nearest", origin=-1) + floor
    smoothed = smoothed / smoothed.sum(axis=1, keepdims=True)
    typical = (typical + floor) / (typical + floor).sum()
    return np.asarray(((smoothed - typical) * np.log(smoothed / typical)).sum(axis=1))


@step
def _terms(features: Array, layers: dict[str, Any], fit: dict[str, Any]) -> Array:
    """[rows, 3]: the divergence in each space, and the mean confidence."""
    parts = []
    for spaces in _spaces(features, layers):
        gaps = [
            _divergence(_histograms(spaces[s], fit[f"{s}_ends"]), fit[s], floor)
            for s, floor in _FLOORS.items()
        ]
        logits = spaces["logits"].reshape(len(gaps[0]), layers["repeats"], -1)
        logits -= logits.max(axis=2, keepdims=True)
        sums = np.exp(np.maximum(logits, -60, out=logits), out=logits).sum(axis=2)
        parts.append(np.column_stack([*gaps, (1 / sums).mean(axis=1, dtype=np.float64)]))
    return np.concatenate(parts)


@step
def _weighted(values: Array, lambda1: float, lambda2: float) -> Any:
    return values @ [1, lambda1, -lambda2]


@method(
    "weiper",
    "features",
    "Granz et al. 2024",
    "it is slow",
    lambda1=(0.1, 1, 2.5, 4),
    lambda2=(0.1, 0.25, 1, 2.5),
)
def weiper(
    repeats: Count = 100,
    delta: NonNegative = 2.1,
    lambda1: NonNegative = 1,
    lambda2: NonNegative = 1,
) -> Node:
    """D(h) + lambda1 D(perturbed logits) - lambda2 * their mean max p

    It makes `repeats` copies of W, and moves each row of each copy in a random direction by `delta`
    times its length. D compares a smoothed 100-bin histogram of a row's values with the mean
    histogram of up to 5,000 training rows, by the symmetric KL divergence.
    """
    layers = named("layers", _perturbed(HEAD, repeats, delta, SEED))
    return _weighted(
        _terms(FEATURES, layers, named("typical", _typical(TRAIN_FEATURES, layers))),
        lambda1,
        lambda2,
    )
