"""Colours that mean the same in every figure, and text that stays text."""

import re
import zlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uosr_cli.lists import unique
from uosr_cli.render.tables.grid import printable
from uosr_cli.scorers.catalogue import DEFAULT_METHODS

WIDTH = 6.0
# Okabe and Ito's colours for the kinds of row, and Paul Tol's for methods.
KIND_COLOURS = ("#0072B2", "#E69F00", "#CC79A7")
KIND_NAMES = ("InC: correct", "InW: misclassified", "OoD: unknown")
_METHOD_COLOURS = (
    "#000000",
    "#117733",
    "#882255",
    "#44AA99",
    "#332288",
    "#999933",
    "#88CCEE",
    "#663333",
    "#AA4499",
    "#DDCC77",
)
LINES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
GREY = "#B8B8B8"
_NAMED_AMONG_MANY = 6
SETTINGS: dict[Any, Any] = {
    "font.size": 10.5,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "grid.color": "#ECECEC",
    "axes.axisbelow": True,
    "savefig.dpi": 160,
    "svg.hashsalt": "uosr",
    "pdf.fonttype": 42,
}


_USUAL = (DEFAULT_METHODS[-1], *DEFAULT_METHODS[:-1])  # these never share a colour
ALARM = "#CC3311"
HIGHLIGHTED: ContextVar[Sequence[str]] = ContextVar("highlighted", default=())


class Picture(NamedTuple):
    name: str  # a file's stem
    caption: str
    figure: Figure
    section: str = ""  # the title of the results that it shows


def picture(name: str, caption: str, axes: Axes) -> Picture:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Picture(name, caption, figure)


def label(text: object, most: int = 34) -> str:
    """Without the dollar signs that would start a formula, and cut in the middle if long."""
    shown = printable(str(text))
    shown = shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"
    return shown.replace("$", r"\$")


def canvas(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def panel(title: str, x: str, y: str, height: float = 4.6) -> tuple[Figure, Axes]:
    figure = canvas(height)
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.grid()
    return figure, axes


def legend(
    figure: Figure, entries: Sequence[tuple[Any, str]], columns: int = 2, title: str | None = None
) -> None:
    """Below the axes, where it covers nothing. The figure grows to make room."""
    figure.set_figheight(figure.get_figheight() + 0.21 * (bool(title) - (-len(entries) // columns)))
    # The space keeps a name that starts with an underscore, which matplotlib would drop.
    texts = [f"\N{NO-BREAK SPACE}{text}" for _, text in entries]
    handles = [handle for handle, _ in entries]
    figure.legend(
        handles, texts, loc="outside lower center", ncols=columns, handletextpad=0.3, title=title
    )


def kind_legend(figure: Figure, present: Sequence[bool], *more: tuple[Any, str]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=5) for colour in KIND_COLOURS]
    entries = [entry for entry, shown in zip(zip(handles, KIND_NAMES), present) if shown]
    legend(figure, [*entries, *more], 2 if more else 3)


def bare(name: str) -> str:
    """Without the mark of the splits that it learned from."""
    return re.sub(r" \([vro,]+\)$", "", name)


class Palette:
    """A method's colour follows from its name. Past ten, only the best six and highlights show."""

    def __init__(self, best_first: Sequence[str]) -> None:
        self._pinned = [name for name in best_first if bare(name) in HIGHLIGHTED.get()]
        many = len(best_first) > len(_METHOD_COLOURS)
        self.named = unique([*self._pinned, *best_first[: _NAMED_AMONG_MANY if many else None]])
        self._looks: dict[str, tuple[str, int]] = {}
        for name in sorted(self.named, key=lambda name: (bare(name) not in _USUAL, name)):
            own = bare(name)
            number = (
                _USUAL.index(own) if own in _USUAL else zlib.crc32(own.encode(errors="replace"))
            )
            colour = (
                ALARM if name in self._pinned else _METHOD_COLOURS[number % len(_METHOD_COLOURS)]
            )
            # Where two share a colour, their lines and markers still differ.
            taken = {pattern % len(LINES) for c, pattern in self._looks.values() if c == colour}
            start = 0 if name in self._pinned else number
            free = (n for n in range(start, start + len(LINES)) if n % len(LINES) not in taken)
            self._looks[name] = colour, next(free, start)

    def line(self, name: str) -> dict[str, Any]:
        if name not in self.named:
            return {"color": GREY, "linewidth": 0.6, "zorder": 1.8}
        colour, pattern = self._looks[name]
        return {
            "color": colour,
            "linestyle": LINES[pattern % len(LINES)],
            "linewidth": 2.6 if name in self._pinned else 1.6,
            "zorder": 3 - self.named.index(name) / 100,
        }

    def dot(self, name: str) -> dict[str, Any]:
        if name not in self.named:
            return {"color": "#8C8C8C", "marker": "o", "markersize": 4}
        colour, pattern = self._looks[name]
        return {"color": colour, "marker": _MARKERS[pattern % len(_MARKERS)], "markersize": 5.5}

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
