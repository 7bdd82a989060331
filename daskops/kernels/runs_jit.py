"""The compiled loops of `runs`."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import count_ones, word_within
from daskops.kernels.jit import jit, jit_inline

u64 = np.uint64

# A loop whose length changes from run to run costs a mispredicted branch for each. So where
# output is written in order, any short run writes this many words, and the next goes over them.
_SHORT = 8
_LOW_BITS = u64(0x7F7F7F7F7F7F7F7F)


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
        here = source_starts[run] * words
        there = out_starts[run] * words
        count = counts[run] * words
        if count <= 0:
            continue
        if min(here, there) < 0 or here + count > len(source) or there + count > len(out):
            raise ValueError("a block's lengths do not match its values")
        # Unsigned indices spare numba's test for negative ones, so the loop vectorises.
        for i in range(count):
            out[u64(there + i)] = source[u64(here + i)]


@jit
def interleave(first: NDArray, second: NDArray, out: NDArray) -> None:
    for i in range(min(len(first), len(second))):
        out[2 * i] = first[i]
        out[2 * i + 1] = second[i]


@jit
def gather_runs(
    source: NDArray, starts: NDArray, counts: NDArray, words: int, out: NDArray
) -> None:
    there = 0
    for run in range(len(counts)):
        here = starts[run] * words
        count = counts[run] * words
        if (
            u64(count) <= _SHORT
            and 0 <= here <= len(source) - _SHORT
            and there <= len(out) - _SHORT
        ):
            for i in range(_SHORT):
                out[u64(there + i)] = source[u64(here + i)]
        elif count:
            if min(here, count) < 0 or here + count > len(source) or there + count > len(out):
                raise ValueError("a block's lengths do not match its values")
            for i in range(count):
                out[u64(there + i)] = source[u64(here + i)]
        there += count


@jit
def repeat(entries: NDArray, counts: NDArray, words: int, out: NDArray) -> None:
    there = 0
    for run in range(len(counts)):
        count = counts[run]
        if words == 1 and u64(count) <= _SHORT and there <= len(out) - _SHORT:
            entry = entries[run]
            for i in range(_SHORT):
                out[u64(there + i)] = entry
        elif count < 0 or there + count * words > len(out):
            raise ValueError("a block's lengths do not match its values")
        elif words == 1:
            entry = entries[run]
            for i in range(count):
                out[u64(there + i)] = entry
        else:
            for i in range(count):
                for word in range(words):
                    out[u64(there + i * words + word)] = entries[u64(run * words + word)]
        there += count * words


@jit
def count_up(firsts: NDArray, counts: NDArray, step: int, out: NDArray) -> None:
    """For each run, so many numbers from its first on."""
    there = 0
    for run in range(len(counts)):
        first = firsts[run]
        count = counts[run]
        if u64(count) <= _SHORT and there <= len(out) - _SHORT:
            for i in range(_SHORT):
                out[u64(there + i)] = first + i * step
        elif count < 0 or there + count > len(out):
            raise ValueError("a block's lengths do not match its values")
        else:
            for i in range(count):
                out[u64(there + i)] = first + i * step
        there += count


@jit_inline
def _count_true(word: np.uint64) -> int:
    return np.int64(count_ones(((word & _LOW_BITS) + _LOW_BITS | word) & ~_LOW_BITS))


@jit
def count_marked(mask: NDArray, lengths: NDArray, out: NDArray) -> int:
    """How many of each run's bytes are not 0, and how many in all."""
    start = total = 0
    for run in range(len(lengths)):
        length = lengths[run]
        count = 0
        if u64(length) <= 8 and start <= len(mask) - 8:
            unwanted = ~u64(0) << u64(4 * length) << u64(4 * length)  # no shift may be by 64
            count = _count_true(word_within(mask, start) & ~unwanted)
        elif length < 0 or start + length > len(mask):
            raise ValueError("a block's lengths do not match its values")
        else:
            for i in range(length):
                count += mask[u64(start + i)] != 0
        out[run] = count
        start = start + length
        total = total + count
    if start != len(mask):
        raise ValueError("a block's lengths do not match its values")
    return total


@jit
def keep_marked(source: NDArray, mask: NDArray, words: int, out: NDArray) -> None:
    """Every value is written, and the next goes over it unless it is marked: there is no branch.

    `out` needs room for one value more than are marked.
    """
    there = u64(0)
    if words == 1:
        for i in range(len(mask)):
            out[there] = source[i]
            there += u64(mask[i] != 0)
        return
    for i in range(len(mask)):
        for word in range(words):
            out[there + u64(word)] = source[u64(i * words + word)]
        there += u64(words * (mask[i] != 0))


@jit
def fill_where_empty(lengths: NDArray, entry: NDArray, out: NDArray) -> None:
    words = len(entry)
    if words == 1:
        word = entry[0]
        for run in range(len(lengths)):
            out[run] = out[run] if lengths[run] else word
        return
    for run in range(len(lengths)):
        if not (lengths[run]):
            for i in range(words):
                out[u64(run * words + i)] = entry[i]
