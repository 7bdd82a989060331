"""Look ids up in an array that all rows share."""

from typing import Any

import dask.array as da
import numpy as np

from daskops.graph import streams
from daskops.graph.arrays import as_numpy
from daskops.kernels import lookups
from daskops.kernels.arrays import DType, NDArray, is_float, is_standard_number
from daskops.ragged.operation import Call, Entry, Lengths, Operation, Whole, apply
from daskops.ragged.rows import ListRows

_MODES: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "max": np.max}


def _gathered(ids: Entry, params: Entry) -> Entry:
    return Entry(params.dtype, (*ids.inner, *params.inner[1:]))


GATHER = Operation(
    name="gather",
    kernel=lookups.gather,
    definition=lambda ids, params: params[ids],
    lengths=Lengths.SAME,
    result=_gathered,
    takes_nested=True,
)


def _define_bag(ids: NDArray, params: NDArray, mode: str, dtype: DType) -> NDArray:
    if not len(ids):
        return np.zeros(params.shape[1:], dtype)
    return np.asarray(_MODES[mode](params[ids], axis=0)).astype(dtype)


EMBEDDING_BAG = Operation(
    name="embedding-bag",
    kernel=lookups.embedding_bag,
    definition=_define_bag,
    lengths=Lengths.REMOVED,
    result=lambda ids, params, mode, dtype: Entry(dtype, params.inner[1:]),
    takes_nested=True,
)


def _checked_params(params: Any, ids: ListRows) -> NDArray:
    if isinstance(params, da.Array):
        raise TypeError("params must be in memory, since every task needs all of it; compute() it")
    array = as_numpy(params)
    if not array.ndim:
        raise ValueError("params needs at least one axis")
    if ids.type.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers, not {ids.type.dtype}")
    return array


def shared(array: NDArray) -> Whole:
    """An operand that is one key of the graph, and so travels to each worker once."""
    return Whole(streams.from_objects("params", [array]), array.shape, array.dtype)


def gather(params: Any, ids: ListRows) -> ListRows | da.Array:
    return apply(Call(GATHER), ids, shared(np.ascontiguousarray(_checked_params(params, ids))))


def embedding_bag(params: Any, ids: ListRows, mode: str) -> ListRows | da.Array:
    array = _checked_params(params, ids)
    if mode not in _MODES:
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if ids.type.inner:
        raise ValueError(f"a row of ids must be a vector, not of shape {ids.type.element_shape}")
    dtype = array.dtype.newbyteorder("=")
    is_half = is_float(dtype) and dtype.itemsize == 2
    is_number = is_half or (is_standard_number(dtype) and dtype.char not in "gG")
    if not is_number or (dtype.kind == "c" and mode == "max"):
        raise TypeError(f"embedding_bag cannot take the {mode} of params of {dtype}")
    result = dtype if is_half else _MODES[mode](np.zeros(1, dtype)).dtype
    table = np.ascontiguousarray(array, np.float32 if is_half else dtype)
    return apply(Call(EMBEDDING_BAG, {"mode": mode, "dtype": result}), ids, shared(table))
