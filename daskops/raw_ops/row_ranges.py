"""Choose many stretches of a frame's rows in one step, without a position for every row."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from daskops.graph.gather import BlockParts, Gather, Part
from daskops.graph.partitioning import gathering
from daskops.kernels.block_cuts import Counts
from daskops.plan.frame import Frame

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


def rearranged(pool: Frame, places: Sequence[range]) -> Frame:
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
