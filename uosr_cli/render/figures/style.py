"""Colours that mean the same in every figure, and text that stays text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uosr_cli.render.tables.grid import printable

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


def legend(figure: Figure, entries: Sequence[tuple[Any, str]], columns: int = 2) -> None:
    """Below the axes, where it covers nothing. The figure grows to make room."""
    figure.set_figheight(figure.get_figheight() + 0.21 * -(-len(entries) // columns))
    # The space keeps a name that starts with an underscore, which matplotlib would drop.
    texts = [f"\N{NO-BREAK SPACE}{text}" for _, text in entries]
    handles = [handle for handle, _ in entries]
    figure.legend(handles, texts, loc="outside lower center", ncols=columns, handletextpad=0.3)


def kind_legend(figure: Figure, present: Sequence[bool], *more: tuple[Any, str]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=5) for colour in KIND_COLOURS]
    entries = [entry for entry, shown in zip(zip(handles, KIND_NAMES), present) if shown]
    legend(figure, [*entries, *more], 2 if more else 3)


class Palette:
    """One look for each method, across a report. Past ten, the best six keep theirs."""

    def __init__(self, best_first: Sequence[str]) -> None:
        many = len(best_first) > len(_METHOD_COLOURS)
        self.named = list(best_first[:_NAMED_AMONG_MANY] if many else best_first)

    def line(self, name: str) -> dict[str, Any]:
        if name not in self.named:
            return {"color": GREY, "linewidth": 0.6, "zorder": 1.8}
        place = self.named.index(name)
        return {
            "color": _METHOD_COLOURS[place],
            "linestyle": LINES[place % len(LINES)],
            "linewidth": 1.6,
            "zorder": 3 - place / 100,
        }

    def dot(self, name: str) -> dict[str, Any]:
        marker = _MARKERS[self.named.index(name) % len(_MARKERS)] if name in self.named else "o"
        colour = self.line(name)["color"] if name in self.named else "#8C8C8C"
        return {"color": colour, "marker": marker, "markersize": 5.5 if name in self.named else 4}

    def legend(
        self, figure: Figure, texts: dict[str, str], *more: tuple[Any, str], dots: bool = False
    ) -> None:
        """`texts` has the words for each method that was drawn."""
        entries = [
            (Line2D([], [], **self.line(name) | (self.dot(name) if dots else {})), texts[name])
            for name in self.named
            if name in texts
        ]
        if others := len(texts) - len(entries):
            entries.append((Line2D([], [], color=GREY), f"{others} others"))
        legend(figure, [*entries, *more])
