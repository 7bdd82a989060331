"""A Zarr group. Blocks are cut again to match its chunks, so that no two tasks write to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from daskops.formats import zarr_arrays
from daskops.formats.zarr_arrays import METADATA, ZarrArray
from daskops.graph.gather import chained, recut_stream
from daskops.graph.streams import Stream
from daskops.io import array_folders
from daskops.io.array_folders import IS_NULL, ArrayFolder, Arrays, ArrayToWrite
from daskops.io.write_jobs import Job, RunAll, Staged, Written
from daskops.kernels.block_cuts import in_steps
from daskops.kernels.ndarrays import NDArray, entry_size
from daskops.plan.frame import Frame
from daskops.storage.output import Output, Staging

# A block is several chunks, so that a reader whose blocks are cut elsewhere decodes little twice.
_CHUNKS_A_BLOCK = 8


@dataclass(frozen=True)
class _Chunks:
    """What one task has written."""

    sizes: dict[str, int]
    has_null: bool


def _put(files: Mapping[str, bytes], staging: Staging) -> dict[str, int]:
    for name, data in files.items():
        with staging.create(name) as sink:
            sink.write(data)
    return {name: len(data) for name, data in files.items()}


def _write_range(
    first: int, entries: NDArray, staging: Staging, options: dict[str, Any]
) -> _Chunks:
    sizes = _put(zarr_arrays.encode(options, first, entries), staging)
    return _Chunks(sizes, options["name"] == IS_NULL and bool(entries.any()))


def _options(array: ArrayToWrite, blocksize: int) -> dict[str, Any]:
    total = sum(array.counts)
    entry_bytes = max(entry_size(array.dtype, array.inner), 1)
    chunk = max(min(blocksize // _CHUNKS_A_BLOCK // entry_bytes, total), 1)
    chunks = (chunk, *(max(size, 1) for size in array.inner))
    return {
        "name": array.name,
        "shape": (total, *array.inner),
        "dtype": array.dtype,
        "chunks": chunks,
    }


def _writes(array: ArrayToWrite, options: dict[str, Any], staged: Staged) -> Stream:
    sizes = in_steps([sum(array.counts)], options["chunks"][0] * _CHUNKS_A_BLOCK)
    aligned = recut_stream(array.stream, array.counts, sizes)
    firsts = list(accumulate(sizes[:-1], initial=0))
    return staged("write-zarr", partial(_write_range, options=options), aligned, each=firsts)


def _commit(
    output: Output,
    written: list[_Chunks],
    run_all: RunAll,
    metadata: Mapping[str, bytes],
    details: dict[str, Any],
    totals: tuple[int, int],
) -> Written:
    sizes = {name: size for chunks in written for name, size in chunks.sizes.items()}
    sizes |= _put(metadata, output.staging)
    if not any(chunks.has_null for chunks in written):
        for name in [name for name in sizes if name.startswith(f"{IS_NULL}/")]:
            output.staging.remove(name)
            del sizes[name]
    output.commit(sizes, details)
    return Written(*totals, sum(sizes.values()))


def plan_zarr(planned: Arrays, blocksize: int, output: Output, staged: Staged) -> Job:
    arrays = planned.sized()
    all_options = [_options(array, blocksize) for array in arrays]
    metadata = {
        n: data for options in all_options for n, data in zarr_arrays.encode(options).items()
    }
    writes = [_writes(array, options, staged) for array, options in zip(arrays, all_options)]
    totals = array_folders.totals(arrays)
    commit = partial(_commit, metadata=metadata, details=planned.details, totals=totals)
    return Job(chained(writes, None), commit)


def read_zarr(folder: ArrayFolder, blocksize: int) -> Frame:
    def open_array(name: str) -> ZarrArray:
        prefix = f"{name}/"
        files = {
            n.removeprefix(prefix): file for n, file in folder.files.items() if n.startswith(prefix)
        }
        return ZarrArray(folder.store, f"{folder.path}/{name}", files)

    is_group = bool(folder.details) or METADATA in folder.files
    if not is_group and f"{array_folders.TENSOR}/{METADATA}" in folder.files:
        # It holds the manifest, without which a lost chunk would be read as zeros.
        raise ValueError(
            f"{folder.store.label(folder.path)}: the output is not whole: {METADATA!r} is missing"
        )
    suffix = f"/{METADATA}"
    names = {name.removesuffix(suffix) for name in folder.files if name.endswith(suffix)}
    return array_folders.assemble(folder, names, open_array, blocksize)
