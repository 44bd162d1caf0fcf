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
    """The result of `fit` or `update`, which unpacks as a pair.

    Attributes
    ----------
    rejector : Rejector
        The fitted scorer and its threshold.
    report : FitReport
        What to expect of the rejector. From `update`, it is an `UpdateReport`.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> rejector.threshold == report.results[0].threshold
    True
    """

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


def _with_unknown_share(request: Request, settings: FitSettings, sample: Split | None) -> Request:
    """Pass the expected share of unknown rows to a method that has a parameter for it."""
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
        _with_unknown_share(request, settings, source.sample)._replace(probability=None)
        for request in requests
    ]


def _summary_for_monitor(trial: Trial, seed: int) -> Baseline:
    scores, unknown = trial.scores, trial.scores.kinds == OOD
    rows = np.sort(np.random.default_rng(seed).permutation(len(unknown))[:_SUMMARY_ROWS])
    share = float(unknown.mean() if scores.unknown_share is None else scores.unknown_share)
    if share and scores.sample_rows:  # a share within the sample's interval must not count as drift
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
    offered = source.judged()
    requests = _candidate_requests(source, settings)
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
    if is_labelled:
        for caveat in require_skill(calibration.run, plan.model_prediction()):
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
    bank_rows = None
    if "bank" in scorer.state:
        bank_rows = BankRows.of(calibration.run.rows("train"), best.builder.bank_sources())
    rejector = Rejector(
        scorer,
        best.rule,
        report.results[0],
        _summary_for_monitor(best, settings.seed),
        calibration.run.model_sketch(),
        bank_rows,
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

    Give exactly one aim: `max_risk`, `keep_correct`, `coverage`, `error_cost` or `threshold`. The
    threshold is set on calibration rows, which are held out from fitting. The risk is the share
    of accepted rows that are misclassified or of an unknown class.

    Parameters
    ----------
    run : Run, path or table
        The model's outputs. The val split supplies the calibration rows by default.
    method : method or sequence of methods, optional
        The scorer. Given several, `fit` keeps the one that does best at the aim.
    score : str, optional
        A ready-made column to use as a scorer, in which higher means less certain.
    confidence : str, optional
        The same, for a column in which higher means more certain.
    max_risk : float, optional
        Keep the risk within this fraction, with probability 1 - `delta`.
    delta : float, default 0.05
        The chance that the promise of `max_risk` may fail.
    keep_correct : float, optional
        Accept at least this fraction of the correct rows, on average.
    coverage : float, optional
        Accept about this fraction of all the rows. It needs no labels.
    error_cost : float, optional
        Minimise the cost, where one wrong answer costs as much as this many rejections.
    threshold : float, optional
        Use this as the highest uncertainty to accept, or with `confidence` the lowest confidence.
    calibration : path or table, optional
        The rows to set the threshold on, in place of val.
    unknown_share : float, optional
        The fraction of rows in use that will be of unknown classes; 0 means none. By default, it
        is as in the calibration rows.
    unknowns : {"new", "listed"}, default "new"
        Whether those rows will be of new classes, or only of the classes of the examples given.
    by : str, optional
        "prediction" or a column. Each of its values with enough rows gets its own threshold.
    group_risks : mapping, optional
        A stricter `max_risk` for some values of `by`, as in {"A": 0.01}.
    shortlist : float, optional
        List likely classes for each rejected row, so that the list holds the true class for this
        fraction of the rejected rows of known classes.
    blank_labels : {"unknown", "skip"}, optional
        Whether a row with a blank label is of an unknown class, or is left out.
    show : sequence of str, optional
        List the most confident calibration errors in the report, with these columns.
    bank : float, optional
        Shrink the training rows that neighbour methods keep to this fraction, or this number.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Fitted
        The rejector and the report.

    Raises
    ------
    AimNotMet
        If no threshold meets the aim. The message says what could be met.
    InputError
        If the options conflict, or the calibration rows cannot support the aim.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> print(f"{report.results[0].coverage:.0%} accepted, {report.results[0].risk:.1%} wrong")
    86% accepted, 3.9% wrong
    """
    settings = FitSettings.of(locals(), "run")
    return fit_rejector(calibration_source(settings.open(run), settings), settings)
