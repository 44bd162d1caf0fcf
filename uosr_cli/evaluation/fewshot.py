"""Few-shot episodes: the mean and spread of each metric."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import labelled_rows, row_sets
from uosr_cli.engine.graph import Node
from uosr_cli.errors import InputError, require_within
from uosr_cli.evaluation.episodes import (
    CLASS_KINDS,
    MAX_EPISODES,
    draw_episodes,
    set_aside_references,
    withhold_classes,
)
from uosr_cli.evaluation.judging import (
    Entry,
    JudgingOptions,
    Ties,
    judging_notes,
    result_notes,
    results_of,
)
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import as_list, unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.resources import require_memory
from uosr_cli.reports.gates import checked_gates, measured_keys, parse_gates, with_verdicts
from uosr_cli.reports.report import Report, signature
from uosr_cli.reports.result import Result
from uosr_cli.scorers.blocks.references import Terms, episode_slots, pooled_slots
from uosr_cli.scorers.catalogue import FEW_SHOT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.leaks import LeakCheck
from uosr_cli.scorers.running.published_episodes import PublishedFile
from uosr_cli.scorers.running.requests import requests_for
from uosr_cli.scorers.running.scoring import GivenValues, ScoringPlan
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS

_MOST_POOLED = 30_000  # references whose products with a batch of rows are held at once


def _require_room(run: Run, drawn: Sequence[Array], methods: int) -> None:
    """Each episode holds a score per row and method, and a few copies of its references."""
    references = run.rows("reference")
    width = 0 if references.why_unavailable("features") else references.width("features")
    each = 8 * methods * len(run.rows(EVALUATED)) + 16 * width * len(drawn[0])
    require_memory(len(drawn) * each, f"running {len(drawn):,} episodes", "Lower --episodes.")


def _of_published_files(
    runs: Sequence[Run], methods: Sequence[MethodLike], of_file: Callable[..., Report[Result]]
) -> Report[Result]:
    """Each method comes from the first file that holds it."""
    wanted, reports = list(methods or FEW_SHOT_METHODS), []
    if not runs or not all(map(PublishedFile, runs)):
        raise InputError(
            "several inputs must be the paper's few-shot files. Give other runs one at a time."
        )
    left = list(wanted)
    for run in runs:
        if not np.array_equal(run.rows(EVALUATED).labels, runs[0].rows(EVALUATED).labels):
            raise InputError(
                f"{run.name} has other rows than {runs[0].name}. Give the files of one table."
            )
        if own := list(filter(PublishedFile(run).holds, left)):
            reports.append(of_file(run, own))
            left = [method for method in left if method not in own]
    if methods and left:
        raise InputError(f"none of these files holds {left[0]}. Add its file, or leave it out.")
    results = sorted(
        (r for report in reports for r in report.results),
        key=lambda r: wanted.index(r.method) if r.method in wanted else len(wanted),
    )
    names = " ".join(run.name for run in runs)
    signed = reports[0].signature.replace(reports[0].results[0].source, names, 1)
    notes = unique(note for report in reports for note in report.notes)
    return Report("fewshot", signed, results, notes=notes)


def fewshot(
    run: Run | TableLike | list[Run | TableLike] = ".",
    methods: Sequence[MethodLike] = (),
    *,
    shots: int | Sequence[int] = 5,
    episodes: int | None = None,
    shuffle: bool = True,
    new_classes: float | None = None,
    scaling: Literal["none", "minmax"] = "none",
    ties: Ties = "expected",
    metrics: Sequence[str] = (),
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Result]:
    """One result for each number of shots, unknown set and method.

    `new_classes` is the share of the unknown classes to withhold from the references. A list
    of the paper's few-shot files gives one table.
    """
    if isinstance(run, list):
        gates, files = parse_gates(require), list(map(as_run, run))
        of_file = partial(
            fewshot,
            shots=shots,
            episodes=episodes,
            shuffle=shuffle,
            new_classes=new_classes,
            scaling=scaling,
            ties=ties,
            metrics=measured_keys(metrics, gates),
            bootstrap=bootstrap,
            details=details,
            seed=seed,
        )
        return with_verdicts(_of_published_files(files, as_list(methods), of_file), gates)
    run = as_run(run)
    shots = unique([shots] if isinstance(shots, int) else shots)
    require_within("shots", min(shots, default=0), 1)
    require_within("episodes", episodes, 1, MAX_EPISODES)
    if scaling not in ("none", "minmax"):
        raise InputError(f"scaling must be none or minmax, not '{scaling}'.")
    require_within("new_classes", new_classes, 0, 1)
    sets = row_sets(labelled_rows(run))
    values, notes = GivenValues(), []
    published = PublishedFile(run)
    requests = (
        published.requests(as_list(methods))
        if published
        else requests_for(run, methods, FEW_SHOT_METHODS)
    )
    pooled, drawn_rows = False, 0
    draws: dict[int, Sequence[Node | Terms]] = {}
    if published:
        if new_classes:
            raise InputError(f"{run.name} holds finished episodes. Drop --new-classes.")
        draws[shots[0]] = published.episodes(shots, values)[:episodes]
    else:
        if not run.has("reference"):
            run, note = set_aside_references(run, seed)
            notes.append(note)
        if reason := run.why_unavailable(("reference", UNKNOWN_CLASS)):
            raise InputError(f"{reason}.")
        sets = row_sets(run.rows(EVALUATED))
        if new_classes:
            run, sets, note = withhold_classes(run, new_classes, seed)
            notes.append(note)
        for count in shots:
            drawn = draw_episodes(run.rows("reference"), count, episodes, seed, shuffle)
            _require_room(run, drawn, len(requests))
            drawn_rows += sum(map(len, drawn))
            draws[count] = [values.node(rows) for rows in drawn]
        pooled = len(run.rows("reference")) < min(drawn_rows, _MOST_POOLED)
    gates = checked_gates(require, requests, bootstrap)
    options = JudgingOptions(
        bootstrap, seed, details, allow_overlap, measured_keys(metrics, gates), ties=ties
    ).checked()
    among = {ood: values.node(mask) if scaling == "minmax" else None for ood, mask in sets.items()}
    scoring = ScoringPlan(run, values, seed)
    jobs = {
        (count, ood, index): [
            scoring.plan(
                request,
                episode_slots(e, among[ood])
                | (pooled_slots(e) if pooled and isinstance(e, Node) else {}),
                with_parts=details and e is drawn[0],
            )
            for e in drawn
        ]
        for count, drawn in draws.items()
        for ood in sets
        for index, request in enumerate(requests)
    }
    leaks = LeakCheck(scoring, run)
    scoring.compute()
    notes = [*judging_notes(run, scoring, leaks, options), *notes]
    entries = []
    for (count, ood, index), planned in jobs.items():
        done = [scored for job in planned if (scored := scoring.scored(job))]
        if len(done) == len(planned):
            entries.append(Entry(requests[index].label, RowSet(ood, sets[ood]), done, count))
    results = results_of(run, entries, options)
    for place, result in enumerate(results if new_classes else ()):
        if (kind := str(result.ood).rpartition("/")[2]) in CLASS_KINDS:
            results[place] = replace(result, classes=kind)
    if scaling == "minmax":
        notes.append("min-max scaling looks at the test rows, so it cannot be deployed.")
    notes = [*notes, *scoring.notes(), *result_notes(results)]
    settings = {
        "shots": shots,
        "episodes": episodes,
        "shuffle": shuffle,
        "scaling": scaling,
        "new_classes": new_classes,
        "ties": None if ties == "expected" else ties,
    }
    signed = signature(
        "fewshot", [run.name], seed=seed, bootstrap=bootstrap or None, **settings, **run.settings
    )
    return with_verdicts(Report("fewshot", signed, results, scoring.skipped, notes), gates)
