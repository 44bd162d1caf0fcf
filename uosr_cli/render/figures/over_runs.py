"""The figures of `table`: curves and sweeps, with their spread over the runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uosr_cli.lists import unique
from uosr_cli.metrics.curves import Curve
from uosr_cli.numerics.arrays import Array
from uosr_cli.render.figures import style, trends
from uosr_cli.render.figures.style import Palette, Picture, label
from uosr_cli.reports.table import TableResult

_GRID = np.linspace(0, 1, 401)
_SPREAD = "Lines are means over the runs, and bands are one standard deviation."


def _risk(curve: Curve) -> Array:
    return np.asarray(np.interp(_GRID, curve.accepted / curve.accepted[-1], curve.risk()))


def _correct_kept(curve: Curve) -> Array | None:
    errors = curve.inw + curve.ood
    if not errors[-1] or not curve.inc[-1]:
        return None
    return np.asarray(np.interp(_GRID, errors / errors[-1], curve.inc / curve.inc[-1]))


_CURVES = {
    "risk-coverage": (_risk, "Risk and coverage", "Coverage (%)", "Risk (%)"),
    "roc-uosr": (_correct_kept, "ROC, UOSR", "Errors accepted (%)", "Correct rows accepted (%)"),
}


def _curves(group: Mapping[str, TableResult], palette: Palette) -> Iterator[Picture]:
    for name, (heights, title, x_title, y_title) in _CURVES.items():
        by_method = {
            method: list(map(heights, result.curves or ())) for method, result in group.items()
        }
        if not all(runs and all(run is not None for run in runs) for runs in by_method.values()):
            continue
        figure, axes = style.panel(title, x_title, y_title)
        for method, runs in by_method.items():
            percent, line = 100 * np.array(runs), palette.line(method)
            mean = percent.mean(axis=0)
            axes.plot(100 * _GRID, mean, label=label(method), **line)
            if group[method].spread("aurc") is not None and method in palette.named:
                spread = percent.std(axis=0, ddof=1)
                ends = ((mean + sign * spread).clip(0, 100) for sign in (-1, 1))
                axes.fill_between(100 * _GRID, *ends, color=line["color"], alpha=0.18, linewidth=0)
        palette.legend(figure, {method: label(method) for method in group})
        yield Picture(name, _SPREAD, figure)


def over_runs(
    blocks: Mapping[str, tuple[Sequence[TableResult], Mapping[str, str]]],
) -> Iterator[Picture]:
    """From each block's results, and the name that it shows for each method."""
    for title, (results, names) in blocks.items():
        best_first = sorted(results, key=lambda result: result.mean_rank or 0)
        palette = Palette(unique(names[result.method] for result in best_first))
        sets = unique(result.ood for result in results)
        for ood in sets:
            group: dict[str, Any] = {
                names[result.method]: result for result in best_first if result.ood == ood
            }
            place = [title] if len(blocks) > 1 else []
            place += [ood] if ood and len(sets) > 1 else []
            for picture in (*_curves(group, palette), *trends.sweeps(group)):
                yield picture._replace(
                    name="-".join([picture.name, *place]), section=", ".join(place) or title
                )
