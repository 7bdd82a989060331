"""The moves that choose rows: by slice, by position or by mask."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Chunk
from daskops.graph import streams
from daskops.graph.alignment import check_size
from daskops.graph.gather import BlockParts, Gather, Part
from daskops.graph.partitioning import Partitioning, Repartition, gathering
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of


def _gathered(
    partitioning: Partitioning, label: str, recipes: list[BlockParts], sizes: Counts, token: Any
) -> Repartition:
    have = partitioning.measure()
    if not recipes:
        recipes = [BlockParts([Part(0, have[0], slice(0, 0))], 0)]
        sizes = (0,)
    return gathering(Gather(label, recipes, (have, token)), partitioning.with_sizes(sizes))


def _sliced_blocks(sizes: Counts, chosen: range) -> Iterator[tuple[Part, int]]:
    """Each block that has some of the chosen rows, and how many."""
    ascending = chosen if chosen.step > 0 else chosen[::-1]
    edges = list(enumerate(pairwise(accumulate(sizes, initial=0))))
    for block, (start, stop) in edges if chosen.step > 0 else reversed(edges):
        if inside := ascending[bisect_left(ascending, start) : bisect_left(ascending, stop)]:
            local = range(inside[0] - start, inside[-1] - start + 1, inside.step)
            selector: slice | range | None = local if chosen.step > 0 else local[::-1]
            if chosen.step == 1:
                selector = None if len(inside) == stop - start else slice(local.start, local.stop)
            yield Part(block, stop - start, selector), len(inside)


def by_slice(partitioning: Partitioning, window: slice) -> Repartition:
    have = partitioning.measure()
    chosen = range(sum(have))[window]
    sliced = list(_sliced_blocks(have, chosen))
    sizes = tuple(size for _, size in sliced)
    firsts = accumulate(sizes, initial=0)
    recipes = [BlockParts([part], first) for (part, _), first in zip(sliced, firsts)]
    return _gathered(
        partitioning, "slice-rows", recipes, sizes, (chosen.start, chosen.stop, chosen.step)
    )


def positions_within(partitioning: Partitioning, indices: NDArray) -> NDArray:
    """The indices, checked and counted from the start."""
    total = sum(partitioning.measure())
    if (outside := (indices < -total) | (indices >= total)).any():
        raise IndexError(f"row {indices[outside][0]} is outside the {total} rows that there are")
    return indices.astype(np.int64) % max(total, 1)


def one_row(partitioning: Partitioning, index: int) -> Repartition:
    """The row keeps its number, for messages."""
    index = int(positions_within(partitioning, np.array([index]))[0])
    ((part, _),) = _sliced_blocks(partitioning.measure(), range(index, index + 1))
    return _gathered(partitioning, "take-row", [BlockParts([part], index)], (1,), index)


def blocks_holding(partitioning: Partitioning, positions: NDArray) -> NDArray:
    return np.searchsorted(offsets_of(partitioning.measure()), positions, side="right") - 1


def by_positions(partitioning: Partitioning, positions: NDArray, edges: NDArray) -> Repartition:
    """A block of the rows at the positions between each two edges."""
    have = partitioning.measure()
    blocks = blocks_holding(partitioning, positions)
    recipes = []
    starts = offsets_of(have)
    if len(positions):
        for start, stop in pairwise(edges.tolist()):
            order = np.argsort(blocks[start:stop], kind="stable")
            used, firsts = np.unique(blocks[start:stop][order], return_index=True)
            groups = np.split(positions[start:stop][order], firsts[1:])
            parts = [Part(b, have[b], rows - starts[b]) for b, rows in zip(used.tolist(), groups)]
            is_reordered = (np.diff(order) < 0).any()
            recipes.append(BlockParts(parts, start, np.argsort(order) if is_reordered else None))
    return _gathered(
        partitioning, "take-rows", recipes, tuple(np.diff(edges).tolist()), (positions, edges)
    )


class Selection(NamedTuple):
    """The rows of a block that a mask keeps."""

    size: int
    """How many rows the mask was for."""
    rows: NDArray | None
    """None if it keeps them all."""

    @property
    def kept(self) -> int:
        return self.size if self.rows is None else len(self.rows)


def selection_of(mask: NDArray) -> Selection:
    rows = np.flatnonzero(np.ma.filled(mask, False))
    return Selection(len(mask), None if len(rows) == len(mask) else rows)


def count_kept(selection: Selection, size: int | None = None) -> int:
    check_size(selection.size, selection.size if size is None else size, "the mask")
    return selection.kept


def _filter(chunk: Chunk, selection: Selection) -> Chunk:
    check_size(selection.size, tree.count_rows(chunk), "the mask")
    return tree.renumbered(tree.take(chunk, selection.rows), None)


def _filtered(stream: Stream, selections: Stream) -> Stream:
    return streams.apply("filter", _filter, stream, selections)


def by_mask(partitioning: Partitioning, masks: Stream) -> Repartition:
    selections = streams.apply("selection", selection_of, masks)
    counter = streams.apply("count-kept", count_kept, selections, partitioning.counter)
    after = Partitioning.unknown(counter, partitioning.blocksize, partitioning.row_bound)
    return Repartition(partitioning=after, stream=partial(_filtered, selections=selections))
