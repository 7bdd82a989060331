"""Between Arrow and the tree. `from_arrow` and `to_arrow` are each other's inverse."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.fs  # older releases of distributed need it, unimported, to send an Arrow table

from daskops.columns import tree
from daskops.columns.arrow.encodings import self_contained
from daskops.columns.arrow.nested_types import (
    array_at,
    complex_parts,
    conform,
    from_numbers,
    innermost_type,
    is_list,
    items_of,
    level_of,
    list_levels,
    make_lists,
    make_struct,
    nulls_of,
    numbers,
    storage_of,
    storage_type,
    validity,
    with_nulls_at,
)
from daskops.columns.errors import naming
from daskops.columns.fixed_lengths import require_length, with_levels_folded
from daskops.columns.null_marks import unfolded, widened
from daskops.columns.tree import Column, Leaf, List, Struct
from daskops.columns.types import (
    ArrowType,
    ColumnType,
    ListType,
    NumpyType,
    StructType,
    arrow_entry_type,
    arrow_field,
    holds_numbers,
    is_held_alike,
)
from daskops.kernels.memory import allocate, copied
from daskops.kernels.ndarrays import DType, NDArray, part_dtype
from daskops.kernels.ragged import Level
from daskops.kernels.runs import interleave


def parts_from_arrow(struct: pa.Array, names: tuple[str, str]) -> Leaf:
    """The real and imaginary fields of a struct, side by side on a last axis of 2."""
    (real, no_real), (imag, no_imag) = (numbers(array_at(struct, (name,))) for name in names)
    values = interleave(real, imag, allocate(2 * len(real), np.result_type(real, imag)))
    if no_real is None and no_imag is None:
        return Leaf(values.reshape(-1, 2))
    marks = nulls_of(struct), no_real, no_imag
    lines = [np.zeros(len(real), bool) if is_null is None else is_null for is_null in marks]
    return Leaf(values.reshape(-1, 2), np.stack(lines, axis=1))


def _scalars_from_arrow(items: pa.Array, dtype: DType) -> Leaf:
    items = storage_of(items)
    if not (pair := pa.types.is_struct(items.type) and complex_parts(items.type)):
        return Leaf(*numbers(items))
    parts = parts_from_arrow(items, pair[0])
    return Leaf(parts.values.astype(part_dtype(dtype), copy=False).view(dtype)[:, 0], parts.is_null)


def _numbers_from_arrow(lists: pa.Array, list_type: ListType) -> Column:
    rank, length = list_type.ragged_rank, list_type.length
    levels, items = list_levels(lists, rank + len(list_type.inner))
    require_length(levels[0], length)
    scalars = _scalars_from_arrow(items, list_type.dtype)
    leaf = with_levels_folded(levels, scalars, rank, list_type.inner)
    ragged = [Level(np.ascontiguousarray(lengths), is_null) for lengths, is_null in levels[:rank]]
    column = tree.nested(ragged, leaf)
    assert isinstance(column, List)
    return column if length is None else tree.resize_null_lists(column, length)


def from_arrow(array: pa.Array, column_type: ColumnType) -> Column:
    """An array of the type's `arrow_field`. Numbers are not copied where that can be helped."""
    if isinstance(column_type, ArrowType):
        return Leaf(self_contained(array))
    array = storage_of(array)
    if isinstance(column_type, NumpyType) and not array.type.num_fields:
        return Leaf(*numbers(array))
    if isinstance(column_type, NumpyType):
        one_list = make_lists(Level(np.array([len(array)])), array)
        return tree.levels_of(_numbers_from_arrow(one_list, ListType(column_type)))[1]
    if isinstance(column_type, StructType):
        members = enumerate(column_type.fields.items())
        fields = {name: from_arrow(array.field(i), member) for i, (name, member) in members}
        return Struct(fields, len(array), nulls_of(array))
    if holds_numbers(column_type):
        return _numbers_from_arrow(array, column_type)
    lengths, is_null = level_of(array)
    items = from_arrow(items_of(array), column_type.item)
    lists = List(np.ascontiguousarray(lengths), items, is_null)
    return tree.resize_null_lists(lists, column_type.length or 0)


def _objects_to_arrow(values: NDArray, arrow_type: pa.DataType) -> pa.Array:
    try:  # as objects, since pyarrow would end bytes at their first 0
        return pa.array(values.astype(object), arrow_type)
    except pa.ArrowTypeError:
        raise TypeError("a column holds objects that are not all text") from None


def _leaf_to_arrow(leaf: Leaf, wanted: pa.DataType | None) -> pa.Array:
    values = leaf.values
    if isinstance(values, pa.Array):
        return values
    is_null = None if leaf.is_null is None else tree.null_mask(leaf)
    plain_type = arrow_entry_type(values.dtype, values.shape[1:])
    if values.ndim > 1:
        items = _leaf_to_arrow(unfolded(leaf), wanted)
        list_type = pa.list_(items.type, values.shape[1])
        return pa.Array.from_buffers(list_type, len(values), [validity(is_null)], children=[items])
    if values.dtype.kind == "c":
        pair = None if wanted is None else complex_parts(innermost_type(wanted))
        names = pair[0] if pair else plain_type.names
        marks = (
            [None, None] if leaf.is_null is None else (leaf.is_null[:, 1:] ^ leaf.is_null[:, :1]).T
        )
        parts = list(map(from_numbers, (copied(values.real), copied(values.imag)), marks))
        struct_type = pa.struct(zip(names, (part.type for part in parts)))
        return make_struct(parts, struct_type, len(values), is_null)
    if values.dtype.kind in "biuf":
        return from_numbers(values, is_null)
    present = values if is_null is None else values[~is_null]
    if values.dtype.kind in "OUTS":
        array = _objects_to_arrow(present, plain_type)
    else:
        array = pa.array(np.ascontiguousarray(present, values.dtype.newbyteorder("=")), plain_type)
    return array if is_null is None else with_nulls_at(array, is_null)


def to_arrow(column: Column, arrow_type: pa.DataType | None = None) -> pa.Array:
    """In a type that holds it, such as its `arrow_field`'s. By default its lists are large ones."""
    stored = None if arrow_type is None else storage_type(arrow_type)
    if isinstance(column, Leaf):
        array = _leaf_to_arrow(column, arrow_type)
    elif isinstance(column, List):
        lists = tree.resize_null_lists(column, 0)  # Parquet cannot store items in a null list
        list_type = stored if stored is not None and is_list(stored) else None
        items = to_arrow(lists.child, None if list_type is None else list_type.value_type)
        array = make_lists(Level(lists.lengths, lists.is_null), items, list_type)
    else:
        assert stored is not None
        members = [member for member in stored if member.name in column.fields]
        arrays = [to_arrow(column.fields[member.name], member.type) for member in members]
        array = make_struct(arrays, pa.struct(members), len(column), column.is_null)
    return array if arrow_type is None else conform(array, arrow_type)


def _cast(column: Any, have: ColumnType, wanted: ColumnType) -> Column:
    if is_held_alike(have, wanted):
        return column
    if isinstance(have, ListType) and isinstance(wanted, ListType):
        return List(column.lengths, _cast(column.child, have.item, wanted.item), column.is_null)
    if isinstance(have, NumpyType) and isinstance(wanted, NumpyType):
        if not have.has_shape:
            return Leaf(np.empty((0, *wanted.inner), wanted.dtype))
        if have.dtype.kind in "SU" and wanted.dtype.kind == have.dtype.kind:
            return widened(column, wanted.dtype)
    array = conform(to_arrow(column, arrow_field(have).type), arrow_field(wanted).type)
    return from_arrow(array, wanted)


def cast(column: Column, have: ColumnType, wanted: ColumnType, name: str) -> Column:
    """The same entries, held in another type."""
    with naming(f"the column {name!r}"):
        return replace(_cast(column, have, wanted), origin=column.origin)
