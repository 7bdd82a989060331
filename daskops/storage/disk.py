"""Files that the operating system opens by path."""

import errno
import hashlib
import io
import os
import re
import socket
import stat
from pathlib import Path

import numpy as np

from daskops.kernels.memory import Workspace, allocate
from daskops.kernels.ndarrays import NDArray
from daskops.storage.store import (
    GLOB_CHARACTER,
    File,
    FolderTest,
    Matches,
    OpenFile,
    Store,
    is_hidden,
)

_HOST = socket.gethostname()
# A file's name has at most 255 bytes, and a staging folder adds a dot and a run's id to this.
_LONGEST_STEM = 232
_EARLIER = re.compile(r"\.(.+)\.daskops-earlier")


def sibling(folder: str, suffix: str) -> str:
    """A hidden path beside an output."""
    parent, name = os.path.split(folder)
    if len(os.fsencode(name)) > _LONGEST_STEM:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return os.path.join(parent, f".{name}.daskops-{suffix}")


def aside(folder: str) -> str:
    """Where an earlier output waits, on a disk that cannot swap two folders in one step."""
    return sibling(folder, "earlier")


class Disk(Store):
    token = "local"

    def absolute(self, path: str) -> str:
        """The same path for a worker in any directory."""
        if not os.path.lexists(path.partition("/")[0] or "/"):
            path = os.path.expanduser(path)
        steps = Path(path).absolute().as_posix().split("/")
        # ".." leaves the folder that a link points to, so it cannot be cancelled as text.
        while ".." in steps:
            after = steps.index("..") + 1
            start = "/".join(steps[:after])
            if GLOB_CHARACTER.search(start) and not os.path.isdir(start):
                break
            self.call(os.stat, start)
            steps = [*os.path.realpath(start).rstrip("/").split("/"), *steps[after:]]
        if path.endswith(("/", "/.")) and os.path.isfile("/".join(steps)):
            self.call(os.stat, "/".join([*steps, "."]))  # raises, as a file is not a folder
        return "/".join(steps) or "/"

    def describe(self, path: str, status: os.stat_result) -> File:
        version = (("mtime", str(status.st_mtime_ns)),)
        return File(
            store=self,
            path=path,
            size=status.st_size,
            version=version,
            inode=(_HOST, status.st_ino),
        )

    def without_links(self, path: str) -> str:
        return os.path.realpath(path)

    def standing(self, path: str) -> str:
        """The path, or the earlier output if its replacement was cut off between two renames."""
        return aside(path) if not os.path.lexists(path) and os.path.isdir(aside(path)) else path

    def stat(self, path: str) -> File | None:
        status = self.call(os.stat, path)
        return None if stat.S_ISDIR(status.st_mode) else self.describe(path, status)

    def children(self, folder: str) -> dict[str, str]:
        paths = {name: f"{folder.rstrip('/')}/{name}" for name in self.call(os.listdir, folder)}
        for name in list(paths):
            if earlier := _EARLIER.fullmatch(name):
                paths.setdefault(earlier[1], paths[name])
        return paths

    def walk(self, folder: str, enter: FolderTest = lambda name: True) -> dict[str, File]:
        files = {}
        for name, path in self.children(folder).items():
            try:
                file = self.stat(path)
            except FileNotFoundError:
                if enter(name):
                    raise
                continue  # a hidden link to nothing, such as an editor's lock
            if file is not None:
                files[name] = file
            elif enter(name):
                files |= {f"{name}/{below}": file for below, file in self.walk(path, enter).items()}
        return files

    def glob(self, pattern: str) -> Matches:
        steps = pattern.split("/")
        fixed = 1
        while fixed < len(steps) - 1 and os.path.isdir(self.standing("/".join(steps[: fixed + 1]))):
            fixed += 1
        paths = self._matches(self.standing("/".join(steps[:fixed]) or "/"), steps[fixed:])
        return {
            path: self.stat(path)
            for path in paths
            if os.path.exists(path) or not is_hidden(os.path.basename(path))
        }

    def read_bytes(self, path: str) -> bytes:
        with self.explaining(path):
            return Path(path).read_bytes()

    def open(self, file: File) -> OpenFile:
        return _DiskHandle(file)


class _DiskHandle(OpenFile):
    _source: io.FileIO | None = None

    def _require_open_file_unchanged(self, source: io.FileIO) -> None:
        self.file.require_same(DISK.describe(self.file.path, os.fstat(source.fileno())))

    def _fetch(self, start: int, stop: int, known: NDArray) -> NDArray:
        data = allocate(stop - start, np.uint8)
        data[: len(known)] = known
        return self._fill(data, start, len(known))

    def read_briefly(self, offset: int, size: int, scratch: Workspace) -> NDArray:
        self._require_inside(offset, size)
        return self._fill(scratch.take(size), offset, 0)

    def read_into(self, offset: int, out: NDArray) -> None:
        self._require_inside(offset, len(out))
        self._fill(out.view(), offset, 0)

    def _fill(self, data: NDArray, start: int, done: int) -> NDArray:
        if self._source is None:
            self._source = DISK.call(io.FileIO, self.file.path)
            self._require_open_file_unchanged(self._source)
        while done < len(data):
            target = data.data[done : done + 2**30]  # macOS refuses to read 2 GiB at once
            count = os.preadv(self._source.fileno(), [target], start + done)
            if not count:
                raise OSError(errno.EIO, f"{self.file.label}: it was cut short while being read")
            done += count
        data.setflags(write=False)
        return data

    def close(self) -> None:
        if self._source is not None:
            with self._source:
                self._require_open_file_unchanged(self._source)


DISK = Disk()
