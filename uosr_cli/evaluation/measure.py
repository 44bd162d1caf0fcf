"""Every metric of one score, from plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.io import vectors
from uosr_cli.io.arrow import CellError, as_array
from uosr_cli.lists import as_list
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.names import with_usual
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.numerics.arrays import Array


def _flags(name: str, values: Any, count: int) -> Array:
    flags = as_array(values).reshape(-1)
    if len(flags) != count or not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must hold true or false for each of the {count:,} scores.")
    return flags.astype(bool)


def measure(
    uncertainty: Any, correct: Any, unknown: Any = None, *, metrics: Sequence[str] = ()
) -> dict[str, float | None]:
    """Compute the rejection metrics of one score from plain arrays.

    Use it when you already have the scores, and need no files or methods.

    Parameters
    ----------
    uncertainty : array-like of shape (n_rows,)
        Each row's score. Higher means reject.
    correct : array-like of bool, of shape (n_rows,)
        Whether each prediction is right. It is ignored where `unknown` is true.
    unknown : array-like of bool, of shape (n_rows,), optional
        Whether each row is of an unknown class. By default, none is.
    metrics : sequence of str, optional
        Metrics to compute in addition to the usual ones, such as "risk@0.8".

    Returns
    -------
    dict
        Each metric as a fraction, or None if these rows do not define it. The calibration metrics
        are left out, since they need probabilities.

    Raises
    ------
    InputError
        If the arrays differ in length or hold invalid values.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> metrics = uosr.measure([0.1, 0.4, 0.3, 0.9], correct=[1, 1, 0, 0], unknown=[0, 0, 0, 1])
    >>> metrics["auroc_uosr"], metrics["auroc_osr"]
    (0.75, 1.0)
    """
    try:
        scores = (
            vectors.from_values(uncertainty, (1,)) if np.size(uncertainty) else np.zeros((0, 0))
        )
    except CellError as error:
        raise InputError(f"uncertainty, row {error.row}: {error}") from None
    if scores.shape[1:] != (1,):
        raise InputError(f"uncertainty has shape {scores.shape}. Give one number per row.")
    count = len(scores)
    unknown = np.zeros(count, bool) if unknown is None else _flags("unknown", unknown, count)
    kinds = row_kinds(unknown, _flags("correct", correct, count))
    keys = with_usual(as_list(metrics))
    values = Outcomes(scores[:, 0], kinds).metrics(keys)
    return {key: values.get(key) for key in keys if key not in CALIBRATION_METRICS}
