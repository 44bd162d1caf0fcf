"""A fitted rejector."""

from collections.abc import Sequence

from uosr_cli.deploy.fit import Threshold
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.render.tables.grid import Grid, text_column
from uosr_cli.reports.report import Report


def tables(report: Report[Threshold], metrics: Sequence[str]) -> list[Grid]:
    (result,) = report.results
    counts = result.counts and ", ".join(
        f"{result.counts[k]:,} {t}" for k, t in COUNT_TITLES.items()
    )
    risks = {"Expected risk": result.risk}
    if result.unknowns:
        both = {"Risk, new classes": result.risk_new, "Risk, listed classes": result.risk_listed}
        risks = {title: risk for title, risk in both.items() if risk is not None}
    if counts and result.groups:
        counts += f", in {result.groups:,} groups"
    shares = {
        "Expected coverage": result.coverage,
        **risks,
        "Correct rows kept": result.correct_kept,
    }
    facts = {
        "Aim": f"--{result.aim} {result.target:g}",
        "Accept when": f"uncertainty <= {result.threshold:.6g}",
        **{title: None if share is None else f"{share:.1%}" for title, share in shares.items()},
        "Calibration rows": counts,
        "Learned from": ", ".join(result.uses) or None,
        "Guarantee": result.guarantee + f" The bound is {result.bound}." * bool(result.bound),
    }
    return [
        Grid("Rejector", [text_column("Method", facts), text_column(result.spec, facts.values())])
    ]
