"""Make an output appear whole or not at all, and keep an earlier one until then.

Tasks write their parts where no reader looks, under a name that belongs to this run alone. When all
have finished, one step makes them the output: a rename on a disk, or the writing of the manifest on
an object store. Only then is the earlier output deleted. A process that dies before that step
leaves the earlier output as it was, and the next write removes its files. docs/formats.md has the
details.
"""

import errno
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from daskops.storage import manifest
from daskops.storage.committed_parts import output_with_partition
from daskops.storage.manifest import Manifest
from daskops.storage.store import File, Store
from daskops.utils import to_the_end

LEFTOVER = re.compile(r"_daskops-[0-9a-f]{12}/.*|(.*/)?\.[0-9a-f]{32}\.tmp")
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db)")


def temporary_name() -> str:
    return f".{uuid.uuid4().hex}.tmp"


@dataclass(frozen=True)
class Staging(ABC):
    """Where tasks write. It travels with them, and any of them may run twice, even at once."""

    store: Store
    path: str
    label: str
    """The output as the user knows it."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A new file, which appears whole or not at all."""

    @abstractmethod
    def write_piece(self, name: str, number: int, offset: int, data: memoryview | bytes) -> None:
        """Write one of the pieces of a file that many tasks share."""

    def sync(self, name: str) -> None:  # noqa: B027
        """End a task's pieces of a file. Only its own machine can send them on to the disk."""

    @abstractmethod
    def join_pieces(self, name: str, count: int) -> None:
        """Make the file of its pieces."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""


class Output(ABC):
    """One write to one path. Fill `staging` and call `commit`, both inside `writing`."""

    staging: Staging

    def __init__(self, store: Store, path: str, format: str, overwrite: bool) -> None:
        self.store, self.path, self.format, self.overwrite = store, path, format, overwrite
        self.label = store.label(path)
        self.run = uuid.uuid4().hex[:12]

    @abstractmethod
    def _begin(self) -> None:
        """Refuse what cannot work, before any work is done."""

    @abstractmethod
    def _publish(self, record: Manifest, schema: pa.Schema | None) -> None: ...

    @abstractmethod
    def _clean_up(self) -> None:
        """Remove what this run has made and not published. It may be called more than once."""

    def part_name(self, index: int, count: int, suffix: str) -> str:
        return f"part-{index:0{max(len(str(count - 1)), 5)}d}{suffix}"

    def _require_not_overtaken(self) -> None:  # noqa: B027
        """Raise if another writer has committed meanwhile, and may have deleted our files."""

    def require_size(self, name: str, size: int) -> None:  # noqa: B027
        """Refuse a file that is too large for the store."""

    @contextmanager
    def writing(self) -> Iterator[Staging]:
        def clean_up() -> None:
            with suppress(OSError, ValueError):
                self._clean_up()

        try:
            self._begin()
            yield self.staging
        finally:
            to_the_end(clean_up)

    def commit(
        self,
        files: Mapping[str, int],
        details: dict[str, Any],
        schema: pa.Schema | None = None,
        home: str = "",
    ) -> None:
        """Publish the staged files, which must have these sizes. The manifest goes in `home`."""
        record = Manifest(self.format, dict(files), details, home=home)
        staged = self.store.walk(self.staging.path)
        if manifest.first_fault(files, staged):
            self._require_not_overtaken()
        manifest.require_whole(files, staged, self.label)
        self._publish(record, schema)

    def _refuse(self, reason: str) -> FileExistsError:
        return FileExistsError(errno.EEXIST, f"{self.label} {reason}")

    def _refuse_to_delete(self, name: str) -> FileExistsError:
        with suppress(OSError, ValueError):  # the folders above need not be ours to read
            if root := output_with_partition(self.store, self.path):
                return self._refuse(
                    f"is a partition of the output {self.store.label(root)}, which can only be "
                    "replaced whole; write to that folder, with partition_on= and overwrite=True"
                )
        return self._refuse(
            f"exists and holds {name!r}, which is no part of an output at this path, so "
            "overwriting will not replace it; choose another path"
        )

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
        record = manifest.read_manifest(files)
        ours = {*manifest.ALL_NAMES, *record.files, *record.replaces} if record else set()
        if record and record.is_partitioned:
            ours |= manifest.manifests_in(files).keys()
        for name in files.keys() - ours:
            if not (LEFTOVER.fullmatch(name) or _LITTER.fullmatch(name) or manifest.run_of(name)):
                raise self._refuse_to_delete(name)
        if record and not self.overwrite:
            raise self._refuse("exists; pass overwrite=True to replace it")
        return record, files
