"""Turn stored rows into a block: check lengths, cast, fill nulls, and give values their shape."""

import math
from collections.abc import Sequence

import numpy as np

from daskops.arrow.layout import Layout
from daskops.arrow.stored import Stored
from daskops.arrow.target import Target
from daskops.kernels.arrays import DType, NDArray, Shape, part_dtype
from daskops.kernels.block import Block, Level, RowError, no_values, outline_of
from daskops.kernels.memory import copied
from daskops.kernels.within_rows import resize_null_rows


def _first_other_length(level: Level, length: int | None) -> int | None:
    """The first list that is not null and has another length."""
    lengths = level.lengths
    if length is None or (not lengths.strides[0] and len(lengths) and lengths[0] == length):
        return None
    wrong = lengths != length
    if level.is_null is not None:
        wrong &= ~level.is_null
    return int(wrong.argmax()) if wrong.any() else None


def _require_length(level: Level, length: int | None) -> None:
    if (row := _first_other_length(level, length)) is not None:
        raise RowError(row, f"has length {level.lengths[row]}, and the shape says {length}")


def _row_holding(levels: Sequence[Level], position: int) -> int:
    """The row that holds something at `position` under these levels."""
    return Block.of_levels(no_values(0), levels).row_holding(position) if levels else position


def _ragged_levels(levels: Sequence[Level], layout: Layout, target: Target) -> list[Level]:
    """The levels of the result, whose last may count several stored values as one."""
    rank = target.type.ragged_rank
    ragged = [Level(np.ascontiguousarray(own.lengths), own.is_null) for own in levels[:rank]]
    while len(ragged) < rank:  # what is typed null stands for null lists
        count = int(ragged[-1].lengths.sum())
        ragged.append(Level(np.zeros(count, np.int64), np.ones(count, bool)))
    if layout.dtype is not None:
        _require_length(ragged[0], layout.levels[0])
    if (ratio := target.ratio(layout)) > 1:
        whole, left_over = np.divmod(ragged[-1].lengths, ratio)
        if left_over.any():
            position = int(np.flatnonzero(left_over)[0])
            steps = "complex pairs" if target.is_paired else "items"
            shape = f" of shape {target.type.inner}" if target.type.inner else ""
            problem = f"has {ragged[-1].lengths[position]} values, which do not make whole"
            raise RowError(_row_holding(ragged[:-1], position), f"{problem} {steps}{shape}")
        ragged[-1] = Level(whole, ragged[-1].is_null)
    _require_length(ragged[0], target.type.length)
    return ragged


def _without_fixed_levels(
    stored: Stored, rank: int, sizes: Shape
) -> tuple[NDArray, NDArray | None]:
    """The values and their null marks, with a null inner list as that many null values."""
    fixed = list(zip(stored.levels[rank:], sizes))
    for depth, (level, size) in enumerate(fixed, rank):
        if (position := _first_other_length(level, size)) is not None:
            raise RowError(
                _row_holding(stored.levels[:depth], position),
                f"is ragged at {'a second' if depth == 1 else 'another'} level: it holds a list of "
                f"{level.lengths[position]} values where {size} are expected; pass ragged_rank="
                f"{depth + 1} to keep the level",
            )
    values, missing = stored.values, stored.missing
    for level, size in reversed(fixed):
        shape = (len(level.lengths), size, *values.shape[1:])
        if level.is_null is None:
            values = values.reshape(shape)
            missing = None if missing is None else missing.reshape(shape)
            continue
        present = ~level.is_null
        packed = (int(present.sum()), *shape[1:])
        filled = np.zeros(shape, values.dtype)
        gaps = np.ones(shape, bool)
        filled[present] = values.reshape(packed)
        gaps[present] = False if missing is None else missing.reshape(packed)
        values, missing = filled, gaps
    return values, missing


def _permuted(flat: NDArray, layout: Layout) -> NDArray:
    """Flat tensors with their axes put in logical order."""
    tensor = layout.tensor
    if not (tensor and layout.is_lists and tensor.permutation and tensor.shape and flat.size):
        return flat
    shape: Shape = tuple(size or 0 for size in tensor.shape)
    stored = flat.reshape(-1, *shape, 2 if layout.parts else 1)
    return stored.transpose(0, *(axis + 1 for axis in tensor.permutation), -1).flatten()


def _cast(values: NDArray, dtype: DType, may_round: bool) -> tuple[NDArray, NDArray | None]:
    """The values as `dtype`, and a mask of those that change by more than rounding."""
    if values.dtype == dtype:
        return values, None
    with np.errstate(all="ignore"):
        cast = copied(values, dtype)
        if not may_round and values.dtype.kind in "iu":
            return cast, cast.astype(values.dtype) != values
        if np.can_cast(values.dtype, dtype):
            return cast, None
        if dtype.kind in "fc":
            return cast, np.isinf(cast) & ~np.isinf(values)
        if values.dtype.kind == "f" and dtype.kind != "b":  # a saturated cast can compare equal
            return cast, (cast != values) | (values.astype(float) >= float(np.iinfo(dtype).max + 1))
        return cast, cast != values


def _filled(cast: NDArray, missing: NDArray, target: Target) -> NDArray:
    dtype = target.type.dtype
    fill = target.fill_value
    if fill is None:
        fill = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
    parts = np.array([fill]).astype(dtype).view(cast.dtype)
    shape = (-1, len(parts))
    return np.where(missing.reshape(shape), parts, cast.reshape(shape)).reshape(-1)


def _with_null_rows(block: Block, target: Target) -> Block:
    length = target.type.length
    return block if length is None else resize_null_rows(block, length)


def to_block(stored: Stored, layout: Layout, target: Target) -> Block:
    dtype, inner = target.type.dtype, target.type.inner
    levels = _ragged_levels(stored.levels, layout, target)
    in_parts = bool(layout.parts) or target.is_paired
    per_step = math.prod(inner) * (2 if in_parts else 1)
    missing: NDArray | None
    if layout.dtype is None:
        values = np.zeros(int(levels[-1].lengths.sum()) * per_step, bool)
        missing = ~values
    else:
        sizes = target.fixed_levels(layout)
        values, missing = _without_fixed_levels(stored, target.type.ragged_rank, sizes)
    values = _permuted(values.reshape(-1), layout)
    cast, changed = _cast(values, part_dtype(dtype) if in_parts else dtype, target.may_round)
    if changed is not None and changed.any():
        position = int(changed.argmax())
        problem = f"holds {values[position]}, which does not fit dtype={dtype}"
        raise RowError(_row_holding(levels, position // per_step), problem)
    if missing is not None and missing.any():
        missing = _permuted(missing.reshape(-1), layout)
        if target.fill_value is None and dtype.kind not in "fc":
            problem = f"holds a null value, which {dtype} cannot mark; pass fill_value="
            raise RowError(_row_holding(levels, int(missing.argmax()) // per_step), problem)
        cast = _filled(cast, missing, target)
    steps = len(cast) // per_step if per_step else int(levels[-1].lengths.sum())
    block = Block.of_levels(cast.view(dtype).reshape(steps, *inner), levels)
    return _with_null_rows(block, target)


def to_outline(levels: Sequence[Level], layout: Layout, target: Target) -> Block:
    """The outline of the block that `to_block` would give."""
    return _with_null_rows(outline_of(_ragged_levels(levels, layout, target)), target)
