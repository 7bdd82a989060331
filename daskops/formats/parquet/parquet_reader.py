"""Read one column of a Parquet file: with the decoder where it applies, and else with pyarrow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from daskops._core import Unsupported
from daskops.columns import tree
from daskops.columns.tree import Column
from daskops.formats.parquet import decoder, pages
from daskops.formats.parquet.leaves import DATA_PAGE_V2, LeafColumn, Span
from daskops.formats.parquet.page_index import PageIndex, index_pages
from daskops.formats.parquet.pyarrow_decoder import PyarrowColumn
from daskops.formats.source import (
    GROUP_ROWS,
    PLACE,
    ROWS,
    UNKNOWN,
    ColumnReader,
    Content,
    Request,
    Survey,
)
from daskops.formats.stored.arrow_buffers import shape_shown_by
from daskops.kernels.ndarrays import DType, NDArray, PartialShape
from daskops.kernels.runs import offsets_of
from daskops.storage.store import OpenFile

# A piece's place is what a row decodes to, its values if they are known, and a span for each leaf.
ROW_BYTES, SLOTS, SPANS = range(PLACE, PLACE + 3)
_SPAN_SIZE = len(Span._fields)
_NO_ROWS = np.empty(0, np.int64)
_FIRST_ROWS_OBSERVED = 64


def _spans(piece: list[int]) -> list[Span]:
    return [Span(*piece[at : at + _SPAN_SIZE]) for at in range(SPANS, len(piece), _SPAN_SIZE)]


@dataclass(frozen=True, kw_only=True)
class ParquetReader(ColumnReader):
    leaves: tuple[LeafColumn, ...]
    dtype: DType | None
    """That of the stored numbers, if the decoder can read them."""
    is_imaginary_first: bool
    reads_levels: bool
    """Whether the first leaf's levels give the layout's lengths."""
    looks_at_pages: bool
    """False if every page is left to pyarrow, headers included."""
    pyarrow: PyarrowColumn
    has_pages = True

    @classmethod
    def read_together(cls, handle: OpenFile, requests: Sequence[Request]) -> list[list[Content]]:
        lines = [request.pieces.tolist() for request in requests]
        handle.prefetch(
            part
            for pieces in lines
            for piece in pieces
            for span in _spans(piece)
            for part in span.byte_ranges()
        )
        contents = []
        for (reader, _, depth), pieces in zip(requests, lines):
            assert isinstance(reader, cls)
            contents.append(reader._read(handle, pieces, depth))
        return contents

    def _runs(self, pieces: list[list[int]]) -> list[list[decoder.RowsInSpan]]:
        """Each leaf's runs."""
        runs = [[(piece[ROWS], span) for span in _spans(piece)] for piece in pieces]
        if not all(span.is_covered for of_piece in runs for _, span in of_piece):
            raise Unsupported
        return [list(of_leaf) for of_leaf in zip(*runs)]

    def _decode(self, handle: OpenFile, pieces: list[list[int]], depth: int | None) -> Column:
        runs = self._runs(pieces)
        if depth is not None and self.reads_levels:
            return decoder.decode_lengths(handle, self.leaves[0], runs[0], depth, self.limits)
        if self.dtype is None:
            raise Unsupported
        capacity = sum(
            span.entries if piece[SLOTS] == UNKNOWN else piece[SLOTS]
            for piece, (_, span) in zip(pieces, runs[0])
        )
        order = -1 if self.is_imaginary_first else 1
        leaves = self.leaves[::order]
        return decoder.decode(handle, leaves, runs[::order], self.dtype, capacity, self.limits)

    def _read(self, handle: OpenFile, pieces: list[list[int]], depth: int | None) -> list[Content]:
        try:
            return self._read_pages(handle, pieces, depth)
        except (ValueError, OSError):
            if not (self.leaves[0].compresses_all and self._has_plain_pages(handle, pieces)):
                raise
        # The file bears old Arrow's name, but its pages are uncompressed, as they are marked.
        leaves = tuple(leaf._replace(compresses_all=False) for leaf in self.leaves)
        as_marked = replace(self, leaves=leaves, pyarrow=replace(self.pyarrow, writer=b""))
        return as_marked._read_pages(handle, pieces, depth)

    def _has_plain_pages(self, handle: OpenFile, pieces: list[list[int]]) -> bool:
        """Whether there are V2 pages, and each takes its full size."""
        listed = [
            pages.list_pages(handle, leaf, span, self.limits)
            for piece in pieces
            for leaf, span in zip(self.leaves, _spans(piece))
            if span.has_known_codec and decoder.has_decodable_levels(leaf)
        ]
        table = np.concatenate([pages.as_table([]), *listed])
        table = table[table["kind"] == DATA_PAGE_V2]
        return bool(len(table) and (table["stop"] - table["body"] == table["full_size"]).all())

    def _read_pages(
        self, handle: OpenFile, pieces: list[list[int]], depth: int | None
    ) -> list[Content]:
        with suppress(Unsupported):
            return [self._decode(handle, pieces, depth)]
        return [array for piece in pieces for array in self.arrays(handle, np.array(piece))]

    def arrays(self, handle: OpenFile, piece: NDArray) -> Iterator[pa.Array]:
        spans = _spans(piece.tolist())
        if self.looks_at_pages:
            for leaf, span in zip(self.leaves, spans):
                pages.check_claims(handle, leaf, span, self.limits)
        return self.pyarrow.arrays(handle, spans, int(piece[ROWS]), int(piece[ROW_BYTES]))

    def _indexes(
        self, handle: OpenFile, group: NDArray, rows: NDArray, stride: int
    ) -> list[PageIndex]:
        spans = _spans(group.tolist())
        if not self.looks_at_pages or not self.pyarrow.reads_leaves_singly:
            raise Unsupported
        if not all(
            decoder.has_decodable_levels(leaf) and span.has_known_codec
            for leaf, span in zip(self.leaves, spans)
        ):
            raise Unsupported
        return [
            index_pages(handle, leaf, span, int(group[ROWS]), rows, stride, self.limits)
            for leaf, span in zip(self.leaves, spans)
        ]

    def survey(
        self,
        handle: OpenFile,
        group: NDArray,
        value_bytes: float,
        blocksize: int,
        rows: NDArray | None = None,
    ) -> Survey:
        if self.layout is not None and not self.reads_levels:
            return super().survey(handle, group, value_bytes, blocksize)
        row_bytes = group[ROW_BYTES] * group[ROWS] / max(_spans(group.tolist())[0].entries, 1)
        stride = max(int(blocksize / 8 / max(value_bytes + 8, row_bytes)), 1)
        try:
            indexes = self._indexes(handle, group, _NO_ROWS if rows is None else rows, stride)
        except Unsupported:
            if self.layout is not None:
                return super().survey(handle, group, value_bytes, blocksize)
            ends = np.array([0, group[ROWS]])
            return Survey(ends, np.empty((2, 0), np.int64), ends * float(group[ROW_BYTES]))
        first = indexes[0]
        marks, counts = first.marks[:, 0], first.marks[:, 1:]
        if self.layout is not None and counts.shape[1]:
            nbytes = counts[:, -1] * value_bytes + 8.0 * first.marks[:, :-1].sum(axis=1)
        elif self.layout is not None:  # there are no more values than entries
            entries = np.interp(marks, first.rows_before, offsets_of(first.table["entries"]))
            nbytes = entries * value_bytes + 8.0 * marks
        else:
            marks = np.unique(np.concatenate([index.marks[:, 0] for index in indexes]))
            counts = np.empty((len(marks), 0), np.int64)
            nbytes = np.zeros(len(marks))
            for index in indexes:
                running = np.concatenate([[0], index.page_bytes().cumsum()])
                nbytes += np.interp(marks, index.rows_before, running)
            # Pages show where the bytes are, and the footer how many there are.
            nbytes *= max(group[ROW_BYTES] * group[ROWS] / max(nbytes[-1], 1), 1)
        has_giant_pages = first.table["full_size"].max() > max(blocksize, 2**22)
        return Survey(
            rows=marks,
            counts=counts,
            nbytes=nbytes,
            free_cuts=first.rows_before,
            has_giant_pages=bool(has_giant_pages),
            pages=indexes,
        )

    def places(self, handle: OpenFile, group: NDArray, survey: Survey, edges: NDArray) -> NDArray:
        places = super().places(handle, group, survey, edges)
        places[:, SLOTS - PLACE] = UNKNOWN
        spans = places[:, SPANS - PLACE :].reshape(len(places), len(self.leaves), _SPAN_SIZE)
        try:
            indexes = survey.pages or self._indexes(handle, group, _NO_ROWS, 2**62)
        except Unsupported:  # each piece is decoded from the start of its group
            spans[..., Span._fields.index("skip")] = edges[:-1, None]
        else:
            for leaf, index in enumerate(indexes):
                from_row_start = self.dtype is None or not index.chunk.is_covered
                spans[:, leaf] = index.spans(edges, from_row_start)
        if self.dtype is not None and survey.counts.shape[1]:
            at = np.searchsorted(survey.rows, edges)
            places[:, SLOTS - PLACE] = np.diff(survey.counts[at, -1])
        places[:, SPANS - PLACE :] = spans.reshape(len(places), -1)
        return places

    def observe(self, handle: OpenFile, group: NDArray) -> PartialShape | None:
        assert self.layout is not None
        with suppress(Unsupported):
            if not self.reads_levels:
                raise Unsupported
            span = self._runs([group.tolist()])[0][0][1]._replace(skip=0)
            shape = None
            rows = 0
            depth = len(self.layout.levels)
            while shape is None and rows < group[GROUP_ROWS]:
                rows = min(max(16 * rows, _FIRST_ROWS_OBSERVED), int(group[GROUP_ROWS]))
                runs = [(rows, span)]
                lists = decoder.decode_lengths(handle, self.leaves[0], runs, depth, self.limits)
                shape = shape_shown_by(tree.levels_of(lists)[0], self.layout)
            return shape
        return super().observe(handle, group)
