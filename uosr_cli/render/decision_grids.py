"""Comparisons, fitted rejectors and gates as tables."""

from collections.abc import Sequence
from typing import Any

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.metrics.names import COUNT_TITLES, METRICS
from uosr_cli.render.grid import DASH, Cell, Column, Grid, scaled, text_column
from uosr_cli.render.result_grids import scale_note, short_sources
from uosr_cli.workflows.compare import LEVEL, Comparison
from uosr_cli.workflows.fit import Calibrated
from uosr_cli.workflows.report import Report, unique


def comparison_title(result: Comparison, brief: bool = False) -> str:
    names = short_sources([result.baseline_source, result.source])
    if result.method != result.baseline_method:
        title = f"{result.method} against {result.baseline_method}"
    elif brief:
        title = result.method
    else:
        title = f"{result.method}: {names[result.source]} against {names[result.baseline_source]}"
    return title + (
        f", unknown set {result.ood}" if not brief and result.ood not in (None, DEFAULT_SET) else ""
    )


def comparison_groups(report: Report[Comparison]) -> dict[str, list[Comparison]]:
    titles = [comparison_title(result) for result in report.results]
    return {t: [r for r, own in zip(report.results, titles) if own == t] for t in unique(titles)}


def finding(result: Comparison) -> str:
    if result.p_value is None or result.difference is None or result.p_value >= LEVEL:
        return ""
    return (
        "better" if (result.difference > 0) == METRICS[result.metric].higher_is_better else "worse"
    )


def _comparison_cells(result: Comparison) -> list[str]:
    metric = METRICS[result.metric]
    values = [DASH if v is None else scaled(metric, v) for v in (result.baseline, result.candidate)]
    if result.interval is None or result.difference is None or result.p_value is None:
        return [*values, DASH, DASH, DASH]
    interval = ", ".join(scaled(metric, end, "+") for end in result.interval)
    p_value = "<0.001" if result.p_value < 0.001 else f"{result.p_value:.3f}"
    return [*values, scaled(metric, result.difference, "+"), interval, p_value]


def compare_grids(report: Report[Comparison], metrics: Sequence[str]) -> list[Grid]:
    grids = []
    for title, results in comparison_groups(report).items():
        arrows = ("↑" if METRICS[r.metric].higher_is_better else "↓" for r in results)
        columns = [
            text_column("Metric", (METRICS[r.metric].title + a for r, a in zip(results, arrows)))
        ]
        titles = ("Baseline", "Candidate", "Change", "Interval", "p")
        for heading, texts in zip(titles, zip(*map(_comparison_cells, results))):
            columns.append(Column(heading, [Cell(text) for text in texts], numeric=True))
        columns.append(text_column("Finding", map(finding, results)))
        grids.append(Grid(title, columns, subtitle="paired" if results[0].paired else "not paired"))
    note = scale_note(unique(result.metric for result in report.results))
    captions = [
        f"{note}. " * bool(note) + "95% intervals and p-values are corrected for all these rows."
    ]
    return [*grids[:-1], grids[-1]._replace(captions=captions)]


def fit_grids(report: Report[Calibrated], metrics: Sequence[str]) -> list[Grid]:
    (result,) = report.results
    counts = result.counts and ", ".join(
        f"{result.counts[k]:,} {t}" for k, t in COUNT_TITLES.items()
    )
    shares = {
        "Expected coverage": result.coverage,
        "Expected risk": result.risk,
        "Correct rows kept": result.correct_kept,
    }
    facts = {
        "Aim": f"--{result.aim} {result.target:g}",
        "Accept when": f"uncertainty <= {result.threshold:.6g}",
        **{title: None if share is None else f"{share:.1%}" for title, share in shares.items()},
        "Calibration rows": counts,
        "Guarantee": result.guarantee,
    }
    return [
        Grid("Rejector", [text_column("Method", facts), text_column(result.spec, facts.values())])
    ]


def gate_grid(report: Report[Any]) -> Grid:
    columns = [
        text_column("Gate", (verdict.gate for verdict in report.gates)),
        text_column(
            "Result", ("passed" if verdict.passed else "FAILED" for verdict in report.gates)
        ),
        text_column("For", (verdict.subject for verdict in report.gates)),
        text_column("Measured", (verdict.measured for verdict in report.gates)),
    ]
    return Grid("Gates", columns)
