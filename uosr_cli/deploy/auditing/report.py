"""What `audit` reports."""

from dataclasses import dataclass, field
from typing import Any

from uosr_cli.io.values import Value
from uosr_cli.reports.report import Report, optional


@dataclass(frozen=True, kw_only=True)
class Audited:
    """What a rejector did on all the labelled rows, or on one group of them.

    Attributes
    ----------
    source, method : str
        The names of the input and of the rejector's method.
    group : str, int or None
        The value of `by`; None for all the rows.
    counts, accepted : dict of str to int
        The rows that are correct ("inc"), misclassified ("inw") and unknown ("ood"), in all and
        among the accepted.
    metrics : dict of str to float or None
        Figures such as "coverage", "risk" and "correct_kept"; None where no row counts.
    intervals : dict of str to list or None
        The two ends of each figure's 95% interval.
    promise : {"kept", "broken", "unclear"} or None
        The verdict on the rejector's promise; None if it made none for these rows.
    baseline : dict or None
        The baseline's coverage and risk, and the changes from them.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> (result,) = uosr.audit(rejector, "sample_data/test.parquet").results
    >>> [round(end, 3) for end in result.intervals["risk"]], result.promise
    ([0.042, 0.064], 'unclear')
    """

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
    """The report of `audit`: an `Audited` for all the rows, and then one for each group.

    Attributes
    ----------
    aim : str or None
        The option that the rejector was fitted with, such as "max-risk".
    target : float or None
        The value of that option.
    by : str or None
        The column that the rows were grouped by.
    failures : list of dict
        The wrong answers that were accepted with the most confidence, up to ten.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> audited = uosr.audit(rejector, "sample_data/test.parquet")
    >>> audited.aim, audited.target, len(audited.failures)
    ('max-risk', 0.05, 10)
    """

    aim: str | None = None
    target: float | None = None
    by: str | None = optional()
    failures: list[dict[str, Any]] = field(default_factory=list)
