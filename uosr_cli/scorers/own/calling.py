"""Running a user's code, so that whatever goes wrong in it is reported as theirs."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.errors import Unavailable
from uosr_cli.io.arrow import as_array
from uosr_cli.numerics.arrays import Array

_PACKAGE = str(Path(__file__).parents[2])
_ROWS_ALONE = 8
_SUM_TOLERANCE = 0.01  # enough for half precision


@contextmanager
def their_code(title: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith((_PACKAGE, sys.base_prefix))]
        in_their_file = [f for f in theirs if f.filename == theirs[0].filename]
        where = (
            f" at {in_their_file[-1].filename}, line {in_their_file[-1].lineno}"
            if in_their_file
            else ""
        )
        detail = " ".join(str(error).split())[:300].rstrip(".")
        raise Unavailable(
            f"your code ({title}) raised {type(error).__name__}{where}: {detail}. Fix it there."
        ) from error


def protected(value: Any, is_batch: bool) -> Any:
    """Other methods read the same arrays, so a batch is copied and a whole split is read-only."""
    if not isinstance(value, np.ndarray):
        return value
    if is_batch:
        return value.copy()
    view = value.view()
    view.flags.writeable = False
    return view


def _refusal(what: str, rows: int, title: str, wanted: str) -> Unavailable:
    return Unavailable(
        f"your code ({title}) returned {what} for a batch of {rows:,} rows. Return {wanted}."
    )


def _numbers(returned: Any, refuse: Callable[[str], Unavailable]) -> Array:
    try:
        values = as_array(returned)
    except (ValueError, TypeError):
        raise refuse("something that is not an array") from None
    if values.dtype.kind not in "biuf":
        raise refuse("None" if returned is None else f"values of type {values.dtype}")
    return values


def one_per_row(returned: Any, rows: int, title: str) -> Array:
    refuse = partial(_refusal, rows=rows, title=title, wanted="one number per row")
    values = _numbers(returned, refuse)
    if values.shape not in ((rows,), (rows, 1)):
        raise refuse(f"shape {values.shape}")
    return values.reshape(rows)


def class_probabilities(returned: Any, rows: int, title: str) -> Array:
    wanted = "[rows, classes] from probabilities: numbers from 0 to 1 that sum to 1 in each row"
    refuse = partial(_refusal, rows=rows, title=title, wanted=wanted)
    probs = _numbers(returned, refuse).astype(np.float64)
    if probs.ndim != 2 or len(probs) != rows:
        raise refuse(f"shape {probs.shape}")
    if not (in_range := (probs >= 0) & (probs <= 1 + _SUM_TOLERANCE)).all():
        raise refuse(f"a probability of {probs[~in_range][0]:g}")
    sums = probs.sum(axis=1)
    if (is_off := np.abs(sums - 1) > _SUM_TOLERANCE).any():
        raise refuse(f"probabilities that sum to {sums[is_off][0]:g}")
    return probs


def require_rows_apart(scores: Array, of_first: Callable[[int], Array], title: str) -> None:
    """Refuse a score that depends on the rest of its batch, and so on the batch size."""
    count = min(_ROWS_ALONE, len(scores) // 2)
    if not count or not np.isfinite(scores).all():
        return
    alone = of_first(count)
    tolerance = 1e-3 * float(np.ptp(scores)) + 1e-5 * float(np.abs(scores).max())
    differs = not np.allclose(alone, scores[:count], rtol=0, atol=tolerance)
    if differs and np.array_equal(alone, of_first(count), equal_nan=True):  # else it is random
        raise Unavailable(
            f"your code ({title}) gives a row another score in another batch. Take means and "
            "scales from train_features or the like, not from the rows being scored."
        )
