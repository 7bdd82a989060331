"""Blocks to Arrow, in types that every Arrow and Parquet reader knows."""

import json
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from daskops.arrow.tensor_types import OWN_METADATA_KEY, OWN_METADATA_VERSION
from daskops.kernels.arrays import DType, NDArray, Shape, offsets_of, part_dtype
from daskops.kernels.block import Block
from daskops.kernels.within_rows import resize_null_rows


def item_type(dtype: DType, inner: Shape) -> pa.DataType:
    """The Arrow type of one step along axis 0."""
    if inner:
        return pa.list_(item_type(dtype, inner[1:]), inner[0])
    if dtype.kind == "c" and dtype.itemsize <= 16:
        part = item_type(part_dtype(dtype), ())
        return pa.struct([("real", part), ("imag", part)])
    if dtype.kind in "OUT":
        return pa.large_string()
    if dtype.kind not in "biufMmS" or dtype.char == "g":
        raise TypeError(f"Arrow has no type for {dtype}; cast with astype() first")
    return pa.from_numpy_dtype(dtype.newbyteorder("="))


def items_to_arrow(values: NDArray) -> pa.Array:
    arrow_type = item_type(values.dtype, values.shape[1:])
    if values.ndim > 1:
        flat = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
        return pa.Array.from_buffers(
            arrow_type, len(values), [None], children=[items_to_arrow(flat)]
        )
    if values.dtype.kind == "c":
        parts = [items_to_arrow(values.real), items_to_arrow(values.imag)]
        return pa.StructArray.from_arrays(parts, fields=list(arrow_type))
    if values.dtype.kind in "OUT":
        return pa.array(values.astype(object), arrow_type)
    return pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")), arrow_type)


def rows_field(name: str, dtype: DType, length: int | None, inner: Shape) -> pa.Field:
    """Always a large_list: it has no size limit, and readers stumble on null fixed-size lists."""
    stated = {"version": OWN_METADATA_VERSION, "element_shape": [length, *inner]}
    metadata = {OWN_METADATA_KEY: json.dumps(stated).encode()}
    return pa.field(name, pa.large_list(item_type(dtype, inner)), metadata=metadata)


def rows_to_arrow(block: Block) -> pa.Array:
    block = resize_null_rows(block, 0)  # Parquet cannot store values in a null row
    mask = None if block.is_null is None else pa.array(block.is_null)
    offsets = pa.array(offsets_of(block.lengths))
    return pa.LargeListArray.from_arrays(offsets, items_to_arrow(block.values), mask=mask)


def to_record_batch(
    schema: pa.Schema, block: Block, columns: Sequence[pa.Array | NDArray]
) -> pa.RecordBatch:
    """The rows, followed by their kept columns."""
    kept = []
    for name, entries in zip(schema.names[1:], columns):
        try:
            kept.append(items_to_arrow(entries) if isinstance(entries, np.ndarray) else entries)
        except pa.ArrowTypeError:
            raise TypeError(
                f"the kept column {name!r} holds objects that are not all text"
            ) from None
    return pa.RecordBatch.from_arrays([rows_to_arrow(block), *kept], schema=schema)
