"""Views and dictionaries: the encodings whose arrays point into memory that other rows share.

Most of Arrow's functions do not take views, and a slice of either keeps all that memory alive.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns.arrow.nested_types import (
    UNVIEWED,
    conform,
    from_numbers,
    is_list,
    items_of,
    level_of,
    list_like,
    make_lists,
    make_struct,
    nulls_of,
    numbers,
)

# A dictionary of up to this many bytes stays whole, which is quicker than trimming it.
_SMALL_DICTIONARY = 4096


class TooManyCategories(ValueError):
    """Dictionaries have met whose entries together are more than their indices can number."""

    def __init__(self, column: str) -> None:
        super().__init__(column)
        self.column = column

    def __str__(self) -> str:
        return (
            f"one row of the column {self.column!r} has more distinct values than its "
            "dictionary's indices can number; compute() widens those, and so does a writer without "
            "compute=False"
        )


def _types_in(arrow_type: pa.DataType) -> Iterator[pa.DataType]:
    yield arrow_type
    if isinstance(arrow_type, pa.BaseExtensionType):
        yield from _types_in(arrow_type.storage_type)
    elif pa.types.is_dictionary(arrow_type):
        yield from _types_in(arrow_type.value_type)
    else:
        for index in range(arrow_type.num_fields):
            yield from _types_in(arrow_type.field(index).type)


def _is_view(arrow_type: pa.DataType) -> bool:
    return pa.types.is_string_view(arrow_type) or pa.types.is_binary_view(arrow_type)


def has_dictionary(arrow_type: pa.DataType) -> bool:
    return any(map(pa.types.is_dictionary, _types_in(arrow_type)))


def _changed(arrow_type: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """With `change` made to it and to each type inside. An extension that it reaches is shed."""

    def inside(field: pa.Field) -> pa.Field:
        return field.with_type(_changed(field.type, change))

    if isinstance(arrow_type, pa.BaseExtensionType):
        storage = _changed(arrow_type.storage_type, change)
        return arrow_type if storage == arrow_type.storage_type else storage
    if pa.types.is_dictionary(arrow_type):
        values = _changed(arrow_type.value_type, change)
        arrow_type = pa.dictionary(arrow_type.index_type, values, arrow_type.ordered)
    elif pa.types.is_map(arrow_type):
        key, item = inside(arrow_type.key_field), inside(arrow_type.item_field)
        arrow_type = pa.map_(key, item, arrow_type.keys_sorted)
    elif is_list(arrow_type):
        arrow_type = list_like(arrow_type, inside(arrow_type.value_field))
    elif pa.types.is_struct(arrow_type):
        arrow_type = pa.struct(map(inside, arrow_type))
    return change(arrow_type)


def _unviewed(arrow_type: pa.DataType) -> pa.DataType:
    if isinstance(arrow_type, pa.ListViewType | pa.LargeListViewType):
        return pa.large_list(arrow_type.value_field)
    return UNVIEWED[arrow_type] if _is_view(arrow_type) else arrow_type


def _widened(arrow_type: pa.DataType) -> pa.DataType:
    if not pa.types.is_dictionary(arrow_type) or arrow_type.index_type.bit_width >= 32:
        return arrow_type
    return pa.dictionary(pa.int32(), arrow_type.value_type, arrow_type.ordered)


def without_views(arrow_type: pa.DataType) -> pa.DataType:
    return _changed(arrow_type, _unviewed)


def with_wide_indices(arrow_type: pa.DataType) -> pa.DataType:
    return _changed(arrow_type, _widened)


def joinable(arrow_type: pa.DataType) -> pa.DataType:
    """A type in which any arrays of this one can be joined, and taken from."""
    return with_wide_indices(without_views(arrow_type))


def _trimmed_dictionary(array: pa.DictionaryArray, wholly: bool) -> pa.Array:
    entries = array.dictionary
    may_trim = wholly or not (array.type.ordered or entries.nbytes <= _SMALL_DICTIONARY)
    if not may_trim and not entries.null_count:
        return array
    indices, is_null = numbers(array.indices)
    is_null = np.zeros(len(array), bool) if is_null is None else is_null
    used = np.unique(indices[~is_null]) if may_trim else np.arange(len(entries))
    if (null_entries := nulls_of(entries)) is not None:  # Arrow neither joins nor writes those
        is_null = is_null | null_entries[indices]
        used = used[~null_entries[used]]
    elif not wholly and 2 * len(used) > len(entries):
        return array
    new_indices = from_numbers(np.searchsorted(used, indices).astype(indices.dtype), is_null)
    kept = pc.take(entries, from_numbers(used))
    return pa.DictionaryArray.from_arrays(new_indices, kept, ordered=array.type.ordered, safe=False)


def trimmed(array: pa.Array, wholly: bool = False) -> pa.Array:
    """An array without views, less the unused entries of dictionaries that are mostly those.

    An ordered dictionary stays whole, since blocks could not agree on the order of their parts.
    """
    arrow_type = array.type
    if not has_dictionary(arrow_type):
        return array
    if isinstance(arrow_type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(arrow_type, trimmed(array.storage, wholly))
    if pa.types.is_dictionary(arrow_type):
        return _trimmed_dictionary(array, wholly)
    if pa.types.is_struct(arrow_type):
        fields = [trimmed(array.field(i), wholly) for i in range(arrow_type.num_fields)]
        return make_struct(fields, arrow_type, len(array), nulls_of(array))
    if is_list(arrow_type) or pa.types.is_map(arrow_type):
        return make_lists(level_of(array), trimmed(items_of(array), wholly), arrow_type)
    return array


def self_contained(array: pa.Array) -> pa.Array:
    """The same entries, pointing into no memory that is mostly other rows'."""
    return conform(trimmed(conform(array, without_views(array.type))), array.type)
