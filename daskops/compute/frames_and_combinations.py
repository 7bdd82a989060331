"""Operations that make many values of a row's few: frames, combinations and products.

Each cuts the blocks for its results first, which computes the lengths when it is called.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from daskops.columns.tree import Column, List
from daskops.columns.types import ColumnType, ListType, NumpyType, holds_numbers
from daskops.compute.item_choice import FIRST, choose_in, choosing_once
from daskops.compute.lengths import only_lengths, require_lists
from daskops.compute.operation import Call, Lengths, Operation, derive, unchanged
from daskops.graph import streams
from daskops.graph.streams import Stream
from daskops.kernels import combinatorics, windows
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Ragged
from daskops.kernels.runs import repeat
from daskops.plan import block_sizes
from daskops.plan.frame import Frame, lined_up, list_columns
from daskops.plan.lazy_column import Blocks, LazyColumn

_MOST_MEMBERS = 2**16


def _define_frames(row: NDArray, size: int, step: int) -> NDArray:
    frames = [row[start : start + size] for start in range(0, len(row) - size + 1, step)]
    return np.array(frames, row.dtype).reshape(len(frames), size, *row.shape[1:])


def _frame_type(entry: NumpyType, size: int, step: int) -> NumpyType:
    return NumpyType(entry.dtype, (size, *entry.inner))


FRAME = Operation(
    name="frame",
    kernel=windows.frames,
    definition=_define_frames,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=windows.frame_counts,
    result=_frame_type,
    expands=True,
    takes_nested=True,
)


def _define_combination(row: NDArray, k: int, member: int) -> NDArray:
    return row[[chosen[member] for chosen in itertools.combinations(range(len(row)), k)]]


COMBINATION = Operation(
    name="combinations",
    kernel=combinatorics.combination_member,
    definition=_define_combination,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=combinatorics.combination_counts,
    result=unchanged,
    expands=True,
    chooses_among=FIRST,
)


def _define_product(row: NDArray, other: NDArray, is_first: bool) -> NDArray:
    positions, others = range(len(row)), range(len(other))
    if is_first:
        return row[[position for position, _ in itertools.product(positions, others)]]
    return row[[position for _, position in itertools.product(others, positions)]]


PRODUCT = Operation(
    name="cartesian",
    kernel=combinatorics.product_member,
    definition=_define_product,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=combinatorics.product_counts,
    result=unchanged,
    needs_same_lengths=False,
    expands=True,
    chooses_among=FIRST,
)


def _item_bytes(lists: List, *row_bytes: NDArray, an_item: int, a_row: float) -> NDArray | float:
    if not row_bytes and not a_row:
        return float(an_item)
    return an_item + sum(row_bytes, a_row) / np.maximum(lists.lengths, 1)


class Items:
    """The items in the rows of a list, or of a table whose lists must be equally long."""

    def __init__(self, frame: Frame, action: str) -> None:
        self.frame = frame
        self.lists = list_columns(frame)
        require_lists(self.lists, action)
        self.first_name, first = next(iter(self.lists.items()))
        self.model = only_lengths(first, 1)
        """The lengths of the first list, against which the others are checked."""

    def weights(self) -> Stream:
        """What an item of each row weighs on average, in all the lists."""
        an_item = 0
        by_row = []
        for column in self.lists.values():
            if holds_numbers(column.type) and column.list_type.ragged_rank == 1:
                an_item += column.list_type.leaf.value_bytes
            else:
                by_row.append(column.row_bytes())
        a_row = sum(part for part in by_row if not isinstance(part, Stream))
        parts = [part for part in by_row if isinstance(part, Stream)]
        lists = self.model.blocks.values
        return streams.apply(
            "weigh-items", _item_bytes, lists, *parts, an_item=an_item, a_row=a_row
        )

    def chosen(self, call: Call, *others: LazyColumn) -> Frame:
        """The frame after the same choice in each of its lists."""

        def choose(column: LazyColumn) -> LazyColumn:
            return derive(call, column, *others)

        chooser = choosing_once(self.frame, choose, self.model, repr(self.first_name))
        return choose_in(self.frame, chooser)


def _weigh_combinations(lists: List, item_bytes: NDArray | float, k: int) -> NDArray:
    counts = combinatorics.combination_counts(Ragged(np.empty(0), lists.lengths), k)
    return counts * (k * item_bytes) + 8


def combinations(frame: Frame, k: int) -> list[Frame]:
    if k > _MOST_MEMBERS:
        raise ValueError(f"k gives a result for each member, and may be {_MOST_MEMBERS:,} at most")
    items = Items(frame, "combinations")
    lists = items.model.blocks.values
    weights = streams.apply("weigh", _weigh_combinations, lists, items.weights(), k=k)
    items = Items(
        frame.moved(block_sizes.finer_for_weights(frame.partitioning, weights)), "combinations"
    )
    return [items.chosen(Call(COMBINATION, {"k": k, "member": member})) for member in range(k)]


def _weigh_product(first: List, second: List, *item_bytes: Any) -> NDArray:
    if len(first) != len(second):  # the kernel says so, in its own words
        return np.zeros(len(first))
    return first.lengths * (second.lengths * sum(item_bytes) + 8.0) + 8


def _grouped(flat: List, first: List, second: List) -> Column:
    groups = List(repeat(second.lengths, first.lengths), flat.child)
    return List(first.lengths, groups, flat.is_null, flat.origin)


def _in_groups(blocks: Blocks, models: Sequence[Stream]) -> Blocks:
    """A product, with a list for each item of its first operand."""
    return blocks.mapped(lambda flat: streams.apply("group", _grouped, flat, *models))


def _grouped_type(flat: ColumnType) -> ColumnType:
    assert isinstance(flat, ListType)
    return ListType(ListType(flat.item))


def cartesian(first: Frame, second: Frame, nested: bool) -> list[Frame]:
    frames = lined_up([("the first operand", first), ("the second", second)])
    sides = [Items(frame, "cartesian") for frame in frames]
    inputs = [*(side.model.blocks.values for side in sides), *(side.weights() for side in sides)]
    change = block_sizes.finer_for_weights(
        frames[0].partitioning, streams.apply("weigh", _weigh_product, *inputs)
    )
    left, right = (Items(frame.moved(change), "cartesian") for frame in frames)
    members = [
        left.chosen(Call(PRODUCT, {"is_first": True}), right.model),
        right.chosen(Call(PRODUCT, {"is_first": False}), left.model),
    ]
    if not nested:
        return members
    group = partial(_in_groups, models=[side.model.blocks.values for side in (left, right)])
    return [
        choose_in(member, lambda flat, _: flat.changed(group, _grouped_type)) for member in members
    ]
