"""`uosr methods`."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.presenting import OutputOptions, Presenter


def methods(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Show this method in full.")
    ] = None,
    *,
    output: OutputOptions,
) -> None:
    """List the methods, with their formulas and what they need."""
    Presenter(output).show(uosr.methods(name))
