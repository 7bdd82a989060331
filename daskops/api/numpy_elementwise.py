"""NumPy's functions that treat each step along the ragged axis alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskops.api.collection_base import unwrapped, wrapped
from daskops.api.numpy_protocol import implements
from daskops.api.tensor_list import TensorList
from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.compute.list_elementwise import map_values
from daskops.compute.list_interpolation import interp
from daskops.compute.list_lookups import shared
from daskops.kernels.ndarrays import NDArray, owned
from daskops.plan.inputs import as_dense


def _owning(*arguments: Any, function: Callable[..., NDArray], **options: Any) -> NDArray:
    return owned(function(*arguments, **options))


def on_values(function: Callable[..., Any], *operands: Any, **options: Any) -> TensorList:
    kernel = partial(_owning, function=function, **options)
    return TensorList(map_values(function.__name__.strip("_"), kernel, *map(unwrapped, operands)))


for _part in np.real, np.imag:
    implements(_part)(lambda val, function=_part: on_values(function, val))
for _function in np.fix, np.isposinf, np.isneginf:
    implements(_function)(lambda x, function=_function: on_values(function, x))


@implements(np.where)
def _where(condition: Any, x: Any, y: Any) -> TensorList:
    return on_values(np.where, condition, x, y)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip takes a_min and a_max, or min and max, and not both")
    return on_values(np.clip, a, min if a_min is None else a_min, max if a_max is None else a_max)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> TensorList:
    return on_values(np.round, a, decimals=decimals)


@implements(np.isin)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> TensorList:
    if isinstance(test_elements, TensorList):
        raise TypeError("np.isin looks for an array's entries, not a list's; use rows.isin(other)")
    # A block holds many rows, so its values are not unique even if each row's are.
    wanted = shared(as_dense(test_elements).flatten())
    return on_values(np.isin, element, wanted, invert=invert, kind=kind)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return on_values(np.isclose, a, b, rtol, atol, equal_nan=equal_nan)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: object = None, neginf: object = None
) -> TensorList:
    if not copy:
        raise TypeError("a TensorList is immutable, so np.nan_to_num cannot take copy=False")
    return on_values(np.nan_to_num, x, nan=nan, posinf=posinf, neginf=neginf)


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> TensorList:
    return on_values(np.angle, z, deg=deg)


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    return wrapped(interp(unwrapped(x), unwrapped(xp), unwrapped(fp), left, right, period))


@implements(np.zeros_like)
def _zeros_like(a: Any, dtype: DTypeLike | None = None) -> TensorList:
    return on_values(np.zeros_like, a, dtype=dtype)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: DTypeLike | None = None) -> TensorList:
    return on_values(np.ones_like, a, dtype=dtype)


@implements(np.full_like)
def _full_like(a: Any, fill_value: object, dtype: DTypeLike | None = None) -> TensorList:
    dtype = np.dtype(a.dtype if dtype is None else dtype)
    if np.isscalar(fill_value) and dtype.kind in "iu" and not np.isfinite(fill_value):
        exact_scalar(fill_value, dtype, "fill_value")  # NumPy would make up a number
    return on_values(np.full_like, a, fill_value, dtype=dtype)


def _join(*arrays: NDArray, join: Callable[..., NDArray], **options: Any) -> NDArray:
    return join(arrays, **options)


def join_inner(
    join: Callable[..., NDArray], lists: Sequence[Any], axis: int, dtype: DTypeLike | None
) -> Any:
    """``np.stack`` or ``np.concatenate`` along an axis that follows the ragged ones."""
    if not all(isinstance(rows, TensorList) for rows in lists):
        raise TypeError(
            f"along an inner axis, np.{join.__name__} takes lists only; np.full_like makes one"
        )
    if len({rows.ragged_rank for rows in lists}) > 1:
        raise ValueError(f"np.{join.__name__} needs lists that are ragged at equally many levels")
    return on_values(_join, *lists, join=join, axis=axis - lists[0].ragged_rank, dtype=dtype)


@implements(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0, *, dtype: DTypeLike | None = None) -> TensorList:
    first = unwrapped(next(array for array in arrays if isinstance(array, TensorList))).list_type
    axis = np.lib.array_utils.normalize_axis_index(axis, first.ndim + 1)
    if axis <= first.ragged_rank:
        raise ValueError(f"lists are stacked along a new inner axis, such as axis=-1, not {axis}")
    return join_inner(np.stack, arrays, axis, dtype)


@implements(np.matmul)
def _matmul(left: Any, right: Any) -> TensorList:
    def inner_axes(value: Any) -> int:
        return (
            len(unwrapped(value).list_type.inner)
            if isinstance(value, TensorList)
            else np.ndim(value)
        )

    is_list = isinstance(left, TensorList), isinstance(right, TensorList)
    axes = inner_axes(left), inner_axes(right)
    fits = {
        (True, False): axes[0] >= 1 and axes[1] in (1, 2),
        (False, True): axes[0] in (1, 2) and axes[1] >= 2,
        (True, True): min(axes) >= 2,
    }
    if not fits[is_list]:
        raise ValueError(
            "@ multiplies a list's inner axes by a vector or a matrix, as in points @ rotation, "
            "and cannot sum along the ragged axis; see daskops.map_rows"
        )
    operands = (
        side if flag else shared(as_dense(side)) for side, flag in zip((left, right), is_list)
    )
    return on_values(np.matmul, *operands)


def _of_dtypes(*arguments: Any, function: Callable[..., Any], **options: Any) -> Any:
    samples = (
        np.empty(0, argument.dtype) if isinstance(argument, TensorList) else argument
        for argument in arguments
    )
    return function(*samples, **options)


for _query in np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj:
    implements(_query)(partial(_of_dtypes, function=_query))
