"""Which figures each group of metric results gets."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from uosr_cli.lists import unique
from uosr_cli.render.figures import planes, rows, trends
from uosr_cli.render.figures.style import Palette, Picture
from uosr_cli.render.tables.results import by_risk, group_title, grouped, series_names
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result

_GroupDrawer: TypeAlias = Callable[[dict[str, Result], Palette], Iterator[Picture]]


def _by_group(report: Report[Result], draw: _GroupDrawer) -> Iterator[Picture]:
    report = replace(report, results=[r for r in report.results if r.group is None])
    names, groups = series_names(report.results), grouped(report.results)
    series = {
        name: [r for r in report.results if names[id(r)] == name] for name in unique(names.values())
    }
    palette = Palette(
        sorted(
            series, key=lambda name: statistics.mean(r.metrics["aurc"] or 0 for r in series[name])
        )
    )
    sets = unique(result.ood for result in report.results)
    for ood in sets:
        of_set = {name: [r for r in results if r.ood == ood] for name, results in series.items()}
        for picture in trends.against_shots(of_set, palette):
            name = f"{picture.name}-{ood}" if len(sets) > 1 else picture.name
            yield picture._replace(name=name, section=f"By shots, unknown set {ood}")
    for results in groups:
        first = results[0]
        differs = [
            getattr(first, key)
            for key in ("ood", "test_set", "shots")
            if len({getattr(g[0], key) for g in groups}) > 1 and getattr(first, key) is not None
        ]
        suffix = "".join(f"-{part}" + "shot" * isinstance(part, int) for part in differs)
        for picture in draw({names[id(r)]: r for r in by_risk(results)}, palette):
            yield picture._replace(name=picture.name + suffix, section=group_title(results))


def _detailed(group: dict[str, Result]) -> rows.Group:
    return {name: (result, result.detail) for name, result in group.items() if result.detail}


def _methods(group: dict[str, Result], palette: Palette) -> Iterator[Picture]:
    detailed = _detailed(group)
    for draw in (rows.distributions, rows.risk_coverage) if detailed else ():
        yield from draw(detailed, palette)
    yield from planes.two_aurocs(group, palette)
    yield from planes.uosr_against_osr(group, palette)
    yield from trends.ranking(group, palette)
    yield from trends.sweeps(group)
    for draw in (rows.operating_curves, rows.fusion, rows.reliability):
        yield from draw(detailed, palette)


def _temperatures(group: dict[str, Result], palette: Palette) -> Iterator[Picture]:
    rising = dict(sorted(group.items(), key=lambda item: item[1].temperature or 0))
    compared = {name: r for name, r in group.items() if r.fitted or r.temperature == 1}
    yield from rows.reliability(_detailed(compared), palette)
    yield from trends.against_temperature(sorted(rising.values(), key=lambda r: not r.fitted))
    if detailed := _detailed(rising):
        yield from rows.distributions(detailed, palette)


def of_methods(report: Report[Result]) -> Iterator[Picture]:
    return _by_group(report, _methods)


def of_temperatures(report: Report[Result]) -> Iterator[Picture]:
    return _by_group(report, _temperatures)
