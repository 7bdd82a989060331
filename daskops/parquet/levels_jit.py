"""The compiled loops of `levels`."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit
from daskops.parquet.bits_jit import next_run, word

u64 = np.uint64


@intrinsic
def _trailing_zeros(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return value(value), generate


@jit
def _list_below(
    data: NDArray, count: int, highest: int, below: int, positions: NDArray, levels: NDArray
) -> int:
    """List the levels under `below`, and say how many; -1 if `positions` is too small.

    A run of higher levels costs nothing, however long.
    """
    width = 0
    while highest >> width:
        width += 1
    mask, room = u64((1 << width) - 1), min(len(positions), len(levels))
    at = done = found = 0
    while done < count:
        packed, length, start, at = next_run(data, at, width, count - done)
        if not packed:
            level = np.int64(data[start])
            if level > highest:
                raise ValueError("a level is higher than the schema allows")
            if level < below:
                if found + length > room:
                    return -1
                for i in range(length):
                    positions[found], levels[found] = done + i, level
                    found += 1
        elif width == 1:
            for first in range(0, length, 64):
                if found + 64 > room:
                    return -1
                zeros = ~word(data, start + (first >> 3)) & ~u64(0) >> u64(
                    max(first + 64 - length, 0)
                )
                while zeros:
                    positions[u64(found)] = done + first + np.int64(_trailing_zeros(zeros))
                    levels[u64(found)] = 0
                    found += 1
                    zeros &= zeros - u64(1)
        else:
            for first in range(0, length, 8):
                if found + 8 > room:
                    return -1
                bits, top = word(data, start + (first >> 3) * width), 0
                for i in range(min(8, length - first)):
                    level = np.int64(bits & mask)
                    bits >>= u64(width)
                    positions[u64(found)], levels[u64(found)] = done + first + i, level
                    found += level < below
                    top = max(top, level)
                if top > highest:
                    raise ValueError("a level is higher than the schema allows")
        done += length
    return found


@jit
def find_below(data: NDArray, count: int, highest: int, below: int) -> tuple[NDArray, NDArray]:
    """The positions of the levels under `below`, and those levels."""
    room = min(count, 30_000)  # grown only as levels are really found
    while True:
        positions, levels = np.empty(room + 64, np.int32), np.empty(room + 64, np.uint8)
        found = _list_below(data, count, highest, below, positions, levels)
        if found >= 0:
            return positions[:found], levels[:found]
        room = min(count, room * 16)


@jit
def _measure_rows(
    starts: NDArray, count: int, gaps: NDArray, levels: NDArray, item_level: int, slot_level: int
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Sort the entries that are not values into empty rows and null values, and measure rows.

    Gives the rows' lengths, the null rows, the empty rows' entries and the null values' slots,
    where -1 stands for an inner list that is null or empty.
    """
    rows = len(starts)
    lengths = np.empty(rows, np.int64)
    for row in range(rows - 1):
        lengths[row] = starts[row + 1] - starts[row]
    if rows:
        lengths[rows - 1] = count - starts[rows - 1]
    null_rows, empties = np.empty(len(gaps), np.int64), np.empty(len(gaps), np.int64)
    holes = np.empty(len(gaps), np.int64)
    row = null_count = empty_count = hole_count = 0
    for i in range(len(gaps)):
        if levels[i] >= item_level:
            holes[hole_count] = gaps[i] - empty_count if levels[i] >= slot_level else -1
            hole_count += 1
            continue
        while row < rows and starts[u64(row)] < gaps[i]:
            row += 1
        if row == rows or starts[row] != gaps[i] or lengths[row] != 1:
            raise ValueError("its repetition and definition levels disagree")
        lengths[row], null_rows[null_count], empties[empty_count] = 0, row, gaps[i]
        null_count += levels[i] < item_level - 1
        empty_count += 1
    return lengths, null_rows[:null_count], empties[:empty_count], holes[:hole_count]


@jit
def page_rows(
    repetition: NDArray, definition: NDArray, count: int, leaf: tuple[int, ...], in_items: bool
) -> tuple[int, int, NDArray, NDArray, NDArray, NDArray]:
    """The fields of `levels.PageRows`."""
    depth, item_level, slot_level, value_level = leaf
    starts, depths = find_below(repetition, count, depth, min(depth, 2) if in_items else 1)
    gaps, levels = find_below(
        definition, count, value_level, item_level if in_items else value_level
    )
    if in_items and depth > 1:  # `starts` are those of items: count in them instead of in entries
        rows = gap = 0
        for item in range(len(starts)):
            if gap < len(gaps) and gaps[gap] == starts[item]:
                gaps[gap] = item
                gap += 1
            if depths[item] == 0:
                starts[rows] = item
                rows += 1
        if gap < len(gaps):
            raise ValueError("its repetition and definition levels disagree")
        starts, count = starts[:rows], len(starts)
    lengths, null_rows, empties, holes = _measure_rows(
        starts, count, gaps, levels, item_level, slot_level
    )
    return (
        starts[0] if len(starts) else count,
        count - len(empties),
        lengths,
        null_rows,
        empties,
        holes,
    )


@jit
def lists_are_regular(
    positions: NDArray,
    levels: NDArray,
    empties: NDArray,
    first: int,
    count: int,
    offset: int,
    sizes: NDArray,
) -> bool:
    """Whether the inner lists that start at `positions` hold `sizes` slots at each depth.

    Only `count` of the page's slots from `first` matter; they follow `offset` in the block.
    """
    expected, passed = first + -offset % sizes[-1], 0
    for i in range(len(positions)):
        if passed < len(empties) and empties[passed] == positions[i]:
            passed += 1
        elif first <= positions[i] - passed < first + count:
            depth = 1
            while depth < len(sizes) and (offset + expected - first) % sizes[depth - 1]:
                depth += 1
            if positions[i] - passed != expected or max(levels[i], 1) != depth:
                return False
            expected += sizes[-1]
    return expected >= first + count
