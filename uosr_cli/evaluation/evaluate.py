"""The metric table of one input or several."""

import os
from collections.abc import Sequence
from itertools import chain

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.run import Run
from uosr_cli.evaluation.judging import (
    Entry,
    Findings,
    Judge,
    caveats_of,
    merged_remarks,
    result_notes,
)
from uosr_cli.evaluation.row_sets import judged_sets
from uosr_cli.evaluation.settings import JudgingSettings, Ties
from uosr_cli.evaluation.tuning import tuned_scores
from uosr_cli.io.opening import TableLike
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Evaluation
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import Request, requests_for


def evaluate_run(
    run: OpenRun, requests: Sequence[Request], settings: JudgingSettings
) -> Findings[Evaluation]:
    scores, skipped, notes, prediction = tuned_scores(run, requests, settings)
    sets = judged_sets(run, settings.full_spectrum, settings.by, prediction)
    entries = [Entry(label, rows, [scored]) for rows in sets for label, scored in scores.items()]
    results = [
        Evaluation(
            **vars(result),
            test_set=entry.rows.test_set,
            group=entry.rows.group,
        )
        for entry, (result, _) in zip(
            entries, Judge(run, settings, model=prediction).measure(entries)
        )
    ]
    of_all_rows = [result for result in results if result.group is None]
    return Findings(results, skipped, [*notes, *result_notes(of_all_rows)])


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
    bank: float | None = None,
    seed: int = 0,
) -> Report[Evaluation]:
    """Every metric for each method and unknown set. A list of inputs gives one report.

    `metrics` adds operating points such as "risk@0.8". `tune` is the metric by which to choose
    each method's parameters. `require` holds gates such as "auroc_uosr>=0.85". `bootstrap` draws
    add 95% intervals. `details` keeps the curves, histograms and failures that figures need. With
    `references=False`, no method sees the reference split.
    """
    settings = JudgingSettings.of(locals(), "inputs")
    sources = inputs if isinstance(inputs, list) else [inputs]
    runs = [settings.open(source).with_shifted_sets() for source in sources]
    requests = [requests_for(run, settings.methods, DEFAULT_METHODS) for run in runs]
    settings.check_gated_methods(list(chain.from_iterable(requests)))
    by_run = [evaluate_run(run, of_run, settings) for run, of_run in zip(runs, requests)]
    results = [result for evaluated in by_run for result in evaluated.results]
    return Report(
        "evaluate",
        signature("evaluate", [run.source for run in runs], settings),
        results,
        *merged_remarks([run.name for run in runs], by_run),
        settings.verdicts(results),
        caveats_of(runs),
    )
