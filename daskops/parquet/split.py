"""Measure a row group from its levels, and cut it into runs of rows that can be read alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray, offsets_of
from daskops.kernels.cuts import Budget, Extent, cut_at, cut_rows
from daskops.parquet import levels, pages, values
from daskops.parquet.base import Leaf, Limits, ReadAt, Span

# A page that two blocks share is decompressed by both, which only matters above this size.
_CHEAP_PAGE = 2**16


class _Index(NamedTuple):
    """A chunk's data pages."""

    pages: list[pages.Page]
    dictionary: pages.Page | None
    rows_before: NDArray  # rows that start before each page, then all of them
    continues: list[bool]  # whether each page begins inside a row
    cuts: list[tuple[int, int]]  # (rows, items) before each place worth cutting at, then all


def _index(
    read: ReadAt, leaf: Leaf, span: Span, rows: int, budget: Budget, limits: Limits
) -> _Index:
    data_pages, dictionary, counts, continues, cuts = [], None, [], [], []
    row = item = 0
    for page in pages.walk(read, span, limits):
        if page.kind == pages.DICTIONARY:
            dictionary = page
            continue
        encoded = pages.read_levels(read, page)
        found = levels.count_items(encoded, page.entries, leaf)
        data_pages.append(page)
        counts.append(len(found.lengths))
        continues.append(
            bool(found.head) or (leaf.depth > 1 and levels.begins_inside_row(encoded, leaf))
        )
        item += found.head
        if len(found.lengths):
            # Cut inside a page only if it decodes to several times its own size.
            grain = max(budget.blocksize, 2 * page.full_size * (page.full_size > _CHEAP_PAGE))
            for extent in cut_rows(found.lengths, budget._replace(blocksize=grain)):
                cuts.append((row, item))
                row, item = row + extent.rows, item + extent.items
    if row != rows or cuts[0][1]:
        raise ValueError("its pages hold other rows than its footer says")
    return _Index(data_pages, dictionary, offsets_of(counts), continues, [*cuts, (row, item)])


def _span(index: _Index, chunk: Span, start: int, stop: int) -> Span:
    """The pages that hold the rows from `start` to `stop`."""
    first, last = (np.searchsorted(index.rows_before, [start, stop - 1], side="right") - 1).tolist()
    while (
        last + 1 < len(index.pages)
        and index.rows_before[last + 1] == stop
        and index.continues[last + 1]
    ):
        last += 1
    held = index.pages[first : last + 1]
    dictionary = None
    if index.dictionary and any(page.encoding in values.DICTIONARY_ENCODINGS for page in held):
        dictionary = index.dictionary.start, index.dictionary.stop
    entries, skip = sum(page.entries for page in held), start - int(index.rows_before[first])
    return Span(held[0].start, held[-1].stop, chunk.codec, entries, skip, dictionary)


def split_group(
    read: ReadAt,
    leaves: Sequence[Leaf],
    chunks: Sequence[Span],
    rows: int,
    budget: Budget,
    limits: Limits,
) -> list[tuple[Extent, tuple[Span, ...]]]:
    """Each run's size, and its span in each leaf. A group that fits the budget stays whole."""
    first = _index(read, leaves[0], chunks[0], rows, budget, limits)
    rows_before, items_before = np.array(first.cuts).T
    extents = cut_at(rows_before, items_before, budget)
    if len(extents) == 1:
        return [(extents[0], tuple(chunks))]
    others = [_index(read, *pair, rows, budget, limits) for pair in zip(leaves[1:], chunks[1:])]
    edges = offsets_of([extent.rows for extent in extents]).tolist()
    return [
        (
            extent,
            tuple(
                _span(index, chunk, start, stop) for index, chunk in zip([first, *others], chunks)
            ),
        )
        for extent, start, stop in zip(extents, edges, edges[1:])
    ]
