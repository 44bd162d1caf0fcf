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
    """One method on one unknown set or group of sets, averaged over runs: a result of `table`.

    Attributes
    ----------
    source : str
        The patterns that the table was made from.
    block : dict
        The value of each placeholder that defines the block.
    shots : int or None
        The number of shots, in a few-shot table.
    ood : str or None
        The name of the unknown set, or of the group.
    sets : list of str or None
        For a group, the unknown sets that it averages.
    method : str
        The method, as it was requested.
    spec : str
        The method with the value of every parameter.
    uses : list of str
        Which of `val`, `reference` and `outliers` the method learned from.
    tuned_by : str or None
        The metric by which the method was tuned, if it was.
    choices : list of str or None
        The parameters that tuning chose in each of the `inputs`.
    inputs : list of str
        The runs that were averaged.
    runs : int
        The number of those runs.
    metrics : dict
        The mean of each metric over the runs, as a fraction; None if it is undefined.
    std : dict
        The standard deviation of each metric over the runs; None for a single run.
    mean_rank : float or None
        The method's mean rank in its block, by the first metric. 1 is best.
    p_value : float or None
        The corrected p-value of its difference from the block's best method, on that metric.
    p_against : dict or None
        With `against`, the corrected p-value of its difference from that method, by metric.
    curves : list or None
        With `details=True`, each run's curve, for figures.
    original_method : str or None
        The method's own name, in the copy that is shown under a name of the user's.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.table("sample_data", ["msp"])
    >>> result = report.results[0]
    >>> result.ood, result.runs, round(result.metrics["aurc"], 2)
    ('letters', 1, 0.31)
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
    choices: list[str] | None = optional()
    inputs: list[str]
    runs: int
    metrics: dict[str, float | None]
    std: dict[str, float | None]
    mean_rank: float | None = None
    p_value: float | None = None
    p_against: dict[str, float | None] | None = optional()
    curves: list[Curve] | None = for_figures()
    original_method: str | None = for_figures()

    def spread(self, metric: str) -> float | None:
        """Return the standard deviation of a metric over the runs, or None for a single run.

        Parameters
        ----------
        metric : str
            The key of a metric, such as "aurc".
        """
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
    """The `Report` that `table` returns. Its results are `TableResult` values.

    Attributes
    ----------
    headings : dict
        The metrics to show, each with its column heading.
    over : list of str
        The placeholders that were averaged over.
    against : str or None
        The method that the others were tested against.
    preset : str or None
        The benchmark whose conventions the table follows.
    layout : Layout
        The `blocks`, `digits`, `second_best` and `wide` that were passed to `table`.
    left_out : list of str
        The unknown sets, groups and values of placeholders that `only` left out.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.table("sample_data", ["msp"])
    >>> report.headings
    {'aurc': 'AURC', 'auroc_uosr': 'AUROC UOSR'}
    """

    headings: dict[str, str] = field(default_factory=dict)
    over: list[str] = field(default_factory=list)
    against: str | None = optional()
    preset: str | None = optional()
    layout: Layout = field(default=Layout(), metadata={"json": "never"})
    left_out: list[str] = field(default_factory=list, metadata={"json": "never"})

    def _hidden_names(self) -> list[str]:
        return self.left_out
