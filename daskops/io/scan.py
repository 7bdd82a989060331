"""Make a table, or a list with kept columns, of planned files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import pyarrow as pa
from dask.tokenize import tokenize

from daskops.columns.bridge import stored_as
from daskops.columns.conversion import Conversion, ListOptions
from daskops.columns.decoded import as_column
from daskops.columns.metadata import Metadata
from daskops.columns.types import ColumnType, ListType, StructType, depth_of, innermost
from daskops.filters.filter import Filter
from daskops.graph import streams
from daskops.graph.partitioning import Partitioning, Repartition, recut
from daskops.graph.selections import Selection, count_kept, selection_of
from daskops.graph.streams import Stream
from daskops.io import read_tasks
from daskops.io.block_plan import BlockPlan, Layouts, Resolved
from daskops.io.catalog import Catalog, ColumnInFiles
from daskops.kernels.block_cuts import without_empty
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe, lists_from
from daskops.plan.records import bare_records, with_fields
from daskops.plan.values_per_block import LevelCounts, ValueCounts
from daskops.storage.manifest import PARTITION_KEYS


@dataclass(frozen=True, kw_only=True)
class _Scan:
    """Some blocks of a plan, and the rows that a filter leaves in them."""

    plan: BlockPlan
    blocks: Sequence[int]
    partitioning: Partitioning
    token: str
    selections: Stream | None = None

    @cached_property
    def _first_rows(self) -> NDArray | None:
        sizes = self.partitioning.sizes
        return None if sizes is None else offsets_of(sizes)

    def read(self, column: ColumnInFiles, layouts: Layouts, depth: int | None = None) -> Stream:
        runs = self.plan.runs(column, layouts)
        jobs = read_tasks.Jobs(column.name, runs, self.blocks, depth, self._first_rows)
        label = f"read-{self.plan.catalog.format.name}"
        content = f"{self.token} {column.name!r} {list(dict.fromkeys(layouts))}"
        inputs = [self.selections] if self.selections else []
        stream = streams.apply(
            label if depth is None else "read-levels",
            read_tasks.read,
            *inputs,
            each=jobs,
            token=f"{content} {depth}",
        )
        batch = streams.Batching(self.token, content, is_partial=depth is not None)
        return replace(stream, batch=batch, reader=label)

    def column(self, name: str, complex: bool | None = None) -> LazyColumn:
        return LazyColumn(_FileColumn(self, name, complex))

    def lists(self, name: str, resolved: Resolved, options: ListOptions) -> LazyColumn:
        """A list column as some options ask. If they change no value, it is written as stored."""
        if options.changes_values:
            return LazyColumn(_FileLists(self, name, resolved, resolved.conversion.type))
        field = self.plan.catalog.column(name).field
        if any(layout.tensor for layout in resolved.layouts):
            return LazyColumn(_FileColumn(self, name, options.complex, resolved))
        return LazyColumn(
            _FileLists(self, name, resolved, stored_as(resolved.conversion.type, field))
        )


@dataclass(frozen=True, eq=False)
class _FileLists(Recipe):
    """Lists of numbers, whose lengths and counts the files may tell without their values."""

    scan: _Scan
    name: str
    resolved: Resolved
    list_type: ListType

    def type(self, *types: ColumnType) -> ColumnType:
        return self.list_type

    def _counts(self, column: ColumnInFiles) -> LevelCounts | None:
        """Each block's values, if the metadata tells."""
        layouts, conversion = self.resolved
        rank, length = self.list_type.ragged_rank, self.list_type.length
        if length is not None and (sizes := self.scan.partitioning.sizes) is not None:
            return (tuple(rows * length for rows in sizes),)
        if self.scan.selections is not None:
            return None
        runs = self.scan.plan.runs(column, layouts)
        counts = runs.value_counts(self.scan.blocks, rank, cache(conversion.ratio))
        return None if counts is None else tuple(map(tuple, counts.T.tolist()))

    def blocks(self, *blocks: Blocks) -> Blocks:
        layouts, conversion = self.resolved
        column = self.scan.plan.catalog.column(self.name)
        whole = self.scan.read(column, layouts)
        has_cheap_lengths = all(
            in_file.path is None or source.has_cheap_lengths(in_file.path, layout)
            for source, in_file, layout in zip(column.catalog.sources, column.in_files, layouts)
        )
        depth = self.list_type.ragged_rank
        levels = self.scan.read(column, layouts, depth) if has_cheap_lengths else whole
        made = lists_from(whole, levels, conversion)
        return replace(made, counts=ValueCounts(self._counts(column), made.structure))


@dataclass(frozen=True, eq=False)
class _FileColumn(Recipe):
    """Any column, or field inside one, in the type that all the files share."""

    scan: _Scan
    name: str
    complex: bool | None = None
    as_lists: Resolved | None = None

    @property
    def _column(self) -> ColumnInFiles:
        return self.scan.plan.catalog.column(self.name)

    def type(self, *types: ColumnType) -> ColumnType:
        return self._column.held_type(self.complex)

    def blocks(self, *blocks: Blocks) -> Blocks:
        held = self.type()
        if isinstance(held, ListType) and (layouts := self._column.layouts_of(held)) is not None:
            resolved = Resolved(layouts, Conversion(held, held.inner))
            return _FileLists(self.scan, self.name, resolved, held).blocks()
        decoded = self.scan.read(self._column, self._column.arrow_layouts)
        values = streams.apply(
            decoded.label, as_column, decoded, token=repr(held), column_type=held
        )
        return Blocks(values)

    def field(self, column: LazyColumn, name: str, *fields: LazyColumn) -> LazyColumn:
        if self.scan.plan.catalog.finds_field(self.name, name):
            return self.scan.column(f"{self.name}.{name}")
        return super().field(column, name)

    def numbers(self) -> LazyColumn:
        resolved = self.as_lists or Resolved(*self._column.resolve(ListOptions()))
        return LazyColumn(_FileLists(self.scan, self.name, resolved, resolved.conversion.type))


def _select(size: int, *columns: pa.Array, row_filter: Filter, schema: pa.Schema) -> Selection:
    return selection_of(row_filter.evaluate(schema, columns, size))


def _unfiltered(plan: BlockPlan, blocks: Sequence[int]) -> _Scan:
    partitioning = Partitioning.known([plan.sizes[block] for block in blocks], plan.blocksize)
    token = tokenize(plan.token, None if len(blocks) == len(plan.sizes) else blocks)
    return _Scan(plan=plan, blocks=blocks, partitioning=partitioning, token=token)


def _filtered(scan: _Scan, row_filter: Filter, schema: pa.Schema) -> _Scan:
    columns = [scan.column(name).arrow() for name in schema.names]
    old = scan.partitioning
    selections = streams.apply(
        "filter", _select, old.counter, *columns, row_filter=row_filter, schema=schema
    )
    counter = streams.apply("count-kept", count_kept, selections)
    new = Partitioning.unknown(counter, old.blocksize, old.row_bound)
    return replace(scan, partitioning=new, selections=selections, token=selections.name)


def _scan(
    plan: BlockPlan, row_filter: Filter | None, known_sizes: bool
) -> tuple[_Scan, Repartition | None]:
    """The scan, and the step that cuts the blocks which had to be read too large."""
    scan = _unfiltered(plan, range(len(plan.sizes)))
    if row_filter is not None:
        schema = plan.catalog.columns_for(row_filter)
        scan = _filtered(scan, row_filter, schema)
        if not known_sizes:
            return scan, None
        left = scan.partitioning.measure()
        blocks = [block for block, rows in enumerate(left) if rows] or [0]
        scan = _unfiltered(plan, blocks)
        if scan.partitioning.sizes != (sizes := tuple(left[block] for block in blocks)):
            counted = scan.partitioning.with_sizes(sizes)
            scan = replace(_filtered(scan, row_filter, schema), partitioning=counted)
    pairs = zip(scan.blocks, scan.partitioning.measure())
    finer = without_empty([size for pair in pairs for size in plan.finer_sizes(*pair)])
    change = None
    if finer != scan.partitioning.sizes:
        change = recut(scan.partitioning, scan.partitioning.with_sizes(finer))
    return scan, change


def _metadata(catalog: Catalog, names: Sequence[str], row_filter: Filter | None) -> Metadata:
    stored = (source.schema.metadata or {} for source in catalog.distinct.values())
    files = [{key: own[key] for key in own if key != PARTITION_KEYS} for own in stored]
    metadata = Metadata.of(files, catalog.sources[0].schema.names)
    metadata = metadata.with_names({name: name for name in names})
    if row_filter is not None:
        return metadata.with_some_rows()
    return metadata if len(catalog.sources) == 1 else metadata.reordered()


def read_list(
    catalog: Catalog,
    name: str,
    keep: Sequence[str],
    options: ListOptions,
    row_filter: Filter | None,
    blocksize: int,
    known_sizes: bool,
) -> Frame:
    resolved = Resolved(*catalog.column(name).resolve(options))
    for kept in keep:
        _ = catalog.column(kept).field  # types that clash are refused now
    names = list(dict.fromkeys([name, *keep]))
    plan = BlockPlan(catalog, names, {name: resolved}, blocksize, front=name)
    scan, change = _scan(plan, row_filter, known_sizes)
    front = scan.lists(name, resolved, options)
    frame = Frame.of_list(scan.partitioning, front, name)
    frame = frame.with_kept({kept: scan.column(kept) for kept in keep})
    metadata = _metadata(catalog, keep if options.changes_values else names, row_filter)
    frame = replace(frame, metadata=metadata)
    _ = frame.numbers.blocks  # so is a column that cannot be read
    return frame.moved(change)


def _holds_records(column: ColumnInFiles, options: ListOptions) -> bool:
    """Whether ``complex=False`` makes a table of what would be complex numbers."""
    return options.complex is False and isinstance(innermost(column.held_type(False)), StructType)


def _with_column(
    columns: Mapping[str, LazyColumn], name: str, new: LazyColumn
) -> dict[str, LazyColumn]:
    """Replace a column, or a field inside one."""
    if name in columns:
        return {**columns, name: new}
    outer = next(key for key in columns if name.startswith(f"{key}."))
    fields = _with_column(columns[outer].fields() or {}, name[len(outer) + 1 :], new)
    return {**columns, outer: with_fields(columns[outer], fields)}


def _stored_records(frame: Frame) -> LazyColumn | None:
    """The records whose fields the columns were written as, null where all the fields are."""
    depth = frame.metadata.depth_of_records()
    if (
        depth is None
        or not frame.columns
        or any(depth_of(c.type) < depth for c in frame.columns.values())
    ):
        return None
    return bare_records(next(iter(frame.columns.values())), depth, is_null=True)


def read_table(
    catalog: Catalog,
    names: Sequence[str] | None,
    column_options: Mapping[str, ListOptions],
    row_filter: Filter | None,
    blocksize: int,
    known_sizes: bool,
) -> Frame:
    if names is None:
        catalog.require_alike()
    resolved = {
        name: Resolved(*catalog.column(name).resolve(options))
        for name, options in column_options.items()
        if not _holds_records(catalog.column(name), options)
    }
    scan, change = _scan(BlockPlan(catalog, names, resolved, blocksize), row_filter, known_sizes)
    chosen = catalog.names if names is None else names
    frame = Frame(
        partitioning=scan.partitioning,
        columns={name: scan.column(name) for name in chosen},
        metadata=_metadata(catalog, chosen, row_filter),
    )
    for name, options in column_options.items():
        frame.find(name)  # it may be in the files, and yet not have been chosen
        new = (
            scan.lists(name, resolved[name], options)
            if name in resolved
            else scan.column(name, False)
        )
        frame = frame.with_columns(_with_column(frame.columns, name, new))
    return replace(frame, records=_stored_records(frame)).moved(change)
