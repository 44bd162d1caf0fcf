"""Where and how a command's results are shown."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import uosr_cli as uosr
from uosr_cli.cli.command import GATE_FAILED, Given
from uosr_cli.cli.console import emit, has_colour, is_terminal, standard_output, table_width, tell
from uosr_cli.cli.shared_options import Format
from uosr_cli.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from uosr_cli.errors import Skipped
    from uosr_cli.io.targets import Inputs

PREVIEW_ROWS = 10
_FILE_OPTIONS = ("output", "report", "rejected")
_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
_OTHER_SUFFIXES = (".parquet", ".arrow", ".feather", ".npz", ".jsonl", ".tsv", ".html", ".xlsx")


def tell_remarks(skipped: "Iterable[Skipped]", notes: Iterable[str]) -> None:
    for note in notes:
        tell("note", note)
    by_reason: dict[str, list[str]] = {}
    for skip in skipped:
        by_reason.setdefault(skip.reason, []).append(skip.method)
    for reason, methods in by_reason.items():
        tell("skipped", f"{', '.join(methods)}: {reason}.")


def protected_inputs(given: Given, runs: "Sequence[uosr.Run]", *more: Any) -> "Inputs":
    """The files that no output of this call may replace."""
    from uosr_cli.data.layout import protected_paths
    from uosr_cli.scorers.choice import files_named_by

    methods = given.keywords.get("methods", given.keywords.get("method"))
    of_runs = (path for run in runs for path in run.paths)
    return [*of_runs, *files_named_by(methods), *protected_paths((*more, given["config"]))]


class Presenter:
    """Shows a report as the output options ask.

    Make it before the work starts, so that a mistake in those options is found at once.
    `more_inputs` are other paths that no output may replace. With `to_file` false, the command
    writes something else to -o, and the results go to standard output.
    """

    def __init__(
        self, given: Given, runs: "Sequence[uosr.Run]" = (), *more_inputs: Any, to_file: bool = True
    ) -> None:
        from uosr_cli.io.targets import check_target
        from uosr_cli.render.look import checked_size

        self._given = given
        self.inputs = protected_inputs(given, runs, *more_inputs)
        self._file = given["output"] if to_file and given["output"] != "-" else None
        suffix = Path(self._file or "").suffix.lower()
        self._style = given["format"] or _SUFFIXES.get(suffix, "table")
        self._metrics = given.keywords.get("metrics", ())
        self._size = (
            checked_size(given["plot_size"].lower().split("x")) if given["plot_size"] else None
        )
        for path in (self._file, given["report"]):
            if path is not None:
                check_target(path, self.inputs)
        named = [Path(path).resolve() for name in _FILE_OPTIONS if (path := given[name])]
        if len(set(named)) < len(named):
            raise InputError("two outputs name the same file. Give each its own.")
        if suffix in _OTHER_SUFFIXES:
            raise InputError(
                f"{self._file}: results are written as text. End the name in "
                f"{', '.join(_SUFFIXES)} or .txt. For a file of rows use `uosr score`, and for an "
                "HTML page use --report."
            )
        if given["detail"] and self._style in ("json", "csv"):
            raise InputError(f"--detail adds tables, which {self._style} cannot hold. Drop one.")
        self.wants_details = bool(given["report"] or given["plots"] or given["detail"])
        if given["report"] or given["plots"]:
            from uosr_cli.render.files import check_folder, require_matplotlib

            require_matplotlib()
            if given["plots"]:
                check_folder(given["plots"])

    def _write(self, report: "uosr.Report[Any]") -> None:
        from uosr_cli.io.saving import atomic

        text = partial(
            uosr.as_text, report, self._style, self._metrics, detail=self._given["detail"]
        )
        if self._file is None:
            emit(text(width=table_width(), colour=has_colour(sys.stdout)))
        else:
            with atomic(self._file) as file:
                file.write(text().encode(errors="replace"))

    def show(self, report: "uosr.Report[Any]", skipped_in_table: bool = False) -> None:
        """Write every output, and only then exit if a gate failed."""
        given = self._given
        if given["name"] or given["latex_name"]:
            from uosr_cli.reports.naming import parse_names

            report = report.renamed(
                parse_names("--name", given["name"] or (), report.results),
                parse_names("--latex-name", given["latex_name"] or (), report.results),
            )
        tell_remarks([] if skipped_in_table else report.skipped, report.notes)
        self._write(report)
        look: dict[str, Any] = {"highlight": given["highlight"] or (), "size": self._size}
        if given["report"]:
            uosr.save_report(report, given["report"], self._metrics, **look)
        if given["plots"]:
            uosr.save_plots(report, given["plots"], given["plot_format"] or "png", **look)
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
