"""The compiled loops of `elementwise`."""

from typing import Any

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit

# Results are checked this many at a time, while they are still in the first-level cache.
_STRIP = 2048


@jit
def magnitudes(parts: NDArray, out: NDArray, bits: NDArray, infinity: Any) -> None:
    """Magnitudes of float32 pairs, whose squares can neither overflow nor underflow float64.

    `bits` is `out` as unsigned integers, and `infinity` is that value as one.
    """
    for first in range(0, len(out), _STRIP):
        pairs = parts[2 * first : 2 * (first + _STRIP)]
        strip = out[first : first + _STRIP]
        for i in range(len(strip)):
            real, imag = np.float64(pairs[2 * i]), np.float64(pairs[2 * i + 1])
            strip[i] = np.sqrt(real * real + imag * imag)
        own_bits = bits[first : first + _STRIP]
        largest = infinity
        for i in range(len(own_bits)):
            largest = max(largest, own_bits[i])
        if largest > infinity:  # a NaN, which infinity beats
            for i in range(len(strip)):
                if np.isinf(pairs[2 * i]) or np.isinf(pairs[2 * i + 1]):
                    strip[i] = np.inf


@jit
def magnitude_bits_between(bits: NDArray, low: np.uint16, high: np.uint16, out: NDArray) -> None:
    for i in range(len(out)):
        magnitude = np.uint16(bits[i] & 0x7FFF)
        out[i] = (magnitude >= low) & (magnitude <= high)


@jit
def every_other(parts: NDArray, out: NDArray) -> None:
    for i in range(len(out)):
        out[i] = parts[2 * i]
