"""Select, sort and index within each row."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from daskops.kernels import within_rows
from daskops.kernels.arrays import NDArray, Shape, owned
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.align import (
    align_lists,
    align_to_rows,
    as_dense,
    check_same_lengths,
    check_size,
    inner_shape,
)
from daskops.ragged.elementwise import combined, map_values, united_nulls
from daskops.ragged.reduce import empty_result
from daskops.ragged.rows import Rows, as_array


def by_slice(rows: Rows, window: slice) -> Rows:
    if window == slice(None):
        return rows
    length = len(range(rows.length or 0)[window])  # also refuses bounds that are not integers
    window = slice(
        *(
            None if n is None else operator.index(n)
            for n in (window.start, window.stop, window.step)
        )
    )
    return rows.reshape_rows(
        lambda stream: streams.apply("slice-within", within_rows.slice_rows, stream, window=window),
        length=None if rows.length is None else length,
        item_counts=None,
    )


class _InnerIndex:
    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = (slice(None), *key)

    def __call__(self, values: NDArray) -> NDArray:
        return owned(values[self.key])


def by_inner_key(rows: Rows, key: tuple[Any, ...]) -> Rows:
    if all(isinstance(part, slice) and part == slice(None) for part in key):
        return rows
    picks = [part for part in key if not (part is None or isinstance(part, slice))]
    if len(picks) > 1 and any(np.ndim(part) for part in picks):
        raise IndexError(
            "a list of positions on an inner axis cannot be combined with other positions"
        )
    return map_values("index-inner", _InnerIndex(key), rows)


def _compress(block: Block, mask: Block) -> Block:
    check_same_lengths(block, mask)
    return replace(within_rows.compress(block, mask.values), is_null=united_nulls([block, mask]))


def by_mask(rows: Rows, mask: Rows) -> Rows:
    if any(size != 1 for size in mask.inner):
        raise ValueError(
            f"a mask of shape {mask.element_shape} must have one entry for each step along the "
            "ragged axis; reduce its inner axes with any() or all()"
        )
    mask = align_lists(rows, mask)
    data = streams.apply("mask-values", _compress, rows.data, mask.data)
    return combined([rows, mask], data, outline=None, length=None, item_counts=None)


def rearrange(rows: Rows, kernel: Callable[[Block], Block], dtype: Any) -> Rows:
    return rows.with_data(streams.apply(kernel.__name__, kernel, rows.data), dtype=np.dtype(dtype))


def _check_indices(rows: Rows, dtype: Any, inner: Shape) -> None:
    if dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {dtype}")
    if inner and (
        len(inner) != len(rows.inner) or any(a not in (1, b) for a, b in zip(inner, rows.inner))
    ):
        raise ValueError(
            f"indices with the inner shape {inner} do not fit rows of shape {rows.element_shape}"
        )


def _take_many(block: Block, indices: Block, empty: NDArray | None) -> Block:
    check_size(indices, len(block), "the list of indices")
    values = within_rows.take(block, indices.values, indices.lengths, empty)
    return replace(
        block, values=values, lengths=indices.lengths, is_null=united_nulls([block, indices])
    )


def take_many(rows: Rows, indices: Rows, empty: Any) -> Rows:
    _check_indices(rows, indices.dtype, indices.inner)
    indices = align_lists(rows, indices, same_lengths=False)
    fill = None if empty is None else empty_result(empty, rows.dtype)
    data = streams.apply("take-within", _take_many, rows.data, indices.data, empty=fill)
    return combined(
        [rows, indices], data, outline=None, length=indices.length, item_counts=indices.item_counts
    )


def _take_one(
    block: Block, indices: Any = None, *, same: Any, keepdims: bool, empty: NDArray | None
) -> NDArray:
    indices = np.full(len(block), same) if indices is None else np.asarray(as_dense(indices))
    check_size(indices, len(block), "the array of indices")
    out = within_rows.take(
        block, indices[:, 0] if keepdims else indices, np.ones(len(block), np.int64), empty
    )
    return out[:, None] if keepdims else out


def take_one(rows: Rows, indices: Any, empty: Any) -> da.Array:
    indices = as_dense(indices)
    same = np.asarray(indices) if indices.ndim == 0 else None
    inner = () if same is not None else inner_shape(indices, "the array of indices")
    keepdims = len(inner) == len(rows.inner) + 1 and inner[0] == 1
    _check_indices(rows, indices.dtype, inner[keepdims:])
    inputs = [] if same is not None else [align_to_rows(indices, rows, "the array of indices")]
    fill = empty_result(empty, rows.dtype)
    taken = streams.apply(
        "take-one", _take_one, rows.data, *inputs, same=same, keepdims=keepdims, empty=fill
    )
    return as_array(taken, rows.row_counts, (1,) * keepdims + rows.inner, rows.dtype)
