"""A paper's main table: methods against unknown sets, as means over seeds."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.errors import InputError, Skipped
from uosr_cli.evaluation.evaluate import evaluate_run
from uosr_cli.evaluation.judging import merged_remarks
from uosr_cli.evaluation.run_patterns import matching_inputs
from uosr_cli.evaluation.settings import JudgingSettings, Ties
from uosr_cli.lists import as_list, listing, unique
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.metrics.significance import against_best, mean_ranks
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, optional
from uosr_cli.reports.result import Evaluation, Result
from uosr_cli.reports.settings import signature, unsigned
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import requests_for

ROW_PLACEHOLDER = "method"
# Each preset's metrics, with its headings.
PRESETS = {"openood": {"frr95_osr": "FPR95", "auroc_osr": "AUROC", "accuracy": "ID ACC"}}
_USUAL_METRICS = ("aurc", "auroc_uosr")
_BlockKey: TypeAlias = tuple[tuple[str, str], ...]  # its placeholders and their values
_Block: TypeAlias = dict[str, dict[str | None, dict[Any, Result]]]  # by method, set and repeat


@dataclass(frozen=True, kw_only=True)
class TableResult:
    """One method on an unknown set, or on a group's `sets`, over the `runs` of a block.

    `mean_rank` and `p_value` are the method's in that block, on the first metric.
    """

    source: str
    block: dict[str, str]
    ood: str | None
    sets: list[str] | None = optional()
    method: str
    spec: str
    uses: list[str]
    runs: int
    metrics: dict[str, float | None]
    std: dict[str, float | None]
    mean_rank: float | None = None
    p_value: float | None = None


@dataclass(frozen=True)
class TableReport(Report[TableResult]):
    headings: dict[str, str] = field(default_factory=dict)  # of the metrics to show
    names: dict[str, str] = field(default_factory=dict)
    over: list[str] = field(default_factory=list)


def _values(found: Mapping[Any, Result], repeats: Sequence[Any], key: str) -> Array:
    return np.array([found[repeat].metrics[key] for repeat in repeats], float)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _columns(
    sets: Sequence[str | None], groups: Mapping[str, Sequence[str]]
) -> dict[str | None, list[Any]]:
    """Each group follows its sets."""
    columns: dict[str | None, list[Any]] = {}
    for name, members in groups.items():
        if name in sets or not members:
            raise InputError(
                f"`--ood-group {name}`: give it some sets, and a name that no set has."
            )
        if absent := [member for member in members if member not in sets]:
            raise InputError(
                f"`--ood-group {name}`: there is no unknown set {listing(absent)}. Choose from "
                f"{listing(sets)}."
            )
        columns.update({member: [member] for member in members})
        columns[name] = unique(members)
    return columns | {name: [name] for name in sets}


def _complete(
    block: _Block, sets: Sequence[str | None], repeats: Sequence[Any], skipped: list[Skipped]
) -> _Block:
    """A mean over other runs or sets than its neighbours' would mislead."""
    sources = {
        r: each.source
        for by_set in block.values()
        for found in by_set.values()
        for r, each in found.items()
    }
    for ood, repeat in product(sets, repeats):
        if not any(repeat in by_set.get(ood, ()) for by_set in block.values()):
            raise InputError(
                f"{sources[repeat]} has no unknown set {ood}, which other runs of its block "
                f"have. Add it."
            )
    kept = {}
    for method, by_set in block.items():
        if lacking := [r for ood, r in product(sets, repeats) if r not in by_set.get(ood, ())]:
            skipped.append(Skipped(method, f"it has no result for {sources[lacking[0]]}"))
        else:
            kept[method] = by_set
    if not kept:
        raise InputError(
            f"no method has a result for every run: {skipped[-1].reason}. Export the runs alike."
        )
    return kept


def _block_results(
    block: _Block,
    values: dict[str, str],
    source: str,
    groups: Mapping[str, Sequence[str]],
    ranked_by: str,
    skipped: list[Skipped],
) -> Iterator[TableResult]:
    sets = unique(ood for by_set in block.values() for ood in by_set)
    repeats = unique(r for by_set in block.values() for found in by_set.values() for r in found)
    block = _complete(block, sets, repeats, skipped)
    merits = np.array(
        [[_values(by_set[ood], repeats, ranked_by) for ood in sets] for by_set in block.values()]
    )
    merits *= 1 if METRICS[ranked_by].higher_is_better else -1
    standings: list[tuple[Any, Any]] = [(None, None)] * len(block)
    if np.isfinite(merits).all():  # runs are the independent repeats; sets share their known rows
        standings = list(
            zip(
                mean_ranks(merits.reshape(len(block), -1)).tolist(),
                against_best(merits.mean(axis=1)),
            )
        )
    for ood, members in _columns(sets, groups).items():
        for (method, by_set), (rank, p_value) in zip(block.items(), standings):
            own = list(by_set[members[0]].values())
            series = {
                key: np.mean([_values(by_set[m], repeats, key) for m in members], axis=0)
                for key in own[0].metrics
            }
            yield TableResult(
                source=source,
                block=values,
                ood=ood,
                sets=members if ood in groups else None,
                method=method,
                spec="; ".join(unique(result.spec for result in own)),
                uses=unique(split for result in own for split in result.uses),
                runs=len(repeats),
                metrics={key: _number(each.mean()) for key, each in series.items()},
                std={
                    key: _number(each.std(ddof=1)) if len(each) > 1 else None
                    for key, each in series.items()
                },
                mean_rank=rank,
                p_value=p_value,
            )


def _headings(metrics: Sequence[str], preset: str | None) -> dict[str, str]:
    if preset is not None and preset.lower() not in PRESETS:
        raise InputError(f"there is no preset '{preset}'. Use {', '.join(PRESETS)}.")
    own = PRESETS[preset.lower()] if preset else {}
    keys = [*own, *map(metric_key, metrics)] or _USUAL_METRICS
    return {key: own.get(key) or METRICS[key].title for key in keys}


@dataclass(frozen=True, kw_only=True)
class _TableSettings(JudgingSettings):
    over: tuple[str, ...] = ()
    ood_groups: Mapping[str, Sequence[str]] | None = None
    preset: str | None = None
    names: Mapping[str, str] | None = unsigned(None)


def _file_into_blocks(
    blocks: dict[_BlockKey, _Block],
    results: Sequence[Evaluation],
    values: Mapping[str, str],
    over: Sequence[str],
) -> None:
    """Put one input's results in their places. `values` are those of its placeholders."""
    place = [(k, v) for k, v in values.items() if k not in (*over, ROW_PLACEHOLDER)]
    repeat, row = tuple(values[name] for name in over), values.get(ROW_PLACEHOLDER)
    several = len({result.method for result in results}) > 1
    for result in results:
        method = f"{row}: {result.method}" if row and several else row or result.method
        key = (*place, ("test_set", result.test_set)) if result.test_set else tuple(place)
        by_set = blocks.setdefault(key, {}).setdefault(method, {})
        by_set.setdefault(result.ood, {})[repeat] = result


def table(
    patterns: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    methods: Sequence[MethodLike] = (),
    *,
    over: str | Sequence[str] = (),
    ood_groups: Mapping[str, Sequence[str]] | None = None,
    metrics: Sequence[str] = (),
    preset: str | None = None,
    names: Mapping[str, str] | None = None,
    open_run: Callable[[str], Run] = Run,
    tune: str | None = None,
    unknown_share: float | None = None,
    balanced: bool = False,
    weight: str | None = None,
    full_spectrum: bool = False,
    ties: Ties = "expected",
    cache: str | os.PathLike[str] | None = None,
    references: bool = True,
    allow_overlap: bool = False,
    bank: float | None = None,
    seed: int = 0,
) -> TableReport:
    """`over` names the placeholders to average over. `{method}` names rows, and others blocks.

    `open_run` opens each path. The keywords after it mean what they do in `evaluate`.
    """
    settings = _TableSettings.of(locals(), "patterns", "open_run")
    texts = [os.fspath(pattern) for pattern in as_list(patterns)]
    inputs, headings = matching_inputs(texts), _headings(settings.metrics, preset)
    for name in settings.over:
        if not all(name in values for values in inputs.values()):
            raise InputError(
                f"`--over {name}`: the pattern has no {{{name}}}. Add it, and quote the pattern."
            )
    blocks: dict[_BlockKey, _Block] = {}
    by_run, caveats, reading = [], [], dict[str, Any]()
    for path, values in inputs.items():  # one at a time, so that only results are held
        run = settings.open(open_run(path)).with_shifted_sets()
        reading |= run.source.settings()
        by_run.append(
            evaluate_run(run, requests_for(run, settings.methods, DEFAULT_METHODS), settings)
        )
        caveats += [f"{path}: {caveat}" for caveat in run.caveats]
        _file_into_blocks(blocks, by_run[-1].results, values, settings.over)
    skipped, notes = merged_remarks(list(inputs), by_run)
    groups = {name: as_list(sets) for name, sets in (ood_groups or {}).items()}
    results = [
        result
        for key, block in blocks.items()
        for result in _block_results(
            block, dict(key), " ".join(texts), groups, next(iter(headings)), skipped
        )
    ]
    shown = {text for r in results for text in (r.method, r.ood, *r.block.values())}
    if odd := [name for name in names or () if name not in shown]:
        raise InputError(
            f"`--name {odd[0]}`: the table has no such method, set or block. Correct it."
        )
    return TableReport(
        "table",
        signature("table", texts, settings, reading),
        results,
        unique(skipped),
        notes,
        caveats=caveats,
        headings=headings,
        names=dict(names or {}),
        over=list(settings.over),
    )
