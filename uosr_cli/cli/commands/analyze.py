"""`uosr analyze`."""

import uosr_cli as uosr
from uosr_cli.cli.options import (
    AllowOverlap,
    Methods,
    ReadingOptions,
    RunArgument,
    ScoreColumnOptions,
    Seed,
    SplitOptions,
)
from uosr_cli.cli.presenting import OutputOptions, Presenter


def analyze(
    run: RunArgument = ".",
    *,
    methods: Methods = None,
    allow_overlap: AllowOverlap = False,
    seed: Seed = 0,
    output: OutputOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
    ready_made: ScoreColumnOptions,
) -> None:
    """Show whether misclassified rows resemble correct or unknown ones, in score and features."""
    opened = splits.open(run, reading, **ready_made.keywords())
    shown = Presenter(output, opened.paths, methods)
    shown.show(uosr.analyze(opened, methods or (), allow_overlap=allow_overlap, seed=seed))
