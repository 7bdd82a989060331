"""NumPy's functions that work along one axis and keep it: the ragged axis, or an inner one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskops.api.arguments import at_least, positive_length
from daskops.api.collection_base import unwrapped
from daskops.api.list_functions import concatenate
from daskops.api.numpy_elementwise import join_inner, on_values
from daskops.api.numpy_protocol import implements
from daskops.api.tensor_list import TensorList, rows_of
from daskops.compute import (
    channels,
    list_convolution,
    row_concatenation,
    scans_and_transforms,
    selections_and_sorts,
)
from daskops.compute.list_calls import apply_to_list
from daskops.compute.list_reductions import Axis, normalised_axes
from daskops.compute.operation import Call, needs_one_level


def _along(
    function: Callable[..., Any], a: TensorList, axis: Axis, call: Call, **options: Any
) -> Any:
    """`call` along the last ragged axis, or NumPy's own function along an inner one."""
    name = f"np.{function.__name__}"
    rows = rows_of(a, name)
    rank = rows.list_type.ragged_rank
    if axis is None:
        raise TypeError(
            f"{name} with axis=None would run across rows; pass axis={rank} to work within each, "
            "or use rows.values"
        )
    (axis,) = normalised_axes(axis, rows.list_type.ndim)
    if axis > rank:
        return on_values(function, a, axis=axis - rank, **options)
    if axis == 0:
        raise ValueError(f"rows differ in length, so {name} cannot run along axis 0; pass axis=1")
    if axis < rank:
        raise needs_one_level(f"{name} along axis {axis}")
    return TensorList(apply_to_list(replace(call, label=function.__name__), rows))


def _accumulate(
    function: Callable[..., Any],
    ufunc: np.ufunc,
    a: TensorList,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
) -> TensorList:
    result = function(np.ones(1, a.dtype), dtype=dtype).dtype
    call = Call(scans_and_transforms.ACCUMULATE, {"ufunc": ufunc, "dtype": result})
    return _along(function, a, axis, call, dtype=dtype)


implements(np.cumsum)(partial(_accumulate, np.cumsum, np.add))
implements(np.cumprod)(partial(_accumulate, np.cumprod, np.multiply))


@implements(np.diff)
def _diff(
    a: TensorList, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    if not at_least(n, 0, "n"):
        return a
    list_type = rows_of(a, "np.diff").list_type
    if prepend is not None or append is not None:
        (axis,) = normalised_axes(axis, list_type.ndim)
        parts = [_as_edge(part, a, axis) for part in (prepend, a, append) if part is not None]
        a = _concatenate(parts, axis)
    return _along(np.diff, a, axis, Call(scans_and_transforms.DIFFERENCES, {"n": n}), n=n)


def _as_edge(value: Any, a: TensorList, axis: int) -> Any:
    """What a scalar means as ``prepend`` or ``append``: one entry along the axis."""
    if isinstance(value, TensorList) or np.ndim(value):
        return value
    if axis <= a.ragged_rank:
        return np.full((1, 1, *unwrapped(a).list_type.inner), value)
    return np.full_like(a[(*[slice(None)] * axis, slice(1))], value, np.asarray(value).dtype)


@implements(np.unwrap)
def _unwrap(
    p: TensorList, discont: Any = None, axis: int = -1, *, period: float = 2 * np.pi
) -> Any:
    options = {"discont": discont, "period": period}
    return _along(np.unwrap, p, axis, Call(scans_and_transforms.UNWRAP, options), **options)


@implements(np.sort)
def _sort(
    a: TensorList, axis: Axis = -1, kind: str | None = None, *, stable: object = None
) -> TensorList:
    return _along(
        np.sort, a, axis, Call(selections_and_sorts.SORT, {"descending": False}), stable=True
    )


@implements(np.argsort)
def _argsort(
    a: TensorList, axis: Axis = -1, kind: str | None = None, *, stable: object = None
) -> TensorList:
    return _along(
        np.argsort, a, axis, Call(selections_and_sorts.ARGSORT, {"descending": False}), stable=True
    )


@implements(np.flip)
def _flip(m: TensorList, axis: Axis = None) -> TensorList:
    ndim = rows_of(m, "np.flip").list_type.ndim
    axes = range(ndim) if axis is None else normalised_axes(axis, ndim)
    return m[
        tuple(slice(None, None, -1) if number in axes else slice(None) for number in range(ndim))
    ]


def _transform(
    function: Callable[..., Any],
    a: TensorList,
    n: int | None = None,
    axis: int = -1,
    norm: Any = None,
) -> TensorList:
    n = None if n is None else positive_length(n, "n")
    operation = replace(scans_and_transforms.TRANSFORM, expands=n is not None)
    call = Call(operation, {"function": function, "n": n, "norm": norm})
    return _along(function, a, axis, call, n=n, norm=norm)


for _function in np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft:
    implements(_function)(partial(_transform, _function))


def _shift(function: Callable[..., Any], x: TensorList, axes: Any = None) -> TensorList:
    """By default along all the axes of a row, and not that of the rows."""
    call = Call(scans_and_transforms.SHIFT, {"is_inverse": function is np.fft.ifftshift})
    rows = rows_of(x, f"np.{function.__name__}").list_type
    for each in range(1, rows.ndim) if axes is None else np.ravel(axes).tolist():
        inner = normalised_axes(each, rows.ndim)[0] - rows.ragged_rank
        x = on_values(function, x, axes=inner) if inner > 0 else _along(function, x, each, call)
    return x


implements(np.fft.fftshift)(partial(_shift, np.fft.fftshift))
implements(np.fft.ifftshift)(partial(_shift, np.fft.ifftshift))


@implements(np.swapaxes)
def _swapaxes(a: TensorList, axis1: int, axis2: int) -> TensorList:
    rows = rows_of(a, "np.swapaxes")
    rank, ndim = rows.list_type.ragged_rank, rows.list_type.ndim
    first, second = sorted(normalised_axes(axis, ndim)[0] for axis in (axis1, axis2))
    if first == second:
        return a
    if first > rank:
        return on_values(np.swapaxes, a, axis1=first - rank, axis2=second - rank)
    if (first, second) != (1, 2):
        raise ValueError(
            f"np.swapaxes can swap a list's axes 1 and 2, or inner axes, not {first} and {second}"
        )
    return TensorList(channels.swap_first_axes(rows))


def _slide(a: Any, v: Any, mode: str, correlates: bool) -> TensorList:
    rows_come_first = isinstance(a, TensorList)
    rows, kernel = (a, v) if rows_come_first else (v, a)
    name = "np.correlate" if correlates else "np.convolve"
    if isinstance(kernel, TensorList):
        raise TypeError(f"{name} takes a list and one kernel for all rows; see daskops.map_rows")
    frame = rows_of(rows, name)
    return TensorList(list_convolution.convolve(frame, kernel, mode, correlates, rows_come_first))


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> TensorList:
    return _slide(a, v, mode, correlates=False)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> TensorList:
    return _slide(a, v, mode, correlates=True)


@implements(np.concatenate)
def _concatenate(
    arrays: Sequence[Any], axis: Axis = 0, *, dtype: DTypeLike | None = None
) -> TensorList:
    lists = [array for array in arrays if isinstance(array, TensorList)]
    if axis is None:
        raise TypeError("np.concatenate with axis=None would flatten the rows; use rows.values")
    (axis,) = normalised_axes(axis, unwrapped(lists[0]).list_type.ndim)
    if axis > lists[0].ragged_rank:
        return join_inner(np.concatenate, arrays, axis, dtype)
    if axis == 0:
        dtype = np.result_type(*lists) if dtype is None else dtype
        cast = [rows.astype(dtype) if rows.dtype != dtype else rows for rows in lists]
        return concatenate(cast if len(lists) == len(arrays) else arrays)
    joined = TensorList(row_concatenation.join_lists([unwrapped(array) for array in arrays]))
    return joined if dtype is None else joined.astype(dtype)
