"""Columns of categories (labels, predictions, flags, set names) as codes into distinct values."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.io import arrow, vectors
from uosr_cli.io.arrow import CellError, refuse_first
from uosr_cli.numerics.arrays import Array

Value: TypeAlias = int | str | None
# Full-width digits are a way of typing a number. Other scripts' digits may be classes.
_DIGIT = "[0-9\uff10-\uff19]"
_NUMBER = re.compile(rf"[+-]?{_DIGIT}{{1,18}}(\.{_DIGIT}*)?([eE][+-]?{_DIGIT}{{1,2}})?")
_FEW_ROWS = 50_000
_TRUTH = {"true": 1, "false": 0}


def parse_value(text: str) -> Value:
    """One spelling for each class: "3", " 3 " and "3.0" are 3, and an empty cell is None."""
    text = text.strip()
    if _NUMBER.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**63:
        return int(text) if text.lstrip("+-").isdigit() else int(float(text))
    return _TRUTH.get(text.lower(), text or None)


def value_order(value: Value) -> tuple[bool, Any]:
    return (True, value or "") if not isinstance(value, int) else (False, value)


class Values(NamedTuple):
    """A column of categories: row i holds `distinct[codes[i]]`."""

    codes: Array
    distinct: Sequence[Value]

    def take(self, rows: Array | None) -> "Values":
        return self if rows is None else Values(self.codes[rows], self.distinct)

    def present(self) -> list[Value]:
        counts = np.bincount(self.codes, minlength=len(self.distinct))
        return [self.distinct[code] for code in np.flatnonzero(counts).tolist()]

    def map(self, function: Callable[[Value], Any], dtype: type = bool) -> Array:
        mapped: Array = np.array([function(value) for value in self.distinct], dtype)[self.codes]
        return mapped

    def among(self, chosen: Container[Value]) -> Array:
        return self.map(chosen.__contains__)

    def at(self, row: int) -> Value:
        return self.distinct[int(self.codes[row])]

    def to_arrow(self, as_text: bool = False) -> pa.Array:
        if not as_text and not any(isinstance(value, str) for value in self.present()):
            numbers = self.map(lambda v: v if isinstance(v, int) else 0, np.int64)
            return arrow.from_numpy(numbers, self.map(lambda value: value is None))
        texts = arrow.from_strings([str(value) for value in self.distinct])
        return texts.take(arrow.from_numpy(self.codes, self.map(lambda value: value is None)))


def repeated(value: Value, count: int) -> Values:
    return Values(np.zeros(count, np.int32), [value])


def joined(parts: Iterable[Values]) -> Values:
    codes: dict[Value, int] = {}
    recoded = [part.map(lambda v: codes.setdefault(v, len(codes)), np.int32) for part in parts]
    return Values(np.concatenate(recoded), list(codes))


def _from_numbers(numbers: Array, missing: Array) -> Values:
    if numbers.dtype.kind == "f":
        missing = missing | np.isnan(numbers)
        numbers = np.where(missing, 0, numbers).astype(np.float64)
        fractional = (numbers != np.floor(numbers)) | (np.abs(numbers) > 2**53)
        if fractional.any():
            row = int(fractional.argmax())
            raise CellError(
                row,
                f"{numbers[row]} is neither a whole number nor a name. "
                "Point to the right column with `--column ROLE=NAME`.",
            )
    numbers = np.where(missing, 0, numbers).astype(np.int64)
    low, high = int(numbers.min()), int(numbers.max())
    if high - low < 4096:  # no sort needed
        distinct, codes = np.arange(high - low + 1) + low, numbers - low
    else:
        distinct, codes = np.unique(numbers, return_inverse=True)
    codes[missing] = len(distinct)
    return Values(codes.astype(np.int32), [*distinct.tolist(), None])


def from_one_hot(rows: Array) -> Values:
    """A row of zeros has no class."""
    hot = (rows != 0).reshape(len(rows), -1)
    refuse_first(
        (hot.sum(axis=1) > 1) | (rows.reshape(hot.shape).sum(axis=1) != hot.any(axis=1)),
        "the vector is not one-hot, and multi-label rows are not supported. "
        "Give one class per row; if these are the model's outputs, "
        "say so with `--column logits=NAME` or `--column probs=NAME`.",
    )
    return _from_numbers(hot.argmax(axis=1), ~hot.any(axis=1))


def _encoded(array: pa.Array) -> tuple[Array, list[str | None]]:
    """Codes and distinct texts. For few rows, a loop is faster than importing pyarrow.compute."""
    if len(array) <= _FEW_ROWS and "string" in str(array.type):
        places: dict[str | None, int] = {}
        codes = [places.setdefault(text, len(places)) for text in array.to_pylist()]
        return np.array(codes, np.int32), list(places)
    encoded = array.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    return arrow.to_numpy(encoded.indices), encoded.dictionary.to_pylist()


def decode(array: pa.Array) -> Values:
    array = arrow.unwrapped(array)
    if arrow.is_number(array.type):
        return _from_numbers(arrow.to_numpy(array), arrow.nulls(array))
    if arrow.is_list(array.type):
        return from_one_hot(vectors.decode(array))
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.large_string())
    if not arrow.is_text(array.type):
        raise CellError(0, f"it holds {str(array.type)[:60]}. Give whole numbers or names.")
    try:
        codes, texts = _encoded(array)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        raise CellError(0, "it holds bytes that are not UTF-8. Save it as UTF-8 text.") from None
    if all(re.fullmatch(r"(tensor\(|\[)[-+\d\s.,e\[\]]+\)?", text or "") for text in texts):
        rows = vectors.decode(array)
        is_scalar = rows.shape[1:] == (1,)
        return _from_numbers(rows[:, 0], arrow.nulls(array)) if is_scalar else from_one_hot(rows)
    return Values(codes, [parse_value(text or "") for text in texts])
