"""`uosr calibrate`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.options import (
    CheckOptions,
    ReadingOptions,
    RunArgument,
    SplitOptions,
    option,
)
from uosr_cli.cli.presenting import (
    MetricOption,
    OutputOptions,
    PictureOptions,
    Presenter,
)


def calibrate(
    run: RunArgument = ".",
    *,
    temperatures: Annotated[
        list[float] | None,
        option("--temperature", metavar="T", help="Repeatable. Default: 0.1 to 20."),
    ] = None,
    checking: CheckOptions,
    metrics: MetricOption = None,
    output: OutputOptions,
    pictures: PictureOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
) -> None:
    """Fit a temperature on val, and compare calibration and rejection across temperatures."""
    opened = splits.open(run, reading)
    shown = Presenter(output, opened.paths, pictures=pictures, metrics=metrics)
    shown.show(
        uosr.calibrate(
            opened,
            temperatures or (),
            metrics=metrics or (),
            details=shown.wants_details,
            **checking.keywords(),
        )
    )
