"""OpenMax: logits revised by how far a row lies from each class's mean logits."""

from typing import Any, Literal

import numpy as np

from uosr_cli.engine.graph import collect, named, provided, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import TINY, Array, row_norms, sigmoid
from uosr_cli.numerics.portable import pick, row_dots
from uosr_cli.numerics.resources import require_memory
from uosr_cli.numerics.softmax import softmax
from uosr_cli.numerics.weibull import fit_tail, hazard
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import TRAIN_LABELS
from uosr_cli.scorers.blocks.classifying import tail_state, unsaturated
from uosr_cli.scorers.blocks.moments import class_means
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, LABEL, UNMASKED_LOGITS
from uosr_cli.scorers.definition import Formula, method
from uosr_cli.scorers.parameters import Count, Positive

_MOST_CLASSES = 12_000
_CORRECT = step(np.equal)(terms.argmax(UNMASKED_LOGITS), LABEL)


@step
def _mean_logits(of_correct: dict[str, Any], of_all: dict[str, Any], names: Array) -> Any:
    none_correct, empty = of_correct["counts"] == 0, of_all["counts"] == 0
    notes = (
        terms.about_classes(
            names,
            none_correct & ~empty,
            "no correctly classified training rows, so openmax uses the wrong ones.",
        ),
        terms.about_classes(names, empty, "no training rows, so openmax counts it as unknown."),
    )
    means = np.where(none_correct[:, None], of_all["means"], of_correct["means"])
    return {"means": means, "note": " ".join(filter(None, notes))}


@step
def _fits(classes: int) -> bool:
    if classes > _MOST_CLASSES:
        raise Unavailable(
            f"it keeps classes x classes mean logits, and {classes:,} classes are past its "
            f"limit of {_MOST_CLASSES:,}. Use another method."
        )
    require_memory(
        64 * classes**2, f"the mean logits of {classes:,} classes", "Use another method."
    )
    return True


def _distance_to_mean(logits: Array, classes: Array, means: Array, distance: str) -> Any:
    centres = means[classes]
    euclidean = row_norms(logits - centres)
    if distance == "euclidean":
        return euclidean
    cosine = row_dots(logits, centres) / np.maximum(row_norms(logits) * row_norms(centres), TINY)
    return (euclidean / 200 if distance == "eucos" else 0) + 1 - cosine


@step
def _tails(
    distances: Array, labels: Array, correct: Array, names: Array, size: int, shift: float
) -> Any:
    tails = []
    for label in range(len(names)):
        rows = np.flatnonzero(labels == label)
        rows = rows[correct[rows]] if correct[rows].any() else rows
        tails.append(fit_tail(distances[rows], size, 1, shift))
    return tail_state(tails, names)


@step
def _revised(logits: Array, means: Array, distance: str, tails: Array, alpha: int) -> Array:
    """The known classes' revised logits, and last that of the unknown class."""
    alpha = min(alpha, len(means))
    rows = np.arange(len(logits))
    logits = logits.astype(np.float64)
    revised = np.column_stack([logits, np.zeros(len(rows))])
    unranked = logits.copy()
    for rank in range(alpha):
        top = unranked.argmax(axis=1)
        outlying = -np.expm1(-hazard(_distance_to_mean(logits, top, means, distance), tails[top]))
        moved = logits[rows, top] * outlying * (alpha - rank) / alpha
        revised[rows, top] -= moved
        revised[:, -1] += moved
        unranked[rows, top] = -np.inf
    return revised


@step
def _verdict(revised: Array, of_unknown: bool) -> dict[str, Array]:
    best = revised[:, :-1].argmax(axis=1)
    chosen = np.full(len(best), revised.shape[1] - 1) if of_unknown else best
    others = np.where(np.arange(revised.shape[1]) == chosen[:, None], -np.inf, revised)
    log_odds = (pick(revised, chosen) - softmax(others).log_sum_exp()) * (1 if of_unknown else -1)
    return {"class": best, "uncertainty": unsaturated(sigmoid(log_odds), log_odds)}


@method("openmax", "classifiers", "Bendale & Boult 2016", tail=(10, 20, 40))
def openmax(
    tail: Count = 20,
    alpha: Count = 10,
    translation: Positive = 10000,
    distance: Literal["eucos", "euclidean", "cosine"] = "eucos",
    score: Literal["unknown", "known"] = "unknown",
) -> Formula:
    """The softmax probability of an extra logit, made of what the top `alpha` logits give up

    The extra logit stands for an unknown class. The logit of rank i gives up the share (alpha + 1 -
    i) / alpha of itself, times a Weibull CDF of the row's distance to that class's mean logits. The
    Weibull is fitted on the `tail` farthest training rows that are classified correctly. The
    distance `eucos` is the Euclidean distance / 200 plus the cosine distance. `score=known` gives 1
    - the largest probability of a known class instead. The method takes at most 12,000 classes.
    """
    logits = provided(_fits(terms.CLASS_COUNT), UNMASKED_LOGITS)
    means = _mean_logits(class_means(logits, _CORRECT), class_means(logits), CLASS_NAMES)
    train_distances = collect(
        "train", step(_distance_to_mean)(UNMASKED_LOGITS, LABEL, means["means"], distance)
    )
    correct = collect("train", _CORRECT)
    tails = _tails(train_distances, TRAIN_LABELS, correct, CLASS_NAMES, tail, translation)["tails"]
    centres = named("mean_logits", means["means"])
    revised = _revised(UNMASKED_LOGITS, centres, distance, named("tails", tails), alpha)
    verdict = _verdict(revised, score == "unknown")
    return Formula(verdict["uncertainty"], verdict["class"])
