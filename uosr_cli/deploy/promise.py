"""What `fit` promised of a rejector. The rejector's file keeps this record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from uosr_cli.deploy.aims import AIMS, Aim
from uosr_cli.io.values import Value
from uosr_cli.reports.report import for_figures, optional

Unknowns: TypeAlias = Literal["new", "listed"]


@dataclass(frozen=True, kw_only=True)
class Promise:
    """`coverage`, `risk` and `correct_kept` are what the calibration rows lead one to expect.

    The fields with defaults are those that the files of earlier releases may lack.
    """

    method: str
    spec: str
    uses: list[str] = field(default_factory=list)
    aim: str
    target: float
    delta: float | None
    unknown_share: float | None
    unknowns: Unknowns | None = None  # which unknown classes the figures are for
    unknown_classes: int | None = None
    groups: int | None = None  # the number of units, if rows are not independent
    counts: dict[str, int] | None
    by: str | None = None
    threshold: float | None  # with `by`, that of the pooled groups
    coverage: float | None
    risk: float | None
    risk_new: float | None = None
    risk_listed: float | None = None
    correct_kept: float | None
    cost: float | None = optional()
    bound: str | None = None  # "exact" or "approximate"
    guarantee: str
    # Pairs of a group that has a threshold of its own, and the target that it was given.
    group_targets: Sequence[tuple[Value, float]] | None = for_figures()

    def aim_for(self, group: Value = None) -> Aim | None:
        """The aim for all the rows, or for a group. None for a group that has none of its own."""
        target = self.target if group is None else dict(self.group_targets or ()).get(group)
        return None if target is None else AIMS[self.aim](target)

    def description(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Promise)}
