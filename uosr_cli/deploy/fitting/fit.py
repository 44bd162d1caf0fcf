"""Fit a scorer, and choose its threshold on rows that it has not seen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.layout import protected_paths
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.truth import BlankLabels, require_skill
from uosr_cli.deploy.explanations import BankRows
from uosr_cli.deploy.fitting.calibration_rows import (
    CalibrationRows,
    Source,
    calibration_rows,
    calibration_source,
    named_classes,
)
from uosr_cli.deploy.fitting.report import FitReport, fit_report
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.fitting.soundness import sample_is_harder
from uosr_cli.deploy.fitting.trials import Trial, best_trial, scored_trials, with_rules
from uosr_cli.deploy.promise import Unknowns
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.shortlists import Shortlist
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.bounds import upper_bound
from uosr_cli.metrics.ranking import OOD
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.metrics.traffic import Baseline
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import Request, requests_for, splits_needed
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, VERDICT

_SUMMARY_ROWS = 10_000
# The share of unknown rows that are taken to resemble no reference, for each kind of promise.
_NOVEL_SHARES = {"new": 0.6, "listed": 0.02}


class Fitted(NamedTuple):
    rejector: Rejector
    report: FitReport


def _shares_in(sample: Split) -> tuple[float, float]:
    """Estimates of the share of unknown rows, and of those that resemble no row of the sample.

    The second is Good and Turing's: the share of unknown rows that are alone in their class.
    """
    unknown, classes = int(sample.unknown.sum()), named_classes(sample)
    alone = np.count_nonzero(np.bincount(classes[classes >= 0]) == 1)
    novel = min(max((alone + 1) / (unknown + 2), _NOVEL_SHARES["listed"]), _NOVEL_SHARES["new"])
    return round((unknown + 0.5) / (len(sample) + 1), 6), round(novel, 3)


def _told_the_share(request: Request, settings: FitSettings, sample: Split | None) -> Request:
    """A method that has a parameter for what the aim says of the unknown rows gets its value."""
    if request.spec is None or settings.unknown_share is None:
        return request
    share, novel_share = float(settings.unknown_share), _NOVEL_SHARES[settings.unknowns]
    if sample is not None:
        share, novel_share = _shares_in(sample)
    spec = request.spec.suggesting(unknown_share=share)
    if not request.is_own_code:  # in a user's code, this name may mean anything
        spec = spec.suggesting(novel_share=novel_share)
    return request.with_spec(spec)


def _candidate_requests(source: Source, settings: FitSettings) -> list[Request]:
    """The methods to choose among."""
    run = source.judged()
    rows, options = run.rows(EVALUATED), run.options
    if (unlabelled := rows.why_unavailable(VERDICT)) and settings.aim.needs_labels:
        raise InputError(f"{unlabelled}. Only `--coverage` and `--threshold` work without labels.")
    if not (
        settings.method or options.scores or options.confidences or rows.slices[0].table.confidence
    ):
        raise InputError(
            "name the scorer: `--method`, or `--score` or `--confidence` for a column."
        )
    requests = requests_for(run, settings.method, ())
    if len(requests) > 1 and (settings.threshold is not None or unlabelled):
        raise InputError(
            "choosing among methods needs labels, and an aim other than `--threshold`. Give one "
            "method."
        )
    return [
        _told_the_share(request, settings, source.sample)._replace(probability=None)
        for request in requests
    ]


def _summary_for_monitor(trial: Trial, seed: int) -> Baseline:
    scores, unknown = trial.scores, trial.scores.kinds == OOD
    rows = np.sort(np.random.default_rng(seed).permutation(len(unknown))[:_SUMMARY_ROWS])
    share = float(unknown.mean() if scores.unknown_share is None else scores.unknown_share)
    if share and scores.sample_rows:  # any share that the sample leaves open is no drift
        share = upper_bound(share, scores.sample_rows, LEVEL / 2)
    return Baseline(
        scores.uncertainty[rows],
        trial.scored.predictions()[rows].astype(np.int32),
        scores.kinds[rows],
        trial.accepted()[rows],
        trial.by_kind["new"][rows[unknown[rows]]] if "new" in trial.by_kind else np.zeros(0),
        share,
    )


def _calibrated_trials(
    source: Source, settings: FitSettings
) -> tuple[CalibrationRows, list[Trial], ScoringPlan]:
    """The calibration rows, and every candidate method's scores of them."""
    offered, requests = source.judged(), _candidate_requests(source, settings)
    fitted_on = {split for request in requests for split in splits_needed(offered, request)}
    earlier_notes = len(source.run.notes)
    calibration = calibration_rows(source, fitted_on, settings)
    if is_labelled := not calibration.rows.why_unavailable(VERDICT):
        calibration.rows.require_labels()
    trials, plan = scored_trials(calibration, requests, settings)
    scores, sampled = trials[0].scores, len(calibration.sample or ())
    if scores.sample_rows and sample_is_harder(scores.uncertainty, scores.kinds, sampled):
        del source.run.notes[earlier_notes:]  # they were about val
        source.run.caveat(
            "the known rows of the traffic are harder than those of val, so the labelled rows "
            "alone set the threshold. Label more of them to accept more."
        )
        return _calibrated_trials(source._replace(rows=Split([], source.run.classes)), settings)
    for caveat in require_skill(calibration.run, plan.model_prediction()) if is_labelled else ():
        calibration.run.caveat(caveat)
    return calibration, trials, plan


def _shortlist(best: Trial, rows: Split, aim: float | None) -> Shortlist | None:
    if aim is None:
        return None
    return Shortlist.calibrated(rows.where(~best.accepted() & ~rows.unknown), aim)


def fit_rejector(source: Source, settings: FitSettings) -> Fitted:
    calibration, trials, plan = _calibrated_trials(source, settings)
    trials = with_rules(trials, settings)
    best = best_trial(trials, settings.aim, calibration)
    assert best.rule is not None
    shortlist = _shortlist(best, calibration.rows, settings.shortlist)
    report = fit_report(trials, best, calibration, plan, settings, shortlist)
    scorer = best.builder.fitted(protected_paths(settings.calibration))
    rejector = Rejector(
        scorer,
        best.rule,
        report.results[0],
        _summary_for_monitor(best, settings.seed),
        calibration.run.model_sketch(),
        BankRows.of(calibration.run.rows("train"), best.builder.bank_sources())
        if "bank" in scorer.state
        else None,
        shortlist,
    )
    return Fitted(rejector, report)


def fit(
    run: Run | TableLike,
    method: MethodLike | Sequence[MethodLike] | None = None,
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
    shortlist: float | None = None,
    blank_labels: BlankLabels | None = None,
    show: Sequence[str] = (),
    bank: float | None = None,
    seed: int = 0,
) -> Fitted:
    """Fit a scorer, and choose the threshold at which it rejects a row.

    Give one aim, and one method or several to choose among. `by` gives each prediction, or each
    value of a column, its own threshold. Raises `AimNotMet`, saying what could be met, if no
    threshold meets the aim.
    """
    settings = FitSettings.of(locals(), "run")
    return fit_rejector(calibration_source(settings.open(run), settings), settings)
