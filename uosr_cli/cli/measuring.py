"""The commands that score rows and measure scores."""

from enum import StrEnum
from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import (
    Checking,
    Methods,
    Reading,
    ReadyMade,
    RunArgument,
    Seed,
    Splits,
    option,
)
from uosr_cli.cli.presenting import (
    PANEL,
    FormatOption,
    MetricOption,
    Output,
    Pictures,
    Presenter,
    output_option,
    show_rows,
    tell_remarks,
)


class Scaling(StrEnum):
    none = "none"
    minmax = "minmax"


def score(
    run: RunArgument = ".",
    *,
    methods: Methods = None,
    output: Annotated[
        str | None, output_option("A .parquet, .csv, .tsv, .jsonl, .arrow or .npz score file.")
    ] = None,
    format: FormatOption = None,
    seed: Seed = 0,
    splits: Splits,
    reading: Reading,
) -> None:
    """Give each row an uncertainty by each method. Needs no labels.

    Higher means reject. Without -o, a pipe gets CSV and a terminal gets a preview.
    """
    from uosr_cli.data.saving import check_target, table_writer

    opened = splits.open(run, reading)
    target = None if output == "-" else output
    if target is not None:
        check_target(target, opened.paths)
        table_writer(target)
    scores = uosr.score(opened, methods or (), seed=seed)
    tell_remarks(scores.skipped, scores.notes)
    if target is None:
        show_rows([scores.table], format, ("id", "label", "prediction", "is_ood", "uncertainty"))
    else:
        scores.save(target)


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
    checking: Checking,
    metrics: MetricOption = None,
    output: Output,
    pictures: Pictures,
    splits: Splits,
    reading: Reading,
    ready_made: ReadyMade,
    detail: Annotated[
        str | None,
        option(panel=PANEL, metavar="METHOD", help="Add its histogram and risk at each coverage."),
    ] = None,
) -> None:
    """Measure how well each method rejects misclassified and unknown rows."""
    runs = splits.open_each(list(dict.fromkeys(inputs or ["."])), reading, ready_made)
    shown = Presenter(
        output, [path for run in runs for path in run.paths], pictures, metrics, detail
    )
    shown.show(
        uosr.evaluate(runs, methods or (), details=shown.wants_details, **checking.keywords())
    )


def fewshot(
    run: RunArgument = ".",
    *,
    methods: Methods = None,
    shots: Annotated[
        list[int] | None,
        option(metavar="N", min=1, help="References per unknown class. Repeatable. Default: 5."),
    ] = None,
    episodes: Annotated[
        int | None, option(metavar="N", min=1, help="Default: as many as the references allow.")
    ] = None,
    no_shuffle: Annotated[
        bool, option("--no-shuffle", help="Cut episodes from the references in file order.")
    ] = False,
    scaling: Annotated[
        Scaling, option(help="minmax is the authors' rescaling, which looks at the test rows.")
    ] = Scaling.none,
    checking: Checking,
    metrics: MetricOption = None,
    output: Output,
    pictures: Pictures,
    splits: Splits,
    reading: Reading,
) -> None:
    """Measure methods that see a few examples of each unknown class, over many episodes."""
    opened = splits.open(run, reading)
    shown = Presenter(output, opened.paths, pictures, metrics)
    report = uosr.fewshot(
        opened,
        methods or (),
        shots=shots or 5,
        episodes=episodes,
        shuffle=not no_shuffle,
        scaling="minmax" if scaling is Scaling.minmax else "none",
        details=shown.wants_details,
        **checking.keywords(),
    )
    shown.show(report)


def calibrate(
    run: RunArgument = ".",
    *,
    temperatures: Annotated[
        list[float] | None,
        option("--temperature", metavar="T", help="Repeatable. Default: 0.1 to 20."),
    ] = None,
    checking: Checking,
    metrics: MetricOption = None,
    output: Output,
    pictures: Pictures,
    splits: Splits,
    reading: Reading,
) -> None:
    """Fit a temperature on val, and compare calibration and rejection across temperatures."""
    opened = splits.open(run, reading)
    shown = Presenter(output, opened.paths, pictures, metrics)
    shown.show(
        uosr.calibrate(
            opened, temperatures or (), details=shown.wants_details, **checking.keywords()
        )
    )
