"""Figures of a rejector: where its threshold stands, and where new rows fall."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import PercentFormatter

from uosr_cli.deploy.fitting.report import Threshold
from uosr_cli.deploy.monitoring.monitor import Monitored
from uosr_cli.render.figures import style
from uosr_cli.render.figures.style import GREY, KIND_COLOURS, Picture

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
    if result.aim == "max-risk":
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
