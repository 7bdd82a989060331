"""Columns of one entry a row, between Arrow and NumPy."""

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import (
    conform,
    nulls_of,
    number_dtype,
    numbers,
    storage_of,
    storage_type,
)
from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.columns.types import arrow_entry_type
from daskops.kernels.ndarrays import DType, NDArray, Shape


def numpy_type(arrow_type: pa.DataType) -> tuple[DType, Shape]:
    """The dtype and inner shape that `to_numpy` gives."""
    if pa.types.is_fixed_size_list(arrow_type):
        dtype, inner = numpy_type(arrow_type.value_type)
        return (
            (dtype, (arrow_type.list_size, *inner))
            if dtype.kind in "biufc"
            else (np.dtype(object), ())
        )
    for dtype in map(np.dtype, ["complex64", "complex128"]):
        if arrow_type == arrow_entry_type(dtype, ()):
            return dtype, ()
    number = number_dtype(arrow_type)
    arrow_type = storage_type(arrow_type)
    if pa.types.is_timestamp(arrow_type) or pa.types.is_duration(arrow_type):
        return np.dtype(
            f"{'M' if pa.types.is_timestamp(arrow_type) else 'm'}8[{arrow_type.unit}]"
        ), ()
    if pa.types.is_date(arrow_type):
        return np.dtype("M8[D]" if pa.types.is_date32(arrow_type) else "M8[ms]"), ()
    return np.dtype(object) if number is None else number, ()


def _objects(column: pa.Array) -> NDArray:
    return np.fromiter(column.to_pylist(), object, len(column))


def to_numpy(column: pa.Array, name: str, fill_value: object = None) -> NDArray:
    """The entries as `numpy_type` says. Nulls are `fill_value`, NaN, NaT or None, or an error."""
    dtype, inner = numpy_type(column.type)
    if pa.types.is_dictionary(column.type):
        column = conform(column, column.type.value_type)
    is_null = nulls_of(column)
    if is_null is not None and (fill_value is not None or dtype.kind in "biufc"):
        if fill_value is None and dtype.kind in "biu":
            raise ValueError(
                f"the column {name!r} holds nulls, which {dtype} cannot mark; "
                f"use .column({name!r}, fill_value=...)"
            )
        fill = exact_scalar(np.nan if fill_value is None else fill_value, dtype, "fill_value")
        out = np.full((len(column), *inner), fill)
        out[~is_null] = to_numpy(tree.take(column, np.flatnonzero(~is_null)), name, fill_value)
        return out
    if inner:
        return to_numpy(column.flatten(), name, fill_value).reshape(len(column), *inner)
    if dtype.kind == "c":
        parts = [to_numpy(part, name) for part in column.flatten()]
        return np.stack(parts, axis=1).view(dtype)[:, 0]
    if dtype.kind in "biuf":
        return numbers(column)[0]
    if dtype.kind == "O":
        return _objects(column)
    return storage_of(column).to_numpy(zero_copy_only=False).astype(dtype, copy=False)
