"""The metric table."""

from collections.abc import Sequence

from uosr_cli.render.tables.grid import Column, text_column
from uosr_cli.render.tables.results import short_sources
from uosr_cli.render.views.results import AUROCS, ResultsView
from uosr_cli.reports.result import Evaluation


class EvaluateView(ResultsView[Evaluation]):
    def usual_metrics(self, results: Sequence[Evaluation]) -> Sequence[str]:
        several_inputs = len({result.source for result in results}) > 1  # their names take room
        return ("accuracy", "aurc", *(AUROCS[:2] if several_inputs else AUROCS))

    def name_columns(self, results: Sequence[Evaluation]) -> list[Column]:
        sources = short_sources(result.source for result in results)
        methods = super().name_columns(results)
        if len(sources) == 1:
            return methods
        inputs = text_column("Input", (sources[result.source] for result in results))
        methods_matter = len(set(methods[0].cells)) > 1 or results[0].uses
        return [inputs, *methods] if methods_matter else [inputs]
