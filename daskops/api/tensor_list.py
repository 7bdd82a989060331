"""The public face of a list: each method checks its arguments and makes one call."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import dask.array as da
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from daskops.api.arguments import (
    ShapeLike,
    as_dtype,
    optional_dtype,
    partial_shape,
    promised_rows,
)
from daskops.api.collection_base import LazyFrame, unwrapped, wrapped
from daskops.api.column_arrays import column_array
from daskops.api.numpy_protocol import dispatch
from daskops.columns.dotted_paths import no_such_column
from daskops.compute import (
    list_components,
    row_sets,
    scans_and_transforms,
    selections_and_sorts,
    user_functions,
)
from daskops.compute.dense_rows import check_side
from daskops.compute.lengths import only_lengths
from daskops.compute.list_calls import apply
from daskops.compute.list_elementwise import cast, map_values
from daskops.compute.list_reductions import Axis, reduce
from daskops.compute.operation import Call
from daskops.compute.random_generators import Seed
from daskops.kernels.ndarrays import DType, NDArray, PartialShape
from daskops.plan import row_export
from daskops.plan.frame import Frame
from daskops.relational import duplicates, subscripts

if TYPE_CHECKING:
    import daskops


def _one_output(*operands: Any, ufunc: Callable[..., Any], output: int) -> Any:
    return ufunc(*operands)[output]


class TensorList(LazyFrame, NDArrayOperatorsMixin, holds="list"):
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

    _made_by = "daskops.tensor_list()"

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._frame.list_type.dtype

    @property
    def element_shape(self) -> PartialShape | None:
        """A row's shape, such as ``(None, 3)``; None for a list built empty or all null."""
        return self._frame.list_type.element_shape if self._frame.list_type.leaf.has_shape else None

    @property
    def ragged_rank(self) -> int:
        """How many levels of lists a row is."""
        return self._frame.list_type.ragged_rank

    @property
    def values(self) -> Any:
        """The rows, joined along axis 0: a dask array, or a list if they hold lists."""
        return wrapped(list_components.values(self._frame))

    @property
    def flat_values(self) -> da.Array:
        """The values under every ragged level."""
        return wrapped(list_components.flat_values(self._frame))

    @property
    def lengths(self) -> da.Array:
        """Each row's size along axis 0, as int64."""
        return wrapped(
            list_components.lengths_of(
                self._frame.numbers.blocks.structure, self._frame.partitioning
            )
        )

    @property
    def is_null(self) -> da.Array:
        """Whether each row is null."""
        return wrapped(list_components.is_null(self._frame))

    def count_values(self) -> int:
        """How many `flat_values` there are. Lengths are computed now, unless metadata tells.

        Examples
        --------
        >>> do.tensor_list([[1, 2], [], [3]]).count_values()
        3
        """
        return sum(self._frame.items().measure())

    def column(self, name: str, *, fill_value: object = None) -> da.Array:
        """A kept column as a dask array.

        Parameters
        ----------
        name
            The column.
        fill_value
            Stands for a null. Without it that is NaN, NaT or None, or an error in integers.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.with_columns(id=[7, 8]).column("id").compute()
        array([7, 8])
        """
        if name not in self._frame.kept:
            problem = no_such_column(name, self._frame.kept, "kept columns")
            raise ValueError(f"{problem}, and a reader's keep= adds more")
        return column_array(self._frame.partitioning, self._frame.kept[name], name, fill_value)

    def with_values(self, array: Any) -> "TensorList":
        """Rows of the same lengths that hold other values.

        Parameters
        ----------
        array
            Takes the place of `values`: an array with as many entries, or a list with as many rows.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.with_values(np.array([10, 20, 30])).to_list()
        [array([10, 20]), array([30])]
        """
        return TensorList(list_components.with_values(self._frame, unwrapped(array)))

    def with_flat_values(self, array: Any) -> "TensorList":
        """The same lists at every level, holding other `flat_values`.

        Parameters
        ----------
        array
            Takes the place of `flat_values`, and has as many entries.

        Examples
        --------
        >>> nested = do.tensor_list([[[1], [2, 3]]], ragged_rank=2)
        >>> nested.with_flat_values(nested.flat_values * 10).to_list()
        [[array([10]), array([20, 30])]]
        """
        return TensorList(list_components.with_flat_values(self._frame, array))

    def astype(self, dtype: DTypeLike | None) -> "TensorList":
        """Cast the values, as NumPy's ``astype`` does.

        Parameters
        ----------
        dtype
            The new dtype.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.astype(float).to_list()
        [array([3., 1.]), array([2.])]
        """
        return TensorList(map_values("astype", partial(cast, dtype=as_dtype(dtype)), self._frame))

    def to_table(self) -> "daskops.Table":
        """A table of this list and its kept columns.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.with_columns(id=[7, 8]).to_table().compute()["id"].to_pylist()
        [7, 8]
        """
        return wrapped(self._frame.as_table())

    def to_list(self) -> list[Any]:
        """Compute every row as a NumPy array, or as lists of them, and a null one as None.

        Examples
        --------
        >>> do.tensor_list([[3, 1], None, [2]]).to_list()
        [array([3, 1]), None, array([2])]
        """
        return row_export.to_list(self._frame)

    def compute(self) -> list[Any]:
        """The same as `to_list`.

        Examples
        --------
        >>> do.tensor_list([[3, 1], [2]]).compute()
        [array([3, 1]), array([2])]
        """
        return row_export.to_list(self._frame)

    def head(self, n: int = 5) -> list[Any]:
        """Compute the first rows as `to_list` does, from as few blocks as hold them.

        Parameters
        ----------
        n
            How many rows.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.head(1)
        [array([3, 1])]
        """
        return row_export.to_list(*self._start(n))

    def sort(self, *, descending: bool = False) -> "TensorList":
        """Sort each row along the ragged axis. It is stable, and NaN is last in either order.

        Parameters
        ----------
        descending
            Put the largest first.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.sort().to_list()
        [array([1, 3]), array([2])]
        """
        return wrapped(
            apply(Call(selections_and_sorts.SORT, {"descending": bool(descending)}), self._frame)
        )

    def argsort(self, *, descending: bool = False) -> "TensorList":
        """The positions that would `sort` each row.

        Parameters
        ----------
        descending
            Put the largest first.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.argsort().to_list()
        [array([1, 0]), array([0])]
        """
        return wrapped(
            apply(Call(selections_and_sorts.ARGSORT, {"descending": bool(descending)}), self._frame)
        )

    def unique(self) -> "TensorList":
        """Each row's distinct values, in ascending order, with NaN last and once.

        Examples
        --------
        >>> do.tensor_list([[3, 1, 3], [2]]).unique().to_list()
        [array([1, 3]), array([2])]
        """
        return TensorList(row_sets.on_sets(row_sets.UNIQUE, self._frame))

    def isin(self, other: "TensorList") -> "TensorList":
        """For each value, whether the same row of another list has it. NaN is never found.

        Parameters
        ----------
        other
            A list of as many rows, of any lengths. A null one has nothing. For one set of values
            for all rows, use ``np.isin``.

        Examples
        --------
        >>> do.tensor_list([[3, 1], [2]]).isin(do.tensor_list([[1, 2, 9], []])).to_list()
        [array([False,  True]), array([False])]
        """
        if not isinstance(other, TensorList):
            raise TypeError(
                "isin takes a TensorList; for one set of values, use np.isin(rows, values)"
            )
        return TensorList(row_sets.on_sets(row_sets.ISIN, self._frame, other._frame))

    def searchsorted(
        self, other: "TensorList", side: Literal["left", "right"] = "left"
    ) -> "TensorList":
        """Where each value of another list would go in the same row of this one, as int64.

        A row that is not sorted is a ValueError, and a null one counts as empty.

        Parameters
        ----------
        other
            A list of as many rows, of any lengths. The result has its lengths and its nulls.
        side
            Whether a value goes before those that equal it, or after.

        Examples
        --------
        >>> do.tensor_list([[10, 20, 30]]).searchsorted(do.tensor_list([[25, 10]])).to_list()
        [array([2, 0])]
        """
        lists = self._frame, rows_of(other, "searchsorted")
        return TensorList(row_sets.on_sets(row_sets.SEARCHSORTED, *lists, side=check_side(side)))

    def local_index(self) -> "TensorList":
        """Each value's position in its row, as int64. No value is read for it.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.local_index().to_list()
        [array([0, 1]), array([0])]
        """
        rows = self._frame.with_lists(only_lengths(self._frame.numbers))
        return wrapped(apply(Call(scans_and_transforms.LOCAL_INDEX), rows))

    def hash(self) -> da.Array:
        """A uint64 for each row, of its values, shape and null mark. No release will change it.

        Examples
        --------
        >>> a, b, c = do.tensor_list([[1, 2], [3], [1, 2]]).hash().compute().tolist()
        >>> a == c, a == b
        (True, False)
        """
        return wrapped(duplicates.hashes(self._frame))

    def take_along_axis(self, indices: Any, empty: object = None) -> Any:
        """Index each row. A list of positions gives a list, and one position a row a dask array.

        Parameters
        ----------
        indices
            A `TensorList` of positions in each row, or an array of one position a row.
        empty
            What one position in an empty row gives; by default NaN for floats, and an error for
            integers.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.take_along_axis(rows.argmin(axis=1)).compute()
        array([1, 2])
        """
        return wrapped(subscripts.take_along_axis(self._frame, unwrapped(indices), empty))

    def map_rows(
        self,
        f: Callable[[NDArray], Any],
        *,
        dtype: DTypeLike | None = None,
        element_shape: ShapeLike | None = None,
        seed: Seed = None,
    ) -> Any:
        """Call a function on each row.

        Parameters
        ----------
        f
            Takes a row as a NumPy array, and returns a new one.
        dtype
            A dtype that the results fit; by default this list's.
        element_shape
            A result's shape, with None for a size that varies; by default this list's. With ``()``,
            `f` returns a scalar and the result is a dask array.
        seed
            With it, `f` also gets ``rng=``, a NumPy generator for that row.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.map_rows(np.cumsum).to_list()
        [array([3, 4]), array([2])]
        """
        each = user_functions.EACH_ROW
        return wrapped(
            user_functions.map_function(
                each, f, [self._frame], *promised_rows(dtype, element_shape), seed
            )
        )

    def map_blocks(
        self,
        f: Callable[[NDArray, NDArray], Any],
        *,
        dtype: DTypeLike | None = None,
        element_shape: ShapeLike | None = None,
    ) -> "TensorList":
        """Call a function on many rows at once, which is faster than `map_rows`.

        Parameters
        ----------
        f
            Takes a block's values, joined along axis 0, and its rows' lengths. It returns a new
            pair for the same rows.
        dtype
            A dtype that the results fit; by default this list's.
        element_shape
            A result's shape, with None for a size that varies; by default this list's.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.map_blocks(lambda values, lengths: (np.repeat(values, 2), lengths * 2)).to_list()
        [array([3, 3, 1, 1]), array([2, 2])]
        """
        whole = user_functions.WHOLE_BLOCK
        return wrapped(
            user_functions.map_function(
                whole, f, [self._frame], optional_dtype(dtype), partial_shape(element_shape)
            )
        )

    def _reduce(self, name: str, axis: Axis, keepdims: bool, out: None, **options: Any) -> Any:
        if out is not None:  # np.sum(rows) and its kin pass out=None
            raise TypeError("a TensorList is lazy, so out= is not supported")
        return wrapped(reduce(self._frame, name, axis, keepdims, **options))

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        out: None = None,
    ) -> Any:
        """The sum, accumulated in 64 bits.

        Parameters
        ----------
        axis
            None for all values, an inner axis, or the last ragged axis, which for rows that are
            plain arrays is 1 and gives one result a row.
        dtype
            As in NumPy: the values are cast to it first, and the result has it.
        keepdims
            Keep the axis with size 1, so that the result broadcasts against the list.
        out
            Must be None. NumPy's functions pass it.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.sum(axis=1).compute()
        array([4, 2])
        """
        return self._reduce("sum", axis, keepdims, out, dtype=dtype)

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        empty: object = None,
        out: None = None,
    ) -> Any:
        """The mean, accumulated in 64 bits.

        Parameters
        ----------
        axis, dtype, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.mean(axis=1).compute()
        array([2., 2.])
        """
        return self._reduce("mean", axis, keepdims, out, dtype=dtype, empty=empty)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        empty: object = None,
        out: None = None,
    ) -> Any:
        """The variance, in two passes.

        Parameters
        ----------
        axis
            None for all values, an inner axis, or the last ragged axis, which for rows that are
            plain arrays is 1 and gives one result a row.
        dtype
            As in NumPy: the values are cast to it first, and the result has it.
        ddof
            The divisor is the number of values less this.
        keepdims
            Keep the axis with size 1, so that the result broadcasts against the list.
        empty
            The result for a row with no values; by default NaN if the result is a float, and
            otherwise an error.
        out
            Must be None. NumPy's functions pass it.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.var(axis=1).compute()
        array([1., 0.])
        """
        return self._reduce("var", axis, keepdims, out, dtype=dtype, ddof=ddof, empty=empty)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        empty: object = None,
        out: None = None,
    ) -> Any:
        """The standard deviation, in two passes.

        Parameters
        ----------
        axis, dtype, ddof, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.std(axis=1).compute()
        array([1., 0.])
        """
        return self._reduce("std", axis, keepdims, out, dtype=dtype, ddof=ddof, empty=empty)

    def min(
        self, axis: Axis = None, *, keepdims: bool = False, empty: object = None, out: None = None
    ) -> Any:
        """The smallest value, or NaN if there is one.

        Parameters
        ----------
        axis, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.min(axis=1).compute()
        array([1, 2])
        """
        return self._reduce("min", axis, keepdims, out, empty=empty)

    def max(
        self, axis: Axis = None, *, keepdims: bool = False, empty: object = None, out: None = None
    ) -> Any:
        """The largest value, or NaN if there is one.

        Parameters
        ----------
        axis, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.max(axis=1).compute()
        array([3, 2])
        """
        return self._reduce("max", axis, keepdims, out, empty=empty)

    def argmin(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        empty: object = None,
        out: None = None,
    ) -> Any:
        """The position of the first `min`; with ``axis=None``, in the flattened `values`.

        Parameters
        ----------
        axis, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.argmin(axis=1).compute()
        array([1, 0])
        """
        return self._reduce("argmin", axis, keepdims, out, empty=empty)

    def argmax(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        empty: object = None,
        out: None = None,
    ) -> Any:
        """The position of the first `max`; with ``axis=None``, in the flattened `values`.

        Parameters
        ----------
        axis, keepdims, empty, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> rows.argmax(axis=1).compute()
        array([0, 0])
        """
        return self._reduce("argmax", axis, keepdims, out, empty=empty)

    def any(self, axis: Axis = None, *, keepdims: bool = False, out: None = None) -> Any:
        """Whether any value is true.

        Parameters
        ----------
        axis, keepdims, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> (rows > 2).any(axis=1).compute()
        array([ True, False])
        """
        return self._reduce("any", axis, keepdims, out)

    def all(self, axis: Axis = None, *, keepdims: bool = False, out: None = None) -> Any:
        """Whether every value is true.

        Parameters
        ----------
        axis, keepdims, out
            As for `var`.

        Examples
        --------
        >>> rows = do.tensor_list([[3, 1], [2]])
        >>> (rows > 1).all(axis=1).compute()
        array([False,  True])
        """
        return self._reduce("all", axis, keepdims, out)

    def __getitem__(self, key: Any) -> Any:
        return wrapped(subscripts.list_item(self._frame, unwrapped(key)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__":
            return dispatch(ufunc, inputs, options)
        if method != "__call__" or ufunc.signature or options.keys() & {"out", "where"}:
            raise TypeError(
                f"a TensorList takes element-wise ufuncs called without out= or where=, and this "
                f"use of {ufunc.__name__} is not one; try the list's own methods, or map_rows"
            )
        operands = [
            unwrapped(operand) if isinstance(operand, TensorList) else operand for operand in inputs
        ]
        function = partial(ufunc, **options) if options else ufunc
        if ufunc.nout == 1:
            return TensorList(map_values(ufunc.__name__, function, *operands))
        outputs = [partial(_one_output, ufunc=function, output=i) for i in range(ufunc.nout)]
        return tuple(TensorList(map_values(ufunc.__name__, one, *operands)) for one in outputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch(function, args, options)

    def _not_in_place(self, other: Any) -> Any:
        return NotImplemented  # so that Python evaluates ``rows += 1`` as ``rows = rows + 1``

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _not_in_place
    __ipow__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _not_in_place
    __imatmul__ = _not_in_place

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        table = self._frame.as_table(as_stored=False)
        return row_export.arrow_reader(table).__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "a TensorList is ragged and lazy; use rows.to_list() to get its rows, or "
            "rows.map_rows(f) to apply a function to each"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError("a TensorList has no truth value; use rows.any(), rows.all() or len(rows)")

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a TensorList is lazy; iterate over rows.to_list() or daskops.batches(rows, size)"
        )


def rows_of(value: Any, function: str) -> Frame:
    if not isinstance(value, TensorList):
        raise TypeError(
            f"{function} takes a TensorList, not {type(value).__name__}; "
            "make one with tensor_list(), tensor_list_split() or a reader"
        )
    return value._frame
