"""Each candidate method on the calibration rows, its rule for the aim, and the best of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uosr_cli.data.probabilities import are_fractions
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.deploy.aims import Aim
from uosr_cli.deploy.fitting.calibration_rows import CalibrationRows, count_classes, named_classes
from uosr_cli.deploy.fitting.cross_fitting import CrossFitting, reference_folds
from uosr_cli.deploy.fitting.group_thresholds import (
    CalibrationScores,
    GroupThreshold,
    group_thresholds,
)
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.promise import Unknowns
from uosr_cli.deploy.rule import POOL, AcceptRule
from uosr_cli.errors import AimNotMet, InputError
from uosr_cli.io.values import Values
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.thresholds import Operating
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.running.requests import Request
from uosr_cli.scorers.running.scoring import GivenValues, MethodScores, ScoringPlan
from uosr_cli.scorers.scorer import FittedScorerBuilder
from uosr_cli.vocabulary import ABSTAINED


class Trial(NamedTuple):
    """One method, and the best that it can do for the aim."""

    request: Request
    builder: FittedScorerBuilder
    scored: MethodScores
    scores: CalibrationScores
    by_kind: dict[Unknowns, Array]  # its scores, for each kind of unknown classes
    groups: Values | None  # of `--by`
    rule: AcceptRule | None = None  # None if it cannot meet the aim
    thresholds: list[GroupThreshold] | None = None
    is_sure: bool = True  # whether the calibration rows support the aim's probability

    def accepted(self, kind: Unknowns | None = None) -> Array:
        assert self.rule is not None
        return self.rule.accepts(
            self.by_kind[kind] if kind else self.scores.uncertainty, self.groups
        )

    def outcome(self, kind: Unknowns | None = None) -> Operating:
        return self.scores.outcome(self.accepted(kind))


def scored_trials(
    calibration: CalibrationRows, requests: Sequence[Request], settings: FitSettings
) -> tuple[list[Trial], ScoringPlan]:
    """Fit every candidate, and score the calibration rows with it."""
    run, rows, unknowns = calibration[:3]
    given = GivenValues()
    by = settings.by
    folds = reference_folds(calibration, given, settings.seed) if unknowns else {}
    plan = ScoringPlan(run, given, settings.seed)
    needs_prediction = settings.aim.needs_labels or by == BY_PREDICTION
    planned = [
        (request, fitting, FittedScorerBuilder(plan, run, request))
        for request in requests
        if (fitting := CrossFitting(plan, request, folds, needs_prediction)).job
    ]
    plan.compute()
    trials = []
    classes = named_classes(rows) if unknowns == "new" else None
    share, sample_rows = settings.unknown_share, calibration.sample_rows()
    if calibration.sample is not None and sample_rows is None:
        share = None  # the rows are one sample, and need no weights
    for request, fitting, builder in planned:
        if (scored := plan.scored(fitting.job)) is None:
            continue
        if (by_kind := fitting.uncertainties(scored.uncertainty, ~rows.unknown)) is None:
            continue
        scores = CalibrationScores(
            by_kind[unknowns] if unknowns else scored.uncertainty,
            row_kinds(rows.unknown, rows.is_right(scored.prediction)),
            share,
            rows.dependent_units,
            classes,
            sample_rows,
        )
        groups = stratum_values(by, rows, scored.prediction, strict=True) if by else None
        trials.append(Trial(request, builder, scored, scores, by_kind, groups))
    if not trials:
        raise InputError(f"no method can run: {plan.skipped[0].reason}.")
    return trials, plan


def _confidence_threshold(trial: Trial, least_confidence: float) -> float:
    """The threshold on the uncertainty, which is the negative of a confidence."""
    confidences = -trial.scores.uncertainty[trial.scores.uncertainty < ABSTAINED]
    low, high = confidences.min(), confidences.max()
    if are_fractions(confidences):
        low, high = min(low, 0), max(high, 1)
    # The column's own 0.7 may be a float32, which is a little below the 0.7 that was typed.
    stored = float(np.array(least_confidence).astype(trial.scored.precision))
    if not low <= stored <= high:
        raise InputError(
            f"`--threshold {least_confidence:g}` lies outside the range of the column "
            f"'{trial.request.label}', which is {low:g} to {high:g}. Give the least confidence to "
            "accept, in the column's own units."
        )
    return -min(least_confidence, stored)


def with_rules(trials: Sequence[Trial], settings: FitSettings) -> list[Trial]:
    """Delta is shared among the trials, so that the promise holds whichever is chosen."""
    aim = settings.aim.shared_among(len(trials))

    def with_rule(trial: Trial) -> Trial:
        if trial.groups is None:
            sweep = trial.scores.sweep()
            if settings.threshold is not None and trial.request.is_confidence:
                return trial._replace(rule=AcceptRule(_confidence_threshold(trial, aim.target)))
            if (point := aim.meet(sweep)) is None:
                return trial
            return trial._replace(
                rule=AcceptRule(point.threshold), is_sure=aim.is_sure(sweep, point)
            )
        thresholds = group_thresholds(trial.scores, trial.groups, aim, settings.group_risks or {})
        if all(group.threshold is None for group in thresholds):
            return trial._replace(thresholds=thresholds)
        limits = {g.group: -math.inf if g.threshold is None else g.threshold for g in thresholds}
        for_the_rest = limits.pop(POOL) if thresholds[-1].pooled else -math.inf
        return trial._replace(
            rule=AcceptRule(for_the_rest, settings.by, limits),
            thresholds=thresholds,
            is_sure=all(group.is_sure for group in thresholds),
        )

    return list(map(with_rule, trials))


def best_trial(trials: Sequence[Trial], aim: Aim, calibration: CalibrationRows) -> Trial:
    if met := [trial for trial in trials if trial.rule]:
        return max(met, key=lambda trial: aim.merit(trial.outcome()))
    nearest = min(trials, key=lambda trial: trial.scores.sweep().curve()[1].mean())
    if nearest.thresholds and len(nearest.thresholds) > 1:
        largest = max(nearest.thresholds, key=lambda group: group.rows)
        why = f"no group meets the aim. For the largest, {largest.group}: {largest.remark}"
    else:
        classes = count_classes(calibration.rows) if calibration.unknowns == "new" else 0
        why = aim.shared_among(len(trials)).why_not_met(nearest.scores.sweep(), classes)
    if len(trials) > 1:
        why = f"with {nearest.request.label}, the best of {len(trials)}, {why}"
    raise AimNotMet(why)
