"""Figures drawn from the metrics alone: methods side by side, and metrics against a setting."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS, Metric
from uosr_cli.metrics.open_set import PROTOCOL_METRICS
from uosr_cli.protocols.adapt import AdaptResult
from uosr_cli.protocols.openness import OpennessResult
from uosr_cli.protocols.openworld import OpenWorldResult
from uosr_cli.render.figures import layout, style
from uosr_cli.render.figures.style import GREY, Palette, Picture, label
from uosr_cli.render.tables.comparisons import comparison_title, finding
from uosr_cli.render.tables.protocols import SPOOF_GROUPS, by_method
from uosr_cli.reports.comparison import Comparison
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import FewShotResult, Result, TemperatureResult
from uosr_cli.scorers.catalogue import name_and_settings


def axis_title(metric: Metric) -> str:
    unit = {1000: " x 1000", 100: " (%)"}.get(int(metric.scale), "")
    return f"{metric.title}{unit} {'↑' if metric.higher_is_better else '↓'}"


def ranking(group: Mapping[str, Result], palette: Palette) -> Iterator[Picture]:
    if len(group) < 2:
        return
    axes, shown = layout.row_panel("Methods by AURC", axis_title(METRICS["aurc"]), list(group))
    for place, (name, result) in enumerate(list(group.items())[:shown]):
        axes.plot(1000 * (result.metrics["aurc"] or 0), place, **palette.dot(name))
        if interval := (result.intervals or {}).get("aurc"):
            axes.plot(np.multiply(interval, 1000), [place] * 2, color=palette.dot(name)["color"])
    caption = "The area under each risk-coverage curve; lower is better."
    if result.intervals:
        caption += " Bars are 95% intervals."
    yield style.picture("ranking", caption, axes)


def _against(
    series: Mapping[str, Sequence[Any]],
    x_title: str,
    x_of: Callable[[Any], float],
    metrics: Mapping[str, Metric],
    palette: Palette,
) -> list[Axes]:
    """A panel for each metric, with bars for the spread over episodes or trials."""
    figure = style.canvas(0.5 + 1.9 * len(metrics))
    is_wide = figure.get_figwidth() > 1.5 * figure.get_figheight() and len(metrics) > 1
    shape = (1, len(metrics)) if is_wide else (len(metrics), 1)
    panels = list(figure.subplots(*shape, sharex=True, squeeze=False).flat)
    for axes, (key, metric) in zip(panels, metrics.items()):
        axes.set_ylabel(axis_title(metric))
        axes.grid()
        for name, results in series.items():
            results = sorted((r for r in results if r.metrics[key] is not None), key=x_of)
            values = [metric.scale * result.metrics[key] for result in results]
            errors = [metric.scale * (result.spread(key) or 0) for result in results]
            look = palette.line(name) | (palette.dot(name) if name in palette.named else {})
            axes.errorbar(list(map(x_of, results)), values, errors, elinewidth=0.8, **look)
        if is_wide or axes is panels[-1]:
            axes.set_xlabel(x_title)
    figure.align_ylabels()
    return panels


def against_shots(
    series: Mapping[str, Sequence[FewShotResult]], palette: Palette
) -> Iterator[Picture]:
    shots = sorted({result.shots for results in series.values() for result in results})
    if len(shots) > 1:
        metrics = {key: METRICS[key] for key in ("aurc", "auroc_uosr")}
        axes = _against(series, "Shots", lambda r: r.shots, metrics, palette)[-1]
        axes.set_xticks(shots)
        picture = style.picture("shots", "Bars are the standard deviation over episodes.", axes)
        palette.legend(picture.figure, {name: label(name) for name in series}, dots=True)
        yield picture


def _as_typed(result: Result) -> tuple[str, str]:
    """The name and the parameters of a result's method, before any renaming."""
    return name_and_settings(result.original_method or result.method)


def _settings(result: Result) -> dict[str, str]:
    """The parameters of a result's method, as the user typed them."""
    return dict(pair.partition("=")[::2] for pair in _as_typed(result)[1].split(","))


def _setting(key: str, result: Result) -> float:
    return float(_settings(result)[key])


def sweeps(group: Mapping[str, Result]) -> Iterator[Picture]:
    """A figure for each parameter that has several numbers, with a line for each other setting."""
    swept: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for result in group.values():
        name, settings = _as_typed(result)[0], _settings(result)
        for key, value in settings.items():
            if re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", value):
                others = ",".join(f"{k}={v}" for k, v in settings.items() if k != key)
                line = f"{name}:{others}" if others else name
                swept.setdefault((name, key), {}).setdefault(line, []).append(result)
    for (name, key), series in swept.items():
        ticks = sorted({_setting(key, r) for results in series.values() for r in results})
        if len(ticks) < 2:
            continue
        metrics = {k: METRICS[k] for k in ("aurc", "auroc_uosr")}
        palette = Palette(list(series))
        axes = _against(series, label(key), partial(_setting, key), metrics, palette)[-1]
        if ticks[0] > 0 and ticks[-1] >= 20 * ticks[0]:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        shown = ticks[:: -(-len(ticks) // 10)]
        axes.set_xticks(shown, [f"{tick:g}" for tick in shown])
        picture = style.picture(
            f"sweep-{name}-{key}", "Measured on the test rows. To choose a value, use --tune.", axes
        )
        palette.legend(picture.figure, {line: label(line) for line in series}, dots=True)
        yield picture


def against_temperature(results: Sequence[TemperatureResult]) -> Iterator[Picture]:
    metrics = {key: METRICS[key] for key in ("ece", "aurc", "auroc_uosr")}
    panels = _against({"": results}, "Temperature", lambda r: r.temperature, metrics, Palette([""]))
    ticks = unique(r.temperature for r in results if not r.fitted)
    panels[-1].set_xscale("log")
    panels[-1].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panels[-1].xaxis.set_minor_locator(NullLocator())
    picture = style.picture(
        "temperature", "The best-calibrated temperature need not reject best.", panels[0]
    )
    if results[0].fitted and (fitted := results[0].temperature):
        lines = [
            axes.axvline(fitted, color="#777777", linestyle="--", linewidth=1) for axes in panels
        ]
        style.legend(picture.figure, [(lines[0], f"fitted on val: {fitted:.3g}")])
    yield picture


def comparisons(report: Report[Comparison]) -> Iterator[Picture]:
    shown = [result for result in report.results if result.interval and result.group is None]
    keys = unique(result.metric for result in shown if result.stderr) or unique(
        r.metric for r in shown
    )
    for key in keys:
        results = [result for result in shown if result.metric == key]
        metric = METRICS[key]
        names = [comparison_title(r, brief=len({r.ood for r in shown}) == 1) for r in results]
        title = f"{metric.title}: candidate minus baseline"
        baselines = {name.partition(" against ")[2] for name in names}
        if len(baselines) == 1 and all(baselines):
            title = f"{metric.title}: change from {label(baselines.pop(), 60)}"
            names = [name.partition(" against ")[0] for name in names]
        axes, rows = layout.row_panel(title, f"Change in {axis_title(metric)}", names)
        axes.axvline(0, color="#777777", linewidth=1)
        for place, result in enumerate(results[:rows]):
            axes.plot(np.multiply(result.interval or 0, metric.scale), [place] * 2, color="black")
            fill = "black" if finding(result) else "white"
            axes.plot(
                metric.scale * (result.difference or 0),
                place,
                "o",
                color="black",
                markerfacecolor=fill,
            )
        axes.xaxis.set_major_locator(MaxNLocator(5))
        yield style.picture(
            f"change-{key}", "Corrected 95% intervals. A filled dot is significant.", axes
        )


def against_openness(report: Report[OpennessResult]) -> Iterator[Picture]:
    series = by_method(report.results)
    palette = Palette(list(series))
    metrics = {key: PROTOCOL_METRICS[key] for key in ("f_measure", "open_set_accuracy", "auroc")}
    axes = _against(series, "Openness (%)", lambda r: 100 * r.openness, metrics, palette)[0]
    picture = style.picture("openness", "Bars are standard errors over the trials.", axes)
    texts = {
        name: f"{label(name)} (oracle)" if results[0].threshold_rule == "oracle" else label(name)
        for name, results in series.items()
    }
    palette.legend(picture.figure, texts, dots=True)
    yield picture


def open_world(report: Report[OpenWorldResult]) -> Iterator[Picture]:
    for method, results in by_method(report.results).items():
        known = unique(r.known_classes for r in results)
        unknown = unique(r.unknown_classes for r in results)
        accuracies = np.array([r.metrics["open_set_accuracy"] for r in results], float)
        grid = 100 * accuracies.reshape(len(known), -1)
        figure = style.canvas(min(1.6 + 0.5 * len(known), 9))
        axes = figure.add_subplot(
            title=label(method), xlabel="Unknown classes", ylabel="Known classes"
        )
        mesh = axes.pcolormesh(grid, cmap="cividis", vmin=0, vmax=100)
        figure.colorbar(mesh, label=axis_title(PROTOCOL_METRICS["open_set_accuracy"]))
        # The room for each cell's number, in font sizes.
        room = (figure.get_size_inches() - 1.3 * style.scale()) * 72 / style.small_font()
        has_numbers = (room / grid.shape[::-1] >= (3.2, 1.2)).all()
        axes.set_xticks(np.arange(len(unknown)) + 0.5, map(str, unknown))
        axes.set_yticks(np.arange(len(known)) + 0.5, map(str, known))
        axes.invert_yaxis()
        for (row, column), value in np.ndenumerate(grid) if has_numbers else ():
            colour = "black" if value > 50 else "white"
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{value:.1f}",
                ha="center",
                va="center",
                color=colour,
                size=style.small_font(),
            )
        yield Picture(f"open-world-{method}", "Open-set accuracy as classes are learned.", figure)


def adaptation(report: Report[AdaptResult]) -> Iterator[Picture]:
    for result in report.results:
        figure, axes = style.panel(label(result.method), "Spoofs", axis_title(METRICS["eer"]), 3.4)
        entries = []
        for offset, moment, colour in ((-0.19, "before", GREY), (0.19, "after", "#444444")):
            keys = [f"eer{group}_{moment}" for group in SPOOF_GROUPS]
            values, errors = (
                [100 * (part[key] or 0) for key in keys] for part in (result.metrics, result.stderr)
            )
            bars = axes.bar(np.arange(len(keys)) + offset, values, 0.36, yerr=errors, color=colour)
            entries.append((bars, f"{moment} adapting"))
        layout.name_bars(axes, list(SPOOF_GROUPS.values()))
        style.legend(figure, entries)
        yield Picture(
            f"adapt-{result.method}",
            "Measured on the half of the rows that was not used to adapt. Bars are standard "
            "errors.",
            figure,
        )
