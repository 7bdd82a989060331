"""The narrow interface between a file format and the planner, with its pyarrow implementation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskops.arrow.columns import kept_entries, kept_path
from daskops.arrow.convert import array_to_block, to_outline
from daskops.arrow.layout import Layout, Path, split_name
from daskops.arrow.target import Target
from daskops.arrow.unpack import observed_shape, unpack_lengths
from daskops.io.handle import Handle, Range
from daskops.io.store import File
from daskops.kernels.arrays import PartialShape, offsets_of
from daskops.kernels.block import Block, counting_rows_from, join_blocks
from daskops.kernels.cuts import Budget, Extent, cut_rows
from daskops.parquet.base import Limits

KeptFields = dict[str, tuple[Path, pa.Field]]


class Group(NamedTuple):
    """A Parquet row group or an Arrow record batch. It has at least one row."""

    number: int
    first_row: int  # in its file
    rows: int
    items: int | None  # in its stored outermost lists, if metadata tells
    value_bytes: int  # a guess
    kept_bytes: int  # a guess
    divisible: bool  # whether some rows can be read without decoding the others
    where: Any = None  # the format's own note of its place


class Piece(NamedTuple):
    """Rows of one group that one task reads."""

    group: Group
    skip: int
    rows: int
    items: int | None
    where: Any = None
    parts: tuple[tuple[int, int | None], ...] = ()  # (rows, items) to cut it into once read


def find_kept(schema: pa.Schema, names: Sequence[str], file: File) -> KeptFields:
    """The kept columns that are in the file; the others may be keys in its path."""
    return {
        name: kept_path(schema, name)
        for name in names
        if split_name(list(schema), name) or "=" not in file.path.rpartition("/")[0]
    }


@dataclass
class Source(ABC):
    """One column of one file. Tasks carry it, so it does not hold the list of groups."""

    file: File
    layout: Layout
    kept: KeptFields
    limits: Limits
    partition: dict[str, pa.Scalar] = field(default_factory=dict, init=False)

    @abstractmethod
    def tables(self, handle: Handle, groups: Sequence[Group], kept: bool) -> Iterator[pa.Table]:
        """Each group, with at least the column to read, or at least the kept ones."""

    def is_mapped(self, group: Group) -> bool:
        """Whether the group's lengths can be had without decoding anything."""
        return False

    def byte_ranges(self, piece: Piece) -> list[Range]:
        """What to fetch from an object store before `read`, if the format can tell."""
        return []

    def _arrays(self, handle: Handle, pieces: Sequence[Piece]) -> Iterator[tuple[int, pa.Array]]:
        """The column's arrays, each with the number of its first row."""
        tables = self.tables(handle, [piece.group for piece in pieces], kept=False)
        for piece, table in zip(pieces, tables, strict=True):
            first_row = piece.group.first_row + piece.skip
            for array in (
                _whole(table, piece.group)
                .column(self.layout.path[0])
                .slice(piece.skip, piece.rows)
                .chunks
            ):
                yield first_row, array
                first_row += len(array)

    def read(self, handle: Handle, pieces: Sequence[Piece], target: Target) -> Block:
        blocks = []
        for first_row, array in self._arrays(handle, pieces):
            with counting_rows_from(first_row):
                if not self.layout.is_lists:  # sparse rows claim sizes that nothing else bounds
                    self.limits.check(
                        "block",
                        unpack_lengths(array, self.layout)[0].sum(dtype=float) * target.item_bytes,
                    )
                blocks.append(array_to_block(array, self.layout, target))
        return join_blocks(blocks)

    def read_outline(self, handle: Handle, pieces: Sequence[Piece], target: Target) -> Block:
        blocks = []
        for first_row, array in self._arrays(handle, pieces):
            with counting_rows_from(first_row):
                blocks.append(to_outline(*unpack_lengths(array, self.layout), self.layout, target))
        return join_blocks(blocks)

    def measure(
        self, handle: Handle, groups: Sequence[Group], target: Target, budgets: Sequence[Budget]
    ) -> list[list[Piece]]:
        """Count each group's values, and cut it to fit its budget."""
        lengths = self.read_outline(
            handle, [Piece(g, 0, g.rows, None) for g in groups], target
        ).lengths
        edges = offsets_of([group.rows for group in groups])
        return [
            _cut(group, cut_rows(own, budget))
            for group, own, budget in zip(groups, np.split(lengths, edges[1:-1]), budgets)
        ]

    def observe(self, handle: Handle, groups: Sequence[Group]) -> PartialShape | None:
        """The inner sizes of the first row that has any."""
        for group in groups:
            for first_row, array in self._arrays(handle, [Piece(group, 0, group.rows, None)]):
                with counting_rows_from(first_row):
                    if shape := observed_shape(array, self.layout):
                        return shape
        return None

    def read_kept(
        self, handle: Handle, groups: Sequence[Group], fields: Sequence[pa.Field]
    ) -> list[pa.Array]:
        tables = (
            [_whole(*pair) for pair in zip(self.tables(handle, groups, kept=True), groups)]
            if self.kept
            else []
        )
        rows = sum(group.rows for group in groups)
        return [
            pa.concat_arrays(
                [kept_entries(table, self.kept[kept.name][0], kept) for table in tables]
            )
            if kept.name in self.kept
            else pa.repeat(self.partition[kept.name].cast(kept.type), rows)
            for kept in fields
        ]


def _cut(group: Group, extents: list[Extent]) -> list[Piece]:
    if group.divisible or len(extents) == 1:
        return pieces_of(group, extents, [None] * len(extents))
    return [Piece(group, 0, group.rows, sum(items for _, items in extents), parts=tuple(extents))]


def _whole(table: pa.Table, group: Group) -> pa.Table:
    if len(table) != group.rows:
        raise ValueError(f"it has {len(table)} rows where its metadata says {group.rows}")
    return table


def pieces_of(group: Group, extents: Sequence[Extent], places: Sequence[Any]) -> list[Piece]:
    skips = offsets_of([extent.rows for extent in extents]).tolist()
    return [
        Piece(group, skip, *extent, where) for skip, extent, where in zip(skips, extents, places)
    ]
