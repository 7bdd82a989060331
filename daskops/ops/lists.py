"""Ops between a `TensorList` and tensors."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from daskops import settings
from daskops.arrow.target import merge_shapes
from daskops.kernels.arrays import NDArray, PartialShape, Shape, offsets_of
from daskops.kernels.block import Block
from daskops.kernels.within_rows import resize_null_rows
from daskops.ragged import dense, parts, split, streams
from daskops.ragged.align import as_dense
from daskops.ragged.rows import Rows
from daskops.ragged.shapes import as_dtype, partial_shape
from daskops.ragged.sizing import compute_chunk_sizes
from daskops.ragged.tensor_list import TensorList, rows_of


class ConcatResult(NamedTuple):
    """What `tensor_list_concat` returns."""

    tensor: da.Array
    """The elements, joined along axis 0."""
    lengths: da.Array
    """Each element's size along axis 0, as int64."""


def _give_shape(block: Block, inner: Shape) -> Block:
    return block.with_values(block.values.reshape(0, *inner))


def _with_shape(rows: Rows, wanted: PartialShape | None) -> Rows:
    if rows.has_shape:
        if wanted and merge_shapes(wanted[1:], rows.inner) is None:
            raise ValueError(
                f"element_shape={wanted} does not fit elements of shape {rows.element_shape}"
            )
        return rows
    if wanted is None or None in wanted[1:]:
        raise ValueError(
            "the list has no element to take a shape from; element_shape= must give every size "
            "but the first"
        )
    inner = tuple(size or 0 for size in wanted[1:])
    return rows.with_data(
        streams.apply("give-shape", _give_shape, rows.data, inner=inner),
        inner=inner,
        has_shape=True,
    )


def _lead(block: Block, sizes: NDArray, length: int | None) -> Block:
    beyond = np.flatnonzero(block.null_mask()[len(sizes) :])
    if len(beyond) and length is None:
        raise ValueError(
            "leading_dims is too short to reach the null element at "
            f"{block.name_row(len(sizes) + int(beyond[0]))}"
        )
    sizes = np.pad(sizes, (0, len(block) - len(sizes)), constant_values=length or 0)
    if (sizes[block.null_mask()] < 0).any():
        raise ValueError("leading_dims gives a null element a negative size")
    return resize_null_rows(block, sizes)


def _with_leading_dims(rows: Rows, leading_dims: Any) -> Rows:
    sizes = np.asarray(leading_dims)
    if sizes.ndim != 1:
        raise ValueError(f"leading_dims must be 1-D, not of shape {sizes.shape}")
    if sizes.size and sizes.dtype.kind not in "iu":
        raise TypeError(f"leading_dims must be integers, not {sizes.dtype}")
    if not sizes.size and rows.length is not None:  # how TensorFlow says that none are given
        return rows
    edges = offsets_of(rows.known_row_counts("leading_dims="))
    own = [sizes[start:stop].astype(np.int64) for start, stop in pairwise(edges)]
    led = rows.reshape_rows(
        lambda s: streams.apply_each("leading-dims", partial(_lead, length=rows.length), s, own),
        length=None,
        item_counts=None,
    )
    return compute_chunk_sizes(replace(led, columns={}))


def tensor_list_concat(
    input_handle: TensorList,
    element_dtype: Any = None,
    element_shape: Any = None,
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
        Sizes along axis 0, by position, for the null elements, which become zeros. Without it
        they have the list's fixed first size, or else 0. With it, lengths are computed now.

    Examples
    --------
    >>> tensor, lengths = do.tensor_list_concat(do.tensor_list([[1, 2], [], [3]]))
    >>> tensor.compute(), lengths.compute()
    (array([1, 2, 3]), array([2, 0, 1]))
    """
    rows = rows_of(input_handle, "tensor_list_concat")
    if element_dtype is not None and as_dtype(element_dtype) != rows.dtype:
        raise TypeError(f"element_dtype is {as_dtype(element_dtype)}, and the list is {rows.dtype}")
    unknown_rank = isinstance(element_shape, int) and element_shape == -1
    rows = _with_shape(rows, None if unknown_rank else partial_shape(element_shape))
    if leading_dims is not None:
        rows = _with_leading_dims(rows, leading_dims)
    return ConcatResult(parts.values(rows), parts.lengths(rows))


def tensor_list_split(tensor: Any, lengths: Any, *, blocksize: int | str = "auto") -> TensorList:
    """Cut a tensor along axis 0 into rows: the inverse of concat. TensorFlow's ``TensorListSplit``.

    `lengths` may be a dask array too large for memory: it is summed chunk by chunk, now. If the
    tensor's chunk sizes are unknown, the two are paired chunk by chunk instead.

    Examples
    --------
    >>> do.tensor_list_split([1, 2, 3], [2, 0, 1]).to_list()
    [array([1, 2]), array([], dtype=int64), array([3])]
    """
    lengths = as_dense(lengths)
    if lengths.ndim != 1:
        raise ValueError(f"lengths must be 1-D, not of shape {lengths.shape}")
    if lengths.size and lengths.dtype.kind not in "iu":
        raise TypeError(f"lengths must be integers, not {lengths.dtype}")
    return TensorList(split.split(as_dense(tensor), lengths, settings.blocksize(blocksize)))


def tensor_list_from_tensor(tensor: Any) -> TensorList:
    """A list of a dense array's rows. TensorFlow's ``TensorListFromTensor``.

    Examples
    --------
    >>> do.tensor_list_from_tensor([[1, 2], [3, 4]]).to_list()
    [array([1, 2]), array([3, 4])]
    """
    return TensorList(split.from_tensor(as_dense(tensor), settings.blocksize()))


def tensor_list_stack(rows: TensorList) -> da.Array:
    """A dense array of rows of equal length; null ones are zeros. TensorFlow's ``TensorListStack``.

    Unless the list's first size is fixed, it is computed now.

    Examples
    --------
    >>> do.tensor_list_stack(do.tensor_list([[1, 2], None])).compute()
    array([[1, 2],
           [0, 0]])
    """
    state = rows_of(rows, "tensor_list_stack")
    if not state.has_shape:
        raise ValueError(
            "the list has no element to take a shape from; build it with element_shape="
        )
    return dense.stack(state)
