"""One report in each of the five output formats."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import pyarrow as pa

from uosr_cli.data.saving import spreadsheet_safe
from uosr_cli.errors import InputError
from uosr_cli.metrics.names import metric_key
from uosr_cli.render.grid import Grid, number_column, printable, text_column
from uosr_cli.workflows.report import Report, plain, unique

# The module and function that lay out each command's results; loaded only for that command.
_LAYOUTS = {
    **dict.fromkeys(("evaluate", "fewshot", "calibrate"), "result_grids.result_grids"),
    **{name: f"protocol_grids.{name}_grids" for name in ("openness", "openworld", "adapt")},
    **{name: f"decision_grids.{name}_grids" for name in ("compare", "fit")},
    "inspect": "inspection_grids.inspection_grids",
    "methods": "method_grids.method_grids",
}
_UNPREFIXED = ("metrics", "counts")


def grids_of(report: Report[Any], metrics: Sequence[str] = ()) -> list[Grid]:
    module, function = _LAYOUTS[report.command].split(".")
    layout = getattr(import_module(f"uosr_cli.render.{module}"), function)
    grids: list[Grid] = layout(report, unique(map(metric_key, metrics)))
    return grids


def _flat(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if name == "undefined":
            continue
        if name == "interval":
            yield from zip(("low", "high"), value or (None, None))
            continue
        if not isinstance(value, Mapping):
            yield name, "; ".join(map(str, value)) if isinstance(value, list) else value
            continue
        for key, item in value.items():
            if name == "intervals":
                yield f"{key}_low", item and item[0]
                yield f"{key}_high", item and item[1]
            elif name in _UNPREFIXED:
                yield f"n_{key}" if name == "counts" else key, item
            else:
                yield f"{key}_{name}", json.dumps(item) if isinstance(item, dict | list) else item


def _csv_text(report: Report[Any]) -> str:
    records = [dict(_flat(plain(result))) for result in report.results]
    names = unique(name for record in records for name in record)
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    rows: list[list[Any]] = [names, *([record.get(name) for name in names] for record in records)]
    for row in rows:
        writer.writerow(spreadsheet_safe(printable(c)) if isinstance(c, str) else c for c in row)
    return out.getvalue()


def grids_text(
    grids: Sequence[Grid], style: str, footer: str = "", width: int = 80, colour: bool = False
) -> str:
    if style == "table":
        from uosr_cli.render.terminal import terminal_text

        return terminal_text(grids, footer, width, colour)
    from uosr_cli.render.markup import latex_text, markdown_text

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
    """`metrics` picks the columns of tables; JSON and CSV always hold every metric.

    `detail` names a method whose histogram and risks to add, if the report kept its details.
    """
    if style == "json":
        return json.dumps(report.to_dict(), indent=2, allow_nan=False) + "\n"
    if style == "csv":
        return _csv_text(report)
    grids = grids_of(report, metrics)
    if detail:
        from uosr_cli.render.detail_grids import method_detail_grids

        grids += method_detail_grids(report, detail)
    if report.gates and style == "markdown":  # a CI summary has no standard error to show them on
        from uosr_cli.render.decision_grids import gate_grid

        grids.append(gate_grid(report))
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
