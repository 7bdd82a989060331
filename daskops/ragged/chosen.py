"""Choose among the items of a table's lists, keeping the Arrow types and nulls of stored ones.

A `Block` cannot mark a null value or a null struct. So a stored column is chosen from as Arrow
arrays when it is written, and as blocks only when it is taken as a list.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.arrow.export import list_field, with_empty_null_lists
from daskops.arrow.layout import layout_of
from daskops.arrow.nesting import (
    from_numbers,
    list_depth,
    make_lists,
    make_struct,
    nulls_of,
    numbers_of,
    storage_of,
    storage_type,
)
from daskops.arrow.target import ListOptions
from daskops.graph import streams
from daskops.graph.cuts import Move
from daskops.graph.streams import Stream
from daskops.kernels.arrays import NDArray
from daskops.kernels.block import Block, Level, united_nulls
from daskops.kernels.list_type import ListType
from daskops.kernels.within_rows import resize_null_rows
from daskops.ragged.columns import Column, ListColumn, StructColumn
from daskops.ragged.list_columns import (
    Chooser,
    arrow_items_at,
    arrow_levels,
    choose_in,
    has_list_columns,
    holds_lists,
    is_list_column,
)
from daskops.ragged.rows import Rows, fields_of
from daskops.ragged.stored import StoredColumn, StreamedColumn


class _Choice(NamedTuple):
    choose: Chooser
    depth: int
    """The level of lists whose items it chooses among."""
    first_rows: Stream
    """The number of each block's first row, for messages; None where it is unknown."""
    others: Move | None = None
    """What becomes of all that is not in a list, if the choice makes new rows."""


def _are_plain_numbers(items: pa.Array) -> bool:
    is_number = pa.types.is_integer(items.type) or pa.types.is_floating(items.type)
    return is_number and not items.null_count


def _stand_ins(array: pa.Array, first_row: int | None, depth: int, length: int | None) -> Block:
    """Lists of the items' positions. Plain numbers are given as their bits, which is quicker."""
    levels, items = arrow_levels(array, depth)
    levels = [Level(np.ascontiguousarray(own.lengths), own.is_null) for own in levels]
    if _are_plain_numbers(items):
        values = numbers_of(items, np.dtype(f"u{items.type.byte_width}"))
    else:
        values = np.arange(len(items))
    block = Block.of_levels(values, levels, first_row)
    # A mask that was made from this column has the fixed length in its null rows too.
    return block if length is None or not array.null_count else resize_null_rows(block, length)


def _items_for(array: pa.Array, chosen: Block, depth: int, item_type: pa.DataType) -> pa.Array:
    """The items that some of an array's `_stand_ins` stand for."""
    if chosen.values.dtype.kind != "u":
        return arrow_items_at(array, chosen, depth)
    chosen = with_empty_null_lists(chosen)
    items = from_numbers(chosen.values).view(item_type)
    for level in reversed(chosen.levels):
        items = make_lists(level, items)
    return items


def _null_marks(*arrays: pa.Array) -> NDArray:
    marks = united_nulls([nulls_of(storage_of(array)) for array in arrays])
    return np.zeros(len(arrays[0]), bool) if marks is None else marks


def null_marks(arrays: Sequence[Stream]) -> Stream:
    """Where any of some streams of Arrow arrays is null."""
    return streams.apply("is-null", _null_marks, *arrays)


def _with_fields(is_null: NDArray, *fields: pa.Array, arrow_type: pa.StructType) -> pa.Array:
    return make_struct(fields, arrow_type, len(is_null), is_null if is_null.any() else None)


def structs_of(fields: Mapping[str, Column], is_null: Stream, name: str) -> StreamedColumn:
    """A struct a row, even if every field is a list."""
    arrow_type = pa.struct([own.field(field) for field, own in fields.items()])
    arrays = [own.arrow() for own in fields.values()]
    stream = streams.apply("to-struct", _with_fields, is_null, *arrays, arrow_type=arrow_type)
    return StreamedColumn(stream, pa.field(name, arrow_type))


class _ChosenColumn(StoredColumn):
    """Some items of each of a stored column's lists, or of the lists in its structs."""

    def __init__(self, parent: StoredColumn, name: str, choice: _Choice) -> None:
        super().__init__()
        self._parent, self._name, self._choice = parent, name, choice

    def _in_lists(self, field: pa.Field) -> Column:
        source = self._parent.arrow()
        (choose, depth, first_rows, _) = self._choice
        is_fixed = self._parent.kind == "list" and layout_of(field).levels[0] is not None
        length = self._parent.uncounted_lists().type.length if is_fixed else None
        stand_ins = ListColumn(
            data=streams.apply(
                "stand-ins", _stand_ins, source, first_rows, depth=depth, length=length
            ),
            type=ListType(dtype=np.dtype(np.int64), length=length, ragged_rank=depth),
        )
        chosen = choose(stand_ins, self._name)
        item_type = field.type
        assert isinstance(chosen, ListColumn)
        for _ in range(depth):
            item_type = storage_type(item_type).value_type
        stream = streams.apply(
            "take-items", _items_for, source, chosen.data, depth=depth, item_type=item_type
        )
        for _ in range(chosen.type.ragged_rank):
            item_type = pa.large_list(item_type)
        shape = list_field(field.name, self.uncounted_lists().type).metadata if is_fixed else None
        return StreamedColumn(stream, pa.field(field.name, item_type, metadata=shape))

    def _in_structs(self, field: pa.Field) -> Column:
        source = self._parent.arrow()
        fields = _chosen(StreamedColumn(source, field).children(), self._choice, f"{self._name}.")
        marks = null_marks([source])
        move = self._choice.others
        return structs_of(fields, move.stream(marks) if move else marks, field.name)

    @cached_property
    def _as_written(self) -> Column:
        field = self._parent.stored_field
        if self._parent.kind == "list" and layout_of(field).tensor is not None:
            return self.uncounted_lists()  # its first axis is not a level of Arrow's lists
        return self._in_lists(field) if is_list_column(self._parent) else self._in_structs(field)

    @property
    def stored_field(self) -> pa.Field:
        return self._as_written.field(self._parent.stored_field.name)

    def _make_arrow(self) -> Stream:
        return self._as_written.arrow()

    def _make_child(self, name: str) -> StoredColumn:
        child = self._parent.child(name)
        if not has_list_columns(child):
            return child.moved(self._choice.others) if self._choice.others else child
        return _ChosenColumn(child, f"{self._name}.{name}", self._choice)

    def make_lists(self, options: ListOptions) -> ListColumn:
        is_plain = options == ListOptions()
        lists = self._parent.uncounted_lists() if is_plain else self._parent.make_lists(options)
        chosen = choose_in(lists, self._name, self._choice.choose, self._choice.depth)
        assert isinstance(chosen, ListColumn)
        return chosen


def _can_stay_stored(column: StoredColumn, depth: int) -> bool:
    arrow_type = storage_type(column.stored_field.type)
    if column.kind == "list":
        return layout_of(column.stored_field).ragged_rank >= depth
    if column.kind == "table" and pa.types.is_fixed_size_list(arrow_type):
        return False  # only its fields can tell how long a null row is
    levels = list_depth(arrow_type)
    return levels >= depth or (not levels and column.kind == "table" and holds_lists(column))


def _chosen(columns: Mapping[str, Column], choice: _Choice, prefix: str = "") -> dict[str, Column]:
    changed = dict(columns)
    for name, column in columns.items():
        if isinstance(column, StoredColumn) and _can_stay_stored(column, choice.depth):
            changed[name] = _ChosenColumn(column, prefix + name, choice)
        elif holds_lists(column) and (fields := fields_of(column)) is not None:
            changed[name] = StructColumn(_chosen(fields, choice, f"{prefix}{name}."))
        elif is_list_column(column):
            changed[name] = choose_in(column, prefix + name, choice.choose, choice.depth)
        elif choice.others:
            changed[name] = column.moved(choice.others)
    return changed


def choose_in_table(
    rows: Rows, choose: Chooser, depth: int = 1, others: Move | None = None
) -> Rows:
    """Choose in every list column. `choose` must give lists, of no items but those it is given.

    If they are new rows, `others` is the move that takes the other columns there.
    """
    sizes = rows.cuts.sizes
    firsts = [None] * rows.cuts.count if sizes is None else [*accumulate(sizes[:-1], initial=0)]
    first_rows = streams.apply("first-rows", streams.same, each=firsts, token=repr(firsts))
    chosen = rows.with_columns(_chosen(rows.columns, _Choice(choose, depth, first_rows, others)))
    return replace(chosen, cuts=others.cuts) if others else chosen
