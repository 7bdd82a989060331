"""Parquet files: the page decoder where it applies, and pyarrow for the rest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.arrow.convert import to_block, to_outline
from daskops.arrow.layout import find_layout
from daskops.arrow.target import Request, Target
from daskops.arrow.unpack import observed_shape
from daskops.io import formats
from daskops.io.handle import Handle, Range, opened
from daskops.io.source import Group, Piece, Source, find_kept, pieces_of
from daskops.io.store import File
from daskops.kernels.arrays import NDArray, PartialShape
from daskops.kernels.block import Block, counting_rows_from
from daskops.kernels.cuts import Budget, Extent
from daskops.parquet import footer, pages
from daskops.parquet.base import Limits, Span, Unsupported
from daskops.parquet.column import Column
from daskops.parquet.split import split_group

_MOST_ENTRIES_A_BATCH = 2**28  # well within the 32-bit offsets of the lists that pyarrow builds


class _Chunks(NamedTuple):
    values: tuple[Span, ...]
    kept: tuple[Span, ...]


def _footer_bytes(handle: Handle, limits: Limits) -> NDArray:
    try:
        return footer.read_footer(handle.read, handle.file.size, limits)
    except ValueError:
        formats.require_not_other(handle, "parquet")
        raise


def _parse_with_pyarrow(data: NDArray) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(footer.MAGIC + data.tobytes()))


@lru_cache(maxsize=4)
def _metadata(file: File, token: str, limits: Limits) -> pq.FileMetaData:
    """pyarrow cannot be given byte ranges, so its tasks share one parse of the footer."""
    handle = Handle(file)
    try:
        return _parse_with_pyarrow(_footer_bytes(handle, limits)).metadata
    finally:
        handle.close()


def read_schema(handle: Handle, limits: Limits) -> pa.Schema:
    return _parse_with_pyarrow(_footer_bytes(handle, limits)).schema_arrow


@dataclass
class ParquetSource(Source):
    column: Column | None  # None if the decoder is not to be used
    leaves: tuple[list[int], list[int]]  # of the values, and of the kept columns
    checks_pages: bool

    def _batches(
        self, handle: Handle, group: Group, kept: bool, most_entries: int
    ) -> Iterator[pa.RecordBatch]:
        spans: tuple[Span, ...] = group.where[kept]
        for span in spans if self.checks_pages else ():
            pages.check_claims(handle.read, span, self.limits)
        metadata = _metadata(self.file, self.file.token, self.limits)
        with handle.for_arrow() as source:
            reader = pq.ParquetFile(
                source,
                metadata=metadata,
                pre_buffer=False,
                buffer_size=2**20,
                page_checksum_verification=True,
            )
            names = [reader.schema.column(leaf).path for leaf in self.leaves[kept]]
            size = max(
                group.rows * most_entries // max(most_entries, *(span.entries for span in spans)), 1
            )
            yield from reader.iter_batches(size, [group.number], names, use_threads=False)

    def tables(self, handle: Handle, groups: Sequence[Group], kept: bool) -> Iterator[pa.Table]:
        handle.prefetch((span.start, span.stop) for group in groups for span in group.where[kept])
        for group in groups:
            batches = list(self._batches(handle, group, kept, _MOST_ENTRIES_A_BATCH))
            if not batches:
                raise ValueError("a row group has no rows where its footer says it has some")
            yield pa.Table.from_batches(batches)

    def observe(self, handle: Handle, groups: Sequence[Group]) -> PartialShape | None:
        for group in groups:
            with suppress(Unsupported):
                if sizes := self._decoder([group]).inner_sizes(handle.read, group.where.values[0]):
                    return replace(self.layout, levels=(self.layout.levels[0], *sizes)).shape
            first_row = group.first_row
            for batch in self._batches(handle, group, False, 2**14):
                with counting_rows_from(first_row):
                    if shape := observed_shape(batch.column(self.layout.path[0]), self.layout):
                        return shape
                first_row += len(batch)
        return None

    def byte_ranges(self, piece: Piece) -> list[Range]:
        return [byte_range for span in _spans(piece) for byte_range in span.byte_ranges()]

    def _decoder(self, groups: Sequence[Group]) -> Column:
        if self.column is None or not all(group.divisible for group in groups):
            raise Unsupported
        return self.column

    def read(self, handle: Handle, pieces: Sequence[Piece], target: Target) -> Block:
        with suppress(Unsupported), counting_rows_from(pieces[0].group.first_row + pieces[0].skip):
            counts = [piece.items for piece in pieces if piece.items is not None]
            items = sum(counts) * target.ratio(self.layout) if len(counts) == len(pieces) else None
            runs = [(piece.rows, _spans(piece)) for piece in pieces]
            decoder = self._decoder([piece.group for piece in pieces])
            return to_block(
                decoder.read(handle.read, runs, target.inner_levels(self.layout), items),
                self.layout,
                target,
            )
        return super().read(handle, pieces, target)

    def read_outline(self, handle: Handle, pieces: Sequence[Piece], target: Target) -> Block:
        with suppress(Unsupported), counting_rows_from(pieces[0].group.first_row + pieces[0].skip):
            runs = [(piece.rows, _spans(piece)[0]) for piece in pieces]
            decoder = self._decoder([piece.group for piece in pieces])
            return to_outline(*decoder.read_lengths(handle.read, runs), self.layout, target)
        return super().read_outline(handle, pieces, target)

    def measure(
        self, handle: Handle, groups: Sequence[Group], target: Target, budgets: Sequence[Budget]
    ) -> list[list[Piece]]:
        return [
            self._split(handle, group, target, budget) for group, budget in zip(groups, budgets)
        ]

    def _split(self, handle: Handle, group: Group, target: Target, budget: Budget) -> list[Piece]:
        ratio = target.ratio(self.layout)
        try:
            leaves = self._decoder([group]).leaves
            stored = budget._replace(item=budget.item / ratio)
            runs = split_group(
                handle.read, leaves, group.where.values, group.rows, stored, self.limits
            )
        except Unsupported:
            return super().measure(handle, [group._replace(divisible=False)], target, [budget])[0]
        extents = [
            Extent(rows, items // ratio if target.length is None else rows * target.length)
            for (rows, items), _ in runs
        ]
        return pieces_of(group, extents, [spans for _, spans in runs])


def _spans(piece: Piece) -> tuple[Span, ...]:
    return piece.where or piece.group.where.values


def open_parquet(
    file: File, request: Request, limits: Limits, pyarrow_only: bool
) -> tuple[Source, list[Group]]:
    with opened(file) as handle:
        data = _footer_bytes(handle, limits)
        schema = _parse_with_pyarrow(data).schema_arrow
        layout, kept = (
            find_layout(schema, request.column, request.complex, request.keep),
            find_kept(schema, request.keep, file),
        )
        parsed = footer.Footer(data, file.size, schema)
        own = parsed.value_leaves(layout)
        others = sorted({leaf for path, _ in kept.values() for leaf in parsed.leaves_under(path)})
        leaves = () if pyarrow_only else parsed.describe_leaves(layout)
        column = (
            Column(leaves, layout.dtype, limits) if leaves and layout.dtype is not None else None
        )
        groups, first_row = [], 0
        for index, (rows, chunks) in enumerate(parsed.row_groups({*own, *others})):
            if rows:
                values, extras = [chunks[leaf] for leaf in own], [chunks[leaf] for leaf in others]
                width = 0 if layout.dtype is None else layout.dtype.itemsize
                groups.append(
                    Group(
                        index,
                        first_row,
                        rows,
                        items=values[0].items if layout.is_lists and not pyarrow_only else None,
                        value_bytes=sum(chunk.span.entries for chunk in values) * width,
                        kept_bytes=sum(chunk.nbytes for chunk in extras),
                        divisible=bool(column) and all(chunk.covered for chunk in values),
                        where=_Chunks(
                            *(tuple(chunk.span for chunk in part) for part in (values, extras))
                        ),
                    )
                )
            first_row += rows
    return ParquetSource(
        file, layout, kept, limits, column, (own, others), not pyarrow_only
    ), groups
