"""Grids as rich tables that fit the width, splitting rather than cutting a number."""

import io
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uosr_cli.render.tables.grid import Column, Grid, heading, panels, printable

_FOLDED_WIDTH = 22  # text may wrap down to this before a table is split
_RULE = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")


def _header(column: Column) -> str:
    text = printable(heading(column))
    text = text.replace(" ", "\n", 1) if column.numeric else text
    return printable(column.group) + "\n" * (2 - text.count("\n")) + text if column.group else text


def _cells(column: Column) -> list[Text]:
    mark_width = max((len(cell.mark) for cell in column.cells), default=0)  # keeps digits in line
    texts = []
    for cell in column.cells:
        sign, style = (
            ("*", "bold green") if cell.best else ("_", "green") if cell.second_best else ("", "")
        )
        mark = cell.mark.ljust(mark_width, "\N{NO-BREAK SPACE}")
        texts.append(Text(sign + printable(cell.text) + mark, style))
    return texts


def _width(column: Column) -> int:
    lines = [*_header(column).split("\n"), *(cell.plain for cell in _cells(column))]
    return max(map(cell_len, lines))


def _least_width(column: Column) -> int:
    return _width(column) if column.numeric else min(_width(column), _FOLDED_WIDTH)


def _table(columns: Sequence[Column], width: int, sections: Sequence[int]) -> Table:
    widths = [_width(column) for column in columns]
    roomy = sum(_least_width(column) + 2 for column in columns) <= width + 2
    gaps = (len(columns) - 1) * (1 + roomy)
    foldable = [i for i, column in enumerate(columns) if not column.numeric]
    while foldable and sum(widths) + gaps > width and max(widths[i] for i in foldable) > 8:
        widths[max(foldable, key=widths.__getitem__)] -= 1
    table = Table(box=_RULE, show_edge=False, pad_edge=False, padding=(0, 0, 0, int(roomy)))
    for column, size in zip(columns, widths):
        table.add_column(
            Text(_header(column)),
            justify="right" if column.numeric else "left",
            width=size,
            overflow="fold",
        )
    for number, row in enumerate(zip(*map(_cells, columns)), 1):
        table.add_row(*row, end_section=number in sections)
    return table


def terminal_text(grids: Sequence[Grid], footer: str, width: int, colour: bool) -> str:
    out = io.StringIO()
    console = Console(file=out, width=width, force_terminal=colour, highlight=False)
    for index, grid in enumerate(grids):
        if index:
            console.print()
        fits = cell_len(grid.full_title()) <= width
        for line in [grid.full_title()] if fits else filter(None, [grid.title, grid.subtitle]):
            console.print(Text(printable(line), "bold"))
        for number, panel in enumerate(
            panels(grid, width + 1, lambda column: _least_width(column) + 1)
        ):
            if number:
                console.print()
            console.print(_table(panel, width, grid.sections))
        captions = list(grid.captions)
        if any(cell.best for row in grid.rows() for cell in row):
            has_second = any(cell.second_best for row in grid.rows() for cell in row)
            key = "* best, _ second best." if has_second else "* best."
            captions[:1] = [" ".join([key, *captions[:1]])]
        for caption in captions:
            console.print(Text(printable(caption), "dim"))
    if footer:
        console.print(Text(printable(footer), "dim"))
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())
