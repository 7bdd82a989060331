"""Look ids up in an array that all rows share."""

from typing import Any

import dask.array as da
import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.list_calls import apply
from daskops.compute.operation import Call, Lengths, Operation, Shared
from daskops.graph import streams
from daskops.graph.entries import Dense, Entries, from_array
from daskops.kernels import lookups
from daskops.kernels.ndarrays import DType, NDArray, is_float, is_standard_number
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense

_MODES: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "max": np.max}


def _gathered(ids: NumpyType, params: NumpyType) -> NumpyType:
    return NumpyType(params.dtype, (*ids.inner, *params.inner[1:]))


def _define_gather(ids: NDArray, params: NDArray) -> NDArray:
    return params[ids]


GATHER = Operation(
    name="gather",
    kernel=lookups.gather,
    definition=_define_gather,
    lengths=Lengths.SAME,
    result=_gathered,
    takes_nested=True,
)


def _define_bag(ids: NDArray, params: NDArray, mode: str, dtype: DType) -> NDArray:
    if not len(ids):
        return np.zeros(params.shape[1:], dtype)
    return np.asarray(_MODES[mode](params[ids], axis=0)).astype(dtype)


def _pooled(ids: NumpyType, params: NumpyType, mode: str, dtype: DType) -> NumpyType:
    return NumpyType(dtype, params.inner[1:])


EMBEDDING_BAG = Operation(
    name="embedding-bag",
    kernel=lookups.embedding_bag,
    definition=_define_bag,
    lengths=Lengths.REMOVED,
    result=_pooled,
    takes_nested=True,
)


def _checked_params(params: Any, ids: Frame) -> Dense:
    if isinstance(params, da.Array):
        raise TypeError("params must be in memory, since every task needs all of it; compute() it")
    array = as_dense(params)
    if not array.ndim:
        raise ValueError("params needs at least one axis")
    if ids.list_type.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers, not {ids.list_type.dtype}")
    return array


def shared(array: Dense) -> Shared:
    """An operand that is one key of the graph, and so travels to each worker once."""
    if not isinstance(array, da.Array):
        return Shared(streams.from_objects("params", [array]), NumpyType(array.dtype, array.shape))
    array = array.compute_chunk_sizes() if np.isnan(array.size) else array
    return Shared(from_array(array.rechunk(-1)), NumpyType(array.dtype, array.shape))


def _contiguous(array: Dense, dtype: DType) -> Dense:
    is_lazy = isinstance(array, da.Array)
    return array.astype(dtype) if is_lazy else np.ascontiguousarray(array, dtype)


def gather(params: Any, ids: Frame) -> Frame | Entries:
    array = _checked_params(params, ids)
    return apply(Call(GATHER), ids, shared(_contiguous(array, array.dtype)))


def embedding_bag(params: Any, ids: Frame, mode: str) -> Frame | Entries:
    array = _checked_params(params, ids)
    if mode not in _MODES:
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if ids.list_type.inner:
        raise ValueError(
            f"a row of ids must be a vector, not of shape {ids.list_type.element_shape}"
        )
    dtype = array.dtype.newbyteorder("=")
    is_half = is_float(dtype) and dtype.itemsize == 2
    is_number = is_half or (is_standard_number(dtype) and dtype.char not in "gG")
    if not is_number or (dtype.kind == "c" and mode == "max"):
        raise TypeError(f"embedding_bag cannot take the {mode} of params of {dtype}")
    result = dtype if is_half else _MODES[mode](np.zeros(1, dtype)).dtype
    table = _contiguous(array, np.dtype(np.float32) if is_half else dtype)
    return apply(Call(EMBEDDING_BAG, {"mode": mode, "dtype": result}), ids, shared(table))
