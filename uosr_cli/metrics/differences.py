"""The standard error of the difference between two scores' metrics."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from uosr_cli.metrics.bootstrap import resample
from uosr_cli.metrics.influence import (
    SMOOTH_METRICS,
    has_enough_for_influence,
    influences,
    variances,
)
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.numerics.arrays import Array

_USUAL_DRAWS = 1000


def _by_influence(before: Outcomes, after: Outcomes, is_paired: bool, keys: Sequence[str]) -> Array:
    old, new = influences(before, keys), influences(after, keys)
    if is_paired:
        return np.sqrt(variances(new - old, before))
    return np.asarray(np.sqrt(variances(old, before) + variances(new, after)))


def _by_resampling(
    before: Sequence[Outcomes],
    after: Sequence[Outcomes],
    is_paired: bool,
    keys: Sequence[str],
    draws: int,
    seed: int,
) -> Array:
    if is_paired:
        old, new = np.split(resample([*before, *after], draws, seed, keys=keys), 2, axis=1)
    else:
        old, new = resample(before, draws, seed, 0, keys), resample(after, draws, seed, 1, keys)
    errors = np.full((len(before), len(keys)), np.nan)
    for pair, key in np.ndindex(errors.shape):
        gaps = new[:, pair, key] - old[:, pair, key]
        if len(defined := gaps[~np.isnan(gaps)]) > 1:
            errors[pair, key] = defined.std(ddof=1)
    return errors


def standard_errors(
    before: Sequence[Outcomes],
    after: Sequence[Outcomes],
    is_paired: bool,
    keys: Sequence[str],
    draws: int | None,
    seed: int,
) -> Array:
    """Return the standard errors as [pairs, keys], with NaN where a metric is undefined.

    All the scores on one side are of the same rows. Unless `draws` is given, the delta method is
    used wherever it applies, and resampling elsewhere.
    """
    if is_paired:
        units = before[0].units if before[0].units is not None else after[0].units
        before, after = ([one._replace(units=units) for one in side] for side in (before, after))
    can_linearise = not draws and all(map(has_enough_for_influence, (*before, *after)))
    is_smooth = np.array([can_linearise and key in SMOOTH_METRICS for key in keys])
    errors = np.empty((len(before), len(keys)))
    if smooth := list(compress(keys, is_smooth)):
        errors[:, is_smooth] = [
            _by_influence(old, new, is_paired, smooth) for old, new in zip(before, after)
        ]
    if rough := list(compress(keys, ~is_smooth)):
        errors[:, ~is_smooth] = _by_resampling(
            before, after, is_paired, rough, draws or _USUAL_DRAWS, seed
        )
    return errors
