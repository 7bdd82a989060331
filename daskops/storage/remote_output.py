"""Commit on an object store. It has no rename, so the manifest, written last, says what counts.

There is no lock either. Each manifest has the next number in its name, and is made with a put that
fails if the name is taken. So of two writers that build on one manifest, one commits. The other
tries again on top of that if it only adds parts, and otherwise gives up.
"""

import errno
import io
import posixpath
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

from fsspec.implementations.arrow import ArrowFSWrapper

from daskops.storage import cleanup_barrier, manifest, uploads
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.manifest import Manifest
from daskops.storage.output import Output, Staging
from daskops.storage.remote import Remote
from daskops.storage.store import File

# What s3fs makes of a server that does not know If-None-Match.
_NO_CONDITIONAL_PUTS = errno.ENOSYS, errno.EINVAL
# S3 allows 10,000 parts, and s3fs copies 50 MiB in each.
_LARGEST_OBJECT = 10_000 * 50 * 2**20
# How long a store's copy may take, where it goes on after the call has returned.
_COPY_SECONDS = 30
_SLOWEST_COPY_BYTES_A_SECOND = 10**7
_MOST_COMMITS_TRIED = 50
# A run's id, in the name of one of its parts or of its own folder.
_RUN = re.compile(r"daskops-([0-9a-f]{12})(/|\.(parquet|arrow)$)")


def _run_in(path: str) -> str | None:
    match = _RUN.search(path)
    return match and match[1]


@dataclass(frozen=True)
class _RemoteStaging(Staging):
    store: Remote
    run: str
    job: str | None = None
    is_committed: bool = False
    """Whether this run's tasks have run before, and their parts are now the output's."""

    def write_receipt(self, name: str, data: bytes) -> None:
        with self.create(f"_daskops-{self.job}/{name}") as sink:
            sink.write(data)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """It is held in memory until it is complete, so a task that fails uploads nothing."""
        sink = io.BytesIO()
        yield sink
        if not self.is_committed:
            with self.uploading():
                uploads.put(self.store, f"{self.path}/{name}", sink.getvalue())

    @contextmanager
    def uploading(self) -> Iterator[None]:
        with cleanup_barrier.writing(self.run), self.store.explaining(self.label):
            yield

    def write_piece(self, name: str, number: int, offset: int, data: memoryview | bytes) -> None:
        with self.create(f"pieces/{name}.{number}") as sink:
            sink.write(data)

    def join_pieces(self, name: str, count: int) -> None:
        pieces = [f"{self.path}/pieces/{name}.{number}" for number in range(count)]
        with self.uploading():
            uploads.join(self.store, pieces, f"{self.path}/{name}")

    def remove(self, name: str) -> None:
        path = f"{self.path}/{name}"
        try:
            self.store.call(self.store.fs.rm_file, path)
        except FileNotFoundError:
            pass
        except OSError:  # FTP has one error for a missing file and for a forbidden one
            if self.store.call(self.store.fs.exists, path):
                raise


class RemoteOutput(Output):
    store: Remote
    staging: _RemoteStaging

    def __init__(self, store: Remote, path: str, format: str, overwrite: bool) -> None:
        super().__init__(store, path.rstrip("/"), format, overwrite)
        self._private = f"_daskops-{self.run}"
        self._in_place = _RemoteStaging(store, self.path, self.label, self.run)
        # Parts have names of their own. Arrays do not, so they wait in a subfolder.
        self._subfolder = "" if format in ("parquet", "ipc") else self._private
        self.staging = replace(self._in_place, path=f"{self.path}/{self._subfolder}".rstrip("/"))
        self._has_unpublished_files = self._makes_folder = False
        self._runs_before: set[str | None] = set()
        """Those that had begun before this one, and not finished."""

    def _files_starting(self, prefix: str) -> dict[str, File]:
        try:
            return self.store.files_starting(self.path, prefix)
        except FileNotFoundError:
            return {}

    def _top_files(self) -> dict[str, File]:
        return self._files_starting("_daskops")

    def receipts(self) -> list[bytes]:
        paths = [file.path for file in self._files_starting(f"_daskops-{self.job}/").values()]
        return overlapped(self.store.read_bytes, paths, self.store.requests_at_once)

    def finished_parts(self) -> Mapping[str, File]:
        """Less those that another writer has said that it will delete."""
        files = self._files_starting("")
        doomed = set(record.replaces) if (record := manifest.read_manifest(files)) else set()
        return {name: file for name, file in files.items() if name not in doomed}

    def _staged(self, files: Mapping[str, int]) -> Mapping[str, File]:
        if self.merge is None:
            return super()._staged(files)
        paths = [f"{self.path}/{name}" for name in files]
        staged = overlapped(self.store.file_at, paths, self.store.requests_at_once)
        return {name: file for name, file in zip(files, staged) if file is not None}

    def require_size(self, name: str, size: int) -> None:
        if uploads.has_buckets(self.store) and size > _LARGEST_OBJECT:
            raise ValueError(
                f"{self.label}: {name} would have {size:,} bytes, and an object store copies at "
                f"most {_LARGEST_OBJECT:,}; write Parquet, Arrow IPC or Zarr instead"
            )

    def _put(self, name: str, data: bytes) -> None:
        with self.store.explaining(self.path):
            uploads.put(self.store, f"{self.path}/{name}", data)

    def _look(self) -> None:
        self.began_at = self.check()
        if self.merge:
            self._runs_before = set(map(_run_in, self._top_files())) - {None, self.run, self.job}

    def begin(self) -> None:
        try:
            self._look()
            is_checked = True
        except PermissionError:  # rights to a prefix do not show that nothing is there yet
            is_checked = False
        if not uploads.has_buckets(self.store):
            self._makes_folder = not self.store.call(self.store.fs.exists, self.path)
        # A missing bucket, or no right to write, shows now and not after the work.
        self._has_unpublished_files = True
        self._put(f"{self._private}/started", b"")
        if not is_checked:
            self._look()
        is_committed = self.began_at is not None and self.run in "".join(self.began_at.files)
        self.staging = replace(self.staging, job=self.job, is_committed=is_committed)

    def _delete(self, names: Iterable[str]) -> None:
        overlapped(self._in_place.remove, names, self.store.requests_at_once)

    def _copy_into_place(self, record: Manifest) -> None:
        def copy(name: str) -> None:
            with self.store.explaining(self.path):
                uploads.copy(self.store, f"{self.staging.path}/{name}", f"{self.path}/{name}")

        overlapped(copy, record.files, self.store.requests_at_once)
        allowed = _COPY_SECONDS + sum(record.files.values()) / _SLOWEST_COPY_BYTES_A_SECOND
        start = time.monotonic()
        while problem := manifest.first_fault(record.files, self.store.walk(self.path)):
            waited = time.monotonic() - start
            if waited > allowed:
                raise OSError(
                    errno.ETIMEDOUT,
                    f"{self.label}: the store's copy has not finished ({problem}); daskops "
                    f"reads the new output from {self._subfolder}/, but other tools cannot yet",
                )
            time.sleep(min(0.05 + waited / 4, 5))

    def _require_not_overtaken(self) -> None:
        now = manifest.between_commits(self._earlier)[0]
        if self._base_of(now) != self._base_of(self.began_at):
            raise self._overtaken()

    @staticmethod
    def _base_of(record: Manifest | None) -> object:
        """What tells one commit from another. A manifest is rewritten and moved as it settles."""
        return record and (record.sequence, record.format, record.files)

    def _create(self, name: str, data: bytes) -> bool:
        """Whether the name was free."""
        path = f"{self.path}/{name}"
        try:
            with self.store.explaining(self.path):
                uploads.put_if_absent(self.store, path, data)
        except OSError as error:
            # A request that was sent twice meets its own first attempt.
            try:
                return self.store.read_bytes(path) == data
            except FileNotFoundError:
                if error.errno == errno.EEXIST:  # it has been taken, and moved on since
                    return False
                if error.errno not in _NO_CONDITIONAL_PUTS:
                    raise error from None
                self._put(name, data)
        return True

    def _is_sole_successor(self, name: str, record: Manifest, earlier: Manifest | None) -> bool:
        """Whether a manifest that was just created is the only one that ever had its number.

        A name is free again once its manifest is replaced or moved. But the one before it is always
        deleted first. So if that is still there, the name was never taken.
        """
        base = earlier and earlier.file
        now = base and self.store.file_at(base.path)
        if base and now and base.is_same(now) and earlier and earlier.format == self.format:
            rivals = [other for other in self._top_files() if manifest.NAME.fullmatch(other)]
            return all(n == name or manifest.number_of(n) < record.sequence for n in rivals)
        # Formats name and place their manifests differently, so the store cannot keep those apart.
        others = manifest.between_commits(lambda: manifest.manifests_in(self.store.walk(self.path)))
        others.pop(manifest.ZARR_GROUP, None)
        return all(n == name or other.sequence < record.sequence for n, other in others.items())

    def _stale(self, record: Manifest, earlier: Manifest | None) -> set[str]:
        """What this commit makes obsolete. The runs whose files are among it can commit no more."""
        if self.merge is None:
            now, present = manifest.between_commits(self._earlier)
            if self._base_of(now) != self._base_of(earlier):
                raise self._overtaken()
            ours = {*record.files} if not self._subfolder else set()
            return {
                name for name in present if _run_in(name) not in (self.run, self.job or "")
            } - ours
        top = self._top_files()
        stale = {
            name for name in top if manifest.HINT.fullmatch(name) or manifest.is_manifest(name)
        }
        stale = {name for name in stale if manifest.number_of(name) < record.sequence}
        hinted = manifest.hinted(self.store, self.path, top)
        stale |= {name for name in hinted if manifest.number_of(name) < record.sequence}
        if self._runs_before:  # they may have been killed, and other tools would read their parts
            stale |= {n for n in self.store.walk(self.path) if _run_in(n) in self._runs_before}
        if earlier is not None and earlier.file is not None:
            stale |= {*earlier.files, *earlier.replaces, earlier.file.path[len(self.path) + 1 :]}
        return stale - record.files.keys()

    def _commit(self, record: Manifest) -> Manifest | None:
        """The manifest that has been put in force at the top, or None if none was needed."""
        earlier = self.began_at
        for _ in range(_MOST_COMMITS_TRIED):
            if self.is_committed(record.files, earlier):
                return None
            if earlier is not None and self.merge:
                new = self._extended(earlier, record)
                if new.files == earlier.files:
                    return None
            else:
                new = replace(record, sequence=earlier.sequence + 1 if earlier else 0)
            if earlier is not None:
                self._require_leave_to_change()
            name = new.name(is_numbered=True)
            new = replace(new, replaces=tuple(sorted(self._stale(new, earlier) - {name})))
            self._has_unpublished_files = False  # a manifest may land even if its request fails
            # Every writer commits at the top, where it meets any other.
            is_created = self._create(name, replace(new, folder=self._subfolder, home="").encode())
            if is_created and self._is_sole_successor(name, new, earlier):
                return new
            earlier = self._after_losing(name if is_created else None, record)
        raise self._overtaken()

    def _after_losing(self, created: str | None, record: Manifest) -> Manifest | None:
        """The manifest to try again on. One of ours that does not count is taken back."""

        def others() -> Manifest | None:
            files = self.store.walk(self.path)
            return manifest.read_manifest({name: files[name] for name in files if name != created})

        now = manifest.between_commits(others)
        if self.is_committed(record.files, now):  # another writer has already built on it
            return now
        if created:
            self._in_place.remove(created)
        self._has_unpublished_files = True
        is_cancelled = now is None or f"{self._private}/started" in now.replaces
        if now is None or self.merge is None or is_cancelled:
            raise self._overtaken()
        if record.files.keys() & now.replaces or manifest.first_fault(
            record.files, self._staged(record.files)
        ):
            raise self._overtaken()
        return now

    def _publish(self, record: Manifest) -> None:
        if (new := self._commit(record)) is not None:
            self._settle(new)
        elif self.job and (standing := self.in_force()):  # an earlier run was killed as it ended
            self._delete(n for n in record.files if self.run in n and n not in standing.files)
            if not standing.home and (standing.replaces or standing.is_partitioned):
                self._settle(replace(standing, home=posixpath.dirname(max(standing.files))))
        self._has_unpublished_files = False
        own = [*self._files_starting(f"{self._private}/")]
        # The receipts go last: while they are there, a later run can tell that the job is done.
        self._delete(own)
        self._remove_private_folder()
        if self.job:
            self._delete(self._files_starting(f"_daskops-{self.job}/"))

    def _settle(self, new: Manifest) -> None:
        """Delete what a commit has replaced, and leave its manifest as it is to stay."""
        name = new.name(is_numbered=True)
        for old in sorted(filter(manifest.is_manifest, new.replaces), key=manifest.number_of):
            self._in_place.remove(old)
        # Deleted first, so that an earlier file of the same size cannot pass for a finished copy.
        others = [old for old in new.replaces if not manifest.is_manifest(old)]
        self._delete(others)
        settled = replace(new, replaces=())
        if self._subfolder:
            self._copy_into_place(settled)
        if new.home:
            place = posixpath.join(new.home, name)
            self._put(place, settled.encode())
            if (self.merge or new.sequence) and (hint := manifest.hint_for(place)):
                self._put(hint, b"")
            self._in_place.remove(name)
        elif self._subfolder or new.replaces:
            self._put(name, settled.encode())

    def _remove_private_folder(self) -> None:
        # pyarrow marks the folders in a bucket with objects of their own.
        if not uploads.has_buckets(self.store) or isinstance(self.store.fs, ArrowFSWrapper):
            with suppress(OSError):
                self.store.call(self.store.fs.rm, f"{self.path}/{self._private}", recursive=True)

    def _clean_up(self) -> None:
        if self._has_unpublished_files:
            cleanup_barrier.close(self.run)
            if self.job and self.receipts():  # a later run will want the parts
                return
            files = self.store.walk(self.path)
            # A copy of this object may have committed, in another process.
            listed = record.files if (record := manifest.read_manifest(files)) else {}
            if not (record and record.folder == self._private):
                self._delete(name for name in files if self.run in name and name not in listed)
            self._remove_private_folder()
            if self._makes_folder and not self.store.children(self.path):
                self.store.call(self.store.fs.rmdir, self.path)
