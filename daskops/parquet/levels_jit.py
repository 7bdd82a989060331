"""The compiled loops of `levels`."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit
from daskops.parquet.bits_jit import next_run, word

u64 = np.uint64


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return value(value), generate


@jit
def find_below(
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
            level = data[start]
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
def measure_rows(
    starts: NDArray, count: int, empties: NDArray, lengths: NDArray, empty_rows: NDArray
) -> None:
    """Row lengths from where rows start; the entry of a row in `empties` is not an item."""
    for row in range(len(starts) - 1):
        lengths[row] = starts[row + 1] - starts[row]
    if len(starts):
        lengths[len(starts) - 1] = count - starts[-1]
    row = 0
    for i in range(len(empties)):
        while row < len(starts) and starts[u64(row)] < empties[i]:
            row += 1
        if row == len(starts) or starts[row] != empties[i] or lengths[row] != 1:
            raise ValueError("its repetition and definition levels disagree")
        lengths[row], empty_rows[i] = 0, row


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
