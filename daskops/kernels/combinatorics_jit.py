"""The compiled loops of `combinatorics`."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit

u64 = np.uint64

# Members are written this many at a time, so that most rows take the same number of steps.
STEP = 16
_COUNTLESS = 2**53


@jit
def count_combinations(lengths: NDArray, k: int, out: NDArray) -> None:
    """A count that would pass `_COUNTLESS` is given as that."""

    def choose(n: int) -> int:
        count = np.int64(n >= k)
        for i in range(min(k, n - k)):
            if np.float64(count) * (n - i) / (i + 1) >= _COUNTLESS:
                return _COUNTLESS
            count = count // (i + 1) * (n - i) + count % (i + 1) * (n - i) // (i + 1)
        return count

    known = np.empty(64, np.int64)
    for n in range(len(known)):
        known[n] = choose(n)
    for row in range(len(lengths)):
        n = lengths[row]
        out[row] = known[u64(n)] if n < len(known) else choose(n)


@jit
def list_members(n: int, k: int, member: int, out: NDArray) -> None:
    """One member of each combination of `k` among `n` positions, in lexicographic order."""
    chosen = np.arange(k)
    for i in range(len(out)):
        out[i] = chosen[member]
        last = k - 1
        while last > 0 and chosen[last] == n - k + last:
            last -= 1
        chosen[last] += 1
        for later in range(last + 1, k):
            chosen[later] = chosen[later - 1] + 1


@jit
def take_members(
    values: NDArray,
    lengths: NDArray,
    counts: NDArray,
    members: NDArray,
    longest: int,
    words: int,
    out: NDArray,
) -> None:
    """`members` are those of the longest row, and then `STEP` more.

    The combinations of a shorter row are the last of those, with positions counted from the end.
    """
    stop = there = 0
    for row in range(len(lengths)):
        stop += lengths[row]
        count = counts[row]
        origin = stop - longest
        first = len(members) - STEP - count
        if words == 1 and there + count <= len(out) - STEP:
            for step in range(0, count, STEP):
                for i in range(STEP):
                    position = origin + members[u64(first + step + i)]
                    out[u64(there + step + i)] = values[u64(position)]
        else:
            for i in range(count):
                here = (origin + members[u64(first + i)]) * words
                for word in range(words):
                    out[u64((there + i) * words + word)] = values[u64(here + word)]
        there += count
