"""Make a list by cutting a tensor into rows."""

import math
from dataclasses import replace

import dask.array as da
import numpy as np

from daskops.kernels.arrays import NDArray, item_bytes
from daskops.kernels.block import Block, no_values
from daskops.kernels.cuts import Budget, Extent, cut_rows
from daskops.ragged import streams
from daskops.ragged.align import Dense, align, as_dense, inner_shape
from daskops.ragged.parts import with_values
from daskops.ragged.recut import recut
from daskops.ragged.rows import Rows
from daskops.ragged.sizing import merge_extents, with_extents
from daskops.ragged.streams import Counts, Stream


def _checked_lengths(lengths: NDArray) -> NDArray:
    lengths = np.asarray(as_dense(lengths)).astype(np.int64, copy=False)
    if lengths.min(initial=0) < 0 or lengths.sum(dtype=float) >= 2**62:
        raise ValueError(
            f"lengths must not be negative or absurdly large, and range from {lengths.min()} to "
            f"{lengths.max()}"
        )
    return lengths


def _find_cuts(lengths: NDArray, budget: Budget) -> list[Extent]:
    return cut_rows(_checked_lengths(lengths), budget)


def _make_outline(lengths: NDArray) -> Block:
    lengths = _checked_lengths(lengths)
    return Block(no_values(int(lengths.sum())), lengths)


def outline_for(tensor: Dense, lengths: Dense, blocksize: int) -> Rows:
    """Rows of these lengths, in blocks sized for the tensor's values, but without them."""
    budget = Budget(blocksize, item_bytes(tensor.dtype, inner_shape(tensor, "tensor")))
    if isinstance(lengths, np.ndarray):
        stream, cuts = (
            streams.from_objects("lengths", [lengths.copy()]),
            [_find_cuts(lengths, budget)],
        )
    else:
        stream = streams.from_array(lengths)
        cuts = streams.collect(streams.apply("find-cuts", _find_cuts, stream, budget=budget))
    extents = merge_extents([extent for chunk in cuts for extent in chunk], budget)
    row_counts, item_counts = zip(*extents)
    if sum(item_counts) != len(tensor):
        raise ValueError(
            f"lengths add up to {sum(item_counts)}, and tensor has {len(tensor)} entries "
            "along axis 0"
        )
    stream = recut(
        stream, tuple(sum(extent.rows for extent in chunk) for chunk in cuts), row_counts
    )
    rows = with_extents(_outline(stream, None), extents)
    return replace(rows, outline=rows.data).without_empty_blocks()


def _outline(lengths: Stream, row_counts: Counts | None) -> Rows:
    return Rows(
        streams.apply("split", _make_outline, lengths),
        np.dtype(np.uint8),
        None,
        (0,),
        row_counts,
        None,
    )


def split(tensor: Dense, lengths: Dense, blocksize: int) -> Rows:
    inner_shape(tensor, "tensor")
    if not np.isnan(tensor.shape[0]):
        return with_values(outline_for(tensor, lengths, blocksize), tensor)
    if isinstance(lengths, np.ndarray):
        raise ValueError("tensor has unknown chunk sizes; call its compute_chunk_sizes() first")
    # As concat leaves them after a filter: each chunk of lengths goes with one of the tensor.
    rows = _outline(streams.from_array(lengths), streams.counts_of(lengths))
    return with_values(replace(rows, outline=rows.data), tensor).without_empty_blocks()


def _equal_rows(dense: NDArray) -> Block:
    dense = np.asarray(as_dense(dense))
    values = dense.reshape(dense.shape[0] * dense.shape[1], *dense.shape[2:])
    return Block(values, np.full(len(dense), dense.shape[1], np.int64))


def from_tensor(tensor: Dense, blocksize: int) -> Rows:
    if tensor.ndim < 2:
        raise ValueError(
            f"a tensor of shape {tensor.shape} has scalar rows; elements need at least one axis"
        )
    length, *inner = inner_shape(tensor, "tensor")
    have = streams.counts_of(tensor) if isinstance(tensor, da.Array) else (len(tensor),)
    counts = have
    if have is not None:  # whole rows may make blocks far larger than the array's chunks
        step = max(blocksize // max(item_bytes(tensor.dtype, (length, *inner)), 8), 1)
        counts = tuple(min(step, n - at) for n in have for at in range(0, n, step)) or (0,)
    if isinstance(tensor, da.Array) and counts and math.prod(tensor.numblocks[1:]) > 1:
        tensor = tensor.rechunk({0: counts})
    stream = align(tensor, counts, getattr(tensor, "numblocks", (1,))[0], "tensor", "rows")
    rows = Rows(
        streams.apply("from-tensor", _equal_rows, stream),
        tensor.dtype,
        length,
        tuple(inner),
        counts,
        None,
    )
    return with_extents(rows, [Extent(n, n * length) for n in counts]) if counts else rows
