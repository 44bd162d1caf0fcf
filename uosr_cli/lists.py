"""Small helpers for lists, which every layer uses."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


def unique(items: Iterable[Item]) -> list[Item]:
    """The items without repeats, in the order in which they first occur."""
    return list(dict.fromkeys(items))


def as_list(given: Any) -> list[Any]:
    """Wherever a list is expected, a caller may give one item, or None for no items."""
    if given is None:
        return []
    # A string is one item, and so is a scikit-learn ensemble, although both can be iterated.
    is_one_item = not isinstance(given, Iterable) or isinstance(given, str) or hasattr(given, "fit")
    return [given] if is_one_item else list(given)


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:40] for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown or "none"


def counted(count: int, noun: str) -> str:
    """As in "no rows", "1 row" and "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s" if count else f"no {noun}s"
