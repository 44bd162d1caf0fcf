"""What the tables of `fit`, `audit` and `monitor` share."""

from collections.abc import Mapping, Sequence
from typing import Any

from uosr_cli.render.tables.grid import DASH, Grid, number_column, text_column


def percent(value: float | None, sign: str = "") -> str:
    return DASH if value is None else f"{value:{sign}.1%}"


def span(interval: Sequence[float] | None, sign: str = "") -> str:
    return DASH if interval is None else " to ".join(percent(end, sign) for end in interval)


def answered(coverage: float | None, risk: float | None, hedge: str = "") -> str:
    """The two figures that matter, in plain words."""
    if coverage is None:
        return f"{percent(risk)} of the answers are wrong."
    wrong = f", and {hedge}{percent(risk)} of those answers are wrong" * (risk is not None)
    return f"{coverage:.0%} of requests are answered{wrong}."


def rows_listing(title: str, rows: Sequence[Mapping[str, Any]] | None) -> list[Grid]:
    """Rows as `describe_rows` gives them, with whatever columns they carry."""
    if not rows:
        return []
    columns = []
    for key in rows[0]:
        cells = [row[key] for row in rows]
        if key == "label":
            cells = [f"{row[key]} (unknown)" if row["unknown"] else row[key] for row in rows]
        if key == "uncertainty":
            columns.append(number_column("Uncertainty", cells, ".3g"))
        elif key != "unknown":
            columns.append(text_column(key[0].upper() + key[1:], cells))
    return [Grid(title, columns)]
