"""A paper's main table: methods against unknown sets, as means over seeds."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.run import Run
from uosr_cli.errors import InputError
from uosr_cli.evaluation.evaluate import evaluate_run
from uosr_cli.evaluation.judging import Findings, merged_remarks
from uosr_cli.evaluation.presets import headings_of, openood_notes
from uosr_cli.evaluation.run_patterns import matching_inputs, splits_by_input
from uosr_cli.evaluation.settings import JudgingSettings, Ties
from uosr_cli.evaluation.table_blocks import Block, column_groups
from uosr_cli.io.opening import is_path
from uosr_cli.lists import as_list, listing, unique
from uosr_cli.metrics.names import with_usual
from uosr_cli.reports.result import Evaluation, FewShotResult, Result
from uosr_cli.reports.settings import signature
from uosr_cli.reports.table import Arrangement, Layout, TableReport, TableResult
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import requests_for

ROW_PLACEHOLDER = "method"
_NOT_SETTINGS = ("patterns", "open_run", "names", "latex_names", *(f.name for f in fields(Layout)))


@dataclass(frozen=True, kw_only=True)
class _TableSettings(JudgingSettings):
    over: tuple[str, ...] = ()
    ood_groups: Mapping[str, Sequence[str]] | None = None
    only: tuple[str, ...] = ()
    against: str | None = None
    shots: tuple[int, ...] = ()
    episodes: int | None = None
    splits: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.episodes is not None and not self.shots:
            raise InputError("`--episodes` counts few-shot episodes. Add `--shots 5`, or drop it.")
        if self.shots and (self.full_spectrum or not self.references):
            raise InputError(
                "`--shots` cannot go with `--full-spectrum` or `--no-references`. Drop one."
            )
        if self.against is not None and not self.over:
            raise InputError(
                "`--against` tests over repeated runs. Name their placeholder, as in `--over seed`."
            )

    @cached_property
    def headings(self) -> dict[str, str]:
        return headings_of(self.metrics, self.preset)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return with_usual(self.headings)


def _measured(run: OpenRun, settings: _TableSettings) -> Findings[Any]:
    if not settings.shots:
        run = run.with_shifted_sets()
        return evaluate_run(run, requests_for(run, settings.methods, DEFAULT_METHODS), settings)
    from uosr_cli.evaluation.fewshot import FewShotSettings, fewshot_run

    if settings.cache is not None:
        run.note("--cache changes nothing, since few-shot episodes are not cached.")
    shared = {f.name for f in fields(FewShotSettings)} & vars(settings).keys()
    values = {name: getattr(settings, name) for name in shared}
    return fewshot_run(run, FewShotSettings.of(values | {"metrics": settings.keys}))


def _file_into_blocks(
    blocks: dict[Any, Block],
    results: Sequence[Result],
    values: Mapping[str, str],
    over: Sequence[str],
) -> None:
    """Put one input's results in their places. `values` are those of its placeholders."""
    place = {name: value for name, value in values.items() if name not in (*over, ROW_PLACEHOLDER)}
    repeat, row = tuple(values[name] for name in over), values.get(ROW_PLACEHOLDER)
    has_several = len({result.method for result in results}) > 1
    for result in results:
        method = f"{row}: {result.method}" if row and has_several else row or result.method
        test_set = result.test_set if isinstance(result, Evaluation) else None
        shots = result.shots if isinstance(result, FewShotResult) else None
        own = place | {"test_set": test_set} if test_set else place
        blocks.setdefault((*own.items(), shots), Block(own, shots)).add(method, repeat, result)


def _summarised(block: Block, source: str, settings: _TableSettings) -> list[TableResult]:
    if settings.against is not None and settings.against not in block.methods:
        raise InputError(
            f"`--against {settings.against}`: that is no row of the table. Choose from "
            f"{listing(list(block.methods))}."
        )
    groups = {name: as_list(sets) for name, sets in (settings.ood_groups or {}).items()}
    columns = column_groups(block.sets, groups, settings.only)
    ddof = 0 if settings.preset else 1  # OpenOOD takes the deviation of the population
    return list(block.results(source, columns, list(settings.headings), settings.against, ddof))


def _report(
    patterns: list[str], open_run: Callable[..., Run], settings: _TableSettings, layout: Layout
) -> TableReport:
    inputs = matching_inputs(patterns, settings.only)
    for name in settings.over:
        if not all(name in values for values in inputs.values()):
            raise InputError(
                f"`--over {name}`: the pattern has no {{{name}}}. Add it, and quote the pattern."
            )
    splits, blocks = splits_by_input(settings.splits or {}, inputs), dict[Any, Block]()
    by_run, caveats, reading = [], [], dict[str, Any]()
    for path, values in inputs.items():  # one at a time, so that only results are held
        run = settings.open(open_run(path, **splits[path]))
        # The signature shows the patterns of the splits, and not the last run's paths.
        reading |= run.source.options.settings() if splits[path] else run.source.settings()
        by_run.append(_measured(run, settings))
        caveats += [f"{path}: {caveat}" for caveat in run.caveats]
        _file_into_blocks(blocks, by_run[-1].results, values, settings.over)
    (skipped, notes), results = merged_remarks(list(inputs), by_run), list[TableResult]()
    for block in blocks.values():
        skipped += block.drop_incomplete_methods()
        notes += block.drop_copies()
        results += _summarised(block, " ".join(patterns), settings)
    if settings.against is not None and any(result.runs < 2 for result in results):
        caveats.append("a block with only one distinct run has no tests.")
    if settings.preset:
        notes += openood_notes(result.method for result in results if not result.tuned_by)
    known = {r.ood for r in results} | {v for values in inputs.values() for v in values.values()}
    if odd := [name for name in settings.only if name not in known]:
        raise InputError(
            f"`--only {odd[0]}`: there is no such unknown set, group or block. Correct the name."
        )
    return TableReport(
        "table",
        signature("table", patterns, settings, reading),
        results,
        unique(skipped),
        unique(notes),
        caveats=caveats,
        headings=settings.headings,
        over=list(settings.over),
        against=settings.against,
        preset=settings.preset,
        layout=layout,
    )


def table(
    patterns: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    methods: Sequence[MethodLike] = (),
    *,
    over: str | Sequence[str] = (),
    ood_groups: Mapping[str, Sequence[str]] | None = None,
    only: Sequence[str] = (),
    against: str | None = None,
    shots: int | Sequence[int] = (),
    episodes: int | None = None,
    metrics: Sequence[str] = (),
    preset: str | None = None,
    names: Mapping[str, str] | None = None,
    latex_names: Mapping[str, str] | None = None,
    blocks: Arrangement | None = None,
    digits: int | None = None,
    second_best: bool = False,
    wide: bool = False,
    splits: Mapping[str, Any] | None = None,
    open_run: Callable[..., Run] = Run,
    tune: str | None = None,
    unknown_share: float | None = None,
    balanced: bool = False,
    weight: str | None = None,
    full_spectrum: bool = False,
    ties: Ties = "expected",
    cache: str | os.PathLike[str] | None = None,
    details: bool = False,
    references: bool = True,
    allow_overlap: bool = False,
    bank: float | None = None,
    seed: int = 0,
) -> TableReport:
    """`over` names the placeholders to average over. `{method}` names rows, and others blocks.

    `open_run` opens each path. The keywords after it mean what they do in `evaluate`.
    """
    settings = _TableSettings.of(locals(), *_NOT_SETTINGS)
    layout = Layout(blocks, digits, second_best, wide)
    if not all(map(is_path, as_list(patterns))):
        raise InputError(
            "table takes paths with placeholders. For arrays, use evaluate, or save them first."
        )
    texts = [os.fspath(pattern) for pattern in as_list(patterns)]
    return _report(texts, open_run, settings, layout).renamed(names, latex_names)
