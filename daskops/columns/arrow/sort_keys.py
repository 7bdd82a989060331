"""Order rows by keys. Null and NaN are one key, and it is the last in either direction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.encodings import without_views
from daskops.columns.arrow.nested_types import (
    from_numbers,
    is_bool8,
    nulls_of,
    numbers,
    storage_of,
    storage_type,
)
from daskops.kernels.ndarrays import NDArray

# An array for each column of the key, the most significant first.
Keys = Sequence[pa.Array]

_SHORTEST_START = 64


def comparable(column: pa.Array) -> pa.Array:
    """The same order in a type that Arrow sorts."""
    column = storage_of(column).cast(pa.bool_()) if is_bool8(column.type) else storage_of(column)
    if pa.types.is_null(column.type):
        return column.cast(pa.int8())
    if pa.types.is_decimal(column.type) and column.type.bit_width < 128:
        return column.cast(pa.decimal128(column.type.precision, column.type.scale))
    if not pa.types.is_floating(column.type):
        return column.cast(without_views(column.type))
    values, is_null = numbers(column)
    values = values.astype(np.result_type(values, np.float32), copy=False)
    if np.isnan(values.max(initial=0)):
        is_null = np.isnan(values) | (False if is_null is None else is_null)
    return from_numbers(values, is_null)


def shortened(samples: pa.Array) -> pa.Array:
    """Text cut to starts that still differ, which divide the rows as well as the whole would.

    A text that comes twice stays whole, since the many rows that may equal it must be recognised.
    """
    is_text = samples.type in (pa.string(), pa.large_string())
    is_binary = samples.type in (pa.binary(), pa.large_binary())
    if not (is_text or is_binary) or samples.nbytes <= _SHORTEST_START * len(samples):
        return samples
    start_of = pc.utf8_slice_codeunits if is_text else pc.binary_slice
    distinct = pc.value_counts(samples)
    repeated = distinct.field("values").filter(pc.greater(distinct.field("counts"), 1))
    width = _SHORTEST_START
    while len(pc.unique(start_of(samples, 0, width))) < len(distinct):
        width *= 2
    return pc.if_else(pc.is_in(samples, repeated), samples, start_of(samples, 0, 2 * width))


def require_sortable(field: pa.Field) -> None:
    problem = TypeError(
        f"a key must be one number, time or text a row, and {field.name!r} is {field.type}"
    )
    if storage_type(field.type).num_fields:
        raise problem
    try:
        order_of([comparable(pa.nulls(1, field.type))])
    except pa.ArrowException:
        raise problem from None


def order_of(keys: Keys, descending: Sequence[bool] = ()) -> NDArray:
    """The rows in stable order. Columns past the end of `descending` ascend."""
    names = [f"key{i}" for i in range(len(keys))]
    flags = [*descending, *[False] * len(keys)]
    directions = [(n, "descending" if flag else "ascending") for n, flag in zip(names, flags)]
    order = pc.sort_indices(pa.record_batch(list(keys), names), sort_keys=directions)
    return numbers(order)[0].view(np.int64)


def first_in_order(keys: Keys, count: int, descending: Sequence[bool]) -> NDArray:
    """The first `count` of `order_of`. A sample shows how far down those can be, at worst."""
    size = len(keys[0])
    if count and (step := int((size / count) ** 0.5)) > 1:
        sample = tree.take(keys[0], np.arange(0, size, step))
        if (bound := sample[int(order_of([sample], descending[:1])[count - 1])]).is_valid:
            compare = pc.greater_equal if descending[0] else pc.less_equal
            rows = numbers(pc.indices_nonzero(compare(keys[0], bound)))[0].view(np.int64)
            return rows[order_of([tree.take(key, rows) for key in keys], descending)[:count]]
    return order_of(keys, descending)[:count]


def begins_group(ordered: Keys) -> NDArray:
    """Whether each key differs from the one before it."""
    begins = np.zeros(len(ordered[0]), bool)
    begins[:1] = True
    if len(begins):
        for column in ordered:
            begins[1:] |= numbers(pc.not_equal(column[1:], column[:-1]))[0]
            if (is_null := nulls_of(column)) is not None:
                begins[1:] |= is_null[1:] != is_null[:-1]
    return begins


def buckets_of(keys: Keys, splitters: Keys, descending: Sequence[bool] = ()) -> NDArray:
    """2i for a key that is between splitters i - 1 and i, and 2i + 1 for one equal to i."""
    count = len(splitters[0])
    together = [pa.concat_arrays(pair) for pair in zip(splitters, keys)]
    order = order_of(together, descending)  # each splitter comes before the keys that equal it
    is_splitter = order < count
    begins = begins_group([tree.take(column, order) for column in together])
    equals_splitter = is_splitter[begins][np.cumsum(begins) - 1]
    buckets = np.empty(len(order), np.int64)
    buckets[order] = 2 * np.cumsum(is_splitter) - equals_splitter
    return buckets[count:]
