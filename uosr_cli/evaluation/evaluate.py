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
    measured = Judge(run, settings, model=prediction).measure(entries)
    results = [
        Evaluation(**vars(result), test_set=entry.rows.test_set, group=entry.rows.group)
        for entry, (result, _) in zip(entries, measured)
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
    """Measure how well each method rejects misclassified and unknown rows.

    Each method is fitted on the splits that it needs, and then scores the test rows and the unknown
    sets. The metrics are computed on the known test rows together with one unknown set at a time.

    Parameters
    ----------
    inputs : Run, path, table or a list of them, default "."
        The model's outputs, or a score file from `score`. A list gives one report on all.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        a small set of common methods.
    metrics : sequence of str, optional
        Metrics to measure in addition to the usual ones, such as "risk@0.8" or "ace".
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    unknown_share : float, optional
        Reweight the unknown rows so that they make up this fraction of all rows.
    balanced : bool, default False
        Give every known class the same total weight.
    weight : str, optional
        The name of a column that holds each row's weight.
    by : str, optional
        Add results for each group of rows: by "prediction", by "label", or by a column's name.
    full_spectrum : bool, default False
        Pool the shifted test sets (`test_<name>`) with `test`, instead of measuring each apart.
    ties : {"expected", "file-order"}, default "expected"
        How the AURC treats tied scores: as the mean over all their orders, or in file order as the
        UOSR paper's code does.
    cache : path, optional
        A folder in which to keep scores for later calls. The default is $UOSR_CACHE, if set.
    require : sequence of str, optional
        Gates, such as "msp.aurc<=0.25". A gate that fails makes `report.passed` false.
    bootstrap : int, default 0
        Add 95% intervals from this many resampling draws.
    details : bool, default False
        Keep the curves, histograms and worst rows that figures and the HTML page need.
    references : bool, default True
        Whether methods may learn from the `reference` split.
    allow_overlap : bool, default False
        Measure a method even if some of the test rows are among those that it learned from.
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of Evaluation
        One result for each input, test set, unknown set and method, and for each group of `by`.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp", "energy"], require=["msp.aurc<=0.5"])
    >>> {result.method: round(result.metrics["auroc_uosr"], 2) for result in report.results}
    {'msp': 0.74, 'energy': 0.65}
    >>> report.passed
    True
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
