"""Decide which rows each task reads: split the large groups, and merge the small ones.

A group is a Parquet row group or an IPC record batch, and the file's metadata says what it weighs.
One of 1.5 blocks or more is cut into pieces. Rows differ in size, so the lengths of its heaviest
columns guide the cuts where they can be read cheaply; otherwise the cuts are even. Every other
group is one piece. Whole groups are then joined, in order, while that brings a block nearer to its
size. Where a column has its pages in each piece is looked up later, if the column is used.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.system import CPU_COUNT
from dask.tokenize import tokenize

from daskops import settings
from daskops.columns.errors import naming
from daskops.formats.source import FIRST_ROW, PLACE, ROWS, SKIP, UNKNOWN, ColumnReader, Source
from daskops.formats.stored.column_pieces import ColumnPieces, ColumnStretch, Stretches
from daskops.formats.stored.stored_column import StoredColumn
from daskops.graph.computation import in_parallel
from daskops.io import group_splits
from daskops.io.catalog import Catalog
from daskops.io.group_splits import GroupColumn, Placed, Split, SplitJob
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.storage.concurrent_requests import overlapped

# Up to this many local groups are looked into on the client: a graph would take longer.
_MOST_GROUPS_SURVEYED_HERE = 4
# A table's column guides the cuts in a group if it is at least this share of the group's bytes.
_GUIDING_SHARE = 0.2
_KEY_BYTES = 8


class _Pieces(NamedTuple):
    """How one source is cut. Each array has an entry a piece."""

    group: NDArray
    skip: NDArray
    rows: NDArray
    nbytes: NDArray
    splits: dict[int, Split]
    """By the group's number."""


@dataclass(slots=True)
class _Stretch:
    """The pieces from `start` to `stop` of one source, whose rows follow one another."""

    source: int
    start: int
    stop: int
    rows: int = 0


def _run_jobs(
    label: str, function: Callable[[Any], Any], jobs: list[Any], source: Source
) -> list[Any]:
    if len(jobs) <= _MOST_GROUPS_SURVEYED_HERE and not source.file.store.is_remote:
        return overlapped(function, jobs, dask.config.get("num_workers", None) or CPU_COUNT)
    return in_parallel(label, function, jobs)


class BlockPlan:
    """The blocks of one read, and where each column has them."""

    def __init__(
        self,
        catalog: Catalog,
        names: Sequence[str] | None,
        lists: Mapping[str, StoredColumn],
        blocksize: int,
        required: str | None = None,
    ) -> None:
        """Blocks are sized for `names`, or all columns, with the `lists` as their options ask.

        The `required` column, which comes first, is sure to be read. So its faults are raised now.
        """
        self.catalog, self.blocksize = catalog, blocksize
        self._names, self._lists, self._required = names, lists, required
        self._guides: dict[tuple[int, str], StoredColumn] = {}
        self._by_column: dict[Hashable, ColumnPieces] = {}
        self._pieces = self._cut_sources()
        blocks = self._merge()
        lines = [(s.source, s.start, s.stop, s.rows) for block in blocks for s in block]
        table = np.array(lines, np.int64).reshape(-1, 4)
        self._stretches = Stretches(table[:, :3], offsets_of(list(map(len, blocks))))
        self.sizes: list[int] = np.diff(offsets_of(table[:, 3])[self._stretches.edges]).tolist()
        """The rows of each block."""
        partitioning = np.concatenate([np.concatenate(pieces[:3]) for pieces in self._pieces])
        self.token = tokenize(catalog.token, partitioning, np.array(self.sizes))

    def in_blocks_of(self, blocksize: int) -> "BlockPlan | None":
        """None if smaller blocks would spare no reading, or their plan would take downloads."""
        if self.catalog.sources[0].file.store.is_remote:
            return None
        plan = BlockPlan(self.catalog, self._names, self._lists, blocksize, self._required)
        return None if plan._finer else plan

    def _column_bytes(self, index: int) -> tuple[Sequence[str], NDArray]:
        """The columns' names, and what they weigh in one source: a line a group."""
        source = self.catalog.sources[index]
        if self._names is None and not self._lists:
            return source.schema.names, source.group_bytes(None).astype(float)
        names = self.catalog.names if self._names is None else self._names
        paths = [self.catalog.column(name).in_files[index].path for name in names]
        nbytes = np.outer(source.group_rows, np.full(len(names), float(_KEY_BYTES)))
        stored = [column for column, path in enumerate(paths) if path]
        with naming(source.file.label):
            nbytes[:, stored] = source.group_bytes([path for path in paths if path])
        for column, name in enumerate(names):
            if name in self._lists:
                nbytes[:, column] = self._lists[name].group_bytes(index, nbytes[:, column])
        return names, nbytes

    def _guide(self, index: int, name: str) -> tuple[ColumnReader, NDArray, float] | None:
        """A column's reader, groups and bytes a value, if its rows may differ in weight."""
        source = self.catalog.sources[index]
        column = self._lists.get(name) or self.catalog.column(name).stored
        path, value_bytes = column.in_files[index].path, column.value_bytes(index)
        if path is None or value_bytes is None:
            return None
        self._guides[index, name] = column
        with naming(source.file.label):
            reader = column.reader(index)
            assert reader is not None
            return reader, source.groups(path), value_bytes

    def _split_jobs(self, index: int) -> tuple[NDArray, dict[int, SplitJob]]:
        """What each group of a source weighs, and a job for each that may need cutting."""
        source = self.catalog.sources[index]
        blocksize = self.blocksize
        names, by_column = self._column_bytes(index)
        nbytes = by_column.sum(axis=1)
        jobs = {}
        required = None if self._required is None else self._lists[self._required]
        may_grow = required is not None and required.may_grow(index)
        is_large = (nbytes >= 1.5 * blocksize) & (source.group_rows > 1)
        guides: dict[str, Any] = {}
        for group in np.flatnonzero(source.is_selected & (is_large | may_grow)).tolist():
            weights = by_column[group]
            is_splittable = bool(source.is_splittable[group])
            heavy = np.flatnonzero(weights >= _GUIDING_SHARE * nbytes[group])
            # From afar, looking into a column means downloading it.
            columns = (
                [] if source.file.store.is_remote else heavy[np.argsort(-weights[heavy])].tolist()
            )
            if required is not None:
                columns = list(dict.fromkeys([*columns, 0]))
            chunks = []
            other_bytes = nbytes[group]
            if is_splittable or may_grow:
                for column in columns:
                    if (name := names[column]) not in guides:
                        guides[name] = self._guide(index, name)
                    if guides[name]:
                        reader, groups, value_bytes = guides[name]
                        chunks.append(GroupColumn(name, reader, groups[group], value_bytes))
                        other_bytes -= weights[column]
            rows = int(source.group_rows[group])
            even = group_splits.even_split(
                rows, nbytes[group], blocksize, is_splittable, len(names)
            )
            jobs[group] = SplitJob(
                guides=chunks,
                other_bytes=max(other_bytes, 0),
                blocksize=blocksize,
                must_succeed=required is not None,
                fallback=even,
            )
        return nbytes, jobs

    def _cut_sources(self) -> list[_Pieces]:
        sources = self.catalog.sources
        by_source = [self._split_jobs(index) for index in range(len(sources))]
        guided = [job for _, jobs in by_source for job in jobs.values() if job.guides]
        results = iter(_run_jobs("find-cuts", group_splits.split, guided, sources[0]))
        cut = []
        for source, (nbytes, jobs) in zip(sources, by_source):
            splits = {g: next(results) if job.guides else job.fallback for g, job in jobs.items()}
            counts = source.is_selected.astype(np.int64)
            counts[list(splits)] = [len(cut_group.nbytes) for cut_group in splits.values()]
            group = np.repeat(np.arange(len(counts)), counts)
            firsts = offsets_of(counts)
            pieces = _Pieces(
                group=group,
                skip=np.zeros_like(group),
                rows=source.group_rows[group],
                nbytes=nbytes[group],
                splits=splits,
            )
            for number, (edges, weights, *_) in splits.items():
                of_group = slice(firsts[number], firsts[number + 1])
                pieces.skip[of_group] = edges[:-1]
                pieces.rows[of_group] = np.diff(edges)
                pieces.nbytes[of_group] = weights
            with naming(source.file.label):
                settings.limits().check("block", pieces.nbytes.max(initial=0))
            cut.append(pieces)
        return cut

    def _merge(self) -> list[list[_Stretch]]:
        """Put the pieces into blocks. A block is open while more may join it."""
        blocks: list[list[_Stretch]] = []
        total = 0.0
        is_open = False
        self._finer = {}
        for index, (source, pieces) in enumerate(zip(self.catalog.sources, self._pieces)):
            # Joining two files costs a copy, which is spared if both make fair blocks alone.
            is_open = is_open and min(total, pieces.nbytes.sum()) < self.blocksize / 3
            firsts = offsets_of(source.group_rows)[pieces.group] + pieces.skip
            next_row = None
            lines = zip(*(array.tolist() for array in (firsts, *pieces[:4])))
            for number, (first, group, skip, rows, weight) in enumerate(lines):
                split = pieces.splits.get(group)
                is_whole = split is None or len(split.finer) == 2
                if not (is_open and is_whole and total + weight / 2 <= self.blocksize):
                    blocks.append([])
                    total = 0.0
                    next_row = None
                if first != next_row:  # a new block or file, or a filter has left a group out
                    blocks[-1].append(_Stretch(index, number, number))
                stretch = blocks[-1][-1]
                stretch.stop += 1
                stretch.rows += rows
                if split is not None and len(split.finer) > len(split.edges):
                    inside = split.finer[(split.finer >= skip) & (split.finer <= skip + rows)]
                    self._finer[len(blocks) - 1] = inside - skip
                total = total + weight
                is_open = is_whole
                next_row = first + rows
        return blocks or [[]]

    def finer_sizes(self, block: int, rows: int) -> list[int]:
        """The blocks that one is cut into once it has been read, if `rows` of its rows are left."""
        if (edges := self._finer.get(block)) is None:
            return [rows]
        if rows != edges[-1]:
            edges = np.rint(edges * (rows / edges[-1])).astype(np.int64)
        return np.diff(edges).tolist()

    def _by_source(self, column: StoredColumn) -> list[ColumnStretch]:
        tables, jobs, slots = [], [], []
        for index, (source, pieces) in enumerate(zip(self.catalog.sources, self._pieces)):
            path = column.in_files[index].path
            with naming(source.file.label):
                reader = column.reader(index)
                groups = source.whole_groups if path is None else source.groups(path)
                counts = column.counts(index)
            table = groups[pieces.group]
            counts = counts[pieces.group]
            table[:, FIRST_ROW] += pieces.skip
            table[:, SKIP], table[:, ROWS] = pieces.skip, pieces.rows
            _, _, constant, is_lacking = column.in_files[index]
            tables.append(
                ColumnStretch(reader, table, counts, None if reader else constant, is_lacking)
            )
            guide = self._guides.get((index, column.name))
            was_guide = guide is not None and guide.is_read_like(column, index)
            if reader:
                for group, split in pieces.splits.items():
                    of_group = slice(*np.searchsorted(pieces.group, [group, group + 1]))
                    if was_guide and column.name in split.placed:
                        _fill(table[of_group], counts[of_group], split.placed[column.name])
                    elif len(split.edges) > 2 and reader and reader.has_pages:
                        jobs.append((GroupColumn(column.name, reader, groups[group]), split.edges))
                        slots.append((table[of_group], counts[of_group]))
                    elif len(split.edges) > 2:
                        counts[of_group] = UNKNOWN
        places = _run_jobs("index-pages", group_splits.place, jobs, self.catalog.sources[0])
        for slot, placed in zip(slots, places):
            _fill(*slot, placed)
        return tables

    def pieces(self, column: StoredColumn) -> ColumnPieces:
        """What each block needs of a column. The pages of split groups are indexed now."""
        if (key := column.key) not in self._by_column:
            self._by_column[key] = ColumnPieces(self._by_source(column), self._stretches)
        return self._by_column[key]


def _fill(table: NDArray, counts: NDArray, placed: Placed) -> None:
    table[:, PLACE:] = placed.places
    counts[:] = placed.counts if placed.counts.shape == counts.shape else UNKNOWN
