"""Lists without their values, and checks that several lists have the same lengths."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from daskops.columns import tree
from daskops.columns.tree import Column
from daskops.columns.types import NO_VALUES, depth_of, with_item
from daskops.compute.kernel_task import first_difference
from daskops.compute.list_calls import require_same_totals
from daskops.graph import streams
from daskops.graph.streams import Stream
from daskops.plan import block_sizes
from daskops.plan.lazy_column import Blocks, LazyColumn


def first_levels(column: Column, depth: int) -> Column:
    return tree.of_lengths(tree.levels_of(column, depth)[0], column.origin)


def only_lengths(column: LazyColumn, depth: int | None = None) -> LazyColumn:
    """A list's first levels, or all, for a step that looks at no value: none is read for it."""
    depth = depth or depth_of(column.type)
    blocks = column.blocks
    lists = streams.apply("lengths-only", first_levels, blocks.structure, depth=depth)
    counts = blocks.counts.of_levels(range(depth), lists)
    bare = Blocks(lists, blocks.lengths and lists, counts, block_sizes.value_budget_of(column))
    return LazyColumn.of(with_item(column.type, depth, NO_VALUES), bare)


def _about(first: str, other: str) -> str:
    return f"the list columns {first!r} and {other!r}: their"


def _same_lengths(*columns: Column, names: Sequence[str]) -> Column:
    """The first, if the first levels of all have the same lengths."""
    first, *others = (first_levels(column, 1) for column in columns)
    for name, other in zip(names[1:], others):
        if difference := first_difference(first, other, _about(names[0], name)):
            raise ValueError(difference)
    return columns[0]


def require_lists(lists: Mapping[str, LazyColumn], action: str) -> None:
    if not lists:
        raise ValueError(f"{action} needs a list column, and the table has none")


def shared_lengths(lists: Mapping[str, LazyColumn], action: str) -> Stream:
    """The first of a table's lists, or its lengths alone. It raises wherever the others differ."""
    require_lists(lists, action)
    (first_name, first), *others = lists.items()
    for name, other in others:
        require_same_totals(first, other, _about(first_name, name))
    structures = [column.blocks.structure for column in lists.values()]
    return streams.apply("shared-lengths", _same_lengths, *structures, names=list(lists))


def _held_to(blocks: Blocks, model: Stream, names: Sequence[str]) -> Blocks:
    values = streams.apply("check-lengths", _same_lengths, blocks.values, model, names=names)
    return replace(blocks, values=values)


def held_to(column: LazyColumn, name: str, model: Stream, model_name: str) -> LazyColumn:
    """A list whose values are made only once its lengths are seen to be the model's."""
    return column.changed(partial(_held_to, model=model, names=[name, model_name]))
