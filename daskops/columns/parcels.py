"""The rows that one block sends to another, as bytes: one batch in Arrow's IPC format.

There is a parcel for each pair of blocks, so all that can be done for a whole block is done once.
"""

import pickle
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.encodings import has_dictionary, joinable, trimmed
from daskops.columns.arrow.nested_types import (
    HELD,
    conform,
    from_numbers,
    level_of,
    make_lists,
    numbers,
)
from daskops.columns.tree import Chunk, Column, Leaf, List, Struct, marks_shape
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.kernels.ragged import Level
from daskops.kernels.runs import offsets_of

_WRITING = pa.ipc.IpcWriteOptions(allow_64bit=True, use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)
# A batch without a stream around it holds under 2**31 values a column, and a value can be a bit.
_LARGEST_BARE_BATCH = 2**28 - 1


def _holds_objects(array: NDArray) -> bool:
    return array.dtype.hasobject or array.dtype.kind == "T"


def _as_declared(entries: NDArray, like: NDArray) -> NDArray:
    """The receiver reads the bytes as `like`, and a dask array's blocks may belie its dtype."""
    is_exact = entries.dtype.kind == like.dtype.kind and np.can_cast(entries.dtype, like.dtype)
    if entries.shape[1:] != like.shape[1:] or not (is_exact or _holds_objects(like)):
        raise ValueError(
            f"a column is declared as {like.dtype} with entries of shape {like.shape[1:]}, but a "
            f"block of it is {entries.dtype} with {entries.shape[1:]}; correct its dask array"
        )
    return entries.astype(like.dtype, copy=False)


def _pack_entries(entries: NDArray, like: NDArray) -> pa.Array:
    """Each entry's bytes, so that every dtype travels, and nothing is converted."""
    entries = _as_declared(entries, like)
    if _holds_objects(entries):
        return pa.array(map(pickle.dumps, entries), pa.large_binary(), size=len(entries))
    data = np.ascontiguousarray(entries).reshape(-1).view(np.uint8)
    entry_type = pa.binary(entry_size(entries.dtype, entries.shape[1:]))
    return pa.Array.from_buffers(entry_type, len(entries), [None, pa.py_buffer(data)])


def _unpack_entries(array: pa.Array, like: NDArray) -> NDArray:
    shape = len(array), *like.shape[1:]
    if _holds_objects(like):
        out = np.empty(shape, like.dtype)
        for i, data in enumerate(array.to_pylist()):
            out[i] = pickle.loads(data)  # bytes that `_pack_entries` made in this computation
        return out
    width = array.type.byte_width
    data = np.frombuffer(array.buffers()[1] or b"", np.uint8)[array.offset * width :]
    return data[: len(array) * width].view(like.dtype).reshape(shape)


def _marks_shape(column: Column) -> tuple[int, ...]:
    return marks_shape(column.values) if isinstance(column, Leaf) else (len(column),)


def _pack_marks(column: Column) -> pa.Array:
    """A bit for each mark. They go beside the entries, since a null list may have items."""
    count, *line = _marks_shape(column)
    size = count * (line[0] if line else 1)
    if column.is_null is not None:
        bits = from_numbers(column.is_null.reshape(-1))
    else:
        zeros = pa.py_buffer(np.zeros(-(-size // 8), np.uint8))
        bits = pa.Array.from_buffers(pa.bool_(), size, [None, zeros])
    return pa.FixedSizeListArray.from_arrays(bits, line[0]) if line else bits


def _unpack_marks(array: pa.Array) -> NDArray | None:
    bits = array.flatten() if array.type.num_fields else array
    if not bits.true_count:
        return None
    marks = numbers(bits)[0]
    return marks.reshape(len(array), -1) if array.type.num_fields else marks


def _pack(chunk: Chunk, like: Chunk) -> pa.Array:
    if isinstance(like, pa.Array):
        return conform(chunk, joinable(like.type))
    if isinstance(like, np.ndarray):
        return _pack_entries(chunk, like)
    if isinstance(like, Leaf):
        contents = [_pack(chunk.values, like.values)]
        if isinstance(like.values, pa.Array):
            return contents[0]
    elif isinstance(like, List):
        contents = [make_lists(Level(chunk.lengths), _pack(chunk.child, like.child))]
    else:
        contents = [_pack(chunk.fields[name], field) for name, field in like.fields.items()]
    parts = [_pack_marks(chunk), *contents]
    return pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))))


def _unpack(array: pa.Array, like: Chunk) -> Chunk:
    if isinstance(like, pa.Array):
        return conform(array, like.type)
    if isinstance(like, np.ndarray):
        return _unpack_entries(array, like)
    if isinstance(like, Leaf) and isinstance(like.values, pa.Array):
        return Leaf(_unpack(array, like.values))
    marks, *contents = array.flatten()
    is_null = _unpack_marks(marks)
    if isinstance(like, Leaf):
        return Leaf(_unpack(contents[0], like.values), is_null)
    if isinstance(like, List):
        lists = contents[0]
        return List(level_of(lists).lengths, _unpack(lists.flatten(), like.child), is_null)
    fields = map(_unpack, contents, like.fields.values())
    return Struct(dict(zip(like.fields, fields)), len(array), is_null)


def _as_batch(arrays: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(arrays, [str(i) for i in range(len(arrays))])


def _as_stream(batch: pa.RecordBatch) -> pa.Buffer:
    """Without unused dictionary entries. Otherwise every block would get those of every other."""
    batch = pa.record_batch(list(map(trimmed, batch.columns)), schema=batch.schema)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def parcels_of(
    columns: tuple[Chunk, ...], destinations: NDArray, no_rows: tuple[Chunk, ...]
) -> Iterator[tuple[int, pa.Buffer]]:
    """A parcel for each destination that gets any rows, in ascending order. Rows keep theirs.

    The receiver knows the schema from `no_rows`, so a parcel is a bare batch where it can be.
    """
    if not len(destinations):
        return
    order = np.argsort(destinations.astype(np.min_scalar_type(destinations.max())), kind="stable")
    batch = _as_batch([_pack(tree.take(part, order), like) for part, like in zip(columns, no_rows)])
    is_large = batch.get_total_buffer_size() > _LARGEST_BARE_BATCH
    needs_stream = is_large or any(map(has_dictionary, batch.schema.types))
    as_bytes = _as_stream if needs_stream else pa.RecordBatch.serialize
    edges = offsets_of(np.bincount(destinations)).tolist()
    for destination, (start, stop) in enumerate(pairwise(edges)):
        if start < stop:
            yield destination, as_bytes(batch.slice(start, stop - start))


def _open(parcel: pa.Buffer, schema: pa.Schema) -> pa.RecordBatch:
    message = pa.ipc.read_message(parcel)
    if message.type == "schema":
        if any(map(has_dictionary, schema.types)):
            # A dictionary outlives the join, and would keep all the parcels' shared buffer alive.
            parcel = pa.py_buffer(parcel.to_pybytes())
        return pa.ipc.open_stream(parcel, options=_READING).read_next_batch()
    return pa.ipc.read_record_batch(message, schema)


def open_parcels(parcels: Sequence[pa.Buffer], no_rows: tuple[Chunk, ...]) -> tuple[Chunk, ...]:
    """The parcels' rows, end to end, in chunks like those of `no_rows`."""
    if not parcels:
        return no_rows
    schema = _as_batch([_pack(like, like) for like in no_rows]).schema
    batch = pa.concat_batches([_open(parcel, schema) for parcel in parcels], memory_pool=HELD)
    return type(no_rows)(map(_unpack, batch.columns, no_rows))
