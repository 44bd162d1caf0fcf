"""Methods as points in the plane of two AUROCs: the paper's Figures 2 and 4."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS
from uosr_cli.numerics.arrays import Array
from uosr_cli.render.figures import layout, style
from uosr_cli.render.figures.style import GREY, Palette, Picture, bare, label
from uosr_cli.render.figures.trends import axis_title
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import DEFAULT_METHODS

_CROWD = 20
_LABELS_PER_SQUARE_INCH = 1.5
_PLANE = ("auroc_inc_inw", "auroc_inc_ood")
_QUADRANTS = {"Q1": (0.98, 0.97), "Q2": (0.02, 0.97), "Q3": (0.02, 0.03), "Q4": (0.98, 0.03)}


def _label_points(axes: Axes, names: Sequence[str], points: Any) -> None:
    """Each label takes the nearest free place, if there is one. Far ones get a line."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    layout.fit(figure)
    to_points = 72 / figure.dpi
    font = min(style.small_font(), 8)
    places = axes.transData.transform(points) * to_points
    frame = np.multiply(axes.bbox.extents, to_points)
    dots = np.vstack([line.get_xydata() for line in axes.lines])
    dots = axes.transData.transform(dots) * to_points
    corners = [np.multiply(text.get_window_extent().extents, to_points) for text in axes.texts]
    taken = np.vstack([np.hstack([dots - 2.5, dots + 2.5]), *corners])
    angles = np.radians([0, 180, 90, 270, *range(15, 360, 30)])
    directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (24, 1))
    reaches = np.repeat(np.arange(4, 4 + 24 * 7, 7), len(angles))[:, None]
    for name, point, place in zip(names, points, places):
        half = np.array([36 * style.text_width(name, font) + 1, 0.58 * font])
        offsets = directions * reaches + np.sign(directions.round(3)) * half
        boxes = np.hstack([place + offsets - half, place + offsets + half])
        clashes = (
            ((boxes[:, None, :2] < taken[:, 2:]) & (boxes[:, None, 2:] > taken[:, :2]))
            .all(2)
            .sum(1)
        )
        outside = ((boxes[:, :2] < frame[:2]) | (boxes[:, 2:] > frame[2:])).any(axis=1)
        best = np.argmin(clashes + 99 * outside)
        if (clashes + outside)[best]:
            continue
        taken = np.vstack([taken, boxes[best]])
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
        axes.annotate(
            name,
            point,
            offsets[best],
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=font,
            arrowprops=leader if reaches[best] > 5 else None,
        ).set_in_layout(False)


def _auroc_plane(
    points: Mapping[str, Array],
    unlabelled: Collection[str],
    palette: Palette,
    title: str,
    keys: Sequence[str] = _PLANE,
    quadrants: bool = False,
) -> Axes:
    x_title, y_title = (axis_title(METRICS[key]) for key in keys)
    figure, axes = style.panel(title, x_title, y_title, 4.6 if len(points) < _CROWD else 6.5)
    for name, point in points.items():
        axes.plot(*point, **palette.dot(name))
    axes.margins(0.14, 0.08)
    axes.set(xlim=(None, min(axes.get_xlim()[1], 104)), ylim=(None, min(axes.get_ylim()[1], 102)))
    for name, (x, y) in _QUADRANTS.items() if quadrants else ():
        sides = {"ha": "right" if x > 0.5 else "left", "va": "top" if y > 0.5 else "bottom"}
        axes.text(x, y, name, transform=axes.transAxes, color="#777777", fontdict=sides)
    room = int(_LABELS_PER_SQUARE_INCH * figure.get_size_inches().prod())
    by_priority = unique(name for name in (*palette.named, *points) if name in points)
    if labelled := [name for name in by_priority if name not in unlabelled][:room]:
        places = np.array([points[name] for name in labelled])
        _label_points(axes, [label(name, 24) for name in labelled], places)
    return axes


def _points(group: Mapping[str, Result], keys: Sequence[str]) -> dict[str, Array]:
    pairs = {name: [result.metrics[key] for key in keys] for name, result in group.items()}
    return {name: 100 * np.array(pair) for name, pair in pairs.items() if None not in pair}


def _baseline(points: Mapping[str, Array]) -> str | None:
    """Find the plain softmax. Of several, take the weakest, as the paper's Figure 4 does."""
    plain = [n for n in points if bare(n).lower().endswith((DEFAULT_METHODS[0], "softmax"))]
    return min(plain, key=lambda name: points[name].sum(), default=None)


def uosr_against_osr(group: Mapping[str, Result], palette: Palette) -> Iterator[Picture]:
    keys = ("auroc_osr", "auroc_uosr")
    if len(points := _points(group, keys)) > 1:
        unlabelled = set(points) - set(palette.named) if len(points) >= _CROWD else ()
        axes = _auroc_plane(points, unlabelled, palette, "UOSR against OSR", keys)
        axes.set_autoscale_on(False)
        axes.plot([0, 100], [0, 100], color=GREY, linestyle=":")
        caption = "Above the diagonal, a score suits UOSR better than OSR: the paper's Figure 2."
        yield style.picture("uosr-against-osr", caption, axes)


def two_aurocs(group: Mapping[str, Result], palette: Palette) -> Iterator[Picture]:
    if len(points := _points(group, _PLANE)) < 2:
        return
    # Many methods bunch up in one corner, which then gets a figure of its own.
    corner = np.percentile(list(points.values()), 22, axis=0)
    bunch = {n: p for n, p in points.items() if len(points) >= _CROWD and (p >= corner).all()}
    baseline = _baseline(points)
    title = "Rejecting InW against rejecting OoD"
    axes = _auroc_plane(points, bunch, palette, title, quadrants=bool(baseline))
    caption = "Upper right is better: UOSR needs both. This is the paper's Figure 4."
    if baseline:
        axes.axvline(points[baseline][0], color=GREY, linewidth=1, linestyle="--")
        axes.axhline(points[baseline][1], color=GREY, linewidth=1, linestyle="--")
        caption += f" The lines cross at {baseline}, and the methods in Q1 beat it on both axes."
    if bunch:
        low, high = np.min(list(bunch.values()), axis=0), np.max(list(bunch.values()), axis=0)
        axes.add_patch(Rectangle(low - 0.5, *high - low + 1, fill=False, edgecolor=GREY))
        caption += " The box is enlarged next."
    yield style.picture("inw-against-ood", caption, axes)
    if bunch:
        axes = _auroc_plane(bunch, (), palette, f"The {len(bunch)} methods in the box")
        yield style.picture("inw-against-ood-detail", "Upper right is better.", axes)
