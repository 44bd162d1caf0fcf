"""The metric table, with the columns of the paper's Table 7."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.lists import counted
from uosr_cli.render.views.results import ResultsView
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import FewShotResult

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture


class FewShotView(ResultsView[FewShotResult]):
    spread_words = "± std over episodes"

    def usual_metrics(self, results: Sequence[FewShotResult]) -> Sequence[str]:
        return ("aurc", "auroc_uosr", "auroc_osr", "auroc_inc_ood", "auroc_inc_inw")

    def title(self, results: Sequence[FewShotResult]) -> str:
        episodes = max(result.episodes for result in results)
        return f"{super().title(results)}, {counted(episodes, 'episode')}"

    def figures(self, report: Report[FewShotResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.results import by_shots

        yield from by_shots(report.results, self.series_names(report.results))
        yield from super().figures(report)
