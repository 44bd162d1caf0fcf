"""What figures and failure lists keep of a result's rows."""

from typing import NamedTuple

from uosr_cli.io.values import Value
from uosr_cli.metrics.curves import Curve, Histogram, Reliability
from uosr_cli.numerics.arrays import Array

KEPT_SHARE = 0.95  # of the InC rows, at the threshold for which failures are counted


class Failure(NamedTuple):
    id: Value
    label: Value
    prediction: Value
    uncertainty: float


class Confusion(NamedTuple):
    label: Value
    prediction: Value
    accepted: int
    rows: int  # of the unknown class


class Fusion(NamedTuple):
    """A sample of the two terms of a gated fusion, and the level of its gate."""

    u0: Array
    u1: Array
    kinds: Array
    level: float


class Detail(NamedTuple):
    """What figures show of a result. `curve` is a mean over episodes; the rest is of the first."""

    curve: Curve
    histogram: Histogram
    reliability: Reliability | None
    failures: dict[int, list[Failure]]
    confusions: list[Confusion]
    fusion: Fusion | None
