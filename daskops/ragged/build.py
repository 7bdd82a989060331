"""Make a list from elements that are in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from daskops.arrow.target import merge_shapes
from daskops.kernels.arrays import DType, PartialShape, Shape, item_bytes, offsets_of
from daskops.kernels.block import Block, no_values
from daskops.kernels.cuts import Budget, cut_rows
from daskops.ragged import streams
from daskops.ragged.align import Dense, as_dense
from daskops.ragged.parts import with_values
from daskops.ragged.rows import Rows


def from_blocks(blocks: Sequence[Block], length: int | None, **details: Any) -> Rows:
    """A list of blocks that are in memory already."""
    row_counts = tuple(map(len, blocks))
    blocks = [
        replace(block, first_row=first)
        for block, first in zip(blocks, accumulate(row_counts, initial=0))
    ]
    return Rows(
        streams.from_objects("rows", blocks),
        blocks[0].values.dtype,
        length,
        blocks[0].values.shape[1:],
        row_counts,
        tuple(len(block.values) for block in blocks),
        outline=streams.from_objects("outline", [block.outline() for block in blocks]),
        **details,
    )


def _common_dtype(given: Sequence[Any], arrays: dict[int, Dense]) -> DType:
    """Arrays must agree. Python lists adapt to them, and an empty element has no say."""
    filled = {i: array for i, array in arrays.items() if array.size} or arrays
    for i, array in filled.items():
        if array.dtype.hasobject and not hasattr(given[i], "dtype"):
            raise TypeError(f"element {i} holds something other than numbers, such as None")
    typed = {array.dtype: i for i, array in filled.items() if hasattr(given[i], "dtype")}
    if len(typed) > 1 and any(dtype.kind not in "SU" for dtype in typed):
        (first, i), (second, j), *_ = typed.items()
        raise TypeError(
            f"element {i} is {first} and element {j} is {second}; pass dtype= to cast them"
        )
    return np.result_type(*{array.dtype for array in filled.values()} or [np.float32])


def _common_shape(arrays: dict[int, Dense], wanted: PartialShape | None) -> PartialShape | None:
    shape = wanted
    for own, i in {array.shape: i for i, array in reversed(arrays.items())}.items():
        if not own:
            raise ValueError(f"element {i} is a scalar, and elements need at least one axis")
        merged = merge_shapes(shape or (None,) * len(own), own)
        if merged is None:
            raise ValueError(
                f"element {i} has the shape {own}, which does not fit {shape}; only axis "
                "0 may differ"
            )
        shape = (wanted[0] if wanted else None, *merged[1:])
    return None if shape is None or None in shape[1:] else shape


def from_elements(
    elements: Iterable[Any], dtype: DType | None, wanted: PartialShape | None, blocksize: int
) -> Rows:
    if hasattr(elements, "__arrow_c_array__"):
        raise TypeError("tensor_list takes arrays; use from_arrow for Arrow data")
    given = list(elements)
    arrays = {
        i: as_dense(element)
        if dtype is None or hasattr(element, "dtype")
        else np.asarray(element, dtype)
        for i, element in enumerate(given)
        if element is not None
    }
    if dtype is None or not dtype.itemsize:  # str has no width until the data gives it one
        dtype = _common_dtype(given, arrays)
    shaped = {
        i: array for i, array in arrays.items() if array.shape != (0,) or hasattr(given[i], "shape")
    }
    shape = _common_shape(shaped or ({} if wanted else arrays), wanted)
    inner: Shape = tuple(size or 0 for size in shape[1:]) if shape else ()
    sizes, length = {len(array) for array in arrays.values()}, shape[0] if shape else None
    if len(sizes) == 1 and (wanted is None or len(arrays) < len(given)):
        (length,) = sizes
    if length is not None and sizes - {length}:
        raise ValueError(f"an empty element does not fit element_shape={wanted}")
    zeros = np.zeros((length or 0, *inner), dtype)
    rows = [arrays[i] if i in shaped else zeros for i in range(len(given))]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    is_null = np.fromiter((element is None for element in given), bool, len(given))
    edges = offsets_of(
        [extent.rows for extent in cut_rows(lengths, Budget(blocksize, item_bytes(dtype, inner)))]
    )
    lazy = any(isinstance(array, da.Array) for array in arrays.values())

    def block(part: slice) -> Block:
        values = no_values(lengths[part].sum())
        if not lazy:
            values = np.concatenate([zeros[:0], *rows[part]], dtype=zeros.dtype, casting="unsafe")
        return Block(
            values, lengths[part].copy(), is_null[part].copy() if is_null[part].any() else None
        )

    built = from_blocks(
        [block(slice(*pair)) for pair in pairwise(edges)], length, has_shape=shape is not None
    )
    return (
        with_values(built, da.concatenate([da.asarray(row).astype(dtype) for row in rows]))
        if lazy
        else built
    )
