"""Immutable nodes that describe a computation without running it.

A node is either *per row* (it maps a batch of rows to arrays) or *state* (it is fitted once).
A step is per row if any of its inputs is; `collect` and `total` turn rows into state.
Equal nodes are one object, so whatever two scorers have in common runs once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum, auto
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from uosr_cli.numerics.portable import matmul, portable
from uosr_cli.vocabulary import EVALUATED, Need


class Kind(Enum):
    COLUMN = auto()
    GIVEN = auto()
    STEP = auto()
    JOINT = auto()
    COLLECT = auto()
    TOTAL = auto()
    EITHER = auto()
    WHEN = auto()
    SLOT = auto()
    NAMED = auto()
    PROVIDED = auto()


def _operator(function: Callable[[Any, Any], Any], flipped: bool = False) -> Callable[..., Node]:
    def apply(self: Node, other: Hashable) -> Node:
        return _node(Kind.STEP, function, (other, self) if flipped else (self, other))

    return apply


class Node:
    """`head` is the function of a step, the split of a pass, or the name of a leaf or slot."""

    __slots__ = ("__weakref__", "args", "head", "inputs", "kind", "per_row")

    def __init__(self, kind: Kind, head: Any, args: tuple[Any, ...]) -> None:
        self.kind, self.head, self.args = kind, head, args
        self.inputs: tuple[Node, ...] = tuple(arg for arg in args if isinstance(arg, Node))
        self.per_row: bool = kind is Kind.COLUMN or (
            not self.is_pass and any(node.per_row for node in self.inputs)
        )

    @property
    def is_pass(self) -> bool:
        return self.kind in (Kind.COLLECT, Kind.TOTAL)

    def with_args(self, args: Iterable[Any]) -> Node:
        return _node(self.kind, self.head, tuple(args))

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, flipped=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, flipped=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, flipped=True)
    __truediv__ = _operator(operator.truediv)
    __matmul__ = _operator(matmul)
    __pow__ = _operator(operator.pow)
    __getitem__ = _operator(operator.getitem)
    __iter__ = None  # or `__getitem__` would make iteration endless

    def __neg__(self) -> Node:
        return _node(Kind.STEP, operator.neg, (self,))


_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def _node(kind: Kind, head: Any, args: tuple[Any, ...]) -> Node:
    key = (kind, head, args, tuple(map(type, args)))
    return _interned.get(key) or _interned.setdefault(key, Node(kind, head, args))


def column(name: Hashable) -> Node:
    return _node(Kind.COLUMN, name, ())


def given(name: Hashable) -> Node:
    """A value that comes with the data, such as the last layer."""
    return _node(Kind.GIVEN, name, ())


def step(function: Callable[..., Any]) -> Callable[..., Node]:
    """Turn a function of arrays into a function of nodes and constants."""

    @wraps(function)
    def build(*args: Hashable) -> Node:
        return _node(Kind.STEP, function, args)

    return build


def portable_step(function: Callable[..., Any]) -> Callable[..., Node]:
    """A step that can also build an ONNX graph. See `numerics.portable`."""
    return step(portable(function))


def joint(function: Callable[..., list[Any]]) -> Callable[..., Node]:
    """A step of (rows, state, *request) that answers all its requests in one call.

    The function gets (rows, state, list of requests), and returns one answer for each.
    """
    return lambda *args: _node(Kind.JOINT, function, args)


def collect(split: str, rows: Node) -> Node:
    """A per-row node's values for a whole split, as one array."""
    return _node(Kind.COLLECT, split, (rows,))


def total(split: str, statistic: Node) -> Node:
    """The sum over a split of an array, or named arrays, worked out from each batch."""
    return _node(Kind.TOTAL, split, (statistic,))


def either(*choices: Node | None) -> Node:
    """The first choice that the data allows. A last choice of None makes the others optional."""
    return _node(Kind.EITHER, None, choices)


def when(condition: Node, then: Node | None, otherwise: Node | None) -> Node:
    """`then` if the evaluated rows allow `condition`, so that every split makes the same choice."""
    return _node(Kind.WHEN, None, (condition, then, otherwise))


def whether(condition: Node) -> Node:
    """True if the data allows `condition`."""
    return when(condition, step(bool)(True), step(bool)(False))


def slot(name: str, default: Node, *details: Hashable) -> Node:
    """Stands for `default`, unless a workflow fills it with something else."""
    return _node(Kind.SLOT, name, (default, *details))


def named(name: str, state: Node) -> Node:
    """The same state, under the name that a saved file keeps it by. Never change a name.

    The entries of a named dictionary are `name.key`.
    """
    return _node(Kind.NAMED, name, (state,))


def provided(check: Node, node: Node) -> Node:
    """`node`, once the state `check` has been fitted without raising `Unavailable`."""
    return _node(Kind.PROVIDED, None, (check, node))


def _after(_: Any, value: Any) -> Any:
    return value


def walk(roots: Iterable[Node], enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """List each node once, inputs first. Descend only into the nodes that `enter` allows."""
    visited: dict[Node, None] = {}

    def visit(nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in visited:
                if enter(node):
                    visit(node.inputs)
                visited[node] = None

    visit(roots)
    return list(visited)


def siblings(nodes: Iterable[Node]) -> dict[Hashable, list[Node]]:
    """The joint nodes, grouped by the call that answers them."""
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        if node.kind is Kind.JOINT:
            groups.setdefault((node.head, node.args[:2]), []).append(node)
    return groups


def states_under(rows: Iterable[Node]) -> list[Node]:
    """The state that per-row nodes read directly: all that must be kept to run them again."""
    return [node for node in walk(rows, lambda node: node.per_row) if not node.per_row]


class Planner:
    """Settles a graph for one input, and lists the columns that it then needs.

    To settle is to fill the slots and to make the choices of `either` and `when`. `has` says what
    the input has. With `fitted`, the graph is for new rows, so the checks of `provided` are left
    out.
    """

    def __init__(
        self,
        has: Callable[[Need], bool],
        slots: Mapping[str, Callable[..., Node]] | None = None,
        fitted: bool = False,
    ) -> None:
        self._has = has
        self._slots = slots or {}
        self._fitted = fitted
        self.names: dict[Node, str] = {}
        self._settled: dict[tuple[Node, str], Node | None] = {}
        self._needs: dict[tuple[Node, str], tuple[Need, ...]] = {}

    def settle(self, node: Node | None, split: str = EVALUATED) -> Node | None:
        if node is not None and (node, split) not in self._settled:
            self._settled[node, split] = self._settle(node, split)
        return node and self._settled[node, split]

    def _allows(self, node: Node | None, split: str) -> bool:
        settled = self.settle(node, split)
        return settled is None or all(map(self._has, self.needs(settled, split)))

    def _settle(self, node: Node, split: str) -> Node | None:
        if node.kind is Kind.SLOT:
            default, *details = node.args
            fill = self._slots.get(node.head)
            return self.settle(fill(default, *details) if fill else default, split)
        if node.kind is Kind.NAMED:
            if state := self.settle(node.args[0], split):
                self.names[state] = min(node.head, self.names.get(state, node.head))
            return state
        if node.kind is Kind.PROVIDED:
            skips = self._fitted and split == EVALUATED
            return self.settle(node.args[1] if skips else step(_after)(*node.args), split)
        if node.kind is Kind.WHEN:
            condition, then, otherwise = node.args
            return self.settle(then if self._allows(condition, EVALUATED) else otherwise, split)
        if node.kind is Kind.EITHER:
            allowed = (choice for choice in node.args if self._allows(choice, split))
            return self.settle(next(allowed, node.args[-1]), split)
        below = node.head if node.is_pass else split
        return node.with_args(
            self.settle(arg, below) if isinstance(arg, Node) else arg for arg in node.args
        )

    def needs(self, node: Node, split: str = EVALUATED) -> tuple[Need, ...]:
        """The leaves of a settled graph, each with the split that it is read from."""
        if node.kind in (Kind.COLUMN, Kind.GIVEN):
            return ((split if node.kind is Kind.COLUMN else None, node.head),)
        if (node, split) not in self._needs:
            below = node.head if node.is_pass else split
            leaves = (need for child in node.inputs for need in self.needs(child, below))
            self._needs[node, split] = tuple(dict.fromkeys(leaves))
        return self._needs[node, split]
