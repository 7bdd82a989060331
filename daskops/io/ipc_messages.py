"""List Arrow IPC messages from their headers, which pyarrow only reads with their bodies."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from daskops.io.formats import IPC_CONTINUATION, IPC_FILE_MAGIC
from daskops.parquet.base import Limits, ReadAt

SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3
_FOOTER_BLOCK = struct.Struct("<qi4xq")  # offset, header size, body size


class Message(NamedTuple):
    kind: int
    start: int
    stop: int
    rows: int
    compressed: bool


class _Table:
    """A FlatBuffers table."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self.data = data
        self.at = pointer + self.read("I", pointer)

    def read(self, code: str, at: int) -> int:
        if not 0 <= at <= len(self.data) - struct.calcsize(code):
            raise ValueError("it is damaged, or not Arrow IPC")
        return int(struct.unpack_from("<" + code, self.data, at)[0])

    def place(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        index, slot = self.at - self.read("i", self.at), 4 + 2 * field
        offset = self.read("H", index + slot) if slot < self.read("H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        return (place := self.place(field)) and self.read(code, place)


def _message(read: ReadAt, start: int, limits: Limits) -> Message | None:
    """The message at `start`, or None at the end marker."""
    prefix = 8 if read(start, 4).tobytes() == IPC_CONTINUATION else 4
    size = int.from_bytes(read(start + prefix - 4, 4).data, "little")
    if not size:
        return None
    read(start + prefix + size, 0)
    limits.check("footer", size)
    table = _Table(read(start + prefix, size).tobytes())
    kind, body = table.number(1, "B"), table.number(3, "Q")
    read(stop := start + prefix + size + body, 0)
    if kind != RECORD_BATCH:
        return Message(kind, start, stop, 0, False)
    batch = _Table(table.data, table.place(2))
    return Message(kind, start, stop, batch.number(0, "Q"), bool(batch.place(3)))


def is_stream(read: ReadAt, size: int) -> bool:
    return read(0, min(size, len(IPC_FILE_MAGIC))).tobytes() != IPC_FILE_MAGIC


def stream_messages(read: ReadAt, size: int, limits: Limits) -> Iterator[Message]:
    position = 0
    while position < size and (message := _message(read, position, limits)):
        yield message
        position = message.stop
    if size - position > 8:
        raise ValueError("it has data after the end of its stream")


def file_batches(read: ReadAt, size: int, limits: Limits) -> Iterator[Message]:
    tail = read(size - 10, 10).tobytes()
    if tail[4:] != IPC_FILE_MAGIC:
        raise ValueError("it does not end as an Arrow file does: it is cut short")
    length = int.from_bytes(tail[:4], "little")
    limits.check("footer", length)
    footer = _Table(read(size - 10 - length, length).tobytes())
    if place := footer.place(3):
        blocks = place + footer.read("I", place)
        for i in range(footer.read("I", blocks)):
            message = _message(read, footer.read("q", blocks + 4 + i * _FOOTER_BLOCK.size), limits)
            if message is None or message.kind != RECORD_BATCH:
                raise ValueError("its footer is damaged")
            yield message
