"""Check the shapes and dtypes that users pass."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskops.kernels.ndarrays import DType, PartialShape

# A row's shape as users give it, with None or -1 for a size that is unknown.
ShapeLike = Iterable[int | None] | int


def partial_shape(shape: Any) -> PartialShape | None:
    """A row's shape, with None for each size given as None or -1."""
    if shape is None:
        return None
    try:
        sizes = [None if size is None else operator.index(size) for size in shape]
    except TypeError:
        raise ValueError(
            f"element_shape must be a sequence of integers and None, not {shape!r}"
        ) from None
    if not sizes or any(size is not None and size < -1 for size in sizes):
        raise ValueError(
            f"element_shape needs at least one axis and no negative size, not {shape!r}"
        )
    return tuple(None if size == -1 else size for size in sizes)


def as_dtype(dtype: DTypeLike | None) -> DType:
    """NumPy's dtypes, and TensorFlow's names for the two that NumPy lacks."""
    if dtype is None:
        raise TypeError("a dtype is needed, not None")
    if isinstance(dtype, str) and dtype == "string":
        return np.dtype(object)
    if isinstance(dtype, str) and dtype == "bfloat16":
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError("bfloat16 needs the package ml_dtypes; install it") from None
        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(dtype)


def at_least(value: Any, least: int, argument: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{argument} must be at least {least}, not {number}")
    return number


def positive_length(value: Any, argument: str) -> int:
    """A distance along a row, which kernels hold in 64 bits."""
    length = at_least(value, 1, argument)
    if length > np.iinfo(np.int64).max:
        raise ValueError(f"{argument} must be less than 2**63, not {length}")
    return length


def optional_dtype(dtype: DTypeLike | None) -> DType | None:
    return None if dtype is None else as_dtype(dtype)


def promised_rows(
    dtype: DTypeLike | None, element_shape: ShapeLike | None
) -> tuple[DType | None, PartialShape | None]:
    """The options of `map_rows`, for which a shape of no axes means a scalar."""
    is_scalar = isinstance(element_shape, tuple | list) and not element_shape
    return optional_dtype(dtype), () if is_scalar else partial_shape(element_shape)


def column_names(argument_names: Iterable[str] | str, argument: str) -> tuple[str, ...]:
    names = (
        tuple(argument_names)
        if isinstance(argument_names, Iterable) and not isinstance(argument_names, str)
        else (argument_names,)
    )
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument}= is a list of names, not {argument_names!r}")
    return tuple(dict.fromkeys(names))
