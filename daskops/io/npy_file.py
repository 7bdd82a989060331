"""Write a dask array as one .npy file. Each task writes the bytes of its own block."""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from daskops import settings
from daskops.formats import npy_header
from daskops.graph import streams
from daskops.graph.array_grids import (
    Box,
    Chunks,
    contiguous_chunks,
    from_boxes,
    position_of,
    shape_of,
)
from daskops.graph.computation import collect
from daskops.graph.entries import Dense, as_numpy, from_array
from daskops.graph.layers import OBJECTS, array_graph
from daskops.graph.streams import Stream
from daskops.io.write_jobs import Begun, LazyWrite, Written, beginning
from daskops.kernels.memory import copied
from daskops.kernels.ndarrays import DType, NDArray, Shape, as_bytes
from daskops.plan.inputs import as_lazy
from daskops.storage.file_output import PIECES, FileOutput
from daskops.storage.locations import Location, StorageOptions, locate_file_output

# Where a block's runs are shorter, cutting the array again costs less than a write for each.
_SHORTEST_RUN_BYTES = 2**13
# C order is the more widely read, and is worth holding so many blocks at once.
_MOST_BLOCKS_GATHERED = 4


def _as_array(value: object) -> Dense:
    array = as_lazy(value)
    if array is None and not isinstance(getattr(value, "dtype", None), np.dtype):
        raise TypeError(
            f"to_npy takes a TensorList, a Table or an array, not {type(value).__name__}; make "
            "one with tensor_list(), table(), np.asarray() or a reader"
        )
    dense = as_numpy(value) if array is None else array
    if not npy_header.can_hold(dense.dtype):
        raise TypeError(
            f"an .npy file cannot hold {dense.dtype} without a pickle, or cannot name it; cast "
            "the array with astype() first"
        )
    return dense


def _shape_as_block(block: Any) -> NDArray:
    return np.array(block.shape, np.int64, ndmin=block.ndim + 1)


def _with_known_chunks(array: da.Array) -> da.Array:
    """Unlike ``compute_chunk_sizes``, this keeps the results of users' functions for the write."""
    if not any(map(math.isnan, array.shape)):
        return array
    axes = tuple(range(array.ndim))
    measured = da.blockwise(
        _shape_as_block,
        (*axes, array.ndim),
        array,
        axes,
        new_axes={array.ndim: array.ndim},
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * (array.ndim + 1), np.int64),
    )
    shapes = np.concatenate(collect(from_array(measured)))
    chunks = [
        tuple(shapes[..., axis].max(axis=axes[:axis] + axes[axis + 1 :]).tolist()) for axis in axes
    ]
    return da.Array(array.dask, array.name, tuple(chunks), meta=array)


def _last_cut_axis(chunks: Chunks) -> int:
    return max((axis for axis, sizes in enumerate(chunks) if len(sizes) > 1), default=0)


def _gathered_bytes(array: da.Array, takes_runs: bool) -> int:
    """How much must be in memory at once to write in C order; 0 if the blocks will do as they are.

    A block is some runs of the file's bytes. Only a disk takes more than one from a block.
    """
    largest = tuple(map(max, array.chunks))
    last = _last_cut_axis(array.chunks)
    first = next((axis for axis, size in enumerate(largest) if size > 1), last)
    run_bytes = math.prod(largest[last:]) * array.itemsize
    if first >= last or not array.size or (takes_runs and run_bytes >= _SHORTEST_RUN_BYTES):
        return 0
    return int(largest[first] * math.prod(array.shape[first + 1 :]) * array.itemsize)


def _in_file_order(array: da.Array, takes_runs: bool, blocksize: int) -> tuple[da.Array, bool]:
    """The array in blocks that can be written, and whether it is transposed for Fortran order."""
    in_c_order = _gathered_bytes(array, takes_runs)
    is_fortran = (
        in_c_order > _MOST_BLOCKS_GATHERED * blocksize
        and _gathered_bytes(array.T, takes_runs) < in_c_order
    )
    if is_fortran:
        array = array.T
    if _gathered_bytes(array, takes_runs):
        array = array.rechunk(contiguous_chunks(array.shape, array.itemsize, blocksize))
    return array, is_fortran


class _Target(NamedTuple):
    label: str
    header: bytes
    dtype: DType
    shape: Shape
    last_cut_axis: int

    def checked(self, block: Any, box: Box) -> NDArray:
        """Dask takes a function's word for its blocks, and a wrong one would spoil the file."""
        values = as_numpy(block)
        if values.shape != shape_of(box) or not np.can_cast(values.dtype, self.dtype):
            raise ValueError(
                f"{self.label}: a block has the shape {values.shape} and the dtype "
                f"{values.dtype}, but its array promises {shape_of(box)} and {self.dtype}"
            )
        is_ready = values.flags.c_contiguous and values.dtype == self.dtype
        return values if is_ready else copied(values, self.dtype)


def _write_block(block: Any, box: Box, begun: Begun, target: _Target) -> NDArray:
    """Gives the number of values that it wrote, as a block of one."""
    values, staging = target.checked(block, box), begun.output.staging
    corner = tuple(side.start for side in box)
    for run in np.ndindex(values.shape[: target.last_cut_axis]) if values.size else ():
        start = (*map(operator.add, corner, run), *corner[len(run) :])
        position = position_of(start, target.shape)
        data = as_bytes(values[(*run, ...)]).data
        if position:
            offset = len(target.header) + position * values.itemsize
            staging.write_piece(PIECES, offset, offset, data)
        else:  # the header goes with it, since a store joins only large pieces by itself
            staging.write_piece(PIECES, 0, 0, target.header + data)
    if values.size:
        staging.sync(PIECES)
    return np.full((1,) * values.ndim, values.size)


def _commit(counts: Any, begun: Begun, header: bytes, written: Written) -> NDArray:
    output = begun.output
    assert isinstance(output, FileOutput)
    try:
        if not written.values:
            output.staging.write_piece(PIECES, 0, 0, header)
            output.staging.sync(PIECES)
        output.commit_file(written.nbytes)
    finally:
        begun.discard()
    return streams.boxed(written)


def _planned(source: Dense, output: FileOutput, begun: Stream) -> tuple[da.Array, Any]:
    """An array that writes the blocks, and the function that then commits them."""
    blocksize = settings.blocksize()
    if isinstance(source, da.Array):
        array = _with_known_chunks(source)
    else:
        chunks = contiguous_chunks(source.shape, source.itemsize, blocksize)
        array = from_boxes(f"array-{output.run}", source.__getitem__, chunks, source.dtype)
    shape = tuple(map(int, array.shape))
    array, is_fortran = _in_file_order(array, output.takes_runs, blocksize)
    header = npy_header.header_of(array.dtype, shape, is_fortran)
    size = len(header) + math.prod(shape) * array.itemsize
    output.require_size("the file", size)
    target = _Target(output.label, header, array.dtype, array.shape, _last_cut_axis(array.chunks))
    axes = tuple(range(array.ndim))
    boxes = from_boxes(f"boxes-{output.run}", streams.same, array.chunks, np.dtype(object))
    counts = da.blockwise(
        partial(_write_block, target=target),
        axes,
        *(array, axes, boxes, axes, _without_axes(begun), ()),
        name=f"write-npy-{output.run}",
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * array.ndim, np.int64),
        align_arrays=False,
    )
    written = Written(shape[0] if shape else 1, math.prod(shape), size)
    return counts, partial(_commit, header=header, written=written)


def _without_axes(stream: Stream) -> da.Array:
    """One object, which Dask then hands to every block's task."""
    name = f"one-{stream.name}"
    return da.Array(array_graph(name, stream, 0), name, (), meta=np.empty((), object))


def write_array(
    value: object, path: Location, overwrite: bool, options: StorageOptions, is_lazy: bool
) -> Written | LazyWrite:
    source = _as_array(value)
    output = locate_file_output(path, overwrite, options)
    if is_lazy:
        output.check()
        begun = beginning(output)
        counts, commit = _planned(source, output, begun)
        inputs = counts.sum(), (), _without_axes(begun), ()
        name = f"commit-{output.run}"
        end = da.blockwise(commit, (0,), *inputs, new_axes={0: 1}, name=name, meta=OBJECTS)
        return LazyWrite(end, output.label)
    with output.writing():
        counts, commit = _planned(source, output, streams.from_objects("begun", [Begun(output)]))
        # An array that is here already is not sent to a cluster.
        done = counts.compute(scheduler=None if isinstance(source, da.Array) else "threads")
        return commit(done, Begun(output))[0]
