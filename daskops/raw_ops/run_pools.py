"""Make one frame of a list's runs: pool what they come from, and then put the rows in order."""

from collections.abc import Sequence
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
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import in_steps
from daskops.kernels.ndarrays import DType, NDArray, Shape
from daskops.kernels.ragged import Level
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.values_per_block import ValueCounts
from daskops.raw_ops.element_runs import InMemory, LazyItem, LazyRows, Run, Source, Unset
from daskops.raw_ops.row_ranges import rearranged
from daskops.relational.concatenation import concatenate


def zeros(shape: Shape, dtype: DType) -> NDArray:
    """What an unset element reads as."""
    return np.full(shape, b"", dtype) if dtype.hasobject else np.zeros(shape, dtype)


def _null_lengths(count: int, length: int) -> Column:
    return tree.of_lengths([Level(np.full(count, length, np.int64), np.ones(count, bool))])


def _null_rows(count: int, length: int, inner: Shape, dtype: DType) -> Column:
    values = Leaf(zeros((count * length, *inner), dtype))
    return List(np.full(count, length, np.int64), values, np.ones(count, bool))


def _unset_pool(count: int, held: ListType) -> Frame:
    """It is lazy, since a reserved list may be larger than memory."""
    length, blocksize = held.length or 0, settings.blocksize()
    sizes = in_steps([count], blocksize // (8 + length * held.leaf.value_bytes))
    blocks = Blocks(
        streams.apply(
            "unset", _null_rows, each=sizes, length=length, inner=held.inner, dtype=held.dtype
        ),
        streams.apply("unset-lengths", _null_lengths, each=sizes, length=length),
        ValueCounts((tuple(size * length for size in sizes),)),
    )
    partitioning = Partitioning.known(sizes, blocksize)
    return Frame.of_list(partitioning, LazyColumn.of(held, blocks))


def _memory_pool(runs: Sequence[Run], held: ListType) -> Frame:
    values, lengths = [], []
    for run in runs:
        assert isinstance(run.source, InMemory)
        length = (*run.source.values.shape, 1)[1]
        entries = run.source.values[run.start : run.start + run.size]
        values.append(entries.reshape(run.size * length, *held.inner))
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


def _pool(runs: Sequence[Run], held: ListType) -> Frame:
    source = runs[0].source
    if isinstance(source, LazyRows):
        return _rows_pool(source)
    if isinstance(source, Unset):
        return _unset_pool(sum(run.size for run in runs), held)
    return _memory_pool(runs, held) if isinstance(source, InMemory) else _item_pool(runs)


def _pool_key(source: Source) -> object:
    """All that is of one kind shares a pool, so that the graph has no layer for each element."""
    return source if isinstance(source, LazyRows) else type(source)


def _pooled(runs: Sequence[Run], held: ListType) -> tuple[Frame, list[range]]:
    """A frame that has all the runs' rows in some order, and where those of each run are."""
    members: dict[object, list[Run]] = {}
    for run in runs:
        members.setdefault(_pool_key(run.source), []).append(run)
    pools = [_pool(of_pool, held) for of_pool in members.values()]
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


def frame_of_runs(runs: Sequence[Run], held: ListType) -> Frame:
    """The runs' elements, which must all fit the type. Unset ones are null."""
    if not runs:
        return _unset_pool(0, held)
    frame = rearranged(*_pooled(runs, held))
    return frame if frame.list_type == held else frame.with_lists(frame.numbers.cast(held))


def row_type(dtype: DType, shape: Sequence[int | None] | None) -> ListType:
    """The type of a frame of such elements. It has no shape unless every inner size is known."""
    if shape is None or None in shape[1:]:
        return ListType(NumpyType(dtype, has_shape=False))
    length, *inner = shape or (1,)
    return ListType(NumpyType(dtype, tuple(size or 0 for size in inner)), length)
