"""Keep the rows of any frame for which a filter is true."""

import pyarrow as pa

from daskops.filters.filter import Filter
from daskops.graph import selections, streams
from daskops.graph.partitioning import Repartition
from daskops.kernels.ndarrays import NDArray
from daskops.plan.frame import Frame


def _passes(size: int, *columns: pa.Array, row_filter: Filter, schema: pa.Schema) -> NDArray:
    return row_filter.evaluate(schema, columns, size)


def passing(frame: Frame, row_filter: Filter) -> Repartition:
    """The way to the rows that pass."""
    columns = frame.columns
    schema = row_filter.fields(list(columns), lambda name: columns[name].arrow_field(name))
    inputs = frame.partitioning.counter, *(columns[name].arrow() for name in schema.names)
    masks = streams.apply("filter", _passes, *inputs, row_filter=row_filter, schema=schema)
    return selections.by_mask(frame.partitioning, masks)
