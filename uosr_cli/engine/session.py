"""Evaluates graphs on data, in as few passes over each split as their order allows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from uosr_cli.engine.graph import Kind, Node, collect, siblings, states_under, walk
from uosr_cli.engine.program import Program, batch_inputs
from uosr_cli.errors import Unavailable, out_of_memory
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.resources import require_memory
from uosr_cli.vocabulary import EVALUATED

# A column that a later pass will read again is kept if it has at most this many values.
KEPT_VALUES = 1 << 26


class Rows(Protocol):
    def __len__(self) -> int: ...
    def width(self, column: Any) -> int: ...
    def batch_size(self, columns: Collection[Any]) -> int: ...
    def batches(self, columns: Collection[Any], size: int) -> Iterator[Mapping[Any, Array]]: ...


class Data(Protocol):
    def rows(self, split: str) -> Rows: ...
    def given(self, name: Any) -> Any: ...


class Session:
    """Holds the values of state nodes. A node that cannot be computed has its error as value."""

    def __init__(self, data: Data, given: Mapping[Node, Any] | None = None) -> None:
        self._data = data
        self.values: dict[Node, Any] = dict(given or {})
        self.recalled: dict[Node, list[dict[str, Any]]] = {}  # remarks of roots taken from a cache
        self._waits_for: dict[Node, list[Node]] = {}

    def compute(self, roots: Sequence[Node], required: Collection[Node] = ()) -> None:
        """Fill in `values` for the roots. Stop early once a required root has failed."""
        while pending := self._pending(roots):
            if any(isinstance(self.values.get(root), Unavailable) for root in required):
                return
            ready = [n for n in pending if all(i in self.values for i in self._inputs(n))]
            if steps := [node for node in ready if not node.is_pass]:
                self._run_steps(steps)
                continue
            # Other passes wait for `train`, and none waits for the evaluated rows. Taking `train`
            # first and those rows last lets the most nodes share each pass.
            split = min(
                {node.head for node in ready}, key=lambda s: (s != "train", s == EVALUATED, s)
            )
            passes = [node for node in ready if node.head == split]
            running = set(passes)
            later = [n for n in pending if n.is_pass and n.head == split and n not in running]
            self._run_pass(split, passes + self._worth_keeping(split, passes, later), required)

    def remarks(self, roots: Sequence[Node]) -> list[dict[str, Any]]:
        """The notes of the fitted state under these roots, and whether a default was lowered."""
        states = (self.values.get(node) for node in walk(roots))
        remarks = [
            {"note": str(state.get("note") or ""), "shrunk": bool(state.get("shrunk"))}
            for state in states
            if isinstance(state, dict) and (state.get("note") or state.get("shrunk"))
        ]
        return remarks + [remark for root in roots for remark in self.recalled.get(root, ())]

    def notes(self, roots: Sequence[Node]) -> list[str]:
        return [remark["note"] for remark in self.remarks(roots) if remark["note"]]

    def fitted_on(self, split: str) -> dict[Node, Any]:
        """The values that come from this split alone, for another session to start with."""
        return {
            node: value
            for node, value in self.values.items()
            if {below.head for below in walk([node]) if below.is_pass} == {split}
        }

    def _inputs(self, node: Node) -> list[Node]:
        if node not in self._waits_for:
            self._waits_for[node] = states_under(node.inputs)
        return self._waits_for[node]

    def _pending(self, roots: Sequence[Node]) -> list[Node]:
        """The state still to compute, leaving out what only failed nodes wanted."""

        nodes = walk(roots, lambda node: node not in self.values)
        pending = [node for node in nodes if not node.per_row and node not in self.values]
        known = len(self.values)
        for node in pending:
            for value in map(self.values.get, self._inputs(node)):
                if isinstance(value, Unavailable):
                    self.values[node] = value
                    break
        return pending if len(self.values) == known else self._pending(roots)

    def _run_steps(self, steps: list[Node]) -> None:
        groups = [[node] for node in steps if node.kind is not Kind.JOINT]
        # Joint steps wait for the others, so that all their requests are in.
        groups = groups or list(siblings(steps).values())
        fitted = list(parallel_map(self._fit, groups, len(groups), "Fitting"))
        for nodes, values in zip(groups, fitted):
            self.values.update(zip(nodes, values))

    def _fit(self, nodes: list[Node]) -> list[Any]:
        first = nodes[0]
        if first.kind is Kind.GIVEN:
            return [self._data.given(first.head)]
        args = [[self.values[a] if isinstance(a, Node) else a for a in n.args] for n in nodes]
        try:
            with np.errstate(all="ignore"):
                if first.kind is Kind.JOINT:
                    return list(
                        first.head(*args[0][:2], [tuple(arguments[2:]) for arguments in args])
                    )
                return [first.head(*args[0])]
        except Unavailable as error:
            return [error] * len(nodes)
        except MemoryError:
            return [out_of_memory()] * len(nodes)

    def _collected(self, split: str) -> dict[Node, Array]:
        return {
            node.args[0]: value
            for node, value in self.values.items()
            if node.kind is Kind.COLLECT and node.head == split and isinstance(value, np.ndarray)
        }

    def _worth_keeping(self, split: str, passes: list[Node], later: list[Node]) -> list[Node]:
        """Nodes that collect the columns which a later pass over this split would read again."""
        known = set(self._collected(split))
        now = batch_inputs([node.args[0] for node in passes], known)
        known |= {node.args[0] for node in passes if node.kind is Kind.COLLECT}
        again = batch_inputs([node.args[0] for node in later], known)
        rows = self._data.rows(split)
        return [
            collect(split, node)
            for node in now
            if node in again
            and node not in known
            and split != EVALUATED
            and len(rows) * rows.width(node.head) <= KEPT_VALUES
        ]

    def _run_pass(self, split: str, passes: list[Node], required: Collection[Node]) -> None:
        rows = self._data.rows(split)
        known = self._collected(split)
        outputs = [node.args[0] for node in passes]
        program = Program(outputs, self.values, known)
        size = rows.batch_size([node.head for node in batch_inputs(outputs)])
        spans = list(blocks(len(rows), size))
        read = rows.batches([node.head for node in program.inputs if node not in known], size)
        batches = (
            [known[node][span] if node in known else batch[node.head] for node in program.inputs]
            for span, batch in zip(spans, read)
        )
        task = "Scoring rows" if split == EVALUATED else f"Fitting on {split}"
        results: dict[Node, Any] = {}
        for index, values in enumerate(parallel_map(program, batches, len(spans), task)):
            if index == 0:
                results = _allocate(split, dict(zip(passes, values)), len(rows))
            for node, value in zip(passes, values):
                results[node] = _absorb(node, results[node], value, spans[index])
            failed = {n: r for n, r in results.items() if isinstance(r, Unavailable)}
            if len(failed) == len(results) or (
                failed and not failed.keys().isdisjoint(walk(required))
            ):
                results = failed
                break
        self.values.update(results)


def _allocate(split: str, first: dict[Node, Any], count: int) -> dict[Node, Any]:
    """Make room for each result. Sizes follow from the first batch, so a refusal comes early."""
    results: dict[Node, Any] = dict.fromkeys(first)
    arrays = {n: v for n, v in first.items() if n.kind is Kind.COLLECT and hasattr(v, "nbytes")}
    promised = 0
    for node in sorted(arrays, key=lambda node: arrays[node].nbytes):
        value = arrays[node]
        size = value.nbytes // len(value) * count
        try:
            require_memory(
                promised + size,
                f"holding {count:,} {split} rows",
                "Use fewer rows, methods or episodes, or a machine with more memory.",
            )
        except Unavailable as error:
            results[node] = error
        else:
            promised += size
    for node, value in arrays.items():
        if results[node] is None:
            results[node] = np.empty((count, *value.shape[1:]), value.dtype)
    return results


def _absorb(node: Node, result: Any, value: Any, span: slice) -> Any:
    """Add one batch's value to a pass's result so far."""
    if isinstance(result, Unavailable):
        return result
    if isinstance(value, Unavailable) or result is None:
        return value
    if node.kind is Kind.COLLECT:
        if value.dtype.itemsize > result.dtype.itemsize:  # parts of a folder may differ
            result = result.astype(value.dtype)
        result[span] = value
        return result
    if isinstance(value, dict):
        return {name: result[name] + part for name, part in value.items()}
    return result + value
