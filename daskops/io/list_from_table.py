"""Choose one column of a table as a list, with other columns kept beside it."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from daskops.columns.arrow.nested_types import array_at, conform, field_at, is_text
from daskops.columns.dotted_paths import dotted_names, find_path, no_such_column
from daskops.columns.errors import UnknownColumn, UnusableType, naming
from daskops.formats.stored.list_candidates import only_column
from daskops.formats.stored.list_options import ListOptions
from daskops.graph import streams
from daskops.graph.block_getter import one_by_one
from daskops.plan import block_sizes, dask_dataframes, memory_columns
from daskops.plan.frame import UNNAMED, Frame
from daskops.plan.number_lists import with_options
from daskops.plan.pandas_tables import as_table, is_within


class ListChoice(NamedTuple):
    """The arguments that all list readers share."""

    column: str | None
    keep: tuple[str, ...]
    options: ListOptions

    def names(self, column: str) -> list[str]:
        return list(dict.fromkeys([column, *self.keep]))

    def name_in(self, schema: pa.Schema) -> str:
        if self.column is not None:
            return self.column
        return only_column(schema, self.options.complex, self.keep)


def chosen(table: Frame, name: str, choice: ListChoice) -> Frame:
    """A column that is both the list and a kept one is kept as it was stored."""
    lists = with_options(table.columns[name], choice.options)
    rows = table.as_list(lists, name, {kept: table.columns[kept] for kept in choice.keep})
    # What cannot be read is refused now.
    _ = [column.type for column in rows.columns.values()], rows.numbers.blocks
    return rows if choice.options.changes_values else replace(rows, metadata=table.metadata)


def _column_of(table: pa.Table, name: str) -> tuple[pa.Field, pa.ChunkedArray]:
    """A column, or with a dotted name a field inside one."""
    path = find_path(table.schema, name)
    if path is None:
        raise UnknownColumn(no_such_column(name, dotted_names(table.schema)))
    field = field_at(table.field(path[0]), path[1:]).with_name(name)
    arrays = [conform(array_at(array, path[1:]), field.type) for array in table[path[0]].chunks]
    return field, pa.chunked_array(arrays, field.type)


def of_arrow(data: Any, choice: ListChoice, blocksize: int) -> Frame:
    with naming(memory_columns.LABEL):
        whole = as_table(data, choice.column, choice.keep)
        name = choice.name_in(whole.schema)
        fields, arrays = zip(*(_column_of(whole, wanted) for wanted in choice.names(name)))
    table = pa.Table.from_arrays(list(arrays), schema=pa.schema(fields))
    frame = memory_columns.frame_of_arrow(table, blocksize, {name: choice.options})
    return chosen(frame, name, choice)


def _name_in_partition(partition: Any, choice: ListChoice) -> str:
    with naming("partition 0"):
        return choice.name_in(as_table(partition, None, choice.keep).schema)


def _only(frame: Any, names: list[str]) -> Any:
    """The columns that some dotted names need, and the index if they may name that."""
    needed = [label for label in frame.columns if any(is_within(name, label) for name in names)]
    is_covered = [any(is_within(name, label) for label in needed) for name in names]
    if not is_covered[0]:
        raise UnknownColumn(no_such_column(names[0], map(str, frame.columns)))
    return frame[needed].reset_index(drop=True) if all(is_covered) else frame[needed]


def of_dataframe(frame: Any, choice: ListChoice, blocksize: int, known_sizes: bool) -> Frame:
    if frame.ndim == 1:
        frame = frame.to_frame(UNNAMED if frame.name is None else frame.name)
    if (name := choice.column) is None:
        partitions = dask_dataframes.partitions_of(frame)
        name = next(
            one_by_one(streams.apply("name", _name_in_partition, partitions, choice=choice))
        )
    needed = _only(frame, choice.names(name))
    kept = [str(n) for n in needed.columns if any(is_within(kept, n) for kept in choice.keep)]
    table = dask_dataframes.from_dask_dataframe(
        needed, blocksize, trusts_meta=False, surveyed=kept if known_sizes else ()
    )
    column = table.find(name)
    if is_text(column.arrow_field().type):
        raise UnusableType(
            f"the column {name!r} is text, not lists; Dask turns object columns into text unless "
            "the DataFrame is made under dask.config.set({'dataframe.convert-string': False})"
        )
    lists = dask_dataframes.lists_in(table, name, choice.options)
    for kept_name in choice.keep:
        if not any(is_within(kept_name, label) for label in table.columns):
            problem = no_such_column(kept_name, map(str, frame.columns))
            raise UnknownColumn(f"{problem}, according to Dask's meta")
    rows = table.as_list(lists, name, {kept: table.find(kept) for kept in choice.keep})
    if not known_sizes:
        return rows
    return block_sizes.rechunk(block_sizes.compute_chunk_sizes(rows), blocksize)
