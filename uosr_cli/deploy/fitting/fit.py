"""Fit a scorer, and choose its threshold on rows that it has not seen."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import require_skill
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.fitting.aims import Aim
from uosr_cli.deploy.fitting.calibration_rows import (
    ThresholdRows,
    Unknowns,
    count_classes,
    threshold_rows,
    threshold_source,
)
from uosr_cli.deploy.fitting.group_thresholds import GroupThreshold
from uosr_cli.deploy.fitting.report import Candidate, FitReport, Threshold
from uosr_cli.deploy.fitting.trials import (
    Trial,
    best_trial,
    predicted_positions,
    scored_trials,
    with_rule,
)
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import as_list, listing
from uosr_cli.metrics.drift import Baseline
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import INC, OOD
from uosr_cli.metrics.thresholds import Operating
from uosr_cli.reports.report import plain, signature
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import Request, requests_for, splits_needed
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


def _baseline(trial: Trial, seed: int) -> Baseline:
    scores, unknown = trial.scores, trial.scores.kinds == OOD
    count = min(len(unknown), _SUMMARY_ROWS)
    rows = np.sort(np.random.default_rng(seed).permutation(len(unknown))[:count])
    return Baseline(
        scores.uncertainty[rows],
        predicted_positions(trial.scored)[rows].astype(np.int32),
        scores.kinds[rows],
        trial.accepted(scores.uncertainty)[rows],
        trial.by_kind["new"][rows[unknown[rows]]] if "new" in trial.by_kind else np.zeros(0),
        float(unknown.mean() if scores.unknown_share is None else scores.unknown_share),
    )


def _candidates(trials: Sequence[Trial], best: Trial, aim: Aim) -> list[Candidate]:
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
        not as_list(methods)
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
    trials, plan = scored_trials(held, requests, aim, unknown_share, by, seed)
    run.notes += require_skill(run, plan.model_prediction()) if labelled else []
    each = aim.shared_among(len(trials))
    trials = [with_rule(trial, each, by, group_risks or {}) for trial in trials]
    best = best_trial(trials, each, held)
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
            rows, failed, predicted_positions(best.scored), best.scores.uncertainty, show
        )
        if show
        else None,
    )
    return Fitted(Rejector(best.keeping.fitted(), best.rule, saved, _baseline(best, seed)), report)
