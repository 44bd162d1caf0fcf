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
    """The prior of each named class, divided by the largest of them."""
    rows = TableSlice(Table(path, path, ReadOptions(scores=(_PRIOR.name,))))
    reason = rows.why_unavailable(_PRIOR)
    if not reason and not rows.table.has("label"):
        reason = rows.table.absent("label")
    if reason:
        raise InputError(f"{reason}. Priors are a table with the columns label and prior.")
    labels = rows.values("label")
    numbers = np.concatenate([batch[_PRIOR] for batch in rows.read([_PRIOR], len(rows))])
    by_label: dict[str, float] = {}
    for row, prior in enumerate(numbers):
        label = str(labels.at(row))
        if label in by_label or not prior > 0:
            raise InputError(f"{rows.table.locate(row)}: give {label} one prior, above 0.")
        by_label[label] = prior
    if absent := [name for name in names.tolist() if name not in by_label]:
        raise InputError(
            f"{path} has no prior for the class {listing(absent)}. Add a row for each."
        )
    priors = np.array([by_label[name] for name in names], float)
    return np.asarray(priors / priors.max())
