"""Scores for unknown rows from scorers that were not taught those rows, or not even their class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uosr_cli.deploy.fitting.calibration_rows import (
    LEAST_CLASSES,
    ThresholdRows,
    Unknowns,
    count_classes,
    named_classes,
)
from uosr_cli.engine.graph import Node
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.references import fold_slots
from uosr_cli.scorers.running.requests import Request
from uosr_cli.scorers.running.scoring import GivenValues, ScoringPlan

FOLDS = 4


class Fold(NamedTuple):
    rows: Array  # a mask of the threshold rows that it scores
    references: Node  # the numbers of those that its scorer may learn from


def _dealt(units: Array, seed: int) -> Array:
    """The fold of each unit, and -1 where the unit is."""
    distinct, codes = np.unique(units[units >= 0], return_inverse=True)
    folds = np.full(len(units), -1)
    folds[units >= 0] = np.random.default_rng([seed, 1]).permutation(len(distinct))[codes] % FOLDS
    return folds


def folds_of(held: ThresholdRows, values: GivenValues, seed: int) -> dict[Unknowns, list[Fold]]:
    """For each kind of unknown rows whose risk can be estimated, the folds that do so."""
    rows, found = held.rows, dict[Unknowns, list[Fold]]()
    references = held.run.rows("reference") if held.run.has("reference") else None
    count = len(references) if references else 0

    def folds(of_rows: Array, of_references: Array) -> list[Fold]:
        return [
            Fold(of_rows == fold, values.node(np.flatnonzero(of_references != fold)))
            for fold in np.unique(of_rows[of_rows >= 0])
            if (of_references == fold).any()
        ]

    if count_classes(rows) >= LEAST_CLASSES:
        dealt = _dealt(named_classes(rows + references if references else rows), seed)
        found["new"] = folds(*np.split(dealt, [len(rows)]))
    joined = held.reference_rows >= 0
    dealt = _dealt(
        np.where(joined, np.arange(len(rows)) if rows.groups is None else rows.groups, -1), seed
    )
    of_references = np.full(count, -1)
    of_references[held.reference_rows[joined]] = dealt[joined]
    return found | {"listed": folds(dealt, of_references)}


def on_scale_of(scores: Array, known: Array, final_known: Array) -> Array:
    """A fold's scores, moved to the same places among the known rows under the final scorer.

    The threshold is for the final scorer, whose scale need not be a fold's.
    """
    theirs, first = np.unique(np.sort(known), return_index=True)
    within = scores.clip(theirs[0], theirs[-1])
    return np.asarray(np.interp(within, theirs, np.sort(final_known)[first]) + (scores - within))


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
        taught = self.job is not None and "reference" in self.job.splits
        self._jobs = {
            kind: [
                (
                    f.rows,
                    plan.plan(
                        request, fold_slots(f.references), needs_prediction=False, quiet=True
                    ),
                )
                for f in each
                if taught
            ]
            for kind, each in folds.items()
        }

    def uncertainties(self, final: Array, known: Array) -> dict[Unknowns, Array] | None:
        """None if the method could not be fitted on some fold."""
        found = {kind: final.copy() for kind in self._jobs}
        for kind, jobs in self._jobs.items():
            for rows, job in jobs:
                if (scored := self._plan.scored(job)) is None:
                    return None
                scores = scored.uncertainty
                found[kind][rows] = on_scale_of(scores[rows], scores[known], final[known])
        return found
