"""Where and how a command's results are shown."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from uosr_cli.cli.command import GATE_FAILED
from uosr_cli.cli.console import emit, has_colour, standard_output, table_width, tell
from uosr_cli.cli.options import Format, option

if TYPE_CHECKING:
    import pyarrow as pa

    from uosr_cli.workflows.report import Report, Skipped

PANEL = "Output"
PREVIEW_ROWS = 10
_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}

FormatOption = Annotated[
    Format | None,
    option(
        "--format",
        panel=PANEL,
        metavar="FORMAT",
        case_sensitive=False,
        help="table, json, csv, markdown or latex.",
    ),
]
MetricOption = Annotated[
    list[str] | None,
    option(
        "--metric", panel=PANEL, metavar="KEY", help="A column, such as fpr95_uosr. Repeatable."
    ),
]


def tell_remarks(skipped: "Iterable[Skipped]", notes: Iterable[str]) -> None:
    for note in notes:
        tell("note", note)
    by_reason: dict[str, list[str]] = {}
    for skip in skipped:
        by_reason.setdefault(skip.reason, []).append(skip.method)
    for reason, methods in by_reason.items():
        tell("skipped", f"{', '.join(methods)}: {reason}.")


class Output(NamedTuple):
    format: FormatOption = None
    output: Annotated[
        str | None,
        option("--output", "-o", panel=PANEL, metavar="FILE", help="Write the results here."),
    ] = None

    def check(self, inputs: Iterable[Path], metrics: Sequence[str] | None = None) -> None:
        """Find mistakes in these options before the work, not after it."""
        from uosr_cli.data.saving import check_target
        from uosr_cli.metrics.names import metric_key

        for metric in metrics or ():
            metric_key(metric)
        if self.output not in (None, "-"):
            check_target(str(self.output), inputs)

    def show(
        self,
        report: "Report[Any]",
        metrics: Sequence[str] | None = None,
        skipped_in_table: bool = False,
    ) -> None:
        from uosr_cli.data.saving import atomic
        from uosr_cli.render.formats import as_text

        tell_remarks([] if skipped_in_table else report.skipped, report.notes)
        style = self.format or _SUFFIXES.get(Path(self.output or "").suffix.lower(), "table")
        if self.output is None or self.output == "-":
            colour = has_colour(sys.stdout)
            emit(as_text(report, style, metrics or (), width=table_width(), colour=colour))
        else:
            with atomic(self.output) as file:
                file.write(as_text(report, style, metrics or ()).encode(errors="replace"))
        for verdict in report.gates:
            status = "passed" if verdict.passed else "failed"
            tell(status, f"{verdict.gate}: for {verdict.subject}, {verdict.measured}")
        if not report.passed:
            raise typer.Exit(GATE_FAILED)


def show_rows(tables: "Iterable[pa.Table]", style: Format | None, preview: Sequence[str]) -> None:
    """Per-row results on standard output: CSV into a pipe, and a few rows on a terminal."""
    import json

    import pyarrow as pa

    from uosr_cli.data.saving import write_csv
    from uosr_cli.render.formats import grids_text, rows_grid

    if style == Format.csv or (style is None and not sys.stdout.isatty()):
        with standard_output() as out:
            write_csv(tables, out)
        return
    table = pa.concat_tables(tables)
    if style == Format.json:
        emit(json.dumps(table.to_pylist()) + "\n")
        return
    captions = []
    if style in (None, Format.table):
        captions = ["Save every row with -o FILE, or pipe them on."]
        title = f"The first {min(len(table), PREVIEW_ROWS)} of {len(table):,} rows"
        names = [name for name in table.column_names if name.startswith(tuple(preview))]
        table = table.slice(0, PREVIEW_ROWS).select(names)
    else:
        title = f"{len(table):,} rows"
    grids = [rows_grid(table, title, captions)]
    emit(grids_text(grids, style or "table", width=table_width(), colour=has_colour(sys.stdout)))
