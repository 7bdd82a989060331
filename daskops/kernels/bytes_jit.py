"""Eight bytes as one little-endian word. LLVM makes each of these loops one instruction."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit_inline

u64 = np.uint64


@intrinsic
def count_ones(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return value(value), generate


@jit_inline
def word_within(data: NDArray, at: int) -> np.uint64:
    """The caller has checked that all eight bytes are there."""
    value = u64(0)
    for i in range(8):
        value |= u64(data[u64(at) + u64(i)]) << u64(8 * i)
    return value


@jit_inline
def put_word(data: NDArray, at: int, value: np.uint64) -> None:
    """The caller has checked that there is room for all eight bytes."""
    for i in range(8):
        data[u64(at) + u64(i)] = value >> u64(8 * i)
