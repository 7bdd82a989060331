"""Say what is at a path before it is read."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from daskops import settings
from daskops.arrow import layout
from daskops.io import formats, ipc_source, manifest
from daskops.io.discover import array_format, find_files
from daskops.io.handle import opened
from daskops.io.store import File, locate


def _format_of(file: File) -> str:
    with opened(file) as handle:
        found = formats.by_content(handle) or formats.by_suffix(file.path)
        if found is None:
            raise ValueError("it is neither Parquet nor Arrow IPC")
    return found


def detect_format(path: Any, *, storage_options: Mapping[str, Any] | None = None) -> str:
    """Which reader a path needs: ``"parquet"``, ``"ipc"``, ``"npy"`` or ``"zarr"``.

    Examples
    --------
    >>> _ = do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens")
    >>> do.detect_format("tokens")
    'ipc'
    """
    if not isinstance(path, list | tuple):
        store, folder = locate(path, storage_options)
        with suppress(FileNotFoundError):  # it may be a glob
            if store.stat(folder := manifest.standing(store, folder)) is None:
                record = manifest.read_manifest(store, folder)
                if (
                    found := record.format
                    if record
                    else array_format(set(store.walk(folder, lambda name: name == "tensor")))
                ):
                    return found
    return _format_of(find_files(path, None, storage_options)[0])


def list_columns(
    path: Any, *, complex: bool | None = None, storage_options: Mapping[str, Any] | None = None
) -> dict[str, str | None]:
    """The first Parquet or IPC file's list columns: None if usable, or else why not.

    Examples
    --------
    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[1]], "words": [["a"]]}), "text.parquet")
    >>> do.list_columns("text.parquet")
    {'ids': None, 'words': 'its values are string, not numbers or bools'}
    """
    from daskops.io import parquet_source  # imports numba

    file = find_files(path, None, storage_options)[0]
    read_schema = (
        parquet_source.read_schema if _format_of(file) == "parquet" else ipc_source.read_schema
    )
    with opened(file) as handle:
        found = layout.list_columns(read_schema(handle, settings.limits()), complex)
        return {name: why if isinstance(why, str) else None for name, why in found}
