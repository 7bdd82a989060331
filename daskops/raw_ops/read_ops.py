"""The ops that make tensors of a list."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from daskops.api.dask_array import Array
from daskops.api.list_ops import tensor_list_concat
from daskops.api.tensor_list import TensorList
from daskops.kernels.ndarrays import NDArray, PartialShape
from daskops.raw_ops import element_tensors
from daskops.raw_ops.contents import Contents
from daskops.raw_ops.handle import Handle, contents_of
from daskops.raw_ops.tensorflow_arguments import (
    DTypeArgument,
    ShapeArgument,
    as_dtype,
    as_integer,
    as_integers,
    as_shape,
)


class ConcatTensors(NamedTuple):
    tensor: Array
    lengths: Array


def _checked(input_handle: TensorList, element_dtype: DTypeArgument) -> Contents:
    contents = contents_of(input_handle)
    contents.check_dtype(element_dtype)
    return contents


def TensorListLength(*, input_handle: TensorList, name: str | None = None) -> Array:
    """The number of elements, as int32 unless it is too large for that.

    Parameters
    ----------
    input_handle
        The list.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListLength(input_handle=rows)
    >>> int(result.numpy())
    2
    """
    size = contents_of(input_handle).size
    return Array.of(np.array(size, np.int32 if size < 2**31 else np.int64))


def TensorListElementShape(
    *, input_handle: TensorList, shape_type: DTypeArgument, name: str | None = None
) -> Array:
    """The list's declared shape, with -1 for an unknown size. An unknown rank is -1 alone.

    Parameters
    ----------
    input_handle
        The list.
    shape_type
        The result's dtype: int32 or int64.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListElementShape(input_handle=rows, shape_type="int64")
    >>> result.numpy()
    array([2])
    """
    dtype = as_dtype(shape_type)
    if dtype not in (np.int32, np.int64):
        raise TypeError(f"shape_type must be int32 or int64, not {dtype}")
    shape = contents_of(input_handle).declared
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return Array.of(np.array(sizes, dtype))


def TensorListGetItem(
    *,
    input_handle: TensorList,
    index: ArrayLike,
    element_shape: ShapeArgument,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> Array:
    """One element. An unset one is zeros, of `element_shape` or the shape of all the others.

    Parameters
    ----------
    input_handle
        The list.
    index
        A position in the list, from 0.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListGetItem(
    ...     input_handle=rows, index=1, element_shape=-1, element_dtype="int64"
    ... )
    >>> result.numpy()
    array([3, 4])
    """
    contents = _checked(input_handle, element_dtype)
    position = as_integer(index, "index", least=0)
    contents.check_index(position)
    return element_tensors.element(contents, position, as_shape(element_shape), infers=True)


def TensorListGather(
    *,
    input_handle: TensorList,
    indices: ArrayLike,
    element_shape: ShapeArgument,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> Array:
    """The elements at `indices`, which must have one shape, along a new axis 0.

    Parameters
    ----------
    input_handle
        The list.
    indices
        Positions in the list, from 0.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListGather(
    ...     input_handle=rows, indices=[1, 0], element_shape=-1, element_dtype="int64"
    ... )
    >>> result.numpy().tolist()
    [[3, 4], [1, 2]]
    """
    contents = _checked(input_handle, element_dtype)
    positions = as_integers(indices, "indices").ravel()
    if len(positions):
        contents.check_index(int(positions.min()))
        contents.check_index(int(positions.max()))
    return element_tensors.gathered(contents, positions, as_shape(element_shape))


def TensorListStack(
    *,
    input_handle: TensorList,
    element_shape: ShapeArgument,
    element_dtype: DTypeArgument,
    num_elements: int | None = -1,
    name: str | None = None,
) -> Array:
    """All the elements, which must have one shape, along a new axis 0. Unset ones are zeros.

    Parameters
    ----------
    input_handle
        The list.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    element_dtype
        The elements' dtype.
    num_elements
        How many elements the list must have, or -1.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListStack(
    ...     input_handle=rows, element_shape=-1, element_dtype="int64"
    ... )
    >>> result.numpy().tolist()
    [[1, 2], [3, 4]]
    """
    contents = _checked(input_handle, element_dtype)
    count = -1 if num_elements is None else as_integer(num_elements, "num_elements", least=-1)
    if count not in (-1, contents.size):
        raise ValueError(f"num_elements is {count}, and the list has {contents.size} elements")
    return element_tensors.stacked(contents, as_shape(element_shape))


def _concatenated(
    handle: TensorList, dtype: DTypeArgument, shape: PartialShape | None, leading_dims: NDArray
) -> ConcatTensors:
    element_tensors.check_has_axis(shape)
    is_unedited = isinstance(handle, TensorList) and not isinstance(handle, Handle)
    needs_no_sizes = not len(leading_dims) and (not shape or shape[0] is None)
    if is_unedited and needs_no_sizes and handle.element_shape and handle.ragged_rank == 1:
        # This way a filtered list is not even counted.
        joined = tensor_list_concat(handle, as_dtype(dtype), shape)
    else:
        joined = element_tensors.concatenated(_checked(handle, dtype), shape, leading_dims)
    return ConcatTensors(Array.of(joined.tensor), Array.of(joined.lengths))


def TensorListConcat(
    *,
    input_handle: TensorList,
    element_dtype: DTypeArgument,
    element_shape: ShapeArgument = None,
    name: str | None = None,
) -> ConcatTensors:
    """``(tensor, lengths)``: the elements joined along axis 0, and the size of each along it.

    The first size in `element_shape` is ignored.

    Parameters
    ----------
    input_handle
        The list.
    element_dtype
        The elements' dtype.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListConcat(input_handle=rows, element_dtype="int64")
    >>> result.tensor.numpy(), result.lengths.numpy()
    (array([1, 2, 3, 4]), array([2, 2]))
    """
    shape = as_shape(element_shape)
    shape = shape and (None, *shape[1:])
    return _concatenated(input_handle, element_dtype, shape, np.empty(0, np.int64))


def TensorListConcatV2(
    *,
    input_handle: TensorList,
    element_shape: ShapeArgument,
    leading_dims: ArrayLike,
    element_dtype: DTypeArgument,
    name: str | None = None,
) -> ConcatTensors:
    """Like `TensorListConcat`, with ``leading_dims[i]`` as the size of an unset element i.

    If `element_shape` has a first size, every element that is set must have it.

    Parameters
    ----------
    input_handle
        The list.
    element_shape
        What is known of an element's shape: -1 for an unknown size, or -1 alone for any shape.
    leading_dims
        Each element's size along axis 0, or an empty list.
    element_dtype
        The elements' dtype.
    name
        Ignored.

    Examples
    --------
    >>> rows = do.tensor_list([[1, 2], [3, 4]])
    >>> result = do.raw_ops.TensorListConcatV2(
    ...     input_handle=rows, leading_dims=[], element_shape=-1, element_dtype="int64"
    ... )
    >>> result.tensor.numpy(), result.lengths.numpy()
    (array([1, 2, 3, 4]), array([2, 2]))
    """
    sizes = as_integers(leading_dims, "leading_dims")
    if sizes.ndim != 1:
        raise ValueError(f"leading_dims must be 1-D, not of shape {sizes.shape}")
    return _concatenated(input_handle, element_dtype, as_shape(element_shape), sizes)
