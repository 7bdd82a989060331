"""The public functions that build lists and consume them."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import dask.array as da

from daskops import settings
from daskops.ragged import build, dense, feed
from daskops.ragged import concatenate as appending
from daskops.ragged.iterate import WINDOW
from daskops.ragged.shapes import as_dtype, at_least, partial_shape
from daskops.ragged.tensor_list import TensorList, rows_of


def tensor_list(
    elements: Iterable[Any],
    *,
    dtype: Any = None,
    element_shape: Any = None,
    blocksize: int | str = "auto",
) -> TensorList:
    """Build a list from arrays, with None for a null element.

    The first size is fixed if all the elements share it, and a null element is then zeros.
    Arrays must have one dtype unless `dtype` says what to cast to.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], None, [3]])
    >>> rows.lengths.compute(), rows.element_shape
    (array([2, 0, 1]), (None,))
    """
    dtype = None if dtype is None else as_dtype(dtype)
    return TensorList(
        build.from_elements(
            elements, dtype, partial_shape(element_shape), settings.blocksize(blocksize)
        )
    )


def concatenate(lists: Iterable[TensorList]) -> TensorList:
    """Append lists of one dtype, inner shape and set of kept columns.

    Examples
    --------
    >>> do.concatenate([do.tensor_list([[1, 2]]), do.tensor_list([[3]])]).to_list()
    [array([1, 2]), array([3])]
    """
    parts = [rows_of(rows, "concatenate") for rows in lists]
    if not parts:
        raise ValueError("concatenate needs at least one list")
    return TensorList(appending.concatenate(parts))


def pad(rows: TensorList, length: int | None = None, value: Any = 0) -> da.Array:
    """A dense ``(rows, length, *inner)`` array, each row cut or padded with `value`.

    Without `length`, the longest row's is computed now.

    Examples
    --------
    >>> do.pad(do.tensor_list([[1, 2, 3], [4]]), 2, value=-1).compute()
    array([[ 1,  2],
           [ 4, -1]])
    """
    state = rows_of(rows, "pad")
    length = dense.longest_row(state) if length is None else at_least(length, 0, "length")
    return dense.pad(state, length, value, settings.blocksize())


def pack(
    rows: TensorList,
    length: int,
    eos: Any = None,
    remainder: Literal["drop", "pad"] = "drop",
    *,
    value: Any = 0,
) -> da.Array:
    """Rows end to end, with `eos` after each, in lines of `length`.

    The last, short line is dropped, or with ``remainder="pad"`` filled with `value`.
    The lines do not depend on how the list is cut into blocks.

    Examples
    --------
    >>> do.pack(do.tensor_list([[1, 2, 3], [], [4]]), 4, eos=9, remainder="pad").compute()
    array([[1, 2, 3, 9],
           [9, 4, 9, 0]])
    """
    if remainder not in ("drop", "pad"):
        raise ValueError(f"remainder must be 'drop' or 'pad', not {remainder!r}")
    return dense.pack(
        rows_of(rows, "pack"), at_least(length, 1, "length"), eos, remainder == "pad", value
    )


def batches(
    rows: TensorList,
    size: int,
    *,
    seed: Any = None,
    pad: Any = 0,
    drop_last: bool = False,
    shard: tuple[int, int] | None = None,
    mix: int = WINDOW,
) -> Iterator[feed.Batch]:
    """One epoch of padded NumPy batches, with every row exactly once.

    Parameters
    ----------
    rows
        The list. Each block is read once, and the next ones are computed in the background.
    size
        Rows in a batch.
    seed
        Shuffles the blocks, and the rows of `mix` blocks at a time. Vary it by epoch.
    pad
        Fills each row up to the longest in its batch.
    drop_last
        Leave out the rows that do not fill a batch.
    shard
        ``(rank, count)``. Ranks with one seed get disjoint rows and equally many batches; to
        that end a rank's last batch may be halved, or be empty if it has no two rows to halve.
    mix
        Blocks mixed at a time. About four times as many are in memory.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3], [4]]).with_columns(id=[7, 8, 9])
    >>> values, lengths, columns = next(do.batches(rows, 2))
    >>> values.tolist(), lengths.tolist(), columns["id"].tolist()
    ([[1, 2], [3, 0]], [2, 1], [7, 8])
    """
    state = rows_of(rows, "batches")
    if shard is not None and (len(shard) != 2 or not 0 <= shard[0] < shard[1]):
        raise ValueError(f"shard must be (rank, count) with 0 <= rank < count, not {shard!r}")
    fill = dense.filler(pad, state.dtype, "pad")
    return feed.batches(
        state, at_least(size, 1, "size"), seed, fill, drop_last, shard, at_least(mix, 1, "mix")
    )
