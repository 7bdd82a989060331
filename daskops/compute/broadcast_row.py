"""An array that stands for every row alike, as a kernel or fixed weights do."""

from typing import Any

import dask.array as da
import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.list_calls import apply_to_list
from daskops.compute.operation import Call, Lengths, Operation
from daskops.graph.entries import as_numpy
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_batches import Scratch
from daskops.kernels.row_moves import local_index
from daskops.plan.frame import Frame


def in_memory(value: Any, what: str) -> NDArray:
    """A copy, so that a later change to the user's array changes no result."""
    if isinstance(value, da.Array):
        raise TypeError(f"{what} must be in memory, since every task needs all of it; compute() it")
    return np.array(as_numpy(value))


def _does_not_fit(what: str, size: int, row: str, length: int) -> ValueError:
    return ValueError(
        f"{what} has length {size}, and {row} has length {length}; for rows of different "
        "lengths, pass a list"
    )


def _tile(block: Ragged, entries: NDArray, what: str) -> Ragged:
    lengths = block.lengths
    differs = (lengths != len(entries)) & (lengths > 0) & ~block.null_mask()
    if differs.any():
        row = int(differs.argmax())
        raise _does_not_fit(what, len(entries), block.name_row(row), lengths[row])
    # A null row may be of any length.
    return block.with_values(entries.take(local_index(lengths), axis=0, mode="clip"))


def _define_tile(row: NDArray, entries: NDArray, what: str) -> NDArray:
    return entries[: len(row)]


def _result(_: NumpyType, entries: NDArray, what: str) -> NumpyType:
    return NumpyType(entries.dtype, entries.shape[1:])


TILE = Operation(
    name="tile",
    kernel=_tile,
    definition=_define_tile,
    lengths=Lengths.SAME,
    result=_result,
    takes_nested=True,
    scratch=Scratch(per_value=8),
)


def in_each_row(entries: NDArray, rows: Frame, what: str) -> Frame:
    """A list with `entries` in place of each row, which must be as long, or empty."""
    if not len(entries):
        raise ValueError(f"{what} is empty")
    length = rows.list_type.length if rows.list_type.ragged_rank == 1 else None
    if length and length != len(entries):
        raise _does_not_fit(what, len(entries), "each row", length)
    return apply_to_list(Call(TILE, {"entries": entries, "what": what}), rows)
