"""Grids as LaTeX tables that fit the text width of `article`, or both columns of a paper."""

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
        "‡": r"$^\ddagger$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)

# Lengths are in points.
_TEXT_WIDTH = 345
_PADDING = 3
_LONGEST_TEXT = 110  # a wider column of text wraps
_WIDE_TEXT_WIDTH = 620  # shrunk to a two-column page, this is still as large as \scriptsize
_MOST_ROWS = 33  # of one tabular that fits a page
_MOST_LINES = 54  # of the source of one float that fits a page
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_MARKUP = re.compile(r"\\[a-zA-Z]+|[{}$^_]")  # which takes no room on the page
# Upper bounds on the widths of letters at \footnotesize, in points; other letters have 4.8.
_WIDTHS = {
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ@%±&#<>+=mw", 7.1),
    **dict.fromkeys("MW", 8.8),
    **dict.fromkeys(".,:;il -()tfjrI", 3.4),
    **dict.fromkeys("0123456789", 4.3),
}


class _Writer:
    """Writes one grid."""

    def __init__(self, grid: Grid) -> None:
        # A section's title gets a line of its own, since a column would take too much width.
        self._titles = {row: grid.columns[0].cells[row].text for row in grid.sections}
        self._grid = (
            grid._replace(columns=grid.columns[1:], keys=grid.keys - 1) if grid.sections else grid
        )
        longest_first = sorted(filter(None, grid.own_latex), key=len, reverse=True)
        self._users_latex = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def _escaped(self, text: str) -> str:
        pieces = self._users_latex.split(text)  # every other one is the user's own LaTeX
        return "".join(
            piece if place % 2 else _escaped(piece) for place, piece in enumerate(pieces)
        )

    def _points(self, text: str) -> float:
        visible = self._users_latex.sub(lambda match: _MARKUP.sub("", match[0]), text)
        return sum(_WIDTHS.get(character, 4.8) for character in printable(visible))

    def _natural_width(self, column: Column) -> float:
        cells = (self._points(cell.text) * (1.15 if cell.best else 1) for cell in column.cells)
        return max(*cells, *map(self._points, _heading_lines(column)), 0)

    def _wraps(self, column: Column) -> bool:
        return not column.numeric and self._natural_width(column) > _LONGEST_TEXT

    def _cell(self, cell: Cell, wraps: bool) -> str:
        text = self._escaped(cell.text)
        if wraps and not self._users_latex.search(cell.text):
            # It may break after any letter, since names have no spaces.
            letters = (r"\ " if c == " " else _escaped(c) for c in printable(cell.text))
            text = r"\hskip0pt plus.1pt\relax ".join(letters)
        if wraps:
            return rf"\raggedright {text}"
        if cell.best or cell.second_best:
            text = rf"\{'textbf' if cell.best else 'underline'}{{{text}}}"
        # A mark hangs into the gap, so that the digits stay in line.
        return rf"{text}\rlap{{{_escaped(cell.mark)}}}" if cell.mark else text

    def _group_lines(self, columns: Sequence[Column]) -> Iterator[str]:
        cells = []
        rules = ""
        start = 1
        for group in column_groups(columns):
            if name := group[0].group:
                cells.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{self._escaped(name)}}}")
                rules += rf"\cmidrule(lr){{{start}-{start + len(group) - 1}}}"
            else:
                cells.append("")
            start += len(group)
        if rules:
            yield from (" & ".join(cells) + r" \\", rules)

    def _tabular(self, columns: Sequence[Column], rows: range) -> list[str]:
        wraps = list(map(self._wraps, columns))
        kinds = "".join(
            f"p{{{_LONGEST_TEXT}pt}}" if wrap else "r" if column.numeric else "l"
            for column, wrap in zip(columns, wraps)
        )
        headings = (r"\\".join(map(_escaped, _heading_lines(column))) for column in columns)
        stacked = (rf"\shortstack[r]{{{text}}}" if r"\\" in text else text for text in headings)
        lines = [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule", *self._group_lines(columns)]
        lines.append(" & ".join(stacked) + r" \\")
        for row in rows:
            if row == rows.start or row in self._titles:
                lines.append(r"\midrule")
            if row in self._titles:
                title = self._escaped(self._titles[row])
                lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{title}}}}} \\")
            cells = map(self._cell, (column.cells[row] for column in columns), wraps)
            lines.append(" & ".join(cells) + (r" \tabularnewline" if wraps[-1] else r" \\"))
        if self._grid.wide:
            return [_SHRINK_TO_FIT + "{%", *lines, r"\bottomrule", r"\end{tabular}}\par\smallskip"]
        return [*lines, r"\bottomrule", r"\end{tabular}\par\smallskip"]

    def _floats(self) -> list[list[str]]:
        """Return the lines of each float, splitting a table that is too wide or too tall."""
        sizes = Counter(column.group for column in self._grid.columns)

        def width(column: Column) -> float:
            of_cells = _LONGEST_TEXT if self._wraps(column) else self._natural_width(column)
            return max(of_cells, self._points(column.group) / sizes[column.group]) + 2 * _PADDING

        floats: list[list[str]] = [[]]
        rows = range(len(self._grid.columns[0].cells))
        for columns in panels(
            self._grid, _WIDE_TEXT_WIDTH if self._grid.wide else _TEXT_WIDTH, width
        ):
            for start in range(0, max(len(rows), 1), _MOST_ROWS):
                lines = self._tabular(columns, rows[start : start + _MOST_ROWS])
                if floats[-1] and len(floats[-1]) + len(lines) > _MOST_LINES:
                    floats.append([])
                floats[-1] += lines
        return floats

    def lines(self, labels: Counter[str]) -> Iterator[str]:
        """`labels` counts those that are taken, so that none is used twice."""
        grid = self._grid
        environment = "table*" if grid.wide else "table"
        notes = [f"{grid.subtitle}.", *grid.captions] if grid.subtitle else grid.captions
        stem = re.sub(r"[^a-z0-9]+", "-", grid.title.lower()).strip("-")
        for number, tabulars in enumerate(self._floats()):
            labels[stem] += 1
            yield rf"\begin{{{environment}}}"
            yield rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_PADDING}pt}}"
            title = f"{grid.title}, continued" if number else grid.title
            yield rf"\caption{{{self._escaped(title)}.}}\smallskip"
            yield rf"\label{{tab:{stem if labels[stem] == 1 else f'{stem}-{labels[stem]}'}}}"
            yield from tabulars
            if notes:
                yield rf"\parbox{{\linewidth}}{{\raggedright {self._escaped(' '.join(notes))}}}"
            yield rf"\end{{{environment}}}"


def _escaped(text: str) -> str:
    return printable(text).translate(_LATEX)


def _heading_lines(column: Column) -> list[str]:
    return heading(column).split(" ", 1) if column.numeric else [heading(column)]


def latex_text(grids: Sequence[Grid], footer: str) -> str:
    packages = "booktabs,graphicx" if any(grid.wide for grid in grids) else "booktabs"
    lines = [rf"% Needs \usepackage{{{packages}}}"]
    labels = Counter[str]()
    for grid in grids:
        lines += _Writer(grid).lines(labels)
    return "\n".join([*lines, f"% {_escaped(footer)}".rstrip(" %")]).rstrip() + "\n"
