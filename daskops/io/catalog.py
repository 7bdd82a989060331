"""Open the files' metadata, and say which columns they have together, and of what types."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pyarrow as pa
from dask.tokenize import tokenize

from daskops.columns.arrow.nested_types import (
    Path,
    fields_below,
    has_list,
    has_values,
    innermost_type,
    list_depth,
)
from daskops.columns.dotted_paths import (
    dotted_names,
    find_path,
    has_clashing_names,
    no_such_column,
    splits,
    with_outer_names,
)
from daskops.columns.errors import UnknownColumn, naming
from daskops.columns.type_inference import type_of, unify_fields
from daskops.columns.types import ColumnType
from daskops.filters.bounds import Bounds
from daskops.filters.filter import Filter, type_at
from daskops.formats.format import Format
from daskops.formats.source import Opener, Source, opened
from daskops.formats.stored.list_candidates import only_column
from daskops.formats.stored.list_options import ListOptions
from daskops.formats.stored.stored_column import InFile, StoredColumn
from daskops.graph.computation import in_parallel
from daskops.io import file_bounds
from daskops.io.data_files import DataFiles, format_of
from daskops.io.registry import require_not_other
from daskops.kernels.runs import offsets_of
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.store import File

MissingColumns = Literal["error", "null"]

# Up to this many local footers are read on the client: a graph would take longer.
_MOST_FOOTERS_READ_HERE = 64


def _open(
    file: File,
    format: Format,
    opener: Opener,
    wanted: frozenset[str] | None,
    bounded: Sequence[Path],
) -> Source:
    with opened(file) as handle:
        try:
            return opener(handle, None if wanted is None else wanted.__contains__, bounded)
        except ValueError:
            require_not_other(handle, format)
            raise


def _open_all(files: Sequence[File], open_one: Callable[[File], Source]) -> list[Source]:
    width = min(file.store.requests_at_once for file in files)
    if width > 1 or len(files) <= _MOST_FOOTERS_READ_HERE:
        sources = overlapped(open_one, files, width)
    else:
        sources = in_parallel("read-footers", open_one, files)
    for source, file in zip(sources, files):
        source.file = file  # not the copy that came back from a worker, with a store of its own
    return sources


def _top_level_names(
    names: Sequence[str] | None, row_filter: Filter | None
) -> frozenset[str] | None:
    """The top-level columns that dotted names and a filter may mean; None if any may be needed."""
    filtered = [] if row_filter is None else row_filter.names
    if names is None or filtered is None:
        return None
    return with_outer_names(names).union(filtered)


class Catalog:
    """The files of one read. Those that have no rows are left out, unless all are so."""

    def __init__(
        self,
        data_files: DataFiles,
        format: Format | None,
        names: Sequence[str] | None,
        row_filter: Filter | None,
        missing_columns: MissingColumns,
    ) -> None:
        """Only `names`, and the columns that the filter needs, can be read afterwards.

        Without a `format`, it is that of the first file that the filter leaves.
        """
        passing = file_bounds.passing_by_path(data_files.keys, row_filter)
        chosen = passing or [0]  # one file must show the types
        self.format = format or format_of(data_files.files[chosen[0]])
        self.missing_columns = missing_columns
        self._named = frozenset(names or ())
        assert self.format.opener is not None
        opener = self.format.opener()
        wanted = _top_level_names(names, row_filter)
        bounded = row_filter.paths if row_filter else []
        open_one = partial(_open, format=self.format, opener=opener, wanted=wanted, bounded=bounded)
        sources = _open_all([data_files.files[i] for i in chosen], open_one)
        if len(passing) < len(data_files.files) and any(
            file_bounds.may_belie_keys(source, data_files.keys[i], bounded)
            for source, i in zip(sources, chosen)
        ):
            passing = chosen = list(range(len(data_files.files)))
            sources = _open_all(data_files.files, open_one)
        for source in sources:
            source.is_selected &= bool(passing)
        pairs = list(zip(sources, chosen))
        with_rows = [pair for pair in pairs if pair[0].group_rows.any()]
        pairs = with_rows or [pair for pair in pairs if len(pair[0].schema)] or pairs
        self.sources: list[Source] = [source for source, _ in pairs]
        self.keys = [data_files.keys[i] for _, i in pairs]
        self.outer_keys = [
            data_files.outer_keys[i] if data_files.outer_keys else {} for _, i in pairs
        ]
        self._key_columns, self._order = data_files.key_columns, data_files.order
        self._clashes: dict[tuple[int, str], bool] = {}
        self._columns: dict[str, ColumnInFiles] = {}
        self.token = tokenize(
            "\0".join(opened_source.file.token for opened_source in self.sources), repr(opener)
        )
        if row_filter is not None:
            self._rule_out_groups(row_filter)

    def _rule_out_groups(self, row_filter: Filter) -> None:
        """Judge all the groups at once, in the types that the files share."""
        schema = self.columns_for(row_filter)

        def bounds_of(path: Path) -> Bounds:
            parts = [
                file_bounds.bounds_in(source, path, None if in_file.path else in_file.constant)
                for source, in_file in zip(self.sources, self.column(path[0]).in_files)
            ]
            return Bounds.concat(parts, type_at(schema.field(path[0]), path))

        edges = offsets_of([len(source.group_rows) for source in self.sources])
        may_pass = row_filter.may_pass(bounds_of, int(edges[-1]))
        for source, marks in zip(self.sources, np.split(may_pass, edges[1:-1])):
            source.is_selected &= marks

    @cached_property
    def first_alike(self) -> list[int]:
        """For each source, an earlier one with the same schema, or else itself."""
        firsts: list[int] = []
        for index, source in enumerate(self.sources):
            earlier = self.sources[firsts[-1]].schema if firsts else None
            is_alike = earlier is not None and (
                earlier is source.schema or earlier.equals(source.schema, check_metadata=True)
            )
            firsts.append(firsts[-1] if is_alike else index)
        return firsts

    @cached_property
    def distinct(self) -> dict[int, Source]:
        return {index: self.sources[index] for index in self.first_alike}

    @cached_property
    def names(self) -> list[str]:
        """All the top-level columns, and the partition keys: last, unless their place is known."""
        stored = (name for source in self.distinct.values() for name in source.schema.names)
        names = dict.fromkeys([*stored, *self._key_columns])
        return list(dict.fromkeys(name for name in self._order if name in names) | names)

    def columns_for(self, row_filter: Filter) -> pa.Schema:
        """The columns and keys that a filter needs. Raises if it does not fit them."""
        in_paths = (name for keys in [*self.keys, *self.outer_keys] for name in keys)
        names = list(dict.fromkeys([*self.names, *in_paths]))
        return row_filter.fields(names, lambda name: self.column(name).field)

    def require_alike(self) -> None:
        """Raise now for any column that only some files have."""
        for source in self.distinct.values():
            have = set(source.schema.names)
            if len(have) < len(source.schema):
                with naming(source.file.label):
                    for name in have:
                        find_path(source.schema, name)
            for name in self.names:
                if name not in have:
                    self.column(name)

    def only_list_column(self, complex: bool | None, keep: tuple[str, ...]) -> str:
        labels: dict[str, str] = {}
        for source in self.distinct.values():
            with naming(source.file.label):
                labels.setdefault(only_column(source.schema, complex, keep), source.file.label)
        # A file of only empty lists does not show the fields inside them.
        names = [
            name for name in labels if not any(other.startswith(f"{name}.") for other in labels)
        ]
        if len(names) > 1:
            one, other, *_ = names
            raise ValueError(
                f"the list column is {one!r} in {labels[one]} and {other!r} in {labels[other]}; "
                "pass column="
            )
        return names[0]

    def finds_field(self, outer: str, name: str) -> bool:
        """Whether the dotted name means that field, and not a column with a dot in its own."""
        for index, source in self.distinct.items():
            path = find_path(source.schema, f"{outer}.{name}")
            if path is not None and (
                path[:-1] != find_path(source.schema, outer) or self._has_clashes(index, path[0])
            ):
                return False
        return True

    def _has_clashes(self, index: int, name: str) -> bool:
        if (index, name) not in self._clashes:
            self._clashes[index, name] = has_clashing_names(self.sources[index].schema.field(name))
        return self._clashes[index, name]

    def is_named_alone(self, name: str) -> bool:
        """Whether it was asked for as a column of its own, and not as a field of another."""
        return name in self._named and self._named.isdisjoint(outer for outer, _ in splits(name))

    def column(self, name: str) -> "ColumnInFiles":
        if name not in self._columns:
            self._columns[name] = ColumnInFiles(self, name)
        return self._columns[name]


def holds_values(source: Source, path: Path) -> bool:
    with opened(source.file) as handle:
        reader = source.reader(path, None, for_arrow=True)
        groups = source.groups(path)
        arrays = (
            array
            for group in groups[source.group_rows > 0]
            for array in reader.arrays(handle, group)
        )
        return any(map(has_values, arrays))


def _typed_null(field: pa.Field) -> pa.Field:
    arrow_type = pa.null()
    for _ in range(list_depth(field.type)):
        arrow_type = pa.list_(arrow_type)
    return pa.field(field.name, arrow_type)


class ColumnInFiles:
    """One column, or a field inside one, as each file has it."""

    def __init__(self, catalog: Catalog, name: str) -> None:
        self.catalog, self.name = catalog, name
        self._types: dict[bool, ColumnType] = {}
        self._with_options: dict[str, StoredColumn] = {}
        stored: dict[int, InFile | None] = {}
        for index, source in catalog.distinct.items():
            with naming(source.file.label):
                path = find_path(source.schema, name)
                stored[index] = InFile(source.field(path), path) if path else None
        in_files = [
            stored[first] or self._partition_key(keys)
            for first, keys in zip(catalog.first_alike, catalog.keys)
        ]
        if not any(in_files):
            in_files = list(map(self._partition_key, catalog.outer_keys))
        if None in in_files and any(in_files):
            in_files = self._with_blank_lists(in_files)
        if None in in_files:
            self._check_missing(in_files)
        null = InFile(pa.field(name, pa.null()))
        self.in_files = self._without_say_for_blanks([in_file or null for in_file in in_files])

    def _partition_key(self, keys: dict[str, pa.Scalar]) -> InFile | None:
        value = keys.get(self.name)
        return None if value is None else InFile(pa.field(self.name, value.type), None, value)

    def _lists_around(self, source: Source) -> InFile | None:
        """The lists that the field would be in, as if they had been saved with no type."""
        with naming(source.file.label):
            paths = [find_path(source.schema, outer) for outer, _ in splits(self.name)]
            if (path := next(filter(None, reversed(paths)), None)) is None:
                return None
            field = source.field(path)
        if not list_depth(field.type):
            return None
        is_filled = self.catalog.missing_columns == "null" and bool(fields_below(field))
        is_lacking = is_filled and not self.catalog.is_named_alone(self.name)
        return InFile(_typed_null(field).with_name(self.name), path, is_lacking=is_lacking)

    def _with_blank_lists(self, known: list[InFile | None]) -> list[InFile | None]:
        """Lists with no values may be of any type, and so they lack no field."""
        catalog = self.catalog
        known = list(known)
        lacking = {
            index: catalog.first_alike[index] for index, in_file in enumerate(known) if not in_file
        }
        around = {
            first: self._lists_around(catalog.sources[first]) for first in {*lacking.values()}
        }

        def if_blank(index: int) -> InFile | None:
            lists = around[lacking[index]]
            source = catalog.sources[index]
            is_blank = (
                lists and lists.path and (lists.is_lacking or not holds_values(source, lists.path))
            )
            return lists if is_blank else None

        first, *others = lacking
        known[first] = if_blank(first)
        if known[first] or catalog.missing_columns == "null":  # else the read is refused anyway
            width = catalog.sources[0].file.store.requests_at_once
            for index, blank in zip(others, overlapped(if_blank, others, width)):
                known[index] = blank
        return known

    def _check_missing(self, in_files: list[InFile | None]) -> None:
        catalog = self.catalog
        label = catalog.sources[in_files.index(None)].file.label
        if not any(in_files):
            fields = [field for source in catalog.distinct.values() for field in source.schema]
            names = [*dotted_names(fields), *catalog.names]
            raise UnknownColumn(f"{label}: {no_such_column(self.name, names)}")
        if catalog.missing_columns != "null":
            raise ValueError(
                f"{label}: there is no column {self.name!r}, which other files have; pass "
                'missing_columns="null" to fill it with nulls'
            )

    def _without_say_for_blanks(self, in_files: list[InFile]) -> list[InFile]:
        """If the files' lists are of different types, those with no values count as typed null."""
        types = {id(in_file): in_file.field.type for in_file in in_files}.values()
        kinds = {
            (innermost_type(arrow_type), list_depth(arrow_type))
            for arrow_type in types
            if has_list(arrow_type)
        }
        if len({kind for kind in kinds if not pa.types.is_null(kind[0])}) < 2:
            return in_files
        sources = self.catalog.sources
        filled = overlapped(
            lambda pair: pair[1].path is not None and holds_values(pair[0], pair[1].path),
            zip(sources, in_files),
            sources[0].file.store.requests_at_once,
        )
        filled[0] = filled[0] or not any(filled)
        return [
            in_file if is_filled else in_file._replace(field=_typed_null(in_file.field))
            for in_file, is_filled in zip(in_files, filled)
        ]

    def _distinct(self) -> list[tuple[str, InFile]]:
        """Each way that it is stored, with the first file that has it so."""
        pairs = reversed(list(zip(self.catalog.sources, self.in_files)))
        firsts = {id(in_file): (source, in_file) for source, in_file in pairs}
        return [
            (firsts[key][0].file.label, firsts[key][1])
            for key in dict.fromkeys(map(id, self.in_files))
        ]

    @cached_property
    def field(self) -> pa.Field:
        return unify_fields([(label, in_file.field) for label, in_file in self._distinct()])

    def held_type(self, complex: bool = True) -> ColumnType:
        if complex not in self._types:
            self._types[complex] = type_of(self.field, complex)
        return self._types[complex]

    @cached_property
    def stored(self) -> StoredColumn:
        return StoredColumn.of(self.name, self.catalog.sources, self.in_files)

    def with_options(self, options: ListOptions) -> StoredColumn:
        """It is remembered, since rows may have to be read for it."""
        if (key := repr(options)) not in self._with_options:
            self._with_options[key] = self.stored.with_options(options)
        return self._with_options[key]
