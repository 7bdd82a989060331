"""Read byte ranges of one file, never a mix of two versions of it, and name it in every error."""

import errno
import io
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.arrow.layout import UnusableType
from daskops.arrow.memory import BYTE, allocate
from daskops.io.store import File, printable
from daskops.kernels.arrays import NDArray, read_only
from daskops.kernels.block import RowError

Range = tuple[int, int]
Fetched = Sequence[tuple[int, NDArray]]  # bytes by their offset, in order

_NEXT_HEADER = 256  # read with each page, to save a call
_SMALLEST_REQUEST = 2048  # brings a page's header, and often its levels, at once


def _coalesce(ranges: Iterable[Range]) -> list[Range]:
    """Join ranges across gaps that add at most a tenth to the bytes fetched."""
    joined: list[Range] = []
    for start, stop in sorted(ranges):
        if joined and 10 * (start - joined[-1][1]) <= stop - start:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        elif start < stop:
            joined.append((start, stop))
    return joined


class Handle:
    def __init__(self, file: File, fetched: Fetched = ()) -> None:
        self.file, self.fetched = file, [(start, read_only(data)) for start, data in fetched]
        self._recent: Fetched = []
        self._local: io.FileIO | None = None
        self._used_store = False

    def _open_local(self) -> io.FileIO:
        if self._local is None:
            self._local = self.file.store.call(io.FileIO, self.file.path)
            self._require_open_file_unchanged()
        return self._local

    def _require_open_file_unchanged(self) -> None:
        if self._local is not None:
            self.file.require_same(
                self.file.store.describe(self.file.path, os.fstat(self._local.fileno()))
            )

    def _request(self, ranges: list[Range]) -> Fetched:
        self._used_store = True
        store, (starts, stops) = self.file.store, zip(*ranges)
        with store.explaining(self.file.path):
            replies = store.fs.cat_ranges([self.file.path] * len(ranges), list(starts), list(stops))
            for reply, (start, stop) in zip(replies, ranges):
                if isinstance(reply, Exception):
                    raise reply
                if len(reply) != stop - start:
                    raise OSError(
                        errno.EIO, f"{len(reply)} bytes came for a range of {stop - start}"
                    )
        return [
            (start, read_only(np.frombuffer(reply, np.uint8)))
            for start, reply in zip(starts, replies)
        ]

    def _held(self, offset: int, size: int) -> NDArray | None:
        for held in self.fetched, self._recent:
            if index := bisect_right(held, offset, key=lambda part: part[0]):
                start, data = held[index - 1]
                if offset + size <= start + len(data):
                    return data[offset - start : offset - start + size]
        return None

    def prefetch(self, ranges: Iterable[Range]) -> None:
        """On an object store, get these ranges now, in as few requests as is thrifty."""
        if not self.file.store.is_local:
            wanted = _coalesce((a, b) for a, b in ranges if self._held(a, b - a) is None)
            self.fetched = (
                sorted([*self.fetched, *self._request(wanted)], key=lambda part: part[0])
                if wanted
                else self.fetched
            )

    def read(self, offset: int, size: int) -> NDArray:
        if not 0 <= offset <= offset + size <= self.file.size:
            raise ValueError("it points past its own end: it is damaged or cut short")
        if (held := self._held(offset, size)) is not None:
            return held
        if not size:
            return read_only(np.empty(0, np.uint8))
        is_local = self.file.store.is_local
        ahead = max(size + _NEXT_HEADER, _SMALLEST_REQUEST)
        stop = min(offset + ahead, self.file.size)
        self._recent = (
            [(offset, self._read_local(offset, stop))]
            if is_local
            else self._request([(offset, stop)])
        )
        return self._recent[0][1][:size]

    def _read_local(self, start: int, stop: int) -> NDArray:
        source, data, done = self._open_local(), allocate(stop - start, BYTE), 0
        while done < len(data):
            if hasattr(os, "preadv"):
                count = os.preadv(source.fileno(), [data.data[done:]], start + done)
            else:
                source.seek(start + done)
                count = source.readinto(data.data[done:])
            if not count:
                raise OSError(errno.EIO, f"{self.file.label}: it was cut short while being read")
            done += count
        data.setflags(write=False)
        return data

    def for_arrow(self, memory_map: bool = False) -> pa.NativeFile:
        """The file as pyarrow reads it."""
        if not self.file.store.is_local:
            return pa.PythonFile(Spliced(self, [(0, self.file.size)]), "r")
        self._used_store = True
        self.file.require_unchanged()  # touching a mapped file past its end kills the process
        return self.file.store.call(pa.memory_map if memory_map else pa.OSFile, self.file.path)

    def close(self) -> None:
        try:
            self._require_open_file_unchanged()
            if self._used_store:
                self.file.require_unchanged()
        finally:
            if self._local is not None:
                self._local.close()


class Spliced(io.RawIOBase):
    """Ranges of a file, read as one file. A read does not cross from one range to the next."""

    def __init__(self, source: Handle | pa.Buffer, ranges: list[Range]) -> None:
        self._source, self._ranges, self._position = source, ranges, 0
        self._edges = np.cumsum([0, *(stop - start for start, stop in ranges)]).tolist()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._edges[-1])[whence]
        return self._position

    def read(self, size: int | None = -1) -> Any:
        index = bisect_right(self._edges, self._position) - 1
        if not 0 <= index < len(self._ranges):
            return b""
        left = self._edges[index + 1] - self._position
        size = left if size is None or size < 0 else min(size, left)
        offset = self._ranges[index][1] - left
        self._position += size
        if isinstance(self._source, Handle):
            return self._source.read(offset, size).data
        return self._source.slice(offset, size)


@contextmanager
def naming(label: str, column: str | None = None) -> Iterator[None]:
    """Put the source's name in errors about its data, pyarrow's included."""
    try:
        yield
    except RowError as error:
        raise ValueError(f"{label}: in column {column!r}, {error}") from None
    except (ValueError, TypeError, OSError, pa.ArrowException) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        is_ours = not isinstance(error, pa.ArrowException)
        kind = UnusableType if isinstance(error, TypeError) and is_ours else ValueError
        raise kind(f"{label}: {printable(str(error).strip())}") from None


@contextmanager
def opened(file: File, column: str | None = None, fetched: Fetched = ()) -> Iterator[Handle]:
    """A handle. If the file has changed, that error replaces any other."""
    handle = Handle(file, fetched)
    try:
        with naming(file.label, column):
            yield handle
    finally:
        handle.close()
