"""The fitted state of a settled graph, by name: taken out of a session, and put back."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from uosr_cli.engine.graph import Kind, Node, walk


def _name(node: Node, names: Mapping[Node, str]) -> str | None:
    if node in names:
        return names[node]
    if node.head is operator.getitem and isinstance(key := node.args[1], str):
        return (whole := _name(node.args[0], names)) and f"{whole}.{key}"
    return None


def named_state(rows: Iterable[Node], names: Mapping[Node, str]) -> dict[str, Node]:
    """All that must be kept to compute these per-row nodes again without the data."""
    states: dict[str, Node] = {}
    for node in walk(rows, lambda node: node.per_row or not _name(node, names)):
        if name := None if node.per_row else _name(node, names):
            assert states.setdefault(name, node) is node, f"two states are named '{name}'"
        else:
            has_source = node.is_pass or node.kind is Kind.GIVEN
            assert not has_source, f"state from '{node.head}' needs a name: see graph.named"
    return states


def flattened(state: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dictionaries into `name.key` entries. Their notes are not saved."""
    flat: dict[str, Any] = {}
    for name, value in state.items():
        if isinstance(value, dict):
            flat |= flattened({f"{name}.{k}": item for k, item in value.items() if k != "note"})
        else:
            flat[name] = value
    return dict(sorted(flat.items()))


def restored(
    rows: Sequence[Node], names: Mapping[Node, str], flat: Mapping[str, Any]
) -> dict[Node, Any]:
    """The value of each state that the per-row nodes read. A KeyError names what is missing."""

    def stored(name: str) -> Any:
        prefix = f"{name}."
        entries = {k.removeprefix(prefix): v for k, v in flat.items() if k.startswith(prefix)}
        return entries or flat[name]

    values = {node: stored(name) for name, node in named_state(rows, names).items()}
    for node in walk(rows, lambda node: node not in values):
        if not node.per_row and node not in values:
            values[node] = node.head(*(values[a] if isinstance(a, Node) else a for a in node.args))
    return values
