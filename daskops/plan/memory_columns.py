"""Columns whose rows are in this process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.errors import naming
from daskops.columns.metadata import Metadata
from daskops.columns.tree import Column, List, Struct
from daskops.columns.type_inference import type_of
from daskops.columns.types import ColumnType, ListType
from daskops.columns.weights import row_bytes
from daskops.formats.stored.in_memory_arrow import ArrowLists, shape_in, stored_block
from daskops.formats.stored.list_options import ListOptions
from daskops.formats.stored.stored_rows import StoredBlock, Target, as_column
from daskops.graph import streams
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import cut_rows
from daskops.kernels.ndarrays import NDArray, PartialShape
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe
from daskops.plan.values_per_block import ValueCounts

LABEL = "the data"


def in_memory(column_type: ColumnType, columns: Sequence[Column]) -> Blocks:
    values = streams.from_objects("rows", columns)
    if not isinstance(column_type, ListType):
        return Blocks(values)
    lengths = streams.from_objects("lengths", list(map(tree.lengths_only, columns)))
    return Blocks(values, lengths, ValueCounts.by_block(list(map(tree.value_counts, columns))))


def _with_arrays_copied(column: Column) -> Column:
    """A pickled slice of an Arrow array would carry its whole parent."""
    if isinstance(column, List):
        return replace(column, child=_with_arrays_copied(column.child))
    if isinstance(column, Struct):
        return replace(column, fields={n: _with_arrays_copied(f) for n, f in column.fields.items()})
    is_arrow = isinstance(column.values, pa.Array)
    return replace(tree.take(column, slice(None)), origin=column.origin) if is_arrow else column


def _as_lists(data: pa.ChunkedArray, field: pa.Field, options: ListOptions) -> ArrowLists:
    def observe() -> PartialShape | None:
        with naming(LABEL, field.name):
            shapes = (shape_in(array, field, options.complex) for array in data.chunks)
            return next(filter(None, shapes), None)

    return ArrowLists.of(LABEL, field, options, observe)


@dataclass(frozen=True, eq=False)
class _ArrowData(Recipe):
    data: pa.ChunkedArray
    stored: pa.Field
    edges: Sequence[int]
    converts_rows = True

    def _block(self, start: int, stop: int) -> StoredBlock:
        return stored_block(self.data, LABEL, self.stored.name, start, stop)

    def type(self, *types: ColumnType) -> ColumnType:
        return type_of(self.stored)

    def blocks(self, *blocks: Blocks) -> Blocks:
        target = Target(self.type())
        columns = (as_column(self._block(*pair), target) for pair in pairwise(self.edges))
        return in_memory(target.type, list(map(_with_arrays_copied, columns)))

    def with_options(self, options: ListOptions) -> LazyColumn:
        lists = _as_lists(self.data, self.stored, options)
        target = lists.target
        parts = (lists.stored(self._block(*pair)) for pair in pairwise(self.edges))
        columns = [as_column(part, target) for part in parts]
        return LazyColumn.of(target.type, in_memory(target.type, columns))

    def held_rows(self, count: int) -> Column:
        return as_column(self._block(0, min(count, len(self.data))), Target(self.type()))


def of_arrow(data: pa.ChunkedArray, field: pa.Field, edges: Sequence[int]) -> LazyColumn:
    """Arrow data, to be cut into blocks at some edges."""
    return LazyColumn(_ArrowData(data, field, edges))


def _list_weights(data: pa.ChunkedArray, field: pa.Field, options: ListOptions) -> NDArray:
    lists = _as_lists(data, field, options)
    target = lists.target
    assert isinstance(target.type, ListType)
    whole = lists.stored(stored_block(data, LABEL, field.name, 0, len(data)))
    return row_bytes(as_column(whole, target, lengths_only=True), target.type.leaf.value_bytes)


def frame_of_arrow(
    table: pa.Table, blocksize: int, column_options: Mapping[str, ListOptions] | None = None
) -> Frame:
    """The columns as they are, in blocks that will suit them once they have their options."""
    names, options = table.column_names, column_options or {}
    if not names:
        raise ValueError("a table needs at least one column")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{names.count(twice)} columns are named {twice!r}")
    columns = list(zip(table.columns, table.schema))
    total = np.zeros(len(table))
    for data, field in columns:
        is_list = field.name in options
        total += _list_weights(data, field, options[field.name]) if is_list else row_bytes(data)
    edges = cut_rows(total, blocksize).tolist()
    return Frame(
        partitioning=Partitioning.known(np.diff(edges).tolist(), blocksize),
        columns={field.name: of_arrow(data, field, edges) for data, field in columns},
        metadata=Metadata.of([table.schema.metadata], names),
    )
