"""Tell the formats apart, by name and by first bytes."""

import posixpath

from daskops.formats.ipc import messages
from daskops.storage.handle import Handle

SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq", ".pqt"),
    "ipc": (".arrow", ".arrows", ".feather", ".ipc"),
    "npy": (".npy",),
    "zarr": (".zarr",),
}
TITLES = {"parquet": "Parquet", "ipc": "Arrow IPC", "npy": "npy", "zarr": "Zarr"}
_MAGIC = {
    b"PAR1": "parquet",
    b"PARE": "parquet",
    messages.FILE_MAGIC: "ipc",
    messages.CONTINUATION: "ipc",
    b"\x93NUMPY": "npy",
}
_UNREADABLE = {
    (b"FEA1",): "Feather 1, which is not read; save it again with pyarrow.feather",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page, not the file itself",
    (b"version https://git-lfs",): "a Git LFS pointer, not the file itself",
    (b"{", b"[{", b"[["): "JSON text",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"): "an archive; unpack it first",
}


def by_suffix(path: str) -> str | None:
    suffix = posixpath.splitext(path)[1].lower()
    return next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def _first_bytes(handle: Handle) -> bytes:
    return handle.read(0, min(handle.file.size, 32)).tobytes()


def by_content(handle: Handle) -> str | None:
    start = _first_bytes(handle)
    found = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
    return "ipc" if found is None and messages.begins_with_schema(handle) else found


def use_other_reader(found: str, wanted: str) -> str:
    return f"it is {TITLES[found]}, not {TITLES[wanted]}; use read_{found}"


def require_not_other(handle: Handle, wanted: str | None) -> None:
    """Say what a file is instead, if that is plain to see."""
    found = by_content(handle)
    if found and wanted and found != wanted:
        raise ValueError(use_other_reader(found, wanted))
    for beginnings, what in _UNREADABLE.items():
        if found is None and _first_bytes(handle).startswith(beginnings):
            raise ValueError(f"it is {what}")
