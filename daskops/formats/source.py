"""The interface between a file format and the planner.

A group is a Parquet row group or an Arrow record batch, and a piece is some rows of one group.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import Path, field_at
from daskops.columns.errors import counting_rows_from, naming
from daskops.columns.tree import Column
from daskops.columns.weights import row_bytes
from daskops.filters.bounds import Bounds
from daskops.formats.limits import Limits
from daskops.formats.stored.arrow_buffers import observed_shape, unpack_levels
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import NDArray, PartialShape
from daskops.kernels.runs import offsets_of
from daskops.storage.store import File, OpenFile

UNKNOWN = -1
# The columns of a table of pieces. What follows them is the format's note of the piece's place.
FIRST_ROW, SKIP, ROWS, GROUP_ROWS, PLACE = range(5)

# Rows as a reader gives them.
Content: TypeAlias = Column | pa.Array


@contextmanager
def opened(file: File, column: str | None = None) -> Iterator[OpenFile]:
    """A handle whose errors name the file. A change to the file is reported before any other."""
    with closing(file.store.open(file)) as handle, naming(file.label, column):
        yield handle


class Survey(NamedTuple):
    """Running totals for one column of one group, at some of its rows."""

    rows: NDArray
    """In ascending order, from 0 to the group's number of rows."""
    counts: NDArray
    """What each level's lengths add up to before each of those rows; no columns if unknown."""
    nbytes: NDArray
    """The decoded size of all that is before each of them."""
    free_cuts: NDArray | None = None
    """The rows before which a cut makes nothing be decoded twice; None if any row will do."""
    has_giant_pages: bool = False
    """Whether a page is larger than a block, so that two tasks should never both decode it."""
    pages: Any = None
    """What `ColumnReader.places` needs."""


class Request(NamedTuple):
    """Some pieces of one column, which follow one another in the result."""

    reader: "ColumnReader"
    pieces: NDArray
    depth: int | None = None
    """If given, only so many levels of lengths are wanted, and no value."""


@dataclass(frozen=True, kw_only=True)
class ColumnReader(ABC):
    """Reads one column of one file. Tasks carry it, so it holds nothing for each group."""

    file: File
    layout: Layout | None
    """None unless the column is to be read as a list of numbers."""
    limits: Limits
    has_pages: ClassVar[bool] = False
    """Whether a group must be surveyed before only some of its rows can be read."""

    @classmethod
    @abstractmethod
    def read_together(cls, handle: OpenFile, requests: Sequence[Request]) -> list[list[Content]]:
        """Each request's rows, in one or more parts. All ask for the same rows of one file."""

    @abstractmethod
    def arrays(self, handle: OpenFile, piece: NDArray) -> Iterator[pa.Array]:
        """A piece's rows as pyarrow decodes them, a few at a time if the format allows."""

    def outlines(self, handle: OpenFile, piece: NDArray) -> Iterator[pa.Array]:
        """Like `arrays`, but lists of numbers need have only their lengths and shapes."""
        return self.arrays(handle, piece)

    def places(self, handle: OpenFile, group: NDArray, survey: Survey, edges: NDArray) -> NDArray:
        """The place of each piece that lies between two edges."""
        return np.repeat(group[None, PLACE:], len(edges) - 1, axis=0)

    def survey(
        self,
        handle: OpenFile,
        group: NDArray,
        value_bytes: float,
        blocksize: int,
        rows: NDArray | None = None,
    ) -> Survey:
        """Measure a whole group: at `rows`, and at enough others to cut it into blocks.

        `value_bytes` is what one number at the bottom of a list of numbers will weigh.
        """
        sizes = []
        counts = []
        first_row = int(group[FIRST_ROW])
        depth = 0 if self.layout is None else len(self.layout.levels)
        for array in self.outlines(handle, group):
            if self.layout is None:
                sizes.append(row_bytes(array))
                continue
            with counting_rows_from(first_row):
                levels = unpack_levels(array, self.layout, depth)
            sizes.append(row_bytes(tree.of_lengths(levels), value_bytes))
            edges = np.arange(len(array) + 1)
            by_row = np.zeros((len(array), depth), np.int64)
            for column, level in enumerate(levels):
                edges = offsets_of(level.lengths)[edges]
                by_row[:, column] = np.diff(edges)
            counts.append(by_row)
            first_row += len(array)
        running = np.zeros((group[ROWS] + 1, depth), np.int64)
        if counts:
            np.cumsum(np.concatenate(counts), axis=0, out=running[1:])
        nbytes = np.concatenate([[0], *sizes]).cumsum()
        return Survey(np.arange(len(running)), running, nbytes)

    def observe(self, handle: OpenFile, group: NDArray) -> PartialShape | None:
        """A row's shape, with the inner sizes of the group's first row that has any."""
        assert self.layout is not None
        first_row = int(group[FIRST_ROW])
        for array in self.outlines(handle, group):
            with counting_rows_from(first_row):
                if shape := observed_shape(array, self.layout):
                    return shape
            first_row += len(array)
        return None


class Source(ABC):
    """What one file's metadata says. It stays with the client."""

    file: File
    group_rows: NDArray
    is_selected: NDArray
    """Whether each group has rows, and some of them may pass the filter."""
    is_splittable: NDArray
    """Whether some of each group's rows can be read without decoding the others."""
    bounds: dict[Path, Bounds]
    """What statistics say of the fields that a filter names, in each group."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    def field(self, path: Path) -> pa.Field:
        return field_at(self.schema.field(path[0]), path[1:]).with_name(".".join(path))

    @cached_property
    def whole_groups(self) -> NDArray:
        """A table of pieces with one for each group, and no places."""
        firsts = offsets_of(self.group_rows)[:-1]
        rows = self.group_rows
        return np.column_stack([firsts, np.zeros_like(rows), rows, rows])

    def groups(self, path: Path) -> NDArray:
        """The same with one column's places."""
        return np.hstack([self.whole_groups, self._places(path)])

    @abstractmethod
    def _places(self, path: Path) -> NDArray: ...

    @abstractmethod
    def reader(self, path: Path, layout: Layout | None, for_arrow: bool) -> ColumnReader:
        """With `for_arrow`, all that it reads can be made into the column's Arrow type again."""

    @abstractmethod
    def group_bytes(self, paths: Sequence[Path] | None) -> NDArray:
        """About what these columns, or all, decode to: a line a group, and a column for each."""

    def counts(self, path: Path, layout: Layout) -> NDArray:
        """What each level's lengths add up to in each group, or `UNKNOWN`."""
        return np.full((len(self.group_rows), len(layout.levels)), UNKNOWN)

    @abstractmethod
    def shows_items(self, path: Path) -> bool:
        """Whether the metadata alone shows that a column's lists are not all empty."""

    @abstractmethod
    def has_cheap_lengths(self, path: Path, layout: Layout) -> bool:
        """Whether lengths can be had for much less than the values cost."""


# Takes a file, which of its top-level columns are wanted, and the fields to keep statistics of.
Opener: TypeAlias = Callable[[OpenFile, Callable[[str], bool] | None, Sequence[Path]], Source]
