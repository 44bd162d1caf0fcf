"""Methods as rows, and unknown sets as groups of columns."""

from collections.abc import Iterator, Mapping, Sequence

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.evaluation.table import TableReport, TableResult
from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.render.tables.grid import DASH, Cell, Column, Grid, metric_column, text_column
from uosr_cli.render.tables.results import marked, scale_note, uses_caption
from uosr_cli.render.view import View

_ONCE = "accuracy"  # it is the same beside every unknown set


def _columns(
    report: TableReport,
    results: Sequence[TableResult],
    methods: Sequence[str],
    keys: Sequence[str],
    block: str,
) -> Iterator[Column]:
    sets = unique(result.ood for result in results)
    found = {(result.method, result.ood): result for result in results}

    def column(key: str, ood: str | None, group: str) -> Column:
        own = [found.get((method, ood)) for method in methods]
        metric = METRICS[key]._replace(title=report.headings.get(key, METRICS[key].title))
        values, spreads = (
            [r.metrics[key] if r else None for r in own],
            [r.std[key] if r else None for r in own],
        )
        return metric_column(metric, values, spreads)._replace(group=group)

    for ood in sets:
        name = block or (
            report.names.get(str(ood), str(ood)) if ood not in (None, DEFAULT_SET) else ""
        )
        yield from (column(key, ood, name) for key in keys if key != _ONCE)
    if _ONCE in keys:
        yield column(_ONCE, sets[0], block)
    if len(methods) > 1 and (len(sets) > 1 or results[0].runs > 1):
        own = (found.get((method, sets[0])) for method in methods)
        ranks = [
            Cell(
                f"{r.mean_rank:.2f}" + "†" * ((r.p_value or 0) >= LEVEL)
                if r and r.mean_rank
                else DASH
            )
            for r in own
        ]
        yield Column("Rank", ranks, True, False, block)


def _captions(
    report: TableReport, results: Sequence[TableResult], keys: Sequence[str]
) -> Iterator[str]:
    runs = " or ".join(map(str, unique(result.runs for result in results)))
    spread = f"mean ± standard deviation over {runs} runs ({', '.join(report.over)})" * (
        runs != "1"
    )
    renamed = {key: title for key, title in report.headings.items() if title != METRICS[key].title}
    if note := "; ".join(
        filter(None, ["In percent" if set(keys) <= set(renamed) else scale_note(keys), spread])
    ):
        yield f"{note}."
    if "frr95_osr" in renamed:
        yield f"{renamed['frr95_osr']}: known rows rejected once 95% of the unknown ones are."
    for name, sets in {r.ood: r.sets for r in results if r.sets}.items():
        shown = [report.names.get(str(each), str(each)) for each in (name, *sets)]
        yield f"{shown[0]}: the mean of {', '.join(shown[1:])}."
    if any((result.p_value or 0) >= LEVEL for result in results):
        yield (
            f"† not distinguishable from the best in {next(iter(report.headings.values()))} "
            f"(paired t-tests, Holm, 5%)."
        )
    yield from uses_caption(result.uses for result in results)


def _grid(
    report: TableReport,
    title: str,
    blocks: Mapping[str, Sequence[TableResult]],
    keys: Sequence[str],
) -> Grid:
    results = [result for each in blocks.values() for result in each]
    uses = {result.method: result.uses for result in results}
    columns = [
        text_column("Method", (marked(report.names.get(m, m), each) for m, each in uses.items()))
    ]
    for block, own in blocks.items():
        columns += _columns(report, own, list(uses), keys, block)
    return Grid(title, columns, list(_captions(report, results, keys)))


class TableView(View[TableReport]):
    def tables(self, report: TableReport, metrics: Sequence[str]) -> list[Grid]:
        """Blocks with one unknown set each stand side by side."""
        keys = unique([*report.headings, *metrics])
        blocks: dict[str, list[TableResult]] = {}
        for result in report.results:
            title = ", ".join(report.names.get(value, value) for value in result.block.values())
            blocks.setdefault(title or "test", []).append(result)
        if len(blocks) > 1 and all(len({r.ood for r in each}) == 1 for each in blocks.values()):
            return [_grid(report, "Results", blocks, keys)]
        return [
            _grid(report, title if own[0].block or len(blocks) > 1 else "Results", {"": own}, keys)
            for title, own in blocks.items()
        ]
