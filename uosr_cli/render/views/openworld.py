"""Grids of known against unknown classes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.lists import unique
from uosr_cli.metrics.open_set import PROTOCOL_METRICS
from uosr_cli.protocols.openworld import OpenWorldResult
from uosr_cli.render.tables.grid import Grid, number_column
from uosr_cli.render.tables.protocols import about_trials, by_method, trial_column
from uosr_cli.render.view import View
from uosr_cli.reports.report import Report

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


class OpenWorldView(View[Report[OpenWorldResult]]):
    def tables(self, report: Report[OpenWorldResult], metrics: Sequence[str]) -> list[Grid]:
        grids = []
        for method, results in by_method(report.results).items():
            for key in ("open_set_accuracy", "open_world_error"):
                columns = [number_column("Known classes", unique(r.known_classes for r in results))]
                for pool in unique(r.unknown_classes for r in results):
                    metric = PROTOCOL_METRICS[key]._replace(title=f"{pool} unknown")
                    columns.append(
                        trial_column(
                            metric, [(r, key) for r in results if r.unknown_classes == pool]
                        )
                    )
                grids.append(
                    Grid(
                        method,
                        columns,
                        subtitle=PROTOCOL_METRICS[key].title.replace("acc.", "accuracy"),
                    )
                )
        captions = [
            f"Accuracy in percent. {about_trials(report.results[0])}",
            "The open-world error, from 0 to 2, is the fraction of known rows that are rejected "
            "or misclassified plus the fraction of unknown rows that are accepted.",
        ]
        return [*grids[:-1], grids[-1]._replace(captions=captions)]

    def summary(self, report: Report[OpenWorldResult]) -> list[str]:
        last = report.results[-1]
        corner = (last.known_classes, last.unknown_classes)
        finals = (r for r in report.results if (r.known_classes, r.unknown_classes) == corner)
        best = max(finals, key=lambda result: result.metrics["open_set_accuracy"] or 0)
        first = next(result for result in report.results if result.method == best.method)
        return [
            f"With {corner[0]} classes learned and {corner[1]} unknown, {best.method} has the best "
            f"open-set accuracy, {best.metrics['open_set_accuracy']:.1%}.",
            f"It began at {first.metrics['open_set_accuracy']:.1%}, on {first.known_classes} "
            "classes with none unknown.",
        ]

    def figures(self, report: Report[OpenWorldResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.trends import open_world

        return open_world(report)
