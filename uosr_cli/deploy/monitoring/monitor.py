"""Whether unlabelled rows still look like those that set a rejector's threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.data.options import ReadOptions
from uosr_cli.data.run import Run
from uosr_cli.deploy.applying.incoming import incoming_rows
from uosr_cli.deploy.monitoring.clusters import Cluster, clusters_of
from uosr_cli.deploy.monitoring.reservoir import Reservoir
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.errors import InputError, require_within
from uosr_cli.io import arrow
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.targets import SAMPLE_COLUMN
from uosr_cli.io.values import Value
from uosr_cli.lists import listing
from uosr_cli.metrics.drift import Baseline, Drift, Tally
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, Verdict, for_figures, optional
from uosr_cli.reports.settings import Settings, always_signed, signature, unsigned
from uosr_cli.scorers.choice import MethodLike

_CLUSTERED_ROWS = 10_000
_MOST_CLUSTERS, _MOST_SAMPLED = 1000, 1_000_000
_ASSUMPTIONS = (
    "Known rows score as they did in calibration, so anything that makes them harder counts as "
    "unknown rows. Unknown rows that score like the surest known ones cannot be seen."
)


@dataclass(frozen=True, kw_only=True)
class Monitored:
    """`metrics` are of the new rows, and `expected` of the calibration rows."""

    source: str
    method: str
    rows: int
    drift: bool
    reasons: list[str]
    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    expected: dict[str, float | None]
    assumptions: str
    bands: tuple[Array, Array] | None = for_figures()


@dataclass(frozen=True)
class MonitorReport(Report[Monitored]):
    classes: list[dict[str, Any]] = field(default_factory=list)  # with too many doubtful rows
    clusters: list[Cluster] | None = optional()
    sample: pa.Table | None = for_figures()  # accepted rows, to label and then `audit`


@dataclass(frozen=True, kw_only=True)
class _MonitorSettings(Settings):
    seed: int = always_signed(0)
    method: MethodLike = unsigned(None)
    clusters: int | None = None
    sample: int | None = None
    columns: Mapping[str, str] | None = None
    fail_on_drift: bool = unsigned(False)
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        require_within("clusters", self.clusters, 1, _MOST_CLUSTERS)
        require_within("sample", self.sample, 1, _MOST_SAMPLED)


class _Traffic(NamedTuple):
    """What is kept of the rows as they stream past."""

    tally: Tally
    accepted: Reservoir
    rejected: Reservoir


def _scan(
    rejector: Rejector, baseline: Baseline, source: Run | TableLike, settings: _MonitorSettings
) -> _Traffic:
    intake, seed = rejector.scorer.intake, settings.seed
    traffic = _Traffic(
        Tally(baseline, len(intake.classes.names)),
        Reservoir(settings.sample or 0, [seed, 0], settings.show),
        Reservoir(_CLUSTERED_ROWS, [seed, 1], settings.show, with_features=True),
    )
    for incoming in incoming_rows(intake, source, ReadOptions(columns=settings.columns or {})):
        if settings.clusters and (reason := incoming.rows.why_unavailable("features")):
            raise InputError(f"`--clusters` needs features: {reason}.")
        decided = rejector.decide_all(incoming.rows)
        traffic.tally.add(*decided)
        if settings.sample:
            traffic.accepted.add(incoming, decided, decided.accepted)
        if settings.clusters:
            traffic.rejected.add(incoming, decided, ~decided.accepted)
    return traffic


def _sample_sheet(accepted: Reservoir, source: str) -> pa.Table:
    if (table := accepted.table) is None:
        raise InputError(
            f"no row of {source} is accepted, so there is none to sample. Drop `--sample`."
        )
    return table.append_column(SAMPLE_COLUMN, arrow.from_numpy(np.full(len(table), accepted.total)))


def _reasons(drift: Drift, base: Baseline, names: Sequence[Value]) -> Iterator[str]:
    if drift.share_rose:
        yield (
            f"About {drift.values['unknown_share']:.0%} of the rows are unknown, against "
            f"{base.unknown_share:.0%} in calibration."
        )
    if drift.border_excess:
        yield (
            f"Rows crowd the threshold: about {drift.border_excess:.0%} of those near it or "
            f"below are more than were due."
        )
    if drift.classes:
        crowded = listing([names[position] for position, _, _ in drift.classes], 5)
        yield (
            f"Too many doubtful rows are accepted as {crowded}, as when a new class passes for a "
            f"known one."
        )


def monitor(
    rejector: RejectorLike,
    source: Run | TableLike,
    *,
    method: MethodLike = None,
    clusters: int | None = None,
    sample: int | None = None,
    fail_on_drift: bool = False,
    show: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> MonitorReport:
    """Needs no labels. `clusters` groups the rejected rows, and `sample` draws accepted ones."""
    settings = _MonitorSettings.of(locals(), "rejector", "source")
    loaded = as_rejector(rejector, method)
    if (baseline := loaded.baseline) is None or (promise := loaded.promise) is None:
        raise InputError(
            f"{rejector if is_path(rejector) else 'the rejector'} has no summary of its "
            "calibration rows to compare with. Refit it with `uosr fit`."
        )
    name = source.name if isinstance(source, Run) else str(source) if is_path(source) else "arrays"
    classes = loaded.scorer.intake.classes.names
    traffic = _scan(loaded, baseline, source, settings)
    drift = traffic.tally.drift(labelled=promise.risk is not None)
    reasons = list(_reasons(drift, baseline, classes))
    result = Monitored(
        source=name,
        method=loaded.method,
        rows=traffic.tally.rows,
        drift=bool(reasons),
        reasons=reasons,
        metrics=drift.values,
        intervals=drift.intervals,
        expected={
            "coverage": promise.coverage,
            "unknown_share": baseline.unknown_share,
            "risk": promise.risk,
        },
        assumptions=_ASSUMPTIONS,
        bands=traffic.tally.band_shares(),
    )
    verdict = Verdict("no drift", name, None, not reasons, " ".join(reasons) or "none was found")
    return MonitorReport(
        "monitor",
        signature(
            "monitor",
            [source if isinstance(source, Run) else name],
            settings,
            {"method": loaded.method},
        ),
        [result],
        gates=[verdict] if fail_on_drift else [],
        classes=[
            {"class": classes[c], "doubtful": count, "due": due} for c, count, due in drift.classes
        ],
        clusters=clusters_of(traffic.rejected, clusters, seed) if clusters else None,
        sample=_sample_sheet(traffic.accepted, name) if sample else None,
    )
