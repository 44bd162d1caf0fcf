"""A report's figures, as objects and as bytes."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style

from uosr_cli.render.figures.layout import fit
from uosr_cli.render.figures.style import HIGHLIGHTED, SIZE, Picture, settings
from uosr_cli.render.look import Look
from uosr_cli.render.views.lookup import view_of
from uosr_cli.reports.report import Report

_NO_DATES: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PLAIN = Look((), None)


class Image(NamedTuple):
    name: str
    section: str
    caption: str
    data: bytes


@contextmanager
def _styled(look: Look, live_text: bool = False) -> Iterator[None]:
    """With `live_text`, an SVG leaves its letters to the viewer, which has every script's font."""
    size, highlighted = SIZE.set(look.size), HIGHLIGHTED.set(look.highlight)
    fonts = {"svg.fonttype": "none" if live_text else "path"}
    try:
        with matplotlib.style.context(["default", settings(), fonts]), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of glyphs that the bundled font lacks
            yield
    finally:
        SIZE.reset(size)
        HIGHLIGHTED.reset(highlighted)


def _first_sections(drawn: Iterable[Picture], most: int | None) -> list[Picture]:
    kept, sections = [], set()
    for picture in drawn:
        sections.add(picture.section)
        if most and len(sections) > most:
            break
        kept.append(picture)
    return kept


def pictures(report: Report[Any], look: Look = _PLAIN) -> list[Picture]:
    """Each figure of the report's view, under a name that can be a file's stem."""
    by_stem: dict[str, Picture] = {}
    with _styled(look):
        for picture in _first_sections(view_of(report).figures(report), look.sections):
            fit(picture.figure)
            stem = re.sub(r"[^\w-]+", "_", picture.name)[:80].lower()
            if stem in by_stem:
                stem += f"-{len(by_stem)}"
            by_stem[stem] = picture._replace(name=stem)
    return list(by_stem.values())


def images(report: Report[Any], kind: str, look: Look, live_text: bool = False) -> list[Image]:
    saved = []
    for name, caption, figure, section in pictures(report, look):
        data = io.BytesIO()
        with _styled(look, live_text):
            figure.set_layout_engine(None)  # it is laid out already
            figure.savefig(data, format=kind, metadata=_NO_DATES.get(kind))
        saved.append(Image(name, section, caption, data.getvalue()))
    return saved
