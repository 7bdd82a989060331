"""The ops that make a new list."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from daskops.api.collection_base import unwrapped
from daskops.api.list_ops import tensor_list_split
from daskops.api.tensor_list import TensorList
from daskops.plan.inputs import as_lazy
from daskops.raw_ops import element_runs
from daskops.raw_ops.contents import Contents, Elements
from daskops.raw_ops.edit_ops import scattered
from daskops.raw_ops.handle import Handle
from daskops.raw_ops.tensorflow_arguments import (
    DTypeArgument,
    ShapeArgument,
    as_dtype,
    as_integer,
    as_integers,
    as_shape,
    narrowed,
    snapshot,
)


def EmptyTensorList(
    *,
    element_shape: ShapeArgument,
    max_num_elements: ArrayLike,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> TensorList:
    """A list of no elements. `max_num_elements` limits its growth, unless it is -1.

    Parameters
    ----------
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    max_num_elements
        The most elements that the list may come to have, or -1.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.EmptyTensorList(
    ...     element_shape=-1, element_dtype="int64", max_num_elements=-1
    ... )
    >>> len(result)
    0
    """
    most = as_integer(max_num_elements, "max_num_elements", least=-1)
    dtype, shape = as_dtype(element_dtype), as_shape(element_shape)
    return Handle.of(Contents(dtype, shape, Elements.of(), None if most == -1 else most))


def TensorListReserve(
    *,
    element_shape: ShapeArgument,
    num_elements: ArrayLike,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> TensorList:
    """A list of unset elements, which take no memory.

    Parameters
    ----------
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    num_elements
        How many elements the list has.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.TensorListReserve(
    ...     element_shape=-1, element_dtype="int64", num_elements=2
    ... )
    >>> result.to_list()
    [None, None]
    """
    elements = Elements.of([element_runs.unset(as_integer(num_elements, "num_elements", least=0))])
    return Handle.of(Contents(as_dtype(element_dtype), as_shape(element_shape), elements))


def _entries(tensor: ArrayLike, element_shape: ShapeArgument) -> tuple[Contents, element_runs.Run]:
    """An empty list that is fit for a tensor's entries, and those."""
    values = snapshot(tensor)
    entries = element_runs.of_entries(values)
    assert not isinstance(entries.source, element_runs.Unset)
    contents = Contents(values.dtype, as_shape(element_shape), Elements.of())
    contents.check_new(values.dtype, entries.source.shape)
    return contents, entries


def TensorListFromTensor(
    *, tensor: ArrayLike, element_shape: ShapeArgument, name: str | None = None
) -> TensorList:
    """A list of a tensor's entries along axis 0.

    Parameters
    ----------
    tensor
        An array with an entry along axis 0 for each element.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.TensorListFromTensor(tensor=np.eye(2), element_shape=[2])
    >>> result.to_list()
    [array([1., 0.]), array([0., 1.])]
    """
    contents, entries = _entries(tensor, element_shape)
    return Handle.of(contents.holding(Elements.of([entries])))


def TensorListScatter(
    *, tensor: ArrayLike, indices: ArrayLike, element_shape: ShapeArgument, name: str | None = None
) -> TensorList:
    """A list with ``tensor[i]`` at ``indices[i]``, and unset elements in the gaps.

    Parameters
    ----------
    tensor
        An array with an entry along axis 0 for each element.
    indices
        Positions in the list, from 0.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.TensorListScatter(tensor=np.eye(2), indices=[2, 0], element_shape=[2])
    >>> result.to_list()
    [array([0., 1.]), None, array([1., 0.])]
    """
    return TensorListScatterV2(
        tensor=tensor, indices=indices, element_shape=element_shape, num_elements=-1
    )


def TensorListScatterV2(
    *,
    tensor: ArrayLike,
    indices: ArrayLike,
    element_shape: ShapeArgument,
    num_elements: ArrayLike,
    name: str | None = None,
) -> TensorList:
    """Like `TensorListScatter`, for a list of `num_elements` unless that is -1.

    Parameters
    ----------
    tensor
        An array with an entry along axis 0 for each element.
    indices
        Positions in the list, from 0.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    num_elements
        How many elements the list has, or -1 for as many as `indices` need.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.TensorListScatterV2(
    ...     tensor=np.eye(1), indices=[0], element_shape=[1], num_elements=2
    ... )
    >>> result.to_list()
    [array([1.]), None]
    """
    contents, entries = _entries(tensor, element_shape)
    size = as_integer(num_elements, "num_elements", least=-1)
    positions = as_integers(indices, "indices").ravel()
    if size != -1 and (last := positions.max(initial=-1)) >= size:
        raise ValueError(f"there is no element {last} in a list with num_elements={size}")
    reserved = Elements.of([element_runs.unset(max(size, 0))])
    return Handle.of(contents.holding(scattered(reserved, entries, positions)))


def TensorListSplit(
    *, tensor: ArrayLike, element_shape: ShapeArgument, lengths: ArrayLike, name: str | None = None
) -> TensorList:
    """A list of a tensor's pieces along axis 0, which have these lengths.

    Parameters
    ----------
    tensor
        The array to cut.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    lengths
        Each piece's size along axis 0.
    name
        Ignored.

    Examples
    --------
    >>> result = do.raw_ops.TensorListSplit(tensor=np.arange(3), element_shape=-1, lengths=[2, 1])
    >>> result.to_list()
    [array([0, 1]), array([2])]
    """
    values, declared = snapshot(tensor), as_shape(element_shape)
    if declared == ():
        raise ValueError("the pieces of a tensor are not scalars, and element_shape is []")
    is_lazy = as_lazy(lengths, assumes_nulls=True) is not None
    known = None if is_lazy else as_integers(lengths, "lengths")
    frame = unwrapped(tensor_list_split(values, lengths if known is None else known))
    distinct = [] if known is None else np.unique(known).tolist()
    shape = (distinct[0] if len(distinct) == 1 else None, *frame.list_type.inner)
    if declared is not None:
        narrowed(declared, (None, *shape[1:]))
        # TensorFlow does not hold the lengths to the first size, so that may not be true.
        if declared[0] != shape[0] and (known is None or len(known)):
            declared = (None, *declared[1:])
    if shape[0] is not None:
        frame = frame.with_lists(frame.numbers.cast(replace(frame.list_type, length=shape[0])))
    pieces = element_runs.of_frame(frame, shape, known)
    return Handle.of(Contents(values.dtype, declared, Elements.of([pieces])))
