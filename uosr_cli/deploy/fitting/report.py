"""What `fit` reports."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uosr_cli.deploy.aims import Aim, percentage
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.fitting.calibration_rows import CalibrationRows, count_classes
from uosr_cli.deploy.fitting.group_thresholds import GroupThreshold
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.fitting.trials import Trial
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.shortlists import Shortlist
from uosr_cli.lists import listing
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import INC
from uosr_cli.metrics.thresholds import Operating
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, for_figures, optional, placed
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.running.scoring import ScoringPlan

_WORST_CASE_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True, kw_only=True)
class Threshold(Promise):
    """The result of `fit`: the threshold, its promise, and the input that it was set on.

    It has every field of `Promise`, such as `threshold`, `coverage`, `risk` and `guarantee`.

    Attributes
    ----------
    source : str
        The name of the run.
    is_confidence : bool or None
        Whether the uncertainty is the negative of a confidence column.
    pools_val : bool or None
        After `update`, whether the known rows of val joined the labelled sample.
    curve : pair of ndarrays, or None
        The coverage and the risk over the range of thresholds, if the rows have labels.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> (result,) = report.results
    >>> round(result.threshold, 2), result.bound
    (0.38, 'exact')
    """

    source: str = placed(-1)
    is_confidence: bool | None = for_figures()
    pools_val: bool | None = for_figures()
    curve: tuple[Array, Array] | None = for_figures()


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One of the methods that `fit` chose among. Its figures are None if it cannot meet the aim."""

    method: str
    uses: list[str]
    coverage: float | None
    risk: float | None
    chosen: bool


@dataclass(frozen=True)
class FitReport(Report[Threshold]):
    """The report of `fit`, whose one result is a `Threshold`.

    Attributes
    ----------
    candidates : list of Candidate, or None
        Each method's coverage and risk, best first, if there were several to choose among.
    thresholds : list of GroupThreshold, or None
        With `by`, each group's threshold, coverage and risk.
    worst_case : list of dict, or None
        If no calibration row is unknown, the risk at several shares of unknown rows, supposing
        that all of those are accepted.
    failures : list of dict, or None
        With `show`, the most confident errors among the calibration rows.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> case = report.worst_case[2]
    >>> case["unknown_share"], round(case["risk"], 2)
    (0.1, 0.15)
    """

    candidates: list[Candidate] | None = optional()
    thresholds: list[GroupThreshold] | None = optional()
    worst_case: list[dict[str, float]] | None = optional()
    failures: list[dict[str, Any]] | None = optional()


def _guarantee(
    best: Trial, calibration: CalibrationRows, settings: FitSettings, methods: int
) -> str:
    rows, aim, share = calibration.rows, settings.aim, settings.unknown_share
    if calibration.unknowns == "new":
        mix = (
            f"{percentage(share or 0)} of them are of new unknown classes, drawn like the "
            f"{count_classes(rows)} that set the threshold"
        )
    elif share:
        mix = f"{percentage(share)} of them are of the listed unknown classes, and none of another"
    elif not rows.unknown.any():
        mix = "none of them is of an unknown class"
    else:
        mix = f"{100 * rows.unknown.mean():.3g}% of them are unknown, as in calibration"
    condition = f"new rows are drawn like the calibration rows and {mix}"
    if calibration.sample is not None:
        condition = f"new traffic is like the {len(calibration.sample):,} labelled rows"
        if calibration.sample_rows():
            condition += ", and its known rows are no harder than those of val"
    if not best.is_sure:
        return (
            f"The risk is estimated to be within {percentage(aim.target)}, if {condition}. "
            "No probability is given, because so few unknown classes may have missed a kind that "
            "is hard to reject. To get one, add references of more classes."
        )
    if not aim.promises_risk:
        limit = "Nothing is promised about the risk."
    elif methods > 1:
        limit = f"It allows for choosing among these {methods} methods, and no others."
    else:
        limit = "The method and aim must not have been chosen on those rows."
    return f"{aim.claim(settings.by)}, if {condition}. {limit}"


def _threshold(
    best: Trial, calibration: CalibrationRows, settings: FitSettings, methods: int
) -> Threshold:
    assert best.rule is not None
    rows, aim, point = calibration.rows, settings.aim, best.outcome()
    is_judged = rows.verdicts is not None or (
        not rows.why_unavailable("label") and best.scored.prediction is not None
    )
    is_exact = (
        not (settings.unknown_share or calibration.sample_rows()) and rows.dependent_units is None
    )
    bound = "exact" if is_exact else "approximate" if best.is_sure else "estimate"
    return Threshold(
        source=calibration.run.name,
        method=best.request.label,
        spec=best.scored.spec,
        uses=best.scored.uses,
        aim=aim.name,
        target=aim.target,
        delta=aim.delta if aim.promises_risk and best.is_sure else None,
        unknown_share=settings.unknown_share,
        unknowns=calibration.unknowns,
        unknown_classes=count_classes(rows) if calibration.unknowns else None,
        groups=None if rows.dependent_units is None else len(np.unique(rows.units)),
        counts=count_kinds(best.scores.kinds) if is_judged else None,
        by=settings.by,
        threshold=best.rule.description()["threshold"],
        coverage=point.coverage,
        risk=point.risk if is_judged else None,
        risk_new=best.outcome("new").risk if "new" in best.by_kind else None,
        risk_listed=best.outcome("listed").risk if "listed" in best.by_kind else None,
        correct_kept=point.correct_kept,
        cost=aim.cost(point),
        bound=bound if aim.promises_risk else None,
        sample_rows=None if calibration.sample is None else len(calibration.sample),
        pools_val=calibration.sample_rows() is not None,
        bank=calibration.run.bank,
        asked_delta=aim.delta,
        guarantee=_guarantee(best, calibration, settings, methods),
        group_targets=[(g.group, g.target) for g in best.thresholds or () if not g.pooled],
        group_correct_rows=[(g.group, g.correct_rows or 0) for g in best.thresholds or ()],
        is_confidence=best.request.is_confidence,
        curve=best.scores.sweep().curve() if is_judged else None,
    )


def _candidates(trials: Sequence[Trial], best: Trial, aim: Aim) -> list[Candidate]:
    """The best comes first, and those that cannot meet the aim come last."""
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


def _worst_case(point: Operating) -> list[dict[str, float]]:
    """The risk at each share of unknown rows, if every one of them is accepted."""
    cases = []
    for share in _WORST_CASE_SHARES:
        known = (1 - share) * point.coverage
        risk = (known * (point.risk or 0) + share) / (known + share)
        cases.append({"unknown_share": share, "risk": risk})
    return cases


def _group_notes(thresholds: Iterable[GroupThreshold]) -> Iterator[str]:
    for group in thresholds:
        if group.pooled:
            yield (
                f"{len(group.pooled):,} groups have too few rows for a threshold of their own, "
                f"and are pooled: {listing(group.pooled, 5)}. The promise is for the pool, not "
                "for each."
            )
        if group.remark:
            yield f"{group.group}: {group.remark}"


def fit_report(
    trials: Sequence[Trial],
    best: Trial,
    calibration: CalibrationRows,
    plan: ScoringPlan,
    settings: FitSettings,
    shortlist: Shortlist | None,
) -> FitReport:
    rows = calibration.rows
    result = _threshold(best, calibration, settings, len(trials))
    if shortlist:
        result = replace(result, shortlist=shortlist.aim, shortlist_size=shortlist.mean_size)
    is_judged = result.counts is not None
    failures = None
    if settings.show:
        failed = best.accepted() & (best.scores.kinds != INC) & is_judged
        failures = worst_failures(
            rows, failed, best.scored.predictions(), best.scores.uncertainty, settings.show
        )
    saw_no_unknown_rows = is_judged and not rows.unknown.any() and rows.verdicts is None
    return FitReport(
        "fit",
        signature("fit", [calibration.run.source], settings),
        [result],
        plan.skipped,
        [*plan.notes(), *_group_notes(best.thresholds or ())],
        caveats=calibration.run.caveats,
        candidates=_candidates(trials, best, settings.aim) if len(trials) > 1 else None,
        thresholds=best.thresholds,
        worst_case=_worst_case(best.outcome()) if saw_no_unknown_rows else None,
        failures=failures,
    )
