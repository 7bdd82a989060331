"""The record that makes a folder one of our outputs. See docs/formats.md.

It is stored in the folder's own format, as other tools refuse or warn about a stray JSON file.
"""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.columns.arrow.viewless_writer import parquet_writer
from daskops.storage.store import File
from daskops.utils import printable

VERSION = 3
NAMES = {"parquet": "_daskops.parquet", "ipc": "_daskops.arrow", "npy": "_daskops.json"}
ZARR_GROUP = "zarr.json"
ALL_NAMES = (*NAMES.values(), ZARR_GROUP)
KEY = "daskops"
# In the metadata of a partitioned output's parts, which may outlast the manifest's folder.
PARTITION_KEYS = b"daskops.partition_keys"
# A part's name holds its run's id where old and new parts share a folder.
PART = re.compile(r"part-\d{5,}(?P<run>-daskops-[0-9a-f]{12})?\.(parquet|arrow)")
_PARTITION_FOLDERS = re.compile(r"([^/=]*=[^/]*/)*")


@dataclass(frozen=True)
class Manifest:
    format: str
    files: dict[str, int]  # sizes by relative path, in order
    details: dict[str, Any]  # what the format itself cannot hold
    folder: str = ""  # where the files are, while they wait to be copied into place
    replaces: tuple[str, ...] = ()  # an earlier output's files, which may not be deleted yet
    sequence: int = 0  # one more than that of the manifest that it replaces
    home: str = ""  # the partition's folder that holds it, since Polars allows no file above those

    @property
    def is_partitioned(self) -> bool:
        return "partition_on" in self.details

    def as_json(self) -> dict[str, Any]:
        """In the earliest version that can say it, so that earlier releases read what they can."""
        if self.is_partitioned:
            return {"version": 3, **vars(self)}
        return {"version": 1} | {key: value for key, value in vars(self).items() if key != "home"}

    def encode(self, schema: pa.Schema | None = None) -> bytes:
        text = json.dumps(self.as_json(), indent=1)
        if schema is None:
            return text.encode()
        sink = pa.BufferOutputStream()
        schema = schema.with_metadata({**(schema.metadata or {}), KEY: text})
        (parquet_writer if self.format == "parquet" else pa.ipc.new_file)(sink, schema).close()
        return sink.getvalue().to_pybytes()


def _decode(name: str, data: bytes) -> Manifest | None:
    try:
        if name.endswith(".json"):
            fields = json.loads(data)
            fields = fields.get("attributes", {}).get(KEY) if name == ZARR_GROUP else fields
        else:
            source = pa.BufferReader(data)
            schema = (
                pq.read_schema(source)
                if name == NAMES["parquet"]
                else pa.ipc.open_file(source).schema
            )
            fields = json.loads(schema.metadata[KEY.encode()])
        if fields is None:
            return None
        if fields.pop("version") > VERSION:
            raise ValueError("it was written by a later release of daskops; upgrade to read it")
        fields.setdefault("home", "")
        manifest = Manifest(**{key: fields[key] for key in Manifest.__dataclass_fields__})
        if manifest.format not in (*NAMES, "zarr"):
            raise LookupError(manifest.format)
        paths = [*manifest.files.keys(), *manifest.replaces, manifest.folder]
        if any(path.startswith("/") or ".." in path.split("/") for path in paths):
            raise ValueError("it names a file outside its folder")
        return manifest
    except (LookupError, TypeError, AttributeError):
        raise ValueError("it is not a manifest that daskops wrote") from None


def _read(name: str, file: File) -> Manifest | None:
    data = file.store.read_bytes(file.path)
    try:
        return _decode(name, data)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{file.label}: {printable(str(error))}") from None


def _beneath_partitions(path: str) -> str:
    return _PARTITION_FOLDERS.sub("", path, count=1)


def manifests_in(files: Mapping[str, File]) -> dict[str, Manifest]:
    """A folder's own manifests, by relative path. One write that replaces another can leave two."""
    paths = [name for name in NAMES.values() if name in files] or list(files.keys() & {ZARR_GROUP})
    nested = (path for path in files if "/_daskops." in path and "=" in path)
    paths += [path for path in nested if _beneath_partitions(path) in NAMES.values()]
    manifests = {path: _read(posixpath.basename(path), files[path]) for path in paths}
    return {
        path: manifest
        for path, manifest in manifests.items()
        if manifest and manifest.home == posixpath.dirname(path)
    }


def read_manifest(files: Mapping[str, File]) -> Manifest | None:
    """The manifest in force among a folder's files."""
    return max(manifests_in(files).values(), key=lambda manifest: manifest.sequence, default=None)


def run_of(path: str) -> str | None:
    """The run's id in the name of a part that was written to an object store."""
    part = PART.fullmatch(_beneath_partitions(path))
    return part["run"] if part else None


def first_fault(sizes: Mapping[str, int], files: Mapping[str, File]) -> str | None:
    for name, size in sizes.items():
        if name not in files:
            return f"{name!r} is missing"
        if files[name].size != size:
            return f"{name!r} has {files[name].size} bytes, not {size}"
    return None


def require_whole(sizes: Mapping[str, int], files: Mapping[str, File], label: str) -> None:
    if fault := first_fault(sizes, files):
        raise ValueError(f"{label}: the output is not whole: {fault}")
