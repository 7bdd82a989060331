"""Make a list from elements that are in memory."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, pairwise
from numbers import Number
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from daskops.columns import tree
from daskops.columns.errors import Misfit, UnusableType
from daskops.columns.lossless.numpy_casts import cast_values
from daskops.columns.origin import Origin
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ListType, NumpyType, lists_of
from daskops.columns.weights import row_bytes
from daskops.compute.list_components import with_values
from daskops.compute.tensor_split import from_tensor
from daskops.graph.computation import collect
from daskops.graph.entries import Dense, as_numpy
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import cut_rows
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    PartialShape,
    Shape,
    exact_common_dtype,
    merge_shapes,
    row_of,
)
from daskops.kernels.ragged import Level, no_values
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense, as_lazy
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.memory_columns import in_memory

_ONE_BLOCK = 2**62


def _from_blocks(blocks: Sequence[Column], list_type: ListType, blocksize: int) -> Frame:
    partitioning = Partitioning.known([len(block) for block in blocks], blocksize)
    return Frame.of_list(partitioning, LazyColumn.of(list_type, in_memory(list_type, blocks)))


def _common_dtype(elements: Sequence[Any], arrays: dict[int, Dense]) -> DType:
    """Arrays must agree. Python lists adapt to them, and an empty element has no say."""
    filled = {i: array for i, array in arrays.items() if array.size} or arrays
    for i, array in filled.items():
        if array.dtype.hasobject and not hasattr(elements[i], "dtype"):
            raise TypeError(f"element {i} holds something other than numbers, such as None")
    typed = {array.dtype: i for i, array in filled.items() if hasattr(elements[i], "dtype")}
    if len(typed) > 1 and any(dtype.kind not in "SU" for dtype in typed):
        (first, i), (second, j), *_ = typed.items()
        raise TypeError(
            f"element {i} is {first} and element {j} is {second}; pass dtype= to cast them"
        )
    # A dask array's values cannot be looked at, so the largest of its dtype stands for them.
    known = [
        array if isinstance(array, np.ndarray) else _extremes(array.dtype)
        for array in filled.values()
    ]
    return exact_common_dtype(known or [np.empty(0, np.float32)])


def _extremes(dtype: DType) -> NDArray:
    is_integer = dtype.kind in "iu"
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max] if is_integer else [], dtype)


def _common_shape(arrays: dict[int, Dense], wanted: PartialShape | None) -> PartialShape | None:
    shape = wanted
    for actual, i in {array.shape: i for i, array in reversed(arrays.items())}.items():
        if not actual:
            raise ValueError(f"element {i} is a scalar, and elements need at least one axis")
        merged = merge_shapes(shape or (None,) * len(actual), actual)
        if merged is None:
            raise ValueError(
                f"element {i} has the shape {actual}, which does not fit {shape}; only axis "
                "0 may differ, unless ragged_rank= says that more do"
            )
        shape = (wanted[0] if wanted else None, *merged[1:])
    return None if shape is None or None in shape[1:] else shape


def _holds_numbers(element: Any) -> bool:
    return isinstance(element, np.ndarray) and isinstance(next(element.flat, None), Number)


def _cast_lazily(array: da.Array, dtype: DType) -> da.Array:
    if array.dtype == dtype:
        return array
    meta = np.empty((0,) * array.ndim, dtype)
    return array.map_blocks(partial(_cast_chunk, dtype=dtype), meta=meta)


def _cast_chunk(chunk: NDArray, dtype: DType) -> NDArray:
    try:
        return cast_values(as_numpy(chunk), dtype, is_declared=True)
    except Misfit as error:
        raise UnusableType(f"an element {error.problem}") from None


def _joined(rows: Sequence[Any], first: int, empty: NDArray) -> NDArray:
    """The rows end to end in the dtype of `empty`. Neighbours of one dtype are cast together."""
    parts = [empty]
    for dtype, alike in groupby(rows, attrgetter("dtype")):
        run = list(alike)
        try:
            is_cast = dtype != empty.dtype
            parts += [cast_values(np.concatenate(run), empty.dtype, True)] if is_cast else run
        except Misfit as error:
            number = first + row_of(error.row, np.array(list(map(len, run))))
            raise UnusableType(f"element {number} {error.problem}") from None
        if is_cast and len(run) == len(rows):
            return parts[1]
        first += len(run)
    return np.concatenate(parts, dtype=empty.dtype)


def _of_list(element: list[Any], dtype: DType | None) -> NDArray:
    if dtype is not None and dtype.hasobject:
        return np.asarray(element, object)
    try:
        return as_numpy(element)
    except TypeError:  # no dtype of NumPy's choice holds them all, but the user's may
        if dtype is None:
            raise
        return np.asarray(element, object)


def _as_array(element: Any, number: int, dtype: DType | None) -> Dense:
    try:
        array = _of_list(element, dtype) if type(element) is list else as_dense(element)
        is_unsized = isinstance(array, da.Array) and np.isnan(array.size)
        return da.asarray(array).copy().compute_chunk_sizes() if is_unsized else array
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            f"element {number} is ragged at a second level; pass ragged_rank=2 to keep it"
        ) from None


def _from_arrays(
    elements: list[Any], dtype: DType | None, wanted: PartialShape | None, blocksize: int
) -> Frame:
    arrays = {
        i: _as_array(element, i, dtype) for i, element in enumerate(elements) if element is not None
    }
    if dtype is None or not dtype.hasobject:
        # NumPy makes an array of objects of ragged rows, and of the numbers too if they are not.
        for i, array in arrays.items():
            if array.dtype.hasobject and _holds_numbers(elements[i]):
                elements[i] = elements[i].tolist()
                arrays[i] = _as_array(elements[i], i, dtype)
    if dtype is None or not dtype.itemsize:  # str has no width until the data gives it one
        common = _common_dtype(elements, arrays)
        dtype = common if dtype is None or common.kind in "SUO" else np.empty(0, dtype).dtype
    shaped = {
        i: array
        for i, array in arrays.items()
        if array.shape != (0,) or hasattr(elements[i], "shape")
    }
    shape = _common_shape(shaped or ({} if wanted else arrays), wanted)
    inner: Shape = tuple(size or 0 for size in shape[1:]) if shape else ()
    sizes = {len(array) for array in arrays.values()}
    length = shape[0] if shape else None
    if len(sizes) == 1 and (wanted is None or len(arrays) < len(elements)):
        (length,) = sizes
    if length is not None and sizes - {length}:
        raise ValueError(f"an empty element does not fit element_shape={wanted}")
    list_type = ListType(NumpyType(dtype, inner, has_shape=shape is not None), length)
    zeros = np.zeros((length or 0, *inner), dtype)
    rows = [arrays[i] if i in shaped else zeros for i in range(len(elements))]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    is_null = np.fromiter((element is None for element in elements), bool, len(elements))
    is_lazy = any(isinstance(array, da.Array) for array in arrays.values())

    def block(start: int, stop: int) -> Column:
        counts, marks = lengths[start:stop].copy(), is_null[start:stop].copy()
        values = no_values(counts.sum())
        if not is_lazy:
            values = _joined(rows[start:stop], start, zeros[:0])
        return List(counts, Leaf(values), marks if marks.any() else None, Origin(start))

    edges = cut_rows(8 + lengths * list_type.leaf.value_bytes, blocksize).tolist()
    built = _from_blocks([block(*pair) for pair in pairwise(edges)], list_type, blocksize)
    if not is_lazy:
        return built
    return with_values(
        built, da.concatenate([_cast_lazily(da.asarray(row), dtype) for row in rows])
    )


def _from_nested(
    elements: list[Any], dtype: DType | None, wanted: PartialShape | None, rank: int, blocksize: int
) -> Frame:
    if wanted is not None and wanted[:rank] != (None,) * rank:
        raise ValueError(f"element_shape={wanted} must begin with None for each ragged level")
    levels = []
    for _ in range(rank - 1):
        if not all(entry is None or np.iterable(entry) for entry in elements):
            raise ValueError(f"ragged_rank={rank} is more than the elements' levels of lists")
        is_null = np.array([entry is None for entry in elements], bool)
        elements = [[] if entry is None else list(entry) for entry in elements]
        lengths = np.fromiter(map(len, elements), np.int64, len(elements))
        levels.append(Level(lengths, is_null if is_null.any() else None))
        elements = [item for entry in elements for item in entry]
    # The innermost lists are not null here, so that they are not given a common length.
    is_null = np.array([entry is None for entry in elements], bool)
    filled: list[Any] = [[] if entry is None else entry for entry in elements]
    flat = _from_arrays(filled, dtype, wanted and wanted[rank - 1 :], _ONE_BLOCK)
    (lists,) = collect(flat.lists.blocks.values, scheduler="sync")
    levels.append(Level(lists.lengths, is_null if is_null.any() else None))
    whole = tree.nested(levels, lists.child)
    edges = cut_rows(row_bytes(whole), blocksize).tolist()
    blocks = [tree.renumbered(tree.take(whole, slice(a, b)), a) for a, b in pairwise(edges)]
    list_type = lists_of(NumpyType(flat.list_type.dtype, flat.list_type.inner), rank)
    return _from_blocks(blocks, list_type, blocksize)


def from_elements(
    elements: Iterable[Any],
    dtype: DType | None,
    wanted: PartialShape | None,
    ragged_rank: int,
    blocksize: int,
) -> Frame:
    if hasattr(elements, "__arrow_c_array__"):
        raise TypeError("tensor_list takes arrays; use from_arrow for Arrow data")
    tensor = as_lazy(elements)
    if tensor is not None and tensor.ndim > 1 and ragged_rank == 1 and wanted is None:
        return from_tensor(tensor if dtype is None else _cast_lazily(tensor, dtype), blocksize)
    if ragged_rank == 1:
        return _from_arrays(list(elements), dtype, wanted, blocksize)
    return _from_nested(list(elements), dtype, wanted, ragged_rank, blocksize)
