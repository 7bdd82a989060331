"""Commit on an object store. It has no rename, so the manifest, written last, says what counts."""

import errno
import io
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper

from daskops.storage import cleanup_barrier, manifest, uploads
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.manifest import Manifest
from daskops.storage.output import Output, Staging
from daskops.storage.remote import Remote

# What s3fs makes of a server that does not know If-None-Match.
_NO_CONDITIONAL_PUTS = errno.ENOSYS, errno.EINVAL
# S3 allows 10,000 parts, and s3fs copies 50 MiB in each.
_LARGEST_OBJECT = 10_000 * 50 * 2**20
# How long a store's copy may take, where it goes on after the call has returned.
_COPY_SECONDS = 30
_SLOWEST_COPY_BYTES_A_SECOND = 10**7


@dataclass(frozen=True)
class _RemoteStaging(Staging):
    store: Remote
    run: str

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """It is held in memory until it is complete, so a task that fails uploads nothing."""
        sink = io.BytesIO()
        yield sink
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

    def __init__(self, store: Remote, path: str, format: str, overwrite: bool) -> None:
        super().__init__(store, path.rstrip("/"), format, overwrite)
        self._private = f"_daskops-{self.run}"
        self._in_place = _RemoteStaging(store, self.path, self.label, self.run)
        # Parts have names of their own. Arrays do not, so they wait in a subfolder.
        self._subfolder = "" if format in ("parquet", "ipc") else self._private
        self.staging = replace(self._in_place, path=f"{self.path}/{self._subfolder}".rstrip("/"))
        self._has_unpublished_files = self._makes_folder = False
        self._replaced: Manifest | None = None

    def part_name(self, index: int, count: int, suffix: str) -> str:
        return super().part_name(index, count, f"-daskops-{self.run}{suffix}")

    def require_size(self, name: str, size: int) -> None:
        if uploads.has_buckets(self.store) and size > _LARGEST_OBJECT:
            raise ValueError(
                f"{self.label}: {name} would have {size:,} bytes, and an object store copies at "
                f"most {_LARGEST_OBJECT:,}; write Parquet, Arrow IPC or Zarr instead"
            )

    def _put(self, name: str, data: bytes) -> None:
        with self.store.explaining(self.path):
            uploads.put(self.store, f"{self.path}/{name}", data)

    def _begin(self) -> None:
        try:
            self._replaced = self._earlier()[0]
            is_checked = True
        except PermissionError:  # rights to a prefix do not show that nothing is there yet
            is_checked = False
        if not uploads.has_buckets(self.store):
            self._makes_folder = not self.store.call(self.store.fs.exists, self.path)
        # A missing bucket, or no right to write, shows now and not after the work.
        self._has_unpublished_files = True
        self._put(f"{self._private}/started", b"")
        if not is_checked:
            self._replaced = self._earlier()[0]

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

    def _overtaken(self) -> FileExistsError:
        return self._refuse("exists: another writer has committed to it at the same time")

    def _require_not_overtaken(self) -> None:
        if self._earlier()[0] != self._replaced:
            raise self._overtaken()

    def _commit_first(self, name: str, data: bytes) -> None:
        """Of several writers that found no output, let one go on."""
        path = f"{self.path}/{name}"
        try:
            with self.store.explaining(self.path):
                uploads.put_if_absent(self.store, path, data)
        except OSError as error:
            # A request that was sent twice meets its own first attempt.
            try:
                is_ours = self.store.read_bytes(path) == data
            except FileNotFoundError:
                if error.errno not in _NO_CONDITIONAL_PUTS:
                    raise error from None
                self._put(name, data)
                is_ours = True
            if not is_ours:
                self._has_unpublished_files = True
                raise self._overtaken() from None
        # Formats name and place their manifests differently, so the store cannot keep those apart.
        if manifest.manifests_in(self.store.walk(self.path)).keys() - {name, manifest.ZARR_GROUP}:
            self._in_place.remove(name)
            self._has_unpublished_files = True
            raise self._overtaken()

    def _publish(self, record: Manifest, schema: pa.Schema | None) -> None:
        earlier, present = self._earlier()
        if earlier is not None and self._replaced is None:
            raise self._overtaken()
        record = replace(record, sequence=earlier.sequence + 1 if earlier else 0)
        name = manifest.NAMES.get(self.format, manifest.NAMES["npy"])
        stale = tuple(
            file_name for file_name in present if self.run not in file_name and file_name != name
        )
        self._has_unpublished_files = False  # a manifest may land even if its request fails
        commit = self._put if earlier else self._commit_first
        # Every writer commits at the top, where it meets any other.
        first = replace(record, folder=self._subfolder, replaces=stale, home="")
        commit(name, first.encode(schema))
        # Deleted first, so that an earlier file of the same size cannot pass for a finished copy.
        self._delete(stale)
        if self._subfolder:
            self._copy_into_place(record)
        self._require_alone(record)
        if record.home:
            self._put(f"{record.home}/{name}", record.encode(schema))
            self._in_place.remove(name)
        elif self._subfolder or stale:
            self._put(name, record.encode(schema))
        self._delete(
            file_name for file_name in present if file_name.startswith(f"{self._private}/")
        )
        self._remove_private_folder()

    def _require_alone(self, record: Manifest) -> None:
        """Another writer's commit deletes this one's files, which the store cannot prevent."""
        present = self.store.walk(self.path)
        prefix = f"{self._subfolder}/" if self._subfolder else ""
        standing = manifest.read_manifest(present)
        is_ours = standing and (standing.files, standing.folder) == (record.files, self._subfolder)
        if not is_ours or any(prefix + file_name not in present for file_name in record.files):
            raise OSError(
                errno.EBUSY, f"{self.label}: another writer has committed to it at the same time"
            )

    def _remove_private_folder(self) -> None:
        # pyarrow marks the folders in a bucket with objects of their own.
        if not uploads.has_buckets(self.store) or isinstance(self.store.fs, ArrowFSWrapper):
            with suppress(OSError):
                self.store.call(self.store.fs.rm, f"{self.path}/{self._private}", recursive=True)

    def _clean_up(self) -> None:
        if self._has_unpublished_files:
            cleanup_barrier.close(self.run)
            self._delete(name for name in self.store.walk(self.path) if self.run in name)
            self._remove_private_folder()
            if self._makes_folder and not self.store.children(self.path):
                self.store.call(self.store.fs.rmdir, self.path)
