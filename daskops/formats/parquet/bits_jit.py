"""Checked reads of the integers that Parquet's encodings are made of."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import word_within
from daskops.kernels.jit import jit_inline

u64 = np.uint64


@intrinsic
def trailing_zeros(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return value(value), generate


@jit_inline
def varint(data: NDArray, at: int) -> tuple[np.uint64, int]:
    """An unsigned LEB128 integer, and the position after it."""
    value = u64(0)
    for shift in range(0, 70, 7):
        if not 0 <= at < len(data):
            raise ValueError("a number runs past the end of its data")
        byte = data[at]
        value |= u64(byte & 0x7F) << u64(shift)
        at += 1
        if byte < 0x80:
            return value, at
    raise ValueError("a number is longer than ten bytes")


@jit_inline
def put_varint(out: NDArray, at: int, value: int) -> int:
    while value >= 0x80:
        out[at] = value & 0x7F | 0x80
        value = value >> 7
        at = at + 1
    out[at] = value
    return at + 1


@jit_inline
def zigzag(value: np.uint64) -> np.int64:
    return np.int64(value >> u64(1)) ^ -np.int64(value & u64(1))


@jit_inline
def little_endian(data: NDArray, at: int, size: int) -> np.uint64:
    """Up to eight bytes; those past the end of `data` count as zero."""
    value = u64(0)
    for i in range(min(size, len(data) - at)):
        value |= u64(data[at + i]) << u64(8 * i)
    return value


@jit_inline
def word(data: NDArray, at: int) -> np.uint64:
    return word_within(data, at) if at + 8 <= len(data) else little_endian(data, at, 8)


@jit_inline
def next_run(data: NDArray, at: int, width: int, left: int) -> tuple[bool, int, int, int]:
    """The next run of the RLE/bit-packed hybrid, cut to the `left` values still wanted.

    Gives whether it is packed, its length, where its bytes start, and where the next run does.
    """
    header, at = varint(data, at)
    if header >> u64(32):
        raise ValueError("a run is impossibly long")
    packed = bool(header & u64(1))
    count = np.int64(header >> u64(1))
    size = count * width if packed else (width + 7) >> 3
    count = min(count * 8 if packed else count, left)
    if at + ((count * width + 7) >> 3 if packed else size) > len(data):
        raise ValueError("a run goes past the end of its page")
    return packed, count, at, at + size
