"""Graphs for the table of reductions: along rows, along inner axes, or over everything."""

import math
import operator
from typing import Any

import dask.array as da
import numpy as np

from daskops.kernels import reductions
from daskops.kernels.arrays import DType, NDArray, Shape, exact_scalar, is_float
from daskops.kernels.block import Block
from daskops.kernels.reductions import REDUCTIONS, Options
from daskops.ragged import streams
from daskops.ragged.rows import Rows, as_array


def empty_result(empty: Any, dtype: DType) -> NDArray | None:
    """What a row with no values gives; None if that is an error."""
    if empty is None and not (is_float(dtype) or dtype.kind == "c"):
        return None
    return exact_scalar(np.nan if empty is None else empty, dtype, "empty")


def _no_values(name: str, what: str) -> ValueError:
    return ValueError(
        f"{what} has no values to take the {name} of; pass empty= to say what that gives"
    )


def _along_rows(
    block: Block, name: str, axes: Shape, shape: Shape, options: Options, empty: NDArray | None
) -> NDArray:
    values, lengths = reductions.merge_axes_into_rows(block.values, block.lengths, axes)
    out = reductions.reduce_rows(name, values, lengths, options, empty)
    if empty is None and not lengths.all():
        raise _no_values(name, block.name_row(int(lengths.argmin())))
    return out.reshape(len(block), *shape)


def _along_inner(
    block: Block, name: str, axes: Shape, shape: Shape, options: Options, empty: NDArray | None
) -> Block:
    items = len(block.values)
    values, lengths = reductions.merge_axes_into_rows(block.values, np.ones(items, np.int64), axes)
    out = reductions.reduce_rows(name, values, lengths, options, empty)
    return block.with_values(out.reshape(items, *shape))


def _summarise(block: Block, name: str, options: Options) -> NDArray:
    return streams.boxed(reductions.summarise(name, block.values, options))


def _combine(summaries: NDArray, name: str, options: Options, empty: NDArray | None) -> NDArray:
    result = reductions.combine(name, list(summaries), options)
    if result is not None:
        return result
    if empty is None:
        raise _no_values(name, "the list")
    return empty


def _over_everything(rows: Rows, name: str, options: Options, empty: NDArray | None) -> da.Array:
    summaries = streams.apply(f"{name}-block", _summarise, rows.data, name=name, options=options)
    return da.blockwise(
        _combine, (), summaries, (0,), name, None, options, None, empty, None,
        token=name, concatenate=True, meta=np.empty((), options.dtype),
    )  # fmt: skip


def _axes(axis: Any, rank: int) -> Shape:
    given = [operator.index(one) for one in (axis if isinstance(axis, tuple) else (axis,))]
    if outside := [one for one in given if not -rank <= one < rank]:
        raise np.exceptions.AxisError(outside[0], rank)
    axes = tuple(sorted({one % rank for one in given}))
    if len(axes) != len(given) or not axes:
        raise ValueError(f"axis={axis} must name each axis once")
    if axes[0] == 0 and len(axes) < rank:
        raise ValueError(
            "rows of different lengths cannot be reduced along axis 0; use axis=1 for one "
            "result a row, axis=None for one in all, or rows.values.sum(axis=0) and its kin"
        )
    return axes


def reduce(
    rows: Rows,
    name: str,
    axis: Any,
    keepdims: bool,
    dtype: Any = None,
    ddof: float = 0,
    empty: Any = None,
) -> Rows | da.Array:
    if rows.dtype.kind not in "biufc" and not is_float(rows.dtype):
        raise TypeError(f"{name} needs numbers or bools, not {rows.dtype}")
    reduction, rank = REDUCTIONS[name], 2 + len(rows.inner)
    cast = {} if dtype is None else {"dtype": np.dtype(dtype)}
    options = Options(np.asarray(reduction.numpy(np.ones(1, rows.dtype), **cast)).dtype, ddof)
    fill = empty_result(empty if reduction.identity is None else reduction.identity, options.dtype)
    axes = tuple(range(rank)) if axis is None else _axes(axis, rank)
    if axes[0] == 0:
        result = _over_everything(rows, name, options, fill)
        return result.reshape((1,) * rank) if keepdims else result
    shape = tuple(
        1 if axis in axes else size
        for axis, size in enumerate(rows.inner, 2)
        if keepdims or axis not in axes
    )
    inner_axes = tuple(axis - 1 for axis in axes if axis > 1)
    common = {"name": name, "axes": inner_axes, "options": options, "empty": fill}
    if axes[0] == 1:
        shape = (1, *shape) if keepdims else shape
        results = streams.apply(f"row-{name}", _along_rows, rows.data, shape=shape, **common)
        return as_array(results, rows.row_counts, shape, options.dtype)
    if fill is None and not math.prod(rows.inner[axis - 1] for axis in inner_axes):
        raise _no_values(name, "an axis of size 0")
    data = streams.apply(name, _along_inner, rows.data, shape=shape, **common)
    return rows.with_data(data, dtype=options.dtype, inner=shape)
