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
_COVERAGE_ROOM = 0.02  # how far from its target a coverage is still about that
_FRACTION = "a fraction between 0 and 1"


def _require(holds: bool, option: str, value: float, wanted: str) -> None:
    if not holds:
        raise InputError(f"`--{option}` must be {wanted}, not {value:g}.")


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
        """`classes` counts the unknown classes, if the promise is about new ones."""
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
    name, promises_risk = "max-risk", True

    def _check_target(self) -> None:
        _require(0 < self.target < 1, self.name, self.target, _FRACTION)

    def meet(self, sweep: Sweep) -> Operating | None:
        return _at(sweep, sweep.within_risk(self.target, self.delta))

    def claim(self, by: str | None) -> str:
        claim = f"With probability {1 - self.delta:g}, the risk is at most {self.target:g}"
        return f"{claim} for every {by} at once" if by else claim

    def is_sure(self, sweep: Sweep, point: Operating) -> bool:
        return sweep.has_enough_classes(point.threshold, self.target, self.delta)

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        possible = "No lower risk than 1 could be met."
        if least := sweep.least_risk(self.target, self.delta):
            risk, coverage = least[0], sweep.at(least[1]).coverage
            possible = f"`--max-risk {risk:g}` could be met, at {coverage:.1%} coverage."
        return (
            f"no threshold is sure to keep the risk within {self.target:g}. {possible} "
            f"{self.rows_needed(sweep, classes)}"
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
        return f"On average, at least {self.target:g} of the correct rows are accepted"

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        most = np.floor(1e4 * sweep.most_keepable()) / 1e4
        return (
            f"no threshold is sure to keep {self.target:.2%} of correct rows: these calibration "
            f"rows support `--keep-correct {most:g}`. {self.rows_needed(sweep)}"
        )

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        if self.target == 1:
            return "No number of rows can promise all of them."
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
    name, needs_labels = "coverage", False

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
            f"no threshold accepts about {self.target:.1%} of the rows. {self.rows_needed(sweep)} "
            "Ask for a coverage that can be reached, or use another method."
        )

    def claim(self, by: str | None) -> str:
        return f"About {self.target:g} of the rows are accepted"


class ErrorCost(Aim):
    name = "error-cost"

    def _check_target(self) -> None:
        _require(
            1 < self.target < math.inf, self.name, self.target, "above 1, the cost of a rejection"
        )

    def meet(self, sweep: Sweep) -> Operating | None:
        return _at(sweep, sweep.cheapest(self.target))

    def claim(self, by: str | None) -> str:
        return f"The cost is about the least there is, at {self.target:g} rejections an error"

    def why_not_met(self, sweep: Sweep, classes: int) -> str:
        return (
            f"at `--error-cost {self.target:g}`, no threshold is cheaper than rejecting every row."
        )

    def cost(self, point: Operating) -> float:
        return self.target * (point.risk or 0) * point.coverage + 1 - point.coverage

    def merit(self, point: Operating) -> float:
        return -self.cost(point)


class GivenThreshold(Aim):
    name, needs_labels = "threshold", False

    def _check_target(self) -> None:
        _require(math.isfinite(self.target), self.name, self.target, "a finite number")

    def meet(self, sweep: Sweep) -> Operating | None:
        return sweep.below(self.target)

    def claim(self, by: str | None) -> str:
        return "The figures are those to expect"


AIMS: dict[str, type[Aim]] = {
    aim.name: aim for aim in (MaxRisk, KeepCorrect, Coverage, ErrorCost, GivenThreshold)
}
