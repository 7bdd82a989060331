"""The compiled loops of `scans`. A value is `width` numbers, each with a scan of its own."""

from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit

u64 = np.uint64

# Any row up to this length writes this many results, for the reason that `runs_jit` gives.
_SHORT = 8


@jit
def accumulate(
    values: NDArray, lengths: NDArray, width: int, multiplies: bool, out: NDArray
) -> None:
    """Running sums or products, in the dtype of `out`."""
    start = 0
    number = out.dtype.type
    for row in range(len(lengths)):
        count = lengths[row] * width
        if width == 1 and count <= _SHORT and start <= len(values) - _SHORT:
            total = out[u64(start)] = number(values[u64(start)])
            for i in range(1, _SHORT):
                value = number(values[u64(start + i)])
                total = out[u64(start + i)] = number(total * value if multiplies else total + value)
        elif width == 1 and count:
            total = out[u64(start)] = number(values[u64(start)])
            for i in range(start + 1, start + count):
                value = number(values[u64(i)])
                total = out[u64(i)] = number(total * value if multiplies else total + value)
        elif count:
            for i in range(start, start + width):
                out[u64(i)] = values[u64(i)]
            for i in range(start + width, start + count):
                total = out[u64(i - width)]
                value = number(values[u64(i)])
                out[u64(i)] = total * value if multiplies else total + value
        start += count


@jit
def unwrap(
    values: NDArray, lengths: NDArray, width: int, period: Any, least_jump: Any, out: NDArray
) -> None:
    """`period` and `least_jump` have the values' dtype."""
    start = 0
    number = out.dtype.type
    half = number(period / 2)
    for row in range(len(lengths)):
        stop = start + lengths[row] * width
        if stop > start:
            for lane in range(width):
                out[start + lane] = values[start + lane]
                correction = number(0)
                for i in range(start + lane + width, stop, width):
                    step = values[u64(i)] - values[u64(i - width)]
                    if not abs(step) < least_jump:
                        wrapped = number((step + half) % period) - half
                        correction += (half if wrapped == -half and step > 0 else wrapped) - step
                    out[u64(i)] = values[u64(i)] + correction
        start = stop
