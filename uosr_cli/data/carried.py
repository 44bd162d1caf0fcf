"""Columns of the input that are carried into an output as they are."""

from collections.abc import Sequence

import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.reshaping import TOKEN


def _carried(rows: Split, name: str) -> pa.Array:
    if not any(part.table.columns.find(name) for part in rows.slices):
        raise InputError(f"`--show {name}`: {rows.slices[0].table.absent(name)}.")
    chunks: list[pa.Array] = []
    for part in rows.slices:
        if column := part.table.columns.find(name):
            chunks += map(arrow.plain, part.table.chunks(column, part.rows))
        else:
            chunks.append(pa.nulls(len(part), pa.string()))
    if len({chunk.type for chunk in chunks}) == 1 and arrow.is_number(chunks[0].type):
        return pa.concat_arrays(chunks)
    try:
        return pa.concat_arrays([chunk.cast(pa.large_string()) for chunk in chunks])
    except pa.ArrowException:
        raise InputError(f"`--show {name}`: it must hold text or one number per row.") from None


def shown_columns(rows: Split, names: Sequence[str]) -> dict[str, pa.Array]:
    """The columns that `--show` names. They are null in the rows of a table that lacks them."""
    return {name: _carried(rows, name) for name in names}


def token_column(rows: Split) -> dict[str, pa.Array]:
    """Each token's place in its sequence, if the rows are tokens."""
    has_tokens = any(part.table.has_tokens for part in rows.slices)
    return {"token": _carried(rows, TOKEN)} if has_tokens else {}
