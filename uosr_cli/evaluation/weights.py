"""How much each row weighs under `--weight`, `--balanced` and `--unknown-share`."""

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import Stored
from uosr_cli.errors import InputError
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.metrics.shares import share_weights
from uosr_cli.numerics.arrays import Array

_HEAVIEST = 1e12


def _column_weights(rows: Split, column: str) -> Array:
    """An unknown set that lacks the column has weights of 1."""
    stored = Stored(column)
    batches = []
    for part in rows.slices:
        if not (reason := part.why_unavailable(stored)):
            batches += [batch[stored] for batch in part.read([stored], len(part))]
        elif part.unknown_set is None:
            raise InputError(f"`--weight {column}`: {reason}.")
        else:
            batches.append(np.ones(len(part)))
    weights = np.concatenate(batches, dtype=np.float64)
    if (invalid := (weights < 0) | (weights > _HEAVIEST)).any() or not weights.any():
        raise InputError(
            f"{rows.locate(int(invalid.argmax()))}: column '{column}' holds "
            f"{weights[invalid.argmax()]:g}. Weights must be from 0 to 1e12, and not all 0."
        )
    return weights


class RowWeights:
    def __init__(self, rows: Split, settings: JudgingSettings) -> None:
        self._rows, self._settings = rows, settings
        if settings.balanced:
            rows.require_classes("`--balanced`")
        column = settings.weight
        self._stored = np.ones(len(rows)) if column is None else _column_weights(rows, column)

    def of(self, chosen: Array | slice) -> Array:
        """Weigh the chosen rows. Whole numbers count as repeats, and others get a mean of 1."""
        weights = self._stored[chosen].copy()
        unknown = self._rows.unknown[chosen]
        known = ~unknown
        share = self._settings.unknown_share
        if self._settings.balanced and weights[known].any():
            labels = self._rows.labels[chosen][known]
            sizes = np.bincount(labels, weights[known])
            weights[known] *= sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, 1)[labels]
        if share is not None and weights[known].any() and weights[unknown].any():
            per_row = share_weights(weights[known].sum(), weights[unknown].sum(), share)
            weights[unknown] *= per_row.unknown / per_row.known
        if np.allclose(weights, whole := weights.round(), rtol=1e-12, atol=0):
            return whole
        return np.asarray(weights / weights[weights > 0].mean())
