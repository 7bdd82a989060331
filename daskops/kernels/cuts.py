"""Choose where to cut rows into blocks."""

from typing import NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray, offsets_of


class Extent(NamedTuple):
    rows: int
    items: int  # steps along the ragged axis, in all those rows


class Budget(NamedTuple):
    """What a block may weigh, and what its contents weigh, in bytes."""

    blocksize: int
    item: float
    row: float = 8

    def weigh(self, rows: int, items: int) -> float:
        return rows * self.row + items * self.item

    def parts(self, rows: int, items: int) -> int:
        """How many blocks these rows are nearest to filling."""
        return max(min(round(self.weigh(rows, items) / self.blocksize), 4 * rows), 1)


def cut_at(rows: NDArray, items: NDArray, budget: Budget) -> list[Extent]:
    """About equal extents, cut only at the given running totals, which begin with 0."""
    parts = budget.parts(int(rows[-1]), int(items[-1]))
    if parts == 1:
        return [Extent(int(rows[-1]), int(items[-1]))]
    sizes = rows * float(budget.row) + items * float(budget.item)
    parts = min(parts, 4 * len(sizes))
    targets = np.arange(1, parts) * (sizes[-1] / parts)
    after = np.searchsorted(sizes, targets)
    nearest = after - (targets - sizes[after - 1] < sizes[after] - targets)
    edges = np.unique(np.concatenate([[0], nearest, [len(sizes) - 1]]))
    return list(map(Extent, np.diff(rows[edges]).tolist(), np.diff(items[edges]).tolist()))


def cut_rows(lengths: NDArray, budget: Budget) -> list[Extent]:
    """About equal extents of whole rows."""
    items = int(lengths.sum())
    if budget.parts(len(lengths), items) == 1:
        return [Extent(len(lengths), items)]
    return cut_at(np.arange(len(lengths) + 1), offsets_of(lengths), budget)


def group_sizes(weights: list[float], blocksize: int) -> list[int]:
    """Join neighbours while that brings them nearer to `blocksize`: how many go in each group."""
    counts: list[int] = []
    total = 0.0
    for weight in weights:
        if counts and (total + weight / 2 <= blocksize or not total or not weight):
            counts[-1] += 1
            total += weight
        else:
            counts.append(1)
            total = weight
    return counts
