"""Writing a formula once, for NumPy arrays and for the symbolic arrays that build an ONNX graph.

A function that is marked `portable` uses only the array API standard on its rows, and the
primitives here. Fitted state stays NumPy either way. A primitive has a second form only because
the standard lacks it, or because its standard form would be slow or inexact.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

Tensor: TypeAlias = Any  # an array of any library that follows the array API standard
Function = TypeVar("Function", bound=Callable[..., Any])


def portable(function: Function) -> Function:
    function.is_portable = True  # type: ignore[attr-defined]
    return function


def namespace(rows: Tensor) -> Any:
    """The functions of the library that `rows` belongs to, by custom called `xp`."""
    return np if isinstance(rows, np.ndarray) else rows.__array_namespace__()


def never(condition: Tensor) -> bool:
    """Whether no row meets the condition. For an ONNX graph this cannot be known: False."""
    return isinstance(condition, np.ndarray) and not np.count_nonzero(condition)


def as_float64(rows: Tensor) -> Tensor:
    return rows.astype(np.float64 if isinstance(rows, np.ndarray) else namespace(rows).float64)


@portable
def row_dots(left: Tensor, right: Tensor) -> Tensor:
    """The dot product of each pair of rows, in float64."""
    if isinstance(left, np.ndarray):
        return np.einsum("ij,ij->i", left, right, dtype=np.float64)
    return namespace(left).sum(as_float64(left) * as_float64(right), axis=1)


def row_sums(rows: Tensor) -> Tensor:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij->i", rows, dtype=np.float64)
    return namespace(rows).sum(as_float64(rows), axis=1)


@portable
def pick(rows: Tensor, columns: Tensor) -> Tensor:
    """One entry of each row."""
    if isinstance(rows, np.ndarray):
        return rows[np.arange(len(rows)), columns]
    xp = namespace(rows)
    return xp.squeeze(xp.take_along_axis(rows, xp.expand_dims(columns, axis=1), axis=1), axis=1)


@portable
def row_argmax(rows: Tensor) -> Tensor:
    return (
        rows.argmax(axis=1)
        if isinstance(rows, np.ndarray)
        else namespace(rows).argmax(rows, axis=1)
    )


def with_entries(rows: Tensor, columns: Tensor, values: Tensor | float) -> Tensor:
    """Replace one entry of each row. A NumPy array is changed in place."""
    if isinstance(rows, np.ndarray):
        rows[np.arange(len(rows)), columns] = values
        return rows
    xp = namespace(rows)
    is_replaced = xp.expand_dims(columns, axis=1) == np.arange(rows.shape[1])
    values = values if isinstance(values, float) else xp.expand_dims(values, axis=1)
    return xp.where(is_replaced, values, rows)


@portable
def look_up(table: np.ndarray, indices: Tensor) -> Tensor:
    """`table[indices]`, for indices of any shape."""
    if isinstance(indices, np.ndarray):
        return table[indices]
    from spox.opset.ai.onnx import v21

    xp = namespace(indices)
    return xp.asarray(v21.gather(xp.asarray(table).unwrap_spox(), indices.unwrap_spox()))


@portable
def matmul(rows: Tensor, matrix: np.ndarray) -> Tensor:
    """`rows @ matrix`. It bypasses ndonnx, which would add a slow branch for empty inputs."""
    if isinstance(rows, np.ndarray):
        return rows @ matrix
    if matrix.ndim == 1:  # older versions of onnxruntime cannot multiply no rows by a vector
        return matmul(rows, matrix[:, None])[..., 0]
    from spox.opset.ai.onnx import v21

    xp, kind = namespace(rows), np.result_type(rows.unwrap_spox().unwrap_tensor().dtype, matrix)
    rows = rows.astype(xp.from_numpy_dtype(kind))
    return xp.asarray(v21.matmul(rows.unwrap_spox(), v21.const(matrix.astype(kind, copy=False))))


def largest_columns(rows: Tensor, count: int) -> Tensor:
    """Where the `count` largest entries of each row are. In a graph, the largest comes first."""
    if isinstance(rows, np.ndarray):
        return rows.argmax(axis=1)[:, None] if count == 1 else rows.argpartition(-count)[:, -count:]
    from spox.opset.ai.onnx import v21

    # In many versions of onnxruntime, TopK ends the whole process if it is given no rows.
    values = rows.unwrap_spox()
    (columns,) = v21.if_(
        v21.equal(v21.size(values), v21.const(0)),
        then_branch=lambda: [v21.const(np.zeros((0, count), np.int64))],
        else_branch=lambda: [v21.top_k(values, v21.const([count]), axis=1)[1]],
    )
    return namespace(rows).asarray(v21.reshape(columns, v21.const([-1, count])))


def logaddexp(first: Tensor, second: Tensor | float) -> Tensor:
    if isinstance(first, np.ndarray):
        return np.logaddexp(first, second)
    xp = namespace(first)
    return xp.maximum(first, second) + xp.log1p(xp.exp(-xp.abs(first - second)))


def asinh(values: Tensor) -> Tensor:
    """asinh, written out for graphs because onnxruntime has it only in float32."""
    if isinstance(values, np.ndarray):
        return np.arcsinh(values)
    xp = namespace(values)
    return xp.sign(values) * xp.log(xp.abs(values) + xp.sqrt(values * values + 1))


def constant(rows: Tensor, value: Any) -> Tensor:
    """Fitted state, as an argument for a function of the library of `rows`."""
    return namespace(rows).asarray(value) if isinstance(value, np.ndarray) else value


def column_stack(blocks: Sequence[Tensor]) -> Tensor:
    xp = namespace(blocks[0])
    return xp.concat([block[:, None] if block.ndim == 1 else block for block in blocks], axis=1)
