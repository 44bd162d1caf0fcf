"""The results of `evaluate`, `fewshot` and `calibrate`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from uosr_cli.io.values import Value
from uosr_cli.reports.details import Detail
from uosr_cli.reports.report import for_figures, optional, placed

FULL_SPECTRUM = "full spectrum"


class Condition(NamedTuple):
    """Something that sets a result apart from others, so that they are not compared."""

    name: str  # short enough for a file name
    words: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """One method on the known test rows plus one unknown set. Metrics are plain fractions."""

    source: str
    ood: str | None
    method: str
    spec: str
    uses: list[str] = field(default_factory=list)  # the LEARNING_SPLITS that it learned from
    tuned_by: str | None = optional()  # the metric, if its parameters were tuned
    choice: str | None = optional()  # what the tuning chose, as in "k=5"
    tuned: dict[str, float | None] | None = optional()  # each candidate's validation metric
    counts: dict[str, int] = placed(1)
    metrics: dict[str, float | None] = placed(1)
    intervals: dict[str, list[float] | None] | None = optional(3)
    fitted: dict[str, Any] | None = optional(3)
    undefined: dict[str, str] | None = optional(3)
    tie_range: float | None = for_figures()  # how far the order within ties could move the AURC
    detail: Detail | None = for_figures()
    checksum: int | None = for_figures()  # of the scores, to recognise a copy of a run

    def conditions(self) -> tuple[Condition, ...]:
        return ()

    def spread(self, metric: str) -> float | None:
        """The standard deviation of a metric over repeats, where there are some."""
        return None

    def stratum(self) -> Value:
        """The group of `--by` that it is for, or None if it is for all the rows."""
        return None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """A result of `evaluate`."""

    test_set: str | None = optional()  # a shifted set of known rows, or the full spectrum
    group: Value = optional()  # with `by`

    def conditions(self) -> tuple[Condition, ...]:
        conditions = []
        if (name := self.test_set) is not None:
            conditions.append(
                Condition(name, name if name == FULL_SPECTRUM else f"test set {name}")
            )
        if self.group is not None:
            conditions.append(Condition(str(self.group), f"group {self.group}"))
        return tuple(conditions)

    def stratum(self) -> Value:
        return self.group


@dataclass(frozen=True, kw_only=True)
class FewShotResult(Result):
    """A result of `fewshot`. `metrics` are means over the episodes, and `std` their spread."""

    classes: str | None = optional()  # "referenced" or "new", with `new_classes`
    shots: int
    episodes: int
    std: dict[str, float | None] = placed(2)

    def conditions(self) -> tuple[Condition, ...]:
        return (Condition(f"{self.shots}shot", f"{self.shots}-shot"),)

    def spread(self, metric: str) -> float | None:
        return self.std[metric]


@dataclass(frozen=True, kw_only=True)
class TemperatureResult(Result):
    """A result of `calibrate`: the softmax at one temperature."""

    temperature: float


AnyResult = TypeVar("AnyResult", bound=Result)
