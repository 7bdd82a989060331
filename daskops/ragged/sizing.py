"""Learn a list's block sizes, change them, and keep its blocks in memory."""

from dataclasses import replace
from itertools import accumulate, islice

import dask

from daskops.kernels.block import Block
from daskops.kernels.cuts import Budget, Extent, cut_rows, group_sizes
from daskops.ragged import streams
from daskops.ragged.rows import Rows


def _extent(block: Block) -> Extent:
    return Extent(len(block), len(block.values))


def _confirm(block: Block, planned: tuple[Extent, int]) -> Block:
    extent, first_row = planned
    if _extent(block) != extent:
        raise ValueError(
            f"a block had {extent} when its size was computed and has {_extent(block)} now; "
            "persist() a list that depends on random numbers or on changing data"
        )
    return replace(block, first_row=first_row)


def with_extents(rows: Rows, extents: list[Extent]) -> Rows:
    row_counts, item_counts = zip(*extents)
    planned = list(zip(extents, accumulate(row_counts, initial=0)))
    return rows.reshape_rows(
        lambda stream: streams.apply_each("confirm-size", _confirm, stream, planned),
        row_counts=row_counts,
        item_counts=item_counts,
    )


def compute_chunk_sizes(rows: Rows) -> Rows:
    if rows.row_counts is not None and rows.item_counts is not None:
        return rows
    extents = streams.collect(streams.apply("block-size", _extent, rows.structure))
    return with_extents(rows, extents).without_empty_blocks()


def _cut(block: Block, budget: Budget) -> list[Extent]:
    return cut_rows(block.lengths, budget)


def merge_extents(extents: list[Extent], budget: Budget) -> list[Extent]:
    remaining = iter(extents)
    sizes = group_sizes([budget.weigh(*extent) for extent in extents], budget.blocksize)
    return [Extent(*map(sum, zip(*islice(remaining, size)))) for size in sizes]


def rechunk(rows: Rows, blocksize: int) -> Rows:
    budget = rows.budget(blocksize)
    extents = list(map(Extent, rows.known_row_counts("rechunk"), rows.item_counts or ()))
    if not extents or any(budget.parts(*extent) > 1 for extent in extents):
        cuts = streams.collect(streams.apply("find-cuts", _cut, rows.structure, budget=budget))
        extents = [extent for block in cuts for extent in block]
    row_counts, item_counts = zip(*merge_extents(extents, budget))
    return replace(rows.recut(row_counts), item_counts=item_counts)


def persist(rows: Rows) -> Rows:
    data, *kept = dask.persist(rows.data, *(column.stream for column in rows.columns.values()))
    columns = {
        name: old._replace(stream=new) for (name, old), new in zip(rows.columns.items(), kept)
    }
    outline = streams.apply("outline", Block.outline, data)
    return replace(rows, data=data, outline=outline, columns=columns)
