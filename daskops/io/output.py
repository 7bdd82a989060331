"""Make an output appear whole or not at all, and keep an earlier one until then.

On a disk, tasks write to a hidden sibling folder that is then renamed. An object store has no
rename, so there the manifest, written last, says which files count.
"""

import contextlib
import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa

from daskops.io import manifest
from daskops.io.manifest import Manifest
from daskops.io.store import File, Store, locate
from daskops.io.swap import replace_folder

_OUR_LEFTOVER = re.compile(r"_daskops-[0-9a-f]{12}/.*|(.*/)?\.[0-9a-f]{32}\.tmp")
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db)")


@dataclass(frozen=True)
class Folder:
    """Where tasks write."""

    store: Store
    path: str
    label: str  # the output as the user knows it

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            with self.store.explaining(self.label):
                yield
        except FileNotFoundError as error:
            advice = "; every worker must see the output's folder" * self.store.is_local
            raise FileNotFoundError(error.errno, f"{error.strerror}{advice}") from None

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file that appears whole, so that a task may run twice, even at the same time."""
        path = f"{self.path}/{name}"
        with self.explaining():
            if self.store.is_local:
                # One level at a time, so that a folder that was cleaned up stays gone.
                for parent in reversed(PurePosixPath(name).parents[:-1]):
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(f"{self.path}/{parent}")
                temporary = f"{self.path}/.{uuid.uuid4().hex}.tmp"
                with pa.OSFile(temporary, "wb") as sink:
                    yield sink
                os.replace(temporary, path)
            else:
                self.store.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
                # Deferred, or a failure would close the file and publish its first part.
                sink = self.store.fs.open(path, "wb", autocommit=False)
                try:
                    with sink:
                        yield sink
                    sink.commit()
                except BaseException:
                    with contextlib.suppress(Exception):
                        sink.discard()
                    raise


class Output:
    """Use as a context manager, and call `commit` inside it."""

    def __init__(
        self, path: Any, format: str, overwrite: bool, options: Mapping[str, Any] | None
    ) -> None:
        self.store, path = locate(path, options)
        self.path = os.path.realpath(path) if self.store.is_local else path.rstrip("/")
        self.format, self.overwrite, self.label = format, overwrite, self.store.label(self.path)
        self._run = uuid.uuid4().hex[:12]
        self._made_parents: list[str] = []
        self._committed = False
        parent, name = os.path.split(self.path)
        self._staging_prefix = f".{name}.daskops-"
        if self.store.is_local:
            staging = f"{parent}/{self._staging_prefix}{self._run}"
        else:  # parts have names of their own; arrays do not, so they wait in a subfolder
            staging = (
                self.path if format in ("parquet", "ipc") else f"{self.path}/_daskops-{self._run}"
            )
        self.folder = Folder(self.store, staging, self.label)

    def part_name(self, index: int, count: int, suffix: str) -> str:
        run = "" if self.store.is_local else f"-daskops-{self._run}"
        return f"part-{index:0{max(len(str(count - 1)), 5)}d}{run}{suffix}"

    def _refuse(self, reason: str) -> FileExistsError:
        return FileExistsError(errno.EEXIST, f"{self.label} {reason}")

    def _earlier(self) -> tuple[Manifest | None, dict[str, File]]:
        """What is at the path now. Raises unless it may be replaced."""
        try:
            if self.store.stat(self.path) is not None:
                raise self._refuse(
                    "is a file, and the output is a folder; remove it or choose another path"
                )
            files = self.store.walk(self.path)
        except FileNotFoundError:
            return None, {}
        record = manifest.read_manifest(self.store, self.path)
        ours = (
            {*manifest.NAMES.values(), manifest.ZARR_GROUP, *record.files, *record.replaces}
            if record
            else set()
        )
        for name in files.keys() - ours:
            part = manifest.PART.fullmatch(name)
            if not (
                _OUR_LEFTOVER.fullmatch(name) or _LITTER.fullmatch(name) or (part and part["run"])
            ):
                raise self._refuse(
                    f"exists and holds {name!r}, which is no part of an output of daskops, so "
                    "overwrite=True will not replace it; choose another path"
                )
        if record and not self.overwrite:
            raise self._refuse("exists; pass overwrite=True to replace it")
        return record, files

    def __enter__(self) -> "Output":
        if self.store.is_local and manifest.standing(self.store, self.path) != self.path:
            self.store.call(os.rename, manifest.aside(self.path), self.path)
        self._earlier()
        if self.store.is_local:
            if os.path.ismount(self.path):
                raise self._refuse(
                    "is a mount point, which cannot be replaced in one step; write to a "
                    "folder inside it"
                )
            if os.path.exists(self.path) and os.path.samefile(self.path, "."):
                raise self._refuse("is the working directory; write to a folder inside it")
            parent = os.path.dirname(self.path)
            while not os.path.exists(parent):
                self._made_parents.append(parent)
                parent = os.path.dirname(parent)
            with self.store.explaining(self.path):
                os.makedirs(self.folder.path)
        return self

    def __exit__(self, *_: object) -> None:
        if self._committed:
            return
        with contextlib.suppress(OSError, ValueError):
            if self.store.is_local:
                # Renamed first, so that tasks which are still running cannot add to it.
                os.rename(self.folder.path, self.folder.path + "x")
                shutil.rmtree(self.folder.path + "x", ignore_errors=True)
                for parent in self._made_parents:
                    os.rmdir(parent)
            else:
                self._delete([name for name in self.store.walk(self.path) if self._run in name])

    def _delete(self, names: list[str]) -> None:
        with self.store.explaining(self.path):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    self.store.fs.rm_file(f"{self.path}/{name}")

    def written(self) -> dict[str, int]:
        """The sizes of the files that this run's tasks have made."""
        files = self.store.walk(self.folder.path)
        return {
            name: file.size for name, file in files.items() if not _OUR_LEFTOVER.fullmatch(name)
        }

    def commit(
        self, files: Mapping[str, int], details: dict[str, Any], schema: pa.Schema | None = None
    ) -> None:
        record = Manifest(self.format, dict(files), details)
        manifest.require_whole(record, self.written(), self.label)
        earlier, present = self._earlier()
        if self.store.is_local:
            self._commit_by_rename(record, schema)
        else:
            self._commit_by_manifest(
                replace(record, sequence=earlier.sequence + 1 if earlier else 0), schema, present
            )

    def _commit_by_rename(self, record: Manifest, schema: pa.Schema | None) -> None:
        if self.format == "zarr":  # the group's attributes hold it: Zarr warns of any other file
            name, files = manifest.ZARR_GROUP, dict(record.files)
            del files[name]
            group = json.loads(
                self.store.call(self.store.fs.cat_file, f"{self.folder.path}/{name}")
            )
            group["attributes"] = {manifest.KEY: replace(record, files=files).as_json()}
            data = json.dumps(group, indent=1).encode()
        else:
            name, data = manifest.NAMES[self.format], record.encode(schema)
        with self.folder.create(name) as sink:
            sink.write(data)
        parent, staging = os.path.dirname(self.path), self.folder.path
        with self.store.explaining(self.path):
            for name in os.listdir(staging):
                if _OUR_LEFTOVER.fullmatch(name):  # of a task that was killed
                    with contextlib.suppress(FileNotFoundError):
                        os.remove(f"{staging}/{name}")
            replace_folder(staging, self.path, manifest.aside(self.path))
        self._committed = True
        for name in os.listdir(parent):  # the earlier output, and what killed runs left
            if re.fullmatch(re.escape(self._staging_prefix) + r"([0-9a-f]{12}x?|earlier)", name):
                shutil.rmtree(f"{parent}/{name}", ignore_errors=True)

    def _commit_by_manifest(
        self, record: Manifest, schema: pa.Schema | None, present: dict[str, File]
    ) -> None:
        def publish(current: Manifest) -> None:
            with self.store.explaining(self.path):
                self.store.fs.pipe_file(f"{self.path}/{own_name}", current.encode(schema))

        own_name = manifest.NAMES.get(self.format, manifest.NAMES["npy"])
        staged = self.folder.path.removeprefix(self.path).lstrip("/")
        stale = [
            name
            for name in present
            if self._run not in name and name != own_name and name not in record.files
        ]
        self._committed = (
            True  # a manifest may land even if its request fails, so delete nothing now
        )
        publish(replace(record, folder=staged, replaces=tuple(stale)))
        if staged:
            with self.store.explaining(self.path):
                for name in record.files:
                    self.store.fs.makedirs(f"{self.path}/{name}".rpartition("/")[0], exist_ok=True)
                    self.store.fs.cp_file(f"{self.folder.path}/{name}", f"{self.path}/{name}")
        self._delete(stale)
        if staged or stale:
            publish(record)
        self._delete([name for name in present if staged and name.startswith(staged + "/")])
