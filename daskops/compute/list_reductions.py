"""Graphs for the table of reductions: along rows, along inner axes, or over everything."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from daskops.columns import tree
from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.columns.tree import Column
from daskops.columns.types import ListType, NumpyType
from daskops.compute.list_calls import apply
from daskops.compute.list_components import flat_values, relevelled
from daskops.compute.operation import Call, Lengths, Operation
from daskops.graph import streams
from daskops.graph.entries import Entries
from daskops.graph.folds import gathered
from daskops.graph.streams import boxed
from daskops.kernels import reductions
from daskops.kernels.ndarrays import DType, NDArray, Shape, is_float
from daskops.kernels.ragged import Level, Ragged
from daskops.kernels.reductions import REDUCTIONS, Options
from daskops.kernels.row_batches import Scratch
from daskops.plan.frame import Frame

Axis = int | tuple[int, ...] | None


def empty_result(empty: object, dtype: DType) -> NDArray | None:
    """What a row with no values gives; None if that is an error."""
    if empty is None and not (is_float(dtype) or dtype.kind == "c"):
        return None
    return exact_scalar(np.nan if empty is None else empty, dtype, "empty")


def _no_values(name: str, what: str) -> ValueError:
    is_numpys = name.startswith("nan") or name in ("median", "quantile")
    advice = "; cast to floats for NaN" if is_numpys else "; pass empty= to say what that gives"
    takes_advice = what != "the array" and not name.startswith("nanarg")
    return ValueError(f"{what} has no values to take the {name} of{advice * takes_advice}")


def _along_rows(
    block: Ragged, name: str, axes: Shape, shape: Shape, options: Options, empty: NDArray | None
) -> NDArray:
    values, lengths = reductions.merge_axes_into_rows(block.values, block.lengths, axes)
    if empty is None and not lengths.all():
        raise _no_values(name, block.name_row(int(lengths.argmin())))
    return reductions.reduce_rows(name, values, lengths, options, empty).reshape(len(block), *shape)


def _along_inner(
    block: Ragged, name: str, axes: Shape, shape: Shape, options: Options, empty: NDArray | None
) -> Ragged:
    singly = Ragged(block.values, np.ones(len(block.values), np.int64))
    return block.with_values(_along_rows(singly, name, axes, shape, options, empty))


def _define_along_rows(
    row: NDArray, name: str, axes: Shape, shape: Shape, options: Options, empty: NDArray | None
) -> NDArray:
    if not row.size and empty is not None:
        return np.full(shape, empty)
    return REDUCTIONS[name].define(row, (0, *axes), options).reshape(shape)


def _define_along_inner(row: NDArray, shape: Shape, **common: Any) -> NDArray:
    steps = [_define_along_rows(step[None], shape=shape, **common) for step in row]
    return np.array(steps, common["options"].dtype).reshape(len(row), *shape)


def _result(_: NumpyType, shape: Shape, options: Options, **__: object) -> NumpyType:
    return NumpyType(options.dtype, shape)


ALONG_ROWS = Operation(
    name="reduce-rows",
    kernel=_along_rows,
    definition=_define_along_rows,
    lengths=Lengths.REMOVED,
    result=_result,
    takes_nested=True,
)
ALONG_INNER = replace(
    ALONG_ROWS,
    name="reduce-inner",
    kernel=_along_inner,
    definition=_define_along_inner,
    lengths=Lengths.SAME,
    scratch=Scratch(per_value=24),
)
# Variances keep means, counts and squares in double precision.
SPREAD_ALONG_INNER = replace(ALONG_INNER, scratch=Scratch(per_value=56))


def _summarise(block: NDArray, name: str, options: Options, axes: Shape, inner: Shape) -> NDArray:
    """`axes` are reduced along with axis 0, which leaves the shape `inner`."""
    values = (
        reductions.merge_axes_into_rows(block, np.zeros(0, np.int64), axes)[0]
        if inner
        else block.reshape(-1)
    )
    lanes = [values]
    if name.startswith("nan"):  # each lane loses other values
        lanes = list(values.reshape(len(values), math.prod(inner)).T)
    return boxed([reductions.summarise(name, lane, options) for lane in lanes])


def _combine(
    summaries: NDArray, name: str, options: Options, empty: NDArray | None, shape: Shape, what: str
) -> Any:
    lanes = [reductions.combine(name, lane, options) for lane in zip(*summaries)]
    if all(lane is None for lane in lanes):
        if empty is None:
            raise _no_values(name, what)
        return np.full(shape, empty)[()]
    return np.array([empty if lane is None else lane for lane in lanes]).reshape(shape)[()]


def over_blocks(
    entries: Entries,
    name: str,
    axes: Shape,
    keepdims: bool,
    options: Options,
    empty: NDArray | None,
    what: str,
) -> Entries:
    """A reduction along axis 0 and any others: a summary of each block, and then of those."""
    sizes = list(enumerate((1, *entries.inner)))
    inner = tuple(size for axis, size in sizes if axis not in axes)
    shape = tuple(1 if axis in axes else size for axis, size in sizes) if keepdims else inner
    common: dict[str, Any] = {"name": name, "options": options}
    token = repr((name, options, axes))
    summaries = streams.apply(
        name, _summarise, entries.stream, token=token, axes=axes[1:], inner=inner, **common
    )
    common |= {"empty": empty, "shape": shape, "what": what}
    result = streams.apply(name, _combine, gathered(summaries), token=repr(common), **common)
    return Entries.whole(result, options.dtype, shape)


def with_axes(scalar: Entries, ndim: int) -> Entries:
    shape = (1,) * ndim
    stream = streams.apply(scalar.stream.label, np.array, scalar.stream, ndmin=ndim)
    return Entries.whole(stream, scalar.dtype, shape)


def normalised_axes(axis: int | Shape, ndim: int) -> Shape:
    numbers = [operator.index(one) for one in (axis if isinstance(axis, tuple) else (axis,))]
    if outside := [one for one in numbers if not -ndim <= one < ndim]:
        raise np.exceptions.AxisError(outside[0], ndim)
    axes = tuple(sorted({one % ndim for one in numbers}))
    if len(axes) != len(numbers) or not axes:
        raise ValueError(f"axis={axis} must name each axis once")
    return axes


def _merge_levels(lists: Column, depth: int) -> Column:
    levels, items = tree.levels_of(lists)
    last = Level(tree.flat_lengths(levels[depth:]), levels[depth].is_null)
    return tree.nested([*levels[:depth], last], items, lists.origin)


def with_levels_merged(rows: Frame, ragged_axes: Shape) -> Frame:
    """The list with these ragged axes as one, which must be the last."""
    rank = rows.list_type.ragged_rank
    first = ragged_axes[0]
    if ragged_axes != tuple(range(first, rank + 1)):
        raise TypeError(
            f"a list that is ragged at {rank} levels is reduced along its last ragged axis, "
            f"axis={rank}, and not along axis {first} alone; rows.values has a level fewer. "
            "If the inner lists are equally long, as embeddings are, read them with "
            'column_options={name: {"ragged_rank": 1}}. If they are channels, '
            "np.swapaxes(rows, 1, 2) puts them last"
        )
    if first == rank:
        return rows
    merge = partial(_merge_levels, depth=first - 1)
    return rows.with_lists(relevelled(rows, "merge-levels", merge, [*range(first - 1), -1]))


class SplitAxes(NamedTuple):
    """The axes of a reduction that keeps the rows."""

    ragged: Shape
    inner: Shape
    """As axes of the values, so the first is 1."""
    shape: Shape
    """Of one entry of the result."""


def split_axes(list_type: ListType, axes: Shape, keepdims: bool) -> SplitAxes:
    if axes[0] == 0:
        raise ValueError(
            "rows of different lengths cannot be reduced along axis 0; use axis=1 for one result "
            "a row, or axis=None for one in all"
        )
    rank = list_type.ragged_rank
    ragged = tuple(axis for axis in axes if axis <= rank)
    shape = tuple(
        1 if axis in axes else size
        for axis, size in enumerate(list_type.inner, 1 + rank)
        if keepdims or axis not in axes
    )
    inner = tuple(axis - rank for axis in axes if axis > rank)
    return SplitAxes(ragged, inner, (1,) * len(ragged) + shape if keepdims else shape)


def require_numbers(name: str, *dtypes: DType) -> None:
    for dtype in dtypes:
        if dtype.kind not in "biufc" and not is_float(dtype):
            raise TypeError(f"{name} needs numbers or bools, not {dtype}")


def reduce(
    rows: Frame,
    name: str,
    axis: Axis,
    keepdims: bool,
    dtype: DTypeLike | None = None,
    empty: object = None,
    **parameters: Any,
) -> Frame | Entries:
    list_type = rows.list_type
    require_numbers(name, list_type.dtype)
    reduction = REDUCTIONS[name]
    rank = list_type.ragged_rank
    options = reduction.options_for(list_type.dtype, dtype, **parameters)
    fill = empty_result(empty if reduction.identity is None else reduction.identity, options.dtype)
    axes = tuple(range(list_type.ndim)) if axis is None else normalised_axes(axis, list_type.ndim)
    if len(axes) == list_type.ndim:
        if reduction.combine is None:
            raise TypeError(
                f"the {name} of all values needs them all at once; pass axis={rank} for that of "
                "each row, or see dask.array.percentile for an estimate from rows.flat_values"
            )
        values = flat_values(rows)
        result = over_blocks(
            values, name, tuple(range(values.ndim)), False, options, fill, "the list"
        )
        return with_axes(result, list_type.ndim) if keepdims else result
    ragged_axes, inner_axes, shape = split_axes(list_type, axes, keepdims)
    common = {"name": name, "axes": inner_axes, "options": options, "empty": fill}
    if ragged_axes:
        call = Call(ALONG_ROWS, {"shape": shape, **common}, f"row-{name}")
        return apply(call, with_levels_merged(rows, ragged_axes))
    if fill is None and not math.prod(list_type.inner[axis - 1] for axis in inner_axes):
        raise _no_values(name, "an axis of size 0")
    operation = SPREAD_ALONG_INNER if name.endswith(("var", "std")) else ALONG_INNER
    return apply(Call(operation, {"shape": shape, **common}, name), rows)
