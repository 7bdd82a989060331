"""Choose among the items of all a table's lists, whatever those hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from daskops.columns import tree
from daskops.columns.tree import Column, Leaf
from daskops.columns.types import ListType, NumpyType, depth_of
from daskops.compute.operation import Call, Lengths, Operand, Operation, derive, unchanged
from daskops.graph import streams
from daskops.kernels.lookups import take_entries
from daskops.kernels.ragged import Level, Ragged
from daskops.plan.frame import Frame, has_lists, is_list, list_columns
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.number_lists import as_numbers
from daskops.plan.records import bare_records, zipped

# Takes a list column and its dotted name.
Chooser: TypeAlias = Callable[[LazyColumn, str], LazyColumn]
Change: TypeAlias = Callable[[LazyColumn], LazyColumn]

FIRST = slice(1)


def _changed(
    column: LazyColumn, name: str, choose: Chooser, others: Change, by_field: bool
) -> LazyColumn:
    fields = column.fields()
    if not has_lists(column):
        return others(column)
    if is_list(column) and not (fields and by_field):
        return choose(as_numbers(column) or column, name)
    changed = {
        key: _changed(field, f"{name}.{key}" if name else key, choose, others, by_field)
        for key, field in (fields or {}).items()
    }
    bare = bare_records(column, depth_of(column.type))
    return zipped(changed, _changed(bare, name, choose, others, by_field))


def choose_in(
    frame: Frame, choose: Chooser, others: Change = streams.same, by_field: bool = False
) -> Frame:
    """`choose` in a list, or in each list of a table, and `others` on the other columns.

    With `by_field`, records are taken apart first, for a choice that depends on the items' type.
    """
    if frame.is_list:  # its kept columns are left whole, even if they are lists
        kept = {name: others(column) for name, column in frame.kept.items()}
        return frame.as_list(choose(frame.numbers, frame.name), frame.name, kept)
    names = {column: name for name, column in frame.columns.items()}
    return frame.with_contents_changed(
        lambda column: _changed(column, names.get(column, ""), choose, others, by_field)
    )


def calling(call: Call, *operands: Operand, other: str = "") -> Chooser:
    """Chooses by an operation. `other` is what a message calls its list operand."""

    def choose(column: LazyColumn, name: str) -> LazyColumn:
        if depth_of(column.type) < call.depth:
            problem = f"is not ragged at {call.depth} levels, as the other operand is"
            raise ValueError(f"{name!r} {problem}")
        return derive(replace(call, sides=(name, other)), column, *operands)

    return choose


def _numbered(lists: Column) -> Column:
    (level,), items = tree.levels_of(lists, 1)
    positions = np.arange(len(items), dtype=np.uint32 if len(items) <= 2**32 else np.int64)
    return tree.nested([Level(level.lengths)], Leaf(positions), lists.origin)


def _at_positions(rows: Ragged, model: Ragged, chosen: Ragged) -> Ragged:
    return chosen.with_values(take_entries(rows.values, chosen.values))


_AT_POSITIONS = Operation(
    name="take",
    kernel=_at_positions,
    definition=None,
    lengths=Lengths.SAME,
    result=unchanged,
    follows=2,
    chooses_among=FIRST,
)


def choosing_once(frame: Frame, choose: Change, model: LazyColumn, model_name: str) -> Chooser:
    """The same choice at the first level of each list, whose lengths must be those of the model.

    Choosing walks the rows, which is most of the time on short ones. So positions are chosen once,
    and each list takes its items at those. The results also share one array of lengths, which no
    later operation has to compare.
    """
    if len(list_columns(frame)) == 1:
        return lambda column, name: choose(column)
    numbers = streams.apply("number-values", _numbered, model.blocks.values)
    lengths = model.blocks.lengths and streams.apply("lengths-only", tree.lengths_only, numbers)
    numbered_type = ListType(NumpyType(np.dtype(np.int64)), model.list_type.length)
    numbered = LazyColumn.of(numbered_type, Blocks(numbers, lengths, value_budget=1))
    return calling(Call(_AT_POSITIONS), numbered, choose(numbered), other=model_name)
