"""Line tables and arrays up, block by block. Dask would broadcast a mismatch silently."""

from collections.abc import Sequence
from itertools import pairwise

import dask.array as da
import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Chunk
from daskops.graph import streams
from daskops.graph.entries import (
    Dense,
    Entries,
    counts_of,
    entries_of,
    from_array,
    inner_shape,
    own_entries,
)
from daskops.graph.gather import recut_stream
from daskops.graph.partitioning import Partitioning, Repartition, recut
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of

# A new block may hold about this many of another table's blocks before it is cut at their edges.
_MOST_BLOCKS_COVERED = 1.5


def check_size(actual: int, expected: int, what: str) -> None:
    if actual != expected:
        raise ValueError(
            f"{what} does not line up with the rows: a block has {actual} entries where "
            f"{expected} are needed; if the totals agree, call compute_chunk_sizes() on both"
        )


def _checked(chunk: Chunk, size: int, what: str) -> Chunk:
    check_size(tree.count_rows(chunk), size, what)
    return chunk


def checked(stream: Stream, partitioning: Partitioning, what: str) -> Stream:
    """The stream, raising where a block has not as many rows as it should."""
    return streams.apply("check-size", _checked, stream, partitioning.counter, what=what)


def _finest_edges(all_edges: list[NDArray]) -> NDArray:
    """The edges of the table with most blocks, and the others' where theirs are much closer."""
    edges = max(all_edges, key=len)
    for other in all_edges:
        covered = np.diff(np.interp(edges, other, np.arange(len(other))))
        holders = np.searchsorted(edges, other[:-1], side="right") - 1
        edges = np.union1d(edges, other[:-1][covered[holders] > _MOST_BLOCKS_COVERED])
    return edges


def common_partitioning(named: Sequence[tuple[str, Partitioning]]) -> list[Repartition | None]:
    """For each table, the way to blocks that all can share; None if it has those already."""
    first_name, first = named[0]
    partitionings = [partitioning for _, partitioning in named]
    if all(map(first.equals, partitionings)):
        return [None] * len(named)
    total = sum(first.measure())
    for name, other in named:
        if sum(other.measure()) != total:
            raise ValueError(f"{first_name} has {total} rows and {name} {sum(other.measure())}")
    sizes = [0]
    if total:
        edges = _finest_edges([np.unique(offsets_of(other.measure())) for other in partitionings])
        sizes = np.diff(edges).tolist()
    shared = first.with_sizes(sizes)
    return [None if shared.equals(other) else recut(other, shared) for other in partitionings]


def cut_array(array: Dense | Entries, want: Counts, what: str, unit: str) -> Stream:
    """An array in blocks of known sizes along axis 0. Its own are computed, if they must be."""
    entries = entries_of(array)
    have = entries.rows.measure()
    if sum(have) != sum(want):
        raise ValueError(f"{what} has {sum(have)} entries, and there are {sum(want)} {unit}")
    if not isinstance(array, np.ndarray):
        return recut_stream(entries.stream, have, want)
    edges = offsets_of(want).tolist()
    return streams.from_objects("array", [array[a:b].copy() for a, b in pairwise(edges)])


def pairs_with(array: Dense | Entries, partitioning: Partitioning) -> bool:
    """Whether an array's chunks can go with some blocks one by one, without being measured.

    Ours know their rows. Nothing is known of another's unknown chunks, so tasks must `check_size`.
    """
    if (entries := own_entries(array)) is not None:
        return entries.rows.equals(partitioning)
    is_unknown = partitioning.sizes is None and counts_of(array) is None
    return is_unknown and da.asarray(array).numblocks[0] == partitioning.count


def line_up(array: Dense, partitioning: Partitioning, what: str) -> Stream:
    """An array with an entry a row, in a table's blocks. Tasks must still `check_size`."""
    inner_shape(array, what)
    if pairs_with(array, partitioning):
        return from_array(array)
    return cut_array(array, partitioning.measure(), what, "rows")
