"""Methods that measure how far a row leaves the principal subspace of the training features."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, row_norms
from uosr_cli.numerics.covariance import rank, spectrum
from uosr_cli.scorers.definition import Score, method
from uosr_cli.scorers.last_layer import HEAD
from uosr_cli.scorers.moments import train_moments
from uosr_cli.scorers.parameters import Count
from uosr_cli.scorers.terms import FEATURES


@step
def _spectrum_about_origin(moments: dict[str, Any], head: dict[str, Any]) -> dict[str, Any]:
    origin = -np.linalg.pinv(head["weight"], rcond=1e-6) @ head["bias"]
    offset = moments["mean"] - origin
    values, axes = spectrum(moments["covariance"] + np.outer(offset, offset))
    return {"origin": origin, "rank": rank(values), "axes": axes}


@step
def _principal_count(fit: dict[str, Any], dim: int | None, below_rank: bool) -> dict[str, Any]:
    width, used = len(fit["origin"]), fit["rank"]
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
    axes = fit["axes"][:, dim:]
    return {"axes": axes.astype(np.float32), "offset": (fit["origin"] @ axes).astype(np.float32)}


@step
def _length_along(features: Array, minor: dict[str, Any]) -> Array:
    return row_norms(features @ minor["axes"] - minor["offset"])


def residual_norm(dim: int | None, below_rank: bool) -> Score:
    """With `below_rank`, the training rows keep some residual, which can then serve as a scale."""
    fit = _spectrum_about_origin(train_moments(FEATURES), HEAD)
    checked = _principal_count(fit, dim, below_rank)["dim"]
    return Score(_length_along(FEATURES, _minor_axes(fit, checked)), shown={"dim": checked})


@method("residual", "features", "Wang et al. 2022")
def residual(dim: Count | None = None) -> Score:
    """The length of h - o outside the top `dim` axes of the training rows about o = -pinv(W) b

    By default `dim` is 1000 above 1500 features, 512 above 512, and otherwise half the width; or
    half the training rank, if that default would reach it.
    """
    return residual_norm(dim, below_rank=False)
