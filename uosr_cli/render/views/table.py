"""Methods as rows, and unknown sets as groups of columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, TypeAlias

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.lists import unique
from uosr_cli.metrics.calibration import CALIBRATION_METRICS
from uosr_cli.metrics.names import METRICS, Metric
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.render.tables.grid import Column, Grid, metric_column, text_column
from uosr_cli.render.tables.results import marked, scale_note, tuning_caption, uses_caption
from uosr_cli.render.view import KINDS_OF_ROW, View
from uosr_cli.reports.table import Arrangement, TableReport, TableResult

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

Blocks: TypeAlias = Mapping[str, Sequence[TableResult]]  # by title
# These are the same beside every unknown set, so they are shown once.
_OF_KNOWN_ROWS = ("accuracy", "auroc_inc_inw", *CALIBRATION_METRICS)
_RANK = Metric("Rank", False, scale=1)
_WORSE, _BETTER = "†", "‡"


def _blocks(report: TableReport) -> Blocks:
    blocks: dict[str, list[TableResult]] = {}
    for result in report.results:
        words = [*result.block.values(), *([f"{result.shots}-shot"] if result.shots else [])]
        blocks.setdefault(", ".join(words) or "test", []).append(result)
    return blocks


def _sets(results: Sequence[TableResult]) -> list[str | None]:
    return unique(result.ood for result in results)


def _row_names(results: Sequence[TableResult]) -> dict[str, str]:
    return {
        result.method: marked(result.method, result.uses, result.tuned_by) for result in results
    }


def _test_mark(result: TableResult | None, rival: TableResult | None, key: str) -> str:
    p_value = (result.p_against or {}).get(key) if result else None
    if not result or not rival or p_value is None or p_value >= LEVEL:
        return ""
    is_higher = (result.metrics[key] or 0) > (rival.metrics[key] or 0)
    return _BETTER if is_higher == METRICS[key].higher_is_better else _WORSE


def _in_each_run(choices: Sequence[str]) -> str:
    """As in "k=5" if the runs agree, and "k=5 / 10 / 5" if they do not."""
    if len(set(choices)) < 2:
        return "".join(choices[:1])
    shared = f"{choices[0].partition('=')[0]}=" if choices[0].count("=") == 1 else ""
    return " / ".join([choices[0], *(choice.removeprefix(shared) for choice in choices[1:])])


class _Layout:
    """Makes one grid of some blocks."""

    def __init__(self, report: TableReport, blocks: Blocks, keys: Sequence[str]) -> None:
        self._report, self._blocks, self._keys = report, blocks, keys
        self._results = list(chain.from_iterable(blocks.values()))

    def _metric_column(self, key: str, by_method: Mapping[str, TableResult | None]) -> Column:
        layout = self._report.layout
        results = by_method.values()
        metric = METRICS[key]._replace(title=self._report.headings.get(key, METRICS[key].title))
        if layout.digits is not None:  # a metric that is shown as a fraction keeps its extra digit
            metric = metric._replace(digits=layout.digits + metric.digits - Metric("", True).digits)
        values = [result.metrics[key] if result else None for result in results]
        spreads = [result.std[key] if result else None for result in results]
        column = metric_column(metric, values, spreads, mark_second=layout.second_best)
        rival = by_method.get(self._report.against or "")
        marks = (_test_mark(result, rival, key) for result in results)
        return column._replace(cells=[c._replace(mark=m) for c, m in zip(column.cells, marks)])

    def _columns(
        self,
        results: Sequence[TableResult],
        methods: Sequence[str],
        sets: Sequence[str | None],
        block: str = "",
    ) -> Iterator[Column]:
        """The numbers of one block. `block` is its heading, if it stands beside others."""
        by_place = {(result.method, result.ood): result for result in results}
        families = {ood: r.ood for r in results if r.sets for ood in (r.ood, *r.sets)}
        for ood in sets:
            is_named = ood not in (None, DEFAULT_SET) and not (block and len(sets) == 1)
            group = ", ".join(filter(None, [block, ood if is_named else ""]))
            family = f"{block} {families[ood]}" if ood in families else ""
            by_method = {method: by_place.get((method, ood)) for method in methods}
            for key in self._keys:
                if key not in _OF_KNOWN_ROWS:
                    yield self._metric_column(key, by_method)._replace(group=group, family=family)
        by_method = {method: by_place.get((method, results[0].ood)) for method in methods}
        for key in self._keys:
            if key in _OF_KNOWN_ROWS:
                yield self._metric_column(key, by_method)._replace(group=block)
        if self._shows_ranks():
            ranks = [result.mean_rank if result else None for result in by_method.values()]
            yield metric_column(_RANK, ranks)._replace(group=block)

    def _shows_ranks(self) -> bool:
        """Whether to add ranks. They say nothing new about a single number, or beside tests."""
        if self._report.preset or self._report.against or len(_row_names(self._results)) < 2:
            return False
        return any(block[0].runs > 1 or len(_sets(block)) > 1 for block in self._blocks.values())

    def _choices(self) -> Iterator[tuple[str, str | None, str]]:
        for title, results in self._blocks.items():
            for result in results:
                name = f"{result.method} on {title}" if len(self._blocks) > 1 else result.method
                yield name, result.tuned_by, _in_each_run(result.choices or [])

    def _captions(self) -> Iterator[str]:
        report, results = self._report, self._results
        is_preset = report.preset and all(METRICS[key].scale == 100 for key in self._keys)
        parts = ["In percent" if is_preset else scale_note(self._keys)]
        if (runs := " or ".join(map(str, unique(result.runs for result in results)))) != "1":
            kind = "population standard deviation" if report.preset else "standard deviation"
            parts.append(f"mean ± {kind} over {runs} runs ({', '.join(report.over)})")
        if units := "; ".join(filter(None, parts)):
            yield f"{units}."
        if report.preset:
            yield (
                f"{report.headings['frr95_osr']}: known rows rejected once 95% of the unknown "
                "ones are."
            )
        for name, sets in {result.ood: result.sets for result in results if result.sets}.items():
            yield f"{name}: {'the mean of ' if len(sets) > 1 else ''}{', '.join(sets)}."
        if self._shows_ranks():
            yield f"Rank: the mean rank by {next(iter(report.headings.values()))}."
        if report.against:
            yield (
                f"{_WORSE} worse and {_BETTER} better than {report.against}, by paired t-tests "
                "over the runs at 5%, with Holm's correction in each column."
            )
        yield from uses_caption(result.uses for result in results)
        yield from tuning_caption(self._choices())

    def _grid(self, title: str, columns: list[Column]) -> Grid:
        return Grid(title, columns, list(self._captions()), wide=self._report.layout.wide)

    def beside(self, title: str) -> Grid:
        names = _row_names(self._results)
        columns = [text_column("Method", names.values())]
        for block, results in self._blocks.items():
            heading = block if len(self._blocks) > 1 else ""
            columns += self._columns(results, list(names), _sets(results), heading)
        return self._grid(title, columns)

    def stacked(self) -> Grid:
        example = self._results[-1]
        parts = []
        kinds = ", ".join([*example.block, *(["shots"] if example.shots else [])])
        for block, results in self._blocks.items():
            names = _row_names(results)
            labels = [block] + [""] * (len(names) - 1)
            keys = [
                text_column(kinds.replace("_", " ").capitalize(), labels),
                text_column("Method", names.values()),
            ]
            parts.append([*keys, *self._columns(results, list(names), _sets(self._results))])
        columns = [
            pieces[0]._replace(cells=[cell for piece in pieces for cell in piece.cells])
            for pieces in zip(*parts)
        ]
        sections = list(accumulate((len(part[0].cells) for part in parts[:-1]), initial=0))
        return self._grid("Results", columns)._replace(keys=2, sections=sections)


def _most_compact(blocks: Blocks) -> Arrangement:
    sets = {tuple(_sets(results)) for results in blocks.values()}
    if all(len(of_block) == 1 for of_block in sets):
        return "beside"
    return "stacked" if len(sets) == 1 else "apart"


class TableView(View[TableReport]):
    def tables(self, report: TableReport, metrics: Sequence[str]) -> list[Grid]:
        keys = unique([*report.headings, *metrics])
        blocks = _blocks(report)
        arrangement = report.layout.blocks or _most_compact(blocks)
        if len(blocks) == 1 and not (report.results[0].block or report.results[0].shots):
            return [_Layout(report, blocks, keys).beside("Results")]
        if len(blocks) == 1 or arrangement == "apart":
            return [
                _Layout(report, {title: results}, keys).beside(title)
                for title, results in blocks.items()
            ]
        layout = _Layout(report, blocks, keys)
        return [layout.stacked() if arrangement == "stacked" else layout.beside("Results")]

    def glossary(self) -> str:
        return KINDS_OF_ROW

    def remedy_for_no_figures(self, report: TableReport) -> str:
        if all(result.sets for result in report.results):
            return "A group has no curves, so show a single unknown set with `--only NAME`."
        return super().remedy_for_no_figures(report)

    def figures(self, report: TableReport) -> "Iterator[Picture]":
        from uosr_cli.render.figures.over_runs import over_runs

        return over_runs(
            {title: (results, _row_names(results)) for title, results in _blocks(report).items()}
        )
