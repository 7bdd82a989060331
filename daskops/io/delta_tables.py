"""Make a table of the Parquet files of a Delta Lake table, less the rows that it has deleted."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from daskops.columns.dotted_paths import dotted_names, find_path, no_such_column, with_outer_names
from daskops.columns.errors import UnknownColumn, naming_misfits
from daskops.filters.filter import Filter
from daskops.graph import selections, streams
from daskops.graph.partitioning import Repartition
from daskops.io import file_bounds, scan
from daskops.io.catalog import Catalog
from daskops.io.data_files import DataFiles
from daskops.io.registry import PARQUET
from daskops.kernels.ndarrays import NDArray
from daskops.plan import block_sizes, memory_columns
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn, of_arrays
from daskops.relational import row_filters
from daskops.storage.delta_snapshots import Snapshot


def _cast(array: pa.Array, field: pa.Field) -> pa.Array:
    with naming_misfits(f"the column {field.name!r}", "does not have the table's type"):
        return array.cast(field.type)


def _as_declared(column: LazyColumn, field: pa.Field) -> LazyColumn:
    """Files keep the types that they were written with, while the table's may have grown."""
    if column.arrow_field().type == field.type:
        return column
    return of_arrays(streams.apply("cast", _cast, column.arrow(), field=field), field)


def _is_kept(block: tuple[int, NDArray]) -> NDArray:
    size, deleted = block
    is_kept = np.ones(size, bool)
    is_kept[deleted] = False
    return is_kept


def _without_deleted(frame: Frame, catalog: Catalog, deleted: Mapping[str, NDArray]) -> Repartition:
    """The frame has all the rows of the catalog's files."""
    starts = accumulate((int(source.group_rows.sum()) for source in catalog.sources), initial=0)
    rows = [np.empty(0, np.int64)]
    for source, (start, stop) in zip(catalog.sources, pairwise(starts)):
        if (own := deleted.get(source.file.path)) is not None:
            rows.append(start + own[own < stop - start])
    positions, sizes = np.concatenate(rows), frame.partitioning.measure()
    blocks = [
        (stop - start, positions[slice(*positions.searchsorted([start, stop]))] - start)
        for start, stop in pairwise(accumulate(sizes, initial=0))
    ]
    return selections.by_mask(frame.partitioning, streams.apply("is-kept", _is_kept, each=blocks))


def read_delta(
    table: Snapshot,
    names: Sequence[str] | None,
    row_filter: Filter | None,
    blocksize: int,
    known_sizes: bool,
) -> Frame:
    schema = table.schema
    names = schema.names if names is None else names
    for name in names:
        if find_path(schema, name) is None:
            raise UnknownColumn(no_such_column(name, dotted_names(schema)))
    filtered = row_filter.fields(schema.names, schema.field).names if row_filter else []
    needed = with_outer_names(names).union(filtered)
    fields = [field for field in schema if field.name in needed]
    wanted = [field.name for field in fields]
    passing = file_bounds.passing_by_path(table.keys, row_filter)
    if not passing:
        frame = memory_columns.frame_of_arrow(pa.schema(fields).empty_table(), blocksize, {})
        return frame.with_columns({name: frame.find(name) for name in names})
    # A column that was added after every file was written is null, as if a folder had said so.
    nulls = {field.name: pa.scalar(None, field.type) for field in fields}
    files = DataFiles(
        files=[table.files[i] for i in passing],
        keys=[table.keys[i] for i in passing],
        key_columns=list(table.keys[0]),
        outer_keys=[nulls] * len(passing),
    )
    has_deletions = any(file.path in table.deleted for file in files.files)
    catalog = Catalog(files, PARQUET, wanted, None, missing_columns="null")
    # Statistics can rule rows out only if those keep their numbers, and the files their types.
    is_pushed = not has_deletions and all(
        catalog.column(name).field.type == schema.field(name).type for name in filtered
    )
    if row_filter and is_pushed:
        catalog = Catalog(files, PARQUET, wanted, row_filter, missing_columns="null")
    frame = scan.scan_files(
        catalog, wanted, {}, row_filter if is_pushed else None, blocksize, known_sizes
    )
    if has_deletions:
        frame = frame.moved(_without_deleted(frame, catalog, table.deleted))
    frame = frame.with_columns({f.name: _as_declared(frame.columns[f.name], f) for f in fields})
    chosen = frame.with_columns({name: frame.find(name) for name in names})
    if row_filter and not is_pushed:
        chosen = chosen.moved(row_filters.passing(frame, row_filter))
    return block_sizes.compute_chunk_sizes(chosen) if known_sizes and not is_pushed else chosen
