"""Lists that must all have one length, and the inner axes that such lists become."""

from collections.abc import Sequence

import numpy as np

from daskops.columns import tree
from daskops.columns.errors import RowError
from daskops.columns.null_marks import folded
from daskops.columns.tree import Leaf, row_holding
from daskops.kernels.ndarrays import Shape
from daskops.kernels.ragged import Level


def _first_other_length(level: Level, length: int | None) -> int | None:
    """The first list that is not null and has another length."""
    lengths = level.lengths
    if length is None or (not lengths.strides[0] and len(lengths) and lengths[0] == length):
        return None
    wrong = lengths != length
    if level.is_null is not None:
        wrong &= ~level.is_null
    return int(wrong.argmax()) if wrong.any() else None


def require_length(level: Level, length: int | None) -> None:
    if (row := _first_other_length(level, length)) is not None:
        raise RowError(row, f"has length {level.lengths[row]}, and the shape says {length}")


def with_levels_folded(levels: Sequence[Level], leaf: Leaf, rank: int, sizes: Shape) -> Leaf:
    """The leaf with an inner axis for each level below the first `rank`, which have these sizes."""
    fixed = list(zip(levels[rank:], sizes))
    for depth, (level, size) in enumerate(fixed, rank):
        if (position := _first_other_length(level, size)) is not None:
            raise RowError(
                row_holding(levels[:depth], position),
                f"is ragged at {'a second' if depth == 1 else 'another'} level: it holds a list of "
                f"{level.lengths[position]} values where {size} are expected; pass ragged_rank="
                f"{depth + 1} to keep the level",
            )
    for (lengths, is_null), size in reversed(fixed):
        if is_null is not None:
            spread = tree.with_gaps(leaf, np.repeat(is_null, size))
            assert isinstance(spread, Leaf)
            leaf = spread
        leaf = folded(leaf, len(lengths), size, is_null)
    return leaf
