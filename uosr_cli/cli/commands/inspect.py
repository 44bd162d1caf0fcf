"""`uosr inspect`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import ReadingOptions, SplitOptions
from uosr_cli.cli.presenting import OutputOptions, Presenter


def inspect(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT", help="A run folder, a file or a rejector; - is standard input."
        ),
    ] = ".",
    *,
    output: OutputOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
) -> None:
    """Show how an input is understood, which methods can run, and what looks wrong with it."""
    from uosr_cli.io.archive import is_archive

    opened = splits.open(source, reading)
    is_rejector = os.path.isfile(source) and is_archive(Path(source))
    report = uosr.inspect(source if is_rejector else opened)
    Presenter(output, opened.paths).show(report, skipped_in_table=True)
