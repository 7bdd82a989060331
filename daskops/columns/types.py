"""The type of a column: a tree that matches its blocks', known without looking at them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import list_like, storage_type
from daskops.columns.arrow.tensor_types import own_metadata
from daskops.columns.tree import Column, Leaf, List, Struct
from daskops.kernels.ndarrays import (
    DType,
    PartialShape,
    Shape,
    entry_size,
    is_standard_number,
    part_dtype,
)


@dataclass(frozen=True)
class NumpyType:
    """Of a `Leaf` that holds a NumPy array."""

    dtype: DType
    inner: Shape = ()
    """The fixed axes of each entry."""
    has_shape: bool = True
    """False in a list that was built with no element to take `inner` from."""
    stored: pa.Field | None = field(default=None, compare=False)
    """The Arrow field that it was read from, and is written as. None once it has been computed."""

    @property
    def value_bytes(self) -> int:
        return entry_size(self.dtype, self.inner)


@dataclass(frozen=True)
class ArrowType:
    """Of a `Leaf` that holds an Arrow array: text, times, maps, tensors and all the rest."""

    stored: pa.Field


@dataclass(frozen=True)
class ListType:
    item: "ColumnType"
    length: int | None = None
    """The length of every list, if it is fixed. A null one then holds that many zeros."""
    stored: pa.Field | None = field(default=None, compare=False)

    @property
    def ragged_rank(self) -> int:
        """How many levels of lists a row is."""
        return 1 + (self.item.ragged_rank if isinstance(self.item, ListType) else 0)

    @property
    def leaf(self) -> NumpyType:
        """Of a list of numbers, as are the properties that follow."""
        leaf = innermost(self)
        assert isinstance(leaf, NumpyType)
        return leaf

    @property
    def dtype(self) -> DType:
        return self.leaf.dtype

    @property
    def inner(self) -> Shape:
        return self.leaf.inner

    @property
    def element_shape(self) -> PartialShape:
        return (self.length, *[None] * (self.ragged_rank - 1), *self.inner)

    @property
    def ndim(self) -> int:
        """The number of axes, counting that of the rows."""
        return 1 + self.ragged_rank + len(self.inner)


@dataclass(frozen=True)
class StructType:
    fields: Mapping[str, "ColumnType"]
    stored: pa.Field | None = field(default=None, compare=False)


ColumnType: TypeAlias = NumpyType | ArrowType | ListType | StructType

NO_VALUES = NumpyType(np.dtype(np.uint8), (0,))


def lists_of(item: ColumnType, depth: int = 1, length: int | None = None) -> ListType:
    """So many levels of lists. `length` is that of the outermost."""
    return ListType(item if depth == 1 else lists_of(item, depth - 1), length)


def depth_of(column_type: ColumnType) -> int:
    return column_type.ragged_rank if isinstance(column_type, ListType) else 0


def item_at(column_type: ColumnType, depth: int) -> ColumnType:
    """The type under so many levels of lists."""
    for _ in range(depth):
        assert isinstance(column_type, ListType)
        column_type = column_type.item
    return column_type


def innermost(column_type: ColumnType) -> ColumnType:
    return item_at(column_type, depth_of(column_type))


def with_item(
    column_type: ColumnType, depth: int, item: ColumnType, keeps_kinds: bool = False
) -> ColumnType:
    """The same first levels of lists around another type, and if asked as the same Arrow lists."""
    if not depth:
        return item
    assert isinstance(column_type, ListType)
    below = with_item(column_type.item, depth - 1, item, keeps_kinds)
    stored = column_type.stored if keeps_kinds and below.stored is not None else None
    if stored is not None:
        kind = storage_type(stored.type)
        stored = pa.field(stored.name, list_like(kind, _arrow_field(below, kind.value_field.name)))
    return ListType(below, column_type.length, stored)


def is_held_alike(one: ColumnType, other: ColumnType) -> bool:
    """Whether the blocks of one are blocks of the other, as they are."""
    if isinstance(one, ListType) and isinstance(other, ListType):
        return is_held_alike(one.item, other.item)
    if isinstance(one, StructType) and isinstance(other, StructType):
        has_same_names = list(one.fields) == list(other.fields)
        return has_same_names and all(
            map(is_held_alike, one.fields.values(), other.fields.values())
        )
    if isinstance(one, ArrowType) and isinstance(other, ArrowType):
        return bool(one.stored.type == other.stored.type)
    return one == other


def holds_numbers(column_type: ColumnType) -> bool:
    """Whether it is lists of what NumPy holds."""
    return isinstance(column_type, ListType) and isinstance(innermost(column_type), NumpyType)


def as_computed(list_type: ListType) -> ListType:
    """A list of numbers as large lists, with a note of the fixed size that it was stored with."""
    plain = lists_of(replace(list_type.leaf, stored=None), list_type.ragged_rank, list_type.length)
    if list_type.stored is None or not pa.types.is_fixed_size_list(list_type.stored.type):
        return plain
    noted = own_metadata(plain.element_shape, fixed_size=list_type.stored.type.list_size)
    return replace(plain, stored=_arrow_field(plain, "").with_metadata(noted))


def no_rows(column_type: ColumnType) -> Column:
    if isinstance(column_type, NumpyType):
        return Leaf(np.empty((0, *column_type.inner), column_type.dtype))
    if isinstance(column_type, ArrowType):
        return Leaf(pa.nulls(0, column_type.stored.type))
    if isinstance(column_type, ListType):
        return List(np.empty(0, np.int64), no_rows(column_type.item))
    return Struct({name: no_rows(member) for name, member in column_type.fields.items()}, 0)


def arrow_entry_type(dtype: DType, inner: Shape = ()) -> pa.DataType:
    """The Arrow type of one step along an array's axis 0."""
    if inner:
        return pa.list_(arrow_entry_type(dtype, inner[1:]), inner[0])
    if dtype.kind == "c" and dtype.itemsize <= 16:
        part = arrow_entry_type(part_dtype(dtype))
        return pa.struct([("real", part), ("imag", part)])
    if dtype.kind in "OUT":
        return pa.large_string()
    if dtype.kind in "MmS" or (is_standard_number(dtype) and dtype.char not in "gG"):
        try:
            return pa.from_numpy_dtype(dtype.newbyteorder("="))
        except pa.ArrowNotImplementedError:  # a unit of time such as hours
            pass
    raise TypeError(f"Arrow has no type for {dtype}; cast with astype() first")


def _arrow_field(column_type: ColumnType, name: str) -> pa.Field:
    if column_type.stored is not None:
        return column_type.stored.with_name(name)
    if isinstance(column_type, NumpyType):
        return pa.field(name, arrow_entry_type(column_type.dtype, column_type.inner))
    if isinstance(column_type, StructType):
        members = [_arrow_field(member, key) for key, member in column_type.fields.items()]
        return pa.field(name, pa.struct(member.with_nullable(True) for member in members))
    assert isinstance(column_type, ListType)
    # Always large lists: they have no size limit, and readers stumble on null fixed-size ones.
    item = _arrow_field(column_type.item, "item").with_nullable(True)
    if not holds_numbers(column_type):
        return pa.field(name, pa.large_list(item))
    metadata = own_metadata(column_type.element_shape)
    return pa.field(name, pa.large_list(item.type), metadata=metadata)


def arrow_field(column_type: ColumnType, name: str = "") -> pa.Field:
    """The field with which a column is written."""
    try:
        return _arrow_field(column_type, name)
    except TypeError as error:
        raise TypeError(f"the column {name!r} cannot be converted: {error}") from None
