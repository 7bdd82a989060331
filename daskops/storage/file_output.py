"""Make one .npy file appear whole or not at all, and keep an earlier one until then.

Tasks write its pieces to a hidden folder beside it, as they would for a folder's file.
"""

import os
import shutil
import uuid
from abc import abstractmethod
from contextlib import closing
from dataclasses import replace
from typing import ClassVar

from daskops.storage import uploads
from daskops.storage.disk import sibling
from daskops.storage.disk_output import DiskOutput
from daskops.storage.durability import sync_folder
from daskops.storage.output import Output
from daskops.storage.remote import Remote
from daskops.storage.remote_output import RemoteOutput
from daskops.storage.store import File

# The name under which pieces are written. Their numbers must rise with their offsets.
PIECES = "array"
_MAGIC = b"\x93NUMPY"


def _is_npy(file: File) -> bool:
    if file.size < len(_MAGIC):
        return False
    with closing(file.store.open(file)) as handle:
        return handle.read(0, len(_MAGIC)).tobytes() == _MAGIC


class FileOutput(Output):
    """Write pieces to `staging` and call `commit_file`, both inside `writing`."""

    takes_runs: ClassVar[bool]
    """Whether many small pieces cost about as little as one large one."""
    _earlier_file: File | None = None
    """What was at the path when the write began."""

    @abstractmethod
    def commit_file(self, size: int) -> None:
        """Publish the pieces, which must add up to this size."""

    def _require_replaceable(self, path: str) -> File | None:
        """The file that is there now. Raises unless it may be replaced."""
        try:
            file = self.store.stat(path)
        except FileNotFoundError:
            return None
        if file is None:
            raise self._refuse(
                "is a folder, and the output is a file; remove it or choose another path"
            )
        if not _is_npy(file):
            raise self._refuse(
                "exists and is not an .npy file, so overwriting will not replace it; choose "
                "another path"
            )
        if not self.overwrite:
            raise self._refuse("exists; pass overwrite=True to replace it")
        return file

    def _is_replacing(self, path: str) -> bool:
        """Raises if the file that is there now is not the one that was there at the start."""
        now = self._require_replaceable(path)
        if now and not (self._earlier_file and self._earlier_file.is_same(now)):
            raise self._overtaken()
        return now is not None

    def _require_size(self, written: int, size: int) -> None:
        if written != size:
            raise ValueError(
                f"{self.label}: the output is not whole: it has {written:,} bytes, not {size:,}"
            )


class DiskFileOutput(FileOutput, DiskOutput):
    takes_runs = True

    def check(self) -> None:
        self._earlier_file = self._require_replaceable(self.path)

    def _look_at_earlier(self) -> bool:
        self.check()
        return self._earlier_file is not None

    def _replace(self, staged: str) -> None:
        with self.store.explaining(self.path):
            self._sync_staged(self.staging)
            shutil.copymode(self.path, staged)
            os.replace(staged, self.path)
            sync_folder(self._parent)

    def _add(self, staged: str) -> None:
        """A link, unlike a rename, fails if another writer has come first."""
        try:
            os.link(staged, self.path)
        except OSError:  # or the file system has no links
            self._is_replacing(self.path)
            self.store.call(os.replace, staged, self.path)

    def commit_file(self, size: int) -> None:
        staged = f"{self.staging.path}/{PIECES}"
        self._require_size(self.store.call(os.path.getsize, staged), size)
        with self._committing():
            if self._is_replacing(self.path):
                self._replace(staged)
            else:
                self._add(staged)
        self._made_parents = []
        self._discard_dead_runs()


class RemoteFileOutput(FileOutput, RemoteOutput):
    """The hidden folder is an output that is never committed, and so is always cleaned up."""

    takes_runs = False

    def __init__(self, store: Remote, path: str, format: str, overwrite: bool) -> None:
        super().__init__(store, sibling(path, uuid.uuid4().hex[:12]), format, overwrite)
        self._file_path = path
        self.label = store.label(path)
        self.staging = replace(self.staging, label=self.label)

    def check(self) -> None:
        self._earlier_file = self._require_replaceable(self._file_path)

    def commit_file(self, size: int) -> None:
        numbered = {
            int(name.rpartition(".")[2]): file
            for name, file in self.store.walk(self.staging.path).items()
            if name.rpartition("/")[2].startswith(f"{PIECES}.")
        }
        pieces = [numbered[number] for number in sorted(numbered)]
        self._require_size(sum(piece.size for piece in pieces), size)
        self._is_replacing(self._file_path)
        with self.store.explaining(self._file_path):
            uploads.assemble(self.store, pieces, self._file_path, f"{self.staging.path}/whole")
