"""One method in detail, as tables: its histogram, its risk at each coverage, and its failures."""

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.metrics.ranking import INW, OOD
from uosr_cli.render.tables.grid import Grid, number_column, text_column
from uosr_cli.render.tables.results import group_title
from uosr_cli.reports.details import KEPT_SHARE, Detail
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result

_BARS = " ▁▂▃▄▅▆▇█"
_COVERAGES = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


def _histogram_grid(title: str, detail: Detail) -> Grid:
    edges, counts, scale, _ = detail.histogram
    heights = np.ceil(counts / np.maximum(counts.max(axis=1, keepdims=True), 1) * (len(_BARS) - 1))
    low, high = f"{edges[0]:.3g}", f"{edges[-1]:.3g}"
    axis = f"{low}{f'{scale} scale':^{counts.shape[1] + 2 - len(low) - len(high)}}{high}"
    columns = [
        text_column("Kind", COUNT_TITLES.values()),
        number_column("Rows", counts.sum(axis=1).tolist()),
        text_column(axis, ("|" + "".join(_BARS[int(h)] for h in row) + "|" for row in heights)),
    ]
    return Grid(title, columns, ["Each line is scaled to its own peak."], subtitle="uncertainty")


def _risk_grid(title: str, detail: Detail) -> Grid:
    curve = detail.curve
    counts = np.array(_COVERAGES) * curve.accepted[-1]
    points = np.searchsorted(curve.accepted, counts - 0.5).clip(1)
    columns = [
        number_column("Coverage", curve.accepted[points] / curve.accepted[-1], ".0%"),
        number_column("Threshold", curve.threshold[points], ".4g"),
        number_column("Risk", curve.risk()[points], ".1%"),
        *(
            number_column(f"{name} accepted", kind[points] / kind[-1], ".1%")
            for name, kind in zip(COUNT_TITLES.values(), (curve.inc, curve.inw, curve.ood))
            if kind[-1]
        ),
    ]
    caption = (
        "These are measured on the test rows. To choose a threshold to deploy, use `uosr fit`."
    )
    return Grid(title, columns, [caption], subtitle="risk at coverage")


def method_detail_grids(report: Report[Result], method: str) -> list[Grid]:
    chosen = [result for result in report.results if method in (result.method, result.spec)]
    if not chosen:
        labels = listing(unique(result.method for result in report.results))
        raise InputError(
            f"`--detail {method}` matches no result (they are {labels}). Add `-m {method}`."
        )
    return [
        grid(f"{result.method} on {group_title([result])}", result.detail)
        for result in chosen
        if result.detail
        for grid in (_histogram_grid, _risk_grid)
    ]


def failure_grids(result: Result) -> list[Grid]:
    if result.detail is None:
        return []
    grids = []
    for kind, words in ((INW, "misclassified (InW)"), (OOD, "unknown (OoD)")):
        if failures := result.detail.failures[kind]:
            ids, labels, predictions, scores = zip(*failures)
            columns = [
                text_column("Id", ids),
                text_column("Label", labels),
                text_column("Prediction", predictions),
                number_column("Uncertainty", scores, ".3g"),
            ]
            grids.append(Grid(f"The {words} rows that {result.method} trusts most", columns))
    if result.detail.confusions:
        labels, predictions, accepted, sizes = zip(*result.detail.confusions)
        columns = [
            text_column("Unknown class", labels),
            text_column("Passes as", predictions),
            number_column("Rows accepted", accepted),
            number_column("Share of class", np.divide(accepted, sizes), ".0%"),
        ]
        caption = (
            f"At the threshold of {result.method} that keeps {KEPT_SHARE:.0%} of correct rows."
        )
        grids.append(Grid("Which unknown classes pass as which known ones", columns, [caption]))
    return grids
