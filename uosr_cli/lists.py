"""Small helpers for lists, which every layer uses."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


def unique(items: Iterable[Item]) -> list[Item]:
    """The items without repeats, in the order in which they first occur."""
    return list(dict.fromkeys(items))


def as_list(given: Any) -> list[Any]:
    """Wherever a list is expected, a caller may give one item, or None for no items."""
    if given is None:
        return []
    # A string, a table and a scikit-learn ensemble are one item each, though they can be iterated.
    is_one_item = (
        isinstance(given, str | Mapping) or hasattr(given, "columns") or hasattr(given, "fit")
    )
    return [given] if is_one_item or not isinstance(given, Iterable) else list(given)


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:40] for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown or "none"


def counted(count: int, noun: str) -> str:
    """As in "no rows", "1 row" and "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s" if count else f"no {noun}s"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, with a space before it; or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""
