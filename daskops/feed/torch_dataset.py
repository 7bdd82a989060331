"""A loader as PyTorch's IterableDataset. No other module imports torch."""

import os
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from daskops.feed.batches import Batch, Feed
from daskops.feed.cursor import Activity, Cursor
from daskops.feed.epochs import Position, Shard, lanes, ranks_of
from daskops.kernels.ndarrays import NDArray, with_plain_bools

# PyTorch copies 32 KiB or more on OpenMP's threads, for which a forked rank would wait for ever.
_MOST_WORKERS, _POSITION_WORDS = 1000, 4000


class SharedPosition:
    """A cursor's start, in memory that workers share, since persistent ones get no new copy."""

    def __init__(self) -> None:
        self._words = torch.zeros(_POSITION_WORDS, dtype=torch.int64)
        # For each worker, its `Activity`, and how many workers its first pass had.
        self._records = torch.zeros((_MOST_WORKERS, 4), dtype=torch.int64)
        self._owner: int | None = None
        self.claim()

    def claim(self) -> None:
        """A rank that had this from its launcher takes a copy, to share with its workers alone."""
        if self._owner != os.getpid() and get_worker_info() is None:
            self._words = self._words.clone().share_memory_()
            self._records = self._records.clone().share_memory_()
            self._owner = os.getpid()
            _POSITIONS.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.claim()
        return vars(self) | {"_owner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _POSITIONS.add(self)

    def publish(self, start: Position) -> None:
        self.claim()
        edges = [edge for span in start.left or () for edge in (span.start, span.stop)]
        words = [start.epoch, start.ranks, -1 if start.left is None else len(edges), *edges]
        self._words[: len(words)] = torch.tensor(words)
        self._records.zero_()

    def begin_pass(self, worker: int, workers: int, ranks: int) -> Position:
        """Only the first pass is resumed. A later one may have workers that the first had not."""
        epoch, counted_among, count = self._words[:3].tolist()
        passes = int(self._records[worker, 0]) + 1
        first_workers = int(self._records[0, 3]) or workers
        self._records[worker] = torch.tensor([passes, workers, ranks, first_workers])
        if count < 0 or passes > 1 or workers != first_workers:
            return Position(epoch)
        edges = self._words[3 : 3 + count].tolist()
        return Position(epoch, list(map(range, edges[::2], edges[1::2])), counted_among)

    def activity(self) -> Activity:
        return Activity(*self._records[0, :3].tolist())


_POSITIONS: weakref.WeakSet[SharedPosition] = weakref.WeakSet()


def _claim_all() -> None:
    for position in list(_POSITIONS):
        position.claim()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_claim_all)


def _as_tensor(array: NDArray) -> torch.Tensor | list[Any]:
    if array.dtype.kind in "OTUS":
        return array.tolist()
    if names := array.dtype.names:
        return [{name: record[name].tolist() for name in names} for record in array]
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "mM":
        return torch.from_numpy(array.view(np.int64))
    if array.dtype.type.__module__ == "ml_dtypes":  # such as bfloat16
        bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name))
    return torch.from_numpy(with_plain_bools(array))


def _item_names(feed: Feed, has_offsets: bool) -> list[str]:
    suffixes = ["", "_lengths", "_offsets"][: 2 + has_offsets]
    lists = ["values"] if feed.is_list else feed.lists
    names = [*(name + suffix for suffix in suffixes for name in lists), *feed.others]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"each item would have two tensors named {twice[0]!r}; rename the column")
    return names


def _in_a_worker(batches: Iterator[Batch]) -> Iterator[Batch]:
    try:
        yield from batches
    except ValueError as error:
        if not str(error).startswith("Missing dependency"):  # Dask's words for a future
            raise
        raise ValueError(
            "a DataLoader's workers cannot reach rows that are persisted on a cluster; "
            "use num_workers=0, or write the rows and read them back"
        ) from error


class TorchDataset(IterableDataset[dict[str, Any]]):
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._has_offsets = any(fill is None for fill in cursor.epochs.feed.fills)
        self._names = _item_names(cursor.epochs.feed, self._has_offsets)
        self._shared = cursor.share(SharedPosition)
        self._ranks: Shard = None
        len(self)  # measured now, so that each worker need not

    def _shard(self) -> Shard:
        """A spawned worker is in no process group, and keeps what its parent found."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
            self._ranks = (rank, ranks) if ranks > 1 else None
        return self._cursor.epochs.shard or self._ranks

    def _item(self, batch: Batch) -> dict[str, Any]:
        parts = [batch.values, batch.lengths, *([batch.offsets] if self._has_offsets else [])]
        if not self._cursor.epochs.feed.is_list:
            parts = [array for part in parts for array in part.values()]
        return dict(zip(self._names, map(_as_tensor, [*parts, *batch.columns.values()])))

    def __len__(self) -> int:
        return self._cursor.epochs.count(self._cursor.epoch, self._shard())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        shard, epochs = self._shard(), self._cursor.epochs
        if (worker := get_worker_info()) is None:
            return map(self._item, self._cursor.iterate(shard))
        start = self._shared.begin_pass(worker.id, worker.num_workers, ranks_of(shard))
        lane = lanes(epochs.left(start, shard), worker.num_workers)[worker.id]
        return map(self._item, _in_a_worker(epochs.batches(Position(start.epoch, lane), shard)))

    def __getstate__(self) -> dict[str, Any]:
        self._shard()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._cursor.workers = self._shared
