"""Tell Parquet from Arrow IPC, by name and by first bytes."""

import posixpath

from daskops.io.handle import Handle

SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq", ".pqt"),
    "ipc": (".arrow", ".arrows", ".feather", ".ipc"),
    "npy": (".npy",),
    "zarr": (".zarr",),
}
TITLES = {"parquet": "Parquet", "ipc": "Arrow IPC", "npy": "npy", "zarr": "Zarr"}
IPC_FILE_MAGIC, IPC_CONTINUATION = b"ARROW1", b"\xff\xff\xff\xff"
_MAGIC = {
    b"PAR1": "parquet",
    b"PARE": "parquet",
    IPC_FILE_MAGIC: "ipc",
    IPC_CONTINUATION: "ipc",
    b"\x93NUMPY": "npy",
}


def by_suffix(path: str) -> str | None:
    suffix = posixpath.splitext(path)[1].lower()
    return next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def by_content(handle: Handle) -> str | None:
    start = handle.read(0, min(handle.file.size, 8)).tobytes()
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)


def use_other_reader(found: str, wanted: str) -> str:
    return f"it is {TITLES[found]}, not {TITLES[wanted]}; use read_{found}"


def require_not_other(handle: Handle, wanted: str) -> None:
    found = by_content(handle)
    if found not in (None, wanted):
        raise ValueError(use_other_reader(str(found), wanted))
