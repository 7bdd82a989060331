"""Kept columns: one entry a row, as Arrow arrays if read from a file and NumPy's if computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.arrow.export import item_type
from daskops.arrow.layout import Path, number_dtype, split_name
from daskops.arrow.tensor_types import storage_type
from daskops.kernels.arrays import DType, NDArray, Shape, exact_scalar
from daskops.kernels.block import Selector


def _is_view(arrow_type: pa.DataType) -> bool:
    return pa.types.is_string_view(arrow_type) or pa.types.is_binary_view(arrow_type)


def _without_views(arrow_type: pa.DataType) -> pa.DataType:
    text = pa.types.is_string_view(arrow_type)
    return (
        (pa.large_string() if text else pa.large_binary()) if _is_view(arrow_type) else arrow_type
    )


def take_entries(column: pa.Array, selector: Selector) -> pa.Array:
    """The selected entries in buffers of their own: a pickled slice carries its whole parent."""
    if _is_view(column.type):
        plain = take_entries(column.cast(_without_views(column.type)), selector)
        return plain.cast(column.type)
    if isinstance(selector, slice):
        return pa.concat_arrays([column[selector]])
    rows = np.flatnonzero(selector) if selector.dtype == bool else selector
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:  # run-end encoding, or views inside a nested type
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_arrays([column.slice(run[0] if len(run) else 0, len(run)) for run in runs])


def kept_path(schema: pa.Schema, name: str) -> tuple[Path, pa.Field]:
    """Where the kept column `name` is, and its field."""
    path = split_name(list(schema), name)
    if path is None:
        names = ", ".join(map(repr, schema.names[:20]))
        raise ValueError(f"there is no column {name!r} to keep; the columns include {names}")
    field = schema.field(path[0])
    for step in path[1:]:
        if not pa.types.is_struct(field.type):
            raise ValueError(f"{name!r} is inside a list; keep {path[0]!r} whole instead")
        field = field.type.field(step).with_nullable(True)
    return path, field.with_name(name)


def kept_entries(table: pa.Table, path: Path, field: pa.Field) -> pa.Array:
    column = table.column(path[0])
    for step in path[1:]:
        column = pc.struct_field(column, [column.type.get_field_index(step)])
    if column.type != field.type:
        column = column.cast(field.type)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, field.type)


def unify_fields(fields: Sequence[tuple[str, pa.Field]]) -> pa.Field:
    """One field that holds those of all the sources, or an error that names two that clash."""
    origin, unified = fields[0]
    for source, field in fields[1:]:
        if field.equals(unified):
            continue
        pair = [pa.schema([f.with_type(_without_views(f.type))]) for f in (unified, field)]
        try:
            unified = pa.unify_schemas(pair, promote_options="permissive").field(0)
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            raise TypeError(
                f"the kept column {field.name!r} is {unified.type} in {origin} "
                f"and {field.type} in {source}"
            ) from None
    return unified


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
        if arrow_type == item_type(dtype, ()):
            return dtype, ()
    arrow_type = storage_type(arrow_type)
    if pa.types.is_timestamp(arrow_type) or pa.types.is_duration(arrow_type):
        return np.dtype(
            f"{'M' if pa.types.is_timestamp(arrow_type) else 'm'}8[{arrow_type.unit}]"
        ), ()
    if pa.types.is_date(arrow_type):
        return np.dtype("M8[D]" if pa.types.is_date32(arrow_type) else "M8[ms]"), ()
    number = number_dtype(arrow_type)
    return np.dtype(object) if number is None else number, ()


def as_entries(value: Any) -> pa.Array | None:
    """A column in memory as Arrow, if NumPy would lose its nulls or its type; else None."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and (dtype.kind != "O" or hasattr(value, "dask")):
        return None
    if hasattr(value, "__arrow_c_stream__"):
        return pa.chunked_array(value).combine_chunks()
    # pandas 2's Series have no Arrow interface, though pyarrow converts them.
    is_typed = hasattr(value, "__arrow_c_array__") or (hasattr(value, "iloc") and value.ndim == 1)
    if is_typed or np.asarray(value).dtype.kind == "O":
        entries = pa.array(value)
        return entries.combine_chunks() if isinstance(entries, pa.ChunkedArray) else entries
    return None


def _objects(column: pa.Array) -> NDArray:
    return np.fromiter(column.to_pylist(), object, len(column))


class _NullsInIntegers(ValueError):
    pass


def to_numpy(column: pa.Array, name: str, fill_value: Any = None) -> NDArray:
    """The entries as `numpy_type` says. Nulls are `fill_value`, NaN, NaT or None, or an error."""
    dtype, inner = numpy_type(column.type)
    if isinstance(column, pa.ExtensionArray) and dtype.kind != "O":
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.null_count and (fill_value is not None or dtype.kind in "biufc"):
        if fill_value is None and dtype.kind in "biu":
            raise _NullsInIntegers(
                f"the kept column {name!r} holds nulls, which {dtype} cannot mark; "
                f"use rows.column({name!r}, fill_value=...)"
            )
        out = np.full(
            (len(column), *inner),
            exact_scalar(np.nan if fill_value is None else fill_value, dtype, "fill_value"),
        )
        present = column.is_valid().to_numpy(zero_copy_only=False)
        out[present] = to_numpy(take_entries(column, present), name, fill_value)
        return out
    if inner:
        return to_numpy(column.flatten(), name, fill_value).reshape(len(column), *inner)
    if dtype.kind == "c":
        return np.stack([to_numpy(part, name) for part in column.flatten()], axis=1).view(dtype)[
            :, 0
        ]
    out = _objects(column) if dtype.kind == "O" else column.to_numpy(zero_copy_only=False)
    return out.astype(dtype, copy=False)


def to_numpy_or_objects(column: pa.Array) -> NDArray:
    """Like `to_numpy`, but integers and bools with nulls become objects, with None."""
    try:
        return to_numpy(column, "")
    except _NullsInIntegers:
        return _objects(column)
