"""The commands that turn measurements into decisions."""

from typing import Annotated, Any

import typer

import uosr_cli as uosr
from uosr_cli.cli.command import GATE_FAILED
from uosr_cli.cli.console import tell
from uosr_cli.cli.options import (
    ColumnOption,
    Methods,
    Reading,
    ReadyMade,
    RunArgument,
    Seed,
    Splits,
    option,
    roles,
)
from uosr_cli.cli.presenting import (
    FormatOption,
    MetricOption,
    Output,
    Pictures,
    Presenter,
    output_option,
    show_rows,
)
from uosr_cli.errors import AimNotMet, InputError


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
    bootstrap: Annotated[int, option(metavar="N", help="Resampling draws.")] = 1000,
    seed: Seed = 0,
    metrics: MetricOption = None,
    output: Output,
    pictures: Pictures,
    splits: Splits,
    reading: Reading,
    ready_made: ReadyMade,
) -> None:
    """Test whether two inputs, or two methods on one input, really differ."""
    among_methods = candidate is None or (candidate == baseline and len(methods or ()) > 1)
    sources = [baseline] if among_methods else [baseline, str(candidate)]
    runs = splits.open_each(sources, reading, ready_made)
    shown = Presenter(output, [path for run in runs for path in run.paths], pictures, metrics)
    report = uosr.compare(
        runs[0],
        None if among_methods else runs[1],
        methods or (),
        metrics=metrics or (),
        no_regression=no_regression or (),
        bootstrap=bootstrap,
        seed=seed,
    )
    shown.show(report)


def _aim(metavar: str, help: str) -> Any:
    return option(panel="Aim (give one of the first three)", metavar=metavar, help=help)


def fit(
    run: RunArgument = ".",
    *,
    methods: Annotated[list[str], option("--method", "-m", metavar="METHOD", help="The scorer.")],
    output: Annotated[str, output_option("The rejector's file.")],
    max_risk: Annotated[
        float | None, _aim("R", "Guarantee that at most this share of accepted rows is wrong.")
    ] = None,
    keep_correct: Annotated[
        float | None, _aim("SHARE", "Accept this share of correct rows.")
    ] = None,
    coverage: Annotated[float | None, _aim("SHARE", "Accept this share of all rows.")] = None,
    delta: Annotated[float, _aim("P", "The chance that --max-risk fails to hold.")] = 0.05,
    unknown_share: Annotated[
        float | None, _aim("SHARE", "The share of unknown rows to expect; 0 for known rows only.")
    ] = None,
    calibration: Annotated[
        str | None, _aim("PATH", "The rows that set the threshold. Default: val.")
    ] = None,
    seed: Seed = 0,
    format: FormatOption = None,
    splits: Splits,
    reading: Reading,
) -> None:
    """Save a rejector: a fitted scorer, and a threshold that meets an aim."""
    from pathlib import Path

    from uosr_cli.data.saving import check_target

    if len(methods) != 1:
        raise InputError("a rejector has one method. Give -m once; `uosr evaluate` compares them.")
    opened = splits.open(run, reading)
    check_target(output, [*opened.paths, *([Path(calibration)] if calibration else [])])
    try:
        rejector, report = uosr.fit(
            opened,
            methods[0],
            max_risk=max_risk,
            delta=delta,
            keep_correct=keep_correct,
            coverage=coverage,
            calibration=calibration,
            unknown_share=unknown_share,
            seed=seed,
        )
    except AimNotMet as error:
        tell("failed", f"{error} Nothing was written.")
        raise typer.Exit(GATE_FAILED) from None
    rejector.save(output)
    Presenter(Output(format)).show(report)


def apply(
    rejector: Annotated[str, typer.Argument(metavar="REJECTOR", help="A file from `uosr fit`.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file, a folder, or - for standard input.")
    ],
    *,
    output: Annotated[
        str | None,
        output_option(
            "A file such as out.parquet, or a folder of parts that a rerun completes.", "PATH"
        ),
    ] = None,
    format: FormatOption = None,
    scheduler: Annotated[
        str | None, option(metavar="ADDRESS", help="Write the parts on this Dask cluster.")
    ] = None,
    column: ColumnOption = None,
) -> None:
    """Accept or reject new rows with a saved rejector. Needs no labels or training files."""
    from uosr_cli.workflows.apply import stream_decisions

    if output is None or output == "-":
        if scheduler:
            raise InputError("--scheduler writes a folder of parts. Name it with -o FOLDER.")
        preview = ("id", "prediction", "uncertainty", "accept")
        show_rows(stream_decisions(rejector, source, roles(column)), format, preview)
        return
    done = uosr.apply(rejector, source, output, scheduler=scheduler, columns=roles(column))
    parts = f"; {done.reused_parts:,} of {done.parts:,} parts were already done" * bool(
        done.reused_parts
    )
    share = done.accepted / done.rows
    tell("note", f"accepted {done.accepted:,} of {done.rows:,} rows ({share:.1%}){parts}.")
