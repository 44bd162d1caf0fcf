"""A few rows of a large table, copied into memory and given labels."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from uosr_cli.data.columns import Columns
from uosr_cli.data.conventions.sample import Interpretation
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.io.reader import table_reader
from uosr_cli.lists import unique

_KEPT_ROLES = ("logits", "probs", "features", "prediction", "confidence", "group")


def excerpt(part: TableSlice, more: Iterable[str], roles: Mapping[str, pa.Array]) -> TableSlice:
    """The model's outputs and the columns in `more`, read as before, with new columns by role."""
    table = part.table
    kept = {role: table.columns.roles[role] for role in _KEPT_ROLES if table.has(role)}
    names = [
        name for readings in kept.values() for interpretation in readings for name in interpretation
    ]
    names = unique([*names, *filter(None, map(table.columns.find, more))])
    batches = [batch for _, batch in table.raw_batches(names, 1024, part.rows)]
    arrays = {name: pa.chunked_array([batch[name] for batch in batches]) for name in names}
    arrays |= {f"uosr_{role}": column for role, column in roles.items()}
    columns = Columns(table.name, list(arrays), dict.fromkeys(table.columns.roles, ""))
    columns.roles = kept | {role: [(f"uosr_{role}",)] for role in roles}
    columns.chosen = set(table.columns.chosen)
    interpretation = Interpretation(columns, table.interpretation.class_names)
    if part.outputs.role:
        interpretation.outputs = part.outputs.form
    name = f"the labelled rows of {table.name}"
    return TableSlice(
        Table(table_reader(name, pa.table(arrays)), name, table.options, interpretation)
    )
