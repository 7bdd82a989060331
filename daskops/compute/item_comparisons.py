"""Compare lists of text, of times and of other items that kernels do not take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.nested_types import numbers
from daskops.columns.bridge import to_arrow
from daskops.columns.tree import Column, Leaf
from daskops.columns.types import ColumnType, NumpyType, depth_of, innermost, no_rows, with_item
from daskops.compute.kernel_task import first_difference
from daskops.filters.comparisons import compare
from daskops.filters.literals import Members, as_scalar, computable
from daskops.graph import streams
from daskops.kernels.ragged import Level
from daskops.plan.column_assembly import Taken
from daskops.plan.frame import Frame, lined_up
from daskops.plan.lazy_column import LazyColumn
from daskops.utils import printable


def _items(lists: Column) -> pa.Array:
    return computable(to_arrow(tree.levels_of(lists)[1]))


def _with_truths(lists: Column, truths: pa.Array, if_null: bool) -> Column:
    values, is_null = numbers(truths)
    values = values | is_null if if_null and is_null is not None else values
    return tree.nested(tree.levels_of(lists)[0], Leaf(values), lists.origin)


def _compared(
    lists: Column, other: Column | None = None, *, comparison: str, value: pa.Scalar
) -> Column:
    """A null item is like NaN: unequal to everything."""
    if other is not None and (difference := first_difference(lists, other)):
        raise ValueError(difference)
    truths = compare(comparison, _items(lists), value if other is None else _items(other))
    return _with_truths(lists, truths, comparison == "not_equal")


def _among(lists: Column, members: Members, invert: bool) -> Column:
    is_member = members.contain(_items(lists))
    return _with_truths(lists, pc.invert(is_member) if invert else is_member, invert)


def _one_null_item(lists: ColumnType) -> Column:
    """Arrow looks at some types only if there is a value."""
    item = tree.with_gaps(no_rows(innermost(lists)), np.ones(1, bool))
    return tree.nested([Level(np.ones(1, np.int64))] * depth_of(lists), item)


def _of_truths(
    function: Callable[..., Column], operands: Sequence[Taken], name: str, **options: Any
) -> Frame:
    lined = lined_up(
        [
            (
                "the other" if number else "one list",
                Frame(partitioning=blocks, columns={name: column}),
            )
            for number, (blocks, column) in enumerate(operands)
        ]
    )
    columns = [frame.columns[name] for frame in lined]
    try:
        function(*(_one_null_item(column.type) for column in columns), **options)
    except pa.ArrowException as error:
        reason = printable(str(error).splitlines()[0])
        raise TypeError(f"the items of {name!r} cannot be compared with that: {reason}") from None
    first = columns[0]
    values = streams.apply(
        "compare", function, *(column.blocks.values for column in columns), **options
    )
    truths = with_item(first.type, depth_of(first.type), NumpyType(np.dtype(bool)))
    lists = LazyColumn.of(truths, replace(first.blocks, values=values))
    return Frame.of_list(lined[0].partitioning, lists, name)


def compare_items(lists: Taken, name: str, comparison: str, other: Any) -> Frame:
    """With one value, or item by item with other lists of the same lengths."""
    if isinstance(other, Taken) and depth_of(other.column.type) == depth_of(lists.column.type):
        return _of_truths(_compared, [lists, other], name, comparison=comparison, value=None)
    if isinstance(other, Taken | Frame) or np.ndim(other):
        raise TypeError(
            f"the items of {name!r} are compared with one value, or with lists like them"
        )
    return _of_truths(_compared, [lists], name, comparison=comparison, value=as_scalar(other))


def items_among(lists: Taken, name: str, values: Iterable[object], invert: bool) -> Frame:
    return _of_truths(_among, [lists], name, members=Members(values), invert=invert)
