"""Which rows each batch of an epoch has. No value is needed for that, and at most the lengths.

All ranks draw the same order of blocks from the seed, and each takes an equal stretch of the rows
in that order, so they agree without talking. A rank goes through its blocks a few at a time: a
window. The window's rows and those left from the last one are a pool, which is shuffled and dealt
into batches. Training stalls if ranks have different numbers of batches, so a rank with too few
halves some of its own.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from daskops.columns import tree
from daskops.compute.random_generators import Seed
from daskops.graph.block_getter import in_windows
from daskops.graph.partitioning import Partitioning
from daskops.kernels.bin_packing import fill_batches
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import gather_runs, offsets_of

Rows: TypeAlias = range | NDArray


class Epoch(NamedTuple):
    """What decides which rows each batch has: the arguments of `batches`, and a loader's needs."""

    size: int | None
    max_tokens: int | None
    is_padded: bool
    bucket: bool
    seed: Seed
    drop_last: bool
    shard: tuple[int, int] | None
    mix: int
    rows: Sequence[Rows] | None = None
    """Those of each block that take part; None for all."""
    least_batches: int = 0
    """Under `max_tokens`, batches are halved until there are so many."""
    ends_with_rest: bool = False
    """Whether a short batch comes last even with `bucket`."""

    def sizes(self, partitioning: Partitioning) -> Sequence[int]:
        return partitioning.measure() if self.rows is None else list(map(len, self.rows))


class Dealt(NamedTuple):
    """A pool of rows, cut into batches."""

    rows: NDArray
    """Positions in the pool: batch after batch, and then those that wait for the next pool."""
    sizes: NDArray

    @property
    def left(self) -> NDArray:
        return self.rows[self.sizes.sum() :]

    def after(self, batches: int) -> "Dealt":
        return Dealt(self.rows[self.sizes[:batches].sum() :], self.sizes[batches:])

    def with_more_batches(self, extra: int) -> "Dealt":
        """The largest are halved. Once each has one row, empty ones are added."""
        sizes = self.sizes
        while count := min(extra, int(np.count_nonzero(sizes > 1))):
            halved = np.sort(np.argsort(-sizes, kind="stable")[:count])
            halves = sizes[halved] // 2
            sizes = np.insert(sizes, halved + 1, halves)
            sizes[halved + np.arange(count)] -= halves
            extra -= count
        return Dealt(self.rows, np.append(sizes, np.zeros(extra, sizes.dtype)))


def _share(
    epoch: Epoch, sizes: Sequence[int], order: list[int], start: int, stop: int
) -> dict[int, Rows | None]:
    """The part of each block that falls between two rows, with the blocks put in `order`."""
    share: dict[int, Rows | None] = {}
    for block, first in zip(order, offsets_of([sizes[block] for block in order]).tolist()):
        low = max(start - first, 0)
        high = min(stop - first, sizes[block])
        if low < high and epoch.rows is not None:
            share[block] = epoch.rows[block][low:high]
        elif low < high:
            share[block] = None if high - low == sizes[block] else range(low, high)
    return share or {0: range(0)}


def count_of_size(total: int, ranks: int, size: int, drop_last: bool) -> int:
    """How many batches of a fixed size each rank has."""
    return total // ranks // size if drop_last else -(-total // (ranks * size))


def _shard_sizes(rows: int, total: int, ranks: int, size: int, drop_last: bool) -> list[int]:
    """Batch sizes for a rank with so many rows, such that every rank has as many batches."""
    count = count_of_size(total, ranks, size, drop_last)
    if drop_last:
        return [size] * count
    sizes = [size] * (rows // size) + ([rows % size] if rows % size else [])
    if len(sizes) < count:  # other ranks have one row, and one batch, more
        last = sizes.pop() if sizes else None
        sizes += [0] if last is None else [last - last // 2, last // 2]
    return sizes


class Schedule:
    """One rank's blocks, in windows. The rows of each join those left over, and are dealt."""

    def __init__(self, partitioning: Partitioning, epoch: Epoch) -> None:
        self._epoch = epoch
        # Every rank draws the same order of blocks, and then its own order of rows.
        self._random = None if epoch.seed is None else np.random.default_rng(epoch.seed)
        order = self._draw_order(partitioning.count).tolist()
        self.share: dict[int, Rows | None] = dict.fromkeys(order)
        """The rank's rows of each block; None for all."""
        self._sizes: Iterator[int] = repeat(epoch.size or 0)
        if epoch.shard is not None or epoch.rows is not None:
            rank, ranks = epoch.shard or (0, 1)
            sizes = epoch.sizes(partitioning)
            start, stop = (sum(sizes) * edge // ranks for edge in (rank, rank + 1))
            self.share = _share(epoch, sizes, order, start, stop)
        if epoch.shard is not None:
            if epoch.size is not None and epoch.max_tokens is None:
                options = sum(sizes), ranks, epoch.size, epoch.drop_last
                self._sizes = iter(_shard_sizes(stop - start, *options))
            self._random = self._random and self._random.spawn(ranks)[rank]
        self.windows = in_windows(list(self.share), epoch.mix)
        self.extra_batches = [0] * len(self.windows)
        """What each window is to add, for this rank to have as many batches as any."""
        self.dealt = 0
        """How many windows have been dealt."""
        self._wanted = next(self._sizes, None)

    def _draw_order(self, count: int) -> NDArray:
        return np.arange(count) if self._random is None else self._random.permutation(count)

    def _of_fixed_size(self, count: int, keeps_rest: bool) -> NDArray:
        sizes = []
        while self._wanted is not None and self._wanted <= count:
            sizes.append(self._wanted)
            count -= self._wanted
            self._wanted = next(self._sizes, None)
        if keeps_rest and count and self._epoch.shard is None:
            sizes.append(count)
        return np.array(sizes, np.int64)

    def _within_budget(self, lengths: NDArray, budget: int, keeps_rest: bool) -> NDArray:
        most_rows, is_padded = self._epoch.size or budget, self._epoch.is_padded
        sizes = fill_batches(lengths, budget, most_rows, is_padded)
        if keeps_rest or not len(sizes):
            return sizes
        last = lengths[-sizes[-1] :]
        # It is full if it has no room for one more of its longest row.
        probe = np.append(last, last.max())
        is_full = len(fill_batches(probe, budget, most_rows, is_padded)) > 1
        is_final = self.dealt == len(self.windows)
        return sizes if is_full and is_final else sizes[:-1]

    def deal(self, count: int, lengths: Callable[[], NDArray], skipped: int = 0) -> Dealt:
        """Deal the next window's pool. The first `skipped` batches may have any of its rows."""
        epoch, extra = self._epoch, self.extra_batches[self.dealt]
        self.dealt += 1
        keeps_rest = self.dealt == len(self.windows) and not epoch.drop_last
        rows = self._draw_order(count)
        if epoch.max_tokens is not None:
            known = lengths()
            rows = rows[np.argsort(known[rows], kind="stable")] if epoch.bucket else rows
            sizes = self._within_budget(known[rows], epoch.max_tokens, keeps_rest)
        else:
            sizes = self._of_fixed_size(count, keeps_rest)
            if epoch.bucket and skipped < len(sizes):  # those left over are of any length
                used = rows[: sizes.sum()]
                used[:] = used[np.argsort(lengths()[used], kind="stable")]
        if epoch.bucket:
            order = self._draw_order(len(sizes))
            if epoch.ends_with_rest:
                order = order[np.argsort(-sizes[order], kind="stable")]
            rows[: sizes.sum()] = gather_runs(rows, offsets_of(sizes)[order], sizes[order])
            sizes = sizes[order]
        return Dealt(rows, sizes).with_more_batches(extra)


def _rehearsed(partitioning: Partitioning, epoch: Epoch, lengths: Sequence[NDArray]) -> NDArray:
    """The batches and the rows that each window gives a rank, as two lines."""
    # A generator, or a seed sequence that spawns, changes by being used.
    schedule = Schedule(partitioning, epoch._replace(seed=copy.deepcopy(epoch.seed)))
    pool = lengths[0][:0]
    counts = []
    for window in schedule.windows:
        parts = (tree.take(lengths[block], schedule.share[block]) for block in window)
        pool = np.concatenate([pool, *parts])
        dealt = schedule.deal(len(pool), pool.view)
        counts.append((len(dealt.sizes), dealt.sizes.sum()))
        pool = pool[dealt.left]
    return np.array(counts).T


class Quota(NamedTuple):
    batches: int
    """Of every rank."""
    extra: list[int]
    """What each of this rank's windows adds to reach that."""


def quota_within_budget(
    partitioning: Partitioning, epoch: Epoch, lengths: Sequence[NDArray]
) -> Quota:
    """Under `max_tokens` the number of batches is found by going through every rank's epoch."""
    rank, ranks = epoch.shard or (0, 1)
    shards = [epoch.shard and (other, ranks) for other in range(ranks)]
    counts = [_rehearsed(partitioning, epoch._replace(shard=shard), lengths) for shard in shards]
    most = max(epoch.least_batches, *(int(batches.sum()) for batches, _ in counts))
    batches, rows = counts[rank]
    lacking, spare = most - int(batches.sum()), offsets_of(rows - batches).tolist()
    # Each window takes its share of the halving, by the rows that it has to spare.
    running = [min(lacking, spare[-1]) * n // max(spare[-1], 1) for n in spare[:-1]]
    return Quota(most, np.diff([*running, lacking]).tolist())
