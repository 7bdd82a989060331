"""Turn a page's levels into row lengths, run by run.

Nearly every level says "another value of the same row", so only the others are ever listed:
the starts of rows, and the entries that are not values.
"""

from typing import NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.parquet import levels_jit
from daskops.parquet.base import Leaf, Unsupported
from daskops.parquet.pages import Levels


class PageRows(NamedTuple):
    """The rows that start in a page, measured in outermost items or in slots for values."""

    head: int  # how much of the page belongs to a row that started before it
    lengths: NDArray
    null_rows: NDArray
    empties: NDArray  # the entries that stand for empty and null rows
    holes: NDArray  # the slots of null values


def _find_below(data: NDArray, count: int, highest: int, below: int) -> tuple[NDArray, NDArray]:
    """The positions of the levels under `below`, and those levels."""
    room = min(count, 2**17)  # grown only as levels are really found
    while True:
        positions, levels = np.empty(room + 64, np.int32), np.empty(room + 64, np.uint8)
        found = levels_jit.find_below(data, count, highest, below, positions, levels)
        if found >= 0:
            return positions[:found], levels[:found]
        room = min(count, room * 8)


def _measure(
    starts: NDArray, count: int, empties: NDArray, is_null: NDArray, holes: NDArray
) -> PageRows:
    lengths, empty_rows = np.empty(len(starts), np.int64), np.empty(len(empties), np.int64)
    levels_jit.measure_rows(starts, count, empties, lengths, empty_rows)
    head = int(starts[0]) if len(starts) else count
    return PageRows(head, lengths, empty_rows[is_null], empties, holes)


def begins_inside_row(levels: Levels, leaf: Leaf) -> bool:
    return not len(_find_below(levels.repetition, 1, leaf.depth, 1)[0])


def count_items(levels: Levels, count: int, leaf: Leaf) -> PageRows:
    """Lengths in outermost items, whatever is inside them."""
    starts, depths = _find_below(levels.repetition, count, leaf.depth, min(leaf.depth, 2))
    empties, defined = _find_below(levels.definition, count, leaf.value_level, leaf.item_level)
    if leaf.depth > 1:
        empties = np.searchsorted(starts, empties).astype(np.int32)
        starts, count = np.flatnonzero(depths == 0).astype(np.int32), len(starts)
    return _measure(starts, count, empties, defined < leaf.item_level - 1, empties[:0])


def count_slots(levels: Levels, count: int, leaf: Leaf) -> PageRows:
    """Lengths in slots, with the null values among them."""
    starts, _ = _find_below(levels.repetition, count, leaf.depth, 1)
    empties, defined = _find_below(levels.definition, count, leaf.value_level, leaf.value_level)
    holes = empties[:0]
    if len(defined) and defined.max() >= leaf.item_level:
        is_hole = defined >= leaf.item_level
        if defined[is_hole].min() < leaf.slot_level:  # an inner list is null or empty
            raise Unsupported
        holes = (empties - np.cumsum(~is_hole))[is_hole]
        empties, defined = empties[~is_hole], defined[~is_hole]
    return _measure(starts, count, empties, defined < leaf.item_level - 1, holes)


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
    starts = _find_below(levels.repetition, count, leaf.depth, leaf.depth)
    if not levels_jit.lists_are_regular(*starts, empties, slots.start, len(slots), offset, sizes):
        raise Unsupported
