"""A folder of .npy files. Tasks write and read byte ranges of them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from daskops.formats.npy_header import NpyArray, header_of
from daskops.io import array_folders
from daskops.io.array_folders import IS_NULL, ArrayFolder, Arrays, ArrayToWrite
from daskops.io.write_jobs import Job, RunAll, Staged, Written
from daskops.kernels.ndarrays import DType, NDArray, entry_size
from daskops.plan.frame import Frame
from daskops.storage.output import Output, Staging

_NULL_MARKS = f"{IS_NULL}.npy"


class _File(NamedTuple):
    name: str
    dtype: DType
    header: bytes


def _offsets(array: ArrayToWrite, header: bytes) -> list[int]:
    """Where each block's bytes start in the file, and then its size."""
    step = entry_size(array.dtype, array.inner)
    return list(accumulate((count * step for count in array.counts), initial=len(header)))


def _write_block(
    place: tuple[int, Sequence[int]], *arrays: NDArray, staging: Staging, files: Sequence[_File]
) -> bool:
    """Write a block's share of each file; says whether it has a null row."""
    block, offsets = place
    for file, offset, array in zip(files, offsets, arrays):
        data = np.ascontiguousarray(array, file.dtype).reshape(-1).view(np.uint8).data
        staging.write_piece(file.name, block + 1, offset, data)
    for file in files:
        staging.sync(file.name)
    return any(array.any() for file, array in zip(files, arrays) if file.name == _NULL_MARKS)


def _finish(file: _File, staging: Staging, blocks: int) -> None:
    staging.write_piece(file.name, 0, 0, file.header)
    staging.sync(file.name)
    staging.join_pieces(file.name, blocks + 1)


def _commit(
    output: Output,
    have_nulls: list[bool],
    run_all: RunAll,
    files: Sequence[_File],
    sizes: Mapping[str, int],
    details: dict[str, Any],
    totals: tuple[int, int],
) -> Written:
    if not any(have_nulls):
        sizes = {name: size for name, size in sizes.items() if name != _NULL_MARKS}
        output.staging.remove(_NULL_MARKS)
    finish = partial(_finish, staging=output.staging, blocks=len(have_nulls))
    run_all(finish, [file for file in files if file.name in sizes])
    output.commit(sizes, details)
    return Written(*totals, sum(sizes.values()))


def plan_npy(planned: Arrays, output: Output, staged: Staged) -> Job:
    arrays = planned.sized()
    files = [
        _File(
            f"{array.name}.npy",
            array.dtype,
            header_of(array.dtype, (sum(array.counts), *array.inner)),
        )
        for array in arrays
    ]
    *offsets, ends = zip(*(_offsets(array, file.header) for array, file in zip(arrays, files)))
    sizes = {file.name: end for file, end in zip(files, ends)}
    for name, size in sizes.items():
        output.require_size(name, size)
    write, inputs = partial(_write_block, files=files), [array.stream for array in arrays]
    blocks = staged("write-npy", write, *inputs, each=list(enumerate(offsets)))
    totals = array_folders.totals(arrays)
    return Job(
        blocks, partial(_commit, files=files, sizes=sizes, details=planned.details, totals=totals)
    )


def read_npy(folder: ArrayFolder, blocksize: int) -> Frame:
    def open_array(name: str) -> NpyArray:
        return NpyArray.open(folder.files[f"{name}.npy"])

    names = {name.removesuffix(".npy") for name in folder.files if name.endswith(".npy")}
    return array_folders.assemble(folder, names, open_array, blocksize)
