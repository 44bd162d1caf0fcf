"""A table of finished text, which the terminal, Markdown, LaTeX and HTML all show alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from uosr_cli.metrics.names import Metric

DASH = "-"


class Cell(NamedTuple):
    text: str
    best: bool = False
    second_best: bool = False
    mark: str = ""  # the sign of a test, which follows the text


class Column(NamedTuple):
    title: str
    cells: list[Cell]
    numeric: bool = False
    higher_is_better: bool | None = None
    group: str = ""  # a heading that it shares with its neighbours
    family: str = ""  # the groups of one family stay together when a table is split


class Grid(NamedTuple):
    title: str
    columns: list[Column]
    captions: Sequence[str] = ()
    keys: int = 1  # leading columns that name a row, repeated if the table must be split
    subtitle: str = ""
    sections: Sequence[int] = ()  # their first rows; the first column then holds their titles
    wide: bool = False  # whether it spans both columns of a paper
    own_latex: Sequence[str] = ()  # texts that the user wrote in LaTeX, and that stay as they are

    def full_title(self) -> str:
        return f"{self.title}: {self.subtitle}" if self.subtitle else self.title

    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns)))


def printable(text: str) -> str:
    """Users' text on one line, with no character that a terminal would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def text_column(title: str, values: Iterable[object]) -> Column:
    return Column(title, [Cell(DASH if value is None else str(value)) for value in values])


def number_column(title: str, values: Iterable[float | None], style: str = ",") -> Column:
    return Column(title, [Cell(DASH if v is None else format(v, style)) for v in values], True)


def texts_column(title: str, texts: Iterable[str]) -> Column:
    """Make a column of numbers that are already formatted. They are never wrapped."""
    return Column(title, [Cell(text) for text in texts], numeric=True)


def scaled(metric: Metric, value: float, sign: str = "") -> str:
    return f"{value * metric.scale:{sign}.{metric.digits}f}"


def metric_column(
    metric: Metric,
    values: Sequence[float | None],
    spreads: Sequence[float | None] | None = None,
    mark_best: bool = True,
    mark_second: bool = False,
) -> Column:
    """Make a metric's column, and mark the best value as printed, unless all are equal."""
    texts = [DASH if value is None else scaled(metric, value) for value in values]
    ranked = sorted(set(texts) - {DASH}, key=float, reverse=metric.higher_is_better)[:-1]
    cells = [
        Cell(
            text if spread is None else f"{text}±{scaled(metric, spread)}",
            mark_best and text in ranked[:1],
            mark_second and text in ranked[1:2],
        )
        for text, spread in zip(texts, spreads or [None] * len(texts))
    ]
    return Column(metric.title, cells, True, metric.higher_is_better)


def heading(column: Column) -> str:
    return column.title + {True: "↑", False: "↓", None: ""}[column.higher_is_better]


def full_heading(column: Column) -> str:
    return f"{column.group}: {heading(column)}" if column.group else heading(column)


def column_groups(columns: Sequence[Column], by: str = "group") -> list[list[Column]]:
    """The runs of neighbouring columns that have one group, or one family."""
    runs = groupby(columns, lambda column: getattr(column, by) or column.group or id(column))
    return [list(run) for _, run in runs]


def panels(grid: Grid, width: float, measure: Callable[[Column], float]) -> Iterator[list[Column]]:
    """Split the columns into tables that fit the width, keeping families and groups together."""
    keys = grid.columns[: grid.keys]
    room = width - sum(map(measure, keys))
    panel: list[Column] = []
    used = 0.0

    def pieces(columns: list[Column], *levels: str) -> Iterator[list[Column]]:
        for run in column_groups(columns, levels[0]) if levels else ([c] for c in columns):
            fits = not levels or sum(map(measure, run)) <= room
            yield from [run] if fits else pieces(run, *levels[1:])

    for columns in pieces(grid.columns[grid.keys :], "family", "group"):
        size = sum(map(measure, columns))
        if panel and used + size > room:
            yield keys + panel
            panel, used = [], 0
        panel, used = panel + columns, used + size
    yield keys + panel
