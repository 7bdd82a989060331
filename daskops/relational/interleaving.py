"""Mix the rows of several tables by weight, with no shuffle.

Row j of a source is due at the time (j + 1/2) / weight, and the rows come in order of that time.
So any stretch of the result can be worked out alone, and needs a stretch of each source.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.gather import BlockParts, Gather, Part, parts_between
from daskops.graph.partitioning import Partitioning, Repartition
from daskops.graph.rereading import reread
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.plan import block_sizes
from daskops.plan.frame import Frame
from daskops.relational.concatenation import concatenate
from daskops.relational.subscripts import choose_rows

_READS_A_SHARE, _FINEST = 2, 1 / 16


def _times(starts: NDArray, counts: NDArray, weights: NDArray) -> NDArray:
    """When some rows of each source are due, one source after another."""
    sources = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(counts.sum()) + (starts - offsets_of(counts)[:-1])[sources]
    return (rows + 0.5) / weights[sources]


def _counts_among(rows: int, weights: NDArray) -> NDArray:
    """How many of the first rows each source has. Only those near its share need be compared."""
    surely = np.maximum((rows - len(weights)) * weights - 1, 0).astype(np.int64)
    maybe = ((rows + len(weights)) * weights).astype(np.int64) + 2 - surely
    first = np.argsort(_times(surely, maybe, weights), kind="stable")[: rows - surely.sum()]
    sources = np.repeat(np.arange(len(weights)), maybe)
    return surely + np.bincount(sources[first], minlength=len(weights))


def _order(starts: NDArray, counts: NDArray, held: NDArray, weights: NDArray) -> NDArray:
    """A block's rows among those that it holds of each source, which may be used many times."""
    places = [
        first + np.arange(n) % max(k, 1) for first, n, k in zip(offsets_of(held), counts, held)
    ]
    return np.concatenate(places)[np.argsort(_times(starts, counts, weights), kind="stable")]


def _running_bytes(source: Frame, needed: int) -> tuple[NDArray, NDArray]:
    """Some numbers of rows, up to those needed, and about what so many weigh.

    A block is taken to be full, unless the source is read more than once and so is worth weighing.
    """
    partitioning = source.partitioning
    sizes = np.array(partitioning.measure())
    nbytes = np.where(sizes > 0, partitioning.blocksize, 0)
    if needed > sizes.sum():
        weights = block_sizes.row_bytes(partitioning, source.contents())
        nbytes = np.maximum(collect(streams.apply("weigh-block", np.sum, weights)), 8 * sizes)
        if nbytes.sum() <= partitioning.blocksize:
            return np.array([0, needed]), np.array([0, needed * (nbytes.sum() / sizes.sum())])
    rounds = max(-(-needed // sizes.sum()), 1)
    return offsets_of(np.tile(sizes, rounds)), np.append(0, np.tile(nbytes, rounds).cumsum())


def _read_finely(source: Frame, weight: float) -> Frame:
    """In blocks smaller than its share of one of the result's, if its reader can do that."""
    blocksize = source.partitioning.blocksize
    finer = max(int(blocksize * max(weight / _READS_A_SHARE, _FINEST)), 1)
    return block_sizes.read_in_blocks_of(source, finer) or source


def _edges(sources: Sequence[Frame], weights: NDArray, rows: int, blocksize: int) -> list[int]:
    """Where to cut the result. A source's block is read on both sides of a cut."""
    running = list(map(_running_bytes, sources, _counts_among(rows, weights).tolist()))
    marks = np.concatenate([counts / weight for (counts, _), weight in zip(running, weights)])
    marks = np.unique(np.append(np.minimum(marks, rows), rows))
    nbytes = np.sum([np.interp(marks * w, *each) for each, w in zip(running, weights)], axis=0)
    is_coarse = any(source.partitioning.blocksize >= blocksize for source in sources)
    most = blocksize * (block_sizes.TOLERATED_EXCESS if is_coarse else 1)
    cuts = np.interp(np.arange(0, nbytes[-1], most), nbytes, marks)
    return np.unique([0, *cuts.astype(np.int64), rows]).tolist()


def _parts(offsets: NDArray, start: int, count: int) -> Iterator[Part]:
    """So many rows from `start` on, going round from the last block to the first."""
    total = int(offsets[-1])
    while count:
        start %= total
        taken = min(count, total - start)
        yield from parts_between(offsets, start, start + taken)
        start, count = start + taken, count - taken


def _with_blocks(source: Frame, parts: Sequence[Part]) -> Frame:
    """A block for each part, so that none is held from one use to the next."""
    chosen = source.partitioning.with_sizes([part.size for part in parts])
    step = partial(reread, blocks=[part.block for part in parts])
    return source.moved(Repartition(partitioning=chosen, stream=step))


def interleave(frames: Sequence[Frame], weights: NDArray, rows: int) -> Frame:
    """`weights` add up to 1. A source of weight 0 has a say only in the columns' types."""
    for number, (frame, weight) in enumerate(zip(frames, weights)):
        if weight and rows and not sum(frame.partitioning.measure()):
            raise ValueError(f"table {number} has no rows to interleave; give it the weight 0")
    used, blocksize = np.flatnonzero(weights).tolist(), frames[0].partitioning.blocksize
    frames = [_read_finely(frame, w) if 0 < w < 1 else frame for frame, w in zip(frames, weights)]
    sources, weights = [frames[number] for number in used], weights[used]
    offsets = [offsets_of(source.partitioning.measure()) for source in sources]
    totals = np.array([each[-1] for each in offsets])
    edges = _edges(sources, weights, rows, blocksize) if rows else [0]

    needed: list[list[Part]] = [[] for _ in frames]
    plans = []
    for starts, stops in pairwise(_counts_among(edge, weights) for edge in edges):
        held, places = np.minimum(stops - starts, totals), []
        for number, blocks, start, count in zip(used, offsets, starts.tolist(), held.tolist()):
            for part in _parts(blocks, start, count):
                places.append((number, len(needed[number])))
                needed[number].append(part)
        plans.append((places, partial(_order, starts, stops - starts, held, weights)))

    copies = [
        _with_blocks(frame, parts) if parts else choose_rows(frame, slice(0, 0))
        for frame, parts in zip(frames, needed)
    ]
    whole = concatenate(copies)
    if not rows:
        return whole
    firsts = offsets_of(list(map(len, needed))).tolist()  # empty blocks have been dropped
    recipes = [
        BlockParts([needed[n][i]._replace(block=firsts[n] + i) for n, i in places], edge, order)
        for edge, (places, order) in zip(edges, plans)
    ]
    gather = Gather("interleave", recipes, (offsets, used, weights, edges))
    partitioning = Partitioning.known(np.diff(edges).tolist(), blocksize)
    return whole.moved(Repartition(partitioning=partitioning, stream=gather))
