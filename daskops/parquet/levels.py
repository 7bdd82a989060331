"""Turn a page's levels into row lengths, run by run.

Nearly every level says "another value of the same row", so only the others are ever listed:
the starts of rows, and the entries that are not values.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray, Shape
from daskops.parquet import levels_jit
from daskops.parquet.base import Leaf, Unsupported
from daskops.parquet.pages import Levels


class PageRows(NamedTuple):
    """The rows that start in a page, measured in outermost items or in slots for values."""

    head: int  # how much of the page belongs to a row that started before it
    size: int  # the head and all the lengths
    lengths: NDArray
    null_rows: NDArray
    empties: NDArray  # the entries that stand for empty and null rows
    holes: NDArray  # the slots of null values


def begins_inside_row(levels: Levels, leaf: Leaf) -> bool:
    return not len(levels_jit.find_below(levels.repetition, 1, leaf.depth, 1)[0])


def count_items(levels: Levels, count: int, leaf: Leaf) -> PageRows:
    """Lengths in outermost items, whatever is inside them."""
    return PageRows(*levels_jit.page_rows(*levels, count, leaf[1:], True))


def count_slots(levels: Levels, count: int, leaf: Leaf) -> PageRows:
    """Lengths in slots, with the null values among them."""
    found = PageRows(*levels_jit.page_rows(*levels, count, leaf[1:], False))
    if len(found.holes) and found.holes.min() < 0:
        raise Unsupported
    return found


def require_regular(
    levels: Levels,
    count: int,
    leaf: Leaf,
    empties: NDArray,
    slots: range,
    offset: int,
    sizes: NDArray,
) -> None:
    """Leave ragged inner lists to the general path, which can say what is wrong with them."""
    starts = levels_jit.find_below(levels.repetition, count, leaf.depth, leaf.depth)
    if not levels_jit.lists_are_regular(*starts, empties, slots.start, len(slots), offset, sizes):
        raise Unsupported


def first_item_sizes(levels: Levels, count: int, leaf: Leaf, ends_item: bool) -> Shape | None:
    """The inner sizes of the page's first item that is whole and has no gaps, if there is one."""
    starts, depths = levels_jit.find_below(levels.repetition, count, leaf.depth, leaf.depth)
    gaps, _ = levels_jit.find_below(levels.definition, count, leaf.value_level, leaf.slot_level)
    edges = np.concatenate([starts[depths <= 1], [count] * ends_item])
    usable = np.flatnonzero(np.diff(np.searchsorted(gaps, edges)) == 0)
    if not len(usable):
        return None
    start, stop = edges[usable[0]], edges[usable[0] + 1]
    own = depths[(starts >= start) & (starts < stop)]
    lists = [int((own <= depth).sum()) for depth in range(1, leaf.depth)] + [int(stop - start)]
    if any(inner % outer for outer, inner in pairwise(lists)):
        raise Unsupported
    return tuple(inner // outer for outer, inner in pairwise(lists))
