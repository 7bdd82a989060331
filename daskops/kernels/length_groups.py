"""Have NumPy work on all rows of one length at once.

n values have at most sqrt(2n) different lengths, so it is called that often, and not once a row.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from daskops.kernels.block_cuts import cut_rows
from daskops.kernels.memory import allocate, filled
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.kernels.runs import copy_runs, gather_runs, offsets_of

# NumPy gets about this much at a time, so that its temporaries stay in the processor's cache.
_BATCH_BYTES = 2**20


def by_length(
    function: Callable[[NDArray], NDArray],
    values: NDArray,
    lengths: NDArray,
    out: NDArray,
    new_lengths: NDArray,
    shortest: int = 1,
) -> NDArray:
    """Fill `out`, whose rows have `new_lengths`, for the rows that are at least `shortest` long.

    The function takes an array of shape ``(rows, length, *inner)``.
    """
    rows = np.flatnonzero(lengths >= shortest)
    narrow = lengths[rows].astype(np.min_scalar_type(lengths.max(initial=0)))  # for a radix sort
    rows = rows[np.argsort(narrow, kind="stable")]
    starts, new_starts = offsets_of(lengths), offsets_of(new_lengths)
    weights = lengths[rows] * entry_size(values.dtype, values.shape[1:]) + 32
    if len(rows):
        for first, stop in pairwise(cut_rows(weights, _BATCH_BYTES).tolist()):
            batch = rows[first:stop]
            old = lengths[batch]
            new = new_lengths[batch]
            gathered = gather_runs(values, starts[batch], old)
            results = allocate((new.sum(), *out.shape[1:]), out.dtype)
            edges = np.concatenate([[0], np.flatnonzero(np.diff(old)) + 1, [len(batch)]])
            here, there = offsets_of(old), offsets_of(new)
            for a, b in pairwise(edges.tolist()):
                dense = gathered[here[a] : here[b]].reshape(b - a, old[a], *values.shape[1:])
                place = results[there[a] : there[b]]
                place[...] = function(dense).reshape(place.shape)
            copy_runs(results, there[:-1], out, new_starts[batch], new)
    return out


def by_padded_length(
    function: Callable[[NDArray], NDArray],
    values: NDArray,
    lengths: NDArray,
    out: NDArray,
    shortest: int,
    padding: NDArray,
) -> None:
    """`by_length` for a function that leaves padding at a row's end, and keeps its length.

    Long rows seldom share a length. Rounded up by an eighth at most, they take far fewer calls.
    """
    rows = np.flatnonzero(lengths >= shortest)
    starts, counts = offsets_of(lengths)[rows], lengths[rows]
    step = 1 << np.maximum(np.frexp(counts)[1].astype(np.int64) - 4, 0)
    widths = -(-counts // step) * step
    for width in np.unique(widths).tolist():
        group, most = (
            np.flatnonzero(widths == width),
            max(_BATCH_BYTES // values.itemsize // width, 1),
        )
        for batch in np.split(group, range(most, len(group), most)):
            dense, places = filled(len(batch) * width, padding), np.arange(len(batch)) * width
            copy_runs(values, starts[batch], dense, places, counts[batch])
            result = function(dense.reshape(-1, width)).reshape(-1)
            copy_runs(result, places, out, starts[batch], counts[batch])
