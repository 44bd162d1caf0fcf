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
    bound: str | None = None  # "exact", "approximate", or "estimate" if it has no probability
    sample_rows: int | None = optional()  # after `update`, the labelled rows that set the mix
    shortlist: float | None = optional()  # how often a shortlist holds the true class
    shortlist_size: float | None = optional()  # the mean to expect
    bank: float | None = optional()  # the size that the bank was shrunk to
    guarantee: str
    asked_delta: float | None = for_figures()  # even where no probability could be given
    # Pairs of a group that has a threshold of its own, and the target that it was given.
    group_targets: Sequence[tuple[Value, float]] | None = for_figures()
    # The same for the number of correct calibration rows, and for the pool too.
    group_correct_rows: Sequence[tuple[Value, int]] | None = for_figures()

    def aim_for(self, group: Value = None) -> Aim:
        """The aim for all the rows, or for a group, which may have been given a stricter one."""
        return AIMS[self.aim](dict(self.group_targets or ()).get(group, self.target))

    def correct_rows(self, group: Value = None) -> float:
        """How many independent correct rows set the threshold, of all the rows or of a group."""
        counts = self.counts or {"inc": 0}
        by_group = dict(self.group_correct_rows or ())
        even_share = counts["inc"] / (1 if group is None else len(self.group_targets or ()) + 1)
        return by_group.get(group, even_share) * self.independence()

    def independence(self) -> float:
        """The units for each calibration row: 1 if the rows were independent."""
        return self.groups / sum(self.counts.values()) if self.groups and self.counts else 1

    def expects_unknown_rows(self) -> bool:
        if self.unknown_share is not None:
            return self.unknown_share > 0
        return bool(self.counts and self.counts["ood"])

    def description(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Promise)}
