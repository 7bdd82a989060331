"""Ask the deltalake package which files, keys and deleted rows one version of a Delta table has.

It reads a local copy of the log. So a table may be on any store that daskops reaches, and
deltalake needs no credentials of its own.
"""

import errno
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.kernels.ndarrays import NDArray
from daskops.storage import delta_log
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.store import File, Store
from daskops.utils import printable

_VECTORS = re.compile(r"(^|/)deletion_vector_[0-9a-f-]+\.bin$")


class Snapshot(NamedTuple):
    schema: pa.Schema
    files: list[File]
    """In the order in which they were written."""
    keys: list[dict[str, pa.Scalar]]
    deleted: dict[str, NDArray]
    """The numbers of the rows that no longer count, by their file's path."""


def _copy(store: Store, root: str, names: list[str], folder: str) -> None:
    def copy(name: str) -> None:
        path = Path(folder, name)
        if path.is_relative_to(folder) and ".." not in path.parts:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(store.read_bytes(f"{root}/{name}"))

    overlapped(copy, names, store.requests_at_once)


def _log_files(store: Store, root: str, version: int | None) -> list[str]:
    """From the last checkpoint but one, since the last may be half written."""
    names = store.walk(f"{root}/{delta_log.FOLDER}")
    versions = {n: int(entry["version"]) for n in names if (entry := delta_log.ENTRY.fullmatch(n))}
    latest = max(versions.values(), default=0)
    if version is not None and version > latest:
        raise delta_log.Objection(f"it has no version {version}; its latest is {latest}")
    versions = {n: v for n, v in versions.items() if version is None or v <= version}
    checkpoints = sorted({v for name, v in versions.items() if ".checkpoint." in name})
    start = checkpoints[-2] if len(checkpoints) > 1 else 0
    wanted = [n for n in names if versions.get(n, -1) >= start or n.startswith("_sidecars/")]
    return [f"{delta_log.FOLDER}/{name}" for name in wanted]


def _deleted_rows(store: Store, root: str, table: Any, folder: str) -> dict[str, NDArray]:
    _copy(store, root, list(filter(_VECTORS.search, store.walk(root))), folder)
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for url, is_kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"]):
            name = unquote(url).partition(f"{os.path.basename(folder)}/")[2]
            deleted[name] = np.flatnonzero(~is_kept.values.to_numpy(zero_copy_only=False))
    return deleted


def _file(store: Store, root: str, name: str) -> File:
    if "://" in name or name.startswith(("/", "file:")) or ".." in name.split("/"):
        raise delta_log.Objection("it has files outside its folder, as a shallow clone does")
    if (file := store.file_at(f"{root}/{name}")) is None:
        problem = f"{store.label(root)}: its file {name!r} is missing; has it been vacuumed?"
        raise FileNotFoundError(errno.ENOENT, problem)
    return file


def _snapshot(store: Store, root: str, table: Any, folder: str) -> Snapshot:
    features = table.protocol().reader_features or ()
    delta_log.require_readable(features, table.metadata().configuration)
    schema = pa.schema(table.schema().to_arrow())
    if not len(adds := pa.table(table.get_add_actions(flatten=False))):
        return Snapshot(schema, [], [], {})
    adds = adds.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    names = [unquote(path) for path in adds["path"].to_pylist()]
    files = overlapped(lambda name: _file(store, root, name), names, store.requests_at_once)
    values = {
        key: pc.struct_field(adds["partition"], [key]).cast(schema.field(key).type)
        for key in table.metadata().partition_columns
    }
    keys = [{key: column[i] for key, column in values.items()} for i in range(len(names))]
    deleted = _deleted_rows(store, root, table, folder) if "deletionVectors" in features else {}
    if unknown := deleted.keys() - set(names):
        raise delta_log.Objection(f"a deletion vector is for {min(unknown)!r}, which it lacks")
    by_path = {file.path: deleted[name] for name, file in zip(names, files) if name in deleted}
    return Snapshot(schema, files, keys, by_path)


def snapshot_of(store: Store, root: str, version: int | None) -> Snapshot:
    label = f"{store.label(root)} is a table in the Delta Lake format"
    try:
        import deltalake
    except ImportError:
        raise ImportError(f"{label}; to read it, install daskops[delta]") from None
    with tempfile.TemporaryDirectory() as folder:
        try:
            _copy(store, root, _log_files(store, root, version), folder)
            return _snapshot(store, root, deltalake.DeltaTable(folder, version), folder)
        except (delta_log.Objection, deltalake.exceptions.DeltaError) as error:
            reason = printable(str(error).replace(folder, store.label(root)))
            raise ValueError(f"{label}, and cannot be read: {reason}") from None
