"""Count how often each value comes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import bridge, tree
from daskops.columns.arrow.nested_types import from_numbers, number_dtype, numbers
from daskops.columns.null_marks import numbers_in, scalars_of
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ColumnType, NumpyType, arrow_field, innermost
from daskops.filters.literals import computable
from daskops.graph import streams
from daskops.graph.folds import folded
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.tallies import distinct_counts
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import of_arrays


def _ascending(values: pa.Array) -> pa.Array:
    """Their positions in order. NaN comes after the numbers, and null last."""
    if number_dtype(values.type) is None or values.null_count:
        return pc.sort_indices(values)
    # NumPy's stable sort only merges runs that are in order already.
    return from_numbers(np.argsort(numbers(values)[0], kind="stable"))


def _merged(*parts: Bundle) -> Bundle:
    """Each part is values and their counts."""
    if len(parts) > 2:  # two at a time, since each may hold every distinct value
        half = len(parts) // 2
        parts = _merged(*parts[:half]), _merged(*parts[half:])
    values, counts = (pa.concat_arrays(list(column)) for column in zip(*parts))
    if not len(values):
        return Bundle((values, counts))
    if values.null_count == len(values):  # they may have no type to be compared in
        return Bundle((values[:1], pa.repeat(pc.sum(counts), 1)))
    order = _ascending(values)
    values, running = values.take(order), numbers(counts.take(order))[0].cumsum()
    later, earlier = values[1:], values[:-1]
    is_same = numbers(pc.equal(later, earlier))[0]
    is_same |= numbers(pc.and_(later.is_null(), earlier.is_null()))[0]
    if pa.types.is_floating(values.type):
        is_same |= numbers(pc.and_(pc.is_nan(later), pc.is_nan(earlier)))[0]
    lasts = np.flatnonzero(np.append(~is_same, True))
    return Bundle(
        (values.take(from_numbers(lasts)), from_numbers(np.diff(running[lasts], prepend=0)))
    )


def _counted(column: Column, value_type: pa.DataType) -> Bundle:
    if isinstance(column, List):
        column = tree.resize_null_lists(column, 0)
    elif column.is_null is not None and column.is_null.ndim > 1:
        # Like a null list, a null entry with inner axes has no values.
        column = tree.take(column, np.flatnonzero(~tree.null_mask(column)))
    leaf = tree.levels_of(column)[1]
    assert isinstance(leaf, Leaf)
    is_real = isinstance(leaf.values, np.ndarray) and leaf.values.dtype.kind in "biuf"
    if is_real and (leaf.is_null is None or isinstance(column, List)):
        values, counts = distinct_counts(numbers_in(column).reshape(-1))
        return Bundle((computable(from_numbers(values)), from_numbers(counts)))
    if isinstance(leaf.values, np.ndarray) and leaf.values.ndim > 1:
        leaf = scalars_of(leaf)
    entries = computable(bridge.to_arrow(leaf))
    if pa.types.is_floating(value_type):  # a negative zero becomes the other
        entries = pc.add(entries, pc.cast(0, entries.type))
    return _merged(Bundle(pc.value_counts(entries).flatten()))


def _value_type(column_type: ColumnType) -> pa.DataType:
    leaf = innermost(column_type)
    scalar = NumpyType(leaf.dtype) if isinstance(leaf, NumpyType) else leaf
    arrow_type = arrow_field(scalar, "value").type
    arrow_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    if computable(pa.nulls(0, arrow_type)).type.num_fields:
        raise TypeError(f"value_counts takes real numbers, times or text, not {arrow_type}")
    return arrow_type


def _values(counted: Bundle, value_type: pa.DataType) -> pa.Array:
    return counted[0].cast(value_type)


def value_counts(blocks: Stream, column_type: ColumnType, blocksize: int) -> Frame:
    value_type = _value_type(column_type)
    counted = streams.apply("count-values", _counted, blocks, value_type=value_type)
    whole = folded("merge-counts", _merged, counted)
    values = streams.apply("values", _values, whole, value_type=value_type)
    columns = {
        "value": of_arrays(values, pa.field("value", value_type)),
        "count": of_arrays(streams.unbundled(whole, 1), pa.field("count", pa.int64())),
    }
    return Frame(partitioning=Partitioning.like(whole, None, blocksize), columns=columns)
