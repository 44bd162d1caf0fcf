"""A table of finished text, which the terminal, Markdown, LaTeX and HTML all show alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from uosr_cli.metrics.names import Metric

DASH = "-"


class Cell(NamedTuple):
    text: str
    best: bool = False


class Column(NamedTuple):
    title: str
    cells: list[Cell]
    numeric: bool = False
    higher_is_better: bool | None = None
    group: str = ""  # a heading that it shares with its neighbours


class Grid(NamedTuple):
    title: str
    columns: list[Column]
    captions: Sequence[str] = ()
    keys: int = 1  # leading columns that name a row, repeated if the table must be split
    subtitle: str = ""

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
    """Finished numbers, which are never folded."""
    return Column(title, [Cell(text) for text in texts], numeric=True)


def scaled(metric: Metric, value: float, sign: str = "") -> str:
    return f"{value * metric.scale:{sign}.{metric.digits}f}"


def metric_column(
    metric: Metric,
    values: Sequence[float | None],
    spreads: Sequence[float | None] | None = None,
    mark_best: bool = True,
) -> Column:
    """The best is marked among the values as printed, unless all are equal."""
    texts = [DASH if value is None else scaled(metric, value) for value in values]
    shown = {float(text) for text in texts if text != DASH}
    best = (max if metric.higher_is_better else min)(shown) if len(shown) > 1 else None
    cells = [
        Cell(
            text + (f"±{scaled(metric, spread)}" if spread is not None else ""),
            mark_best and text != DASH and float(text) == best,
        )
        for text, spread in zip(texts, spreads or [None] * len(texts))
    ]
    return Column(metric.title, cells, True, metric.higher_is_better)


def heading(column: Column) -> str:
    return column.title + {True: "↑", False: "↓", None: ""}[column.higher_is_better]


def full_heading(column: Column) -> str:
    return f"{column.group}: {heading(column)}" if column.group else heading(column)


def column_groups(columns: Sequence[Column]) -> list[list[Column]]:
    return [list(each) for _, each in groupby(columns, lambda column: column.group or id(column))]


def panels(grid: Grid, width: float, measure: Callable[[Column], float]) -> Iterator[list[Column]]:
    """The columns in as many tables as the width demands. A group stays whole where it can."""
    keys = grid.columns[: grid.keys]
    room, panel, used = width - sum(map(measure, keys)), list[Column](), 0.0
    for group in column_groups(grid.columns[grid.keys :]):
        for columns in [group] if sum(map(measure, group)) <= room else ([c] for c in group):
            size = sum(map(measure, columns))
            if panel and used + size > room:
                yield keys + panel
                panel, used = [], 0
            panel, used = panel + columns, used + size
    yield keys + panel
