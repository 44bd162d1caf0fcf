"""The sizes, colours and legends that all figures share."""

import re
import zlib
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from uosr_cli.lists import unique
from uosr_cli.render.tables.grid import printable
from uosr_cli.scorers.catalogue import DEFAULT_METHODS

WIDTH = 6.0  # inches, unless a size is requested
_FONT, _LEAST_FONT = 10.5, 7.5  # points
_SMALL = 0.87  # the small font's size, as a share of the normal one
# Okabe and Ito's colours for the kinds of row. Most of those for methods are Paul Tol's.
KIND_COLOURS = ("#0072B2", "#E69F00", "#CC79A7")
KIND_NAMES = ("InC: correct", "InW: misclassified", "OoD: unknown")
_METHOD_COLOURS = (
    "#000000",
    "#117733",
    "#882255",
    "#33BBAA",
    "#332288",
    "#999933",
    "#88CCEE",
    "#8C5A2B",
    "#BB55DD",
    "#E6C229",
    "#2277EE",
    "#FF8833",
    "#FF99BB",
)
LINES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
GREY = "#B8B8B8"
_NAMED_AMONG_MANY = 6
_USUAL = (DEFAULT_METHODS[-1], *DEFAULT_METHODS[:-1])  # these have the first colours
ALARM = "#CC3311"
_LEGEND_SHARE = 0.36  # the most of a requested height that a legend may take
_HANDLE, _COLUMN_GAP, _LEGEND_LINE = 2.0, 1.1, 1.35  # in font sizes
HIGHLIGHTED: ContextVar[Sequence[str]] = ContextVar("highlighted", default=())
SIZE: ContextVar[tuple[float, float] | None] = ContextVar("size", default=None)


def scale() -> float:
    """How large text, lines and dots are at the requested size, as a share of the default."""
    width, height = SIZE.get() or (WIDTH, 4)
    return max(_LEAST_FONT / _FONT, min(width / WIDTH, height / 4, 1))


def small_font() -> float:
    """The size of ticks, legends and labels of points, in points."""
    return _SMALL * _FONT * scale()


def settings() -> dict[Any, Any]:
    """matplotlib's settings for the requested size."""
    size = SIZE.get()
    lengths = {
        "font.size": _FONT,
        "axes.linewidth": 0.8,
        "axes.labelpad": 4,
        "axes.titlepad": 5,
        "grid.linewidth": 0.8,
        "lines.linewidth": 1.5,
        "lines.markersize": 6,
    }
    for axis in "xy":
        lengths |= {f"{axis}tick.major.{key}": 3 for key in ("size", "pad")}
        lengths[f"{axis}tick.major.width"] = 0.8
    small = ("xtick.labelsize", "ytick.labelsize", "legend.fontsize", "legend.title_fontsize")
    return {
        **{key: length * scale() for key, length in lengths.items()},
        **dict.fromkeys(small, small_font()),
        "axes.titlesize": "medium",
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "figure.constrained_layout.wspace": 0.05,
        "grid.color": "#ECECEC",
        "legend.frameon": False,
        "legend.handlelength": _HANDLE,
        "legend.handletextpad": 0,
        "legend.columnspacing": _COLUMN_GAP,
        "legend.labelspacing": 0.3,
        "legend.borderpad": 0.1,
        "legend.borderaxespad": 0.3,
        "savefig.dpi": 300 if size and max(size) <= 10 else 160,
        "svg.hashsalt": "uosr",
        "pdf.fonttype": 42,
        "text.hinting": "none",  # so that text is as wide in every format
    }


class Picture(NamedTuple):
    name: str  # a file's stem
    caption: str
    figure: Figure
    section: str = ""  # the title of the results that it shows


def picture(name: str, caption: str, axes: Axes) -> Picture:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Picture(name, caption, figure)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def label(text: object, most: int = 34) -> str:
    """Text for a figure, of at most `most` letters, in which dollar signs start no formula.

    Of "model: method: value", the longest parts are cut in the middle first.
    """
    parts = printable(str(text)).split(": ")
    cuts = (": ".join(_cut(part, limit) for part in parts) for limit in range(most, 5, -1))
    shown = next((cut for cut in cuts if len(cut) <= most), _cut(": ".join(parts), most))
    return shown.replace("$", r"\$")


@lru_cache(maxsize=4096)
def text_width(text: str, points: float) -> float:
    """The width of the longest line, in inches."""
    font, lines = FontProperties(size=points), text.replace(r"\$", "$").split("\n")
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return max(widths) / 72


def canvas(height: float) -> Figure:
    """An empty figure of the requested size, or else of the default width and this height."""
    figure = Figure(SIZE.get() or (WIDTH, height), layout="constrained")
    FigureCanvasAgg(figure)  # keeps one renderer for measuring text
    return figure


def panel(title: str, x: str, y: str, height: float = 4.6) -> tuple[Figure, Axes]:
    figure = canvas(height)
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.grid()
    return figure, axes


def _legend_lines(texts: Sequence[str], inches: float) -> int | None:
    """The fewest lines that hold the entries in this width; None if one column is too wide."""
    em = small_font() / 72
    widths = [text_width(text, small_font()) + (_HANDLE + _COLUMN_GAP) * em for text in texts]
    for lines in range(1, len(texts) + 1):
        columns = np.array_split(widths, -(-len(texts) // lines))
        if sum(map(max, columns)) <= inches:
            return lines
    return None


def legend(figure: Figure, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Put a legend below the axes, in as many columns as fit.

    A figure of the default size grows to make room. At a requested size, long entries are
    shortened, and as a last resort the final ones are left out.
    """
    width, height = figure.get_size_inches()
    line_height = _LEGEND_LINE * small_font() / 72
    most_lines = _LEGEND_SHARE * height / line_height - bool(title) if SIZE.get() else len(entries)
    attempts = [(len(entries), letters) for letters in (60, *range(40, 15, -2))]
    attempts += [(count, 16) for count in range(len(entries) - 2, 0, -1)]
    for count, letters in attempts:
        shown = list(entries[:count])
        if count < len(entries):
            shown.append((Line2D([], [], linestyle=""), f"and {len(entries) - count} more"))
        # The space keeps a name that starts with an underscore, which matplotlib would drop.
        texts = [
            "\N{NO-BREAK SPACE}" + label(text.replace(r"\$", "$"), letters) for _, text in shown
        ]
        lines = _legend_lines(texts, width - 0.05)
        if lines and lines <= most_lines:
            break
    lines = lines or len(texts)
    if not SIZE.get():
        figure.set_figheight(height + line_height * (lines + bool(title)))
    handles, columns = [handle for handle, _ in shown], -(-len(shown) // lines)
    figure.legend(handles, texts, loc="outside lower center", ncols=columns, title=title)


def kind_legend(figure: Figure, present: Sequence[bool], *more: tuple[Any, str]) -> None:
    handles = [
        Line2D([], [], color=colour, linewidth=5 * scale(), solid_capstyle="butt")
        for colour in KIND_COLOURS
    ]
    entries = [entry for entry, shown in zip(zip(handles, KIND_NAMES), present) if shown]
    legend(figure, [*entries, *more])


def bare(name: str) -> str:
    """A method's name without the marks of its tuning and of the splits that it learned from."""
    return re.sub(r" \([tvro,]+\)$", "", name)


def _colour_numbers(names: Sequence[str]) -> dict[str, int]:
    """Each name prefers one colour. If that is taken, it gets the next one that is free."""
    count = len(_METHOD_COLOURS)
    numbers: dict[str, int] = {}
    preferred = {
        name: _USUAL.index(bare(name))
        if bare(name) in _USUAL
        else zlib.crc32(bare(name).encode(errors="replace")) % count
        for name in sorted(names, key=lambda name: (bare(name) not in _USUAL, name))
    }
    for step in range(count):
        for name, first in preferred.items():
            if name not in numbers and (first + step) % count not in numbers.values():
                numbers[name] = (first + step) % count
    return numbers


class Palette:
    """A colour for each method. With more methods than colours, all but the best six are grey."""

    def __init__(self, best_first: Sequence[str]) -> None:
        self._pinned = [name for name in best_first if bare(name) in HIGHLIGHTED.get()]
        many = len(best_first) > len(_METHOD_COLOURS)
        self.named = unique([*self._pinned, *best_first[: _NAMED_AMONG_MANY if many else None]])
        self._looks = {
            name: (_METHOD_COLOURS[number], number)
            for name, number in _colour_numbers(self.named).items()
        } | {name: (ALARM, pattern) for pattern, name in enumerate(sorted(self._pinned))}

    def line(self, name: str) -> dict[str, Any]:
        if name not in self.named:
            return {"color": GREY, "linewidth": 0.6 * scale(), "zorder": 1.8}
        colour, pattern = self._looks[name]
        return {
            "color": colour,
            "linestyle": LINES[pattern % len(LINES)],
            "linewidth": (2.8 if name in self._pinned else 1.6) * scale(),
            "zorder": 3 - self.named.index(name) / 100,
        }

    def dot(self, name: str) -> dict[str, Any]:
        if name not in self.named:
            return {"color": "#8C8C8C", "marker": "o", "markersize": 4 * scale()}
        colour, pattern = self._looks[name]
        return {
            "color": colour,
            "marker": _MARKERS[pattern % len(_MARKERS)],
            "markersize": 5.5 * scale(),
        }

    def legend(
        self,
        figure: Figure,
        texts: dict[str, str],
        *more: tuple[Any, str],
        dots: bool = False,
        title: str | None = None,
    ) -> None:
        """`texts` has the words for each method that was drawn."""
        entries = [
            (Line2D([], [], **self.line(name) | (self.dot(name) if dots else {})), texts[name])
            for name in self.named
            if name in texts
        ]
        if others := len(texts) - len(entries):
            entries.append((Line2D([], [], color=GREY), f"{others} others"))
        legend(figure, [*entries, *more], title=title)
