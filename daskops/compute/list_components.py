"""Take a list's values, lengths and null marks out as arrays, and put new values in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from daskops.columns import tree
from daskops.columns.null_marks import numbers_in
from daskops.columns.origin import UNKNOWN_ORIGIN
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ListType, NumpyType, lists_of, with_item
from daskops.columns.weights import row_bytes
from daskops.compute.lengths import only_lengths
from daskops.graph import streams
from daskops.graph.alignment import check_size, cut_array, pairs_with
from daskops.graph.entries import Dense, Entries, as_numpy, from_array, inner_shape, own_entries
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Stream
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Level
from daskops.plan import block_sizes
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.values_per_block import ValueCounts


def values_stream(frame: Frame) -> Stream:
    return streams.apply("values", numbers_in, frame.numbers.blocks.values)


def flat_values(frame: Frame) -> Entries:
    return Entries(
        values_stream(frame), frame.items(), frame.list_type.dtype, frame.list_type.inner
    )


def relevelled(
    frame: Frame, label: str, function: Callable[[Column], Column], levels: Sequence[int]
) -> LazyColumn:
    """The same values in other lists, which add up as these of the old levels do."""
    old = frame.numbers.blocks
    new = old.mapped(partial(streams.apply, label, function))
    counts = old.counts.of_levels(levels, new.structure)
    return LazyColumn.of(lists_of(frame.list_type.leaf, len(levels)), replace(new, counts=counts))


def _child(lists: Column) -> Column:
    assert isinstance(lists, List)
    return lists.child


def sublists(frame: Frame) -> Frame:
    """The values of a list that is ragged at several levels."""
    lists = relevelled(frame, "sublists", _child, range(1, frame.list_type.ragged_rank))
    return Frame.of_list(frame.items(0), lists, frame.name)


def values(frame: Frame) -> Frame | Entries:
    return flat_values(frame) if frame.list_type.ragged_rank == 1 else sublists(frame)


def _lengths(lists: List) -> NDArray:
    return lists.lengths


def lengths_of(lists: Stream, partitioning: Partitioning) -> Entries:
    lengths = streams.apply("lengths", _lengths, lists)
    return Entries(lengths, partitioning, np.dtype(np.int64))


def is_null(frame: Frame) -> Entries:
    marks = streams.apply("is-null", tree.null_mask, frame.numbers.blocks.structure)
    return Entries(marks, frame.partitioning, np.dtype(bool))


def _put_under(lists: Column, new: Column | NDArray, depth: int) -> Column:
    levels, old = tree.levels_of(lists, depth)
    check_size(len(new), len(old), "the array of values")
    items = replace(new, origin=UNKNOWN_ORIGIN) if isinstance(new, Column) else Leaf(as_numpy(new))
    return tree.nested(levels, items, lists.origin)


def _lined_up_values(
    frame: Frame, array: Dense | Entries, entry: NumpyType
) -> tuple[Frame, Stream]:
    size = entry.value_bytes
    value_budget = block_sizes.value_budget_of(frame.lists)
    if not block_sizes.are_small_enough(
        frame.partitioning, frame.items().measure(), value_budget, size
    ):
        weights = streams.apply("weigh", row_bytes, frame.lists.blocks.structure, value_bytes=size)
        frame = frame.moved(block_sizes.finer_for_weights(frame.partitioning, weights))
    return frame, cut_array(array, frame.items().measure(), "the array of values", "values")


def with_flat_values(frame: Frame, new_values: object, is_paired: bool = False) -> Frame:
    array = own_entries(new_values) or as_dense(new_values)
    entry = NumpyType(array.dtype, inner_shape(array, "the array of values"))
    if is_paired or (not frame.items().measured and pairs_with(array, frame.items())):
        new = from_array(array)
    else:
        frame, new = _lined_up_values(frame, array, entry)
    old, rank = frame.numbers, frame.list_type.ragged_rank
    lists = streams.apply("with-values", _put_under, old.blocks.structure, new, depth=rank)
    # Rows that had only lengths so far were not cut for values of any other size.
    value_budget = (
        block_sizes.value_budget_of(old)
        if frame.list_type.leaf.value_bytes
        else old.blocks.value_budget
    )
    blocks = replace(
        old.blocks,
        values=lists,
        value_budget=value_budget and block_sizes.budget_that_fits(value_budget, entry.value_bytes),
    )
    return frame.with_lists(LazyColumn.of(with_item(old.type, rank, entry), blocks))


def _with_sublists(outer: Frame, inner: Frame, is_paired: bool) -> Frame:
    """Rows of one level, holding the rows of another list."""
    counts = None
    if not is_paired and (outer.items().sizes or not outer.items().equals(inner.partitioning)):
        counts = outer.items().measure()
        if sum(counts) != (rows := sum(inner.partitioning.measure())):
            raise ValueError(
                f"the list of values has {rows} rows, and there are {sum(counts)} values"
            )
        inner = block_sizes.resized(inner, counts)
    above, below = outer.numbers.blocks, inner.numbers.blocks
    put = partial(streams.apply, "with-values", _put_under, above.structure, depth=1)
    blocks = Blocks(
        put(below.values),
        above.lengths and below.lengths and put(below.lengths),
        value_budget=below.value_budget,
    )
    if counts and below.counts.known:
        blocks = replace(blocks, counts=ValueCounts((counts, *below.counts.known)))
    return outer.with_lists(
        LazyColumn.of(lists_of(inner.list_type.leaf, inner.list_type.ragged_rank + 1), blocks)
    )


def with_values(frame: Frame, new: object, is_paired: bool = False) -> Frame:
    """The same rows, holding an array's entries or a list's rows.

    If they are `is_paired`, each of their blocks goes with one of the rows, and none is measured.
    """
    if frame.list_type.ragged_rank > 1:
        frame = frame.with_lists(only_lengths(frame.numbers, 1))
    if isinstance(new, Frame):
        return _with_sublists(frame, new, is_paired)
    return with_flat_values(frame, new, is_paired)


def _equal_rows(dense: NDArray) -> Column:
    dense = as_numpy(dense)
    items = Leaf(dense.reshape(dense.shape[0] * dense.shape[1], *dense.shape[2:]))
    return List(np.full(len(dense), dense.shape[1], np.int64), items)


def _equal_lengths(rows: int, length: int) -> Column:
    return tree.of_lengths([Level(np.full(rows, length, np.int64))])


def fixed_lists(dense: Stream, list_type: ListType, partitioning: Partitioning) -> LazyColumn:
    """A list column of the rows of dense arrays."""
    length = list_type.length or 0
    blocks = Blocks(streams.apply("as-rows", _equal_rows, dense))
    if (sizes := partitioning.sizes) is not None:
        lengths = streams.apply("lengths-only", _equal_lengths, partitioning.counter, length=length)
        blocks = Blocks(blocks.values, lengths, ValueCounts((tuple(n * length for n in sizes),)))
    return LazyColumn.of(list_type, blocks)
