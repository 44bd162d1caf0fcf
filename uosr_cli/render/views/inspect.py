"""An inspection as tables."""

from collections.abc import Sequence
from typing import Any

from uosr_cli.evaluation.inspect import Inspection, SplitInfo
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.render.tables.grid import Grid, number_column, text_column
from uosr_cli.render.view import View


def _shape(info: SplitInfo, *roles: str) -> str | None:
    return next((" x ".join(map(str, info.shapes[r])) for r in roles if r in info.shapes), None)


def _splits(report: Inspection) -> Grid:
    infos = report.results
    outputs = (i.outputs and f"{_shape(i, 'logits', 'probs')} {i.outputs}" for i in infos)
    columns = [
        text_column("Split", (info.split for info in infos)),
        number_column("Rows", (info.rows for info in infos)),
        *(number_column(t, (info.counts[k] for info in infos)) for k, t in COUNT_TITLES.items()),
        text_column("Outputs", outputs),
        text_column("Features", (_shape(info, "features") for info in infos)),
    ]
    classes = f"{len(report.classes):,} classes: {listing(report.classes, 20)}."
    return Grid("Splits", columns, [classes, f"{report.rule[0].upper()}{report.rule[1:]}."])


def _columns(report: Inspection) -> Grid:
    pairs = unique(pair for info in report.results for pair in info.columns.items())

    def where(role: str, column: str) -> str:
        names = [info.split for info in report.results if info.columns.get(role) == column]
        return "all" if len(names) == len(report.results) else ", ".join(names)

    columns = [
        text_column("Role", (role for role, _ in pairs)),
        text_column("Column", (column for _, column in pairs)),
        text_column("Splits", (where(*pair) for pair in pairs)),
    ]
    unused = unique(name for info in report.results for name in info.unused_columns)
    return Grid("Columns", columns, [f"Not used: {listing(unused, 20)}."] if unused else [])


def _rejector(saved: dict[str, Any], classes: Sequence[object]) -> Grid:
    facts = {
        "Accept when": saved["threshold"] is not None and f"uncertainty <= {saved['threshold']}",
        "Guarantee": saved["guarantee"],
        "Classes": f"{len(classes):,}: {listing(classes, 20)}",
        "Fitted on": ", ".join(
            f"{' x '.join(map(str, v))} {k}" for k, v in saved["shapes"].items()
        ),
        "State": listing(saved["state"], 30),
        "Written by": f"uosr {saved['uosr_version']}, in format {saved['format_version']}",
    }
    if saved["by"]:
        facts["Accept when"] = f"uncertainty <= the threshold of the row's {saved['by']}"
    title = "Rejector" if facts["Accept when"] else "Scorer"
    facts = {name: text for name, text in facts.items() if text}
    return Grid(title, [text_column("Method", facts), text_column(saved["method"], facts.values())])


class InspectView(View[Inspection]):
    def tables(self, report: Inspection, metrics: Sequence[str]) -> list[Grid]:
        if report.rejector:
            return [_rejector(report.rejector, report.classes)]
        groups = {"have what they need": report.methods}
        for skip in report.skipped:
            groups.setdefault(skip.reason, []).append(skip.method)
        methods = [
            text_column("Methods", (", ".join(names) or "none" for names in groups.values())),
            text_column("Status", groups),
        ]
        checked = "No shared rows, disagreeing predictions or shifted labels."
        return [
            _splits(report),
            _columns(report),
            Grid("Methods", methods),
            Grid("Warnings", [text_column("Found", report.warnings or [checked])]),
        ]
