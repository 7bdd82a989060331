"""The public face of a list: each method checks its arguments and makes one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from daskops import settings
from daskops.kernels import within_rows
from daskops.kernels.arrays import DType, NDArray, PartialShape
from daskops.ragged import display, indexing, iterate, parts, sizing, user_functions, within
from daskops.ragged.elementwise import map_values
from daskops.ragged.reduce import reduce
from daskops.ragged.rows import Rows
from daskops.ragged.shapes import as_dtype

Axis = int | tuple[int, ...] | None


def _one_output(*operands: Any, ufunc: Callable[..., Any], output: int) -> Any:
    return ufunc(*operands)[output]


def _cast(values: NDArray, dtype: DType) -> NDArray:
    return values.astype(dtype, copy=False)


class TensorList(NDArrayOperatorsMixin):
    """An immutable, lazy list of arrays that differ only in the size of axis 0.

    Make one with `tensor_list` or a reader. Operators and NumPy's ufuncs broadcast as if the
    shape were ``(rows, var, *inner)``.

    Reductions take ``axis=None`` for all values, ``axis=1`` for a dask array of one result a
    row, or an inner axis for a `TensorList`. On a row with no values, `sum` is 0, `any` False
    and `all` True; the others give ``empty=``, or else NaN for floats and an error for integers.

    Examples
    --------
    >>> rows = do.tensor_list([[1.0, 3.0], [], [5.0]])
    >>> (rows - rows.mean(axis=1, keepdims=True)).to_list()
    [array([-1.,  1.]), array([], dtype=float64), array([0.])]
    >>> rows[rows.lengths > 0].max(axis=1).compute()
    array([3., 5.])
    """

    def __init__(self, rows: Rows) -> None:
        if not isinstance(rows, Rows):
            raise TypeError("make a TensorList with daskops.tensor_list() or a reader")
        self._rows = rows

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._rows.dtype

    @property
    def element_shape(self) -> PartialShape | None:
        """A row's shape, such as ``(None, 3)``; None for a list built empty or all null."""
        return self._rows.element_shape if self._rows.has_shape else None

    @property
    def values(self) -> da.Array:
        """The rows, joined along axis 0."""
        return parts.values(self._rows)

    @property
    def lengths(self) -> da.Array:
        """Each row's size along axis 0, as int64."""
        return parts.lengths(self._rows)

    @property
    def is_null(self) -> da.Array:
        """Whether each row is null."""
        return parts.is_null(self._rows)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the kept columns."""
        return tuple(self._rows.columns)

    def column(self, name: str, *, fill_value: Any = None) -> da.Array:
        """A kept column. A null is `fill_value`; else NaN, NaT or None, or an error in integers."""
        return parts.column(self._rows, name, fill_value)

    def with_values(self, array: Any) -> "TensorList":
        """The same rows holding other values, as many along axis 0."""
        return TensorList(parts.with_values(self._rows, array))

    def with_columns(self, /, **arrays: Any) -> "TensorList":
        """Add or replace kept columns, each an array with one entry a row."""
        return TensorList(parts.with_columns(self._rows, arrays))

    def astype(self, dtype: Any) -> "TensorList":
        """Cast the values, as NumPy's ``astype`` does."""
        return TensorList(map_values("astype", partial(_cast, dtype=as_dtype(dtype)), self._rows))

    def rechunk(self, blocksize: int | str = "auto") -> "TensorList":
        """Cut into blocks of about `blocksize`. To split a block, its lengths are computed now."""
        return TensorList(sizing.rechunk(self._rows, settings.blocksize(blocksize)))

    def persist(self) -> "TensorList":
        """Compute the blocks and keep them in memory, the cluster's if there is one."""
        return TensorList(sizing.persist(self._rows))

    def compute_chunk_sizes(self) -> "TensorList":
        """A list with its sizes known. Unlike Dask's method, it leaves this one as it is."""
        return TensorList(sizing.compute_chunk_sizes(self._rows))

    def to_list(self) -> list[NDArray | None]:
        """Compute every row as a NumPy array, and a null row as None."""
        return parts.to_list(self._rows)

    def sort(self) -> "TensorList":
        """Sort each row along its first axis, NaN last."""
        return TensorList(within.rearrange(self._rows, within_rows.sort, self.dtype))

    def argsort(self) -> "TensorList":
        """The positions that would sort each row; equal values keep their order."""
        return TensorList(within.rearrange(self._rows, within_rows.argsort, np.int64))

    def take_along_axis(self, indices: Any, empty: Any = None) -> Any:
        """Index each row: an integer `TensorList` gives a list, and one index a row an array.

        One index into an empty row gives `empty`, or else NaN for floats and an error for integers.
        """
        if isinstance(indices, TensorList):
            return TensorList(within.take_many(self._rows, indices._rows, empty))
        return within.take_one(self._rows, indices, empty)

    def map_rows(
        self, f: Callable[[NDArray], Any], *, dtype: Any = None, element_shape: Any = None
    ) -> "TensorList":
        """``f(row)`` for each row. Results must fit the options, by default this list's."""
        return TensorList(
            user_functions.apply(self._rows, user_functions.each_row, f, dtype, element_shape)
        )

    def map_blocks(
        self, f: Callable[[NDArray, NDArray], Any], *, dtype: Any = None, element_shape: Any = None
    ) -> "TensorList":
        """Like `map_rows`, but ``f(values, lengths)`` returns a new pair for many rows."""
        return TensorList(
            user_functions.apply(self._rows, user_functions.whole_block, f, dtype, element_shape)
        )

    def _reduce(self, name: str, axis: Axis, keepdims: bool, out: None, **options: Any) -> Any:
        if out is not None:  # np.sum(rows) and its kin pass out=None
            raise TypeError("a TensorList is lazy, so out= is not supported")
        return _wrapped(reduce(self._rows, name, axis, keepdims, **options))

    def sum(
        self, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, out: None = None
    ) -> Any:
        """The sum, accumulated in 64 bits."""
        return self._reduce("sum", axis, keepdims, out, dtype=dtype)

    def mean(
        self,
        axis: Axis = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        empty: Any = None,
        out: None = None,
    ) -> Any:
        """The mean, accumulated in 64 bits."""
        return self._reduce("mean", axis, keepdims, out, dtype=dtype, empty=empty)

    def var(
        self,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        empty: Any = None,
        out: None = None,
    ) -> Any:
        """The variance, in two passes."""
        return self._reduce("var", axis, keepdims, out, dtype=dtype, ddof=ddof, empty=empty)

    def std(
        self,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        empty: Any = None,
        out: None = None,
    ) -> Any:
        """The standard deviation, in two passes."""
        return self._reduce("std", axis, keepdims, out, dtype=dtype, ddof=ddof, empty=empty)

    def min(
        self, axis: Axis = None, *, keepdims: bool = False, empty: Any = None, out: None = None
    ) -> Any:
        """The smallest value, or NaN if there is one."""
        return self._reduce("min", axis, keepdims, out, empty=empty)

    def max(
        self, axis: Axis = None, *, keepdims: bool = False, empty: Any = None, out: None = None
    ) -> Any:
        """The largest value, or NaN if there is one."""
        return self._reduce("max", axis, keepdims, out, empty=empty)

    def argmin(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        empty: Any = None,
        out: None = None,
    ) -> Any:
        """The position of the first `min`; with ``axis=None``, in the flattened `values`."""
        return self._reduce("argmin", axis, keepdims, out, empty=empty)

    def argmax(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        empty: Any = None,
        out: None = None,
    ) -> Any:
        """The position of the first `max`; with ``axis=None``, in the flattened `values`."""
        return self._reduce("argmax", axis, keepdims, out, empty=empty)

    def any(self, axis: Axis = None, *, keepdims: bool = False, out: None = None) -> Any:
        """Whether any value is true."""
        return self._reduce("any", axis, keepdims, out)

    def all(self, axis: Axis = None, *, keepdims: bool = False, out: None = None) -> Any:
        """Whether every value is true."""
        return self._reduce("all", axis, keepdims, out)

    def __getitem__(self, key: Any) -> Any:
        return _wrapped(indexing.getitem(self._rows, unwrapped(key)))

    def __len__(self) -> int:
        return sum(self._rows.known_row_counts("len()"))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or options.keys() & {"out", "where"}:
            raise TypeError(
                f"a TensorList takes element-wise ufuncs called without out= or where=, and this "
                f"use of {ufunc.__name__} is not one; try the list's own methods, or map_blocks"
            )
        operands, function = [unwrapped(operand) for operand in inputs], partial(ufunc, **options)
        if ufunc.nout == 1:
            return TensorList(map_values(ufunc.__name__, function, *operands))
        outputs = [partial(_one_output, ufunc=function, output=i) for i in range(ufunc.nout)]
        return tuple(TensorList(map_values(ufunc.__name__, one, *operands)) for one in outputs)

    def _not_in_place(self, other: Any) -> Any:
        return NotImplemented  # so that Python evaluates ``rows += 1`` as ``rows = rows + 1``

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _not_in_place
    __ipow__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _not_in_place

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return iterate.arrow_reader(self._rows).__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "a TensorList is ragged and lazy; use rows.to_list() or daskops.pad(rows), or "
            "apply NumPy's functions as in rows.with_values(np.clip(rows.values, 0, 1))"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError("a TensorList has no truth value; use rows.any(), rows.all() or len(rows)")

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a TensorList is lazy; iterate over rows.to_list() or daskops.batches(rows, size)"
        )

    def __repr__(self) -> str:
        return display.as_text(self._rows)

    def _repr_html_(self) -> str:
        return display.as_html(self._rows)


def _wrapped(result: Rows | da.Array) -> Any:
    return TensorList(result) if isinstance(result, Rows) else result


def unwrapped(value: Any) -> Any:
    """The state of a `TensorList`; anything else as it is."""
    return value._rows if isinstance(value, TensorList) else value


def rows_of(value: Any, function: str) -> Rows:
    if not isinstance(value, TensorList):
        raise TypeError(
            f"{function} takes a TensorList, not {type(value).__name__}; "
            "make one with tensor_list(), tensor_list_split() or a reader"
        )
    return value._rows
