"""What a user's objects are called, and how those of one name are told apart."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from uosr_cli.lists import unique
from uosr_cli.scorers.own.calling import their_code
from uosr_cli.scorers.parameters import show

_MOST_SHOWN = 3
_FIT_FOR_A_NAME = re.compile(r"[\w.+/-]{1,30}")


def name_of(code: Any) -> str:
    named = code.func if isinstance(code, partial) else code
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")


def _attributes(code: Any) -> Mapping[str, Any]:
    if isinstance(code, partial):
        return code.keywords
    owner: Any = code.__self__ if inspect.ismethod(code) else code
    if inspect.isclass(owner):
        return {}
    with their_code(name_of(code)):
        has_params = hasattr(owner, "get_params")
        return dict(owner.get_params() if has_params else getattr(owner, "__dict__", {}))


def _text(value: Any) -> str:
    """A value as it would appear in a name, or nothing if it is not simple."""
    if isinstance(value, list | tuple):
        return "/".join(_text(item) or "?" for item in value)
    if value is None:
        return "none"
    return show(value) if isinstance(value, int | float | str | np.generic) else ""


def _simple_settings(code: Any) -> dict[str, str]:
    """Attributes fit for a name. Private and fitted ones, marked by underscores, are left out."""
    texts = {key: _text(value) for key, value in _attributes(code).items() if key == key.strip("_")}
    return {key: text for key, text in texts.items() if _FIT_FOR_A_NAME.fullmatch(text)}


def _differences(namesakes: Sequence[Any]) -> list[str]:
    """For each object, a text such as "(scale=2)", which is empty if nothing simple differs."""
    settings = list(map(_simple_settings, namesakes))
    keys = unique(key for of_one in settings for key in of_one)
    differing = [key for key in keys if len({of_one.get(key) for of_one in settings}) > 1][
        :_MOST_SHOWN
    ]
    texts = (
        ",".join(f"{key}={of_one[key]}" for key in differing if key in of_one)
        for of_one in settings
    )
    return [f"({text})" if text else "" for text in texts]


def names_apart(objects: Iterable[Any]) -> dict[int, str]:
    """A name for each object, by its id. Those that still look alike are numbered."""
    by_name: dict[str, list[Any]] = {}
    for code in {id(code): code for code in objects}.values():
        by_name.setdefault(name_of(code), []).append(code)
    names, uses = {}, Counter[str]()
    for shared, namesakes in by_name.items():
        for code, difference in zip(namesakes, _differences(namesakes)):
            uses[name := shared + difference] += 1
            names[id(code)] = name if uses[name] == 1 else f"{name}-{uses[name]}"
    return names
