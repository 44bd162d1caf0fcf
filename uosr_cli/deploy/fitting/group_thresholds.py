"""One threshold for all rows, or one for each group that is large enough."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.truth import require_few_groups
from uosr_cli.deploy.fitting.aims import Aim
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, Values, parse_value, value_order
from uosr_cli.lists import listing
from uosr_cli.metrics.thresholds import Operating, Sweep
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import optional

POOL = "(pooled)"


@dataclass(frozen=True, kw_only=True)
class GroupThreshold:
    """A threshold of None accepts no row. `pooled` lists the groups that share it."""

    group: Value
    rows: int
    target: float
    threshold: float | None
    coverage: float
    risk: float | None
    pooled: list[Value] | None = optional()
    remark: str | None = optional()


class ThresholdScores(NamedTuple):
    """One method's scores of the rows that set the threshold."""

    uncertainty: Array
    kinds: Array
    unknown_share: float | None
    groups: Array | None
    classes: Array | None

    def sweep(self, among: Array | None = None) -> Sweep:
        if among is None or self.unknown_share:
            return Sweep(*self, among)
        groups = None if self.groups is None else self.groups[among]
        return Sweep(self.uncertainty[among], self.kinds[among], self.unknown_share, groups)

    def outcome(self, accepted: Array, threshold: float) -> Operating:
        """Of any decisions, weighted as the sweep weighs the rows."""
        as_scores = self._replace(uncertainty=1.0 - accepted, groups=None, classes=None)
        return as_scores.sweep().below(0)._replace(threshold=threshold)


def _stricter(values: Values, group_risks: Mapping[Any, float], aim: Aim) -> dict[Value, Aim]:
    names, found = {str(name).casefold(): name for name in values.present()}, {}
    for text, risk in group_risks.items():
        if (key := str(parse_value(str(text))).casefold()) not in names:
            raise InputError(
                f"--group-risk: no calibration row is of '{text}' (they are of "
                f"{listing(list(names.values()))})."
            )
        if not 0 < risk <= aim.target:
            raise InputError(
                f"--group-risk for '{text}' must be above 0 and at most --max-risk, not {risk:g}."
            )
        found[names[key]] = aim._replace(target=risk)
    return found


def _own_threshold(name: Value, sweep: Sweep, aim: Aim) -> GroupThreshold:
    point, remark = aim.meet(sweep), None
    if point is None:
        remark = "Every row is rejected. " + aim.rows_needed(sweep) * (aim.name != "error-cost")
    return GroupThreshold(
        group=name,
        rows=sweep.rows,
        target=aim.target,
        threshold=point.threshold if point else None,
        coverage=point.coverage if point else 0.0,
        risk=point.risk if point else None,
        remark=remark and remark.strip(),
    )


def group_thresholds(
    scores: ThresholdScores, values: Values, aim: Aim, group_risks: Mapping[Any, float]
) -> list[GroupThreshold]:
    """Groups are pooled by their sizes alone, and delta is shared among those that remain."""
    sizes = np.bincount(values.codes, minlength=len(values.distinct))
    require_few_groups(int(np.count_nonzero(sizes)))
    aims = _stricter(values, group_risks, aim)
    sweeps = {name: scores.sweep(values.among([name])) for name in aims}
    for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        if (name := values.distinct[code]) not in aims and name is not None:
            sweep = scores.sweep(values.codes == code)
            if not aim.shared_among(len(aims) + 2).has_room(sweep):
                break
            aims[name], sweeps[name] = aim, sweep
    pooled = sorted((name for name in values.present() if name not in aims), key=value_order)
    count = len(aims) + bool(pooled)
    found = [
        _own_threshold(name, sweeps[name], aims[name].shared_among(count))
        for name in sorted(aims, key=value_order)
    ]
    if pooled:
        pool = _own_threshold(
            POOL, scores.sweep(values.among(set(pooled))), aim.shared_among(count)
        )
        found.append(replace(pool, pooled=pooled))
    return found
