"""Recognising a model by its last layer: its logits are a linear function of its features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.numerics.arrays import Array, row_norms
from uosr_cli.numerics.linear import LINEAR_TOLERANCE, least_squares

# Another model misses by more. Half precision misses by 0.1%, 8-bit weights by 1% and 4-bit by 7%.
OTHER_MODEL = 0.1
_DIRECTIONS = 8
_LEAST_ROWS, _CHECKED_ROWS = 5, 256  # a lone odd row, such as a placeholder, proves nothing
_SPARE_ROWS = 32  # beyond those that it takes to determine a layer
_LEAST_LOGIT = -700  # below this, a logit is masked or its probability was written as 0
_WIDEST = 4096  # recovering a wider layer would take longer than most commands do


def _first_rows(splits: Iterable[Split], count: int) -> tuple[Array, Array] | None:
    """Up to `count` rows of features and logits. Rows with a masked logit are left out."""
    features, logits = list[Array](), list[Array]()
    for rows in splits:
        missing = count - sum(map(len, features))
        if (
            missing > 0
            and len(rows)
            and not any(map(rows.why_unavailable, ("features", "log_probs")))
        ):
            batch = next(rows.batches(["features", "log_probs"], missing))
            live = batch["log_probs"].min(axis=1) > _LEAST_LOGIT
            if not features or (batch["features"].shape[1:], batch["log_probs"].shape[1:]) == (
                features[0].shape[1:],
                logits[0].shape[1:],
            ):
                features.append(batch["features"][live])
                logits.append(batch["log_probs"][live])
    if not sum(map(len, features)):
        return None
    return np.concatenate(features, dtype=np.float64), np.concatenate(logits, dtype=np.float64)


class ModelSketch(NamedTuple):
    """A few mixes of the logits, as functions of the features. It is small for any model."""

    directions: Array  # [classes, mixes]; each sums to 0, so log-probabilities give the same mixes
    weight: Array  # [features, mixes]
    bias: Array
    size: float  # the typical length of a row of mixes

    @classmethod
    def of(cls, splits: Sequence[Split], head: Mapping[str, Any] | None) -> Self | None:
        """From the given last layer, or else from the rows. None unless the rows bear it out."""
        if (sample := _first_rows(splits, _CHECKED_ROWS)) is None:
            return None
        (_, width), (_, classes) = sample[0].shape, sample[1].shape
        directions = np.random.default_rng(0).normal(size=(classes, _DIRECTIONS))
        directions -= directions.mean(axis=0)
        size = float(np.median(row_norms(sample[1] @ directions)))
        if head is not None and head["weight"].shape == (classes, width):
            sketch = cls(directions, head["weight"].T @ directions, head["bias"] @ directions, size)
            if sketch._misfit(*sample) <= LINEAR_TOLERANCE:
                return sketch
        wanted = 2 * width + _CHECKED_ROWS
        if width > _WIDEST or (sample := _first_rows(splits, wanted)) is None:
            return None
        features, logits = sample
        is_spare = np.arange(len(features)) % 8 == 0
        if (~is_spare).sum() < width + _SPARE_ROWS:
            return None
        sketch = cls(
            directions, *least_squares(features[~is_spare], logits[~is_spare] @ directions), size
        )
        return (
            sketch
            if sketch._misfit(features[is_spare], logits[is_spare]) <= LINEAR_TOLERANCE
            else None
        )

    def _misfit(self, features: Array, logits: Array) -> float:
        errors = row_norms(features @ self.weight + self.bias - logits @ self.directions)
        return float(np.median(errors)) / self.size if self.size else math.inf

    def mismatch(self, rows: Split) -> str | None:
        """How the first table among `rows` that is another model's output shows it, if any is."""
        for part in rows.slices:
            sample = _first_rows([Split([part], rows.classes)], _CHECKED_ROWS)
            if sample is None or len(sample[0]) < _LEAST_ROWS:
                continue
            features, logits = sample
            if (features.shape[1], logits.shape[1]) != (len(self.weight), len(self.directions)):
                continue  # a method that reads such a column refuses its width
            if (misfit := self._misfit(features, logits)) > OTHER_MODEL:
                return (
                    f"the logits of {part.table.name} are {misfit:.0%} away from those that the "
                    "model's last layer gives for its features"
                )
        return None
