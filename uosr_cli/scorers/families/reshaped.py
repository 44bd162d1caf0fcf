"""Methods that clip, prune or rescale the features, and then take the energy."""

from typing import Annotated, Any, Literal

import numpy as np

from uosr_cli.engine.graph import Node, named, portable_step, provided, step, total
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.portable import Tensor, look_up, namespace
from uosr_cli.numerics.resources import require_memory
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES
from uosr_cli.scorers.blocks.last_layer import HEAD
from uosr_cli.scorers.blocks.moments import train_mean
from uosr_cli.scorers.blocks.terms import FEATURES, TRUE_LOGITS
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Between, Percentile

_SIGNED = "it presumes non-negative features, as after a ReLU, and these are signed."
_transposed = step(np.transpose)


def _energy(features: Node, weight: Node = HEAD["weight"]) -> Node:
    return -terms.log_sum_exp(features @ named("weight", _transposed(weight)) + HEAD["bias"])


@step
def _pooled_percentile(features: Array, percentile: float) -> float:
    require_memory(features.nbytes, "a percentile of the training features", "Use fewer rows.")
    position = (features.size - 1) * percentile / 100
    below = int(position)
    # np.percentile partitions at two places, which is many times slower than at one.
    parted = np.partition(features, below, axis=None)
    low = float(parted[below])
    return low + (position - below) * (float(parted[below + 1 :].min(initial=parted[-1])) - low)


@method("react", "reshaped", "Sun et al. 2021", percentile=(85, 90, 95, 99))
def react(percentile: Percentile = 90) -> Formula:
    """-LSE(W min(h, t) + b), with t a percentile of all training activations

    ReAct clips unusually large features before it takes the energy.
    """
    limit = named("limit", _pooled_percentile(TRAIN_FEATURES, percentile))
    return Formula(_energy(terms.at_most(FEATURES, limit)), shown={"limit": limit})


@step
def _bounds(features: Array, low: float, high: float) -> Array:
    columns = (np.sort(features[:, span].T.copy()) for span in blocks(features.shape[1], 16))
    positions = np.array([low, high]) / 100 * (len(features) - 1)
    below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    share = positions - below
    return np.concatenate([c[:, below] * (1 - share) + c[:, above] * share for c in columns]).T


@portable_step
def _zeroed_below(capped: Tensor, features: Tensor, low: Array) -> Tensor:
    return namespace(features).where(features < low, 0.0, capped)


@step
def _ordered(low: float, high: float) -> float:
    if low >= high:
        raise Unavailable(f"low ({low:g}) must be below percentile ({high:g}). Change one.")
    return low


@step
def _all_non_negative(features: Array) -> bool:
    if features.min() < 0:
        raise Unavailable(f"{_SIGNED} Use vra:below=clip, which suits any features.")
    return True


@method("vra", "reshaped", "Xu et al. 2023", low=(30, 50, 60, 70), percentile=(85, 95, 99))
def vra(
    percentile: Percentile = 95,
    low: Percentile | None = None,
    below: Literal["zero", "clip"] = "zero",
    pooled: bool = False,
) -> Formula:
    """-LSE(W h' + b), where each feature is 0 below its `low` in train, and capped at `percentile`

    `low` and `percentile` are percentiles of each feature in train. By default `low` is 60, and the
    features must not be negative. `below=clip` raises small values to the low percentile instead of
    zeroing them, as pytorch-ood does, and then `low` defaults to 100 - `percentile`. `pooled=true`
    takes both percentiles over all features together, as OpenOOD does.
    """
    usual = 60.0 if below == "zero" else 100 - percentile
    lower = _ordered(usual if low is None else low, percentile)
    if pooled:
        limits = [_pooled_percentile(TRAIN_FEATURES, level) for level in (lower, percentile)]
    else:
        limits = [_bounds(TRAIN_FEATURES, lower, percentile)[side] for side in (0, 1)]
    floor, capped = named("low", limits[0]), terms.at_most(FEATURES, named("high", limits[1]))
    if below == "zero":
        fit = _all_non_negative(TRAIN_FEATURES)
        rectified = provided(fit, _zeroed_below(capped, FEATURES, floor))
    else:
        rectified = terms.at_least(capped, floor)
    return Formula(_energy(rectified), shown={"low": lower})


def _kept_count(width: int, percentile: float) -> int:
    if (kept := width - round(width * percentile / 100)) < 1:
        raise Unavailable(f"percentile={percentile:g} keeps none of {width} features. Lower it.")
    return kept


@step
def _non_negative(features: Array) -> Array:
    if features.min() < 0:
        raise Unavailable(f"{_SIGNED} Use react or lts.")
    return features


@step
def _sum_ratio(features: Array, percentile: float) -> Array:
    """The sum of a row over that of its largest entries, as a column; 1 for a row of zeros."""
    kept = _kept_count(features.shape[1], percentile)
    largest = np.partition(features, -kept)[:, -kept:].sum(axis=1, dtype=np.float64)
    return np.where(largest > 0, features.sum(axis=1, dtype=np.float64) / largest, 1)[:, None]


@step
def _pruned(features: Array, percentile: float, binary: bool) -> Array:
    kept = _kept_count(features.shape[1], percentile)
    places = np.argpartition(features, -kept)[:, -kept:]
    even_share = features.sum(axis=1, keepdims=True, dtype=np.float64) / kept
    values = even_share if binary else np.take_along_axis(features, places, axis=1)
    pruned = np.zeros(features.shape)
    np.put_along_axis(pruned, places, values, axis=1)
    return pruned


def _gain(percentile: float) -> Node:
    return step(np.exp)(_sum_ratio(_non_negative(FEATURES), percentile))


@method("ash", "reshaped", "Djurisic et al. 2023", percentile=(65, 75, 85, 90, 95))
def ash(variant: Literal["p", "b", "s"] = "s", percentile: Percentile = 90) -> Node:
    """-LSE(W h' + b), where h' zeroes the entries of h below the percentile

    `variant` says what happens to the entries that remain. `p` keeps them as they are. `b` gives
    each an equal share of the row's sum. `s` multiplies them by exp(r), where r is the row's sum
    divided by their sum. The features must not be negative.
    """
    pruned = _pruned(_non_negative(FEATURES), percentile, variant == "b")
    return _energy(pruned * _gain(percentile) if variant == "s" else pruned)


@method("scale", "reshaped", "Xu et al. 2024", percentile=(65, 75, 85, 90, 95))
def scale(percentile: Percentile = 85) -> Node:
    """-LSE(W h exp(r) + b), with r as in `ash`"""
    return _energy(FEATURES * _gain(percentile))


@step
def _sparse_weight(weight: Array, mean: Array, percentile: float) -> Any:
    contributions = weight * mean
    kept = contributions > np.percentile(contributions, percentile)
    if not kept.any():
        raise Unavailable(f"percentile={percentile:g} keeps no weight. Lower it.")
    return weight * kept


@method("dice", "reshaped", "Sun & Li 2022", percentile=(10, 30, 50, 70, 90))
def dice(percentile: Percentile = 90) -> Node:
    """-LSE(W' h + b), keeping the weights whose W_kj * mean h_j is above the percentile"""
    return _energy(FEATURES, _sparse_weight(HEAD["weight"], train_mean(FEATURES), percentile))


@method("lts", "reshaped", "Djurisic et al. 2025", percentile=(85, 90, 95, 99))
def lts(percentile: Percentile = 95) -> Node:
    """-LSE(z r^2), with r as in `ash`, taken on max(h, 0)"""
    return -terms.log_sum_exp(
        TRUE_LOGITS * _sum_ratio(terms.at_least(FEATURES, 0), percentile) ** 2
    )


@step
def _intervals(low: float, high: float, count: int) -> dict[str, float]:
    if not high > low:
        raise Unavailable("nearly all training features have one value. Give more varied rows.")
    return {"low": low, "width": (high - low) / count}


@step
def _interval_of(features: Array, intervals: dict[str, float], count: int) -> Array:
    """Numbered from 1, with 0 below the first interval and `count` + 1 above the last."""
    places = np.floor((features - intervals["low"]) / intervals["width"])
    return np.asarray(places.clip(-1, count).astype(np.intp) + 1)


@step
def _contributions(features: Array, weight: Array, classes: Array) -> Array:
    return np.asarray(features * weight[classes])


@step
def _by_interval(places: Array, contributions: Array, count: int) -> Array:
    return np.bincount(places.ravel(), contributions.ravel(), count + 2)


@step
def _optimal_gains(sums: Array) -> Array:
    inside = sums[1:-1]
    return np.pad(1000 * inside / np.linalg.norm(inside), 1)


@method("opt-fs", "reshaped", "Zhao et al. 2024")
def opt_fs(
    intervals: Annotated[int, Between(1, 100_000)] = 100,
    score: Literal["logit", "energy"] = "logit",
) -> Node:
    """-<w_c, h'>, where h' multiplies each feature by a gain that depends on its size

    Optimal feature shaping. The range from the 0.1th to the 99.9th percentile of the training
    features is cut into `intervals` equal parts. The gain of each part is proportional to what its
    features add to the top logit of the training rows. Outside the range, the gain is 0.
    `score=energy` gives -LSE(W h' + b) instead.
    """
    ends = (_pooled_percentile(TRAIN_FEATURES, percentile) for percentile in (0.1, 99.9))
    places = _interval_of(FEATURES, named("intervals", _intervals(*ends, intervals)), intervals)
    contributions = _contributions(FEATURES, HEAD["weight"], terms.argmax(terms.LOGITS))
    sums = total("train", _by_interval(places, contributions, intervals))
    gains = step(look_up)(named("gains", _optimal_gains(sums)), places)
    return _energy(FEATURES * gains) if score == "energy" else -terms.dots(contributions, gains)
