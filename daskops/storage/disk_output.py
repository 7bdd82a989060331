"""Commit on a disk: tasks write to a hidden sibling folder, which is then renamed.

Other tools do not read the manifest, so every change to an output is one rename. One that extends
an output renames the least that holds all its changes: its only file, a partition's folder, or the
whole output. Such a folder is first filled with links to the earlier parts.
"""

import errno
import json
import os
import posixpath
import re
import shutil
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa

from daskops.storage import manifest
from daskops.storage.disk import DISK, aside, sibling
from daskops.storage.durability import sync_file, sync_folder, sync_tree
from daskops.storage.folder_swaps import exchange, link_tree, replace_folder
from daskops.storage.locks import locked
from daskops.storage.manifest import Manifest
from daskops.storage.output import LEFTOVER, Output, Staging, temporary_name
from daskops.storage.store import File

_RECEIPTS = "_receipts"


def _holds_only_folders(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.listdir(folder)) and not DISK.walk(folder)


def _folders_of(files: Iterable[str]) -> list[str]:
    """At every depth."""
    folders = {file.rpartition("/")[0] for file in files} - {""}
    return [*_folders_of(folders), *sorted(folders)] if folders else []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


@dataclass(frozen=True)
class _DiskStaging(Staging):
    is_replacing: bool = False
    """Whether tasks must sync what they write, since earlier rows or work will depend on it."""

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

    def write_receipt(self, name: str, data: bytes) -> None:
        with self.create(f"{_RECEIPTS}/{name}") as sink:
            sink.write(data)


class DiskOutput(Output):
    staging: _DiskStaging

    def __init__(self, path: str, format: str, overwrite: bool) -> None:
        super().__init__(DISK, os.path.realpath(path), format, overwrite)
        self.staging = _DiskStaging(DISK, sibling(self.path, self.run), self.label)
        self._parent = os.path.dirname(self.path)
        self._made_parents: list[str] = []
        self._trash = [sibling(self.path, f"{self.run}x")]
        self._held_locks = ExitStack()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no share in the locks, and a list of its own of what it must remove."""
        own = {"_made_parents": [*self._made_parents], "_trash": [*self._trash]}
        return vars(self) | own | {"_held_locks": ExitStack()}

    @property
    def _staging_path(self) -> str:
        """All the runs of a job that may be resumed share one."""
        return sibling(self.path, self.job or self.run)

    def _top_files(self) -> dict[str, File]:
        folder = self.store.standing(self.path)
        names = self.store.call(os.listdir, folder) if os.path.isdir(folder) else []
        files = {n: self.store.stat(f"{folder}/{n}") for n in names if n.startswith("_daskops")}
        return {name: file for name, file in files.items() if file is not None}

    def finished_parts(self) -> Mapping[str, File]:
        return self.store.walk(self._staging_path) if os.path.isdir(self._staging_path) else {}

    def receipts(self) -> list[bytes]:
        folder = f"{self._staging_path}/{_RECEIPTS}"
        paths = self.store.children(folder).values() if os.path.isdir(folder) else ()
        return list(map(self.store.read_bytes, paths))

    def is_committed(self, files: Mapping[str, int], record: Manifest | None) -> bool:
        if super().is_committed(files, record):
            return True
        if self.job is None or record is None or record.files != files:
            return False
        with suppress(OSError):  # a job's parts are linked into its output
            return all(
                os.path.samefile(f"{self.path}/{n}", f"{self._staging_path}/{n}") for n in files
            )
        return False

    def begin(self) -> None:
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
            is_replacing = self._look_at_earlier() or self.job is not None
            self.staging = _DiskStaging(DISK, self._staging_path, self.label, is_replacing)
            with self.store.explaining(self.path):
                os.makedirs(self.staging.path, exist_ok=True)
            # The lock tells other writers that this folder is not a dead run's.
            self._held_locks.enter_context(locked(self.staging.path, is_shared=True))

    def _look_at_earlier(self) -> bool:
        """Whether an output is there. Raises unless this write may go in its place."""
        self.began_at = self.check()
        return self.began_at is not None

    def _sync_staged(self, staging: _DiskStaging) -> None:
        """The tasks have synced their files, unless the earlier output came after they began."""
        sync_tree(staging.path, with_files=not staging.is_replacing)

    def _write_manifest(self, record: Manifest, staging: _DiskStaging) -> None:
        if self.format == "zarr":  # the group's attributes hold it: Zarr warns of any other file
            name = manifest.ZARR_GROUP
            files = {
                file_name: size for file_name, size in record.files.items() if file_name != name
            }
            group = json.loads(self.store.read_bytes(f"{self.staging.path}/{name}"))
            group["attributes"] = {manifest.KEY: replace(record, files=files).as_json()}
            data = json.dumps(group, indent=1).encode()
        else:
            name = posixpath.join(record.home, record.name())
            data = record.encode()
        with staging.create(name) as sink:
            sink.write(data)

    def _with_only(self, record: Manifest) -> _DiskStaging:
        """A folder of this run's own, with the files of its manifest."""
        if self.job is None:
            for name in self.store.children(self.staging.path):
                if LEFTOVER.fullmatch(name):  # of a task that was killed
                    self.staging.remove(name)
            return self.staging
        # The job's folder stays whole until the commit is done, in case the process dies.
        own = replace(self.staging, path=sibling(self.path, self.run))
        with self._linking():
            link_tree(self.staging.path, own.path, record.files.__contains__)
        manifest.require_whole(record.files, self.store.walk(own.path), self.label)
        return own

    @contextmanager
    def _linking(self) -> Iterator[None]:
        with self.store.explaining(self.path):
            try:
                yield
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV):
                    raise
                reason = f"this write needs hard links to its files: {error.strerror}"
                raise OSError(error.errno, reason) from None

    @contextmanager
    def _committing(self) -> Iterator[None]:
        """Keep other writers out. Where there are no locks, one that extends makes a folder."""
        with locked(self._parent) as is_locked, ExitStack() as stack:
            if self.merge and not is_locked:
                claim = sibling(self.path, "lock")
                try:
                    os.mkdir(claim)
                except FileExistsError:
                    reason = f"is being committed to; if no other writer is running, remove {claim}"
                    raise self._refuse(reason) from None
                stack.callback(os.rmdir, claim)
            yield

    def _staged(self, files: Mapping[str, int]) -> Mapping[str, File]:
        self._require_folders_apart(files)
        return super()._staged(files)

    def _require_folders_apart(self, files: Collection[str], earlier: Iterable[str] = ()) -> None:
        """A Mac's disk merges names that differ only in case, or in how accents are coded."""
        spellings: dict[str, list[str]] = defaultdict(list)
        for folder in _folders_of(files):
            spellings[_folded(folder)].append(folder)
        folders = _folders_of([*files, *earlier]) if spellings else ()
        for own, other in ((a, b) for b in folders for a in spellings[_folded(b)] if a != b):
            with suppress(FileNotFoundError):
                if os.path.samefile(f"{self.staging.path}/{own}", f"{self.staging.path}/{other}"):
                    raise ValueError(
                        f"{self.label}: this disk takes the partitions {own!r} and {other!r} for "
                        "one folder; spell those keys alike, or write to another kind of disk"
                    )

    def _publish(self, record: Manifest) -> None:
        with self._committing():
            earlier = self.in_force() if self.merge or self.job else None
            if self.is_committed(record.files, earlier):
                pass
            elif earlier is not None and self.merge:
                self._extend(earlier, record)
            else:
                self._replace_output(record)
            self._held_locks.close()
            self._made_parents = []
            self._discard_dead_runs()
            if self.job:  # a failed run may still be holding its lock
                self._trash.append(sibling(self.path, f"{uuid.uuid4().hex[:12]}x"))
                with suppress(FileNotFoundError):
                    os.rename(self._staging_path, self._trash[-1])

    def _replace_output(self, record: Manifest) -> None:
        earlier, present = self._earlier()
        if earlier is not None and (self.began_at is None or earlier.file != self.began_at.file):
            raise self._overtaken()
        if earlier is not None:
            self._require_leave_to_change()
        staging = self._with_only(record)
        self._write_manifest(record, staging)
        with self.store.explaining(self.path):
            if present:
                self._sync_staged(staging)
                replace_folder(staging.path, self.path, aside(self.path))
                sync_folder(self._parent)  # or the deletions might outlast the exchange
            elif _holds_only_folders(self.path):
                replace_folder(staging.path, self.path, aside(self.path))
            else:  # this fails if another writer has come first
                os.rename(staging.path, self.path)

    def _extend(self, earlier: Manifest, record: Manifest) -> None:
        merged = self._extended(earlier, record)
        if merged.files == earlier.files:
            return
        assert earlier.file is not None
        self._require_folders_apart(record.files, earlier.files)
        staging = self._with_only(record)
        dropped = earlier.files.keys() - merged.files.keys()
        changed = posixpath.commonpath([posixpath.dirname(n) for n in [*record.files, *dropped]])
        if len(record.files) == 1 and not dropped and os.path.isdir(f"{self.path}/{changed}"):
            self._hint_at([earlier.file.path])
            (name,) = record.files
            self._add_file(staging, name, replace(merged, home=earlier.home), earlier.file)
            return
        self._write_manifest(merged, staging)
        new = f"{self.path}/{posixpath.join(merged.home, merged.name())}"
        # Both are hinted at until it is certain which is in force.
        self._hint_at([earlier.file.path, new])

        def stays(path: str) -> bool:
            return path not in dropped and not manifest.is_manifest(path)

        if not (changed and self._exchange_folder(staging, changed, stays)):
            with self._linking():
                link_tree(self.path, staging.path, stays)
                self._sync_staged(staging)
                replace_folder(staging.path, self.path, aside(self.path))
                sync_folder(self._parent)
        for file in [earlier.file, *manifest.hinted(DISK, self.path, self._top_files()).values()]:
            if file.path != new:
                with suppress(FileNotFoundError):
                    os.remove(file.path)
        self._hint_at([new])

    def _hint_at(self, manifests: list[str]) -> None:
        """Have hints for these manifests, and any that are left over. If one is too long, none."""
        paths = [posixpath.relpath(path, self.path) for path in manifests]
        if not any("/" in path for path in paths):
            return
        present = set(filter(manifest.HINT.fullmatch, self._top_files()))
        paths += manifest.hinted(self.store, self.path, present)
        hints = [manifest.hint_for(path) for path in paths if "/" in path]
        wanted = set() if None in hints else set(filter(None, hints))
        with self.store.explaining(self.path):
            for name in dict.fromkeys(filter(None, hints)) if wanted - present else ():
                Path(self.path, name).touch()
            for name in present - wanted:
                os.remove(f"{self.path}/{name}")
            if wanted != present:
                sync_folder(self.path)

    def _add_file(self, staging: _DiskStaging, name: str, merged: Manifest, file: File) -> None:
        """The manifest lists the part as pending, so the part's own rename commits it."""

        def replace_manifest(record: Manifest) -> None:
            self._write_manifest(record, staging)
            os.replace(f"{staging.path}/{posixpath.join(record.home, record.name())}", file.path)
            sync_folder(os.path.dirname(file.path))

        with self.store.explaining(self.path):
            sync_file(f"{staging.path}/{name}")
            replace_manifest(replace(merged, pending=name))
            os.rename(f"{staging.path}/{name}", f"{self.path}/{name}")
            sync_folder(os.path.dirname(f"{self.path}/{name}"))
            replace_manifest(merged)

    def _exchange_folder(
        self, staging: _DiskStaging, folder: str, stays: Callable[[str], bool]
    ) -> bool:
        """Put one staged folder in its place. False if the system cannot do that in one step."""
        while not os.path.isdir(f"{self.path}/{posixpath.dirname(folder)}"):
            folder = posixpath.dirname(folder)
        new, place = f"{staging.path}/{folder}", f"{self.path}/{folder}"
        with self._linking():
            if is_there := os.path.isdir(place):
                link_tree(place, new, stays, f"{folder}/")
            self._sync_staged(staging)
            if not is_there:
                os.rename(new, place)
            elif not exchange(new, place):
                return False
            sync_folder(os.path.dirname(place))
        return True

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
            os.rename(sibling(self.path, self.run), self._trash[0])
        for folder in self._trash:
            shutil.rmtree(folder, ignore_errors=True)
        if self.job and not self.receipts():  # nothing is worth keeping
            shutil.rmtree(self._staging_path, ignore_errors=True)
        for parent in self._made_parents:
            with suppress(FileNotFoundError):
                os.rmdir(parent)
