"""The few-shot episodes of one run: drawing, scoring and measuring them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.truth import labelled_rows, row_sets
from uosr_cli.engine.graph import Node
from uosr_cli.errors import InputError, require_within
from uosr_cli.evaluation.episodes import (
    MAX_EPISODES,
    class_kind,
    draw_episodes,
    set_aside_references,
    withhold_classes,
)
from uosr_cli.evaluation.judging import (
    Entry,
    Findings,
    Judge,
    compute_for_judging,
    result_notes,
)
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.evaluation.tuning import tuned_requests
from uosr_cli.lists import unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.resources import require_memory
from uosr_cli.reports.result import FewShotResult
from uosr_cli.reports.settings import always_signed
from uosr_cli.scorers.blocks.references import Slots, Terms, episode_slots, pooled_slots
from uosr_cli.scorers.catalogue import FEW_SHOT_METHODS
from uosr_cli.scorers.running.published_episodes import PublishedFile
from uosr_cli.scorers.running.requests import Request, requests_for
from uosr_cli.scorers.running.scoring import GivenValues, Job, ScoringPlan
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS

_MOST_POOLED = 30_000  # references whose products with a batch of rows are held at once


@dataclass(frozen=True, kw_only=True)
class FewShotSettings(JudgingSettings):
    shots: tuple[int, ...] = always_signed((5,))
    episodes: int | None = None
    shuffle: bool = True
    new_classes: float | None = None
    scaling: Literal["none", "minmax"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("shots", min(self.shots, default=0), 1)
        require_within("episodes", self.episodes, 1, MAX_EPISODES)
        require_within("new-classes", self.new_classes, 0, 1)
        if self.scaling not in ("none", "minmax"):
            raise InputError(f"`--scaling` must be none or minmax, not '{self.scaling}'.")


class _Experiment(NamedTuple):
    """Everything that is decided before any row is scored."""

    run: OpenRun
    requests: list[Request]
    sets: dict[str | None, Array]  # a mask of the judged rows for each unknown set
    episodes: Mapping[int, Sequence[Node | Terms]]  # by the number of shots
    given: GivenValues  # the arrays behind the episodes' nodes
    overlap: bool = False  # whether the episodes reuse references enough to share their products


def _require_room(run: OpenRun, drawn: Sequence[Array], methods: int) -> None:
    """Each episode holds a score per row and method, and a few copies of its references."""
    references = run.rows("reference")
    width = 0 if references.why_unavailable("features") else references.width("features")
    size = 8 * methods * len(run.rows(EVALUATED)) + 16 * width * len(drawn[0])
    require_memory(len(drawn) * size, f"running {len(drawn):,} episodes", "Lower `--episodes`.")


def _drawn_experiment(run: OpenRun, settings: FewShotSettings) -> _Experiment:
    requests = requests_for(run, settings.methods, FEW_SHOT_METHODS)
    if not run.has("reference"):
        run = set_aside_references(run, settings.seed)
    if reason := run.why_unavailable(("reference", UNKNOWN_CLASS)):
        raise InputError(f"{reason}.")
    if settings.new_classes:
        run, sets = withhold_classes(run, settings.new_classes, settings.seed)
    else:
        sets = row_sets(run.rows(EVALUATED))
    references = run.rows("reference")
    given = GivenValues()
    episodes = {}
    drawn_rows = 0
    for shots in unique(settings.shots):
        drawn = draw_episodes(references, shots, settings.episodes, settings.seed, settings.shuffle)
        _require_room(run, drawn, len(requests))
        episodes[shots] = [given.node(rows) for rows in drawn]
        drawn_rows += sum(map(len, drawn))
    overlap = len(references) < min(drawn_rows, _MOST_POOLED)
    return _Experiment(run, requests, sets, episodes, given, overlap)


def _published_experiment(run: OpenRun, settings: FewShotSettings) -> _Experiment:
    """Read the episodes from one of the paper's files, instead of drawing them."""
    if settings.new_classes:
        raise InputError(
            f"{run.name} holds episodes that were already drawn. Drop `--new-classes`."
        )
    file = PublishedFile(run)
    given = GivenValues()
    episodes = {
        settings.shots[0]: file.episodes(unique(settings.shots), given)[: settings.episodes]
    }
    sets = row_sets(run.rows(EVALUATED))
    return _Experiment(run, file.requests(settings.methods), sets, episodes, given)


def _tuned_by_shots(experiment: _Experiment, settings: FewShotSettings) -> dict[int, list[Request]]:
    """Tune for each number of shots. The candidates learn from the first episode only."""
    requests = {}
    for shots, (first, *_) in experiment.episodes.items():
        episode = experiment.given[first] if isinstance(first, Node) else None
        tuned = tuned_requests(experiment.run, experiment.requests, settings, episode)
        requests[shots] = tuned.requests
    is_tuned = any(request.tuning for request in chain.from_iterable(requests.values()))
    if is_tuned and not experiment.run.has("val_ood"):
        experiment.run.caveat(
            "tuning used the references of the other episodes as validation rows, so tuned "
            "methods have seen more unknown rows than their shots."
        )
    return requests


def _planned_jobs(
    experiment: _Experiment, settings: FewShotSettings
) -> tuple[ScoringPlan, dict[tuple[int, str | None, str], list[Job | None]]]:
    """The jobs of each number of shots, unknown set and method: one for every episode."""
    scaled_among = {
        ood: experiment.given.node(mask) if settings.scaling == "minmax" else None
        for ood, mask in experiment.sets.items()
    }
    requests = _tuned_by_shots(experiment, settings)
    plan = ScoringPlan(experiment.run, experiment.given, settings.seed)
    if settings.wants_model_accuracy:
        plan.plan_model_prediction()

    def slots(episode: Node | Terms, ood: str | None) -> Slots:
        filled = episode_slots(episode, scaled_among[ood])
        if experiment.overlap and isinstance(episode, Node):
            return filled | pooled_slots(episode)
        return filled

    jobs = {
        (shots, ood, request.label): [
            plan.plan(
                request.measuring(settings.keys),
                slots(episode, ood),
                with_parts=settings.details and not number,
            )
            for number, episode in enumerate(episodes)
        ]
        for shots, episodes in experiment.episodes.items()
        for ood in experiment.sets
        for request in requests[shots]
    }
    return plan, jobs


def fewshot_run(run: OpenRun, settings: FewShotSettings) -> Findings[FewShotResult]:
    labelled_rows(run)
    prepare = _published_experiment if PublishedFile(run) else _drawn_experiment
    experiment = prepare(run, settings)
    settings.check_gated_methods(experiment.requests)
    plan, jobs = _planned_jobs(experiment, settings)
    notes = compute_for_judging(experiment.run, plan, settings)
    entries, shots_of_entries = [], []
    for (shots, ood, label), planned in jobs.items():
        episodes = [scored for job in planned if (scored := plan.scored(job))]
        if len(episodes) == len(planned):
            entries.append(Entry(label, RowSet(ood, experiment.sets[ood]), episodes))
            shots_of_entries.append(shots)
    measured = Judge(experiment.run, settings, model=plan.model_prediction()).measure(entries)
    results = [
        FewShotResult(
            **vars(result),
            classes=class_kind(result.ood) if settings.new_classes else None,
            shots=shots,
            episodes=len(experiment.episodes[shots]),
            std=std,
        )
        for shots, (result, std) in zip(shots_of_entries, measured)
    ]
    if settings.scaling == "minmax":
        notes.append("min-max scaling looks at the test rows, so it cannot be deployed.")
    return Findings(results, plan.skipped, [*notes, *result_notes(results)])
