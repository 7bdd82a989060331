"""Give many tasks their pieces of one compressed file, which can only be read from its start.

Each process keeps its place in the file between tasks. Tasks may come in any order, so the pieces
that one has to pass over wait in a temporary file. A piece that is asked for again makes it start
afresh. Nothing here decides a result: a process that has lost its place only takes longer.
"""

import os
import pickle
import tempfile
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from typing import IO, NamedTuple

import pyarrow as pa

from daskops.formats.text_lines import Run, Text
from daskops.graph.spill import explaining

_MOST_CURSORS = 32
_IDLE_SECONDS = 30


def _pieces(text: Text, blocksize: int) -> Generator[list[Run], None, None]:
    piece: list[Run] = []
    with closing(text.runs(max(blocksize // 4, 1))) as runs:
        for run in runs:
            piece.append(run)
            if run.offset + len(run.text) - piece[0].offset >= blocksize:
                yield piece
                piece = []
    if piece:
        yield piece


def piece_sizes(text: Text, blocksize: int) -> list[int]:
    """The whole file is decompressed for this."""
    return [sum(len(run.text) for run in piece) for piece in _pieces(text, blocksize)]


class Piece(NamedTuple):
    text: Text
    blocksize: int
    number: int
    pieces: int
    """How many the file has."""
    folder: str | None
    """For the temporary file."""

    def runs(self, reader: str) -> Iterator[Run]:
        """`reader` tells apart the reads of one file, each of which asks for a piece once."""
        if self.pieces == 1:
            return self.text.runs()
        key = os.getpid(), reader, self.text.file.token
        cursor = _CURSORS.setdefault(key, _Cursor())
        cursor.last_used = time.monotonic()
        by_age = sorted(_CURSORS.copy().items(), key=lambda item: item[1].last_used)
        for old, _ in by_age[:-_MOST_CURSORS]:
            if (dropped := _CURSORS.pop(old, None)) and old[0] == os.getpid():
                dropped.rewind()
        return iter(cursor.take(self))


class _Cursor:
    def __init__(self) -> None:
        self._lock, self._open = threading.RLock(), ExitStack()
        self._timer: threading.Timer | None = None
        self.last_used = time.monotonic()
        self.rewind()

    def rewind(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._pieces: Iterator[list[Run]] | None = None
            self._spill: IO[bytes] | None = None
            self._waiting: dict[int, tuple[int, int, int]] = {}
            self._next, self._seconds = 0, 0.0
            with suppress(OSError):  # each piece has been checked against the file's version
                self._open.close()

    def _put_aside(self, runs: list[Run], folder: str | None) -> None:
        data = pickle.dumps(runs)
        packed = pa.compress(data, "lz4")
        with explaining(folder or tempfile.gettempdir()):
            if self._spill is None:
                os.makedirs(folder or ".", exist_ok=True)
                self._spill = self._open.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            if not self._waiting:
                self._spill.truncate(0)
            self._waiting[self._next] = self._spill.seek(0, os.SEEK_END), len(packed), len(data)
            self._spill.write(packed)

    def _advance(self, piece: Piece) -> list[Run]:
        if self._spill and piece.number in self._waiting:
            offset, packed, size = self._waiting.pop(piece.number)
            self._spill.seek(offset)
            # What `_put_aside` wrote, in a file that has no name.
            return list(pickle.loads(pa.decompress(self._spill.read(packed), size, "lz4")))
        if self._pieces is None or piece.number < self._next:
            self.rewind()
            self._pieces = self._open.enter_context(closing(_pieces(piece.text, piece.blocksize)))
        for runs in self._pieces:
            if self._next == piece.number:
                self._next += 1
                return runs
            self._put_aside(runs, piece.folder)
            self._next += 1
        raise OSError(f"{piece.text.file.label}: it has changed since the graph was built")

    def take(self, piece: Piece) -> list[Run]:
        with self._lock:
            start = time.monotonic()
            try:
                runs = self._advance(piece)
                piece.text.file.require_unchanged()
            except BaseException:
                self.rewind()
                raise
            self._seconds += time.monotonic() - start
            if self._timer:
                self._timer.cancel()
            if self._next == piece.pieces and not self._waiting:
                self.rewind()
            else:  # the longer it has taken to get here, the longer the place is worth keeping
                self._timer = threading.Timer(_IDLE_SECONDS + 10 * self._seconds, self.rewind)
                self._timer.daemon = True
                self._timer.start()
            return runs


_CURSORS: dict[tuple[int, str, str], _Cursor] = {}
