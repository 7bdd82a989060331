"""Weighted averages: along rows, along inner axes, or over everything."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.broadcast_row import in_each_row, in_memory
from daskops.compute.list_calls import apply
from daskops.compute.list_elementwise import index_values, map_values
from daskops.compute.list_reductions import (
    Axis,
    normalised_axes,
    reduce,
    require_numbers,
    split_axes,
    with_levels_merged,
)
from daskops.compute.operation import Call, Lengths, Operation
from daskops.graph import streams
from daskops.graph.entries import Entries
from daskops.kernels.memory import copied
from daskops.kernels.ndarrays import DType, NDArray, Shape, is_standard_number, row_of
from daskops.kernels.ragged import Ragged
from daskops.kernels.reductions import Options, merge_axes_into_rows, reduce_rows
from daskops.kernels.row_batches import Scratch
from daskops.kernels.runs import repeat
from daskops.plan.frame import Frame

Result = Frame | Entries


def _wide(dtype: DType) -> DType:
    return np.result_type(dtype, np.float64)


def _products(values: NDArray, weights: NDArray, dtype: DType) -> NDArray:
    with np.errstate(all="ignore"):
        return np.multiply(values, weights, dtype=_wide(dtype))


def _quotient(total: NDArray, weight: NDArray, dtype: DType) -> NDArray:
    with np.errstate(all="ignore"):
        return np.asarray(total / weight).astype(dtype, copy=False)


def _no_weight(what: str) -> ZeroDivisionError:
    return ZeroDivisionError(f"the weights of {what} sum to zero, so there is no average")


def _along_rows(block: Ragged, weights: Ragged, axes: Shape, shape: Shape, dtype: DType) -> NDArray:
    """An empty row gives NaN. So does a null one that has no weight."""
    wide = _wide(dtype)
    add_up = partial(reduce_rows, "sum", options=Options(wide), empty=np.zeros((), wide))
    products = _products(block.values, weights.values, dtype)
    totals = add_up(*merge_axes_into_rows(products, block.lengths, axes))
    flat, lengths = merge_axes_into_rows(weights.values, block.lengths, axes)
    sums = add_up(flat, lengths)
    is_zero = (sums == 0).any(axis=tuple(range(1, sums.ndim)))
    if (fails := is_zero & (lengths > 0) & ~weights.null_mask()).any():
        raise _no_weight(block.name_row(int(fails.argmax())))
    return _quotient(totals, sums, dtype).reshape(len(block), *shape)


def _along_inner(block: Ragged, weights: Ragged, **options: Any) -> Ragged:
    def name_row(position: int) -> str:
        return f"a value in {block.name_row(row_of(position, block.lengths))}"

    ones = np.ones(len(block.values), np.int64)
    is_null = None if weights.is_null is None else repeat(weights.is_null, block.lengths)
    steps, factors = (Ragged(side.values, ones, is_null, name_row) for side in (block, weights))
    return block.with_values(_along_rows(steps, factors, **options))


def _define_along_rows(
    row: NDArray, weights: NDArray, axes: Shape, shape: Shape, dtype: DType
) -> NDArray:
    if not row.size:
        return np.full(shape, np.nan, dtype)
    wide = _wide(dtype)
    mean = np.average(row.astype(wide), (0, *axes), weights.astype(wide))
    return np.asarray(mean).astype(dtype).reshape(shape)


def _define_along_inner(row: NDArray, weights: NDArray, **options: Any) -> NDArray:
    steps = [_define_along_rows(*pair, **options) for pair in zip(row[:, None], weights[:, None])]
    return np.array(steps, options["dtype"]).reshape(len(row), *options["shape"])


def _result(*_: NumpyType, axes: Shape, shape: Shape, dtype: DType) -> NumpyType:
    return NumpyType(dtype, shape)


ALONG_ROWS = Operation(
    name="average-rows",
    kernel=_along_rows,
    definition=_define_along_rows,
    lengths=Lengths.REMOVED,
    result=_result,
    takes_nested=True,
    scratch=Scratch(per_value=8, per_row=24),
)
ALONG_INNER = replace(
    ALONG_ROWS,
    name="average-inner",
    kernel=_along_inner,
    definition=_define_along_inner,
    lengths=Lengths.SAME,
    scratch=Scratch(per_value=56),
)


def _of_totals(total: NDArray, weight: NDArray, count: NDArray, result: DType) -> NDArray:
    if count.any() and not weight.any():
        raise _no_weight("the list")
    return _quotient(total, weight, result)


def _ones(values: NDArray) -> NDArray:
    return np.ones(values.shape, bool)


def count_values(rows: Frame, axis: Axis, keepdims: bool) -> Result:
    return reduce(map_values("ones", _ones, rows), "sum", axis, keepdims)


def _over_everything(rows: Frame, weights: Frame, keepdims: bool, dtype: DType) -> Entries:
    products = map_values("weigh-values", partial(_products, dtype=dtype), rows, weights)
    totals = (reduce(part, "sum", None, keepdims, _wide(dtype)) for part in (products, weights))
    count = count_values(rows, None, keepdims)
    parts = [part.stream for part in (*totals, count) if isinstance(part, Entries)]
    stream = streams.apply("average", _of_totals, *parts, result=dtype)
    return Entries.whole(stream, dtype, (1,) * rows.list_type.ndim if keepdims else ())


def _from_list(weights: Frame, rows: Frame, axes: Shape) -> Frame:
    row_type, weight_type = rows.list_type, weights.list_type
    if weight_type.ragged_rank == row_type.ragged_rank:
        if weight_type.inner == row_type.inner:
            return weights
        if not weight_type.inner and axes[-1] <= row_type.ragged_rank:
            key = (None,) * len(row_type.inner)
            return map_values("index-inner", partial(index_values, key=key), weights)
    raise ValueError(
        f"weights of shape {weight_type.element_shape} do not fit rows of shape "
        f"{row_type.element_shape}: they need the same shape, or no inner axes to average along "
        "the ragged one"
    )


def _from_array(weights: NDArray, rows: Frame, axis: Axis) -> Frame | NDArray:
    """As in NumPy, the array has one axis for each that is averaged along."""
    list_type = rows.list_type
    rank = list_type.ragged_rank
    advice = "for weights that differ by row, pass a list, which do.tensor_list_from_tensor makes"
    if axis is None:
        raise TypeError(f"np.average with an array as weights needs an axis; {advice}")
    axes = np.atleast_1d(axis) % list_type.ndim
    sizes = [list_type.inner[one - rank - 1] if one > rank else None for one in axes]
    fits = weights.ndim == len(axes) and all(a in (None, b) for a, b in zip(sizes, weights.shape))
    if axes.min() < rank or not fits:
        raise ValueError(
            f"weights of shape {weights.shape} do not fit axis={axis} of rows of shape "
            f"{list_type.element_shape}; {advice}"
        )
    others = tuple(one - rank for one in range(rank, list_type.ndim) if one not in axes)
    entries = np.expand_dims(weights.transpose(axes.argsort()), others)
    return in_each_row(entries, rows, "weights") if rank in axes else entries


def _broadcast(values: NDArray, weights: NDArray) -> NDArray:
    is_whole = weights.shape == values.shape
    return weights if is_whole else copied(np.broadcast_to(weights, values.shape))


def average(rows: Frame, user_weights: Any, axis: Axis, keepdims: bool) -> tuple[Result, Result]:
    """The averages, and the sums of their weights."""
    list_type = rows.list_type
    axes = tuple(range(list_type.ndim)) if axis is None else normalised_axes(axis, list_type.ndim)
    split = None if len(axes) == list_type.ndim else split_axes(list_type, axes, keepdims)
    if isinstance(user_weights, Frame):
        fitted: Frame | NDArray = _from_list(user_weights, rows, axes)
    else:
        fitted = _from_array(in_memory(user_weights, "weights"), rows, axis)
    # This also compares the lengths at every level, and unites the null marks.
    weights = map_values("broadcast-weights", _broadcast, rows, fitted)
    require_numbers("average", list_type.dtype, weights.list_type.dtype)
    value, weight = np.ones(1, list_type.dtype), np.ones(1, weights.list_type.dtype)
    if not is_standard_number(value.dtype):  # older NumPy can multiply bfloat16, but not promote it
        value = value * weight
    dtype = np.average(value, weights=weight).dtype
    sums = reduce(weights, "sum", axis, keepdims, dtype)
    if split is None:
        return _over_everything(rows, weights, keepdims, dtype), sums
    options = {"axes": split.inner, "shape": split.shape, "dtype": dtype}
    if not split.ragged:
        return apply(Call(ALONG_INNER, options), rows, weights), sums
    merged = (with_levels_merged(part, split.ragged) for part in (rows, weights))
    return apply(Call(ALONG_ROWS, options), *merged), sums
