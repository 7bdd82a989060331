"""Make tensors of a list's elements. Unset ones are zeros, of a shape that something must give."""

from dataclasses import replace

import dask.array as da
import numpy as np

from daskops import settings
from daskops.api.dask_array import Array
from daskops.api.list_ops import ConcatResult, tensor_list_concat
from daskops.api.tensor_list import TensorList
from daskops.columns import tree
from daskops.columns.tree import List
from daskops.compute import dense_rows, list_components
from daskops.graph import selections, streams
from daskops.graph.computation import collect
from daskops.graph.entries import Entries
from daskops.kernels.ndarrays import DType, NDArray, PartialShape, Shape, entry_size
from daskops.plan.frame import Frame
from daskops.raw_ops import element_runs
from daskops.raw_ops.contents import Contents, Elements
from daskops.raw_ops.element_runs import InMemory, LazyItem, LazyRows, Run, Unset
from daskops.raw_ops.run_pools import frame_of_runs, row_type, zeros
from daskops.raw_ops.tensorflow_arguments import narrowed
from daskops.relational.permutations import take_rows


def _whole_shape(shape: PartialShape | None) -> Shape:
    if shape is None or None in shape:
        known = "not even the rank is" if shape is None else f"only {shape} is"
        raise ValueError(
            f"no element that is set gives the shape, and {known} known; pass it as element_shape="
        )
    return tuple(size or 0 for size in shape)


def frame_of(contents: Contents, shape: PartialShape | None) -> Frame:
    """Its first size is fixed if the elements share one, or if none is set and `shape` has one."""
    shared = contents.elements.shape
    list_type = row_type(contents.dtype, shared if isinstance(shared, tuple) else shape)
    return frame_of_runs(list(contents.elements.runs), list_type)


def _extreme_lengths(lists: List) -> list[int]:
    lengths = lists.lengths[~tree.null_mask(lists)]
    return [int(lengths.min()), int(lengths.max())] if len(lengths) else []


def _distinct_lengths(frame: Frame) -> set[int]:
    """The least and the greatest length of the rows that are set, computed if they must be."""
    if frame.list_type.length is not None:
        return {frame.list_type.length}
    extremes = streams.apply("extreme-lengths", _extreme_lengths, frame.numbers.blocks.structure)
    lengths = [length for of_block in collect(extremes) for length in of_block]
    return {min(lengths), max(lengths)} if lengths else set()


def _one_length(frame: Frame, wanted: int | None) -> int | None:
    """The first size of every element that is set, which must be the wanted one."""
    lengths = _distinct_lengths(frame)
    if len(lengths) > 1:
        raise ValueError(
            f"the elements need one shape, and have sizes from {min(lengths)} to {max(lengths)} "
            "along axis 0"
        )
    if wanted is not None and lengths - {wanted}:
        raise ValueError(
            f"element_shape begins with {wanted}, and the elements with {min(lengths)}"
        )
    return min(lengths, default=wanted)


def _has_lazy_rows(contents: Contents) -> bool:
    return any(isinstance(run.source, LazyRows) for run in contents.elements.runs)


def _zeros_as_text(values: NDArray) -> NDArray:
    return np.where(values == 0, np.array(b"", object), values)


def _with_empty_text(tensor: Array) -> Array:
    """The kernels fill a null row with the number 0 whatever it holds."""
    if not tensor.dtype.hasobject:
        return tensor
    return Array.of(tensor.map_blocks(_zeros_as_text, meta=tensor))


def _zeros(shape: Shape, dtype: DType) -> Array:
    if entry_size(dtype, shape) <= settings.blocksize() or dtype.hasobject:
        return Array.of(zeros(shape, dtype))
    return Array.of(da.zeros(shape, dtype=dtype))


def _lazy_row(source: LazyRows, index: int, shape: PartialShape | None) -> Array:
    row = source.frame.moved(selections.one_row(source.frame.partitioning, index))
    origin = element_runs.Element(Run(replace(source, keeps_nulls=False), index, 1))
    values = list_components.flat_values(row)
    if source.lengths is not None:
        sizes = (int(source.lengths[index]), *values.inner)
        return Array.of(Entries.whole(values.stream, values.dtype, sizes), origin)
    if row.list_type.length is None and shape and shape[0] is not None:
        # The row may be null, and then has to be given this length.
        return _with_empty_text(Array.of(dense_rows.stack(row, shape[0]))[0])
    return Array.of(values if source.shape else Array.of(values)[0], origin)


def element(contents: Contents, index: int, wanted: PartialShape | None, infers: bool) -> Array:
    """One element. If it is unset and `infers`, the others may tell its shape."""
    (run,) = contents.elements.sliced(index, index + 1).runs
    source = run.source
    if isinstance(source, InMemory):
        return Array.of(source.values[run.start, ...])
    if isinstance(source, LazyItem):
        return Array.of(source.array, element_runs.Element(run))
    if isinstance(source, LazyRows):
        return _lazy_row(source, run.start, wanted)
    shape = narrowed(contents.declared, wanted)
    if infers and (shape is None or None in shape):
        shape = contents.common_shape(wanted)
        shared = contents.elements.shape
        if shape and isinstance(shared, tuple) and shared[0] is None:
            shape = (_one_length(frame_of(contents, shape), shape[0]), *shape[1:])
    return _zeros(_whole_shape(shape), contents.dtype)


def stacked(
    contents: Contents, wanted: PartialShape | None, positions: NDArray | None = None
) -> Array:
    """All the elements along a new axis 0, or those at some positions."""
    shape = contents.common_shape(wanted)
    if contents.elements.shape is None:
        _whole_shape(shape)
    assert shape is not None
    frame = frame_of(contents, shape)
    if positions is not None and not np.array_equal(positions, np.arange(contents.size)):
        frame = take_rows(frame, positions)
    if not shape:
        return Array.of(dense_rows.stack(frame, 1))[:, 0]
    # Lazy rows are held to a known length when they are computed, which spares a pass over them.
    if shape[0] is None or not _has_lazy_rows(contents):
        shape = _whole_shape((_one_length(frame, shape[0]), *shape[1:]))
    return _with_empty_text(Array.of(dense_rows.stack(frame, shape[0])))


def gathered(contents: Contents, indices: NDArray, wanted: PartialShape | None) -> Array:
    """Only the elements that are chosen need to agree in shape."""
    distinct, order = np.unique(indices, return_inverse=True)
    chosen: list[Run] = []
    places = [np.empty(0, np.int64)]
    total = 0
    for run, rows in contents.elements.runs_at(distinct):
        if isinstance(run.source, InMemory):
            run, rows = (
                element_runs.of_entries(run.source.values[run.start + rows]),
                np.arange(len(rows)),
            )
        elif isinstance(run.source, Unset):
            run, rows = element_runs.unset(len(rows)), np.arange(len(rows))
        chosen.append(run)
        places.append(total + rows)
        total += run.size
    positions = np.concatenate(places)[order]
    return stacked(contents.holding(Elements.of(chosen)), wanted, positions)


def check_has_axis(shape: PartialShape | None) -> None:
    if shape == ():
        raise ValueError("scalars have no axis 0 to be joined along; TensorListStack takes them")


def concatenated(
    contents: Contents, wanted: PartialShape | None, leading_dims: NDArray
) -> ConcatResult:
    """An unset element's first size is from `leading_dims`, and else that of all the others."""
    shape = contents.common_shape(wanted)
    check_has_axis(shape)
    if shape is None or None in shape[1:]:
        _whole_shape(shape)
    assert shape is not None
    frame = frame_of(contents, shape)
    length = frame.list_type.length
    is_unset_left = any(
        isinstance(run.source, Unset)
        for run in contents.elements.sliced(len(leading_dims), contents.size).runs
    )
    if length is None and shape[0] is not None:
        length = _one_length(frame, shape[0])
    elif length is None and is_unset_left:
        row_lengths = _distinct_lengths(frame)
        if len(row_lengths) != 1:
            raise ValueError(
                "an element is unset, and the others do not tell its size along axis 0; give that "
                "in the leading_dims of TensorListConcatV2"
            )
        (length,) = row_lengths
    sizes = leading_dims[: contents.size]
    if length is not None and length != frame.list_type.length:
        sizes = np.concatenate([sizes, np.full(contents.size - len(sizes), length)])
    tensor, lengths = tensor_list_concat(
        TensorList(frame), leading_dims=sizes if len(sizes) else None
    )
    return ConcatResult(_with_empty_text(tensor), lengths)
