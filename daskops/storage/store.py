"""What every kind of file system offers, and a file as it was when the graph was built."""

import errno
import fnmatch
import os
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from daskops.kernels.memory import Workspace
from daskops.kernels.ndarrays import NDArray, read_only
from daskops.storage.secrets import Secrets, without_credentials, without_url_secrets
from daskops.utils import printable

GLOB_CHARACTER = re.compile(r"[*?[]")

# Says whether to look inside a folder of this name.
FolderTest = Callable[[str], bool]
# Files by path, with None for a folder.
Matches = dict[str, "File | None"]


Range = tuple[int, int]
Fetched = Sequence[tuple[int, NDArray]]  # bytes by their offset, in order

_NOTHING = read_only(np.empty(0, np.uint8))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


@dataclass(frozen=True)
class File:
    """One version of a file."""

    store: "Store" = field(compare=False)
    path: str
    size: int
    version: tuple[tuple[str, str], ...]
    """What the store says of this version, such as an ETag, by key and the most telling first."""
    inode: tuple[str, int] = ("", 0)
    """A host's name and the file's number there; it means nothing on another host."""

    def __repr__(self) -> str:
        return f"File({self.label!r})"  # a path may hold a password, and workers log their tasks

    @property
    def label(self) -> str:
        return self.store.label(self.path)

    @property
    def token(self) -> str:
        return f"{self.store.token}:{self.path}:{self.size}:{self.version[:1]}:{self.inode[1]}"

    def fingerprinted(self) -> object:
        return self.token

    def is_same(self, now: "File") -> bool:
        if now.size != self.size or (now.inode[0] == self.inode[0] and now.inode != self.inode):
            return False
        # A listing and a look at one file may offer different keys.
        current = dict(now.version)
        return next((current[key] == value for key, value in self.version if key in current), True)

    def require_same(self, now: "File | None") -> None:
        if now is None or not self.is_same(now):
            raise OSError(
                errno.ESTALE,
                f"{self.label}: it has changed since the graph was built; read it again",
            )

    def require_unchanged(self) -> None:
        self.require_same(self.store.stat(self.path))


class OpenFile(ABC):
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

    def read_into(self, offset: int, out: NDArray) -> None:
        """Fill a vector of bytes."""
        out[:] = self.read(offset, len(out))

    def read(self, offset: int, size: int) -> NDArray:
        """Exactly these bytes, read-only."""
        self._require_inside(offset, size)
        buffered = self.held_from(offset)
        if size <= len(buffered):
            return buffered[:size]
        self._latest = [(offset, self._fetch(offset, offset + size, buffered))]
        return self._latest[0][1]


class Store(ABC):
    """A file system. Nothing that it shows or raises holds a secret."""

    token: str
    """Tells this store from others in task names."""
    is_remote = False
    """Whether requests travel, so that a few large ones are quicker than many small ones."""

    def __init__(self, url: str = "", options: Mapping[str, Any] | None = None) -> None:
        self._secrets = Secrets(url, options or {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @property
    def requests_at_once(self) -> int:
        """How many requests are worth overlapping."""
        return 1

    def label(self, path: str) -> str:
        """How messages name a path."""
        return printable(without_url_secrets(path))

    def steps(self, path: str) -> list[str]:
        """The names of the folders on the way to a path, and then its own."""
        return path.split("/")

    def without_links(self, path: str) -> str:
        """The path by which a file is reached without following a link."""
        return path

    def standing(self, path: str) -> str:
        """Where what belongs at the path is now."""
        return path

    @abstractmethod
    def stat(self, path: str) -> File | None:
        """The file as it is now; None if it is a folder."""

    def file_at(self, path: str) -> File | None:
        """Like `stat`, but None also if nothing is there."""
        try:
            return self.stat(path)
        except FileNotFoundError:
            return None

    @abstractmethod
    def children(self, folder: str) -> dict[str, str]:
        """The path of everything directly in a folder, by name."""

    @abstractmethod
    def walk(self, folder: str, enter: FolderTest = lambda name: True) -> dict[str, File]:
        """The files below a folder by relative path, except in folders that `enter` refuses."""

    @abstractmethod
    def read_bytes(self, path: str) -> bytes:
        """The whole of a small file, as it is now."""

    @abstractmethod
    def open(self, file: File) -> OpenFile:
        """A handle, for the caller to close."""

    @abstractmethod
    def glob(self, pattern: str) -> Matches:
        """What a pattern matches, hidden files included."""

    def _matches(self, folder: str, steps: list[str]) -> Iterator[str]:
        """The paths below a folder that a pattern's steps match, found a listing at a time."""
        if not steps:
            yield folder
            return
        step, *rest = steps
        try:
            children = self.children(folder)
        except (FileNotFoundError, NotADirectoryError):
            return
        if step == "**":
            yield from self._matches(folder, rest)
            for name, path in children.items():
                if rest and not is_hidden(name):
                    yield from self._matches(path, steps)
            return
        if step in ("", ".", ".."):
            yield from self._matches(f"{folder}/{step}".rstrip("/"), rest)
            return
        # Brackets are more often part of a name than a character class, so that is tried first.
        names = fnmatch.filter(children, step.replace("[", "[[]")) or fnmatch.filter(children, step)
        for name in names:
            if name == step or not (rest and is_hidden(name)):
                yield from self._matches(children[name], rest)

    def _diagnose(self, error: Exception) -> tuple[int, str]:
        """The errno for an error of the file system's, and its reason in words."""
        codes: dict[type, int] = {
            FileNotFoundError: errno.ENOENT,
            PermissionError: errno.EACCES,
            FileExistsError: errno.EEXIST,
        }
        code = getattr(error, "errno", None) or codes.get(type(error), errno.EIO)
        if code == errno.ENOENT:
            return code, os.strerror(code)
        return code, str(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")

    @contextmanager
    def explaining(self, path: str) -> Iterator[None]:
        """Turn whatever the file system raises into an OSError that names the path."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            code, reason = self._diagnose(error)
            reason = printable(without_credentials(self._secrets.hide(reason)))
            message = f"{self.label(path)}: {reason}"
            is_import = isinstance(error, ImportError)
            explained = ImportError(message) if is_import else OSError(code, message)
            try:
                raise explained from None
            finally:
                explained.__context__ = None  # its text may hold credentials

    def call(self, method: Callable[..., Any], path: str, *args: Any, **options: Any) -> Any:
        with self.explaining(path):
            return method(path, *args, **options)
