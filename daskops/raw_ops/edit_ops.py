"""The ops that give a changed copy of a list. The list that they are given stays as it is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from daskops.api.dask_array import Array
from daskops.api.tensor_list import TensorList
from daskops.kernels.ndarrays import NDArray, Shape
from daskops.raw_ops import element_runs, element_tensors
from daskops.raw_ops.contents import Contents, Elements
from daskops.raw_ops.element_runs import InMemory, LazyRows, Run, origin_of
from daskops.raw_ops.handle import Handle, contents_of
from daskops.raw_ops.tensorflow_arguments import (
    DTypeArgument,
    ShapeArgument,
    as_integer,
    as_integers,
    as_shape,
    snapshot,
)
from daskops.relational.permutations import take_rows


def _taken(entries: Run, positions: NDArray) -> Run:
    source = entries.source
    if np.array_equal(positions, np.arange(entries.size)):
        return entries
    if isinstance(source, InMemory):
        return element_runs.of_entries(source.values[positions])
    assert isinstance(source, LazyRows)
    return element_runs.of_frame(take_rows(source.frame, positions), source.shape)


def scattered(elements: Elements, entries: Run, indices: NDArray) -> Elements:
    """The list grows to hold them. Of entries with one index, the last stays."""
    if len(indices) != entries.size:
        raise ValueError(f"there are {len(indices)} indices for a tensor of {entries.size} entries")
    if not len(indices):
        return elements
    targets, from_end = np.unique(indices[::-1], return_index=True)
    if targets[0] < 0:
        raise ValueError(f"indices must not be negative, and one is {targets[0]}")
    # In the order of their targets, entries that become neighbours are one run.
    entries = _taken(entries, len(indices) - 1 - from_end)
    elements = elements.resized(max(elements.size, int(targets[-1]) + 1))
    edges = [0, *(np.flatnonzero(np.diff(targets) > 1) + 1).tolist(), len(targets)]
    pieces = []
    done = 0
    for start, stop in pairwise(edges):
        target = int(targets[start])
        pieces += [*elements.sliced(done, target).runs, entries.part(start, stop)]
        done = target + stop - start
    return Elements.of(pieces) + elements.sliced(done, elements.size)


# What stands for TensorFlow's tensor of handles.
Handles: TypeAlias = TensorList | Sequence["Handles"] | NDArray


class PopBackResult(NamedTuple):
    output_handle: TensorList
    tensor: Array


def _as_element(contents: Contents, value: ArrayLike) -> Run:
    """One new element, checked against the list."""
    run = origin_of(value)
    fixed_length = contents.declared and contents.declared[0]
    if run is not None and run.shape and run.shape[0] is None and isinstance(fixed_length, int):
        run = None  # its length has to be computed, to be checked
    tensor = snapshot(value) if run is None else value
    assert isinstance(tensor, np.ndarray | da.Array)
    run = run or element_runs.of_item(tensor)
    contents.check_new(tensor.dtype, run.shape)
    return run


def _appended(contents: Contents, run: Run) -> TensorList:
    return Handle.of(contents.holding(contents.elements + Elements.of([run])))


def TensorListPushBack(
    *, input_handle: TensorList, tensor: ArrayLike, name: str | None = None
) -> TensorList:
    """The list with one more element at its end.

    Parameters
    ----------
    input_handle
        The list.
    tensor
        The new element.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListPushBack(input_handle=rows, tensor=np.array([5, 6]))
    >>> result.to_list()
    [array([1, 2]), array([3, 4]), array([5, 6])]
    """
    contents = contents_of(input_handle)
    contents.check_capacity(contents.size + 1)
    return _appended(contents, _as_element(contents, tensor))


def TensorListPopBack(
    *,
    input_handle: TensorList,
    element_shape: ShapeArgument,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> PopBackResult:
    """``(output_handle, tensor)``: the list without its last element, and that element.

    Parameters
    ----------
    input_handle
        The list.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListPopBack(
    ...     input_handle=rows, element_shape=-1, element_dtype="int64"
    ... )
    >>> len(result.output_handle), result.tensor.numpy()
    (1, array([3, 4]))
    """
    contents = contents_of(input_handle)
    contents.check_dtype(element_dtype)
    if not contents.size:
        raise ValueError("the list is empty, so there is no element to pop")
    last = contents.size - 1
    tensor = element_tensors.element(contents, last, as_shape(element_shape), infers=False)
    return PopBackResult(Handle.of(contents.holding(contents.elements.resized(last))), tensor)


def TensorListSetItem(
    *,
    input_handle: TensorList,
    index: ArrayLike,
    item: ArrayLike,
    resize_if_index_out_of_bounds: bool = False,
    name: str | None = None,
) -> TensorList:
    """The list with `item` at `index`. If the list may grow for it, the gap is unset.

    Parameters
    ----------
    input_handle
        The list.
    index
        A position in the list, from 0.
    item
        The new element.
    resize_if_index_out_of_bounds
        Let the list grow to reach `index`.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListSetItem(input_handle=rows, index=0, item=np.array([5, 6]))
    >>> result.to_list()
    [array([5, 6]), array([3, 4])]
    """
    contents = contents_of(input_handle)
    position = as_integer(index, "index", least=0)
    if not resize_if_index_out_of_bounds:
        contents.check_index(position)
    contents.check_capacity(position + 1)
    run = _as_element(contents, item)
    return Handle.of(contents.holding(contents.elements.overwritten(position, run)))


def TensorListResize(
    *, input_handle: TensorList, size: ArrayLike, name: str | None = None
) -> TensorList:
    """The list cut short, or made longer with unset elements.

    Parameters
    ----------
    input_handle
        The list.
    size
        The new number of elements.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListResize(input_handle=rows, size=3)
    >>> result.to_list()
    [array([1, 2]), array([3, 4]), None]
    """
    contents = contents_of(input_handle)
    wanted = as_integer(size, "size", least=0)
    return Handle.of(contents.holding(contents.elements.resized(wanted)))


def _entries_for(lists: Sequence[Contents], tensor: ArrayLike) -> Run:
    """A tensor's entries, checked against each of the lists."""
    values = snapshot(tensor)
    entries = element_runs.of_entries(values)
    for contents in lists:
        contents.check_new(values.dtype, entries.shape)
    return entries


def TensorListScatterIntoExistingList(
    *, input_handle: TensorList, tensor: ArrayLike, indices: ArrayLike, name: str | None = None
) -> TensorList:
    """The list with ``tensor[i]`` at ``indices[i]``. It grows to hold them.

    Parameters
    ----------
    input_handle
        The list.
    tensor
        An array with an entry along axis 0 for each element.
    indices
        Positions in the list, from 0.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListScatterIntoExistingList(
    ...     input_handle=rows, tensor=np.array([[5, 6]]), indices=[1]
    ... )
    >>> result.to_list()
    [array([1, 2]), array([5, 6])]
    """
    contents = contents_of(input_handle)
    positions = as_integers(indices, "indices")
    if positions.ndim != 1:
        raise ValueError(f"indices must be 1-D, not of shape {positions.shape}")
    contents.check_capacity(int(positions.max(initial=-1)) + 1)
    entries = _entries_for([contents], tensor)
    return Handle.of(contents.holding(scattered(contents.elements, entries, positions)))


def _flattened(handles: object, argument: str) -> tuple[list[Contents], Shape]:
    """The lists in a tensor of handles, and its shape."""
    if isinstance(handles, np.ndarray):
        return [contents_of(handle, argument) for handle in handles.flat], handles.shape
    if not isinstance(handles, list | tuple):
        return [contents_of(handles, argument)], ()
    members = [_flattened(member, argument) for member in handles]
    shapes = {shape for _, shape in members}
    if len(shapes) > 1:
        raise ValueError(f"{argument} is ragged: its members have the shapes {sorted(shapes)}")
    flat = [contents for lists, _ in members for contents in lists]
    return flat, (len(members), *min(shapes, default=()))


def _as_array(handles: Sequence[TensorList], shape: Shape) -> NDArray:
    return np.fromiter(handles, object, len(handles)).reshape(shape)


def TensorListPushBackBatch(
    *, input_handles: Handles, tensor: ArrayLike, name: str | None = None
) -> NDArray:
    """Each of a sequence of lists with its own entry of `tensor` at its end, in a NumPy array.

    Parameters
    ----------
    input_handles
        The lists.
    tensor
        An array with an entry along axis 0 for each list.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListPushBackBatch(input_handles=[rows], tensor=np.array([[5, 6]]))
    >>> result[0].to_list()
    [array([1, 2]), array([3, 4]), array([5, 6])]
    """
    lists, shape = _flattened(input_handles, "input_handles")
    if len(shape) != 1:
        raise ValueError(f"input_handles must be a 1-D sequence of lists, not of shape {shape}")
    entries = _entries_for(lists, tensor)
    if entries.size != len(lists):
        raise ValueError(f"tensor has {entries.size} entries for {len(lists)} lists")
    pushed = [_appended(contents, entries.part(i, i + 1)) for i, contents in enumerate(lists)]
    return _as_array(pushed, shape)


def _one_after_other(first: Contents, second: Contents, dtype: DTypeArgument) -> TensorList:
    first.check_dtype(dtype)
    second.check_dtype(dtype)
    if first.declared != second.declared:
        raise ValueError(
            f"the lists must declare the same element shape, not {first.declared} and "
            f"{second.declared}"
        )
    return Handle.of(first.holding(first.elements + second.elements))


def TensorListConcatLists(
    *, input_a: Handles, input_b: Handles, element_dtype: DTypeArgument, name: str | None = None
) -> TensorList | NDArray:
    """One list followed by another. Two sequences of lists give a NumPy array, pair by pair.

    Parameters
    ----------
    input_a
        The list that comes first, or a sequence of lists.
    input_b
        The list that follows, or a sequence of as many.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListConcatLists(input_a=rows, input_b=rows, element_dtype="int64")
    >>> len(result)
    4
    """
    firsts, shape = _flattened(input_a, "input_a")
    seconds, other_shape = _flattened(input_b, "input_b")
    if shape != other_shape:
        raise ValueError(f"input_a holds lists in the shape {shape}, and input_b in {other_shape}")
    joined = [_one_after_other(*pair, element_dtype) for pair in zip(firsts, seconds)]
    return _as_array(joined, shape) if shape else joined[0]
