"""Recognising a model by its last layer: its logits are a linear function of its features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.probabilities import LEAST_LOG_PROB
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
            is_unmasked = batch["log_probs"].min(axis=1) > LEAST_LOG_PROB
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
            # It is enough that one split fits, since the first may be the stray one.
            samples = chain([sample], (_first_rows([rows], _CHECKED_ROWS) for rows in splits))
            if any(rows and sketch._fits(*rows) for rows in samples):
                return sketch
        if width > _WIDEST:
            return None
        wanted = 2 * width + _CHECKED_ROWS
        # A short first split is filled up from the others. One of those may be the stray one, so
        # it is then tried alone too.
        for chosen in [splits, splits[:1]] if len(splits[0]) < wanted else [splits]:
            sample = _first_rows(chosen, wanted)
            if sample and (fitted := cls._fitted(*sample, directions, size)):
                return fitted
        return None

    @classmethod
    def _fitted(cls, features: Array, logits: Array, directions: Array, size: float) -> Self | None:
        is_spare = np.arange(len(features)) % 8 == 0
        if (~is_spare).sum() < features.shape[1] + _SPARE_ROWS:
            return None
        weight, bias = least_squares(features[~is_spare], logits[~is_spare] @ directions)
        sketch = cls(directions, weight, bias, size)
        return sketch if sketch._fits(features[is_spare], logits[is_spare]) else None

    def _has_shapes_of(self, features: Array, logits: Array) -> bool:
        return (features.shape[1], logits.shape[1]) == (len(self.weight), len(self.directions))

    def _fits(self, features: Array, logits: Array) -> bool:
        return (
            self._has_shapes_of(features, logits)
            and self._misfit(features, logits) <= LINEAR_TOLERANCE
        )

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
            if not self._has_shapes_of(features, logits):
                continue  # a method that reads such a column refuses its width
            if (misfit := self._misfit(features, logits)) > OTHER_MODEL:
                return (
                    f"the logits of {part.table.name} are {misfit:.0%} away from those that the "
                    "model's last layer gives for its features"
                )
        return None
