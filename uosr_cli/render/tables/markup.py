"""Grids as Markdown and HTML, in which users' text stays text."""

import re
from collections.abc import Sequence
from html import escape

from uosr_cli.render.tables.grid import Cell, Column, Grid, full_heading, printable


def markdown_escaped(text: str) -> str:
    """An underscore inside a word is no emphasis, so names such as ood_set stay readable."""
    text = re.sub(
        r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=\s))", r"\\\1", printable(text)
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(columns: Sequence[Column]) -> str:
    def cell_text(cell: Cell) -> str:
        return f"**{markdown_escaped(cell.text)}**" if cell.best else markdown_escaped(cell.text)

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


def html_table(grid: Grid) -> str:
    kinds = [
        "number"
        if c.numeric
        else "long"
        if any(len(cell.text) > 26 for cell in c.cells)
        else "short"
        for c in grid.columns
    ]
    head = "".join(
        f'<th class="{k}">{html_escaped(full_heading(c))}</th>' for k, c in zip(kinds, grid.columns)
    )
    body = "".join(
        "<tr>"
        + "".join(
            f'<td class="{k}{" best" * c.best}">{html_escaped(c.text)}</td>'
            for k, c in zip(kinds, row)
        )
        + "</tr>\n"
        for row in grid.rows()
    )
    title = f"<h3>{html_escaped(grid.full_title())}</h3>" * bool(grid.title)
    captions = f'<p class="small">{html_escaped(" ".join(grid.captions))}</p>' * bool(grid.captions)
    return f'{title}<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>{captions}'
