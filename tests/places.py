"""One way to fill and read a folder, whatever file system it is on."""

import io
import itertools
import os
from dataclasses import dataclass, field

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests.helpers import write_ipc

FORMATS = ["parquet", "ipc", "npy", "zarr"]
WRITABLE = ["disk", "memory", "arrowdisk", "s3"]
SUFFIXES = {"parquet": ".parquet", "ipc": ".arrow"}

_seconds = itertools.count(10**9, 10)


def on(*kinds):
    """Run a test with `place` on each of these, such as "s3" or "simplecache::http"."""
    return pytest.mark.parametrize("place", kinds, indirect=True)


def as_lists(rows):
    return [None if row is None else row.tolist() for row in rows.to_list()]


def encoded(table, format):
    sink, table = io.BytesIO(), pa.table(table)
    if format == "parquet":
        pq.write_table(table, sink, compression="none")
    else:
        write_ipc(table, sink)
    return sink.getvalue()


@dataclass
class Place:
    url: str
    fs: fsspec.AbstractFileSystem
    """Reaches the same files, at `path`, without daskops."""
    path: str
    options: dict = field(default_factory=dict)

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def put(self, name, data):
        self.fs.pipe_file(f"{self.path}/{name}", data)
        self._mark_as_newer(name)

    def save(self, stem, format="parquet", **columns):
        self.put(stem + SUFFIXES[format], encoded(columns, format))

    def remove(self, name):
        self.fs.rm_file(f"{self.path}/{name}")

    def names(self, folder=""):
        root = self.fs._strip_protocol(f"{self.path}/{folder}").rstrip("/")
        return sorted(path[len(root) + 1 :] for path in self.fs.find(root))

    def write(self, format, rows, name="out", **options):
        if "http://" not in self.url:
            return getattr(do, f"to_{format}")(rows, self / name, **self.options, **options)
        written = getattr(do, f"to_{format}")(rows, f"{self.path}/{name}", **options)
        for own in self.names(name):
            self._mark_as_newer(f"{name}/{own}")
        return written

    def read(self, format, name="out", *arguments, **options):
        path = [self / own for own in name] if isinstance(name, list) else self / name
        return getattr(do, f"read_{format}")(path, *arguments, **self.options, **options)

    def _mark_as_newer(self, name):
        """HTTP tells times in whole seconds."""
        if os.path.isabs(self.path):
            os.utime(f"{self.path}/{name}", (next(_seconds),) * 2)
