"""Metrics as unknown classes join."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.metrics.open_set import PROTOCOL_METRICS
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.protocols.openness import OpennessResult
from uosr_cli.render.tables.grid import Grid, number_column, text_column
from uosr_cli.render.tables.protocols import about_trials, by_method, trial_column
from uosr_cli.render.view import View
from uosr_cli.reports.report import Report

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_RULES = {
    "validated": "threshold from cross-class validation",
    "oracle": "ORACLE threshold of half the openness",
    "zero": "threshold 0",
    "fixed": "fixed threshold",
    "never rejects": "never rejects",
}


def _standing(result: OpennessResult) -> str:
    if result.p_value is None:
        return "best"
    return f"{'worse' if result.p_value < LEVEL else 'unclear'}, p = {result.p_value:.2g}"


class OpennessView(View[Report[OpennessResult]]):
    def tables(self, report: Report[OpennessResult], metrics: Sequence[str]) -> list[Grid]:
        grids = []
        tested = any(result.p_value is not None for result in report.results)
        for method, results in by_method(report.results).items():
            columns = [
                number_column("Unknown classes", (r.unknown_classes for r in results)),
                number_column("Openness", (r.openness for r in results), ".1%"),
                *(
                    trial_column(PROTOCOL_METRICS[key], [(r, key) for r in results])
                    for key in ("f_measure", "open_set_accuracy", "auroc")
                ),
            ]
            if tested:
                columns.append(text_column("Against the best", map(_standing, results)))
            first = results[0]
            subtitle = f"{first.known_classes} known classes, {_RULES[first.threshold_rule]}"
            grids.append(Grid(method, columns, keys=2, subtitle=subtitle))
        captions = [
            f"In percent. {about_trials(report.results[0])} AUROC needs unknown classes.",
            "Openness is 1 - sqrt(2 known / (2 known + unknown)).",
        ]
        if tested:
            captions.append(
                "F-measures are compared by paired t-tests over the trials, with Holm's correction."
            )
        return [*grids[:-1], grids[-1]._replace(captions=captions)]

    def summary(self, report: Report[OpennessResult]) -> list[str]:
        most = max(result.unknown_classes for result in report.results)
        hardest = (result for result in report.results if result.unknown_classes == most)
        best = max(hardest, key=lambda result: result.metrics["f_measure"] or 0)
        first = next(result for result in report.results if result.method == best.method)
        oracle = ""
        if best.threshold_rule == "oracle":
            oracle = (
                " Its threshold is set from the true openness, which a deployed system cannot know."
            )
        return [
            f"With {best.known_classes} known and {most} unknown classes, {best.method} has the "
            f"best F-measure, {best.metrics['f_measure']:.1%}.",
            f"With {first.unknown_classes} unknown it has "
            f"{first.metrics['f_measure']:.1%}.{oracle}",
        ]

    def figures(self, report: Report[OpennessResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.trends import against_openness

        return against_openness(report)
