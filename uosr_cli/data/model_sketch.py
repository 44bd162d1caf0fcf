"""Recognising a model by its last layer: its logits are a linear function of its features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.numerics.arrays import Array, row_norms
from uosr_cli.numerics.linear import LINEAR_TOLERANCE, least_squares

# Logits with a larger relative error than this are from another model. For comparison, half
# precision gives an error of 0.1%, 8-bit weights 1%, and 4-bit weights 7%.
OTHER_MODEL = 0.1
_COLUMNS = ("features", "log_probs")
_DIRECTIONS = 8
_CHECKED_ROWS = 256
_LEAST_ROWS = 5  # a lone odd row, such as a placeholder, proves nothing
_SPARE_ROWS = 32  # beyond those that it takes to determine a layer
_LEAST_LOGIT = -700  # below this, a logit is masked or its probability was written as 0
_WIDEST = 4096  # recovering a wider layer would take longer than most commands do


def _first_rows(splits: Iterable[Split], count: int) -> tuple[Array, Array] | None:
    """Up to `count` rows of features and logits. Rows with a masked logit are left out."""
    features, logits = list[Array](), list[Array]()
    shapes = []
    for rows in splits:
        missing = count - sum(map(len, features))
        if missing <= 0 or not len(rows) or any(map(rows.why_unavailable, _COLUMNS)):
            continue
        batch = next(rows.batches(_COLUMNS, missing))
        shapes.append([batch[column].shape[1:] for column in _COLUMNS])
        if shapes[-1] == shapes[0]:
            is_unmasked = batch["log_probs"].min(axis=1) > _LEAST_LOGIT
            features.append(batch["features"][is_unmasked])
            logits.append(batch["log_probs"][is_unmasked])
    if not sum(map(len, features)):
        return None
    return np.concatenate(features, dtype=np.float64), np.concatenate(logits, dtype=np.float64)


class ModelSketch(NamedTuple):
    """The last layer, projected onto a few random mixes of the logits so that it stays small."""

    directions: Array  # [classes, mixes]; each sums to 0, so log-probabilities give the same mixes
    weight: Array  # [features, mixes]
    bias: Array
    size: float  # the typical length of a row of mixes

    @classmethod
    def of(cls, splits: Sequence[Split], head: Mapping[str, Any] | None) -> Self | None:
        """Sketch the given last layer, or else fit one. None if it does not fit the rows."""
        if (sample := _first_rows(splits, _CHECKED_ROWS)) is None:
            return None
        features, logits = sample
        width, classes = features.shape[1], logits.shape[1]
        directions = np.random.default_rng(0).normal(size=(classes, _DIRECTIONS))
        directions -= directions.mean(axis=0)
        size = float(np.median(row_norms(logits @ directions)))
        if head is not None and head["weight"].shape == (classes, width):
            sketch = cls(directions, head["weight"].T @ directions, head["bias"] @ directions, size)
            if sketch._misfit(features, logits) <= LINEAR_TOLERANCE:
                return sketch
        wanted = 2 * width + _CHECKED_ROWS
        if width > _WIDEST or (sample := _first_rows(splits, wanted)) is None:
            return None
        features, logits = sample
        is_spare = np.arange(len(features)) % 8 == 0
        if (~is_spare).sum() < width + _SPARE_ROWS:
            return None
        weight, bias = least_squares(features[~is_spare], logits[~is_spare] @ directions)
        sketch = cls(directions, weight, bias, size)
        misfit = sketch._misfit(features[is_spare], logits[is_spare])
        return sketch if misfit <= LINEAR_TOLERANCE else None

    def _misfit(self, features: Array, logits: Array) -> float:
        errors = row_norms(features @ self.weight + self.bias - logits @ self.directions)
        return float(np.median(errors)) / self.size if self.size else math.inf

    def mismatch(self, rows: Split) -> str | None:
        """Describe the first table among `rows` that seems to be from another model, if any."""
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
