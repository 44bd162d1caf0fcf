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
    """All the new rows, or one period of them. `expected` is of the calibration rows."""

    source: str
    method: str
    group: Value = optional()  # the period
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
    classes: list[dict[str, Any]] = field(default_factory=list)  # with too many doubtful rows
    clusters: list[Cluster] | None = optional()
    sample: pa.Table | None = for_figures()  # a sheet to label, for `audit` and `update`
    rejected: pa.Table | None = for_figures()  # a sheet of every rejected row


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
            "There are more rows near the threshold than expected: about "
            f"{drift.border_excess:.0%} of those up to it are extra."
        )
    if drift.crowded_classes:
        crowded = listing([names[c.position] for c in drift.crowded_classes], 5)
        yield (
            f"More low-confidence rows are accepted as {crowded} than in calibration, as when a "
            "new class passes for a known one."
        )
