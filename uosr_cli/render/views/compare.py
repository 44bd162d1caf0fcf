"""Differences between two inputs or methods."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS
from uosr_cli.render.tables.comparisons import comparison_title, finding
from uosr_cli.render.tables.grid import DASH, Grid, scaled, text_column, texts_column
from uosr_cli.render.tables.results import scale_note, tuning_caption, uses_caption
from uosr_cli.render.view import View
from uosr_cli.reports.comparison import Comparison
from uosr_cli.reports.report import Report

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


def comparison_groups(report: Report[Comparison]) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for result in report.results:
        groups.setdefault(comparison_title(result), []).append(result)
    return groups


def _comparison_cells(result: Comparison) -> list[str]:
    metric = METRICS[result.metric]
    values = [DASH if v is None else scaled(metric, v) for v in (result.baseline, result.candidate)]
    if result.interval is None or result.difference is None or result.p_value is None:
        return [
            *values,
            DASH if result.difference is None else scaled(metric, result.difference, "+"),
            DASH,
            DASH,
        ]
    interval = ", ".join(scaled(metric, end, "+") for end in result.interval)
    p_value = "<0.001" if result.p_value < 0.001 else f"{result.p_value:.3f}"
    return [*values, scaled(metric, result.difference, "+"), interval, p_value]


def _choices(results: Sequence[Comparison]) -> Iterator[tuple[str, str | None, str | None]]:
    for result in results:
        yield f"{result.baseline_method} as the baseline", result.tuned_by, result.baseline_choice
        yield result.method, result.tuned_by, result.choice


class CompareView(View[Report[Comparison]]):
    def tables(self, report: Report[Comparison], metrics: Sequence[str]) -> list[Grid]:
        grids = []
        for title, results in comparison_groups(report).items():
            results.sort(key=lambda r: (r.difference or 0) if r.group is not None else 0)
            arrows = ("↑" if METRICS[r.metric].higher_is_better else "↓" for r in results)
            columns = [
                text_column(
                    "Metric", (METRICS[r.metric].title + a for r, a in zip(results, arrows))
                )
            ]
            if results[0].group is not None:
                columns = [text_column("Accuracy on", (r.group for r in results))]
            titles = ("Baseline", "Candidate", "Change", "Interval", "p")
            for heading, texts in zip(titles, zip(*map(_comparison_cells, results))):
                columns.append(texts_column(heading, texts))
            columns.append(text_column("Finding", map(finding, results)))
            grids.append(
                Grid(title, columns, subtitle="paired" if results[0].paired else "not paired")
            )
        note = scale_note(unique(result.metric for result in report.results))
        correction = "95% intervals and p-values are corrected for the number of tests."
        captions = [
            f"{note}. {correction}" if note else correction,
            *uses_caption(uses for r in report.results for uses in (r.uses, r.baseline_uses)),
            *tuning_caption(_choices(report.results)),
        ]
        return [*grids[:-1], grids[-1]._replace(captions=captions)]

    def summary(self, report: Report[Comparison]) -> list[str]:
        sentences = []
        for word in ("worse", "better"):
            if significant := [result for result in report.results if finding(result) == word]:
                surest = min(significant, key=lambda result: result.p_value or 0)
                metric = METRICS[surest.metric]
                sentences.append(
                    f"The candidate is significantly {word} in {len(significant)} of "
                    f"{len(report.results)} comparisons, most clearly in {metric.title} "
                    f"({comparison_title(surest)}), which moves by "
                    f"{scaled(metric, surest.difference or 0, '+')}."
                )
        paired = all(result.paired for result in report.results)
        return [
            *(sentences or ["No difference is larger than sampling noise would explain."]),
            "The tests are paired by row."
            if paired
            else "The rows differ, so the tests are unpaired.",
        ]

    def figures(self, report: Report[Comparison]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.trends import comparisons

        return comparisons(report)
