"""Decode the rows that some spans hold: their lengths at every level, and their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskops import _core
from daskops.columns import tree
from daskops.columns.tree import Column
from daskops.formats.limits import Limits
from daskops.formats.parquet.leaves import LeafColumn, Span
from daskops.formats.parquet.pages import PageFile
from daskops.kernels.memory import allocate, copied, rarely_marked
from daskops.kernels.ndarrays import DType, NDArray, as_bytes
from daskops.kernels.ragged import Level
from daskops.storage.store import OpenFile

RowsInSpan = tuple[int, Span]  # a number of rows, and where one leaf has them

# For each physical type: the kinds of dtype that it stores, and its width.
_PHYSICAL = {0: ("b", 1), 1: ("iu", 4), 2: ("iu", 8), 4: ("f", 4), 5: ("f", 8), 7: ("f", 2)}
_NOTHING = np.empty(0, np.uint8)


def has_decodable_levels(leaf: LeafColumn) -> bool:
    return leaf.value_level <= _core.HIGHEST_LEVEL


def stored_width(leaf: LeafColumn, dtype: DType) -> int | None:
    """The bytes of one of the leaf's values, or 0 for bools; None if they are not `dtype`."""
    kinds, width = _PHYSICAL.get(leaf.physical, ("", 0))
    fits = dtype.itemsize == width or (dtype.kind in "iu" and dtype.itemsize < width)
    if dtype.kind not in kinds or not fits:
        return None
    return 0 if dtype.kind == "b" else width


def _trimmed(array: NDArray, count: int) -> NDArray:
    """Its first entries, copied if a view would keep much more alive, unknown to Dask."""
    return copied(array[:count]) if count + 8 < 0.8 * len(array) else array[:count]


class _LeafRequest(NamedTuple):
    """What the core is to decode of one leaf, and the memory that it fills."""

    file: PageFile
    leaf: LeafColumn
    runs: Sequence[RowsInSpan]
    levels: list[tuple[NDArray, NDArray]]
    """Room for the lengths and the null marks of each level that is wanted."""
    is_missing: NDArray

    @classmethod
    def of(
        cls,
        handle: OpenFile,
        leaf: LeafColumn,
        runs: Sequence[RowsInSpan],
        depth: int,
        capacity: int,
        limits: Limits,
    ) -> "_LeafRequest":
        rows, entries = sum(rows for rows, _ in runs), sum(span.entries for _, span in runs)
        sizes = [rows, *[entries] * depth][:depth]
        limits.check("block", 8 * rows)
        limits.check("block", sum(sizes))  # below the rows, most of the room is never touched
        levels = [(allocate(size, np.int64), rarely_marked(size)) for size in sizes]
        return cls(PageFile(handle, limits), leaf, runs, levels, rarely_marked(capacity))

    def filled_levels(self, filled: Sequence[tuple[int, bool]]) -> list[Level]:
        return [
            Level(_trimmed(lengths, count), _trimmed(marks, count).view(bool) if has_null else None)
            for (lengths, marks), (count, has_null) in zip(self.levels, filled)
        ]


def decode_lengths(
    handle: OpenFile, leaf: LeafColumn, runs: Sequence[RowsInSpan], depth: int, limits: Limits
) -> Column:
    """The first `depth` levels, from the pages' levels alone."""
    request = _LeafRequest.of(handle, leaf, runs, depth, 0, limits)
    (filled,) = _core.decode([request], None, 0, _NOTHING)
    return tree.of_lengths(request.filled_levels(filled))


def decode(
    handle: OpenFile,
    leaves: Sequence[LeafColumn],
    runs: Sequence[Sequence[RowsInSpan]],
    dtype: DType,
    capacity: int,
    limits: Limits,
) -> Column:
    """One leaf, or a real and an imaginary one, with runs for each and up to `capacity` values."""
    limits.check("block", capacity * len(leaves) * dtype.itemsize)
    out = allocate(capacity if len(leaves) == 1 else (capacity, len(leaves)), dtype)
    requests = [
        _LeafRequest.of(handle, leaf, of_leaf, len(leaf.list_levels), capacity, limits)
        for leaf, of_leaf in zip(leaves, runs)
    ]
    filled = _core.decode(requests, stored_width(leaves[0], dtype), dtype.itemsize, as_bytes(out))
    levels, *others = map(_LeafRequest.filled_levels, requests, filled)
    for other in others:
        if not all(np.array_equal(a.lengths, b.lengths) for a, b in zip(levels, other)):
            raise ValueError("its real and imaginary parts have different lengths")
    (count, _), *_ = of_values = [of_leaf[-1] for of_leaf in filled]
    missing = None
    if any(has_missing for _, has_missing in of_values):
        flags = [request.is_missing[:count] for request in requests]
        marks = [flags[0] == _core.HOLDER_IS_MISSING, *(part != 0 for part in flags)]
        missing = np.stack(marks, axis=1) if others else marks[1]
    return tree.nested(levels, tree.Leaf(_trimmed(out, count), missing))
