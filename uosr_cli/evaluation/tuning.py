"""Choose each method's parameters on rows that are neither judged nor learned from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import FEW_REPEATS, shared_rows
from uosr_cli.data.sampling import folds
from uosr_cli.data.split import Split
from uosr_cli.engine.graph import Node
from uosr_cli.errors import InputError
from uosr_cli.evaluation.judging import Entry, Judge
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.scorers.parameters import show
from uosr_cli.scorers.running.requests import Request, splits_needed
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS


class Tuned(NamedTuple):
    requests: list[Request]
    values: dict[str, dict[str, float | None]]  # by label: each candidate's validation metric
    fitted: dict[Node, Any]  # state from `train`, which the judging can use again


def _family(request: Request) -> tuple[str, int]:
    """What the values of one sweep share. A user's objects may have one name, as lambdas do."""
    if request.spec is None:
        return request.label, id(request)
    code = request.spec.method.own_code
    return request.spec.method.name, 0 if isinstance(code, str) else id(code)


def _candidates(listed: Sequence[Request]) -> Iterator[Request]:
    """Listed values are tried as they are. A lone method gets its grid, where nothing was typed."""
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


def _apart(run: OpenRun, rows: Split, split: str) -> Split:
    """The rows of a split, less those that the model was trained on or that will be judged."""
    for name, others in (
        ("train", run.all_rows("train")),
        ("the judged rows", run.rows(EVALUATED)),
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


def _validation_rows(run: OpenRun) -> dict[str, Split]:
    unknown = "val_ood" if run.has("val_ood") else "reference"
    if not run.has("val") or run.why_unavailable((unknown, UNKNOWN_CLASS)):
        raise InputError(
            f"`--tune`: {run.name} needs val.parquet, and unknown rows that are not judged, as "
            "val_ood.parquet or reference.parquet. Add them."
        )
    return {split: _apart(run, run.rows(split), split) for split in ("val", unknown)}


def _validation_run(run: OpenRun, rows: dict[str, Split], learned: set[str], seed: int) -> OpenRun:
    """A split that the candidates learn from is halved between teaching and judging."""
    teaching, judged = {}, Split([], run.classes)
    for split, own in rows.items():
        if split in learned:
            teaches = folds(own.units, 2, np.random.default_rng(seed)) == 0
            teaching[split], own = own.where(teaches), own.where(~teaches)
        judged += own
    if "reference" in learned and "reference" not in rows:  # val_ood may repeat the references
        judged = judged.where(~shared_rows(judged, run.rows("reference")))
    return run.replacing(**teaching).judging(judged)


def tuned_requests(run: OpenRun, requests: Sequence[Request], settings: JudgingSettings) -> Tuned:
    """Of equally good candidates the first wins, and a method's default comes first."""
    if settings.tune is None:
        return Tuned(list(requests), {}, {})
    metric = metric_key(settings.tune)
    families: dict[Any, list[Request]] = {}
    for request in requests:
        families.setdefault(_family(request), []).append(request)
    candidates = {name: list(_candidates(listed)) for name, listed in families.items()}
    by_splits: dict[frozenset[str], list[Request]] = {}
    for each in filter(lambda each: len(each) > 1, candidates.values()):
        learned = set().union(*(splits_needed(run, r) for r in each)) & {"val", "reference"}
        by_splits.setdefault(frozenset(learned), []).extend(each)
    rows = _validation_rows(run) if by_splits else {}
    values: dict[int, float | None] = {}
    fitted: dict[Node, Any] = {}
    for splits, group in by_splits.items():
        held = _validation_run(run, rows, set(splits), settings.seed)
        plan = ScoringPlan(held, fitted, settings.seed, settings.score_cache)
        jobs = [
            plan.plan(
                request._replace(
                    probability=request.probability if metric in CALIBRATION_METRICS else None
                )
            )
            for request in group
        ]
        plan.compute(allow_none=True)
        fitted = plan.session.fitted_on("train")
        done = [(r, scored) for r, job in zip(group, jobs) if (scored := plan.scored(job))]
        every = RowSet(None, np.ones(len(held.rows(EVALUATED)), bool))
        judge = Judge(held, replace(settings, bootstrap=0, details=False), [metric])
        entries = [Entry(request.label, every, [scored]) for request, scored in done]
        results = [result for result, _ in judge.measure(entries)]
        if results and all(result.undefined for result in results):
            raise InputError(
                f"`--tune {metric}`: it is undefined on the validation rows, because "
                f"{(results[0].undefined or {})[metric]}. Choose another metric."
            )
        values |= {id(r): result.metrics[metric] for (r, _), result in zip(done, results)}
    sign, tuned = 1 if METRICS[metric].higher_is_better else -1, Tuned([], {}, fitted)
    for name, each in candidates.items():
        first, usable = families[name][0], [r for r in each if values.get(id(r)) is not None]
        best = max(usable, key=lambda r: sign * (values[id(r)] or 0), default=first)
        label = name[0] if len(families[name]) > 1 else first.label
        tuned.requests.append(best._replace(label=label, named=first.named))
        if usable:
            tuned.values[label] = {r.spec_text(): values[id(r)] for r in usable}
    return tuned
