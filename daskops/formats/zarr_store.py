"""Show Zarr some files of ours, so that it reads only the versions that were planned for."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.storage import MemoryStore

from daskops.kernels.ndarrays import NDArray
from daskops.storage.store import File


def _read(file: File, wanted: Any) -> NDArray:
    start = 0
    stop = file.size
    if isinstance(wanted, RangeByteRequest):
        start = wanted.start
        stop = min(wanted.end, stop)
    elif isinstance(wanted, OffsetByteRequest):
        start = wanted.offset
    elif isinstance(wanted, SuffixByteRequest):
        start = max(stop - wanted.suffix, 0)
    with closing(file.store.open(file)) as handle:
        return handle.read(start, stop - start)


class PlannedFiles(MemoryStore):
    """A file that has gone is an error here, where Zarr's own stores would give zeros."""

    def __init__(self, contents: Mapping[str, bytes], files: Mapping[str, File]) -> None:
        super().__init__(read_only=True)
        self._held, self._files = contents, files

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        if key in self._held:
            return prototype.buffer.from_bytes(self._held[key])
        if (file := self._files.get(key)) is None:
            return None
        if file.store.is_remote and file.store.requests_at_once == 1:  # not safe in threads
            data = _read(file, byte_range)
        else:
            data = await asyncio.to_thread(_read, file, byte_range)
        return prototype.buffer.from_bytes(data.data)
