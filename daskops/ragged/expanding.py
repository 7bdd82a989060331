"""Operations that make many values of a row's few: frames, combinations and products.

Each cuts the blocks for its results first, which computes the lengths when it is called.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskops.graph import streams
from daskops.graph.streams import Stream
from daskops.kernels import combinatorics, windows
from daskops.kernels.arrays import NDArray
from daskops.kernels.block import Block, Level
from daskops.kernels.runs import repeat
from daskops.ragged import list_columns, sizing
from daskops.ragged.chosen import choose_in_table
from daskops.ragged.columns import Column, ListColumn
from daskops.ragged.list_columns import Chooser, choose_in
from daskops.ragged.operation import Call, Entry, Lengths, Operation, derive_list
from daskops.ragged.positions import choosing_once
from daskops.ragged.rows import ListRows, Rows, lined_up, lists_of
from daskops.ragged.within import unchanged


def _define_frames(row: NDArray, size: int, step: int) -> NDArray:
    frames = [row[start : start + size] for start in range(0, len(row) - size + 1, step)]
    return np.array(frames, row.dtype).reshape(len(frames), size, *row.shape[1:])


FRAME = Operation(
    name="frame",
    kernel=windows.frames,
    definition=_define_frames,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=windows.frame_counts,
    result=lambda entry, size, step: Entry(entry.dtype, (size, *entry.inner)),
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
)


def _define_product(row: NDArray, other: NDArray, is_first: bool) -> NDArray:
    own, others = range(len(row)), range(len(other))
    if is_first:
        return row[[position for position, _ in itertools.product(own, others)]]
    return row[[position for _, position in itertools.product(others, own)]]


PRODUCT = Operation(
    name="cartesian",
    kernel=combinatorics.product_member,
    definition=_define_product,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=combinatorics.product_counts,
    result=unchanged,
    needs_same_lengths=False,
    expands=True,
)


class Items(NamedTuple):
    """The items in the rows of a list, or of a table whose lists must be equally long."""

    lists: dict[str, Column]
    outline: ListColumn
    """Of the first of them."""

    @classmethod
    def of(cls, rows: Rows, action: str) -> "Items":
        if isinstance(rows, ListRows):
            lists: dict[str, Column] = {rows.name: rows.front}
        else:
            lists = dict(list_columns.list_columns(rows.columns))
        return cls(lists, list_columns.first_outline(lists, action))

    def checked(self, column: ListColumn, name: str) -> ListColumn:
        """One of the lists, made only once its lengths are seen to be the first one's."""
        first = next(iter(self.lists))
        if name == first:
            return column
        return list_columns.checked_together({first: self.outline, name: column})[name]

    def choosing(self, choose: Callable[[ListColumn], ListColumn]) -> Chooser:
        """The same choice in each of the lists."""
        if len(self.lists) == 1:
            return lambda column, _: choose(column)
        return choosing_once(choose, self.outline, repr(next(iter(self.lists))))

    def item_bytes(self) -> Stream:
        """What an item of each row weighs on average, in all the lists."""
        fixed = 0
        varying = []
        for column in self.lists.values():
            if (own := lists_of(column)) and own.type.ragged_rank == 1:
                fixed += own.type.value_bytes
            else:
                varying += column.row_bytes()
        fixed_rows = sum(part for part in varying if not isinstance(part, Stream))
        parts = [part for part in varying if isinstance(part, Stream)]
        options: dict[str, Any] = {"a_value": fixed, "a_row": fixed_rows}
        return streams.apply("weigh-items", _item_bytes, self.outline.data, *parts, **options)


def _item_bytes(outline: Block, *row_bytes: NDArray, a_value: int, a_row: float) -> Any:
    if not row_bytes and not a_row:
        return float(a_value)
    return a_value + sum(row_bytes, a_row) / np.maximum(outline.lengths, 1)


def _choose(rows: Rows, choose: Chooser) -> Rows:
    if isinstance(rows, ListRows):
        front = choose_in(rows.front, rows.name, choose)
        assert isinstance(front, ListColumn)
        return rows.with_front(front)
    return choose_in_table(rows, choose)


def _weigh_combinations(outline: Block, item_bytes: Any, k: int) -> NDArray:
    return combinatorics.combination_counts(outline, k) * (k * item_bytes) + 8


def combinations(rows: Rows, k: int) -> list[Rows]:
    items = Items.of(rows, "combinations")
    weights = streams.apply(
        "weigh", _weigh_combinations, items.outline.data, items.item_bytes(), k=k
    )
    rows = rows.moved(sizing.room_for(rows.cuts, weights))
    items = Items.of(rows, "combinations")

    calls = [Call(COMBINATION, {"k": k, "member": member}) for member in range(k)]
    return [_choose(rows, items.choosing(partial(derive_list, call))) for call in calls]


def _weigh_product(first: Block, second: Block, *item_bytes: Any) -> NDArray:
    if len(first) != len(second):  # the kernel says so, in its own words
        return np.zeros(len(first))
    return first.lengths * (second.lengths * sum(item_bytes) + 8.0) + 8


def _grouped(flat: Block, first: Block, second: Block) -> Block:
    levels = Level(first.lengths, flat.is_null), Level(repeat(second.lengths, first.lengths))
    return Block.of_levels(flat.values, levels, flat.first_row)


def _in_groups(flat: ListColumn, outlines: Sequence[ListColumn]) -> ListColumn:
    """A product, with a list for each item of its first operand."""
    structures = [own.data for own in outlines]
    return replace(
        flat,
        data=streams.apply("group", _grouped, flat.data, *structures),
        outline=flat.outline and streams.apply("group", _grouped, flat.outline, *structures),
        type=replace(flat.type, length=None, ragged_rank=2),
    )


def cartesian(first: Rows, second: Rows, nested: bool) -> list[Rows]:
    sides = lined_up([("the first operand", first), ("the second", second)])
    items = [Items.of(rows, "cartesian") for rows in sides]
    given = [*(own.outline.data for own in items), *(own.item_bytes() for own in items)]
    move = sizing.room_for(sides[0].cuts, streams.apply("weigh", _weigh_product, *given))
    sides = [rows.moved(move) for rows in sides]
    items = [Items.of(rows, "cartesian") for rows in sides]
    outlines = [own.outline for own in items]

    def member(side: int) -> Rows:
        call = Call(PRODUCT, {"is_first": side == 0})
        flat: Any = items[side].choosing(lambda own: derive_list(call, own, outlines[1 - side]))
        if not nested:
            return _choose(sides[side], flat)
        return _choose(sides[side], lambda column, name: _in_groups(flat(column, name), outlines))

    return [member(0), member(1)]
