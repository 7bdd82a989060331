"""Blocks and NumPy arrays to Arrow, in types that every Arrow and Parquet reader knows."""

import json
import math

import numpy as np
import pyarrow as pa

from daskops.arrow.nesting import from_numbers, make_lists, make_struct
from daskops.arrow.tensor_types import OWN_METADATA_KEY, OWN_METADATA_VERSION
from daskops.kernels.arrays import DType, NDArray, Shape, is_standard_number, part_dtype
from daskops.kernels.block import Block, Level
from daskops.kernels.list_type import ListType
from daskops.kernels.memory import copied
from daskops.kernels.runs import gather_runs, offsets_of


def entry_type(dtype: DType, inner: Shape) -> pa.DataType:
    """The Arrow type of one step along an array's axis 0."""
    if inner:
        return pa.list_(entry_type(dtype, inner[1:]), inner[0])
    if dtype.kind == "c" and dtype.itemsize <= 16:
        part = entry_type(part_dtype(dtype), ())
        return pa.struct([("real", part), ("imag", part)])
    if dtype.kind in "OUT":
        return pa.large_string()
    if dtype.kind in "MmS" or (is_standard_number(dtype) and dtype.char not in "gG"):
        try:
            return pa.from_numpy_dtype(dtype.newbyteorder("="))
        except pa.ArrowNotImplementedError:  # a unit of time such as hours
            pass
    raise TypeError(f"Arrow has no type for {dtype}; cast with astype() first")


def array_to_arrow(values: NDArray) -> pa.Array:
    arrow_type = entry_type(values.dtype, values.shape[1:])
    if values.ndim > 1:
        flat = array_to_arrow(values.reshape(math.prod(values.shape[:2]), *values.shape[2:]))
        return pa.Array.from_buffers(arrow_type, len(values), [None], children=[flat])
    if values.dtype.kind == "c":
        parts = [from_numbers(copied(part)) for part in (values.real, values.imag)]
        return make_struct(parts, arrow_type, len(values), None)
    if values.dtype.kind in "biuf":
        return from_numbers(values)
    if values.dtype.kind in "OUTS":  # as objects, since pyarrow would end bytes at their first 0
        return pa.array(values.astype(object), arrow_type)
    return pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")), arrow_type)


def list_field(name: str, list_type: ListType) -> pa.Field:
    """Always large lists: they have no size limit, and readers stumble on null fixed-size ones."""
    arrow_type = entry_type(list_type.dtype, list_type.inner)
    for _ in range(list_type.ragged_rank):
        arrow_type = pa.large_list(arrow_type)
    stated = {"version": OWN_METADATA_VERSION, "element_shape": list_type.element_shape}
    return pa.field(name, arrow_type, metadata={OWN_METADATA_KEY: json.dumps(stated).encode()})


def with_empty_null_lists(block: Block) -> Block:
    """Parquet cannot store values in a null list."""
    levels = list(block.levels)
    for depth, (lengths, is_null) in enumerate(levels):
        if is_null is None or not lengths[is_null].any():
            continue
        starts = offsets_of(lengths)[:-1]
        kept = np.where(is_null, 0, lengths)
        outer = [*levels[:depth], Level(kept, is_null)]
        if depth + 1 == len(levels):
            return Block.of_levels(gather_runs(block.values, starts, kept), outer)
        below = block.below(depth + 1).take(np.flatnonzero(np.repeat(~is_null, lengths)))
        return with_empty_null_lists(Block.of_levels(below.values, [*outer, *below.levels]))
    return block


def block_to_arrow(block: Block) -> pa.Array:
    block = with_empty_null_lists(block)
    array = array_to_arrow(block.values)
    for level in reversed(block.levels):
        array = make_lists(level, array)
    return array
