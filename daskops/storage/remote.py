"""Files behind fsspec: object stores, and any other file system that is not a local disk."""

import errno
import inspect
import os
import pickle
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.utils import tokenize

from daskops.kernels.memory import joined
from daskops.kernels.ndarrays import NDArray, read_only
from daskops.storage.cache import Cache
from daskops.storage.concurrent_requests import MOST_REQUESTS, overlapped
from daskops.storage.secrets import without_credentials, without_query
from daskops.storage.store import File, FolderTest, Matches, OpenFile, Range, Store
from daskops.utils import printable

# The keys under which fsspec's file systems tell a file's version, the most telling first.
_VERSION_KEYS = (
    *("ETag", "etag", "generation", "blob_id", "sha", "hex", "Content-MD5", "Digest", "CRC"),
    *("mtime", "LastModified", "last_modified", "Last-Modified", "modificationTime", "modify"),
    *("modified", "created"),
)
# Fetching a gap of this size costs less than making another request.
_CHEAP_GAP = 2**12
_ONE_CONNECTION = "ftp", "sftp", "ssh"
_TURNS: dict[tuple[int, str], threading.RLock] = {}


def _spelled(version: Any) -> str:
    # A listing and a look at one file may spell the same version differently.
    return str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def _reconnected(fs: Any) -> Any:
    """A file system is pickled as the arguments that make it anew."""
    return pickle.loads(pickle.dumps(fs))


def _turn_at(scheme: str) -> AbstractContextManager[object]:
    """Keeps Dask's threads from talking over one another on a store's one connection."""
    if scheme not in _ONE_CONNECTION:
        return nullcontext()
    return _TURNS.setdefault((os.getpid(), scheme), threading.RLock())


class Remote(Store):
    is_remote = True

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._scheme = url.rpartition("::")[2].partition("://")[0]
        with self.explaining(url):
            fs, self.root = fsspec.url_to_fs(url, **options)
        # All but the reading of data goes round a cache.
        self._cache = Cache(fs) if isinstance(fs, CachingFileSystem) else None
        while isinstance(fs, CachingFileSystem):
            fs = fs.fs
        self._fs, self._process = fs, os.getpid()
        self.token = tokenize(type(fs).__name__, fs.storage_args, fs.storage_options)

    @property
    def fs(self) -> Any:
        if self._process != os.getpid():  # a forked child must not share its parent's connections
            self._fs, self._process = _reconnected(self._fs), os.getpid()
        return self._fs

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _process=os.getpid())

    @property
    def innermost(self) -> Any:
        """The file system under any that only add a prefix to its paths."""
        fs = self.fs
        while isinstance(fs, DirFileSystem):
            fs = fs.fs
        return fs

    @contextmanager
    def explaining(self, path: str) -> Iterator[None]:
        with super().explaining(path), _turn_at(self._scheme):
            yield

    def _forget_listings(self, *paths: str) -> None:
        """Of these paths, or of all."""
        if self.innermost is not self.fs or not paths:
            self.innermost.invalidate_cache()
        for path in paths:
            # Not all that is above a path is one: the Hugging Face Hub's begin at a repository.
            with suppress(OSError):
                self.call(self.fs.invalidate_cache, path)

    @property
    def requests_at_once(self) -> int:
        # Other file systems, such as FTP and zip, share one connection or one open file.
        return MOST_REQUESTS if self.fs.async_impl else 1

    def label(self, path: str) -> str:
        url = path if "://" in path else f"{self._scheme}://{path.lstrip('/')}"
        return printable(without_credentials(without_query(url)))

    def _address(self, path: str) -> str:
        """What the file system is asked for."""
        return path

    def describe(self, path: str, info: Mapping[str, Any]) -> File:
        if info.get("size") is None:
            raise OSError(errno.ESPIPE, f"{self.label(path)}: the server does not tell its size")
        version = tuple((key, _spelled(info[key])) for key in _VERSION_KEYS if info.get(key))
        return File(self, path, int(info["size"]), version)

    def stat(self, path: str) -> File | None:
        # FTP and adlfs answer from the listing of the parent.
        self._forget_listings(path, path.rstrip("/").rpartition("/")[0] or "/")
        try:
            info = self.call(self.fs.info, path)
        except PermissionError:
            # Rights to "team/" do not reach the key "team".
            with suppress(OSError):
                if self.children(path):
                    return None
            raise
        return None if info["type"] == "directory" else self.describe(path, info)

    def children(self, folder: str) -> dict[str, str]:
        self._forget_listings(folder)
        paths = (path.rstrip("/") for path in self.call(self.fs.ls, folder, detail=False))
        return {path.rpartition("/")[2]: path for path in paths if path != folder.rstrip("/")}

    def _find(self, folder: str, **options: str) -> dict[str, File]:
        self._forget_listings()
        prefix = folder.rstrip("/") + "/"
        return {
            path.removeprefix(prefix): self.describe(path, info)
            for path, info in self.call(self.fs.find, folder, detail=True, **options).items()
            if info["type"] != "directory" and not path.endswith("/") and path != folder
        }

    def walk(self, folder: str, enter: FolderTest = lambda name: True) -> dict[str, File]:
        files = self._find(folder)
        return {name: file for name, file in files.items() if all(map(enter, name.split("/")[:-1]))}

    def files_starting(self, folder: str, prefix: str) -> dict[str, File]:
        """Those below a folder whose paths start so. A store that cannot do that lists them all."""
        parameters = inspect.signature(getattr(self.fs, "_find", self.fs.find)).parameters
        files = self._find(folder, **{"prefix": prefix} if "prefix" in parameters else {})
        return {name: file for name, file in files.items() if name.startswith(prefix)}

    def glob(self, pattern: str) -> Matches:
        self._forget_listings()
        # Brackets are more often part of a name than a character class, so that is tried first.
        for attempt in dict.fromkeys([pattern.replace("[", "[[]"), pattern]):
            if listed := self.call(self.fs.glob, attempt, detail=True):
                return {
                    path: None if info["type"] == "directory" else self.describe(path, info)
                    for path, info in listed.items()
                }
        return {}

    def read_bytes(self, path: str) -> bytes:
        with self.explaining(path):
            return bytes(self.fs.cat_file(self._address(path)))

    def open(self, file: File) -> OpenFile:
        return _RemoteHandle(self, file)

    def _cat_range(self, path: str, start: int, stop: int) -> bytes:
        # The Hub's client would read 5 MB ahead of each range.
        options = {"cache_type": "none"} if self._scheme == "hf" else {}
        return self.fs.cat_file(path, start=start, end=stop, **options)

    def _request(self, file: File, start: int, stop: int) -> bytes:
        if isinstance(self.fs, ArrowFSWrapper):  # its cat_file cannot start at 0
            with self.fs.fs.open_input_file(file.path) as source:
                reply = source.read_at(stop - start, start)
        else:
            reply = self._cat_range(file.path, start, stop)
        if len(reply) == file.size:  # a server that ignores ranges sends the whole file
            reply = reply[start:stop]
        if len(reply) != stop - start:
            raise OSError(errno.EIO, f"{len(reply)} bytes came for a range of {stop - start}")
        return reply

    def _download(self, file: File, start: int, stop: int, path: str) -> None:
        if stop - start == file.size:  # streamed, since it may not fit in memory
            self.fs.get_file(self._address(file.path), path)
        else:
            Path(path).write_bytes(self._request(file, start, stop))

    def read_range(self, file: File, start: int, stop: int) -> NDArray:
        with self.explaining(file.path):
            reply = None
            if self._cache is not None:
                reply = self._cache.read(file, start, stop, partial(self._download, file))
            if reply is None:
                reply = self._request(file, start, stop)
        return read_only(np.frombuffer(reply, np.uint8))


def _coalesce(ranges: Iterable[Range]) -> list[Range]:
    """Join ranges across gaps that are small, or add at most a tenth to the bytes fetched."""
    joined: list[Range] = []
    for start, stop in sorted(ranges):
        if joined and start - joined[-1][1] <= max((stop - start) // 10, _CHEAP_GAP):
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        elif start < stop:
            joined.append((start, stop))
    return joined


class _RemoteHandle(OpenFile):
    def __init__(self, store: Remote, file: File) -> None:
        super().__init__(file)
        self._store = store
        self._has_asked = False

    def _request(self, wanted: Range) -> NDArray:
        self._has_asked = True
        return self._store.read_range(self.file, *wanted)

    def _fetch(self, start: int, stop: int, known: NDArray) -> NDArray:
        rest = self._request((start + len(known), stop))
        return read_only(joined([known, rest])) if len(known) else rest

    def prefetch(self, ranges: Iterable[Range]) -> None:
        wanted = _coalesce((a, b) for a, b in ranges if len(self.held_from(a)) < b - a)
        replies = overlapped(self._request, wanted, self._store.requests_at_once)
        arrived = [(start, data) for (start, _), data in zip(wanted, replies)]
        # No part may lie inside an earlier one, since only the nearest is looked at.
        parts = sorted([*self.fetched, *arrived], key=lambda part: (part[0], -len(part[1])))
        kept = []
        reach = 0
        for start, data in parts:
            if start + len(data) > reach:
                kept.append((start, data))
                reach = start + len(data)
        self.fetched = kept

    def close(self) -> None:
        if self._has_asked:
            self.file.require_unchanged()
