"""Saving a report's figures and page. matplotlib is imported only when one is asked for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uosr_cli.errors import InputError, missing_extra
from uosr_cli.io.saving import atomic
from uosr_cli.render.look import Look
from uosr_cli.render.views.lookup import view_of
from uosr_cli.reports.naming import under_names
from uosr_cli.reports.report import Report

_PAGE_SECTIONS = 6  # each takes about a second to draw
PLOT_FORMATS = ("png", "svg", "pdf")


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise missing_extra("drawing figures", "plot")


def check_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser().absolute()
    nearest = next(parent for parent in (path, *path.parents) if os.path.lexists(parent))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write figures to {folder}: {nearest} is not a writable folder.")
    return path


def save_plots(
    report: Report[Any],
    folder: str | os.PathLike[str],
    kind: str = "png",
    *,
    highlight: Sequence[str] = (),
    size: Sequence[float] | None = None,
) -> list[Path]:
    """Write a report's figures to a folder, one file for each.

    This needs the `plot` extra. Curves and histograms are drawn only if the report was made with
    `details=True`.

    Parameters
    ----------
    report : Report
        What a function such as `evaluate` returned.
    folder : path
        It is created if it does not exist.
    kind : {"png", "svg", "pdf"}, default "png"
        The file format.
    highlight : sequence of str, optional
        Methods to draw in bold red.
    size : (float, float), optional
        The width and height of each figure, in inches.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If the report has nothing to draw, or the folder cannot be written to.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.compare("sample_data", methods=["msp", "energy"], metrics=["aurc"])
    >>> [path.name for path in uosr.save_plots(report, "plots", "svg")]
    ['change-aurc.svg']
    """
    require_matplotlib()
    if kind not in PLOT_FORMATS:
        raise InputError(f"there is no figure format '{kind}'. Use {', '.join(PLOT_FORMATS)}.")
    from uosr_cli.render.figures.gallery import images

    place = check_folder(folder)
    drawn = {
        place / f"{image.name}.{kind}": image.data
        for image in images(
            under_names(report, report.names), kind, Look.of(report, highlight, size)
        )
    }
    if not drawn:
        remedy = view_of(report).remedy_for_no_figures(report)
        raise InputError(f"this {report.command} report has nothing to draw. {remedy}")
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}. Choose another path.") from None
    for path, data in drawn.items():
        with atomic(path) as file:
            file.write(data)
    return list(drawn)


def save_report(
    report: Report[Any],
    path: str | os.PathLike[str],
    metrics: Sequence[str] = (),
    *,
    highlight: Sequence[str] = (),
    size: Sequence[float] | None = None,
) -> None:
    """Write a report as one self-contained HTML page, with its tables and figures.

    This needs the `plot` extra. Curves and histograms are drawn only if the report was made with
    `details=True`.

    Parameters
    ----------
    report : Report
        What a function such as `evaluate` returned.
    path : path
        The file to write.
    metrics : sequence of str, optional
        The metrics that the tables show. The default depends on the command.
    highlight : sequence of str, optional
        Methods to draw in bold red.
    size : (float, float), optional
        The width and height of each figure, in inches.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.compare("sample_data", methods=["msp", "energy"], metrics=["aurc"])
    >>> uosr.save_report(report, "report.html")
    """
    require_matplotlib()
    from uosr_cli.render.figures.gallery import images
    from uosr_cli.render.html import page

    look = Look.of(report, highlight, size)._replace(sections=_PAGE_SECTIONS)
    report = under_names(report, report.names)
    drawn = images(report, "svg", look, live_text=True)
    if len({image.section for image in drawn}) == _PAGE_SECTIONS:
        note = f"the page draws at most {_PAGE_SECTIONS} groups of results; --plots draws them all."
        report = replace(report, notes=[*report.notes, note])
    text = page(report, drawn, metrics)
    with atomic(path) as file:
        file.write(text.encode(errors="replace"))


def figures(
    report: Report[Any], *, highlight: Sequence[str] = (), size: Sequence[float] | None = None
) -> dict[str, Any]:
    """Draw a report's figures, so that you can show or change them.

    This needs the `plot` extra. Curves and histograms are drawn only if the report was made with
    `details=True`.

    Parameters
    ----------
    report : Report
        What a function such as `evaluate` returned.
    highlight : sequence of str, optional
        Methods to draw in bold red.
    size : (float, float), optional
        The width and height of each figure, in inches.

    Returns
    -------
    dict of str to matplotlib.figure.Figure
        The figures, under the names that `save_plots` gives their files.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.compare("sample_data", methods=["msp", "energy"], metrics=["aurc"])
    >>> list(uosr.figures(report))
    ['change-aurc']
    """
    require_matplotlib()
    from uosr_cli.render.figures.gallery import pictures

    return {
        picture.name: picture.figure
        for picture in pictures(under_names(report, report.names), Look.of(report, highlight, size))
    }
