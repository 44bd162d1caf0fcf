"""`uosr openworld`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.options import (
    ClassSplitOptions,
    LabelledInput,
    Methods,
    ReadingOptions,
    Trials,
    count_option,
)
from uosr_cli.cli.presenting import OutputOptions, PictureOptions, Presenter


def openworld(
    source: LabelledInput = ".",
    *,
    methods: Methods = None,
    initial: Annotated[int | None, count_option("Classes to start with. Default: a third.")] = None,
    step: Annotated[
        int | None, count_option("Classes added at a time. Default: in 3 steps.")
    ] = None,
    unknown: Annotated[int | None, count_option("Classes never learned. Default: a third.")] = None,
    trials: Trials = 5,
    dividing: ClassSplitOptions,
    output: OutputOptions,
    pictures: PictureOptions,
    reading: ReadingOptions,
) -> None:
    """Add classes a few at a time without refitting, while others stay unknown."""
    run = uosr.Run(source, **reading.keywords())
    shown = Presenter(output, run.paths, methods, pictures)
    report = uosr.openworld(
        run,
        methods or (),
        initial=initial,
        step=step,
        unknown=unknown,
        trials=trials,
        **dividing._asdict(),
    )
    shown.show(report)
