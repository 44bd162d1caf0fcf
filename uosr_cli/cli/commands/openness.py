"""`uosr openness`."""

from contextlib import suppress
from typing import Annotated, Any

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


def openness(
    source: LabelledInput = ".",
    *,
    methods: Methods = None,
    known: Annotated[int | None, count_option("Known classes. Default: 15 of every 26.")] = None,
    unknown: Annotated[
        list[int] | None, count_option("Test with this many unknown classes. Repeatable.")
    ] = None,
    trials: Trials = 5,
    threshold: Annotated[
        str,
        option(
            metavar="RULE",
            help="validated (on known classes), oracle (the papers' 0.5 x openness), or a number.",
        ),
    ] = "validated",
    dividing: ClassSplitOptions,
    output: OutputOptions,
    pictures: PictureOptions,
    reading: ReadingOptions,
) -> None:
    """Measure open-set classifiers as more and more unknown classes join the test set."""
    rule: Any = threshold.lower()
    with suppress(ValueError):
        rule = float(threshold)
    run = uosr.Run(source, **reading.keywords())
    shown = Presenter(output, run.paths, methods, pictures)
    report = uosr.openness(
        run,
        methods or (),
        known=known,
        unknown=unknown or (),
        trials=trials,
        threshold=rule,
        **dividing._asdict(),
    )
    shown.show(report)
