"""The unit of work: some whole rows of one list column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray, owned, row_of
from daskops.kernels.memory import copied, joined
from daskops.kernels.runs import gather_runs, offsets_of

# A slice of step 1, or row numbers.
Selector = slice | NDArray


class Level(NamedTuple):
    """The lists at one depth."""

    lengths: NDArray
    is_null: NDArray | None = None
    """None when no list is null."""

    def null_mask(self) -> NDArray:
        return np.zeros(len(self.lengths), bool) if self.is_null is None else self.is_null

    def chosen(self, choose: Callable[..., NDArray], *arguments: Any) -> "Level":
        """Some of the lists: ``choose(array, *arguments)`` of the lengths and of the null marks."""
        is_null = None if self.is_null is None else choose(self.is_null, *arguments)
        return Level(choose(self.lengths, *arguments), is_null)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows laid end to end along axis 0 of `values`."""

    values: NDArray
    """The values at the bottom, under every ragged level."""
    lengths: NDArray
    """Each row's length, as int64: in values, or in lists of the first sublevel if there is one."""
    is_null: NDArray | None = None
    """None when no row is null."""
    first_row: int | None = None
    """The first row's number in the whole list, for messages; None after a filter."""
    sublevels: tuple[Level, ...] = ()
    """The ragged levels below the rows, outermost first."""

    @classmethod
    def of_levels(
        cls, values: NDArray, levels: Sequence[Level], first_row: int | None = None
    ) -> "Block":
        return cls(values, *levels[0], first_row, tuple(levels[1:]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __sizeof__(self) -> int:
        """What Dask counts against a worker's memory."""
        arrays = [self.values, *(part for level in self.levels for part in level)]
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def levels(self) -> tuple[Level, ...]:
        return (Level(self.lengths, self.is_null), *self.sublevels)

    @property
    def value_counts(self) -> tuple[int, ...]:
        """What the lengths add up to at each level."""
        return (*(len(level.lengths) for level in self.sublevels), len(self.values))

    def null_mask(self) -> NDArray:
        return self.levels[0].null_mask()

    def with_values(self, values: NDArray) -> "Block":
        return Block(
            values=values,
            lengths=self.lengths,
            is_null=self.is_null,
            first_row=self.first_row,
            sublevels=self.sublevels,
        )

    def outline(self) -> "Block":
        """The same rows with values of no width: enough for lengths and null marks."""
        return self.with_values(no_values(len(self.values)))

    def innermost(self) -> "Block":
        """The lists of the last ragged level, as rows."""
        return _InnerLists(self.values, *self.sublevels[-1], outer=self) if self.sublevels else self

    def below(self, depth: int = 1) -> "Block":
        """The lists that are `depth` levels down, as rows."""
        return Block.of_levels(self.values, self.levels[depth:]) if depth else self

    def flat_lengths(self) -> NDArray:
        """How many values each row has at the bottom."""
        if not self.sublevels:
            return self.lengths
        edges = offsets_of(self.lengths)
        for level in self.sublevels:
            edges = offsets_of(level.lengths)[edges]
        return np.diff(edges)

    def row_holding(self, position: int, depth: int | None = None) -> int:
        """The row that holds a value, or with `depth` a list of that level."""
        for level in reversed(self.levels[:depth]):
            position = row_of(position, level.lengths)
        return position

    def rows(self) -> list[NDArray]:
        offsets = offsets_of(self.lengths).tolist()
        return [self.values[start:stop] for start, stop in pairwise(offsets)]

    def to_list(self) -> list[Any]:
        """Arrays in Python lists, one deep for each level, with None for a null list."""
        items: Any = self.values
        for level in reversed(self.levels):
            edges = pairwise(offsets_of(level.lengths).tolist())
            marks = level.null_mask().tolist()
            items = [None if null else items[a:b] for (a, b), null in zip(edges, marks)]
        return list(items)

    def name_row(self, row: int) -> str:
        if self.first_row is None:
            return f"row {row} of its block"
        return f"row {self.first_row + row}"

    def take(self, selector: Selector) -> "Block":
        """The selected rows, in memory of their own."""
        if isinstance(selector, slice):
            return self._slice(*selector.indices(len(self))[:2])
        levels = [self.levels[0].chosen(np.take, selector)]
        starts = offsets_of(self.lengths)[selector]
        counts = levels[0].lengths
        for level in self.sublevels:
            levels.append(level.chosen(gather_runs, starts, counts))
            offsets = offsets_of(level.lengths)
            starts, counts = offsets[starts], offsets[starts + counts] - offsets[starts]
        return Block.of_levels(gather_runs(self.values, starts, counts), levels)

    def _slice(self, start: int, stop: int) -> "Block":
        levels = []
        for level in self.levels:
            levels.append(level.chosen(_owned_range, start, stop))
            start = int(level.lengths[:start].sum())
            stop = start + int(levels[-1].lengths.sum())
        return Block.of_levels(copied(self.values[start:stop]), levels)


@dataclass(frozen=True, eq=False, kw_only=True)
class _InnerLists(Block):
    outer: Block

    def name_row(self, row: int) -> str:
        outer = self.outer
        return f"a list in {outer.name_row(outer.row_holding(row, len(outer.sublevels)))}"


def _owned_range(array: NDArray, start: int, stop: int) -> NDArray:
    return owned(array[start:stop])


def no_values(count: int) -> NDArray:
    return np.empty((count, 0), np.uint8)


def outline_of(levels: Sequence[Level], first_row: int | None = None) -> Block:
    return Block.of_levels(no_values(int(levels[-1].lengths.sum())), levels, first_row)


def united_nulls(marks: Sequence[NDArray | None]) -> NDArray | None:
    """Null wherever one of them is."""
    distinct = {id(own): own for own in marks if own is not None}
    return reduce(np.logical_or, distinct.values()) if distinct else None


def _join_level(parts: Sequence[Level]) -> Level:
    lengths = joined([part.lengths for part in parts])
    if all(part.is_null is None for part in parts):
        return Level(lengths)
    return Level(lengths, joined([part.null_mask() for part in parts]))


def join_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    levels = [_join_level(parts) for parts in zip(*(block.levels for block in blocks))]
    return Block.of_levels(joined([block.values for block in blocks]), levels, blocks[0].first_row)


def numbered(block: Block, first_row: int | None) -> Block:
    return replace(block, first_row=first_row)


class RowError(ValueError):
    """A fault in one row, raised by code that does not know where its rows came from."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row} {self.problem}"


@contextmanager
def counting_rows_from(first_row: int, chosen: NDArray | None = None) -> Iterator[None]:
    """Renumber a `RowError` about rows that begin at `first_row`, or some `chosen` among them."""
    try:
        yield
    except RowError as error:
        row = error.row if chosen is None else int(chosen[error.row])
        raise RowError(first_row + row, error.problem) from None
