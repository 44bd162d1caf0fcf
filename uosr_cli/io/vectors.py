"""Arrow columns of numbers or vectors, however they are stored, as validated NumPy arrays."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.io import arrow
from uosr_cli.io.arrow import CellError, refuse_first
from uosr_cli.numerics.arrays import Array, all_finite

MAX_WIDTH = 1 << 18
MASKED = -1e30  # stands for a logit of -inf: its probability is 0, and no product with it is NaN
_MISSING = "the value is missing (null or empty). Fill it in or drop the row."
# What Python, NumPy and PyTorch print around the numbers of a vector.
_PRINTED_EXTRAS = (
    r"np\.\w+\(|tensor\(|array\(|dtype=[\w.]+|device='[\w:]+'|grad_fn=<\w+>|[\[\](){},]"
)
_VECTOR_TEXT = re.compile(r"^(?:[\[({]|tensor\(|array\()|\d[\s;]+[-+.\d]|,.*,")
_INNER_BOUNDARY = r"\][\s,]*\["
FILLERS = {"logits": -np.inf, "probs": 0.0}  # what stands for a choice that a row does not have


class UnequalLengths(CellError):
    """Rows differ in their number of values."""


def _check_width(width: int) -> None:
    if not 0 < width <= MAX_WIDTH:
        raise CellError(
            0,
            f"the vector has {width:,} values, and the limit is 1 to {MAX_WIDTH:,}. "
            "Export the pooled layer before the logits.",
        )


def _require_equal(lengths: Array, expected: int) -> None:
    if (odd := lengths != expected).any():
        row = int(odd.argmax())
        raise UnequalLengths(
            row,
            f"the vector has {lengths[row]} values where the rows before it have {expected}. "
            "Every row needs the same length.",
        )


def _parse(texts: pa.Array, allow_missing: bool) -> Array:
    """Text as float64. The cast does not say which cell is bad, so a bisection finds it."""
    try:
        return _numbers(texts.cast(pa.float64()), allow_missing)
    except pa.ArrowInvalid:
        pass
    if allow_missing:
        blank = arrow.to_numpy(arrow.compute().binary_length(texts)) == 0
        numbers = np.full(len(texts), np.nan)
        if blank.any():
            numbers[~blank] = _parse(texts.filter(arrow.from_numpy(~blank)), allow_missing=False)
            return numbers
    good, bad = 0, len(texts)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            texts[good:middle].cast(pa.float64())
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    text = texts[good].as_py()
    if text in ("...", "…"):
        raise CellError(
            good,
            "the vector was truncated with '...' when it was printed. "
            "Export it again with .tolist(), or as Parquet.",
        )
    problem = f"{text[:40]!r} is not a number. Write plain numbers, such as -1234.5."
    raise CellError(good, problem if text else _MISSING)


def as_lists(array: pa.Array) -> pa.Array:
    """A column of lists as it is, or printed vectors as lists of the texts of their numbers."""
    array = arrow.plain(array)
    refuse_first(arrow.nulls(array), _MISSING)
    if arrow.is_list(array.type):
        return array
    pc = arrow.compute()
    texts = array.cast(pa.large_string())
    if "," not in texts[0].as_py():
        texts = pc.replace_substring(texts, ";", " ")
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _PRINTED_EXTRAS, " "))
    refuse_first(arrow.to_numpy(pc.binary_length(texts)) == 0, _MISSING)
    return pc.ascii_split_whitespace(texts)


def padded(array: pa.Array, width: int, filler: float) -> Array:
    """Vectors of unequal length, as [rows, width]."""
    lists = as_lists(array)
    lengths = arrow.to_numpy(lists.value_lengths())
    refuse_first(lengths == 0, _MISSING)
    refuse_first(lengths > width, f"it has more choices than the {width} classes. Drop the row.")
    _check_width(width)
    try:
        numbers = _decode(lists.flatten(), (), False)
    except CellError as error:
        row = int(np.cumsum(lengths).searchsorted(error.row, "right"))
        raise CellError(row, str(error)) from None
    if numbers.ndim > 1:
        raise CellError(0, "`--ragged` takes one list of numbers for each row. Leave it out.")
    rows = np.full((len(lengths), width), filler)
    rows[np.arange(width) < lengths[:, None]] = numbers
    return rows


def _from_text(texts: pa.Array, shape: tuple[int, ...], allow_missing: bool) -> Array:
    pc = arrow.compute()
    texts = pc.utf8_trim_whitespace(texts.cast(pa.large_string()))
    first = texts[0].as_py() or ""
    if first.endswith("%") and pc.all(pc.ends_with(texts, "%")).as_py():
        percentages = pc.replace_substring(pc.utf8_rtrim(texts, "% "), ",", ".")
        return _parse(percentages, allow_missing) / 100
    if not _VECTOR_TEXT.search(first):
        return _parse(texts, allow_missing)
    inner = pc.count_substring_regex(texts[:1], _INNER_BOUNDARY)[0].as_py() + 1
    flat = _from_lists(as_lists(texts), shape and (math.prod(shape),), of_text=True)
    if flat.shape[1] % inner:
        raise CellError(0, "the inner vectors differ in length. Give them all the same length.")
    return flat.reshape(len(flat), inner, -1)


def _from_lists(lists: pa.Array, shape: tuple[int, ...], of_text: bool = False) -> Array:
    refuse_first(arrow.nulls(lists), _MISSING)
    if "view" in str(lists.type).partition("<")[0]:
        lengths, values = arrow.to_numpy(lists.sizes), lists.flatten()
    elif pa.types.is_fixed_size_list(lists.type):
        size = lists.type.list_size
        lengths = np.full(len(lists), size)
        values = lists.values[lists.offset * size : (lists.offset + len(lists)) * size]
    else:
        offsets = arrow.to_numpy(lists.offsets)
        lengths, values = np.diff(offsets), lists.values[offsets[0] : offsets[-1]]
    width = int(lengths[0])
    if shape and not arrow.is_list(values.type) and width != 1:
        width = shape[-1]
    _require_equal(lengths, width)
    _check_width(width)
    try:
        inner = _parse(values, False) if of_text else _decode(values, shape, False)
    except CellError as error:
        raise CellError(error.row // width, str(error)) from None
    return inner.reshape(len(lists), width, *inner.shape[1:])


def is_spark_vector(kind: pa.DataType) -> bool:
    names = set(kind.names) if pa.types.is_struct(kind) else set()
    return {"type", "values"} <= names <= {"type", "size", "indices", "values"}


def _from_spark(vectors: pa.Array, shape: tuple[int, ...]) -> Array:
    """Spark ML's vector type, in which each row is dense (type 1) or sparse (type 0)."""
    refuse_first(arrow.nulls(vectors), _MISSING)
    # In JSON, a dense vector has no size or indices.
    fields = {
        "size": pa.nulls(len(vectors)),
        "indices": pa.nulls(len(vectors), pa.list_(pa.int8())),
    }
    fields |= dict(zip(vectors.type.names, vectors.flatten()))
    refuse_first(arrow.nulls(fields["values"]), _MISSING)
    sparse = arrow.to_numpy(fields["type"]) == 0
    stored = arrow.to_numpy(fields["values"].value_lengths())
    sizes = np.where(sparse, arrow.to_numpy(fields["size"].cast(pa.int64())), stored)
    width = shape[-1] if shape else int(sizes[0])
    _require_equal(sizes, width)
    _check_width(width)
    rows = np.repeat(np.arange(len(vectors)), stored)
    columns = np.arange(len(rows)) - np.repeat(np.cumsum(stored) - stored, stored)
    if sparse.any():
        indices = fields["indices"].filter(arrow.from_numpy(sparse))
        positions = arrow.to_numpy(indices.flatten())
        fits = np.array_equal(arrow.to_numpy(indices.value_lengths()), stored[sparse])
        if not fits or ((positions < 0) | (positions >= width)).any():
            raise CellError(sparse.argmax(), "a sparse vector is damaged. Export it again.")
        columns[sparse[rows]] = positions
    dense = np.zeros((len(vectors), width))
    dense[rows, columns] = _numbers(fields["values"].flatten(), allow_missing=True)
    return dense


def _numbers(array: pa.Array, allow_missing: bool) -> Array:
    values = arrow.to_numpy(array)
    if array.null_count and allow_missing:
        return np.where(arrow.nulls(array), np.nan, values)
    if array.null_count:
        refuse_first(arrow.nulls(array), _MISSING)
    return values


def _decode(array: pa.Array, shape: tuple[int, ...], allow_missing: bool) -> Array:
    if isinstance(array, pa.FixedShapeTensorArray):
        tensors = _decode(array.storage, (), False).reshape(len(array), *array.type.shape)
        order = array.type.permutation or range(tensors.ndim - 1)
        return tensors.transpose(0, *(axis + 1 for axis in order))
    array = arrow.plain(array)
    if arrow.is_number(array.type):
        return _numbers(array, allow_missing)
    if arrow.is_list(array.type):
        return _from_lists(array, shape)
    if arrow.is_text(array.type):
        try:
            return _from_text(array, shape, allow_missing)
        except pa.ArrowInvalid:
            raise CellError(0, "it holds raw bytes. Export each vector as a list.") from None
    if is_spark_vector(array.type):
        return _from_spark(array, shape)
    raise CellError(0, f"it holds {str(array.type)[:60]}, not numbers. Export numbers or lists.")


@cache
def _half_precision_table() -> Array:
    """Looking float16 up is three times as fast as NumPy's conversion."""
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def decode(
    array: pa.Array,
    shape: tuple[int, ...] = (),
    *,
    allow_missing: bool = False,
    allow_masked: bool = False,
) -> Array:
    """Finite floats of [rows, ...], without axes of size 1. `shape` is that of any earlier rows.

    With `allow_missing`, gaps become NaN. With `allow_masked`, -inf becomes `MASKED`.
    """
    return _checked(_decode(array, shape, allow_missing), shape, allow_missing, allow_masked)


def _checked(
    values: Array, shape: tuple[int, ...], allow_missing: bool, allow_masked: bool
) -> Array:
    row_shape = tuple(size for size in values.shape[1:] if size != 1) or (1,)
    _check_width(math.prod(row_shape))
    if shape and row_shape != shape:
        raise UnequalLengths(
            0,
            f"the shape is {row_shape} where the rows before it have {shape}. "
            "Every row needs the same length.",
        )
    values = values.reshape(len(values), *row_shape)
    if values.dtype == np.float16:
        values = _half_precision_table().take(values.view(np.uint16))
    if values.dtype != np.float32:
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    if not allow_missing and not all_finite(values):
        if allow_masked:
            values = np.where(values == -np.inf, values.dtype.type(MASKED), values)
            if np.isfinite(values).all():
                return values
        flat = values.reshape(len(values), -1)
        row = int(np.isfinite(flat).all(axis=1).argmin())
        what = "NaN" if np.isnan(flat[row]).any() else "an infinite value"
        raise CellError(row, f"it holds {what}. Values must be finite, so correct or drop the row.")
    return values


def side_by_side(columns: Sequence[Array]) -> Array:
    """Join numbered columns, such as logit_0 and logit_1, into one vector for each row."""
    if any(column.shape[1:] != (1,) for column in columns):
        raise CellError(
            0, "these numbered columns hold vectors. Pick one with `--column ROLE=NAME`."
        )
    return np.ascontiguousarray(np.stack([column[:, 0] for column in columns]).T)


def from_values(values: Any, shape: tuple[int, ...], allow_masked: bool = False) -> Array:
    """Rows held in memory: an array or tensor, a column of vectors, or one row of `shape`."""
    if type(values) is not np.ndarray and not hasattr(values, "columns"):
        if isinstance(values, pa.Array):
            return decode(values, allow_masked=allow_masked)
        if hasattr(values, "__arrow_c_stream__"):
            column = pa.chunked_array(values).combine_chunks()
            if not arrow.is_number(column.type):
                return decode(column, allow_masked=allow_masked)
    rows = arrow.as_array(values)
    if rows.dtype.kind not in "biuf":
        rows = _decode(arrow.from_numpy(rows.reshape(1) if not rows.ndim else rows), (), False)
    if rows.ndim < 2 or rows.shape == shape:
        rows = rows.reshape(-1, 1) if shape == (1,) else rows[None]
    return _checked(rows, (), False, allow_masked)
