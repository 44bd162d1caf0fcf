"""`uosr evaluate`."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import (
    BenchmarkOptions,
    CheckOptions,
    Methods,
    NoReferences,
    ReadingOptions,
    ScoreColumnOptions,
    SplitOptions,
    option,
)
from uosr_cli.cli.presenting import (
    PANEL,
    MetricOption,
    OutputOptions,
    PictureOptions,
    Presenter,
)


def evaluate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT",
            help="Run folders, files or score files; - is standard input. Default: this folder.",
        ),
    ] = None,
    *,
    methods: Methods = None,
    no_references: NoReferences = False,
    checking: CheckOptions,
    benchmark: BenchmarkOptions,
    by: Annotated[
        str | None,
        option(
            panel="Benchmark",
            metavar="COLUMN",
            help="Add results for each label, prediction or value.",
        ),
    ] = None,
    metrics: MetricOption = None,
    output: OutputOptions,
    pictures: PictureOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
    ready_made: ScoreColumnOptions,
    detail: Annotated[
        str | None,
        option(panel=PANEL, metavar="METHOD", help="Add its histogram and risk at each coverage."),
    ] = None,
) -> None:
    """Measure how well each method rejects misclassified and unknown rows."""
    runs = splits.open_each(list(dict.fromkeys(inputs or ["."])), reading, ready_made)
    shown = Presenter(
        output, [path for run in runs for path in run.paths], methods, pictures, metrics, detail
    )
    shown.show(
        uosr.evaluate(
            runs,
            methods or (),
            metrics=metrics or (),
            by=by,
            **benchmark._asdict(),
            references=not no_references,
            details=shown.wants_details,
            **checking.keywords(),
        )
    )
