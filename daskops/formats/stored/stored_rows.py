"""Rows as a source stored them, and `as_column`, the one way from those to a `Column`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import conform
from daskops.columns.bridge import from_arrow, to_arrow
from daskops.columns.errors import counting_rows_from, naming
from daskops.columns.origin import Origin, SourceRows
from daskops.columns.tree import Column, Leaf
from daskops.columns.types import ColumnType, NumpyType, arrow_field, no_rows
from daskops.formats.stored.arrow_buffers import unpack, unpack_levels
from daskops.formats.stored.layout import Layout
from daskops.formats.stored.list_casts import convert, convert_lengths
from daskops.formats.stored.list_options import Conversion
from daskops.kernels.ndarrays import NDArray


@dataclass(frozen=True)
class Target:
    """What stored rows are to become."""

    type: ColumnType
    conversion: Conversion | None = None
    """For lists of numbers that are made straight from the stored ones."""


@dataclass(frozen=True)
class StoredRows:
    """Rows of one column that follow one another in one source."""

    content: Column | pa.Array
    """A tree has the numbers as they were stored, with a `List` for every level."""
    layout: Layout | None
    """None unless the column is a list of numbers."""
    source: SourceRows

    def __len__(self) -> int:
        return len(self.content)

    def __sizeof__(self) -> int:
        content = self.content
        return int(content.nbytes) if isinstance(content, pa.Array) else content.__sizeof__()

    def take(self, rows: NDArray) -> "StoredRows":
        source = self.source._replace(size=len(rows), chosen=rows)
        return StoredRows(tree.take(self.content, rows), self.layout, source)


@dataclass(frozen=True)
class StoredBlock:
    """All that makes up one block of a column."""

    parts: Sequence[StoredRows]
    first_row: int | None = None
    """In the whole table, if that is known."""

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __sizeof__(self) -> int:
        return sum(part.__sizeof__() for part in self.parts)


def as_lists(
    stored: Column | pa.Array, layout: Layout, conversion: Conversion, lengths_only: bool = False
) -> Column:
    wanted = conversion.type
    if lengths_only and isinstance(stored, pa.Array):
        levels = unpack_levels(stored, layout, wanted.ragged_rank)
        return convert_lengths(levels, layout, conversion)
    if lengths_only:
        return convert_lengths(tree.levels_of(stored)[0], layout, conversion)
    if isinstance(stored, pa.Array):
        stored = unpack(stored, layout, conversion.stored_inner, wanted.dtype)
    return convert(stored, layout, conversion)


def _part_as_column(part: StoredRows, target: Target, lengths_only: bool) -> Column:
    stored, source, wanted = part.content, part.source, target.type
    is_plain = isinstance(stored, Leaf) and isinstance(wanted, NumpyType)
    if is_plain and stored.values.dtype == wanted.dtype:  # type: ignore[union-attr]
        return stored
    with naming(source.label, source.column), counting_rows_from(source.first_row, source.chosen):
        if target.conversion is not None:
            assert part.layout is not None
            return as_lists(stored, part.layout, target.conversion, lengths_only)
        array = stored if isinstance(stored, pa.Array) else to_arrow(stored)
        return from_arrow(conform(array, arrow_field(wanted).type), wanted)


def as_column(block: StoredBlock, target: Target, lengths_only: bool = False) -> Column:
    """An error names the file and the row. `lengths_only` is for lists of numbers."""
    columns = [_part_as_column(part, target, lengths_only) for part in block.parts]
    if not columns:
        empty = no_rows(target.type)
        columns = [tree.lengths_only(empty) if lengths_only else empty]
    origin = Origin(block.first_row, tuple(part.source for part in block.parts))
    return replace(tree.concat(columns), origin=origin)
