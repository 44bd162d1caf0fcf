"""`uosr compare`."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import (
    AllowOverlap,
    Methods,
    NoReferences,
    ReadingOptions,
    ScoreColumnOptions,
    Seed,
    SplitOptions,
    option,
)
from uosr_cli.cli.presenting import (
    MetricOption,
    OutputOptions,
    PictureOptions,
    Presenter,
)


def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help="A run, file or score file.")],
    candidate: Annotated[
        str | None,
        typer.Argument(metavar="CANDIDATE", help="Leave it out to compare methods with the first."),
    ] = None,
    *,
    methods: Methods = None,
    no_regression: Annotated[
        list[str] | None,
        option(
            metavar="METRIC[:MARGIN]",
            help="Exit 1 if the candidate is significantly worse by more than the margin.",
        ),
    ] = None,
    non_inferior: Annotated[
        list[str] | None,
        option(
            metavar="METRIC:MARGIN",
            help="Exit 1 unless the candidate is proven to be within the margin.",
        ),
    ] = None,
    by: Annotated[
        str | None, option(metavar="label", help="Add, and gate, the accuracy on each class.")
    ] = None,
    bootstrap: Annotated[int, option(metavar="N", help="Resampling draws.")] = 1000,
    no_references: NoReferences = False,
    allow_overlap: AllowOverlap = False,
    seed: Seed = 0,
    metrics: MetricOption = None,
    output: OutputOptions,
    pictures: PictureOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
    ready_made: ScoreColumnOptions,
) -> None:
    """Test whether two inputs, or two methods on one input, really differ."""
    among_methods = candidate is None or (candidate == baseline and len(methods or ()) > 1)
    sources = [baseline] if among_methods else [baseline, str(candidate)]
    runs = splits.open_each(sources, reading, ready_made)
    shown = Presenter(
        output, [path for run in runs for path in run.paths], methods, pictures, metrics
    )
    report = uosr.compare(
        runs[0],
        None if among_methods else runs[1],
        methods or (),
        metrics=metrics or (),
        no_regression=no_regression or (),
        non_inferior=non_inferior or (),
        by=by,
        bootstrap=bootstrap,
        references=not no_references,
        allow_overlap=allow_overlap,
        seed=seed,
    )
    shown.show(report)
