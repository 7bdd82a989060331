"""Make a table of planned files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
from dask.tokenize import tokenize

from daskops.columns.metadata import Metadata
from daskops.columns.types import ColumnType, ListType, StructType, depth_of, innermost
from daskops.filters.filter import Filter
from daskops.formats.stored import block_reads
from daskops.formats.stored.list_options import ListOptions
from daskops.formats.stored.stored_column import StoredColumn
from daskops.formats.stored.stored_rows import StoredBlock
from daskops.graph import streams
from daskops.graph.partitioning import Partitioning, Repartition, recut
from daskops.graph.selections import Selection, count_kept, selection_of
from daskops.graph.streams import Stream
from daskops.io.block_plan import BlockPlan
from daskops.io.catalog import Catalog, ColumnInFiles
from daskops.kernels.block_cuts import without_empty
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe, of_stored
from daskops.plan.number_lists import with_options
from daskops.plan.records import bare_records, with_fields
from daskops.plan.values_per_block import LevelCounts, ValueCounts
from daskops.storage.manifest import PARTITION_KEYS


def _read(jobs: Sequence[block_reads.Job], selection: Selection | None = None) -> list[StoredBlock]:
    return block_reads.read(jobs, None if selection is None else selection.rows)


@dataclass(frozen=True, kw_only=True)
class _Scan:
    """Some blocks of a plan, and the rows that a filter leaves in them."""

    plan: BlockPlan
    blocks: Sequence[int]
    partitioning: Partitioning
    token: str
    selections: Stream | None = None
    _replanned: dict[int, "_Scan | None"] = field(default_factory=dict, init=False)

    @cached_property
    def _first_rows(self) -> NDArray | None:
        sizes = self.partitioning.sizes
        return None if sizes is None else offsets_of(sizes)

    def read(self, column: StoredColumn, depth: int | None = None) -> Stream:
        """Its stored rows, or only the lengths of its first `depth` levels."""
        pieces = self.plan.pieces(column)
        jobs = block_reads.Jobs(column.name, pieces, self.blocks, depth, self._first_rows)
        label = f"read-{self.plan.catalog.format.name}"
        content = f"{self.token} {column.token}"
        inputs = [self.selections] if self.selections else []
        stream = streams.apply(
            label if depth is None else "read-levels",
            _read,
            *inputs,
            each=jobs,
            token=f"{content} {depth}",
        )
        batch = streams.Batching(self.token, content, is_partial=depth is not None)
        return replace(stream, batch=batch, reader=label, reads_files=True)

    def value_counts(self, column: StoredColumn, list_type: ListType) -> LevelCounts | None:
        """Each block's values, if the metadata tells."""
        if list_type.length is not None and (sizes := self.partitioning.sizes) is not None:
            return (tuple(rows * list_type.length for rows in sizes),)
        if self.selections is not None:
            return None
        pieces = self.plan.pieces(column)
        counts = pieces.value_counts(self.blocks, list_type.ragged_rank, column.ratios())
        return None if counts is None else tuple(map(tuple, counts.T.tolist()))

    def in_blocks_of(self, blocksize: int) -> "_Scan | None":
        if self.selections is not None or len(self.blocks) < len(self.plan.sizes):
            return None
        if blocksize not in self._replanned:
            plan = self.plan.in_blocks_of(blocksize)
            self._replanned[blocksize] = _unfiltered(plan, range(len(plan.sizes))) if plan else None
        return self._replanned[blocksize]

    def column(self, name: str) -> LazyColumn:
        return LazyColumn(_FileColumn(self, name))


@dataclass(frozen=True, eq=False)
class _FileColumn(Recipe):
    """Any column, or field inside one, in the type that all the files share or as options ask."""

    scan: _Scan
    name: str
    complex: bool = True
    as_asked: StoredColumn | None = None

    @property
    def _column(self) -> ColumnInFiles:
        return self.scan.plan.catalog.column(self.name)

    def type(self, *types: ColumnType) -> ColumnType:
        return (self.as_asked and self.as_asked.list_type) or self._column.held_type(self.complex)

    def blocks(self, *blocks: Blocks) -> Blocks:
        column_type = self.type()
        stored = self.as_asked or self._column.stored.held_as(column_type, self._column.field)
        whole = self.scan.read(stored)
        if (lists := stored.list_type) is None:
            return of_stored(whole, stored.target(column_type))
        # The files may tell a list's lengths and counts without its values.
        levels = self.scan.read(stored, lists.ragged_rank) if stored.has_cheap_lengths else whole
        made = of_stored(whole, stored.target(column_type), levels)
        counts = ValueCounts(self.scan.value_counts(stored, lists), made.structure)
        return replace(made, counts=counts)

    def in_blocks_of(self, blocksize: int) -> tuple[Partitioning, LazyColumn] | None:
        scan = self.scan.in_blocks_of(blocksize)
        return (scan.partitioning, LazyColumn(replace(self, scan=scan))) if scan else None

    def field(self, column: LazyColumn, name: str, *fields: LazyColumn) -> LazyColumn:
        if self.scan.plan.catalog.finds_field(self.name, name):
            return self.scan.column(f"{self.name}.{name}")
        return super().field(column, name)

    def with_options(self, options: ListOptions) -> LazyColumn:
        if _stays_records(self._column, options):
            return LazyColumn(replace(self, complex=False))
        return LazyColumn(replace(self, as_asked=self._column.with_options(options)))


def _stays_records(column: ColumnInFiles, options: ListOptions) -> bool:
    """Whether ``complex=False`` makes a table of what would be complex numbers."""
    return options.complex is False and isinstance(innermost(column.held_type(False)), StructType)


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
    files = [{key: entries[key] for key in entries if key != PARTITION_KEYS} for entries in stored]
    metadata = Metadata.of(files, catalog.sources[0].schema.names)
    metadata = metadata.with_names({name: name for name in names})
    if row_filter is not None:
        return metadata.with_some_rows()
    return metadata if len(catalog.sources) == 1 else metadata.reordered()


def scan_files(
    catalog: Catalog,
    names: Sequence[str] | None,
    column_options: Mapping[str, ListOptions],
    row_filter: Filter | None,
    blocksize: int,
    known_sizes: bool,
    required: str | None = None,
) -> Frame:
    """The columns as they are stored, in blocks that will suit them once they have their options.

    The `required` column must be a list of numbers, and comes first in the `names`.
    """
    if names is None:
        catalog.require_alike()
    lists = {
        name: catalog.column(name).with_options(options)
        for name, options in column_options.items()
        if name == required or not _stays_records(catalog.column(name), options)
    }
    plan = BlockPlan(catalog, names, lists, blocksize, required)
    scan, change = _scan(plan, row_filter, known_sizes)
    chosen = catalog.names if names is None else names
    frame = Frame(
        partitioning=scan.partitioning,
        columns={name: scan.column(name) for name in chosen},
        metadata=_metadata(catalog, chosen, row_filter),
    )
    return frame.moved(change)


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


def as_table(frame: Frame, column_options: Mapping[str, ListOptions]) -> Frame:
    """Scanned columns with their options, and as the fields of records if so they were written."""
    for name, options in column_options.items():
        new = with_options(frame.find(name), options)
        frame = frame.with_columns(_with_column(frame.columns, name, new))
    return replace(frame, records=_stored_records(frame))
