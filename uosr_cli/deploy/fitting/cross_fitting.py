"""Scores for unknown rows from scorers that never saw those rows, or not even their class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uosr_cli.data.sampling import folds
from uosr_cli.data.split import Split
from uosr_cli.deploy.fitting.calibration_rows import (
    LEAST_CLASSES,
    CalibrationRows,
    count_classes,
    named_classes,
    rows_if_any,
)
from uosr_cli.deploy.promise import Unknowns
from uosr_cli.engine.graph import Node
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.references import fold_slots
from uosr_cli.scorers.running.requests import Request
from uosr_cli.scorers.running.scoring import GivenValues, Job, ScoringPlan

FOLDS = 4


class Fold(NamedTuple):
    rows: Array  # a mask of the calibration rows that it scores
    references: Node  # the numbers of the references that its scorer may learn from


def _deal(units: Array, seed: int) -> Array:
    return folds(units, FOLDS, np.random.default_rng([seed, 1]))


def _by_class(rows: Split, references: Split, seed: int) -> list[Array]:
    """The fold of each calibration row and of each reference, with each class in one fold."""
    classes = named_classes(rows + references)
    dealt = _deal(classes, seed)
    dealt[~np.isin(classes, classes[: len(rows)])] = -1  # no row needs these withheld
    of_references = slice(len(rows), None)
    if len(np.unique(dealt[of_references])) == 1 < len(np.unique(classes[of_references])):
        # By chance one fold has every reference, and its scorer would be left with none.
        moved = classes == classes[-1]
        dealt[moved] = (dealt[moved] + 1) % FOLDS
    return np.split(dealt, [len(rows)])


def _by_unit(calibration: CalibrationRows, references: Split, seed: int) -> list[Array]:
    """Like `_by_class`, but only for references that also calibrate, and in whole units."""
    joined = calibration.reference_rows >= 0
    of_rows = _deal(np.where(joined, calibration.rows.units, -1), seed)
    of_references = np.full(len(references), -1)
    of_references[calibration.reference_rows[joined]] = of_rows[joined]
    return [of_rows, of_references]


def reference_folds(
    calibration: CalibrationRows, given: GivenValues, seed: int
) -> dict[Unknowns, list[Fold]]:
    """For each kind of unknown classes whose risk can be estimated, the folds that do so."""
    run, rows = calibration.run, calibration.rows
    references = rows_if_any(run, "reference")
    dealt: dict[Unknowns, list[Array]] = {}
    if count_classes(rows) >= LEAST_CLASSES:
        dealt["new"] = _by_class(rows, references, seed)
    dealt["listed"] = _by_unit(calibration, references, seed)
    return {
        kind: [
            Fold(of_rows == fold, given.node(np.flatnonzero(of_references != fold)))
            for fold in np.intersect1d(of_rows[of_rows >= 0], of_references)
        ]
        for kind, (of_rows, of_references) in dealt.items()
    }


def on_scale_of(scores: Array, known: Array, final_known: Array) -> Array:
    """A fold's scores, moved to the same places among the known rows under the final scorer.

    The threshold is for the final scorer, whose scale need not be a fold's.
    """
    steps, first = np.unique(np.sort(known), return_index=True)
    within = scores.clip(steps[0], steps[-1])
    return np.asarray(np.interp(within, steps, np.sort(final_known)[first]) + (scores - within))


class CrossFitting:
    """Plans a method once on every reference, and once for each fold."""

    def __init__(
        self,
        plan: ScoringPlan,
        request: Request,
        folds: Mapping[Unknowns, list[Fold]],
        needs_prediction: bool,
    ) -> None:
        self._plan = plan
        self.job = plan.plan(request, needs_prediction=needs_prediction)
        self._fold_jobs: dict[Unknowns, list[tuple[Array, Job | None]]] = {
            kind: [] for kind in folds
        }
        if self.job is None or "reference" not in self.job.splits:
            return
        for kind, jobs in self._fold_jobs.items():
            for fold in folds[kind]:
                slots = fold_slots(fold.references)
                jobs.append(
                    (fold.rows, plan.plan(request, slots, needs_prediction=False, quiet=True))
                )

    def uncertainties(self, final: Array, known: Array) -> dict[Unknowns, Array] | None:
        """None if the method could not be fitted on some fold."""
        by_kind = {kind: final.copy() for kind in self._fold_jobs}
        for kind, jobs in self._fold_jobs.items():
            for rows, job in jobs:
                if (scored := self._plan.scored(job)) is None:
                    return None
                scores = scored.uncertainty
                by_kind[kind][rows] = on_scale_of(scores[rows], scores[known], final[known])
        return by_kind
