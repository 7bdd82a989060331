"""An operation on lists is a row in a table: its kernel, and what it does to lengths.

Everything else follows from that here: the result's type, its stream of lengths, the sizes that
stay known, and its null marks.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from daskops.columns.types import (
    ColumnType,
    ListType,
    NumpyType,
    depth_of,
    holds_numbers,
    item_at,
    lists_of,
)
from daskops.compute import kernel_task
from daskops.compute.kernel_task import LIST, WHOLE, Task
from daskops.graph import streams
from daskops.graph.kept_streams import kept
from daskops.graph.streams import Stream
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Ragged, no_values
from daskops.kernels.row_batches import Scratch
from daskops.plan import block_sizes
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe


class Lengths(Enum):
    """What an operation does to the rows' lengths."""

    SAME = auto()
    FROM_LENGTHS = auto()
    """They follow from the operands' lengths, by the operation's `new_lengths`."""
    FROM_VALUES = auto()
    REMOVED = auto()
    """Each row gives one entry."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str
    kernel: Callable[..., Ragged | NDArray]
    """Takes a `Ragged` for each list operand, an array for each other, and the options."""
    definition: Callable[..., Any] | None
    """What it does to one row of each operand, in plain Python. The tests hold the kernel to it."""
    lengths: Lengths
    new_lengths: Callable[..., NDArray] | None = None
    """Takes what the kernel does, but the values may have no width."""
    result: Callable[..., NumpyType] | None = None
    """Takes each operand's entry type, and the options. By default the definition is tried."""
    fixed_length: Callable[..., int | None] | None = None
    """Takes the options, and gives the length that they promise for every row, if any."""
    follows: int = 0
    """The list operand whose lengths are meant by `Lengths.SAME`."""
    needs_same_lengths: bool = True
    """Whether its lists must have rows of equal lengths, apart from one that it `follows`."""
    unites_nulls: bool = True
    """Whether a row is null if it is in any list, and not only in the one that it `follows`."""
    expands: bool = False
    """Whether its new lengths can add up to far more than the old ones."""
    takes_nested: bool = False
    """Whether it takes lists that are ragged at several levels, acting on the last."""
    scratch: Scratch | None = None
    """The kernel's temporaries, if they can outweigh a block of small values or short rows."""
    is_users: bool = False
    """Whether it runs a user's function, which is not to run twice for the sake of sizes."""
    chooses_among: slice | None = None
    """The lists whose items it only copies. Those may be anything, and stay null if null."""


class Shared(NamedTuple):
    """An operand that is not a list: NumPy arrays that are cut as the rows are, or one for all."""

    stream: Stream
    entry: NumpyType
    """What a row gets of it."""
    what: str = WHOLE
    """What messages call it, if it has an entry a row."""


@dataclass(frozen=True)
class Call:
    """An operation and its options."""

    operation: Operation
    options: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""
    """What its tasks are named, if not after the operation."""
    depth: int = 1
    """The level of lists whose items it chooses among, if it is an operation that chooses."""
    sides: tuple[str, str] | None = None
    """In a table: its column's dotted name, and what messages call its other list."""

    @property
    def about(self) -> str:
        """Whose lengths a message says differ."""
        if self.sides is None:
            return "the lists'"
        name, other = self.sides
        return f"{f'the column {name!r}' if name else 'the table'} and {other}: their"


Operand: TypeAlias = LazyColumn | Shared


def unchanged(entry: NumpyType, *_: NumpyType, **__: object) -> NumpyType:
    return entry


def needs_one_level(what: str) -> TypeError:
    return TypeError(
        f"{what} takes lists that are ragged at one level; apply it to rows.values, which has a "
        "level fewer, and put the result back with rows.with_values(). If the inner lists are "
        'equally long, read them with column_options={name: {"ragged_rank": 1}}. If they are '
        "channels, np.swapaxes(rows, 1, 2) puts them last"
    )


def _lists(operands: Sequence[Operand]) -> list[LazyColumn]:
    return [operand for operand in operands if isinstance(operand, LazyColumn)]


def _ranks(call: Call, lists: Sequence[LazyColumn]) -> list[int]:
    """How many levels of each list the operation sees."""
    ranks = [depth_of(column.type) for column in lists]
    if (chosen := call.operation.chooses_among) is not None:
        ranks[chosen] = [call.depth] * len(ranks[chosen])
    return ranks


def leader_of(call: Call, lists: Sequence[LazyColumn]) -> int:
    """The list whose levels the result has."""
    ranks = _ranks(call, lists)
    return call.operation.follows or ranks.index(max(ranks))


def result_item(call: Call, operands: Sequence[Operand]) -> ColumnType:
    """The type of what is in the result's lists, or of its entries if it has none."""
    operation = call.operation
    first = operands[0].type if isinstance(operands[0], LazyColumn) else None
    item = item_at(first, call.depth) if operation.chooses_among and first else None
    if item is not None and not isinstance(item, NumpyType):
        return item
    entries = [
        operand.list_type.leaf if isinstance(operand, LazyColumn) else operand.entry
        for operand in operands
    ]
    if operation.result is not None:
        item_type = operation.result(*entries, **call.options)
        return (
            item
            if item is not None and item == item_type
            else NumpyType(item_type.dtype, item_type.inner)
        )
    assert operation.definition is not None
    samples = [
        np.zeros((1, *entry.inner) if isinstance(operand, LazyColumn) else entry.inner, entry.dtype)
        for operand, entry in zip(operands, entries)
    ]
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        sample = np.asarray(operation.definition(*samples, **call.options))
    shape = sample.shape if operation.lengths is Lengths.REMOVED else sample.shape[1:]
    return NumpyType(sample.dtype, shape)


def _task(call: Call, operands: Sequence[Operand], function: Callable[..., Any] | None) -> Task:
    operation = call.operation
    return Task(
        function=function,
        options=call.options if function else {},
        kinds=tuple(
            LIST if isinstance(operand, LazyColumn) else operand.what for operand in operands
        ),
        leader=leader_of(call, _lists(operands)),
        follows=operation.follows,
        same_lengths=operation.needs_same_lengths,
        unites_nulls=operation.unites_nulls,
        about=call.about,
        scratch=operation.scratch,
        chooses_among=operation.chooses_among,
        depth=call.depth,
    )


def result_structure(call: Call, operands: Sequence[Operand]) -> Stream:
    """The result's lengths and null marks, from the operands' cheapest streams."""
    if call.operation.lengths is Lengths.FROM_LENGTHS:
        task = _task(call, operands, call.operation.new_lengths)
        structures = [
            o.blocks.structure if isinstance(o, LazyColumn) else o.stream for o in operands
        ]
        return streams.apply(
            f"{call.operation.name}-lengths", kernel_task.run_on_lengths, *structures, task=task
        )
    lists = _lists(operands)
    structures = [column.blocks.structure for column in lists]
    if len({stream.name for stream in structures}) == 1:
        return structures[0]
    return streams.apply(
        "unite-lengths", kernel_task.run_on_lengths, *structures, task=_task(call, lists, None)
    )


def _fixed_length(call: Call, operands: Sequence[Operand]) -> int | None:
    operation = call.operation
    fixed = [column.list_type.length for column in _lists(operands)]
    if operation.fixed_length is not None:
        return operation.fixed_length(**call.options)
    if operation.lengths is Lengths.SAME:
        is_alone = operation.follows or not operation.needs_same_lengths
        known = [fixed[operation.follows]] if is_alone else fixed
        return next((length for length in known if length is not None), None)
    if operation.new_lengths is None or None in fixed or len(fixed) < len(operands):
        return None
    one_row = [Ragged(no_values(length or 0), np.array([length])) for length in fixed]
    return int(operation.new_lengths(*one_row, **call.options)[0])


@dataclass(frozen=True, eq=False)
class _Derived(Recipe):
    inputs: Sequence[LazyColumn] = field()
    call: Call
    operands: Sequence[Operand]
    result: ColumnType
    fits: bool

    def type(self, *types: ColumnType) -> ColumnType:
        return self.result

    def blocks(self, *blocks: Blocks) -> Blocks:
        call, operands, operation = self.call, self.operands, self.call.operation
        sources = [o.blocks.values if isinstance(o, LazyColumn) else o.stream for o in operands]
        task = _task(call, operands, operation.kernel)
        mapped = streams.apply(call.label or operation.name, kernel_task.run, *sources, task=task)
        values = kept(streams.annotated(mapped)) if operation.is_users else mapped
        if not isinstance(self.result, ListType):
            return Blocks(values)
        value_budget = max(map(block_sizes.value_budget_of, self.inputs))
        if self.fits and holds_numbers(self.result):
            value_budget = block_sizes.budget_that_fits(value_budget, self.result.leaf.value_bytes)
        sees_all_levels = _ranks(call, self.inputs) == [depth_of(c.type) for c in self.inputs]
        if not sees_all_levels or operation.lengths is Lengths.FROM_VALUES:
            return Blocks(values, value_budget=value_budget)
        lengths = result_structure(call, operands) if all(b.lengths for b in blocks) else None
        if operation.lengths is Lengths.FROM_LENGTHS:
            return Blocks(values, lengths, value_budget=value_budget)
        counts = blocks[task.leader].counts
        if operation.lengths is Lengths.REMOVED:
            lengths = lengths and streams.apply(
                "outer-lengths", kernel_task.without_last_level, lengths
            )
            counts = counts.of_levels(range(self.result.ragged_rank), lengths or values)
        return Blocks(values, lengths, counts, value_budget)

    def field_inputs(self) -> Sequence[LazyColumn]:
        return self.inputs[:1]

    def field(self, column: LazyColumn, name: str, *fields: LazyColumn) -> LazyColumn:
        """Only an operation that chooses gives records."""
        call = self.call
        if call.sides is not None:
            outer, other = call.sides
            call = replace(call, sides=(f"{outer}.{name}" if outer else name, other))
        return derive(call, *fields, *self.operands[1:])


def derive(call: Call, *operands: Operand, fits: bool = False) -> LazyColumn:
    """The column that an operation makes of operands that are cut alike.

    `fits` says that the blocks have been found to suit the result.
    """
    lists = _lists(operands)
    ranks = _ranks(call, lists)
    if max(ranks) > 1 and not call.operation.takes_nested:
        raise needs_one_level(call.label or call.operation.name)
    result = result_item(call, operands)
    rank = ranks[leader_of(call, lists)] - (call.operation.lengths is Lengths.REMOVED)
    if rank:
        is_flat = max(ranks) == 1 and isinstance(result, NumpyType)
        result = lists_of(result, rank, _fixed_length(call, operands) if is_flat else None)
    column = LazyColumn(_Derived(lists, call, operands, result, fits))
    # Made now, under the caller's annotations. Its recipe would hold on to earlier copies.
    return LazyColumn.of(result, column.blocks) if call.operation.is_users else column
