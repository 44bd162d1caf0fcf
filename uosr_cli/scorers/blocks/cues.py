"""The cues that `posterior` weighs: signs that a row is misclassified or of an unknown class."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.engine.graph import Node, collect, either, named, portable_step, step, when, whether
from uosr_cli.numerics.arrays import TINY, Array, blocks, even_sample, row_norms
from uosr_cli.numerics.covariance import span_whitener, spectrum_of
from uosr_cli.numerics.neighbours import Largest, Neighbours
from uosr_cli.numerics.portable import (
    Tensor,
    as_float64,
    asinh,
    column_stack,
    look_up,
    matmul,
    namespace,
    pick,
    portable,
    row_dots,
    row_sums,
    with_entries,
)
from uosr_cli.numerics.softmax import Softmax
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.blocks.bank import BANK, BANK_LABELS, search
from uosr_cli.scorers.blocks.distances import to_centres
from uosr_cli.scorers.blocks.moments import class_means, compact_moments
from uosr_cli.scorers.blocks.references import nearest_to_references, of_references
from uosr_cli.scorers.blocks.terms import CORRECT, LABEL, LOG_SUM_EXP, PREDICTION, SOFTMAX, UNIT

_NEIGHBOURS = 10
_LEAST_DISTANCE = 1e-5  # float32 cosines say nothing below this
_SHRINKAGE = 0.1
_TRIAL_ROWS = 400
_ERROR_SLACK = 1.5
_LEAST_ERROR = 0.01


@step
def _geometry(moments: dict[str, Any], classes: dict[str, Any]) -> dict[str, Any]:
    """The whitening matrices for the within-class and the overall covariance.

    The shrinkage is strong, so it is accurate enough to keep them in float32, and to take the
    within-class covariance as the total minus the between-class one.
    """
    width = len(moments["mean"])
    arrays = {"mean": moments["mean"]}
    inside = offsets = classes["means"] - moments["mean"]
    if "batches" in moments:  # fewer rows than features: work in their span
        values, arrays["basis"] = spectrum_of(moments)
        inside = offsets @ arrays["basis"]
        overall = np.diag(values[: inside.shape[1]])
    else:
        overall = moments["covariance"]
    between = (inside.T * classes["counts"]) @ inside / moments["count"]
    floor = 1e-6 * np.trace(between) / width  # for one-row classes
    for name, matrix, least in (("within", overall - between, floor), ("overall", overall, 0)):
        arrays[name], outside = span_whitener(matrix, _SHRINKAGE, width, least)
        if "basis" in arrays:
            arrays[f"{name}_outside"] = np.array([outside])
    arrays["centres"] = _whitened(_parted(offsets, arrays), arrays, "within")
    return {k: v.astype(np.float32) for k, v in arrays.items()} | {"empty": classes["counts"] == 0}


@portable
def _parted(centred: Tensor, geometry: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
    """The rows' coordinates in the basis, and what is left of them outside it."""
    if "basis" not in geometry:
        return centred, None
    inside = matmul(centred, geometry["basis"])
    return inside, centred - matmul(inside, geometry["basis"].T)


@portable
def _whitened(parts: tuple[Tensor, Tensor | None], geometry: dict[str, Any], name: str) -> Tensor:
    rows, rest = matmul(parts[0], geometry[name]), parts[1]
    return rows if rest is None else column_stack([rows, rest * geometry[f"{name}_outside"]])


_GEOMETRY = named("geometry", _geometry(compact_moments(UNIT), class_means(UNIT)))
_CENTRED = UNIT - _GEOMETRY["mean"]
_PARTS = step(_parted)(_CENTRED, _GEOMETRY)
_WITHIN, _OVERALL = (step(_whitened)(_PARTS, _GEOMETRY, name) for name in ("within", "overall"))
_DISTANCES = to_centres(_WITHIN, _GEOMETRY["centres"], _GEOMETRY["empty"])
# Directions in which classes differ, and directions in which all training rows differ little.
CLASS_DIRECTION, OVERALL_DIRECTION = terms.unit(_WITHIN), terms.unit(_OVERALL)


@portable_step
def _softmax_cues(softmax: Softmax) -> Tensor:
    xp = namespace(softmax.rest)
    return column_stack([asinh(softmax.log_odds()), xp.log(xp.maximum(softmax.entropy(), TINY))])


@portable_step
def _log_distances(neighbours: Neighbours, k: int) -> Tensor:
    xp, cosines = namespace(neighbours.values), as_float64(neighbours.values[:, : int(k)])
    return xp.log(xp.maximum(1 - cosines, _LEAST_DISTANCE))


@portable_step
def _distance_cues(logs: Tensor) -> Tensor:
    return column_stack([logs[:, :1], logs[:, -1:]])


@portable_step
def _vote_cues(logs: Tensor, neighbours: Neighbours, labels: Array, predictions: Tensor) -> Tensor:
    xp = namespace(logs)
    agrees = look_up(labels, neighbours.rows[:, : logs.shape[1]]) == predictions[:, None]
    weights = xp.exp(4 * (logs[:, :1] - logs))
    vote = row_dots(weights, agrees) / row_sums(weights)
    nearest_agreeing = xp.min(xp.where(agrees, logs, logs[:, -1:]), axis=1)
    rival = xp.min(xp.where(agrees, logs[:, -1:], logs), axis=1)
    return column_stack([xp.log((1.01 - vote) / (0.01 + vote)), nearest_agreeing - rival])


@portable_step
def _gaussian_cues(distances: Tensor, overall: Tensor, predictions: Tensor) -> Tensor:
    xp, distances = namespace(distances), as_float64(distances)
    nearest = xp.min(distances, axis=1)
    # An empty class is infinitely far.
    distances = xp.minimum(xp.maximum(distances, 1e-9), 100 * nearest[:, None] + 1)
    predicted = pick(distances, predictions)
    rival = xp.min(with_entries(distances, predictions, math.inf), axis=1)
    return column_stack(
        [xp.log(predicted), nearest - row_dots(overall, overall), xp.log(predicted / rival)]
    )


@portable_step
def _shape_cues(unit: Tensor, centred: Tensor) -> Tensor:
    xp = namespace(unit)
    return xp.log(column_stack([row_sums(xp.abs(unit)), row_norms(centred)]) + 1e-6)


class _Block(NamedTuple):
    """A group of cues, which is used only if the run has the inputs for it."""

    of_rows: Node
    of_references: Node
    # For each cue, the weights to expect in the log-odds of being wrong, and of being unknown.
    priors: tuple[tuple[float, float], ...]
    trust: Node | None = None  # a factor on the weights for being unknown

    def condition(self) -> Node:
        return self.of_rows + collect("val", self.of_rows)


def _block(cues: Node, *priors: tuple[float, float]) -> _Block:
    return _Block(cues, of_references(cues), priors)


def _neighbour_block(
    cues: Callable[[Node, Node, Node], Node], *priors: tuple[float, float]
) -> _Block:
    """Cues from the nearest training rows. The other few-shot methods share these searches."""
    k = named("k", step(min)(step(len)(BANK), _NEIGHBOURS))
    to_rows, to_references = search(UNIT, BANK, Largest, k), nearest_to_references(k)
    return _Block(
        cues(_log_distances(to_rows, k), to_rows, PREDICTION),
        cues(_log_distances(to_references, k), to_references, of_references(PREDICTION)),
        priors,
    )


def _nearest_own_and_other(rows: Array, labels: Array, bank: Array, bank_labels: Array) -> Array:
    """Each row's best cosine to a training row of its own class, and to one of another class."""
    best = np.full((2, len(rows)), -2, np.float32)
    for span in blocks(len(bank), 1024):
        cosines, is_own = rows @ bank[span].T, labels[:, None] == bank_labels[span]
        own = cosines.max(axis=1, where=is_own, initial=-2)
        cosines[is_own] = -2
        np.maximum(best, [own, cosines.max(axis=1)], out=best)
    return best


@step
def _distance_trust(
    val: Array, labels: Array, correct: Array, bank: Array, bank_labels: Array
) -> float:
    """From 0 to 1: how far the distance to the training rows can be taken to mean unknown.

    The nearest training row is tried on val as a classifier, and as a detector of rows whose own
    class is hidden from it. It is trusted in full if it errs about as rarely as the model does.
    """
    sample = even_sample(val, _TRIAL_ROWS)
    own, other = _nearest_own_and_other(val[sample], labels[sample], bank, bank_labels)
    misranked = np.mean(np.maximum(own, other)[:, None] < other)
    error = max(misranked, np.mean(own <= other))
    allowed = _ERROR_SLACK * (1 - correct.mean() + _LEAST_ERROR)
    return float(min(allowed / (error + _LEAST_ERROR), 1) ** 3)


_DISTANCE_TRUST = _distance_trust(
    *(collect("val", rows) for rows in (UNIT, LABEL, CORRECT)), BANK, BANK_LABELS
)
_SOFTMAX_BLOCK = _block(_softmax_cues(SOFTMAX), (1, 0), (0, 0.15))
_GAUSSIAN_BLOCK = _block(_gaussian_cues(_DISTANCES, _OVERALL, PREDICTION), (0, 0), (0, 0.2), (0, 0))
_DISTANCE_BLOCK = _neighbour_block(lambda logs, *_: _distance_cues(logs), (0, 1), (0, 0))
_OPTIONAL_BLOCKS = (
    _block(-LOG_SUM_EXP, (0, 0.15)),
    _DISTANCE_BLOCK._replace(trust=either(_DISTANCE_TRUST, None)),
    _neighbour_block(
        lambda logs, neighbours, predictions: _vote_cues(
            logs, neighbours, BANK_LABELS, predictions
        ),
        (0.3, 0),
        (0.5, 0),
    ),
    _GAUSSIAN_BLOCK,
    _block(_shape_cues(UNIT, _CENTRED), (0, 0), (0, 0)),
)


@step
def _prior_weights(priors: tuple[tuple[float, float], ...], trust: float | None) -> Array:
    return np.asarray(np.multiply(priors, [1, 1 if trust is None else trust]).T)


def _gathered(part: Callable[[_Block], Node]) -> Node:
    return terms.side_by_side(
        part(_SOFTMAX_BLOCK), *(when(b.condition(), part(b), None) for b in _OPTIONAL_BLOCKS)
    )


CUES = _gathered(lambda block: block.of_rows)
REFERENCE_CUES = _gathered(lambda block: block.of_references)
PRIORS = _gathered(lambda block: _prior_weights(block.priors, block.trust))  # [2, cues]
HAS_CLASS_GEOMETRY = whether(_GAUSSIAN_BLOCK.condition())
