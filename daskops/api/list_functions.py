"""The public functions that build lists, and join, group, count or pad them."""

from collections.abc import Iterable
from typing import Any, Literal

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskops import settings
from daskops.api.arguments import ShapeLike, as_dtype, at_least, partial_shape
from daskops.api.collection_base import as_column_value, frame_of, wrapped
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList, rows_of
from daskops.compute import dense_rows, memory_lists, row_concatenation
from daskops.plan import column_assembly
from daskops.plan.frame import Frame
from daskops.relational import frequencies, interleaving, sorts_and_groups
from daskops.relational.concatenation import concatenate as concatenate_frames


def tensor_list(
    elements: Iterable[Any],
    *,
    dtype: DTypeLike | None = None,
    element_shape: ShapeLike | None = None,
    ragged_rank: int = 1,
    blocksize: int | str = "auto",
) -> TensorList:
    """Build a list from arrays, with None for a null element.

    Parameters
    ----------
    elements
        The rows. The first size is fixed if all of them share it, and a null one is then zeros.
    dtype
        What to cast to. Without it, arrays must all have one dtype.
    element_shape
        A row's shape, with None or -1 for a size that is not fixed.
    ragged_rank
        Above 1, each element is Python lists, that many deep counting the arrays at the bottom.
    blocksize
        The size to aim for in a block, in bytes or like ``"32MiB"``.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], None, [3]])
    >>> rows.lengths.compute(), rows.element_shape
    (array([2, 0, 1]), (None,))
    """
    dtype = None if dtype is None else as_dtype(dtype)
    shape = partial_shape(element_shape)
    rank = at_least(ragged_rank, 1, "ragged_rank")
    return TensorList(
        memory_lists.from_elements(elements, dtype, shape, rank, settings.blocksize(blocksize))
    )


def _frames_of(lists: Iterable[Any], function: str) -> list[Frame]:
    parts = [frame_of(rows, function) for rows in lists]
    if not parts:
        raise ValueError(f"{function} needs at least one list or table")
    if len({rows.is_list for rows in parts}) > 1:
        raise TypeError(f"{function} takes lists or tables, and not both; see rows.to_table()")
    return parts


def concatenate(lists: Iterable[Any], axis: int = 0) -> Any:
    """Append lists of one dtype, inner shape and set of kept columns, or tables of one schema.

    Parameters
    ----------
    lists
        Lists, or tables.
    axis
        0 appends the rows. 1 makes each row that of the first followed by that of the next, and
        promotes dtypes as NumPy does. Tables' list columns are then joined by name, and any other
        column is taken from the first table that has it.

    Examples
    --------
    >>> do.concatenate([do.tensor_list([[1, 2]]), do.tensor_list([[3]])]).to_list()
    [array([1, 2]), array([3])]
    >>> do.concatenate([do.tensor_list([[1, 2]]), do.tensor_list([[3]])], axis=1).to_list()
    [array([1, 2, 3])]
    """
    parts = _frames_of(lists, "concatenate")
    if axis == 0:
        return wrapped(concatenate_frames(parts))
    if parts[0].is_list:
        return np.concatenate([wrapped(rows) for rows in parts], axis)
    if axis != 1:
        raise ValueError(f"tables are joined along axis 0 or 1, not {axis!r}")
    return Table(row_concatenation.join_tables(parts))


def interleave(tables: Iterable[Any], weights: ArrayLike, rows: int) -> Any:
    """Mix the rows of several tables, or lists, in given shares.

    Each keeps its order, and starts again when it runs out. Among the first n rows, for any n, each
    is within as many rows of its share as there are tables. Unknown sizes are computed now.

    Parameters
    ----------
    tables
        As for `concatenate`.
    weights
        One for each table, 0 or more. They need not add up to 1.
    rows
        How many rows the result has.

    Examples
    --------
    >>> web, books = do.table({"id": [1, 2, 3, 4, 5]}), do.table({"id": [-1]})
    >>> do.interleave([web, books], [2, 1], 6).compute().to_pydict()
    {'id': [1, -1, 2, 3, -1, 4]}
    """
    parts, shares = _frames_of(tables, "interleave"), np.asarray(weights, float)
    if shares.shape != (len(parts),):
        raise ValueError(f"interleave needs a weight for each of the {len(parts)} tables")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise ValueError(f"weights must be finite, 0 or more, and not all 0: {shares.tolist()}")
    shares = shares / shares.max()
    return wrapped(interleaving.interleave(parts, shares / shares.sum(), at_least(rows, 0, "rows")))


def group_rows(table: Table, by: Iterable[str] | str) -> Table:
    """One row for each key, in ascending order, with every other column as a list in its order.

    The keys are computed now, and the groups are counted when that is first needed.

    Parameters
    ----------
    table
        A `Table`.
    by
        The key's column, or several. Null and NaN are one key, the last.

    Examples
    --------
    >>> hits = do.table({"event": [8, 7, 8], "energy": [0.5, 1.5, 2.5]})
    >>> do.group_rows(hits, "event").compute().to_pydict()
    {'event': [7, 8], 'energy': [[1.5], [0.5, 2.5]]}
    """
    if not isinstance(table, Table):
        raise TypeError(f"group_rows takes a Table, not {type(table).__name__}; see daskops.table")
    names = [by] if isinstance(by, str) else list(by)
    return Table(sorts_and_groups.group_rows(frame_of(table, "group_rows"), names))


def value_counts(x: TensorList | ArrayLike) -> Table:
    """A table of each `value` and its `count`, in ascending order, with NaN and then null last.

    Memory follows the number of distinct values.

    Parameters
    ----------
    x
        A list of numbers, or an array of numbers, times or text.

    Examples
    --------
    >>> do.value_counts(do.tensor_list([[7, 3], [7]])).compute().to_pydict()
    {'value': [3, 7], 'count': [1, 2]}
    """
    blocksize = settings.blocksize()
    operand = as_column_value(x)
    if isinstance(operand, Frame):
        if not operand.is_list:
            raise TypeError("value_counts takes one column, and not a Table")
        column = operand.numbers
    else:
        (column,) = column_assembly.from_mapping({"x": operand}, blocksize).columns.values()
    return Table(frequencies.value_counts(column.blocks.values, column.type, blocksize))


def pad(
    rows: TensorList,
    length: int | None = None,
    value: Any = 0,
    *,
    side: Literal["right", "left"] = "right",
) -> da.Array:
    """A dense ``(rows, length, *inner)`` dask array of the rows, padded to one length.

    Parameters
    ----------
    rows
        A `TensorList`.
    length
        A longer row loses its end. Without it, the longest row's length is computed now.
    value
        What to pad with.
    side
        ``"right"`` or ``"left"``.

    Examples
    --------
    >>> do.pad(do.tensor_list([[1, 2, 3], [4]]), 2, value=-1).compute()
    array([[ 1,  2],
           [ 4, -1]])
    """
    length = None if length is None else at_least(length, 0, "length")
    return wrapped(dense_rows.pad(rows_of(rows, "pad"), length, value, side))
