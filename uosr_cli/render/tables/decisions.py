"""What the tables of `fit`, `audit` and `monitor` share."""

from collections.abc import Mapping, Sequence
from typing import Any

from uosr_cli.render.tables.grid import DASH, Grid, number_column, text_column

KIND_WORDS = {"inc": "correct", "inw": "misclassified", "ood": "unknown"}
DECISION_WORDS = (
    "Coverage is the share of rows that are accepted. Risk is the share of accepted rows that are "
    "wrong, because they are misclassified or of a class that the model does not know."
)


def percent(value: float | None, sign: str = "") -> str:
    return DASH if value is None else f"{value:{sign}.1%}"


def span(interval: Sequence[float] | None, sign: str = "") -> str:
    return DASH if interval is None else " to ".join(percent(end, sign) for end in interval)


def answered(
    coverage: float | None,
    risk: float | None,
    interval: Sequence[float] | None = None,
    hedge: str = "",
) -> str:
    """State the coverage and the risk in one plain sentence."""
    wrong = f"{hedge}{percent(risk)}"
    likely = f" (95% interval: {span(interval)})" if interval else ""
    if coverage is None:
        return f"{wrong} of the answers are wrong{likely}."
    if risk is None:
        return f"{percent(coverage)} of requests are answered."
    return (
        f"{percent(coverage)} of requests are answered, and {wrong} of those answers are "
        f"wrong{likely}."
    )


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
