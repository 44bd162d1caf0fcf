"""Fit a scorer, and choose its threshold on rows that it has not seen."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.classes import OUTSIDE
from uosr_cli.data.columns import listing
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import BY_PREDICTION, group_values, require_skill
from uosr_cli.deploy.aims import Aim
from uosr_cli.deploy.cross_fitting import CrossFitting, folds_of
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.group_thresholds import POOL, GroupThreshold, ThresholdScores, group_thresholds
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.deploy.threshold_report import Candidate, FitReport, Threshold
from uosr_cli.deploy.threshold_rows import (
    ThresholdRows,
    Unknowns,
    count_classes,
    named_classes,
    threshold_rows,
    threshold_source,
)
from uosr_cli.errors import AimNotMet, InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Values
from uosr_cli.metrics.drift import Baseline
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import INC, OOD, row_kinds
from uosr_cli.metrics.thresholds import Operating
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import plain, signature
from uosr_cli.scorers.choice import MethodLike, listed
from uosr_cli.scorers.requests import Request, requests_for, splits_needed
from uosr_cli.scorers.scorer import Keeping
from uosr_cli.scorers.scoring import GivenValues, MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED

_WORST_CASE_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
_SUMMARY_ROWS = 10_000
_NOVEL_SHARES = {"new": 0.6, "listed": 0.02}  # of unknown rows that resemble no reference


def _informed(request: Request, share: float | None, unknowns: Unknowns) -> Request:
    """A method that has a parameter for what the aim says of the unknown rows gets its value."""
    if request.spec is None or share is None:
        return request
    spec = request.spec.suggesting(unknown_share=float(share), novel_share=_NOVEL_SHARES[unknowns])
    return request.with_spec(spec)._replace(probability=None)


class Fitted(NamedTuple):
    rejector: Rejector
    report: FitReport


class _Trial(NamedTuple):
    """One method, and the best that it can do for the aim."""

    request: Request
    keeping: Keeping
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


def _with_rule(trial: _Trial, aim: Aim, by: str | None, group_risks: Mapping[Any, float]) -> _Trial:
    if trial.groups is None:
        point = aim.meet(trial.scores.sweep())
        return trial._replace(rule=point and AcceptRule(point.threshold))
    found = group_thresholds(trial.scores, trial.groups, aim, group_risks)
    limits = {each.group: -math.inf if each.threshold is None else each.threshold for each in found}
    rest = limits.pop(POOL) if found[-1].pooled else -math.inf
    is_met = any(each.threshold is not None for each in found)
    return trial._replace(rule=AcceptRule(rest, by, limits) if is_met else None, thresholds=found)


def _trials(
    held: ThresholdRows,
    requests: Sequence[Request],
    aim: Aim,
    share: float | None,
    by: str | None,
    seed: int,
) -> tuple[list[_Trial], ScoringPlan]:
    run, rows, values = held.run, held.rows, GivenValues()
    folds = folds_of(held, values, seed) if held.unknowns else {}
    plan = ScoringPlan(run, values, seed)
    needs_prediction = aim.needs_labels or by == BY_PREDICTION
    fittings = [CrossFitting(plan, request, folds, needs_prediction) for request in requests]
    planned = [(r, each, Keeping(plan, run, r)) for r, each in zip(requests, fittings) if each.job]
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
            groups = group_values(by, rows, _positions(scored)) if by else None
            trials.append(_Trial(request, keeping, scored, scores, by_kind, groups))
    return trials, plan


def _positions(scored: MethodScores) -> Array:
    return (
        np.full(len(scored.uncertainty), OUTSIDE)
        if scored.prediction is None
        else scored.prediction
    )


def _best(trials: Sequence[_Trial], aim: Aim, held: ThresholdRows) -> _Trial:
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


def _guarantee(
    aim: Aim, share: float | None, held: ThresholdRows, by: str | None, methods: int
) -> str:
    rows = held.rows
    if held.unknowns == "new":
        mix = f"a share of {share:.4g} is of new unknown classes"
        mix += f", drawn like the {count_classes(rows)} that set the threshold"
    elif share:
        mix = f"a share of {share:.4g} is of the listed unknown classes, and none is of another"
    elif not rows.unknown.any():
        mix = "none of them is of an unknown class"
    else:
        mix = f"a share of {rows.unknown.mean():.4g} is unknown, as it is there"
    chosen = (
        f"It allows for choosing among these {methods} methods, and no others."
        if methods > 1
        else "The method and aim must not have been chosen on those rows."
    )
    rest = chosen if aim.promises_risk else "Nothing is promised about the risk."
    return f"{aim.claim(by)}, if new rows are drawn like the calibration rows and {mix}. {rest}"


def _worst_case(point: Operating) -> list[dict[str, float]]:
    def at(share: float) -> dict[str, float]:
        known = (1 - share) * point.coverage
        return {
            "unknown_share": share,
            "risk": (known * (point.risk or 0) + share) / (known + share),
        }

    return list(map(at, _WORST_CASE_SHARES))


def _baseline(trial: _Trial, seed: int) -> Baseline:
    scores, unknown = trial.scores, trial.scores.kinds == OOD
    count = min(len(unknown), _SUMMARY_ROWS)
    rows = np.sort(np.random.default_rng(seed).permutation(len(unknown))[:count])
    return Baseline(
        scores.uncertainty[rows],
        _positions(trial.scored)[rows].astype(np.int32),
        scores.kinds[rows],
        trial.accepted(scores.uncertainty)[rows],
        trial.by_kind["new"][rows[unknown[rows]]] if "new" in trial.by_kind else np.zeros(0),
        float(unknown.mean() if scores.unknown_share is None else scores.unknown_share),
    )


def _candidates(trials: Sequence[_Trial], best: _Trial, aim: Aim) -> list[Candidate]:
    points = [trial.outcome() if trial.rule else None for trial in trials]
    ranked = sorted(
        zip(trials, points), key=lambda pair: -aim.merit(pair[1]) if pair[1] else math.inf
    )
    return [
        Candidate(
            method=trial.request.label,
            uses=trial.scored.uses,
            coverage=point.coverage if point else None,
            risk=point.risk if point else None,
            chosen=trial is best,
        )
        for trial, point in ranked
    ]


def _pool_notes(thresholds: Iterable[GroupThreshold]) -> Iterator[str]:
    for each in thresholds:
        if each.pooled:
            yield (
                f"{len(each.pooled):,} groups have too few rows for a threshold of their own, and "
                f"are pooled: {listing(each.pooled, 5)}. The promise is for the pool, not for each."
            )
        if each.remark:
            yield f"{each.group}: {each.remark}"


def _check_options(
    aim: Aim, unknowns: str, by: str | None, group_risks: Mapping[Any, float]
) -> None:
    if unknowns not in ("new", "listed"):
        raise InputError(f"--unknowns must be new or listed, not '{unknowns}'.")
    if group_risks and not (by and aim.promises_risk):
        raise InputError("--group-risk needs --by and --max-risk. Add them, or leave it out.")
    if by == "label" or (by and aim.name == "threshold"):
        raise InputError(
            "--by takes prediction or a column that new rows have too, and an aim other "
            "than --threshold."
        )


def _requests(run: Run, methods: Sequence[MethodLike], aim: Aim, labelled: bool) -> list[Request]:
    if (
        not listed(methods)
        and not run.scores
        and not run.confidences
        and not run.rows(EVALUATED).slices[0].table.confidence
    ):
        raise InputError("name the scorer: --method, or --score or --confidence for a column.")
    requests = [request._replace(probability=None) for request in requests_for(run, methods, ())]
    if len(requests) > 1 and (aim.name == "threshold" or not labelled):
        raise InputError(
            "choosing among methods needs labels, and an aim other than --threshold. Give "
            "one method."
        )
    return requests


def fit(
    run: Run | TableLike,
    method: MethodLike | Sequence[MethodLike] = None,
    *,
    score: str | None = None,
    confidence: str | None = None,
    max_risk: float | None = None,
    delta: float = 0.05,
    keep_correct: float | None = None,
    coverage: float | None = None,
    error_cost: float | None = None,
    threshold: float | None = None,
    calibration: TableLike | None = None,
    unknown_share: float | None = None,
    unknowns: Unknowns = "new",
    by: str | None = None,
    group_risks: Mapping[Any, float] | None = None,
    show: Sequence[str] = (),
    seed: int = 0,
) -> Fitted:
    """Give one aim, and one method or several to choose among.

    `by` gives each prediction, or each value of a column, its own threshold. Raises `AimNotMet`,
    saying what could be met, if no threshold meets the aim.
    """
    aim = Aim.among((max_risk, keep_correct, coverage, error_cost, threshold), delta, unknown_share)
    _check_options(aim, unknowns, by, group_risks or {})
    run = as_run(run)
    run.scores += [score] if score else []
    run.confidences += [confidence] if confidence else []
    # A given threshold needs no rows to set it, so any will do to say what it does.
    on_test = aim.name == "threshold" and calibration is None and not run.has("val")
    rows = run.rows(EVALUATED) if on_test else threshold_source(run, calibration)
    if (reason := rows.why_unavailable("label")) and aim.needs_labels:
        raise InputError(f"{reason}. Only --coverage and --threshold work without labels.")
    labelled = not reason and not rows.why_unavailable("prediction")
    preview = run.replacing(**{EVALUATED: rows})
    requests = [
        _informed(r, unknown_share, unknowns) for r in _requests(preview, method, aim, not reason)
    ]
    held = threshold_rows(
        run,
        rows,
        is_val=calibration is None and not on_test,
        learns_from=set().union(*(splits_needed(preview, request) for request in requests)),
        unknown_share=unknown_share,
        unknowns=unknowns,
        promises_risk=aim.promises_risk,
        seed=seed,
    )
    run, rows = held.run, held.rows
    if not reason:
        rows.require_labels()
    trials, plan = _trials(held, requests, aim, unknown_share, by, seed)
    run.notes += require_skill(run, plan.model_prediction()) if labelled else []
    each = aim.shared_among(len(trials))
    trials = [_with_rule(trial, each, by, group_risks or {}) for trial in trials]
    best = _best(trials, each, held)
    assert best.rule is not None
    labelled, point = not reason and best.scored.prediction is not None, best.outcome()
    is_exact = not unknown_share and rows.groups is None
    result = Threshold(
        source=run.name,
        method=best.request.label,
        spec=best.scored.spec,
        uses=best.scored.uses,
        aim=aim.name,
        target=aim.target,
        delta=delta if aim.promises_risk else None,
        unknown_share=unknown_share,
        unknowns=held.unknowns,
        unknown_classes=count_classes(rows) if held.unknowns else None,
        groups=None if rows.groups is None else len(np.unique(rows.groups)),
        counts=count_kinds(best.scores.kinds) if labelled else None,
        by=by,
        threshold=best.rule.description()["threshold"],
        coverage=point.coverage,
        risk=point.risk if labelled else None,
        risk_new=best.outcome("new").risk if "new" in best.by_kind else None,
        risk_listed=best.outcome("listed").risk if "listed" in best.by_kind else None,
        correct_kept=point.correct_kept,
        cost=aim.cost(point) if aim.name == "error-cost" else None,
        bound=("exact" if is_exact else "approximate") if aim.promises_risk else None,
        guarantee=_guarantee(aim, unknown_share, held, by, len(trials)),
        curve=best.scores.sweep().curve() if labelled else None,
    )
    saved = {key: value for key, value in plain(result).items() if key != "source"}
    saved["group_targets"] = [[g.group, g.target] for g in best.thresholds or () if not g.pooled]
    failed = best.accepted(best.scores.uncertainty) & (best.scores.kinds != INC) & labelled
    report = FitReport(
        "fit",
        signature("fit", [run.name], seed=seed, **run.settings),
        [result],
        plan.skipped,
        [*plan.notes(), *_pool_notes(best.thresholds or ())],
        candidates=_candidates(trials, best, aim) if len(trials) > 1 else None,
        thresholds=best.thresholds,
        worst_case=_worst_case(point) if labelled and not rows.unknown.any() else None,
        failures=worst_failures(
            rows, failed, _positions(best.scored), best.scores.uncertainty, show
        )
        if show
        else None,
    )
    return Fitted(Rejector(best.keeping.fitted(), best.rule, saved, _baseline(best, seed)), report)
