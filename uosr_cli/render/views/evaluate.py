"""The metric table."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.metrics.names import METRICS
from uosr_cli.render.tables.grid import Grid, scaled
from uosr_cli.render.tables.results import (
    AUROCS,
    by_risk,
    group_title,
    grouped,
    result_grids,
    series_names,
)
from uosr_cli.reports.details import KEPT_SHARE
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_METRICS = ("accuracy", "aurc", *AUROCS)


def tables(report: Report[Result], metrics: Sequence[str]) -> list[Grid]:
    return result_grids(report, metrics, _METRICS)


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


def summary(report: Report[Result]) -> list[str]:
    groups = grouped(report.results)
    ranked = by_risk(groups[0])
    best, name = ranked[0], series_names(report.results)[id(ranked[0])]
    numbers = f"an AURC of {scaled(METRICS['aurc'], best.metrics['aurc'] or 0)} (x 1000)"
    if (auroc := best.metrics["auroc_uosr"]) is not None:
        numbers += f" and a UOSR AUROC of {auroc:.1%}"
    verb = f"is the best of {len(ranked)}, with" if len(ranked) > 1 else "has"
    return [f"On {group_title(groups[0])}, {name} {verb} {numbers}.", *_what_gets_through(best)]


def figures(report: Report[Result]) -> "Iterator[Picture]":
    from uosr_cli.render.figures.results import of_methods

    return of_methods(report)
