"""The compiled loops of `reductions`.

Each takes flat `values` in which an item is `width` numbers, and writes `width` results a row.
Indices are unsigned, which spares numba's test for negative ones and lets loops vectorise.
"""

from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit, jit_reordering_sums

# Rows up to this long take a fixed number of steps: a loop whose length changes from row to
# row costs a mispredicted branch each time, which is more than the wasted steps.
_SHORT = 8


@jit_reordering_sums
def sums(
    values: NDArray, lengths: NDArray, width: int, zero: Any, mean: bool, out: NDArray
) -> None:
    """Sums, accumulated in the type of `zero`; or means."""
    start = 0
    for row in range(len(lengths)):
        length = lengths[row]
        for lane in range(width):
            total = zero
            if width > 1:
                for i in range(length):
                    total += values[np.uint64((start + i) * width + lane)]
            elif length <= _SHORT and start + _SHORT <= len(values):
                for i in range(_SHORT):
                    value = zero + values[np.uint64(start + i)]
                    total += value if i < length else zero
            else:
                for i in range(length):
                    total += values[np.uint64(start + i)]
            if mean:
                out[np.uint64(row * width + lane)] = total / length
            else:
                out[np.uint64(row * width + lane)] = total
        start += length


@jit_reordering_sums
def squared_deviations(
    values: NDArray, lengths: NDArray, width: int, means: NDArray, out: NDArray
) -> None:
    start = 0
    for row in range(len(lengths)):
        for lane in range(width):
            total, mean = 0.0, means[row * width + lane]
            for i in range(lengths[row]):
                deviation = values[np.uint64((start + i) * width + lane)] - mean
                total += deviation * deviation
            out[row * width + lane] = total
        start += lengths[row]


@jit
def largest_keys(
    bits: NDArray, lengths: NDArray, width: int, flip: Any, fold: Any, shift: Any, out: NDArray
) -> None:
    """The value with the largest key in each row; see `reductions._ordering` for the keys."""
    word = bits.dtype.type
    lowest = word(np.iinfo(bits.dtype).min)

    def key(position: int) -> Any:
        value = word(bits[np.uint64(position)] ^ flip)
        return word(word(value ^ (fold if value < 0 else word(0))) - shift)

    start = 0
    for row in range(len(lengths)):
        length = lengths[row]
        for lane in range(width):
            best = lowest
            if width > 1:
                for i in range(length):
                    best = max(best, key((start + i) * width + lane))
            elif length <= _SHORT and start + _SHORT <= len(bits):
                for i in range(_SHORT):
                    candidate = key(start + i)
                    best = max(best, candidate if word(i) < word(length) else lowest)
            else:
                for i in range(length):
                    best = max(best, key(start + i))
            best = word(best + shift)
            out[np.uint64(row * width + lane)] = best ^ (fold if best < 0 else word(0)) ^ flip
        start += length


@jit
def extreme_positions(
    values: NDArray, lengths: NDArray, width: int, largest: bool, out: NDArray
) -> None:
    """The position of each row's first NaN, or else of its first largest or smallest value."""
    start = 0
    for row in range(len(lengths)):
        for lane in range(width if lengths[row] else 0):
            best, position = values[start * width + lane], 0
            for i in range(lengths[row]):
                value = values[np.uint64((start + i) * width + lane)]
                if value != value:
                    position = i
                    break
                if value > best if largest else value < best:
                    best, position = value, i
            out[row * width + lane] = position
        start += lengths[row]
