"""The model's classes: what they are called, their order, and which labels lie outside them."""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uosr_cli.data.table import Key
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, value_order
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array

OUTSIDE = -1
_FEW_ROWS, _COMPARED_NAMES = 3, 200
_BLANKS = ("nan", "na", "n/a", "#n/a", "<na>", "null", "none")
_CLASSES_REMEDY = "Pass `--classes FILE`, with one class name per line in the order of the logits."


def marks_unknown(label: Value) -> bool:
    if isinstance(label, str):
        return label.lower() == "unknown"
    return label is None or label < 0


def is_blank(label: Value) -> bool:
    return label is None or str(label).lower() in _BLANKS


def names_a_class(label: Value) -> bool:
    """A spelled-out gap is a class only where predictions or a list of classes say so."""
    return not marks_unknown(label) and not is_blank(label)


def _fold(value: Value) -> Value:
    return value.casefold() if isinstance(value, str) else value


class Classes(NamedTuple):
    names: Sequence[Value]
    origin: str | None  # what makes them certain; None if they are merely the values seen
    synonyms: Mapping[Value, int] = {}
    aligned: bool = True  # whether every name's position among the logits is known

    def positions(self, part: TableSlice, key: Key) -> Array:
        """Each row's class, or OUTSIDE. Letter case is forgiven where that is safe."""
        found = part.values(key)
        exact = {**self.synonyms, **{name: i for i, name in enumerate(self.names)}}
        folded = {_fold(name): i for i, name in enumerate(self.names)}
        present = set(found.present())

        def is_unclear(value: Value) -> bool:
            twin = None if value in exact else folded.get(_fold(value))
            return twin is not None and (
                self.names[twin] in present or len(folded) < len(self.names)
            )

        if any(map(is_unclear, present)):
            why = "{} differs from a class only in letter case. Spell each class one way, and "
            why += "mark unknown rows in an is_ood column."
            part.table.check(key, part.rows, is_unclear, why)
        return found.map(lambda v: exact.get(v, folded.get(_fold(v), OUTSIDE)), np.int32)


class Evidence:
    """The slices of a run, opened one by one and only while the classes are still in doubt."""

    def __init__(self, slices: Callable[[str], list[TableSlice]]) -> None:
        self._slices = slices

    def slices(self, *splits: str) -> Iterator[TableSlice]:
        return (part for split in splits for part in self._slices(split))

    def labels(self, *splits: str) -> Iterator[set[Value]]:
        for part in self.slices(*splits or ("test", "val", "train")):
            if part.table.has("label"):
                yield set(part.values("label").take(~part.flagged()).present())

    def predicting(self) -> Iterator[TableSlice]:
        slices = self.slices("test", "ood", "val", "train", "reference")
        return (part for part in slices if part.table.has("prediction"))

    def zero_occurs(self) -> bool:
        return any(0 in labels for labels in self.labels())


def _union(sets: Iterable[set[Value]]) -> set[Value]:
    return set().union(*sets)


def _new_names(labels: set[Value], names: Iterable[Value]) -> list[Value]:
    taken = {_fold(name) for name in names}
    new = (label for label in labels if names_a_class(label) and _fold(label) not in taken)
    return sorted(new, key=value_order)


def _declared(names: Sequence[Value], width: int | None, first: int, origin: str) -> Classes:
    if width is not None and len(names) != width:
        raise InputError(
            f"{origin} lists {len(names)} classes, but the model has {width} outputs. "
            + _CLASSES_REMEDY
        )
    by_name = all(isinstance(name, str) for name in names)
    synonyms: dict[Value, int] = {i + first: i for i in range(len(names) if by_name else 0)}
    return Classes(names, origin, synonyms)


def _letters(name: str) -> str:
    return re.sub(r"[\s_.,\-\x00-\x1f]", "", unicodedata.normalize("NFKC", name).casefold())


def refuse_near_miss(
    part: TableSlice, strays: Iterable[Value], classes: Iterable[Value], present: Collection[Value]
) -> None:
    """A label that is no class, but is one but for its spacing, or nearly one that has no rows."""
    labels = sorted(label for label in strays if isinstance(label, str) and names_a_class(label))
    names = {_letters(name): name for name in (classes if labels else ()) if isinstance(name, str)}
    unused = {key: name for key, name in names.items() if name not in present}
    for label in labels[:_COMPARED_NAMES] if names else ():
        from difflib import get_close_matches

        digits, letters = re.findall(r"\d+", label), _letters(label)
        alike = [key for key, name in unused.items() if re.findall(r"\d+", name) == digits]
        if close := [letters] if letters in names else get_close_matches(letters, alike, 1, 0.85):
            why = f"{{}} is no class, but '{names[close[0]]}' is. Spell them alike; or, if it is "
            why += "an unknown class, flag its rows in an is_ood column."
            part.table.check("label", part.rows, partial(operator.eq, label), why)


def _without_logits(evidence: Evidence, first: TableSlice) -> Classes:
    if trained := _new_names(_union(evidence.labels("train")), ()):
        return Classes(trained, "the labels of train")
    predicted = _union(set(p.values("prediction").present()) for p in evidence.predicting())
    labels = _union(evidence.labels())
    if first.table.is_score_file:  # its flags already say which rows are known
        return Classes(sorted((labels | predicted) - {None}, key=value_order), None)
    names = [name for name in predicted if not marks_unknown(name)]
    others = _new_names(labels, names)
    none_predicted = names and others and len(others) == sum(map(names_a_class, labels))
    if none_predicted and isinstance(names[0], str) != isinstance(others[0], str):
        raise InputError(
            f"{first.table.name}: of the columns 'label' and 'prediction', one holds class "
            f"names and the other numbers. {_CLASSES_REMEDY}"
        )
    refuse_near_miss(first, others, names, labels)
    return Classes(sorted([*names, *others], key=value_order), None)


def _argmax_counts(part: TableSlice, width: int) -> Counter[tuple[Value, int]]:
    """How often each prediction goes with each argmax."""
    tops = np.concatenate([batch["argmax"] for batch in part.read(["argmax"], 1024)])
    predictions = part.values("prediction")
    pairs, counts = np.unique(predictions.codes.astype(int) * width + tops, return_counts=True)
    keys = ((predictions.distinct[pair // width], int(pair % width)) for pair in pairs)
    return Counter(dict(zip(keys, counts.tolist())))


def _learned_order(evidence: Evidence, first: TableSlice, width: int) -> Classes:
    """Predictions that are not positions tell, through the argmax, where each name stands."""
    counts: Counter[tuple[Value, int]] = Counter()
    places: dict[Value, int] = {}
    for part in evidence.predicting():
        if part.outputs.role and part.outputs.classes == width:
            counts += _argmax_counts(part, width)
            places = {name: top for (name, top), _ in reversed(counts.most_common())}
            if len(places) >= width:
                break
    if None in places or len(set(places.values())) < len(places):
        why = f"{{}} is not one of the model's {width} classes, and the predictions do not follow "
        why += f"the argmax well enough to tell the classes' order. {_CLASSES_REMEDY}"
        numbered = sum(name in range(width) for name in places) > len(places) / 2
        first.table.check(
            "prediction", first.rows, lambda v: not numbered or v not in range(width), why
        )
        raise InputError(
            f"{first.table.name}: the predictions do not follow the argmax. {_CLASSES_REMEDY}"
        )
    spare: list[Value] = []
    if free := width - len(places):
        spare = _new_names(_union(evidence.labels("train")) or _union(evidence.labels()), places)
    if len(spare) > free:
        raise InputError(
            f"{first.table.name}: column 'label' has more class names than the model's {width} "
            f"outputs, and it is unclear which are unknown ({listing(spare)}). {_CLASSES_REMEDY}"
        )
    aligned = not spare or free == 1
    by_place = {place: name for name, place in places.items()}
    names = [
        by_place[i] if i in by_place else spare.pop(0) if spare else f"class at position {i}"
        for i in range(width)
    ]
    return Classes(names, f"the {width} outputs of the model", aligned=aligned)


def _refuse_codes(evidence: Evidence, first: TableSlice, width: int) -> None:
    """Exactly as many label codes as outputs, and yet an output that no label names."""

    def codes(labels: set[Value]) -> list[int]:
        return sorted(label for label in labels if isinstance(label, int))

    own = codes(next(evidence.labels(), set()))
    if not first.table.has("label") or len(own) > width or set(own) <= set(range(width)):
        return
    if len(found := codes(_union(evidence.labels()))) != width:
        return
    rows = first.where(~first.flagged())
    places: dict[Value, int] = {code: place for place, code in enumerate(found)}
    labels = rows.values("label")
    in_order, as_positions = (
        labels.map(lambda v: places.get(v, OUTSIDE), int),
        labels.among(range(width)),
    )
    tops = np.concatenate([batch["argmax"] for batch in rows.read(["argmax"], 1024)])
    right, strays = tops == in_order, ~as_positions & (in_order != OUTSIDE)
    # Unknown rows would fall on any output. These do about as well as all rows, on their own one.
    if (
        strays.sum() >= _FEW_ROWS
        and right[strays].mean() > (1 / width + right.mean()) / 2 > 1 / width
    ):
        raise InputError(
            f"{first.table.name}: column 'label' holds {width} codes ({listing(found)}) for "
            f"{width} outputs, and the outputs follow them, so they are not positions. List the "
            "codes in the order of the outputs with `--classes FILE`. If they do mark unknown "
            "rows, flag those in an is_ood column."
        )


def _from_outputs(evidence: Evidence, first: TableSlice, width: int) -> Classes:
    origin = f"the {width} outputs of the model"
    where = f"{first.table.name}: column 'label'"
    predicted = first.values("prediction").present() if first.table.has("prediction") else []
    if predicted and 0 not in predicted and all(isinstance(p, int) for p in predicted):
        counts = _argmax_counts(first, width)
        if 2 * sum(n for (name, top), n in counts.items() if name == top + 1) > len(first):
            if evidence.zero_occurs():
                raise InputError(
                    f"{where} holds 0, but the predictions are one-based (the argmax plus one). "
                    "Pass `--first-label 1` if 0 marks unknown rows; if the labels are zero-based, "
                    "ignore the predictions with `--column prediction=`"
                )
            return Classes(range(1, width + 1), f"{origin}, numbered from 1")
    if any(name not in range(width) for name in predicted):
        return _learned_order(evidence, first, width)
    labels = {label for label in next(evidence.labels(), ()) if names_a_class(label)}
    if labels and all(isinstance(label, str) for label in labels):
        raise InputError(
            f"{where} holds class names ({listing(sorted(labels, key=value_order), 4)}), and "
            f"nothing gives their order among the logits. {_CLASSES_REMEDY}"
        )
    if not predicted and not evidence.zero_occurs() and width in _union(evidence.labels()):
        if first.table.columns.numbered_from_one(str(first.outputs.role)):
            return Classes(range(1, width + 1), f"{origin}, numbered from 1 as its columns are")
        raise InputError(
            f"{where} never holds 0 but does hold {width}, so with {width} classes it may be "
            f"one-based (1 to {width}) or use {width} for unknown rows. Settle it with "
            "`--first-label 1` or `--first-label 0`."
        )
    _refuse_codes(evidence, first, width)
    return Classes(range(width), origin)


def find_classes(
    evidence: Evidence, declared: Sequence[Value] | None, first_label: int | None
) -> Classes:
    first = next(evidence.slices("test", "val", "train", "ood"))
    width = first.outputs.classes if first.outputs.role else None
    if declared is None and (named := first.table.interpretation.class_names):
        kept = first.outputs.kept or range(len(named))
        origin = "the names of its columns"
        return _declared([named[place] for place in kept], width, first_label or 0, origin)
    if declared is not None:
        if first_label is None and all(isinstance(name, str) for name in declared):
            numbered = _from_numbers_if_any(evidence, first, width)
            first_label = 1 if numbered and numbered.names[0] == 1 else 0
        return _declared(declared, width, first_label or 0, "the list of classes")
    if first_label is not None and width is not None:
        origin = f"the {width} outputs of the model, numbered from {first_label}"
        return Classes(range(first_label, first_label + width), origin)
    if (stored := first.table.stored_class_names) and any(
        isinstance(name, str) for name in first.values("prediction").present()
    ):
        return _declared(stored[:width], width, 0, "the class names stored in the file")
    return _from_outputs(evidence, first, width) if width else _without_logits(evidence, first)


def _from_numbers_if_any(
    evidence: Evidence, first: TableSlice, width: int | None
) -> Classes | None:
    """Names for numbered classes do not settle whether the numbers start at 0 or 1."""
    values = [*first.values("label").present(), *first.values("prediction").present()]
    if (
        first.table.interpretation.class_names
        or width is None
        or any(isinstance(value, str) and names_a_class(value) for value in values)
    ):
        return None
    return _from_outputs(evidence, first, width)


def with_those_seen(classes: Classes, parts: Iterable[TableSlice]) -> Classes:
    """Classes that are merely the values seen, with those that new rows bring."""
    names = list(classes.names)
    for part in parts:
        names += _new_names(set(part.values("prediction").present()), names)
        names += _new_names(set(part.values("label").take(~part.flagged()).present()), names)
    return classes._replace(names=names)
