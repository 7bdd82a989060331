"""What rows weigh in memory, in bytes. Blocks are cut by these figures."""

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import (
    UNVIEWED,
    is_list,
    items_of,
    level_of,
    list_offsets,
    numbers_of,
    storage_of,
    storage_type,
)
from daskops.columns.tree import Chunk, Leaf, List, Struct, count_rows
from daskops.columns.types import ArrowType, ColumnType, ListType, NumpyType, StructType
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.kernels.runs import offsets_of

# What a list or a text weighs beside its items.
OFFSET_BYTES = 8.0


def _total(sizes: list[float | None]) -> float | None:
    return None if None in sizes else sum(size or 0 for size in sizes)


def fixed_row_bytes(row_type: ColumnType | pa.DataType) -> float | None:
    """What every row of a type weighs; None if they may differ."""
    if isinstance(row_type, NumpyType):
        return None if row_type.dtype.hasobject else row_type.value_bytes
    if isinstance(row_type, ListType):
        item = None if row_type.length is None else fixed_row_bytes(row_type.item)
        return None if item is None else OFFSET_BYTES + item * (row_type.length or 0)
    if isinstance(row_type, StructType):
        return _total([fixed_row_bytes(member) for member in row_type.fields.values()])
    arrow_type = row_type.stored.type if isinstance(row_type, ArrowType) else row_type
    arrow_type = storage_type(getattr(arrow_type, "index_type", arrow_type))  # of a dictionary
    if pa.types.is_null(arrow_type):
        return 0
    if pa.types.is_fixed_size_list(arrow_type):
        item = fixed_row_bytes(arrow_type.value_type)
        return None if item is None else item * arrow_type.list_size
    if pa.types.is_struct(arrow_type):
        return _total([fixed_row_bytes(field.type) for field in arrow_type])
    try:
        return max(int(arrow_type.bit_width) // 8, 1)  # NumPy takes a byte for a bool
    except ValueError:
        return None


def _of_lists(lengths: NDArray, item_bytes: NDArray | float) -> NDArray:
    if isinstance(item_bytes, np.ndarray):
        running = np.concatenate([[0], item_bytes.cumsum()])
        return np.diff(running[offsets_of(lengths)]) + OFFSET_BYTES
    return lengths * item_bytes + OFFSET_BYTES


def _of_arrow(array: pa.Array) -> NDArray | float:
    if (fixed := fixed_row_bytes(array.type)) is not None:
        return float(fixed)
    array = storage_of(array)
    if array.type in UNVIEWED:  # a view begins with its length
        return numbers_of(array, np.dtype("i4,V12"))["f0"].clip(0) + OFFSET_BYTES
    if is_list(array.type) or pa.types.is_map(array.type):
        return _of_lists(level_of(array).lengths, _of_arrow(items_of(array)))
    if pa.types.is_struct(array.type):
        return sum(_of_arrow(array.field(i)) for i in range(array.type.num_fields))
    if array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.diff(list_offsets(array)) + OFFSET_BYTES
    return float(array.nbytes / max(len(array), 1))


def _weights(rows: Chunk, value_bytes: float | None) -> NDArray | float:
    """One number stands for all if they weigh the same, which spares an array for each value."""
    if isinstance(rows, Leaf):
        return _weights(rows.values, None) if value_bytes is None else float(value_bytes)
    if isinstance(rows, List):
        return _of_lists(rows.lengths, _weights(rows.child, value_bytes))
    if isinstance(rows, Struct | tuple):
        members = rows.fields.values() if isinstance(rows, Struct) else rows
        return sum((_weights(member, value_bytes) for member in members), 0.0)
    if isinstance(rows, pa.ChunkedArray):
        return np.concatenate([[], *map(row_bytes, rows.chunks)])
    if isinstance(rows, pa.Array):
        return _of_arrow(rows)
    if rows.dtype.hasobject and rows.ndim == 1:
        sizes = (len(entry) if isinstance(entry, str | bytes) else 0 for entry in rows)
        return np.fromiter(sizes, float, len(rows)) + OFFSET_BYTES
    return float(entry_size(rows.dtype, rows.shape[1:]))


def row_bytes(rows: Chunk, value_bytes: float | None = None) -> NDArray:
    """What each row weighs, or would weigh if each value of its lists weighed `value_bytes`."""
    return np.broadcast_to(_weights(rows, value_bytes), count_rows(rows))
