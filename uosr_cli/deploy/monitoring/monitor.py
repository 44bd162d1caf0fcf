"""Whether unlabelled rows still look like those that set a rejector's threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.options import ReadOptions
from uosr_cli.data.run import Run
from uosr_cli.data.strata import (
    BLANK,
    BY_LABEL,
    BY_PREDICTION,
    MAX_STRATA,
    row_numbers_by_value,
    stratum_values,
)
from uosr_cli.deploy.applying.incoming import Incoming, incoming_rows
from uosr_cli.deploy.monitoring.clusters import clusters_of
from uosr_cli.deploy.monitoring.report import Monitored, MonitorReport, drift_reasons
from uosr_cli.deploy.monitoring.reservoir import Reservoir
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.errors import InputError, require_within
from uosr_cli.io import arrow, values
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.targets import SAMPLE_COLUMN
from uosr_cli.io.values import Value, Values
from uosr_cli.lists import counted, listing
from uosr_cli.metrics.bounds import effective_sample_size, interval_estimates, point_estimates
from uosr_cli.metrics.drift import Drift, DriftCheck
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.metrics.traffic import Baseline, Decided
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.reports.report import Verdict
from uosr_cli.reports.settings import Settings, always_signed, signature, unsigned
from uosr_cli.scorers.choice import MethodLike

_CLUSTERED_ROWS = 10_000
_MOST_CLUSTERS, _MOST_SAMPLED = 1000, 1_000_000
_FEW_ROWS = 200  # with fewer, only a gross change can be told from chance


@dataclass(frozen=True, kw_only=True)
class _MonitorSettings(Settings):
    seed: int = always_signed(0)
    method: MethodLike = unsigned(None)
    by: str | None = None
    window: int | None = None
    clusters: int | None = None
    sample: int | None = None
    columns: Mapping[str, str] | None = None
    fail_on_drift: bool = unsigned(False)
    allow_other_model: bool = unsigned(False)
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        require_within("window", self.window, 1)
        require_within("clusters", self.clusters, 1, _MOST_CLUSTERS)
        require_within("sample", self.sample, 1, _MOST_SAMPLED)
        if self.by and self.window:
            raise InputError("`--by` and `--window` both divide the rows into periods. Give one.")
        if self.by in (BY_PREDICTION, BY_LABEL):
            raise InputError(
                f"`--by` takes a column of periods here, such as the day. Rows of one {self.by} "
                "are not meant to look like all the calibration rows."
            )


class _Traffic:
    """What is kept of the rows as they stream past: a few numbers for each, and two samples."""

    def __init__(
        self, rejector: Rejector, source: Run | TableLike, settings: _MonitorSettings
    ) -> None:
        seed, self._settings = settings.seed, settings
        self.accepted = Reservoir(settings.sample or 0, [seed, 0], settings.show)
        self.rejected = Reservoir(_CLUSTERED_ROWS, [seed, 1], settings.show, with_features=True)
        self.other_model: str | None = None
        self._periods: list[Values] = []
        self._units: list[Array] = []
        self._group_names: list[pa.Array | None] = []
        reading = ReadOptions(columns=settings.columns or {})
        shards = incoming_rows(rejector.scorer.intake, source, reading)
        unpadded = (incoming.without_padding() for incoming in shards)
        decided = [self._add(rejector, incoming) for incoming in unpadded if len(incoming.rows)]
        if not decided:
            raise InputError("every label marks padding. Ignore them with `--column label=`")
        self.decided = Decided.joined(decided)

    def _add(self, rejector: Rejector, incoming: Incoming) -> Decided:
        rows, settings = incoming.rows, self._settings
        if settings.clusters and (reason := rows.why_unavailable("features")):
            raise InputError(f"`--clusters` needs features: {reason}.")
        self.other_model = self.other_model or rejector.other_model(
            rows, settings.allow_other_model
        )
        if settings.by:
            self._periods.append(stratum_values(settings.by, rows, None, strict=True))
        self._group_names.append(rows.group_names())
        self._units.append(rows.units)
        decided = rejector.decide_all(rows)
        if settings.sample:
            self.accepted.add(rejector, incoming, decided, decided.accepted)
        if settings.clusters:
            self.rejected.add(rejector, incoming, decided, ~decided.accepted)
        return decided

    def has_group_column(self) -> bool:
        return all(names is not None for names in self._group_names)

    def units(self) -> Array:
        """The unit of each row. A subject may have rows in several files."""
        if self.has_group_column():
            return arrow.codes_of(arrow.joined_ids(self._group_names))
        starts = np.cumsum([0, *map(len, self._units)])
        return np.concatenate([units + start for units, start in zip(self._units, starts)])

    def periods(self) -> dict[Value, Array | slice]:
        if self._periods:
            numbers = row_numbers_by_value(values.joined(self._periods))
            return {BLANK if name is None else name: rows for name, rows in numbers.items()}
        if (window := self._settings.window) is None:
            return {}
        count = len(self.decided.accepted)
        if count > window * MAX_STRATA:
            raise InputError(
                f"`--window {window}` makes more than {MAX_STRATA:,} periods. Raise it."
            )
        return {f"rows {span.start} to {span.stop - 1}": span for span in blocks(count, window)}


class _Watcher:
    """Compares any rows of the traffic with the calibration rows."""

    def __init__(
        self,
        rejector: Rejector,
        promise: Promise,
        baseline: Baseline,
        traffic: _Traffic,
        source: str,
    ) -> None:
        self._rejector, self._promise, self._traffic, self._source = (
            rejector,
            promise,
            traffic,
            source,
        )
        self._classes, self._units = rejector.scorer.intake.classes.names, traffic.units()
        self._check = DriftCheck(baseline, len(self._classes), promise.independence())
        self._expected_share = baseline.unknown_share

    def _result(self, period: Value, rows: Array | slice, level: float) -> tuple[Monitored, Drift]:
        decided, promise, units = self._traffic.decided.take(rows), self._promise, self._units[rows]
        independence = effective_sample_size(np.bincount(units - units.min())) / len(units)
        drift = self._check.check(decided, independence, level)
        reasons = list(drift_reasons(drift, self._expected_share, self._classes))
        estimates = dict(drift.estimates)
        if promise.risk is None or self._traffic.other_model:
            estimates["risk"] = None
        result = Monitored(
            source=self._source,
            method=self._rejector.method,
            group=period,
            rows=len(units),
            drift=bool(reasons),
            reasons=reasons,
            metrics=point_estimates(estimates),
            intervals=interval_estimates(estimates),
            expected={
                "coverage": promise.coverage,
                "unknown_share": self._expected_share,
                "risk": promise.risk,
            },
            bands=self._check.bands.shares(decided) if period is None else None,
        )
        return result, drift

    def results(self) -> tuple[list[Monitored], list[dict[str, Any]]]:
        """All the rows first, and then each period; and the classes that are crowded."""
        periods = self._traffic.periods()
        level = LEVEL / (1 + len(periods))  # so that a false alarm anywhere is still that rare
        whole, drift = self._result(None, slice(None), level)
        by_period = [self._result(name, rows, level)[0] for name, rows in periods.items()]
        reasons = list(whole.reasons)
        if mismatch := self._traffic.other_model:
            reasons.insert(0, mismatch[0].upper() + mismatch[1:])
        if drifted := [result.group for result in by_period if result.drift]:
            reasons.append(
                f"There is drift in {len(drifted):,} of the {len(periods):,} periods: "
                f"{listing(drifted, 5)}."
            )
        crowded = [
            {"class": self._classes[c.position], "doubtful": c.doubtful, "due": c.expected}
            for c in drift.crowded_classes
        ]
        return [replace(whole, drift=bool(reasons), reasons=reasons), *by_period], crowded

    def caveats(self, whole: Monitored) -> Iterator[str]:
        if (
            whole.metrics["risk"] is None
            and whole.drift
            and self._promise.risk is not None
            and whole.metrics["coverage"]
        ):
            yield (
                "the risk is not estimated, because known rows no longer behave as in "
                "calibration. Audit a labelled sample."
            )
        if whole.rows < _FEW_ROWS:
            yield (
                f"with only {counted(whole.rows, 'row')}, only a very large change can be told "
                "from chance."
            )
        unit = self._rejector.scorer.intake.reading.expected_columns.get("group")
        if unit and not self._traffic.has_group_column():
            yield (
                f"rows of one '{unit}' are not independent, and these rows lack that column, so "
                "an alarm may be false."
            )


def _sample_sheet(accepted: Reservoir, source: str) -> pa.Table:
    if (table := accepted.table) is None:
        raise InputError(
            f"no row of {source} is accepted, so there is none to sample. Drop `--sample`."
        )
    return table.append_column(SAMPLE_COLUMN, arrow.from_numpy(np.full(len(table), accepted.total)))


def monitor(
    rejector: RejectorLike,
    source: Run | TableLike,
    *,
    method: MethodLike = None,
    by: str | None = None,
    window: int | None = None,
    clusters: int | None = None,
    sample: int | None = None,
    fail_on_drift: bool = False,
    allow_other_model: bool = False,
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
    traffic = _Traffic(loaded, source, settings)
    watcher = _Watcher(loaded, promise, baseline, traffic, name)
    results, crowded = watcher.results()
    whole, caveats = results[0], list(watcher.caveats(results[0]))
    verdict = Verdict(
        "no drift", name, None, not whole.drift, " ".join(whole.reasons) or "none was found"
    )
    return MonitorReport(
        "monitor",
        signature(
            "monitor",
            [source if isinstance(source, Run) else name],
            settings,
            {"method": loaded.method},
        ),
        results,
        notes=caveats,
        gates=[verdict] if fail_on_drift else [],
        caveats=caveats,
        classes=crowded,
        clusters=clusters_of(traffic.rejected, clusters, seed) if clusters else None,
        sample=_sample_sheet(traffic.accepted, name) if sample else None,
    )
