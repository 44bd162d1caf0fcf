"""Which figures suit each command, and their bytes."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from statistics import mean
from typing import Any, NamedTuple

import matplotlib.style

from uosr_cli.render.figures import rows, trends
from uosr_cli.render.figures.style import SETTINGS, Palette, Picture
from uosr_cli.render.result_grids import group_title, grouped, series_names
from uosr_cli.render.summary import by_risk
from uosr_cli.workflows.report import Report, Result, unique

_NO_DATES: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Image(NamedTuple):
    name: str
    section: str
    caption: str
    data: bytes


def _of_group(
    report: Report[Result], results: Sequence[Result], names: dict[int, str], palette: Palette
) -> Iterator[Picture]:
    group = {names[id(result)]: result for result in by_risk(results)}
    detailed = {name: (result, result.detail) for name, result in group.items() if result.detail}
    if report.command == "calibrate":
        compared = {
            name: pair
            for name, pair in detailed.items()
            if pair[0].fitted or pair[0].temperature == 1
        }
        yield from rows.reliability(compared, palette)
        yield from trends.against_temperature(results)
        rising = dict(sorted(detailed.items(), key=lambda item: item[1][0].temperature or 0))
        yield from rows.distributions(rising, palette) if detailed else ()
        return
    for draw in (rows.distributions, rows.risk_coverage) if detailed else ():
        yield from draw(detailed, palette)
    yield from trends.two_aurocs(group, palette)
    yield from trends.ranking(group, palette)
    for draw in (rows.operating_curves, rows.fusion, rows.reliability):
        yield from draw(detailed, palette)


def _of_results(report: Report[Result]) -> Iterator[tuple[str, Picture]]:
    names, groups = series_names(report.results), grouped(report.results)
    series = {
        name: [r for r in report.results if names[id(r)] == name] for name in unique(names.values())
    }
    palette = Palette(
        sorted(series, key=lambda name: mean(r.metrics["aurc"] or 0 for r in series[name]))
    )
    sets = unique(result.ood for result in report.results)
    for ood in sets:
        of_set = {name: [r for r in results if r.ood == ood] for name, results in series.items()}
        for picture in trends.against_shots(of_set, palette):
            name = f"{picture.name}-{ood}" if len(sets) > 1 else picture.name
            yield f"By shots, unknown set {ood}", picture._replace(name=name)
    for results in groups:
        first = results[0]
        differs = [
            getattr(first, key)
            for key in ("ood", "shots")
            if len({getattr(g[0], key) for g in groups}) > 1
        ]
        suffix = "".join(f"-{part}" + "shot" * isinstance(part, int) for part in differs)
        for picture in _of_group(report, results, names, palette):
            yield group_title(results), picture._replace(name=picture.name + suffix)


_DRAWERS: dict[str, Callable[[Any], Iterator[Picture]]] = {
    "compare": trends.comparisons,
    "openness": trends.against_openness,
    "openworld": trends.open_world,
    "adapt": trends.adaptation,
}


def pictures(report: Report[Any]) -> Iterator[tuple[str, Picture]]:
    """Each figure, after the title of the results that it shows."""
    if report.command in _DRAWERS:
        yield from (("", picture) for picture in _DRAWERS[report.command](report))
    elif isinstance(report.results[0], Result):
        yield from _of_results(report)


def images(report: Report[Any], kind: str, live_text: bool = False) -> list[Image]:
    """With `live_text`, an SVG leaves its letters to the viewer, which has every script's font."""
    found: dict[str, Image] = {}
    settings = SETTINGS | {"svg.fonttype": "none" if live_text else "path"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of glyphs that the bundled font lacks
        for section, (name, caption, figure) in pictures(report):
            data = io.BytesIO()
            figure.savefig(data, format=kind, metadata=_NO_DATES.get(kind))
            stem = re.sub(r"[^\w-]+", "_", name)[:80].lower()
            stem += f"-{len(found)}" * (stem in found)
            found[stem] = Image(stem, section, caption, data.getvalue())
    return list(found.values())
