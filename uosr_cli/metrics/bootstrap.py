"""Resampling: a draw is a set of row weights over a ranking that is built once."""

from collections.abc import Sequence

import numpy as np

from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.outcomes import Outcomes, Weighable
from uosr_cli.metrics.ranking import OOD
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.parallel import parallel_map

LEAST_DRAWS, MOST_DRAWS = 10, 100_000


def resampling_strata(unknown: Array, units: Array | None) -> list[Array]:
    """Return the strata to draw within: known and unknown rows, or units by which they hold."""
    if units is None:
        return [np.flatnonzero(~unknown), np.flatnonzero(unknown)]
    holds = (np.bincount(units, ~unknown) > 0) + 2 * (np.bincount(units, unknown) > 0)
    return [np.flatnonzero(holds == kinds) for kinds in (1, 2, 3)]


def _weights(
    strata: Sequence[Array], rows: int, units: Array | None, random: "np.random.Generator"
) -> Array:
    drawn = [
        members.take(random.integers(len(members), size=len(members)))
        for members in strata
        if len(members)
    ]
    counts = np.bincount(
        np.concatenate(drawn), minlength=rows if units is None else units.max() + 1
    )
    return (counts if units is None else counts[units]).astype(np.float64)


def resample(
    scores: Sequence[Outcomes],
    draws: int,
    seed: int,
    stream: int = 0,
    keys: Sequence[str] = tuple(METRICS),
) -> Array:
    """Return the metrics of each draw, as [draws, scores, keys], with NaN where undefined.

    The scores must be of the same rows. Known and unknown rows are drawn separately, since their
    ratio is the benchmark's choice and not chance. Rows of one unit are drawn together. The same
    seed and stream always give the same draws on those rows.
    """
    unknown = scores[0].kinds == OOD
    units = scores[0].units
    strata = resampling_strata(unknown, units)
    row_weights = 1 if scores[0].weights is None else scores[0].weights
    rankings = list(parallel_map(Weighable, scores, len(scores), uses_blas=False))

    def measure(span: slice) -> list[list[list[float]]]:
        randoms = (np.random.default_rng([seed, stream, d]) for d in range(span.start, span.stop))
        weights = (_weights(strata, len(unknown), units, random) for random in randoms)
        by_draw = ([r.metrics(counts * row_weights, keys) for r in rankings] for counts in weights)
        return [[[values.get(key, np.nan) for key in keys] for values in draw] for draw in by_draw]

    spans = list(blocks(draws, max(1, min(50, (1 << 22) // (len(unknown) * len(scores))))))
    parts = parallel_map(measure, spans, len(spans), "Resampling", uses_blas=False)
    return np.concatenate([np.array(part) for part in parts])


def intervals(draws: Array, keys: Sequence[str] = tuple(METRICS)) -> dict[str, list[float] | None]:
    """The central 95% of each metric, from [draws, keys], among the draws that define it."""
    defined = (values[~np.isnan(values)] for values in draws.T)
    return {
        key: np.percentile(values, [2.5, 97.5]).tolist() if len(values) > 1 else None
        for key, values in zip(keys, defined)
    }
