"""What a Parquet file's footer tells the planner."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import Path, innermost_type, list_depth, number_dtype
from daskops.formats.limits import Limits
from daskops.formats.parquet import decoder, footer
from daskops.formats.parquet.leaves import Span
from daskops.formats.parquet.parquet_reader import ParquetReader
from daskops.formats.parquet.pyarrow_decoder import PyarrowColumn
from daskops.formats.source import UNKNOWN, ColumnReader, Source
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import DType, NDArray
from daskops.storage.store import OpenFile

_ENTRIES, _IS_COVERED = map(Span._fields.index, ["entries", "is_covered"])
# Arrow before 3.0 marked all its V2 pages as not compressed.
_UNMARKED_COMPRESSION = re.compile(rb"parquet-cpp version [01]\.")


class ParquetSource(Source):
    def __init__(
        self,
        handle: OpenFile,
        is_wanted: Callable[[str], bool] | None,
        bounded: Sequence[Path],
        *,
        limits: Limits,
        only_pyarrow: bool,
        int96_unit: str,
    ) -> None:
        """Only the top-level columns that are wanted can be read afterwards.

        The statistics of the `bounded` fields are kept.
        """
        self.file = handle.file
        self._limits = limits
        self._only_pyarrow = only_pyarrow
        data = footer.read_footer(handle, limits)
        parsed = footer.Footer(data, handle.file.size, int96_unit)
        self._schema, self._writer = parsed.schema, parsed.writer
        self.group_rows = parsed.group_rows
        self.is_selected = self.group_rows > 0
        self.is_splittable = np.ones(len(self.group_rows), bool)
        leaves = np.arange(len(self._schema.leaves))
        if is_wanted is not None:
            named = zip(self.schema.names, self._schema.top_fields)
            wanted = [leaf for name, top in named if is_wanted(name) for leaf in top.leaves]
            leaves = np.array(wanted, np.int64)
        self._chunks = parsed.chunks(leaves)
        self.bounds = parsed.bounds(bounded) if bounded and self.is_selected.any() else {}

    @property
    def schema(self) -> pa.Schema:
        return self._schema.arrow

    def _columns(self, path: Path) -> slice:
        """Where the leaves under a field are in the arrays of chunks."""
        leaves = self._schema.leaves_under(path)
        first = int(self._chunks.leaves.searchsorted(leaves.start))
        return slice(first, first + len(leaves))

    def _places(self, path: Path) -> NDArray:
        for leaf in self._schema.leaves_under(path):
            if fault := self._chunks.faults.get(leaf):
                raise ValueError(fault)
        columns = self._columns(path)
        first = self._schema.leaves_under(path).start
        row_bytes = self._chunks.nbytes[:, columns].sum(axis=1) / np.maximum(self.group_rows, 1)
        depth = self._schema.depths[first]
        slots = self.group_rows
        if depth:
            slots = self._chunks.counts[:, columns.start, depth - 1]
        spans = self._chunks.spans[:, columns].reshape(
            len(slots), (columns.stop - columns.start) * len(Span._fields)
        )
        return np.column_stack([np.minimum(row_bytes, 2**60).astype(np.int64), slots, spans])

    def _reads_levels(self, path: Path, layout: Layout | None) -> bool:
        first = self._schema.leaves[self._schema.leaves_under(path).start]
        return (
            not self._only_pyarrow
            and layout is not None
            and layout.is_lists
            and len(first.list_levels) == len(layout.levels)
            and decoder.has_decodable_levels(first)
        )

    def _decodable_dtype(self, path: Path, layout: Layout | None, for_arrow: bool) -> DType | None:
        leaves = [self._schema.leaves[leaf] for leaf in self._schema.leaves_under(path)]
        arrow_type = self.field(path).type
        if layout is not None and layout.parts and not for_arrow:
            dtype = layout.dtype
            is_alike = len({number_dtype(part.type) for part in innermost_type(arrow_type)}) == 1
            if not is_alike:
                return None
        else:
            dtype = number_dtype(innermost_type(arrow_type))
        if self._only_pyarrow or dtype is None or (layout is not None and layout.dtype != dtype):
            return None
        fits = all(
            decoder.stored_width(leaf, dtype) is not None
            and decoder.has_decodable_levels(leaf)
            and (leaf.physical, len(leaf.list_levels))
            == (leaves[0].physical, list_depth(arrow_type))
            for leaf in leaves
        )
        return dtype if fits else None

    def reader(self, path: Path, layout: Layout | None, for_arrow: bool) -> ColumnReader:
        top = self._schema.top_field(path)
        leaves = self._schema.leaves_under(path)
        parts = layout.parts if layout else None
        names = innermost_type(self.field(path).type).names if parts else None
        pyarrow = PyarrowColumn(
            top=top,
            top_field=self.schema.field(path[0]),
            physical_types=tuple(self._schema.leaves[leaf].physical for leaf in top.leaves),
            path=path,
            leaves=leaves,
            writer=self._writer,
            int96_unit=self._schema.int96_unit,
        )
        compresses_all = bool(_UNMARKED_COMPRESSION.match(self._writer))
        return ParquetReader(
            file=self.file,
            layout=layout,
            limits=self._limits,
            leaves=tuple(
                self._schema.leaves[leaf]._replace(compresses_all=compresses_all) for leaf in leaves
            ),
            dtype=self._decodable_dtype(path, layout, for_arrow),
            is_imaginary_first=bool(parts and names and names[0] != parts[0]),
            reads_levels=self._reads_levels(path, layout),
            looks_at_pages=not self._only_pyarrow,
            pyarrow=pyarrow,
        )

    def group_bytes(self, paths: Sequence[Path] | None) -> NDArray:
        nbytes = self._chunks.nbytes
        if paths is None:
            firsts = [top.leaves.start for top in self._schema.top_fields]
            return np.add.reduceat(nbytes, firsts, axis=1) if firsts else nbytes
        sums = [nbytes[:, self._columns(path)].sum(axis=1) for path in paths]
        return np.array(sums).reshape(len(paths), len(nbytes)).T

    def counts(self, path: Path, layout: Layout) -> NDArray:
        if not self._reads_levels(path, layout):
            return np.full((len(self.group_rows), len(layout.levels)), UNKNOWN)
        return self._chunks.counts[:, self._columns(path).start, : len(layout.levels)]

    def shows_items(self, path: Path) -> bool:
        entries = self._chunks.spans[:, self._columns(path).start, _ENTRIES]
        return bool((entries > self.group_rows).any())

    def has_cheap_lengths(self, path: Path, layout: Layout) -> bool:
        # From afar, lengths and values share one download: a request a page would be slower.
        is_covered = self._chunks.spans[self.is_selected, self._columns(path), _IS_COVERED].all()
        return (
            self._reads_levels(path, layout) and bool(is_covered) and not self.file.store.is_remote
        )
