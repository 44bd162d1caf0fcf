"""Exact products of 8-bit matrices, through onnxruntime, which the `fast` extra brings."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.runtime import inference_session

_UINT8, _INT8, _INT32 = 2, 3, 6  # ONNX's type numbers


class Multiplier(NamedTuple):
    multiply: Callable[[Array, Array], Array]  # uint8 [m, k] by int8 [k, n], into int32
    limit: int  # the largest size of an int8 entry for which that is exact


def _field(number: int, value: int | bytes) -> bytes:
    """A protobuf field. Every number and length here is below 128, so it takes one byte."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def _model() -> bytes:
    """The ONNX model c = MatMulInteger(a, b), which is too small to be worth the onnx package."""

    def tensor(name: bytes, kind: int) -> bytes:
        return _field(1, name) + _field(2, _field(1, _field(1, kind)))

    node = _field(1, b"a") + _field(1, b"b") + _field(2, b"c") + _field(4, b"MatMulInteger")
    inputs = _field(11, tensor(b"a", _UINT8)) + _field(11, tensor(b"b", _INT8))
    graph = _field(1, node) + _field(2, b"product") + inputs + _field(12, tensor(b"c", _INT32))
    ir_version, opset = _field(1, 8), _field(8, _field(2, 13))
    return ir_version + opset + _field(7, graph)


@cache
def multiplier() -> Multiplier | None:
    """The 8-bit product, or None if onnxruntime is missing or broken.

    Processors without VNNI add pairs of products in 16 bits, so there the entries get 7 bits.
    """
    try:
        session = inference_session(_model())
    except Exception:  # a build for another NumPy or processor can fail with any error
        return None

    def multiply(left: Array, right: Array) -> Array:
        product: Array = session.run(None, {"a": left, "b": right})[0]
        return product

    left = np.full((64, 256), 255, np.uint8)
    signs = np.resize(np.array([1, -1], np.int8), (256, 64))
    for limit in (127, 64):
        exact = 255 * 256 * limit * signs[0].astype(int)
        if (multiply(left, signs * np.int8(limit)) == exact).all():
            return Multiplier(multiply, limit)
    return None
