"""Take nested Arrow types and arrays apart, and put them together."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import DType, NDArray
from daskops.kernels.ragged import Level
from daskops.kernels.runs import offsets_of

# Field names from the top; lists on the way have no name.
Path = tuple[str, ...]

# Arrays that Dask holds come from malloc: Arrow's own pool keeps what a worker has spilled.
HELD = pa.system_memory_pool()

_COMPLEX_NAMES = [("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")]
UNVIEWED = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_LIST_TYPES = (
    pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
)


def storage_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type under any extension or dictionary encoding."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return storage_type(arrow_type.storage_type)
    if pa.types.is_dictionary(arrow_type):
        return storage_type(arrow_type.value_type)
    return arrow_type


def storage_of(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return storage_of(array.storage)
    if not pa.types.is_dictionary(array.type):
        return array
    entries = storage_of(array.dictionary)
    if entries.type in UNVIEWED:  # which Arrow cannot take from
        return entries.cast(UNVIEWED[entries.type]).take(array.indices).cast(entries.type)
    return entries.take(array.indices)


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, _LIST_TYPES) and not pa.types.is_map(arrow_type)


def is_text(arrow_type: pa.DataType) -> bool:
    return storage_type(arrow_type) in (pa.string(), pa.large_string(), pa.string_view())


def has_list(arrow_type: pa.DataType) -> bool:
    arrow_type = storage_type(arrow_type)
    if pa.types.is_struct(arrow_type):
        return any(has_list(field.type) for field in arrow_type)
    return is_list(arrow_type) or pa.types.is_map(arrow_type)


def innermost_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type under every level of lists."""
    while is_list(arrow_type := storage_type(arrow_type)):
        arrow_type = arrow_type.value_type
    return arrow_type


def list_depth(arrow_type: pa.DataType) -> int:
    arrow_type = storage_type(arrow_type)
    return 1 + list_depth(arrow_type.value_type) if is_list(arrow_type) else 0


def fields_below(field: pa.Field) -> list[pa.Field]:
    """The fields of the struct that this field is, or is a list of."""
    inside = innermost_type(field.type)
    return list(inside) if pa.types.is_struct(inside) else []


def count_leaves(arrow_type: pa.DataType) -> int:
    arrow_type = storage_type(arrow_type)
    return sum(count_leaves(arrow_type.field(i).type) for i in range(arrow_type.num_fields)) or 1


def list_like(list_type: pa.DataType, item: pa.Field) -> pa.DataType:
    """The same kind of list, of other items."""
    if pa.types.is_map(list_type):
        return pa.map_(*item.type, list_type.keys_sorted)
    if pa.types.is_fixed_size_list(list_type):
        return pa.list_(item, list_type.list_size)
    makers = {
        pa.ListType: pa.list_,
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return makers[type(list_type)](item)


def field_at(field: pa.Field, path: Path) -> pa.Field:
    """The field that `path` names below this one, inside all the lists on the way."""
    arrow_type = storage_type(field.type)
    if not path or pa.types.is_null(arrow_type):
        return field
    if pa.types.is_struct(arrow_type):
        return field_at(arrow_type.field(path[0]), path[1:]).with_nullable(True)
    return pa.field(field.name, list_like(arrow_type, field_at(arrow_type.value_field, path)))


def array_at(array: pa.Array, path: Path) -> pa.Array:
    """The array whose type `field_at` gives. It is null wherever a struct on the way is."""
    if not path or pa.types.is_null(array.type):
        return array
    array = storage_of(array)
    if pa.types.is_struct(array.type):
        index = array.type.get_field_index(path[0])
        child = pc.struct_field(array, [index]) if array.null_count else array.field(index)
        return array_at(child, path[1:])
    items = array_at(array.values, path)
    list_type = list_like(array.type, pa.field("item", items.type))
    buffers = array.buffers()[: list_type.num_buffers]
    return pa.Array.from_buffers(list_type, len(array), buffers, -1, array.offset, [items])


def bits_to_bools(buffer: pa.Buffer, offset: int, count: int) -> NDArray:
    data = np.frombuffer(buffer, np.uint8)[offset // 8 : -(-(offset + count) // 8)]
    return np.unpackbits(data, bitorder="little")[offset % 8 :][:count].view(bool)


def bools_to_bits(bools: NDArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bools, bitorder="little"))


def nulls_of(array: pa.Array) -> NDArray | None:
    if not array.null_count:
        return None
    marks = array.is_null()
    return bits_to_bools(marks.buffers()[1], marks.offset, len(marks))


def numbers_of(array: pa.Array, dtype: np.dtype, buffer: int = 1, extra: int = 0) -> NDArray:
    """A view of a buffer of fixed-width numbers. pyarrow's `to_numpy` would import pandas."""
    if not len(array):
        return np.zeros(extra, dtype)
    start = array.offset * dtype.itemsize
    return np.frombuffer(array.buffers()[buffer], dtype, len(array) + extra, start)


def list_offsets(lists: pa.Array) -> NDArray:
    """The offsets of a list, a large list, text or binary."""
    wide = (pa.types.is_large_list, pa.types.is_large_string, pa.types.is_large_binary)
    is_wide = any(test(lists.type) for test in wide)
    return numbers_of(lists, np.dtype(np.int64 if is_wide else np.int32), extra=1)


def level_of(lists: pa.Array) -> Level:
    """The lists' lengths, with 0 for a null one, and their null marks."""
    is_null = nulls_of(lists)
    if pa.types.is_null(lists.type) or not len(lists):
        return Level(np.zeros(len(lists), np.int64), is_null)
    if pa.types.is_fixed_size_list(lists.type):
        lengths = np.broadcast_to(np.int64(lists.type.list_size), len(lists))
    elif isinstance(lists, pa.ListArray | pa.LargeListArray):
        offsets = list_offsets(lists)
        lengths = np.subtract(offsets[1:], offsets[:-1], out=allocate(len(lists), np.int64))
    else:
        lengths = numbers_of(lists.sizes.cast(pa.int64()), np.dtype(np.int64))
    return Level(lengths if is_null is None else np.where(is_null, 0, lengths), is_null)


def items_of(lists: pa.Array) -> pa.Array:
    """The items of the lists that are not null, end to end."""
    if pa.types.is_map(lists.type):
        lists = lists.view(pa.list_(lists.type.field(0)))
    items = pa.nulls(0) if pa.types.is_null(lists.type) else lists.flatten()
    # An empty slice may lie past the end of its buffers, which Arrow then refuses to copy or weigh.
    return items if len(items) else pa.nulls(0, items.type)


def list_levels(column: pa.Array, depth: int) -> tuple[list[Level], pa.Array]:
    """Up to `depth` levels of lists, and what is under them."""
    levels: list[Level] = []
    while len(levels) < depth and (is_list(storage_of(column).type) or not levels):
        lists = storage_of(column)
        levels.append(level_of(lists))
        column = items_of(lists)
    return levels, column


def validity(is_null: NDArray | None) -> pa.Buffer | None:
    return None if is_null is None or not is_null.any() else bools_to_bits(~is_null)


def from_numbers(values: NDArray, missing: NDArray | None = None) -> pa.Array:
    """A vector of NumPy's numbers or bools, not copied where that can be helped."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = bools_to_bits(values) if values.dtype == bool else pa.py_buffer(values)
    arrow_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(arrow_type, len(values), [validity(missing), data])


def with_nulls_at(items: pa.Array, absent: NDArray) -> pa.Array:
    try:
        return items.take(from_numbers(np.cumsum(~absent) - 1, absent))
    except pa.ArrowNotImplementedError:  # there are views in it
        runs = np.split(absent, np.flatnonzero(np.diff(absent)) + 1)
        stops = np.cumsum([0 if run[0] else len(run) for run in runs])
        return pa.concat_arrays(
            pa.nulls(len(run), items.type) if run[0] else items[stop - len(run) : stop]
            for run, stop in zip(runs, stops)
        )


def make_lists(level: Level, items: pa.Array, list_type: pa.DataType | None = None) -> pa.Array:
    """Lists of these lengths, by default large ones. A null list has no items."""
    list_type = list_type or pa.large_list(items.type)
    if items.type != list_type.field(0).type:
        list_type = list_like(list_type, list_type.field(0).with_type(items.type))
    count = len(level.lengths)
    buffers = [validity(level.is_null)]
    if pa.types.is_fixed_size_list(list_type):
        size = list_type.list_size
        is_null = level.null_mask()
        if ((level.lengths != size) & ~is_null).any():
            raise ValueError(f"a list's length is not {size}, as its type says")
        if is_null.any():
            absent = np.repeat(is_null, size)
            items = with_nulls_at(items, absent)
    else:
        is_large = isinstance(list_type, pa.LargeListType | pa.LargeListViewType)
        if not is_large and len(items) >= 2**31:
            raise ValueError(f"a block has too many values for {list_type}; use smaller blocks")
        is_view = isinstance(list_type, pa.ListViewType | pa.LargeListViewType)
        parts = [offsets_of(level.lengths), *([level.lengths] if is_view else [])]
        buffers += [
            pa.py_buffer(np.ascontiguousarray(p, "i8" if is_large else "i4")) for p in parts
        ]
    return pa.Array.from_buffers(list_type, count, buffers, children=[items])


def make_struct(
    children: Sequence[pa.Array], struct_type: pa.StructType, count: int, is_null: NDArray | None
) -> pa.Array:
    struct_type = pa.struct(
        field.with_type(child.type) for field, child in zip(struct_type, children)
    )
    return pa.Array.from_buffers(struct_type, count, [validity(is_null)], children=children)


def _as_dictionary(array: pa.Array, wanted: pa.DictionaryType) -> pa.Array:
    if not pa.types.is_dictionary(array.type):
        array = conform(
            array, UNVIEWED.get(wanted.value_type, wanted.value_type)
        ).dictionary_encode()
    fits = len(array.dictionary) <= np.iinfo(str(wanted.index_type)).max
    indices = array.indices.cast(wanted.index_type) if fits else array.indices
    entries = conform(array.dictionary, wanted.value_type)
    return pa.DictionaryArray.from_arrays(indices, entries, ordered=wanted.ordered, safe=False)


def conform(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The same entries in a type that holds them. Arrow's cast knows too few nested types.

    A dictionary keeps its indices if the wanted ones are too narrow for it.
    """
    if array.type == wanted:
        return array
    if array.null_count == len(array) and not pa.types.is_dictionary(array.type):
        return pa.nulls(len(array), wanted)
    if isinstance(wanted, pa.BaseExtensionType):
        storage = conform(array, wanted.storage_type)
        fits = storage.type == wanted.storage_type
        return pa.ExtensionArray.from_storage(wanted, storage) if fits else storage
    if isinstance(array, pa.ExtensionArray):
        return conform(array.storage, wanted)
    if pa.types.is_dictionary(wanted):
        return _as_dictionary(array, wanted)
    array = storage_of(array)
    if all(isinstance(side, _LIST_TYPES) for side in (wanted, array.type)):
        items = conform(items_of(array), wanted.field(0).type)
        return make_lists(level_of(array), items, wanted)
    if pa.types.is_struct(wanted) and pa.types.is_struct(array.type):
        have = dict(zip(array.type.names, map(array.field, range(array.type.num_fields))))
        absent = pa.nulls(len(array))
        children = [conform(have.get(field.name, absent), field.type) for field in wanted]
        return make_struct(children, wanted, len(array), nulls_of(array))
    return array.cast(wanted)


def has_values(array: pa.Array) -> bool:
    """Whether anything but nulls and empty lists is in it."""
    array = storage_of(array)
    return has_values(items_of(array)) if is_list(array.type) else array.null_count < len(array)


def leaves_of(array: pa.Array) -> Iterator[pa.Array]:
    """The values under all its lists, maps and structs, in the order of Parquet's leaves."""
    if not storage_type(array.type).num_fields:
        yield array
        return
    array = storage_of(array)
    for child in array.flatten() if pa.types.is_struct(array.type) else [items_of(array)]:
        yield from leaves_of(child)


def is_bool8(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "arrow.bool8"


def number_dtype(arrow_type: pa.DataType) -> DType | None:
    stored = storage_type(arrow_type)
    if pa.types.is_boolean(stored) or is_bool8(arrow_type):
        return np.dtype(bool)
    if pa.types.is_floating(stored):
        return np.dtype(f"f{stored.bit_width // 8}")
    if pa.types.is_integer(stored):
        return np.dtype(str(stored))
    return None


def complex_parts(struct: pa.StructType) -> tuple[tuple[str, str], DType] | None:
    """The names of the real and imaginary fields, and a dtype for both, if it is such a pair."""
    names = {field.name.lower(): field for field in struct}
    for pair in _COMPLEX_NAMES:
        if struct.num_fields == 2 and set(pair) == set(names):
            real, imag = (names[name] for name in pair)
            # A part with nothing but nulls may be typed null.
            typed = [part.type for part in (real, imag) if not pa.types.is_null(part.type)]
            dtypes = [dtype for dtype in map(number_dtype, typed) if dtype is not None]
            if typed and len(dtypes) == len(typed) and all(dtype.kind != "b" for dtype in dtypes):
                return (real.name, imag.name), np.result_type(*dtypes)
    return None


def numbers(array: pa.Array) -> tuple[NDArray, NDArray | None]:
    """The values, with 0 for a null one, and the marks of those."""
    plain = storage_of(array)
    dtype = number_dtype(plain.type)
    missing = nulls_of(plain)
    if dtype is None or not len(plain):
        values = np.zeros(len(plain), bool if dtype is None else dtype)
    elif dtype.kind == "b":
        values = bits_to_bools(plain.buffers()[1], plain.offset, len(plain))
    else:
        values = numbers_of(plain, dtype)
    if is_bool8(array.type):
        values = values != 0
    return values if missing is None else np.where(missing, values.dtype.type(0), values), missing
