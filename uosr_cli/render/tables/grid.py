"""A table of finished text, which the terminal, Markdown, LaTeX and HTML all show alike."""

from collections.abc import Iterable, Sequence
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
