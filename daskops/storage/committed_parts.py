"""Tell the parts that a write of ours committed from those that it left or replaced."""

import posixpath
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from daskops.storage import file_identity, manifest
from daskops.storage.manifest import Manifest
from daskops.storage.store import File, Store


def _is_partition(name: str) -> bool:
    return "=" in name


def _holds_parts(record: Manifest) -> bool:
    return record.format in ("parquet", "ipc")


# What a partitioned output says of its keys, in the form of a manifest's `details`.
Details = Mapping[str, Any]


def declared_in(file: File) -> dict[str, Details]:
    """What a file says itself, if it is a part in a partition of an output."""
    *_, folder, name = "", *file.store.steps(file.path)
    if not (_is_partition(folder) and manifest.PART.fullmatch(name)):
        return {}
    keys = file_identity.schema_metadata(file).get(manifest.PARTITION_KEYS)
    return {} if keys is None else {file.label: {"keys": keys, "order": []}}


class Standing(NamedTuple):
    """What its output, if it has one, says of a folder."""

    uncommitted: frozenset[str] = frozenset()
    """The names in it that no write committed."""
    declared: Mapping[str, Details] = {}
    """By the output's label."""
    order: Sequence[str] = ()
    """The names of its parts, if they were appended and so need not sort in their order."""


class Owner(NamedTuple):
    """The output that speaks for a folder."""

    record: Manifest
    root: str
    below: str = ""
    """The folder's path in the output."""


def _around(store: Store, folder: str) -> Iterator[tuple[str, str]]:
    """The folders that this may be a partition of, each with the path from there to here."""
    below: list[str] = []
    while _is_partition(name := store.steps(folder)[-1]):
        folder, below = posixpath.dirname(folder), [name, *below]
        yield folder, "/".join(below)


def output_with_partition(store: Store, folder: str) -> str | None:
    """The output, whole or not, that has files in a folder below its own."""
    for root, below in _around(store, folder):
        record = manifest.read_manifest(store.walk(root, _is_partition))
        if record and any(path.startswith(f"{below}/") for path in record.files):
            return root
    return None


class Outputs:
    """The outputs that some folders of one store belong to."""

    def __init__(self, store: Store, walked: Mapping[str, Mapping[str, File]]) -> None:
        """`walked` has all the files below some folders, by relative path."""
        self._store, self._walked = store, walked
        self._orders: dict[tuple[str, int], Mapping[str, Sequence[str]]] = {}
        self._output_at = cache(self._look_at)
        # Many partitions ask for one folder at the same time, and it is to be listed once.
        self._looking = threading.Lock()

    def _look_at(self, folder: str) -> Manifest | None:
        present = self._walked.get(folder) or self._store.walk(folder, _is_partition)
        record = manifest.read_manifest(present)
        if record and _holds_parts(record):
            manifest.require_whole(record.files, present, self._store.label(folder))
        return record

    def _own_manifest(
        self, folder: str, files: Mapping[str, File], saw_all: bool
    ) -> Manifest | None:
        present = files if saw_all else self._store.walk(folder, enter=lambda name: False)
        record = manifest.read_manifest(present)
        if record and record.is_partitioned:  # its write has not yet moved it to a partition
            return self._output_at(folder)
        if record and _holds_parts(record):
            manifest.require_whole(record.files, {**present, **files}, self._store.label(folder))
        return record

    def _owner_elsewhere(self, folder: str, has_runs: bool) -> Owner | None:
        with self._looking:
            for root, below in _around(self._store, folder):
                if record := self._output_at(root):
                    return Owner(record, root, below)
            # These may be replacing a partitioned output, whose manifest is further down.
            if has_runs and (record := self._output_at(folder)):
                return Owner(record, folder)
        return None

    def standing(self, folder: str, files: Mapping[str, File], saw_all: bool) -> Standing:
        """Of some of a folder's files. Raises if their output is not whole."""
        parts = frozenset(filter(manifest.PART.fullmatch, files))
        if not parts and not any(map(manifest.NAME.fullmatch, files)):
            return Standing()
        has_runs, may_look = any(map(manifest.run_of, parts)), True
        record = self._own_manifest(folder, files, saw_all)
        try:
            owner = Owner(record, folder) if record else self._owner_elsewhere(folder, has_runs)
        except (PermissionError, FileNotFoundError):
            # A partition may be read by one who may not list the others.
            owner, may_look = None, False
        if owner is None:
            declared = declared_in(files[min(parts)]) if parts else {}
            if has_runs or (declared and may_look):
                raise manifest.NotWhole(
                    f"{self._store.label(folder)} has parts but no manifest, so the output is not "
                    "whole: its write has not finished, or it has lost a file or a folder"
                )
            return Standing(declared=declared)
        record, root, below = owner
        if not _holds_parts(record):
            return Standing(parts)
        paths = (posixpath.join(below, name) for name in files)
        unlisted = {path for path in paths if path not in record.files}
        stale = {*filter(manifest.run_of, unlisted)}
        if unlisted:
            stale |= unlisted.intersection(record.replaces)
        declared = {self._store.label(root): record.details} if record.is_partitioned else {}
        order = self._order(root, record).get(below, ()) if record.sequence else ()
        return Standing(frozenset(map(posixpath.basename, stale)), declared, order)

    def _order(self, root: str, record: Manifest) -> Mapping[str, Sequence[str]]:
        """The names of an output's parts, by their folders."""
        if (key := (root, record.sequence)) not in self._orders:
            by_folder = defaultdict(list)
            for folder, name in map(posixpath.split, record.files):
                by_folder[folder].append(name)
            self._orders[key] = by_folder
        return self._orders[key]
