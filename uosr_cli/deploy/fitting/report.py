"""What `fit` reports."""

from dataclasses import dataclass
from typing import Any

from uosr_cli.deploy.fitting.group_thresholds import GroupThreshold
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, for_figures, optional


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """`coverage`, `risk` and `correct_kept` are what the calibration rows lead one to expect."""

    source: str
    method: str
    spec: str
    uses: list[str]
    aim: str
    target: float
    delta: float | None
    unknown_share: float | None
    unknowns: str | None  # "new" or "listed": which unknown classes the figures are for
    unknown_classes: int | None
    groups: int | None  # of rows that are not independent
    counts: dict[str, int] | None
    by: str | None
    threshold: float | None  # with `by`, that of the pooled groups
    coverage: float | None
    risk: float | None
    risk_new: float | None = None
    risk_listed: float | None = None
    correct_kept: float | None
    cost: float | None = optional()
    bound: str | None  # "exact" or "approximate"
    guarantee: str
    curve: tuple[Array, Array] | None = for_figures()


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """The figures are None for a method that cannot meet the aim."""

    method: str
    uses: list[str]
    coverage: float | None
    risk: float | None
    chosen: bool


@dataclass(frozen=True)
class FitReport(Report[Threshold]):
    candidates: list[Candidate] | None = optional()
    thresholds: list[GroupThreshold] | None = optional()
    worst_case: list[dict[str, float]] | None = optional()  # if every unknown row were accepted
    failures: list[dict[str, Any]] | None = optional()
