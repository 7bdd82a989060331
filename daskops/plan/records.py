"""Put columns together as the fields of records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Column, Struct
from daskops.columns.types import ColumnType, StructType, depth_of, item_at, lists_of, with_item
from daskops.graph import streams
from daskops.kernels.ragged import Level, united_nulls
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe
from daskops.plan.number_lists import as_numbers


def _bare(column: Column, depth: int, is_null: bool | None) -> Column:
    levels, items = tree.levels_of(column, depth)
    marks = items.is_null if is_null is None else np.ones(len(items), bool) if is_null else None
    return tree.nested(levels, Struct({}, len(items), marks), column.origin)


def bare_records(column: LazyColumn, depth: int, is_null: bool | None = None) -> LazyColumn:
    """Records with no fields, in a column's first levels of lists.

    They are null where the column's own records are, or else all or none as `is_null` says.
    """
    return LazyColumn(_Bare((column,), depth, is_null))


@dataclass(frozen=True, eq=False)
class _Bare(Recipe):
    inputs: tuple[LazyColumn] = ()  # type: ignore[assignment]
    depth: int = 0
    is_null: bool | None = None

    def type(self, *types: ColumnType) -> ColumnType:
        return with_item(types[0], self.depth, StructType({}))

    def blocks(self, *blocks: Blocks) -> Blocks:
        source = blocks[0].values if self.is_null is None else blocks[0].structure
        return Blocks(
            streams.apply("records", _bare, source, depth=self.depth, is_null=self.is_null)
        )


def _have_same_lengths(one: Sequence[Level], other: Sequence[Level]) -> bool:
    return all(
        a.lengths is b.lengths or np.array_equal(a.lengths, b.lengths) for a, b in zip(one, other)
    )


def _zip(*columns: Column, names: Sequence[str], depth: int) -> Column:
    """After the fields may come bare records, which say where a record is null."""
    all_levels, items = zip(*(tree.levels_of(column, depth) for column in columns))
    fields = dict(zip(names, items))
    for name, levels in zip(names, all_levels):
        if not _have_same_lengths(all_levels[0], levels):
            raise ValueError(
                f"the lists {names[0]!r} and {name!r} have different lengths, so their "
                "table cannot be written as a list of structs; make them columns of their own"
            )
    levels = [
        Level(alike[0].lengths, united_nulls([level.is_null for level in alike]))
        for alike in zip(*all_levels[: len(names)])
    ]
    is_null = items[-1].is_null if len(columns) > len(names) else None
    if is_null is not None and _have_same_lengths(levels, all_levels[-1]):
        # A value that has been put in a null record's place must not be lost.
        is_null = reduce(np.logical_and, map(tree.null_mask, fields.values()), is_null)
    else:
        is_null = None
    return tree.nested(levels, Struct(fields, len(items[0]), is_null), columns[0].origin)


@dataclass(frozen=True, eq=False)
class _Zipped(Recipe):
    inputs: Sequence[LazyColumn] = ()
    names: Sequence[str] = ()
    depth: int = 0
    is_instant = True

    def type(self, *types: ColumnType) -> ColumnType:
        members = {name: item_at(member, self.depth) for name, member in zip(self.names, types)}
        records = StructType(members)
        if not self.depth:
            return records
        lengths = {getattr(member, "length", None) for member in types[: len(self.names)]}
        return lists_of(records, self.depth, lengths.pop() if len(lengths) == 1 else None)

    def blocks(self, *blocks: Blocks) -> Blocks:
        sources = (member.values for member in blocks)
        values = streams.apply("zip", _zip, *sources, names=self.names, depth=self.depth)
        return Blocks(streams.instant(values))

    def field(self, column: LazyColumn, name: str, *fields: LazyColumn) -> LazyColumn:
        return self.inputs[self.names.index(name)]


def nesting_of(fields: Mapping[str, LazyColumn], records: LazyColumn | None) -> int:
    """How many levels of lists are around the records that some fields make."""
    least = min(depth_of((as_numbers(column) or column).type) for column in fields.values())
    return min(least, 1 if records is None else depth_of(records.type))


def zipped(fields: Mapping[str, LazyColumn], records: LazyColumn | None = None) -> LazyColumn:
    """One column of records. They are in lists if every field is, or as the bare `records` are."""
    depth = nesting_of(fields, records)
    inputs = [
        column if depth_of(column.type) >= depth else as_numbers(column) or column
        for column in fields.values()
    ]
    if records is not None and depth == depth_of(records.type):
        inputs.append(records)
    return LazyColumn(_Zipped(inputs, list(fields), depth))


def with_fields(column: LazyColumn, fields: Mapping[str, LazyColumn]) -> LazyColumn:
    """A column of records with other fields."""
    return zipped(fields, bare_records(column, depth_of(column.type)))
