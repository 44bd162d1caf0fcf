"""The EER before and after adapting."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.metrics.names import Metric
from uosr_cli.protocols.adapt import AdaptResult
from uosr_cli.render.tables.grid import Grid, text_column
from uosr_cli.render.tables.protocols import SPOOF_GROUPS, about_trials, trial_column
from uosr_cli.render.view import View
from uosr_cli.reports.report import Report

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


class AdaptView(View[Report[AdaptResult]]):
    def tables(self, report: Report[AdaptResult], metrics: Sequence[str]) -> list[Grid]:
        grids = []
        for result in report.results:
            columns = [text_column("Spoofs", SPOOF_GROUPS.values())]
            for moment in ("before", "after"):
                cells = [(result, f"eer{group}_{moment}") for group in SPOOF_GROUPS]
                columns.append(trial_column(Metric(f"EER {moment}", False), cells))
            detector = trial_column(Metric("", False), [(result, "eer_detector")]).cells[0].text
            captions = [
                f"In percent, on the half that was not used to adapt. {about_trials(result)}",
                f"The novelty detector has an EER of {detector}. It added "
                f"{result.metrics['added']:.1f} rows on average, of which "
                f"{result.metrics['added_live']:.1f} were really live.",
            ]
            subtypes = f"{result.known_subtypes} known and {result.novel_subtypes} novel subtypes"
            subtitle = f"live is {', '.join(result.live)}; {subtypes}"
            grids.append(Grid(result.method, columns, captions, subtitle=subtitle))
        return grids

    def summary(self, report: Report[AdaptResult]) -> list[str]:
        best = min(report.results, key=lambda result: result.metrics["eer_after"] or 0)
        values = {key: value or 0 for key, value in best.metrics.items()}
        return [
            f"Adapting takes the EER of {best.method} from {values['eer_before']:.1%} to "
            f"{values['eer_after']:.1%}.",
            f"On novel subtypes alone it goes from {values['eer_novel_before']:.1%} to "
            f"{values['eer_novel_after']:.1%}.",
        ]

    def figures(self, report: Report[AdaptResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.trends import adaptation

        return adaptation(report)
