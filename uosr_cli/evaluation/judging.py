"""From scores to results: the known test rows plus each unknown set, and their metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.truth import about_unknown_rows, require_skill
from uosr_cli.errors import InputError
from uosr_cli.evaluation.details import Describer
from uosr_cli.evaluation.row_sets import RowSet, Weighting
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.bootstrap import intervals, resample
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.ties import TIE_RANGE, file_order_aurc
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.reports.result import Result
from uosr_cli.scorers.running.cache import ScoreCache
from uosr_cli.scorers.running.leaks import LeakCheck
from uosr_cli.scorers.running.scoring import MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED

Ties: TypeAlias = str  # "expected" or "file-order"
_VISIBLE = 0.0005  # half a point of the tables' AURC
_FEW_GROUPS = 30
_RESAMPLED_AT_ONCE = 1 << 21  # scores


class JudgingOptions(NamedTuple):
    """What to work out beyond the metrics."""

    bootstrap: int
    seed: int
    details: bool
    allow_overlap: bool = False
    keys: tuple[str, ...] = tuple(METRICS)
    weighting: Weighting = Weighting()
    cache: ScoreCache | None = None
    ties: Ties = "expected"

    def checked(self) -> "JudgingOptions":
        if self.ties not in ("expected", "file-order"):
            raise InputError(f"--ties must be expected or file-order, not '{self.ties}'.")
        if self.ties == "file-order" and (self.bootstrap or self.weighting != Weighting()):
            raise InputError(
                "--ties file-order cannot go with resampled or weighted rows. Drop one."
            )
        return self


class Entry(NamedTuple):
    """What becomes one result: a method's scores in each episode, on one set of rows."""

    method: str
    rows: RowSet
    episodes: Sequence[MethodScores]
    shots: int | None = None

    def distinct(self) -> list[MethodScores]:
        """A method that ignores the references has the same array in every episode."""
        return list({id(scored.uncertainty): scored for scored in self.episodes}.values())


def judge(rows: Split, scored: MethodScores, mask: Array, resampled: bool = False) -> Outcomes:
    kinds = row_kinds(rows.unknown, scored.is_right(rows.labels))
    probability = scored.probability if rows.classes.aligned else None
    judged = Outcomes(scored.uncertainty, kinds, probability, rows.groups if resampled else None)
    return judged if mask.all() else judged.take(mask)


def _result(
    run: Run,
    entry: Entry,
    weights: Array | None,
    options: JudgingOptions,
    describer: Describer | None,
) -> Result:
    rows, first = run.rows(EVALUATED), entry.episodes[0]
    distinct, mask = entry.distinct(), entry.rows.mask
    episodes = [judge(rows, scored, mask)._replace(weights=weights) for scored in distinct]
    keys, judged = options.keys, episodes[0]
    measured = [each.metrics([*keys, TIE_RANGE]) for each in episodes]
    for found, each in zip(measured, episodes) if options.ties == "file-order" else ():
        aurc = file_order_aurc(each.uncertainty.astype(first.precision), each.kinds)
        found |= {"aurc": aurc, "eaurc": found["eaurc"] + aurc - found["aurc"], TIE_RANGE: 0}
    series = {key: [m[key] for m in measured] for key in keys if all(key in m for m in measured)}
    fitted = {
        key: value
        if all(scored.fitted[key] == value for scored in distinct)
        else float(np.mean([scored.fitted[key] for scored in distinct]))
        for key, value in first.fitted.items()
    }
    few_shot = entry.shots is not None
    # Differences from the first episode, so that equal values have a spread of exactly 0.
    gaps = {key: np.subtract(values, values[0]) for key, values in series.items()}
    spreads = {key: float(gaps[key].std()) if key in gaps else None for key in keys}
    return Result(
        source=run.name,
        ood=entry.rows.ood,
        test_set=entry.rows.test_set,
        group=entry.rows.group,
        method=entry.method,
        spec=first.spec,
        uses=first.uses,
        shots=entry.shots,
        episodes=len(entry.episodes) if few_shot else None,
        counts=judged.counts(),
        metrics={k: float(series[k][0] + gaps[k].mean()) if k in gaps else None for k in keys},
        std=spreads if few_shot else None,
        fitted=fitted,
        tie_range=measured[0].get(TIE_RANGE),
        detail=describer.detail(first, episodes, mask) if describer else None,
        undefined={key: judged.why_undefined(key) for key in keys if key not in series},
    )


def _intervals(
    rows: Split, entries: list[Entry], weights: Array | None, options: JudgingOptions
) -> Iterator[Any]:
    """Of the mean over episodes, as the rows are resampled. All methods get the same draws."""
    batch: list[list[Outcomes]] = []
    mask, keys = entries[0].rows.mask, options.keys
    for entry in entries:
        batch.append(
            [
                judge(rows, s, mask, resampled=True)._replace(weights=weights)
                for s in entry.distinct()
            ]
        )
        if sum(map(len, batch)) * len(mask) > _RESAMPLED_AT_ONCE or entry is entries[-1]:
            values = resample(
                [judged for each in batch for judged in each],
                options.bootstrap,
                options.seed,
                keys=keys,
            )
            ends = np.cumsum([len(each) for each in batch])[:-1]
            yield from (
                intervals(each.mean(axis=1), keys) for each in np.split(values, ends, axis=1)
            )
            batch = []


def results_of(run: Run, entries: list[Entry], options: JudgingOptions) -> list[Result]:
    rows, weighting = run.rows(EVALUATED), options.weighting
    describer = Describer(rows) if options.details else None
    given = None if weighting == Weighting() else weighting.of_column(rows)

    def weights(mask: Array) -> Array | None:
        if given is None:
            return None
        return weighting.weights(given[mask], rows.labels[mask], rows.unknown[mask])

    def measure(entry: Entry) -> Result:
        return _result(
            run,
            entry,
            weights(entry.rows.mask),
            options,
            describer if entry.rows.group is None else None,
        )

    results = list(parallel_map(measure, entries, len(entries), "Measuring", uses_blas=False))
    alike: dict[int, list[int]] = {}
    for place, entry in enumerate(entries if options.bootstrap else ()):
        alike.setdefault(id(entry.rows.mask), []).append(place)
    for places in alike.values():
        own = [entries[place] for place in places]
        for place, each in zip(places, _intervals(rows, own, weights(own[0].rows.mask), options)):
            results[place] = replace(results[place], intervals=each)
    return results


def _undefined_notes(results: Sequence[Result]) -> list[str]:
    """Notes on metrics that the rows leave undefined; those of probabilities are routine."""
    keys: dict[str, dict[str, None]] = {}
    for result in results:
        for key, reason in (result.undefined or {}).items():
            if key not in CALIBRATION_METRICS:
                keys.setdefault(reason, {})[key] = None
    return [f"undefined because {reason}: {', '.join(found)}." for reason, found in keys.items()]


def result_notes(results: Sequence[Result]) -> list[str]:
    notes = _undefined_notes(results)
    if tied := [result for result in results if (result.tie_range or 0) >= _VISIBLE]:
        notes.append(
            f"ties could move the AURC of {listing(unique(r.method for r in tied), 3)} over "
            f"a range of "
            f"{1000 * max(r.tie_range or 0 for r in tied):.1f} points. This is the mean over "
            f"their orders; --ties file-order gives the paper's."
        )
    return notes


def _group_notes(rows: Split) -> list[str]:
    if rows.groups is None:
        return []
    count = len(np.unique(rows.groups))
    few = " With so few, intervals come out too narrow." * (count < _FEW_GROUPS)
    return [
        f"the {len(rows):,} rows are resampled as {count:,} groups, by --group or repeated id.{few}"
    ]


def judging_notes(
    run: Run, plan: ScoringPlan, leaks: LeakCheck, options: JudgingOptions
) -> list[str]:
    """Refuses what would make the results meaningless, and notes the rest."""
    rows = run.rows(EVALUATED)
    notes = [
        about_unknown_rows(rows),
        *require_skill(run, plan.model_prediction()),
        *leaks.notes(options.allow_overlap),
    ]
    return [*filter(None, notes), *(_group_notes(rows) if options.bootstrap else ())]
