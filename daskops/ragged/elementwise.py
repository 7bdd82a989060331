"""Element-wise functions of lists, arrays and scalars, broadcast as ``(rows, var, *inner)``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np

from daskops.kernels.arrays import NDArray, Shape
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.align import (
    Dense,
    align_lists,
    align_to_rows,
    as_dense,
    check_same_lengths,
    check_size,
    inner_shape,
)
from daskops.ragged.rows import Rows
from daskops.ragged.streams import Stream


class _Slot:
    """Stands for an operand that arrives as a block, in a list of operands."""

    def __init__(self, kind: str) -> None:
        self.kind = kind  # "list"; "rows", one entry for each row; or "all", one for all values

    def __dask_tokenize__(self) -> str:
        return f"slot-{self.kind}"


def united_nulls(blocks: Sequence[Block]) -> NDArray | None:
    marks = [block.is_null for block in blocks if block.is_null is not None]
    return reduce(np.logical_or, marks) if marks else None


def _kernel(*items: Any, function: Callable[..., Any], operands: list[Any]) -> Block:
    blocks = [item for item in items if isinstance(item, Block)]
    for other in blocks[1:]:
        check_same_lengths(blocks[0], other)
    arriving, arguments = iter(items), []
    for operand in operands:
        if isinstance(operand, _Slot):
            kind, operand = operand.kind, next(arriving)
            operand = operand.values if kind == "list" else as_dense(operand)
            if kind == "rows":
                check_size(operand, len(blocks[0]), "the dense operand")
                operand = np.repeat(operand[:, 0], blocks[0].lengths, axis=0)
        arguments.append(operand)
    return replace(blocks[0], values=function(*arguments), is_null=united_nulls(blocks))


def _dense_operand(array: Dense, rows: Rows) -> tuple[Any, Stream | None, Shape]:
    """The operand or its slot, its stream, and its part of the inner shape."""
    rank = len(rows.inner)
    shape = (1,) * (rank + 2 - array.ndim) + array.shape
    if len(shape) > rank + 2 or shape[1] != 1:
        raise ValueError(
            f"an operand of shape {array.shape} does not broadcast against rows of shape "
            f"{rows.element_shape}, which count as (rows, var, ...): it needs size 1 along the "
            "ragged axis, so reduce with keepdims=True or index with [:, None]"
        )
    if shape[0] != 1:
        return (
            _Slot("rows"),
            align_to_rows(array, rows, "the dense operand"),
            inner_shape(array, "the operand")[1:],
        )
    single = array.reshape(shape[1:])
    if isinstance(single, da.Array):
        return _Slot("all"), streams.from_array(single), shape[2:]
    return single.copy(), None, shape[2:]


def combined(lists: Sequence[Rows], data: Stream, **changes: Any) -> Rows:
    """The list that `data` makes of lists cut alike: kept columns are united, the left winning."""
    first, columns = lists[0], dict(lists[0].columns)
    for other in lists[1:]:
        columns |= {name: kept for name, kept in other.columns.items() if name not in columns}
    shared = all(other.structure.name == first.structure.name for other in lists)
    known = {"row_counts": next((rows.row_counts for rows in lists if rows.row_counts), None)}
    outline = first.outline if shared else None
    return replace(
        first, **{"data": data, "columns": columns, "outline": outline, **known, **changes}
    )


def map_values(label: str, function: Callable[..., Any], *operands: Any) -> Rows:
    """``function(*operands)`` on the values of the `Rows` among them."""
    first = next(operand for operand in operands if isinstance(operand, Rows))
    lists, inputs, slots, samples = [], [], [], []
    for operand in operands:
        slot: Any = operand
        if isinstance(operand, Rows):
            if len(operand.inner) != len(first.inner):
                raise ValueError(
                    f"rows of shape {first.element_shape} and {operand.element_shape} do not "
                    "broadcast; reduce inner axes with keepdims=True, or add one with "
                    "rows[:, :, None]"
                )
            lists.append(align_lists(first, operand))
            inputs.append(lists[-1].data)
            slot, operand = _Slot("list"), np.empty((0, *operand.inner), operand.dtype)
        elif type(operand) not in (bool, int, float, complex):  # these take the array's dtype
            array = as_dense(operand)
            slot, stream, inner = _dense_operand(array, first)
            inputs += [] if stream is None else [stream]
            operand = np.empty((0, *inner), array.dtype)
        slots.append(slot)
        samples.append(operand)
    sample = function(*samples)
    data = streams.apply(label, _kernel, *inputs, function=function, operands=slots)
    length = next((rows.length for rows in lists if rows.length is not None), None)
    return combined(lists, data, dtype=sample.dtype, inner=sample.shape[1:], length=length)
