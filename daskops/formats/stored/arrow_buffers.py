"""Take Arrow arrays apart into NumPy values and lengths, copying only where they must."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import (
    array_at,
    items_of,
    level_of,
    list_levels,
    nulls_of,
    numbers,
    storage_of,
)
from daskops.columns.bridge import parts_from_arrow
from daskops.columns.errors import RowError
from daskops.columns.null_marks import marks_for
from daskops.columns.tree import Column, Leaf, List, nested
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import DType, NDArray, PartialShape, Shape, row_of
from daskops.kernels.ragged import Level
from daskops.kernels.runs import offsets_of

# Spark tags a sparse vector with this number.
_SPARSE = 0


def _child(struct: pa.Array, name: str) -> pa.Array:
    return storage_of(array_at(struct, (name,)))


def _from_decimals(array: pa.Array, dtype: DType, levels: list[Level]) -> pa.Array:
    if dtype.kind in "fc":  # by way of text, since Arrow's direct cast is not correctly rounded
        return array.cast(pa.string()).cast(pa.float64())
    array = storage_of(array)
    wide = np.dtype("u8" if dtype.kind == "u" else "i8")
    if array.type.bit_width < 128:  # Arrow cannot cast these to wider integers
        array = array.cast(pa.decimal128(array.type.precision, array.type.scale))
    try:
        return array.cast(pa.from_numpy_dtype(wide))
    except pa.ArrowInvalid:
        bounds = np.iinfo(wide)
        values = array.to_pylist()
    fits = [
        value is None or (value == int(value) and bounds.min <= value <= bounds.max)
        for value in values
    ]
    row = index = fits.index(False)
    for level in reversed(levels):
        row = row_of(row, level.lengths)
    raise RowError(row, f"holds {values[index]}, which does not fit dtype={dtype}")


def _tensor_shapes(tensors: pa.Array, layout: Layout) -> tuple[NDArray, NDArray]:
    """The rows that are not null, and their shapes in logical order."""
    shapes = _child(tensors, "shape")
    absent = nulls_of(tensors)
    rows = np.arange(len(tensors)) if absent is None else np.flatnonzero(~absent)
    ranks = level_of(shapes).lengths[rows]
    rank = len(layout.shape) if layout.shape else int(ranks[:1].sum())
    if len(wrong := np.flatnonzero((ranks != rank) | (ranks == 0))):
        problem = f"has {ranks[wrong[0]]} axes; rows need the same number, and at least one"
        raise RowError(int(rows[wrong[0]]), problem)
    sizes = numbers(items_of(shapes))[0].astype(np.int64).reshape(len(rows), rank)
    order = layout.tensor and layout.tensor.permutation
    return rows, sizes[:, order] if order else sizes


def _check_shapes(rows: NDArray, shapes: NDArray, counts: NDArray, inner: Shape) -> None:
    def refuse(wrong: NDArray, problem: str) -> None:
        if wrong.any():
            shape = tuple(shapes[wrong.argmax()].tolist())
            raise RowError(int(rows[wrong.argmax()]), f"has the shape {shape}, {problem}")

    differs = (shapes[:, 1:] != inner).any(axis=1) if shapes.shape[1] == len(inner) + 1 else True
    refuse(differs & (shapes[:, 0] != 0), f"but only the first axis may vary from {(None, *inner)}")
    unfilled = (shapes < 0).any(axis=1) | (shapes.prod(axis=1) != counts)
    refuse(unfilled, "which its values do not fill")


def _unpack_tensors(tensors: pa.Array, layout: Layout, inner: Shape) -> Column:
    rows, shapes = _tensor_shapes(tensors, layout)
    data = _child(tensors, "data")
    counts = level_of(data).lengths
    lengths = np.zeros(len(tensors), np.int64)
    if len(rows):
        _check_shapes(rows, shapes, counts[rows], inner)
        lengths[rows] = shapes[:, 0]
    values, missing = numbers(items_of(data))
    if order := layout.tensor and layout.tensor.permutation:
        positions = np.arange(len(values))
        offsets = offsets_of(counts)
        for row, stored_shape in zip(rows, shapes[:, np.argsort(order)]):
            tensor = positions[offsets[row] : offsets[row + 1]]
            tensor[:] = tensor.reshape(stored_shape).transpose(order).flatten()
        values = values[positions]
        missing = None if missing is None else missing[positions]
    entries = values.reshape(int(lengths.sum()), *inner)
    return List(lengths, Leaf(entries, marks_for(entries, missing)), nulls_of(tensors))


def _vector_lengths(vectors: pa.Array) -> tuple[NDArray, NDArray]:
    """Each Spark vector's length, and whether it is sparse."""
    tags, untagged = numbers(_child(vectors, "type"))
    sparse = (tags == _SPARSE) & (True if untagged is None else ~untagged)
    sizes = numbers(_child(vectors, "size"))[0].astype(np.int64)
    lengths = np.where(sparse, sizes, level_of(_child(vectors, "values")).lengths)
    if (lengths < 0).any():
        raise RowError(int(lengths.argmin()), "is a sparse vector of negative size")
    return lengths, sparse


def _unpack_vectors(vectors: pa.Array) -> Column:
    lengths, sparse = _vector_lengths(vectors)
    stored, indices = _child(vectors, "values"), _child(vectors, "indices")
    counts = level_of(stored).lengths
    (values, missing) = numbers(items_of(stored))
    if not sparse.any():
        return List(lengths, Leaf(values, missing), nulls_of(vectors))
    if (wrong := level_of(indices).lengths != counts * sparse).any():
        raise RowError(int(wrong.argmax()), "is a vector with more or fewer indices than values")
    places = np.arange(len(values)) - np.repeat(offsets_of(counts)[:-1], counts)
    places[np.repeat(sparse, counts)] = numbers(items_of(indices))[0]
    if (wrong := (places < 0) | (places >= np.repeat(lengths, counts))).any():
        raise RowError(row_of(int(wrong.argmax()), counts), "has an index outside its size")
    offsets = offsets_of(lengths)
    places += np.repeat(offsets[:-1], counts)
    dense, gaps = np.zeros(offsets[-1], values.dtype), np.zeros(offsets[-1], bool)
    dense[places] = values
    gaps[places] = False if missing is None else missing
    return List(lengths, Leaf(dense, gaps if gaps.any() else None), nulls_of(vectors))


def unpack_levels(column: pa.Array, layout: Layout, depth: int) -> tuple[Level, ...]:
    """The first `depth` of the levels that `unpack` gives, with no value touched."""
    if layout.tensor is None or layout.is_lists:
        return tuple(list_levels(column, depth)[0])
    array = storage_of(column)
    if layout.tensor.packing == "vector":
        lengths = _vector_lengths(array)[0]
    else:
        rows, shapes = _tensor_shapes(array, layout)
        lengths = np.zeros(len(array), np.int64)
        lengths[rows] = np.maximum(shapes[:, :1].reshape(-1), 0)
    return (Level(lengths, nulls_of(array)),)


def unpack(column: pa.Array, layout: Layout, inner: Shape, dtype: DType) -> Column:
    """`inner` is the shape that variable-shape tensors must share, and `dtype` is for decimals."""
    if layout.tensor and not layout.is_lists:
        array = storage_of(column)
        is_vector = layout.tensor.packing == "vector"
        return _unpack_vectors(array) if is_vector else _unpack_tensors(array, layout, inner)
    levels, leaves = list_levels(column, len(layout.levels))
    if layout.parts:
        return nested(levels, parts_from_arrow(storage_of(leaves), layout.parts))
    leaves = _from_decimals(leaves, dtype, levels) if layout.is_decimal else leaves
    return nested(levels, Leaf(*numbers(leaves)))


def shape_shown_by(levels: Sequence[Level], layout: Layout) -> PartialShape | None:
    """The layout's shape with the sizes of the first inner lists; None if there are none."""
    sizes = list(layout.levels)
    for depth, level in enumerate(levels[1:], 1):
        if sizes[depth] is None:
            present = level.lengths[~level.null_mask()]
            if not len(present):
                return None
            sizes[depth] = int(present[0])
    return replace(layout, levels=tuple(sizes)).shape


def observed_shape(column: pa.Array, layout: Layout) -> PartialShape | None:
    """The layout's shape with the inner sizes that these rows show; None if they show none."""
    if layout.is_lists:
        return shape_shown_by(unpack_levels(column, layout, len(layout.levels)), layout)
    shapes = _tensor_shapes(storage_of(column), layout)[1]
    if not len(shapes):
        return None
    filled = shapes[shapes[:, :1].any(axis=1)]
    return ((layout.shape or (None,))[0], *(filled if len(filled) else shapes)[0, 1:].tolist())
