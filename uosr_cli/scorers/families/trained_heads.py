"""The deciding steps of VOS, CRL and OLTR, trained on frozen features.

Each loss takes the weights and a batch, and gives its value and its gradient.
"""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.numerics.arrays import Array, blocks, group_sums, row_norms, sigmoid
from uosr_cli.numerics.covariance import RIDGE, scatter, squared_distances
from uosr_cli.numerics.resources import require_memory
from uosr_cli.numerics.softmax import softmax
from uosr_cli.numerics.training import (
    Adam,
    Weights,
    batches,
    class_aware_batches,
    cross_entropy,
    layer,
    linear,
    linear_gradient,
    on_one_core,
    probabilities,
    step_count,
)
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.frozen import ON_FROZEN_FEATURES, SCALED, TRAINING
from uosr_cli.scorers.blocks.terms import SEED
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Count, NonNegative

_RATE = 0.01
_VIRTUAL_ROWS = 128  # in each batch
_VIRTUAL_START = 0.4  # the share of the training steps that have no virtual rows
_REACH = 10
_COSINE_SCALE = 16


def _class_means(train: dict[str, Any]) -> Array:
    counts = np.bincount(train["labels"])
    return (group_sums(train["rows"], train["labels"], len(counts)) / counts[:, None]).astype(
        np.float32
    )


def _classifier(logits: Node) -> Formula:
    return Formula(terms.error(terms.softmax_of(logits)), TRAINING["classes"][terms.argmax(logits)])


def vos_loss(
    weights: Weights, rows: Array, labels: Array, virtual: Array, weight: float
) -> tuple[float, Weights]:
    """Cross-entropy, plus a logistic loss that tells real from virtual rows by their energy."""
    both = np.concatenate([rows, virtual])
    logits = linear(weights, "out", both)
    is_real = np.arange(len(both)) < len(rows)
    loss, of_classes = cross_entropy(logits[: len(rows)], labels)
    weighted = logits + weights["log_shares"]
    energy = softmax(weighted).log_sum_exp()
    gain, shift = weights["logistic"]
    margins = gain * energy + shift
    loss += weight * float(np.mean(np.logaddexp(0, margins) - is_real * margins))
    of_margins = weight * (sigmoid(margins) - is_real) / len(both)
    slopes = probabilities(weighted) * (gain * of_margins).astype(logits.dtype)[:, None]
    gradient = {
        "log_shares": slopes.sum(axis=0),
        "logistic": np.array([of_margins @ energy, of_margins.sum()]),
    }
    slopes[: len(rows)] += of_classes
    return loss, gradient | linear_gradient("out", both, slopes)


def tail_samples(count: int, width: int, draws: int, random: "np.random.Generator") -> Array:
    """Each is the least likely of `draws` standard normal vectors, drawn through its radius."""
    from scipy.special import chdtri

    directions = random.standard_normal((count, width), np.float32)
    radii = np.sqrt(chdtri(width, -np.expm1(np.log1p(-random.random(count)) / draws) + 1e-300))
    return np.asarray(directions * (radii / row_norms(directions)).astype(np.float32)[:, None])


@step
@on_one_core
def _fit_vos(train: dict[str, Any], weight: float, draws: int, seed: int) -> Weights:
    rows, labels, means = train["rows"], train["labels"], _class_means(train)
    random = np.random.default_rng(seed)
    steps = step_count(len(rows))
    width = rows.shape[1]
    within = sum(scatter(rows[b] - means[labels[b]]) for b in blocks(len(rows), 4096)) / len(rows)
    root = np.linalg.cholesky(within + 100 * RIDGE * np.eye(width)).T.astype(np.float32)
    weights = layer("out", width, len(means), random)
    weights |= {"log_shares": np.zeros(len(means), np.float32), "logistic": np.array([1.0, 0.0])}
    adam = Adam(weights, steps, _RATE)
    for done, batch in zip(range(steps), batches(len(rows), random)):
        count = _VIRTUAL_ROWS if done >= _VIRTUAL_START * steps else 0
        virtual = (
            tail_samples(count, width, draws, random) @ root
            + means[random.integers(len(means), size=count)]
        )
        strength = weight if count else 0.0
        adam.update(vos_loss(weights, rows[batch], labels[batch], virtual, strength)[1])
    return weights


@method("vos-head", "heads", "Du et al. 2022", ON_FROZEN_FEATURES)
def vos_head(weight: NonNegative = 0.1, draws: Count = 10_000) -> Formula:
    """-log sum of a_k exp(z_k), for a last layer z retrained against virtual outliers

    Each virtual outlier is the least likely of `draws` samples from a class's Gaussian, which has
    the pooled covariance. The loss is the cross-entropy plus `weight` times a logistic loss that
    tells real rows from virtual ones by this score. The weights a_k are learned as logarithms,
    whereas the authors clip them at 0.
    """
    weights = named("head", _fit_vos(TRAINING, weight, draws, SEED))
    logits = step(linear)(weights, "out", SCALED)
    return _classifier(logits)._replace(
        uncertainty=-terms.log_sum_exp(logits + weights["log_shares"])
    )


def crl_loss(
    weights: Weights, rows: Array, labels: Array, history: Array, weight: float
) -> tuple[float, Weights]:
    """Cross-entropy, plus a hinge that orders each row's confidence and the next's by history."""
    logits = linear(weights, "out", rows)
    loss, slopes = cross_entropy(logits, labels)
    chances = probabilities(logits)
    top = (np.arange(len(rows)), logits.argmax(axis=1))
    confidence = chances[top]
    gaps = history - np.roll(history, -1)
    hinges = np.maximum(np.abs(gaps) - np.sign(gaps) * (confidence - np.roll(confidence, -1)), 0)
    pushes = np.sign(gaps) * (hinges > 0) * weight / len(rows)
    of_top = (np.roll(pushes, 1) - pushes) * confidence
    slopes -= chances * of_top[:, None]
    slopes[top] += of_top
    return loss + weight * float(hinges.mean()), linear_gradient("out", rows, slopes)


@step
@on_one_core
def _fit_crl(train: dict[str, Any], weight: float, seed: int) -> Weights:
    rows = train["rows"]
    labels = train["labels"]
    random = np.random.default_rng(seed)
    weights = layer("out", rows.shape[1], len(train["classes"]), random)
    steps = step_count(len(rows))
    adam = Adam(weights, steps, _RATE)
    right, seen = np.zeros((2, len(rows)), np.float32)
    for _, batch in zip(range(steps), batches(len(rows), random)):
        right[batch] += linear(weights, "out", rows[batch]).argmax(axis=1) == labels[batch]
        seen[batch] += 1
        adam.update(
            crl_loss(weights, rows[batch], labels[batch], right[batch] / seen[batch], weight)[1]
        )
    return weights


@method("crl-head", "heads", "Moon et al. 2020", ON_FROZEN_FEATURES)
def crl_head(weight: NonNegative = 1) -> Formula:
    """1 - max p of a last layer retrained with the correctness ranking loss

    The loss teaches the layer to be less confident on rows that are hard to learn. For pairs of
    rows i and j, it adds `weight` times max(0, |c_i - c_j| - sign(c_i - c_j) (max p_i - max p_j)).
    Here c is the share of its training steps at which a row was classified correctly.
    """
    return _classifier(step(linear)(named("head", _fit_crl(TRAINING, weight, SEED)), "out", SCALED))


def _meta_embedding(weights: Weights, rows: Array) -> dict[str, Array]:
    centroids = weights["centroids"]
    attention = probabilities(linear(weights, "hallucinator", rows))
    selector = np.tanh(linear(weights, "selector", rows))
    memory = attention @ centroids
    nearest = centroids[squared_distances(rows, centroids).argmin(axis=1)]
    reach = (_REACH / np.maximum(row_norms(rows - nearest), 1e-6)).astype(rows.dtype)[:, None]
    meta = reach * (rows + selector * memory)
    length = np.maximum(np.linalg.norm(meta, axis=1, keepdims=True), 1e-12)
    axes = weights["out"] / np.linalg.norm(weights["out"], axis=0)
    squashed = meta / (1 + length)
    parts = {"attention": attention, "selector": selector, "memory": memory, "reach": reach}
    return parts | {
        "length": length,
        "squashed": squashed,
        "axes": axes,
        "logits": _COSINE_SCALE * squashed @ axes,
    }


def oltr_loss(weights: Weights, rows: Array, labels: Array) -> tuple[float, Weights]:
    forward = _meta_embedding(weights, rows)
    loss, slopes = cross_entropy(forward["logits"], labels)
    of_axes = _COSINE_SCALE * forward["squashed"].T @ slopes
    of_squashed = _COSINE_SCALE * slopes @ forward["axes"].T
    of_out = (of_axes - forward["axes"] * (of_axes * forward["axes"]).sum(axis=0)) / np.linalg.norm(
        weights["out"], axis=0
    )
    along = (of_squashed * forward["squashed"]).sum(axis=1, keepdims=True)
    of_sum = forward["reach"] * (
        of_squashed / (1 + forward["length"]) - forward["squashed"] * along / forward["length"]
    )
    of_attention = (of_sum * forward["selector"]) @ weights["centroids"].T
    of_attention -= (of_attention * forward["attention"]).sum(axis=1, keepdims=True)
    return loss, {
        "out": of_out,
        **linear_gradient(
            "selector", rows, of_sum * forward["memory"] * (1 - forward["selector"] ** 2)
        ),
        **linear_gradient("hallucinator", rows, forward["attention"] * of_attention),
    }


@step
@on_one_core
def _fit_oltr(train: dict[str, Any], seed: int) -> Weights:
    rows, labels, centroids = train["rows"], train["labels"], _class_means(train)
    random = np.random.default_rng(seed)
    steps = step_count(len(rows))
    width = rows.shape[1]
    require_memory(
        32 * width**2, f"a selector for {width:,} features", "Reduce the features first."
    )
    weights = layer("selector", width, width, random)
    weights |= layer("hallucinator", width, len(centroids), random)
    weights |= {"out": layer("out", width, len(centroids), random)["out"], "centroids": centroids}
    adam = Adam(weights, steps, _RATE / 2)
    for _, batch in zip(range(steps), class_aware_batches(labels, random)):
        adam.update(oltr_loss(weights, rows[batch], labels[batch])[1])
    return weights


@method("oltr-head", "heads", "Liu et al. 2019", ON_FROZEN_FEATURES)
def oltr_head() -> Formula:
    """1 - max p of a cosine classifier on v = 10 (h + e * m) / (distance to the nearest centroid)

    The meta-embedding of OLTR, for long-tailed data. m is an attention-weighted mean of the class
    centroids, and e is a tanh gate. Both are learned from centred h. The logits are 16 times the
    cosine, times |v| / (1 + |v|). The centroids are the class means, and are not trained. Batches
    come from the authors' class-aware sampler, so rare classes are seen as often as common ones.
    """
    weights = named("head", _fit_oltr(TRAINING, SEED))
    return _classifier(step(_meta_embedding)(weights, SCALED)["logits"])
