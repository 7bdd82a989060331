"""List Arrow IPC messages from their headers, which pyarrow only reads with their bodies.

A header can also be rewritten, so that pyarrow reads less of a body. Message.fbs and File.fbs in
Arrow's format give the numbers of the fields.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from daskops.columns.arrow.flatbuffers import U8, U32, U64, table_at, vector_at
from daskops.formats.limits import Limits
from daskops.kernels.ndarrays import NDArray
from daskops.storage.spliced_file import Part
from daskops.storage.store import OpenFile, Range

FILE_MAGIC, CONTINUATION = b"ARROW1", b"\xff\xff\xff\xff"
SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3
_DAMAGED = "it is damaged, or not Arrow IPC"
_FOOTER_BLOCK = np.dtype([("start", "<i8"), ("header", "<i4"), ("", "V4"), ("body", "<i8")])
_FIRST_READ = 2**12
_LONGEST_READ = 2**22
_SMALL_MESSAGE = 2**16
_LONGEST_SCHEMA = 2**24
# Arrow 0.17 marked compressed batches with this key.
_OLD_CODEC_KEY = b"ARROW:experimental_compression"

_ALIGNMENT = 8
# Writers pad buffers to at most this size.
_WIDEST_PADDING = 64
_VERSION_5 = 4

_PAIRS = struct.Struct("<qq").iter_unpack
_PREFIX = struct.Struct("<II").unpack_from
# A message's root, its index of three fields, and its table: the header's place, version and kind.
_MESSAGE = struct.Struct("<I 5H 2x i I h B 5x")


class Message(NamedTuple):
    kind: int
    start: int
    body: int
    stop: int
    rows: int = 0
    is_compressed: bool = False
    nodes: bytes = b""
    """A length and a count of nulls for each field, nested ones included."""
    buffers: bytes = b""
    """An offset in the body and a length for each buffer."""
    view_buffers: Sequence[int] = ()
    """For each field of views, how many more buffers it has."""
    dictionary_id: int = 0
    header: bytes = b""

    @property
    def buffer_count(self) -> int:
        return len(self.buffers) // 16

    def buffer_ranges(self, first: int = 0, stop: int | None = None) -> list[Range]:
        pairs = list(_PAIRS(self.buffers[16 * first : None if stop is None else 16 * stop]))
        if not all(0 <= at <= at + size <= self.stop - self.body for at, size in pairs):
            raise ValueError("a buffer is outside its batch")
        return [(self.body + at, self.body + at + size) for at, size in pairs]


def decompressed_size(handle: OpenFile, buffers: Iterable[Range]) -> int:
    """What compressed buffers say, in their first eight bytes, that they grow to."""
    prefixes = (handle.read(start, 8) for start, stop in buffers if stop - start >= 8)
    return sum(max(int.from_bytes(prefix.data, "little", signed=True), 0) for prefix in prefixes)


def _parse(header: bytes, start: int, body: int) -> Message:
    at, fields = table_at(header, 0)
    kind = fields[1] and U8(header, at + fields[1])[0]
    stop = body + (fields[3] and U64(header, at + fields[3])[0])
    if kind not in (RECORD_BATCH, DICTIONARY):
        return Message(kind, start, body, stop, header=header)
    at, fields = table_at(header, at + fields[2])
    dictionary_id = 0
    if kind == DICTIONARY:  # it holds a record batch
        dictionary_id = fields[0] and U64(header, at + fields[0])[0]
        at, fields = table_at(header, at + fields[1])
    rows = fields[0] and U64(header, at + fields[0])[0]
    nodes = vector_at(header, at + fields[1], 16) if fields[1] else b""
    buffers = vector_at(header, at + fields[2], 16) if fields[2] else b""
    views = vector_at(header, at + fields[4], 8) if fields[4] else b""
    counts = struct.unpack(f"<{len(views) // 8}Q", views) if views else ()
    is_compressed = fields[3] > 0 or _OLD_CODEC_KEY in header
    return Message(
        kind, start, body, stop, rows, is_compressed, nodes, buffers, counts, dictionary_id, header
    )


def _prefix(size: int) -> bytes:
    return CONTINUATION + size.to_bytes(4, "little")


def _rewritten(batch: Message, rows: int, nodes: bytes, buffers: bytes, body_size: int) -> bytes:
    """A batch's header, with its prefix. The vectors keep their sizes."""
    header = bytearray(batch.header)
    message, of_message = table_at(batch.header, 0)
    at, fields = table_at(batch.header, message + of_message[2])
    if batch.kind == DICTIONARY:
        at, fields = table_at(batch.header, at + fields[1])
    for table, field, number in (message, of_message[3], body_size), (at, fields[0], rows):
        if field:
            header[table + field : table + field + 8] = number.to_bytes(8, "little")
    for field, vector in (fields[1], nodes), (fields[2], buffers):
        if field:
            first = at + field + U32(batch.header, at + field)[0] + 4
            header[first : first + len(vector)] = vector
    return _prefix(len(header)) + header


def emptied(batch: Message) -> bytes:
    """A batch or a dictionary like this one, of no rows."""
    return _rewritten(batch, 0, bytes(len(batch.nodes)), bytes(len(batch.buffers)), 0)


def narrowed(batch: Message, wanted: Sequence[int]) -> list[Part]:
    """A record batch whose body has only the buffers of these numbers."""
    ranges = batch.buffer_ranges()
    buffers = np.zeros((len(ranges), 2), "<i8")
    kept: list[Range] = []
    size = 0
    for (start, stop), number in sorted((ranges[number], number) for number in wanted):
        if start == stop:
            continue
        if not kept or start > kept[-1][1] + _WIDEST_PADDING:
            kept.append((start, start))
        # The padding after a buffer comes too, so that the next one is aligned.
        end = max(kept[-1][1], min(stop + (batch.body - stop) % _ALIGNMENT, batch.stop))
        size += end - kept[-1][1]
        kept[-1] = kept[-1][0], end
        buffers[number] = size - (end - start), stop - start
    return [_rewritten(batch, batch.rows, batch.nodes, buffers.tobytes(), size), *kept]


class FileContents(NamedTuple):
    """What a file or a stream holds."""

    schema: list[Part]
    """As the first message of a stream."""
    is_big_endian: bool
    messages: list[Message]
    """The dictionaries and the record batches."""


def _is_big_endian(data: bytes, pointer: int) -> bool:
    """Of the schema that the pointer leads to."""
    try:
        at, fields = table_at(data, pointer)
        return bool(fields[0] and U8(data, at + fields[0])[0])
    except (struct.error, IndexError):
        raise ValueError(_DAMAGED) from None


class _Window:
    """Reads headers, and more with each while the messages are small."""

    def __init__(self, handle: OpenFile, limits: Limits) -> None:
        self._handle, self._limits = handle, limits
        self._data = b""
        self._start = 0
        self._size = _FIRST_READ

    def _move(self, start: int, needed: int) -> None:
        is_near = 0 <= start - self._start < len(self._data) + _SMALL_MESSAGE
        self._size = min(2 * self._size, _LONGEST_READ) if is_near else _FIRST_READ
        size = max(min(self._size, self._handle.file.size - start), needed)
        buffered = self._handle.held_from(start)
        size = size if len(buffered) < needed else min(size, len(buffered))
        self._data = self._handle.read(start, size).tobytes()
        self._start = start

    def message(self, start: int) -> Message | None:
        """The message at `start`, or None at the end marker."""
        if not 0 <= start - self._start <= len(self._data) - 8:
            self._move(start, min(max(self._handle.file.size - start, 4), 8))
            self._data = self._data.ljust(8, b"\0")
        first, second = _PREFIX(self._data, start - self._start)
        header, size = (start + 8, second) if first == 0xFFFFFFFF else (start + 4, first)
        if not size:
            return None
        if header + size - self._start > len(self._data):
            self._handle.read(header + size, 0)
            self._limits.check("footer", size)
            self._move(start, header + size - start)
        try:
            at = header - self._start
            message = _parse(self._data[at : at + size], start, header + size)
        except (struct.error, IndexError):
            raise ValueError(_DAMAGED) from None
        if message.stop > self._handle.file.size or message.rows >= 2**62:
            raise ValueError("it points past its own end: it is damaged or cut short")
        return message


def begins_with_schema(handle: OpenFile) -> bool:
    """Streams from before Arrow 0.15 have no magic number."""
    try:
        message = _Window(handle, Limits(_LONGEST_SCHEMA, 0, 0)).message(0)
    except ValueError:
        return False
    return message is not None and message.kind == SCHEMA and message.stop == message.body


def is_stream(handle: OpenFile) -> bool:
    handle.prefetch([(0, min(handle.file.size, _FIRST_READ))])
    return handle.read(0, min(handle.file.size, len(FILE_MAGIC))).tobytes() != FILE_MAGIC


def _stream_messages(handle: OpenFile, limits: Limits) -> Iterator[Message]:
    window = _Window(handle, limits)
    position = 0
    size = handle.file.size
    while position < size and (message := window.message(position)):
        yield message
        position = message.stop
    if size - position > 8:
        raise ValueError("it has data after the end of its stream")


def stream_contents(handle: OpenFile, limits: Limits) -> FileContents:
    has_marker = handle.read(0, min(handle.file.size, 4)).tobytes() == CONTINUATION
    is_ipc = has_marker or begins_with_schema(handle)
    messages = list(_stream_messages(handle, limits)) if is_ipc else []
    if not messages or messages[0].kind != SCHEMA:
        raise ValueError("it is not an Arrow IPC file or stream")
    header = messages[0].header
    at, fields = table_at(header, 0)
    return FileContents(
        [(0, messages[0].stop)], _is_big_endian(header, at + fields[2]), messages[1:]
    )


def messages_at(
    handle: OpenFile, starts: NDArray, bodies: NDArray, limits: Limits
) -> list[Message]:
    """The messages whose headers have these places."""
    if ((starts < 0) | (bodies < starts) | (bodies > handle.file.size)).any():
        raise ValueError("it points past its own end: it is damaged or cut short")
    handle.prefetch(zip(starts.tolist(), bodies.tolist()))
    messages = list(map(_Window(handle, limits).message, starts.tolist()))
    if None in messages:
        raise ValueError(_DAMAGED)
    return list(filter(None, messages))


def _schema_message(footer: Range, schema_at: int) -> list[Part]:
    """A message that points to the schema inside a footer. Not every file begins with one."""
    start, stop = footer
    padding = bytes((start - stop) % _ALIGNMENT)
    pointer = _MESSAGE.size + schema_at - 20  # from where it stands itself
    table = _MESSAGE.pack(16, 10, 12, 8, 10, 4, 12, pointer, _VERSION_5, SCHEMA)
    return [_prefix(len(table) + stop - start + len(padding)) + table, footer, padding]


def file_contents(handle: OpenFile, limits: Limits) -> FileContents:
    """What a file's footer lists."""
    size = handle.file.size
    handle.prefetch([(max(size - _FIRST_READ, 0), size)])
    tail = handle.read(size - 10, 10).tobytes()
    if tail[4:] != FILE_MAGIC:
        raise ValueError("it does not end as an Arrow file does: it is cut short")
    length = int.from_bytes(tail[:4], "little")
    limits.check("footer", length)
    footer = handle.read(size - 10 - length, length).tobytes()
    try:
        at, fields = table_at(footer, 0)
        schema_at = at + fields[1] + U32(footer, at + fields[1])[0]
        lists = [
            vector_at(footer, at + entry, _FOOTER_BLOCK.itemsize) for entry in fields[2:4] if entry
        ]
    except (struct.error, IndexError):
        raise ValueError("its footer is damaged") from None
    blocks = np.frombuffer(b"".join(lists), _FOOTER_BLOCK)
    is_big_endian = _is_big_endian(footer, at + fields[1])
    messages = messages_at(handle, blocks["start"], blocks["start"] + blocks["header"], limits)
    return FileContents(
        _schema_message((size - 10 - length, size - 10), schema_at), is_big_endian, messages
    )
