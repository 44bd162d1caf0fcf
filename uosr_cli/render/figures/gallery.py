"""A report's figures, as objects and as bytes."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, NamedTuple

import matplotlib.style

from uosr_cli.render.figures.style import HIGHLIGHTED, SETTINGS, Picture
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
def _styled(live_text: bool = False) -> Iterator[None]:
    """With `live_text`, an SVG leaves its letters to the viewer, which has every script's font."""
    settings = SETTINGS | {"svg.fonttype": "none" if live_text else "path"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of glyphs that the bundled font lacks
        yield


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
    view, found = view_of(report), dict[str, Picture]()
    context = copy_context()
    context.run(HIGHLIGHTED.set, look.highlight)
    with _styled():
        for picture in context.run(_first_sections, view.figures(report), look.sections):
            if look.size:
                picture.figure.set_size_inches(look.size)
            stem = re.sub(r"[^\w-]+", "_", picture.name)[:80].lower()
            stem += f"-{len(found)}" * (stem in found)
            found[stem] = picture._replace(name=stem)
    return list(found.values())


def images(report: Report[Any], kind: str, look: Look, live_text: bool = False) -> list[Image]:
    found = []
    for name, caption, figure, section in pictures(report, look):
        data = io.BytesIO()
        with _styled(live_text):
            figure.savefig(data, format=kind, metadata=_NO_DATES.get(kind))
        found.append(Image(name, section, caption, data.getvalue()))
    return found
