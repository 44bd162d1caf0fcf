"""The result of `evaluate`, `fewshot` and `calibrate`."""

from dataclasses import dataclass, field
from typing import Any

from uosr_cli.io.values import Value
from uosr_cli.reports.details import Detail
from uosr_cli.reports.report import for_figures, optional


@dataclass(frozen=True, kw_only=True)
class Result:
    """One method on the known test rows plus one unknown set. Metrics are plain fractions."""

    source: str
    ood: str | None
    method: str
    spec: str
    uses: list[str] = field(default_factory=list)  # the LEARNING_SPLITS that it learned from
    test_set: str | None = optional()  # a shifted set of known rows, or the full spectrum
    group: Value = optional()  # with `by`
    tuned: dict[str, float | None] | None = optional()  # each candidate's validation metric
    classes: str | None = optional()  # "referenced" or "new", with `fewshot --new-classes`
    shots: int | None = optional()
    episodes: int | None = optional()
    temperature: float | None = optional()
    counts: dict[str, int]
    metrics: dict[str, float | None]
    std: dict[str, float | None] | None = optional()
    intervals: dict[str, list[float] | None] | None = optional()
    fitted: dict[str, Any] | None = optional()
    undefined: dict[str, str] | None = optional()
    tie_range: float | None = for_figures()  # how far the order within ties could move the AURC
    detail: Detail | None = for_figures()
