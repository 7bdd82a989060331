"""Small helpers on NumPy arrays that every layer uses."""

import array as compact
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt

NDArray = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
PartialShape = tuple[int | None, ...]


def read_only(array: NDArray) -> NDArray:
    """A view that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def with_plain_bools(array: NDArray) -> NDArray:
    """Any byte but 0 is True, and a file or a view may hold 255. A copy then has 1 instead."""
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return array.view(np.uint8).astype(bool)
    return array


def kernel_input(array: NDArray) -> NDArray:
    """The array as compiled loops take it: flat, contiguous, aligned, and with plain bools.

    It may be a view. One of bools may always be a copy, so a loop cannot write to them through it.
    """
    array = with_plain_bools(array)
    flags = array.flags
    return (array if flags.c_contiguous and flags.aligned else array.copy()).reshape(-1)


def as_int64(counts: NDArray) -> NDArray:
    return kernel_input(counts.astype(np.int64, copy=False))


def as_bytes(array: NDArray) -> NDArray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def as_words(array: NDArray) -> NDArray:
    """Its values' bits, as signed integers."""
    return kernel_input(array).view(f"i{array.itemsize}")


def as_reals(array: NDArray) -> NDArray:
    """As integers, or as floats of 32 or 64 bits. A complex number becomes two."""
    if array.dtype.char == "e" or not is_standard_number(array.dtype):
        array = array.astype(np.float32)
    flat = kernel_input(array.astype(array.dtype.newbyteorder("="), copy=False))
    return flat.view(np.uint8 if flat.dtype == bool else part_dtype(flat.dtype))


def owned(array: NDArray) -> NDArray:
    """The array itself, or a copy if it is a view that keeps a larger one alive."""
    parent = array.base
    return (
        array.copy() if isinstance(parent, np.ndarray) and parent.nbytes > array.nbytes else array
    )


def row_of(position: int, lengths: NDArray) -> int:
    """The row that holds the value at `position`."""
    return int(np.searchsorted(np.cumsum(lengths), position, side="right"))


def entry_size(dtype: DType, inner: Shape) -> int:
    """The size of one step along the ragged axis."""
    return dtype.itemsize * math.prod(inner)


def part_dtype(dtype: DType) -> DType:
    """The dtype of one part of a complex number; other dtypes are their own part."""
    return np.empty(0, dtype).real.dtype


def is_float(dtype: DType) -> bool:
    """Whether the dtype is a real floating type, counting ml_dtypes' bfloat16."""
    return dtype.kind == "f" or dtype.name == "bfloat16"


def is_standard_number(dtype: DType) -> bool:
    """Whether it is one of NumPy's own numbers or bools; ml_dtypes' float8 claims their kind."""
    return dtype.kind in "biufc" and dtype.type.__module__ == "numpy"


def wide_enough(dtype: DType, *values: Any) -> DType:
    """The dtype, widened if it is text and one of the values would be cut short in it."""
    if dtype.kind not in "SU":
        return dtype
    return np.result_type(dtype, *(np.asarray(value).astype(dtype.kind) for value in values))


def require_dense(value: object) -> None:
    if hasattr(value, "nnz"):
        raise TypeError(
            f"a sparse array ({type(value).__name__}) cannot be used; pass a dense one, such as "
            "its toarray() or todense() gives"
        )


def _is_same_text(value: Any, array: NDArray) -> bool:
    """NumPy spells out the numbers among text, and drops the zeros at a text's end."""
    with suppress(TypeError):
        if "\0" not in "".join(value):
            return True
    return bool(array.tolist() == np.array(value, object).tolist())


def exact_array(value: Any) -> NDArray:
    """``np.asarray``, but no integer is rounded, and what text would change stays objects."""
    if type(value) is np.ndarray:
        return value
    if type(value) is list and value and type(value[0]) is int:
        with suppress(TypeError, OverflowError):  # it takes only integers, and faster than NumPy
            return np.frombuffer(compact.array("q", value), np.int64)
    require_dense(value)
    array = np.asarray(value)
    if array.dtype.kind in "SU" and not hasattr(value, "dtype"):
        return array if _is_same_text(value, array) else np.array(value, object)
    if (
        hasattr(value, "dtype")
        or array.dtype.kind not in "fc"
        or not (abs(array) >= np.float64(2**53)).any()
    ):
        return array
    objects = np.array(value, object)
    integers = [int(number) for number in objects.flat if isinstance(number, int | np.integer)]
    if len(integers) == objects.size and min(integers) >= 0:
        return objects.astype(np.uint64)
    if rounded := [number for number in integers if float(number) != number]:
        raise _would_round(rounded[0])
    return array


def exact_common_dtype(arrays: Sequence[NDArray]) -> DType:
    """``np.result_type``, except that it refuses to round an integer."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    integers = [array for array in arrays if array.dtype.kind in "iu" and array.itemsize == 8]
    if dtype.kind not in "fc" or not integers:
        return dtype
    if all(array.dtype.kind in "biu" for array in arrays):
        if all(array.min(initial=0) >= 0 for array in arrays):
            return np.dtype(np.uint64)
        if all(array.max(initial=0) < 2**63 for array in arrays):
            return np.dtype(np.int64)
    for array in integers:
        for number in array[(array > 2**53) | (array < -(2**53))].tolist():
            if float(number) != number:
                raise _would_round(number)
    return dtype


def _would_round(number: int) -> TypeError:
    return TypeError(f"no dtype holds both {number} and the other values exactly; cast first")


def merge_shapes(first: PartialShape, second: PartialShape) -> PartialShape | None:
    """The shape that fits both partial shapes, or None."""
    if len(first) != len(second):
        return None
    if any(a != b and None not in (a, b) for a, b in zip(first, second)):
        return None
    return tuple(b if a is None else a for a, b in zip(first, second))
