"""A file system and its files, as they were when the graph was built."""

import errno
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import fsspec
from dask.tokenize import tokenize

# The keys under which fsspec's file systems say which version of a file they have.
_VERSION_KEYS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created"
_PUBLIC_OPTION = re.compile(r"endpoint|region|host|protocol|style|mode|version", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]*@")
_URL_QUERY = re.compile(r"\?[^\s'\"/]*=[^\s'\"]*")
_HOST = socket.gethostname()


def printable(text: str) -> str:
    """Text that cannot break a line or steer a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def _secrets_in(options: Any, key: str = "") -> list[str]:
    if isinstance(options, Mapping):
        return [
            secret for name, value in options.items() for secret in _secrets_in(value, str(name))
        ]
    if isinstance(options, list | tuple):
        return [secret for value in options for secret in _secrets_in(value, key)]
    return (
        [options]
        if isinstance(options, str) and len(options) > 3 and not _PUBLIC_OPTION.search(key)
        else []
    )


class Store:
    """A file system. Nothing that it shows or raises holds a secret."""

    def __init__(self, url: str = "", options: Mapping[str, Any] | None = None) -> None:
        self._secrets = _secrets_in(options) + _URL_PASSWORD.findall(url) + _URL_QUERY.findall(url)
        self._scheme = url.rpartition("::")[2].partition("://")[0]
        with self.explaining(url):
            self.fs = (
                fsspec.url_to_fs(url, **(options or {}))[0] if url else fsspec.filesystem("file")
            )
        self.is_local = "local" in self.fs.protocol
        self.token = "local" if self.is_local else tokenize(self.fs)

    def __repr__(self) -> str:
        return f"Store({self._scheme or 'local'})"

    def scrub(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return printable(text)

    def label(self, path: str) -> str:
        """How messages name a path."""
        if self._scheme and "://" not in path and not self.is_local:
            path = f"{self._scheme}://{path.lstrip('/')}"
        return printable(_URL_QUERY.sub("", _URL_PASSWORD.sub("", path)) if "://" in path else path)

    @contextmanager
    def explaining(self, path: str) -> Iterator[None]:
        """Turn whatever the file system raises into an OSError that names the path."""
        try:
            yield
        except MemoryError:
            raise
        except ImportError as error:
            raise ImportError(f"{self.label(path)}: {self.scrub(str(error))}") from None
        except Exception as error:
            codes: dict[type, int] = {
                FileNotFoundError: errno.ENOENT,
                PermissionError: errno.EACCES,
            }
            code = getattr(error, "errno", None) or codes.get(type(error), errno.EIO)
            reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            reason = os.strerror(code) if code == errno.ENOENT else self.scrub(str(reason))
            # The cause is dropped, since its text may hold credentials.
            raise OSError(code, f"{self.label(path)}: {reason}") from None

    def call(self, method: Callable[..., Any], path: str, *args: Any, **options: Any) -> Any:
        with self.explaining(path):
            return method(path, *args, **options)

    def describe(self, path: str, info: Mapping[str, Any] | os.stat_result) -> "File":
        if isinstance(info, os.stat_result):
            return File(self, path, info.st_size, str(info.st_mtime_ns), (_HOST, info.st_ino))
        if info.get("size") is None:
            raise OSError(errno.ESPIPE, f"{self.label(path)}: the server does not tell its size")
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
        # A listing and a look at one file may spell the same time differently.
        version = str(version.timestamp() if isinstance(version, datetime) else version)
        return File(self, path, int(info["size"]), version.strip('"'))

    def stat(self, path: str) -> "File | None":
        """The file as it is now; None if it is a folder."""
        if self.is_local:
            return None if os.path.isdir(path) else self.describe(path, self.call(os.stat, path))
        self.fs.invalidate_cache(path)
        info = self.call(self.fs.info, path)
        return None if info["type"] == "directory" else self.describe(path, info)

    def walk(
        self, folder: str, enter: Callable[[str], bool] = lambda name: True
    ) -> dict[str, "File"]:
        """The files below a folder by relative path, except in folders that `enter` refuses."""
        if not self.is_local:
            self.fs.invalidate_cache()
            prefix = folder.rstrip("/") + "/"
            found = {
                path.removeprefix(prefix): self.describe(path, info)
                for path, info in self.call(self.fs.find, folder, detail=True).items()
                if info["type"] != "directory" and not path.endswith("/") and path != folder
            }
            return {
                name: file for name, file in found.items() if all(map(enter, name.split("/")[:-1]))
            }
        found = {}
        for name in self.call(os.listdir, folder):
            path = f"{folder.rstrip('/')}/{name}"
            if not os.path.isdir(path):
                is_lost = not enter(name) and not os.path.exists(path)  # such as an editor's lock
                found[name] = self.describe(path, self.call(os.lstat if is_lost else os.stat, path))
            elif enter(name):
                found |= {f"{name}/{below}": file for below, file in self.walk(path, enter).items()}
        return found


def locate(path: Any, options: Mapping[str, Any] | None) -> tuple[Store, str]:
    """A path's store, and the path within it: absolute, so that workers may run anywhere."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a path must be a string or a Path, not {type(path).__name__}")
    url = os.fsdecode(path) if not hasattr(path, "storage_options") else str(path)
    if not url:
        raise ValueError("the path is empty")
    if "://" not in url:
        return LOCAL, os.path.abspath(os.path.expanduser(url)).replace(os.sep, "/")
    options = {**getattr(path, "storage_options", {}), **(options or {})}
    store = Store(url, options)
    return store, store.call(fsspec.url_to_fs, url, **options)[1]


@dataclass(frozen=True)
class File:
    store: Store = field(compare=False)
    path: str
    size: int
    version: str  # a modification time or an ETag
    inode: tuple[str, int] = ("", 0)  # only meaningful on the host that saw it

    @property
    def label(self) -> str:
        return self.store.label(self.path)

    @property
    def token(self) -> str:
        return f"{self.store.token}:{self.path}:{self.size}:{self.version}:{self.inode[1]}"

    def require_same(self, now: "File | None") -> None:
        moved = now and now.inode[0] == self.inode[0] and now.inode != self.inode
        if now is None or moved or (now.size, now.version) != (self.size, self.version):
            raise OSError(
                errno.ESTALE,
                f"{self.label}: it has changed since the graph was built; read it again",
            )

    def require_unchanged(self) -> None:
        self.require_same(self.store.stat(self.path))


LOCAL = Store()
