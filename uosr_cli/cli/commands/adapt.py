"""`uosr adapt`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.options import (
    ClassSplitOptions,
    LabelledInput,
    Methods,
    ReadingOptions,
    Trials,
    count_option,
    option,
)
from uosr_cli.cli.presenting import OutputOptions, PictureOptions, Presenter


def adapt(
    source: LabelledInput = ".",
    *,
    methods: Methods = None,
    live: Annotated[
        list[str] | None,
        option(metavar="LABEL", help="The genuine class; others are spoofs. Default: live."),
    ] = None,
    known: Annotated[int, count_option("Spoof subtypes seen in training.")] = 2,
    trials: Trials = 10,
    dividing: ClassSplitOptions,
    output: OutputOptions,
    pictures: PictureOptions,
    reading: ReadingOptions,
) -> None:
    """Detect novel spoof subtypes, add them to training, and compare the EER before and after."""
    run = uosr.Run(source, **reading.keywords())
    shown = Presenter(output, run.paths, methods, pictures)
    report = uosr.adapt(
        run,
        methods or (),
        live=live or "live",
        known=known,
        trials=trials,
        **dividing._asdict(),
    )
    shown.show(report)
