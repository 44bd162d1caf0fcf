"""The model's classes: what they are called, their order, and which labels lie outside them."""

import operator
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uosr_cli.data.table import Key
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.io.values import Value, value_order
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTAINED

OUTSIDE = -1
_COMPARED_NAMES = 200
_SHORTEST_MISSPELT = 4  # short names are often one letter apart by design
_BLANKS = ("nan", "na", "n/a", "#n/a", "<na>", "null", "none")
ABSTENTION_REMEDY = "If the model uses it to decline to answer, name it with `--abstention NAME`."


def marks_unknown(label: Value) -> bool:
    if isinstance(label, str):
        return label.lower() == "unknown"
    return label is None or label < 0


def is_blank(label: Value) -> bool:
    return label is None or str(label).lower() in _BLANKS


def names_a_class(label: Value) -> bool:
    """Whether a label may be a class. "NA" or "none" is one only if other evidence says so."""
    return not marks_unknown(label) and not is_blank(label)


def fold_case(value: Value) -> Value:
    return value.casefold() if isinstance(value, str) else value


class Classes(NamedTuple):
    names: Sequence[Value]
    origin: str | None  # where they come from, for messages; None if they are only those seen
    synonyms: Mapping[Value, int] = {}  # the positions of numbers that stand for names
    aligned: bool = True  # whether every name's position among the logits is known
    abstentions: Sequence[Value] = ()  # predictions by which the model declines to answer

    @property
    def answers(self) -> list[Value]:
        """What each position stands for. Index -1, which is OUTSIDE, gives None."""
        return [*self.names, *self.abstentions, None]

    def abstention_position(self, prediction: Value) -> int:
        """A position below OUTSIDE, or 0 if the prediction is an answer."""
        folded = [fold_case(name) for name in self.abstentions]
        if fold_case(prediction) not in folded:
            return 0
        return OUTSIDE - len(folded) + folded.index(fold_case(prediction))

    def abstaining_outputs(self) -> Array | None:
        """The `abstention_position` of each class; None unless some output is an abstention."""
        if not self.abstentions:
            return None
        positions = np.array([self.abstention_position(name) for name in self.names], np.int32)
        return positions if positions.any() else None

    def positions(self, part: TableSlice, key: Key) -> Array:
        """Each row's class, or OUTSIDE. Letter case is ignored where that is unambiguous."""
        written = part.values(key)
        exact = {**self.synonyms, **{name: i for i, name in enumerate(self.names)}}
        folded = {fold_case(name): i for i, name in enumerate(self.names)}
        present = set(written.present())

        def is_unclear(value: Value) -> bool:
            twin = None if value in exact else folded.get(fold_case(value))
            # People who fill in a sheet spell a class in several ways; programs do not.
            occurs = twin is not None and self.names[twin] in present and not part.table.is_sheet
            return occurs or (twin is not None and len(folded) < len(self.names))

        if any(map(is_unclear, present)):
            why = (
                "{} differs from a class only in letter case. Spell each class one way, and "
                "mark unknown rows in an is_ood column."
            )
            part.table.check(key, part.rows, is_unclear, why)
        return written.map(lambda v: exact.get(v, folded.get(fold_case(v), OUTSIDE)), np.int32)


def new_names(labels: set[Value], names: Iterable[Value]) -> list[Value]:
    """The labels that name a class which is not yet among `names`, in order."""
    taken = {fold_case(name) for name in names}
    new = (label for label in labels if names_a_class(label) and fold_case(label) not in taken)
    return sorted(new, key=value_order)


def letters_of(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\s_.,\-\x00-\x1f]", "", unicodedata.normalize("NFKC", name).casefold())


def _is_a_slip(typed: str, name: str) -> bool:
    """Whether one letter is missing, added or wrong, or two have changed places."""
    if len(name) < _SHORTEST_MISSPELT or re.findall(r"\d+", typed) != re.findall(r"\d+", name):
        return False
    same = next(
        (i for i, (a, b) in enumerate(zip(typed, name)) if a != b), min(len(typed), len(name))
    )
    ours, theirs = typed[same:], name[same:]
    swapped = ours[:2] == theirs[:2][::-1] and ours[2:] == theirs[2:]
    return swapped or ours[1:] in (theirs, theirs[1:]) or ours == theirs[1:]


def _refuse_typing_error(part: TableSlice, labels: Iterable[str], names: Mapping[str, str]) -> None:
    for label in labels:
        typed = letters_of(label)
        close = [key for key in names if abs(len(key) - len(typed)) < 2 and _is_a_slip(typed, key)]
        if close:
            why = (
                f"{{}} is not a class, but '{names[close[0]]}' is. Correct the spelling. If it is "
                "a new class, give it a more distinct name."
            )
            part.table.check("label", part.rows, partial(operator.eq, label), why)


def refuse_near_miss(
    part: TableSlice, strays: Iterable[Value], classes: Iterable[Value], present: Collection[Value]
) -> None:
    """Refuse a label that looks like a misspelt class, and would otherwise count as unknown.

    It differs from a class only in spacing or punctuation, or is close to a class that has no rows.
    """
    labels = sorted(label for label in strays if isinstance(label, str) and names_a_class(label))
    if not labels:
        return
    names = {letters_of(name): name for name in classes if isinstance(name, str)}
    if not names:
        return
    from difflib import get_close_matches

    unused = {key: name for key, name in names.items() if name not in present}
    if part.table.is_sheet:
        _refuse_typing_error(part, labels, names)
    for label in labels[:_COMPARED_NAMES]:
        digits, letters = re.findall(r"\d+", label), letters_of(label)
        alike = [key for key, name in unused.items() if re.findall(r"\d+", name) == digits]
        close = [letters] if letters in names else get_close_matches(letters, alike, 1, 0.85)
        if close:
            why = (
                f"{{}} is not a class, but '{names[close[0]]}' is. Spell them the same way. If it "
                "is an unknown class, flag its rows in an is_ood column."
            )
            part.table.check("label", part.rows, partial(operator.eq, label), why)


def with_those_seen(classes: Classes, parts: Iterable[TableSlice]) -> Classes:
    """Add the classes that occur in new rows, where the classes are only those seen so far."""
    names = list(classes.names)
    for part in parts:
        for column in (part.values("prediction"), part.values("label").take(~part.flagged())):
            names += new_names(set(column.present()), [*names, *classes.abstentions])
    return classes._replace(names=names)


def with_abstentions(positions: Array | int, abstentions: Array) -> Array:
    """The model's answers: the predicted class, or its abstention where it gave none."""
    return np.where(abstentions < 0, abstentions, positions)


def rejecting_abstentions(uncertainty: Array, abstentions: Array) -> Array:
    return np.where(abstentions < 0, ABSTAINED, uncertainty)
