"""Files that list one thing a line: the classes, and the outputs to keep."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from uosr_cli.errors import InputError
from uosr_cli.io.opening import existing
from uosr_cli.io.reader import reading
from uosr_cli.io.values import Value, parse_value

Listed: TypeAlias = str | os.PathLike[str] | Sequence[int | str]


def _values(given: Listed, name: str, what: str) -> tuple[str, list[Value]]:
    if isinstance(given, str | os.PathLike):
        name = str(given)
        with reading(name, f"a UTF-8 list of {what}"):
            text = existing(given).read_text(encoding="utf-8-sig")
            given = json.loads(text) if name.lower().endswith(".json") else text.splitlines()
            if not isinstance(given, list):
                raise InputError(f"{name} must hold a JSON list of {what}, in order.")
    found: list[Value] = [value for item in given if (value := parse_value(str(item))) is not None]
    if len(set(found)) < len(found) or not found:
        problem = f"lists '{Counter(found).most_common(1)[0][0]}' twice" if found else "is empty"
        raise InputError(f"{name} {problem}. List each of the {what} once, in order.")
    return name, found


def class_names(classes: Listed) -> tuple[Value, ...]:
    return tuple(_values(classes, "classes", "class names")[1])


def output_numbers(outputs: Listed) -> tuple[int, ...]:
    name, found = _values(outputs, "keep_outputs", "output numbers")
    numbers = [value for value in found if isinstance(value, int) and value >= 0]
    if len(numbers) < max(len(found), 2):
        raise InputError(f"{name} must list two or more outputs by number, from 0, one a line.")
    return tuple(numbers)
