"""What the open-set classifiers share: their training rows, tails and probabilities."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, collect, named, provided, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array, content_order, members
from uosr_cli.numerics.weibull import Tail
from uosr_cli.scorers.blocks.bank import TRAIN_LABELS
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, FEATURES, SEED, about_classes

SLOW = "it is one of the slow SVM family"
MAX_KERNEL_ROWS = 20_000
_TIE_BREAK = 1e-9


@step
def _within_limit(labels: Array, per_class: int | None, kernel: str | None) -> bool:
    counts = np.bincount(labels)
    counts = np.minimum(counts[counts > 0], per_class or len(labels))
    rows = {"all": counts.sum(), "class": counts.max(), None: 0}[kernel]
    if rows > MAX_KERNEL_ROWS:
        fits = MAX_KERNEL_ROWS // (len(counts) if kernel == "all" else 1)
        raise Unavailable(
            f"a kernel of {rows:,} training rows is past the limit of {MAX_KERNEL_ROWS:,}. "
            f"Subsample with the parameter per_class={fits} or less."
        )
    if len(counts) < 2 and kernel != "class":
        raise Unavailable("it needs training rows of two classes or more. Add them to train.")
    return True


@step
def _training_set(
    features: Array, labels: Array, names: Array, per_class: int | None, seed: int
) -> dict[str, Any]:
    # A solver's result depends slightly on the order of the rows, so sort them by their content.
    order = content_order(features)
    order = order[np.argsort(labels[order], kind="stable")]
    groups = members(labels[order])
    notes = []
    if per_class and max(map(len, groups)) > per_class:
        random = np.random.default_rng(seed)
        order = order[np.concatenate([random.permutation(group)[:per_class] for group in groups])]
        notes.append(
            f"per_class={per_class}: trained on a seeded subsample of {len(order):,} of the "
            f"{len(labels):,} training rows."
        )
    rows = features[order].astype(np.float64)
    counts = np.bincount(labels, minlength=len(names))
    notes.append(about_classes(names, counts == 0, "no training rows, so never predicted."))
    return {
        "rows": rows - rows.mean(axis=0),
        "mean": rows.mean(axis=0),
        "variance": rows.var(),
        "labels": labels[order],
        "classes": np.flatnonzero(counts),
        "priors": counts[counts > 0] / counts.max(),
        "names": names[counts > 0],
        "note": " ".join(filter(None, notes)),
    }


def training_set(per_class: int | None, kernel: str | None) -> Node:
    """The centred float64 training `rows`, sorted by class.

    `kernel` says which rows one kernel matrix covers: "all", one "class", or None for no kernel.
    """
    features = collect("train", provided(_within_limit(TRAIN_LABELS, per_class, kernel), FEATURES))
    return named("train", _training_set(features, TRAIN_LABELS, CLASS_NAMES, per_class, SEED))


def tail_state(tails: list[Tail], names: Array) -> dict[str, Any]:
    steps = np.array([tail.shape == 0 and np.isfinite(tail.anchor) for tail in tails])
    remark = "too few distinct scores to fit a Weibull tail, so a step function stands in for it."
    return {"tails": np.array(tails), "note": about_classes(names, steps, remark)}


def unsaturated(probability: Array, log_odds: Array) -> Array:
    """The probability to within 1e-9, still ordered by `log_odds` where it has reached 0 or 1."""
    order = 0.5 + np.arctan(np.arcsinh(log_odds)) / np.pi
    return np.asarray(probability + _TIE_BREAK * (order - probability))
