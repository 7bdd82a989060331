"""Read some columns of one block, less the rows that a filter drops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import list_depth, list_levels
from daskops.columns.bridge import to_arrow
from daskops.columns.origin import SourceRows
from daskops.formats.source import FIRST_ROW, ROWS, Content, Request, opened
from daskops.formats.stored.arrow_buffers import unpack_levels
from daskops.formats.stored.column_pieces import ColumnPieces, ColumnStretch
from daskops.formats.stored.layout import Layout
from daskops.formats.stored.stored_rows import StoredBlock, StoredRows
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.storage.concurrent_requests import overlapped

_ABSENT_LISTS = Layout((None,), None)


class Job:
    """One block of one column. It is not a tuple, so that Dask does not look inside it."""

    __slots__ = "column", "depth", "first_row", "stretches"

    def __init__(
        self,
        column: str,
        stretches: Sequence[ColumnStretch],
        depth: int | None,
        first_row: int | None,
    ) -> None:
        self.column, self.stretches, self.depth, self.first_row = (
            column,
            stretches,
            depth,
            first_row,
        )


@dataclass(frozen=True)
class Jobs(Sequence[Job]):
    """Those of some blocks of one column, each made when it is asked for."""

    column: str
    pieces: ColumnPieces
    blocks: Sequence[int]
    depth: int | None
    first_rows: NDArray | None

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Job:  # type: ignore[override]
        first_row = None if self.first_rows is None else int(self.first_rows[index])
        return Job(self.column, self.pieces.of_block(self.blocks[index]), self.depth, first_row)


class _Share(NamedTuple):
    """The same stretch of each job."""

    stretches: Sequence[ColumnStretch]
    chosen: NDArray | None
    """The rows that a filter leaves of it."""


def _totals(content: Content, layout: Layout) -> Sequence[int]:
    if not isinstance(content, pa.Array):
        return tree.value_counts(content)
    return [
        int(level.lengths.sum()) for level in unpack_levels(content, layout, len(layout.levels))
    ]


def _require_promised(job: Job, stretch: ColumnStretch, contents: Sequence[Content]) -> None:
    if (
        stretch.reader is None
        or stretch.reader.layout is None
        or not (all_promised := stretch.promised)
    ):
        return
    totals = map(sum, zip(*(_totals(content, stretch.reader.layout) for content in contents)))
    for total, promised in zip(totals, all_promised):
        if total != promised:
            raise ValueError(
                f"from row {stretch.pieces[0, FIRST_ROW]} on, column {job.column!r} has {total} "
                f"values where its metadata promised {promised}"
            )


def _read_stored(
    jobs: Sequence[Job], stretches: Sequence[ColumnStretch]
) -> tuple[str, list[list[Content]]]:
    """The file's label, and the contents of those stretches that have a reader."""
    stored = [(job, stretch) for job, stretch in zip(jobs, stretches) if stretch.reader]
    requests = [
        Request(stretch.reader, stretch.pieces, job.depth)
        for job, stretch in stored
        if stretch.reader
    ]
    if not requests:
        return "", []
    reader = requests[0].reader
    with opened(reader.file) as handle:
        contents = reader.read_together(handle, requests)
        for (job, stretch), of_stretch in zip(stored, contents):
            _require_promised(job, stretch, of_stretch)
    return reader.file.label, contents


def _nulls_in_place_of(records: pa.Array) -> pa.Array:
    """A field that some records lack: the lists that they are in, holding nulls."""
    levels, items = list_levels(records, list_depth(records.type))
    return to_arrow(tree.nested(levels, tree.Leaf(pa.nulls(len(items)))))


def _chosen_parts(parts: list[StoredRows], chosen: NDArray) -> list[StoredRows]:
    starts = offsets_of([len(part) for part in parts])
    edges = np.searchsorted(chosen, starts).tolist()
    return [
        part if stop - start == len(part) else part.take(chosen[start:stop] - first)
        for part, first, start, stop in zip(parts, starts, edges, edges[1:])
    ]


def _read_share(jobs: Sequence[Job], share: _Share) -> list[list[StoredRows]]:
    label, stored = _read_stored(jobs, share.stretches)
    remaining = iter(stored)
    by_job = []
    for job, stretch in zip(jobs, share.stretches):
        if stretch.reader:
            contents = next(remaining)
            layout = stretch.reader.layout
        else:
            contents = [pa.repeat(stretch.constant, stretch.pieces[:, ROWS].sum())]
            layout = _ABSENT_LISTS
        parts = []
        first_row = int(stretch.pieces[0, FIRST_ROW])
        for content in contents:
            source = SourceRows(label, job.column, len(content), first_row)
            parts.append(
                StoredRows(
                    _nulls_in_place_of(content) if stretch.is_lacking else content, layout, source
                )
            )
            first_row += len(content)
        by_job.append(parts if share.chosen is None else _chosen_parts(parts, share.chosen))
    return by_job


def _needed_shares(stretches: Sequence[ColumnStretch], chosen: NDArray) -> Iterator[_Share]:
    """The stretches of pieces that hold some of the chosen rows."""
    starts = offsets_of(stretches[0].pieces[:, ROWS])
    edges = np.searchsorted(chosen, starts)
    is_needed = np.diff(edges) > 0
    if is_needed.all():
        yield _Share(stretches, chosen)
        return
    changes = np.flatnonzero(np.diff(is_needed, prepend=False, append=False))
    for start, stop in changes.reshape(-1, 2).tolist():
        shorter = [stretch.part(start, stop) for stretch in stretches]
        yield _Share(shorter, chosen[edges[start] : edges[stop]] - starts[start])


def read(jobs: Sequence[Job], rows: NDArray | None) -> list[StoredBlock]:
    """The block's chosen `rows`, or all. A file's columns are read together."""
    shares = [_Share(stretches, None) for stretches in zip(*(job.stretches for job in jobs))]
    if rows is not None:
        starts = offsets_of([share.stretches[0].pieces[:, ROWS].sum() for share in shares])
        edges = np.searchsorted(rows, starts).tolist()
        shares = [
            needed
            for share, first, start, stop in zip(shares, starts, edges, edges[1:])
            for needed in _needed_shares(share.stretches, rows[start:stop] - first)
        ]
    stores = [
        stretch.reader.file.store
        for share in shares
        for stretch in share.stretches
        if stretch.reader
    ]
    width = min((store.requests_at_once for store in stores), default=1)
    by_share = overlapped(lambda share: _read_share(jobs, share), shares, width)
    return [
        StoredBlock([part for of_share in by_share for part in of_share[number]], job.first_row)
        for number, job in enumerate(jobs)
    ]
