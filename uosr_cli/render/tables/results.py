"""Metric results as tables in the manner of the paper."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.evaluation.row_sets import FULL_SPECTRUM
from uosr_cli.lists import unique
from uosr_cli.metrics.names import COUNT_TITLES, METRICS
from uosr_cli.render.tables.grid import (
    DASH,
    Cell,
    Column,
    Grid,
    metric_column,
    number_column,
    scaled,
    text_column,
)
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result
from uosr_cli.vocabulary import LEARNING_SPLITS

AUROCS = ("auroc_uosr", "auroc_osr", "auroc_inc_inw", "auroc_inc_ood")


def short_sources(sources: Iterable[str]) -> dict[str, str]:
    """Paths without the folder and extension that they all share."""
    paths = {source: source.rstrip("/") or source for source in sources}
    folders = zip(*(path.split(os.sep)[:-1] for path in paths.values()))
    shared = "".join(f[0] + os.sep for f in takewhile(lambda f: len(set(f)) == 1, folders))
    suffixes = {os.path.splitext(path)[1] for path in paths.values()}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    return {
        source: path.removeprefix(shared).removesuffix(suffix) for source, path in paths.items()
    }


def grouped(results: Sequence[Result]) -> list[list[Result]]:
    """The results that can be compared: those of one unknown set and number of shots."""
    one_set_each = len({(r.source, r.ood) for r in results}) == len({r.source for r in results})
    groups: dict[Any, list[Result]] = {}
    for result in results:
        groups.setdefault(
            (result.shots, one_set_each or result.ood, result.test_set, result.group), []
        ).append(result)
    return list(groups.values())


def group_title(results: Sequence[Result]) -> str:
    first, sources = results[0], unique(result.source for result in results)
    name = os.path.basename(os.path.abspath(first.source))
    title = (
        f"{len(sources)} inputs" if len(sources) > 1 else "piped scores" if name == "-" else name
    )
    if first.ood not in (None, DEFAULT_SET) and len({result.ood for result in results}) == 1:
        title += f", unknown set {first.ood}"
    if first.test_set is not None:
        title += (
            f", {first.test_set}"
            if first.test_set == FULL_SPECTRUM
            else f", test set {first.test_set}"
        )
    if first.group is not None:
        title += f", group {first.group}"
    if first.shots:
        most = max(result.episodes or 0 for result in results)
        title += f", {first.shots}-shot, {most} episode{'s' * (most != 1)}"
    return title


def marked(method: str, uses: Sequence[str]) -> str:
    """The method with the initials of the extra splits that it learned from."""
    return f"{method} ({','.join(split[0] for split in uses)})" if uses else method


def uses_caption(uses: Iterable[Sequence[str]]) -> list[str]:
    found = set(chain.from_iterable(uses))
    words = ", ".join(f"({split[0]}) {split}" for split in LEARNING_SPLITS if split in found)
    return [f"Learned from: {words}."] if words else []


def name_columns(results: Sequence[Result]) -> list[Column]:
    if results[0].temperature is not None:
        values = (f"{r.temperature:.4g}{' (fitted)' * bool(r.fitted)}" for r in results)
        return [text_column("Temperature", values)]
    sources = short_sources(result.source for result in results)
    columns = []
    if len(sources) > 1 and not results[0].shots:  # the paper's few-shot files make one table
        columns.append(text_column("Input", (sources[result.source] for result in results)))
    if len({result.ood for result in results}) > 1:
        columns.append(text_column("Unknown set", (result.ood for result in results)))
    if len(sources) == 1 or len({marked(r.method, r.uses) for r in results}) > 1 or results[0].uses:
        columns.append(text_column("Method", (marked(r.method, r.uses) for r in results)))
    return columns


def series_names(results: Sequence[Result]) -> dict[int, str]:
    """By the id of each result: a name that it shares with its like in other groups."""
    columns = [c for c in name_columns(results) if c.title != "Unknown set"]
    prefix = "T = " * (columns[0].title == "Temperature")
    cells = zip(*(column.cells for column in columns))
    return {id(r): prefix + ": ".join(cell.text for cell in row) for r, row in zip(results, cells)}


def scale_note(metrics: Sequence[str]) -> str:
    parts = []
    for scale, words in ((1000, "x 1000"), (100, "in percent")):
        if titles := unique(
            METRICS[k].title.split()[0] for k in metrics if METRICS[k].scale == scale
        ):
            parts.append(f"{', '.join(titles)} {words}")
    return "; ".join(parts)


def _captions(results: Sequence[Result], metrics: Sequence[str]) -> Iterator[str]:
    spread = "± std over episodes" if results[0].std else ""
    if note := "; ".join(filter(None, [scale_note(metrics), spread])):
        yield f"{note}."
    if results[0].temperature is None:
        yield from uses_caption(result.uses for result in results)
    reasons: dict[str, list[str]] = {}
    for result in results:
        for key in metrics:
            if reason := (result.undefined or {}).get(key):
                reasons.setdefault(reason, []).append(METRICS[key].title)
        if result.tuned:
            yield (
                f"Tuned{f' on {result.source}' * (len({r.source for r in results}) > 1)}: "
                f"{result.spec}."
            )
        if result.fitted and result.temperature is None:
            values = (
                f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}"
                for k, v in result.fitted.items()
            )
            source = f" on {result.source}" if len({r.source for r in results}) > 1 else ""
            yield f"{result.method}{source}: {', '.join(values)}."
    for reason, titles in reasons.items():
        yield f"No {', '.join(unique(titles))} where {reason}."


def _grid(results: Sequence[Result], metrics: Sequence[str]) -> Grid:
    columns = name_columns(results)
    keys, shared = len(columns), []
    for key, title in COUNT_TITLES.items():
        counts = [result.counts[key] for result in results]
        if len(set(counts)) == 1:
            shared.append(f"{counts[0]:,} {title}")
        else:
            columns.append(number_column(title, counts))
    for key in metrics:
        values = [result.metrics[key] for result in results]
        spreads = [result.std[key] for result in results if result.std]
        columns.append(metric_column(METRICS[key], values, spreads))
    captions = list(_captions(results, metrics))
    return Grid(group_title(results), columns, captions, keys, ", ".join(shared))


def _interval_grid(results: Sequence[Result], metrics: Sequence[str]) -> Grid:
    names, columns = name_columns(results), []
    for key in metrics:
        ends = ((result.intervals or {}).get(key) for result in results)
        texts = (
            "-".join(scaled(METRICS[key], end) for end in pair) if pair else DASH for pair in ends
        )
        columns.append(Column(METRICS[key].title, [Cell(text) for text in texts], numeric=True))
    return Grid("95% intervals, as the test rows are resampled", names + columns, keys=len(names))


def result_grids(report: Report[Result], chosen: Sequence[str], usual: Sequence[str]) -> list[Grid]:
    several_inputs = len({r.source for r in report.results if not r.shots}) > 1
    keys, grids = chosen or usual[: 4 if several_inputs else None], []
    for group in grouped(report.results):
        grids.append(_grid(group, keys))
        if group[0].intervals:
            grids.append(_interval_grid(group, keys))
    return grids


def by_risk(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.metrics["aurc"] or 0)
