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
from uosr_cli.evaluation.run_patterns import (
    left_out_notes,
    matching_inputs,
    placeholder_values,
    splits_by_input,
)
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
    from uosr_cli.evaluation.fewshot_run import FewShotSettings, fewshot_run

    if settings.cache is not None:
        run.note("--cache changes nothing, since few-shot episodes are not cached.")
    shared = {f.name for f in fields(FewShotSettings)} & vars(settings).keys()
    values = {name: getattr(settings, name) for name in shared}
    return fewshot_run(run, FewShotSettings.of(values | {"metrics": settings.keys}))


def _add_to_blocks(
    blocks: dict[Any, Block],
    results: Sequence[Result],
    values: Mapping[str, str],
    over: Sequence[str],
) -> None:
    """Put one input's results in their places. `values` are those of its placeholders."""
    place = {name: value for name, value in values.items() if name not in (*over, ROW_PLACEHOLDER)}
    repeat = tuple(values[name] for name in over)
    row = values.get(ROW_PLACEHOLDER)
    has_several = len({result.method for result in results}) > 1
    for result in results:
        method = f"{row}: {result.method}" if row and has_several else row or result.method
        test_set = result.test_set if isinstance(result, Evaluation) else None
        shots = result.shots if isinstance(result, FewShotResult) else None
        block_values = place | {"test_set": test_set} if test_set else place
        block = blocks.setdefault((*block_values.items(), shots), Block(block_values, shots))
        block.add(method, repeat, result)


def _summarised(block: Block, source: str, settings: _TableSettings) -> list[TableResult]:
    if settings.against is not None and settings.against not in block.methods:
        raise InputError(
            f"`--against {settings.against}`: the table has no such method. Choose from "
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
    splits = splits_by_input(settings.splits or {}, inputs)
    blocks: dict[Any, Block] = {}
    read_options: dict[str, Any] = {}
    by_run, caveats = [], []
    for path, values in inputs.items():  # one at a time, so that only results are held
        run = settings.open(open_run(path, **splits[path]))
        # The signature shows the patterns of the splits, and not the last run's paths.
        read_options |= run.source.options.settings() if splits[path] else run.source.settings()
        by_run.append(_measured(run, settings))
        caveats += [f"{path}: {caveat}" for caveat in run.caveats]
        _add_to_blocks(blocks, by_run[-1].results, values, settings.over)
    skipped, notes = merged_remarks(list(inputs), by_run)
    notes += left_out_notes(patterns)
    results: list[TableResult] = []
    for block in blocks.values():
        skipped += block.drop_incomplete_methods()
        notes += block.drop_copies()
        repeating = block.mark_repeating_methods()
        notes += repeating
        caveats += repeating
        results += _summarised(block, " ".join(patterns), settings)
    if settings.against is not None and any(result.runs < 2 for result in results):
        caveats.append("a block that has only one distinct run cannot be tested.")
    if settings.preset:
        notes += openood_notes(result.method for result in results if not result.tuned_by)
    known = {r.ood for r in results} | {v for values in inputs.values() for v in values.values()}
    if unmatched := [name for name in settings.only if name not in known]:
        raise InputError(
            f"`--only {unmatched[0]}`: there is no such unknown set, group or block. Correct the "
            "name."
        )
    sets = [name for block in blocks.values() for name in block.sets if name]
    offered = [*sets, *(settings.ood_groups or ()), *placeholder_values(patterns)]
    return TableReport(
        "table",
        signature("table", patterns, settings, read_options),
        results,
        unique(skipped),
        unique(notes),
        caveats=caveats,
        headings=settings.headings,
        over=list(settings.over),
        against=settings.against,
        preset=settings.preset,
        layout=layout,
        left_out=[name for name in unique(offered) if name not in known],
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
    """Make a paper's table: methods against unknown sets, averaged over seeds.

    A pattern such as "runs/{model}/seed{seed}" matches many runs. The placeholders in `over` are
    averaged over, a `{method}` placeholder names the rows, and every other placeholder divides the
    table into blocks. Print the table with `as_text`.

    Parameters
    ----------
    patterns : path or sequence of paths
        Run folders or score files, with placeholders in braces.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        a small set of common methods.
    over : str or sequence of str, optional
        The placeholders to average over, such as "seed".
    ood_groups : mapping of str to sequence of str, optional
        Extra columns that hold the mean of some unknown sets, as in {"near": ["a", "b"]}.
    only : sequence of str, optional
        Keep only these unknown sets, groups or values of a placeholder, in this order.
    against : str, optional
        Test this method against each of the others, in every column. It needs `over`.
    shots : int or sequence of int, optional
        Make a few-shot table, with this many references for each unknown class.
    episodes : int, optional
        The number of few-shot episodes. The default is as many as the references allow without
        reusing a row.
    metrics : sequence of str, optional
        The metrics to show. The default is aurc and auroc_uosr. The first one ranks the methods.
    preset : {"openood"}, optional
        Use the metrics and conventions of another benchmark.
    names : mapping of str to str, optional
        Other names under which to show methods, unknown sets or blocks.
    latex_names : mapping of str to str, optional
        The same for LaTeX output only. These names are not escaped.
    blocks : {"stacked", "beside", "apart"}, optional
        Put the blocks under each other, side by side, or in separate tables. The default is the
        most compact of these.
    digits : int, optional
        The number of decimals. The default is 2.
    second_best : bool, default False
        Also mark the second best value of each column.
    wide : bool, default False
        In LaTeX, span both columns of the page, and shrink the table to fit.
    splits : mapping, optional
        Paths of splits that lie outside the run folders, under the keywords of `Run` and with the
        same placeholders, as in {"ood": {"svhn": "svhn/{model}.npz"}}.
    open_run : callable, default Run
        Makes a `Run` from a path and the keywords of `splits`. Use it to set reading options, as in
        `functools.partial(Run, first_label=1)`.
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    unknown_share : float, optional
        Reweight the unknown rows so that they make up this fraction of all rows.
    balanced : bool, default False
        Give every known class the same total weight.
    weight : str, optional
        The name of a column that holds each row's weight.
    full_spectrum : bool, default False
        Pool the shifted test sets (`test_<name>`) with `test`, instead of measuring each apart.
    ties : {"expected", "file-order"}, default "expected"
        How the AURC treats tied scores: as the mean over all their orders, or in file order as the
        UOSR paper's code does.
    cache : path, optional
        A folder in which to keep scores for later calls. The default is $UOSR_CACHE, if set.
    details : bool, default False
        Keep the curves, histograms and worst rows that figures and the HTML page need.
    references : bool, default True
        Whether methods may learn from the `reference` split.
    allow_overlap : bool, default False
        Measure a method even if some of the test rows are among those that it learned from.
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    TableReport
        One result for each block, unknown set or group, and method.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.table("sample_data", ["msp", "energy"], names={"msp": "SoftMax"})
    >>> [(result.method, result.ood, result.mean_rank) for result in report.results]
    [('msp', 'letters', 1.0), ('energy', 'letters', 2.0)]
    >>> latex = uosr.as_text(report, "latex")
    """
    settings = _TableSettings.of(locals(), *_NOT_SETTINGS)
    layout = Layout(blocks, digits, second_best, wide)
    if not all(map(is_path, as_list(patterns))):
        raise InputError(
            "table takes paths with placeholders. For arrays, use evaluate, or save them first."
        )
    texts = [os.fspath(pattern) for pattern in as_list(patterns)]
    return _report(texts, open_run, settings, layout).renamed(names, latex_names)
