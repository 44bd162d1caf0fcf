"""What `monitor` reports, and its reasons for an alarm in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from uosr_cli.deploy.monitoring.clusters import Cluster
from uosr_cli.io.values import Value
from uosr_cli.lists import listing
from uosr_cli.metrics.drift import Drift
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, for_figures, optional

ASSUMPTIONS = (
    "The estimates assume that known rows score as they did in calibration, so anything that makes "
    "them harder counts as unknown rows. Unknown rows that score like known ones cannot be seen."
)


@dataclass(frozen=True, kw_only=True)
class Monitored:
    """What `monitor` found in all the new rows, or in one period of them.

    Attributes
    ----------
    source, method : str
        The name of the input, and the rejector's method.
    group : str, int or None
        The period, or None for all the rows.
    rows : int
        The number of rows.
    drift : bool
        Whether the rows differ from the calibration rows by more than chance.
    reasons : list of str
        A sentence for each sign of drift.
    metrics : dict of str to float or None
        The `coverage`, and estimates of the `unknown_share` and the `risk`. An estimate is None
        where its assumptions visibly fail.
    intervals : dict of str to [low, high] or None
        The 95% interval of each of those.
    expected : dict of str to float or None
        The same three values in calibration.
    assumptions : str
        What the estimates rest on.
    bands : tuple of two arrays of shape (4,), or None
        For the figure: the shares of rows expected and seen in four bands of the score.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector = uosr.fit("sample_data", "msp", keep_correct=0.9).rejector
    >>> result = uosr.monitor(rejector, "sample_data/test.parquet").results[0]
    >>> result.rows, round(result.metrics["coverage"], 1)
    (2077, 0.8)
    """

    source: str
    method: str
    group: Value = optional()
    rows: int
    drift: bool
    reasons: list[str]
    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    expected: dict[str, float | None]
    assumptions: str = ASSUMPTIONS
    bands: tuple[Array, Array] | None = for_figures()


@dataclass(frozen=True)
class MonitorReport(Report[Monitored]):
    """The report of `monitor`, with the sheets and clusters that were asked for.

    Attributes
    ----------
    classes : list of dict
        Each predicted `class` with more low-confidence rows than in calibration. `doubtful` is
        their number, and `due` the number that was expected.
    clusters : list or None
        The clusters of rejected rows, the largest first. Each has a `size`, a `nearest_class`, that
        class's share of its predictions, and a few `typical` rows.
    sample : pyarrow.Table or None
        A sheet of random rows with an empty `label` column, for `audit` and `update`.
    rejected : pyarrow.Table or None
        A sheet of every rejected row.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector = uosr.fit("sample_data", "msp", keep_correct=0.9).rejector
    >>> uosr.monitor(rejector, "sample_data/test.parquet", sample=20).sample.num_rows
    20
    """

    classes: list[dict[str, Any]] = field(default_factory=list)
    clusters: list[Cluster] | None = optional()
    sample: pa.Table | None = for_figures()
    rejected: pa.Table | None = for_figures()


def drift_reasons(drift: Drift, expected_share: float, classes: Sequence[Value]) -> Iterator[str]:
    names = [*classes, "another answer"]
    if drift.more_sure:
        yield (
            "The model is surer of these rows than it was of the known calibration rows, as when "
            "it has been retrained or rescaled, so it may accept wrong answers."
        )
    if drift.less_sure:
        share = drift.estimates["unknown_share"]
        reason = "The model is less sure of these rows than it was in calibration."
        if share and share[0] > expected_share:
            reason += (
                f" That is as if {share[0]:.0%} of them were unknown, against "
                f"{expected_share:.0%} then."
            )
        yield reason
    if drift.shifted_classes:
        position, share_now, share_then = drift.shifted_classes[0]
        yield (
            "The mix of predicted classes has changed. The largest change is that "
            f"{names[position]} has {share_now:.0%} of the answers, against {share_then:.0%} in "
            "calibration."
        )
    if drift.border_excess:
        yield (
            "There are more rows near the threshold than expected. The extra ones are about "
            f"{drift.border_excess:.0%} of the rows that are accepted or nearly accepted."
        )
    if drift.crowded_classes:
        crowded = listing([names[c.position] for c in drift.crowded_classes], 5)
        yield (
            f"More low-confidence rows are accepted as {crowded} than in calibration, as when a "
            "new class passes for a known one."
        )
