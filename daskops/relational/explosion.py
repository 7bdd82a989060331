"""Give each item of some lists a row of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Column, List
from daskops.columns.types import ColumnType, ListType
from daskops.columns.weights import fixed_row_bytes
from daskops.compute import lengths
from daskops.graph import streams
from daskops.graph.streams import Stream
from daskops.kernels.ndarrays import NDArray
from daskops.plan import block_sizes
from daskops.plan.block_sizes import TOLERATED_EXCESS
from daskops.plan.frame import Frame, is_list
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.number_lists import as_numbers
from daskops.relational.repeats import (
    Copies,
    Repetition,
    nullable,
    shares_for,
    weighed_shares,
    with_nulls,
)


def _item_counts(lists: List) -> NDArray:
    """A null list has no items, whatever it holds."""
    return lists.lengths if lists.is_null is None else np.where(lists.is_null, 0, lists.lengths)


def _same_counts(*columns: List, names: Sequence[str], keep_empty: bool) -> NDArray:
    first, *others = map(_item_counts, columns)
    for name, counts in zip(names[1:], others):
        if counts is not first and (differs := counts != first).any():
            row = int(differs.argmax())
            raise ValueError(
                f"the list columns {names[0]!r} and {name!r}: their lengths differ, first at "
                f"{columns[0].origin.name_row(row)}: {first[row]} and {counts[row]}"
            )
    return np.maximum(first, 1) if keep_empty else first


def _items(lists: List, copies: Copies, filler: ColumnType | None) -> Column:
    """With a `filler`, each list that has no item gives a null of that type."""
    items = tree.resize_null_lists(lists, 0).child
    if filler is not None and not (counts := _item_counts(lists)).all():
        items = with_nulls(items, np.repeat(counts == 0, np.maximum(counts, 1)), filler)
    if (copies.start, copies.stop) == (0, len(items)):
        return items
    return tree.take(items, slice(copies.start, copies.stop))


def _item_blocks(
    blocks: Blocks, repetition: Repetition, filler: ColumnType | None = None
) -> Blocks:
    lists = repetition.for_each_share(blocks.values)
    return Blocks(streams.apply("explode", _items, lists, repetition.copies, filler=filler))


def _item_type(lists: ColumnType) -> ColumnType:
    assert isinstance(lists, ListType)
    return lists.item


def _nullable_item_type(lists: ColumnType) -> ColumnType:
    return nullable(_item_type(lists))


def _exploded(
    column: LazyColumn, name: str, repetition: Repetition, keep_empty: bool
) -> LazyColumn:
    step = partial(_item_blocks, repetition=repetition)
    if keep_empty:
        items = column.whole_changed(
            partial(step, filler=_item_type(column.type)), _nullable_item_type
        )
    else:
        items = column.changed(step, _item_type)
    # Out of its lists, an item may be held otherwise: a point of three numbers is a list.
    return items.as_if_read(name)


def _weights(counts: NDArray, repeated: NDArray, exploded: NDArray) -> NDArray:
    return np.where(counts > 0, counts * repeated + exploded, 0)


def _shares(
    frame: Frame, lists: Sequence[LazyColumn], others: Sequence[LazyColumn], weights: Stream
) -> list[int]:
    """Blocks are weighed now, unless the types and what is known of sizes are enough."""
    old = frame.partitioning
    item_bytes = [fixed_row_bytes(_item_type(column.type)) for column in lists]
    other_bytes = [fixed_row_bytes(column.type) for column in others]
    if not others:
        return [1] * old.count
    if None not in (*item_bytes, *other_bytes):
        items, repeated = (sum(size or 0 for size in sizes) for sizes in (item_bytes, other_bytes))
        if items + repeated <= TOLERATED_EXCESS * items:
            return [1] * old.count
        if counts := lists[0].blocks.counts.known:
            return shares_for([count * (items + repeated) for count in counts[0]], old.blocksize)
    return weighed_shares(old, weights)


def _chosen(frame: Frame, names: Sequence[str] | None) -> Mapping[str, LazyColumn]:
    if names is None:
        names = [name for name, column in frame.columns.items() if is_list(column)]
    lists = {}
    for name in names:
        if not is_list(column := frame.columns[name]):
            raise TypeError(f"explode takes list columns, and {name!r} is not one")
        lists[name] = as_numbers(column) or column
    lengths.require_lists(lists, "explode")
    return lists


def explode(frame: Frame, names: Sequence[str] | None, keep_empty: bool) -> Frame:
    lists = _chosen(frame, names)
    others = {name: column for name, column in frame.columns.items() if name not in lists}
    old = frame.partitioning
    structures = (column.blocks.structure for column in lists.values())
    counts = streams.apply(
        "count-items", _same_counts, *structures, names=list(lists), keep_empty=keep_empty
    )
    repeated, exploded = list(others.values()), list(lists.values())
    weights = streams.apply(
        "weigh",
        _weights,
        counts,
        block_sizes.row_bytes(old, repeated),
        block_sizes.row_bytes(old, exploded),
    )
    repetition = Repetition(old, counts, weights, _shares(frame, exploded, repeated, weights))
    columns = {
        name: _exploded(lists[name], name, repetition, keep_empty)
        if name in lists
        else column.moved(repetition.of_rows)
        for name, column in frame.columns.items()
    }
    metadata = frame.metadata.with_names({name: name for name in others}).with_some_rows()
    return replace(
        frame,
        partitioning=repetition.partitioning,
        columns=columns,
        records=None,
        metadata=metadata,
    )
