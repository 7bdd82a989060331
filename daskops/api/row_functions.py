"""Functions that work within rows, or make rows of a signal, and have no name in NumPy."""

from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from daskops import settings
from daskops.api.arguments import ShapeLike, at_least, positive_length, promised_rows
from daskops.api.collection_base import frame_of, unwrapped, wrapped
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList, rows_of
from daskops.compute import array_frames, frames_and_combinations, list_lookups, user_functions
from daskops.compute.list_calls import PerRow, apply
from daskops.compute.operation import Call
from daskops.compute.random_generators import Seed
from daskops.graph.entries import Dense, entries_of, inner_shape, own_entries
from daskops.plan.inputs import as_dense
from daskops.relational import segments as runs_of_mask


def frame(rows: TensorList | ArrayLike, size: int, step: int) -> Any:
    """The whole frames of each row, or of a flat signal: ``tf.signal.frame``.

    Lengths and unknown sizes are computed now, to cut the blocks for the result.

    Parameters
    ----------
    rows
        A `TensorList`, which gives rows of shape ``(None, size, ...)``. Or an array, which gives a
        dask array of shape ``(frames, size, ...)``, across the edges of its chunks.
    size
        How many values a frame has.
    step
        How far each frame starts after the one before.

    Examples
    --------
    >>> do.frame(do.tensor_list([[1, 2, 3, 4, 5], [6]]), 3, 2).to_list()[0]
    array([[1, 2, 3],
           [3, 4, 5]])
    >>> do.frame(np.arange(5), 2, 3).compute()
    array([[0, 1],
           [3, 4]])
    """
    size, step = positive_length(size, "size"), positive_length(step, "step")
    if isinstance(rows, TensorList | Table):
        call = Call(frames_and_combinations.FRAME, {"size": size, "step": step})
        return wrapped(apply(call, rows_of(rows, "frame")))
    signal = _signal(rows, "the signal")
    blocksize = _blocksize_of(signal)
    return wrapped(array_frames.frames(entries_of(signal.copy()), size, step, blocksize))


def _signal(array: Any, what: str) -> Dense:
    if isinstance(array, TensorList | Table):
        raise TypeError(f"{what} must be a flat array; a list's is rows.values")
    inner_shape(signal := as_dense(array), what)
    return signal


def _blocksize_of(signal: Dense) -> int:
    """That of the reader which made it, if one did."""
    entries = own_entries(signal)
    return (entries.rows.blocksize if entries else 0) or settings.blocksize()


def segments(values: ArrayLike, mask: ArrayLike, *, min_length: int = 1, max_gap: int = 0) -> Table:
    """A row for each run of true in a flat mask, such as each burst of a capture.

    The table has ``start``, the run's position as int64, and ``values``, a list. A run may cross
    any number of chunks. The mask is computed now, to find the runs.

    Parameters
    ----------
    values
        A dask or NumPy array. Its axes after the first are kept.
    mask
        One bool for each entry of `values` along axis 0.
    min_length
        Shorter runs are dropped, once they have been joined.
    max_gap
        Runs with at most so many false between them are one, gap included.

    Examples
    --------
    >>> level = np.array([0, 5, 6, 0, 7, 0, 0, 8])
    >>> do.segments(level, level > 0, max_gap=1).compute().to_pydict()
    {'start': [1, 7], 'values': [[5, 6, 0, 7], [8]]}
    """
    signal, marks = _signal(values, "values"), _signal(mask, "the mask")
    if marks.dtype != bool or marks.ndim != 1:
        raise TypeError(
            f"the mask must be bools with one axis, not {marks.dtype} with {marks.ndim}; compare "
            "with a threshold, and reduce channels with any(axis=1)"
        )
    rule = at_least(min_length, 0, "min_length"), at_least(max_gap, 0, "max_gap")
    return Table(runs_of_mask.segments(signal, marks, *rule, _blocksize_of(signal)))


def gather(params: ArrayLike, ids: TensorList) -> TensorList:
    """``params[ids]`` for each row of ids.

    Parameters
    ----------
    params
        A NumPy array with an entry for each id. It is sent to each worker once, and must not change
        until the result has been computed.
    ids
        A list of integers. As in NumPy, a negative one counts from the end, and one out of range is
        an IndexError.

    Examples
    --------
    >>> do.gather(np.array([0.5, 1.5, 2.5]), do.tensor_list([[2, 0], [1]])).to_list()
    [array([2.5, 0.5]), array([1.5])]
    """
    return wrapped(list_lookups.gather(params, rows_of(ids, "gather")))


def embedding_bag(
    params: ArrayLike, ids: TensorList, mode: Literal["sum", "mean", "max"] = "mean"
) -> Any:
    """The sum, mean or maximum of each row of `gather`, without making the gathered values.

    The result is a dask array, with zeros for an empty row.

    Parameters
    ----------
    params, ids
        As for `gather`.
    mode
        ``"sum"``, ``"mean"`` or ``"max"``.

    Examples
    --------
    >>> do.embedding_bag(np.eye(3), do.tensor_list([[2, 0], []])).compute()
    array([[0.5, 0. , 0.5],
           [0. , 0. , 0. ]])
    """
    return wrapped(list_lookups.embedding_bag(params, rows_of(ids, "embedding_bag"), mode))


def combinations(x: TensorList | Table, k: int) -> tuple[Any, ...]:
    """Each row's combinations of `k` items, in ``itertools``' order: a list or table a member.

    Lengths are computed now, to cut the blocks for the result.

    Parameters
    ----------
    x
        A list, or a table whose lists have equal lengths. Its other columns are carried along.
    k
        How many items a combination has, at most 65,536.

    Examples
    --------
    >>> first, second = do.combinations(do.tensor_list([[1, 2, 3], [4]]), 2)
    >>> (10 * first + second).to_list()
    [array([12, 13, 23]), array([], dtype=int64)]
    """
    members = frames_and_combinations.combinations(frame_of(x, "combinations"), at_least(k, 1, "k"))
    return tuple(map(wrapped, members))


def cartesian(
    a: TensorList | Table, b: TensorList | Table, nested: bool = False
) -> tuple[Any, Any]:
    """Each row's pairs of an item of `a` and one of `b`, in ``itertools.product``'s order.

    Parameters
    ----------
    a, b
        Lists or tables with equally many rows. Tables are treated as by `combinations`.
    nested
        Make both results ragged twice, with a list for each item of `a`.

    Examples
    --------
    >>> a, b = do.cartesian(do.tensor_list([[1, 2]]), do.tensor_list([[3, 4]]), nested=True)
    >>> (10 * a + b).to_list()
    [[array([13, 14]), array([23, 24])]]
    """
    sides = frame_of(a, "cartesian"), frame_of(b, "cartesian")
    first, second = frames_and_combinations.cartesian(*sides, bool(nested))
    return wrapped(first), wrapped(second)


def map_rows(
    f: Callable[..., Any],
    *operands: Any,
    dtype: DTypeLike | None = None,
    element_shape: ShapeLike | None = None,
    seed: Seed = None,
) -> Any:
    """Call a function on the same row of several lists.

    Parameters
    ----------
    f
        Takes one row of each operand, and returns a new row.
    *operands
        Lists, whose lengths may differ, and arrays with one entry a row.
    dtype
        A dtype that the results fit; by default the first list's.
    element_shape
        A result's shape, with None for a size that varies; by default the first list's. With
        ``()``, `f` returns a scalar and the result is a dask array.
    seed
        With it, `f` also gets ``rng=``, a NumPy generator for that row.

    Examples
    --------
    >>> x, y = do.tensor_list([[1, 2], [3]]), do.tensor_list([[4, 5], [6]])
    >>> do.map_rows(np.dot, x, y, element_shape=()).compute()
    array([14, 18])
    """
    if any(isinstance(operand, Table) for operand in operands):
        raise TypeError("map_rows takes lists and arrays; give it a table's columns one by one")
    if not any(isinstance(operand, TensorList) for operand in operands):
        raise TypeError("map_rows needs a TensorList among its operands")
    arguments = [
        unwrapped(operand)
        if isinstance(operand, TensorList)
        else PerRow(as_dense(operand), f"operand {i}")
        for i, operand in enumerate(operands)
    ]
    each = user_functions.EACH_ROW
    return wrapped(
        user_functions.map_function(each, f, arguments, *promised_rows(dtype, element_shape), seed)
    )
