"""Operations along the ragged axis: scans, differences, transforms and positions."""

from functools import partial
from typing import Any

import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.operation import Lengths, Operation, unchanged
from daskops.kernels import row_moves, scans, signals
from daskops.kernels.ndarrays import DType, NDArray
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_batches import Scratch
from daskops.kernels.runs import gather_runs, offsets_of


def _define_accumulate(row: NDArray, ufunc: np.ufunc, dtype: DType) -> NDArray:
    return ufunc.accumulate(row, axis=0, dtype=dtype.type)


ACCUMULATE = Operation(
    name="accumulate",
    kernel=scans.accumulate,
    definition=_define_accumulate,
    lengths=Lengths.SAME,
    takes_nested=True,
)
DIFFERENCES = Operation(
    name="diff",
    kernel=scans.differences,
    definition=partial(np.diff, axis=0),
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=scans.difference_lengths,
    takes_nested=True,
)
UNWRAP = Operation(
    name="unwrap",
    kernel=scans.unwrap,
    definition=partial(np.unwrap, axis=0),
    lengths=Lengths.SAME,
    takes_nested=True,
)


def _transformed(
    entry: NumpyType, function: signals.Transform, n: int | None, norm: Any
) -> NumpyType:
    return NumpyType(function(np.ones(2, entry.dtype), norm=norm).dtype, entry.inner)


def _define_transform(
    row: NDArray, function: signals.Transform, n: int | None, norm: str | None
) -> NDArray:
    if not len(row):
        return function(np.zeros((2, *row.shape[1:]), row.dtype), axis=0)[:0]
    return function(row, n, axis=0, norm=norm)


TRANSFORM = Operation(
    name="fft",
    kernel=signals.transform,
    definition=_define_transform,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=signals.transformed_lengths,
    result=_transformed,
    takes_nested=True,
    scratch=Scratch(per_row=64),  # to sort the rows by length
)


def _shifted(block: Ragged, is_inverse: bool) -> Ragged:
    lengths = block.lengths
    first = (lengths + (not is_inverse)) // 2  # the value that comes to the front
    starts = offsets_of(lengths)[:-1]
    runs = np.column_stack([starts + first, starts]), np.column_stack([lengths - first, first])
    return block.with_values(gather_runs(block.values, *map(np.ravel, runs)))


def _define_shift(row: NDArray, is_inverse: bool) -> NDArray:
    return (np.fft.ifftshift if is_inverse else np.fft.fftshift)(row, axes=0)


SHIFT = Operation(
    name="fftshift",
    kernel=_shifted,
    definition=_define_shift,
    lengths=Lengths.SAME,
    result=unchanged,
    takes_nested=True,
    scratch=Scratch(per_row=64),
)


def _local_index(block: Ragged) -> Ragged:
    return block.with_values(row_moves.local_index(block.lengths))


def _define_local_index(row: NDArray) -> NDArray:
    return np.arange(len(row), dtype=np.int64)


LOCAL_INDEX = Operation(
    name="local-index",
    kernel=_local_index,
    definition=_define_local_index,
    lengths=Lengths.SAME,
    takes_nested=True,
)
