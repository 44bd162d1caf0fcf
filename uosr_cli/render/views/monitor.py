"""A rejector on unlabelled rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.deploy.monitoring.clusters import Cluster
from uosr_cli.deploy.monitoring.monitor import MonitorReport
from uosr_cli.metrics.names import DECISION_METRICS
from uosr_cli.render.tables.decisions import answered, percent, rows_listing, span
from uosr_cli.render.tables.grid import Grid, number_column, text_column, texts_column
from uosr_cli.render.view import View

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_CALM = "No shift that matters was found."


def _clusters(found: Sequence[Cluster]) -> list[Grid]:
    columns = [
        number_column("Cluster", range(1, len(found) + 1)),
        number_column("Rows", (each.size for each in found)),
        text_column("Nearest known class", (each.nearest_class for each in found)),
        number_column("Taken for it", (each.nearest_class_share for each in found), ".0%"),
    ]
    typical = [
        {"cluster": number}
        | {k: v for k, v in row.items() if k not in ("prediction", "uncertainty")}
        for number, each in enumerate(found, 1)
        for row in each.typical
    ]
    return [Grid("Rejected rows, in clusters", columns), *rows_listing("Typical rows", typical)]


class MonitorView(View[MonitorReport]):
    def tables(self, report: MonitorReport, metrics: Sequence[str]) -> list[Grid]:
        (result,) = report.results
        columns = [
            text_column(
                "Metric",
                (
                    DECISION_METRICS[k].title + ", estimated" * (k != "coverage")
                    for k in result.metrics
                ),
            ),
            texts_column("Now", map(percent, result.metrics.values())),
            texts_column("95% interval", map(span, result.intervals.values())),
            texts_column("Calibration", map(percent, result.expected.values())),
        ]
        captions = [*(result.reasons or [_CALM]), f"Assumed: {result.assumptions}"]
        grids = [
            Grid(
                "DRIFT" if result.drift else "No drift",
                columns,
                captions,
                subtitle=f"{result.rows:,} rows",
            )
        ]
        if report.classes:
            crowded = [
                text_column("Predicted class", (each["class"] for each in report.classes)),
                number_column("Doubtful, accepted", (each["doubtful"] for each in report.classes)),
                number_column("Due", (each["due"] for each in report.classes), ",.0f"),
            ]
            grids.append(Grid("Classes to look at", crowded))
        return grids + (_clusters(report.clusters) if report.clusters else [])

    def summary(self, report: MonitorReport) -> list[str]:
        (result,) = report.results
        opening = answered(result.metrics["coverage"], result.metrics["risk"], "an estimated ")
        return [
            opening,
            *(["The traffic has drifted.", *result.reasons] if result.drift else [_CALM]),
        ]

    def figures(self, report: MonitorReport) -> "Iterator[Picture]":
        from uosr_cli.render.figures.decisions import score_bands

        return score_bands(report.results[0])
