"""Probes: made-up rows that are saved with their scores, so that loading notices changed code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import ColumnName, Stored
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.arrays import Array

_PROBES = 16
_SAMPLE_ROWS = 256
_ROWS_THAT_HIDE_ONE = 50  # with fewer, the mean of each column would give a real row away
_PREFIX = "probes."
# Tolerances for another machine's float32 rounding, as shares of the scores' range and size.
_RANGE_TOLERANCE, _SIZE_TOLERANCE = 2e-4, 1e-5


def _key(column: ColumnName) -> str:
    return f"{_PREFIX}{column.content.name.lower() if isinstance(column, Stored) else column}"


def made_up_rows(rows: Split, columns: Sequence[ColumnName]) -> dict[Any, Array]:
    """Random numbers with the mean and spread of each column, so that scores do not saturate.

    Nothing else of the real rows enters, since a file may be shared with people who must not
    see them. A handful of rows gives only one mean and spread for all of a vector's values.
    """
    sample = next(rows.batches(columns, _SAMPLE_ROWS))
    probes = {}
    for column in columns:
        values = sample[column]
        random = np.random.default_rng(0)
        if values.dtype.kind != "f":
            probes[column] = random.integers(
                len(rows.classes.names), size=_PROBES, dtype=values.dtype
            )
            continue
        unmasked = np.ma.masked_less_equal(values.astype(np.float64), MASKED)
        axis = 0 if len(values) >= _ROWS_THAT_HIDE_ONE else None
        mean = np.ma.filled(unmasked.mean(axis=axis), 0)
        spread = np.ma.filled(unmasked.std(axis=axis), 0)
        drawn = random.normal(mean, spread, (_PROBES, *values.shape[1:]))
        probes[column] = (np.maximum(drawn, 0) if values.min() >= 0 else drawn).astype(values.dtype)
    return probes


def to_store(rows: Mapping[Any, Array], results: Sequence[Array]) -> dict[str, Array]:
    answers = {f"{_PREFIX}answer_{index}": values for index, values in enumerate(results)}
    return {_key(column): values for column, values in rows.items()} | answers


def split_from_state(arrays: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Divide a file's arrays into the fitted state and the probes."""
    probes = {name: value for name, value in arrays.items() if name.startswith(_PREFIX)}
    return {name: value for name, value in arrays.items() if name not in probes}, probes


def stored_rows(probes: Mapping[str, Array], columns: Sequence[ColumnName]) -> dict[Any, Array]:
    return {column: probes[_key(column)] for column in columns}


def of_roles(probes: Mapping[str, Array], roles: Sequence[str]) -> list[Array]:
    return [probes[_PREFIX + role] for role in roles if _PREFIX + role in probes]


def are_close(scores: Array, wanted: Array) -> bool:
    finite = wanted[np.isfinite(wanted)]
    tolerance = _RANGE_TOLERANCE * float(np.ptp(finite)) if len(finite) else 0
    return bool(np.allclose(scores, wanted, _SIZE_TOLERANCE, tolerance, equal_nan=True))


def agree(probes: Mapping[str, Array], results: Sequence[Array]) -> bool:
    scores, *predictions = (probes[f"{_PREFIX}answer_{index}"] for index in range(len(results)))
    # Rounding may tip one near tie between two classes.
    return are_close(results[0], scores) and all(
        np.count_nonzero(then != now) <= 1 for then, now in zip(predictions, results[1:])
    )
