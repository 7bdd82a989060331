"""Choose rows: by position, by slice or by mask."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray, offsets_of
from daskops.ragged import streams
from daskops.ragged.align import Dense, align_to_rows, check_size
from daskops.ragged.recut import Recipe, Source, gather, take
from daskops.ragged.rows import Rows
from daskops.ragged.streams import Counts


def _gathered(rows: Rows, label: str, recipes: list[Recipe], counts: Counts, token: Any) -> Rows:
    if not recipes:
        recipes, counts = [Recipe([Source(0, slice(0))], 0)], (0,)
    items: Counts | None = (0,) if counts == (0,) else None
    if rows.item_counts and all(
        len(r.sources) == 1 and r.sources[0].selector is None for r in recipes
    ):
        items = tuple(rows.item_counts[recipe.sources[0].block] for recipe in recipes)
    return rows.select_rows(lambda stream: gather(label, stream, recipes, token), counts, items)


def _sliced_blocks(counts: Counts, chosen: range) -> Iterator[tuple[Source, int]]:
    """Each block that has some of the chosen rows, and how many."""
    ascending = chosen if chosen.step > 0 else chosen[::-1]
    edges = list(enumerate(pairwise(accumulate(counts, initial=0))))
    for block, (start, stop) in edges if chosen.step > 0 else reversed(edges):
        if own := ascending[bisect_left(ascending, start) : bisect_left(ascending, stop)]:
            local = range(own[0] - start, own[-1] - start + 1, own.step)
            if chosen.step != 1:
                yield Source(block, local if chosen.step > 0 else local[::-1]), len(own)
            else:
                whole = len(own) == stop - start
                yield Source(block, None if whole else slice(local.start, local.stop)), len(own)


def by_slice(rows: Rows, window: slice) -> Rows:
    if window == slice(None):
        return rows
    counts = rows.known_row_counts("slicing rows")
    chosen = range(sum(counts))[window]
    found = list(_sliced_blocks(counts, chosen))
    sizes = tuple(size for _, size in found)
    recipes = [
        Recipe([source], first) for (source, _), first in zip(found, accumulate(sizes, initial=0))
    ]
    return _gathered(rows, "slice-rows", recipes, sizes, (chosen.start, chosen.stop, chosen.step))


def one_row(rows: Rows, index: int) -> Rows:
    """A list of one row, which keeps its number for messages."""
    counts = rows.known_row_counts("taking a row")
    if not -sum(counts) <= index < sum(counts):
        raise IndexError(f"row {index} is outside a list of {sum(counts)} rows")
    index %= sum(counts)
    ((source, _),) = _sliced_blocks(counts, range(index, index + 1))
    return _gathered(rows, "take-row", [Recipe([source], index)], (1,), index)


def by_indices(rows: Rows, indices: NDArray) -> Rows:
    counts = rows.known_row_counts("taking rows by position")
    total, starts = sum(counts), offsets_of(counts)
    if (outside := (indices < -total) | (indices >= total)).any():
        raise IndexError(f"row {indices[outside][0]} is outside a list of {total} rows")
    indices = indices.astype(np.int64) % max(total, 1)
    blocks = np.searchsorted(starts, indices, side="right") - 1
    # Begin a new block whenever the rows taken add up to about one old block.
    shares = np.cumsum(1 / np.array(counts)[blocks])
    edges = [0, *(np.flatnonzero(np.diff(np.floor(shares - 1e-9))) + 1).tolist(), len(indices)]
    recipes = []
    for start, stop in pairwise(edges if len(indices) else []):
        order = np.argsort(blocks[start:stop], kind="stable")
        used, firsts = np.unique(blocks[start:stop][order], return_index=True)
        groups = np.split(indices[start:stop][order], firsts[1:])
        sources = [Source(block, own - starts[block]) for block, own in zip(used.tolist(), groups)]
        recipes.append(
            Recipe(sources, start, np.argsort(order) if (np.diff(order) < 0).any() else None)
        )
    return _gathered(rows, "take-rows", recipes, tuple(np.diff(edges).tolist()), indices)


def _filter(item: Any, mask: NDArray) -> Any:
    check_size(mask, len(item), "the mask")
    return take(item, np.flatnonzero(np.ma.filled(mask, False)))


def by_mask(rows: Rows, mask: Dense) -> Rows:
    masks = align_to_rows(mask, rows, "the mask")
    return rows.select_rows(lambda stream: streams.apply("filter", _filter, stream, masks), None)
