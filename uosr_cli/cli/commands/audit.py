"""`uosr audit`."""

from pathlib import Path
from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.options import (
    OwnCode,
    ReadingOptions,
    RejectorArgument,
    RowsArgument,
    Show,
    option,
)
from uosr_cli.cli.presenting import OutputOptions, PictureOptions, Presenter


def audit(
    rejector: RejectorArgument,
    source: RowsArgument,
    *,
    method: OwnCode = None,
    unknown_share: Annotated[
        float | None,
        option(metavar="SHARE", help="Reweight the rows to this share of unknown ones."),
    ] = None,
    by: Annotated[
        str | None,
        option(metavar="prediction|label|COLUMN", help="Add a row for each group, worst first."),
    ] = None,
    baseline: Annotated[
        str | None,
        option(metavar="PATH", help="An earlier rejector, or the output of its `apply`."),
    ] = None,
    require: Annotated[
        list[str] | None,
        option(
            metavar="GATE",
            help='Exit 1 unless "risk<=0.05" holds, or "each.risk<=0.1" in every group.',
        ),
    ] = None,
    show: Show = None,
    output: OutputOptions,
    pictures: PictureOptions,
    reading: ReadingOptions,
) -> None:
    """Check a rejector on labelled rows: its coverage, its risk, and whether its promise stands."""
    run = uosr.Run(source, **reading.keywords())
    inputs = [*run.paths, *(Path(each) for each in (rejector, baseline) if each)]
    shown = Presenter(output, inputs, pictures=pictures)
    shown.show(
        uosr.audit(
            rejector,
            run,
            method=method,
            unknown_share=unknown_share,
            by=by,
            baseline=baseline,
            require=require or (),
            show=show or (),
        )
    )
