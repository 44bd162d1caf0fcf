"""The metric table of one input or several."""

from collections.abc import Sequence

from uosr_cli.data.containers.opening import TableLike
from uosr_cli.data.run import Run, as_run
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.workflows.judging import (
    Entry,
    labelled_rows,
    results_of,
    row_sets,
    shifted_labels,
    undefined_notes,
)
from uosr_cli.workflows.report import Report, Result, Skipped, signature, unique
from uosr_cli.workflows.requests import Request, requests_for
from uosr_cli.workflows.scoring import Scoring


def evaluate_requests(run: Run, requests: Sequence[Request], seed: int = 0) -> Report[Result]:
    rows = labelled_rows(run)
    scoring = Scoring(run, seed=seed)
    jobs = [scoring.plan(request) for request in requests]
    scoring.compute()
    done = [(r.label, scored) for r, job in zip(requests, jobs) if (scored := scoring.scored(job))]
    skipped, notes = scoring.skipped, scoring.notes()
    predictions = done[0][1].prediction
    if predictions is not None and (warning := shifted_labels(rows, predictions)):
        notes.append(warning)
    del scoring  # frees the bank
    entries = [Entry(label, ood, [scored]) for ood in row_sets(rows) for label, scored in done]
    results = results_of(run, entries)
    notes = [f"{run.unknown_rule()}.", *notes, *undefined_notes(results)]
    return Report("evaluate", "", results, skipped, notes)


def _merged(
    runs: Sequence[Run], reports: Sequence[Report[Result]]
) -> tuple[list[Skipped], list[str]]:
    """What holds for only some of the inputs names them."""
    skipped, notes = [], []
    for run, report in zip(runs, reports):
        for skip in report.skipped:
            shared = all(skip in other.skipped for other in reports)
            skipped.append(skip if shared else Skipped(skip.method, f"{run.name}: {skip.reason}"))
        for note in report.notes:
            shared = all(note in other.notes for other in reports)
            notes.append(note if shared else f"{run.name}: {note}")
    return unique(skipped), unique(notes)


def evaluate(
    inputs: Run | TableLike | list[Run | TableLike] = ".",
    methods: Sequence[str] = (),
    *,
    seed: int = 0,
) -> Report[Result]:
    """Every metric for each method and unknown set. A list of inputs gives one report."""
    runs = [as_run(each) for each in (inputs if isinstance(inputs, list) else [inputs])]
    reports = [
        evaluate_requests(run, requests_for(run, methods, DEFAULT_METHODS), seed) for run in runs
    ]
    results = [result for report in reports for result in report.results]
    signed = signature("evaluate", [run.name for run in runs], seed=seed, **runs[0].settings)
    return Report("evaluate", signed, results, *_merged(runs, reports))
