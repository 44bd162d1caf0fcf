"""One report in each of the five output formats."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io.saving import spreadsheet_safe
from uosr_cli.lists import as_list, unique
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.render.tables.grid import Grid, number_column, printable, text_column
from uosr_cli.render.views.lookup import view_of
from uosr_cli.reports.naming import under_names
from uosr_cli.reports.report import Report


def grids_of(report: Report[Any], metrics: Sequence[str] = ()) -> list[Grid]:
    keys = unique(map(metric_key, as_list(metrics)))
    measured = getattr(report.results[0], "metrics", keys) if report.results else keys
    if absent := [key for key in keys if key not in METRICS and key not in measured]:
        raise InputError(f"the report has no {absent[0]}. Make it with metrics=['{absent[0]}'].")
    return view_of(report).tables(report, keys)


def _csv_text(report: Report[Any]) -> str:
    records = report.records()
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    rows: list[list[Any]] = [
        list(records[0] if records else ()),
        *(list(record.values()) for record in records),
    ]
    for row in rows:
        writer.writerow(spreadsheet_safe(printable(c)) if isinstance(c, str) else c for c in row)
    return out.getvalue()


def grids_text(
    grids: Sequence[Grid], style: str, footer: str = "", width: int = 80, colour: bool = False
) -> str:
    if style == "table":
        from uosr_cli.render.tables.terminal import terminal_text

        return terminal_text(grids, footer, width, colour)
    from uosr_cli.render.tables.latex import latex_text
    from uosr_cli.render.tables.markup import html_table, markdown_text

    if style == "html":
        return "\n".join(map(html_table, grids))
    if style not in ("markdown", "latex"):
        raise InputError(f"there is no format '{style}'. Use table, json, csv, markdown or latex.")
    return (markdown_text if style == "markdown" else latex_text)(grids, footer)


def as_text(
    report: Report[Any],
    style: str = "table",
    metrics: Sequence[str] = (),
    *,
    width: int = 80,
    colour: bool = False,
    detail: str | None = None,
) -> str:
    """Format a report as text, as the command line prints it.

    Parameters
    ----------
    report : Report
        What a function such as `evaluate` returned.
    style : {"table", "json", "csv", "markdown", "latex", "html"}, default "table"
        The format. "table" is for a terminal, and "html" gives the tables without a page.
    metrics : sequence of str, optional
        The metrics that tables show. JSON and CSV always hold every metric.
    width : int, default 80
        The width of a "table", in characters.
    colour : bool, default False
        Whether a "table" uses ANSI colours.
    detail : str, optional
        Add this method's histogram and its risk at each coverage. The report must have been made
        with `details=True`.

    Returns
    -------
    str
        The formatted report.

    Raises
    ------
    InputError
        If there is no such style, or the report lacks one of the `metrics`.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp"])
    >>> print(uosr.as_text(report, "markdown", ["accuracy"]))
    **sample_data, unknown set letters: 1,837 InC, 240 InW, 1,520 OoD**
    <BLANKLINE>
    | Method | Acc.↑ |
    | --- | ---: |
    | msp | 88.44 |
    ...
    """
    if style == "json":
        return json.dumps(report.to_dict(), indent=2, allow_nan=False) + "\n"
    if style == "csv":
        return _csv_text(report)
    own_latex = report.latex_names if style == "latex" else {}
    names = report.names | own_latex
    report = under_names(report, names)
    grids = grids_of(report, metrics)
    if detail:
        from uosr_cli.render.tables.details import method_detail_grids

        grids += method_detail_grids(report, names.get(detail, detail))
    if report.caveats:
        caveats = (f"Caveat: {caveat}" for caveat in report.caveats)
        grids[0] = grids[0]._replace(captions=[*grids[0].captions, *caveats])
    if report.gates and style == "markdown":  # a CI summary has no standard error to show them on
        from uosr_cli.render.tables.gates import gate_grid

        grids.append(gate_grid(report))
    grids = [grid._replace(own_latex=list(own_latex.values())) for grid in grids]
    return grids_text(grids, style, report.signature, width, colour)


def rows_grid(table: pa.Table, title: str, captions: Sequence[str] = ()) -> Grid:
    """Per-row output as a table for reading, with six digits."""
    columns = [
        number_column(name, column.to_pylist(), ".6g")
        if pa.types.is_floating(column.type)
        else text_column(name, column.to_pylist())
        for name, column in zip(table.column_names, table.columns)
    ]
    return Grid(title, columns, captions)
