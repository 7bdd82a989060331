"""A Zarr group. Blocks are cut again to match its chunks, so that no two tasks write to one."""

from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from daskops.io import array_folders
from daskops.io.array_folders import IS_NULL, TENSOR, ArrayFolder
from daskops.io.output import Folder, Output
from daskops.io.store import File, Store
from daskops.io.write_parts import Written
from daskops.kernels.arrays import NDArray, offsets_of
from daskops.ragged import streams
from daskops.ragged.recut import recut
from daskops.ragged.rows import Rows
from daskops.ragged.sizing import compute_chunk_sizes

_CHUNKS_A_BLOCK = 8  # so that a reader whose blocks are cut elsewhere decodes little twice


def _zarr() -> Any:
    try:
        import zarr
    except ImportError:
        raise ModuleNotFoundError(
            "Zarr needs the package zarr: install daskops with its zarr extra", name="zarr"
        ) from None
    return zarr


def _zarr_store(store: Store, path: str, read_only: bool) -> Any:
    storage = _zarr().storage
    if store.is_local:
        return storage.LocalStore(path, read_only=read_only)
    return storage.FsspecStore.from_mapper(store.fs.get_mapper(path), read_only=read_only)


def _write_range(part: NDArray, first: int, folder: Folder, options: dict[str, Any]) -> bool:
    """Says whether any value is true."""
    # Encoded in memory: Zarr's own stores would make the folder again after a failed write.
    zarr = _zarr()
    encoded: dict[str, Any] = {}
    zarr.create_array(zarr.storage.MemoryStore(encoded), zarr_format=3, **options)[
        first : first + len(part)
    ] = part
    for key, chunk in encoded.items():
        if not key.endswith("zarr.json"):
            with folder.create(key) as sink:
                sink.write(chunk.to_bytes())
    return part.dtype == bool and bool(part.any())


def _pair(index: int, result: bool) -> tuple[int, bool]:
    return index, result


def write_zarr(rows: Rows, output: Output, blocksize: int) -> Written:
    specs, folder, zarr = array_folders.array_specs(rows, "zarr"), output.folder, _zarr()
    with output:
        rows = compute_chunk_sizes(rows)
        row_counts, item_counts = (
            rows.known_row_counts("to_zarr"),
            rows.known_item_counts("to_zarr"),
        )
        blocks, writes = array_folders.as_arrays(rows, "write-zarr"), []
        with folder.explaining():
            group = zarr.create_group(
                _zarr_store(folder.store, folder.path, read_only=False), zarr_format=3
            )
        for index, (name, dtype, inner) in enumerate(specs):
            have = item_counts if name == TENSOR else row_counts
            total = sum(have)
            chunk = max(
                min(
                    array_folders.rows_per_block(blocksize // _CHUNKS_A_BLOCK, dtype, inner), total
                ),
                1,
            )
            options = {
                "name": name,
                "shape": (total, *inner),
                "dtype": dtype,
                "chunks": (chunk, *(max(size, 1) for size in inner)),
                "config": {"write_empty_chunks": True},  # so that a missing chunk is never normal
            }
            with folder.explaining():
                group.create_array(**options)
            firsts = range(0, max(total, 1), chunk * _CHUNKS_A_BLOCK)
            want = tuple(min(firsts.step, total - first) for first in firsts)
            aligned = recut(streams.apply("zarr-array", itemgetter(index), blocks), have, want)
            writes.append(
                streams.apply_each(
                    "write-zarr",
                    partial(_write_range, folder=folder, options=options),
                    aligned,
                    list(firsts),
                )
            )
        calls = (
            (_pair, i, TaskRef((stream.name, j)))
            for i, stream in enumerate(writes)
            for j in range(stream.npartitions)
        )
        results = streams.collect(streams.from_calls("write-zarr-done", folder.path, calls, writes))
        if not any(found for index, found in results if specs[index].name == IS_NULL):
            with folder.explaining():
                del group[IS_NULL]
        sizes = output.written()
        output.commit(sizes, array_folders.details_of(rows))
    return Written(sum(row_counts), sum(item_counts), sum(sizes.values()))


def _read_range(array: Any, first: int, count: int, files: list[File]) -> NDArray:
    try:
        with files[0].store.explaining(files[0].path.rpartition("/")[0]):
            return array[first : first + count]
    finally:
        for file in files:  # Zarr reads a chunk that has gone as zeros
            file.require_unchanged()


def read_zarr(folder: ArrayFolder, blocksize: int) -> Rows:
    zarr = _zarr()

    def load(name: str, counts: Any) -> da.Array:
        path = f"{folder.path}/{name}"
        with folder.store.explaining(path):
            array = zarr.open_array(_zarr_store(folder.store, path, read_only=True), mode="r")
        if array.dtype.kind not in "biufc" or not array.shape:
            raise ValueError(
                f"its array {name!r} must hold numbers or bools, with at least one axis"
            )
        total, chunk = array.shape[0], array.chunks[0]
        if counts is None or sum(counts) != total:
            counts = tuple(min(chunk, total - first) for first in range(0, total, chunk)) or (0,)

        def files(first: int, count: int) -> list[File]:
            chunks = range(first // chunk, -(-(first + count) // chunk))
            names = [
                f"{name}/zarr.json",
                *(f"{name}/c/{i}" + "/0" * (array.ndim - 1) for i in chunks),
            ]
            return [folder.files[own] for own in names if own in folder.files]

        calls = (
            (_read_range, array, first, n, files(first, n))
            for first, n in zip(offsets_of(counts).tolist(), counts)
        )
        token = [file.token for own, file in folder.files.items() if own.startswith(f"{name}/")]
        return streams.to_array(
            streams.from_calls("read-zarr", (token, counts), calls),
            counts,
            array.shape[1:],
            array.dtype,
        )

    names = {
        name.removesuffix("/zarr.json") for name in folder.files if name.endswith("/zarr.json")
    }
    return array_folders.assemble(folder, names, load, blocksize)
