"""The one lazy column. Its type, its streams and its fields are each made when first needed.

A table may have thousands of columns, and a chain of steps be thousands long. So nothing is done
for a column that no result uses, and nothing recurses along a chain.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from daskops.columns import bridge, tree
from daskops.columns.tree import Column, Struct
from daskops.columns.type_inference import type_of
from daskops.columns.types import (
    ColumnType,
    ListType,
    NumpyType,
    StructType,
    arrow_field,
    depth_of,
    holds_numbers,
    innermost,
    is_held_alike,
    item_at,
    with_item,
)
from daskops.columns.weights import fixed_row_bytes, row_bytes
from daskops.formats.stored.list_options import ListOptions
from daskops.formats.stored.stored_rows import Target, as_column
from daskops.graph import streams
from daskops.graph.partitioning import Partitioning, Repartition
from daskops.graph.streams import Stream
from daskops.plan.values_per_block import LevelCounts, ValueCounts

Made = TypeVar("Made")
_UNCOUNTED = ValueCounts()


@dataclass(frozen=True)
class Blocks:
    """The streams of one column, and what is known of their sizes."""

    values: Stream
    """The column, as a tree for each block."""
    lengths: Stream | None = None
    """Its `lengths_only`, where that does not depend on computing its values."""
    counts: ValueCounts = _UNCOUNTED
    """If it is a list. By default they are computed from its `structure`, when they are needed."""
    value_budget: int = 0
    """How many bytes each value was allowed when the blocks were cut; 0 for its own size.

    A step whose values are much wider than that must cut the blocks finer first.
    """

    def __post_init__(self) -> None:
        if self.counts is _UNCOUNTED:
            vars(self)["counts"] = ValueCounts(None, self.structure)

    @property
    def structure(self) -> Stream:
        """The cheapest stream that has the lengths and null marks."""
        return self.values if self.lengths is None else self.lengths

    def mapped(self, step: Callable[[Stream], Stream]) -> "Blocks":
        """After a step that looks at no value, and so serves for the lengths too."""
        return Blocks(
            step(self.values), self.lengths and step(self.lengths), value_budget=self.value_budget
        )


class Recipe(ABC):
    """How a column is made. Each method is given the same thing of each of the `inputs`."""

    inputs: Sequence["LazyColumn"] = ()
    converts_rows: ClassVar[bool] = False
    """Whether `blocks` takes a time that grows with the rows, and is not only planning."""
    is_instant: ClassVar[bool] = False
    """Whether it only rearranges each block, in steps that are marked with `streams.instant`."""

    @abstractmethod
    def type(self, *types: ColumnType) -> ColumnType: ...

    @abstractmethod
    def blocks(self, *blocks: Blocks) -> Blocks: ...

    def field_inputs(self) -> Sequence["LazyColumn"]:
        """The inputs whose fields give the same fields of this column."""
        return ()

    def with_options(self, options: ListOptions) -> "LazyColumn | None":
        """What a reader's options make of it, if it has a shorter way than through Arrow."""
        return None

    def in_blocks_of(self, blocksize: int) -> "tuple[Partitioning, LazyColumn] | None":
        """The same rows, if it reads them from files and can as well read them in other blocks."""
        return None

    def held_rows(self, count: int) -> Column | None:
        """Its first rows, if it has no inputs and they are in this process."""
        return None

    def field(self, column: "LazyColumn", name: str, *fields: "LazyColumn") -> "LazyColumn":
        """By default it is taken from the whole column."""
        # Out of its records, a field may be held otherwise: as complex numbers, for one.
        return LazyColumn(_FieldOf((column,), name)).as_if_read(name)


@dataclass(frozen=True, eq=False)
class LazyColumn:
    """It does not know its partitioning: its frame does."""

    recipe: Recipe
    _made: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, column_type: ColumnType, blocks: Blocks | Stream) -> "LazyColumn":
        return cls(_Given(column_type, blocks if isinstance(blocks, Blocks) else Blocks(blocks)))

    def resolve(
        self,
        key: Hashable,
        inputs_of: Callable[[Recipe], Sequence["LazyColumn"]],
        make: Callable[..., Made],
    ) -> Made:
        """``make(column, *results)`` for each input that lacks `key`, and at last for this one."""
        waiting = [self]
        while waiting:
            column = waiting.pop()
            if key not in column._made:
                inputs = inputs_of(column.recipe)
                if unmade := [source for source in inputs if key not in source._made]:
                    waiting += [column, *unmade]
                else:
                    column._made[key] = make(column, *(source._made[key] for source in inputs))
        return self._made[key]

    @property
    def type(self) -> ColumnType:
        return self._made.get("type") or self.resolve(
            "type", lambda recipe: recipe.inputs, lambda made, *types: made.recipe.type(*types)
        )

    @property
    def list_type(self) -> ListType:
        assert isinstance(self.type, ListType)
        return self.type

    @property
    def blocks(self) -> Blocks:
        return self.resolve(
            "blocks",
            lambda recipe: recipe.inputs,
            lambda made, *inputs: made.recipe.blocks(*inputs),
        )

    def if_made(self, key: Hashable) -> Any | None:
        """What `resolve` has made for a key, if it has been asked."""
        return self._made.get(key)

    def counts_at_hand(self) -> LevelCounts | None:
        """Its known counts of values, unless rows would have to be converted to learn them."""
        waiting, seen = [self], {self}
        while waiting:
            if "blocks" not in (column := waiting.pop())._made:
                if column.recipe.converts_rows:
                    return None
                waiting += (new := set(column.recipe.inputs) - seen)
                seen |= new
        return self.blocks.counts.known

    def held_rows(self, count: int) -> Column | None:
        """Its first rows, if they are in this process. Nothing is computed, read or fetched."""
        recipe = self.recipe
        if not recipe.is_instant:
            return recipe.held_rows(count)
        inputs = [column.held_rows(count) for column in recipe.inputs]
        if any(rows is None for rows in inputs):
            return None
        blocks = recipe.blocks(*(Blocks(streams.from_objects("rows", [rows])) for rows in inputs))
        return streams.at_hand(blocks.values, 0)

    def field(self, name: str) -> "LazyColumn":
        """A field of its records, inside all the lists that those are in."""
        return self.resolve(
            ("field", name),
            lambda recipe: recipe.field_inputs(),
            lambda made, *fields: made.recipe.field(made, name, *fields),
        )

    def fields(self) -> dict[str, "LazyColumn"] | None:
        """None unless it holds records."""
        records = innermost(self.type)
        if not isinstance(records, StructType):
            return None
        return {name: self.field(name) for name in records.fields}

    def changed(
        self,
        step: Callable[[Blocks], Blocks],
        retype: Callable[[ColumnType], ColumnType] = streams.same,
    ) -> "LazyColumn":
        """After a step that treats a column of records as it does each of their fields."""
        return LazyColumn(Changed((self,), step, retype))

    def whole_changed(
        self, step: Callable[[Blocks], Blocks], retype: Callable[[ColumnType], ColumnType]
    ) -> "LazyColumn":
        """After a step that must see whole records, as one that makes some null does."""
        return LazyColumn(_WholeChanged((self,), step, retype))

    def moved(self, change: Repartition) -> "LazyColumn":
        return self.changed(partial(_moved, change=change))

    def cast(self, wanted: ColumnType, name: str = "") -> "LazyColumn":
        """The same entries in another type. `name` is for messages."""
        return LazyColumn(_Cast((self,), wanted, name))

    def as_if_read(self, name: str) -> "LazyColumn":
        """Held as a column of its Arrow type would be, if it has been stored in one."""
        alone = self.type.stored and type_of(self.type.stored)
        return self if alone is None or alone == self.type else self.cast(alone, name)

    def arrow_field(self, name: str = "") -> pa.Field:
        return arrow_field(self.type, name)

    def arrow(self) -> Stream:
        """Arrow arrays of the type of its `arrow_field`."""
        return self.resolve("arrow", lambda recipe: (), _as_arrow)

    def row_bytes(self) -> float | Stream:
        """What a row weighs: one number for all rows, or a stream of one for each."""
        if (fixed := fixed_row_bytes(self.type)) is not None:
            return fixed
        if holds_numbers(self.type) and not self.list_type.dtype.hasobject:
            size = self.list_type.leaf.value_bytes
            return streams.apply("weigh", row_bytes, self.blocks.structure, value_bytes=size)
        return streams.apply("weigh", row_bytes, self.blocks.values)

    def held_in(self, values: Stream, keeps_counts: bool) -> "LazyColumn":
        """The same column, from a stream that has its rows ready."""
        is_list = isinstance(self.type, ListType)
        lengths = streams.apply("lengths-only", tree.lengths_only, values) if is_list else None
        counts = ValueCounts(self.blocks.counts.known if keeps_counts else None, lengths or values)
        return LazyColumn.of(self.type, Blocks(values, lengths, counts, self.blocks.value_budget))


def of_stored(stored: Stream, target: Target, levels: Stream | None = None) -> Blocks:
    """The blocks of some stored rows. For a list, `levels` has at least the stored lengths."""
    convert = partial(streams.apply, token=repr(target), target=target)
    values = convert(stored.label, as_column, stored)
    return Blocks(values, levels and convert("read-lengths", as_column, levels, lengths_only=True))


def of_arrays(arrays: Stream, arrow_field: pa.Field) -> LazyColumn:
    """A column of a stream of Arrow arrays."""
    column_type = type_of(arrow_field)
    values = streams.apply(
        "from-arrow", bridge.from_arrow, arrays, token=repr(column_type), column_type=column_type
    )
    return LazyColumn.of(column_type, values)


def _as_arrow(column: LazyColumn) -> Stream:
    arrow_type = column.arrow_field().type
    values = column.blocks.values
    token = str(arrow_type)
    return streams.apply("to-arrow", bridge.to_arrow, values, token=token, arrow_type=arrow_type)


def _moved(blocks: Blocks, change: Repartition) -> Blocks:
    moved = blocks.mapped(change.stream)
    return replace(moved, counts=blocks.counts.after(change, moved.structure))


@dataclass(frozen=True, eq=False)
class _Given(Recipe):
    given_type: ColumnType
    given_blocks: Blocks

    def type(self, *types: ColumnType) -> ColumnType:
        return self.given_type

    def blocks(self, *blocks: Blocks) -> Blocks:
        return self.given_blocks

    def held_rows(self, count: int) -> Column | None:
        values, parts = self.given_blocks.values, []
        for index in range(values.count):
            if (block := streams.at_hand(values, index)) is None:
                return None
            parts.append(tree.leading(block, count))
            if not (count := count - len(parts[-1])):
                break
        return tree.concat(parts)


@dataclass(frozen=True, eq=False)
class _WholeChanged(Recipe):
    inputs: Sequence[LazyColumn] = field()
    step: Callable[..., Blocks]
    retype: Callable[..., ColumnType]

    def type(self, *types: ColumnType) -> ColumnType:
        return self.retype(*types)

    def blocks(self, *blocks: Blocks) -> Blocks:
        return self.step(*blocks)


class Changed(_WholeChanged):
    """A step on some columns that can as well be taken on each of their fields alone."""

    def field_inputs(self) -> Sequence[LazyColumn]:
        return self.inputs

    def field(self, column: LazyColumn, name: str, *fields: LazyColumn) -> LazyColumn:
        return LazyColumn(replace(self, inputs=fields))


@dataclass(frozen=True, eq=False)
class _Cast(Recipe):
    inputs: Sequence[LazyColumn] = field()
    wanted: ColumnType
    name: str
    is_instant = True

    def type(self, *types: ColumnType) -> ColumnType:
        return self.wanted

    def blocks(self, *blocks: Blocks) -> Blocks:
        (old,), have = blocks, self.inputs[0].type
        if is_held_alike(have, self.wanted):
            return old
        options: dict[str, Any] = {"have": have, "wanted": self.wanted, "name": self.name}
        values = streams.apply("cast", bridge.cast, old.values, token=repr(options), **options)
        values = streams.instant(values)
        if depth_of(have) == depth_of(self.wanted):
            return replace(old, values=values)
        return Blocks(values)


def field_type(column_type: ColumnType, name: str) -> ColumnType:
    """Of a field of some records, inside all the lists that those are in."""
    depth = depth_of(column_type)
    records = item_at(column_type, depth)
    assert isinstance(records, StructType)
    member = records.fields[name]
    if member.stored is not None:
        member = replace(member, stored=member.stored.with_nullable(True))
    return with_item(column_type, depth, member, keeps_kinds=True)


def _field_of(column: Column, name: str, length: int) -> Column:
    levels, records = tree.levels_of(column)
    assert isinstance(records, Struct)
    member = tree.nulled(records.fields[name], records.is_null, length)
    return tree.nested(levels, member, column.origin)


@dataclass(frozen=True, eq=False)
class _FieldOf(Recipe):
    inputs: Sequence[LazyColumn] = field()
    name: str
    is_instant = True

    def type(self, *types: ColumnType) -> ColumnType:
        return field_type(types[0], self.name)

    def blocks(self, *blocks: Blocks) -> Blocks:
        whole = self.inputs[0].type
        member = item_at(field_type(whole, self.name), depth_of(whole))
        length = (member.length or 0) if isinstance(member, ListType) else 0
        values = streams.apply("field", _field_of, blocks[0].values, name=self.name, length=length)
        values = streams.instant(values)
        if isinstance(member, NumpyType):  # it has the lists of the whole, and no more
            return replace(blocks[0], values=values)
        return Blocks(values)
