"""The rows that one block sends to another, as bytes: an Arrow IPC stream of one batch."""

import pickle
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from daskops.arrow import chunks
from daskops.arrow.chunks import Chunk
from daskops.arrow.nesting import HELD, from_numbers, level_of, make_lists
from daskops.arrow.unpack import numbers
from daskops.kernels.arrays import NDArray, item_bytes
from daskops.kernels.block import Block, Level
from daskops.kernels.runs import offsets_of

_WRITING = pa.ipc.IpcWriteOptions(allow_64bit=True, use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


def _holds_objects(array: NDArray) -> bool:
    return array.dtype.hasobject or array.dtype.kind == "T"


def _pack_entries(entries: NDArray) -> pa.Array:
    """Each entry's bytes, so that every dtype travels, and nothing is converted."""
    if _holds_objects(entries):
        return pa.array(map(pickle.dumps, entries), pa.large_binary(), size=len(entries))
    data = np.ascontiguousarray(entries).reshape(-1).view(np.uint8)
    entry_type = pa.binary(item_bytes(entries.dtype, entries.shape[1:]))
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


def _pack(chunk: Chunk) -> pa.Array:
    if not isinstance(chunk, Block):
        return chunk if isinstance(chunk, pa.Array) else _pack_entries(chunk)
    array = _pack_entries(chunk.values)
    for level in reversed(chunk.levels):  # the marks go beside the lists: a null one has values
        parts = [make_lists(Level(level.lengths), array), from_numbers(level.null_mask())]
        array = pa.StructArray.from_arrays(parts, ["items", "is_null"])
    return array


def _unpack(array: pa.Array, like: Chunk) -> Chunk:
    if not isinstance(like, Block):
        return array if isinstance(like, pa.Array) else _unpack_entries(array, like)
    levels = []
    for _ in like.levels:
        lists, is_null = array.field(0), numbers(array.field(1))[0]
        levels.append(Level(level_of(lists).lengths, is_null if is_null.any() else None))
        array = lists.flatten()
    return Block.of_levels(_unpack_entries(array, like.values), levels)


def _as_bytes(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def parcels_of(
    columns: tuple[Chunk, ...], destinations: NDArray
) -> Iterator[tuple[int, pa.Buffer]]:
    """A parcel for each destination that gets any rows, in ascending order. Rows keep theirs."""
    narrow = destinations.astype(np.min_scalar_type(destinations.max(initial=0)))
    order = np.argsort(narrow, kind="stable")
    arrays = [_pack(chunks.take(own, order)) for own in columns]
    batch = pa.record_batch(arrays, [str(i) for i in range(len(arrays))])
    edges = offsets_of(np.bincount(destinations)).tolist()
    for destination, (start, stop) in enumerate(pairwise(edges)):
        if start < stop:
            yield destination, _as_bytes(batch.slice(start, stop - start))


def open_parcels(parcels: Sequence[pa.Buffer], no_rows: tuple[Chunk, ...]) -> tuple[Chunk, ...]:
    """The parcels' rows, end to end, in chunks like those of `no_rows`."""
    if not parcels:
        return no_rows
    batches = [pa.ipc.open_stream(own, options=_READING).read_next_batch() for own in parcels]
    batch = pa.concat_batches(batches, memory_pool=HELD)
    return type(no_rows)(map(_unpack, batch.columns, no_rows))
