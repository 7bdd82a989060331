"""Say what is at a path before it is read."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from daskops.arrow import layout
from daskops.arrow.layout import Layout
from daskops.arrow.names import find_path
from daskops.arrow.unpack import unpack_levels
from daskops.formats.source import Source, opened
from daskops.io import discover
from daskops.io.catalog import Catalog
from daskops.storage.listing import list_paths

_DECIMALS = "it holds decimals, which NumPy lacks; pass dtype= to cast them"


def detect_format(path: Any, *, storage_options: Mapping[str, Any] | None = None) -> str:
    """Which reader a path needs: ``"parquet"``, ``"ipc"``, ``"npy"`` or ``"zarr"``.

    Examples
    --------
    >>> _ = do.to_ipc(do.tensor_list([[1, 2], [3]]), "tokens")
    >>> do.detect_format("tokens")
    'ipc'
    """
    return discover.find_format(list_paths(path, storage_options))[0]


def _varying_depth(source: Source, name: str, stored: Layout) -> int:
    """How many levels of lists differ in length, as far as the first rows show."""
    path = find_path(source.schema, name)
    if (
        path is None
        or stored.ragged_rank == 1
        or not stored.is_lists
        or not source.group_rows.any()
    ):
        return 1
    with opened(source.file, name) as handle:
        group = source.groups(path)[source.group_rows > 0][0]
        first: pa.Array = next(source.reader(path, stored, for_arrow=True).arrays(handle, group))
        levels = unpack_levels(first, stored, stored.ragged_rank)
    sizes = [set(level.lengths[~level.null_mask()].tolist()) for level in levels]
    return max((depth for depth, own in enumerate(sizes, 1) if len(own) > 1), default=1)


def _why_unusable(source: Source, name: str, stored: Layout | str) -> str | None:
    if isinstance(stored, str):
        return stored
    if (depth := _varying_depth(source, name, stored)) > 1:
        return f"it is ragged at {depth} levels; pass ragged_rank={depth}, or use read_table"
    return _DECIMALS if stored.is_decimal else None


def list_columns(
    path: Any, *, complex: bool | None = None, storage_options: Mapping[str, Any] | None = None
) -> dict[str, str | None]:
    """The list columns of the first file with rows: None if usable as it is, or else why not.

    Examples
    --------
    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[1]], "words": [["a"]]}), "text.parquet")
    >>> do.list_columns("text.parquet")
    {'ids': None, 'words': 'its values are string, not numbers or bools'}
    """
    files, keys, _ = discover.find_files(path, None, storage_options)
    for file, own_keys in zip(files, keys):
        only = discover.DataFiles([file], [own_keys], [])
        (source,) = Catalog(only, discover.format_of(file), None, None, "error").sources
        if source.group_rows.any():
            break
    found = layout.list_columns(source.schema, complex)
    return {name: _why_unusable(source, name, stored) for name, stored in found}
