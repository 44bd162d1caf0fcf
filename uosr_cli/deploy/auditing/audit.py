"""What a rejector does on labelled rows, and whether its promise stands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import same_vectors
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.data.strata import strata
from uosr_cli.data.truth import about_unknown_rows
from uosr_cli.deploy.aims import Aim
from uosr_cli.deploy.auditing.decided import baseline_decisions, decided_rows, is_sample
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.rejector import Decided, Rejector, RejectorLike, as_rejector
from uosr_cli.errors import InputError, require_unknown_share
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Value
from uosr_cli.lists import unique
from uosr_cli.metrics.bounds import interval_estimates, point_estimates
from uosr_cli.metrics.decisions import decision_metrics, paired_change
from uosr_cli.metrics.names import DECISION_METRICS
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import INC, OOD, row_kinds
from uosr_cli.metrics.shares import ShareWeights, share_weights
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.gates import ALL_ROWS, Gate, Subject, check_gates, parse_gates
from uosr_cli.reports.report import Report, optional
from uosr_cli.reports.settings import Settings, signature, unsigned
from uosr_cli.scorers.choice import MethodLike


@dataclass(frozen=True, kw_only=True)
class _AuditSettings(Settings):
    method: MethodLike = unsigned(None)
    unknown_share: float | None = None
    by: str | None = None
    baseline: RejectorLike | TableLike = None
    require: tuple[str, ...] = unsigned(())
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        require_unknown_share(self.unknown_share)

    def gates(self) -> list[Gate]:
        """The groups only break the result down, so a gate that names none is for all the rows."""
        gates = parse_gates(self.require, DECISION_METRICS)
        return [gate._replace(scope=gate.scope or ALL_ROWS) for gate in gates]


@dataclass(frozen=True, kw_only=True)
class Audited:
    """All the rows, or one group of them. `promise` is "kept", "broken" or "unclear"."""

    source: str
    method: str
    group: Value = optional()
    counts: dict[str, int]
    accepted: dict[str, int]
    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    promise: str | None
    baseline: dict[str, Any] | None = optional()


@dataclass(frozen=True)
class AuditReport(Report[Audited]):
    aim: str | None = None
    target: float | None = None
    by: str | None = optional()
    failures: list[dict[str, Any]] = field(default_factory=list)


class _Judged(NamedTuple):
    """One rejector's decisions, beside what each row really is."""

    kinds: Array
    accepted: Array

    @classmethod
    def of(cls, rows: Split, decided: Decided) -> Self:
        return cls(row_kinds(rows.unknown, decided.positions == rows.labels), decided.accepted)

    def take(self, rows: Array) -> "_Judged":
        return _Judged(self.kinds[rows], self.accepted[rows])

    def errors(self) -> Array:
        return np.asarray(self.accepted & (self.kinds != INC))


def _compare_with_baseline(
    old: _Judged, new: _Judged, units: Array | None, weights: ShareWeights | None
) -> dict[str, Any]:
    before = decision_metrics(*old, units, weights)
    every = np.ones(len(old.kinds))
    per_row = (
        every if weights is None else np.where(old.kinds == OOD, weights.unknown, weights.known)
    )
    units = np.arange(len(every)) if units is None else units
    accepted = (old.accepted, new.accepted)
    changes = {
        "coverage": paired_change(accepted, (every, every), per_row, units),
        "risk": paired_change((old.errors(), new.errors()), accepted, per_row, units),
    }
    return {
        **{key: point_estimates(before)[key] for key in changes},
        **{f"{key}_change": change for key, change in point_estimates(changes).items()},
        **{f"{key}_change_interval": ends for key, ends in interval_estimates(changes).items()},
        "newly_accepted": int((new.accepted & ~old.accepted).sum()),
        "newly_rejected": int((old.accepted & ~new.accepted).sum()),
    }


def _share_weights(run: OpenRun, rows: Split, share: float | None) -> ShareWeights | None:
    if share is None:
        return None
    unknown = int(rows.unknown.sum())
    if is_sample(rows):
        raise InputError("a sample of accepted rows cannot be reweighted. Drop `--unknown-share`.")
    if share == 0 and unknown == len(rows):
        raise InputError(f"{run.name} has no known rows. Drop `--unknown-share 0`.")
    if share and unknown in (0, len(rows)):
        raise InputError(
            f"`--unknown-share` needs both known and unknown rows, and {run.name} has one kind. "
            "Add some, or drop it."
        )
    return share_weights(len(rows) - unknown, unknown, share)


class _Auditor:
    """Measures a rejector's decisions on any subset of the labelled rows."""

    def __init__(self, rejector: Rejector, run: OpenRun, settings: _AuditSettings) -> None:
        self.rows, self.decided = decided_rows(rejector, run)
        if reason := self.rows.why_unavailable("label"):
            raise InputError(f"{reason}. Without labels, use `uosr monitor`.")
        if not rejector.scorer.predicts:
            raise InputError(
                "the rejector was fitted with no predictions, so it has none to audit. Fit it "
                "with them."
            )
        self.rows.require_labels()
        self._rejector, self._source = rejector, run.name
        self._weights = _share_weights(run, self.rows, settings.unknown_share)
        self._counts = ~self.rows.unknown | (settings.unknown_share != 0)
        self.judged, self._baseline = _Judged.of(self.rows, self.decided), None
        if settings.baseline is not None:
            earlier = baseline_decisions(settings.baseline, self.rows, settings.method)
            self._baseline = _Judged.of(self.rows, earlier)

    def _result(self, numbers: Array, group: Value, aim: Aim | None) -> Audited:
        judged, units = self.judged.take(numbers), None
        if self.rows.dependent_units is not None:
            units = np.unique(self.rows.units[numbers], return_inverse=True)[1]
        estimates, change = decision_metrics(*judged, units, self._weights), None
        if is_sample(self.rows):  # it holds no rejected rows
            estimates |= dict.fromkeys(("coverage", "correct_kept", "accuracy", "unknown_share"))
        if self._baseline:
            change = _compare_with_baseline(
                self._baseline.take(numbers), judged, units, self._weights
            )
        return Audited(
            source=self._source,
            method=self._rejector.method,
            group=group,
            counts=count_kinds(judged.kinds),
            accepted=count_kinds(judged.kinds[judged.accepted]),
            metrics=point_estimates(estimates),
            intervals=interval_estimates(estimates),
            promise=aim.verdict(estimates) if aim else None,
            baseline=change,
        )

    def whole(self) -> Audited:
        promise = self._rejector.promise
        return self._result(
            np.flatnonzero(self._counts), None, promise.aim_for() if promise else None
        )

    def groups(self, by: str) -> list[Audited]:
        """The worst comes first."""
        promise = self._rejector.promise if by == self._rejector.rule.by else None
        results = [
            self._result(counted, name, promise.aim_for(name) if promise else None)
            for name, numbers in strata(by, self.rows, self.decided.positions).all_named().items()
            if len(counted := numbers[self._counts[numbers]])
        ]
        return sorted(
            results,
            key=lambda r: (-(r.metrics["risk"] or 0), r.metrics["coverage"] or 0, str(r.group)),
        )


def _subject(result: Audited) -> Subject:
    name = "all rows" if result.group is None else str(result.group)
    why_undefined = dict.fromkeys(result.metrics, "no row counts toward it")
    return Subject(name, result.method, result.method, result.group, result.metrics, why_undefined)


def _remarks(
    rejector: Rejector, rows: Split, decided: Decided, share: float | None
) -> Iterator[str]:
    promised = rejector.promise.unknown_share if rejector.promise else None
    if (
        promised is not None
        and abs((rows.unknown.mean() if share is None else share) - promised) > 0.05
    ):
        yield (
            f"the promise was for an unknown share of {promised:g}; --unknown-share {promised:g} "
            f"would judge it so."
        )
    if rejector.baseline is not None:
        seen = same_vectors(decided.uncertainty, rejector.baseline.uncertainty)
        if seen is not None and seen.mean() > 0.1:
            yield (
                f"{seen.sum():,} of these rows seem to have set the threshold, so they cannot "
                f"test it."
            )


def audit(
    rejector: RejectorLike,
    source: Run | TableLike,
    *,
    method: MethodLike = None,
    unknown_share: float | None = None,
    by: str | None = None,
    baseline: RejectorLike | TableLike = None,
    require: Sequence[str] = (),
    show: Sequence[str] = (),
) -> AuditReport:
    """The whole first, and then each group of `by`, worst first.

    `source` is labelled rows, or a labelled output of `apply` or of `monitor`'s sample.
    """
    settings = _AuditSettings.of(locals(), "rejector", "source")
    gates, loaded = settings.gates(), as_rejector(rejector, method)
    run = loaded.scorer.intake.open_run(source)
    auditor = _Auditor(loaded, run, settings)
    results = [auditor.whole(), *(auditor.groups(by) if by else ())]
    rows, decided = auditor.rows, auditor.decided
    remarks = () if is_sample(rows) else _remarks(loaded, rows, decided, unknown_share)
    return AuditReport(
        "audit",
        signature("audit", [as_run(source)], settings, {"method": loaded.method}),
        results,
        notes=unique(filter(None, [*run.notes, about_unknown_rows(rows), *remarks])),
        gates=check_gates(gates, list(map(_subject, results)), DECISION_METRICS),
        aim=loaded.promise.aim if loaded.promise else None,
        target=loaded.promise.target if loaded.promise else None,
        by=by,
        failures=worst_failures(
            rows, auditor.judged.errors(), decided.positions, decided.uncertainty, settings.show
        ),
    )
