"""Grids as Markdown and HTML, in which users' text stays text."""

import re
from collections.abc import Sequence
from html import escape

from uosr_cli.render.tables.grid import Cell, Column, Grid, full_heading, printable

_LONG_TEXT = 26  # characters, past which a cell may wrap


def markdown_escaped(text: str) -> str:
    """An underscore inside a word is no emphasis, so names such as ood_set stay readable."""
    text = re.sub(
        r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=\s))", r"\\\1", printable(text)
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(columns: Sequence[Column]) -> str:
    def cell_text(cell: Cell) -> str:
        style = "**{}**" if cell.best else "<ins>{}</ins>" if cell.second_best else "{}"
        return style.format(markdown_escaped(cell.text)) + cell.mark

    lines = [
        [markdown_escaped(full_heading(column)) for column in columns],
        ["---:" if column.numeric else "---" for column in columns],
        *([cell_text(cell) for cell in row] for row in zip(*(c.cells for c in columns))),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_text(grids: Sequence[Grid], footer: str) -> str:
    blocks = []
    for grid in grids:
        blocks += [f"**{markdown_escaped(grid.full_title())}**", markdown_table(grid.columns)]
        blocks.append(" ".join(map(markdown_escaped, grid.captions)))
    return "\n\n".join(filter(None, [*blocks, markdown_escaped(footer)])) + "\n"


def html_escaped(text: str) -> str:
    return escape(printable(text))


def _html_class(column: Column) -> str:
    if column.numeric:
        return "number"
    return "long" if any(len(cell.text) > _LONG_TEXT for cell in column.cells) else "short"


def _html_cell(cell: Cell, kind: str) -> str:
    text = f"<u>{html_escaped(cell.text)}</u>" if cell.second_best else html_escaped(cell.text)
    return f'<td class="{kind}{" best" if cell.best else ""}">{text}{cell.mark}</td>'


def html_table(grid: Grid) -> str:
    kinds = list(map(_html_class, grid.columns))
    head = "".join(
        f'<th class="{kind}">{html_escaped(full_heading(column))}</th>'
        for kind, column in zip(kinds, grid.columns)
    )
    body = "".join(f"<tr>{''.join(map(_html_cell, row, kinds))}</tr>\n" for row in grid.rows())
    title = f"<h3>{html_escaped(grid.full_title())}</h3>" if grid.title else ""
    captions = (
        f'<p class="small">{html_escaped(" ".join(grid.captions))}</p>' if grid.captions else ""
    )
    return f'{title}<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>{captions}'
