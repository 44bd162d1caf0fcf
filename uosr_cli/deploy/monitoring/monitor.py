"""Whether unlabelled rows still look like those that set a rejector's threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.deploy.monitoring.report import Monitored, MonitorReport, drift_reasons
from uosr_cli.deploy.monitoring.traffic import MonitorSettings, Traffic
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.values import Value
from uosr_cli.lists import counted, listing
from uosr_cli.metrics.bounds import effective_sample_size, interval_estimates, point_estimates
from uosr_cli.metrics.drift import Drift, DriftCheck
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.metrics.traffic import Baseline
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Verdict
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.choice import MethodLike

_FEW_ROWS = 200  # with fewer, only a gross change can be told from chance


class _Watcher:
    """Compares any rows of the traffic with the calibration rows."""

    def __init__(
        self,
        rejector: Rejector,
        promise: Promise,
        baseline: Baseline,
        traffic: Traffic,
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
        # After `update`, the baseline allows for the highest share that the sample left open.
        self._expected_share = baseline.unknown_share
        if promise.sample_rows and promise.unknown_share is not None:
            self._expected_share = promise.unknown_share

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


def monitor(
    rejector: RejectorLike,
    source: Run | TableLike,
    *,
    method: MethodLike | None = None,
    by: str | None = None,
    window: int | None = None,
    clusters: int | None = None,
    sample: int | None = None,
    sample_from: Literal["all", "accepted"] = "all",
    rejected: bool = False,
    fail_on_drift: bool = False,
    allow_other_model: bool = False,
    show: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> MonitorReport:
    """Check whether unlabelled rows still look like those that set a rejector's threshold.

    It raises an alarm if the scores or the mix of predicted classes have moved, and estimates the
    share of unknown rows and the risk. It can also draw rows for people to label.

    Parameters
    ----------
    rejector : Rejector or path
        A rejector from `fit` or `update`.
    source : Run, path or table
        The new rows, with the columns that the rejector needs. They need no labels.
    method : method, optional
        Your own scorer's code, if the rejector was fitted with it.
    by : str, optional
        A column of periods, such as the day. Each period gets a result of its own.
    window : int, optional
        Give a result for each run of this many rows, in place of `by`.
    clusters : int, optional
        Group the rejected rows into this many clusters, which may be new classes.
    sample : int, optional
        Draw this many random rows as a sheet to label, for `audit` and `update`.
    sample_from : {"all", "accepted"}, default "all"
        The rows to draw from. Only a sample of all the rows can set a new threshold.
    rejected : bool, default False
        Also make a sheet of every rejected row.
    fail_on_drift : bool, default False
        Let an alarm make `report.passed` false.
    allow_other_model : bool, default False
        Go on even if the rows seem to come from another model than the rejector's.
    show : sequence of str, optional
        Columns of the input to carry into the sheets and clusters, such as a text to read.
    columns : mapping of str to str, optional
        The column that has each role, as in {"logits": "scores"}, if not the same as in `fit`.
    seed : int, default 0
        The seed of the sample and of the clusters.

    Returns
    -------
    MonitorReport
        Its first result is for all the rows, and any others are for the periods.

    Raises
    ------
    InputError
        If the rows do not suit the rejector, or it has no summary of its calibration rows.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector = uosr.fit("sample_data", "msp", keep_correct=0.9).rejector
    >>> uosr.monitor(rejector, "sample_data/test.parquet").results[0].drift
    False
    >>> uosr.monitor(rejector, "sample_data/ood_letters.parquet").results[0].drift
    True
    """
    settings = MonitorSettings.of(locals(), "rejector", "source")
    loaded = as_rejector(rejector, method)
    if (baseline := loaded.baseline) is None or (promise := loaded.promise) is None:
        raise InputError(
            f"{rejector if is_path(rejector) else 'the rejector'} has no summary of its "
            "calibration rows to compare with. Refit it with `uosr fit`."
        )
    name = source.name if isinstance(source, Run) else str(source) if is_path(source) else "arrays"
    traffic = Traffic(loaded, source, settings)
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
        clusters=traffic.clusters(),
        sample=traffic.sample_sheet() if sample else None,
        rejected=traffic.rejected_sheet() if rejected else None,
    )
