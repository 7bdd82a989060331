"""The compiled loops of `runs`."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit


@jit
def copy_runs(
    source: NDArray,
    source_starts: NDArray,
    out: NDArray,
    out_starts: NDArray,
    counts: NDArray,
    words: int,
) -> None:
    for run in range(len(counts)):
        here, there = source_starts[run] * words, out_starts[run] * words
        count = counts[run] * words
        if count <= 0:
            continue
        if min(here, there) < 0 or here + count > len(source) or there + count > len(out):
            raise ValueError("a block's lengths do not match its values")
        # Unsigned indices spare numba's test for negative ones, so the loop vectorises.
        for i in range(count):
            out[np.uint64(there + i)] = source[np.uint64(here + i)]


@jit
def interleave(first: NDArray, second: NDArray, out: NDArray) -> None:
    for i in range(min(len(first), len(second))):
        out[2 * i], out[2 * i + 1] = first[i], second[i]
