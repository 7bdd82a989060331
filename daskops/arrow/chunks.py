"""Take, join and weigh rows, whichever way a column holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.arrow.nesting import (
    HELD,
    from_numbers,
    is_list,
    items_of,
    level_of,
    list_offsets,
    make_lists,
    numbers_of,
    storage_of,
    storage_type,
)
from daskops.kernels.arrays import NDArray, entry_size, owned
from daskops.kernels.block import Block, Level, Selector, join_blocks, numbered
from daskops.kernels.memory import joined
from daskops.kernels.runs import offsets_of

# One column's share of a block: a `Block`, a NumPy array or an Arrow array. A tuple of those
# stands for several columns that move together.
Chunk = Any

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_OFFSET_BYTES = 8


def without_views(arrow_type: pa.DataType) -> pa.DataType:
    is_view = pa.types.is_string_view(arrow_type) or pa.types.is_binary_view(arrow_type)
    return _VIEWS[arrow_type] if is_view else arrow_type


def _is_list_of_numbers(array: pa.Array) -> bool:
    if not (pa.types.is_list(array.type) or pa.types.is_large_list(array.type)):
        return False
    item = array.type.value_type
    return (pa.types.is_integer(item) or pa.types.is_floating(item)) and not array.values.null_count


def _take_lists(lists: pa.Array, rows: NDArray) -> pa.Array:
    """Copies whole runs, where Arrow's take would list every value's position first."""
    items = items_of(lists)
    words = numbers_of(items, np.dtype(f"u{items.type.byte_width}"))
    taken = Block(words, *level_of(lists)).take(rows)
    return make_lists(taken.levels[0], from_numbers(taken.values).view(items.type), lists.type)


def _take_arrow(array: pa.Array, selector: Selector) -> pa.Array:
    if (plain := without_views(array.type)) != array.type:
        return _take_arrow(array.cast(plain), selector).cast(array.type)
    if isinstance(selector, slice):  # a pickled slice would carry its whole parent
        return pa.concat_arrays([array[selector]], HELD)
    if _is_list_of_numbers(array):
        return _take_lists(array, selector)
    try:
        return pc.take(array, from_numbers(selector), memory_pool=HELD)
    except pa.ArrowNotImplementedError:  # run-end encoding, or views inside a nested type
        runs = np.split(selector, np.flatnonzero(np.diff(selector) != 1) + 1)
        return pa.concat_arrays([array.slice(run[0] if len(run) else 0, len(run)) for run in runs])


def count_rows(chunk: Chunk) -> int:
    return count_rows(chunk[0]) if isinstance(chunk, tuple) else len(chunk)


def take(chunk: Chunk, selector: Selector | range | None) -> Chunk:
    """Some rows, in memory of their own; None takes the chunk as it is."""
    if selector is None:
        return chunk
    if isinstance(selector, range):
        selector = np.arange(selector.start, selector.stop, selector.step)
    if isinstance(chunk, tuple):
        return type(chunk)(take(own, selector) for own in chunk)
    if isinstance(chunk, Block):
        return chunk.take(selector)
    return _take_arrow(chunk, selector) if isinstance(chunk, pa.Array) else owned(chunk[selector])


def join(chunks: Sequence[Chunk]) -> Chunk:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    if isinstance(first, tuple):
        return type(first)(map(join, zip(*chunks)))
    if isinstance(first, Block):
        return join_blocks(chunks)
    if isinstance(first, pa.Array):
        return pa.concat_arrays(chunks, HELD)
    return joined(chunks) if type(first) is np.ndarray else np.concatenate(chunks)


def renumbered(chunk: Chunk, first_row: int | None) -> Chunk:
    """The chunk, knowing its first row's number if it is of a kind that names rows in errors."""
    if isinstance(chunk, tuple):
        return type(chunk)(renumbered(own, first_row) for own in chunk)
    return numbered(chunk, first_row) if isinstance(chunk, Block) else chunk


def fixed_bytes(arrow_type: pa.DataType) -> float | None:
    """What every entry of this type weighs, if they all weigh the same."""
    if pa.types.is_dictionary(arrow_type):
        return fixed_bytes(arrow_type.index_type)
    arrow_type = storage_type(arrow_type)
    if pa.types.is_null(arrow_type):
        return 0
    if pa.types.is_fixed_size_list(arrow_type):
        item = fixed_bytes(arrow_type.value_type)
        return None if item is None else item * arrow_type.list_size
    if pa.types.is_struct(arrow_type):
        sizes = [fixed_bytes(field.type) for field in arrow_type]
        return None if None in sizes else sum(size or 0 for size in sizes)
    try:
        return max(int(arrow_type.bit_width) // 8, 1)  # NumPy takes a byte for a bool
    except ValueError:
        return None


def _per_list(level: Level, sizes: NDArray | float) -> NDArray:
    if isinstance(sizes, np.ndarray):
        running = np.concatenate([[0], sizes.cumsum()])
        return np.diff(running[offsets_of(level.lengths)]) + _OFFSET_BYTES
    return level.lengths * sizes + _OFFSET_BYTES


def _arrow_bytes(array: pa.Array) -> NDArray | float:
    if (fixed := fixed_bytes(array.type)) is not None:
        return fixed
    array = storage_of(array)
    array = array.cast(without_views(array.type)) if array.type in _VIEWS else array
    if is_list(array.type):
        return _per_list(level_of(array), _arrow_bytes(items_of(array)))
    if pa.types.is_map(array.type):
        offsets = list_offsets(array)
        entries = array.values[offsets[0] : offsets[-1]]
        return _per_list(Level(np.diff(offsets)), _arrow_bytes(entries))
    if pa.types.is_struct(array.type):
        return sum(_arrow_bytes(array.field(i)) for i in range(array.type.num_fields))
    if array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.diff(list_offsets(array)) + float(_OFFSET_BYTES)
    return float(array.nbytes / max(len(array), 1))


def list_row_bytes(block: Block, value_bytes: float) -> NDArray:
    """What each row weighs if a value weighs so much. The block may be an outline."""
    sizes: NDArray | float = float(value_bytes)
    for level in reversed(block.levels):
        sizes = _per_list(level, sizes)
    return np.asarray(sizes)


def row_bytes(chunk: Chunk) -> NDArray:
    """What each row weighs, text included."""
    if isinstance(chunk, tuple):
        return np.sum([row_bytes(own) for own in chunk], axis=0)
    if isinstance(chunk, Block):
        return list_row_bytes(chunk, entry_size(chunk.values.dtype, chunk.values.shape[1:]))
    if isinstance(chunk, pa.Array):
        return np.broadcast_to(np.asarray(_arrow_bytes(chunk), float), len(chunk))
    if chunk.dtype.hasobject and chunk.ndim == 1:
        sizes = (len(entry) if isinstance(entry, str | bytes) else 0 for entry in chunk)
        return np.fromiter(sizes, float, len(chunk)) + _OFFSET_BYTES
    return np.broadcast_to(float(entry_size(chunk.dtype, chunk.shape[1:])), len(chunk))
