"""The formats, and how to tell them apart by name and by first bytes."""

import posixpath
import re
from functools import partial

from daskops import settings
from daskops.formats import audio, npy_header, sigmf
from daskops.formats.format import Format
from daskops.formats.ipc import messages
from daskops.formats.ipc.ipc_source import IpcSource
from daskops.formats.parquet.parquet_source import ParquetSource
from daskops.formats.source import Opener
from daskops.storage.store import OpenFile


def _parquet_opener() -> Opener:
    return partial(
        ParquetSource,
        limits=settings.limits(),
        only_pyarrow=settings.forces_pyarrow(),
        int96_unit=settings.int96_unit(),
    )


def _ipc_opener() -> Opener:
    return partial(IpcSource, limits=settings.limits())


PARQUET = Format(
    name="parquet",
    title="Parquet",
    suffixes=(".parquet", ".parq", ".pq", ".pqt"),
    magic=(b"PAR1", b"PARE"),
    opener=_parquet_opener,
)
IPC = Format(
    name="ipc",
    title="Arrow IPC",
    suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
    magic=(messages.FILE_MAGIC, messages.CONTINUATION),
    is_recognised=messages.begins_with_schema,
    opener=_ipc_opener,
)
NPY = Format(
    name="npy", title="npy", suffixes=(".npy",), magic=(npy_header.MAGIC,), marker="tensor.npy"
)
ZARR = Format(name="zarr", title="Zarr", suffixes=(".zarr",), marker="tensor/zarr.json")
FORMATS = {format.name: format for format in (PARQUET, IPC, NPY, ZARR)}
# Compression is told by a file's first bytes. A plain `.json` counts only if the user names it.
JSON_LINES = re.compile(
    r"\.(jsonl|ndjson)(\.(gz|gzip|zstd?|bz2))?$|\.json\.(gz|gzip|zstd?|bz2)$", re.IGNORECASE
)

# Files that lie beside data, and files that were left unfinished.
NOTES = re.compile(
    r"\.(crc|md5|sha\d*|json|md|rst|txt|ya?ml|log|lock|py|ipynb|html|png|jpe?g|svg|pdf|ini|db|toml)$"
    r"|(^|/)(readme|license|notice|success)$|_\$folder\$$",
    re.IGNORECASE,
)
DOWNLOADS = ".part", ".partial", ".crdownload", ".incomplete"
BACKUPS = ".bak", ".old", ".orig", "~"
_LEFTOVERS = (*DOWNLOADS, *BACKUPS, ".tmp", ".temp")
_UNREADABLE = {
    (b"FEA1",): "Feather 1, which is not read; save it again with pyarrow.feather",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page, not the file itself",
    (b"version https://git-lfs",): "a Git LFS pointer, not the file itself",
    (b"{", b"[{", b"[["): "JSON text; read_table reads JSON Lines, from files named .jsonl",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\xfd7zXZ\0"): "an archive; unpack it first",
}


def by_suffix(path: str) -> Format | None:
    suffix = posixpath.splitext(path)[1].lower()
    return next((format for format in FORMATS.values() if suffix in format.suffixes), None)


def leftover_suffix(path: str) -> str:
    """The ending that marks a download, a backup or a writer's draft; empty if it has none."""
    return next((suffix for suffix in _LEFTOVERS if path.lower().endswith(suffix)), "")


def _first_bytes(handle: OpenFile) -> bytes:
    return handle.read(0, min(handle.file.size, 32)).tobytes()


def by_content(handle: OpenFile) -> Format | None:
    start = _first_bytes(handle)
    by_magic = next((format for format in FORMATS.values() if start.startswith(format.magic)), None)
    return by_magic or next((f for f in FORMATS.values() if f.is_recognised(handle)), None)


def is_npy(handle: OpenFile) -> bool:
    return _first_bytes(handle).startswith(NPY.magic)


def table_format(handle: OpenFile) -> Format | None:
    """Parquet or Arrow IPC. Raw values of -1 begin as a stream does, so its schema must follow."""
    format = by_content(handle)
    is_doubtful = _first_bytes(handle).startswith(messages.CONTINUATION)
    if (
        format is None
        or format.opener is None
        or (is_doubtful and not format.is_recognised(handle))
    ):
        return None
    return format


def require_readable(handle: OpenFile) -> None:
    """Say what a file is, if it is plainly something that no reader takes."""
    for beginnings, what in _UNREADABLE.items():
        if _first_bytes(handle).startswith(beginnings):
            raise ValueError(f"it is {what}")


def require_not_other(handle: OpenFile, wanted: Format | None) -> None:
    """Say what a file is instead, if that is plain to see."""
    format = by_content(handle)
    path = handle.file.path.lower()
    if format is NPY or (format is None and path.endswith((*sigmf.SUFFIXES, *audio.SUFFIXES))):
        what = "a SigMF recording" if path.endswith(sigmf.SUFFIXES) else "audio"
        what = "one .npy array" if format is NPY else what
        raise ValueError(f"it is {what}, which has no columns; use read_array")
    if format is None:
        require_readable(handle)
        if wanted is None and by_suffix(handle.file.path) is None:
            raise ValueError(
                "it is neither Parquet nor Arrow IPC; read_array reads raw values, given dtype="
            )
    elif wanted and format is not wanted:
        raise ValueError(format.instead_of(wanted))
