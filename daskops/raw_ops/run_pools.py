"""Make one frame of a list's runs: pool what they come from, and then put the rows in order."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import dask.array as da
import numpy as np

from daskops import settings
from daskops.columns import tree
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ListType, NumpyType
from daskops.compute import tensor_split
from daskops.graph import streams
from daskops.graph.gather import BlockParts, Gather, Part
from daskops.graph.partitioning import Partitioning, gathering
from daskops.kernels.block_cuts import Counts, in_steps
from daskops.kernels.ndarrays import DType, NDArray, Shape
from daskops.kernels.ragged import Level
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.values_per_block import ValueCounts
from daskops.raw_ops.element_runs import InMemory, LazyItem, LazyRows, Run, Source, Unset
from daskops.relational.concatenation import concatenate

# A new block holds at most this many old blocks' worth of rows.
_FULLEST = 1.5


def _within_blocks(places: Iterable[range], sizes: Counts) -> Iterator[tuple[int, range]]:
    """The places cut at the edges of blocks: each piece's block, and its rows there."""
    edges = list(accumulate(sizes, initial=0))
    for place in places:
        start = place.start
        while start < place.stop:
            block = bisect_right(edges, start) - 1
            stop = min(place.stop, edges[block + 1])
            yield block, range(start - edges[block], stop - edges[block])
            start = stop


def _in_new_blocks(
    pieces: Iterable[tuple[int, range]], sizes: Counts
) -> list[list[tuple[int, range]]]:
    """Group the pieces so that none weighs much more than an old block, with no row weighed."""
    groups: list[list[tuple[int, range]]] = [[]]
    filled = 0.0
    for block, rows in pieces:
        share = len(rows) / sizes[block]
        if groups[-1] and filled + share > _FULLEST:
            groups.append([])
            filled = 0.0
        groups[-1].append((block, rows))
        filled += share
    return groups


def _recipe(pieces: Sequence[tuple[int, range]], sizes: Counts, first_row: int) -> BlockParts:
    """One part for each old block, since Dask runs a task for each part."""
    if len({block for block, _ in pieces}) == len(pieces):
        parts = [
            Part(block, sizes[block], None if len(rows) == sizes[block] else _as_slice(rows))
            for block, rows in pieces
        ]
        return BlockParts(parts, first_row)
    blocks = np.repeat([block for block, _ in pieces], [len(rows) for _, rows in pieces])
    positions = np.concatenate([np.arange(rows.start, rows.stop) for _, rows in pieces])
    order = np.argsort(blocks, kind="stable")
    used, firsts = np.unique(blocks[order], return_index=True)
    groups = np.split(positions[order], firsts[1:])
    parts = [Part(block, sizes[block], rows) for block, rows in zip(used.tolist(), groups)]
    return BlockParts(parts, first_row, np.argsort(order))


def _as_slice(rows: range) -> slice:
    return slice(rows.start, rows.stop)


def _rearranged(pool: Frame, places: Sequence[range]) -> Frame:
    """The rows of each place in turn. There is at least one place, and none is empty."""
    sizes = pool.partitioning.measure()
    if pool.partitioning.sizes is not None and list(places) == [range(sum(sizes))]:
        return pool
    groups = _in_new_blocks(_within_blocks(places, sizes), sizes)
    new_sizes = [sum(len(rows) for _, rows in group) for group in groups]
    firsts = accumulate(new_sizes, initial=0)
    recipes = [_recipe(group, sizes, first) for group, first in zip(groups, firsts)]
    token = sizes, np.array([(place.start, place.stop) for place in places])
    gather = Gather("edit-rows", recipes, token)
    return pool.moved(gathering(gather, pool.partitioning.with_sizes(new_sizes)))


def zeros(shape: Shape, dtype: DType) -> NDArray:
    """What an unset element reads as."""
    return np.full(shape, b"", dtype) if dtype.hasobject else np.zeros(shape, dtype)


def _null_lengths(count: int, length: int) -> Column:
    return tree.of_lengths([Level(np.full(count, length, np.int64), np.ones(count, bool))])


def _null_rows(count: int, length: int, inner: Shape, dtype: DType) -> Column:
    values = Leaf(zeros((count * length, *inner), dtype))
    return List(np.full(count, length, np.int64), values, np.ones(count, bool))


def _unset_pool(count: int, list_type: ListType) -> Frame:
    """It is lazy, since a reserved list may be larger than memory."""
    length, blocksize = list_type.length or 0, settings.blocksize()
    sizes = in_steps([count], blocksize // (8 + length * list_type.leaf.value_bytes))
    blocks = Blocks(
        streams.apply(
            "unset",
            _null_rows,
            each=sizes,
            length=length,
            inner=list_type.inner,
            dtype=list_type.dtype,
        ),
        streams.apply("unset-lengths", _null_lengths, each=sizes, length=length),
        ValueCounts((tuple(size * length for size in sizes),)),
    )
    partitioning = Partitioning.known(sizes, blocksize)
    return Frame.of_list(partitioning, LazyColumn.of(list_type, blocks))


def _memory_pool(runs: Sequence[Run], list_type: ListType) -> Frame:
    values, lengths = [], []
    for run in runs:
        assert isinstance(run.source, InMemory)
        length = (*run.source.values.shape, 1)[1]
        entries = run.source.values[run.start : run.start + run.size]
        values.append(entries.reshape(run.size * length, *list_type.inner))
        lengths.append(length)
    each = np.repeat(lengths, [run.size for run in runs])
    return tensor_split.split(np.concatenate(values), each, settings.blocksize())


def _item_pool(runs: Sequence[Run]) -> Frame:
    items = [run.source.array for run in runs if isinstance(run.source, LazyItem)]
    lengths = np.array([len(item) if item.ndim else 1 for item in items])
    values = da.concatenate(items) if items[0].ndim else da.stack(items)
    return tensor_split.split(values, lengths, settings.blocksize())


def _unmarked(lists: Column) -> Column:
    return replace(lists, is_null=None)


def _rows_pool(source: LazyRows) -> Frame:
    lists = source.frame.numbers
    if not source.keeps_nulls:
        blocks = lists.blocks.mapped(lambda stream: streams.apply("read", _unmarked, stream))
        lists = LazyColumn.of(lists.type, replace(blocks, counts=lists.blocks.counts))
    return Frame.of_list(source.frame.partitioning, lists, source.frame.name)


def _pool(runs: Sequence[Run], list_type: ListType) -> Frame:
    source = runs[0].source
    if isinstance(source, LazyRows):
        return _rows_pool(source)
    if isinstance(source, Unset):
        return _unset_pool(sum(run.size for run in runs), list_type)
    return _memory_pool(runs, list_type) if isinstance(source, InMemory) else _item_pool(runs)


def _pool_key(source: Source) -> object:
    """All that is of one kind shares a pool, so that the graph has no layer for each element."""
    return source if isinstance(source, LazyRows) else type(source)


def _pooled(runs: Sequence[Run], list_type: ListType) -> tuple[Frame, list[range]]:
    """A frame that has all the runs' rows in some order, and where those of each run are."""
    members: dict[object, list[Run]] = {}
    for run in runs:
        members.setdefault(_pool_key(run.source), []).append(run)
    pools = [_pool(of_pool, list_type) for of_pool in members.values()]
    counts = (sum(pool.partitioning.measure()) for pool in pools)
    next_row = dict(zip(members, accumulate(counts, initial=0)))
    places: list[range] = []
    for run in runs:
        key = _pool_key(run.source)
        if isinstance(run.source, LazyRows):
            first = next_row[key] + run.start
        else:
            first = next_row[key]
            next_row[key] += run.size
        if places and places[-1].stop == first:
            places[-1] = range(places[-1].start, first + run.size)
        else:
            places.append(range(first, first + run.size))
    return concatenate(pools) if len(pools) > 1 else pools[0], places


def frame_of_runs(runs: Sequence[Run], list_type: ListType) -> Frame:
    """The runs' elements, which must all fit the type. Unset ones are null."""
    if not runs:
        return _unset_pool(0, list_type)
    frame = _rearranged(*_pooled(runs, list_type))
    return (
        frame if frame.list_type == list_type else frame.with_lists(frame.numbers.cast(list_type))
    )


def row_type(dtype: DType, shape: Sequence[int | None] | None) -> ListType:
    """The type of a frame of such elements. It has no shape unless every inner size is known."""
    if shape is None or None in shape[1:]:
        return ListType(NumpyType(dtype, has_shape=False))
    length, *inner = shape or (1,)
    return ListType(NumpyType(dtype, tuple(size or 0 for size in inner)), length)
