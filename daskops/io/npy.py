"""A folder of .npy files. Tasks write and read byte ranges of them."""

import io
import math
import shutil
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.lib import format as npy_format

from daskops.io import array_folders
from daskops.io.array_folders import IS_NULL, TENSOR, ArrayFolder, ArraySpec
from daskops.io.handle import opened
from daskops.io.output import Folder, Output
from daskops.io.plan import in_parallel
from daskops.io.store import File
from daskops.io.write_parts import Written
from daskops.kernels.arrays import DType, NDArray, Shape, item_bytes, offsets_of
from daskops.ragged import streams
from daskops.ragged.recut import without_empty
from daskops.ragged.rows import Rows
from daskops.ragged.sizing import compute_chunk_sizes

_LONGEST_HEADER = 12_000
_COPY_BUFFER = 2**24


class _Array(NamedTuple):
    """An .npy file to be written."""

    spec: ArraySpec
    length: int

    @property
    def name(self) -> str:
        return f"{self.spec.name}.npy"

    @property
    def header(self) -> bytes:
        sink, shape = io.BytesIO(), (self.length, *self.spec.inner)
        npy_format.write_array_header_1_0(
            sink, {"descr": self.spec.dtype.str, "fortran_order": False, "shape": shape}
        )
        return sink.getvalue()

    def offset(self, index: int) -> int:
        return len(self.header) + index * item_bytes(self.spec.dtype, self.spec.inner)

    def piece(self, block: int) -> str:
        return f"pieces/{self.name}.{block}"


def _write_block(
    parts: tuple[NDArray, ...], place: tuple[int, int, int], folder: Folder, arrays: list[_Array]
) -> bool:
    """Write a block's share of each array; says whether it has a null row."""
    block, first_row, first_item = place
    for array, part in zip(arrays, parts):
        data = np.ascontiguousarray(part, array.spec.dtype).reshape(-1).view(np.uint8).data
        if folder.store.is_local:
            with folder.explaining(), open(f"{folder.path}/{array.name}", "r+b") as sink:
                sink.seek(array.offset(first_item if array.spec.name == TENSOR else first_row))
                sink.write(data)
        else:  # an object cannot be written in places, so pieces are joined afterwards
            with folder.create(array.piece(block)) as sink:
                sink.write(data)
    return bool(parts[2].any())


def _join_pieces(folder: Folder, array: _Array, blocks: int) -> None:
    with folder.create(array.name) as sink:
        sink.write(array.header)
        for block in range(blocks):
            with folder.store.fs.open(f"{folder.path}/{array.piece(block)}", "rb") as piece:
                shutil.copyfileobj(piece, sink, _COPY_BUFFER)


def write_npy(rows: Rows, output: Output) -> Written:
    specs, folder = array_folders.array_specs(rows, "npy"), output.folder
    with output:
        rows = compute_chunk_sizes(rows)
        *first_rows, row_count = accumulate(rows.known_row_counts("to_npy"), initial=0)
        *first_items, item_count = accumulate(rows.known_item_counts("to_npy"), initial=0)
        arrays = [_Array(spec, item_count if spec.name == TENSOR else row_count) for spec in specs]
        for array in arrays if folder.store.is_local else ():
            with folder.create(array.name) as sink:
                sink.write(array.header)
        write = partial(_write_block, folder=folder, arrays=arrays)
        places = list(zip(range(rows.block_count), first_rows, first_items))
        blocks = array_folders.as_arrays(rows, "write-npy")
        has_null = any(streams.collect(streams.apply_each("write-npy", write, blocks, places)))
        arrays = [array for array in arrays if has_null or array.spec.name != IS_NULL]
        if not folder.store.is_local:
            in_parallel(
                "join-npy", _join_pieces, [(folder, array, rows.block_count) for array in arrays]
            )
        elif not has_null:
            folder.store.call(folder.store.fs.rm_file, f"{folder.path}/{IS_NULL}.npy")
        sizes = {array.name: array.offset(array.length) for array in arrays}
        output.commit(sizes, array_folders.details_of(rows))
    return Written(row_count, item_count, sum(sizes.values()))


class _Stored(NamedTuple):
    file: File
    start: int
    dtype: DType
    shape: Shape


def _open(file: File) -> _Stored:
    with opened(file) as handle:
        header = io.BytesIO(handle.read(0, min(file.size, _LONGEST_HEADER)).tobytes())
        is_first_version = npy_format.read_magic(header) == (1, 0)
        parse = (
            npy_format.read_array_header_1_0
            if is_first_version
            else npy_format.read_array_header_2_0
        )
        shape, fortran_order, dtype = parse(header)
        if dtype.kind not in "biufc" or not shape or (fortran_order and len(shape) > 1):
            raise ValueError("it must hold numbers or bools, in C order, with at least one axis")
        if min(shape) < 0 or header.tell() + math.prod(shape) * dtype.itemsize > file.size:
            raise ValueError("it is cut short")
    return _Stored(file, header.tell(), dtype, shape)


def _read_range(stored: _Stored, first: int, count: int) -> NDArray:
    step = item_bytes(stored.dtype, stored.shape[1:])
    with opened(stored.file) as handle:
        data = handle.read(stored.start + first * step, count * step)
    return (
        data.view(stored.dtype)
        .reshape(count, *stored.shape[1:])
        .astype(stored.dtype.newbyteorder("="), copy=False)
    )


def read_npy(folder: ArrayFolder, blocksize: int) -> Rows:
    def load(name: str, counts: Any) -> da.Array:
        stored = _open(folder.files[f"{name}.npy"])
        total, inner = stored.shape[0], stored.shape[1:]
        if counts is None or sum(counts) != total:
            step = (
                array_folders.rows_per_block(blocksize // 8, stored.dtype, inner)
                if name != TENSOR
                else max(total, 1)
            )
            counts = without_empty(
                tuple(min(step, total - first) for first in range(0, total, step))
            )
        calls = (
            (_read_range, stored, first, count)
            for first, count in zip(offsets_of(counts).tolist(), counts)
        )
        stream = streams.from_calls("read-npy", (stored.file.token, counts), calls)
        return streams.to_array(stream, counts, inner, stored.dtype.newbyteorder("="))

    names = {name.removesuffix(".npy") for name in folder.files if name.endswith(".npy")}
    return array_folders.assemble(folder, names, load, blocksize)
