"""What the tables of the three protocols share."""

from collections.abc import Sequence
from typing import TypeVar

from uosr_cli.lists import unique
from uosr_cli.metrics.names import Metric
from uosr_cli.protocols.experiment import ProtocolResult
from uosr_cli.render.tables.grid import Column, metric_column

Trial = TypeVar("Trial", bound=ProtocolResult)
SPOOF_GROUPS = {"": "all", "_known": "known subtypes", "_novel": "novel subtypes"}


def by_method(results: Sequence[Trial]) -> dict[str, list[Trial]]:
    return {m: [r for r in results if r.method == m] for m in unique(r.method for r in results)}


def trial_column(metric: Metric, cells: Sequence[tuple[ProtocolResult, str]]) -> Column:
    values, errors = ([getattr(r, part)[key] for r, key in cells] for part in ("metrics", "stderr"))
    return metric_column(metric, values, errors, mark_best=False)


def about_trials(result: ProtocolResult) -> str:
    return (
        f"Mean ± standard error over {result.trials} trials." if result.trials > 1 else "One trial."
    )
