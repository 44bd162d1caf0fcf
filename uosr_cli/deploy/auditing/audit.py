"""What a rejector does on labelled rows, and whether its promise stands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uosr_cli.data.overlap import same_vectors
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.data.truth import about_unknown_rows, group_values, require_few_groups
from uosr_cli.deploy.auditing.decided import (
    SAMPLE_COLUMN,
    Decided,
    baseline_decisions,
    decided_rows,
)
from uosr_cli.deploy.failures import worst_failures
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.errors import InputError, require_unknown_share
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Value
from uosr_cli.lists import as_list, unique
from uosr_cli.metrics.decisions import Estimates, decision_metrics, paired_change
from uosr_cli.metrics.names import DECISION_METRICS
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import INC, OOD, row_kinds
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.reports.gates import Gate, parse_gates
from uosr_cli.reports.report import Report, Verdict, optional, signature
from uosr_cli.scorers.choice import MethodLike

EVERY_GROUP = ("each", "*")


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


def _promise(found: Estimates, aim: str | None, target: float | None) -> str | None:
    key = {"max-risk": "risk", "keep-correct": "correct_kept"}.get(aim or "")
    if key is None or target is None:
        return None
    if (each := found[key]) is None:
        return "unclear"
    low, high = each[1]
    kept, broken = (
        (high <= target, low > target) if key == "risk" else (low >= target, high < target)
    )
    return "kept" if kept else "broken" if broken else "unclear"


def _beside(
    kinds: Sequence[Array],
    accepted: Sequence[Array],
    groups: Array | None,
    known_weight: float | None,
) -> dict[str, Any]:
    """The baseline comes first in each pair."""
    found = decision_metrics(kinds[0], accepted[0], groups, known_weight)
    weights = np.where(kinds[0] == OOD, 1.0, known_weight or 1.0)
    units = np.arange(len(weights)) if groups is None else groups
    errors = [each & (kind != INC) for each, kind in zip(accepted, kinds)]
    changes = {
        "coverage": paired_change(accepted, [np.ones(len(weights))] * 2, weights, units),
        "risk": paired_change(errors, accepted, weights, units),
    }
    return {
        **{key: (each[0] if (each := found[key]) else None) for key in changes},
        **{f"{key}_change": each[0] if each else None for key, each in changes.items()},
        **{f"{key}_change_interval": each[1] if each else None for key, each in changes.items()},
        "newly_accepted": int((accepted[1] & ~accepted[0]).sum()),
        "newly_rejected": int((accepted[0] & ~accepted[1]).sum()),
    }


def _verdicts(gates: Sequence[Gate], results: Sequence[Audited]) -> Iterator[Verdict]:
    whole, *groups = results
    for gate in gates:
        chosen = (
            [whole]
            if gate.method is None
            else [r for r in groups if gate.method in (*EVERY_GROUP, str(r.group))]
        )
        if gate.method in EVERY_GROUP:  # a group with no accepted row has no risk to bound
            chosen = [r for r in chosen if r.metrics[gate.metric] is not None] or chosen[:1]
        if not chosen:
            raise InputError(
                f"the gate '{gate.text}' matches no group. Add --by, and write each.{gate.metric} "
                "for every group, or a group's name for one."
            )
        metric, why = DECISION_METRICS[gate.metric], "no row counts toward it"
        found = [
            gate.verdict(
                "all rows" if r is whole else str(r.group), r.metrics[gate.metric], metric, why
            )
            for r in chosen
        ]
        failed = [verdict for verdict in found if not verdict.passed]
        yield from failed or [
            found[0]
            if len(found) == 1
            else Verdict(gate.text, f"all {len(found)} groups", None, True, "it holds")
        ]


def _known_weight(unknown: Array, share: float | None, name: str) -> float | None:
    if not share:
        return None
    if unknown.all() or not unknown.any():
        raise InputError(
            f"--unknown-share needs both known and unknown rows, and {name} has one kind. "
            f"Add some, or drop it."
        )
    return (1 - share) / share * float(unknown.sum() / (~unknown).sum())


def _remarks(
    rejector: Rejector, rows: Split, decided: Decided, share: float | None
) -> Iterator[str]:
    promised = rejector.calibration.get("unknown_share")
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
    require_unknown_share(unknown_share)
    gates, loaded, run = (
        parse_gates(require, DECISION_METRICS),
        as_rejector(rejector, method),
        as_run(source),
    )
    rows, decided = decided_rows(loaded, run)
    if reason := rows.why_unavailable("label"):
        raise InputError(f"{reason}. Without labels, use `uosr monitor`.")
    if not loaded.scorer.predicts:
        raise InputError(
            "the rejector was fitted with no predictions, so it has none to audit. Fit it "
            "with them."
        )
    rows.require_labels()
    is_sample = bool(rows.slices[0].table.columns.find(SAMPLE_COLUMN))
    if is_sample and unknown_share is not None:
        raise InputError("a sample of accepted rows cannot be reweighted. Drop --unknown-share.")
    kinds = row_kinds(rows.unknown, decided.positions == rows.labels)
    weight, saved = _known_weight(rows.unknown, unknown_share, run.name), loaded.calibration
    earlier = None if baseline is None else baseline_decisions(baseline, rows, method)
    earlier_kinds = earlier and row_kinds(rows.unknown, earlier.positions == rows.labels)
    counted = np.flatnonzero(~rows.unknown if unknown_share == 0 else np.ones(len(rows), bool))

    def result(numbers: Array, group: Value, target: float | None) -> Audited:
        own, accepted = kinds[numbers], decided.accepted[numbers]
        groups = (
            None if rows.groups is None else np.unique(rows.groups[numbers], return_inverse=True)[1]
        )
        found = decision_metrics(own, accepted, groups, weight)
        if is_sample:  # it holds no rejected rows
            found |= dict.fromkeys(("coverage", "correct_kept", "accuracy", "unknown_share"))
        pairs = earlier and ([earlier_kinds[numbers], own], [earlier.accepted[numbers], accepted])  # type: ignore[index]
        return Audited(
            source=run.name,
            method=loaded.method,
            group=group,
            counts=count_kinds(own),
            accepted=count_kinds(own[accepted]),
            metrics={key: each[0] if each else None for key, each in found.items()},
            intervals={key: each[1] if each else None for key, each in found.items()},
            promise=_promise(found, saved.get("aim"), target),
            baseline=_beside(*pairs, groups, weight) if pairs else None,
        )

    if not len(counted):
        raise InputError(f"{run.name} has no known rows. Drop --unknown-share 0.")
    results = [result(counted, None, saved.get("target"))]
    if by:
        values = group_values(by, rows, decided.positions).take(counted)
        targets = dict(saved.get("group_targets", ())) if by == loaded.rule.by else {}
        require_few_groups(len(parted := members(values.codes)))
        named = ((values.at(each[0]), counted[each]) for each in parted)
        groups = [
            result(numbers, "(blank)" if name is None else name, targets.get(name))
            for name, numbers in named
        ]
        results += sorted(
            groups,
            key=lambda r: (-(r.metrics["risk"] or 0), r.metrics["coverage"] or 0, str(r.group)),
        )
    failed = decided.accepted & (kinds != INC)
    notes = [
        *run.notes,
        about_unknown_rows(rows),
        *(() if is_sample else _remarks(loaded, rows, decided, unknown_share)),
    ]
    return AuditReport(
        "audit",
        signature(
            "audit",
            [run.name],
            method=loaded.method,
            unknown_share=unknown_share,
            by=by,
            **run.settings,
        ),
        results,
        notes=unique(filter(None, notes)),
        gates=list(_verdicts(gates, results)),
        aim=saved.get("aim"),
        target=saved.get("target"),
        by=by,
        failures=worst_failures(
            rows, failed, decided.positions, decided.uncertainty, as_list(show)
        ),
    )
