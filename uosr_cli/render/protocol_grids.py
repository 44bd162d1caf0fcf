"""The three protocols as tables."""

from collections.abc import Sequence
from typing import TypeVar

from uosr_cli.metrics.names import Metric
from uosr_cli.metrics.open_set import PROTOCOL_METRICS
from uosr_cli.render.grid import Column, Grid, metric_column, number_column, text_column
from uosr_cli.workflows.adapt import AdaptResult
from uosr_cli.workflows.class_splits import ProtocolResult
from uosr_cli.workflows.openness import OpennessResult
from uosr_cli.workflows.openworld import OpenWorldResult
from uosr_cli.workflows.report import Report, unique

Kind = TypeVar("Kind", bound=ProtocolResult)
SPOOF_GROUPS = {"": "all", "_known": "known subtypes", "_novel": "novel subtypes"}
_RULES = {
    "validated": "threshold from cross-class validation",
    "oracle": "ORACLE threshold of 0.5 x openness",
    "zero": "threshold 0",
    "fixed": "fixed threshold",
    "never rejects": "never rejects",
}


def by_method(results: Sequence[Kind]) -> dict[str, list[Kind]]:
    return {m: [r for r in results if r.method == m] for m in unique(r.method for r in results)}


def _column(metric: Metric, cells: Sequence[tuple[ProtocolResult, str]]) -> Column:
    values, errors = ([getattr(r, part)[key] for r, key in cells] for part in ("metrics", "stderr"))
    return metric_column(metric, values, errors, mark_best=False)


def _spread(result: ProtocolResult) -> str:
    return (
        f"Mean ± standard error over {result.trials} trials." if result.trials > 1 else "One trial."
    )


def openness_grids(report: Report[OpennessResult], metrics: Sequence[str]) -> list[Grid]:
    grids = []
    for method, results in by_method(report.results).items():
        columns = [
            number_column("Unknown classes", (r.unknown_classes for r in results)),
            number_column("Openness", (r.openness for r in results), ".1%"),
            *(
                _column(PROTOCOL_METRICS[key], [(r, key) for r in results])
                for key in ("f_measure", "open_set_accuracy", "auroc")
            ),
        ]
        first = results[0]
        grids.append(
            Grid(
                method,
                columns,
                (),
                2,
                f"{first.known_classes} known classes, {_RULES[first.threshold_rule]}",
            )
        )
    captions = [
        f"In percent. {_spread(report.results[0])} AUROC needs unknown classes.",
        "Openness is 1 - sqrt(2 known / (2 known + unknown)).",
    ]
    return [*grids[:-1], grids[-1]._replace(captions=captions)]


def openworld_grids(report: Report[OpenWorldResult], metrics: Sequence[str]) -> list[Grid]:
    grids = []
    for method, results in by_method(report.results).items():
        for key in ("open_set_accuracy", "open_world_error"):
            columns = [number_column("Known classes", unique(r.known_classes for r in results))]
            for pool in unique(r.unknown_classes for r in results):
                metric = PROTOCOL_METRICS[key]._replace(title=f"{pool} unknown")
                columns.append(
                    _column(metric, [(r, key) for r in results if r.unknown_classes == pool])
                )
            grids.append(
                Grid(
                    method,
                    columns,
                    subtitle=PROTOCOL_METRICS[key].title.replace("acc.", "accuracy"),
                )
            )
    captions = [
        f"Accuracy in percent. {_spread(report.results[0])}",
        "The error is the share of known rows missed plus that of unknown rows accepted.",
    ]
    return [*grids[:-1], grids[-1]._replace(captions=captions)]


def adapt_grids(report: Report[AdaptResult], metrics: Sequence[str]) -> list[Grid]:
    grids = []
    for result in report.results:
        columns = [text_column("Spoofs", SPOOF_GROUPS.values())]
        for moment in ("before", "after"):
            cells = [(result, f"eer{group}_{moment}") for group in SPOOF_GROUPS]
            columns.append(_column(Metric(f"EER {moment}", False), cells))
        detector = _column(Metric("", False), [(result, "eer_detector")]).cells[0].text
        captions = [
            f"In percent, on the half that was not used to adapt. {_spread(result)}",
            f"The novelty detector has an EER of {detector}. It added "
            f"{result.metrics['added']:.1f} rows on average, of which "
            f"{result.metrics['added_live']:.1f} were really live.",
        ]
        subtypes = f"{result.known_subtypes} known and {result.novel_subtypes} novel subtypes"
        subtitle = f"live is {', '.join(result.live)}; {subtypes}"
        grids.append(Grid(result.method, columns, captions, subtitle=subtitle))
    return grids
