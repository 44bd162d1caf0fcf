"""The catalogue as tables."""

from collections.abc import Sequence

from uosr_cli.evaluation.methods import MethodInfo
from uosr_cli.lists import unique
from uosr_cli.render.tables.grid import Grid, text_column
from uosr_cli.render.view import View
from uosr_cli.reports.report import Report

NOTATION = (
    "z: logits; p: softmax(z); c: the prediction; h: features; W, b: the last layer; "
    "LSE: log-sum-exp. Higher means reject."
)


def _parameter_text(name: str, parameter: dict[str, str]) -> str:
    grid = f"; tuned over {parameter['grid']}" if "grid" in parameter else ""
    return f"{name}={parameter['default']} ({parameter['allowed']}{grid})"


def facts(info: MethodInfo) -> dict[str, str]:
    parameters = (_parameter_text(name, parameter) for name, parameter in info.parameters.items())
    texts = {
        "Uncertainty": info.formula,
        "Remarks": info.remarks,
        "Needs": ", ".join(info.needs),
        "Also uses": ", ".join(info.also_uses),
        "Parameters": "; ".join(parameters),
        "Prediction": "its own" if info.own_prediction else "",
        "Exports to ONNX": "yes" if info.exports else "no",
        "Not in `all`": info.named_only or "",
        "Citation": info.citation,
    }
    return {title: text for title, text in texts.items() if text}


class MethodsView(View[Report[MethodInfo]]):
    def tables(self, report: Report[MethodInfo], metrics: Sequence[str]) -> list[Grid]:
        if len(report.results) == 1:
            info = report.results[0]
            columns = [
                text_column("Method", facts(info)),
                text_column(info.name, facts(info).values()),
            ]
            return [Grid(info.group, columns, [NOTATION])]
        grids = []
        for group in unique(info.group for info in report.results):
            infos = [info for info in report.results if info.group == group]
            columns = [
                text_column("Method", (info.name for info in infos)),
                text_column("Uncertainty", (info.formula for info in infos)),
                text_column("Needs", (", ".join(info.needs) for info in infos)),
                text_column("ONNX", ("yes" if info.exports else "" for info in infos)),
            ]
            grids.append(Grid(group, columns))
        more = "`uosr methods NAME` gives the parameters and citation."
        return [*grids[:-1], grids[-1]._replace(captions=[NOTATION, more])]
