"""Commit on a disk: tasks write to a hidden sibling folder, which is then renamed."""

import ctypes
import json
import os
import posixpath
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from daskops.storage import manifest
from daskops.storage.disk import DISK, aside, sibling
from daskops.storage.durability import sync_file, sync_folder, sync_tree
from daskops.storage.locks import locked
from daskops.storage.manifest import Manifest
from daskops.storage.output import LEFTOVER, Output, Staging, temporary_name

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def _exchange(first: str, second: str) -> bool:
    if sys.platform == "win32":
        return False
    library = ctypes.CDLL(None)
    one = os.fsencode(first)
    other = os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(one, other, _EXCHANGE)


def _replace_folder(new: str, path: str, aside: str) -> None:
    """Move `new` to `path`. What was there ends up at `new` or at `aside`."""
    if not os.path.lexists(path):
        os.rename(new, path)
        return
    shutil.copymode(path, new)
    if _exchange(new, path):
        return
    shutil.rmtree(aside, ignore_errors=True)
    os.rename(path, aside)
    try:
        os.rename(new, path)
    except BaseException:
        if not os.path.lexists(path):
            os.rename(aside, path)
        raise


def _holds_only_folders(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.listdir(folder)) and not DISK.walk(folder)


@dataclass(frozen=True)
class _DiskStaging(Staging):
    is_replacing: bool = False
    """Whether an earlier output is to be deleted, so that tasks must sync what they write."""

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with self.store.explaining(self.label):
                yield
        except FileNotFoundError as error:
            raise FileNotFoundError(
                error.errno,
                f"{error.strerror}; every worker must see the output's folder, and no other "
                "writer may remove it",
            ) from None

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with self._explaining():
            # One level at a time, so that a folder that was cleaned up stays gone.
            for parent in reversed(PurePosixPath(name).parents[:-1]):
                with suppress(FileExistsError):
                    os.mkdir(f"{self.path}/{parent}")
            temporary = f"{self.path}/{temporary_name()}"
            with pa.OSFile(os.fsencode(temporary), "wb") as sink:
                yield sink
            os.replace(temporary, f"{self.path}/{name}")
        self.sync(name)

    def write_piece(self, name: str, number: int, offset: int, data: memoryview | bytes) -> None:
        def keep_contents(path: str, flags: int) -> int:
            return os.open(path, flags & ~os.O_TRUNC, 0o666)

        with self._explaining(), open(f"{self.path}/{name}", "wb", opener=keep_contents) as sink:
            sink.seek(offset)
            sink.write(data)

    def sync(self, name: str) -> None:
        if self.is_replacing:
            with self._explaining():
                sync_file(f"{self.path}/{name}")

    def join_pieces(self, name: str, count: int) -> None:
        """They were written in place."""

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            DISK.call(os.remove, f"{self.path}/{name}")
        with suppress(OSError):  # at the first folder that still holds something
            for parent in PurePosixPath(name).parents[:-1]:
                os.rmdir(f"{self.path}/{parent}")


class DiskOutput(Output):
    staging: _DiskStaging

    def __init__(self, path: str, format: str, overwrite: bool) -> None:
        super().__init__(DISK, os.path.realpath(path), format, overwrite)
        self.staging = _DiskStaging(DISK, sibling(self.path, self.run), self.label)
        self._parent = os.path.dirname(self.path)
        self._made_parents: list[str] = []
        self._trash = [sibling(self.path, f"{self.run}x")]
        self._held_locks = ExitStack()

    def _begin(self) -> None:
        if os.path.ismount(self.path):
            raise self._refuse(
                "is a mount point, which cannot be replaced in one step; write to a folder "
                "inside it"
            )
        if os.path.exists(self.path) and os.path.samefile(self.path, "."):
            raise self._refuse("is the working directory; write to a folder inside it")
        parent = self._parent
        while not os.path.exists(parent):
            self._made_parents.append(parent)
            parent = os.path.dirname(parent)
        with self.store.explaining(self.path):
            os.makedirs(self._parent, exist_ok=True)
        with locked(self._parent):
            if self.store.standing(self.path) != self.path:
                self.store.call(os.rename, aside(self.path), self.path)
            self.staging = replace(self.staging, is_replacing=self._has_earlier())
            with self.store.explaining(self.path):
                os.mkdir(self.staging.path)
            # The lock tells other writers that this folder is not a dead run's.
            self._held_locks.enter_context(locked(self.staging.path))

    def _has_earlier(self) -> bool:
        """Raises unless what is at the path may be replaced."""
        return bool(self._earlier()[1])

    def _sync_staged(self) -> None:
        """The tasks have synced their files, unless the earlier output came after they began."""
        sync_tree(self.staging.path, with_files=not self.staging.is_replacing)

    def _write_manifest(self, record: Manifest, schema: pa.Schema | None) -> None:
        if self.format == "zarr":  # the group's attributes hold it: Zarr warns of any other file
            name = manifest.ZARR_GROUP
            files = {
                file_name: size for file_name, size in record.files.items() if file_name != name
            }
            group = json.loads(self.store.read_bytes(f"{self.staging.path}/{name}"))
            group["attributes"] = {manifest.KEY: replace(record, files=files).as_json()}
            data = json.dumps(group, indent=1).encode()
        else:
            name = posixpath.join(record.home, manifest.NAMES[self.format])
            data = record.encode(schema)
        with self.staging.create(name) as sink:
            sink.write(data)

    def _publish(self, record: Manifest, schema: pa.Schema | None) -> None:
        self._write_manifest(record, schema)
        for name in self.store.children(self.staging.path):
            if LEFTOVER.fullmatch(name):  # of a task that was killed
                self.staging.remove(name)
        with locked(self._parent):
            has_earlier = self._has_earlier()
            with self.store.explaining(self.path):
                if has_earlier:
                    self._sync_staged()
                    _replace_folder(self.staging.path, self.path, aside(self.path))
                    sync_folder(self._parent)  # or the deletions might outlast the exchange
                elif _holds_only_folders(self.path):
                    _replace_folder(self.staging.path, self.path, aside(self.path))
                else:  # this fails if another writer has come first
                    os.rename(self.staging.path, self.path)
            self._held_locks.close()
            self._made_parents = []
            self._discard_dead_runs()

    def _discard_dead_runs(self) -> None:
        prefix = os.path.basename(sibling(self.path, ""))
        for name in os.listdir(self._parent):
            if re.fullmatch(re.escape(prefix) + r"([0-9a-f]{12}x?|earlier)", name):
                folder = os.path.join(self._parent, name)
                with suppress(OSError), locked(folder, wait=False):
                    # Renamed first, so that a run which is alive after all cannot publish half.
                    self._trash.append(sibling(self.path, f"{uuid.uuid4().hex[:12]}x"))
                    os.rename(folder, self._trash[-1])

    def _clean_up(self) -> None:
        self._held_locks.close()
        with suppress(FileNotFoundError):
            # Renamed first, so that tasks which are still running cannot add to it.
            os.rename(self.staging.path, self._trash[0])
        for folder in self._trash:
            shutil.rmtree(folder, ignore_errors=True)
        for parent in self._made_parents:
            with suppress(FileNotFoundError):
                os.rmdir(parent)
