"""Apply an operation to whole lists: line them up, and cut finer blocks if the result is big."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn, TypeAlias

from daskops.columns.types import ListType, NumpyType
from daskops.columns.weights import row_bytes
from daskops.compute.kernel_task import first_difference
from daskops.compute.operation import (
    Call,
    Lengths,
    Operand,
    Shared,
    derive,
    result_item,
    result_structure,
)
from daskops.graph import streams
from daskops.graph.alignment import line_up
from daskops.graph.computation import collect
from daskops.graph.entries import Dense, Entries, inner_shape
from daskops.graph.partitioning import Partitioning, Repartition
from daskops.plan import block_sizes
from daskops.plan.frame import Frame, lined_up
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.row_export import as_array


class PerRow(NamedTuple):
    """A user's array with one entry a row."""

    array: Dense
    what: str

    def cut_as(self, partitioning: Partitioning) -> Shared:
        stream = line_up(self.array, partitioning, self.what)
        entry = NumpyType(self.array.dtype, inner_shape(self.array, self.what))
        return Shared(stream, entry, self.what)


Argument: TypeAlias = Frame | PerRow | Shared


def _totals_differ(first: LazyColumn, other: LazyColumn) -> bool:
    one, two = first.blocks.counts.known, other.blocks.counts.known
    return one is not None and two is not None and sum(one[0]) != sum(two[0])


def _raise_first_difference(first: LazyColumn, other: LazyColumn, about: str) -> NoReturn:
    """Tasks run in no set order, so they would not all name the same row."""
    structures = first.blocks.structure, other.blocks.structure
    differences = streams.apply("compare-lengths", first_difference, *structures, about=about)
    raise ValueError(next(filter(None, collect(differences))))


def require_same_totals(first: LazyColumn, other: LazyColumn, about: str) -> None:
    """Raise now if two lists that are cut alike are bound to differ."""
    if _totals_differ(first, other):
        _raise_first_difference(first, other, about)


def _lined_up(call: Call, frames: Sequence[Frame]) -> list[Frame]:
    lists = lined_up([("the other" if i else "one list", frame) for i, frame in enumerate(frames)])
    if call.operation.needs_same_lengths:
        for number, (before, after) in enumerate(zip(frames[1:], lists[1:]), 1):
            is_free = number == call.operation.follows
            if not is_free and _totals_differ(frames[0].numbers, before.numbers):
                _raise_first_difference(lists[0].numbers, after.numbers, call.about)
    return lists


def _cut_to_fit(call: Call, frame: Frame, operands: Sequence[Operand]) -> Repartition | None:
    """The way to blocks that are fine enough for the result, if these are not."""
    operation = call.operation
    item = result_item(call, operands)
    if not isinstance(item, NumpyType):
        return None
    size = item.value_bytes
    if operation.lengths is Lengths.REMOVED and frame.list_type.ragged_rank == 1:
        return block_sizes.finer_for_entries(frame, size)
    if operation.fixed_length and (length := operation.fixed_length(**call.options)):
        return block_sizes.finer_for_entries(frame, length * size)
    lists = [operand for operand in operands if isinstance(operand, LazyColumn)]
    counts = lists[operation.follows].blocks.counts.known
    value_budget = max(map(block_sizes.value_budget_of, lists))
    if not operation.expands and block_sizes.are_small_enough(
        frame.partitioning, counts[-1] if counts else None, value_budget, size
    ):
        return None
    structure = result_structure(call, operands)
    weights = streams.apply("weigh", row_bytes, structure, value_bytes=size)
    return block_sizes.finer_for_weights(frame.partitioning, weights)


def apply(call: Call, *arguments: Argument) -> Frame | Entries:
    """An operation on lists. Their kept columns are united, and the left one wins a clash."""

    def operands_of(lists: list[Frame]) -> list[Operand]:
        columns = (frame.numbers for frame in lists)
        return [
            next(columns)
            if isinstance(operand, Frame)
            else operand.cut_as(lists[0].partitioning)
            if isinstance(operand, PerRow)
            else operand
            for operand in arguments
        ]

    lists = _lined_up(call, [operand for operand in arguments if isinstance(operand, Frame)])
    operands = operands_of(lists)
    if change := _cut_to_fit(call, lists[0], operands):
        lists = [frame.moved(change) for frame in lists]
        operands = operands_of(lists)
    result = derive(call, *operands, fits=True)
    first = lists[0]
    if not isinstance(result.type, ListType):
        return as_array(result, first.partitioning, first.name)
    kept = dict(first.kept)
    for other in lists[1:]:
        kept |= {name: column for name, column in other.kept.items() if name not in kept}
    return first.as_list(result, first.name, kept)


def apply_to_list(call: Call, *arguments: Argument) -> Frame:
    result = apply(call, *arguments)
    assert isinstance(result, Frame)
    return result
