"""`uosr apply`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.console import tell
from uosr_cli.cli.options import (
    ColumnOption,
    OwnCode,
    RejectorArgument,
    RowsArgument,
    Show,
    option,
    roles,
)
from uosr_cli.cli.presenting import (
    FormatOption,
    output_option,
    show_rows,
)
from uosr_cli.errors import InputError


def apply(
    rejector: RejectorArgument,
    source: RowsArgument,
    *,
    output: Annotated[
        str | None,
        output_option(
            "A file such as out.parquet, or a folder of parts that a rerun completes.", "PATH"
        ),
    ] = None,
    method: OwnCode = None,
    show: Show = None,
    format: FormatOption = None,
    scheduler: Annotated[
        str | None, option(metavar="ADDRESS", help="Write the parts on this Dask cluster.")
    ] = None,
    column: ColumnOption = None,
) -> None:
    """Accept or reject new rows with a saved rejector. Needs no labels or training files."""
    from uosr_cli.data.options import ReadOptions
    from uosr_cli.deploy.applying.apply import stream_decisions

    if output is None or output == "-":
        if scheduler:
            raise InputError("--scheduler writes a folder of parts. Name it with -o FOLDER.")
        preview = ("id", "prediction", "uncertainty", "accept")
        show_rows(
            stream_decisions(
                uosr.Rejector.load(rejector, method),
                source,
                ReadOptions(columns=roles(column)),
                show or (),
            ),
            format,
            (*preview, *(show or ())),
        )
        return
    done = uosr.apply(
        rejector,
        source,
        output,
        method=method,
        show=show or (),
        scheduler=scheduler,
        columns=roles(column),
    )
    parts = f"; {done.reused_parts:,} of {done.parts:,} parts were already done" * bool(
        done.reused_parts
    )
    for name in done.removed:
        tell("note", f"removed {name}, whose input is gone.")
    share = done.accepted / done.rows
    tell("note", f"accepted {done.accepted:,} of {done.rows:,} rows ({share:.1%}){parts}.")
