"""Dask arrays of any number of axes, each of whose blocks is made from its place."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from daskops.graph.cluster import check_environment
from daskops.kernels.block_cuts import Counts, in_steps
from daskops.kernels.ndarrays import DType, Shape

# A block's place in its array: a slice for each axis.
Box = tuple[slice, ...]
Chunks = tuple[Counts, ...]


def contiguous_steps(shape: Shape, itemsize: int, blocksize: int) -> Shape:
    """The largest box of at most `blocksize` bytes, or one value, that is contiguous in C order."""
    if 0 in shape:
        return shape
    steps = []
    items_left = max(blocksize // itemsize, 1)
    for size in reversed(shape):
        steps.append(min(size, items_left))
        items_left = max(items_left // size, 1)
    return tuple(reversed(steps))


def contiguous_chunks(shape: Shape, itemsize: int, blocksize: int) -> Chunks:
    steps = contiguous_steps(shape, itemsize, blocksize)
    return tuple(in_steps([size], step) for size, step in zip(shape, steps))


def shape_of(box: Box) -> Shape:
    return tuple(side.stop - side.start for side in box)


def position_of(corner: Shape, shape: Shape) -> int:
    """How many values come before this one in C order."""
    position = 0
    for index, size in zip(corner, shape):
        position = position * size + index
    return position


class _Maker:
    """Enough of an array for ``da.from_array``, whose layer fuses with the steps that follow."""

    def __init__(self, make: Callable[[Box], Any], shape: Shape, dtype: DType) -> None:
        self.make, self.shape, self.dtype, self.ndim = make, shape, dtype, len(shape)


def _block_at(maker: _Maker, box: Box) -> Any:
    return maker.make(box)


def from_boxes(name: str, make: Callable[[Box], Any], chunks: Chunks, dtype: DType) -> da.Array:
    """An array whose blocks are ``make(box)``. Each worker is sent `make` once."""
    check_environment()
    maker = _Maker(make, tuple(map(sum, chunks)), dtype)
    meta = np.empty((0,) * len(chunks), dtype)
    return da.from_array(maker, chunks, name=name, getitem=_block_at, asarray=False, meta=meta)
