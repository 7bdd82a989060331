"""What npy folders and Zarr groups share: a list and its columns as plain arrays."""

import errno
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.bridge import to_arrow
from daskops.columns.plain_columns import to_numpy
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import NumpyType
from daskops.compute import list_components, tensor_split
from daskops.filters.filter import Filter
from daskops.formats.format import Format
from daskops.graph import streams
from daskops.graph.entries import Entries
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Stream
from daskops.io.registry import FORMATS, by_suffix
from daskops.kernels.block_cuts import Counts, in_steps
from daskops.kernels.ndarrays import DType, NDArray, Shape, entry_size, is_standard_number
from daskops.plan import block_sizes, row_export
from daskops.plan.column_assembly import of_entries
from daskops.plan.frame import UNNAMED, Frame
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.number_lists import as_numbers
from daskops.relational import row_filters
from daskops.storage import manifest
from daskops.storage.locations import Location, StorageOptions, locate
from daskops.storage.store import File, Store

TENSOR, LENGTHS, IS_NULL = "tensor", "lengths", "is_null"
_UNSAFE_NAME = re.compile(r"^$|^[._]|[/\\:*?\"<>|\x00-\x1f]|^zarr\.json$")
# A file's name has at most 255 bytes, and ".npy" is added to this.
_LONGEST_NAME = 251


class ArrayToWrite(NamedTuple):
    name: str
    dtype: DType
    inner: Shape
    counts: Counts
    """Its entries in each block."""
    stream: Stream


def _with_its_list_chosen(rows: Frame, title: str) -> Frame:
    if rows.is_list:
        return rows
    lists = {name: numbers for name, column in rows.kept.items() if (numbers := as_numbers(column))}
    if len(lists) > 1:
        raise ValueError(
            f"{title} output holds one list column, and the table has {len(lists)}; Parquet and "
            "Arrow IPC hold any number, so use to_parquet or to_ipc"
        )
    if not lists:
        return rows
    ((name, numbers),) = lists.items()
    return rows.as_list(numbers, name, {n: other for n, other in rows.kept.items() if n != name})


def _entry_type(name: str, column: LazyColumn, title: str) -> tuple[DType, Shape]:
    entry = row_export.entry_type(column, name)
    dtype, inner = entry.dtype, entry.inner
    described = dtype if column.type.stored is None else column.type.stored.type
    if not _is_storable(dtype):
        raise TypeError(
            f"{title} output cannot hold the column {name!r}, of {described}; leave it out, or "
            "use to_parquet"
        )
    return dtype, inner


def _is_storable(dtype: DType) -> bool:
    return is_standard_number(dtype) and dtype.char not in "gG"


def _without_nulls(column: Column, name: str, arrow_type: pa.DataType) -> NDArray:
    if tree.null_mask(column).any():
        raise ValueError(
            f"the column {name!r} holds nulls, which npy and Zarr cannot mark; use to_parquet, "
            f"or replace it with rows.column({name!r}, fill_value=...)"
        )
    is_ready = (
        isinstance(column, Leaf)
        and column.is_null is None
        and isinstance(column.values, np.ndarray)
    )
    return (
        column.values
        if isinstance(column, Leaf) and is_ready
        else to_numpy(to_arrow(column, arrow_type), name)
    )


def _lengths(lists: List) -> NDArray:
    return lists.lengths


class Arrays:
    """A list or a table that is to be written. What cannot be held is refused now."""

    def __init__(self, frame: Frame, format: Format) -> None:
        title = format.title
        self._rows = rows = _with_its_list_chosen(frame, title)
        self.details: dict[str, Any] = {"name": None, "columns": list(rows.kept)}
        taken = {TENSOR, LENGTHS, IS_NULL}
        if rows.is_list:
            if (rank := rows.list_type.ragged_rank) > 1:
                raise TypeError(
                    f"{title} output holds one level of lists, not {rank}; write "
                    "rows.values, which has a level fewer, or use to_parquet or to_ipc"
                )
            if not _is_storable(rows.list_type.dtype):
                raise TypeError(
                    f"{title} output holds lists of numbers and bools, not {rows.list_type.dtype}; "
                    "cast with astype()"
                )
            self.details |= {"name": rows.name, "length": rows.list_type.length}
        elif not rows.kept:
            raise ValueError(f"{title} output needs a column, and the table has none")
        if not frame.is_list:
            self.details["order"] = list(frame.columns)
        self._types = {name: _entry_type(name, column, title) for name, column in rows.kept.items()}
        for name in rows.kept:
            is_too_long = len(name.encode()) > _LONGEST_NAME
            if _UNSAFE_NAME.search(name) or is_too_long or name.lower() in taken:
                raise ValueError(
                    f"{title} output cannot have a column named {name!r}; rename it, or use "
                    "to_parquet"
                )
            taken.add(name.lower())

    def sized(self) -> list[ArrayToWrite]:
        """Unknown sizes are computed now."""
        rows = block_sizes.compute_chunk_sizes(self._rows)
        arrays = []
        sizes = rows.partitioning.measure()
        if rows.is_list:
            lists, list_type = rows.numbers.blocks.values, rows.list_type
            counts = rows.items().measure()
            arrays += [
                ArrayToWrite(
                    TENSOR,
                    list_type.dtype,
                    list_type.inner,
                    counts,
                    list_components.values_stream(rows),
                ),
                ArrayToWrite(
                    LENGTHS, np.dtype(np.int64), (), sizes, streams.apply(LENGTHS, _lengths, lists)
                ),
                ArrayToWrite(
                    IS_NULL,
                    np.dtype(bool),
                    (),
                    sizes,
                    streams.apply(IS_NULL, tree.null_mask, lists),
                ),
            ]
        for name, column in rows.kept.items():
            values, arrow_type = column.blocks.values, column.arrow_field(name).type
            stream = streams.apply(
                "column", _without_nulls, values, name=name, arrow_type=arrow_type
            )
            arrays.append(ArrayToWrite(name, *self._types[name], sizes, stream))
        return arrays


def totals(arrays: Sequence[ArrayToWrite]) -> tuple[int, int]:
    """The rows and the values."""
    return sum(arrays[-1].counts), sum(
        sum(array.counts) for array in arrays if array.name == TENSOR
    )


class ArrayFolder(NamedTuple):
    store: Store
    path: str
    files: dict[str, File]
    details: dict[str, Any]


def open_folder(path: Location, format: Format, options: StorageOptions) -> ArrayFolder:
    store, folder = locate(path, options)
    folder = store.standing(folder.rstrip("/"))
    label = store.label(folder)
    if store.stat(folder) is not None:
        other = by_suffix(folder)
        advice = other.instead_of(format) if other and other.opener else "pass its folder"
        raise NotADirectoryError(errno.ENOTDIR, f"{label} is a file; {advice}")
    files = store.walk(folder)
    record = manifest.read_manifest(files)
    if record is None:
        return ArrayFolder(store, folder, files, {})
    if record.format != format.name:
        raise ValueError(f"{label}: {FORMATS[record.format].instead_of(format)}")
    if record.folder:
        folder = f"{folder}/{record.folder}"
        files = store.walk(folder)
    manifest.require_whole(record.files, files, label)
    return ArrayFolder(store, folder, {name: files[name] for name in record.files}, record.details)


def list_name(folder: ArrayFolder) -> str | None:
    """The name of the folder's list column; None if it holds a table that has none."""
    return folder.details.get("name", UNNAMED)


class StoredArray(Protocol):
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def token(self) -> str: ...
    def read(self, first: int, count: int) -> NDArray: ...


def _read_range(place: tuple[int, int], array: StoredArray) -> NDArray:
    return array.read(*place)


def _ranges(name: str, array: StoredArray, counts: Counts) -> Stream:
    if sum(counts) != array.shape[0]:
        raise ValueError(f"its array {name!r} has {array.shape[0]} entries, not {sum(counts)}")
    places = list(zip(accumulate(counts, initial=0), counts))
    return streams.apply(
        "read-array", _read_range, each=places, token=(array.token, counts), array=array
    )


def _entry_bytes(array: StoredArray) -> int:
    return entry_size(array.dtype, array.shape[1:])


def _as_dask(name: str, array: StoredArray, counts: Counts) -> Entries:
    rows = Partitioning.known(counts, 0)
    return Entries(_ranges(name, array, counts), rows, array.dtype, array.shape[1:])


def _mark(block: List, is_null: NDArray | None = None, *, length: int | None, label: str) -> List:
    if length is not None and (block.lengths != length).any():
        raise ValueError(f"{label}: its lengths are not all {length}, as its manifest says")
    if is_null is None or not is_null.any():
        return block
    return replace(block, is_null=is_null.astype(bool))


def _lists(
    folder: ArrayFolder, arrays: dict[str, StoredArray], other_bytes: int, blocksize: int
) -> Frame:
    tensor = arrays[TENSOR]
    lengths = arrays[LENGTHS]
    length = folder.details.get("length")
    if len(lengths.shape) != 1 or lengths.dtype.kind not in "iu":
        raise ValueError(
            f"its lengths are {lengths.dtype} of shape {lengths.shape}, not a vector of integers"
        )
    all_lengths = _as_dask(LENGTHS, lengths, in_steps(lengths.shape, max(blocksize // 64, 2**12)))
    rows = tensor_split.lists_for(
        all_lengths, tensor.shape[0], _entry_bytes(tensor), blocksize, 8 + other_bytes
    )
    marks = (
        [_ranges(IS_NULL, arrays[IS_NULL], rows.partitioning.measure())]
        if IS_NULL in arrays
        else []
    )
    label = folder.store.label(folder.path)
    bare = rows.lists.blocks
    lists = streams.apply("mark-nulls", _mark, bare.values, *marks, length=length, label=label)
    marked = LazyColumn.of(
        replace(rows.list_type, length=length), replace(bare, values=lists, lengths=lists)
    )
    rows = Frame.of_list(rows.partitioning, marked, folder.details.get("name", UNNAMED))
    return list_components.with_values(
        rows, _as_dask(TENSOR, tensor, (bare.counts.known or [()])[0])
    )


def assemble(
    folder: ArrayFolder, names: set[str], open_array: Callable[[str], StoredArray], blocksize: int
) -> Frame:
    """What is in a folder that has the arrays `names`: a list, unless a table had none."""
    label = folder.store.label(folder.path)
    kept = folder.details.get("columns", [])
    has_list = list_name(folder) is not None
    needed = [*([TENSOR, LENGTHS, *names & {IS_NULL}] if has_list else []), *kept]
    if missing := [name for name in needed if name not in names]:
        raise FileNotFoundError(
            errno.ENOENT, f"{label}: it has no array {missing[0]!r}, or its write did not finish"
        )
    try:
        arrays = {name: open_array(name) for name in needed}
        other_bytes = sum(_entry_bytes(arrays[name]) for name in kept)
        if has_list:
            rows: Frame = _lists(folder, arrays, other_bytes, blocksize)
        else:
            sizes = in_steps(arrays[kept[0]].shape[:1], blocksize // max(other_bytes, 1))
            rows = Frame(partitioning=Partitioning.known(sizes, blocksize), columns={})
        columns = {
            name: of_entries(
                _ranges(name, array, rows.partitioning.measure()),
                NumpyType(array.dtype, array.shape[1:]),
            )
            for name, array in ((name, arrays[name]) for name in kept)
        }
    except ValueError as error:
        raise ValueError(str(error) if label in str(error) else f"{label}: {error}") from None
    return rows.with_kept(columns)


def as_list(folder: ArrayFolder, rows: Frame) -> Frame:
    if not rows.is_list:
        raise ValueError(f"{folder.store.label(folder.path)} has no list column; use read_table")
    return rows


def as_table(
    folder: ArrayFolder,
    rows: Frame,
    names: Sequence[str] | None,
    row_filter: Filter | None,
    known_sizes: bool,
) -> Frame:
    whole = rows.as_table() if rows.is_list else rows
    chosen = folder.details.get("order", whole.columns) if names is None else names
    table = whole.with_columns({name: whole.find(name) for name in chosen})
    if row_filter is None:
        return table
    table = table.moved(row_filters.passing(whole, row_filter))
    return block_sizes.compute_chunk_sizes(table) if known_sizes else table
