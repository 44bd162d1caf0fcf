"""Fitting a drawn figure's titles, labels and ticks into the room that they have."""

import re
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from uosr_cli.render.figures.style import SIZE, label, panel, small_font, text_width

_MOST_LINES = 3
_MOST_PASSES = 4
_BREAK = re.compile(r"(?<! x)\s(?![↑↓])")  # "x 1000 ↓" stays in one piece


def _shortened(text: str, inches: float, points: float) -> str:
    cuts = (label(text, most) for most in range(max(len(text), 4), 3, -1))
    return next((cut for cut in cuts if text_width(cut, points) <= inches), label(text, 4))


def wrapped(text: str, inches: float, points: float, most_lines: int = _MOST_LINES) -> str:
    """Break a label between words, and shorten the lines that are still too wide."""
    if text_width(text, points) <= inches:
        return text
    lines: list[str] = []
    for word in _BREAK.split(text.replace(r"\$", "$")):
        joined = " ".join([*lines[-1:], word])
        if lines and (len(lines) == most_lines or text_width(joined, points) <= inches):
            lines[-1] = joined
        else:
            lines.append(word)
    return "\n".join(_shortened(line, inches, points) for line in lines)


def name_bars(axes: Axes, names: Sequence[str]) -> None:
    """Label the places 0, 1, ... of the x axis with names that keep clear of each other."""
    inches = 0.88 * (axes.figure.bbox.width / axes.figure.dpi - 0.6) / len(names)
    axes.set_xticks(range(len(names)), [wrapped(name, inches, small_font()) for name in names])
    axes.set_xlim(-0.5, len(names) - 0.5)


def row_panel(title: str, x: str, names: Sequence[str]) -> tuple[Axes, int]:
    """A panel with a named row for each of the first names that fit, and how many those are."""
    figure, axes = panel(title, x, "", 1.3 + 0.2 * len(names))
    width, height = figure.get_size_inches()
    room = int((72 * height / small_font() - 10) / 1.25) if SIZE.get() else len(names)
    shown = [wrapped(label(name, 60), 0.45 * width, small_font(), 1) for name in names[:room]]
    if len(shown) < len(names):
        axes.set_title(f"{title} (first {len(shown)} of {len(names)})")
    axes.set_yticks(range(len(shown)), shown)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    return axes, len(shown)


def _wrap(text: Text, inches: float) -> bool:
    before = text.get_text()
    text.set_text(wrapped(before, inches, float(text.get_fontsize())))
    return text.get_text() != before


def _thin_ticks(axis: Axis) -> bool:
    """Drop each tick whose label would touch the one before it."""
    low, high = sorted(axis.get_view_interval())
    places = axis.get_majorticklocs()
    shown = [
        (place, text)
        for place, text in zip(places, axis.get_majorticklabels())
        if low <= place <= high and not text.get_rotation()
    ]
    kept, last_box = [], None
    for place, text in shown:
        box = text.get_window_extent().padded(0.2 * float(text.get_fontsize()), 0)
        if last_box is None or not box.overlaps(last_box):
            kept.append(place)
            last_box = box
    if len(kept) < len(shown):
        axis.set_major_locator(FixedLocator(kept))
    return len(kept) < len(shown)


def _fit_panel(axes: Axes, dpi: float) -> bool:
    """Return whether anything changed. A label may overhang its axes a little."""
    width, height = axes.bbox.width / dpi, axes.bbox.height / dpi
    titles = (t for t in axes.get_children() if isinstance(t, Text) and t not in axes.texts)
    changes = (
        *(_wrap(title, width) for title in titles),
        _wrap(axes.xaxis.label, width + 0.05),
        _wrap(axes.yaxis.label, height + 0.05),
        _thin_ticks(axes.xaxis),
        _thin_ticks(axes.yaxis),
    )
    return any(changes)


def _is_within_canvas(figure: Figure) -> bool:
    corners = figure.get_tightbbox().corners()
    return figure.bbox_inches.count_contains(corners) == len(corners)


def fit(figure: Figure) -> None:
    """Place the axes, then wrap and thin their text until it fits them."""
    engine = figure.get_layout_engine()
    assert engine is not None
    for axes in figure.axes:  # so that they keep their ticks when drawn under other settings
        axes.tick_params(labelsize=small_font())
    for _ in range(_MOST_PASSES):
        engine.execute(figure)
        changes = [_fit_panel(axes, figure.dpi) for axes in figure.axes]
        # Resized axes may choose other ticks, which need other margins.
        if not any(changes) and _is_within_canvas(figure):
            break
