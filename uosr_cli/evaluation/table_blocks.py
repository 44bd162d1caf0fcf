"""One block of a table: the means over its runs, and the ranks and tests of its methods."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from uosr_cli.errors import InputError, Skipped
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.significance import against_best, against_one, mean_ranks
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.result import Result
from uosr_cli.reports.table import TableResult

Repeat: TypeAlias = tuple[str, ...]  # a run's values of the placeholders that are averaged over
Columns: TypeAlias = dict[str | None, list[Any]]  # each group of columns, with its unknown sets


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def column_groups(
    sets: Sequence[str | None], groups: Mapping[str, Sequence[str]], only: Sequence[str]
) -> Columns:
    """Order the columns. Each group follows its sets, unless `only` gives another order."""
    columns: Columns = {}
    for name, members in groups.items():
        if name in sets or not members:
            raise InputError(
                f"`--ood-group {name}`: a group needs at least one unknown set, and a name that "
                "no unknown set has."
            )
        if absent := [member for member in members if member not in sets]:
            raise InputError(
                f"`--ood-group {name}`: there is no unknown set {listing(absent)}. Choose from "
                f"{listing(sets)}."
            )
        columns.update({member: [member] for member in members})
        columns[name] = unique(members)
    columns |= {name: [name] for name in sets}
    return {name: columns[name] for name in only if name in columns} or columns


class Block:
    """The results of the runs that differ only in the placeholders that are averaged over."""

    def __init__(self, values: Mapping[str, str], shots: int | None) -> None:
        self.values, self.shots = dict(values), shots
        self.methods: dict[str, dict[tuple[str | None, Repeat], Result]] = {}
        self.sources: dict[Repeat, str] = {}
        self.sets: list[str | None] = []
        self._repeating: set[str] = set()  # the methods that have copies among their runs

    def add(self, method: str, repeat: Repeat, result: Result) -> None:
        self.methods.setdefault(method, {})[result.ood, repeat] = result
        self.sources.setdefault(repeat, result.source)
        if result.ood not in self.sets:
            self.sets.append(result.ood)

    def drop_incomplete_methods(self) -> list[Skipped]:
        """Drop each method that lacks a result, since its mean would not be comparable."""
        cells = list(product(self.sets, self.sources))
        skipped = []
        for ood, repeat in cells:
            if not any((ood, repeat) in results for results in self.methods.values()):
                raise InputError(
                    f"{self.sources[repeat]} has no unknown set {ood}, which other runs of its "
                    "block have. Add it."
                )
        for method, results in list(self.methods.items()):
            if lacking := [repeat for ood, repeat in cells if (ood, repeat) not in results]:
                skipped.append(Skipped(method, f"it has no result for {self.sources[lacking[0]]}"))
                del self.methods[method]
        if not self.methods:
            raise InputError(
                f"no method has a result for every run: {skipped[-1].reason}. Give every run the "
                "same splits and columns."
            )
        return skipped

    def _content(self, method: str, repeat: Repeat) -> tuple[Any, ...]:
        results = (self.methods[method][ood, repeat] for ood in self.sets)
        return tuple((result.checksum, result.metrics["aurc"]) for result in results)

    def drop_copies(self) -> list[str]:
        """Drop copies of a run, which would understate the spread. Return a note on each."""
        originals: dict[Any, str] = {}
        notes = []
        for repeat, source in list(self.sources.items()):
            content = tuple(self._content(method, repeat) for method in self.methods)
            if content in originals:
                del self.sources[repeat]
                notes.append(
                    f"{source} has the same outputs as {originals[content]}, so they count as one "
                    "run."
                )
            originals.setdefault(content, source)
        return notes

    def mark_repeating_methods(self) -> list[str]:
        """Find the copies that only some methods have. Return a caveat on each such method.

        These cannot be dropped, because the methods are paired by run.
        """
        caveats = []
        for method in self.methods:
            originals: dict[Any, Result] = {}
            for repeat, result in zip(self.sources, self._runs(method, self.sets[0])):
                original = originals.setdefault(self._content(method, repeat), result)
                if original is not result:
                    self._repeating.add(method)
                    caveats.append(
                        f"{method} has the same outputs in {result.source} as in "
                        f"{original.source}, so its row has no spread and is not tested."
                    )
                    break
        return caveats

    def _testable(self) -> Array:
        return np.array([method not in self._repeating for method in self.methods])

    def _runs(self, method: str, ood: str | None) -> list[Result]:
        return [self.methods[method][ood, repeat] for repeat in self.sources]

    def _values(self, sets: Sequence[str | None], metric: str) -> Array:
        """[methods, sets, runs], with NaN where the metric is undefined."""
        values = [
            [[result.metrics[metric] for result in self._runs(method, ood)] for ood in sets]
            for method in self.methods
        ]
        return np.array(values, float)

    def _standings(self, columns: Columns, metric: str) -> list[tuple[Any, Any]]:
        """Each method's mean rank, and the p-value of its difference from the best."""
        merits = self._values(unique(ood for sets in columns.values() for ood in sets), metric)
        if not np.isfinite(merits).all():
            return [(None, None)] * len(merits)
        merits *= 1 if METRICS[metric].higher_is_better else -1
        ranks = mean_ranks(merits.reshape(len(merits), -1)).tolist()
        # The runs are the independent repeats, since the sets share their known rows.
        by_run, testable = merits.mean(axis=1), self._testable()
        p_values = np.full(len(merits), None)
        if testable[by_run.mean(axis=1).argmax()]:
            p_values[testable] = against_best(by_run[testable])
        return list(zip(ranks, p_values))

    def _described(self, method: str, ood: str | None) -> dict[str, Any]:
        runs = self._runs(method, ood)
        tuned_by = next((result.tuned_by for result in runs if result.tuned_by), None)
        return {
            "spec": "; ".join(unique(result.spec for result in runs)),
            "uses": unique(split for result in runs for split in result.uses),
            "tuned_by": tuned_by,
            "choices": [result.choice or "untuned" for result in runs] if tuned_by else None,
            "inputs": [result.source for result in runs],
            "runs": len(runs),
        }

    def results(
        self, source: str, columns: Columns, shown: Sequence[str], against: str | None, ddof: int
    ) -> Iterator[TableResult]:
        """`shown` are the metrics to test, of which the first also ranks the methods."""
        methods = list(self.methods)
        standings = self._standings(columns, shown[0])
        keys = self._runs(methods[0], self.sets[0])[0].metrics
        for ood, sets in columns.items():
            by_run = {key: self._values(sets, key).mean(axis=1) for key in keys}
            distinct = {
                key: np.where(self._testable()[:, None], by_run[key], np.nan) for key in keys
            }
            tested = shown if against else ()
            p_values = {
                key: against_one(distinct[key], methods.index(str(against))) for key in tested
            }
            for row, method in enumerate(methods):
                runs = self._runs(method, sets[0])
                is_group = sets != [ood]
                yield TableResult(
                    source=source,
                    block=self.values,
                    shots=self.shots,
                    ood=ood,
                    sets=sets if is_group else None,
                    method=method,
                    **self._described(method, sets[0]),
                    metrics={key: _number(by_run[key][row].mean()) for key in keys},
                    std={
                        key: _number(distinct[key][row].std(ddof=ddof)) if len(runs) > 1 else None
                        for key in keys
                    },
                    mean_rank=standings[row][0],
                    p_value=standings[row][1],
                    p_against={key: p_values[key][row] for key in tested if method != against},
                    curves=[r.detail.curve for r in runs if r.detail and not is_group],
                )
