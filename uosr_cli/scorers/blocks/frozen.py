"""The training rows of heads that stand in for a specially trained model."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, content_order
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES, TRAIN_LABELS
from uosr_cli.scorers.blocks.terms import FEATURES

ON_FROZEN_FEATURES = "it trains a head on frozen features, where the original trains the model"


@step
def _training_rows(features: Array, labels: Array) -> dict[str, Any]:
    """Sort the rows by content, and scale all features alike, which keeps their geometry."""
    order = content_order(features)
    rows = features[order].astype(np.float32)
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= mean
    scale = float(np.sqrt(np.einsum("ij,ij->", rows, rows, dtype=np.float64) / rows.size))
    if not 0 < scale < np.inf:
        raise Unavailable(
            "the training rows are all the same, so there is no spread to learn from. Give more "
            "varied rows."
        )
    rows /= scale
    classes, numbers = np.unique(labels[order], return_inverse=True)
    return {"rows": rows, "labels": numbers, "classes": classes, "mean": mean, "scale": scale}


# Centred `rows` of mean square 1, and `labels` that number the `classes` which have rows.
TRAINING: Node = named("train", _training_rows(TRAIN_FEATURES, TRAIN_LABELS))
SCALED = (FEATURES - TRAINING["mean"]) / TRAINING["scale"]
