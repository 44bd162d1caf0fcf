"""Files that list one item on each line: the classes, and the outputs to keep."""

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


def _values(listed: Listed, name: str, what: str) -> tuple[str, list[Value]]:
    if isinstance(listed, str | os.PathLike):
        name = str(listed)
        with reading(name, f"a UTF-8 list of {what}"):
            text = existing(listed).read_text(encoding="utf-8-sig")
            listed = json.loads(text) if name.lower().endswith(".json") else text.splitlines()
            if not isinstance(listed, list):
                raise InputError(f"{name} must hold a JSON list of {what}, in order.")
    entries: list[Value] = [
        value for item in listed if (value := parse_value(str(item))) is not None
    ]
    if len(set(entries)) < len(entries) or not entries:
        problem = (
            f"lists '{Counter(entries).most_common(1)[0][0]}' twice" if entries else "is empty"
        )
        raise InputError(f"{name} {problem}. List each of the {what} once, in order.")
    return name, entries


def class_names(classes: Listed) -> tuple[Value, ...]:
    return tuple(_values(classes, "classes", "class names")[1])


def output_numbers(outputs: Listed) -> tuple[int, ...]:
    name, entries = _values(outputs, "keep_outputs", "output numbers")
    numbers = [value for value in entries if isinstance(value, int) and value >= 0]
    if len(numbers) < max(len(entries), 2):
        raise InputError(
            f"{name} must list two or more outputs, one on each line, by their numbers from 0."
        )
    return tuple(numbers)
