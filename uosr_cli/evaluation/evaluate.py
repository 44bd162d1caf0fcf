"""The metric table of one input or several."""

from collections.abc import Sequence

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import labelled_rows, row_sets
from uosr_cli.errors import Skipped
from uosr_cli.evaluation.judging import (
    Entry,
    JudgingOptions,
    judging_notes,
    results_of,
    undefined_notes,
)
from uosr_cli.io.opening import TableLike
from uosr_cli.reports.gates import checked_gates, with_verdicts
from uosr_cli.reports.report import Report, signature
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.leaks import LeakCheck
from uosr_cli.scorers.requests import Request, requests_for
from uosr_cli.scorers.scoring import MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED, unique


def scored_requests(
    run: Run, requests: Sequence[Request], options: JudgingOptions
) -> tuple[dict[str, MethodScores], list[Skipped], list[str]]:
    """The scores of the labelled rows, what was skipped, and notes. The fitted state is let go."""
    labelled_rows(run)
    scoring = ScoringPlan(run, seed=options.seed)
    jobs = [scoring.plan(request, with_parts=options.details) for request in requests]
    leaks = LeakCheck(scoring, run)
    scoring.compute()
    done = {r.label: scored for r, job in zip(requests, jobs) if (scored := scoring.scored(job))}
    notes = [*judging_notes(run, scoring, leaks, options), *scoring.notes()]
    return done, scoring.skipped, notes


def evaluate_requests(
    run: Run, requests: Sequence[Request], options: JudgingOptions
) -> Report[Result]:
    done, skipped, notes = scored_requests(run, requests, options)
    sets = row_sets(run.rows(EVALUATED))
    entries = [Entry(label, ood, [scored]) for ood in sets for label, scored in done.items()]
    results = results_of(run, entries, sets, options)
    return Report("evaluate", "", results, skipped, [*notes, *undefined_notes(results)])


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
    methods: Sequence[MethodLike] = (),
    *,
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    references: bool = True,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Result]:
    """Every metric for each method and unknown set. A list of inputs gives one report.

    `require` holds gates such as "auroc_uosr>=0.85". `bootstrap` draws add 95% intervals.
    `details` keeps the curves, histograms and failures that figures need. With
    `references=False`, no method sees the reference split.
    """
    runs = [as_run(each) for each in (inputs if isinstance(inputs, list) else [inputs])]
    runs = runs if references else [run.without("reference") for run in runs]
    requests = [requests_for(run, methods, DEFAULT_METHODS) for run in runs]
    gates = checked_gates(require, [request for each in requests for request in each], bootstrap)
    options = JudgingOptions(bootstrap, seed, details, allow_overlap)
    reports = [evaluate_requests(run, each, options) for run, each in zip(runs, requests)]
    results = [result for report in reports for result in report.results]
    settings = {"seed": seed, "bootstrap": bootstrap or None, **runs[0].settings}
    signed = signature("evaluate", [run.name for run in runs], **settings)
    return with_verdicts(Report("evaluate", signed, results, *_merged(runs, reports)), gates)
