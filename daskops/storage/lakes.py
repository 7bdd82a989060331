"""Refuse the files of Delta Lake, Hudi and Iceberg tables, where they may hold deleted rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from daskops.storage import delta_log
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.store import File, Store, is_hidden


class InLake(ValueError):
    """A path leads to the files of a table that has a log."""


class Lake(NamedTuple):
    title: str
    log: str
    """The folder in a table's root that says which rows count."""
    entry: re.Pattern[str]
    """A name in that folder."""
    reader: str
    """How to read such a table."""

    def refusal(self, label: str, reason: str = "its files may hold deleted rows") -> InLake:
        return InLake(
            f"{label} is a table in the {self.title} format, and {reason}; read it with "
            f"{self.reader}"
        )


_DELTA = Lake(
    "Delta Lake",
    delta_log.FOLDER,
    delta_log.ENTRY,
    "read_table, given the table's own folder",
)
_HUDI = Lake("Hudi", ".hoodie", re.compile(r"hoodie\.properties"), "Hudi's own reader")
_ICEBERG = Lake(
    "Iceberg",
    "metadata",
    re.compile(r"(v\d+|\d+-[0-9a-f-]+)(\.gz)?\.metadata\.json(\.gz)?"),
    "pyiceberg, as in daskops.table(table.scan().to_arrow())",
)
BY_HIDDEN_LOG = {lake.log: lake for lake in (_DELTA, _HUDI)}


class Reached(NamedTuple):
    """A file, and how the user's path led to it."""

    file: File
    is_named: bool
    walked: str | None
    """A folder above it in which all has been seen, and no hidden log."""


def _roots(store: Store, path: str) -> Iterator[tuple[str, str]]:
    """The folders of which a file may be data, each with the path from there to the file."""
    folder, _, below = path.rpartition("/")
    while folder.strip("/") and not folder.endswith(":/"):
        yield folder, below
        folder, _, name = folder.rpartition("/")
        if is_hidden(name):  # tables keep no rows in those
            return
        below = f"{name}/{below}"


def _has_log(store: Store, root: str, lake: Lake) -> bool:
    log = f"{root}/{lake.log}"
    with suppress(OSError):  # it is not there, or not ours to see
        # A web server may answer any path with a page, or with the data itself.
        return store.stat(log) is None and any(map(lake.entry.fullmatch, store.children(log)))
    return False


def is_delta_table(store: Store, root: str) -> bool:
    return _has_log(store, root, _DELTA)


def require_no_deleted_rows(files: Iterable[Reached]) -> dict[str, pa.Schema]:
    """Of a table's files, only those pass that are named, and that Delta's log vouches for.

    Gives those tables' partition keys, by their labels.
    """
    # Unless they are named, one file stands for its folder.
    samples = {
        (one.file.store, one.file.path if one.is_named else one.file.path.rpartition("/")[0]): one
        for one in files
    }
    inside: dict[tuple[Store, str], list[tuple[str, bool]]] = defaultdict(list)
    suspects: dict[tuple[Store, str, Lake], None] = {}
    for index, (file, is_named, walked) in enumerate(samples.values()):
        store = file.store
        for path in {file.path, store.without_links(file.path)}:  # a link may lead into a table
            for root, below in _roots(store, path):
                inside[store, root].append((below, is_named))
                if below.startswith("data/"):
                    suspects[store, root, _ICEBERG] = None
                is_seen = walked is not None and f"{root}/".startswith(f"{walked}/")
                # Where requests travel, one file's partitions stand for all the others.
                is_spared = index and store.is_remote and "=" in root.rpartition("/")[2]
                if not (is_seen or is_spared):
                    suspects[store, root, _DELTA] = suspects[store, root, _HUDI] = None
    # Signed URLs have a store each, and yet share their folders.
    probes = {(store.label(root), lake): (store, root, lake) for store, root, lake in suspects}
    width = min((store.requests_at_once for store, _, _ in suspects), default=1)
    have_logs = overlapped(lambda probe: _has_log(*probe), probes.values(), width)
    tables = dict(compress(probes, have_logs))
    keys = {}
    for (store, root), members in inside.items() if tables else ():
        if (lake := tables.get(label := store.label(root))) is None:
            continue
        if lake is not _DELTA or not all(is_named for _, is_named in members):
            raise lake.refusal(label)
        try:
            paths = ["/".join(store.steps(below)) for below, _ in members]
            keys[label] = delta_log.require_current(store, root, paths)
        except delta_log.Objection as objection:
            raise lake.refusal(label, str(objection)) from None
    return keys
