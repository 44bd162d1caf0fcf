"""What a threshold is asked to do, and the search for one that does."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.metrics.thresholds import Operating, Sweep

_NAMES = ("max-risk", "keep-correct", "coverage", "error-cost", "threshold")
_LEAST_GROUP_ROWS = 50


def _about(count: float) -> str:
    return f"about {float(f'{count:.2g}'):,.0f}"


class Aim(NamedTuple):
    name: str
    target: float
    delta: float

    @classmethod
    def among(cls, targets: Sequence[float | None], delta: float, share: float | None) -> Self:
        """The one that was given. `targets` are in the order of `_NAMES`."""
        chosen = [(name, value) for name, value in zip(_NAMES, targets) if value is not None]
        if len(chosen) != 1:
            raise InputError(f"give exactly one aim: {', '.join(f'--{name}' for name in _NAMES)}.")
        name, target = chosen[0]
        fraction = "a fraction between 0 and 1"
        holds, words = {
            "max-risk": (0 < target < 1, fraction),
            "error-cost": (1 < target < math.inf, "above 1, the cost of a rejection"),
            "threshold": (math.isfinite(target), "a finite number"),
        }.get(name, (0 < target <= 1, fraction))
        for option, value, is_right, wanted in (
            (name, target, holds, words),
            ("delta", delta, 0 < delta < 1, fraction),
            ("unknown-share", share, 0 <= (share or 0) < 1, "a fraction from 0 to below 1"),
        ):
            if not is_right:
                raise InputError(f"--{option} must be {wanted}, not {value:g}.")
        return cls(name, target, delta)

    @property
    def promises_risk(self) -> bool:
        return self.name == "max-risk"

    @property
    def needs_labels(self) -> bool:
        return self.name not in ("coverage", "threshold")

    def shared_among(self, count: int) -> Self:
        """So that `count` promises hold together, and any of them may then be chosen."""
        return self._replace(delta=self.delta / count)

    def has_room(self, sweep: Sweep) -> bool:
        """Whether a group is large enough for a threshold of its own."""
        if self.promises_risk:
            return sweep.has_room(self.target, self.delta)
        rarest = 1 - self.target if self.name == "keep-correct" and self.target < 1 else 1
        return sweep.rows >= max(_LEAST_GROUP_ROWS, 2 / rarest)

    def meet(self, sweep: Sweep) -> Operating | None:
        if self.name == "threshold":
            return sweep.below(self.target)
        searches: dict[str, Callable[[float], int | None]] = {
            "max-risk": partial(sweep.within_risk, delta=self.delta),
            "keep-correct": sweep.keeping,
            "coverage": sweep.covering,
            "error-cost": sweep.cheapest,
        }
        index = searches[self.name](self.target)
        return sweep.at(index) if index else None

    def cost(self, point: Operating) -> float:
        """Per row, in rejections."""
        return self.target * (point.risk or 0) * point.coverage + 1 - point.coverage

    def merit(self, point: Operating) -> float:
        """Higher is better, among methods that meet the aim."""
        if self.name == "error-cost":
            return -self.cost(point)
        return point.coverage if self.promises_risk else -(point.risk or 0)

    def rows_needed(self, sweep: Sweep, classes: int = 0) -> str:
        if self.name == "keep-correct":
            if self.target == 1:
                return "No number of rows can promise all of them."
            return f"It takes {math.ceil(self.target / (1 - self.target)):,} correct rows."
        if (growth := sweep.growth_needed(self.target, self.delta)) is None:
            return "More rows would not help: it takes a better method."
        of_classes = f", with {_about(growth * classes)} unknown classes," * bool(classes)
        return (
            f"{_about(growth * sweep.rows).capitalize()} calibration rows like these{of_classes} "
            f"would do."
        )

    def not_met(self, sweep: Sweep, classes: int) -> str:
        if self.name == "error-cost":
            return (
                f"at --error-cost {self.target:g}, no threshold is cheaper than rejecting every "
                f"row."
            )
        if self.name == "keep-correct":
            most = np.floor(1e4 * sweep.most_keepable()) / 1e4
            found = f"no threshold is sure to keep {self.target:.2%} of correct rows: these "
            return (
                f"{found}calibration rows support --keep-correct {most:g}. "
                f"{self.rows_needed(sweep)}"
            )
        found = "No lower risk than 1 could be met."
        if least := sweep.least_risk(self.target, self.delta):
            found = (
                f"--max-risk {least[0]:g} could be met, at {sweep.at(least[1]).coverage:.1%} "
                f"coverage."
            )
        return (
            f"no threshold is sure to keep the risk within {self.target:g}. {found} "
            f"{self.rows_needed(sweep, classes)}"
        )

    def claim(self, by: str | None) -> str:
        each = f" for every {by} at once" * bool(by)
        return {
            "max-risk": (
                f"With probability {1 - self.delta:g}, the risk is at most {self.target:g}{each}"
            ),
            "keep-correct": (
                f"On average, at least {self.target:g} of the correct rows are accepted"
            ),
            "coverage": f"About {self.target:g} of the rows are accepted",
            "error-cost": (
                f"The cost is about the least there is, at {self.target:g} rejections an error"
            ),
            "threshold": "The figures are those to expect",
        }[self.name]
