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
    """The aim of a rejector, and what the calibration rows lead one to expect of it.

    The fields with defaults are those that the files of earlier releases may lack.

    Attributes
    ----------
    method, spec : str
        The method as it was given, and with a value for every parameter.
    uses : list of str
        The splits that the scorer learned from.
    aim : str
        The aim's option, such as "max-risk".
    target : float
        The value that was given for the aim.
    delta : float or None
        The chance that the promise fails; None if no probability is stated.
    unknown_share : float or None
        The share of unknown rows that the figures assume; None means as in calibration.
    unknowns : {"new", "listed"} or None
        Which unknown classes the figures are for.
    unknown_classes : int or None
        The number of unknown classes among the calibration rows.
    groups : int or None
        The number of independent units, if the rows are not independent.
    counts : dict or None
        The calibration rows that are correct ("inc"), misclassified ("inw") and unknown ("ood").
    by : str or None
        The column whose values have thresholds of their own.
    threshold : float or None
        The highest uncertainty accepted. With `by`, that of the pooled groups.
    coverage, risk, correct_kept : float or None
        The shares to expect: of rows accepted, of those that are wrong, and of correct rows kept.
    risk_new, risk_listed : float or None
        The risk if the unknown rows are of new classes, and if they are of the listed ones.
    cost : float or None
        With `error_cost`, the expected cost of a row, counted in rejections.
    bound : {"exact", "approximate", "estimate"} or None
        The kind of bound on the risk. An estimate has no probability behind it.
    sample_rows : int or None
        After `update`, the number of labelled rows that set the share of unknown rows.
    shortlist, shortlist_size : float or None
        How often a shortlist should hold the true class, and its mean length.
    bank : float or None
        The size that the bank of training rows was shrunk to.
    guarantee : str
        The promise and its conditions, in words.
    asked_delta : float or None
        The `delta` that was asked for, even if no probability could be stated.
    group_targets : sequence of pairs or None
        Each group that has a threshold of its own, with its target.
    group_correct_rows : sequence of pairs or None
        Each such group and the pool, with its number of correct calibration rows.
    """

    method: str
    spec: str
    uses: list[str] = field(default_factory=list)
    aim: str
    target: float
    delta: float | None
    unknown_share: float | None
    unknowns: Unknowns | None = None
    unknown_classes: int | None = None
    groups: int | None = None
    counts: dict[str, int] | None
    by: str | None = None
    threshold: float | None
    coverage: float | None
    risk: float | None
    risk_new: float | None = None
    risk_listed: float | None = None
    correct_kept: float | None
    cost: float | None = optional()
    bound: str | None = None
    sample_rows: int | None = optional()
    shortlist: float | None = optional()
    shortlist_size: float | None = optional()
    bank: float | None = optional()
    guarantee: str
    asked_delta: float | None = for_figures()
    group_targets: Sequence[tuple[Value, float]] | None = for_figures()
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
        return {entry.name: getattr(self, entry.name) for entry in fields(Promise)}
