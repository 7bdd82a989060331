"""Cut each row into windows, which become rows of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from daskops.columns import tree
from daskops.columns.origin import Origin
from daskops.columns.tree import Column, List, Runs
from daskops.columns.types import ColumnType, ListType
from daskops.compute.frames_and_combinations import Items
from daskops.compute.item_choice import choose_in
from daskops.compute.lengths import held_to
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.partitioning import Repartition
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import parts_for
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.kernels.windows import Windows, window_counts, windows_between
from daskops.plan import block_sizes
from daskops.plan.frame import Frame, flattened, has_lists, is_list
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.relational.repeats import repeating_blocks

# A window's row, start and length are each an int64 while it is made.
_BYTES_A_WINDOW = 24


def _find_edges(
    lists: List,
    item_bytes: NDArray | float,
    other_bytes: NDArray,
    size: int,
    step: int,
    blocksize: int,
) -> tuple[int, list[int]]:
    """A block's rows, and the numbers of the windows at which to cut it. That may be in a row."""
    counts = window_counts(lists.lengths, size, step)
    each = np.minimum(lists.lengths, size) * item_bytes + other_bytes + _BYTES_A_WINDOW
    running = np.concatenate([[0], np.cumsum(counts * each)])
    numbers = offsets_of(counts)
    parts = min(parts_for(running[-1], blocksize), numbers[-1])
    inside = np.interp(np.linspace(0, running[-1], parts + 1)[1:-1], running, numbers)
    return len(lists), np.union1d(np.rint(inside).astype(int), [0, numbers[-1]]).tolist()


def _windows(place: tuple[int, int], lists: List, size: int, step: int) -> Windows:
    return windows_between(lists.lengths, size, step, *place)


def _cut(first_row: int, lists: List, windows: Windows) -> Column:
    items = tree.take(lists.child, Runs(windows.starts, windows.lengths))
    is_null = None if lists.is_null is None else lists.is_null[windows.rows]
    return List(windows.lengths, items, is_null, Origin(first_row))


def _repeated(first_row: int, column: Column, windows: Windows) -> Column:
    return tree.renumbered(tree.take(column, windows.rows), first_row)


def _by_windows(
    stream: Stream, function: Callable[..., Column], windows: Stream, firsts: Sequence[int | None]
) -> Stream:
    return streams.apply("windows", function, stream, windows, each=firsts)


def _of_any_length(lists: ColumnType) -> ColumnType:
    assert isinstance(lists, ListType)
    return ListType(lists.item)


def _with_a_block_for_each(
    frame: Frame, size: int, step: int
) -> tuple[Frame, list[tuple[int, int]]]:
    """The rows with each block repeated for each new one, and the windows that those take."""
    items = Items(frame, "windows")
    old = frame.partitioning
    others = list(frame.kept.values())
    if not frame.is_list:
        others = [column for _, column in flattened(frame.columns) if not is_list(column)]
    inputs = items.model.blocks.values, items.weights(), block_sizes.row_bytes(old, others)
    finding = streams.apply(
        "find-cuts", _find_edges, *inputs, size=size, step=step, blocksize=old.blocksize
    )
    sizes, edges = zip(*collect(finding))
    old.note_sizes(sizes)
    places = [(block, pair) for block, of_block in enumerate(edges) for pair in pairwise(of_block)]
    blocks, pairs = zip(*places or [(0, (0, 0))])
    return frame.moved(repeating_blocks(old, blocks)), list(pairs)


def windows(rows: Frame, size: int, step: int) -> Frame:
    frame, places = _with_a_block_for_each(rows, size, step)
    items = Items(frame, "windows")
    model = items.model.blocks.values
    spans = streams.apply("find-windows", _windows, model, each=places, size=size, step=step)
    new = frame.partitioning.with_sizes([stop - first for first, stop in places])
    by_windows = partial(_by_windows, windows=spans, firsts=new.first_rows())
    repeating = Repartition(partitioning=new, stream=partial(by_windows, function=_repeated))
    cutting = partial(Blocks.mapped, step=partial(by_windows, function=_cut))

    def cut(column: LazyColumn, name: str) -> LazyColumn:
        if len(items.lists) > 1:
            column = held_to(column, name, model, items.first_name)
        return column.changed(cutting, _of_any_length)

    repeated = {name: name for name, column in frame.kept.items() if not has_lists(column)}
    return replace(
        choose_in(frame, cut, lambda column: column.moved(repeating)),
        partitioning=new,
        metadata=frame.metadata.with_names(repeated).with_some_rows(),
    )
