"""Metrics across temperatures."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.render.tables.grid import Column, text_column
from uosr_cli.render.tables.results import grouped
from uosr_cli.render.views.results import AUROCS, ResultsView
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import TemperatureResult

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


class CalibrateView(ResultsView[TemperatureResult]):
    def usual_metrics(self, results: Sequence[TemperatureResult]) -> Sequence[str]:
        return ("ece", "nll", "aurc", *AUROCS)

    def name_columns(self, results: Sequence[TemperatureResult]) -> list[Column]:
        names = (f"{r.temperature:.4g}{' (fitted)' if r.fitted else ''}" for r in results)
        return [text_column("Temperature", names)]

    def series_names(self, results: Sequence[TemperatureResult]) -> dict[int, str]:
        return {key: f"T = {name}" for key, name in super().series_names(results).items()}

    def method_captions(self, results: Sequence[TemperatureResult]) -> Iterator[str]:
        return iter(())  # the first column already gives each temperature

    def summary(self, report: Report[TemperatureResult]) -> list[str]:
        results = grouped(report.results)[0]
        unscaled = next(
            result for result in results if result.temperature == 1 and not result.fitted
        )
        fitted = results[0]
        sentences = super().summary(report)
        before, after = unscaled.metrics["ece"], fitted.metrics["ece"]
        if not fitted.fitted or before is None or after is None:
            return sentences
        change = f"takes the ECE from {before:.3f} to {after:.3f}"
        return [f"The fitted temperature of {fitted.temperature:.3g} {change}.", *sentences[:2]]

    def figures(self, report: Report[TemperatureResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.results import by_group, of_temperatures

        results = report.results
        return by_group(results, self.series_names(results), self.title, of_temperatures)
