"""The results of `table`, and how they are laid out."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from uosr_cli.errors import InputError, require_within
from uosr_cli.metrics.curves import Curve
from uosr_cli.reports.report import Report, for_figures, optional

Arrangement: TypeAlias = Literal["stacked", "beside", "apart"]
_MOST_DIGITS = 10


@dataclass(frozen=True, kw_only=True)
class TableResult:
    """One method on an unknown set, or on a group's `sets`, over the `runs` of a block.

    `mean_rank` and `p_value` are the method's in that block, on the first metric.
    """

    source: str
    block: dict[str, str]
    shots: int | None = optional()
    ood: str | None
    sets: list[str] | None = optional()
    method: str
    spec: str
    uses: list[str]
    tuned_by: str | None = optional()
    choices: list[str] | None = optional()  # what the tuning chose in each of the `inputs`
    inputs: list[str]
    runs: int
    metrics: dict[str, float | None]
    std: dict[str, float | None]
    mean_rank: float | None = None
    p_value: float | None = None
    p_against: dict[str, float | None] | None = optional()  # by metric, with `against`
    curves: list[Curve] | None = for_figures()  # one for each run

    def spread(self, metric: str) -> float | None:
        """Return the standard deviation of a metric over the runs."""
        return self.std[metric]


@dataclass(frozen=True)
class Layout:
    blocks: Arrangement | None = None  # by default, whichever is the most compact
    digits: int | None = None
    second_best: bool = False
    wide: bool = False

    def __post_init__(self) -> None:
        require_within("digits", self.digits, 0, _MOST_DIGITS)
        if self.blocks not in (None, *get_args(Arrangement)):
            raise InputError(f"`--blocks` must be stacked, beside or apart, not '{self.blocks}'.")


@dataclass(frozen=True)
class TableReport(Report[TableResult]):
    headings: dict[str, str] = field(default_factory=dict)  # of the metrics to show
    over: list[str] = field(default_factory=list)
    against: str | None = optional()
    preset: str | None = optional()
    layout: Layout = field(default=Layout(), metadata={"json": "never"})
