"""Lists from Arrow data in this process, and from pandas partitions."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.arrow.columns import kept_entries, kept_path
from daskops.arrow.convert import array_to_block, to_outline
from daskops.arrow.export import rows_to_arrow
from daskops.arrow.layout import Layout, find_layout
from daskops.arrow.target import Request, Target, resolve_target
from daskops.arrow.unpack import observed_shape, unpack_lengths
from daskops.io.handle import naming
from daskops.kernels.arrays import NDArray, PartialShape, offsets_of
from daskops.kernels.block import Block, RowError, counting_rows_from, join_blocks
from daskops.kernels.cuts import Budget, cut_rows
from daskops.ragged.build import from_blocks
from daskops.ragged.parts import cut_entries
from daskops.ragged.rows import Rows

_UNNAMED = "values"


def _arrays_to_arrow(cells: list[NDArray | None]) -> pa.Array:
    """Cells with several axes or complex values, which pyarrow does not convert."""
    filled = [cell for cell in cells if cell is not None and cell.size] or [
        c for c in cells if c is not None
    ]
    inner = filled[0].shape[1:]
    for row, cell in enumerate(cells):
        if cell is not None and (not cell.ndim or (cell.shape[1:] != inner and cell.shape != (0,))):
            raise RowError(
                row,
                f"has the shape {cell.shape}, but only the first axis may vary from "
                f"{(None, *inner)}",
            )
    lengths = np.array([0 if cell is None else len(cell) for cell in cells], np.int64)
    is_null = np.array([cell is None for cell in cells])
    return rows_to_arrow(Block(np.concatenate(filled), lengths, is_null))


def _series_to_arrow(series: Any) -> pa.Array | pa.ChunkedArray:
    if series.dtype != object:
        return pa.array(series)
    cells = [None if absent else cell for cell, absent in zip(series, series.isna())]
    sequences = [cell for cell in cells if isinstance(cell, np.ndarray | list)]
    sample = next(filter(len, sequences), next((c for c in sequences if np.ndim(c) > 1), None))
    is_plain = not isinstance(sample, np.ndarray) or (sample.ndim == 1 and sample.dtype.kind != "c")
    if is_plain and not (isinstance(sample, list) and isinstance(sample[0], complex)):
        dtype = sample.dtype if isinstance(sample, np.ndarray) else None
        # An empty cell's dtype is often float64 by accident.
        return pa.array(
            [
                np.empty(0, dtype) if dtype and isinstance(c, np.ndarray) and not c.size else c
                for c in cells
            ]
        )
    return _arrays_to_arrow([None if cell is None else np.asarray(cell) for cell in cells])


def pandas_to_table(frame: Any, request: Request) -> pa.Table:
    """The columns that the request may need. Others need not be convertible."""
    if frame.ndim == 1:
        frame = frame.to_frame(_UNNAMED if frame.name is None else frame.name)
    if any(name in request.keep and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    arrays, wanted = {}, [request.column, *request.keep]
    for name, series in frame.items():
        needed = any(own is not None and f"{own}.".startswith(f"{name}.") for own in wanted)
        try:
            if (
                needed
                or request.column is None
                or not any(f"{request.column}.".startswith(f"{n}.") for n in frame.columns)
            ):
                arrays[str(name)] = _series_to_arrow(series)
        except (pa.ArrowException, RowError) as error:
            if needed or isinstance(error, RowError):
                raise ValueError(f"column {name!r} cannot be converted to Arrow: {error}") from None
    return pa.table(arrays)


def _as_table(data: Any, request: Request) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        return pandas_to_table(data, request)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data)
    if not hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__arrow_c_array__"):
        raise TypeError(
            f"from_arrow takes an object with the Arrow C interface, not {type(data).__name__}; "
            "see tensor_list for arrays and from_dataframe for Dask DataFrames"
        )
    name = getattr(data, "name", None)
    if hasattr(data, "columns") or isinstance(data, pa.RecordBatchReader):
        return (
            pa.RecordBatchReader.from_stream(data).read_all()
            if hasattr(data, "__arrow_c_stream__")
            else pa.table(data)
        )
    column = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
    if pa.types.is_struct(column.type) and column.type.names != [
        "type",
        "size",
        "indices",
        "values",
    ]:
        return pa.Table.from_arrays(column.flatten(), schema=pa.schema(list(column.type)))
    return pa.table(
        {name if isinstance(name, str) and name else request.column or _UNNAMED: column}
    )


def observe(table: pa.Table, layout: Layout) -> PartialShape | None:
    arrays = table.column(layout.path[0]).chunks if layout.dtype is not None else []
    return next(filter(None, (observed_shape(array, layout) for array in arrays)), None)


def _convert(
    table: pa.Table, layout: Layout, target: Target, first_row: int, outline: bool
) -> Block:
    column, blocks = table.column(layout.path[0]), []
    for array in column.chunks or [pa.nulls(0)]:
        with counting_rows_from(first_row):
            if outline:
                blocks.append(to_outline(*unpack_lengths(array, layout), layout, target))
            else:
                blocks.append(array_to_block(array, layout, target))
        first_row += len(array)
    return join_blocks(blocks)


def table_to_block(table: pa.Table, layout: Layout, target: Target, first_row: int = 0) -> Block:
    return _convert(table, layout, target, first_row, outline=False)


def table_lengths(table: pa.Table, layout: Layout, target: Target) -> NDArray:
    return _convert(table, layout, target, 0, outline=True).lengths


def from_arrow(data: Any, request: Request, blocksize: int) -> Rows:
    label = "the data"
    with naming(label):
        table = _as_table(data, request)
        layout = find_layout(table.schema, request.column, request.complex, request.keep)
        paths = [kept_path(table.schema, name) for name in request.keep]
    target = resolve_target({label: layout}, request, lambda: observe(table, layout))
    with naming(label, layout.name):
        kept = [(kept_entries(table, path, field), field) for path, field in paths]
        row_bytes = 8 + sum(entries.get_total_buffer_size() for entries, _ in kept) / max(
            len(table), 1
        )
        extents = cut_rows(
            table_lengths(table, layout, target), Budget(blocksize, target.item_bytes, row_bytes)
        )
        edges = offsets_of([extent.rows for extent in extents]).tolist()
        blocks = [
            table_to_block(table.slice(a, b - a), layout, target, a) for a, b in pairwise(edges)
        ]
    columns = {
        field.name: cut_entries(entries, field, [extent.rows for extent in extents])
        for entries, field in kept
    }
    return from_blocks(blocks, target.length, columns=columns, name=layout.name)
