"""Which figures each group of metric results gets."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from uosr_cli.lists import unique
from uosr_cli.render.figures import planes, rows, trends
from uosr_cli.render.figures.style import Palette, Picture
from uosr_cli.render.tables.results import by_risk, grouped
from uosr_cli.reports.result import AnyResult, FewShotResult, Result, TemperatureResult


def _series(results: Sequence[AnyResult], names: Mapping[int, str]) -> dict[str, list[AnyResult]]:
    return {name: [r for r in results if names[id(r)] == name] for name in unique(names.values())}


def _palette(series: Mapping[str, Sequence[Result]]) -> Palette:
    def mean_aurc(name: str) -> float:
        return statistics.mean(result.metrics["aurc"] or 0 for result in series[name])

    return Palette(sorted(series, key=mean_aurc))


def by_shots(results: Sequence[FewShotResult], names: Mapping[int, str]) -> Iterator[Picture]:
    series = _series(results, names)
    sets = unique(result.ood for result in results)
    for ood in sets:
        of_set = {
            name: [r for r in of_series if r.ood == ood] for name, of_series in series.items()
        }
        for picture in trends.against_shots(of_set, _palette(series)):
            name = f"{picture.name}-{ood}" if len(sets) > 1 else picture.name
            yield picture._replace(name=name, section=f"By shots, unknown set {ood}")


def by_group(
    results: Sequence[AnyResult],
    names: Mapping[int, str],
    title: Callable[[Sequence[AnyResult]], str],
    draw: Callable[[dict[str, AnyResult], Palette], Iterator[Picture]],
) -> Iterator[Picture]:
    """The figures of each group of comparable results. Their names say how the groups differ."""
    palette = _palette(_series(results, names))
    groups = grouped(results)
    several_sets = len({group[0].ood for group in groups}) > 1
    several_conditions = len({group[0].conditions() for group in groups}) > 1
    for group in groups:
        suffixes = [group[0].ood] if several_sets and group[0].ood else []
        if several_conditions:
            suffixes += [condition.name for condition in group[0].conditions()]
        for picture in draw({names[id(result)]: result for result in by_risk(group)}, palette):
            yield picture._replace(name="-".join([picture.name, *suffixes]), section=title(group))


def _detailed(group: Mapping[str, Result]) -> rows.Group:
    return {name: (result, result.detail) for name, result in group.items() if result.detail}


def of_methods(group: Mapping[str, Result], palette: Palette) -> Iterator[Picture]:
    detailed = _detailed(group)
    for draw in (rows.distributions, rows.risk_coverage) if detailed else ():
        yield from draw(detailed, palette)
    yield from planes.two_aurocs(group, palette)
    yield from planes.uosr_against_osr(group, palette)
    yield from trends.ranking(group, palette)
    yield from trends.sweeps(group)
    for draw in (rows.operating_curves, rows.fusion, rows.reliability):
        yield from draw(detailed, palette)


def of_temperatures(group: Mapping[str, TemperatureResult], palette: Palette) -> Iterator[Picture]:
    rising = dict(sorted(group.items(), key=lambda item: item[1].temperature))
    compared = {name: r for name, r in group.items() if r.fitted or r.temperature == 1}
    yield from rows.reliability(_detailed(compared), palette)
    yield from trends.against_temperature(sorted(rising.values(), key=lambda r: not r.fitted))
    if detailed := _detailed(rising):
        yield from rows.distributions(detailed, palette)
