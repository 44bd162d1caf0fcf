"""The commands that describe methods and inputs."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import Reading, Splits
from uosr_cli.cli.presenting import Output, Presenter


def inspect(
    source: Annotated[
        str,
        typer.Argument(metavar="INPUT", help="A run folder, a file, or - for standard input."),
    ] = ".",
    *,
    output: Output,
    splits: Splits,
    reading: Reading,
) -> None:
    """Show how an input is understood, which methods can run, and what looks wrong with it."""
    opened = splits.open(source, reading)
    Presenter(output, opened.paths).show(uosr.inspect(opened), skipped_in_table=True)


def methods(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Show this method in full.")
    ] = None,
    *,
    output: Output,
) -> None:
    """List the methods, with their formulas and what they need."""
    Presenter(output).show(uosr.methods(name))
