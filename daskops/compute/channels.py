"""Take one item from each row, and turn rows of shape (channels, N) into (N, channels) and back.

A row with its channels first is ragged at two levels: a list of equally long lists.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from daskops.columns import tree
from daskops.columns.null_marks import numbers_in
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ListType, NumpyType, item_at, lists_of
from daskops.compute.operation import needs_one_level
from daskops.graph import streams
from daskops.graph.block_getter import one_by_one
from daskops.kernels.memory import copied
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Level
from daskops.kernels.runs import gather_runs, offsets_of, repeat
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn


def _long_enough(lists: List, index: int) -> List:
    is_short = lists.lengths < (index + 1 if index >= 0 else -index)
    if (is_short := is_short & ~tree.null_mask(lists)).any():
        row = int(is_short.argmax())
        length = lists.lengths[row]
        advice = "" if length else ", or give take_along_axis empty="
        raise IndexError(
            f"index {index} is outside {lists.origin.name_row(row)}, of length {length}; choose "
            f"the rows that are long enough first{advice}"
        )
    return tree.resize_null_lists(lists, 0)  # or one of a fixed length would give a zero


def long_enough(column: LazyColumn, index: int) -> LazyColumn:
    """The same lists, raising where one that is not null has no such index."""
    check = partial(streams.apply, "check-lengths", _long_enough, index=index)
    return column.changed(lambda blocks: replace(blocks, values=check(blocks.values)))


def _sublist(lists: List, index: int) -> Column:
    lists = _long_enough(lists, index)
    offsets, is_null = offsets_of(lists.lengths), tree.null_mask(lists)
    positions = (offsets[:-1] if index >= 0 else offsets[1:])[~is_null] + index
    taken = tree.take(lists.child, positions)
    return replace(tree.with_gaps(taken, is_null) if is_null.any() else taken, origin=lists.origin)


def sublist_at(column: LazyColumn, index: int) -> LazyColumn:
    """One of each row's lists."""
    step = partial(streams.apply, "take-one", _sublist, index=index)
    return column.changed(partial(Blocks.mapped, step=step), partial(item_at, depth=1))


def _first_count(lists: List) -> int:
    """The channels of the first row that has any."""
    counts = lists.lengths[~tree.null_mask(lists)]
    return int(counts[counts > 0][:1].sum())


def _sample_counts(lists: List, channels: int) -> NDArray:
    """Each row's N. One that is null or has no channel has none."""
    assert isinstance(lists.child, List)
    has_any, lengths = lists.lengths > 0, lists.child.lengths
    if (is_odd := has_any & (lists.lengths != channels)).any():
        row = int(is_odd.argmax())
        raise ValueError(
            f"swapaxes needs equally many lists in each row, but {lists.origin.name_row(row)} has "
            f"{lists.lengths[row]}, and an earlier one {channels}"
        )
    by_row = lengths.reshape(np.count_nonzero(has_any), channels)
    if (is_uneven := (by_row != by_row[:, :1]).any(axis=1)).any():
        row = int(np.flatnonzero(has_any)[is_uneven.argmax()])
        raise ValueError(
            f"swapaxes needs a row's lists to be equally long, but {lists.origin.name_row(row)} "
            f"has lists of {by_row[is_uneven.argmax()].tolist()[:8]} values"
        )
    counts = np.zeros(len(lists), np.int64)
    counts[has_any] = by_row[:, :1].reshape(-1)
    return counts


def _channels_last(lists: List, channels: int, has_values: bool = True) -> Column:
    lists = tree.resize_null_lists(lists, 0)
    counts = _sample_counts(lists, channels)
    if not has_values:
        return tree.of_lengths([Level(counts, lists.is_null)], lists.origin)
    # Gather each channel of all the rows, and then transpose that one matrix.
    starts = offsets_of(counts * channels)[:-1] + np.arange(channels)[:, None] * counts
    values = gather_runs(numbers_in(lists), starts.reshape(-1), np.tile(counts, channels))
    matrix = values.reshape(channels, counts.sum(), *values.shape[1:])
    return List(counts, Leaf(copied(matrix.swapaxes(0, 1))), lists.is_null, lists.origin)


def _channels_first(lists: List, channels: int, has_values: bool = True) -> Column:
    lists = tree.resize_null_lists(lists, 0)
    outer = np.where(tree.null_mask(lists), 0, channels)
    levels = [Level(outer, lists.is_null), Level(repeat(lists.lengths, outer))]
    if not has_values:
        return tree.of_lengths(levels, lists.origin)
    matrix, offsets = copied(numbers_in(lists).swapaxes(0, 1)), offsets_of(lists.lengths)
    starts = offsets[:-1, None] + np.arange(channels) * offsets[-1]
    flat = matrix.reshape(channels * offsets[-1], *matrix.shape[2:])
    values = gather_runs(flat, starts[outer > 0].reshape(-1), levels[1].lengths)
    return tree.nested(levels, Leaf(values), lists.origin)


def swap_first_axes(frame: Frame) -> Frame:
    """The first two axes of each row. Only the first block is read now, to count the channels."""
    old, blocks = frame.list_type, frame.numbers.blocks
    if old.ragged_rank > 2:
        raise needs_one_level("np.swapaxes")
    if old.ragged_rank == 2:
        counts = one_by_one(streams.apply("count-channels", _first_count, blocks.structure))
        function, channels = _channels_last, next(filter(None, counts), 0)
        new = ListType(NumpyType(old.dtype, (channels, *old.inner)))
    else:
        function, channels = _channels_first, old.inner[0]
        new = lists_of(NumpyType(old.dtype, old.inner[1:]), 2)
    swap = partial(streams.apply, "swapaxes", function, channels=channels)
    lengths = blocks.lengths and swap(blocks.lengths, has_values=False)
    return frame.with_lists(LazyColumn.of(new, Blocks(swap(blocks.values), lengths)))
