"""What a rejector does on labelled rows, and whether its promise stands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.data.strata import strata
from uosr_cli.data.truth import BlankLabels, about_unknown_rows, require_blank_label_rule
from uosr_cli.deploy.auditing.decided import (
    baseline_decisions,
    decided_rows,
    kind_of,
    shortlist_outcomes,
)
from uosr_cli.deploy.auditing.judged import Judged, compare_with_baseline
from uosr_cli.deploy.auditing.report import Audited, AuditReport
from uosr_cli.deploy.auditing.verdicts import promise_verdicts
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.deploy.sheets import SheetKind
from uosr_cli.errors import InputError, require_unknown_share
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Value
from uosr_cli.lists import unique
from uosr_cli.metrics.bounds import Estimates, interval_estimates, point_estimates
from uosr_cli.metrics.decisions import decision_metrics, share_estimate
from uosr_cli.metrics.names import CHANGE_METRICS, DECISION_METRICS
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import OOD
from uosr_cli.metrics.shares import share_weights
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.gates import ALL_ROWS, Gate, Subject, check_gates, parse_gates
from uosr_cli.reports.report import Verdict
from uosr_cli.reports.settings import Settings, signature, unsigned
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.vocabulary import EVALUATED

_GATED_METRICS = DECISION_METRICS | CHANGE_METRICS


@dataclass(frozen=True, kw_only=True)
class _AuditSettings(Settings):
    method: MethodLike | None = unsigned(None)
    unknown_share: float | None = None
    by: str | None = None
    baseline: RejectorLike | TableLike | None = None
    blank_labels: BlankLabels | None = None
    require: tuple[str, ...] = unsigned(())
    fail_on: str | None = unsigned(None)
    allow_other_model: bool = unsigned(False)
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        require_unknown_share(self.unknown_share)
        require_blank_label_rule(self.blank_labels)
        if self.fail_on not in (None, "broken", "unclear"):
            raise InputError(f"`--fail-on` must be broken or unclear, not '{self.fail_on}'.")

    def gates(self) -> list[Gate]:
        """The groups only break the result down, so a gate that names none is for all the rows."""
        gates = parse_gates(self.require, _GATED_METRICS)
        if self.baseline is None and any(gate.metric in CHANGE_METRICS for gate in gates):
            raise InputError(
                "a gate on a change needs something to compare with. Add `--baseline`."
            )
        return [gate._replace(scope=gate.scope or ALL_ROWS) for gate in gates]


def _share_to_weigh_to(promise: Promise | None, rows: Split, asked: float | None) -> float | None:
    """By default that of the promise, unless the rows are known to be a sample of real traffic."""
    has_both_kinds = rows.unknown.any() and not rows.unknown.all()
    name = rows.slices[0].table.name
    if asked is None:
        if promise and has_both_kinds and not kind_of(rows):
            return promise.unknown_share or None
        return None
    if kind_of(rows) is SheetKind.accepted:
        raise InputError("a sample of accepted rows cannot be reweighted. Drop `--unknown-share`.")
    if asked == 0 and rows.unknown.all():
        raise InputError(f"{name} has no known rows. Drop `--unknown-share 0`.")
    if asked and not has_both_kinds:
        raise InputError(
            f"`--unknown-share` needs both known and unknown rows, and {name} has one kind. "
            "Add some, or drop it."
        )
    return asked


class _Auditor:
    """Measures a rejector's decisions on any subset of the labelled rows."""

    def __init__(self, rejector: Rejector, run: OpenRun, settings: _AuditSettings) -> None:
        if not rejector.scorer.predicts and run.rows(EVALUATED).verdicts is None:
            raise InputError(
                "the rejector was fitted with no predictions, so it has none to audit. Fit it "
                "with them."
            )
        self._rejector, self._run = rejector, run
        self.rows, self.decided = decided_rows(
            rejector, run, settings.blank_labels, settings.allow_other_model
        )
        self.rows.require_labels()
        self.share = _share_to_weigh_to(rejector.promise, self.rows, settings.unknown_share)
        self._weights = None
        if self.share is not None:
            unknown = int(self.rows.unknown.sum())
            self._weights = share_weights(len(self.rows) - unknown, unknown, self.share)
        self._is_counted = ~self.rows.unknown | (self.share != 0)
        self.judged = Judged.of(self.rows, self.decided)
        self._baseline = None
        if settings.baseline is not None:
            earlier = baseline_decisions(settings.baseline, self.rows, settings.method)
            self._baseline = Judged.of(self.rows, earlier)
        self._is_accepted_only = kind_of(self.rows) is SheetKind.accepted
        self._shortlists = shortlist_outcomes(rejector, self.rows, self.decided)
        self.verdicts = promise_verdicts(
            rejector, self.rows, self.decided, self.share, self._estimates
        )

    def _counted(self, numbers: Array) -> tuple[Array, Array | None]:
        """Those of the rows that count, and their units."""
        numbers = numbers[self._is_counted[numbers]]
        if self.rows.dependent_units is None:
            return numbers, None
        return numbers, np.unique(self.rows.units[numbers], return_inverse=True)[1]

    def _estimates(self, numbers: Array, level: float = LEVEL) -> Estimates:
        numbers, units = self._counted(numbers)
        estimates = decision_metrics(*self.judged.take(numbers), units, self._weights, level)
        if self._is_accepted_only:
            estimates |= dict.fromkeys(("coverage", "correct_kept", "accuracy", "unknown_share"))
        return estimates

    def _result(self, numbers: Array, group: Value, verdict: str | None) -> Audited:
        estimates = self._estimates(numbers)
        numbers, units = self._counted(numbers)
        judged = self.judged.take(numbers)
        sizes = {}
        if self._shortlists:
            holds, lengths = (column[numbers] for column in self._shortlists)
            listed = ~judged.accepted & (judged.kinds != OOD)
            estimates["shortlist_coverage"] = share_estimate(holds, listed, units)
            sizes = {"shortlist_size": float(lengths[listed].mean()) if listed.any() else None}
        change = None
        if self._baseline:
            change = compare_with_baseline(
                self._baseline.take(numbers), judged, units, self._weights
            )
        return Audited(
            source=self._run.name,
            method=self._rejector.method,
            group=group,
            counts=count_kinds(judged.kinds),
            accepted=count_kinds(judged.kinds[judged.accepted]),
            metrics=point_estimates(estimates) | sizes,
            intervals=interval_estimates(estimates) | dict.fromkeys(sizes),
            promise=verdict,
            baseline=change,
        )

    def whole(self) -> Audited:
        return self._result(np.arange(len(self.rows)), None, self.verdicts.whole)

    def groups(self, by: str) -> list[Audited]:
        """The worst comes first."""
        verdicts = self.verdicts.groups if by == self._rejector.rule.by else {}
        results = [
            self._result(numbers, name, verdicts.get(name))
            for name, numbers in strata(by, self.rows, self.decided.positions).all_named().items()
            if self._is_counted[numbers].any()
        ]
        return sorted(
            results,
            key=lambda r: (-(r.metrics["risk"] or 0), r.metrics["coverage"] or 0, str(r.group)),
        )

    def caveats(self) -> Iterator[str]:
        """What a reader must know of the mix of rows, and then of the verdict."""
        unknown, promise = self.rows.unknown, self._rejector.promise
        accepted, errors = self.judged.accepted, self.judged.errors()
        if self.share is not None and abs(self.share - unknown.mean()) > 0.01 and accepted.any():
            yield (
                f"the figures are for an unknown share of {self.share:.0%}. As the rows stand, "
                f"{unknown.mean():.0%} of them are unknown and the risk is "
                f"{errors[accepted].mean():.1%}."
            )
        elif promise and not promise.expects_unknown_rows() and self.share is None:
            of_known_rows = accepted & ~unknown
            if promise.aim_for().promises_risk and unknown.any() and of_known_rows.any():
                yield (
                    f"the promise was for known rows only, but {unknown.mean():.1%} of these rows "
                    "are unknown. On the known rows alone, the risk is "
                    f"{errors[of_known_rows].mean():.1%}."
                )
        yield from self.verdicts.caveats


def _subject(result: Audited) -> Subject:
    name = "all rows" if result.group is None else str(result.group)
    changes = {key: (result.baseline or {}).get(key) for key in CHANGE_METRICS}
    metrics = dict.fromkeys(DECISION_METRICS) | result.metrics | changes
    why_undefined = dict.fromkeys(metrics, "no row counts toward it")
    return Subject(name, result.method, result.method, result.group, metrics, why_undefined)


def _promise_gate(verdict: str | None, fail_on: str) -> Verdict:
    if verdict is None:
        raise InputError(
            "`--fail-on` needs a promise to test, and this rejector made none. Fit it with "
            "`--max-risk` or `--keep-correct`, or gate a figure with `--require`."
        )
    gate = "the promise is not broken" if fail_on == "broken" else "the promise is kept"
    return Verdict(gate, "all rows", None, verdict not in ("broken", fail_on), f"it is {verdict}")


def audit(
    rejector: RejectorLike,
    source: Run | TableLike,
    *,
    method: MethodLike | None = None,
    unknown_share: float | None = None,
    by: str | None = None,
    baseline: RejectorLike | TableLike | None = None,
    blank_labels: BlankLabels | None = None,
    require: Sequence[str] = (),
    fail_on: Literal["broken", "unclear"] | None = None,
    allow_other_model: bool = False,
    show: Sequence[str] = (),
) -> AuditReport:
    """Measure a rejector on labelled rows, and test whether it keeps its promise.

    Parameters
    ----------
    rejector : Rejector or path
        A rejector from `fit` or `update`.
    source : Run, path or table
        Labelled model outputs, a labelled output of `apply`, or a labelled sheet from `monitor`.
    method : method, optional
        Your own scorer's code, if the rejector was fitted with it.
    unknown_share : float, optional
        Reweight the rows so that this fraction is unknown. By default it is the share that the
        promise assumed, except for a sheet, which is a sample of real traffic.
    by : str, optional
        Also give a result for each value of this column, or of "prediction" or "label".
    baseline : Rejector, path or table, optional
        An earlier rejector, or the output of its `apply`, to compare with on the same rows.
    blank_labels : {"unknown", "skip"}, optional
        Whether a row with a blank label is of an unknown class, or is left out.
    require : sequence of str, optional
        Gates that decide `report.passed`, such as "risk<=0.05".
    fail_on : {"broken", "unclear"}, optional
        Add a gate that fails if the promise is broken, or with "unclear" unless it is kept.
    allow_other_model : bool, default False
        Go on even if the rows seem to come from another model than the rejector's.
    show : sequence of str, optional
        Columns of the input to show beside the most confident errors.

    Returns
    -------
    AuditReport
        Its first result is for all the rows. The groups follow, with the highest risk first.

    Raises
    ------
    InputError
        If the rows have no labels, do not suit the rejector, or hold another rejector's decisions.

    Examples
    --------
    A promise for known classes does not survive unknown ones.

    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> (result,) = uosr.audit(rejector, "sample_data").results
    >>> round(result.metrics["risk"], 2), result.promise
    (0.4, 'broken')
    """
    settings = _AuditSettings.of(locals(), "rejector", "source")
    gates = settings.gates()
    loaded = as_rejector(rejector, method)
    run = loaded.scorer.intake.open_run(source)
    auditor = _Auditor(loaded, run, settings)
    results = [auditor.whole(), *(auditor.groups(by) if by else ())]
    rows, decided = auditor.rows, auditor.decided
    for caveat in auditor.caveats():
        run.caveat(caveat)
    verdicts = check_gates(gates, list(map(_subject, results)), _GATED_METRICS)
    if fail_on:
        verdicts.append(_promise_gate(results[0].promise, fail_on))
    return AuditReport(
        "audit",
        signature("audit", [as_run(source)], settings, {"method": loaded.method}),
        results,
        notes=unique(filter(None, [*run.notes, about_unknown_rows(rows)])),
        gates=verdicts,
        caveats=run.caveats,
        aim=loaded.promise.aim if loaded.promise else None,
        target=loaded.promise.target if loaded.promise else None,
        by=by,
        failures=worst_failures(
            rows, auditor.judged.errors(), decided.positions, decided.uncertainty, settings.show
        ),
    )
