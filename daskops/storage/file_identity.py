"""Look into one Parquet or Arrow IPC file, where its path alone does not say what it is."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.storage.spliced_file import Spliced
from daskops.storage.store import File


@contextmanager
def as_file_object(file: File) -> Iterator[Spliced]:
    with closing(file.store.open(file)) as handle:
        yield Spliced(handle, [(0, file.size)])


def schema_metadata(file: File) -> dict[bytes, bytes]:
    """Empty if the file is damaged, which its reader will report."""
    with as_file_object(file) as source, suppress(pa.ArrowException, ValueError, OSError):
        if file.path.endswith(".parquet"):
            return pq.read_metadata(source).metadata or {}
        return pa.ipc.open_file(source).schema.metadata or {}
    return {}


def created_by(file: File) -> str:
    """The program that wrote a Parquet file; empty for any other file."""
    with as_file_object(file) as source, suppress(pa.ArrowException, ValueError):
        return pq.read_metadata(source).created_by or ""
    return ""
