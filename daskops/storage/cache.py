"""Keep the bytes of remote files on a disk, for URLs such as ``simplecache::s3://``.

fsspec's caches know a file by its path alone, and show a download before it is complete. Here an
entry is named after the file's version, and appears whole.
"""

import hashlib
import os
import shutil
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress

from fsspec.implementations.cached import CachingFileSystem, WholeFileCacheFileSystem

from daskops.storage.store import File

# Threads that want one entry wait for one download.
_LOCKS = [threading.Lock() for _ in range(256)]
# Matches that the folder would not take, which this process does not download again.
_refused: set[str] = set()


class Cache:
    def __init__(self, caching: CachingFileSystem) -> None:
        self._caching = caching  # it owns the folder, and may remove it when it is collected
        self.keeps_whole_files = isinstance(caching, WholeFileCacheFileSystem)

    def _folder(self, file: File) -> str:
        version = hashlib.sha256(os.fsencode(file.token)).hexdigest()[:32]
        return os.path.join(self._caching.storage[-1], version)

    def read(
        self, file: File, start: int, stop: int, download: Callable[[int, int, str], None]
    ) -> bytes | None:
        """A range of the file, or None if the cache cannot give it.

        ``download(start, stop, path)`` saves a range of the file at a local path.
        """
        first, last = (0, file.size) if self.keeps_whole_files else (start, stop)
        entry = os.path.join(self._folder(file), f"{first}-{last}")
        if entry in _refused:
            return None
        try:
            with _LOCKS[hash(entry) % len(_LOCKS)]:
                if not (os.path.exists(entry) and os.path.getsize(entry) == last - first):
                    _add(entry, file, first, last, download)
            with open(entry, "rb") as source:
                source.seek(start - first)
                data = source.read(stop - start)
        except Exception:  # a fault of the server's shows again when the file is read directly
            _refused.add(entry)
            return None
        return data if len(data) == stop - start else None


def _add(
    entry: str, file: File, first: int, last: int, download: Callable[[int, int, str], None]
) -> None:
    folder = os.path.dirname(entry)
    temporary = f"{entry}.{uuid.uuid4().hex}.tmp"
    os.makedirs(folder, exist_ok=True)
    if shutil.disk_usage(folder).free < last - first:
        raise OSError("the cache has no room")
    try:
        download(first, last, temporary)
        if os.path.getsize(temporary) != last - first:
            raise OSError("the download is incomplete")
        file.require_unchanged()  # or these may be the next version's bytes
        os.replace(temporary, entry)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)
