"""What an operation's task does: hand its kernel flat arrays, and put the result back in a tree."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskops.columns import tree
from daskops.columns.null_marks import numbers_in, widened
from daskops.columns.origin import Origin
from daskops.columns.tree import Column, Leaf
from daskops.graph.alignment import check_size
from daskops.graph.entries import as_numpy
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Level, Ragged, no_values, united_nulls
from daskops.kernels.row_batches import Scratch, in_pieces
from daskops.kernels.runs import repeat

LIST, WHOLE = "list", "whole"
# Taking this position gives what an empty row should: the option `empty`, or else a null.
NO_ITEM = -1


class Task(NamedTuple):
    """What a task needs to know of a call."""

    function: Callable[..., Any] | None
    options: Mapping[str, Any]
    kinds: tuple[str, ...]
    """For each operand `LIST`, `WHOLE`, or what messages call an array of one entry a row."""
    leader: int
    follows: int
    same_lengths: bool
    unites_nulls: bool
    about: str
    scratch: Scratch | None
    chooses_among: slice | None
    depth: int


def first_difference(left: Column, right: Column, about: str = "the lists'") -> str | None:
    """Where two blocks' lengths differ, as far down as both go."""
    check_size(len(right), len(left), "the other list")
    levels = tree.levels_of(left)[0]
    for depth, (one, other) in enumerate(zip(levels, tree.levels_of(right)[0])):
        if one.lengths is not other.lengths and not np.array_equal(one.lengths, other.lengths):
            at = int((one.lengths != other.lengths).argmax())
            row = left.origin.name_row(tree.row_holding(levels[:depth], at))
            lengths = f"{one.lengths[at]} and {other.lengths[at]}"
            return f"{about} lengths differ, first at {row}: {lengths}"
    return None


def _united_levels(lists: Sequence[Column], task: Task) -> list[Level]:
    """The leading list's levels, with the null marks of all."""
    all_levels = [tree.levels_of(column)[0] for column in lists]
    deepest = 0
    for number, other in enumerate(lists[1:], 1):
        if not task.same_lengths or number == task.follows:
            check_size(len(other), len(lists[0]), "the other list")
        elif difference := first_difference(lists[deepest], other, task.about):
            raise ValueError(difference)
        deepest = number if len(all_levels[number]) > len(all_levels[deepest]) else deepest
    if not task.unites_nulls:
        return all_levels[task.leader]
    return [
        Level(lengths, united_nulls([ls[depth].is_null for ls in all_levels if depth < len(ls)]))
        for depth, (lengths, _) in enumerate(all_levels[task.leader])
    ]


def _name_inner_list(origin: Origin, outer: Sequence[Level], position: int) -> str:
    return f"a list in {origin.name_row(tree.row_holding(outer, position))}"


def _arguments(
    blocks: Sequence[Any], task: Task, values_of: Callable[[Column], NDArray]
) -> tuple[list[Level], Origin, list[Any]]:
    """The result's levels before the kernel changes the last, its origin, and the operands.

    Kernels see one level of lists, the last. Whatever has fewer levels is repeated to match.
    """
    lists = [operand for operand, kind in zip(blocks, task.kinds) if kind == LIST]
    levels = _united_levels(lists, task)
    origin = lists[0].origin
    name_row = partial(_name_inner_list, origin, levels[:-1]) if levels[1:] else origin.name_row
    arguments = []
    for operand, kind in zip(blocks, task.kinds):
        if kind == LIST:
            own_levels = tree.levels_of(operand)[0]
            values = values_of(operand)
            if missing := levels[len(own_levels) :]:
                values = repeat(values, tree.flat_lengths(missing))
            operand = Ragged(values, *(missing or own_levels)[-1], name_row)
        elif kind != WHOLE:
            operand = as_numpy(operand)
            check_size(len(operand), len(levels[0].lengths), kind)
            for level in levels[:-1]:
                operand = repeat(operand, level.lengths)
        arguments.append(operand)
    return levels, origin, arguments


def _run_kernel(blocks: Sequence[Any], task: Task) -> Column:
    assert task.function is not None
    levels, origin, arguments = _arguments(blocks, task, numbers_in)
    kernel = partial(task.function, **task.options)
    result = in_pieces(kernel, arguments, task.scratch) if task.scratch else kernel(*arguments)
    if not isinstance(result, Ragged):
        return tree.nested(levels[:-1], Leaf(result), origin)
    last = Level(result.lengths, levels[-1].is_null)
    return tree.nested([*levels[:-1], last], Leaf(result.values), origin)


def _is_numbers(items: Column) -> bool:
    return isinstance(items, Leaf) and isinstance(items.values, np.ndarray)


def _items_at(items: Column, positions: NDArray, empty: NDArray | None) -> Column:
    if not (is_absent := positions == NO_ITEM).any():
        return tree.take(items, positions)
    is_filled = empty is not None and _is_numbers(items)
    taken = tree.with_gaps(tree.take(items, positions[~is_absent]), is_absent, not is_filled)
    if is_filled and isinstance(taken, Leaf):
        taken.values[is_absent] = empty
    return taken


def _in_one_dtype(all_items: Sequence[Column]) -> Sequence[Column]:
    leaves = [items for items in all_items if isinstance(items, Leaf) and _is_numbers(items)]
    if len(leaves) < len(all_items):
        return all_items
    dtype = np.result_type(*(leaf.values for leaf in leaves))
    return [widened(leaf, dtype) for leaf in leaves]


def _run_on_positions(blocks: Sequence[Any], task: Task, chosen: slice) -> Column:
    """The kernel chooses among the items' positions, and the items then follow."""
    blocks = list(blocks)
    all_items = []
    first = 0
    for number in range(len(blocks))[chosen]:
        levels, items = tree.levels_of(blocks[number], task.depth)
        positions = Leaf(np.arange(first, first + len(items)))
        blocks[number] = tree.nested(levels, positions, blocks[number].origin)
        all_items.append(items)
        first += len(items)
    empty = task.options.get("empty")
    if empty is not None:
        task = task._replace(options={**task.options, "empty": np.array(NO_ITEM)})
    result = _run_kernel(blocks, task)
    levels, positions_leaf = tree.levels_of(result)
    assert isinstance(positions_leaf, Leaf)
    items = _items_at(tree.concat(_in_one_dtype(all_items)), positions_leaf.values, empty)
    return tree.nested(levels, items, result.origin)


def run(*blocks: Any, task: Task) -> Column:
    if (chosen := task.chooses_among) is not None:
        all_items = (tree.levels_of(column, task.depth)[1] for column in blocks[chosen])
        if not all(_is_numbers(items) and items.is_null is None for items in all_items):
            return _run_on_positions(blocks, task, chosen)
    return _run_kernel(blocks, task)


def _no_values_of(column: Column) -> NDArray:
    return no_values(len(tree.levels_of(column)[1]))


def run_on_lengths(*blocks: Any, task: Task) -> Column:
    levels, origin, arguments = _arguments(blocks, task, _no_values_of)
    if task.function is not None:
        levels[-1] = Level(task.function(*arguments, **task.options), levels[-1].is_null)
    return tree.of_lengths(levels, origin)


def without_last_level(column: Column) -> Column:
    return tree.of_lengths(tree.levels_of(column)[0][:-1], column.origin)
