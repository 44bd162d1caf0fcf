"""Which threshold each row gets."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.io.values import Value, Values
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTAINED

POOL = "(pooled)"  # the name of all the groups that have no threshold of their own


class AcceptRule(NamedTuple):
    """`threshold` is for every row whose group has none of its own. -inf accepts no row."""

    threshold: float
    by: str | None = None
    thresholds: Mapping[Value, float] = {}

    def limits(self, groups: Values | None) -> Array | float:
        """The threshold of each row."""
        if groups is None:
            return self.threshold
        return groups.map(lambda group: self.thresholds.get(group, self.threshold), float)

    def accepts(self, uncertainty: Array, groups: Values | None) -> Array:
        """No threshold is so high that it accepts an abstention."""
        lowest = min if groups is None else np.minimum
        return np.asarray(uncertainty <= lowest(self.limits(groups), ABSTAINED / 2))

    def description(self) -> dict[str, Any]:
        def finite(limit: float) -> float | None:
            return float(limit) if math.isfinite(limit) else None

        by_group = [[name, finite(limit)] for name, limit in self.thresholds.items()]
        return {"threshold": finite(self.threshold), "by": self.by, "thresholds": by_group}

    @classmethod
    def from_description(cls, saved: Mapping[str, Any]) -> Self:
        by = saved.get("by")

        def limit(value: Any) -> float:
            if value is None and by:
                return -math.inf
            if isinstance(value, bool) or not math.isfinite(value):
                raise ValueError(f"its threshold is {value}")
            return float(value)

        by_group = {name: limit(value) for name, value in saved.get("thresholds", ())}
        return cls(limit(saved["threshold"]), by and str(by), by_group)
