"""The model's last layer: the given one, or else recovered from training features and logits."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import either, given, named, step, total
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.covariance import rank, spectrum_of
from uosr_cli.numerics.linear import LINEAR_TOLERANCE, misfit
from uosr_cli.scorers.blocks.moments import compact_moments, train_mean
from uosr_cli.scorers.blocks.terms import FEATURES, UNMASKED_LOGITS

_REMEDY = "Save the last layer as head.npz (weight, bias), or pass `--head`."


@step
def _cross(features: Array, logits: Array, feature_mean: Array, logit_mean: Array) -> Any:
    centred = logits - logit_mean
    return {"cross": (features - feature_mean).T @ centred, "squares": np.vdot(centred, centred)}


@step
def _least_squares(moments: dict[str, Any], sums: dict[str, Any], logit_mean: Array) -> Any:
    count = moments["count"]
    values, axes = spectrum_of(moments)
    used = rank(values)
    if count <= used + 1:  # any logits would fit
        raise Unavailable(f"{count} training rows are too few to recover the last layer. {_REMEDY}")
    cross = sums["cross"] / count
    weight = (cross.T @ axes[:, :used] / values[:used]) @ axes[:, :used].T
    variance = sums["squares"] / count
    unexplained = (variance - np.vdot(weight.T, cross)) * (count - 1) / (count - used - 1)
    if (share := misfit(unexplained, variance)) > LINEAR_TOLERANCE:
        raise Unavailable(
            f"the logits are not linear in the features (the best fit is off by {share:.0%}), so "
            "the last layer cannot be recovered. Export the features that feed that layer. "
            f"{_REMEDY}"
        )
    note = (
        f"with no head.npz, the last layer was recovered by least squares, to within {share:.2%}."
    )
    return {"weight": weight, "bias": logit_mean - weight @ moments["mean"], "note": note}


_LOGIT_MEAN = train_mean(UNMASKED_LOGITS)
_SUMS = total("train", _cross(FEATURES, UNMASKED_LOGITS, train_mean(FEATURES), _LOGIT_MEAN))
_RECOVERED = _least_squares(compact_moments(FEATURES), _SUMS, _LOGIT_MEAN)
HEAD = named("last_layer", either(given("head"), _RECOVERED))
