"""The commands that describe an input or the catalogue."""

import os
from pathlib import Path

import uosr_cli as uosr
from uosr_cli.cli import shared_options as shared
from uosr_cli.cli.command import Given, command
from uosr_cli.cli.option import argument
from uosr_cli.cli.presenting import Presenter


@command(
    argument("INPUT", "A run folder, a file or a rejector; - is standard input."),
    *shared.OUTPUT,
    *shared.SPLITS,
    *shared.READING,
    example="uosr inspect sample_data",
)
def inspect(given: Given) -> None:
    """Show how an input is understood, which methods can run, and what looks wrong with it."""
    from uosr_cli.io.archive import is_archive

    source = given["input"] or "."
    run = given.run(given["input"])
    is_rejector = os.path.isfile(source) and is_archive(Path(source))
    Presenter(given, [run]).show(
        uosr.inspect(source if is_rejector else run), skipped_in_table=True
    )


@command(
    argument("METHOD", "Show this method in full."), *shared.OUTPUT, example="uosr methods knn"
)
def methods(given: Given) -> None:
    """List the methods, with their formulas and what they need."""
    Presenter(given).show(uosr.methods(given["method"]))


COMMANDS = (inspect, methods)
