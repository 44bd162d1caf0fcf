"""`uosr inspect`."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import ReadOptions, SplitOptions
from uosr_cli.cli.presenting import OutputOptions, Presenter


def inspect(
    source: Annotated[
        str,
        typer.Argument(metavar="INPUT", help="A run folder, a file, or - for standard input."),
    ] = ".",
    *,
    output: OutputOptions,
    splits: SplitOptions,
    reading: ReadOptions,
) -> None:
    """Show how an input is understood, which methods can run, and what looks wrong with it."""
    opened = splits.open(source, reading)
    Presenter(output, opened.paths).show(uosr.inspect(opened), skipped_in_table=True)
