"""From scores to results: the known test rows plus each unknown set, and their metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Generic, NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION
from uosr_cli.data.truth import about_unknown_rows, labelled_rows, require_skill
from uosr_cli.engine.graph import Node
from uosr_cli.errors import Skipped
from uosr_cli.evaluation.details import Describer
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.evaluation.settings import JudgingSettings, Ties
from uosr_cli.evaluation.weights import RowWeights
from uosr_cli.io.values import Value
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.bootstrap import intervals, resample
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.outcomes import NOT_STORED, Outcomes
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.ties import TIE_RANGE, file_order_aurc
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.reports.result import AnyResult, Result
from uosr_cli.scorers.running.leaks import LeakCheck
from uosr_cli.scorers.running.requests import Request
from uosr_cli.scorers.running.scoring import MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED

_NOTABLE_TIE_RANGE = 0.0005  # half a point in the tables, which show the AURC x 1000
_FEW_UNITS = 30
_RESAMPLED_AT_ONCE = 1 << 21  # scores


class Entry(NamedTuple):
    """The input to one result: a method's scores in each episode, and the rows to measure."""

    method: str
    rows: RowSet
    episodes: Sequence[MethodScores]

    def distinct(self) -> list[MethodScores]:
        """Drop repeats: a method that ignores the references has one array for all episodes."""
        return list({id(scored.uncertainty): scored for scored in self.episodes}.values())


class Measured(NamedTuple):
    result: Result
    std: dict[str, float | None]  # over the episodes


def judge(
    rows: Split, scored: MethodScores, chosen: Array | slice, resampled: bool = False
) -> Outcomes:
    """Pair one method's scores of the `chosen` rows with each row's kind."""

    def taken(column: Array | None) -> Any:
        return None if column is None else column[chosen]

    return Outcomes(
        scored.uncertainty[chosen],
        row_kinds(rows.unknown[chosen], rows.is_right(scored.prediction, chosen)),
        taken(scored.probability) if rows.classes.aligned else None,
        taken(rows.dependent_units) if resampled else None,
    )


def _metrics(
    outcomes: Outcomes, keys: Sequence[str], ties: Ties, precision: Any
) -> dict[str, float]:
    metrics = outcomes.metrics([*keys, TIE_RANGE])
    if ties == "file-order":
        aurc = file_order_aurc(outcomes.uncertainty.astype(precision), outcomes.kinds)
        metrics |= {"aurc": aurc, "eaurc": metrics["eaurc"] + aurc - metrics["aurc"], TIE_RANGE: 0}
    return metrics


def _mean_fitted(episodes: Sequence[MethodScores]) -> dict[str, Any]:
    """The values that the method chose. One that differs between episodes gives its mean."""
    fitted = {}
    for name, first in episodes[0].fitted.items():
        chosen = [scored.fitted[name] for scored in episodes]
        fitted[name] = first if all(value == first for value in chosen) else float(np.mean(chosen))
    return fitted


class Judge:
    """Measures entries on the evaluated rows of one run. `model` is the model's prediction."""

    def __init__(
        self,
        run: OpenRun,
        settings: JudgingSettings,
        keys: Sequence[str] = (),
        model: Array | None = None,
    ) -> None:
        self._model = model if settings.wants_model_accuracy else None
        self._name = run.name
        self._rows = run.rows(EVALUATED)
        self._settings = settings
        self._keys = keys or settings.keys
        self._weights = RowWeights(self._rows, settings) if settings.is_weighted else None
        self._describer = Describer(self._rows) if settings.details else None

    def _outcomes(self, entry: Entry, resampled: bool = False) -> list[Outcomes]:
        chosen = entry.rows.rows()
        weights = self._weights.of(chosen) if self._weights else None
        return [
            judge(self._rows, scored, chosen, resampled)._replace(weights=weights)
            for scored in entry.distinct()
        ]

    def _measure(self, entry: Entry) -> Measured:
        first = entry.episodes[0]
        episodes = self._outcomes(entry)
        keys = self._keys
        by_episode = [_metrics(e, keys, self._settings.ties, first.precision) for e in episodes]
        means: dict[str, float | None] = dict.fromkeys(keys)
        spreads = means.copy()
        for key in keys:
            if all(key in metrics for metrics in by_episode):
                # Differences from the first episode, so that equal values have a spread of 0.
                gaps = np.array([metrics[key] - by_episode[0][key] for metrics in by_episode])
                means[key] = float(by_episode[0][key] + gaps.mean())
                spreads[key] = float(gaps.std())
        if self._model is not None and first.prediction is not self._model:
            as_model = entry._replace(episodes=[first._replace(prediction=self._model)])
            means["accuracy"] = self._outcomes(as_model)[0].metrics(["accuracy"]).get("accuracy")
        describer = self._describer if entry.rows.group is None else None
        result = Result(
            source=self._name,
            ood=entry.rows.ood,
            method=entry.method,
            **first.described(),
            tuned=first.tuning.candidates if first.tuning else None,
            counts=episodes[0].counts(),
            metrics=means,
            fitted=_mean_fitted(entry.distinct()),
            tie_range=by_episode[0].get(TIE_RANGE),
            checksum=int(episodes[0].uncertainty.view(np.int64).sum()),
            detail=describer.detail(first, episodes, entry.rows.mask) if describer else None,
            undefined={key: episodes[0].why_undefined(key) for key in keys if means[key] is None},
        )
        return Measured(result, spreads)

    def _intervals(self, entries: Sequence[Entry]) -> Iterator[dict[str, list[float] | None]]:
        """Yield intervals for the mean over episodes. The entries share their rows and draws."""
        batch: list[list[Outcomes]] = []
        for entry in entries:
            batch.append(self._outcomes(entry, resampled=True))
            waiting = list(chain.from_iterable(batch))
            if len(waiting) * len(waiting[0].kinds) > _RESAMPLED_AT_ONCE or entry is entries[-1]:
                draws = resample(
                    waiting, self._settings.bootstrap, self._settings.seed, keys=self._keys
                )
                ends = np.cumsum([len(episodes) for episodes in batch])[:-1]
                for of_entry in np.split(draws, ends, axis=1):
                    yield intervals(of_entry.mean(axis=1), self._keys)
                batch = []

    def measure(self, entries: list[Entry]) -> list[Measured]:
        measured = list(
            parallel_map(self._measure, entries, len(entries), "Measuring", uses_blas=False)
        )
        if not self._settings.bootstrap:
            return measured
        on_same_rows: dict[tuple[int, Value], list[int]] = {}
        for place, entry in enumerate(entries):
            on_same_rows.setdefault((id(entry.rows.mask), entry.rows.group), []).append(place)
        for places in on_same_rows.values():
            for place, ends in zip(places, self._intervals([entries[place] for place in places])):
                result, spreads = measured[place]
                measured[place] = Measured(replace(result, intervals=ends), spreads)
        return measured


def _undefined_notes(results: Sequence[Result]) -> list[str]:
    """Say which metrics are undefined, and why.

    Many methods have no probabilities, so a missing calibration metric usually gets no note.
    """
    by_reason: dict[str, dict[str, None]] = {}
    for result in results:
        for key, reason in (result.undefined or {}).items():
            if key not in CALIBRATION_METRICS or reason == NOT_STORED:
                by_reason.setdefault(reason, {})[key] = None
    return [
        f"some metrics are undefined because {reason}: {', '.join(undefined)}."
        for reason, undefined in by_reason.items()
    ]


def result_notes(results: Sequence[Result]) -> list[str]:
    notes = _undefined_notes(results)
    if tied := [result for result in results if (result.tie_range or 0) >= _NOTABLE_TIE_RANGE]:
        methods = listing(unique(result.method for result in tied), 3)
        points = 1000 * max(result.tie_range or 0 for result in tied)
        notes.append(
            f"ties could move the AURC of {methods} over a range of {points:.1f} points, "
            "depending on how rows with equal scores are ordered. The value shown is the mean "
            "over all orders. --ties file-order orders them as the UOSR paper's code does."
        )
    return notes


def compute_for_judging(run: OpenRun, plan: ScoringPlan, settings: JudgingSettings) -> list[str]:
    """Compute the plan. Refuse what would make its results meaningless, and note the rest."""
    rows = run.rows(EVALUATED)
    leaks = LeakCheck(plan, run)
    plan.compute()
    for caveat in (
        *require_skill(run, plan.model_prediction()),
        *leaks.notes(settings.allow_overlap),
    ):
        run.caveat(caveat)
    if settings.bootstrap and rows.dependent_units is not None:
        count = len(np.unique(rows.units))
        run.note(
            f"the {len(rows):,} rows are resampled as {count:,} groups, since rows with the same "
            "--group value or id are not independent."
        )
        if count < _FEW_UNITS:
            run.caveat(f"with only {count} groups to resample, the intervals come out too narrow.")
    return [*filter(None, [about_unknown_rows(rows)]), *plan.notes()]


class Scored(NamedTuple):
    methods: dict[str, MethodScores]
    skipped: list[Skipped]
    notes: list[str]
    prediction: Array | None  # the model's


def scored_requests(
    run: OpenRun,
    requests: Sequence[Request],
    settings: JudgingSettings,
    fitted: Mapping[Node, Any] | None = None,
) -> Scored:
    """Score the labelled rows. `fitted` holds state from tuning, which is used again."""
    labelled_rows(run)
    plan = ScoringPlan(run, fitted, settings.seed, settings.score_cache)
    jobs = [
        plan.plan(request.measuring(settings.keys), with_parts=settings.details)
        for request in requests
    ]
    if settings.by == BY_PREDICTION or settings.wants_model_accuracy:
        plan.plan_model_prediction()
    notes = compute_for_judging(run, plan, settings)
    scores = {r.label: scored for r, job in zip(requests, jobs) if (scored := plan.scored(job))}
    return Scored(scores, plan.skipped, notes, plan.model_prediction())


class Findings(NamedTuple, Generic[AnyResult]):
    """The results of one input, with its skipped methods and notes."""

    results: list[AnyResult]
    skipped: list[Skipped]
    notes: list[str]


def merged_remarks(
    names: Sequence[str], by_input: Sequence[Findings[Any]]
) -> tuple[list[Skipped], list[str]]:
    """Merge the skips and notes of several inputs. One that not all share names its input."""
    counts = Counter(remark for r in by_input for remark in {*r.skipped, *r.notes})
    skipped, notes = [], []
    for name, findings in zip(names, by_input):
        skipped += [
            s if counts[s] == len(by_input) else Skipped(s.method, f"{name}: {s.reason}")
            for s in findings.skipped
        ]
        notes += [
            note if counts[note] == len(by_input) else f"{name}: {note}" for note in findings.notes
        ]
    return unique(skipped), unique(notes)


def caveats_of(runs: Sequence[OpenRun]) -> list[str]:
    """Collect the caveats. With several inputs, each caveat names its input."""
    return [
        text if len(runs) == 1 else f"{run.name}: {text}" for run in runs for text in run.caveats
    ]
