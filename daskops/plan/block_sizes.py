"""Learn a frame's block sizes, change them, and keep its blocks in memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from daskops import settings
from daskops.columns.types import holds_numbers
from daskops.columns.weights import fixed_row_bytes
from daskops.graph import computation, streams
from daskops.graph.computation import collect
from daskops.graph.partitioning import Partitioning, Repartition, recut
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import (
    Counts,
    cut_rows,
    in_steps,
    merged_edges,
    parts_for,
    without_empty,
)
from daskops.kernels.ndarrays import NDArray
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn

# A block that is no more than this many times too large is not worth splitting.
TOLERATED_EXCESS = 2


def resized(frame: Frame, sizes: Sequence[int]) -> Frame:
    """The same rows in blocks of these sizes."""
    return frame.moved(recut(frame.partitioning, frame.partitioning.with_sizes(sizes)))


def compute_chunk_sizes(frame: Frame) -> Frame:
    if frame.is_list and frame.numbers is frame.lists:
        frame.items().measure()  # which counts the rows in the same pass
    return resized(frame, without_empty(frame.partitioning.measure()))


def without_empty_blocks(frame: Frame) -> Frame:
    sizes = frame.partitioning.sizes
    return frame if sizes is None or 0 not in sizes else resized(frame, without_empty(sizes))


def _add_up(size: int, *parts: NDArray, fixed: float) -> NDArray:
    total = np.full(size, fixed)
    for part in parts:
        total += part
    return total


def row_bytes(partitioning: Partitioning, columns: Sequence[LazyColumn]) -> Stream:
    """What each row weighs, in all these columns."""
    parts = [column.row_bytes() for column in columns]
    varying = [part for part in parts if isinstance(part, Stream)]
    fixed = float(sum(part for part in parts if not isinstance(part, Stream)))
    return streams.apply("weigh-rows", _add_up, partitioning.counter, *varying, fixed=fixed)


def _block_bytes(frame: Frame) -> NDArray | None:
    """What each block weighs, if that is known without computing anything."""
    if frame.partitioning.measured is None:
        return None
    sizes = np.array(frame.partitioning.measured)
    total = np.zeros(len(sizes))
    for column in frame.contents():
        if (fixed := fixed_row_bytes(column.type)) is not None:
            total += sizes * fixed
        elif holds_numbers(column.type) and (counts := column.blocks.counts.known):
            *outer, values = map(np.array, counts)
            total += 8 * (sizes + sum(outer)) + values * column.list_type.leaf.value_bytes
        else:
            return None
    return total


def _pieces(weights: NDArray, blocksize: int) -> list[tuple[int, float]]:
    """The rows and the bytes of each piece that a block is best cut into."""
    edges = cut_rows(weights, blocksize).tolist()
    return [(stop - start, float(weights[start:stop].sum())) for start, stop in pairwise(edges)]


def _merged_sizes(pieces: Sequence[tuple[int, float]], blocksize: int) -> Counts:
    """The rows of the blocks that neighbouring pieces are best joined into."""
    edges = merged_edges([weight for _, weight in pieces], blocksize)
    return without_empty([sum(rows for rows, _ in pieces[a:b]) for a, b in pairwise(edges)])


def _cut_afresh(blocks: Blocks) -> Blocks:
    """The new blocks suit the values as they are now, whatever the old ones were cut for."""
    return replace(blocks, value_budget=0)


def rechunk(frame: Frame, blocksize: int) -> Frame:
    old = frame.partitioning
    weights = _block_bytes(frame)
    if weights is not None and parts_for(weights.max(), blocksize) == 1:
        pieces = list(zip(old.measure(), weights.tolist()))
    else:
        by_row = row_bytes(old, frame.contents())
        by_block = collect(streams.apply("find-cuts", _pieces, by_row, blocksize=blocksize))
        old.note_sizes([sum(rows for rows, _ in block) for block in by_block])
        pieces = [piece for block in by_block for piece in block]
    new = Partitioning.known(_merged_sizes(pieces, blocksize), blocksize)
    return frame.moved(recut(old, new)).map_contents(lambda column: column.changed(_cut_afresh))


def read_in_blocks_of(frame: Frame, blocksize: int) -> Frame | None:
    """Unlike `rechunk`, each block reads only its own rows. None unless all come from one read."""
    found = [column.recipe.in_blocks_of(blocksize) for column in frame.contents()]
    replanned = list(filter(None, found))
    if len(replanned) < len(found) or len({partitioning for partitioning, _ in replanned}) != 1:
        return None
    columns = (column for _, column in replanned)
    return frame.map_contents(lambda _: next(columns), replanned[0][0])


def cutting_finer(old: Partitioning, sizes: Sequence[int]) -> Repartition:
    return recut(old, old.with_sizes(without_empty(sizes)))


def _finer_sizes(weights: NDArray, blocksize: int) -> tuple[list[int], int, float]:
    """The sizes to cut a block into, and its heaviest row with that row's bytes."""
    if not len(weights):
        return [0], 0, 0.0
    is_tolerable = weights.sum() <= TOLERATED_EXCESS * blocksize
    sizes = [len(weights)] if is_tolerable else np.diff(cut_rows(weights, blocksize)).tolist()
    return sizes, int(weights.argmax()), float(weights.max())


def require_within_limit(row: str, nbytes: float) -> None:
    if nbytes > (limit := settings.limits().block):
        raise ValueError(
            f"{row} would grow to {nbytes:.3g} bytes, and a row is never split, so it is past the "
            f"limit of {limit:,}; if that is right, raise daskops.limits.block in dask.config"
        )


def value_budget_of(column: LazyColumn) -> int:
    """The width of a value, in bytes, that was assumed when a list's blocks were cut."""
    value_bytes = column.list_type.leaf.value_bytes if holds_numbers(column.type) else 0
    return column.blocks.value_budget or max(value_bytes, 1)


def are_small_enough(
    partitioning: Partitioning, counts: Counts | None, value_budget: int, value_bytes: int
) -> bool:
    """Whether blocks cut for `value_budget` bytes a value are sure to suit wider values."""
    most = TOLERATED_EXCESS * partitioning.blocksize
    return (counts is not None and max(counts) * value_bytes <= most) or (
        value_bytes <= TOLERATED_EXCESS * value_budget
    )


def budget_that_fits(value_budget: int, value_bytes: int) -> int:
    """The budget of blocks that were found to suit these values, so as not to look again."""
    return max(value_budget, -(-value_bytes // TOLERATED_EXCESS))


def finer_for_weights(partitioning: Partitioning, weights: Stream) -> Repartition | None:
    """Split the blocks whose rows will weigh too much, computing those weights now."""
    blocksize = partitioning.blocksize
    by_block = collect(streams.apply("find-cuts", _finer_sizes, weights, blocksize=blocksize))
    first_row = 0
    for sizes, heaviest, nbytes in by_block:
        require_within_limit(f"row {first_row + heaviest}", nbytes)
        first_row += sum(sizes)
    partitioning.note_sizes([sum(sizes) for sizes, _, _ in by_block])
    finer = [size for sizes, _, _ in by_block for size in sizes]
    return cutting_finer(partitioning, finer) if len(finer) > partitioning.count else None


def finer_for_entries(frame: Frame, nbytes: int) -> Repartition | None:
    """Split the blocks if a result of so many bytes a row would be too large for them."""
    partitioning = frame.partitioning
    require_within_limit("each row", nbytes)
    # Every row weighs its length, at least, so a small result is bounded without counting.
    if nbytes <= 32 + (frame.list_type.length or 0) * frame.list_type.leaf.value_bytes:
        return None
    most = TOLERATED_EXCESS * partitioning.blocksize // nbytes
    bound = partitioning.row_bound
    if (bound is not None and bound <= most) or max(partitioning.measure()) <= max(most, 1):
        return None
    return cutting_finer(partitioning, in_steps(partitioning.measure(), most // TOLERATED_EXCESS))


def held_in(frame: Frame, bundles: Stream) -> Frame:
    """The same frame, from a stream of bundles that start with its contents."""
    members = (streams.unbundled(bundles, index) for index in count())
    old = frame.partitioning
    return frame.map_contents(
        lambda column: column.held_in(next(members), keeps_counts=True),
        old if old.sizes or not frame.contents() else old.counted_by(streams.unbundled(bundles, 0)),
    )


def persist(frame: Frame) -> Frame:
    if not (contents := [column.blocks.values for column in frame.contents()]):
        return frame
    return held_in(frame, computation.persist(streams.bundle(contents[0].label, contents)))
