"""NumPy's reductions, on lists."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from daskops.api.collection_base import unwrapped, wrapped
from daskops.api.numpy_elementwise import on_values
from daskops.api.numpy_protocol import implements
from daskops.api.tensor_list import TensorList, rows_of
from daskops.compute import averages
from daskops.compute.list_reductions import Axis, normalised_axes, reduce

for _name in "sum", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all":
    # NumPy's own code for these calls the list's method of the same name.
    implements(getattr(np, _name))(getattr(np, _name).__wrapped__)
implements(np.amin)(np.amin.__wrapped__)  # type: ignore[attr-defined]
implements(np.amax)(np.amax.__wrapped__)  # type: ignore[attr-defined]


def _reduce(name: str, a: TensorList, axis: Axis, keepdims: bool, **options: Any) -> Any:
    return wrapped(reduce(rows_of(a, f"np.{name}"), name, axis, keepdims, **options))


def _with_dtype(
    name: str,
    a: TensorList,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Any:
    return _reduce(name, a, axis, keepdims, dtype=dtype)


def _plain(name: str, a: TensorList, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _reduce(name, a, axis, keepdims)


for _name in "prod", "nanprod", "nansum", "nanmean":
    implements(getattr(np, _name))(partial(_with_dtype, _name))
for _name in "count_nonzero", "nanmin", "nanmax", "nanargmin", "nanargmax":
    implements(getattr(np, _name))(partial(_plain, _name))


def _spread_without_nan(
    name: str,
    a: TensorList,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    if correction is not None and ddof:
        raise ValueError(f"np.{name} takes ddof or correction, and not both")
    if a.dtype.kind in "biu":  # as in NumPy, whose two differ where ddof leaves no values
        name = name.removeprefix("nan")
    return _reduce(name, a, axis, keepdims, dtype=dtype, ddof=correction or ddof)


for _name in "nanvar", "nanstd":
    implements(getattr(np, _name))(partial(_spread_without_nan, _name))


@implements(np.average)
def _average(
    a: TensorList,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    rows = rows_of(a, "np.average")
    if weights is not None:
        means, sums = averages.average(rows, unwrapped(weights), axis, keepdims)
        return (wrapped(means), wrapped(sums)) if returned else wrapped(means)
    mean = a.mean(axis, keepdims=keepdims)
    if not returned:
        return mean
    return mean, wrapped(averages.count_values(rows, axis, keepdims)).astype(mean.dtype)


# `overwrite_input` only permits what it says, so there is nothing to do for it.
def _median(
    name: str,
    a: TensorList,
    axis: Axis = None,
    *,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    return _reduce(name, a, axis, keepdims)


def _quantile(
    name: str,
    a: TensorList,
    q: Any,
    axis: Axis = None,
    *,
    overwrite_input: bool = False,
    method: Any = "linear",
    keepdims: bool = False,
) -> Any:
    if isinstance(q, TensorList):
        raise TypeError(f"np.{name} takes the same q for all rows; see daskops.map_rows")
    if name.endswith("percentile"):
        q = _as_shares(q)
    reduction = name.replace("percentile", "quantile")
    if not np.ndim(q):
        q = q[()] if isinstance(q, np.ndarray) else q
        return _reduce(reduction, a, axis, keepdims, q=q, method=method)
    shares = np.asarray(q)
    if a.dtype.kind == "f":  # in older NumPy, an array of them widens the result and one does not
        a = a.astype(np.quantile(np.ones(1, a.dtype), shares, method=method).dtype)
    results = [
        _quantile(reduction, a, share, axis, method=method, keepdims=keepdims) for share in shares
    ]
    if not results or isinstance(results[0], TensorList):
        raise TypeError(f"np.{name} puts an axis for q first, which a list cannot have; pass one q")
    return da.stack(results)


def _as_shares(percentages: Any) -> Any:
    """A Python number stays one, since it then leaves the result's dtype as it is."""
    is_plain = isinstance(percentages, int | float)
    shares = percentages / 100 if is_plain else np.true_divide(percentages, 100)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"percentiles must be in the range [0, 100], not {percentages!r}")
    return shares


for _name in "median", "nanmedian":
    implements(getattr(np, _name))(partial(_median, _name))
for _name in "quantile", "nanquantile", "percentile", "nanpercentile":
    implements(getattr(np, _name))(partial(_quantile, _name))


def _squared_magnitudes(values: Any) -> Any:
    wide = values.astype(np.result_type(values, float))
    return wide.real**2 + wide.imag**2 if wide.dtype.kind == "c" else wide**2


def _length_of_vectors(values: Any) -> Any:
    """NumPy is slow to reduce an axis of a few entries, and ``einsum`` is not."""
    return np.sqrt(np.einsum("...i,...i", values, values))


@implements(np.linalg.norm)
def _norm(
    x: TensorList, ord: float | str | None = None, axis: Any = None, keepdims: bool = False
) -> Any:
    list_type = rows_of(x, "np.linalg.norm").list_type
    axes = tuple(range(list_type.ndim)) if axis is None else normalised_axes(axis, list_type.ndim)
    if axes[0] > list_type.ragged_rank:
        if (
            axes == (list_type.ndim - 1,)
            and ord in (None, 2)
            and list_type.dtype.char in "fd"
            and not keepdims
        ):
            return on_values(_length_of_vectors, x)
        inner_axes = [
            one % list_type.ndim - list_type.ragged_rank for one in np.atleast_1d(axis).tolist()
        ]
        return on_values(np.linalg.norm, x, ord=ord, axis=tuple(inner_axes), keepdims=keepdims)
    dtype = np.linalg.norm(np.zeros(1, list_type.dtype)).dtype
    is_vector = axis is not None and len(axes) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        squares = on_values(_squared_magnitudes, x).sum(axis, keepdims=keepdims)
        return np.sqrt(squares).astype(dtype)
    if not is_vector or isinstance(ord, str):
        raise TypeError(
            f"along the ragged axis, np.linalg.norm takes a number as ord for one axis, and 'fro' "
            f"for two, not {ord!r}; see daskops.map_rows"
        )
    return _vector_norm(abs(x.astype(np.result_type(list_type.dtype, dtype))), ord, axis, keepdims)


def _vector_norm(magnitudes: TensorList, ord: float, axis: int, keepdims: bool) -> Any:
    if ord == np.inf:
        return magnitudes.max(axis, keepdims=keepdims, empty=0)
    if ord == -np.inf:
        return magnitudes.min(axis, keepdims=keepdims)
    if ord == 0:
        return (magnitudes != 0).sum(axis, keepdims=keepdims).astype(magnitudes.dtype)
    if ord == 1:
        return magnitudes.sum(axis, keepdims=keepdims)
    return (magnitudes ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))
