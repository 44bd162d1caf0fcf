"""Figures of one group of results, drawn from their rows."""

from collections.abc import Callable, Iterator, Mapping
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from uosr_cli.metrics.curves import Curve, axis_scale
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.ranking import KINDS
from uosr_cli.numerics.arrays import Array
from uosr_cli.render.figures import style
from uosr_cli.render.figures.style import GREY, KIND_COLOURS, Palette, Picture, label
from uosr_cli.render.figures.trends import axis_title
from uosr_cli.render.tables.grid import scaled
from uosr_cli.reports.details import Detail
from uosr_cli.reports.result import Result

Group: TypeAlias = Mapping[str, tuple[Result, Detail]]  # by name, best first
_LEAST_PANEL = (0.9, 0.55)  # inches, with its title and ticks
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _score_axis(axes: Axes, scale: str, low: float, high: float, size: float) -> None:
    if scale == "symlog":
        axes.set_xscale("asinh", linear_width=size)
        ticks = [0.0] if low <= 0 <= high else []
        ticks += [
            sign * 10.0**power
            for sign, end in ((-1, -low), (1, high))
            if end > 30 * size
            for power in np.unique(np.linspace(np.log10(30 * size), np.log10(end), 2).astype(int))
        ]
        axes.set_xticks(sorted(ticks), [f"{tick:g}" for tick in sorted(ticks)])
    elif scale == "log":
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(low, high)


def _grid(panels: int) -> tuple[int, int]:
    """Lines and columns for as many of the panels as stay readable at the requested size."""
    if not (size := style.SIZE.get()):
        columns = min(panels, 2 if panels <= 8 else 3)
        return -(-panels // columns), columns
    width, height = size[0] - 0.2, size[1] - 0.4
    least_width, least_height = np.multiply(_LEAST_PANEL, style.small_font() / 6.5)

    def merit(shape: tuple[int, int]) -> tuple[int, float]:
        lines, columns = shape
        return min(panels, lines * columns), min(width / columns / 1.5, height / lines)

    shapes = [
        (min(-(-panels // columns), int(height / least_height)), columns)
        for columns in range(1, min(panels, int(width / least_width)) + 1)
    ]
    return max(shapes, key=merit)


def distributions(group: Group, palette: Palette) -> Iterator[Picture]:
    names = [name for name in palette.named if name in group] or list(group)[:1]
    lines, columns = _grid(len(names))
    names = [name for name in group if name in names[: lines * columns]]
    figure = style.canvas(0.4 + {1: 3, 2: 1.55}.get(columns, 1.25) * lines)
    is_narrow = figure.get_figwidth() / columns < 1.5
    for place, name in enumerate(names):
        edges, counts, scale, size = group[name][1].histogram
        axes = figure.add_subplot(lines, columns, place + 1)
        for kind, colour in zip(counts, KIND_COLOURS):
            if kind.any():
                axes.stairs(kind / kind.sum(), edges, fill=True, color=colour, alpha=0.22)
                axes.stairs(kind / kind.sum(), edges, color=colour, linewidth=1.2 * style.scale())
        _score_axis(axes, scale, edges[0], edges[-1], size)
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        if is_narrow:
            axes.set_title(label(name, 60), fontsize=style.small_font(), pad=2)
            axes.set_yticks([])
        else:
            axes.set_title(label(name, 60))
            axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
        if place // columns == lines - 1:
            axes.set_xlabel("Uncertainty")
    figure.supylabel("Share of each kind's rows", fontsize="medium")
    style.kind_legend(figure, [kind.any() for kind in counts])
    caption = "Scores of each kind of row. A good method puts InC left of both other kinds."
    if len(names) < len(group):
        caption += f" It shows {len(names)} of the {len(group)} results."
    yield Picture("distributions", caption, figure)


def _curves(
    axes: Axes,
    group: Group,
    palette: Palette,
    metric: str,
    points: Callable[[Curve], tuple[Array, Array]],
    stepped: bool = False,
) -> dict[str, str]:
    texts = {}
    for name, (result, detail) in group.items():
        if (value := result.metrics[metric]) is not None:
            every_row = len(detail.curve.accepted) == detail.curve.accepted[-1] + 1
            drawstyle = "steps-pre" if stepped and every_row else "default"
            axes.plot(*points(detail.curve), label=name, drawstyle=drawstyle, **palette.line(name))
            texts[name] = f"{label(name, 50)}: {scaled(METRICS[metric], value)}"
    return texts


def risk_coverage(group: Group, palette: Palette) -> Iterator[Picture]:
    figure, axes = style.panel(
        "Risk against coverage", "Coverage: rows accepted", "Risk: errors among them", 4
    )
    texts = _curves(
        axes, group, palette, "aurc", lambda c: (c.accepted / c.accepted[-1], c.risk()), True
    )
    counts = max((result.counts for result, _ in group.values()), key=lambda kinds: kinds["inc"])
    correct = counts["inc"] / sum(counts.values())
    coverage = np.r_[0, np.linspace(max(correct, 1e-9), 1, 100)]
    best = np.maximum(1 - correct / np.maximum(coverage, 1e-9), 0)
    area = axes.fill_between(coverage, best, color="#E2E2E2", linewidth=0)
    curves = (detail.curve for _, detail in group.values())
    # The risk of the first few rows is noise, and would squash the rest.
    highest = max(c.risk()[c.accepted >= 0.02 * c.accepted[-1]].max() for c in curves)
    axes.set(xlim=(0, 1), ylim=(0, 1.08 * highest or 1))
    _in_percent(axes)
    palette.legend(figure, texts, (area, "the best possible"), title=axis_title(METRICS["aurc"]))
    yield Picture(
        "risk-coverage", "Lower is better. The legend gives each area, the AURC, x 1000.", figure
    )


def _rates(
    group: Group,
    palette: Palette,
    titles: tuple[str, str, str],
    metric: str,
    points: Callable[[Curve], tuple[Array, Array]],
) -> Iterator[Axes]:
    if any(result.metrics[metric] is not None for result, _ in group.values()):
        figure, axes = style.panel(*titles, 4)
        palette.legend(
            figure, _curves(axes, group, palette, metric, points), title=axis_title(METRICS[metric])
        )
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
        _in_percent(axes)
        yield axes


def _probit(rates: Array) -> Array:
    """Rates of 0 and 1 are infinitely far off, so they leave a gap."""
    inverse = NormalDist().inv_cdf
    return np.array([inverse(rate) if 1e-9 < rate < 1 - 1e-9 else np.nan for rate in rates])


def operating_curves(group: Group, palette: Palette) -> Iterator[Picture]:
    def roc(c: Curve) -> tuple[Array, Array]:
        return (c.inw + c.ood) / (c.inw + c.ood)[-1], c.inc / c.inc[-1]

    def osr(c: Curve) -> tuple[Array, Array]:
        return c.ood / c.ood[-1], (c.inc + c.inw) / (c.inc + c.inw)[-1]

    def oscr(c: Curve) -> tuple[Array, Array]:
        return c.ood / c.ood[-1], c.inc / (c.inc + c.inw)[-1]

    def det(c: Curve) -> tuple[Array, Array]:
        return _probit(c.ood / c.ood[-1]), _probit(1 - (c.inc + c.inw) / (c.inc + c.inw)[-1])

    for axes in _rates(
        group, palette, ("ROC", "InW and OoD rows accepted", "InC rows accepted"), "auroc_uosr", roc
    ):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        yield style.picture("roc", "Upper left is better. The legend gives the UOSR AUROC.", axes)
    titles = ("ROC, known against unknown", "OoD rows accepted", "Known rows accepted")
    for axes in _rates(group, palette, titles, "auroc_osr", osr):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        yield style.picture("roc-osr", "Misclassified rows count as known here.", axes)
    for axes in _rates(
        group,
        palette,
        ("OSCR", "OoD rows accepted", "Known rows accepted and correct"),
        "oscr",
        oscr,
    ):
        yield style.picture(
            "oscr",
            "Upper left is better. Each curve ends at the accuracy, and the legend gives its area.",
            axes,
        )
    for axes in _rates(
        group, palette, ("DET", "OoD rows accepted", "Known rows rejected"), "eer", det
    ):
        places, texts = _probit(np.array(_DET_TICKS)), [f"{100 * tick:g}%" for tick in _DET_TICKS]
        axes.set_xticks(places, texts)
        axes.set_yticks(places, texts)
        axes.set(xlim=(places[0], places[-1]), ylim=(places[0], places[-1]))
        yield style.picture(
            "det", "Lower left is better; the axes are probit. The legend gives the EER.", axes
        )


def fusion(group: Group, palette: Palette) -> Iterator[Picture]:
    fused = [(name, detail.fusion) for name, (_, detail) in group.items() if detail.fusion]
    for name, (u0, u1, kinds, level) in fused[:1]:
        figure, axes = style.panel(
            f"The two terms of {label(name)}", "u0: softmax uncertainty", "u1: few-shot uncertainty"
        )
        for kind, marker in zip(KINDS[::-1], "^xo"):
            rows = kinds == kind
            axes.scatter(
                u0[rows],
                u1[rows],
                9 * style.scale() ** 2,
                KIND_COLOURS[kind],
                marker=marker,
                alpha=0.6,
                linewidths=0.8 * style.scale() if marker == "x" else 0,
            )
        scale, low, high, _ = axis_scale(u0)
        if scale == "log":
            _score_axis(axes, scale, low / 2, high * 2, 1)
        line = axes.axhline(level, color="black", linestyle="--", linewidth=1.2)
        style.kind_legend(figure, np.isin(KINDS, kinds).tolist(), (line, f"lambda = {level:.3g}"))
        caption = (
            "Where u1 is above lambda, it is added to u0. This shows a sample of the rows, as in "
            "the paper's Figure 5."
        )
        yield Picture("fusion", caption, figure)


def reliability(group: Group, palette: Palette) -> Iterator[Picture]:
    binned = {name: detail.reliability for name, (_, detail) in group.items() if detail.reliability}
    if not binned:
        return
    figure, axes = style.panel("Reliability on known rows", "Confidence", "Accuracy", 4)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    if not set(binned) <= set(palette.named):
        palette = Palette(list(binned))
    entries = []
    for name in (name for name in binned if name in palette.named):
        counts, confidence, accuracy = binned[name]
        look = palette.line(name)
        (line,) = axes.plot(confidence, accuracy, **look)
        areas = (6 + 150 * counts / counts.sum()) * style.scale() ** 2
        axes.scatter(confidence, accuracy, areas, look["color"], zorder=3)
        entries.append((line, f"{label(name)}: ECE {group[name][0].metrics['ece']:.3f}"))
    axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.04))
    _in_percent(axes)
    style.legend(figure, entries)
    caption = "Below the diagonal is overconfident. A larger dot stands for more rows."
    yield Picture("reliability", caption, figure)
