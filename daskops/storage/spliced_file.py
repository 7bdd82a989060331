"""Show a library some ranges of a file, and other bytes, as one file."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from daskops.storage.store import OpenFile, Range

Part = Range | bytes


class Spliced(io.RawIOBase):
    """Ranges of a file and other bytes, end to end, as one file."""

    def __init__(self, handle: OpenFile, parts: Sequence[Part]) -> None:
        self._handle = handle
        self._parts = parts
        self._position = 0
        sizes = (len(part) if isinstance(part, bytes) else part[1] - part[0] for part in parts)
        self._edges = list(accumulate(sizes, initial=0))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._edges[-1]}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int | None = -1) -> Any:
        end = self._edges[-1]
        stop = end if size is None or size < 0 else min(self._position + size, end)
        pieces: list[Any] = []
        while 0 <= self._position < stop:
            index = bisect_right(self._edges, self._position) - 1
            part = self._parts[index]
            skip = self._position - self._edges[index]
            count = min(stop, self._edges[index + 1]) - self._position
            if isinstance(part, bytes):
                pieces.append(part[skip : skip + count])
            else:
                pieces.append(self._handle.read(part[0] + skip, count).data)
            self._position += count
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def buffered(file: Spliced) -> io.BufferedReader:
    """For a library that reads a few bytes at a time, each of which might be a request."""
    return io.BufferedReader(file, 2**20)
