"""Lists and tables from Arrow data in this process, and from pandas objects."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import array_at, conform, field_at
from daskops.columns.arrow_buffers import observed_shape
from daskops.columns.bridge import stored_as
from daskops.columns.conversion import Conversion, ListOptions, list_layout, resolve_conversion
from daskops.columns.decoded import as_lengths, as_lists
from daskops.columns.dotted_paths import dotted_names, find_path, no_such_column
from daskops.columns.errors import UnknownColumn, naming
from daskops.columns.layout import Layout, only_column
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import cut_rows
from daskops.kernels.ndarrays import PartialShape
from daskops.plan import memory_columns
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.pandas_tables import as_table, is_arrow


class InTable(NamedTuple):
    """A column of an Arrow table, or a field inside one."""

    data: pa.ChunkedArray
    field: pa.Field


def column_of(table: pa.Table, name: str) -> InTable:
    path = find_path(table.schema, name)
    if path is None:
        raise UnknownColumn(no_such_column(name, dotted_names(table.schema)))
    field = field_at(table.field(path[0]), path[1:]).with_name(name)
    arrays = [conform(array_at(array, path[1:]), field.type) for array in table[path[0]].chunks]
    return InTable(pa.chunked_array(arrays, field.type), field)


def _resolve(column: InTable, options: ListOptions) -> tuple[Layout, Conversion]:
    name = column.field.name
    with naming(memory_columns.LABEL):
        layout = list_layout(column.field, options.complex)

    def observe() -> PartialShape | None:
        with naming(memory_columns.LABEL, name):
            return next(filter(None, (observed_shape(a, layout) for a in column.data.chunks)), None)

    return layout, resolve_conversion(name, [(memory_columns.LABEL, layout)], options, observe)


def from_arrow(
    data: Any, name: str | None, keep: tuple[str, ...], options: ListOptions, blocksize: int
) -> Frame:
    if not is_arrow(data):
        raise TypeError(
            f"from_arrow takes an object with the Arrow C interface, not {type(data).__name__}; "
            "see tensor_list for arrays and from_dataframe for Dask DataFrames"
        )
    with naming(memory_columns.LABEL):
        table = as_table(data, name, keep)
        name = only_column(table.schema, options.complex, keep) if name is None else name
        whole, *kept = (column_of(table, column_name) for column_name in (name, *keep))
    layout, conversion = _resolve(whole, options)
    decoded = partial(memory_columns.decoded, whole.data, name, layout)
    lengths = as_lengths(decoded(0, len(table)), conversion)
    weights = tree.row_bytes(lengths, conversion.type.leaf.value_bytes)
    if kept:
        weights = weights + memory_columns.row_weights([column.data for column in kept])
    edges = cut_rows(weights, blocksize).tolist()
    held = conversion.type
    blocks = memory_columns.in_memory(
        held, [as_lists(decoded(*pair), conversion) for pair in pairwise(edges)]
    )
    front = LazyColumn.of(held, blocks)
    if not options.changes_values:
        front = (
            memory_columns.of_arrow(*whole, edges, front)
            if layout.tensor
            else front.cast(stored_as(held, whole.field))
        )
    partitioning = Partitioning.known(np.diff(edges).tolist(), blocksize)
    columns = {key: memory_columns.of_arrow(*column, edges) for key, column in zip(keep, kept)}
    return Frame.of_list(partitioning, front, name).with_kept(columns)
