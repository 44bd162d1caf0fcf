"""Whether unlabelled rows still look like those that set a rejector's threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.run import Run
from uosr_cli.deploy.applying.incoming import incoming_rows
from uosr_cli.deploy.auditing.decided import SAMPLE_COLUMN
from uosr_cli.deploy.monitoring.clusters import Cluster, clusters_of
from uosr_cli.deploy.monitoring.reservoir import Reservoir
from uosr_cli.deploy.rejector import RejectorLike, as_rejector
from uosr_cli.errors import InputError, require_within
from uosr_cli.io import arrow
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.values import Value
from uosr_cli.lists import as_list, listing
from uosr_cli.metrics.drift import Baseline, Drift, Tally
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, Verdict, for_figures, optional, signature
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.scorer import Answers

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
    require_within("clusters", clusters, 1, _MOST_CLUSTERS)
    require_within("sample", sample, 1, _MOST_SAMPLED)
    loaded, show = as_rejector(rejector, method), as_list(show)
    if (base := loaded.baseline) is None:
        raise InputError(
            f"{rejector if is_path(rejector) else 'the rejector'} has no summary of its "
            f"calibration "
            "rows to compare with. Refit it with `uosr fit`."
        )
    names = loaded.scorer.intake.classes.names
    tally = Tally(base, len(names))
    drawn, rejected = Reservoir(sample or 0, [seed, 0]), Reservoir(_CLUSTERED_ROWS, [seed, 1])
    for incoming in incoming_rows(loaded.scorer.intake, source, columns):
        if clusters and (reason := incoming.rows.why_unavailable("features")):
            raise InputError(f"--clusters needs features: {reason}.")
        held = []
        for answers, accept in loaded.decide_rows(incoming.rows):
            tally.add(answers.uncertainty, answers.positions, accept)
            held += [(*answers[:2], accept)] * bool(sample or clusters)
        if held:
            uncertainty, positions, accept = map(np.concatenate, zip(*held))
            for reservoir, among, wanted in (
                (drawn, accept, sample),
                (rejected, ~accept, clusters),
            ):
                if wanted:
                    reservoir.add(
                        incoming,
                        among,
                        Answers(uncertainty, positions),
                        accept,
                        show,
                        reservoir is rejected,
                    )
    saved = loaded.calibration
    drift = tally.drift(labelled=saved.get("risk") is not None)
    reasons, name = list(_reasons(drift, base, names)), str(source) if is_path(source) else "arrays"
    result = Monitored(
        source=name,
        method=loaded.method,
        rows=tally.rows,
        drift=bool(reasons),
        reasons=reasons,
        metrics=drift.values,
        intervals=drift.intervals,
        expected={
            "coverage": saved.get("coverage"),
            "unknown_share": base.unknown_share,
            "risk": saved.get("risk"),
        },
        assumptions=_ASSUMPTIONS,
        bands=tally.band_shares(),
    )
    if sample and drawn.table is None:
        raise InputError(
            f"no row of {name} is accepted, so there is none to sample. Drop --sample."
        )
    found, table = None, drawn.table
    if clusters and rejected.table is not None and rejected.features is not None:
        found = clusters_of(rejected.table, rejected.features, clusters, rejected.total, seed)
    if table is not None:
        table = table.append_column(
            SAMPLE_COLUMN, arrow.from_numpy(np.full(len(table), drawn.total))
        )
    verdict = Verdict("no drift", name, None, not reasons, " ".join(reasons) or "none was found")
    return MonitorReport(
        "monitor",
        signature("monitor", [name], method=loaded.method, seed=seed),
        [result],
        gates=[verdict] * fail_on_drift,
        classes=[
            {"class": names[c], "doubtful": count, "due": due} for c, count, due in drift.classes
        ],
        clusters=found,
        sample=table,
    )
