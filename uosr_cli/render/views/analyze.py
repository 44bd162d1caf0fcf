"""Mean scores and similarities of the three kinds of row."""

from collections.abc import Sequence

from uosr_cli.evaluation.analyze import ANALYSED_METRICS, AnalysisReport
from uosr_cli.lists import unique
from uosr_cli.metrics.names import COUNT_TITLES, METRICS
from uosr_cli.render.tables.grid import Grid, metric_column, number_column, text_column
from uosr_cli.render.tables.results import marked, tuning_caption, uses_caption
from uosr_cli.render.view import View

_PAIRS = {"inw_inc": "InW to InC", "inw_ood": "InW to OoD", "ood_inc": "OoD to InC"}


class AnalyzeView(View[AnalysisReport]):
    def tables(self, report: AnalysisReport, metrics: Sequence[str]) -> list[Grid]:
        grids = []
        for ood in unique(result.ood for result in report.results):
            results = [r for r in report.results if r.ood == ood]
            subtitle = f"unknown set {ood}" if ood else ""
            columns = [
                text_column("Method", (marked(r.method, r.uses, r.choice) for r in results)),
                *(
                    number_column(f"Mean {t}", (r.mean_score[k] for r in results), ".3g")
                    for k, t in COUNT_TITLES.items()
                ),
                *(
                    metric_column(METRICS[key], [r.metrics[key] for r in results], mark_best=False)
                    for key in ANALYSED_METRICS
                ),
            ]
            captions = [
                "AUROC in percent.",
                *uses_caption(r.uses for r in results),
                *tuning_caption((r.method, r.tuned_by, r.choice) for r in results),
            ]
            grids.append(Grid("Scores", columns, captions, subtitle=subtitle))
            if spaces := [
                similarity for similarity in report.similarities if similarity.ood == ood
            ]:
                columns = [
                    text_column("Space", (similarity.space for similarity in spaces)),
                    *(
                        number_column(t, (getattr(s, k) for s in spaces), ".3f")
                        for k, t in _PAIRS.items()
                    ),
                ]
                caption = (
                    "The mean cosine from each row of the first kind to the nearest row of the "
                    "second. InC and OoD rows are sampled to the same number."
                )
                grids.append(Grid("Similarity", columns, [caption], subtitle=subtitle))
        return grids
