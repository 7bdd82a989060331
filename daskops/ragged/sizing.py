"""Learn a table's block sizes, change them, and keep its blocks in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from daskops import settings
from daskops.graph import running, streams
from daskops.graph.cuts import Cuts, Family, Move, recut
from daskops.graph.running import collect
from daskops.graph.streams import Stream
from daskops.kernels.arrays import NDArray
from daskops.kernels.extents import (
    cut_rows,
    in_steps,
    merged_edges,
    parts_for,
    without_empty,
)
from daskops.ragged.columns import Column, ListColumn, StructColumn
from daskops.ragged.rows import AnyRows, ListRows, Rows

# A block that is no more than this many times too large is not worth splitting.
_TOLERATED_EXCESS = 2


def _list_columns(columns: Sequence[Column]) -> Iterator[ListColumn]:
    for column in columns:
        if isinstance(column, StructColumn):
            yield from _list_columns(list(column.fields.values()))
        elif isinstance(column, ListColumn):
            yield column


def _map_lists(rows: AnyRows, function: Callable[[ListColumn], ListColumn]) -> AnyRows:
    def change(column: Column) -> Column:
        if isinstance(column, StructColumn):
            return StructColumn({name: change(own) for name, own in column.fields.items()})
        return function(column) if isinstance(column, ListColumn) else column

    return replace(rows.map_columns(change), stored=rows.stored)


def uncounted(rows: AnyRows) -> AnyRows:
    return _map_lists(rows, lambda column: replace(column, counts=None))


def with_counts(rows: AnyRows) -> AnyRows:
    """Measure the cuts and count every computed list's values, in one pass."""
    waiting = [own for own in _list_columns(rows.all_columns()) if own.counts is None]
    if not waiting:
        return rows
    counters = [rows.cuts.counter, *(column.counter() for column in waiting)]
    sizes, *counts = zip(*collect(streams.bundle("block-size", counters)))
    rows.cuts.note_sizes(sizes)
    counted = {id(column): column.with_counts(list(own)) for column, own in zip(waiting, counts)}
    return _map_lists(rows, lambda column: counted.get(id(column), column))


def compute_chunk_sizes(rows: AnyRows) -> AnyRows:
    rows = with_counts(rows)
    sized = Cuts.known(without_empty(rows.cuts.measure()), rows.cuts.family)
    return rows.moved(recut(rows.cuts, sized, asks_for_sizes=True))


def without_empty_blocks(rows: AnyRows) -> AnyRows:
    sizes = rows.cuts.sizes
    if sizes is None or 0 not in sizes:
        return rows
    return rows.moved(recut(rows.cuts, Cuts.known(without_empty(sizes), rows.cuts.family), True))


def _add_up(size: int, *parts: NDArray, fixed: float) -> NDArray:
    total = np.full(size, fixed)
    for part in parts:
        total += part
    return total


def row_bytes(rows: Rows) -> Stream:
    """What each row weighs, in all the columns."""
    parts = [part for column in rows.all_columns() for part in column.row_bytes()]
    varying = [part for part in parts if isinstance(part, Stream)]
    fixed = float(sum(part for part in parts if not isinstance(part, Stream)))
    return streams.apply("weigh-rows", _add_up, rows.cuts.counter, *varying, fixed=fixed)


def _block_bytes(rows: Rows) -> NDArray | None:
    """What each block weighs, if that is known without computing anything."""
    sizes = np.array(rows.cuts.measure())
    total = np.zeros(rows.cuts.count)
    for column in rows.all_columns():
        if isinstance(column, ListColumn) and column.counts:
            *outer, values = map(np.array, column.counts)
            total += 8 * (sizes + sum(outer)) + values * column.type.value_bytes
            continue
        for part in column.row_bytes():
            if isinstance(part, Stream):
                return None
            total += sizes * part
    return total


def _pieces(weights: NDArray, blocksize: int) -> list[tuple[int, float]]:
    """The rows and the bytes of each piece that a block is best cut into."""
    edges = cut_rows(weights, blocksize).tolist()
    return [(stop - start, float(weights[start:stop].sum())) for start, stop in pairwise(edges)]


def merged_sizes(pieces: Sequence[tuple[int, float]], blocksize: int) -> tuple[int, ...]:
    """The rows of the blocks that neighbouring pieces are best joined into."""
    edges = merged_edges([weight for _, weight in pieces], blocksize)
    return without_empty([sum(rows for rows, _ in pieces[a:b]) for a, b in pairwise(edges)])


def rechunk(rows: AnyRows, blocksize: int) -> AnyRows:
    sizes = rows.cuts.known_sizes("rechunk")
    weights = _block_bytes(rows)
    if weights is not None and parts_for(weights.max(), blocksize) == 1:
        pieces = list(zip(sizes, weights.tolist()))
    else:
        found = collect(streams.apply("find-cuts", _pieces, row_bytes(rows), blocksize=blocksize))
        pieces = [piece for own in found for piece in own]
    family = Family(blocksize, rows.cuts.family.was_split)
    cuts = Cuts.known(merged_sizes(pieces, blocksize), family)
    moved = rows.moved(recut(rows.cuts, cuts, asks_for_sizes=True))
    # The new blocks suit the values as they are now, whatever the old ones were cut for.
    return with_counts(_map_lists(moved, lambda column: replace(column, room=0)))


def _splitting(cuts: Cuts, sizes: Sequence[int]) -> Move:
    # Arrays that are taken from the unsplit rows from now on can be combined with the split ones'.
    cuts.sizes = cuts.measure()
    cuts.family.was_split = True
    return recut(cuts, Cuts.known(without_empty(sizes), cuts.family))


def _finer_sizes(weights: NDArray, blocksize: int) -> tuple[list[int], int, float]:
    """The sizes to cut a block into, and its heaviest row with that row's bytes."""
    if not len(weights):
        return [0], 0, 0.0
    is_tolerable = weights.sum() <= _TOLERATED_EXCESS * blocksize
    sizes = [len(weights)] if is_tolerable else np.diff(cut_rows(weights, blocksize)).tolist()
    return sizes, int(weights.argmax()), float(weights.max())


def _require_within_limit(row: str, nbytes: float) -> None:
    if nbytes > (limit := settings.limits().block):
        raise ValueError(
            f"{row} would grow to {nbytes:.3g} bytes, and a row is never split, so it is past the "
            f"limit of {limit:,}; if that is right, raise daskops.limits.block in dask.config"
        )


def room_of(column: ListColumn) -> int:
    """The width of a value, in bytes, that was assumed when the list's blocks were cut."""
    return column.room or max(column.type.value_bytes, 1)


def has_room(cuts: Cuts, counts: Sequence[int] | None, room: int, value_bytes: int) -> bool:
    """Whether blocks that were cut for `room` bytes a value are sure to suit wider values."""
    if counts is not None and max(counts) * value_bytes <= _TOLERATED_EXCESS * cuts.blocksize:
        return True
    return value_bytes <= _TOLERATED_EXCESS * room


def noted_as_fitting(column: ListColumn) -> ListColumn:
    """A list whose blocks were found to suit its values, noting that so as not to look again."""
    return replace(column, room=max(column.room, -(-column.type.value_bytes // _TOLERATED_EXCESS)))


def room_for(cuts: Cuts, weights: Stream) -> Move | None:
    """Split the blocks whose rows will weigh too much, computing those weights now."""
    found = collect(streams.apply("find-cuts", _finer_sizes, weights, blocksize=cuts.blocksize))
    first_row = 0
    for sizes, heaviest, nbytes in found:
        _require_within_limit(f"row {first_row + heaviest}", nbytes)
        first_row += sum(sizes)
    cuts.note_sizes([sum(sizes) for sizes, _, _ in found])
    finer = [size for sizes, _, _ in found for size in sizes]
    return _splitting(cuts, finer) if len(finer) > cuts.count else None


def room_for_entries(rows: ListRows, nbytes: int) -> Move | None:
    """Split the blocks if a result of so many bytes a row would be too large for them."""
    cuts = rows.cuts
    _require_within_limit("each row", nbytes)
    # Every row weighs its length, at least, so a small result is bounded without counting.
    if nbytes <= 32 + (rows.type.length or 0) * rows.type.value_bytes:
        return None
    most = _TOLERATED_EXCESS * cuts.blocksize // nbytes
    if (cuts.row_bound is not None and cuts.row_bound <= most) or max(cuts.measure()) <= max(
        most, 1
    ):
        return None
    return _splitting(cuts, in_steps(cuts.measure(), most // _TOLERATED_EXCESS))


def persist(rows: AnyRows) -> AnyRows:
    contents = [stream for column in rows.all_columns() for stream in column.contents()]
    if not contents:
        return rows
    if len(contents) == 1:
        held = [running.persist(contents[0])]
    else:
        bundles = running.persist(streams.bundle(contents[0].label, contents))
        held = [streams.unbundled(bundles, index) for index in range(len(contents))]
    remaining = iter(held)
    cuts = rows.cuts if rows.cuts.sizes else rows.cuts.counted_by(held[0])
    return rows.map_columns(lambda column: column.with_contents(remaining), cuts)
