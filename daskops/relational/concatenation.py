"""Append lists or tables to one another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from daskops.columns.metadata import Metadata
from daskops.columns.type_inference import common_type
from daskops.columns.types import ColumnType, ListType, as_computed, is_held_alike
from daskops.graph.gather import chained
from daskops.graph.partitioning import Partitioning
from daskops.kernels.block_cuts import Counts
from daskops.plan.block_sizes import without_empty_blocks
from daskops.plan.frame import Frame, records_of_each
from daskops.plan.lazy_column import Blocks, Changed, LazyColumn
from daskops.plan.values_per_block import ValueCounts


def _end_to_end(counts: Sequence[Sequence[int]]) -> Counts:
    return tuple(counts[0]) + tuple(chain.from_iterable(counts[1:]))


def _chained_blocks(*parts: Blocks, sizes: Counts | None) -> Blocks:
    values = chained([part.values for part in parts], sizes)
    lengths = [part.lengths for part in parts if part.lengths]
    value_budget = min(part.value_budget for part in parts)
    blocks = Blocks(
        values,
        chained(lengths, sizes) if len(lengths) == len(parts) else None,
        value_budget=value_budget,
    )
    known = [part.counts.known for part in parts if part.counts.known]
    counts = tuple(map(_end_to_end, zip(*known))) if len(known) == len(parts) else None
    return replace(blocks, counts=ValueCounts(counts, blocks.structure))


def _type_of_all(*types: ColumnType, name: str) -> ColumnType:
    return common_type(types, name)


def _chained_column(parts: Sequence[LazyColumn], name: str, sizes: Counts | None) -> LazyColumn:
    wanted = common_type([part.type for part in parts], name)
    alike = [
        part if is_held_alike(part.type, wanted) else part.cast(wanted, name) for part in parts
    ]
    step = partial(_chained_blocks, sizes=sizes)
    return LazyColumn(Changed(alike, step, partial(_type_of_all, name=name)))


def _chained_partitioning(parts: Sequence[Partitioning]) -> Partitioning:
    known = [part.sizes for part in parts if part.sizes is not None]
    if len(known) == len(parts):
        return parts[0].with_sizes(_end_to_end(known))
    bounds = [part.row_bound for part in parts]
    most_rows = None if None in bounds else max(bound or 0 for bound in bounds)
    counter = chained([part.counter for part in parts], None)
    whole = Partitioning.unknown(counter, parts[0].blocksize, most_rows)
    measured = [part.measured for part in parts if part.measured is not None]
    if len(measured) == len(parts):
        whole.note_sizes(_end_to_end(measured))
    return whole


def _require_alike(lists: Sequence[ListType]) -> None:
    """Lists are not promoted, as TensorFlow's are not."""
    first = next((list_type for list_type in lists if list_type.leaf.has_shape), lists[0])
    for number, list_type in enumerate(lists):
        is_text = list_type.dtype.kind == first.dtype.kind and list_type.dtype.kind in "SU"
        if list_type.dtype != first.dtype and not is_text:
            raise TypeError(
                f"list {number} is {list_type.dtype} and another is {first.dtype}; "
                "cast one with astype()"
            )
        if list_type.leaf.has_shape and list_type.element_shape[1:] != first.element_shape[1:]:
            raise ValueError(
                f"list {number} has rows of shape {list_type.element_shape} and another "
                f"{first.element_shape}"
            )


def _without_empty_parts(parts: Sequence[Frame]) -> Sequence[Frame]:
    """Leave out what adds neither rows nor a type. Dropping its block later would cost a layer."""
    empty = [frame for frame in parts if frame.partitioning.sizes == (0,)]
    filled = [frame for frame in parts if frame.partitioning.sizes != (0,)] or [parts[0]]

    def is_alike(frame: Frame) -> bool:
        columns = filled[0].columns.items()
        return all(is_held_alike(frame.columns[name].type, column.type) for name, column in columns)

    return filled if all(map(is_alike, empty)) else parts


def _chained_lists(frames: Sequence[Frame], sizes: Counts | None) -> LazyColumn:
    _require_alike([frame.list_type for frame in frames])
    has_one_type = all(frame.lists.type == frames[0].lists.type for frame in frames)
    parts = [frame.lists if has_one_type else frame.numbers for frame in frames]
    lists = _chained_column(parts, frames[0].name, sizes)
    # A list of no rows has no say in whether the length is fixed.
    lengths = {frame.list_type.length for frame in frames if frame.partitioning.sizes != (0,)}
    if has_one_type or len(lengths) != 1:
        return lists
    return lists.cast(replace(as_computed(lists.list_type), length=lengths.pop()))


def concatenate(parts: Sequence[Frame]) -> Frame:
    """Lists or tables, one after another. Lists take the name of the first."""
    first = parts[0]
    kind = "list" if first.is_list else "table"
    for number, frame in enumerate(parts):
        if frame.kept.keys() != first.kept.keys():
            odd = min(frame.kept.keys() ^ first.kept.keys())
            raise ValueError(
                f"only one of {kind} 0 and {kind} {number} has the column {odd!r}; all need the "
                "same columns"
            )
    if first.is_list:
        parts = [frame.as_list(frame.lists, first.name, frame.kept) for frame in parts]
    parts = _without_empty_parts(parts)
    partitioning = _chained_partitioning([frame.partitioning for frame in parts])
    sizes = partitioning.sizes
    kept = first.kept
    columns = {
        name: _chained_column([frame.columns[name] for frame in parts], name, sizes)
        if name in kept
        else _chained_lists(parts, sizes)
        for name in first.columns
    }
    records = records_of_each(parts)
    chained_records = _chained_column(records, "", sizes) if records else None
    if chained_records is not None:
        columns = chained_records.fields() or columns
    result = replace(
        first,
        partitioning=partitioning,
        columns=columns,
        records=chained_records,
        metadata=Metadata.concat([frame.metadata for frame in parts]),
    )
    return without_empty_blocks(result)
