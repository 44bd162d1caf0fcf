"""Where and how a command's results are shown."""

import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import uosr_cli as uosr
from uosr_cli.cli.command import GATE_FAILED
from uosr_cli.cli.console import emit, has_colour, is_terminal, standard_output, table_width, tell
from uosr_cli.cli.options import Format, option
from uosr_cli.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from uosr_cli.errors import Skipped
    from uosr_cli.io.targets import Reserved

    pass
    from uosr_cli.reports.report import Report

PANEL = "Output"
PREVIEW_ROWS = 10
_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
_OTHER_SUFFIXES = (".parquet", ".arrow", ".feather", ".npz", ".jsonl", ".tsv", ".html", ".xlsx")


def output_option(help: str, metavar: str = "FILE") -> Any:
    return option("--output", "-o", panel=PANEL, metavar=metavar, help=help)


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


class PlotFormat(StrEnum):
    png = "png"
    svg = "svg"
    pdf = "pdf"


class PictureOptions(NamedTuple):
    report: Annotated[
        str | None,
        option(panel=PANEL, metavar="FILE.html", help="Also write a self-contained page."),
    ] = None
    plots: Annotated[
        str | None, option(panel=PANEL, metavar="DIR", help="Also write the figures here.")
    ] = None
    plot_format: Annotated[
        PlotFormat,
        option(panel=PANEL, metavar="KIND", case_sensitive=False, help="png, svg or pdf."),
    ] = PlotFormat.png
    plot_size: Annotated[
        str | None,
        option(panel=PANEL, metavar="WxH", help="Of each figure, in inches, as in 3.5x3."),
    ] = None
    highlight: Annotated[
        list[str] | None,
        option(panel=PANEL, metavar="METHOD", help="Draw it in bold red, among any number."),
    ] = None


class OutputOptions(NamedTuple):
    format: FormatOption = None
    output: Annotated[str | None, output_option("Write the results here.")] = None


class Presenter:
    """Made before the work, so that a mistake in the output options costs no time."""

    def __init__(
        self,
        output: OutputOptions,
        inputs: "Sequence[Path | Reserved]" = (),
        methods: Sequence[str] | None = None,
        pictures: PictureOptions | None = None,
        metrics: Sequence[str] | None = None,
        detail: str | None = None,
    ) -> None:
        from uosr_cli.io.targets import check_target
        from uosr_cli.metrics.names import metric_key
        from uosr_cli.render.look import checked_size
        from uosr_cli.scorers.choice import files_named_by

        self._file = None if output.output == "-" else output.output
        self._style = output.format or _SUFFIXES.get(Path(self._file or "").suffix.lower(), "table")
        self._pictures, self._detail = pictures or PictureOptions(), detail
        self._metrics = [metric_key(metric) for metric in metrics or ()]
        report, plots, _, size, _ = self._pictures
        self._size = checked_size(size.lower().split("x")) if size else None
        inputs = [*inputs, *files_named_by(methods)]
        targets = [check_target(path, inputs) for path in (self._file, report) if path is not None]
        if len(set(targets)) < len(targets):
            raise InputError("-o and --report name the same file. Give each its own.")
        if self._file and Path(self._file).suffix.lower() in _OTHER_SUFFIXES:
            raise InputError(
                f"{self._file}: results are written as text. End it in {', '.join(_SUFFIXES)} or "
                ".txt; `uosr score` writes rows, and --report a page."
            )
        if detail and self._style in ("json", "csv"):
            raise InputError(f"--detail adds tables, which {self._style} cannot hold. Drop one.")
        self.wants_details = bool(report or plots or detail)
        if report or plots:
            from uosr_cli.render.files import check_folder, require_matplotlib

            require_matplotlib()
            if plots:
                check_folder(plots)

    def _write(self, report: "Report[Any]") -> None:
        from uosr_cli.io.saving import atomic
        from uosr_cli.render.formats import as_text

        text = partial(as_text, report, self._style, self._metrics, detail=self._detail)
        if self._file is None:
            emit(text(width=table_width(), colour=has_colour(sys.stdout)))
        else:
            with atomic(self._file) as file:
                file.write(text().encode(errors="replace"))

    def show(self, report: "Report[Any]", skipped_in_table: bool = False) -> None:
        """Everything is written before a failed gate sets the exit status."""
        tell_remarks([] if skipped_in_table else report.skipped, report.notes)
        self._write(report)
        look: dict[str, Any] = {"highlight": self._pictures.highlight or (), "size": self._size}
        if self._pictures.report:
            uosr.save_report(report, self._pictures.report, self._metrics, **look)
        if self._pictures.plots:
            uosr.save_plots(report, self._pictures.plots, self._pictures.plot_format.value, **look)
        for verdict in report.gates:
            status = "passed" if verdict.passed else "failed"
            tell(status, f"{verdict.gate}: for {verdict.subject}, {verdict.measured}")
        if not report.passed:
            raise typer.Exit(GATE_FAILED)


def show_rows(tables: "Iterable[pa.Table]", style: Format | None, preview: Sequence[str]) -> None:
    """Per-row results on standard output: CSV into a pipe, and a few rows on a terminal."""
    import json

    import pyarrow as pa

    from uosr_cli.io.saving import write_csv
    from uosr_cli.render.formats import grids_text, rows_grid

    if style == Format.csv or (style is None and not is_terminal(sys.stdout)):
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
