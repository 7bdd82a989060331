"""Make an output appear whole or not at all, and keep an earlier one until then.

Tasks write their parts where no reader looks, under a name that belongs to this run alone. When all
have finished, one step makes them the output: a rename on a disk, or the writing of the manifest on
an object store. Only then is the earlier output deleted. A process that dies before that step
leaves the earlier output as it was, and the next write removes its files. A write that extends an
output commits in the same way, with a manifest that lists the earlier parts too. docs/formats.md
has the details.
"""

import errno
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeAlias

import pyarrow as pa

from daskops.storage import manifest
from daskops.storage.committed_parts import output_with_partition
from daskops.storage.manifest import Manifest
from daskops.storage.store import File, Store
from daskops.utils import to_the_end

LEFTOVER = re.compile(r"_daskops-[0-9a-f]{12}/.*|(.*/)?\.[0-9a-f]{32}\.tmp")
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db)")

# Given the manifest in force and that of a write's own files, the one that extends the output.
Merge: TypeAlias = Callable[[Manifest, Manifest], Manifest]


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

    @abstractmethod
    def write_receipt(self, name: str, data: bytes) -> None:
        """Note that some parts are finished, for a later run of the same job."""


class Output(ABC):
    """One write to one path. Fill `staging` and call `commit`, both inside `writing`."""

    staging: Staging
    merge: Merge | None = None
    """Set before it begins, if it extends an output that is there and does not replace it."""
    job: str | None = None
    """Set before it begins, if it may be resumed: a name like a run's, which all its runs share."""
    began_at: Manifest | None = None
    """The manifest that was in force when it began."""

    def __init__(self, store: Store, path: str, format: str, overwrite: bool) -> None:
        self.store, self.path, self.format, self.overwrite = store, path, format, overwrite
        self.label = store.label(path)
        self.run = uuid.uuid4().hex[:12]

    @abstractmethod
    def begin(self) -> None:
        """Refuse what cannot work, before any work is done."""

    @abstractmethod
    def _publish(self, record: Manifest) -> None: ...

    @abstractmethod
    def _top_files(self) -> dict[str, File]:
        """The manifests and hints at the top of the path, and perhaps more. No part is listed."""

    @abstractmethod
    def receipts(self) -> list[bytes]:
        """Those that the job's earlier runs wrote."""

    @abstractmethod
    def finished_parts(self) -> Mapping[str, File]:
        """The files that those runs may have left."""

    def _staged(self, files: Mapping[str, int]) -> Mapping[str, File]:
        return self.store.walk(self.staging.path)

    @abstractmethod
    def _clean_up(self) -> None:
        """Remove what this run has made and not published. It may be called more than once."""

    def part_name(self, index: int, count: int, suffix: str) -> str:
        """Where the parts of several runs may share a folder, it has the run's id."""
        run = f"-daskops-{self.run}" if self.merge or self.store.is_remote else ""
        return f"part-{index:0{max(len(str(count - 1)), 5)}d}{run}{suffix}"

    def in_force(self) -> Manifest | None:
        """The manifest at the path. If it can be helped, the parts are not listed."""

        def look() -> Manifest | None:
            top = self._top_files()
            record = manifest.read_manifest(top | manifest.hinted(self.store, self.path, top))
            # A first commit leaves no hint, so a rival's manifest at the top could hide it.
            return record if record and record.sequence else self._earlier()[0]

        return manifest.between_commits(look)

    def check(self) -> Manifest | None:
        """The manifest at the path. Raises unless this write may go there. Nothing is created."""
        return self.in_force() if self.merge else manifest.between_commits(self._earlier)[0]

    def is_committed(self, files: Mapping[str, int], record: Manifest | None) -> bool:
        """Whether an earlier try has made these files part of the output, and was then cut off."""
        return record is not None and any(manifest.run_of(n) and n in record.files for n in files)

    def _overtaken(self) -> FileExistsError:
        return self._refuse("exists: another writer has committed to it since this one began")

    def _extended(self, earlier: Manifest, record: Manifest) -> Manifest:
        """Raises if that would drop rows that were committed after this write began."""
        assert self.merge is not None
        merged = self.merge(earlier, record)
        seen = self.began_at.files.keys() if self.began_at else set[str]()
        if earlier.files.keys() - merged.files.keys() - seen:
            raise self._overtaken()
        return replace(merged, sequence=earlier.sequence + 1)

    def _require_not_overtaken(self) -> None:  # noqa: B027
        """Raise if another writer has committed meanwhile, and may have deleted our files."""

    def require_size(self, name: str, size: int) -> None:  # noqa: B027
        """Refuse a file that is too large for the store."""

    def clean_up(self) -> None:
        def quietly() -> None:
            with suppress(OSError, ValueError):
                self._clean_up()

        to_the_end(quietly)

    @contextmanager
    def writing(self) -> Iterator[Staging]:
        try:
            self.begin()
            yield self.staging
        finally:
            self.clean_up()

    def commit(
        self,
        files: Mapping[str, int],
        details: dict[str, Any],
        schema: pa.Schema | None = None,
        home: str = "",
    ) -> None:
        """Publish the staged files, which must have these sizes. The manifest goes in `home`."""
        staged = self._staged(files)
        if manifest.first_fault(files, staged):
            if self.is_committed(files, self.in_force()):
                return
            self._require_not_overtaken()
        manifest.require_whole(files, staged, self.label)
        self._publish(Manifest(self.format, dict(files), details, home=home, schema=schema))

    def _refuse(self, reason: str) -> FileExistsError:
        return FileExistsError(errno.EEXIST, f"{self.label} {reason}")

    def _require_no_partition(self) -> None:
        root = None
        with suppress(OSError, ValueError):  # the folders above need not be ours to read
            root = output_with_partition(self.store, self.path)
        if root:
            raise self._refuse(
                f"is a partition of the output {self.store.label(root)}; write to that folder, "
                'with partition_on= and overwrite="partitions" or append=True'
            )

    def _require_no_orphans(self, files: Mapping[str, File]) -> None:
        """Parts with no manifest may be rows that were committed, unless their run never ended."""
        parts = {name: run for name in files if (run := manifest.run_of(name))}
        orphans = [name for name, run in parts.items() if f"_{run[1:]}/started" not in files]
        if not orphans:
            return
        self._require_no_partition()
        # On a store, a task that outlived a failed first write leaves such a part too.
        may_be_stray = self.store.is_remote and not any(map(manifest.HINT.fullmatch, files))
        if self.merge or not (self.overwrite or may_be_stray):
            raise self._refuse(
                f"holds {orphans[0]!r}, of an output that has lost its manifest; to save its "
                "rows, read the parts one at a time and write them elsewhere"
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
        ours = {manifest.ZARR_GROUP, *record.files, *record.replaces} if record else set()
        if record:  # a write that was cut off may have left an earlier manifest
            ours |= {name for name in files if "/" not in name and manifest.is_manifest(name)}
            ours |= manifest.manifests_in(files).keys()
        for name in files.keys() - ours:
            is_ours = LEFTOVER.fullmatch(name) or manifest.HINT.fullmatch(name)
            if not (is_ours or _LITTER.fullmatch(name) or manifest.run_of(name)):
                self._require_no_partition()
                action = (
                    "nothing can be added to it"
                    if self.merge
                    else "overwriting will not replace it"
                )
                raise self._refuse(
                    f"exists and holds {name!r}, which is no part of an output at this path, so "
                    f"{action}; choose another path"
                )
        if record is None:
            self._require_no_orphans(files)
        # If the job's receipts are still there, it may be this job's own output.
        if record and not (self.job and self.receipts()):
            self._require_leave_to_change()
        return record, files

    def _require_leave_to_change(self) -> None:
        if not (self.overwrite or self.merge):
            advice = ", or append=True to add to it" if self.format in ("parquet", "ipc") else ""
            raise self._refuse(f"exists; pass overwrite=True to replace it{advice}")
