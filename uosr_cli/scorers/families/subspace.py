"""Methods that measure how far a row leaves the principal subspace of the training features."""

import math
from typing import Annotated, Any, Literal

import numpy as np

from uosr_cli.engine.graph import Node, named, portable_step, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import TINY, Array, row_norms, sigmoid
from uosr_cli.numerics.covariance import deviations, rank, spectrum, spectrum_of
from uosr_cli.numerics.portable import Tensor, matmul, namespace, row_dots, row_sums
from uosr_cli.numerics.softmax import softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.last_layer import HEAD
from uosr_cli.scorers.blocks.moments import compact_moments, train_mean, train_moments
from uosr_cli.scorers.blocks.terms import (
    CLASS_COUNT,
    FEATURES,
    LOG_SUM_EXP,
    SEED,
    TRUE_LOGITS,
    UNIT,
)
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Between, Count, Positive, Share


@step
def _spectrum_about_origin(moments: dict[str, Any], head: dict[str, Any]) -> dict[str, Any]:
    origin = -np.linalg.pinv(head["weight"], rcond=1e-6) @ head["bias"]
    offset = moments["mean"] - origin
    values, axes = spectrum_of(moments, offset)
    return {"origin": origin, "rank": rank(values), "axes": axes}


@step
def _principal_count(fit: dict[str, Any], dim: int | None, below_rank: bool) -> dict[str, Any]:
    width = len(fit["axes"])
    used = fit["rank"]
    if dim is None:
        usual = 1000 if width > 1500 else 512 if width > 512 else width // 2
        dim = usual if usual < used else used // 2
    most = min(width - 1, used - below_rank)
    if not 1 <= dim <= most:
        raise Unavailable(
            f"dim={dim} does not suit {width} features of training rank {used}: it must be below "
            f"the width and {'below' if below_rank else 'at most'} the rank. "
            + (f"Use dim={most} or less." if most > 0 else "Give more varied training rows.")
        )
    return {"dim": dim}


@step
def _minor_axes(fit: dict[str, Any], dim: int) -> dict[str, Any]:
    if fit["axes"].shape[1] < len(fit["axes"]):  # most minor axes lie outside the rows' span
        return {
            "major": fit["axes"][:, :dim].astype(np.float32),
            "origin": fit["origin"].astype(np.float32),
        }
    axes = fit["axes"][:, dim:]
    return {"axes": axes.astype(np.float32), "offset": (fit["origin"] @ axes).astype(np.float32)}


@portable_step
def _length_along(features: Tensor, minor: dict[str, Any]) -> Tensor:
    if "major" in minor:
        rows = features - minor["origin"]
        return row_norms(rows - matmul(matmul(rows, minor["major"]), minor["major"].T))
    return row_norms(matmul(features, minor["axes"]) - minor["offset"])


def residual_norm(dim: int | None, below_rank: bool) -> Formula:
    """The residual. With `below_rank`, training rows keep some too, which can serve as a scale."""
    fit = _spectrum_about_origin(compact_moments(FEATURES), HEAD)
    checked = _principal_count(fit, dim, below_rank)["dim"]
    minor = named("minor", _minor_axes(fit, checked))
    return Formula(_length_along(FEATURES, minor), shown={"dim": checked})


@method("residual", "features", "Wang et al. 2022", dim=(16, 32, 64, 128, 256, 512))
def residual(dim: Count | None = None) -> Formula:
    """The length of h - o outside the top `dim` axes of the training rows about o = -pinv(W) b

    It measures how far a row lies outside the principal subspace of the training features. By
    default `dim` is 1,000 for more than 1,500 features, 512 for more than 512, and otherwise half
    the number of features. If that would reach the rank of the training rows, half the rank is
    used.
    """
    return residual_norm(dim, below_rank=False)


@step
def _virtual_logit_scale(mean_top_logit: float, mean_residual: float) -> float:
    if not mean_top_logit > 0:
        raise Unavailable(
            f"the mean top logit in train is {mean_top_logit:.3g}, and a scale that is not "
            "positive would reverse the residual's order. Use residual or sirc."
        )
    return mean_top_logit / mean_residual


@method("vim", "features", "Wang et al. 2022", dim=(16, 32, 64, 128, 256, 512))
def vim(dim: Count | None = None) -> Formula:
    """alpha * residual - LSE(z), with alpha = mean max z / mean residual over train

    Virtual-logit matching. `dim` is as in `residual`, and must be below the rank of the training
    rows.
    """
    base = residual_norm(dim, below_rank=True)
    length = base.uncertainty
    alpha = _virtual_logit_scale(train_mean(terms.row_max(TRUE_LOGITS)), train_mean(length))
    return Formula(
        named("alpha", alpha) * length - LOG_SUM_EXP, shown={**base.shown, "alpha": alpha}
    )


@step
def _standardised_spectrum(moments: dict[str, Any]) -> dict[str, Any]:
    scale = deviations(moments["mean"], np.diag(moments["covariance"]))
    values, axes = spectrum(moments["covariance"] / np.outer(scale, scale))
    return {"mean": moments["mean"], "scale": scale, "rank": rank(values), "axes": axes}


@step
def _major_axes(fit: dict[str, Any], dim: int) -> Array:
    return np.ascontiguousarray(fit["axes"][:, :dim])


@method("neco", "features", "Ben Ammar et al. 2024", dim=(16, 32, 64, 128, 256, 512))
def neco(dim: Count | None = None, max_logit: bool = True) -> Formula:
    """-max z * |P h| / |h|, with h standardised and P the top `dim` principal axes of train

    By default `dim` is the number of classes. `max_logit=false` leaves out max z, as the authors'
    code does for ResNets.
    """
    fit = named("train", _standardised_spectrum(train_moments(FEATURES)))
    checked = _principal_count(fit, dim or CLASS_COUNT, False)["dim"]
    rows = (FEATURES - fit["mean"]) / fit["scale"]
    axes = named("major_axes", _major_axes(fit, checked))
    share = terms.norms(rows @ axes) / terms.at_least(terms.norms(rows), TINY)
    share = share * terms.row_max(TRUE_LOGITS) if max_logit else share
    return Formula(-share, shown={"dim": checked})


@step
def _fourier_map(mean: Array, size: int | None, gamma: float, seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    size = size or min(max(4 * len(mean), 256), 4096)
    weight = random.normal(0, np.sqrt(2 * gamma), (len(mean), size)).astype(np.float32)
    return {
        "weight": weight,
        "phase": random.uniform(0, 2 * np.pi, size).astype(np.float32),
        "size": size,
    }


@portable_step
def _fourier_features(unit: Tensor, fit: dict[str, Any]) -> Tensor:
    waves = namespace(unit).cos(matmul(unit, fit["weight"]) + fit["phase"])
    return waves * math.sqrt(2 / fit["size"])


@step
def _explaining_axes(moments: dict[str, Any], share: float) -> dict[str, Any]:
    values, axes = spectrum_of(moments)
    count = int(np.searchsorted(np.cumsum(values), share * values.sum())) + 1
    count = min(count, len(axes) - 1)
    return {
        "mean": moments["mean"].astype(np.float32),
        "axes": axes[:, :count].astype(np.float32),
        "dim": count,
    }


@method(
    "corp", "features", "Fang et al. 2024", gamma=(0.5, 1, 2, 3), variance=(0.5, 0.7, 0.8, 0.95)
)
def corp(
    kernel: Literal["gaussian", "cosine"] = "gaussian",
    gamma: Positive = 2,
    variance: Share = 0.8,
    size: Annotated[int, Between(2, 16_384)] | None = None,
) -> Formula:
    """The error of reconstructing `size` random Fourier features of unit h from their main axes

    Kernel PCA. It keeps enough axes to explain the share `variance` of the variance in train. By
    default `size` is 4 times the number of features, but from 256 to 4,096. `kernel=cosine`
    reconstructs unit h itself, which is known as CoP.
    """
    rows = UNIT
    shown = {}
    if kernel == "gaussian":
        mapping = named("fourier", _fourier_map(train_mean(UNIT), size, gamma, SEED))
        rows = _fourier_features(UNIT, mapping)
        shown = {"size": mapping["size"]}
    fit = named("principal", _explaining_axes(compact_moments(rows), variance))
    centred = rows - fit["mean"]
    error = terms.norms(centred - centred @ fit["axes"] @ step(np.transpose)(fit["axes"]))
    return Formula(error, shown=shown | {"dim": fit["dim"]})


@step
def _pseudo_inverse_root(moments: dict[str, Any]) -> Array:
    second = moments["covariance"] + np.outer(moments["mean"], moments["mean"])
    values, axes = spectrum(second * moments["count"])
    return np.asarray(axes[:, : rank(values)] / np.sqrt(values[: rank(values)]))


@portable_step
def _regret(unit: Tensor, root: Array, weight: Array, bias: Array) -> Tensor:
    projected = matmul(unit, root)
    slack = 1 / (1 + row_dots(projected, projected))  # 1 - g
    q = softmax(matmul(unit, weight.T) + bias)
    shares = sigmoid(slack[:, None] * q.log_probs() - q.log_complements())
    return namespace(unit).log(row_sums(shares)) / math.log(len(bias))


@method("pnml", "features", "Bibas et al. 2021")
def pnml() -> Node:
    """log(sum q / (q + (1 - q) q^g)) / log C, with q = softmax(W h + b) on unit h

    The regret of the predictive normalised maximum likelihood. g = x / (1 + x), where x = h'
    pinv(H'H) h and the rows of H are the unit training features.
    """
    root = named("inverse_root", _pseudo_inverse_root(train_moments(UNIT)))
    return _regret(UNIT, root, HEAD["weight"], HEAD["bias"])
