"""Line other arrays and lists up with a list's blocks. Dask would broadcast a mismatch silently."""

import math
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np

from daskops.kernels.arrays import NDArray, Shape, offsets_of
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.recut import recut
from daskops.ragged.rows import Rows, unknown_sizes
from daskops.ragged.streams import Counts, Stream

Dense = da.Array | NDArray


def as_dense(value: Any) -> Dense:
    if isinstance(value, da.Array):
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError("masked entries have no value to use; call filled() on the array first")
    return np.asarray(value)


def inner_shape(array: Dense, what: str) -> Shape:
    if array.ndim == 0:
        raise ValueError(f"{what} needs at least one axis")
    if any(math.isnan(size) for size in array.shape[1:]):
        raise ValueError(f"{what} has inner axes of unknown size; call its compute_chunk_sizes()")
    return tuple(map(int, array.shape[1:]))


def check_total(total: int, counts: Counts, what: str, unit: str) -> None:
    if total != sum(counts):
        raise ValueError(f"{what} has {total} entries, and the list has {sum(counts)} {unit}")


def align(array: Dense, counts: Counts | None, blocks: int, what: str, unit: str) -> Stream:
    """`array` cut along axis 0 like a list's rows or values. Tasks must still `check_size`."""
    inner_shape(array, what)
    have = streams.counts_of(array) if isinstance(array, da.Array) else (len(array),)
    if counts is not None and have is not None:
        check_total(sum(have), counts, what, unit)
        if isinstance(array, da.Array):
            return recut(streams.from_array(array), have, counts)
        edges = offsets_of(counts)
        return streams.from_objects("array", [array[a:b].copy() for a, b in pairwise(edges)])
    if not isinstance(array, da.Array) or (array.numblocks[0] != blocks and have is not None):
        raise unknown_sizes(f"lining {what} up with the {unit}")
    if array.numblocks[0] != blocks:
        raise ValueError(
            f"{what} has {array.numblocks[0]} chunks of unknown size and the list has "
            f"{blocks} blocks; "
            "call compute_chunk_sizes() on the array, and rows = rows.compute_chunk_sizes()"
        )
    return streams.from_array(array)


def align_to_rows(array: Dense, rows: Rows, what: str) -> Stream:
    return align(array, rows.row_counts, rows.block_count, what, "rows")


def check_size(part: Any, expected: int, what: str) -> None:
    if len(part) != expected:
        raise ValueError(
            f"{what} does not line up with the list: a block has {len(part)} entries where "
            f"{expected} are needed; if the totals agree, call compute_chunk_sizes() on both, "
            "as in rows = rows.compute_chunk_sizes()"
        )


def check_same_lengths(left: Block, right: Block) -> None:
    check_size(right, len(left), "the other list")
    if left.lengths is not right.lengths and (difference := _first_difference(left, right)):
        raise ValueError(difference)


def _first_difference(left: Block, right: Block) -> str | None:
    differs = left.lengths != right.lengths
    if not differs.any():
        return None
    row = int(differs.argmax())
    return (
        f"the lists' lengths differ, first at {left.name_row(row)}: "
        f"{left.lengths[row]} and {right.lengths[row]}"
    )


def align_lists(left: Rows, right: Rows, *, same_lengths: bool = True) -> Rows:
    """`right`, cut at the rows where `left` is."""
    if left.row_counts is None or right.row_counts is None:
        if left.block_count != right.block_count:
            raise unknown_sizes("combining lists that are cut differently")
        return right
    if sum(left.row_counts) != sum(right.row_counts):
        raise ValueError(
            f"one list has {sum(left.row_counts)} rows and the other {sum(right.row_counts)}"
        )
    aligned = right.recut(left.row_counts)
    if (
        same_lengths
        and left.item_counts
        and right.item_counts
        and sum(left.item_counts) != sum(right.item_counts)
    ):
        # The job is bound to fail. Tasks run in no set order, so look for the first fault now.
        found = streams.apply(
            "compare-lengths", _first_difference, left.structure, aligned.structure
        )
        raise ValueError(next(filter(None, streams.collect(found))))
    return aligned
