"""What the element-wise ops share: taking any input, and mapping a kernel over it."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from daskops.cluster import require_daskops_on_cluster
from daskops.kernels.arrays import DType
from daskops.ragged.elementwise import map_values
from daskops.ragged.tensor_list import TensorList, unwrapped

Operand = da.Array | TensorList


def as_operand(value: Any) -> Operand:
    if isinstance(value, da.Array | TensorList):
        return value
    if not hasattr(value, "__array_function__"):  # arrays of other libraries stay in them
        value = np.asarray(value)
    return da.from_array(
        value, chunks=-1 if value.dtype.hasobject or not value.size else "auto", asarray=False
    )


def _on_block(*blocks: Any, kernel: Callable[..., Any]) -> Any:
    return kernel(*(np.asarray(block) if np.isscalar(block) else block for block in blocks))


def map_kernel(name: str, kernel: Callable[..., Any], dtype: DType, *operands: Operand) -> Any:
    """Arrays among the operands must be chunked alike."""
    if any(isinstance(operand, TensorList) for operand in operands):
        return TensorList(map_values(name, kernel, *map(unwrapped, operands)))
    require_daskops_on_cluster()
    meta = meta_from_array(operands[0]).real.astype(dtype)  # of the blocks' own library
    axes = tuple(range(meta.ndim))
    # What map_blocks builds, less its concatenate=True, which stops it fusing with arithmetic.
    arguments = [part for operand in operands for part in (operand, axes)]
    return da.blockwise(
        partial(_on_block, kernel=kernel),
        axes,
        *arguments,
        token=name,
        meta=meta,
        align_arrays=False,
    )


# For each living result of `real` or `imag`, by id: its name, its complex array and the attribute.
_PARTS: dict[int, tuple[str, da.Array, str]] = {}


def note_part(result: Operand, whole: Operand, attribute: str) -> None:
    if isinstance(result, da.Array) and isinstance(whole, da.Array):
        # Either array may yet be changed in place: hence the name, and the copy.
        _PARTS[id(result)] = result.name, whole.copy(), attribute
        weakref.finalize(result, _PARTS.pop, id(result), None)


def _on_part(block: Any, kernel: Callable[..., Any], attribute: str) -> Any:
    return kernel(getattr(block, attribute))


def map_reading_kernel(
    name: str, kernel: Callable[..., Any], dtype: DType, operand: Operand
) -> Any:
    """Like `map_kernel`, but a part of a complex array is read where it is.

    `real` and `imag` copy, since a view would pin its parent; a kernel that only reads the part
    can have the view, which never leaves the task.
    """
    noted, whole, attribute = _PARTS.get(id(operand), ("", None, ""))
    if (
        whole is None
        or not isinstance(operand, da.Array)
        or (operand.name, operand.chunks) != (noted, whole.chunks)
    ):
        return map_kernel(name, kernel, dtype, operand)
    return map_kernel(
        f"{attribute}-{name}", partial(_on_part, kernel=kernel, attribute=attribute), dtype, whole
    )
