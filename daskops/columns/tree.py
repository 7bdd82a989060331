"""A column's share of a block, as a tree, and the few functions that serve every shape of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from daskops.columns.arrow import array_rows as arrow_rows
from daskops.columns.arrow.nested_types import nulls_of, with_nulls_at
from daskops.columns.origin import UNKNOWN_ORIGIN, Origin
from daskops.kernels.lookups import take_entries
from daskops.kernels.memory import copied, joined
from daskops.kernels.ndarrays import NDArray, owned, row_of
from daskops.kernels.ragged import Level, no_values, united_nulls
from daskops.kernels.runs import gather_runs, offsets_of, run_positions


@dataclass(frozen=True, eq=False, slots=True)
class Leaf:
    values: NDArray | pa.Array
    """A NumPy array, which may have inner axes, or an Arrow array that nothing looks inside."""
    is_null: NDArray | None = None
    """None if no entry of a NumPy array is null. An Arrow array marks its own.

    An entry that has parts, along an inner axis or as a complex number, has a line of marks: its
    own, and then each part's line. The parts of a null entry are null too.
    """
    origin: Origin = UNKNOWN_ORIGIN

    def __len__(self) -> int:
        return len(self.values)

    def __sizeof__(self) -> int:
        """What Dask counts against a worker's memory."""
        return _nbytes(self.values, self.is_null)


@dataclass(frozen=True, eq=False, slots=True)
class List:
    lengths: NDArray
    """How many of the child's entries each list has, as int64. A null list may have some."""
    child: "Column"
    is_null: NDArray | None = None
    origin: Origin = UNKNOWN_ORIGIN

    def __len__(self) -> int:
        return len(self.lengths)

    def __sizeof__(self) -> int:
        return _nbytes(self.lengths, self.is_null) + self.child.__sizeof__()


@dataclass(frozen=True, eq=False, slots=True)
class Struct:
    fields: Mapping[str, "Column"]
    count: int
    is_null: NDArray | None = None
    """The fields may hold anything where a record is null."""
    origin: Origin = UNKNOWN_ORIGIN

    def __len__(self) -> int:
        return self.count

    def __sizeof__(self) -> int:
        return _nbytes(self.is_null) + sum(field.__sizeof__() for field in self.fields.values())


Column: TypeAlias = Leaf | List | Struct
# Anything that has rows: a `Column`, an array of Arrow's or of any library that Dask takes, or a
# tuple of those that moves together.
Chunk: TypeAlias = Any


class Runs(NamedTuple):
    """Stretches of entries, each by its start and its length."""

    starts: NDArray
    counts: NDArray


# A slice has a step of 1, and an array holds positions.
Selector: TypeAlias = slice | NDArray | Runs


def _nbytes(*arrays: NDArray | pa.Array | None) -> int:
    return sum(int(array.nbytes) for array in arrays if array is not None)


def count_rows(chunk: Chunk) -> int:
    return count_rows(chunk[0]) if isinstance(chunk, tuple) else len(chunk)


def _take_values(values: NDArray | pa.Array, selector: Selector) -> Any:
    """Some entries of a flat array, in memory of their own."""
    if isinstance(values, pa.Array):
        rows = run_positions(*selector) if isinstance(selector, Runs) else selector
        return arrow_rows.take(values, rows)
    if isinstance(selector, slice):
        return copied(values[selector])
    if isinstance(selector, Runs):
        return gather_runs(values, *selector)
    return take_entries(values, selector)


def _items_under(lengths: NDArray, selector: Selector, taken: NDArray) -> Selector:
    """The items of some lists, whose lengths are `taken`."""
    if isinstance(selector, slice):
        start = int(lengths[: selector.indices(len(lengths))[0]].sum())
        return slice(start, start + int(taken.sum()))
    offsets = offsets_of(lengths)
    if not isinstance(selector, Runs):
        return Runs(offsets[selector], taken)
    starts = offsets[selector.starts]
    return Runs(starts, offsets[selector.starts + selector.counts] - starts)


def take(column: Chunk, selector: Selector | range | None) -> Chunk:
    """The selected rows, in memory of their own. None takes them all as they are."""
    if selector is None:
        return column
    if isinstance(selector, range):
        selector = np.arange(selector.start, selector.stop, selector.step)
    if isinstance(column, tuple):
        return type(column)(take(member, selector) for member in column)
    if not isinstance(column, Column):
        is_arrow = isinstance(column, pa.Array)
        return _take_values(column, selector) if is_arrow else owned(column[selector])
    is_null = None if column.is_null is None else _take_values(column.is_null, selector)
    is_null = is_null if is_null is not None and is_null.any() else None
    if isinstance(column, Leaf):
        return Leaf(_take_values(column.values, selector), is_null)
    if isinstance(column, List):
        lengths = _take_values(column.lengths, selector)
        items = take(column.child, _items_under(column.lengths, selector, lengths))
        return List(lengths, items, is_null)
    fields = {name: take(field, selector) for name, field in column.fields.items()}
    return Struct(fields, len(_take_values(no_values(len(column)), selector)), is_null)


def leading(column: Column, count: int) -> Column:
    """The first entries, as views."""
    is_null = None if column.is_null is None else column.is_null[:count]
    if isinstance(column, Leaf):
        return Leaf(column.values[:count], is_null)
    if isinstance(column, List):
        lengths = column.lengths[:count]
        return List(lengths, leading(column.child, int(lengths.sum())), is_null)
    fields = {name: leading(field, count) for name, field in column.fields.items()}
    return Struct(fields, min(count, len(column)), is_null)


def concat(parts: Sequence[Chunk]) -> Chunk:
    """Rows of one type, one after another."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, tuple):
        return type(first)(map(concat, zip(*parts)))
    if isinstance(first, pa.Array):
        return arrow_rows.concat(parts)
    if not isinstance(first, Column):
        return joined(parts) if type(first) is np.ndarray else np.concatenate(parts)
    is_null = None
    if marked := [part.is_null for part in parts if part.is_null is not None]:
        line = marked[0].shape[1:]
        is_null = joined(
            [np.zeros((len(p), *line), bool) if p.is_null is None else p.is_null for p in parts]
        )
    origin = Origin(first.origin.first_row)
    if isinstance(first, Leaf):
        return Leaf(concat([part.values for part in parts]), is_null, origin)
    if isinstance(first, List):
        lengths = joined([part.lengths for part in parts])
        return List(lengths, concat([part.child for part in parts]), is_null, origin)
    fields = {name: concat([part.fields[name] for part in parts]) for name in first.fields}
    return Struct(fields, sum(map(len, parts)), is_null, origin)


def renumbered(chunk: Chunk, first_row: int | None) -> Chunk:
    """The chunk, knowing its first row's number if it is of a kind that names rows in errors."""
    if isinstance(chunk, tuple):
        return type(chunk)(renumbered(member, first_row) for member in chunk)
    if not isinstance(chunk, Column) or chunk.origin.first_row == first_row:
        return chunk
    return replace(chunk, origin=Origin(first_row, chunk.origin.sources))


def lengths_only(column: Column) -> Column:
    """The same lists over values of no width: enough for lengths and null marks."""
    if isinstance(column, List):
        return List(column.lengths, lengths_only(column.child), column.is_null, column.origin)
    return Leaf(no_values(len(column)))


def levels_of(column: Column, depth: int | None = None) -> tuple[list[Level], Column]:
    """Its levels of lists, or the first `depth` of them, and what is under those."""
    levels: list[Level] = []
    while isinstance(column, List) and len(levels) != depth:
        levels.append(Level(column.lengths, column.is_null))
        column = column.child
    return levels, column


def nested(levels: Sequence[Level], items: Column, origin: Origin = UNKNOWN_ORIGIN) -> Column:
    """The inverse of `levels_of`."""
    for depth in reversed(range(len(levels))):
        lengths, is_null = levels[depth]
        items = List(lengths, items, is_null, UNKNOWN_ORIGIN if depth else origin)
    return items if levels else replace(items, origin=origin)


def of_lengths(levels: Sequence[Level], origin: Origin = UNKNOWN_ORIGIN) -> Column:
    """Lists that have only their lengths."""
    return nested(levels, Leaf(no_values(int(levels[-1].lengths.sum()))), origin)


def value_counts(column: Column) -> tuple[int, ...]:
    """What the lengths add up to at each level."""
    levels, items = levels_of(column)
    return (*(len(level.lengths) for level in levels[1:]), len(items))


def flat_lengths(levels: Sequence[Level]) -> NDArray:
    """How many items each list of the first level has under the last."""
    if len(levels) == 1:
        return levels[0].lengths
    edges = offsets_of(levels[0].lengths)
    for level in levels[1:]:
        edges = offsets_of(level.lengths)[edges]
    return np.diff(edges)


def row_holding(levels: Sequence[Level], position: int) -> int:
    """The row that holds the item at a position under these levels."""
    for level in reversed(levels):
        position = row_of(position, level.lengths)
    return position


def null_mask(column: Column) -> NDArray:
    """Whether each entry, as a whole, is null."""
    is_arrow = isinstance(column, Leaf) and isinstance(column.values, pa.Array)
    is_null = nulls_of(column.values) if isinstance(column, Leaf) and is_arrow else column.is_null
    if is_null is None:
        return np.zeros(len(column), bool)
    return is_null if is_null.ndim == 1 else is_null[:, 0]


def marks_shape(values: NDArray) -> tuple[int, ...]:
    """The shape of a `Leaf`'s null marks."""
    width = 3 if values.dtype.kind == "c" else 1
    for size in reversed(values.shape[1:]):
        width = 1 + size * width
    return (len(values), width) if values.ndim > 1 or width > 1 else (len(values),)


def _spread(entries: NDArray, is_gap: NDArray, filler: object) -> NDArray:
    out = np.zeros((len(is_gap), *entries.shape[1:]), entries.dtype)
    out[~is_gap] = entries
    if filler:
        out[is_gap] = filler
    return out


def with_gaps(column: Column, is_gap: NDArray, are_null: bool = True) -> Column:
    """The entries, in order, with zeros, empty lists or nulls at the places that are marked."""
    if isinstance(column, Leaf) and isinstance(column.values, pa.Array):
        return Leaf(with_nulls_at(column.values, is_gap))
    is_null = column.is_null
    if is_null is None and are_null:
        shape = marks_shape(column.values) if isinstance(column, Leaf) else len(column)
        is_null = np.zeros(shape, bool)
    is_null = None if is_null is None else _spread(is_null, is_gap, are_null)
    if isinstance(column, Leaf):
        return Leaf(_spread(column.values, is_gap, 0), is_null)
    if isinstance(column, List):
        return List(_spread(column.lengths, is_gap, 0), column.child, is_null)
    fields = {name: with_gaps(field, is_gap, are_null) for name, field in column.fields.items()}
    return Struct(fields, len(is_gap), is_null)


def resize_null_lists(lists: List, length: int) -> List:
    """With `length` zeros in each null list, in place of whatever it holds."""
    if lists.is_null is None or not (length or lists.lengths[lists.is_null].any()):
        return lists
    kept = np.where(lists.is_null, 0, lists.lengths)
    items = take(lists.child, Runs(offsets_of(lists.lengths)[:-1], kept))
    lengths = kept + length * lists.is_null
    if length:
        items = with_gaps(items, np.repeat(lists.is_null, lengths), are_null=False)
    return List(lengths, items, lists.is_null, lists.origin)


def nulled(column: Column, is_null: NDArray | None, length: int = 0) -> Column:
    """With these entries null too. A list among them then holds `length` zeros."""
    if is_null is None:
        return column
    if isinstance(column, Leaf):
        return with_gaps(take(column, np.flatnonzero(~is_null)), is_null)
    column = replace(column, is_null=united_nulls([column.is_null, is_null]))
    return resize_null_lists(column, length) if isinstance(column, List) else column


def to_lists(levels: Sequence[Level], values: NDArray) -> list[Any]:
    """Arrays in Python lists, one deep for each level, with None for a null list."""
    items: Any = values
    for level in reversed(levels):
        edges = pairwise(offsets_of(level.lengths).tolist())
        marks = level.null_mask().tolist()
        items = [None if is_null else items[a:b] for (a, b), is_null in zip(edges, marks)]
    return list(items)
