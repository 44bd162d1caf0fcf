"""One method's scores on one set of rows, and all the metrics of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uosr_cli.metrics.calibration import CALIBRATION_METRICS, CLASSWISE, Calibration
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.metrics.ranking import INC, KINDS, OOD, Reweighted, rank, ranking_metrics
from uosr_cli.metrics.ties import TIE_RANGE, tie_range
from uosr_cli.numerics.arrays import Array

NOT_STORED = "a score file does not hold the probability of every class"


def count_kinds(kinds: Array) -> dict[str, int]:
    return {name: int(np.count_nonzero(kinds == k)) for name, k in zip(COUNT_TITLES, KINDS)}


class Outcomes(NamedTuple):
    uncertainty: Array
    kinds: Array
    probability: Array | None = None  # per row: the terms that `Calibration` takes
    units: Array | None = None  # a number for each set of rows that are not independent
    weights: Array | None = None

    def take(self, rows: Array | slice) -> "Outcomes":
        return Outcomes(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    def counts(self) -> dict[str, int]:
        return count_kinds(self.kinds)

    def calibration(self) -> Calibration | None:
        known = self.kinds != OOD
        if self.probability is None or not known.any():
            return None
        return Calibration(np.compress(known, self.probability, axis=0), self.kinds[known] == INC)

    def metrics(self, keys: Sequence[str] = ()) -> dict[str, float]:
        if self.weights is not None:
            return Weighable(self).metrics(self.weights, keys)
        ranking = rank(self.uncertainty, self.kinds)[0]
        values = ranking_metrics(ranking, keys)
        if TIE_RANGE in keys:
            values[TIE_RANGE] = tie_range(ranking)
        calibration = self.calibration()
        return values | calibration.metrics(keys=keys) if calibration else values

    def why_undefined(self, metric: str) -> str:
        counts = count_kinds(self.kinds if self.weights is None else self.kinds[self.weights > 0])
        if metric in CALIBRATION_METRICS and counts["inc"] + counts["inw"]:
            if self.probability is None:
                return "the method gives no class probabilities"
            if np.isnan(self.probability[:, 1]).all():
                return "only the top class's probability is given"
            if metric == CLASSWISE:
                return NOT_STORED
            if np.isfinite(self.probability[self.kinds != OOD]).all():
                return "some label has a probability of 0"
            return "some labels have no known position among the logits (see --classes)"
        if not counts["inc"] + counts["inw"]:
            return "there are no known rows"
        involved = [key for key in COUNT_TITLES if key in metric.split("_")] or (
            list(COUNT_TITLES) if "uosr" in metric else ["ood"]
        )
        return (
            f"there are no {' or '.join(COUNT_TITLES[k] for k in involved if not counts[k])} rows"
        )


class Weighable:
    """Outcomes that are sorted once, to be measured under many sets of row weights."""

    def __init__(self, judged: Outcomes) -> None:
        self._sorted = Reweighted(judged.uncertainty, judged.kinds)
        self._whole = judged.weights is None  # resampling alone gives whole numbers of rows
        self._calibration = judged.calibration()
        self._known = judged.kinds != OOD

    def metrics(self, weights: Array, keys: Sequence[str]) -> dict[str, float]:
        values = ranking_metrics(self._sorted.ranking(weights), keys, self._whole)
        wanted = not keys or any(key in CALIBRATION_METRICS for key in keys)
        if wanted and self._calibration and (of_known := weights[self._known]).any():
            values |= self._calibration.metrics(of_known, keys)
        return values
