"""Turn stored rows into a block: check lengths, cast, fill nulls, and give values their shape."""

import math

import numpy as np
import pyarrow as pa

from daskops.arrow.layout import Layout
from daskops.arrow.target import Target
from daskops.arrow.unpack import Stored, unpack
from daskops.kernels.arrays import DType, NDArray, Shape, part_dtype, row_of
from daskops.kernels.block import Block, RowError, no_values
from daskops.kernels.within_rows import resize_null_rows


def _require_length(lengths: NDArray, is_null: NDArray | None, length: int | None) -> None:
    if length is None:
        return
    wrong = (lengths != length) & (True if is_null is None else ~is_null)
    if wrong.any():
        row = int(wrong.argmax())
        raise RowError(row, f"has length {lengths[row]}, and the shape says {length}")


def _lengths(lengths: NDArray, is_null: NDArray | None, layout: Layout, target: Target) -> NDArray:
    _require_length(lengths, is_null, layout.levels[0])
    if (ratio := target.ratio(layout)) > 1:
        whole, left_over = np.divmod(lengths, ratio)
        if left_over.any():
            row = int(np.flatnonzero(left_over)[0])
            items = "complex pairs" if target.paired else "items"
            shape = f" of shape {target.inner}" if target.inner else ""
            raise RowError(
                row, f"has {lengths[row]} values, which do not make whole {items}{shape}"
            )
        lengths = whole
    _require_length(lengths, is_null, target.length)
    return lengths


def _with_null_rows(block: Block, target: Target) -> Block:
    return block if target.length is None else resize_null_rows(block, target.length)


def _permuted(flat: NDArray, layout: Layout) -> NDArray:
    """Flat tensors with their axes put in logical order."""
    tensor = layout.tensor
    if not (tensor and layout.is_lists and tensor.permutation and tensor.shape and flat.size):
        return flat
    shape: Shape = tuple(size or 0 for size in tensor.shape)
    stored = flat.reshape(-1, *shape, 2 if layout.parts else 1)
    return stored.transpose(0, *(axis + 1 for axis in tensor.permutation), -1).flatten()


def _cast(values: NDArray, dtype: DType) -> tuple[NDArray, NDArray | None]:
    """The values as `dtype`, and a mask of those that change by more than rounding."""
    with np.errstate(all="ignore"):
        cast = values.astype(dtype, copy=False)
        if np.can_cast(values.dtype, dtype):
            return cast, None
        if dtype.kind in "fc":
            return cast, np.isinf(cast) & ~np.isinf(values)
        if values.dtype.kind == "f" and dtype.kind != "b":  # a saturated cast can compare equal
            return cast, (cast != values) | (values.astype(float) >= float(np.iinfo(dtype).max + 1))
        return cast, cast != values


def to_block(stored: Stored, layout: Layout, target: Target) -> Block:
    lengths = _lengths(stored.lengths, stored.is_null, layout, target)
    in_parts = bool(layout.parts) or target.paired
    per_item = math.prod(target.inner) * (2 if in_parts else 1)
    values = _permuted(stored.values, layout)
    cast, changed = _cast(values, part_dtype(target.dtype) if in_parts else target.dtype)
    if changed is not None and changed.any():
        position = int(changed.argmax())
        problem = f"holds {values[position]}, which does not fit dtype={target.dtype}"
        raise RowError(row_of(position // per_item, lengths), problem)
    if stored.missing is not None and stored.missing.any():
        missing = _permuted(stored.missing, layout)
        fill = target.fill_value
        if fill is None and target.dtype.kind not in "fc":
            problem = f"holds a null value, which {target.dtype} cannot mark; pass fill_value="
            raise RowError(row_of(int(missing.argmax()) // per_item, lengths), problem)
        if fill is None:
            fill = complex(np.nan, np.nan) if target.dtype.kind == "c" else np.nan
        fills = np.array([fill]).astype(target.dtype).view(cast.dtype)
        cast = cast if cast.flags.writeable else cast.copy()
        np.copyto(cast.reshape(-1, len(fills)), fills, where=missing.reshape(-1, len(fills)))
    items = len(cast) // per_item if per_item else int(lengths.sum())
    block = Block(cast.view(target.dtype).reshape(items, *target.inner), lengths, stored.is_null)
    return _with_null_rows(block, target)


def to_outline(lengths: NDArray, is_null: NDArray | None, layout: Layout, target: Target) -> Block:
    """The outline of the block that `to_block` would give."""
    lengths = _lengths(lengths, is_null, layout, target)
    return _with_null_rows(Block(no_values(int(lengths.sum())), lengths, is_null), target)


def array_to_block(column: pa.Array, layout: Layout, target: Target) -> Block:
    return to_block(unpack(column, layout, target.inner_levels(layout)), layout, target)
