"""Take a list's values, lengths, null marks and kept columns out as arrays, and put new ones in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa

from daskops.arrow.columns import as_entries, take_entries, to_numpy
from daskops.kernels.arrays import NDArray, offsets_of
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.align import (
    align,
    align_to_rows,
    as_dense,
    check_size,
    check_total,
    inner_shape,
)
from daskops.ragged.rows import Kept, Rows, as_array


def _values(block: Block) -> NDArray:
    return block.values


def values(rows: Rows) -> da.Array:
    return as_array(
        streams.apply(f"{streams.label_of(rows.data)}-values", _values, rows.data),
        rows.item_counts,
        rows.inner,
        rows.dtype,
    )


def lengths(rows: Rows) -> da.Array:
    stream = streams.apply("lengths", attrgetter("lengths"), rows.structure)
    return as_array(stream, rows.row_counts, (), np.int64)


def is_null(rows: Rows) -> da.Array:
    return as_array(
        streams.apply("is-null", Block.null_mask, rows.structure), rows.row_counts, (), bool
    )


def column(rows: Rows, name: str, fill_value: Any) -> da.Array:
    if name not in rows.columns:
        raise ValueError(
            f"no column {name!r} was kept; the kept columns are {list(rows.columns)}, "
            "and a reader's keep= adds more"
        )
    stream, dtype, inner, field = rows.columns[name]
    if field is not None:
        stream = streams.apply("column", to_numpy, stream, name=name, fill_value=fill_value)
    return as_array(stream, rows.row_counts, inner, dtype)


def _put_values(block: Block, new: NDArray) -> Block:
    check_size(new, len(block.values), "the array of values")
    return block.with_values(np.asarray(as_dense(new)))


def with_values(rows: Rows, array: Any) -> Rows:
    array, what = as_dense(array), "the array of values"
    new = align(array, rows.item_counts, rows.block_count, what, "values")
    data = streams.apply("with-values", _put_values, rows.structure, new)
    return rows.with_data(data, dtype=array.dtype, inner=inner_shape(array, what), has_shape=True)


def _checked_column(block: Block, entries: NDArray, what: str) -> NDArray:
    check_size(entries, len(block), what)
    return np.asarray(as_dense(entries))


def cut_entries(entries: pa.Array, field: pa.Field, counts: Sequence[int]) -> Kept:
    blocks = [take_entries(entries, slice(*pair)) for pair in pairwise(offsets_of(counts).tolist())]
    return Kept.of_arrow(streams.from_objects("kept", blocks), field)


def with_columns(rows: Rows, arrays: Mapping[str, Any]) -> Rows:
    columns = dict(rows.columns)
    for name, array in arrays.items():
        what = f"the column {name!r}"
        try:
            entries = as_entries(array)
        except pa.ArrowException as error:
            raise TypeError(f"{what} has no Arrow type: {error}") from None
        if entries is not None:
            counts = rows.known_row_counts(f"lining {what} up with the rows")
            check_total(len(entries), counts, what, "rows")
            columns[name] = cut_entries(entries, pa.field(name, entries.type), counts)
            continue
        array = as_dense(array)
        stream = align_to_rows(array, rows, what)
        if rows.row_counts is None or np.isnan(array.shape[0]):
            stream = streams.apply(
                "with-column", _checked_column, rows.structure, stream, what=what
            )
        columns[name] = Kept(stream, array.dtype, inner_shape(array, what))
    return replace(rows, columns=columns)


def _elements(block: Block) -> list[NDArray | None]:
    rows = block.with_values(block.values.copy()).rows()  # the block may be persisted or mapped
    return [None if null else row for row, null in zip(rows, block.null_mask())]


def to_list(rows: Rows) -> list[NDArray | None]:
    return [row for block in streams.collect(rows.data) for row in _elements(block)]
