"""Outputs that are lists of the top classes, where each row names the class of each value."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.data.columns import Reading
from uosr_cli.data.conventions.sample import Sample
from uosr_cli.data.probabilities import ROUNDING_ROOM, falls, probability_form
from uosr_cli.io import arrow, values, vectors
from uosr_cli.io.arrow import CellError
from uosr_cli.io.opening import natural_order
from uosr_cli.io.reshaping import Derived, list_lengths
from uosr_cli.io.values import Value, Values
from uosr_cli.lists import listing, unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import pick

_OF_VALUES = re.compile(r"prob|score|conf|logit|value|softmax", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")
_SAMPLED = 64


def _by_number(name: Value) -> tuple[Any, ...]:
    """LABEL_2 comes before LABEL_10."""
    return (False, name) if isinstance(name, int) else (True, natural_order(name or ""))


def _field(arrays: Sequence[pa.Array], name: str | None) -> Sequence[pa.Array]:
    """A list of records, as a pipeline gives, holds both the classes and the values."""
    if name is None:
        return arrays
    records, lengths = arrays[0].flatten(), list_lengths(arrays[0])
    assert lengths is not None
    offsets = arrow.from_numpy(np.r_[0, np.cumsum(lengths)].astype(np.int64))
    return [
        pa.LargeListArray.from_arrays(offsets, records.flatten()[records.type.names.index(name)])
    ]


class _Ranked(NamedTuple):
    """The columns of the classes and of their values, and their fields if they hold records."""

    classes: Reading
    values: Reading
    fields: tuple[str | None, str | None] = (None, None)

    def read(self, *arrays: pa.Array) -> tuple[Array, Sequence[Value], Array]:
        """[rows, k] codes of the classes, what those stand for, and [rows, k] values."""
        by_name = dict(zip(self.sources, arrays))
        classes = _field([by_name[name] for name in self.classes], self.fields[0])
        numbers = _field([by_name[name] for name in self.values], self.fields[1])
        decoded = [vectors.decode(array) for array in numbers]
        scores = decoded[0] if len(decoded) == 1 else vectors.side_by_side(decoded)
        if len(classes) > 1:
            codes, distinct = values.joined(map(values.decode, classes))
            return codes.reshape(len(classes), -1).T, distinct, scores
        lengths = list_lengths(classes[0])
        odd = np.ones(len(scores), bool) if lengths is None else lengths != scores.shape[-1]
        arrow.refuse_first(odd, "it needs one class for each value. Give both the same length.")
        codes, distinct = values.joined([values.decode(arrow.plain(classes[0]).flatten())])
        return codes.reshape(len(scores), -1), distinct, scores

    @property
    def sources(self) -> Reading:
        return tuple(unique([*self.classes, *self.values]))

    @property
    def is_logits(self) -> bool:
        return "logit" in self.values[0].lower()

    def describe(self) -> str:
        return f"{listing(self.values, 2)} and {listing(self.classes, 2)}"

    def best_class(self, *arrays: pa.Array) -> pa.Array:
        codes, distinct, scores = self.read(*arrays)
        return Values(pick(codes, scores.argmax(axis=1)), distinct).to_arrow()

    def best_value(self, highest: float, *arrays: pa.Array) -> pa.Array:
        best = self.read(*arrays)[2].max(axis=1)
        arrow.refuse_first(
            best > highest, "it is too large for a probability. Correct or drop the row."
        )
        return arrow.from_numpy(best)

    def in_order(self, names: Sequence[Value], *arrays: pa.Array) -> pa.Array:
        codes, distinct, scores = self.read(*arrays)
        known = {name: place for place, name in enumerate(names)}
        places = np.array([known.get(name, -1) for name in distinct])[codes]
        arrow.refuse_first(
            (np.sort(places, axis=1) != np.arange(len(names))).any(axis=1)
            if scores.shape[1] == len(names)
            else np.ones(1, bool),
            "its classes are not those of the first rows. Give every row the same classes.",
        )
        return arrow.from_numpy(np.take_along_axis(scores, places.argsort(axis=1), axis=1))


def _candidates(sample: Sample) -> Iterator[_Ranked]:
    columns = sample.columns
    numbered: dict[str, list[tuple[int, str]]] = {}
    taken = {n for role in ("features", "id") for r in columns.roles.get(role, ()) for n in r}
    names = [
        name for name in columns.names if name not in taken and name not in columns.scores.values()
    ]
    for name in names:
        if number := _NUMBER.search(name):
            numbered.setdefault(_NUMBER.sub("#", name, 1), []).append((int(number[0]), name))
    wide = [
        tuple(name for _, name in sorted(group)) for group in numbered.values() if len(group) > 1
    ]
    for classes, numbers in permutations(wide[:20], 2):
        if len(classes) == len(numbers) and _OF_VALUES.search(numbers[0]):
            yield _Ranked(classes, numbers)
    lone = [name for name in names if not any(name in group for group in wide)][:40]
    outputs = [r[0] for role in ("logits", "probs") for r in columns.roles.get(role, ())]
    if (
        outputs
        and (numbers_seen := sample.numbers(outputs[:1], 8)) is not None
        and not falls(numbers_seen)
    ):
        return  # as in nearly every file, so no other column need be read
    lists = {name: kind.value_type for name in lone if arrow.is_list(kind := sample.raw(name).type)}
    for name, kind in lists.items():
        if pa.types.is_struct(kind) and {"label", "score"} <= set(kind.names):
            yield _Ranked((name,), (name,), ("label", "score"))
        elif _OF_VALUES.search(name):
            yield from (_Ranked((other,), (name,)) for other in lists if other != name)


def _use_every_class(sample: Sample, ranked: _Ranked, names: list[Value]) -> None:
    interpretation = sample.interpretation
    role = "logits" if ranked.is_logits else "probs"
    column = f"{role} by class"
    interpretation.derived[column] = Derived(ranked.sources, partial(ranked.in_order, names))
    sample.columns.roles[role] = [(column,)]
    interpretation.class_names = names
    interpretation.sorts_classes = set(names) != set(sample.listed)
    interpretation.notes.append(
        f"{sample.name}: {ranked.describe()} list every class, and are put into one order of "
        "classes for all rows."
    )


def _use_top_class(sample: Sample, ranked: _Ranked, numbers: Array, count: int) -> None:
    interpretation = sample.interpretation
    highest = 1 + ROUNDING_ROOM
    if ranked.is_logits or numbers.min() < 0 or np.median(numbers.max(axis=1)) > highest:
        highest = math.inf
    is_probability = highest < math.inf or "prob" in ranked.values[0].lower()
    best = "top probability" if is_probability else "top score"
    interpretation.derived["top class"] = Derived(ranked.sources, ranked.best_class)
    interpretation.derived[best] = Derived(ranked.sources, partial(ranked.best_value, highest))
    sample.columns.roles.setdefault("prediction", [("top class",)])
    sample.columns.roles["confidence"] = [(best,)]
    sample.columns.add(best)
    interpretation.notes.append(
        f"{sample.name}: {ranked.describe()} are the top {count} classes of each row, so only the "
        "best class and its confidence are used."
    )


def with_their_classes(sample: Sample) -> None:
    columns = sample.columns
    if {"logits", "probs"} & columns.chosen or columns.scores or sample.is_ragged:
        return
    for ranked in _candidates(sample):
        outputs = [r for role in ("logits", "probs") for r in columns.roles.get(role, ())]
        if outputs and ranked.values not in outputs:
            continue
        try:
            codes, distinct, numbers = ranked.read(*next(sample.batches(ranked.sources, _SAMPLED)))
        except (CellError, StopIteration):
            continue
        ordered = np.sort(codes, axis=1)
        if numbers.ndim > 2 or codes.shape[1] < 2 or (np.diff(ordered, axis=1) == 0).any():
            continue
        names = sorted((distinct[code] for code in ordered[0]), key=_by_number)
        # One-hot labels of two classes look the same, but are all that there is of the label.
        if names == [0, 1] and columns.roles.get("label") == [ranked.classes]:
            continue
        if set(names) == set(sample.listed):
            names = list(sample.listed)
        columns.release(ranked.sources)
        has_all_classes = (ordered == ordered[0]).all() and len(codes) > 1
        if has_all_classes and (ranked.is_logits or probability_form(numbers)):
            _use_every_class(sample, ranked, names)
        else:
            _use_top_class(sample, ranked, numbers, codes.shape[1])
        return
