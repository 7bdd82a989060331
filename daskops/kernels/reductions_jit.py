"""The compiled loops of `reductions`.

Each takes flat `values` in which a value is `width` numbers, and writes `width` results a row.
Indices are unsigned, which spares numba's test for negative ones and lets loops vectorise.
"""

from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit, jit_inner, jit_reordering_sums
from daskops.kernels.lanes_jit import LANES, largest_key_lanes, sum_lanes

# Longer rows are quicker in the loops that LLVM vectorises itself.
_SHORT = 4 * LANES


@jit_inner
def _padded_tail(values: NDArray) -> tuple[NDArray, int]:
    """A copy of the last values with room to load lanes past them, and where they begin."""
    first = max(len(values) - LANES, 0)
    tail = np.zeros(2 * LANES, values.dtype)
    for i in range(first, len(values)):
        tail[i - first] = values[i]
    return tail, first


@jit_reordering_sums
def sums(
    values: NDArray, lengths: NDArray, width: int, zero: Any, mean: bool, out: NDArray
) -> None:
    """Sums, accumulated in the type of `zero`; or means."""
    start = 0
    if width > 1:
        for row in range(len(lengths)):
            for lane in range(width):
                total = zero
                for i in range(start, start + lengths[row]):
                    total += values[np.uint64(i * width + lane)]
                if mean:
                    out[row * width + lane] = total / lengths[row]
                else:
                    out[row * width + lane] = total
            start += lengths[row]
        return
    tail, tail_start = _padded_tail(values)
    for row in range(len(lengths)):
        stop = start + lengths[row]
        total = zero
        if stop - start > _SHORT:
            for i in range(start, stop):
                total += values[np.uint64(i)]
        else:
            while True:
                if start < tail_start:
                    total += sum_lanes(values, start, stop - start, zero)
                else:
                    total += sum_lanes(tail, start - tail_start, stop - start, zero)
                start += LANES
                if start >= stop:
                    break
        if mean:
            out[row] = total / lengths[row]
        else:
            out[row] = total
        start = stop


@jit
def products(values: NDArray, lengths: NDArray, width: int, one: Any, out: NDArray) -> None:
    """Accumulated in the type of `one`, which is that of `out`."""
    start = 0
    for row in range(len(lengths)):
        for lane in range(width):
            product = one
            for i in range(start, start + lengths[row]):
                product *= out.dtype.type(values[np.uint64(i * width + lane)])
            out[row * width + lane] = product
        start += lengths[row]


@jit_reordering_sums
def squared_deviations(
    values: NDArray, lengths: NDArray, width: int, means: NDArray, out: NDArray
) -> None:
    start = 0
    for row in range(len(lengths)):
        for lane in range(width):
            total = 0.0
            mean = means[row * width + lane]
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

    def value_of(key: Any) -> Any:
        value = word(key + shift)
        return value ^ (fold if value < 0 else word(0)) ^ flip

    start = 0
    if width > 1:
        for row in range(len(lengths)):
            for lane in range(width):
                best = lowest
                for i in range(start, start + lengths[row]):
                    best = max(best, key(i * width + lane))
                out[row * width + lane] = value_of(best)
            start += lengths[row]
        return
    last_load = len(bits) - LANES
    for row in range(len(lengths)):
        stop = start + lengths[row]
        best = lowest
        if stop - start <= LANES and start <= last_load:
            best = largest_key_lanes(bits, start, stop - start, flip, fold, shift)
        else:
            for i in range(start, stop):
                best = max(best, key(i))
        out[row] = value_of(best)
        start = stop


@jit
def extreme_positions(
    values: NDArray, lengths: NDArray, width: int, largest: bool, out: NDArray
) -> None:
    """The position of each row's first NaN, or else of its first largest or smallest value."""
    start = 0
    for row in range(len(lengths)):
        if lengths[row]:
            for lane in range(width):
                best = values[start * width + lane]
                position = 0
                for i in range(lengths[row]):
                    value = values[np.uint64((start + i) * width + lane)]
                    if value != value:
                        position = i
                        break
                    if value > best if largest else value < best:
                        best, position = value, i
                out[row * width + lane] = position
        start += lengths[row]
