"""Make a list column of rows as they were stored: check lengths, cast, and shape the values."""

import math
from collections.abc import Sequence

import numpy as np

from daskops.columns import tree
from daskops.columns.errors import RowError
from daskops.columns.fixed_lengths import require_length, with_levels_folded
from daskops.columns.lossless.numpy_casts import cast_numbers
from daskops.columns.null_marks import marks_for, scalars_of
from daskops.columns.tree import Column, Leaf, List, row_holding
from daskops.formats.stored.layout import Layout
from daskops.formats.stored.list_options import Conversion
from daskops.kernels.ndarrays import NDArray, Shape, part_dtype
from daskops.kernels.ragged import Level


def _ragged_levels(levels: Sequence[Level], layout: Layout, conversion: Conversion) -> list[Level]:
    """The levels of the result, whose last may count several stored values as one."""
    wanted = conversion.type
    ragged = [
        Level(np.ascontiguousarray(n), is_null) for n, is_null in levels[: wanted.ragged_rank]
    ]
    while len(ragged) < wanted.ragged_rank:  # what is typed null stands for null lists
        count = int(ragged[-1].lengths.sum())
        ragged.append(Level(np.zeros(count, np.int64), np.ones(count, bool)))
    if layout.dtype is not None:
        require_length(ragged[0], layout.levels[0])
    if (ratio := conversion.ratio(layout)) > 1:
        whole, left_over = np.divmod(ragged[-1].lengths, ratio)
        if left_over.any():
            position = int(np.flatnonzero(left_over)[0])
            steps = "complex pairs" if conversion.is_paired else "items"
            shape = f" of shape {wanted.inner}" if wanted.inner else ""
            problem = f"has {ragged[-1].lengths[position]} values, which do not make whole"
            raise RowError(row_holding(ragged[:-1], position), f"{problem} {steps}{shape}")
        ragged[-1] = Level(whole, ragged[-1].is_null)
    require_length(ragged[0], wanted.length)
    return ragged


def _permuted(flat: NDArray, layout: Layout) -> NDArray:
    """Flat tensors with their axes put in logical order."""
    tensor = layout.tensor
    if not (tensor and layout.is_lists and tensor.permutation and tensor.shape and flat.size):
        return flat
    shape: Shape = tuple(size or 0 for size in tensor.shape)
    stored = flat.reshape(-1, *shape, 2 if layout.parts else 1)
    return stored.transpose(0, *(axis + 1 for axis in tensor.permutation), -1).flatten()


def _filled(cast: NDArray, missing: NDArray, conversion: Conversion) -> NDArray:
    parts = np.array([conversion.fill_value]).astype(conversion.type.dtype).view(cast.dtype)
    shape = (-1, len(parts))
    return np.where(missing.reshape(shape), parts, cast.reshape(shape)).reshape(-1)


def _with_null_rows(lists: Column, conversion: Conversion) -> Column:
    assert isinstance(lists, List)
    length = conversion.type.length
    return lists if length is None else tree.resize_null_lists(lists, length)


def convert(stored: Column, layout: Layout, conversion: Conversion) -> Column:
    """`stored` has a `List` for every level, and the two parts of complex numbers on an axis."""
    dtype, inner = conversion.type.dtype, conversion.type.inner
    stored_levels, leaf = tree.levels_of(stored)
    assert isinstance(leaf, Leaf)
    levels = _ragged_levels(stored_levels, layout, conversion)
    in_parts = bool(layout.parts) or conversion.is_paired
    per_step = math.prod(inner) * (2 if in_parts else 1)
    if layout.dtype is None:
        nothing = np.zeros((int(levels[-1].lengths.sum()), *inner), dtype)
        leaf = Leaf(nothing, np.ones(tree.marks_shape(nothing), bool))
        return _with_null_rows(tree.nested(levels, _without_nulls(leaf, conversion)), conversion)
    sizes = conversion.fixed_levels(layout)
    leaf = with_levels_folded(stored_levels, leaf, len(levels), sizes)

    numbers = _permuted(leaf.values.reshape(-1), layout)
    rounds = "fiu" if conversion.may_round else "f"
    cast, changed = cast_numbers(numbers, part_dtype(dtype) if in_parts else dtype, rounds)
    if changed is not None and changed.any():
        position = int(changed.argmax())
        problem = f"holds {numbers[position]}, which does not fit dtype={dtype}"
        raise RowError(row_holding(levels, position // per_step), problem)
    steps = len(cast) // per_step if per_step else int(levels[-1].lengths.sum())
    values = cast.view(dtype).reshape(steps, *inner)

    marks = leaf.is_null
    keeps_shape = leaf.values.shape == (*values.shape, *[2] * (dtype.kind == "c"))
    if marks is not None and not (keeps_shape and layout.tensor is None):
        missing = scalars_of(leaf).is_null
        marks = marks_for(values, None if missing is None else _permuted(missing, layout))
    lists = tree.nested(levels, _without_nulls(Leaf(values, marks), conversion))
    return _with_null_rows(lists, conversion)


def _without_nulls(leaf: Leaf, conversion: Conversion) -> Leaf:
    """With `fill_value` for each null, if one was given."""
    if conversion.fill_value is None or leaf.is_null is None:
        return leaf
    scalars = scalars_of(leaf)
    assert scalars.is_null is not None
    filled = _filled(scalars.values, scalars.is_null, conversion)
    return Leaf(filled.view(leaf.values.dtype).reshape(leaf.values.shape))


def convert_lengths(levels: Sequence[Level], layout: Layout, conversion: Conversion) -> Column:
    """The `lengths_only` of what `convert` would give."""
    return _with_null_rows(tree.of_lengths(_ragged_levels(levels, layout, conversion)), conversion)
