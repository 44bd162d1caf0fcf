"""A rejector's decisions beside the truth, and how they differ from an earlier rejector's."""

from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.metrics.bounds import interval_estimates, point_estimates
from uosr_cli.metrics.decisions import decision_metrics, paired_change
from uosr_cli.metrics.ranking import INC, OOD, row_kinds
from uosr_cli.metrics.shares import ShareWeights
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array


class Judged(NamedTuple):
    """One rejector's decisions, beside what each row really is."""

    kinds: Array
    accepted: Array

    @classmethod
    def of(cls, rows: Split, decided: Decided) -> Self:
        return cls(row_kinds(rows.unknown, rows.is_right(decided.positions)), decided.accepted)

    def take(self, rows: Array) -> "Judged":
        return Judged(self.kinds[rows], self.accepted[rows])

    def errors(self) -> Array:
        return np.asarray(self.accepted & (self.kinds != INC))


def compare_with_baseline(
    old: Judged, new: Judged, units: Array | None, weights: ShareWeights | None
) -> dict[str, Any]:
    before = decision_metrics(*old, units, weights)
    ones = np.ones(len(old.kinds))
    per_row = (
        ones if weights is None else np.where(old.kinds == OOD, weights.unknown, weights.known)
    )
    units = np.arange(len(ones)) if units is None else units
    accepted = (old.accepted, new.accepted)
    changes = {
        "coverage": paired_change(accepted, (ones, ones), per_row, units),
        "risk": paired_change((old.errors(), new.errors()), accepted, per_row, units),
    }
    return {
        **{key: point_estimates(before)[key] for key in changes},
        **{f"{key}_change": change for key, change in point_estimates(changes).items()},
        **{f"{key}_change_interval": ends for key, ends in interval_estimates(changes).items()},
        "newly_accepted": int((new.accepted & ~old.accepted).sum()),
        "newly_rejected": int((old.accepted & ~new.accepted).sum()),
    }
