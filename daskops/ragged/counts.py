"""How many values each block of a list has: known already, or computed when first needed."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from daskops.graph.cuts import Move
from daskops.graph.running import collect
from daskops.graph.streams import Stream

# For each ragged level, what its lengths add up to in each block.
LevelCounts = tuple[Sequence[int], ...]


class _Promised(Sequence[int]):
    """Most jobs never ask, and from an object store the answer costs a download of the column."""

    def __init__(self, size: int, compute: Callable[[], Any]) -> None:
        self._size, self._compute = size, compute

    @cached_property
    def found(self) -> tuple[Any, ...]:
        return tuple(self._compute())

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self.found[index]


def are_at_hand(counts: LevelCounts | None) -> bool:
    """Whether they are known without computing anything."""
    if counts is None:
        return False
    return not any(isinstance(own, _Promised) and "found" not in vars(own) for own in counts)


def _level_of(by_block: Sequence[Any], level: int) -> list[int]:
    return [counts[level] for counts in by_block]


def promised(counter: Stream, levels: int) -> LevelCounts:
    """The counts that a stream gives, a tuple for each block."""
    by_block = _Promised(counter.count, partial(collect, counter))
    return tuple(_Promised(counter.count, partial(_level_of, by_block, i)) for i in range(levels))


def carried(counts: LevelCounts | None, move: Move) -> LevelCounts | None:
    """The counts after a move, if they follow from those before it."""
    if counts is None or move.carried([0] * len(counts[0])) is None:
        return None
    if are_at_hand(counts):
        return tuple(move.carried(level) or () for level in counts)
    return tuple(_Promised(move.cuts.count, partial(move.carried, level)) for level in counts)
