"""Columns that are named after the classes, such as `prob_oak`, `P(ash)` or just `elm`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from uosr_cli.data.columns import Reading, simplified
from uosr_cli.data.conventions.sample import Sample
from uosr_cli.data.probabilities import probability_form
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.values import Value, parse_value
from uosr_cli.lists import listing, unique

_OF_LOGITS = re.compile(r"logit|log_?prob", re.IGNORECASE)
_USUAL = re.compile(
    r"(\W*(?:(?:pred|predicted|class)_)?(?:prob(?:a|s|ability)?|logits?|p|prediction_score)(?:[\s_.:=(\[]+|-))"
    r".+?([)\]]?)",
    re.IGNORECASE,
)
_EDGE = re.compile(r"[\s_.:=()\[\]-]|(?<=[A-Za-z])(?=\d)")
# What people work out from the outputs, and save beside them.
_STATISTIC = re.compile(
    r"(_?(margin|gap|diff|max|min|mean|avg|median|sum|std|var|norm|range|entropy|energy|logsumexp"
    r"|lse|argmax|top_?\d\d?|l[12]))+"
)
_FEW_STRAYS = 3
_ROWS_FOR_EACH_CLASS = 20
Affix: TypeAlias = tuple[str, str]  # the text before and after a class in a column's name


def _key(value: Value) -> Value:
    return simplified(value) if isinstance(value, str) else value


def _within(column: str, affix: Affix) -> Value:
    prefix, suffix = affix
    fits = column.startswith(prefix) and column.endswith(suffix)
    return parse_value(column[len(prefix) : len(column) - len(suffix)]) if fits else None


def _affixes(column: str, classes: Collection[Value]) -> Iterator[Affix]:
    """What stands around a class's name in a column's."""
    edges = list(islice(_EDGE.finditer(column), 12))
    closing = column[-1:] if column.endswith((")", "]")) else ""
    tried = [
        ("", ""),
        *((column[: e.end()], closing) for e in edges),
        *(("", column[e.start() :]) for e in edges),
    ]
    yield from (affix for affix in tried if _key(_within(column, affix)) in classes)
    if usual := _USUAL.fullmatch(column):
        yield usual[1], usual[2]


def _groups(names: Sequence[str], classes: Collection[Value]) -> Iterator[tuple[Affix, Reading]]:
    for affix in unique(affix for name in names for affix in _affixes(name, classes)):
        inner = {name: _key(_within(name, affix)) for name in names}
        members = tuple(
            name
            for name, key in inner.items()
            if key is not None and (key in classes or not _STATISTIC.fullmatch(str(key)))
        )
        yield affix, members
        if affix == ("", ""):  # with nothing around them, other columns may stand among them
            yield affix, tuple(name for name in members if _key(_within(name, affix)) in classes)


def _role(
    sample: Sample, affix: Affix, reading: Reading, names: Sequence[Value], seen: Collection[Value]
) -> str | None:
    """Whether these columns are logits or probs; None if they are neither."""
    if len(set(names)) < len(names):
        return None
    if len(reading) == 1:
        is_binary = len(seen) == 2 and names[0] in seen and _USUAL.fullmatch(reading[0])
        return ("logits" if _OF_LOGITS.search(affix[0]) else "probs") if is_binary else None
    if _OF_LOGITS.search("".join(affix)):
        if any(arrow.is_list(sample.raw(column).type) for column in reading[:2]):
            return None
        # Numbers with a gap are classes only if the labels keep out of the gap.
        numbered = [name for name in names if isinstance(name, int)]
        strays = [
            c
            for c in seen
            if c not in names and isinstance(c, int) and 0 <= c <= max(numbered, default=-1)
        ]
        return None if strays or (numbered and not seen) else "logits"
    is_usual, numbers = _USUAL.fullmatch(reading[0]), sample.numbers(reading)
    if is_usual and sum(name in seen for name in names) > 1:
        return "probs"  # so that a bad cell is pointed at, when they are read
    is_one_hot = numbers is not None and np.isin(numbers, (0, 1)).all() and not is_usual
    return "probs" if numbers is not None and probability_form(numbers) and not is_one_hot else None


def _seen(sample: Sample) -> dict[Value, Value]:
    """The classes that occur, by the form in which a column's name may hold them."""
    columns = [sample.classes(role) for role in ("prediction", "label")]
    present = (value for column in columns if column for value in column.present())
    return {_key(value): value for value in (*present, *sample.listed) if value is not None}


def _class_names(reading: Reading, affix: Affix, seen: Mapping[Value, Value]) -> list[Value]:
    """The class in each column's name, spelled as the labels spell it."""
    names = (_within(column, affix) for column in reading)
    return [seen.get(_key(name), name) for name in names]


def _chosen_list(sample: Sample) -> None:
    """After `--column logits=oak,ash,elm`, the names still give the classes."""
    role = "logits" if "logits" in sample.columns.roles else "probs"
    reading = sample.columns.roles[role][0]
    if role in sample.columns.chosen and len(reading) > 1 and not reading[0][-1:].isdigit():
        seen = _seen(sample)
        for affix, members in _groups(reading, seen):
            if members == reading:
                sample.interpretation.class_names = _class_names(reading, affix, seen)


def _refuse_stray_column(
    sample: Sample, reading: Reading, names: Sequence[Value], seen: Collection[Value]
) -> None:
    """Logits need not sum to anything, so only the labels can show that a column is no class."""
    strays = [place for place, name in enumerate(names) if name not in seen]
    if not 0 < len(strays) <= min(_FEW_STRAYS, len(names) / 3):
        return
    logits = sample.numbers(reading)
    if logits is None or len(logits) < _ROWS_FOR_EACH_CLASS * len(names):
        return
    wins = np.bincount(logits.argmax(axis=1), minlength=len(names))[strays]
    if wins.max() > len(logits) / len(names) / 2:
        raise InputError(
            f"{sample.name}: column '{reading[strays[wins.argmax()]]}' often holds the largest "
            "logit, yet it is never a label. If it is not a class, list the other columns with "
            "`--column logits=A,B,C`. If it is one, list the classes with `--classes FILE`."
        )


def named_after_classes(sample: Sample) -> None:
    columns = sample.columns
    if sample.has_outputs():
        _chosen_list(sample)
        return
    unused = columns.unused()
    if not unused or columns.scores or {"logits", "probs"} & columns.chosen:
        return
    seen = _seen(sample)
    candidates: dict[Reading, tuple[str, list[Value]]] = {}
    for affix, reading in _groups(unused, seen):
        names = _class_names(reading, affix, seen)
        if reading and (role := _role(sample, affix, reading, names, set(seen.values()))):
            candidates.setdefault(reading, (role, names))
    # `prob_-1` and `prob_1` are one set, though the first fits a longer prefix too.
    widest = {
        r: candidate
        for r, candidate in candidates.items()
        if not any(set(r) < set(other) for other in candidates)
    }
    for wanted in ("logits", "probs"):
        readings = [reading for reading, (role, _) in widest.items() if role == wanted]
        if len(readings) > 1:
            raise InputError(
                f"{sample.name}: both {listing(readings[0], 3)} and {listing(readings[1], 3)} "
                f"could be the {wanted}. List one set with `--column {wanted}=A,B,C`."
            )
        if readings:
            names = widest[readings[0]][1]
            for column in unused:
                stem = _STATISTIC.sub("", simplified(column))
                if column not in readings[0] and simplified(readings[0][0]).startswith(f"{stem}_"):
                    sample.interpretation.notes.append(
                        f"{sample.name}: '{column}' is not read as a class."
                    )
            if wanted == "logits":
                _refuse_stray_column(sample, readings[0], names, seen.values())
            others = [c for c in seen.values() if c not in names] if len(names) == 1 else []
            columns.roles[wanted] = readings
            sample.interpretation.class_names = [*others, *names]
            columns.gaps.pop(wanted, None)
            return


def has_class_columns(names: Sequence[str], classes: Sequence[Value]) -> bool:
    """Whether some of these columns are named after the classes. Bare numbers are only places."""
    keys = {_key(name) for name in classes}
    return any(
        affix != ("", "") or not name.isdigit() for name in names for affix in _affixes(name, keys)
    )
