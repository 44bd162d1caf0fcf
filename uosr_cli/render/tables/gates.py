"""The verdicts of gates as a table."""

from typing import Any

from uosr_cli.render.tables.grid import Grid, text_column
from uosr_cli.reports.report import Report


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
