"""The record that makes a folder one of our outputs. See docs/formats.md.

It is stored in the folder's own format, as other tools refuse or warn about a stray JSON file.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.columns.arrow.viewless_writer import parquet_writer
from daskops.storage.store import File, Store
from daskops.utils import printable

Result = TypeVar("Result")

VERSION = 4
NAMES = {"parquet": "_daskops.parquet", "ipc": "_daskops.arrow", "npy": "_daskops.json"}
ZARR_GROUP = "zarr.json"
# On an object store, each manifest after the first has its number in its name.
NAME = re.compile(r"_daskops(-(?P<number>\d{10}))?\.(parquet|arrow|json)")
# An empty file at the top, whose name tells where in the partitions a manifest is.
HINT = re.compile(r"_daskops-at-(?P<path>[^/]*)\.hint")
_LONGEST_NAME = 255
_MOST_LOOKS = 8
KEY = "daskops"
# In the metadata of a partitioned output's parts, which may outlast the manifest's folder.
PARTITION_KEYS = b"daskops.partition_keys"
# A part's name holds its run's id where old and new parts share a folder.
PART = re.compile(r"part-\d{5,}(?P<run>-daskops-[0-9a-f]{12})?\.(parquet|arrow)")
_PARTITION_FOLDERS = re.compile(r"([^/=]*=[^/]*/)*")


class NotWhole(ValueError):
    """An output's files are not those that its manifest lists."""


@dataclass(frozen=True)
class Manifest:
    format: str
    files: dict[str, int]  # sizes by relative path, in order
    details: dict[str, Any]  # what the format itself cannot hold
    folder: str = ""  # where the files are, while they wait to be copied into place
    replaces: tuple[str, ...] = ()  # an earlier output's files, which may not be deleted yet
    sequence: int = 0  # one more than that of the manifest that it replaces
    home: str = ""  # the partition's folder that holds it, since Polars allows no file above those
    pending: str = ""  # one of the files, which counts only if it is there
    schema: pa.Schema | None = field(default=None, compare=False)  # that of the parts
    file: File | None = field(default=None, compare=False)  # where it was read from

    @property
    def is_partitioned(self) -> bool:
        return "partition_on" in self.details

    def name(self, is_numbered: bool = False) -> str:
        plain = NAMES.get(self.format, NAMES["npy"])
        is_numbered = is_numbered and self.sequence > 0
        return plain.replace(".", f"-{self.sequence:010}.") if is_numbered else plain

    def as_json(self) -> dict[str, Any]:
        """In the earliest version that can say it, so that earlier releases read what they can."""
        version = 4 if self.sequence else 3 if self.is_partitioned else 1
        keys = [key for key, since in _KEYS.items() if since <= version]
        return {"version": version} | {key: getattr(self, key) for key in keys}

    def encode(self) -> bytes:
        text = json.dumps(self.as_json())
        if self.schema is None:
            return text.encode()
        sink = pa.BufferOutputStream()
        schema = self.schema.with_metadata({**(self.schema.metadata or {}), KEY: text})
        (parquet_writer if self.format == "parquet" else pa.ipc.new_file)(sink, schema).close()
        return sink.getvalue().to_pybytes()

    def schema_as_read(self) -> pa.Schema:
        """What a reader will make of the schema. Parquet changes a few types."""
        return _schema_in(self.name(), self.encode())


# The version that brought each key.
_KEYS = dict.fromkeys(["format", "files", "details", "folder", "replaces", "sequence"], 1)
_KEYS |= {"home": 2, "pending": 4}


def _schema_in(name: str, data: bytes) -> pa.Schema:
    source = pa.BufferReader(data)
    return pq.read_schema(source) if name.endswith(".parquet") else pa.ipc.open_file(source).schema


def _decode(name: str, data: bytes) -> Manifest | None:
    try:
        schema = None
        if name.endswith(".json"):
            fields = json.loads(data)
            fields = fields.get("attributes", {}).get(KEY) if name == ZARR_GROUP else fields
        else:
            schema = _schema_in(name, data)
            metadata = schema.metadata
            fields = json.loads(metadata.pop(KEY.encode()))
            schema = schema.with_metadata(metadata)
        if fields is None:
            return None
        if fields.pop("version") > VERSION:
            raise ValueError("it was written by a later release of daskops; upgrade to read it")
        fields = {"home": "", "pending": "", **fields, "replaces": tuple(fields["replaces"])}
        manifest = Manifest(**{key: fields[key] for key in _KEYS}, schema=schema)
        if manifest.format not in (*NAMES, "zarr"):
            raise LookupError(manifest.format)
        paths = [*manifest.files.keys(), *manifest.replaces, manifest.folder, manifest.pending]
        if _leaves_folder(paths):
            raise ValueError("it names a file outside its folder")
        return manifest
    except (LookupError, TypeError, AttributeError):
        raise ValueError("it is not a manifest that daskops wrote") from None


def _leaves_folder(paths: list[str]) -> bool:
    text = "\0" + "/\0".join(paths) + "/"
    return any(sign in text for sign in ("/../", "\0../")) or any(p[:1] == "/" for p in paths)


def _read(path: str, file: File) -> Manifest | None:
    """`path` is the file's in its output."""
    data = file.store.read_bytes(file.path)
    try:
        manifest = _decode(posixpath.basename(path), data)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{file.label}: {printable(str(error))}") from None
    if manifest is None:
        return None
    files, pending = manifest.files, manifest.pending
    if pending and file.store.file_at(file.path.removesuffix(path) + pending) is None:
        files = {name: size for name, size in files.items() if name != pending}
    return replace(manifest, files=files, pending="", file=file)


def _beneath_partitions(path: str) -> str:
    return _PARTITION_FOLDERS.sub("", path, count=1)


def is_manifest(path: str) -> bool:
    return "_daskops" in path and bool(NAME.fullmatch(_beneath_partitions(path)))


def number_of(path: str) -> int:
    """That in a manifest's name, or 0."""
    name = NAME.fullmatch(posixpath.basename(path))
    return int((name and name["number"]) or 0)


def manifests_in(files: Mapping[str, File]) -> dict[str, Manifest]:
    """A folder's own manifests, by relative path. One write that replaces another can leave two."""
    paths = list(filter(is_manifest, files))
    if ZARR_GROUP in files and all("/" in path for path in paths):
        paths.append(ZARR_GROUP)
    manifests = {path: _read(path, files[path]) for path in paths}
    return {
        path: manifest
        for path, manifest in manifests.items()
        if manifest and manifest.home == posixpath.dirname(path)
    }


def read_manifest(files: Mapping[str, File]) -> Manifest | None:
    """The manifest in force among a folder's files. Of two with one number, that in its home."""
    manifests = manifests_in(files).values()
    return max(manifests, key=lambda one: (one.sequence, bool(one.home)), default=None)


def hint_for(path: str) -> str | None:
    """None if the manifest is at the top, or its path is too long for a name."""
    name = f"_daskops-at-{quote(path, safe='')}.hint"
    return name if "/" in path and len(name) <= _LONGEST_NAME else None


def hinted(store: Store, folder: str, names: Iterable[str]) -> dict[str, File]:
    """The manifests that the hints among some names lead to."""
    paths = [unquote(hint["path"]) for name in names if (hint := HINT.fullmatch(name))]
    files = {path: store.file_at(f"{folder}/{path}") for path in paths if is_manifest(path)}
    return {path: file for path, file in files.items() if file is not None}


def between_commits(look: Callable[[], Result]) -> Result:
    """A listing that a commit has overtaken seems broken. A fault is real if it comes twice."""
    faults: set[str] = set()
    while True:
        try:
            return look()
        except (NotWhole, FileNotFoundError) as error:
            if str(error) in faults or len(faults) == _MOST_LOOKS:
                raise
            faults.add(str(error))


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
        raise NotWhole(f"{label}: the output is not whole: {fault}")
