"""Arrow to NumPy and back through buffers. pyarrow's own converters import pandas (0.25 s)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.numerics.arrays import Array


class CellError(Exception):
    """A bad value at `row` of a batch. Whoever catches it adds the file, column and true row."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = int(row)


def refuse_first(bad: Array, problem: str) -> None:
    if bad.any():
        raise CellError(int(bad.argmax()), problem)


def compute() -> Any:
    """pyarrow.compute, which takes 40 ms to import and which plain Parquet does not need."""
    import pyarrow.compute

    return pyarrow.compute


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def nulls(array: pa.Array) -> Array:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array.buffers()[0], array)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def is_text(kind: pa.DataType) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def is_list(kind: pa.DataType) -> bool:
    return str(kind).startswith(("list", "large_list", "fixed_size_list"))


def plain(array: pa.Array) -> pa.Array:
    """The array as an ordinary type: not an extension, dictionary, decimal or null type."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary_decode())
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        return array.cast(pa.float64())
    return array


def unwrapped(array: pa.Array) -> pa.Array:
    """The items themselves, if every row is a list of one item, as in an array of [N, 1]."""
    array = plain(array)
    if is_list(array.type) and not array.null_count:
        lengths = to_numpy(array.value_lengths())
        if (lengths == 1).all():
            return unwrapped(array.flatten())
    return array


def to_numpy(array: pa.Array) -> Array:
    """A view of numbers or booleans. The value in the place of a null is arbitrary."""
    if not len(array):
        return np.zeros(0, np.int8)
    if array.type == pa.bool_():
        return _bits(array.buffers()[1], array)
    unsigned = pa.types.is_unsigned_integer(array.type)
    letter = "f" if pa.types.is_floating(array.type) else "u" if unsigned else "i"
    dtype = np.dtype(f"{letter}{array.type.bit_width // 8}")
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def from_numpy(values: Array, missing: Array | None = None) -> pa.Array:
    """Rows along the first axis; further axes become fixed-size lists."""
    if values.ndim > 1:
        inner = from_numpy(values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if values.dtype.kind == "U":
        return from_strings(values.tolist())
    if values.dtype.kind not in "biuf":
        return pa.array(values.tolist(), from_pandas=True)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _bitmap(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    validity = None if missing is None else _bitmap(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def as_array(values: Any) -> Array:
    """A NumPy array from anything that converts to one, tensors on any device included."""
    if type(values) is np.ndarray and values.dtype.kind != "V":
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if "bfloat16" in str(values.dtype):
            values = values.float()
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def joined_ids(chunks: Sequence[pa.Array]) -> pa.Array:
    """One array of int64 if every chunk holds such integers, and otherwise of text."""
    chunks = [unwrapped(chunk) for chunk in chunks]
    whole = all(pa.types.is_integer(chunk.type) and chunk.type != pa.uint64() for chunk in chunks)
    kind = pa.int64() if whole else pa.large_string()
    ids = pa.concat_arrays([chunk if chunk.type == kind else chunk.cast(kind) for chunk in chunks])
    ids.validate(full=True)
    return ids


def codes_of(ids: pa.Array) -> Array:
    """A number below `len(ids)` for each distinct id. No two null or empty ids share one."""
    encoded = ids.dictionary_encode()
    codes = to_numpy(encoded.indices).astype(np.int64)
    missing = nulls(ids)
    if is_text(ids.type):
        missing = missing | (to_numpy(compute().binary_length(ids)) == 0)
    codes[missing] = -1 - np.arange(missing.sum())
    return np.unique(codes, return_inverse=True)[1] if missing.any() else codes


def _unviewed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _unviewed(kind.value_type))
    if is_list(kind) and "_view" in str(kind.value_type):
        return pa.large_list(_unviewed(kind.value_type))
    replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return replacements.get(kind, kind)


def without_views(array: pa.Array) -> pa.Array:
    """Polars writes text as views, for which Arrow lacks most of its functions."""
    kind = str(array.type)
    if "binary_view" not in kind and "string_view" not in kind:
        return array
    if pa.types.is_dictionary(array.type):
        return without_views(array.dictionary).take(array.indices)
    return array.cast(_unviewed(array.type))
