"""A feed's epochs, for one rank of several: how far one has come, and how to go on from there."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from daskops.compute.random_generators import seed_words
from daskops.feed.batches import Batch, Feed
from daskops.feed.schedule import Epoch

_MOST_BATCHES = 2**53  # any reader of JSON holds this exactly
# For a trainer that measures one epoch for all: see `Epochs._of_common_length`.
_EPOCHS_MEASURED, _DRAWS = 4, 8

Spans = tuple[range, ...]


class Dealing(NamedTuple):
    """How the rows are dealt, beyond what a loader's arguments say."""

    ranks: int = 0
    """0 if they are not sharded."""
    size: int | None = None
    """The rows of a whole step, where a trainer regroups them."""
    has_one_length: bool = False
    """Whether all epochs must have equally many batches, which `max_tokens` would not give."""


class Position(NamedTuple):
    epoch: int
    left: Spans | None = None
    """The numbers of the batches that are still to come, in every rank; None for all."""
    dealing: Dealing | None = None
    """That under which they were numbered; None if they hold for any."""
    earlier: tuple[tuple[Dealing, Spans], ...] = ()
    """What was left each time that the dealing changed. Only those rows were dealt anew."""


def from_batch(start: int, shard: tuple[int, int] | None) -> Position:
    """A place in epoch 0, whose end is not known yet."""
    left = (range(start, _MOST_BATCHES),) if start else None
    return Position(0, left, shard and Dealing(shard[1]))


def cut(spans: Sequence[range], start: int, stop: int | None = None) -> Spans:
    """A slice of the numbers that some ranges have, one after another."""
    shares = []
    before = 0
    for span in spans:
        shares.append(
            span[max(start - before, 0) : None if stop is None else max(stop - before, 0)]
        )
        before += len(span)
    return tuple(filter(None, shares))


def lanes(spans: Sequence[range], workers: int) -> list[Spans]:
    """A stretch of batches for each worker, so that each reads its own blocks.

    The longer ones come first, as a DataLoader asks its workers in turn.
    """
    each, rest = divmod(sum(map(len, spans)), workers)
    edges = (worker * each + min(worker, rest) for worker in range(workers + 1))
    return [cut(spans, start, stop) for start, stop in pairwise(edges)]


def left_after(spans: Sequence[range], taken: int, workers: int) -> Spans:
    """What is left once so many batches have come from the lanes in turn.

    The lane whose turn it is comes first, so that as many workers go on in the same order.
    """
    rounds, turn = divmod(taken, workers)
    left = [cut(lane, rounds + (n < turn)) for n, lane in enumerate(lanes(spans, workers))]
    return tuple(span for lane in [*left[turn:], *left[:turn]] for span in lane)


class Epochs:
    def __init__(self, feed: Feed, first: Epoch) -> None:
        self.feed, self.first = feed, first
        self.key = None if first.seed is None else seed_words(first.seed).tolist()
        self._counts: dict[Any, int] = {}
        self._rows_left: dict[Any, Any] = {}

    def _drawn(self, number: int, dealing: Dealing, rank: int, draw: int = 0) -> Epoch:
        seed = self.first.seed
        # Epoch 0 is what `batches` gives, unless the seed would change by being used.
        is_stateful = isinstance(seed, np.random.Generator | np.random.SeedSequence)
        if self.key is not None and (number or draw or is_stateful):
            seed = [*self.key, number, *[draw] * bool(draw)]
        return self.first._replace(
            seed=seed,
            shard=(rank, dealing.ranks) if dealing.ranks else None,
            size=dealing.size or self.first.size,
            ends_with_rest=dealing.size is not None,
        )

    def _count_drawn(self, number: int, dealing: Dealing, draw: int = 0) -> int:
        if (key := (number, dealing, draw)) not in self._counts:
            self._counts[key] = self.feed.count(self._drawn(number, dealing, 0, draw))
        return self._counts[key]

    def _common_length(self, dealing: Dealing) -> int:
        return max(self._count_drawn(number, dealing) for number in range(_EPOCHS_MEASURED))

    def _of_common_length(self, number: int, dealing: Dealing, rank: int) -> Epoch:
        """As many batches as the longest of the first few epochs.

        One with fewer halves some. One with more is drawn again, or at last takes an earlier order.
        """
        most = self._common_length(dealing)
        draws = [*((number, draw) for draw in range(_DRAWS)), (number % _EPOCHS_MEASURED, 0)]
        number, draw = next((n, d) for n, d in draws if self._count_drawn(n, dealing, d) <= most)
        return self._drawn(number, dealing, rank, draw)._replace(least_batches=most)

    def _epoch(self, position: Position, rank: int = 0) -> Epoch:
        number, _, dealing, earlier = position
        assert dealing is not None
        if not earlier:
            make = self._of_common_length if dealing.has_one_length else self._drawn
            return make(number, dealing, rank)
        if (key := (number, earlier)) not in self._rows_left:
            old, left = earlier[-1]
            before = Position(number, left, old, earlier[:-1])
            shards = [self._epoch(before, other) for other in range(old.ranks or 1)]
            self._rows_left = {key: self.feed.rows_in(shards, left)}
        return self._drawn(number, dealing, rank)._replace(rows=self._rows_left[key])

    def count(self, position: Position) -> int:
        """How many batches its dealing gives each rank."""
        assert position.dealing is not None
        if position.earlier:
            return self.feed.count(self._epoch(position))
        if position.dealing.has_one_length:
            return self._common_length(position.dealing)
        return self._count_drawn(position.epoch, position.dealing)

    def rows(self, position: Position) -> int:
        """How many rows are dealt, to all ranks."""
        return sum(self._epoch(position).sizes(self.feed.partitioning))

    def _spelled_out(self, position: Position) -> Position:
        whole = range(self.count(position))
        left = (whole,) if position.left is None else position.left
        return position._replace(left=cut([whole[span.start : span.stop] for span in left], 0))

    def dealt(self, position: Position, dealing: Dealing) -> Position:
        """The same rows to come, as batches of this dealing."""
        if position.left and position.dealing not in (None, dealing):
            epoch, left, old, earlier = self._spelled_out(position)
            assert left is not None and old is not None
            if left and sum(map(len, left)) < self.count(position):
                earlier = (*earlier, (old, left))
            position = Position(epoch, None if left else (), None, earlier)
        return self._spelled_out(position._replace(dealing=dealing))

    def batches(self, position: Position, rank: int) -> Iterator[Batch]:
        """Those that are left at a position that `dealt` gave."""
        for span in position.left or ():
            yield from islice(self.feed.batches(self._epoch(position, rank), span.start), len(span))
