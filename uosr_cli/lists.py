"""Small helpers for lists, which every layer uses."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


def unique(items: Iterable[Item]) -> list[Item]:
    """The items without repeats, in the order in which they first occur."""
    return list(dict.fromkeys(items))


def as_list(items: Any) -> list[Any]:
    """Wherever a list is expected, a caller may give one item, or None for no items."""
    if items is None:
        return []
    # A string, a table and a scikit-learn ensemble are one item each, though they can be iterated.
    is_one_item = (
        isinstance(items, str | Mapping) or hasattr(items, "columns") or hasattr(items, "fit")
    )
    return [items] if is_one_item or not isinstance(items, Iterable) else list(items)


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:40] for name in names[:most]) or "none"
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    """As in "no rows", "1 row" and "1,200 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s" if count else f"no {noun}s"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, with a space before it; or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""
