"""The kinds of computed column. Columns that are still as they were stored are in `stored`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.arrow import chunks, export
from daskops.arrow.chunks import Chunk
from daskops.arrow.nesting import is_list, items_of, level_of, make_lists, make_struct, storage_of
from daskops.graph import streams
from daskops.graph.cuts import Move
from daskops.graph.running import collect
from daskops.graph.streams import Stream
from daskops.kernels.arrays import DType, NDArray, Shape, entry_size
from daskops.kernels.block import Block, Level, united_nulls
from daskops.kernels.list_type import ListType
from daskops.ragged.counts import LevelCounts, carried, promised


class Column(ABC):
    """One lazy column. It does not know its cuts: its table does."""

    @abstractmethod
    def moved(self, move: Move) -> "Column": ...

    @abstractmethod
    def field(self, name: str) -> pa.Field:
        """The type with which it is written."""

    @abstractmethod
    def arrow(self) -> Stream:
        """Arrow arrays of that type."""

    @abstractmethod
    def row_bytes(self) -> list[float | Stream]:
        """What a row weighs, in parts: each a number for all rows, or a stream of one for each."""

    @abstractmethod
    def contents(self) -> list[Stream]:
        """The streams that hold all that is in it."""

    @abstractmethod
    def no_rows(self) -> list[Chunk]:
        """A block of each of its `contents`, with no rows."""

    @abstractmethod
    def with_contents(self, held: Iterator[Stream]) -> "Column":
        """The same column, from other streams that have the same blocks as `contents`."""


def _entries_to_arrow(entries: NDArray) -> pa.Array:
    try:
        return export.array_to_arrow(entries)
    except pa.ArrowTypeError:
        raise TypeError("a column holds objects that are not all text") from None


@dataclass(frozen=True, eq=False)
class ArrayColumn(Column):
    """NumPy arrays, with one entry a row."""

    stream: Stream
    dtype: DType
    inner: Shape = ()

    def moved(self, move: Move) -> "ArrayColumn":
        return replace(self, stream=move.stream(self.stream))

    def field(self, name: str) -> pa.Field:
        try:
            return pa.field(name, export.entry_type(self.dtype, self.inner))
        except TypeError as error:
            raise TypeError(f"the column {name!r} cannot be converted: {error}") from None

    def arrow(self) -> Stream:
        return streams.apply("to-arrow", _entries_to_arrow, self.stream)

    def row_bytes(self) -> list[float | Stream]:
        if self.dtype.hasobject:
            return [streams.apply("weigh", chunks.row_bytes, self.stream)]
        return [entry_size(self.dtype, self.inner)]

    def contents(self) -> list[Stream]:
        return [self.stream]

    def no_rows(self) -> list[Chunk]:
        return [np.empty((0, *self.inner), self.dtype)]

    def with_contents(self, held: Iterator[Stream]) -> "ArrayColumn":
        return replace(self, stream=next(held))


def value_counts(block: Block) -> tuple[int, ...]:
    return block.value_counts


def _confirm_counts(expected: tuple[int, ...], block: Block) -> Block:
    if block.value_counts != expected:
        raise ValueError(
            f"a block had {expected[-1]} values when its size was computed and has "
            f"{len(block.values)} now; persist() a list that depends on random numbers or on "
            "changing data"
        )
    return block


@dataclass(frozen=True, eq=False, kw_only=True)
class ListColumn(Column):
    """Lists of numbers, as `Block`s."""

    data: Stream
    type: ListType
    outline: Stream | None = None
    """The same blocks without their values, where that is cheaper to make than `data`."""
    counts: LevelCounts | None = None
    room: int = 0
    """The bytes a value that its blocks were cut for, if that is more than its values have."""
    stored: Column | None = None
    """The column as it was stored, for as long as nothing has changed it."""

    @property
    def structure(self) -> Stream:
        """The cheapest stream that has the lengths and null marks."""
        return self.data if self.outline is None else self.outline

    def moved(self, move: Move) -> "ListColumn":
        return replace(
            self,
            data=move.stream(self.data),
            outline=self.outline and move.stream(self.outline),
            counts=carried(self.counts, move),
            stored=self.stored and self.stored.moved(move),
        )

    def changed(self) -> "ListColumn":
        return replace(self, stored=None)

    def in_table(self) -> Column:
        return self.stored or self

    def relevelled(
        self,
        label: str,
        function: Callable[..., Block],
        ragged_rank: int,
        counts: LevelCounts | None,
        **options: Any,
    ) -> "ListColumn":
        """With other levels, by a function that does not look at values."""
        change = partial(streams.apply, label, function, **options)
        return ListColumn(
            data=change(self.data),
            type=replace(self.type, length=None, ragged_rank=ragged_rank),
            outline=self.outline and change(self.outline),
            counts=counts,
            room=self.room,
        )

    def counter(self) -> Stream:
        return streams.apply("count-values", value_counts, self.structure)

    def with_counts(self, by_block: Sequence[tuple[int, ...]]) -> "ListColumn":
        """Given what `counter` gave. If values decide the lengths, each block is held to that."""
        data = self.data
        if self.outline is None:
            data = streams.apply("confirm-size", _confirm_counts, data, each=by_block)
        return replace(self, data=data, counts=tuple(zip(*by_block)))

    def promising_counts(self) -> "ListColumn":
        """Like `counted`, but if the lengths are cheap to have, nothing is computed yet."""
        if self.counts or self.outline is None:
            return self.counted()
        return replace(self, counts=promised(self.counter(), self.type.ragged_rank))

    def counted(self) -> "ListColumn":
        return self if self.counts else self.with_counts(collect(self.counter()))

    def field(self, name: str) -> pa.Field:
        return self.stored.field(name) if self.stored else export.list_field(name, self.type)

    def arrow(self) -> Stream:
        if self.stored:
            return self.stored.arrow()
        return streams.apply("to-arrow", export.block_to_arrow, self.data)

    def row_bytes(self) -> list[float | Stream]:
        value_bytes = self.type.value_bytes
        if self.type.length is not None:
            return [8 + self.type.length * value_bytes]
        return [
            streams.apply("weigh", chunks.list_row_bytes, self.structure, value_bytes=value_bytes)
        ]

    def contents(self) -> list[Stream]:
        return [self.data]

    def no_rows(self) -> list[Chunk]:
        return [self.type.no_rows()]

    def with_contents(self, held: Iterator[Stream]) -> "ListColumn":
        data = next(held)
        outline = streams.apply("outline", Block.outline, data)
        return replace(self, data=data, outline=outline, stored=None)


def _zip_fields(*arrays: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if not is_list(arrow_type):
        return make_struct(arrays, arrow_type, len(arrays[0]), None)
    struct = arrow_type.value_type
    lists = [storage_of(array) for array in arrays]
    levels = [level_of(own) for own in lists]
    for name, level in zip(struct.names, levels):
        if not np.array_equal(level.lengths, levels[0].lengths):
            raise ValueError(
                f"the lists {struct.names[0]!r} and {name!r} have different lengths, so their "
                "table cannot be written as a list of structs; make them columns of their own"
            )
    items = [items_of(own) for own in lists]
    level = Level(levels[0].lengths, united_nulls([own.is_null for own in levels]))
    return make_lists(level, make_struct(items, struct, len(items[0]), None), arrow_type)


@dataclass(frozen=True, eq=False)
class StructColumn(Column):
    """A table in a column of another."""

    fields: Mapping[str, Column]

    def moved(self, move: Move) -> "StructColumn":
        return StructColumn({name: own.moved(move) for name, own in self.fields.items()})

    def field(self, name: str) -> pa.Field:
        fields = [column.field(own) for own, column in self.fields.items()]
        if not all(is_list(field.type) for field in fields):
            return pa.field(name, pa.struct(fields))
        items = [field.type.value_field.with_name(field.name) for field in fields]
        return pa.field(name, pa.large_list(pa.struct(items)))

    def arrow(self) -> Stream:
        arrays = [column.arrow() for column in self.fields.values()]
        return streams.apply("to-struct", _zip_fields, *arrays, arrow_type=self.field("").type)

    def row_bytes(self) -> list[float | Stream]:
        return [part for column in self.fields.values() for part in column.row_bytes()]

    def contents(self) -> list[Stream]:
        return [stream for column in self.fields.values() for stream in column.contents()]

    def no_rows(self) -> list[Chunk]:
        return [chunk for column in self.fields.values() for chunk in column.no_rows()]

    def with_contents(self, held: Iterator[Stream]) -> "StructColumn":
        return StructColumn({name: own.with_contents(held) for name, own in self.fields.items()})
