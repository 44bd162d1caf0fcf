"""Works out a model's classes from what a run holds, or refuses where the evidence is unclear."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from uosr_cli.data.classes import (
    ABSTENTION_REMEDY,
    OUTSIDE,
    Classes,
    fold_case,
    marks_unknown,
    names_a_class,
    new_names,
    refuse_near_miss,
)
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, value_order
from uosr_cli.lists import listing

_FEW_ROWS = 3
_FREQUENT_ROWS, _FREQUENT_SHARE = 5, 0.01
_CLASSES_REMEDY = "Pass `--classes FILE`, with one class name per line in the order of the logits."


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
        return filter(len, (part.answered() for part in slices if part.table.has("prediction")))

    def zero_occurs(self) -> bool:
        return any(0 in labels for labels in self.labels())


def _union(sets: Iterable[set[Value]]) -> set[Value]:
    return set().union(*sets)


def _declared(
    names: Sequence[Value], width: int | None, first: int, origin: str, numbers: Sequence[int] = ()
) -> Classes:
    """Classes from a list. A label may be a number from `numbers`, or counted from `first`."""
    if width is not None and len(names) != width:
        raise InputError(
            f"{origin} lists {len(names)} classes, but the model has {width} outputs. "
            + _CLASSES_REMEDY
        )
    by_name = all(isinstance(name, str) for name in names)
    numbers = numbers or range(first, first + len(names))
    synonyms: dict[Value, int] = {n: i for i, n in enumerate(numbers if by_name else ())}
    return Classes(names, origin, synonyms)


def _without_logits(evidence: Evidence, first: TableSlice) -> Classes:
    if trained := new_names(_union(evidence.labels("train")), ()):
        return Classes(trained, "the labels of train")
    predicted = _union(set(p.values("prediction").present()) for p in evidence.predicting())
    labels = _union(evidence.labels())
    if first.table.is_score_file:  # its flags already say which rows are known
        return Classes(sorted((labels | predicted) - {None}, key=value_order), None)
    names = [name for name in predicted if not marks_unknown(name)]
    never_predicted = new_names(labels, [*names, *first.table.options.abstentions])
    none_predicted = (
        names and never_predicted and len(never_predicted) == sum(map(names_a_class, labels))
    )
    if none_predicted and isinstance(names[0], str) != isinstance(never_predicted[0], str):
        raise InputError(
            f"{first.table.name}: of the columns 'label' and 'prediction', one holds class "
            f"names and the other numbers. {_CLASSES_REMEDY}"
        )
    refuse_near_miss(first, never_predicted, names, labels)
    return Classes(sorted([*names, *never_predicted], key=value_order), None)


def _argmax_counts(part: TableSlice, width: int) -> Counter[tuple[Value, int]]:
    """How often each prediction goes with each argmax."""
    tops, predictions = part.argmax(), part.values("prediction")
    pairs, counts = np.unique(predictions.codes.astype(int) * width + tops, return_counts=True)
    keys = ((predictions.distinct[pair // width], int(pair % width)) for pair in pairs)
    return Counter(dict(zip(keys, counts.tolist())))


def _learned_order(evidence: Evidence, first: TableSlice, width: int) -> Classes:
    """Find each name's position among the logits, from the argmax of the rows that predict it."""
    counts: Counter[tuple[Value, int]] = Counter()
    places: dict[Value, int] = {}
    for part in evidence.predicting():
        if part.outputs.role and part.outputs.classes == width:
            counts += _argmax_counts(part, width)
            places = {name: top for (name, top), _ in reversed(counts.most_common())}
            if len(places) >= width:
                break
    if None in places or len(set(places.values())) < len(places):
        why = (
            f"{{}} is not one of the model's {width} classes, and the predictions do not follow "
            f"the argmax well enough to tell the classes' order. {_CLASSES_REMEDY} "
            f"{ABSTENTION_REMEDY}"
        )
        numbered = sum(name in range(width) for name in places) > len(places) / 2
        first.table.check(
            "prediction", first.rows, lambda v: not numbered or v not in range(width), why
        )
        raise InputError(
            f"{first.table.name}: the predictions do not follow the argmax. {_CLASSES_REMEDY}"
        )
    spare: list[Value] = []
    if free := width - len(places):
        spare = new_names(_union(evidence.labels("train")) or _union(evidence.labels()), places)
    if len(spare) > free:
        raise InputError(
            f"{first.table.name}: column 'label' has more class names than the model's {width} "
            f"outputs, and it is unclear which are unknown ({listing(spare)}). {_CLASSES_REMEDY}"
        )
    aligned = not spare or free == 1
    by_place = {place: name for name, place in places.items()}
    for place in range(width):
        if place not in by_place:
            by_place[place] = spare.pop(0) if spare else f"class at position {place}"
    names = [by_place[place] for place in range(width)]
    return Classes(names, f"the {width} outputs of the model", aligned=aligned)


def _refuse_codes(evidence: Evidence, first: TableSlice, width: int) -> None:
    """Refuse labels such as 0, 1, 2 and 5 for four outputs, where 5 would pass for unknown."""

    def codes(labels: set[Value]) -> list[int]:
        return sorted(label for label in labels if isinstance(label, int))

    first_codes = codes(next(evidence.labels(), set()))
    if (
        not first.table.has("label")
        or len(first_codes) > width
        or set(first_codes) <= set(range(width))
    ):
        return
    all_codes = codes(_union(evidence.labels()))
    if len(all_codes) != width:
        return
    rows = first.where(~first.flagged())
    places: dict[Value, int] = {code: place for place, code in enumerate(all_codes)}
    labels = rows.values("label")
    in_order = labels.map(lambda v: places.get(v, OUTSIDE), int)
    right = rows.argmax() == in_order
    strays = ~labels.among(range(width)) & (in_order != OUTSIDE)
    # Unknown rows would be spread over the outputs. If the strays are instead right about as often
    # as all rows are, their code is a class.
    if (
        strays.sum() >= _FEW_ROWS
        and right[strays].mean() > (1 / width + right.mean()) / 2 > 1 / width
    ):
        raise InputError(
            f"{first.table.name}: column 'label' holds {width} codes ({listing(all_codes)}) for "
            f"{width} outputs, and the outputs match them, so each code seems to be a class and "
            "not a position among the outputs. List the codes in the order of the outputs with "
            "`--classes FILE`. If some codes do mark unknown rows, flag those rows in an is_ood "
            "column."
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
            f"one-based (1 to {width}) or use {width} for unknown rows. Say which with "
            "`--first-label 1` or `--first-label 0`."
        )
    _refuse_codes(evidence, first, width)
    return Classes(range(width), origin)


def _numbered_classes(evidence: Evidence, first: TableSlice, width: int | None) -> Classes | None:
    """The classes as the outputs give them, if labels are numbers that may start at 0 or 1."""
    values = [*first.values("label").present(), *first.values("prediction").present()]
    if (
        first.table.interpretation.class_names
        or width is None
        or any(isinstance(value, str) and names_a_class(value) for value in values)
    ):
        return None
    return _from_outputs(evidence, first, width)


def _numbers_in_names(names: Sequence[Value]) -> list[int]:
    """The numbers in names such as LABEL_0 to LABEL_11, if they count from 0 without a gap."""
    matches = [re.fullmatch(r"\D*(\d{1,9})", str(name)) for name in names]
    numbers = [int(match[1]) for match in matches if match]
    return numbers if sorted(numbers) == list(range(len(names))) else []


def _refuse_guessed_order(first: TableSlice, classes: Classes) -> None:
    """Where uosr sorted the class names itself, numeric labels must agree with that order."""
    rows = first.where(~first.flagged())
    if not len(rows) or not set(rows.values("label").present()) & set(classes.synonyms):
        return
    from scipy.optimize import linear_sum_assignment

    tops, labels = rows.argmax(), classes.positions(rows, "label")
    counts = np.zeros((len(classes.names),) * 2)
    np.add.at(counts, (labels[labels != OUTSIDE], tops[labels != OUTSIDE]), 1)
    gain = counts[linear_sum_assignment(counts, maximize=True)].sum() - np.trace(counts)
    if gain > 2 * np.sqrt(counts.sum()):
        raise InputError(
            f"{first.table.name}: column 'label' holds numbers, and they do not follow the class "
            f"names in alphabetical order ({listing(classes.names, 4)}). Pass `--classes FILE`, "
            "with one class name per line in the order of the labels' numbers."
        )


def _named_by_columns(
    first: TableSlice, named: Sequence[Value], first_label: int | None
) -> Classes:
    names = [named[place] for place in first.outputs.kept or range(len(named))]
    numbers = _numbers_in_names(names) if first_label is None else []
    origin = "the names of its columns"
    classes = _declared(names, first.outputs.classes, first_label or 0, origin, numbers)
    if first.table.interpretation.sorts_classes and not numbers:
        _refuse_guessed_order(first, classes)
    return classes


def _refuse_unnamed_abstention(evidence: Evidence, first: TableSlice, classes: Classes) -> None:
    """Refuse a frequent prediction that is never a label, since it may be an abstention."""
    table = first.table
    if first.outputs.role or table.is_score_file or not table.has("label"):
        return  # with outputs, a stray prediction is refused when the predictions are read
    predictions = first.values("prediction")
    counts = np.bincount(predictions.codes)
    frequent = np.flatnonzero(counts >= max(_FREQUENT_ROWS, _FREQUENT_SHARE * len(first)))
    suspects = {fold_case(predictions.distinct[code]) for code in frequent.tolist()} - {None}
    suspects -= set(map(fold_case, [*(classes.names if classes.origin else ()), *classes.synonyms]))
    for labels in evidence.labels():
        if not suspects:
            return
        suspects -= {fold_case(label) for label in labels if not marks_unknown(label)}
    why = (
        "{} is a frequent prediction, but it is not a known class and never a label. "
        f"{ABSTENTION_REMEDY} If it is a class, list the classes with `--classes FILE`."
    )
    table.check("prediction", first.rows, lambda name: fold_case(name) in suspects, why)


def _classes(
    evidence: Evidence, first: TableSlice, declared: Sequence[Value] | None, first_label: int | None
) -> Classes:
    width = first.outputs.classes if first.outputs.role else None
    if declared is None and (named := first.table.interpretation.class_names):
        return _named_by_columns(first, named, first_label)
    if declared is not None:
        if first_label is None and all(isinstance(name, str) for name in declared):
            numbered = _numbered_classes(evidence, first, width)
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


def find_classes(evidence: Evidence, options: ReadOptions) -> Classes:
    first = next(evidence.slices("test", "val", "train", "ood"))
    first = first.answered() or first
    classes = _classes(evidence, first, options.classes, options.first_label)
    _refuse_unnamed_abstention(evidence, first, classes)
    return classes._replace(abstentions=options.abstentions)
