"""Turn rows into dense arrays: padded or stacked."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.columns.tree import List
from daskops.columns.types import NumpyType
from daskops.compute.list_calls import apply
from daskops.compute.operation import Call, Lengths, Operation, needs_one_level
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.entries import Entries
from daskops.kernels import row_moves
from daskops.kernels.ndarrays import DType, NDArray, wide_enough
from daskops.kernels.ragged import Ragged
from daskops.kernels.runs import offsets_of
from daskops.plan.frame import Frame


def filler(value: Any, dtype: DType, argument: str) -> NDArray:
    """Like `exact_scalar`, with 0 standing for the dtype's own default, and text never cut."""
    if type(value) is int and not value:
        return np.zeros((), dtype)
    return exact_scalar(value, wide_enough(dtype, value), argument)


def check_side(side: object) -> str:
    if side not in ("right", "left"):
        raise ValueError(f"side must be 'right' or 'left', not {side!r}")
    return str(side)


def _longest(block: List | Ragged) -> int:
    return int(block.lengths.max(initial=0))


def longest_row(rows: Frame, action: str) -> int:
    if rows.list_type.ragged_rank > 1:
        raise needs_one_level(action)
    if rows.list_type.length is not None:
        return rows.list_type.length
    return max(collect(streams.apply("longest-row", _longest, rows.numbers.blocks.structure)))


def _pad(block: Ragged, length: int, value: NDArray, side: str) -> NDArray:
    starts = offsets_of(block.lengths)[:-1]
    return row_moves.pad(block.values, starts, block.lengths, length, value, side)


def _pad_whole_rows(block: Ragged, length: int, value: NDArray, side: str) -> NDArray:
    if _longest(block) > length:
        raise ValueError(
            f"the longest row had {length} values when it was computed, and "
            f"{block.name_row(int(block.lengths.argmax()))} has {_longest(block)} now; persist() a "
            "list that depends on random numbers or on changing data"
        )
    return _pad(block, length, value, side)


def _define_pad(row: NDArray, length: int, value: NDArray, side: str) -> NDArray:
    padding = np.full((max(length - len(row), 0), *row.shape[1:]), value)
    return np.concatenate([padding, row[:length]] if side == "left" else [row[:length], padding])


def _lines(entry: NumpyType, length: int, value: NDArray | None = None, **_: object) -> NumpyType:
    return NumpyType(entry.dtype if value is None else value.dtype, (length, *entry.inner))


PAD = Operation(
    name="pad", kernel=_pad, definition=_define_pad, lengths=Lengths.REMOVED, result=_lines
)


PAD_WHOLE_ROWS = replace(PAD, kernel=_pad_whole_rows)


def _stack(block: Ragged, length: int) -> NDArray:
    if (wrong := (block.lengths != length) & ~block.null_mask()).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"rows of different lengths cannot be stacked: {block.name_row(row)} has length "
            f"{block.lengths[row]} and another has {length}; pad() cuts or fills them"
        )
    if (block.lengths != length).any():
        block = row_moves.resize_null_rows(block, length)
    return block.values.reshape(len(block), length, *block.values.shape[1:])


def _define_stack(row: NDArray, length: int) -> NDArray:
    return row


STACK = Operation(
    name="stack",
    kernel=_stack,
    definition=_define_stack,
    lengths=Lengths.REMOVED,
    result=_lines,
)


def pad(rows: Frame, length: int | None, value: Any, side: str) -> Entries:
    operation = PAD_WHOLE_ROWS if length is None else PAD
    length = longest_row(rows, "pad") if length is None else length
    fill = filler(value, rows.list_type.dtype, "value")
    padded = apply(
        Call(operation, {"length": length, "value": fill, "side": check_side(side)}), rows
    )
    assert isinstance(padded, Entries)
    return padded


def stack(rows: Frame, length: int | None) -> Entries:
    length = longest_row(rows, "tensor_list_stack") if length is None else length
    stacked = apply(Call(STACK, {"length": length}), rows)
    assert isinstance(stacked, Entries)
    return stacked
