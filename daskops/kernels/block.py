"""The unit of work: some whole rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from daskops.kernels.arrays import NDArray, offsets_of, owned
from daskops.kernels.runs import gather_runs

# A slice of step 1, a boolean mask, or row numbers.
Selector = slice | NDArray


@dataclass(frozen=True, eq=False)
class Block:
    """Rows laid end to end along axis 0 of `values`."""

    values: NDArray
    lengths: NDArray
    is_null: NDArray | None = None  # None when no row is null
    first_row: int | None = None  # in the whole list, for messages; None after a filter

    def __len__(self) -> int:
        return len(self.lengths)

    def __sizeof__(self) -> int:
        """What Dask counts against a worker's memory."""
        marks = 0 if self.is_null is None else self.is_null.nbytes
        return self.values.nbytes + self.lengths.nbytes + marks

    def null_mask(self) -> NDArray:
        return np.zeros(len(self), bool) if self.is_null is None else self.is_null

    def with_values(self, values: NDArray) -> "Block":
        return replace(self, values=values)

    def outline(self) -> "Block":
        """The same rows with values of no width: enough for lengths and null marks."""
        return self.with_values(no_values(len(self.values)))

    def rows(self) -> list[NDArray]:
        offsets = offsets_of(self.lengths).tolist()
        return [self.values[start:stop] for start, stop in pairwise(offsets)]

    def name_row(self, row: int) -> str:
        if self.first_row is None:
            return f"row {row} of its block"
        return f"row {self.first_row + row}"

    def take(self, selector: Selector) -> "Block":
        """The selected rows, in memory of their own."""
        offsets, lengths = offsets_of(self.lengths), owned(self.lengths[selector])
        if isinstance(selector, slice):
            start, stop, _ = selector.indices(len(self))
            values = self.values[offsets[start] : offsets[stop]].copy()
        else:
            values = gather_runs(self.values, offsets[:-1][selector], lengths)
        is_null = None if self.is_null is None else owned(self.is_null[selector])
        return Block(values, lengths, is_null)


def no_values(count: int) -> NDArray:
    return np.empty((count, 0), np.uint8)


def join_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    marked = any(block.is_null is not None for block in blocks)
    return Block(
        np.concatenate([block.values for block in blocks]),
        np.concatenate([block.lengths for block in blocks]),
        np.concatenate([block.null_mask() for block in blocks]) if marked else None,
        blocks[0].first_row,
    )


class RowError(ValueError):
    """A fault in one row, raised by code that does not know where its rows came from."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row} {self.problem}"


@contextmanager
def counting_rows_from(first_row: int) -> Iterator[None]:
    """Renumber a `RowError` about rows that begin at `first_row`."""
    try:
        yield
    except RowError as error:
        raise RowError(first_row + error.row, error.problem) from None
