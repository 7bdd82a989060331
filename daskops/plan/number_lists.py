"""Take a column as lists of numbers, if it holds those in any form."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from daskops.columns import bridge, tree
from daskops.columns.tree import Column
from daskops.columns.type_inference import stored_as
from daskops.columns.types import ArrowType, ColumnType, holds_numbers, innermost
from daskops.formats.stored.in_memory_arrow import ArrowLists, holds_lists_of_numbers, shape_in
from daskops.formats.stored.list_options import ListOptions
from daskops.graph import streams
from daskops.graph.block_getter import one_by_one
from daskops.kernels.ndarrays import PartialShape
from daskops.plan.lazy_column import Blocks, Changed, LazyColumn, Recipe

_NO_OPTIONS = ListOptions()


def _has_tensors(column: LazyColumn) -> bool:
    """Whether it is lists of numbers that Arrow holds, as it does tensors."""
    is_arrow = isinstance(innermost(column.type), ArrowType)
    return is_arrow and holds_lists_of_numbers(column.arrow_field())


def _unpacked(column: Column, lists: ArrowLists) -> Column:
    array = bridge.to_arrow(column, lists.field.type)
    with column.origin.naming_rows():
        return replace(lists.column(array), origin=column.origin)


def _shape_in(column: Column, stored: pa.Field, complex: bool | None) -> PartialShape | None:
    with column.origin.naming_rows():
        return shape_in(bridge.to_arrow(column, stored.type), stored, complex)


def _through_arrow(column: LazyColumn, options: ListOptions) -> LazyColumn:
    stored = column.arrow_field(getattr(column.type.stored, "name", ""))
    source = column.blocks.values

    def observe() -> PartialShape | None:
        shapes = streams.apply("observe", _shape_in, source, stored=stored, complex=options.complex)
        return next(filter(None, one_by_one(shapes)), None)

    lists = ArrowLists.of("the table", stored, options, observe)
    values = streams.apply("lists", _unpacked, source, lists=lists)
    blocks = Blocks(values, streams.apply("lengths-only", tree.lengths_only, values))
    return LazyColumn.of(lists.target.type, blocks)


def _steps_before(recipe: Recipe) -> Sequence[LazyColumn]:
    return recipe.inputs if isinstance(recipe, Changed) else ()


def _converted(column: LazyColumn, *inputs: LazyColumn, options: ListOptions) -> LazyColumn:
    if isinstance(column.recipe, Changed):
        return LazyColumn(replace(column.recipe, inputs=inputs))
    return column.recipe.with_options(options) or _through_arrow(column, options)


def converted(column: LazyColumn, options: ListOptions) -> LazyColumn:
    """What a reader's options make of it. That is done at its source, before rows are moved."""
    return column.resolve(repr(options), _steps_before, partial(_converted, options=options))


@dataclass(frozen=True, eq=False)
class _Tensors(Recipe):
    """Tensors as they were stored, whose lists a reader's options have decided."""

    inputs: Sequence[LazyColumn] = field()
    lists: LazyColumn
    is_instant = True

    def type(self, *types: ColumnType) -> ColumnType:
        return types[0]

    def blocks(self, *blocks: Blocks) -> Blocks:
        return blocks[0]

    def with_options(self, options: ListOptions) -> LazyColumn:
        return self.lists


def with_options(column: LazyColumn, options: ListOptions) -> LazyColumn:
    """Like `converted`. But if the options change no value, it is written as it was stored."""
    lists = converted(column, options)
    if options.changes_values or not holds_numbers(lists.type):
        return lists
    if _has_tensors(column):
        return LazyColumn(_Tensors((column,), lists))
    assert column.type.stored is not None
    return lists.cast(stored_as(lists.list_type, column.type.stored))


def is_numbers(column: LazyColumn) -> bool:
    return holds_numbers(column.type) or _has_tensors(column)


def as_numbers(column: LazyColumn) -> LazyColumn | None:
    """A column that `holds_numbers`. Tensors' first rows may be computed, for their shape."""
    if holds_numbers(column.type):
        return column
    return converted(column, _NO_OPTIONS) if _has_tensors(column) else None


def numbers_at_hand(column: LazyColumn) -> LazyColumn | None:
    """`as_numbers`, unless tensors would have to be computed or read for their shape."""
    return column if holds_numbers(column.type) else column.if_made(repr(_NO_OPTIONS))
