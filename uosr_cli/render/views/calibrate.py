"""Metrics across temperatures."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.render.tables.grid import Grid
from uosr_cli.render.tables.results import AUROCS, grouped, result_grids
from uosr_cli.render.views import evaluate
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


def tables(report: Report[Result], metrics: Sequence[str]) -> list[Grid]:
    return result_grids(report, metrics, ("ece", "nll", "aurc", *AUROCS))


def summary(report: Report[Result]) -> list[str]:
    results = grouped(report.results)[0]
    plain = next(result for result in results if result.temperature == 1 and not result.fitted)
    fitted, sentences = results[0], evaluate.summary(report)
    before, after = plain.metrics["ece"], fitted.metrics["ece"]
    if not fitted.fitted or before is None or after is None:
        return sentences
    change = f"takes the ECE from {before:.3f} to {after:.3f}"
    return [f"The fitted temperature of {fitted.temperature:.3g} {change}.", *sentences[:2]]


def figures(report: Report[Result]) -> "Iterator[Picture]":
    from uosr_cli.render.figures.results import of_temperatures

    return of_temperatures(report)
