"""What is known about each row, checked for judging and written beside per-row outputs."""

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import OUTSIDE
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.values import Values
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED


def labelled_rows(run: Run) -> Split:
    """The judged rows, checked to have what judging needs before any long work starts."""
    rows = run.rows(EVALUATED)
    if reason := rows.why_unavailable("label"):
        raise InputError(f"{reason}. To score rows without labels, use `uosr score`.")
    rows.require_labels()
    return rows


def row_sets(rows: Split) -> dict[str | None, Array]:
    """For each unknown set, a mask of the known rows and that set."""
    sets = rows.unknown_sets
    names = [str(name) for name in sets.present() if name is not None]
    return {name: sets.among((name, None)) for name in names or (None,)}


def class_column(rows: Split, positions: Array) -> pa.Array:
    """Classes by the names that the labels use."""
    names = rows.classes.names
    return Values(positions, [*names, None]).to_arrow(any(isinstance(name, str) for name in names))


def truth_columns(rows: Split) -> dict[str, pa.Array]:
    """`label`, `is_ood` and `ood_set`. An unknown row keeps the label that it came with."""
    written = rows.values("label")
    both = values.joined([Values(rows.labels, [*rows.classes.names, None]), written])
    as_class, as_written = both.codes.reshape(2, -1)
    labels = Values(np.where(rows.labels == OUTSIDE, as_written, as_class), both.distinct)
    return {
        "label": labels.to_arrow(),
        "is_ood": arrow.from_numpy(rows.unknown),
        "ood_set": rows.unknown_sets.to_arrow(as_text=True),
    }
