"""What npy folders and Zarr groups share: a list as plain arrays, named after its parts."""

import errno
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops.arrow.columns import to_numpy
from daskops.io import formats, manifest
from daskops.io.store import File, Store, locate
from daskops.kernels.arrays import DType, NDArray, Shape, item_bytes
from daskops.kernels.block import Block
from daskops.ragged import parts, split, streams
from daskops.ragged.align import align_to_rows
from daskops.ragged.iterate import with_kept
from daskops.ragged.rows import Rows
from daskops.ragged.streams import Stream

TENSOR, LENGTHS, IS_NULL = "tensor", "lengths", "is_null"
_UNSAFE_NAME = re.compile(r"^$|^[._]|[/\\:*?\"<>|\x00-\x1f]|^zarr\.json$")


class ArraySpec(NamedTuple):
    name: str
    dtype: DType
    inner: Shape


def array_specs(rows: Rows, format: str) -> list[ArraySpec]:
    """The arrays to write, in the order of `as_arrays`. Refuses what cannot be held."""
    title = formats.TITLES[format]
    specs = [
        ArraySpec(TENSOR, rows.dtype, rows.inner),
        ArraySpec(LENGTHS, np.dtype(np.int64), ()),
        ArraySpec(IS_NULL, np.dtype(bool), ()),
    ]
    if rows.dtype.kind not in "biufc" or rows.dtype.name == "bfloat16":
        raise TypeError(
            f"{title} output holds numbers and bools, not {rows.dtype}; cast with astype()"
        )
    for name, kept in rows.columns.items():
        if kept.dtype.kind not in "biufc":
            raise TypeError(
                f"{title} output cannot hold the kept column {name!r}, of "
                f"{kept.dtype if kept.field is None else kept.field.type}; do not keep it, or "
                "use to_parquet"
            )
        if _UNSAFE_NAME.search(name) or name.lower() in (spec.name.lower() for spec in specs):
            raise ValueError(
                f"{title} output cannot have a kept column named {name!r}; rename it, or "
                "use to_parquet"
            )
        specs.append(ArraySpec(name, kept.dtype, kept.inner))
    return specs


def _as_arrays(bundle: tuple[Any, ...], names: list[str]) -> tuple[NDArray, ...]:
    block, *kept = bundle
    for name, entries in zip(names, kept):
        if isinstance(entries, pa.Array) and entries.null_count:
            raise ValueError(
                f"the kept column {name!r} holds nulls, which npy and Zarr cannot mark; use "
                "to_parquet, "
                f"or replace it with rows.column({name!r}, fill_value=...)"
            )
    kept = [to_numpy(c, name) if isinstance(c, pa.Array) else c for name, c in zip(names, kept)]
    return block.values, block.lengths, block.null_mask(), *kept


def as_arrays(rows: Rows, label: str) -> Stream:
    return streams.apply(label, _as_arrays, with_kept(rows, label), names=list(rows.columns))


def details_of(rows: Rows) -> dict[str, Any]:
    return {"name": rows.name, "length": rows.length, "columns": list(rows.columns)}


class ArrayFolder(NamedTuple):
    store: Store
    path: str
    files: dict[str, File]
    details: dict[str, Any]


def open_folder(path: Any, format: str, options: Mapping[str, Any] | None) -> ArrayFolder:
    store, folder = locate(path, options)
    folder = manifest.standing(store, folder.rstrip("/"))
    label = store.label(folder)
    if store.stat(folder) is not None:
        other = formats.by_suffix(folder)
        advice = (
            formats.use_other_reader(other, format)
            if other in ("parquet", "ipc")
            else "pass its folder"
        )
        raise NotADirectoryError(errno.ENOTDIR, f"{label} is a file; {advice}")
    record = manifest.read_manifest(store, folder)
    if record and record.format != format:
        raise ValueError(f"{label}: {formats.use_other_reader(record.format, format)}")
    folder = f"{folder}/{record.folder}" if record and record.folder else folder
    files = store.walk(folder)
    if record is None:
        return ArrayFolder(store, folder, files, {})
    manifest.require_whole(record, {name: file.size for name, file in files.items()}, label)
    return ArrayFolder(store, folder, {name: files[name] for name in record.files}, record.details)


def _mark(block: Block, is_null: NDArray | None = None, *, length: int | None, label: str) -> Block:
    if length is not None and (block.lengths != length).any():
        raise ValueError(f"{label}: its lengths are not all {length}, as its manifest says")
    return replace(block, is_null=is_null if is_null is not None and is_null.any() else None)


def rows_per_block(blocksize: int, dtype: DType, inner: Shape) -> int:
    return max(blocksize // max(item_bytes(dtype, inner), 1), 1)


def assemble(
    folder: ArrayFolder,
    names: set[str],
    load: Callable[[str, tuple[int, ...] | None], da.Array],
    blocksize: int,
) -> Rows:
    """The list in a folder that has the arrays `names`; ``load(name, chunks)`` opens one."""
    label, columns = folder.store.label(folder.path), folder.details.get("columns", [])
    if missing := [name for name in (TENSOR, LENGTHS, *columns) if name not in names]:
        raise FileNotFoundError(
            errno.ENOENT, f"{label}: it has no array {missing[0]!r}, or its write did not finish"
        )
    lengths, tensor = load(LENGTHS, None), load(TENSOR, None)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ValueError(
            f"{label}: its lengths are {lengths.dtype} of shape {lengths.shape}, not a "
            "vector of integers"
        )
    try:
        rows = split.outline_for(tensor, lengths, blocksize)
        marks = (
            [align_to_rows(load(IS_NULL, rows.row_counts).astype(bool), rows, IS_NULL)]
            if IS_NULL in names
            else []
        )
        length = folder.details.get("length")
        outline = streams.apply("mark-nulls", _mark, rows.data, *marks, length=length, label=label)
        rows = replace(
            rows,
            data=outline,
            outline=outline,
            length=length,
            name=folder.details.get("name", rows.name),
        )
        rows = parts.with_values(rows, load(TENSOR, rows.item_counts))
        return parts.with_columns(rows, {name: load(name, rows.row_counts) for name in columns})
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
