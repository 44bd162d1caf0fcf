"""What a threshold can be asked to do. Each aim knows how to find a threshold that meets it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.metrics.bounds import Estimates, rate_interval
from uosr_cli.metrics.thresholds import Operating, Sweep

_LEAST_GROUP_ROWS = 50
_COVERAGE_ROOM = 0.02  # a coverage this close to its target meets it
_FRACTION = "a fraction between 0 and 1"


def _require(holds: bool, option: str, value: float, wanted: str) -> None:
    if not holds:
        raise InputError(f"`--{option}` must be {wanted}, not {value:g}.")


def percentage(fraction: float) -> str:
    """Write a fraction that the user chose as a percentage, with all its digits."""
    return f"{100 * fraction:.10g}%"


def _about(count: float) -> str:
    return f"about {float(f'{count:.2g}'):,.0f}"


def _at(sweep: Sweep, index: int | None) -> Operating | None:
    return sweep.at(index) if index else None


@dataclass(frozen=True)
class Aim(ABC):
    """`delta` is the chance that the aim may fail. Only `MaxRisk` makes such a promise."""

    name: ClassVar[str]  # of its option
    needs_labels: ClassVar[bool] = True
    promises_risk: ClassVar[bool] = False

    target: float
    delta: float = 0.05

    def __post_init__(self) -> None:
        _require(0 < self.delta < 1, "delta", self.delta, _FRACTION)
        self._check_target()

    def _check_target(self) -> None:
        _require(0 < self.target <= 1, self.name, self.target, _FRACTION)

    def shared_among(self, count: int) -> Self:
        """The aim for one of `count` promises that must all hold together."""
        return replace(self, delta=self.delta / count)

    @abstractmethod
    def meet(self, sweep: Sweep) -> Operating | None:
        """The threshold that meets the aim on these calibration rows, if there is one."""

    @abstractmethod
    def claim(self, by: str | None) -> str:
        """What a threshold that meets the aim does, as the start of a sentence."""

    def is_sure(self, sweep: Sweep, point: Operating) -> bool:
        """Whether the calibration rows support the claim as it is worded."""
        return True

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        """Explain a failure. `classes` counts the unknown classes of a promise about new ones."""
        return "no threshold meets the aim."

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        """A sentence on how many calibration rows would meet the aim; empty if that is unknown."""
        return ""

    def has_enough_rows(self, sweep: Sweep) -> bool:
        """Whether a group is large enough for a threshold of its own."""
        return sweep.rows >= _LEAST_GROUP_ROWS

    def merit(self, point: Operating) -> float:
        """Higher is better, among methods that meet the aim."""
        return -(point.risk or 0)

    def cost(self, point: Operating) -> float | None:
        """The cost of a row in rejections, if the aim puts a price on errors."""
        return None

    def verdict(self, estimates: Estimates, calibration_rows: float, level: float) -> str | None:
        """Whether labelled rows show the promise "kept" or "broken", or leave it "unclear".

        `estimates` has intervals that miss with the chance `level`, and `calibration_rows` counts
        the correct rows that set the threshold.
        """
        return None


class MaxRisk(Aim):
    name = "max-risk"
    promises_risk = True

    def _check_target(self) -> None:
        _require(0 < self.target < 1, self.name, self.target, _FRACTION)

    def meet(self, sweep: Sweep) -> Operating | None:
        return _at(sweep, sweep.within_risk(self.target, self.delta))

    def claim(self, by: str | None) -> str:
        probability, risk = percentage(1 - self.delta), percentage(self.target)
        claim = f"With {probability} probability, the risk is at most {risk}"
        return f"{claim} for every {by} at once" if by else claim

    def is_sure(self, sweep: Sweep, point: Operating) -> bool:
        return sweep.has_enough_classes(point.threshold, self.target, self.delta)

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        possible = "No risk below 100% could be met."
        if least := sweep.least_risk(self.target, self.delta):
            risk, coverage = least[0], sweep.at(least[1]).coverage
            possible = f"`--max-risk {risk:g}` could be met, at {coverage:.1%} coverage."
        return (
            f"no threshold is sure to keep the risk within {percentage(self.target)}. "
            f"{possible} {self.rows_needed(sweep, classes)}"
        )

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        if (growth := sweep.growth_needed(self.target, self.delta)) is None:
            return "More rows would not help: it takes a better method."
        rows = f"{_about(growth * sweep.rows).capitalize()} calibration rows like these"
        if classes:
            return f"{rows}, with {_about(growth * classes)} unknown classes, would do."
        return f"{rows} would do."

    def has_enough_rows(self, sweep: Sweep) -> bool:
        return sweep.could_pass(self.target, self.delta)

    def merit(self, point: Operating) -> float:
        return point.coverage

    def verdict(self, estimates: Estimates, calibration_rows: float, level: float) -> str:
        low, high = risk[1] if (risk := estimates["risk"]) else (0, 1)
        return "kept" if high <= self.target else "broken" if low > self.target else "unclear"


class KeepCorrect(Aim):
    name = "keep-correct"

    def meet(self, sweep: Sweep) -> Operating | None:
        return _at(sweep, sweep.keeping(self.target))

    def claim(self, by: str | None) -> str:
        return f"On average, at least {percentage(self.target)} of the correct rows are accepted"

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        most = np.floor(1e4 * sweep.most_keepable()) / 1e4
        return (
            f"no threshold is sure to keep {percentage(self.target)} of correct rows: these "
            f"calibration rows support `--keep-correct {most:g}`. {self.rows_needed(sweep)}"
        )

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        if self.target == 1:
            return "No number of rows can promise to keep every correct row."
        return f"It takes {math.ceil(self.target / (1 - self.target)):,} correct rows."

    def has_enough_rows(self, sweep: Sweep) -> bool:
        return super().has_enough_rows(sweep) and sweep.rows >= 2 / (1 - self.target or 1)

    def verdict(self, estimates: Estimates, calibration_rows: float, level: float) -> str:
        """The aim holds only on average, so one threshold may fall short of it by chance."""
        if (kept := estimates["correct_kept"]) is None:
            return "unclear"
        value, (low, high) = kept
        by_chance = self.target - rate_interval(self.target, calibration_rows, level)[0]
        is_broken = self.target - value > math.hypot(high - value, by_chance)
        return "kept" if low >= self.target else "broken" if is_broken else "unclear"


class Coverage(Aim):
    name = "coverage"
    needs_labels = False

    def meet(self, sweep: Sweep) -> Operating | None:
        """Tied rows are accepted together, so the coverage may jump far past the target."""
        index = sweep.covering(self.target)
        room = _COVERAGE_ROOM + 2 / sweep.rows
        point = sweep.at(index)
        if point.coverage < self.target - room:  # the model abstains too often
            return None
        if sweep.tied_rows(index) == 1 or point.coverage <= self.target + room:
            return point
        return _at(sweep, index - 1) if sweep.at(index - 1).coverage >= self.target - room else None

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        index = sweep.covering(self.target)
        if (most := sweep.at(index).coverage) < self.target:
            return f"The model answers only {most:.1%} of them."
        return (
            f"There is a tie between {sweep.tied_rows(index):,} calibration rows, so the coverage "
            f"jumps from {sweep.at(index - 1).coverage:.1%} to {sweep.at(index).coverage:.1%}."
        )

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        return (
            f"no threshold accepts about {percentage(self.target)} of the rows. "
            f"{self.rows_needed(sweep)} Ask for a coverage that can be reached, or use another "
            "method."
        )

    def claim(self, by: str | None) -> str:
        return f"About {percentage(self.target)} of the rows are accepted"


class ErrorCost(Aim):
    name = "error-cost"

    def _check_target(self) -> None:
        _require(
            1 < self.target < math.inf, self.name, self.target, "above 1, the cost of a rejection"
        )

    def meet(self, sweep: Sweep) -> Operating | None:
        return _at(sweep, sweep.cheapest(self.target))

    def claim(self, by: str | None) -> str:
        return f"With an error costing {self.target:g} rejections, the cost is about the lowest"

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        return (
            f"at `--error-cost {self.target:g}`, no threshold is cheaper than rejecting every row. "
            "Lower the cost, or use a better method."
        )

    def cost(self, point: Operating) -> float:
        return self.target * (point.risk or 0) * point.coverage + 1 - point.coverage

    def merit(self, point: Operating) -> float:
        return -self.cost(point)


class GivenThreshold(Aim):
    name = "threshold"
    needs_labels = False

    def _check_target(self) -> None:
        _require(math.isfinite(self.target), self.name, self.target, "a finite number")

    def meet(self, sweep: Sweep) -> Operating | None:
        return sweep.below(self.target)

    def claim(self, by: str | None) -> str:
        return "These figures can be expected"


AIMS: dict[str, type[Aim]] = {
    aim.name: aim for aim in (MaxRisk, KeepCorrect, Coverage, ErrorCost, GivenThreshold)
}
