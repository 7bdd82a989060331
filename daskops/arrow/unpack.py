"""Take Arrow arrays apart into flat NumPy values and lengths, copying only where they must."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.arrow.layout import Layout, number_dtype
from daskops.arrow.memory import allocate
from daskops.kernels.arrays import NDArray, PartialShape, Shape, offsets_of, row_of
from daskops.kernels.block import RowError
from daskops.kernels.runs import interleave

_SPARSE = 0  # Spark's tag for a sparse vector


class Stored(NamedTuple):
    """Rows as a file has them, before any cast, fill or reshaping."""

    values: NDArray  # flat, in C order; the parts of a complex struct alternate
    lengths: NDArray  # the size of each row's outermost level; 0 for a null row
    is_null: NDArray | None
    missing: NDArray | None = None  # marks null values, which are 0 in `values`


def _plain(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    return _plain(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def _child(struct: pa.Array, name: str) -> pa.Array:
    """A struct's field, null wherever the struct is."""
    index = struct.type.get_field_index(name)
    return _plain(pc.struct_field(struct, [index]) if struct.null_count else struct.field(index))


def _enter(array: pa.Array, names: list[str]) -> pa.Array:
    """Step through structs, using up `names`, as far as the next list."""
    array = _plain(array)
    while names and pa.types.is_struct(array.type):
        array = _child(array, names.pop(0))
    return array


def _nulls(array: pa.Array) -> NDArray | None:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def _lengths(lists: pa.Array) -> NDArray:
    if pa.types.is_null(lists.type) or not len(lists):
        return np.zeros(len(lists), np.int64)
    if isinstance(lists, pa.ListArray | pa.LargeListArray) and not lists.null_count:
        offsets = lists.offsets.to_numpy()
        return np.subtract(offsets[1:], offsets[:-1], dtype=np.int64)
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _flatten(lists: pa.Array) -> pa.Array:
    """The values of the lists that are not null."""
    return pa.nulls(0) if pa.types.is_null(lists.type) else lists.flatten()


def _numbers(array: pa.Array) -> tuple[NDArray, NDArray | None]:
    array = _plain(array)
    dtype, missing = number_dtype(array.type), _nulls(array)
    if dtype is None or not len(array):
        return np.zeros(len(array), bool if dtype is None else dtype), missing
    if dtype.kind == "b":
        return array.fill_null(False).to_numpy(zero_copy_only=False), missing
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return values if missing is None else np.where(missing, dtype.type(0), values), missing


def _leaf_values(array: pa.Array, layout: Layout) -> tuple[NDArray, NDArray | None]:
    if layout.parts is None or not pa.types.is_struct(array.type):
        return _numbers(array)
    (real, no_real), (imag, no_imag) = (_numbers(_child(array, name)) for name in layout.parts)
    values = interleave(real, imag, allocate(2 * len(real), np.result_type(real, imag)))
    if no_real is None and no_imag is None:
        return values, None
    marks = [np.zeros(len(real), bool) if part is None else part for part in (no_real, no_imag)]
    return values, np.stack(marks, axis=1).reshape(-1)


def _unpack_lists(
    lists: pa.Array, names: list[str], layout: Layout, inner: Shape, row_at: Callable[[int], int]
) -> tuple[NDArray, NDArray | None]:
    """The values under `lists`, whose levels from here on must have the sizes `inner`."""
    array = _enter(lists, names)
    width = math.prod(inner) * (2 if layout.parts else 1)
    if pa.types.is_null(array.type):
        return np.zeros(len(array) * width, bool), np.ones(len(array) * width, bool)
    if not inner:
        return _leaf_values(array, layout)
    absent, sizes = _nulls(array), _lengths(array)
    wrong = np.flatnonzero((sizes != inner[0]) & (True if absent is None else ~absent))
    if len(wrong):
        raise RowError(
            row_at(int(wrong[0])),
            f"is ragged at a second level: it holds a list of {sizes[wrong[0]]} values "
            f"where {inner[0]} are expected, and only the first axis of a row may vary",
        )

    def row_below(position: int) -> int:
        parent = position // inner[0]
        return row_at(parent if absent is None else int(np.flatnonzero(~absent)[parent]))

    values, missing = _unpack_lists(_flatten(array), names, layout, inner[1:], row_below)
    if absent is None:
        return values, missing
    gaps = np.repeat(absent, width)
    present, filled = ~gaps, np.zeros(len(gaps), values.dtype)
    filled[present], gaps[present] = values, False if missing is None else missing
    return filled, gaps


def _tensor_shapes(tensors: pa.Array, layout: Layout) -> tuple[NDArray, NDArray]:
    """The rows that are not null, and their shapes in logical order."""
    shapes = _child(tensors, "shape")
    absent = _nulls(tensors)
    rows = np.arange(len(tensors)) if absent is None else np.flatnonzero(~absent)
    ranks = _lengths(shapes)[rows]
    rank = len(layout.shape) if layout.shape else int(ranks[:1].sum())
    if len(wrong := np.flatnonzero((ranks != rank) | (ranks == 0))):
        problem = f"has {ranks[wrong[0]]} axes; rows need the same number, and at least one"
        raise RowError(int(rows[wrong[0]]), problem)
    sizes = _numbers(_flatten(shapes))[0].astype(np.int64).reshape(len(rows), rank)
    order = layout.tensor and layout.tensor.permutation
    return rows, sizes[:, order] if order else sizes


def _unpack_tensors(tensors: pa.Array, layout: Layout, inner: Shape) -> Stored:
    rows, shapes = _tensor_shapes(tensors, layout)
    data = _child(tensors, "data")
    counts, lengths = _lengths(data), np.zeros(len(tensors), np.int64)
    if len(rows):
        differs = (
            (shapes[:, 1:] != inner).any(axis=1) if shapes.shape[1] == len(inner) + 1 else True
        )
        for wrong, problem in [
            (
                differs & (shapes[:, 0] != 0),
                f"but only the first axis may vary from {(None, *inner)}",
            ),
            (
                (shapes < 0).any(axis=1) | (shapes.prod(axis=1) != counts[rows]),
                "which its values do not fill",
            ),
        ]:
            if wrong.any():
                shape = tuple(shapes[wrong.argmax()].tolist())
                raise RowError(int(rows[wrong.argmax()]), f"has the shape {shape}, {problem}")
        lengths[rows] = shapes[:, 0]
    values, missing = _numbers(_flatten(data))
    if order := layout.tensor and layout.tensor.permutation:
        positions, offsets = np.arange(len(values)), offsets_of(counts)
        for row, stored_shape in zip(rows, shapes[:, np.argsort(order)]):
            own = positions[offsets[row] : offsets[row + 1]]
            own[:] = own.reshape(stored_shape).transpose(order).flatten()
        values, missing = values[positions], None if missing is None else missing[positions]
    return Stored(values, lengths, _nulls(tensors), missing)


def _vector_lengths(vectors: pa.Array) -> tuple[NDArray, NDArray]:
    """Each Spark vector's length, and whether it is sparse."""
    tags, untagged = _numbers(_child(vectors, "type"))
    sparse = (tags == _SPARSE) & (True if untagged is None else ~untagged)
    sizes = _numbers(_child(vectors, "size"))[0].astype(np.int64)
    lengths = np.where(sparse, sizes, _lengths(_child(vectors, "values")))
    if (lengths < 0).any():
        raise RowError(int(lengths.argmin()), "is a sparse vector of negative size")
    return lengths, sparse


def _unpack_vectors(vectors: pa.Array) -> Stored:
    lengths, sparse = _vector_lengths(vectors)
    stored, indices = _child(vectors, "values"), _child(vectors, "indices")
    counts, (values, missing) = _lengths(stored), _numbers(_flatten(stored))
    if not sparse.any():
        return Stored(values, lengths, _nulls(vectors), missing)
    if (wrong := _lengths(indices) != counts * sparse).any():
        raise RowError(int(wrong.argmax()), "is a vector with more or fewer indices than values")
    places = np.arange(len(values)) - np.repeat(offsets_of(counts)[:-1], counts)
    places[np.repeat(sparse, counts)] = _numbers(_flatten(indices))[0]
    if (wrong := (places < 0) | (places >= np.repeat(lengths, counts))).any():
        raise RowError(row_of(int(wrong.argmax()), counts), "has an index outside its size")
    offsets = offsets_of(lengths)
    places += np.repeat(offsets[:-1], counts)
    dense, gaps = np.zeros(offsets[-1], values.dtype), np.zeros(offsets[-1], bool)
    dense[places], gaps[places] = values, False if missing is None else missing
    return Stored(dense, lengths, _nulls(vectors), gaps)


def unpack_lengths(column: pa.Array, layout: Layout) -> tuple[NDArray, NDArray | None]:
    """The `lengths` and `is_null` of `unpack`, with no value touched."""
    array = _enter(column, list(layout.path[1:]))
    if layout.tensor is None or layout.is_lists:
        lengths = _lengths(array)
    elif layout.tensor.packing == "vector":
        lengths = _vector_lengths(array)[0]
    else:
        rows, shapes = _tensor_shapes(array, layout)
        lengths = np.zeros(len(array), np.int64)
        lengths[rows] = np.maximum(shapes[:, :1].reshape(-1), 0)
    return lengths, _nulls(array)


def unpack(column: pa.Array, layout: Layout, inner: Shape) -> Stored:
    """Unpack a top-level column whose levels below the first have the sizes `inner`."""
    names = list(layout.path[1:])
    array = _enter(column, names)
    if layout.tensor and not layout.is_lists:
        is_vector = layout.tensor.packing == "vector"
        return _unpack_vectors(array) if is_vector else _unpack_tensors(array, layout, inner)
    lengths = _lengths(array)
    values, missing = _unpack_lists(
        _flatten(array), names, layout, inner, lambda i: row_of(i, lengths)
    )
    return Stored(values, lengths, _nulls(array), missing)


def observed_shape(column: pa.Array, layout: Layout) -> PartialShape | None:
    """The layout's shape with the inner sizes that these rows show; None if they show none."""
    names = list(layout.path[1:])
    array = _enter(column, names)
    if not layout.is_lists:
        shapes = _tensor_shapes(array, layout)[1]
        filled = shapes[shapes[:, :1].any(axis=1)]
        first = (layout.shape or (None,))[0]
        return (
            (first, *(filled if len(filled) else shapes)[0, 1:].tolist()) if len(shapes) else None
        )
    levels = list(layout.levels)
    for depth in range(1, len(levels)):
        array = _enter(_flatten(array), names)
        if levels[depth] is None:
            present = array.drop_null()
            if not len(present):
                return None
            levels[depth] = int(_lengths(present[:1])[0])
    return replace(layout, levels=tuple(levels)).shape
