"""Figures of a rejector: where its threshold stands, and where new rows fall."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import PercentFormatter

from uosr_cli.deploy.aims import AIMS
from uosr_cli.deploy.auditing.audit import Audited
from uosr_cli.deploy.fitting.report import Threshold
from uosr_cli.deploy.monitoring.monitor import Monitored
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.render.figures import style
from uosr_cli.render.figures.style import GREY, KIND_COLOURS, Picture

_MOST_GROUPS = 25
_BANDS = ("accepted,\nsure", "accepted,\ndoubtful", "rejected,\njust beyond", "rejected,\nfar")


def operating_point(result: Threshold) -> Iterator[Picture]:
    if result.curve is None or result.risk is None or result.coverage is None:
        return
    figure, axes = style.panel(
        "Risk against coverage", "Requests answered", "Wrong answers among them", 3.6
    )
    entries = [
        (axes.plot(*result.curve, color="black", linewidth=1.4)[0], "any one threshold"),
        (
            axes.plot(result.coverage, result.risk, "o", color=KIND_COLOURS[0], markersize=8)[0],
            "this rejector",
        ),
    ]
    if AIMS[result.aim].promises_risk:
        entries.append(
            (axes.axhline(result.target, color=KIND_COLOURS[1], linestyle="--"), "the promise")
        )
    axes.set(xlim=(0, 1), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend(figure, entries, 3)
    yield Picture(
        "operating-point",
        "On the calibration rows. A promise keeps a margin for their noise.",
        figure,
    )


def score_bands(result: Monitored) -> Iterator[Picture]:
    if result.bands is None:
        return
    figure, axes = style.panel("Where the rows fall", "", "Share of the rows", 3.4)
    sides = zip((-0.19, 0.19), result.bands, (GREY, "#444444"), ("calibration", "now"))
    entries = [
        (axes.bar(np.arange(4) + offset, shares, 0.36, color=colour), name)
        for offset, shares, colour, name in sides
    ]
    axes.set_xticks(range(4), _BANDS)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(figure, entries)
    yield Picture(
        "score-bands", "New classes that pass as known ones swell the middle two.", figure
    )


def audit_outcomes(result: Audited) -> Iterator[Picture]:
    figure, axes = style.panel("What the rejector accepts", "Share of the rows accepted", "", 2.6)
    kinds = [(place, kind) for place, kind in enumerate(COUNT_TITLES) if result.counts[kind]]
    for line, (place, kind) in enumerate(kinds):
        bar = axes.barh(
            line, result.accepted[kind] / result.counts[kind], color=KIND_COLOURS[place]
        )
        axes.bar_label(bar, [f"{result.accepted[kind]:,} of {result.counts[kind]:,}"], padding=3)
    axes.set_yticks(range(len(kinds)), [style.KIND_NAMES[place] for place, _ in kinds])
    axes.set_xticks(np.linspace(0, 1, 5))
    axes.set(xlim=(0, 1.35), ylim=(len(kinds) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    yield Picture("outcomes", "Only the correct rows should be accepted.", figure)


def audit_risks(results: Sequence[Audited], promised: float | None) -> Iterator[Picture]:
    """The whole first, and then the worst groups."""
    shown = [result for result in results if result.intervals["risk"]][:_MOST_GROUPS]
    if not shown:
        return
    figure, axes = style.panel(
        "Risk", "Wrong answers among the accepted", "", 1.4 + 0.25 * len(shown)
    )
    for line, result in enumerate(shown):
        colour = style.ALARM if result.promise == "broken" else "black"
        axes.plot(np.array(result.intervals["risk"]), [line, line], color=colour)
        axes.plot(result.metrics["risk"] or 0, line, "o", color=colour)
    names = ["all rows" if r.group is None else style.label(r.group, 24) for r in shown]
    axes.set_yticks(range(len(shown)), names)
    axes.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if promised is not None:
        promise = axes.axvline(promised, color=KIND_COLOURS[1], linestyle="--")
        axes.autoscale(axis="x")
        style.legend(figure, [(promise, "the promise")])
    yield Picture("risk", "Bars are 95% intervals. Red marks a broken promise.", figure)
