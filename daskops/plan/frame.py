"""The state behind a `Table` or a `TensorList`: lazy columns that share a partitioning."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from daskops.columns.dotted_paths import dotted_names, no_such_column, splits, unused_name
from daskops.columns.errors import UnknownColumn
from daskops.columns.metadata import Metadata
from daskops.columns.types import ListType, as_computed, depth_of, holds_numbers
from daskops.graph.alignment import common_partitioning
from daskops.graph.partitioning import Partitioning, Repartition
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.number_lists import as_numbers, is_numbers
from daskops.plan.records import bare_records, zipped

UNNAMED = "values"


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame:
    partitioning: Partitioning
    columns: Mapping[str, LazyColumn]
    records: LazyColumn | None = None
    """If the columns are the fields of a column of records: that, or at least its bare records."""
    metadata: Metadata = field(default_factory=Metadata)
    list_name: str | None = None
    """Set for a `TensorList`, whose list is the first column. The others are its kept columns.

    A kept column may have this name too. The list's key in `columns` is then another.
    """

    @classmethod
    def of_list(cls, partitioning: Partitioning, lists: LazyColumn, name: str = UNNAMED) -> "Frame":
        return Frame(partitioning=partitioning, columns={name: lists}, list_name=name)

    @classmethod
    def of_records(cls, partitioning: Partitioning, records: LazyColumn) -> "Frame":
        return Frame(partitioning=partitioning, columns=records.fields() or {}, records=records)

    @cached_property
    def is_whole(self) -> bool:
        """Whether the columns are exactly the fields of `records`."""
        fields = self.records and self.records.fields()
        return bool(fields) and list(self.columns.items()) == list((fields or {}).items())

    def as_one_column(self) -> LazyColumn:
        """The list, or the whole table, as one column of another."""
        if self.is_list:
            return self.lists
        if self.records is not None and self.is_whole:
            return self.records
        return zipped(self.columns, self.records)

    def contents(self) -> list[LazyColumn]:
        """The columns that hold all that is in it."""
        records = [] if self.records is None else [self.records]
        return records if self.is_whole else [*self.columns.values(), *records]

    def map_contents(
        self, change: Callable[[LazyColumn], LazyColumn], partitioning: Partitioning | None = None
    ) -> "Frame":
        """With each of its `contents` changed, in that order."""
        partitioning = partitioning or self.partitioning
        columns = None if self.is_whole else {n: change(c) for n, c in self.columns.items()}
        records = self.records and change(self.records)
        if columns is None:
            columns = (records and records.fields()) or {}
        return replace(self, partitioning=partitioning, columns=columns, records=records)

    def with_columns(self, columns: Mapping[str, LazyColumn]) -> "Frame":
        """These columns in place of all that it has."""
        records, metadata = self.records, self.metadata
        if records is not None and list(columns.items()) != list(self.columns.items()):
            depth = depth_of(records.type)
            if not depth and all(map(is_list, columns.values())):  # these become a list of structs
                records = None
            elif self.is_whole:
                records = bare_records(records, depth)
        if metadata.files:
            new_names = {column: name for name, column in reversed(list(columns.items()))}
            names = {
                name: name if columns.get(name) is column else new_names[column]
                for name, column in self.columns.items()
                if column in new_names
            }
            metadata = metadata.with_names(names)
        return replace(self, columns=columns, records=records, metadata=metadata)

    def with_contents_changed(self, change: Callable[[LazyColumn], LazyColumn]) -> "Frame":
        """Like `map_contents`, for a change to what the columns hold."""
        changed = self.map_contents(change)
        kept = [name for name, column in self.columns.items() if changed.columns[name] is column]
        return replace(changed, metadata=self.metadata.with_names({name: name for name in kept}))

    def moved(self, change: Repartition | None) -> "Frame":
        if change is None:
            return self
        moved = self.map_contents(lambda column: column.moved(change), change.partitioning)
        if change.keeps_rows:
            return moved
        return replace(moved, metadata=self.metadata.with_some_rows())

    def find(self, name: str) -> LazyColumn:
        """One of the `kept` columns, or with a dotted name a field inside one."""
        columns = self.kept
        if (match := _search(columns, name)) is not None:
            return match
        inside = [
            column.arrow_field(outer)
            for outer, column in columns.items()
            if name.startswith(f"{outer}.")
        ]
        raise UnknownColumn(no_such_column(name, [*columns, *dotted_names(inside)]))

    @property
    def is_list(self) -> bool:
        return self.list_name is not None

    @property
    def kept(self) -> Mapping[str, LazyColumn]:
        """The columns beside the list. In a table those are all."""
        return dict(islice(self.columns.items(), 1, None)) if self.is_list else self.columns

    def with_kept(self, kept: Mapping[str, LazyColumn]) -> "Frame":
        if self.is_list:
            return self.as_list(self.lists, self.name, kept)
        return self.with_columns(kept)

    def as_list(self, lists: LazyColumn, name: str, kept: Mapping[str, LazyColumn]) -> "Frame":
        """A list with kept columns, all of which have this frame's rows."""
        chosen = self.with_columns({unused_name(name, kept): lists, **kept})
        return replace(chosen, records=None, list_name=name)

    # What follows is only for the frame of a `TensorList`.

    @property
    def name(self) -> str:
        assert self.list_name is not None
        return self.list_name

    @property
    def lists(self) -> LazyColumn:
        """The list as it is held, which for tensors is in Arrow."""
        if not self.is_list:
            raise TypeError("a list is needed here, and not a Table; take one, as in table['x']")
        return next(iter(self.columns.values()))

    @property
    def numbers(self) -> LazyColumn:
        """The list as kernels take it."""
        numbers = as_numbers(self.lists)
        assert numbers is not None
        return numbers

    @property
    def list_type(self) -> ListType:
        return self.numbers.list_type

    def items(self, level: int | None = None) -> Partitioning:
        """How the items of a ragged level, by default the last, are divided into blocks."""
        rows, list_type = self.partitioning, self.list_type
        if list_type.length is not None and list_type.ragged_rank == 1 and rows.sizes is not None:
            return rows.with_sizes([size * list_type.length for size in rows.sizes])
        return self.numbers.blocks.counts.partitioning(
            rows, list_type.ragged_rank - 1 if level is None else level
        )

    def with_lists(self, lists: LazyColumn) -> "Frame":
        return self.as_list(lists, self.name, self.kept)

    def as_table(self, name: str | None = None, as_stored: bool = True) -> "Frame":
        """The list beside its kept columns. Unless `as_stored`, it is typed as if computed."""
        name = self.name if name is None else name
        if name in self.kept:
            raise ValueError(
                f"the rows and a kept column are both named {name!r}; pass another column="
            )
        lists = self.lists if as_stored else self.numbers.cast(as_computed(self.list_type))
        return replace(self.as_list(lists, name, self.kept), list_name=None)


def _search(columns: Mapping[str, LazyColumn], name: str) -> LazyColumn | None:
    if name in columns:
        return columns[name]
    for outer, rest in splits(name):
        if outer in columns and (match := _search(columns[outer].fields() or {}, rest)):
            return match
    return None


def records_of_each(frames: Sequence[Frame]) -> list[LazyColumn] | None:
    """The records that each frame's columns are fields of, if all that have those agree in depth.

    They are bare, unless all the frames are whole and have the same fields.
    """
    depths = {depth_of(frame.records.type) for frame in frames if frame.records is not None}
    if len(depths) != 1:
        return None
    if all(frame.is_whole and list(frame.columns) == list(frames[0].columns) for frame in frames):
        return [frame.as_one_column() for frame in frames]
    depth = depths.pop()
    bare = []
    for frame in frames:
        if frame.records is not None:
            bare.append(bare_records(frame.records, depth))
        elif depth_of((first := next(iter(frame.columns.values()))).type) >= depth:
            bare.append(bare_records(first, depth, is_null=False))
    return bare if len(bare) == len(frames) else None


def lined_up(named: Sequence[tuple[str, Frame]]) -> list[Frame]:
    """The frames with one partitioning. Each has a name, for messages."""
    changes = common_partitioning([(name, frame.partitioning) for name, frame in named])
    return [frame.moved(change) for (_, frame), change in zip(named, changes)]


def is_list(column: LazyColumn) -> bool:
    return isinstance(column.type, ListType) or is_numbers(column)


def has_lists(column: LazyColumn) -> bool:
    """Whether it is a list, or records with one among their fields."""
    return is_list(column) or any(map(has_lists, (column.fields() or {}).values()))


def flattened(
    columns: Mapping[str, LazyColumn], prefix: str = ""
) -> Iterator[tuple[str, LazyColumn]]:
    """The columns by dotted name, with records that have lists in or around them taken apart."""
    for name, column in columns.items():
        if (fields := column.fields()) and has_lists(column):
            yield from flattened(fields, f"{prefix}{name}.")
        else:
            yield prefix + name, column


def list_columns(frame: Frame) -> dict[str, LazyColumn]:
    """A frame's lists by dotted name, with numbers as kernels take them."""
    if frame.is_list:
        return {frame.name: frame.numbers}
    leaves = flattened(frame.columns)
    return {name: as_numbers(column) or column for name, column in leaves if is_list(column)}


def numeric_lists(frame: Frame) -> dict[str, LazyColumn]:
    """The `list_columns` that hold numbers."""
    return {
        name: column for name, column in list_columns(frame).items() if holds_numbers(column.type)
    }
