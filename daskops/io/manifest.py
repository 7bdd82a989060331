"""The record that makes a folder one of our outputs. See docs/formats.md.

It is stored in the folder's own format, as other tools refuse or warn about a stray JSON file.
"""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.io.handle import naming
from daskops.io.store import Store

VERSION = 1
NAMES = {"parquet": "_daskops.parquet", "ipc": "_daskops.arrow", "npy": "_daskops.json"}
ZARR_GROUP = "zarr.json"
KEY = "daskops"
# A part's name holds its run's id where old and new parts share a folder.
PART = re.compile(r"part-\d{5,}(?P<run>-daskops-[0-9a-f]{12})?\.(parquet|arrow)")


@dataclass(frozen=True)
class Manifest:
    format: str
    files: dict[str, int]  # sizes by relative path, in order
    details: dict[str, Any]  # what the format itself cannot hold
    folder: str = ""  # where the files are, while they wait to be copied into place
    replaces: tuple[str, ...] = ()  # an earlier output's files, which may not be deleted yet
    sequence: int = 0  # one more than that of the manifest that it replaces

    def as_json(self) -> dict[str, Any]:
        return {"version": VERSION, **vars(self)}

    def encode(self, schema: pa.Schema | None = None) -> bytes:
        text = json.dumps(self.as_json(), indent=1)
        if schema is None:
            return text.encode()
        sink, schema = pa.BufferOutputStream(), schema.with_metadata({KEY: text})
        (pq.ParquetWriter if self.format == "parquet" else pa.ipc.new_file)(sink, schema).close()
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
        manifest = Manifest(**{key: fields[key] for key in Manifest.__dataclass_fields__})
        paths = [*manifest.files.keys(), *manifest.replaces, manifest.folder]
        if any(path.startswith("/") or ".." in path.split("/") for path in paths):
            raise ValueError("it names a file outside its folder")
        return manifest
    except (LookupError, TypeError, AttributeError):
        raise ValueError("it is not a manifest that daskops wrote") from None


def read_manifest(store: Store, folder: str) -> Manifest | None:
    """The manifest in force: the later one, if a change of format was cut off halfway."""
    found: list[Manifest | None] = []
    for name in [*NAMES.values(), ZARR_GROUP]:
        path = f"{folder}/{name}"
        if name == ZARR_GROUP and found:
            break
        try:
            data = store.call(store.fs.cat_file, path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        with naming(store.label(path)):
            found.append(_decode(name, data))
    return max(filter(None, found), key=lambda manifest: manifest.sequence, default=None)


def aside(folder: str) -> str:
    """Where an earlier output waits, on a disk that cannot swap two folders in one step."""
    parent, name = os.path.split(folder)
    return f"{parent}/.{name}.daskops-earlier"


def standing(store: Store, path: str) -> str:
    """The path, or the earlier output if its replacement was cut off between the two steps."""
    return (
        aside(path)
        if store.is_local and not os.path.lexists(path) and os.path.isdir(aside(path))
        else path
    )


def require_whole(manifest: Manifest, sizes: dict[str, int], label: str) -> None:
    for name, size in manifest.files.items():
        if sizes.get(name) != size:
            problem = "is missing" if name not in sizes else f"has {sizes[name]} bytes, not {size}"
            raise ValueError(f"{label}: the output is not whole: {name!r} {problem}")
