"""Turn rows into dense arrays: padded, stacked or packed."""

from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from daskops.kernels import within_rows
from daskops.kernels.arrays import DType, NDArray, exact_scalar, offsets_of
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.recut import recut, without_empty
from daskops.ragged.rows import Rows, as_array


def filler(value: Any, dtype: DType, argument: str) -> NDArray:
    """Like `exact_scalar`, with 0 standing for the dtype's own default."""
    return (
        np.zeros((), dtype)
        if type(value) is int and not value
        else exact_scalar(value, dtype, argument)
    )


def _longest(block: Block) -> int:
    return int(block.lengths.max(initial=0))


def longest_row(rows: Rows) -> int:
    if rows.length is not None:
        return rows.length
    return max(streams.collect(streams.apply("longest-row", _longest, rows.structure)))


def _pad(block: Block, length: int, value: NDArray) -> NDArray:
    return within_rows.pad(
        block.values, offsets_of(block.lengths)[:-1], block.lengths, length, value
    )


def pad(rows: Rows, length: int, value: Any, blocksize: int) -> da.Array:
    fill, counts = filler(value, rows.dtype, "value"), rows.row_counts
    step = max(int(4 * blocksize // max(rows.budget(blocksize).item * length, 1)), 1)
    if counts and max(counts) > step:  # one long row can make a padded block huge
        rows = rows.recut(tuple(min(step, n - at) for n in counts for at in range(0, n, step)))
    padded = streams.apply("pad", _pad, rows.data, length=length, value=fill)
    return as_array(padded, rows.row_counts, (length, *rows.inner), rows.dtype)


def _stack(block: Block, length: int) -> NDArray:
    if (wrong := (block.lengths != length) & ~block.null_mask()).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"rows of different lengths cannot be stacked: {block.name_row(row)} has length "
            f"{block.lengths[row]} and another has {length}; use pad() to make them equal"
        )
    if (block.lengths != length).any():
        block = within_rows.resize_null_rows(block, length)
    return block.values.reshape(len(block), length, *block.values.shape[1:])


def stack(rows: Rows) -> da.Array:
    length = longest_row(rows)
    stacked = streams.apply("stack", _stack, rows.data, length=length)
    return as_array(stacked, rows.row_counts, (length, *rows.inner), rows.dtype)


def _end_to_end(block: Block, eos: NDArray | None) -> NDArray:
    return block.values if eos is None else within_rows.append_to_rows(block, eos)


def _lines(values: NDArray, length: int, value: NDArray) -> NDArray:
    if short := -len(values) % length:
        values = np.concatenate([values, np.full((short, *values.shape[1:]), value)])
    return values.reshape(len(values) // length, length, *values.shape[1:])


def pack(rows: Rows, length: int, eos: Any, keep_remainder: bool, value: Any) -> da.Array:
    have = rows.known_item_counts("pack")
    end = None if eos is None else exact_scalar(eos, rows.dtype, "eos")
    if end is not None:
        have = tuple(items + count for items, count in zip(have, rows.known_row_counts("pack")))
    edges = [total - total % length for total in accumulate(have, initial=0)]
    if keep_remainder:
        edges[-1] = sum(have)
    want = without_empty(tuple(stop - start for start, stop in pairwise(edges)))
    flat = recut(streams.apply("end-to-end", _end_to_end, rows.data, eos=end), have, want)
    lines = streams.apply(
        "pack", _lines, flat, length=length, value=filler(value, rows.dtype, "value")
    )
    return as_array(lines, tuple(-(-n // length) for n in want), (length, *rows.inner), rows.dtype)
