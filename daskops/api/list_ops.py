"""Ops between a `TensorList` and tensors."""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskops import settings
from daskops.api.arguments import ShapeLike, as_dtype, partial_shape
from daskops.api.collection_base import unwrapped, wrapped
from daskops.api.tensor_list import TensorList, rows_of
from daskops.columns.types import ListType, NumpyType
from daskops.compute import dense_rows, tensor_split
from daskops.compute.list_calls import PerRow, apply_to_list
from daskops.compute.operation import Call, Lengths, Operation, unchanged
from daskops.kernels.ndarrays import NDArray, PartialShape, merge_shapes
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_moves import resize_null_rows
from daskops.plan.block_sizes import compute_chunk_sizes
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense

# This stands for a size past the end of leading_dims.
_NOT_GIVEN = np.iinfo(np.int64).min


class ConcatResult(NamedTuple):
    """What `tensor_list_concat` returns."""

    tensor: Any
    """The elements, joined along axis 0: a dask array, or a list if they hold lists."""
    lengths: da.Array
    """Each element's size along axis 0, as int64."""


def _checked(
    rows: Frame,
    element_dtype: DTypeLike | None,
    element_shape: ShapeLike | None,
    ignores_first: bool = False,
) -> Frame:
    """The list, held to TensorFlow's attributes. One with no shape takes it from them."""
    list_type = rows.list_type
    wanted = _partial_shape(element_shape)
    if element_dtype is not None and as_dtype(element_dtype) != list_type.dtype:
        raise TypeError(
            f"element_dtype is {as_dtype(element_dtype)}, and the list is {list_type.dtype}"
        )
    if list_type.leaf.has_shape:
        compared = (None, *wanted[1:]) if wanted and ignores_first else wanted
        if compared and merge_shapes(compared, list_type.element_shape) is None:
            raise ValueError(
                f"element_shape={wanted} does not fit elements of shape {list_type.element_shape}"
            )
        return rows
    if wanted is None or None in wanted[1:]:
        raise ValueError(
            "the list has no element to take a shape from; element_shape= must give every size "
            "but the first"
        )
    entry = NumpyType(list_type.dtype, tuple(size or 0 for size in wanted[1:]))
    return rows.with_lists(rows.lists.cast(ListType(entry, list_type.length)))


def _partial_shape(shape: Any) -> PartialShape | None:
    """TensorFlow writes an unknown rank as -1."""
    is_scalar = isinstance(shape, int) or getattr(shape, "ndim", None) == 0
    return None if is_scalar and shape == -1 else partial_shape(shape)


def _lead(block: Ragged, sizes: NDArray) -> Ragged:
    if (unreached := (sizes == _NOT_GIVEN) & block.null_mask()).any():
        row = block.name_row(int(unreached.argmax()))
        raise ValueError(f"leading_dims is too short to reach the null element at {row}")
    if (sizes[block.null_mask()] < 0).any():
        raise ValueError("leading_dims gives a null element a negative size")
    return resize_null_rows(block, sizes)


def _led_lengths(block: Ragged, sizes: NDArray) -> NDArray:
    return _lead(block, sizes).lengths


LEAD = Operation(
    name="leading_dims",
    kernel=_lead,
    definition=None,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=_led_lengths,
    result=unchanged,
    expands=True,
)


def _with_leading_dims(rows: Frame, leading_dims: ArrayLike) -> Frame:
    dims = np.asarray(leading_dims)
    if dims.ndim != 1:
        raise ValueError(f"leading_dims must be 1-D, not of shape {dims.shape}")
    if dims.size and dims.dtype.kind not in "iu":
        raise TypeError(f"leading_dims must be integers, not {dims.dtype}")
    length = rows.list_type.length
    total = sum(rows.partitioning.measure())
    if not dims.size and length is not None:  # how TensorFlow says that none are given
        return rows
    sizes = np.full(total, _NOT_GIVEN if length is None else length)
    sizes[: len(dims)] = dims[:total]
    led = apply_to_list(Call(LEAD), rows.with_kept({}), PerRow(sizes, "leading_dims"))
    return compute_chunk_sizes(led)


def tensor_list_concat(
    input_handle: TensorList,
    element_dtype: DTypeLike | None = None,
    element_shape: ShapeLike | None = None,
    *,
    leading_dims: Any = None,
) -> ConcatResult:
    """Join a list's elements along axis 0. TensorFlow's ``TensorListConcat`` and its ``V2``.

    Parameters
    ----------
    input_handle
        The list.
    element_dtype
        If given, it must be the list's dtype; nothing is cast.
    element_shape
        A partial shape, None or -1 for unknown. Its first entry is ignored, and the rest must fit.
    leading_dims
        Sizes along axis 0, by position, for the null elements, which become zeros. Without it,
        or past its end, they have the list's fixed first size. If there is none, that is 0
        without it, and an error past its end. With it, lengths are computed now.

    Examples
    --------
    >>> tensor, lengths = do.tensor_list_concat(do.tensor_list([[1, 2], [], [3]]))
    >>> tensor.compute(), lengths.compute()
    (array([1, 2, 3]), array([2, 0, 1]))
    """
    rows = rows_of(input_handle, "tensor_list_concat")
    rows = _checked(rows, element_dtype, element_shape, ignores_first=True)
    result = TensorList(rows if leading_dims is None else _with_leading_dims(rows, leading_dims))
    return ConcatResult(result.values, result.lengths)


def tensor_list_split(
    tensor: Any,
    lengths: ArrayLike,
    *,
    element_shape: ShapeLike | None = None,
    blocksize: int | str = "auto",
) -> TensorList:
    """Cut a tensor along axis 0 into rows: the inverse of concat. TensorFlow's ``TensorListSplit``.

    Parameters
    ----------
    tensor
        An array, or a list, which gives a list of one more level.
    lengths
        Each row's size. It may be a dask array too large for memory: it is summed chunk by chunk,
        now. If the tensor's chunk sizes are unknown, the two are paired chunk by chunk instead.
    element_shape
        A row's shape, with None or -1 for an unknown size. It is checked.
    blocksize
        The size to aim for in a block, in bytes or like ``"32MiB"``.

    Examples
    --------
    >>> do.tensor_list_split([1, 2, 3], [2, 0, 1]).to_list()
    [array([1, 2]), array([], dtype=int64), array([3])]
    """
    lengths = as_dense(lengths)
    if lengths.ndim != 1:
        raise ValueError(f"lengths must be 1-D, not of shape {lengths.shape}")
    if lengths.dtype.kind not in "iu" and lengths.size:
        raise TypeError(f"lengths must be integers, not {lengths.dtype}")
    tensor = unwrapped(tensor) if isinstance(tensor, TensorList) else as_dense(tensor)
    rows = tensor_split.split(tensor, lengths, settings.blocksize(blocksize))
    return TensorList(_checked(rows, None, element_shape, ignores_first=True))


def tensor_list_from_tensor(tensor: Any, element_shape: ShapeLike | None = None) -> TensorList:
    """A list of a dense array's rows. TensorFlow's ``TensorListFromTensor``.

    Parameters
    ----------
    tensor
        A NumPy or dask array.
    element_shape
        A row's shape, with None or -1 for an unknown size. It is checked.

    Examples
    --------
    >>> do.tensor_list_from_tensor([[1, 2], [3, 4]]).to_list()
    [array([1, 2]), array([3, 4])]
    """
    rows = tensor_split.from_tensor(as_dense(tensor), settings.blocksize())
    return TensorList(_checked(rows, None, element_shape))


def tensor_list_stack(
    rows: TensorList | None = None,
    element_shape: ShapeLike | None = None,
    element_dtype: DTypeLike | None = None,
    num_elements: int = -1,
    *,
    input_handle: TensorList | None = None,
) -> da.Array:
    """A dense array of rows of equal length. TensorFlow's ``TensorListStack``.

    Unless the list or `element_shape` fixes the first size, it is computed now. A null row of
    another length becomes zeros; one of that length gives the values that it holds, which are
    zeros until arithmetic changes them.

    Parameters
    ----------
    rows, input_handle
        The list, under either name.
    element_shape, element_dtype
        If given, the list must fit them.
    num_elements
        If not -1, the number of rows that the list must have.

    Examples
    --------
    >>> do.tensor_list_stack(do.tensor_list([[1, 2], None])).compute()
    array([[1, 2],
           [0, 0]])
    """
    if rows is not None and input_handle is not None:
        raise TypeError("rows and input_handle are the same argument; pass one of them")
    state = rows_of(input_handle if rows is None else rows, "tensor_list_stack")
    state = _checked(state, element_dtype, element_shape)
    if num_elements != -1 and (count := sum(state.partitioning.measure())) != num_elements:
        raise ValueError(f"num_elements is {num_elements}, and the list has {count} elements")
    return wrapped(dense_rows.stack(state, (_partial_shape(element_shape) or (None,))[0]))
