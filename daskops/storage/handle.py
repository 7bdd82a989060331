"""Read byte ranges of one file, and never a mix of two versions of it."""

import io
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.kernels.arrays import NDArray, read_only
from daskops.kernels.memory import Workspace
from daskops.storage.store import File

Range = tuple[int, int]
Fetched = Sequence[tuple[int, NDArray]]  # bytes by their offset, in order

_NOTHING = read_only(np.empty(0, np.uint8))


class Handle(ABC):
    """An open file. `close` raises if the file is no longer the version that was planned for."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.fetched: Fetched = []
        """What `prefetch` has brought."""
        self._latest: Fetched = []

    @abstractmethod
    def _fetch(self, start: int, stop: int, known: NDArray) -> NDArray:
        """Exactly these bytes, read-only. They begin with `known`."""

    @abstractmethod
    def close(self) -> None: ...

    def prefetch(self, ranges: Iterable[Range]) -> None:  # noqa: B027
        """Where a request has to travel, get these ranges now and at once."""

    def mapped(self) -> pa.Buffer | None:
        """The whole file mapped into memory, if its store can do that. Reads then use it."""
        return None

    def held_from(self, offset: int) -> NDArray:
        """The bytes from `offset` on that are in memory already."""
        longest = _NOTHING
        for parts in self.fetched, self._latest:
            if index := bisect_right(parts, offset, key=itemgetter(0)):
                start, data = parts[index - 1]
                if start + len(data) - offset > len(longest):
                    longest = data[offset - start :]
        return longest

    def _require_inside(self, offset: int, size: int) -> None:
        if not 0 <= offset <= offset + size <= self.file.size:
            raise ValueError("it points past its own end: it is damaged or cut short")

    def read_briefly(self, offset: int, size: int, scratch: Workspace) -> NDArray:
        """Like `read`, but the bytes may be in the workspace, and last only until its next use."""
        return self.read(offset, size)

    def read(self, offset: int, size: int) -> NDArray:
        """Exactly these bytes, read-only."""
        self._require_inside(offset, size)
        held = self.held_from(offset)
        if size <= len(held):
            return held[:size]
        self._latest = [(offset, self._fetch(offset, offset + size, held))]
        return self._latest[0][1]


class Spliced(io.RawIOBase):
    """Ranges of a file and other bytes, end to end, as a file that pyarrow can read."""

    def __init__(self, handle: Handle, parts: Sequence[Range | bytes]) -> None:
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
