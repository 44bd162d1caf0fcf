"""Per-row nodes, flattened into a list of calls that runs on one batch after another."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.engine.graph import Kind, Node, siblings, walk
from uosr_cli.errors import Unavailable, out_of_memory

_OPERATORS = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.pow,
    operator.neg,
)


class _Call(NamedTuple):
    function: Callable[..., Any]
    reads: list[int]  # places in the program's list of values
    write: int
    frees: list[int]  # places that no later call reads


def _pack(*items: Any) -> tuple[Any, ...]:
    return items


def _answer_all(function: Callable[..., Any], rows: Any, state: Any, *requests: Any) -> Any:
    return function(rows, state, requests)


def batch_inputs(outputs: Sequence[Node], known: Collection[Node] = ()) -> list[Node]:
    """The per-row nodes that must be supplied: columns, and nodes whose values are `known`."""
    below = walk(outputs, lambda node: node.per_row and node not in known)
    return [node for node in below if node.kind is Kind.COLUMN or node in known]


class Program:
    """Computes `outputs` from a batch of `inputs`.

    A step that does not apply has its error as its value, and so do the steps that read it. In this
    way one method cannot stop the others.
    """

    def __init__(
        self, outputs: Sequence[Node], state: Mapping[Node, Any], known: Collection[Node] = ()
    ) -> None:
        self.inputs = batch_inputs(outputs, known)
        self._state = state
        self._start: list[Any] = [None] * len(self.inputs)
        self._places: dict[Node, int] = {node: i for i, node in enumerate(self.inputs)}
        self._calls: list[_Call] = []
        below = walk(outputs, lambda node: node.per_row and node not in known)
        self._siblings = siblings(node for node in below if node.per_row and node not in known)
        self._outputs = [self._place(node) for node in outputs]
        last_use = {place: call for call in self._calls for place in call.reads}
        for place in last_use.keys() - set(self._outputs):
            last_use[place].frees.append(place)

    def _constant(self, value: Any) -> int:
        self._start.append(value)
        return len(self._start) - 1

    def _call(self, function: Callable[..., Any], reads: list[int]) -> int:
        write = self._constant(None)
        self._calls.append(_Call(function, reads, write, []))
        return write

    def _place(self, arg: Any) -> int:
        if not isinstance(arg, Node):
            return self._constant(arg)
        if arg not in self._places:
            if not arg.per_row:
                self._places[arg] = self._constant(self._state[arg])
            elif arg.kind is Kind.JOINT:
                self._place_siblings(self._siblings[arg.head, arg.args[:2]])
            else:
                self._places[arg] = self._call(arg.head, [self._place(a) for a in arg.args])
        return self._places[arg]

    def _place_siblings(self, nodes: list[Node]) -> None:
        shared = [self._place(arg) for arg in (nodes[0].head, *nodes[0].args[:2])]
        requests = [self._call(_pack, [self._place(a) for a in node.args[2:]]) for node in nodes]
        answers = self._call(_answer_all, shared + requests)
        for index, node in enumerate(nodes):
            self._places[node] = self._call(list.__getitem__, [answers, self._constant(index)])

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        values = self._start.copy()
        values[: len(inputs)] = inputs
        failed = False
        # Callers check the scores for finiteness, and can name the row.
        with np.errstate(all="ignore"):
            for function, reads, write, frees in self._calls:
                args = [values[place] for place in reads]
                errors = failed and [arg for arg in args if isinstance(arg, Unavailable)]
                try:
                    values[write] = errors[0] if errors else function(*args)
                except Unavailable as error:
                    values[write], failed = error, True
                except MemoryError:
                    values[write], failed = out_of_memory(), True
                for place in frees:
                    values[place] = None
        return [values[place] for place in self._outputs]


def is_portable(outputs: Sequence[Node]) -> bool:
    """Whether every step from a batch's columns to these nodes can build an ONNX graph too."""

    def is_marked(thing: Any) -> bool:
        return getattr(thing, "is_portable", False) or thing in _OPERATORS

    steps = (node for node in walk(outputs, lambda node: node.per_row) if node.per_row)
    return all(
        node.kind is Kind.COLUMN
        or (is_marked(node.head) and (node.kind is not Kind.JOINT or is_marked(node.args[2])))
        for node in steps
    )
