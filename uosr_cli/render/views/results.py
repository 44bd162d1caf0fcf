"""Metric results in the manner of the paper: what `evaluate`, `fewshot` and `calibrate` share."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.lists import unique
from uosr_cli.metrics.names import COUNT_TITLES, METRICS
from uosr_cli.render.tables.details import failure_grids
from uosr_cli.render.tables.grid import (
    DASH,
    Column,
    Grid,
    metric_column,
    number_column,
    scaled,
    text_column,
    texts_column,
)
from uosr_cli.render.tables.results import (
    by_risk,
    group_title,
    grouped,
    marked,
    scale_note,
    tuning_caption,
    uses_caption,
)
from uosr_cli.render.view import KINDS_OF_ROW, View
from uosr_cli.reports.details import KEPT_SHARE
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import AnyResult, Result

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

AUROCS = ("auroc_uosr", "auroc_osr", "auroc_inc_inw", "auroc_inc_ood")


def _what_gets_through(best: Result) -> list[str]:
    if best.detail is None or not best.counts["inc"]:
        return []
    curve = best.detail.curve
    point = curve.keeping(KEPT_SHARE)
    passing = {
        words: (kind[point], kind[point] / kind[-1])
        for words, kind in (("misclassified", curve.inw), ("unknown", curve.ood))
        if kind[-1]
    }
    if not passing:
        return ["Every row is known and correct, so there is nothing to reject."]
    shares = " and ".join(
        f"{share:.0%} of the {words} rows" for words, (_, share) in passing.items()
    )
    sentences = [
        f"Set to keep {KEPT_SHARE:.0%} of the correct rows, it also lets through {shares}."
    ]
    most = max(passing, key=lambda words: passing[words][0])
    if len(passing) > 1 and (total := sum(count for count, _ in passing.values())) >= 1:
        share = passing[most][0] / total
        sentences.append(
            f"What gets through is mostly {most} rows: {share:.0%} of the accepted errors."
        )
    return sentences


def _undefined_captions(results: Sequence[Result], metrics: Sequence[str]) -> Iterator[str]:
    titles_by_reason: dict[str, list[str]] = {}
    for result in results:
        for key in metrics:
            if reason := (result.undefined or {}).get(key):
                titles_by_reason.setdefault(reason, []).append(METRICS[key].title)
    for reason, titles in titles_by_reason.items():
        yield f"No {', '.join(unique(titles))} where {reason}."


def on_source(result: Result, results: Sequence[Result]) -> str:
    """The words that name a result's input, where there are several."""
    return f" on {result.source}" if len({other.source for other in results}) > 1 else ""


class ResultsView(View[Report[AnyResult]]):
    """A table for each group of comparable results. Subclasses say how rows are named."""

    spread_words = ""

    def usual_metrics(self, results: Sequence[AnyResult]) -> Sequence[str]:
        raise NotImplementedError

    def title(self, results: Sequence[AnyResult]) -> str:
        return group_title(results)

    def name_columns(self, results: Sequence[AnyResult]) -> list[Column]:
        """The columns that say what was measured, whichever unknown set it was measured on."""
        return [text_column("Method", (marked(r.method, r.uses, r.choice) for r in results))]

    def series_names(self, results: Sequence[AnyResult]) -> dict[int, str]:
        """Name each result, by its id. A method has the same name in every table and figure."""
        cells = zip(*(column.cells for column in self.name_columns(results)))
        return {id(r): ": ".join(cell.text for cell in row) for r, row in zip(results, cells)}

    def method_captions(self, results: Sequence[AnyResult]) -> Iterator[str]:
        yield from uses_caption(result.uses for result in results)
        yield from tuning_caption(
            (r.method + on_source(r, results), r.tuned_by, r.choice) for r in results
        )
        for result in results:
            if result.fitted:
                values = (
                    f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
                    for name, value in result.fitted.items()
                )
                yield f"{result.method}{on_source(result, results)}: {', '.join(values)}."

    def _key_columns(self, results: Sequence[AnyResult]) -> list[Column]:
        columns = self.name_columns(results)
        if len({result.ood for result in results}) > 1:
            columns.insert(1, text_column("Unknown set", (result.ood for result in results)))
        return columns

    def _grid(self, results: Sequence[AnyResult], metrics: Sequence[str]) -> Grid:
        keys = self._key_columns(results)
        columns, shared_counts = [], []
        for kind, title in COUNT_TITLES.items():
            counts = [result.counts[kind] for result in results]
            if len(set(counts)) == 1:
                shared_counts.append(f"{counts[0]:,} {title}")
            else:
                columns.append(number_column(title, counts))
        for key in metrics:
            values = [result.metrics[key] for result in results]
            columns.append(metric_column(METRICS[key], values, [r.spread(key) for r in results]))
        units = "; ".join(filter(None, [scale_note(metrics), self.spread_words]))
        captions = [f"{units}."] if units else []
        captions += [*self.method_captions(results), *_undefined_captions(results, metrics)]
        return Grid(
            self.title(results), keys + columns, captions, len(keys), ", ".join(shared_counts)
        )

    def _interval_grid(self, results: Sequence[AnyResult], metrics: Sequence[str]) -> Grid:
        keys = self._key_columns(results)
        columns = []
        for key in metrics:
            ends = ((result.intervals or {}).get(key) for result in results)
            texts = (
                "-".join(scaled(METRICS[key], end) for end in pair) if pair else DASH
                for pair in ends
            )
            columns.append(texts_column(METRICS[key].title, texts))
        return Grid("95% intervals, as the test rows are resampled", keys + columns, keys=len(keys))

    def tables(self, report: Report[AnyResult], metrics: Sequence[str]) -> list[Grid]:
        metrics = metrics or self.usual_metrics(report.results)
        grids = []
        for results in grouped(report.results):
            grids.append(self._grid(results, metrics))
            if results[0].intervals:
                grids.append(self._interval_grid(results, metrics))
        return grids

    def summary(self, report: Report[AnyResult]) -> list[str]:
        ranked = by_risk(grouped(report.results)[0])
        best = ranked[0]
        name = self.series_names(report.results)[id(best)]
        numbers = f"an AURC of {scaled(METRICS['aurc'], best.metrics['aurc'] or 0)} (x 1000)"
        if (auroc := best.metrics["auroc_uosr"]) is not None:
            numbers += f" and a UOSR AUROC of {auroc:.1%}"
        verb = f"is the best of {len(ranked)}, with" if len(ranked) > 1 else "has"
        return [f"On {self.title(ranked)}, {name} {verb} {numbers}.", *_what_gets_through(best)]

    def glossary(self) -> str:
        return KINDS_OF_ROW

    def figures(self, report: Report[AnyResult]) -> "Iterator[Picture]":
        from uosr_cli.render.figures.results import by_group, of_methods

        results = [result for result in report.results if result.stratum() is None]
        return by_group(results, self.series_names(results), self.title, of_methods)

    def failures(self, report: Report[AnyResult]) -> list[Grid]:
        groups = grouped(report.results)
        grids = []
        for results in groups:
            best = by_risk(results)[0]
            is_ambiguous = len(groups) > 1 or bool(on_source(best, results))
            subtitle = self.title([best]) if is_ambiguous else ""
            grids += [grid._replace(subtitle=subtitle) for grid in failure_grids(best)]
        return grids
