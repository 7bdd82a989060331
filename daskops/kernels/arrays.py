"""Small helpers on NumPy arrays that every layer uses."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

NDArray = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
PartialShape = tuple[int | None, ...]


def read_only(array: NDArray) -> NDArray:
    """A view that cannot be written to. Numba compiles once for these, twice for a mix."""
    view = array.view()
    view.setflags(write=False)
    return view


def kernel_input(array: NDArray) -> NDArray:
    """The array as compiled loops take it: contiguous, aligned and read-only."""
    if not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy()
    return read_only(array)


def owned(array: NDArray) -> NDArray:
    """The array itself, or a copy if it is a view that keeps a larger one alive."""
    parent = array.base
    return (
        array.copy() if isinstance(parent, np.ndarray) and parent.nbytes > array.nbytes else array
    )


def offsets_of(lengths: npt.ArrayLike) -> NDArray:
    """Where each row starts, followed by where the last one ends."""
    lengths = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def row_of(position: int, lengths: NDArray) -> int:
    """The row that holds the value at `position`."""
    return int(np.searchsorted(np.cumsum(lengths), position, side="right"))


def item_bytes(dtype: DType, inner: Shape) -> int:
    """The size of one step along the ragged axis."""
    return dtype.itemsize * math.prod(inner)


def part_dtype(dtype: DType) -> DType:
    """The dtype of one part of a complex number; other dtypes are their own part."""
    return np.empty(0, dtype).real.dtype


def is_float(dtype: DType) -> bool:
    """Whether the dtype is a real floating type, counting ml_dtypes' bfloat16."""
    return dtype.kind == "f" or dtype.name == "bfloat16"


def exact_scalar(value: Any, dtype: DType, argument: str) -> NDArray:
    """`value` as a 0-d array of `dtype`, refusing what a cast would change beyond rounding."""
    problem = ValueError(f"{argument}={value!r} does not fit the dtype {dtype}")
    given = np.asarray(value)
    if given.ndim or (dtype.kind in "biufc" and given.dtype.kind not in "biufc"):
        raise problem
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise problem
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
    if dtype.kind in "biu" and cast.item() != given.item():
        raise problem
    if dtype.kind in "fc" and np.isinf(cast) and not np.isinf(given):
        raise problem
    return cast
