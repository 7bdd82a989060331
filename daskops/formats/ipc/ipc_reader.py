"""Read columns of an Arrow IPC file or stream: by slices where that pays, and else with pyarrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import Path, array_at, number_dtype
from daskops.formats.ipc import messages
from daskops.formats.ipc.messages import Message
from daskops.formats.ipc.nodes import Extent, Node, column_node, only_lengths, only_path
from daskops.formats.ipc.slices import Slice, bytes_before, read_numbers, read_slice
from daskops.formats.source import (
    GROUP_ROWS,
    PLACE,
    ROWS,
    SKIP,
    ColumnReader,
    Content,
    Request,
    Survey,
)
from daskops.formats.stored.arrow_buffers import unpack_levels
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import NDArray
from daskops.storage.spliced_file import Part, Spliced
from daskops.storage.store import OpenFile, Range

# A piece's place is its batch's byte range, and whether that can be read by slices.
START, BODY, STOP, IS_SPLITTABLE, IS_COMPRESSED = range(PLACE, PLACE + 5)
# Smaller batches are read whole and joined: that costs less than handling each alone.
_SMALL_BATCH = 2**16
# About this much of a file is read at a time, where it is not all kept.
_WINDOW = 2**22


def _joined(ranges: NDArray) -> list[Range]:
    """Ranges in order, with those that touch as one."""
    gaps = np.flatnonzero(ranges[1:, 0] != ranges[:-1, 1])
    starts, stops = ranges[np.append(0, gaps + 1), 0], ranges[np.append(gaps, -1), 1]
    return list(zip(starts.tolist(), stops.tolist()))


def _are_small(pieces: NDArray) -> bool:
    is_whole = (pieces[:, ROWS] == pieces[:, GROUP_ROWS]).all()
    sizes = pieces[:, STOP] - pieces[:, START]
    return len(pieces) > 1 and is_whole and sizes.mean() < _SMALL_BATCH


@dataclass(frozen=True, kw_only=True)
class IpcReader(ColumnReader):
    path: Path
    field_number: int
    field_type: pa.DataType
    has_dictionaries: bool
    extents: tuple[Extent, Extent] | None
    """What a batch has before the column, and up to its end; None if that cannot be told."""
    schema: Sequence[Part]
    """The message that a stream begins with."""
    dictionaries: NDArray
    """For each: the position from which it holds, and its message's start and stop."""
    blank_dictionaries: bytes
    """Empty ones. pyarrow wants one for each field, even if no such field is read."""

    @classmethod
    def read_together(cls, handle: OpenFile, requests: Sequence[Request]) -> list[list[Content]]:
        readers = [reader for reader, _, _ in requests if isinstance(reader, cls)]
        pieces = requests[0].pieces
        if _are_small(pieces) or not pieces[:, IS_SPLITTABLE].all():
            read = _small_batches if _are_small(pieces) else _whole_batches
            columns = read(handle, readers, pieces)
            return [
                [array_at(array, reader.path[1:]) for array in columns[reader.field_number]]
                for reader in readers
            ]
        return [
            reader._read(handle, slices, request.depth)
            for reader, slices, request in zip(readers, _slices(handle, readers, pieces), requests)
        ]

    def _read(self, handle: OpenFile, slices: list[Slice], depth: int | None) -> list[Content]:
        layout = self.layout
        if layout is not None and depth is not None:
            outlines = [self._array(handle, only_lengths(node), *rows) for node, *rows in slices]
            if not layout.is_lists:
                return outlines
            return [tree.of_lengths(unpack_levels(lists, layout, depth)) for lists in outlines]
        plain = layout or Layout((), number_dtype(self.field_type))
        if (numbers := read_numbers(handle, slices, plain)) is not None:
            return [numbers]
        return [self._array(handle, *rows) for rows in slices]

    def _array(self, handle: OpenFile, node: Node, start: int, stop: int) -> pa.Array:
        array = read_slice(handle, node, start, stop)
        array.validate(full=True)
        return array_at(array, self.path[1:])

    def _in_windows(self, handle: OpenFile, piece: NDArray, has_values: bool) -> Iterator[pa.Array]:
        if not piece[IS_SPLITTABLE]:
            yield from self.read_together(handle, [Request(self, piece[None])])[0]
            return
        (((node, start, stop),),) = _slices(handle, [self], piece[None])
        node = node if has_values else only_lengths(node)
        step = max(node.length * _WINDOW // int(piece[STOP] - piece[START]), 1)
        for first in range(start, stop, step):
            yield self._array(handle, node, first, min(first + step, stop))

    def arrays(self, handle: OpenFile, piece: NDArray) -> Iterator[pa.Array]:
        return self._in_windows(handle, piece, has_values=True)

    def outlines(self, handle: OpenFile, piece: NDArray) -> Iterator[pa.Array]:
        return self._in_windows(handle, piece, has_values=self.layout is None)

    def survey(
        self,
        handle: OpenFile,
        group: NDArray,
        value_bytes: float,
        blocksize: int,
        rows: NDArray | None = None,
    ) -> Survey:
        if self.layout is not None or not group[IS_SPLITTABLE]:
            return super().survey(handle, group, value_bytes, blocksize)
        (((node, _, stop),),) = _slices(handle, [self], group[None])
        edges = np.arange(stop + 1)
        return Survey(edges, np.empty((stop + 1, 0), np.int64), bytes_before(handle, node, edges))


def _headers(handle: OpenFile, reader: IpcReader, pieces: NDArray) -> list[Message]:
    return messages.messages_at(handle, pieces[:, START], pieces[:, BODY], reader.limits)


def _dictionaries_for(readers: Sequence[IpcReader], pieces: NDArray) -> NDArray:
    """Those that come before some of the pieces, if the columns have any."""
    listed = readers[0].dictionaries
    is_needed = any(reader.has_dictionaries for reader in readers)
    return listed[(listed[:, 0] < pieces[-1, START]) & is_needed]


def _beginning(readers: Sequence[IpcReader]) -> list[Part]:
    """What a stream of these columns has before the first of `_dictionaries_for` them."""
    is_needed = any(reader.has_dictionaries for reader in readers)
    return [*readers[0].schema, b"" if is_needed else readers[0].blank_dictionaries]


def _turns(pieces: NDArray) -> NDArray:
    """When each comes, beside the dictionaries' positions. A footer may list them in any order."""
    return np.maximum.accumulate(pieces[:, START])


def _columns(
    stream: Spliced | pa.Buffer,
    readers: Sequence[IpcReader],
    rows: Sequence[int],
    reads_all: bool = False,
) -> dict[int, pa.ChunkedArray]:
    """The readers' top-level columns by number, with a chunk for each batch, of so many rows."""
    numbers = sorted({reader.field_number for reader in readers})
    options = pa.ipc.IpcReadOptions(
        included_fields=None if reads_all else numbers, use_threads=False
    )
    table = pa.ipc.open_stream(stream, options=options).read_all()
    if len(table) != sum(rows) or table[0].num_chunks != len(rows):
        raise ValueError(f"it has {len(table)} rows where its metadata says otherwise")
    return {number: table[number if reads_all else i] for i, number in enumerate(numbers)}


def _stream(
    handle: OpenFile, readers: Sequence[IpcReader], pieces: NDArray, batches: Sequence[list[Part]]
) -> Spliced:
    """A stream with one of the batches in each piece's place, among the dictionaries."""
    listed = _dictionaries_for(readers, pieces).tolist()
    placed: list[tuple[int, list[Part]]] = [
        (position, [(start, stop)]) for position, start, stop in listed
    ]
    ordered = sorted([*placed, *zip(_turns(pieces).tolist(), batches)], key=lambda pair: pair[0])
    parts = [*_beginning(readers), *(part for _, message in ordered for part in message)]
    handle.prefetch(part for part in parts if isinstance(part, tuple))
    return Spliced(handle, parts)


def _wanted_buffers(batch: Message, readers: Sequence[IpcReader]) -> list[int]:
    wanted: set[int] = set()
    for reader in readers:
        if reader.extents is None:
            return list(range(batch.buffer_count))
        wanted.update(range(*(extent.buffers_in(batch) for extent in reader.extents)))
    return sorted(wanted)


def _require_within_limit(
    handle: OpenFile, readers: Sequence[IpcReader], batches: Sequence[Message]
) -> None:
    """Hold what the columns decompress to within the limit."""
    compressed = []
    for batch in batches:
        if batch.is_compressed:
            ranges = batch.buffer_ranges()
            compressed += [ranges[number] for number in _wanted_buffers(batch, readers)]
    readers[0].limits.check("block", messages.decompressed_size(handle, compressed))


def _whole_batches(
    handle: OpenFile, readers: Sequence[IpcReader], pieces: NDArray
) -> dict[int, list[pa.Array]]:
    """pyarrow is shown batches that have only the wanted columns' buffers."""
    batches = _headers(handle, readers[0], pieces)
    narrowed = [messages.narrowed(batch, _wanted_buffers(batch, readers)) for batch in batches]
    stream = _stream(handle, readers, pieces, narrowed)
    _require_within_limit(handle, readers, batches)
    by_column = {}
    for number, column in _columns(stream, readers, pieces[:, GROUP_ROWS].tolist()).items():
        column.validate(full=True)
        by_column[number] = list(map(pa.Array.slice, column.chunks, *pieces[:, [SKIP, ROWS]].T))
    return by_column


def _small_batches(
    handle: OpenFile, readers: Sequence[IpcReader], pieces: NDArray
) -> dict[int, list[pa.Array]]:
    """A window of the file at a time, since other columns may be most of it."""
    listed = _dictionaries_for(readers, pieces)
    schema = [part for part in readers[0].schema if isinstance(part, tuple)]
    handle.prefetch([*schema, *listed[:, 1:].tolist(), *_joined(pieces[:, [START, STOP]])])
    # Naming fields costs pyarrow time in each batch, which pays only if it spares decompressing.
    reads_all = not pieces[:, IS_COMPRESSED].any()
    if not reads_all:
        _require_within_limit(handle, readers, _headers(handle, readers[0], pieces))
    # Each window needs the schema and the dictionaries again.
    size = max(_WINDOW, 4 * sum(stop - start for start, stop in [*schema, *listed[:, 1:]]))
    windows = np.cumsum(pieces[:, STOP] - pieces[:, START]) // size
    by_request: dict[int, list[pa.Array]] = {}
    for window in np.split(pieces, np.flatnonzero(np.diff(windows)) + 1):
        batches = np.column_stack([_turns(window), window[:, [START, STOP]]])
        lines = np.vstack([_dictionaries_for(readers, window), batches])
        ranges = _joined(lines[lines[:, 0].argsort(kind="stable"), 1:])
        stream = pa.py_buffer(Spliced(handle, [*_beginning(readers), *ranges]).read())
        columns = _columns(stream, readers, window[:, GROUP_ROWS].tolist(), reads_all)
        for number, column in columns.items():
            column.validate(full=True)
            by_request.setdefault(number, []).append(column.combine_chunks())
    return by_request


def _slices(
    handle: OpenFile, readers: Sequence[IpcReader], pieces: NDArray
) -> Iterator[list[Slice]]:
    """Each reader's rows of each piece."""
    batches = _headers(handle, readers[0], pieces)
    empty = {}
    if encoded := [reader for reader in readers if reader.has_dictionaries]:
        # pyarrow reads the dictionaries, and hands them out with batches of no rows.
        stream = _stream(handle, encoded, pieces, [[messages.emptied(one)] for one in batches])
        empty = _columns(stream, encoded, [0] * len(batches))
    lines = pieces[:, [SKIP, ROWS]].tolist()
    for reader in readers:
        assert reader.extents is not None
        slices = []
        for index, (batch, (skip, rows)) in enumerate(zip(batches, lines)):
            model = empty[reader.field_number].chunk(index) if reader.has_dictionaries else None
            node = column_node(batch, reader.field_type, *reader.extents, model)
            if node.length != batch.rows:
                raise ValueError(f"it has {node.length} rows where its metadata says otherwise")
            slices.append(Slice(only_path(node, reader.path[1:]), skip, skip + rows))
        yield slices
