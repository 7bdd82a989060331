"""Cut each row into windows, which become rows of their own."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from daskops.arrow import chunks
from daskops.arrow.chunks import Chunk
from daskops.graph import streams
from daskops.graph.cuts import Cuts, Move, gathering
from daskops.graph.recut import Gather, Part, Recipe
from daskops.graph.running import collect
from daskops.kernels.arrays import NDArray
from daskops.kernels.block import Block
from daskops.kernels.extents import parts_for
from daskops.kernels.runs import offsets_of
from daskops.kernels.windows import Windows, window_counts, windows_between
from daskops.ragged import sizing
from daskops.ragged.chosen import choose_in_table
from daskops.ragged.columns import Column, ListColumn
from daskops.ragged.expanding import Items
from daskops.ragged.list_columns import choose_in, holds_lists, is_list_column
from daskops.ragged.rows import AnyRows, ListRows, Rows, fields_of

# A window's row, start and length are each an int64 while it is made.
_BYTES_A_WINDOW = 24


def _find_edges(
    outline: Block, item_bytes: Any, other_bytes: NDArray, size: int, step: int, blocksize: int
) -> tuple[int, list[int]]:
    """A block's rows, and the numbers of the windows at which to cut it. That may be in a row."""
    counts = window_counts(outline.lengths, size, step)
    each = np.minimum(outline.lengths, size) * item_bytes + other_bytes + _BYTES_A_WINDOW
    running = np.concatenate([[0], np.cumsum(counts * each)])
    numbers = offsets_of(counts)
    parts = min(parts_for(running[-1], blocksize), numbers[-1])
    inside = np.interp(np.linspace(0, running[-1], parts + 1)[1:-1], running, numbers)
    return len(outline), np.union1d(np.rint(inside).astype(int), [0, numbers[-1]]).tolist()


def _windows(place: tuple[int, int], outline: Block, size: int, step: int) -> Windows:
    return windows_between(outline.lengths, size, step, *place)


def _cut(first_row: int, block: Block, windows: Windows) -> Block:
    return windows.of(block, first_row)


def _repeated(first_row: int, chunk: Chunk, windows: Windows) -> Chunk:
    return chunks.renumbered(chunks.take(chunk, windows.rows), first_row)


def _beside_lists(columns: Mapping[str, Column], prefix: str = "") -> dict[str, Column]:
    found: dict[str, Column] = {}
    for name, column in columns.items():
        if holds_lists(column) and (fields := fields_of(column)) is not None:
            found |= _beside_lists(fields, f"{prefix}{name}.")
        elif not is_list_column(column):
            found[prefix + name] = column
    return found


def _with_a_block_for_each(rows: AnyRows, size: int, step: int) -> tuple[AnyRows, list[Any]]:
    """The rows with each block repeated for each new one, and the windows that those take."""
    items = Items.of(rows, "windows")
    cuts = rows.cuts
    others = rows.columns if isinstance(rows, ListRows) else _beside_lists(rows.columns)
    other_bytes = sizing.row_bytes(Rows(cuts=cuts, columns=others))
    options: dict[str, Any] = {"size": size, "step": step, "blocksize": cuts.blocksize}
    given = items.outline.data, items.item_bytes(), other_bytes
    sizes, edges = zip(*collect(streams.apply("find-cuts", _find_edges, *given, **options)))
    cuts.note_sizes(sizes)
    places = [(block, pair) for block, own in enumerate(edges) for pair in pairwise(own)]
    blocks, pairs = zip(*places or [(0, (0, 0))])
    firsts = list(accumulate(sizes, initial=0))
    recipes = [Recipe([Part(block, sizes[block])], firsts[block]) for block in blocks]
    repeated = Cuts.known([sizes[block] for block in blocks], cuts.family)
    move = gathering(Gather("repeat-blocks", recipes, (sizes, blocks)), repeated)
    return rows.moved(move), list(pairs)


def windows(given: AnyRows, size: int, step: int) -> Any:
    rows, places = _with_a_block_for_each(given, size, step)
    items = Items.of(rows, "windows")
    found = streams.apply(
        "windows", _windows, items.outline.data, each=places, size=size, step=step
    )
    cuts = Cuts.known([stop - first for first, stop in places], rows.cuts.family)
    firsts = list(accumulate(cuts.measure()[:-1], initial=0))
    repeating = Move(
        cuts=cuts, stream=lambda own: streams.apply("repeat", _repeated, own, found, each=firsts)
    )

    def cut(column: ListColumn, name: str) -> ListColumn:
        data = items.checked(column, name).data
        outline = column.outline and streams.apply("cut", _cut, column.outline, found, each=firsts)
        return ListColumn(
            data=streams.apply("cut-windows", _cut, data, found, each=firsts),
            outline=outline,
            type=replace(column.type, length=None),
        )

    if not isinstance(rows, ListRows):
        return choose_in_table(rows, cut, others=repeating)
    front = choose_in(rows.front, rows.name, cut)
    assert isinstance(front, ListColumn)
    kept = {name: column.moved(repeating) for name, column in rows.columns.items()}
    front = front.promising_counts() if rows.front.counts and front.outline else front
    return replace(rows, cuts=cuts, columns=kept, front=front)
