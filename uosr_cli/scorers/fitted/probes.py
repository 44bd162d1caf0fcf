"""Made-up rows whose scores a saved file keeps, so that loading notices any change in the code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import ColumnName, Stored
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.arrays import Array

_PROBES, _SAMPLE_ROWS, _ROWS_THAT_HIDE_ONE = 16, 256, 50
_PREFIX = "probes."
# As shares of the scores' range and size: room for another machine's float32 rounding.
_RANGE_ROOM, _SIZE_ROOM = 2e-4, 1e-5


def _key(column: ColumnName) -> str:
    return f"{_PREFIX}{column.content.name.lower() if isinstance(column, Stored) else column}"


def made_up_rows(rows: Split, columns: Sequence[ColumnName]) -> dict[Any, Array]:
    """Random numbers with the mean and spread of each column, so that scores do not saturate.

    Nothing else of the real rows enters, since a file may be shared with people who must not
    see them. A handful of rows gives only one mean and spread for all of a vector's values.
    """
    sample, probes = next(rows.batches(columns, _SAMPLE_ROWS)), {}
    for column in columns:
        values, random = sample[column], np.random.default_rng(0)
        if values.dtype.kind != "f":
            probes[column] = random.integers(
                len(rows.classes.names), size=_PROBES, dtype=values.dtype
            )
            continue
        live = np.ma.masked_less_equal(values.astype(np.float64), MASKED)
        axis = 0 if len(values) >= _ROWS_THAT_HIDE_ONE else None
        mean, spread = (
            np.ma.filled(statistic(axis=axis), 0) for statistic in (live.mean, live.std)
        )
        drawn = random.normal(mean, spread, (_PROBES, *values.shape[1:]))
        probes[column] = (np.maximum(drawn, 0) if values.min() >= 0 else drawn).astype(values.dtype)
    return probes


def stored(rows: Mapping[Any, Array], results: Sequence[Array]) -> dict[str, Array]:
    answers = {f"{_PREFIX}answer_{index}": values for index, values in enumerate(results)}
    return {_key(column): values for column, values in rows.items()} | answers


def apart(arrays: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    """A file's arrays as the state, and the probes."""
    probes = {name: value for name, value in arrays.items() if name.startswith(_PREFIX)}
    return {name: value for name, value in arrays.items() if name not in probes}, probes


def rows_in(probes: Mapping[str, Array], columns: Sequence[ColumnName]) -> dict[Any, Array]:
    return {column: probes[_key(column)] for column in columns}


def of_roles(probes: Mapping[str, Array], roles: Sequence[str]) -> list[Array]:
    return [probes[_PREFIX + role] for role in roles if _PREFIX + role in probes]


def are_close(scores: Array, wanted: Array) -> bool:
    finite = wanted[np.isfinite(wanted)]
    room = _RANGE_ROOM * float(np.ptp(finite)) if len(finite) else 0
    return bool(np.allclose(scores, wanted, _SIZE_ROOM, room, equal_nan=True))


def agree(probes: Mapping[str, Array], results: Sequence[Array]) -> bool:
    scores, *predictions = (probes[f"{_PREFIX}answer_{index}"] for index in range(len(results)))
    # Rounding may tip one near tie between two classes.
    return are_close(results[0], scores) and all(
        np.count_nonzero(then != now) <= 1 for then, now in zip(predictions, results[1:])
    )
