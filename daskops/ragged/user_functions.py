"""Run users' own functions on rows and blocks, and check what they return."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.utils import funcname

from daskops.kernels.arrays import DType, NDArray, Shape, read_only
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.rows import Rows
from daskops.ragged.shapes import as_dtype, partial_shape


class _Promise(NamedTuple):
    dtype: DType
    length: int | None
    inner: Shape

    def check_values(self, result: Any, what: str) -> NDArray:
        values = np.asarray(result)
        if values.shape == (0,) and not isinstance(result, np.ndarray):  # [] has no dtype or shape
            return np.empty((0, *self.inner), self.dtype)
        if values.dtype != self.dtype:
            raise TypeError(
                f"the function gave {values.dtype} for {what}, not {self.dtype}; pass dtype="
            )
        if values.ndim == 0 or values.shape[1:] != self.inner:
            raise ValueError(
                f"the function gave the shape {values.shape} for {what}, which does not fit "
                f"{(self.length, *self.inner)}; pass element_shape="
            )
        return values

    def block(self, old: Block, values: NDArray, lengths: NDArray) -> Block:
        if self.length is not None and (wrong := lengths != self.length).any():
            row = int(wrong.argmax())
            raise ValueError(
                f"the function gave {old.name_row(row)} the length {lengths[row]}, not "
                f"{self.length}; pass element_shape={(None, *self.inner)}"
            )
        return replace(old, values=values, lengths=lengths)


def each_row(block: Block, function: Callable[..., Any], promise: _Promise) -> Block:
    rows = block.with_values(read_only(block.values)).rows()
    results = [promise.check_values(function(row), block.name_row(i)) for i, row in enumerate(rows)]
    values = np.concatenate([np.empty((0, *promise.inner), promise.dtype), *results])
    return promise.block(block, values, np.array([len(row) for row in results], np.int64))


def whole_block(block: Block, function: Callable[..., Any], promise: _Promise) -> Block:
    if not len(block):
        return block.with_values(np.empty((0, *promise.inner), promise.dtype))
    result = function(read_only(block.values), read_only(block.lengths))
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"the function must return (values, lengths), not {type(result).__name__}")
    values, lengths = promise.check_values(result[0], "a block"), np.asarray(result[1])
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"the function gave lengths of {lengths.dtype}, not integers")
    if lengths.shape != (len(block),):
        raise ValueError(
            f"the function gave lengths of shape {lengths.shape} for {len(block)} rows"
        )
    if lengths.min() < 0 or lengths.max() > len(values) or lengths.sum() != len(values):
        raise ValueError(
            f"the function gave {len(values)} values, and lengths that are negative or do not "
            "add up to that"
        )
    return promise.block(block, values, lengths.astype(np.int64, copy=False))


def apply(
    rows: Rows,
    kernel: Callable[..., Block],
    function: Callable[..., Any],
    dtype: Any,
    element_shape: Any,
) -> Rows:
    if not callable(function):
        raise TypeError(f"a function is needed, not {type(function).__name__}")
    length, *inner = partial_shape(element_shape) or rows.element_shape
    if None in inner:
        raise ValueError(
            f"only the first size of element_shape may be unknown, not {element_shape}"
        )
    promise = _Promise(
        rows.dtype if dtype is None else as_dtype(dtype), length, tuple(n or 0 for n in inner)
    )
    data = streams.apply(
        funcname(function).strip("<>_"), kernel, rows.data, function=function, promise=promise
    )
    return replace(
        rows, data=data, outline=None, item_counts=None, has_shape=True, **promise._asdict()
    )
