"""The metric table of one input or several."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import labelled_rows
from uosr_cli.engine.graph import Node
from uosr_cli.errors import Skipped
from uosr_cli.evaluation.judging import (
    Entry,
    JudgingOptions,
    Ties,
    judging_notes,
    result_notes,
    results_of,
)
from uosr_cli.evaluation.row_sets import Weighting, judged_sets
from uosr_cli.evaluation.tuning import Tuned, tuned_requests
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.metrics.names import metric_key
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.gates import checked_gates, measured_keys, with_verdicts
from uosr_cli.reports.report import Report, signature
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.cache import ScoreCache
from uosr_cli.scorers.running.leaks import LeakCheck
from uosr_cli.scorers.running.requests import Request, requests_for
from uosr_cli.scorers.running.scoring import MethodScores, ScoringPlan


class Scored(NamedTuple):
    methods: dict[str, MethodScores]
    skipped: list[Skipped]
    notes: list[str]
    prediction: Array | None  # the model's


def scored_requests(
    run: Run,
    requests: Sequence[Request],
    options: JudgingOptions,
    fitted: Mapping[Node, Any] | None = None,
) -> Scored:
    """The scores of the labelled rows. `fitted` is state to start from; afterwards it is let go."""
    labelled_rows(run)
    scoring = ScoringPlan(run, fitted, options.seed, options.cache)
    jobs = [scoring.plan(request, with_parts=options.details) for request in requests]
    leaks = LeakCheck(scoring, run)
    scoring.compute()
    done = {r.label: scored for r, job in zip(requests, jobs) if (scored := scoring.scored(job))}
    notes = [*judging_notes(run, scoring, leaks, options), *scoring.notes()]
    return Scored(done, scoring.skipped, notes, scoring.model_prediction())


def evaluate_requests(
    run: Run,
    requests: Sequence[Request],
    options: JudgingOptions,
    *,
    tuning: str | None = None,
    full_spectrum: bool = False,
    by: str | None = None,
) -> Report[Result]:
    labelled_rows(run)
    tuned = (
        tuned_requests(run, requests, tuning, options) if tuning else Tuned(list(requests), {}, {})
    )
    done, skipped, notes, prediction = scored_requests(run, tuned.requests, options, tuned.fitted)
    sets = judged_sets(run, full_spectrum, by, prediction)
    entries = [Entry(label, rows, [scored]) for rows in sets for label, scored in done.items()]
    results = [
        replace(r, tuned=tuned.values.get(r.method)) for r in results_of(run, entries, options)
    ]
    whole = [result for result in results if result.group is None]
    return Report("evaluate", "", results, skipped, [*notes, *result_notes(whole)])


def merged_remarks(
    names: Sequence[str], reports: Sequence[Report[Result]]
) -> tuple[list[Skipped], list[str]]:
    """What holds for only some of the inputs names them."""
    counts = Counter(each for r in reports for each in {*r.skipped, *r.notes})
    skipped, notes = [], []
    for name, report in zip(names, reports):
        skipped += [
            s if counts[s] == len(reports) else Skipped(s.method, f"{name}: {s.reason}")
            for s in report.skipped
        ]
        notes += [
            note if counts[note] == len(reports) else f"{name}: {note}" for note in report.notes
        ]
    return unique(skipped), unique(notes)


def evaluate(
    inputs: Run | TableLike | list[Run | TableLike] = ".",
    methods: Sequence[MethodLike] = (),
    *,
    metrics: Sequence[str] = (),
    tune: str | None = None,
    unknown_share: float | None = None,
    balanced: bool = False,
    weight: str | None = None,
    by: str | None = None,
    full_spectrum: bool = False,
    ties: Ties = "expected",
    cache: str | os.PathLike[str] | None = None,
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    references: bool = True,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Result]:
    """Every metric for each method and unknown set. A list of inputs gives one report.

    `metrics` adds operating points such as "risk@0.8". `tune` is the metric by which to choose
    each method's parameters. `require` holds gates such as "auroc_uosr>=0.85". `bootstrap` draws
    add 95% intervals. `details` keeps the curves, histograms and failures that figures need. With
    `references=False`, no method sees the reference split.
    """
    runs = [
        as_run(each).with_shifted_sets()
        for each in (inputs if isinstance(inputs, list) else [inputs])
    ]
    runs = runs if references else [run.without("reference") for run in runs]
    requests = [requests_for(run, methods, DEFAULT_METHODS) for run in runs]
    gates = checked_gates(require, [request for each in requests for request in each], bootstrap)
    tuning, weighting = (
        tune and metric_key(tune),
        Weighting(unknown_share, balanced, weight).checked(),
    )
    options = JudgingOptions(
        bootstrap,
        seed,
        details,
        allow_overlap,
        measured_keys(metrics, gates),
        weighting,
        ScoreCache.at(cache),
        ties,
    ).checked()
    reports = [
        evaluate_requests(run, each, options, tuning=tuning, full_spectrum=full_spectrum, by=by)
        for run, each in zip(runs, requests)
    ]
    results = [result for report in reports for result in report.results]
    settings = {"bootstrap": bootstrap or None, "tune": tuning, "unknown_share": unknown_share}
    flags = {
        "balanced": balanced or None,
        "weight": weight,
        "by": by,
        "ties": None if ties == "expected" else ties,
        "full_spectrum": full_spectrum or None,
    }
    signed = signature(
        "evaluate", [run.name for run in runs], seed=seed, **settings, **flags, **runs[0].settings
    )
    return with_verdicts(
        Report("evaluate", signed, results, *merged_remarks([run.name for run in runs], reports)),
        gates,
    )
