"""Each candidate method on the threshold rows, its rule for the aim, and the best of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.classes import OUTSIDE
from uosr_cli.data.truth import BY_PREDICTION, group_values
from uosr_cli.deploy.fitting.aims import Aim
from uosr_cli.deploy.fitting.calibration_rows import (
    ThresholdRows,
    Unknowns,
    count_classes,
    named_classes,
)
from uosr_cli.deploy.fitting.cross_fitting import CrossFitting, folds_of
from uosr_cli.deploy.fitting.group_thresholds import (
    POOL,
    GroupThreshold,
    ThresholdScores,
    group_thresholds,
)
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.errors import AimNotMet
from uosr_cli.io.values import Values
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.thresholds import Operating
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.running.requests import Request
from uosr_cli.scorers.running.scoring import GivenValues, MethodScores, ScoringPlan
from uosr_cli.scorers.scorer import FittedScorerBuilder


class Trial(NamedTuple):
    """One method, and the best that it can do for the aim."""

    request: Request
    keeping: FittedScorerBuilder
    scored: MethodScores
    scores: ThresholdScores
    by_kind: dict[Unknowns, Array]  # its scores, for each kind of unknown classes
    groups: Values | None
    rule: AcceptRule | None = None  # None if it cannot meet the aim
    thresholds: list[GroupThreshold] | None = None

    def accepted(self, uncertainty: Array) -> Array:
        assert self.rule is not None
        return self.rule.accepts(uncertainty, self.groups)

    def outcome(self, kind: Unknowns | None = None) -> Operating:
        uncertainty = self.by_kind[kind] if kind else self.scores.uncertainty
        return self.scores.outcome(self.accepted(uncertainty), 0)


def with_rule(trial: Trial, aim: Aim, by: str | None, group_risks: Mapping[Any, float]) -> Trial:
    if trial.groups is None:
        point = aim.meet(trial.scores.sweep())
        return trial._replace(rule=point and AcceptRule(point.threshold))
    found = group_thresholds(trial.scores, trial.groups, aim, group_risks)
    limits = {each.group: -math.inf if each.threshold is None else each.threshold for each in found}
    rest = limits.pop(POOL) if found[-1].pooled else -math.inf
    is_met = any(each.threshold is not None for each in found)
    return trial._replace(rule=AcceptRule(rest, by, limits) if is_met else None, thresholds=found)


def scored_trials(
    held: ThresholdRows,
    requests: Sequence[Request],
    aim: Aim,
    share: float | None,
    by: str | None,
    seed: int,
) -> tuple[list[Trial], ScoringPlan]:
    run, rows, values = held.run, held.rows, GivenValues()
    folds = folds_of(held, values, seed) if held.unknowns else {}
    plan = ScoringPlan(run, values, seed)
    needs_prediction = aim.needs_labels or by == BY_PREDICTION
    fittings = [CrossFitting(plan, request, folds, needs_prediction) for request in requests]
    planned = [
        (r, each, FittedScorerBuilder(plan, run, r))
        for r, each in zip(requests, fittings)
        if each.job
    ]
    plan.compute()
    trials, classes = [], named_classes(rows) if held.unknowns == "new" else None
    for request, fitting, keeping in planned:
        scored = plan.scored(fitting.job)
        if (
            scored
            and (by_kind := fitting.uncertainties(scored.uncertainty, ~rows.unknown)) is not None
        ):
            kinds = row_kinds(rows.unknown, scored.is_right(rows.labels))
            uncertainty = by_kind[held.unknowns] if held.unknowns else scored.uncertainty
            scores = ThresholdScores(uncertainty, kinds, share, rows.groups, classes)
            groups = group_values(by, rows, predicted_positions(scored)) if by else None
            trials.append(Trial(request, keeping, scored, scores, by_kind, groups))
    return trials, plan


def predicted_positions(scored: MethodScores) -> Array:
    return (
        np.full(len(scored.uncertainty), OUTSIDE)
        if scored.prediction is None
        else scored.prediction
    )


def best_trial(trials: Sequence[Trial], aim: Aim, held: ThresholdRows) -> Trial:
    if met := [trial for trial in trials if trial.rule]:
        return max(met, key=lambda trial: aim.merit(trial.outcome()))
    nearest = min(trials, key=lambda trial: trial.scores.sweep().curve()[1].mean())
    classes = count_classes(held.rows) if held.unknowns == "new" else 0
    sweep, which = (
        nearest.scores.sweep(),
        f"with {nearest.request.label}, the best of {len(trials)}, " * (len(trials) > 1),
    )
    if nearest.thresholds and len(nearest.thresholds) > 1:
        largest = max(nearest.thresholds, key=lambda each: each.rows)
        raise AimNotMet(
            f"{which}no group meets the aim. For the largest, {largest.group}: {largest.remark}"
        )
    raise AimNotMet(which + aim.not_met(sweep, classes))
