"""Cut a flat array into frames, across the edges of its chunks."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daskops.graph import streams
from daskops.graph.entries import Entries
from daskops.graph.gather import BlockParts, Gather, parts_between
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import in_steps
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.kernels.runs import offsets_of
from daskops.plan.block_sizes import require_within_limit

# Frames are next to always weighted and transformed, in copies that are larger than they are.
_SHARE_OF_A_BLOCK = 4


def _frames(signal: NDArray, size: int, step: int) -> NDArray:
    """A view, in which the frames overlap."""
    if len(signal) < size:
        return np.empty((0, size, *signal.shape[1:]), signal.dtype)
    return np.moveaxis(sliding_window_view(signal, size, axis=0)[::step], -1, 1)


def frames(signal: Entries, size: int, step: int, blocksize: int) -> Entries:
    offsets = offsets_of(signal.rows.measure())
    value_bytes = max(entry_size(signal.dtype, signal.inner), 1)
    require_within_limit("a frame", size * value_bytes)
    total = max((int(offsets[-1]) - size) // step + 1, 0)
    sizes = in_steps([total], blocksize // _SHARE_OF_A_BLOCK // (max(size, step) * value_bytes))

    def recipes() -> Iterator[BlockParts]:
        for first, stop in pairwise(offsets_of(sizes).tolist()):
            end = (stop - 1) * step + size if total else 0
            yield BlockParts(parts_between(offsets, first * step, end), None)

    stretches = Gather("overlap", list(recipes()), (offsets, sizes, size, step))(signal.stream)
    stream = streams.apply("frame", _frames, stretches, size=size, step=step)
    return Entries(
        stream, Partitioning.known(sizes, blocksize), signal.dtype, (size, *signal.inner)
    )
