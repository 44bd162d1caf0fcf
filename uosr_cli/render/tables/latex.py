"""Grids as LaTeX tables that fit the text width of `article`, and need only booktabs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from uosr_cli.render.tables.grid import (
    Cell,
    Column,
    Grid,
    column_groups,
    heading,
    panels,
    printable,
)

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after \\, a bracket or star would be read as its argument
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)

_TEXT_WIDTH, _PADDING, _LONGEST_TEXT = 345, 3, 110  # points
_LINES = 42  # of a float that fits a page
# Upper bounds on the widths of letters at \footnotesize, in points; other letters have 4.8.
_WIDTHS = {
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ@%±&#<>+=mw", 7.1),
    **dict.fromkeys("MW", 8.8),
    **dict.fromkeys(".,:;il -()tfjrI", 3.4),
    **dict.fromkeys("0123456789", 4.3),
}


def _escaped(text: str) -> str:
    return printable(text).translate(_LATEX)


def _points(text: str) -> float:
    return sum(_WIDTHS.get(character, 4.8) for character in printable(text))


def _heading_lines(column: Column) -> list[str]:
    return heading(column).split(" ", 1) if column.numeric else [heading(column)]


def _natural_width(column: Column) -> float:
    cells = (_points(cell.text) * (1.15 if cell.best else 1) for cell in column.cells)
    return max(*cells, *map(_points, _heading_lines(column)), 0)


def _wraps(column: Column) -> bool:
    return not column.numeric and _natural_width(column) > _LONGEST_TEXT


def _cell(cell: Cell, wraps: bool) -> str:
    if wraps:  # it may break after any letter, since names have no spaces
        return r"\raggedright " + r"\hskip0pt plus.1pt\relax ".join(
            r"\ " if letter == " " else _escaped(letter) for letter in printable(cell.text)
        )
    return rf"\textbf{{{_escaped(cell.text)}}}" if cell.best else _escaped(cell.text)


def _group_lines(columns: Sequence[Column]) -> Iterator[str]:
    cells, rules, start = [], "", 1
    for group in column_groups(columns):
        name = group[0].group
        cells.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{_escaped(name)}}}" if name else "")
        rules += rf"\cmidrule(lr){{{start}-{start + len(group) - 1}}}" * bool(name)
        start += len(group)
    if rules:
        yield from (" & ".join(cells) + r" \\", rules)


def _tabular(columns: Sequence[Column], rows: slice) -> list[str]:
    wraps = list(map(_wraps, columns))
    kinds = "".join(
        f"p{{{_LONGEST_TEXT}pt}}" if w else "r" if c.numeric else "l"
        for c, w in zip(columns, wraps)
    )
    headings = (r"\\".join(map(_escaped, _heading_lines(column))) for column in columns)
    end = r" \tabularnewline" if wraps[-1] else r" \\"
    return [
        rf"\begin{{tabular}}{{{kinds}}}",
        r"\toprule",
        *_group_lines(columns),
        " & ".join(rf"\shortstack[r]{{{text}}}" if r"\\" in text else text for text in headings)
        + r" \\",
        r"\midrule",
        *(
            " & ".join(map(_cell, row, wraps)) + end
            for row in zip(*(c.cells[rows] for c in columns))
        ),
        r"\bottomrule",
        r"\end{tabular}\par\smallskip",
    ]


def _floats(grid: Grid) -> list[list[str]]:
    """The tabulars of each float: the page's width parts columns, and its height rows."""
    sizes = Counter(column.group for column in grid.columns)

    def width(column: Column) -> float:
        own = _LONGEST_TEXT if _wraps(column) else _natural_width(column)
        return max(own, _points(column.group) / sizes[column.group]) + 2 * _PADDING

    floats: list[list[str]] = [[]]
    for columns in panels(grid, _TEXT_WIDTH, width):
        for start in range(0, max(len(columns[0].cells), 1), _LINES - 9):
            lines = _tabular(columns, slice(start, start + _LINES - 9))
            if floats[-1] and len(floats[-1]) + len(lines) > _LINES + 12:
                floats.append([])
            floats[-1] += lines
    return floats


def latex_text(grids: Sequence[Grid], footer: str) -> str:
    lines, labels = [r"% Needs \usepackage{booktabs}"], Counter[str]()
    for grid in grids:
        notes = _escaped(" ".join([f"{grid.subtitle}."] * bool(grid.subtitle) + [*grid.captions]))
        for number, tabulars in enumerate(_floats(grid)):
            labels[label := re.sub(r"[^a-z0-9]+", "-", grid.title.lower()).strip("-")] += 1
            lines += [
                r"\begin{table}",
                rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_PADDING}pt}}",
                rf"\caption{{{_escaped(grid.title)}{', continued' * bool(number)}.}}",
                rf"\label{{tab:{label}{f'-{labels[label]}' * (labels[label] > 1)}}}",
                *tabulars,
                *[rf"\parbox{{\linewidth}}{{\raggedright {notes}}}"] * bool(notes),
                r"\end{table}",
            ]
    return "\n".join([*lines, f"% {_escaped(footer)}".rstrip(" %")]).rstrip() + "\n"
