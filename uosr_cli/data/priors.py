"""Class priors from a file."""

import numpy as np

from uosr_cli.data.options import ReadOptions
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import Stored, TableSlice
from uosr_cli.errors import InputError
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array

_PRIOR = Stored("prior")


def class_priors(path: str, names: Array) -> Array:
    """For each named class, its number in the file over the largest."""
    rows = TableSlice(Table(path, path, ReadOptions(scores=(_PRIOR.name,))))
    if reason := rows.why_unavailable(_PRIOR) or (
        not rows.table.has("label") and rows.table.absent("label")
    ):
        raise InputError(f"{reason}. Priors are a table with the columns label and prior.")
    labels, found = rows.values("label"), dict[str, float]()
    for row, prior in enumerate(
        np.concatenate([b[_PRIOR] for b in rows.read([_PRIOR], len(rows))])
    ):
        if (label := str(labels.at(row))) in found or not prior > 0:
            raise InputError(f"{rows.table.locate(row)}: give {label} one prior, above 0.")
        found[label] = prior
    if absent := [name for name in names.tolist() if name not in found]:
        raise InputError(
            f"{path} has no prior for the class {listing(absent)}. Add a row for each."
        )
    priors = np.array([found[name] for name in names], float)
    return np.asarray(priors / priors.max())
