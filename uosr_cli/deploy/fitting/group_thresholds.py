"""One threshold for all rows, or one for each group that is large enough."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from uosr_cli.data.strata import row_numbers_by_value
from uosr_cli.deploy.aims import Aim
from uosr_cli.deploy.rule import POOL
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, Values, parse_value, value_order
from uosr_cli.lists import listing
from uosr_cli.metrics.thresholds import Operating, Sweep
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import for_figures, optional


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
    correct_rows: int | None = for_figures()
    is_sure: bool | None = for_figures()  # whether the aim's probability can be stated


class CalibrationScores(NamedTuple):
    """One method's scores of the rows that set the threshold."""

    uncertainty: Array
    kinds: Array
    unknown_share: float | None
    units: Array | None
    classes: Array | None
    sample_rows: float | None = None

    def sweep(self, among: Array | None = None) -> Sweep:
        if among is None or self.unknown_share or self.sample_rows:
            return Sweep(among=among, **self._asdict())
        units = None if self.units is None else self.units[among]
        return Sweep(self.uncertainty[among], self.kinds[among], self.unknown_share, units)

    def outcome(self, accepted: Array) -> Operating:
        """What any decisions achieve, with the rows weighted as the sweep weighs them."""
        return Sweep(1.0 - accepted, self.kinds, self.unknown_share).below(0)


def _stricter_aims(
    names: Collection[Value], group_risks: Mapping[Any, float], aim: Aim
) -> dict[Value, Aim]:
    aims = {}
    for text, risk in group_risks.items():
        wanted = parse_value(str(text))
        matches = (
            [wanted]
            if wanted in names
            else [n for n in names if str(n).casefold() == str(wanted).casefold()]
        )
        if len(matches) != 1:
            raise InputError(
                f"`--group-risk`: no calibration row is of '{text}' (they are of "
                f"{listing(list(names))})."
            )
        if not 0 < risk <= aim.target:
            raise InputError(
                f"`--group-risk` for '{text}' must be above 0 and at most `--max-risk`, not "
                f"{risk:g}."
            )
        aims[matches[0]] = replace(aim, target=risk)
    return aims


def _own_threshold(name: Value, sweep: Sweep, aim: Aim) -> GroupThreshold:
    point = aim.meet(sweep)
    return GroupThreshold(
        group=name,
        rows=sweep.rows,
        target=aim.target,
        threshold=point.threshold if point else None,
        coverage=point.coverage if point else 0.0,
        risk=point.risk if point else None,
        correct_rows=sweep.correct_rows,
        is_sure=point is None or aim.is_sure(sweep, point),
        remark=None if point else f"Every row is rejected. {aim.rows_needed(sweep)}".strip(),
    )


def group_thresholds(
    scores: CalibrationScores, values: Values, aim: Aim, group_risks: Mapping[Any, float]
) -> list[GroupThreshold]:
    """Groups are pooled by their sizes alone, and delta is shared among those that remain."""
    sizes = {name: len(rows) for name, rows in row_numbers_by_value(values).items()}
    aims = _stricter_aims(sizes, group_risks, aim)
    sweeps = {name: scores.sweep(values.among([name])) for name in aims}
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        if name not in aims and name is not None:
            sweep = scores.sweep(values.among([name]))
            if not aim.shared_among(len(aims) + 2).has_enough_rows(sweep):
                break
            aims[name], sweeps[name] = aim, sweep
    pooled = [name for name in sizes if name not in aims]
    promises = len(aims) + bool(pooled)
    thresholds = [
        _own_threshold(name, sweeps[name], aims[name].shared_among(promises))
        for name in sorted(aims, key=value_order)
    ]
    if pooled:
        sweep = scores.sweep(values.among(set(pooled)))
        pool = _own_threshold(POOL, sweep, aim.shared_among(promises))
        thresholds.append(replace(pool, pooled=pooled))
    return thresholds
