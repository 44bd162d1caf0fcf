"""A rejector on unlabelled rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from uosr_cli.deploy.monitoring.clusters import Cluster
from uosr_cli.deploy.monitoring.report import Monitored, MonitorReport
from uosr_cli.lists import counted
from uosr_cli.metrics.names import DECISION_METRICS
from uosr_cli.render.tables.decisions import DECISION_WORDS, answered, percent, rows_listing, span
from uosr_cli.render.tables.grid import Grid, number_column, text_column, texts_column
from uosr_cli.render.view import Banner, View

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_CALM = "No drift was found. Only labelled rows can show that the promise still holds."
_NO_ESTIMATE = "The share of wrong answers cannot be estimated for these rows without labels."
_ESTIMATED = "The unknown share and the risk are estimates, and the risk has a 95% interval."
_EXPLAINED_PERIODS = 3


def _clusters(clusters: Sequence[Cluster]) -> list[Grid]:
    columns = [
        number_column("Cluster", range(1, len(clusters) + 1)),
        number_column("Rows", (cluster.size for cluster in clusters)),
        text_column("Nearest known class", (cluster.nearest_class for cluster in clusters)),
        number_column(
            "Predicted as it", (cluster.nearest_class_share for cluster in clusters), ".0%"
        ),
    ]
    typical = [
        {"cluster": number}
        | {k: v for k, v in row.items() if k not in ("prediction", "uncertainty")}
        for number, cluster in enumerate(clusters, 1)
        for row in cluster.typical
    ]
    return [Grid("Rejected rows, in clusters", columns), *rows_listing("Typical rows", typical)]


def _estimates(result: Monitored) -> Grid:
    titles = (
        DECISION_METRICS[key].title + ("" if key == "coverage" else ", estimated")
        for key in result.metrics
    )
    columns = [
        text_column("Metric", titles),
        texts_column("Now", map(percent, result.metrics.values())),
        texts_column("95% interval", map(span, result.intervals.values())),
        texts_column("Calibration", map(percent, result.expected.values())),
    ]
    captions = [*(result.reasons or [_CALM]), result.assumptions]
    title = "DRIFT" if result.drift else "No drift found"
    return Grid(title, columns, captions, subtitle=counted(result.rows, "row"))


def _periods(results: Sequence[Monitored]) -> Grid:
    columns = [
        text_column("Period", (result.group for result in results)),
        number_column("Rows", (result.rows for result in results)),
        *(
            texts_column(DECISION_METRICS[key].title, (percent(r.metrics[key]) for r in results))
            for key in results[0].metrics
        ),
        texts_column("Risk interval", (span(result.intervals["risk"]) for result in results)),
        text_column("Finding", ("DRIFT" if result.drift else "" for result in results)),
    ]
    drifted = [result for result in results if result.drift][:_EXPLAINED_PERIODS]
    reasons = [f"{result.group}: {' '.join(result.reasons)}" for result in drifted]
    return Grid("By period", columns, [_ESTIMATED, *reasons])


def _crowded(classes: Sequence[Mapping[str, Any]]) -> Grid:
    columns = [
        text_column("Predicted class", (crowded["class"] for crowded in classes)),
        number_column("Low-confidence rows accepted", (crowded["doubtful"] for crowded in classes)),
        number_column("Expected", (crowded["due"] for crowded in classes), ",.0f"),
    ]
    return Grid("Classes to look at", columns)


class MonitorView(View[MonitorReport]):
    def tables(self, report: MonitorReport, metrics: Sequence[str]) -> list[Grid]:
        whole, *periods = report.results
        return [
            _estimates(whole),
            *([_periods(periods)] if periods else []),
            *([_crowded(report.classes)] if report.classes else []),
            *(_clusters(report.clusters) if report.clusters else []),
        ]

    def summary(self, report: MonitorReport) -> list[str]:
        whole = report.results[0]
        coverage, risk = whole.metrics["coverage"], whole.metrics["risk"]
        figures = answered(coverage, risk, whole.intervals["risk"], "an estimated ")
        return [figures, *([_NO_ESTIMATE] if coverage and risk is None else []), *whole.reasons]

    def banner(self, report: MonitorReport) -> Banner:
        if report.results[0].drift:
            return Banner("bad", "The traffic has drifted, so the promise may no longer hold.")
        return Banner("neutral", _CALM)

    def glossary(self) -> str:
        return DECISION_WORDS

    def figures(self, report: MonitorReport) -> "Iterator[Picture]":
        from uosr_cli.render.figures.decisions import score_bands, trend

        whole, *periods = report.results
        yield from trend(periods)
        yield from score_bands(whole)
