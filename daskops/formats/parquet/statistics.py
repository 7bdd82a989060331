"""Bounds on a column's values from the statistics of its chunks, where those can be believed."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskops.columns.arrow.nested_types import from_numbers, storage_of
from daskops.filters.bounds import Bounds
from daskops.filters.literals import computable
from daskops.formats.parquet import thrift
from daskops.formats.parquet.leaves import INT96, LeafColumn
from daskops.formats.parquet.thrift import ABSENT
from daskops.kernels.ndarrays import NDArray

# The fields of Statistics: the old minimum and maximum, today's, whether those are exact, and the
# counts of null and NaN.
FIELD_IDS = 2, 1, 6, 5, 8, 7, 3, 9
# The members of ColumnOrder, and what stands for no list of orders, and for any other member.
TYPE_ORDER, TOTAL_ORDER, NO_ORDER, UNKNOWN_ORDER = 1, 2, 0, -1

_DTYPES = {0: "?", 1: "<i4", 2: "<i8", 4: "<f4", 5: "<f8"}
# Intervals, shapes and types that are yet to be defined have no order.
_ORDERED_BYTES = "NONE", "STRING", "ENUM", "JSON", "BSON", "UUID", "DECIMAL", "FLOAT16"
_WRITER = re.compile(rb"(parquet-(?:mr|cpp-arrow|cpp))(?: version (\d{1,9})\.(\d{1,9}))?")
# Earlier releases compared every type as signed (PARQUET-686), and before 1.8 parquet-mr also
# overwrote the bounds of bytes (PARQUET-251).
_UNSIGNED_SINCE = {b"parquet-mr": (1, 10), b"parquet-cpp": (1, 3)}
# Earlier releases misordered decimals that are stored as bytes (PARQUET-1655).
_DECIMALS_SINCE = {b"parquet-cpp": (4, 0), b"parquet-cpp-arrow": (4, 0)}


class StoredColumn(NamedTuple):
    """What decides the meaning of a leaf's statistics."""

    leaf: LeafColumn
    schema: pq.ColumnSchema
    arrow_type: pa.DataType
    """By Parquet's own schema, without the help of a stored Arrow schema."""
    order: int
    writer: bytes


def _is_older(writer: bytes, fixed: dict[bytes, tuple[int, int]]) -> bool:
    """A writer that gives no version counts as old."""
    match = _WRITER.match(writer)
    if match is None:
        return False
    return (int(match[2] or 0), int(match[3] or 0)) < fixed.get(match[1], (0, 0))


def _believed(column: StoredColumn) -> tuple[bool, bool]:
    """Whether the old minimum and maximum can be believed, and whether today's can."""
    leaf, schema, arrow_type, order, writer = column
    is_float = pa.types.is_floating(arrow_type)
    if order == UNKNOWN_ORDER or (order == TOTAL_ORDER and not is_float):
        return False, False
    if leaf.physical == INT96 or pa.types.is_null(arrow_type):
        return False, False
    if leaf.physical in _DTYPES:
        # pyarrow shows a type that it does not know as plain numbers.
        if schema.logical_type.type == "UNDEFINED":
            return False, False
        # The old fields were found by signed comparison, whatever the type.
        if not pa.types.is_unsigned_integer(arrow_type):
            return True, order != NO_ORDER
    elif schema.logical_type.type not in _ORDERED_BYTES or not writer:
        return False, False  # parquet-mr left its name out for a time (PARQUET-297)
    is_faulty = _is_older(writer, _UNSIGNED_SINCE) or (
        pa.types.is_decimal(arrow_type) and _is_older(writer, _DECIMALS_SINCE)
    )
    return False, order != NO_ORDER and not is_faulty


def _decoded(
    encoded: Sequence[bytes | None], leaf: LeafColumn, arrow_type: pa.DataType
) -> pa.Array:
    """Values in Parquet's plain encoding. Raises ValueError for one that is not."""
    if pa.types.is_decimal(arrow_type):
        order = "little" if leaf.physical in _DTYPES else "big"
        unscaled = [int.from_bytes(data, order, signed=True) if data else None for data in encoded]  # type: ignore[arg-type]
        scaled = [None if n is None else Decimal(f"{n}e{-arrow_type.scale}") for n in unscaled]
        return pa.array(scaled, arrow_type)
    is_half = pa.types.is_float16(arrow_type)
    if leaf.physical not in _DTYPES and not is_half:
        is_fixed = pa.types.is_fixed_size_binary(arrow_type)
        binary = pa.array(encoded, arrow_type if is_fixed else pa.binary())
        # A bound may be cut inside a character, and text is ordered by its bytes all the same.
        return binary.view(pa.string()) if pa.types.is_string(arrow_type) else binary
    dtype = np.dtype("<f2" if is_half else _DTYPES[leaf.physical])
    if any(data is not None and len(data) != dtype.itemsize for data in encoded):
        raise ValueError("a bound is not as wide as a value")
    values = np.frombuffer(b"".join(data or bytes(dtype.itemsize) for data in encoded), dtype)
    is_absent = np.array([data is None for data in encoded])
    if pa.types.is_unsigned_integer(arrow_type):
        values = values.view(f"<u{dtype.itemsize}")
    if dtype.kind == "f" and np.isnan(values).any():
        is_absent |= np.isnan(values)
    array = from_numbers(values, is_absent)
    return array.view(arrow_type) if pa.types.is_temporal(arrow_type) else array.cast(arrow_type)


def _encoded(
    footer: NDArray, at: int, is_exact: bool, is_most: bool, column: StoredColumn
) -> bytes | None:
    if at == ABSENT:
        return None
    data = thrift.binary_at(footer, at)
    if column.leaf.physical in _DTYPES:
        return data
    # Only text of any length keeps its meaning when it is cut short.
    if column.schema.physical_type == "FIXED_LEN_BYTE_ARRAY" or pa.types.is_decimal(
        column.arrow_type
    ):
        is_whole = column.schema.physical_type == "BYTE_ARRAY" or len(data) == column.schema.length
        return data if is_exact and is_whole else None
    # This covers what a maximum may have lost, if its writer did not round it up.
    return data + b"\xff" if is_most and not is_exact else data


def _limits(footer: NDArray, records: NDArray, column: StoredColumn) -> tuple[pa.Array, pa.Array]:
    """The minimum and the maximum of each chunk. Both are null if either is unknown."""
    has_old, has_new = _believed(column)
    if not (has_old or has_new):
        return pa.nulls(records.shape[1]), pa.nulls(records.shape[1])
    old, new = np.where(has_old, records[:2], ABSENT), np.where(has_new, records[2:4], ABSENT)
    chosen = np.where((new == ABSENT).any(axis=0), old, new).tolist()
    encoded = (
        [_encoded(footer, at, is_exact, is_most, column) for at, is_exact in zip(*lines)]
        for is_most, *lines in zip((False, True), chosen, (records[4:6] != 0).tolist())
    )
    low, high = (computable(_decoded(line, column.leaf, column.arrow_type)) for line in encoded)
    in_order = pc.less_equal(low, high)
    if pc.any(pc.invert(in_order)).as_py():
        raise ValueError("its writer ordered the values in some other way")
    return pc.if_else(in_order, low, None), pc.if_else(in_order, high, None)


def bounds_of(footer: NDArray, records: NDArray, rows: NDArray, column: StoredColumn) -> Bounds:
    """Of a leaf outside any list. `records` has a line for each of the `FIELD_IDS`."""
    leaf, arrow_type = column.leaf, storage_of(pa.nulls(0, column.arrow_type)).type
    try:
        low, high = _limits(footer, records, column._replace(arrow_type=arrow_type))
    except (ValueError, pa.ArrowException):
        return Bounds.unknown(len(rows))
    nulls, nans = records[6:]
    is_bounded = np.asarray(low.is_valid())
    may_be_nan = (nans != 0) & pa.types.is_floating(arrow_type)
    is_all_null = (nulls == rows) & ~is_bounded & (leaf.value_level > 0)
    has_nulls = (nulls != 0) & (leaf.value_level > 0)
    return Bounds(low, high, ~is_all_null, has_nulls, may_be_nan & ~is_all_null)
