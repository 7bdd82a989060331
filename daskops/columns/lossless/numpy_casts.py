"""Casts of NumPy arrays that lose nothing."""

import datetime as dt
import math
from typing import Any

import numpy as np

from daskops.columns.errors import Misfit
from daskops.kernels.memory import copied
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    exact_array,
    is_float,
    is_standard_number,
    part_dtype,
)


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"


def _is_beyond(floats: NDArray, dtype: DType) -> NDArray:
    """Such floats may be cast to the nearest integer that the dtype has, which can look equal."""
    limits = np.iinfo(dtype)
    return (floats >= np.float64(limits.max + 1)) | (floats < np.float64(limits.min))


def cast_numbers(values: NDArray, dtype: DType, rounds: str = "") -> tuple[NDArray, NDArray | None]:
    """The numbers as `dtype`, and marks on those that change, or None if none can.

    `rounds` has the kinds that may be rounded to the nearest float: "f", and "iu" for integers.
    """
    have = values.dtype
    if have == dtype:
        return values, None
    if have.kind == "c" and dtype.kind != "c":
        cast, changed = cast_numbers(values.real, dtype, rounds)
        return cast, (values.imag != 0) | (False if changed is None else changed)
    if not is_standard_number(have):  # a float holds all of ml_dtypes' numbers
        return cast_numbers(values.astype(np.float32), dtype, rounds)
    is_integer, to_integer = have.kind in "iu", dtype.kind in "biu"
    with np.errstate(all="ignore"):
        cast = copied(values, dtype)
        # NumPy calls the cast of a 64-bit integer to a double safe.
        may_be_rounded = is_integer and not to_integer and have.kind not in rounds
        is_wider = np.can_cast(have, dtype) and is_standard_number(dtype)
        if is_wider and not (may_be_rounded and have.itemsize == 8):
            return cast, None
        if may_be_rounded:
            floats = cast.real if is_standard_number(dtype) else cast.astype(np.float64)
            is_lost = _is_beyond(floats, have) | np.isnan(floats)
            return cast, (floats.astype(have) != values) | is_lost
        if to_integer:
            is_plain = is_integer or dtype.kind == "b"
            return cast, cast != values if is_plain else (cast != values) | _is_beyond(
                values, dtype
            )
        if "f" in rounds and "int" not in dtype.name:
            return cast, ~np.isfinite(cast) & np.isfinite(values)
        return cast, (cast != values) & (values == values)


def _for_numpy(entry: Any, dtype: DType) -> Any:
    """A time as NumPy's, with pandas' nanoseconds, and a null as the dtype marks one."""
    if entry is None and dtype.kind in "fcmM":
        return np.array(None, dtype)[()]
    if not isinstance(entry, dt.date | dt.timedelta) or getattr(entry, "tzinfo", None):
        return entry
    kind: Any = np.datetime64 if isinstance(entry, dt.date) else np.timedelta64
    return entry.asm8 if hasattr(entry, "asm8") else kind(entry)


def _of_objects(values: NDArray, dtype: DType) -> NDArray:
    """In the dtype that NumPy finds for the objects, if there is one."""
    plain = values.ravel().tolist()
    if not set(map(type, plain)) <= {bool, int, float}:
        plain = [_for_numpy(entry, dtype) for entry in plain]
    try:
        exact = exact_array(plain)
    except (TypeError, ValueError):  # no one dtype holds them
        return values
    return exact.reshape(values.shape) if exact.size == values.size else values


def _cast(values: NDArray, dtype: DType, rounds: str) -> tuple[NDArray, NDArray | None]:
    if dtype.hasobject:
        # As objects, the finest times would be bare integers.
        is_time = values.dtype.kind in "mM"
        boxed = np.fromiter(values.flat, object).reshape(values.shape) if is_time else values
        return boxed.astype(dtype), None
    if values.dtype.hasobject and values.size:
        values = _of_objects(values, dtype)
    have = values.dtype
    if is_number(have) and is_number(dtype):
        return cast_numbers(values, dtype, rounds)
    if have.hasobject:  # decimals, huge integers, or a mixture: each is compared as Python does
        try:
            cast = values.astype(dtype)
        except (TypeError, ValueError, OverflowError):
            return values, np.ones(values.shape, bool)
        return cast, cast.astype(object) != values
    if have.kind in "mM" and np.can_cast(have, dtype, "same_kind") and have.kind == dtype.kind:
        cast = values.astype(dtype)
        return cast, (cast.astype(have) != values) & ~np.isnat(values)
    if {have.kind, dtype.kind} <= {"T", "U"} or have.kind == dtype.kind == "S":
        cast = values.astype(dtype)
        return cast, cast != values
    return np.zeros(values.shape, dtype), np.ones(values.shape, bool)


def cast_values(values: NDArray, dtype: DType, is_declared: bool) -> NDArray:
    """The same values as `dtype`, or a `Misfit` with the place of one along axis 0."""
    if values.dtype == dtype:
        return values
    cast, changed = _cast(values, dtype, "f" if is_declared else "")
    if changed is not None and changed.any():
        position = int(changed.argmax())
        value = values.flat[position]
        shown = value.item() if values.dtype.kind in "biufcSU" else value
        problem = f"holds {shown!r:.80} ({values.dtype}), which does not fit {dtype}"
        raise Misfit(position // math.prod(values.shape[1:]), problem)
    return cast


def exact_scalar(value: Any, dtype: DType, argument: str) -> NDArray:
    """A fill as a 0-d array of `dtype`. That of times or bytes may be spelled as text."""
    problem = f"{argument}={value!r} does not fit the dtype {dtype}"
    array = exact_array(value)
    if array.ndim:
        raise ValueError(problem)
    if dtype.kind in "mM" and array.dtype.kind in "iU":
        array = array.astype(dtype if array.dtype.kind == "i" else dtype.kind + "8")
    elif dtype.kind == "S" and isinstance(value, str):
        array = exact_array(value.encode())
    try:
        return cast_values(array.reshape(1), dtype, is_declared=True).reshape(())
    except Misfit:
        if array.dtype.kind in "iu" and is_float(part_dtype(dtype)):
            problem += " exactly; give it as a float if it may be rounded"
        raise ValueError(problem) from None
