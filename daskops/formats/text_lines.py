"""Read a text file, which may be compressed, as runs of whole lines."""

import codecs
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from daskops.columns.errors import naming
from daskops.formats.source import opened
from daskops.storage.spliced_file import Spliced
from daskops.storage.store import File

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_CODECS[b"BZh"] = "bz2"
RUN_BYTES = 2**20


class Run(NamedTuple):
    offset: int
    """In the text, once that is decompressed."""
    text: bytes


class Text(NamedTuple):
    file: File
    codec: str | None
    longest_line: int

    @classmethod
    def of(cls, file: File, longest_line: int) -> "Text":
        with opened(file) as handle:
            start = handle.read(0, min(file.size, 4)).tobytes()
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ValueError("it is UTF-16, and JSON Lines is UTF-8; save it as that")
        codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
        return cls(file, codec, longest_line)

    def _chunks(self, start: int, size: int = RUN_BYTES) -> Generator[bytes, None, None]:
        """The text from an offset on. No line inside one chunk can be too long."""
        size = min(size, RUN_BYTES, self.longest_line)
        buffer_size = 8 * size if self.file.store.is_remote else size if self.codec else None
        with opened(self.file) as handle:
            stored = pa.PythonFile(Spliced(handle, [(start, self.file.size)]), "r")
            source = pa.input_stream(stored, self.codec, buffer_size)
            while chunk := source.read(size):
                yield chunk

    def line_at(self, offset: int) -> int:
        """The number of the line that has a byte, from 1. All that is before it is read."""
        line = 1
        with closing(self._chunks(0)) as chunks:
            while offset > 0 and (chunk := next(chunks, b"")):
                line += chunk.count(b"\n", 0, offset)
                offset -= len(chunk)
        return line

    def _require_short(self, offset: int, size: int) -> None:
        if size > self.longest_line:
            with naming(self.file.label):
                raise ValueError(
                    f"line {self.line_at(offset)} is longer than the limit of "
                    f"{self.longest_line:,} bytes; if that is right, raise daskops.limits.line in "
                    "dask.config"
                )

    def _whole_lines(self, offset: int, chunks: Iterator[bytes], stop: float) -> Iterator[Run]:
        """The lines that begin before `stop`. One begins with the first chunk, at `offset`."""
        unfinished: list[bytes] = []
        size = 0
        for chunk in chunks:
            first_end = chunk.find(b"\n")
            self._require_short(offset, size + (len(chunk) if first_end < 0 else first_end))
            is_last = offset + size + len(chunk) >= stop
            end = chunk.find(b"\n", max(int(stop) - 1 - offset - size, 0)) + 1 if is_last else 0
            is_last = bool(end)
            if end := end or chunk.rfind(b"\n") + 1:
                yield Run(offset, b"".join([*unfinished, memoryview(chunk)[:end]]))
                offset, unfinished, size = offset + size + end, [], 0
            if is_last:
                return
            unfinished.append(chunk[end:])
            size += len(chunk) - end
        self._require_short(offset, size)
        if size:
            yield Run(offset, b"".join(unfinished))

    def runs(self, size: int = RUN_BYTES) -> Generator[Run, None, None]:
        """All the lines. A run has about `size` bytes, or one longer line."""
        with closing(self._chunks(0, size)) as chunks:
            yield from self._whole_lines(0, chunks, float("inf"))

    def runs_between(self, start: int, stop: int) -> Iterator[Run]:
        """The lines that begin between two offsets of a file that is not compressed."""
        offset = max(start - 1, 0)
        with closing(self._chunks(offset, stop - start + 2**16)) as chunks:
            rest = b""
            while start and offset < stop and (chunk := next(chunks, b"")):
                skipped = chunk.find(b"\n") + 1
                offset += skipped or len(chunk)
                if skipped:
                    rest = chunk[skipped:]
                    break
            if offset < stop:
                yield from self._whole_lines(offset, chain([rest], chunks), stop)
