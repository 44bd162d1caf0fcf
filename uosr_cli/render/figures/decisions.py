"""Figures of a rejector: where its threshold stands, and where new rows fall."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import PercentFormatter

from uosr_cli.deploy.aims import AIMS
from uosr_cli.deploy.auditing.report import Audited
from uosr_cli.deploy.fitting.report import Threshold
from uosr_cli.deploy.monitoring.report import Monitored
from uosr_cli.metrics.names import COUNT_TITLES, DECISION_METRICS
from uosr_cli.render.figures import layout, style
from uosr_cli.render.figures.style import GREY, KIND_COLOURS, Picture
from uosr_cli.render.tables.decisions import KIND_WORDS

_MOST_GROUPS = 25
_BANDS = (
    "accepted,\nconfident",
    "accepted,\nlow confidence",
    "rejected,\njust beyond",
    "rejected,\nfar",
)


def operating_point(result: Threshold) -> Iterator[Picture]:
    if result.curve is None or result.risk is None or result.coverage is None:
        return
    figure, axes = style.panel(
        "Risk against coverage", "Requests answered", "Wrong answers among them", 3.6
    )
    (curve,) = axes.plot(*result.curve, color="black")
    (dot,) = axes.plot(result.coverage, result.risk, "o", color=KIND_COLOURS[0], clip_on=False)
    dot.set_markersize(8 * style.scale())
    entries = [(curve, "any one threshold"), (dot, "this rejector")]
    if AIMS[result.aim].promises_risk:
        target = axes.axhline(result.target, color=KIND_COLOURS[1], linestyle="--")
        entries.append((target, "the target" if result.bound == "estimate" else "the promise"))
    axes.set(xlim=(0, 1), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend(figure, entries)
    yield Picture(
        "operating-point",
        "Measured on the calibration rows. A rejector with a promise stays below its target, to "
        "allow for sampling noise.",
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
    layout.name_bars(axes, _BANDS)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(figure, entries)
    yield Picture(
        "score-bands",
        "New classes that resemble known ones make the two middle bands grow.",
        figure,
    )


def audit_outcomes(result: Audited) -> Iterator[Picture]:
    kinds = [(place, kind) for place, kind in enumerate(COUNT_TITLES) if result.counts[kind]]
    figure, axes = style.panel("What the rejector accepts", "Share of the rows accepted", "", 2.6)
    for line, (place, kind) in enumerate(kinds):
        accepted, rows = result.accepted[kind], result.counts[kind]
        axes.barh(line, accepted / rows, 0.45, color=KIND_COLOURS[place])
        text = f" {KIND_WORDS[kind]}: {accepted:,} of {rows:,}"
        axes.text(0, line - 0.27, text, va="bottom", size=style.small_font())
    axes.set(xlim=(0, 1), ylim=(len(kinds) - 0.6, -0.7), xticks=np.linspace(0, 1, 5), yticks=[])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    yield Picture("outcomes", "Only the correct rows should be accepted.", figure)


def audit_risks(results: Sequence[Audited], promised: float | None) -> Iterator[Picture]:
    """Draw the risk on all rows, and below it that of the worst groups."""
    shown = [result for result in results if result.intervals["risk"]][:_MOST_GROUPS]
    if not shown:
        return
    names = ["all rows" if result.group is None else str(result.group) for result in shown]
    axes, rows = layout.row_panel("Risk", "Wrong answers among the accepted", names)
    picture = style.picture("risk", "Bars are 95% intervals. Red marks a broken promise.", axes)
    for line, result in enumerate(shown[:rows]):
        colour = style.ALARM if result.promise == "broken" else "black"
        axes.plot(np.array(result.intervals["risk"]), [line, line], color=colour)
        axes.plot(result.metrics["risk"] or 0, line, "o", color=colour)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if promised is not None:
        promise = axes.axvline(promised, color=KIND_COLOURS[1], linestyle="--")
        style.legend(picture.figure, [(promise, "the promise")])
    axes.autoscale(axis="x")
    axes.set_xlim(0, None)
    yield picture


def trend(periods: Sequence[Monitored]) -> Iterator[Picture]:
    if not periods:
        return
    figure = style.canvas(5.4)
    places = np.arange(len(periods))
    panels = figure.subplots(len(periods[0].metrics), sharex=True)
    drifted = np.array([period.drift for period in periods])
    for axes, (key, expected) in zip(panels, periods[0].expected.items()):
        values = np.array([period.metrics[key] for period in periods], float)
        low, high = np.array(
            [period.intervals[key] or [np.nan, np.nan] for period in periods], float
        ).T
        axes.fill_between(places, low, high, color="#E2E2E2", linewidth=0)
        axes.plot(places, values, color="black", marker="o", markersize=3 * style.scale())
        for place in places[drifted]:
            axes.axvspan(place - 0.5, place + 0.5, color=style.ALARM, alpha=0.18, linewidth=0)
        if expected is not None:
            axes.axhline(expected, color=KIND_COLOURS[0], linestyle="--", linewidth=1)
        axes.set_ylabel(DECISION_METRICS[key].title)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    shown = places[:: -(-len(places) // min(8, int(2 * figure.get_figwidth())))]
    names = [style.label(periods[place].group, 20) for place in shown]
    panels[-1].set_xticks(shown, names, rotation=30, ha="right")
    figure.align_ylabels()
    caption = (
        "Red periods have drifted. Grey is the 95% interval, and the dashed line is the value in "
        "calibration."
    )
    yield Picture("trend", caption, figure)
