"""Few-shot episodes: the mean and spread of each metric."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.table_slice import Stored
from uosr_cli.data.truth import labelled_rows, row_sets
from uosr_cli.engine.graph import Node, column, step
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
    judging_notes,
    results_of,
    undefined_notes,
)
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.io.opening import TableLike
from uosr_cli.io.published import REFERENCE_TERMS, TRAIN_TERMS, episode_column
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.resources import require_memory
from uosr_cli.reports.gates import checked_gates, measured_keys, with_verdicts
from uosr_cli.reports.report import Report, signature
from uosr_cli.reports.result import Result
from uosr_cli.scorers.blocks.references import Terms, episode_slots
from uosr_cli.scorers.catalogue import FEW_SHOT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.leaks import LeakCheck
from uosr_cli.scorers.requests import method_request, requests_for
from uosr_cli.scorers.scoring import GivenValues, ScoringPlan
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS, unique

PUBLISHED_SHOTS = 5


def _published_episodes(run: Run, shots: Sequence[int], values: GivenValues) -> list[Terms]:
    """The paper's few-shot files hold u0 and each episode's u1, not features."""
    source = run.rows(EVALUATED).slices[0].table
    stored = source.readers[0].episode_terms
    if TRAIN_TERMS not in stored:
        return []
    if list(shots) != [PUBLISHED_SHOTS]:
        raise InputError(f"{run.name} holds finished episodes. Use --shots {PUBLISHED_SHOTS}.")

    def exact(name: str) -> Node:
        return step(np.float64)(column(Stored(name)))

    (u0,) = source.columns.scores.values()
    return [
        Terms(exact(u0), exact(episode_column(episode)), *map(values.node, terms))
        for episode, terms in enumerate(zip(stored[REFERENCE_TERMS], stored[TRAIN_TERMS]))
    ]


def _require_room(run: Run, drawn: Sequence[Array], methods: int) -> None:
    """Each episode holds a score per row and method, and a few copies of its references."""
    references = run.rows("reference")
    width = 0 if references.why_unavailable("features") else references.width("features")
    each = 8 * methods * len(run.rows(EVALUATED)) + 16 * width * len(drawn[0])
    require_memory(len(drawn) * each, f"running {len(drawn):,} episodes", "Lower --episodes.")


def fewshot(
    run: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    shots: int | Sequence[int] = 5,
    episodes: int | None = None,
    shuffle: bool = True,
    new_classes: float | None = None,
    scaling: Literal["none", "minmax"] = "none",
    metrics: Sequence[str] = (),
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Result]:
    """One result for each number of shots, unknown set and method.

    `new_classes` is the share of the unknown classes to withhold from the references.
    """
    run = as_run(run)
    shots = unique([shots] if isinstance(shots, int) else shots)
    require_within("shots", min(shots, default=0), 1)
    require_within("episodes", episodes, 1, MAX_EPISODES)
    if scaling not in ("none", "minmax"):
        raise InputError(f"scaling must be none or minmax, not '{scaling}'.")
    require_within("new_classes", new_classes, 0, 1)
    sets = row_sets(labelled_rows(run))
    values, notes = GivenValues(), []
    requests = requests_for(run, methods, FEW_SHOT_METHODS)
    draws: dict[int, Sequence[Node | Terms]] = {}
    if published := _published_episodes(run, shots, values):
        if new_classes:
            raise InputError(f"{run.name} holds finished episodes. Drop --new-classes.")
        draws[PUBLISHED_SHOTS] = published[:episodes]
        stored = {request.label for request in requests}
        requests += [
            method_request(name, named=False)
            for name in ([] if methods else FEW_SHOT_METHODS)
            if name not in stored
        ]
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
            draws[count] = [values.node(rows) for rows in drawn]
    gates = checked_gates(require, requests, bootstrap)
    among = {ood: values.node(mask) if scaling == "minmax" else None for ood, mask in sets.items()}
    scoring = ScoringPlan(run, values, seed)
    jobs = {
        (count, ood, index): [
            scoring.plan(
                request._replace(stored_uses=["reference"] * bool(published and request.spec)),
                episode_slots(e, among[ood]),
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
    options = JudgingOptions(bootstrap, seed, details, allow_overlap, measured_keys(metrics, gates))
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
    notes = [*notes, *scoring.notes(), *undefined_notes(results)]
    settings = {
        "shots": shots,
        "episodes": episodes,
        "shuffle": shuffle,
        "scaling": scaling,
        "new_classes": new_classes,
    }
    signed = signature(
        "fewshot", [run.name], seed=seed, bootstrap=bootstrap or None, **settings, **run.settings
    )
    return with_verdicts(Report("fewshot", signed, results, scoring.skipped, notes), gates)
