"""One column as each of some files stores it, and what a planner may ask about reading it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import Path
from daskops.columns.errors import naming
from daskops.columns.types import ColumnType, ListType, holds_numbers
from daskops.columns.weights import fixed_row_bytes
from daskops.formats.source import ColumnReader, Source, opened
from daskops.formats.stored.layout import Layout, layout_of, list_layout
from daskops.formats.stored.list_options import Conversion, ListOptions, resolve_conversion
from daskops.formats.stored.stored_rows import Target
from daskops.kernels.ndarrays import NDArray, PartialShape

_NULL = pa.nulls(1)[0]  # `pa.scalar` would import pandas


class InFile(NamedTuple):
    """A column in one file."""

    field: pa.Field
    path: Path | None = None
    """None if the file lacks it."""
    constant: pa.Scalar = _NULL
    """Then, the value of every row: a partition key's, or null."""
    is_lacking: bool = False
    """Whether it is a field that the file's records lack. `path` then leads to those."""


def _layouts(
    sources: Sequence[Source], in_files: Sequence[InFile], complex: bool | None
) -> list[Layout]:
    """Files that store it alike share one `InFile`, whose layout is worked out once."""
    by_identity: dict[int, Layout] = {}
    for source, in_file in zip(sources, in_files):
        if id(in_file) not in by_identity:
            with naming(source.file.label):
                by_identity[id(in_file)] = list_layout(in_file.field, complex)
    return [by_identity[id(in_file)] for in_file in in_files]


@dataclass(frozen=True, eq=False)
class StoredColumn:
    """A column, and one way to read it. Methods take a file by its index in the `sources`."""

    name: str
    sources: Sequence[Source]
    in_files: Sequence[InFile]
    _layouts: Sequence[Layout | None]
    _conversion: Conversion | None = None

    @classmethod
    def of(cls, name: str, sources: Sequence[Source], in_files: Sequence[InFile]) -> "StoredColumn":
        """Read for Arrow's arrays. It is read as for a list where one read can serve both."""
        for_arrow = cls(name, sources, in_files, [None] * len(sources))
        try:
            layouts = _layouts(sources, in_files, None)
        except TypeError:
            return for_arrow
        if for_arrow._is_lacking or any(layout.parts for layout in layouts):
            return for_arrow
        return replace(for_arrow, _layouts=layouts)

    @property
    def _is_lacking(self) -> bool:
        return any(in_file.is_lacking for in_file in self.in_files)

    def held_as(self, column_type: ColumnType, shared: pa.Field) -> "StoredColumn":
        """Read straight into lists, if all the files store numbers as their `shared` field does."""
        if (
            not isinstance(column_type, ListType)
            or not holds_numbers(column_type)
            or self._is_lacking
        ):
            return self
        try:
            layouts = _layouts(self.sources, self.in_files, None)
        except TypeError:
            return self
        wanted = layout_of(shared)
        if any(layout != wanted and layout.dtype is not None for layout in set(layouts)):
            return self
        return replace(
            self, _layouts=layouts, _conversion=Conversion(column_type, column_type.inner)
        )

    def with_options(self, options: ListOptions) -> "StoredColumn":
        """Read as lists of numbers. If only rows can show the inner sizes, some are read now."""
        layouts = _layouts(self.sources, self.in_files, options.complex)

        def observe() -> PartialShape | None:
            for source, in_file, layout in zip(self.sources, self.in_files, layouts):
                if in_file.path is None or layout.dtype is None:
                    continue
                with opened(source.file, self.name) as handle:
                    reader = source.reader(in_file.path, layout, for_arrow=False)
                    for group in source.groups(in_file.path)[source.group_rows > 0]:
                        if shape := reader.observe(handle, group):
                            return shape
            return None

        firsts: dict[Layout, Source] = {}
        for layout, source in zip(layouts, self.sources):
            firsts.setdefault(layout, source)
        labelled = [(source.file.label, layout) for layout, source in firsts.items()]
        conversion = resolve_conversion(self.name, labelled, options, observe)
        return replace(self, _layouts=layouts, _conversion=conversion)

    @property
    def list_type(self) -> ListType | None:
        """None unless it is read straight into lists of numbers."""
        return None if self._conversion is None else self._conversion.type

    def target(self, column_type: ColumnType) -> Target:
        return Target(self.list_type or column_type, self._conversion)

    @property
    def key(self) -> Hashable:
        """Columns of one catalog that have equal keys are read alike."""
        return self.name, tuple(self._layouts)

    @property
    def token(self) -> str:
        return f"{self.name!r} {list(dict.fromkeys(self._layouts))}"

    def is_read_like(self, other: "StoredColumn", index: int) -> bool:
        return self._layouts[index] == other._layouts[index]

    def reader(self, index: int) -> ColumnReader | None:
        """None if the file lacks the column."""
        path, layout = self.in_files[index].path, self._layouts[index]
        return None if path is None else self.sources[index].reader(path, layout, layout is None)

    def counts(self, index: int) -> NDArray:
        """A line for each group, of what each level's stored lengths add up to, or `UNKNOWN`."""
        source, path, layout = self.sources[index], self.in_files[index].path, self._layouts[index]
        if path is None or layout is None:
            return np.zeros((len(source.group_rows), 1 if path is None else 0), np.int64)
        return source.counts(path, layout)

    def ratios(self) -> list[int]:
        """For each file, how many stored values of the last ragged level make one in the lists."""
        assert self._conversion is not None
        ratio = cache(self._conversion.ratio)
        return [1 if layout is None else ratio(layout) for layout in self._layouts]

    @property
    def has_cheap_lengths(self) -> bool:
        return all(
            in_file.path is None or source.has_cheap_lengths(in_file.path, layout)
            for source, in_file, layout in zip(self.sources, self.in_files, self._layouts)
            if layout is not None
        )

    def may_grow(self, index: int) -> bool:
        """Sparse vectors, and tensors with shapes of their own, can weigh anything once read."""
        layout = self._layouts[index]
        return layout is not None and not layout.is_lists

    def value_bytes(self, index: int) -> float | None:
        """What a stored number will weigh; None if all rows weigh the same."""
        layout, conversion = self._layouts[index], self._conversion
        if conversion is not None and layout is not None:
            is_even = conversion.type.length is not None
            return None if is_even else conversion.bytes_a_stored_value(layout)
        if fixed_row_bytes(self.in_files[index].field.type) is not None:
            return None
        return 0 if layout is None or layout.dtype is None else layout.dtype.itemsize

    def group_bytes(self, index: int, stored: NDArray) -> NDArray:
        """What a file's groups will weigh once they are cast, given what they weigh as stored."""
        layout, conversion = self._layouts[index], self._conversion
        assert conversion is not None and layout is not None
        rows, list_type = self.sources[index].group_rows, conversion.type
        if list_type.length is not None:
            return rows * float(8 + list_type.length * list_type.leaf.value_bytes)
        width = (1 if layout.dtype is None else layout.dtype.itemsize) * (2 if layout.parts else 1)
        growth = list_type.dtype.itemsize / width / (2 if conversion.is_paired else 1)
        return np.maximum(stored - 8.0 * rows, 0) * growth + 8.0 * rows
