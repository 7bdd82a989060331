"""Make a list by cutting a tensor into rows."""

import math
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np

from daskops.columns import tree
from daskops.columns.origin import Origin
from daskops.columns.tree import Column
from daskops.columns.types import NO_VALUES, ListType, NumpyType
from daskops.compute.list_components import fixed_lists, with_values
from daskops.graph import streams
from daskops.graph.alignment import cut_array, pairs_with
from daskops.graph.computation import collect
from daskops.graph.entries import (
    Dense,
    Entries,
    as_numpy,
    counts_of,
    entries_of,
    from_array,
    inner_shape,
    own_entries,
)
from daskops.graph.gather import recut_stream
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts, cut_rows, in_steps, merged_edges
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.kernels.ragged import Level
from daskops.plan import block_sizes
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.values_per_block import OfItems, ValueCounts


def _checked_lengths(lengths: NDArray) -> NDArray:
    lengths = np.ascontiguousarray(as_numpy(lengths), np.int64)
    if lengths.min(initial=0) < 0 or lengths.sum(dtype=float) >= 2**62:
        raise ValueError(
            f"lengths must not be negative or absurdly large, and range from {lengths.min()} to "
            f"{lengths.max()}"
        )
    return lengths


def _pieces(lengths: NDArray, value_bytes: float, row_bytes: float, blocksize: int) -> NDArray:
    """The rows and the values of each piece that some lengths are best cut into."""
    lengths = _checked_lengths(lengths)
    edges = cut_rows(row_bytes + lengths * value_bytes, blocksize).tolist()
    return np.array([(stop - start, lengths[start:stop].sum()) for start, stop in pairwise(edges)])


def _lists_of_lengths(place: tuple[int, int] | None, lengths: NDArray) -> Column:
    """`place` is the block's first row and its count of values, if those were computed."""
    lists = tree.of_lengths([Level(_checked_lengths(lengths))], Origin(place and place[0]))
    if place and tree.value_counts(lists) != (place[1],):
        raise ValueError("lengths have changed since they were summed; persist() them first")
    return lists


def _only_lengths(
    lengths: Stream, partitioning: Partitioning, counts: Counts | None, value_budget: int
) -> Frame:
    places = list(zip(partitioning.first_rows(), counts)) if counts else [None] * partitioning.count
    lists = streams.apply("split", _lists_of_lengths, lengths, each=places)
    blocks = Blocks(lists, lists, ValueCounts((counts,) if counts else None, lists), value_budget)
    return Frame.of_list(partitioning, LazyColumn.of(ListType(NO_VALUES), blocks))


def lists_for(
    lengths: Dense | Entries, total: int, value_bytes: float, blocksize: int, row_bytes: float = 8
) -> Frame:
    """Rows of these lengths, in blocks that are sized for `total` values, but without them."""
    sizing_options: dict[str, Any] = {
        "value_bytes": value_bytes,
        "row_bytes": row_bytes,
        "blocksize": blocksize,
    }
    if isinstance(lengths, np.ndarray):
        stream: Stream = streams.from_objects("lengths", [lengths.copy()])
        by_block = [_pieces(lengths, value_bytes, row_bytes, blocksize)]
    else:
        stream = from_array(lengths)
        by_block = collect(streams.apply("find-cuts", _pieces, stream, **sizing_options))
    pieces = np.concatenate(by_block)
    if pieces[:, 1].sum() != total:
        raise ValueError(
            f"lengths add up to {pieces[:, 1].sum()}, and tensor has {total} entries along axis 0"
        )
    edges = merged_edges((pieces @ [row_bytes, value_bytes]).tolist(), blocksize)
    sizes, counts = map(tuple, np.add.reduceat(pieces, edges[:-1]).T.tolist())
    stream = recut_stream(stream, tuple(int(block[:, 0].sum()) for block in by_block), sizes)
    rows = _only_lengths(
        stream, Partitioning.known(sizes, blocksize), counts, math.ceil(value_bytes)
    )
    return block_sizes.without_empty_blocks(rows)


def _pairs(items: Partitioning, lengths: Dense) -> bool:
    """Whether lengths go with the unmeasured items of some rows, as concat leaves them."""
    return isinstance(items, OfItems) and not items.measured and pairs_with(lengths, items.rows)


def _split_lists(lists: Frame, lengths: Dense, blocksize: int) -> Frame:
    if _pairs(lists.partitioning, lengths):
        return _paired(lists, lengths, lists.partitioning)
    total = sum(lists.partitioning.measure())
    average = lists.partitioning.count * lists.partitioning.blocksize / max(total, 1)
    return with_values(lists_for(lengths, total, average, blocksize), lists)


def _paired(tensor: Frame | Dense, lengths: Dense, items: Partitioning) -> Frame:
    """Each chunk of lengths goes with one of the tensor, which the tasks check."""
    length_entries = entries_of(lengths, items.blocksize)
    rows = _only_lengths(length_entries.stream, length_entries.rows, None, 0)
    return block_sizes.without_empty_blocks(with_values(rows, tensor, is_paired=True))


def split(tensor: Frame | Dense, lengths: Dense, blocksize: int) -> Frame:
    if isinstance(tensor, Frame):
        return _split_lists(tensor, lengths, blocksize)
    value_bytes = entry_size(tensor.dtype, inner_shape(tensor, "tensor"))
    items = entries_of(tensor, blocksize).rows
    is_foreign = isinstance(lengths, da.Array) and own_entries(tensor) is None
    if _pairs(items, lengths) or (
        is_foreign and not items.measured and from_array(lengths).count == items.count
    ):
        return _paired(tensor, lengths, items)
    return with_values(lists_for(lengths, sum(items.measure()), value_bytes, blocksize), tensor)


def from_tensor(tensor: Dense, blocksize: int) -> Frame:
    if tensor.ndim < 2:
        raise ValueError(
            f"a tensor of shape {tensor.shape} has scalar rows; elements need at least one axis"
        )
    length, *inner = inner_shape(tensor, "tensor")
    if (have := counts_of(tensor)) is None:
        entries = entries_of(tensor, blocksize)
        stream, partitioning = entries.stream, entries.rows
    else:  # whole rows may make blocks far larger than the array's chunks
        sizes = in_steps(have, blocksize // max(entry_size(tensor.dtype, (length, *inner)), 8))
        if isinstance(tensor, da.Array) and math.prod(tensor.numblocks[1:]) > 1:
            tensor = tensor.rechunk({0: sizes})
        stream = cut_array(tensor, sizes, "tensor", "rows")
        partitioning = Partitioning.known(sizes, blocksize)
    list_type = ListType(NumpyType(tensor.dtype, tuple(inner)), length)
    lists = fixed_lists(stream, list_type, partitioning)
    return Frame.of_list(partitioning, lists)
