"""The compiled loops of `hashing`. Users store these hashes, so they must never change."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import word_within
from daskops.kernels.jit import jit, jit_inline

u64 = np.uint64

_GOLDEN = u64(0x9E3779B97F4A7C15)


@jit_inline
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's last step. No two words give the same result."""
    word = (word ^ word >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> u64(27)) * u64(0x94D049BB133111EB)
    return word ^ word >> u64(31)


@jit
def hash_numbers(first: int, keys: NDArray, out: NDArray) -> None:
    for i in range(len(out)):
        out[i] = _mix(_mix(u64(first + i) * _GOLDEN + keys[0]) ^ keys[1])


@jit
def hash_runs(words: NDArray, lengths: NDArray, out: NDArray) -> None:
    """Each word is mixed with its position, so the sum needs no order of its own."""
    start = 0
    for run in range(len(lengths)):
        total, position = u64(0), u64(0)
        for i in range(lengths[run]):
            position += _GOLDEN
            total += _mix(u64(words[u64(start + i)]) + position)
        out[run] = _mix(total ^ _mix(u64(lengths[run] + 1)))
        start += lengths[run]


@jit
def hash_bytes(data: NDArray, offsets: NDArray, out: NDArray) -> None:
    for run in range(len(out)):
        at, stop = np.int64(offsets[run]), np.int64(offsets[run + 1])
        total = _mix(u64(stop - at + 1))
        position = _GOLDEN
        while at + 8 <= stop:
            total += _mix(word_within(data, at) + position)
            at = at + 8
            position = position + _GOLDEN
        rest = u64(0)
        for i in range(at, stop):
            rest = rest << u64(8) | u64(data[i])
        out[run] = _mix(total + _mix(rest + position))
