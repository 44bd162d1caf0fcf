"""The words for a comparison, which its table, summary and figure share."""

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.render.tables.results import marked, short_sources
from uosr_cli.reports.comparison import Comparison


def comparison_title(result: Comparison, brief: bool = False) -> str:
    names = short_sources([result.baseline_source, result.source])
    method, baseline = (
        marked(result.method, result.uses, result.choice),
        marked(result.baseline_method, result.baseline_uses, result.baseline_choice),
    )
    if method != baseline:
        title = f"{method} against {baseline}"
    elif brief:
        title = method
    else:
        title = f"{method}: {names[result.source]} against {names[result.baseline_source]}"
    if result.group is not None:
        return f"{title}, by class"
    return title + (
        f", unknown set {result.ood}" if not brief and result.ood not in (None, DEFAULT_SET) else ""
    )


def finding(result: Comparison) -> str:
    if result.p_value is None or result.difference is None or result.p_value >= LEVEL:
        return ""
    return (
        "better" if (result.difference > 0) == METRICS[result.metric].higher_is_better else "worse"
    )
