"""The compiled loops of `elementwise`."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit


@jit
def magnitudes(parts: NDArray, out: NDArray) -> None:
    """Magnitudes of float32 pairs, whose squares can neither overflow nor underflow float64."""
    nans = 0
    for i in range(len(out)):
        real, imag = np.float64(parts[2 * i]), np.float64(parts[2 * i + 1])
        out[i] = np.sqrt(real * real + imag * imag)
        nans |= out[i] != out[i]
    if nans:  # rare, so kept out of the loop above: infinity wins over NaN
        for i in range(len(out)):
            if np.isinf(parts[2 * i]) or np.isinf(parts[2 * i + 1]):
                out[i] = np.inf


@jit
def magnitude_bits_between(bits: NDArray, low: np.uint16, high: np.uint16, out: NDArray) -> None:
    for i in range(len(out)):
        magnitude = np.uint16(bits[i] & 0x7FFF)
        out[i] = (magnitude >= low) & (magnitude <= high)
