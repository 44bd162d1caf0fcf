"""Choose each method's parameters on rows that are used neither for fitting nor for testing."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import FEW_REPEATS, shared_rows
from uosr_cli.data.sampling import folds
from uosr_cli.data.split import Split
from uosr_cli.data.truth import labelled_rows
from uosr_cli.engine.graph import Node
from uosr_cli.errors import InputError
from uosr_cli.evaluation.judging import Entry, Judge, Scored, scored_requests
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.definition import Spec
from uosr_cli.scorers.parameters import Default, show
from uosr_cli.scorers.running.requests import Request, Tuning, labelled_apart, splits_needed
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS


class Tuned(NamedTuple):
    requests: list[Request]
    fitted: dict[Node, Any]  # state from `train`, which the final scoring can use again


def _family(request: Request) -> tuple[str, int]:
    """Return a key that all the values of one sweep share.

    The name is not enough, because a user's object may have the name of another method.
    """
    if request.spec is None:
        return request.label, id(request)
    code = request.spec.method.own_code
    return request.spec.method.name, 0 if isinstance(code, str) else id(code)


def _candidates(listed: Sequence[Request]) -> Iterator[Request]:
    """Yield what to try: a listed sweep, or else the grid of the parameters that were not typed."""
    first = listed[0]
    if len(listed) > 1 or first.spec is None:
        yield from listed
        return
    method = first.spec.method
    grid = {name: values for name, values in method.grid.items() if name not in first.spec.typed}
    yield first._replace(named=first.named and not grid)
    for chosen in product(*grid.values()):
        values = {k: method.parameters[k].parse(method.name, show(v)) for k, v in zip(grid, chosen)}
        if (spec := first.spec.with_values(values)) != first.spec:
            yield first.with_spec(spec)._replace(label=spec.text(), named=False)


def _varying(candidates: Sequence[Request]) -> dict[str, list[Any]]:
    """The values that were tried, for each parameter that had several."""
    specs = [request.spec for request in candidates if request.spec]
    tried = {name: unique(spec.values[name] for spec in specs) for name in specs[0].values}
    return {name: values for name, values in tried.items() if len(values) > 1}


def _edge_notes(label: str, chosen: Spec, tried: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """Note each choice at the edge of the values tried, since a better one may lie beyond."""
    for name, values in tried.items():
        numbers = [value for value in values if type(value) in (float, int, Default)]
        value, bounds = chosen.values[name], chosen.method.parameters[name].bounds
        for side, extreme, limit in (("smallest", min, bounds.low), ("largest", max, bounds.high)):
            if len(numbers) > 2 and value == extreme(numbers) != limit:
                yield (
                    f"tuning chose {name}={show(value)} for {label}, the {side} value that it "
                    "tried. A wider list of values may do better."
                )


def _without_overlap(run: OpenRun, rows: Split, split: str) -> Split:
    """Remove from a split the rows that are also among the training or the test rows."""
    for name, others in (
        ("train", run.all_rows("train")),
        ("the test and unknown rows", run.rows(EVALUATED)),
    ):
        if (shared := shared_rows(rows, others)).all():
            raise InputError(
                f"`--tune`: every row of {split} is also among {name}. Give {split} rows of its "
                "own."
            )
        if shared.mean() > FEW_REPEATS:
            run.note(
                f"{shared.sum():,} rows of {split} are also among {name}, and take no part in "
                "tuning."
            )
            rows = rows.where(~shared)
    return rows


def _unknown_split(run: OpenRun) -> str:
    return "val_ood" if run.has("val_ood") else "reference"


def _validation_rows(run: OpenRun) -> dict[str, Split]:
    unknown = _unknown_split(run)
    if not run.has("val") or run.why_unavailable((unknown, UNKNOWN_CLASS)):
        raise InputError(
            f"`--tune`: {run.name} needs val.parquet, and unknown rows to validate on, in "
            "val_ood.parquet or reference.parquet. Add them."
        )
    return {split: _without_overlap(run, run.rows(split), split) for split in ("val", unknown)}


def _validation_run(run: OpenRun, rows: dict[str, Split], learned: set[str], seed: int) -> OpenRun:
    """Make the run that ranks the candidates.

    If they learn from a split, half of it is used for fitting and the other half for validation.
    """
    fitting_rows = {}
    judged = Split([], run.classes)
    for split, of_split in rows.items():
        if split in learned:
            is_for_fitting = folds(of_split.units, 2, np.random.default_rng(seed)) == 0
            fitting_rows[split] = of_split.where(is_for_fitting)
            judged += of_split.where(~is_for_fitting)
        else:
            judged += of_split
    if "reference" in learned and "reference" not in rows:  # val_ood may repeat the references
        judged = judged.where(~shared_rows(judged, run.rows("reference")))
        if not judged.unknown.any():
            raise InputError(
                "`--tune`: the methods learn from every unknown row, which leaves none to "
                "validate on. Add val_ood.parquet with other unknown rows."
            )
    return run.replacing(**fitting_rows).judging(judged)


def _validated(
    run: OpenRun,
    candidates: Sequence[Request],
    metric: str,
    settings: JudgingSettings,
    episode: Array | None,
) -> tuple[dict[int, float | None], dict[Node, Any]]:
    """The metric of each candidate that can run, by its id, and what was fitted on `train`."""
    rows = _validation_rows(run)
    if episode is not None:  # fit on its references, and validate on all the others
        references = run.rows("reference")
        run = run.replacing(reference=references.where(np.isin(range(len(references)), episode)))
        rows = dict(zip(("val", "val_ood"), rows.values()))
    learned: dict[Any, frozenset[str]] = {}  # the candidates of a family face the same rows
    for request in candidates:
        splits = splits_needed(run, request) & {"val", "reference"}
        learned[_family(request)] = learned.get(_family(request), frozenset()) | splits
    values: dict[int, float | None] = {}
    fitted: dict[Node, Any] = {}
    for shared in unique(learned.values()):
        group = [request for request in candidates if learned[_family(request)] == shared]
        validation_run = _validation_run(run, rows, set(shared), settings.seed)
        plan = ScoringPlan(validation_run, fitted, settings.seed, settings.score_cache)
        wants_probabilities = metric in CALIBRATION_METRICS
        jobs = [
            plan.plan(
                r.measuring([metric]) if wants_probabilities else r._replace(probability=None)
            )
            for r in group
        ]
        plan.compute(allow_none=True)
        fitted = plan.session.fitted_on("train")
        done = [(r, scored) for r, job in zip(group, jobs) if (scored := plan.scored(job))]
        all_rows = RowSet(None, np.ones(len(validation_run.rows(EVALUATED)), bool))
        judge = Judge(validation_run, settings.for_validation(), [metric])
        entries = [Entry(request.label, all_rows, [scored]) for request, scored in done]
        results = [result for result, _ in judge.measure(entries)]
        if results and all(result.undefined for result in results):
            raise InputError(
                f"`--tune {metric}`: it is undefined on the validation rows, because "
                f"{(results[0].undefined or {})[metric]}. Choose another metric."
            )
        values |= {id(r): result.metrics[metric] for (r, _), result in zip(done, results)}
    return values, fitted


def _best(
    run: OpenRun, label: str, metric: str, measured: Sequence[tuple[Request, float | None]]
) -> Request:
    """Choose the best candidate. A tie goes to the first, which is the method's default."""
    sign = 1 if METRICS[metric].higher_is_better else -1
    best = max(measured, key=lambda pair: sign * (pair[1] or 0))[0]
    assert best.spec is not None
    tried = _varying([request for request, _ in measured])
    for note in _edge_notes(label, best.spec, tried):
        run.note(note)
    choice = ",".join(f"{name}={show(best.spec.values[name])}" for name in tried)
    candidates = {request.spec_text(): value for request, value in measured}
    return best._replace(
        tuning=Tuning(metric, choice or best.spec_text(), candidates),
        also_uses=("val", _unknown_split(run)),
    )


def tuned_requests(
    run: OpenRun,
    requests: Sequence[Request],
    settings: JudgingSettings,
    episode: Array | None = None,
) -> Tuned:
    """Choose one request for each method. With `episode`, they learn only from those references."""
    if settings.tune is None:
        return Tuned(list(requests), {})
    metric = metric_key(settings.tune)
    families: dict[Any, list[Request]] = {}
    for request in requests:
        families.setdefault(_family(request), []).append(request)
    candidates = {family: list(_candidates(listed)) for family, listed in families.items()}
    rivals = [request for listed in candidates.values() if len(listed) > 1 for request in listed]
    values, fitted = _validated(run, rivals, metric, settings, episode) if rivals else ({}, {})
    chosen = []
    for family, listed in families.items():
        label = family[0] if len(listed) > 1 else listed[0].label
        measured = [(r, values[id(r)]) for r in candidates[family] if values.get(id(r)) is not None]
        if measured:
            chosen.append(
                _best(run, label, metric, measured)._replace(label=label, named=listed[0].named)
            )
        else:
            chosen.append(listed[0])
    if untuned := [request.label for request in chosen if not request.tuning]:
        run.note(
            f"--tune left {listing(untuned)} unchanged, because there were no values to choose "
            "among. List some, as in NAME:KEY=1,2,5."
        )
    return Tuned(labelled_apart(chosen), fitted)


def tuned_scores(run: OpenRun, requests: Sequence[Request], settings: JudgingSettings) -> Scored:
    """The scores of the labelled rows, after any tuning that the settings ask for."""
    labelled_rows(run)
    tuned = tuned_requests(run, requests, settings)
    return scored_requests(run, tuned.requests, settings, tuned.fitted)
