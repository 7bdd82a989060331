"""What a Delta Lake table's log says of its data files."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.storage.concurrent_requests import overlapped
from daskops.storage.file_identity import as_file_object
from daskops.storage.store import Store

FOLDER = "_delta_log"
ENTRY = re.compile(r"(?P<version>\d{20})\.(json|checkpoint\..*)")
# Each of these leaves the rows of a file as they are, or is looked for where it would not.
_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantType"),
}
_CHECKPOINT_COLUMNS = ["protocol", "metaData", "add.path", "add.deletionVector"]
_KEY_TYPES = {
    **{"byte": "int8", "short": "int16", "integer": "int32", "long": "int64"},
    **{"float": "float32", "double": "float64", "boolean": "bool", "date": "date32"},
    **{"string": "string", "timestamp_ntz": "timestamp[us]"},
}

Action = dict[str, Any]


class Objection(Exception):
    """Why some files may not hold just a table's current rows."""


def _checkpoint(store: Store, path: str) -> Iterator[Action]:
    file = store.stat(path)
    if file is None:
        raise LookupError(path)
    with as_file_object(file) as source:
        reader = pq.ParquetFile(source, pre_buffer=False)
        for batch in reader.iter_batches(columns=_CHECKPOINT_COLUMNS, use_threads=False):
            yield from batch.to_pylist()


def _commit(store: Store, path: str) -> list[Action]:
    """Removals come first: a file that is removed and added again has a new deletion vector."""
    actions = [json.loads(line) for line in store.read_bytes(path).splitlines() if line.strip()]
    return sorted(actions, key=lambda action: not action.get("remove"))


def _actions(store: Store, root: str) -> Iterator[Action]:
    """From the latest checkpoint that is one file, or else from the table's creation."""
    paths = store.children(f"{root}/{FOLDER}")
    versions = {name: int(entry["version"]) for name in paths if (entry := ENTRY.fullmatch(name))}
    start = max(
        (v for name, v in versions.items() if name[20:] == ".checkpoint.parquet"), default=-1
    )
    if start >= 0:
        yield from _checkpoint(store, paths[f"{start:020}.checkpoint.parquet"])
    later = [paths[f"{v:020}.json"] for v in range(start + 1, max(versions.values()) + 1)]
    for actions in overlapped(lambda path: _commit(store, path), later, store.requests_at_once):
        yield from actions


def _key_type(name: str) -> pa.DataType:
    """Other keys stay as they are spelled. Spark spells a timestamp in a zone that it omits."""
    if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(*map(int, decimal.groups()))
    return pa.type_for_alias(_KEY_TYPES.get(name, "string"))


def require_readable(features: Iterable[str], configuration: Mapping[str, str]) -> None:
    if unknown := set(features) - _KNOWN_FEATURES:
        raise Objection(f"it needs the reader feature {min(unknown)!r}")
    if configuration.get("delta.columnMapping.mode", "none") != "none":
        raise Objection("it has column mapping, so its files do not name its columns")


def _checked(store: Store, root: str, paths: list[str]) -> pa.Schema:
    latest: Action = {}
    has_deletions: dict[str, bool] = {}  # of each current file
    for action in _actions(store, root):
        if added := action.get("add"):
            has_deletions[unquote(added["path"])] = bool(added.get("deletionVector"))
        elif removed := action.get("remove"):
            has_deletions.pop(unquote(removed["path"]), None)
        else:
            latest |= {kind: fields for kind, fields in action.items() if fields}
    table = latest["metaData"]
    require_readable(
        latest["protocol"].get("readerFeatures") or (), dict(table.get("configuration") or {})
    )
    for path in paths:
        if path not in has_deletions:
            raise Objection(f"its log does not list {path!r} as a current file")
        if has_deletions[path]:
            raise Objection(f"a deletion vector removes rows of {path!r}")
        keys = {unquote(step.partition("=")[0]) for step in path.split("/")[:-1] if "=" in step}
        if lost := set(table["partitionColumns"]) - keys:
            raise Objection(f"only its log has the column {min(lost)!r} of {path!r}")
    types = {field["name"]: field["type"] for field in json.loads(table["schemaString"])["fields"]}
    return pa.schema({key: _key_type(types[key]) for key in table["partitionColumns"]})


def require_current(store: Store, root: str, paths: list[str]) -> pa.Schema:
    """Raise unless all the rows of these files below `root` count. Gives the partition keys."""
    try:
        return _checked(store, root, paths)
    except (LookupError, ValueError, TypeError, AttributeError, pa.ArrowException):
        raise Objection("its log is incomplete, or in a form that daskops does not read") from None
