"""Bring rows out: as dask arrays, as Python lists, as an Arrow table, or as a stream of batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from daskops.columns import bridge, tree
from daskops.columns.arrow.encodings import TooManyCategories, joinable, trimmed, with_wide_indices
from daskops.columns.arrow.nested_types import conform
from daskops.columns.null_marks import numbers_in
from daskops.columns.plain_columns import numpy_type, to_numpy
from daskops.columns.tree import Chunk, Column, Leaf
from daskops.columns.types import NumpyType
from daskops.graph import selections, streams
from daskops.graph.block_getter import BlockGetter, in_windows, one_by_one
from daskops.graph.computation import compute, peek
from daskops.graph.entries import Entries
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.ndarrays import NDArray
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn

# This many blocks are computed at a time when they are streamed to this process.
WINDOW = 4


def _entries(leaf: Leaf, name: str, fill_value: object) -> NDArray:
    if leaf.is_null is None:
        return leaf.values
    return to_numpy(bridge.to_arrow(leaf), name, fill_value).astype(leaf.values.dtype, copy=False)


def entry_type(column: LazyColumn, name: str) -> NumpyType:
    """What each row is in NumPy: numbers or times where it can be, and else a Python object."""
    column_type = column.type
    return (
        column_type
        if isinstance(column_type, NumpyType)
        else NumpyType(*numpy_type(column.arrow_field(name).type))
    )


def as_array(
    column: LazyColumn, partitioning: Partitioning, name: str, fill_value: object = None
) -> Entries:
    options: dict[str, Any] = {"name": name, "fill_value": fill_value}
    if isinstance(column.type, NumpyType):
        entries = streams.apply(
            column.blocks.values.label, _entries, column.blocks.values, **options
        )
    else:
        entries = streams.apply("column", to_numpy, column.arrow(), **options)
    entry = entry_type(column, name)
    return Entries(entries, partitioning, entry.dtype, entry.inner)


def schema_of(frame: Frame) -> pa.Schema:
    return pa.schema([column.arrow_field(name) for name, column in frame.columns.items()])


def arrow_bundles(frame: Frame, label: str) -> Stream:
    if not frame.columns:
        raise ValueError("the table has no columns")
    return streams.bundle(label, (column.arrow() for column in frame.columns.values()))


def as_batch(bundle: Bundle, schema: pa.Schema) -> pa.RecordBatch:
    arrays = [conform(array, field.type) for array, field in zip(bundle, schema)]
    for array, field in zip(arrays, schema):
        if array.type != field.type:
            assert field.type != with_wide_indices(field.type)
            raise TooManyCategories(field.name)
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def widened(schema: pa.Schema, name: str) -> pa.Schema:
    """With room in one column's dictionaries for any number of entries."""
    index = schema.get_field_index(name)
    return schema.set(index, schema[index].with_type(with_wide_indices(schema[index].type)))


def _wholly_trimmed(bundle: Bundle) -> Bundle:
    return Bundle(trimmed(conform(array, joinable(array.type)), wholly=True) for array in bundle)


def as_batches(bundle: Bundle, schema: pa.Schema) -> list[pa.RecordBatch]:
    """As many as it takes for each one's dictionaries to fit their indices."""
    try:
        return [as_batch(bundle, schema)]
    except TooManyCategories:
        if (half := tree.count_rows(bundle) // 2) == 0:
            raise
    halves = (tree.take(bundle, rows) for rows in (slice(half), slice(half, None)))
    return [batch for part in halves for batch in as_batches(_wholly_trimmed(part), schema)]


def _first_rows(chunk: Chunk, count: int) -> Chunk:
    return tree.take(chunk, slice(0, count)) if tree.count_rows(chunk) > count else chunk


def _chunks(stream: Stream, partitioning: Partitioning, count: int | None) -> list[Chunk]:
    """All the blocks, or as few as hold the first `count` rows."""
    if count is None:
        return compute(stream)
    if not count:
        return []
    if partitioning.sizes is not None:
        return peek(selections.by_slice(partitioning, slice(count)).stream(stream))
    parts = []
    for block in one_by_one(streams.apply("head", _first_rows, stream, count=count)):
        parts.append(_first_rows(block, count))
        count -= tree.count_rows(parts[-1])
        if not count:
            break
    return parts


def first_blocks(
    columns: Sequence[LazyColumn], partitioning: Partitioning, count: int
) -> list[list[Column]]:
    """For each column, its first `count` rows, in blocks."""
    if not columns:
        raise ValueError("the table has no columns")
    stream = streams.bundle("head", (column.blocks.values for column in columns))
    bundles: list[Any] = _chunks(stream, partitioning, count)
    return [[bundle[index] for bundle in bundles] for index in range(len(columns))]


def _python_rows(lists: Column) -> list[Any]:
    # Copied, since a block may be persisted or mapped.
    return tree.to_lists(tree.levels_of(lists)[0], numbers_in(lists).copy())


def to_list(frame: Frame, count: int | None = None) -> list[Any]:
    blocks = _chunks(frame.numbers.blocks.values, frame.partitioning, count)
    return [row for block in blocks for row in _python_rows(block)]


def _as_table(bundles: Sequence[Bundle], schema: pa.Schema) -> pa.Table:
    while True:
        try:
            return pa.Table.from_batches([as_batch(bundle, schema) for bundle in bundles], schema)
        except TooManyCategories as error:
            schema = widened(schema, error.column)


def to_arrow(frame: Frame, count: int | None = None) -> pa.Table:
    schema = schema_of(frame)  # first, since its errors name the column
    return _as_table(_chunks(arrow_bundles(frame, "to-arrow"), frame.partitioning, count), schema)


def all_contents(frame: Frame) -> Stream:
    """For each block, a bundle of the frame's contents and then of a list's numbers."""
    columns = frame.contents()
    if frame.is_list and frame.numbers is not frame.lists:
        columns.append(frame.numbers)
    if not columns:
        return frame.partitioning.counter
    return streams.bundle("rows", (column.blocks.values for column in columns))


def _finished_list(bundles: Sequence[Bundle], index: int) -> list[Any]:
    return [row for bundle in bundles for row in _python_rows(bundle[index])]


def _finished_table(bundles: Sequence[Bundle], schema: pa.Schema) -> pa.Table:
    if not schema:
        raise ValueError("the table has no columns")
    arrays = [Bundle(map(bridge.to_arrow, bundle, schema.types)) for bundle in bundles]
    return _as_table(arrays, schema)


def finishing(frame: Frame) -> Callable[[Sequence[Bundle]], Any]:
    """What makes the result of ``compute()`` of the blocks of `all_contents`."""
    if frame.is_list:
        return partial(_finished_list, index=0 if frame.numbers is frame.lists else -1)
    return partial(_finished_table, schema=schema_of(frame))


def arrow_reader(frame: Frame) -> pa.RecordBatchReader:
    schema = schema_of(frame)
    bundles = arrow_bundles(frame, "to-arrow")

    def batches() -> Iterator[pa.RecordBatch]:
        blocks = range(bundles.count)
        for window in BlockGetter(bundles, blocks).ahead(in_windows(blocks, WINDOW)):
            yield from (batch for bundle in window for batch in as_batches(bundle, schema))

    return pa.RecordBatchReader.from_batches(schema, batches())
