"""The metric table, with the columns of the paper's Table 7."""

from collections.abc import Sequence

from uosr_cli.render.tables.grid import Grid
from uosr_cli.render.tables.results import result_grids
from uosr_cli.render.views.evaluate import figures as figures
from uosr_cli.render.views.evaluate import summary as summary
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import Result

_METRICS = ("aurc", "auroc_uosr", "auroc_osr", "auroc_inc_ood", "auroc_inc_inw")


def tables(report: Report[Result], metrics: Sequence[str]) -> list[Grid]:
    return result_grids(report, metrics, _METRICS)
