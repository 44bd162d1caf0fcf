"""An updated rejector, beside the one that it replaces."""

from collections.abc import Sequence

from uosr_cli.deploy.fitting.report import FitReport
from uosr_cli.deploy.updating.update import UpdateReport
from uosr_cli.render.tables.decisions import answered, percent
from uosr_cli.render.tables.grid import Grid, number_column, text_column, texts_column
from uosr_cli.render.views.fit import FitView

_FIGURES = {"coverage": "Coverage", "risk": "Risk", "correct_kept": "Correct rows kept"}
_LISTED = 15


def _old_and_new(report: UpdateReport) -> Grid:
    (new,) = report.results
    columns = [
        text_column("Metric", _FIGURES.values()),
        texts_column("Old rule", (percent(report.previous[key]) for key in _FIGURES)),
        texts_column("New rule", (percent(getattr(new, key)) for key in _FIGURES)),
    ]
    caption = f"{percent(new.unknown_share)} of the {new.sample_rows:,} labelled rows are unknown."
    return Grid("On traffic like the sample", columns, [caption])


def _new_classes(report: UpdateReport) -> Grid:
    shown = report.new_classes[:_LISTED]
    columns = [
        text_column("Class", (entry["class"] for entry in shown)),
        texts_column("Share of traffic", (percent(entry["share"]) for entry in shown)),
        number_column("Labelled rows", (entry["rows"] for entry in shown)),
    ]
    captions = ["The largest are the best candidates to add when the model is retrained."]
    if len(shown) < len(report.new_classes):
        captions.append(f"The JSON report lists all {len(report.new_classes):,}.")
    return Grid("New classes", columns, captions)


class UpdateView(FitView):
    def tables(self, report: FitReport, metrics: Sequence[str]) -> list[Grid]:
        assert isinstance(report, UpdateReport)
        classes = [_new_classes(report)] if report.new_classes else []
        return [*super().tables(report, metrics), _old_and_new(report), *classes]

    def summary(self, report: FitReport) -> list[str]:
        assert isinstance(report, UpdateReport)
        before = answered(report.previous["coverage"], report.previous["risk"])
        figures, guarantee = super().summary(report)
        return [figures, f"Under the old rule, {before}", guarantee]
