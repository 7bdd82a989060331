"""The type in which a column is held: that of an Arrow field, and one for several columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.encodings import without_views
from daskops.columns.arrow.nested_types import (
    complex_parts,
    innermost_type,
    is_list,
    list_like,
    number_dtype,
    storage_type,
)
from daskops.columns.arrow.tensor_types import (
    ListLevels,
    extension_of,
    list_levels_of,
    own_metadata,
    with_noted_size,
    with_shared_shape,
)
from daskops.columns.types import (
    ArrowType,
    ColumnType,
    ListType,
    NumpyType,
    StructType,
    arrow_entry_type,
    arrow_field,
    depth_of,
    lists_of,
)
from daskops.kernels.ndarrays import DType


def _is_plain_number(arrow_type: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return any(is_kind(arrow_type) for is_kind in kinds)


def _with_fields(list_type: ListType, field: pa.Field) -> ListType:
    below = storage_type(field.type).value_field
    item = list_type.item
    item = _with_fields(item, below) if isinstance(item, ListType) else replace(item, stored=below)
    return ListType(item, list_type.length, with_noted_size(field))


def stored_as(list_type: ListType, field: pa.Field) -> ListType:
    """A list of numbers whose levels are the field's first ones, to be written as that field.

    If a reader took inner lists to be equally long, the field says so, and so will a copy.
    """
    if list_type.inner and depth_of(type_of(field)) > list_type.ragged_rank:
        field = field.with_metadata((field.metadata or {}) | own_metadata(list_type.element_shape))
    return _with_fields(list_type, field)


def _entry_dtype(arrow_type: pa.DataType, complex: bool) -> DType | None:
    """Of the items in a list, if NumPy can hold them and they can be written back as they were."""
    if _is_plain_number(arrow_type):
        return number_dtype(arrow_type)
    if not complex or not pa.types.is_struct(arrow_type):
        return None
    parts = complex_parts(arrow_type)
    is_plain = all(_is_plain_number(part.type) for part in arrow_type)
    if not (parts and is_plain and parts[1].kind == "f"):
        return None
    return np.result_type(parts[1], np.complex64)


def _numbers_type(field: pa.Field, levels: ListLevels, dtype: DType, in_list: bool) -> ColumnType:
    """The levels below the last one whose size varies become inner axes."""
    sizes = (None, *levels.sizes) if in_list else levels.sizes
    rank = max((depth for depth, size in enumerate(sizes, 1) if size is None), default=1)
    leaf = NumpyType(dtype, tuple(size or 0 for size in sizes[rank:]))
    lists = lists_of(leaf, rank, sizes[0] if rank == 1 else None)
    if in_list:
        return _with_fields(lists, pa.field(field.name, pa.large_list(field))).item
    return _with_fields(lists, field)


def type_of(field: pa.Field, complex: bool = True, in_list: bool = False) -> ColumnType:
    """The type in which an Arrow column is held.

    Inside a list, fixed sizes are inner axes, and with `complex` pairs of floats are complex.
    """
    arrow_type = storage_type(field.type)
    if _is_plain_number(field.type):
        return NumpyType(np.dtype(field.type.to_pandas_dtype()), stored=field)
    if not arrow_type.num_fields or pa.types.is_dictionary(field.type):
        return ArrowType(field)
    try:
        levels = list_levels_of(field)
    except TypeError:  # its metadata cannot be used, so it is taken for what its type says
        if not is_list(arrow_type):
            return ArrowType(field)
    else:
        dtype = _entry_dtype(levels.items.type, complex)
        if levels.tensor is None:
            if dtype is not None and (levels.sizes or in_list):
                return _numbers_type(field, levels, dtype, in_list)
        elif levels.tensor.packing == "flat":
            is_numbers = dtype is not None or number_dtype(levels.items.type) is not None
            if is_numbers and len(levels.sizes) == 1:
                return ArrowType(field)
        elif not levels.sizes:  # a tensor with a shape of its own
            return ArrowType(field)
    if is_list(arrow_type):
        is_fixed = pa.types.is_fixed_size_list(arrow_type) and not in_list
        item = type_of(arrow_type.value_field, complex, in_list=True)
        return ListType(item, arrow_type.list_size if is_fixed else None, field)
    is_complex = not in_list and arrow_type in map(arrow_entry_type, map(np.dtype, "FD"))
    if (
        is_complex
        or not pa.types.is_struct(arrow_type)
        or len(set(arrow_type.names)) < arrow_type.num_fields
    ):
        return ArrowType(field)
    fields = {member.name: type_of(member, complex, in_list) for member in arrow_type}
    return StructType(fields, field)


def _comparable(field: pa.Field, other: pa.DataType) -> pa.Field:
    """The field without the differences from `other` that Arrow cannot unify by itself."""
    plain = without_views(field.type)
    if pa.types.is_dictionary(plain) and not pa.types.is_dictionary(other):
        plain = plain if pa.types.is_null(other) else plain.value_type
    if is_list(plain) and is_list(other):
        item = _comparable(plain.value_field, other.value_type).with_name("item")
        plain = list_like(plain, item) if type(plain) is type(other) else pa.large_list(item)
    return field.with_type(plain)


def unify_fields(fields: Sequence[tuple[str, pa.Field]]) -> pa.Field:
    """One field that holds those of all the sources, or an error that names two that clash."""
    origin, unified = fields[0]
    for source, field in fields[1:]:
        unified = with_shared_shape(unified, field)
        if field.equals(unified):
            continue
        if pa.types.is_null(innermost_type(unified.type)) and extension_of(field)[0]:
            unified = unified.with_metadata(field.metadata or {})  # Arrow keeps only the first's
        pair = [
            pa.schema([_comparable(a, b.type)]) for a, b in [(unified, field), (field, unified)]
        ]
        try:
            unified = pa.unify_schemas(pair, promote_options="permissive").field(0)
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            raise TypeError(
                f"the column {field.name!r} is {unified.type} in {origin} "
                f"and {field.type} in {source}"
            ) from None
    return unified


def _unified_field(types: Sequence[ColumnType], name: str) -> pa.Field:
    fields = [(f"number {i}", arrow_field(one, name)) for i, one in enumerate(types)]
    return unify_fields(fields)


def _is_stored_alike(one: ColumnType, other: ColumnType) -> bool:
    if one.stored is None or other.stored is None:
        return one.stored is other.stored
    return bool(one.stored.equals(other.stored))


def _common_entry(entries: Sequence[NumpyType]) -> NumpyType | None:
    """None unless they are the same, but for the width of text."""
    dtypes = {entry.dtype for entry in entries}
    shapes = {entry.inner for entry in entries if entry.has_shape}
    is_text = {dtype.kind for dtype in dtypes} in ({"U"}, {"S"})
    if len(shapes) > 1 or (len(dtypes) > 1 and not is_text):
        return None
    dtype = np.result_type(*dtypes) if is_text else entries[0].dtype
    return NumpyType(dtype, next(iter(shapes), ()), has_shape=bool(shapes))


def _by_parts(types: Sequence[ColumnType], name: str, in_list: bool) -> ColumnType | None:
    if len(entries := [one for one in types if isinstance(one, NumpyType)]) == len(types):
        return _common_entry(entries)
    if len(lists := [one for one in types if isinstance(one, ListType)]) == len(types):
        lengths = {one.length for one in lists}
        item = common_type([one.item for one in lists], name, in_list=True)
        return ListType(item, lengths.pop() if len(lengths) == 1 else None)
    structs = [one.fields for one in types if isinstance(one, StructType)]
    if len(structs) < len(types) or any(fields.keys() != structs[0].keys() for fields in structs):
        return None
    return StructType(
        {
            key: common_type([fields[key] for fields in structs], f"{name}.{key}", in_list)
            for key in structs[0]
        }
    )


def common_type(types: Sequence[ColumnType], name: str, in_list: bool = False) -> ColumnType:
    """The type that holds them all, as Arrow would promote them. `name` is for messages."""
    first = types[0]
    if all(one == first and _is_stored_alike(one, first) for one in types):
        return first
    if (common := _by_parts(types, name, in_list)) is None:
        return type_of(_unified_field(types, name), in_list=in_list)
    if any(one.stored is None for one in types):
        return common
    return replace(common, stored=_unified_field(types, name))
