"""A feed's epochs, for one rank of several: how far one has come, and how to go on from there."""

import copy
import hashlib
import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from daskops.compute.random_generators import seed_words
from daskops.feed.batches import Batch, Feed
from daskops.feed.schedule import Dealt, Epoch
from daskops.graph.block_getter import BlockGetter
from daskops.kernels.ndarrays import NDArray

# So many rows of the first block, and of the last, stand for the contents of all.
_ROWS_SAMPLED = 1024
_MOST_BATCHES = 2**53  # any reader of JSON holds this exactly
Shard = tuple[int, int] | None
_STATE_VERSION = 1


class Position(NamedTuple):
    epoch: int
    left: Sequence[range] | None = None
    """The numbers of the batches that are still to come; None for all."""
    ranks: int = 0
    """Among how many ranks those were counted; 0 if they hold for any number."""


def from_batch(start: int) -> Position:
    """A place in epoch 0, whose end is not known yet."""
    return Position(0, [range(start, _MOST_BATCHES)] if start else None)


def cut(spans: Sequence[range], start: int, stop: int | None = None) -> list[range]:
    """A slice of the numbers that some ranges have, one after another."""
    shares = []
    before = 0
    for span in spans:
        shares.append(
            span[max(start - before, 0) : None if stop is None else max(stop - before, 0)]
        )
        before += len(span)
    return [span for span in shares if span]


def lanes(spans: Sequence[range], workers: int) -> list[list[range]]:
    """A stretch of batches for each worker, so that each reads its own blocks.

    The longer ones come first, as a DataLoader asks its workers in turn.
    """
    each, rest = divmod(sum(map(len, spans)), workers)
    edges = (worker * each + min(worker, rest) for worker in range(workers + 1))
    return [cut(spans, start, stop) for start, stop in pairwise(edges)]


def left_after(spans: Sequence[range], taken: int, workers: int) -> list[range]:
    """What is left once so many batches have come from the lanes in turn.

    The lane whose turn it is comes first, so that as many workers go on in the same order.
    """
    rounds, turn = divmod(taken, workers)
    left = [cut(lane, rounds + (n < turn)) for n, lane in enumerate(lanes(spans, workers))]
    return [span for lane in [*left[turn:], *left[:turn]] for span in lane]


def _as_bytes(array: NDArray) -> bytes:
    contents = repr(array.tolist()).encode() if array.dtype.kind in "OT" else array.tobytes()
    return f"{array.dtype.str}{array.shape}".encode() + contents


def fingerprint(feed: Feed) -> str:
    """Tells some rows from others by their sizes and a sample, wherever the files are."""
    lengths = feed.budgeted_lengths()  # first, since the blocks' sizes then follow
    sizes = feed.partitioning.measure()
    digest = hashlib.sha256(
        repr((list(map(int, sizes)), list(feed.lists), list(feed.others))).encode()
    )
    for array in lengths:
        digest.update(_as_bytes(array))
    filled = np.flatnonzero(sizes).tolist()
    blocks = sorted({*filled[:1], *filled[-1:]})
    for block, pool in zip(blocks, BlockGetter(feed.bundles, blocks).get(blocks) if blocks else ()):
        rows = np.unique(np.linspace(0, sizes[block] - 1, _ROWS_SAMPLED).astype(np.int64))
        for batch in feed.batches_of(pool, Dealt(rows, np.ones_like(rows))):
            lists = [batch.values] if feed.is_list else batch.values.values()
            for array in *lists, *batch.columns.values():
                digest.update(_as_bytes(array))
    return digest.hexdigest()[:32]


def ranks_of(shard: Shard) -> int:
    return 1 if shard is None else shard[1]


class Epochs:
    def __init__(self, feed: Feed, first: Epoch) -> None:
        self.feed, self._first = feed, first
        self.shard = first.shard
        self._key = None if first.seed is None else seed_words(first.seed).tolist()
        self._counts: dict[tuple[int, Shard], int] = {}

    def _epoch(self, number: int, shard: Shard) -> Epoch:
        seed = self._first.seed
        # Epoch 0 is what `batches` gives, unless the seed would change by being used.
        is_stateful = isinstance(seed, np.random.Generator | np.random.SeedSequence)
        if self._key is not None and (number or is_stateful):
            seed = [*self._key, number]
        return self._first._replace(seed=seed, shard=shard)

    def count(self, number: int, shard: Shard) -> int:
        if (number, shard) not in self._counts:
            self._counts[number, shard] = self.feed.count(self._epoch(number, shard))
        return self._counts[number, shard]

    def left(self, position: Position, shard: Shard) -> Sequence[range]:
        if position.left and position.ranks not in (0, ranks_of(shard)):
            raise ValueError(
                f"the state was saved in the middle of an epoch of {position.ranks} ranks, and "
                f"cannot be resumed by {ranks_of(shard)}; go on from the next epoch with set_epoch"
            )
        whole = range(self.count(position.epoch, shard))
        if position.left is None:
            return [whole]
        return [whole[span.start : span.stop] for span in position.left]

    def batches(self, position: Position, shard: Shard) -> Iterator[Batch]:
        epoch = self._epoch(position.epoch, shard)
        for span in filter(None, self.left(position, shard)):
            yield from islice(self.feed.batches(epoch, span.start), len(span))

    def describe(self) -> str:
        shown = {n: getattr(self._first, n) for n in ("size", "max_tokens", "bucket", "shard")}
        return ", ".join(f"{name}={value}" for name, value in shown.items() if value)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """All that decides the batches, as JSON gives it back."""
        arguments = self._first._asdict()
        del arguments["is_padded"]
        return arguments | {
            "seed": self._key and "".join(f"{word:016x}" for word in self._key),
            "shard": self.shard and list(self.shard),
            "pad": [None if fill is None else repr(fill.item()) for fill in self.feed.fills],
            "side": self.feed.side,
            "rows": fingerprint(self.feed),
        }

    def state(self, position: Position) -> dict[str, Any]:
        epoch, left, ranks = position
        spans = None if left is None else [[span.start, span.stop] for span in left]
        place = {"epoch": epoch, "left": spans, "ranks": ranks}
        return {"version": _STATE_VERSION, **place, **copy.deepcopy(self._identity)}

    def position_in(self, state: Mapping[str, Any]) -> Position:
        try:
            if state["version"] > _STATE_VERSION:
                raise ValueError("the state is of a later release of daskops; upgrade to load it")
            differing = [name for name, value in self._identity.items() if state[name] != value]
            left = state["left"] and [range(start, stop) for start, stop in state["left"]]
            position = Position(
                operator.index(state["epoch"]), left, operator.index(state["ranks"])
            )
        except (LookupError, TypeError):
            raise ValueError("this is not what a Loader's state_dict() gave") from None
        if arguments := [name for name in differing if name != "rows"]:
            raise ValueError(f"the state is of a loader with another {' and '.join(arguments)}")
        if differing:
            raise ValueError("the state is of other rows, or of the same rows in other blocks")
        return position
