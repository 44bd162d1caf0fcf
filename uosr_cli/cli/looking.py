"""The commands that describe methods and inputs."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.presenting import Output


def methods(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Show this method in full.")
    ] = None,
    *,
    output: Output,
) -> None:
    """List the methods, with their formulas and what they need."""
    output.check([])
    output.show(uosr.methods(name))
