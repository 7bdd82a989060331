"""Repeat rows, as exploding and joining do, in blocks that stay near their size.

A block whose result would be too large is given to several tasks. Each makes a share of the copies,
so even the copies of one row may be spread over many blocks.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Chunk, Column, List
from daskops.columns.types import ColumnType, ListType
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.gather import BlockParts, Gather, Part
from daskops.graph.partitioning import Partitioning, Repartition, gathering
from daskops.graph.streams import Stream
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of, repeat
from daskops.plan.block_sizes import TOLERATED_EXCESS


def repeating_blocks(old: Partitioning, blocks: Sequence[int]) -> Repartition:
    """A new block for each of these old ones, which may come more than once."""
    sizes = old.measure()
    firsts = list(accumulate(sizes, initial=0))
    recipes = [BlockParts([Part(block, sizes[block])], firsts[block]) for block in blocks]
    repeated = old.with_sizes([sizes[block] for block in blocks])
    return gathering(Gather("repeat-blocks", recipes, (sizes, tuple(blocks))), repeated)


def shares_for(nbytes: Sequence[float], blocksize: int) -> list[int]:
    """In how many shares to make each block's result, given what that will weigh."""
    most = TOLERATED_EXCESS * blocksize
    return [1 if weight <= most else round(weight / blocksize) for weight in nbytes]


def _size_and_weight(weights: NDArray) -> tuple[int, float]:
    return len(weights), float(weights.sum())


def weighed_shares(old: Partitioning, weights: Stream) -> list[int]:
    """`shares_for` the results of rows that will weigh so much, which is computed now."""
    sizes, nbytes = zip(*collect(streams.apply("weigh-block", _size_and_weight, weights)))
    old.note_sizes(sizes)
    return shares_for(nbytes, old.blocksize)


class Copies(NamedTuple):
    """One task's share of the copies of a block's rows."""

    counts: NDArray
    """How many it makes of each row."""
    start: int
    stop: int
    """With `start`, their numbers among all the block's copies."""


def _all_copies(counts: NDArray) -> Copies:
    return Copies(counts, 0, int(counts.sum()))


def _share_of_copies(place: tuple[int, int], counts: NDArray, weights: NDArray) -> Copies:
    share, shares = place
    numbers = offsets_of(counts)
    # Each copy has some weight, so that the edges rise.
    running = np.concatenate([[0], np.cumsum(weights + counts)])
    wanted = np.array([share, share + 1]) * (running[-1] / shares)
    start, stop = np.rint(np.interp(wanted, running, numbers)).astype(np.int64).tolist()
    stop = int(numbers[-1]) if share + 1 == shares else stop
    return Copies(np.diff(np.clip(numbers, start, stop)), start, stop)


def _size(copies: Copies) -> int:
    return copies.stop - copies.start


def _repeated(chunk: Chunk, copies: Copies) -> Chunk:
    if isinstance(chunk, tree.Leaf) and isinstance(chunk.values, np.ndarray):
        is_null = None if chunk.is_null is None else repeat(chunk.is_null, copies.counts)
        return tree.Leaf(repeat(chunk.values, copies.counts), is_null)
    return tree.take(chunk, repeat(np.arange(len(copies.counts)), copies.counts))


def nullable(held_type: ColumnType) -> ColumnType:
    stored = held_type.stored
    return held_type if stored is None else replace(held_type, stored=stored.with_nullable(True))


def with_nulls(column: Column, is_null: NDArray, held_type: ColumnType) -> Column:
    """The entries, in order, with a null at each place that is marked."""
    spread = tree.with_gaps(column, is_null)
    if isinstance(spread, List) and isinstance(held_type, ListType):
        return tree.resize_null_lists(spread, held_type.length or 0)
    return spread


class Repetition:
    """`counts` says how many copies each row gets, and `weights` what all those will weigh."""

    def __init__(
        self, old: Partitioning, counts: Stream, weights: Stream, shares: Sequence[int]
    ) -> None:
        places = [(share, count) for count in shares for share in range(count)]
        self._blocks = None
        if len(places) == old.count:
            self.copies = streams.apply("copies", _all_copies, counts)
        else:
            blocks = np.repeat(np.arange(old.count), shares).tolist()
            self._blocks = repeating_blocks(old, blocks)
            inputs = self.for_each_share(counts), self.for_each_share(weights)
            self.copies = streams.apply("copies", _share_of_copies, *inputs, each=places)
        counter = streams.apply("count-rows", _size, self.copies)
        self.partitioning = Partitioning.unknown(counter, old.blocksize)

    def for_each_share(self, stream: Stream) -> Stream:
        """A stream of the old blocks, with a block for each new one."""
        return stream if self._blocks is None else self._blocks.stream(stream)

    def _of_stream(self, stream: Stream) -> Stream:
        return streams.apply("repeat-rows", _repeated, self.for_each_share(stream), self.copies)

    @property
    def of_rows(self) -> Repartition:
        return Repartition(partitioning=self.partitioning, stream=self._of_stream)
