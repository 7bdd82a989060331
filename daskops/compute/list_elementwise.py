"""Element-wise functions of lists, arrays and scalars, broadcast as ``(rows, var, *inner)``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from daskops.columns.types import NumpyType
from daskops.compute.list_calls import PerRow, apply_to_list
from daskops.compute.operation import Call, Lengths, Operation, Shared
from daskops.graph import streams
from daskops.graph.entries import Dense, from_array, own_entries
from daskops.kernels.memory import allocate, copied
from daskops.kernels.ndarrays import DType, NDArray, Shape, owned
from daskops.kernels.ragged import Ragged
from daskops.kernels.runs import repeat
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense

# Each argument of the function is a constant in a tuple of its own, or one of these operands.
_LIST, _PER_ROW, _WHOLE = "list", "per row", "whole"
Slots = tuple[str | tuple[Any], ...]


def _fill(slots: Slots, operands: list[Any]) -> list[Any]:
    remaining = iter(operands)
    return [slot[0] if isinstance(slot, tuple) else next(remaining) for slot in slots]


def _kinds(slots: Slots) -> list[str]:
    return [slot for slot in slots if isinstance(slot, str)]


def call(
    function: Callable[..., Any], arguments: list[Any], spare: NDArray | None = None
) -> NDArray:
    """A ufunc writes to the pool's memory, or over a `spare` argument that fits its result."""
    if not isinstance(function, np.ufunc):
        return function(*arguments)
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    samples = (
        np.empty(0, argument.dtype) if np.ndim(argument) else argument for argument in arguments
    )
    dtype = function(*samples).dtype
    fits = spare is not None and (spare.shape, spare.dtype) == (shape, dtype)
    return function(*arguments, out=spare if fits else allocate(shape, dtype))


def _kernel(*operands: Any, function: Callable[..., Any], slots: Slots, ragged_rank: int) -> Ragged:
    block = next(rows for rows in operands if isinstance(rows, Ragged))
    arguments, spare = [], None
    for operand, kind in zip(operands, _kinds(slots)):
        if kind == _PER_ROW:
            entries = operand.reshape(len(operand), *operand.shape[1 + ragged_rank :])
            operand = spare = repeat(entries, block.lengths)
        arguments.append(operand.values if kind == _LIST else operand)
    return block.with_values(call(function, _fill(slots, arguments), spare))


def _on_one_row(*rows: Any, function: Callable[..., Any], slots: Slots, ragged_rank: int) -> Any:
    return function(*_fill(slots, list(rows)))


def _require_fixed_width(
    function: Callable[..., Any], slots: Slots, samples: list[NDArray], dtype: DType
) -> None:
    """NumPy sizes text that is made of objects by their values, so blocks would differ."""
    longer = "0" * (dtype.itemsize + 1)
    probes = [np.full((1, *sample.shape[1:]), longer, sample.dtype) for sample in samples]
    if function(*_fill(slots, probes)).dtype != dtype:
        raise TypeError(
            "objects do not tell how long their text is; give a width that holds the longest, as "
            f"in astype('{dtype.kind}40')"
        )


def _result(
    *entries: NumpyType, function: Callable[..., Any], slots: Slots, ragged_rank: int
) -> NumpyType:
    samples = [
        np.broadcast_to(np.zeros((), entry.dtype), entry.inner)
        if kind == _WHOLE
        else np.empty((0, *entry.inner[ragged_rank if kind == _PER_ROW else 0 :]), entry.dtype)
        for entry, kind in zip(entries, _kinds(slots))
    ]
    sample = function(*_fill(slots, samples))
    if sample.dtype.kind in "SU" and any(entry.dtype.hasobject for entry in entries):
        _require_fixed_width(function, slots, samples, sample.dtype)
    return NumpyType(sample.dtype, sample.shape[1:])


ELEMENTWISE = Operation(
    name="elementwise",
    kernel=_kernel,
    definition=_on_one_row,
    lengths=Lengths.SAME,
    result=_result,
    takes_nested=True,
)


def _reshaped(block: NDArray, shape: Shape) -> NDArray:
    return np.asarray(block).reshape(shape)


def _dense_operand(array: Dense, leader: Frame) -> tuple[Any, PerRow | Shared | None]:
    """An array's slot, and the operand that fills it unless it is a constant."""
    ndim, rank = leader.list_type.ndim, leader.list_type.ragged_rank
    entries = own_entries(array)
    if entries and entries.ndim == ndim and entries.rows.equals(leader.partitioning):
        operand_shape = (-1, *entries.inner)  # one a row, however many those are
    else:
        operand_shape = array.shape
    shape = (1,) * (ndim - array.ndim) + operand_shape
    if len(shape) > ndim or any(size != 1 for size in shape[1 : 1 + rank]):
        raise ValueError(
            f"an operand of shape {array.shape} does not broadcast against rows of shape "
            f"{leader.list_type.element_shape}, which count as (rows, var, ...): it needs "
            "size 1 along the ragged axis, so reduce with keepdims=True or index with [:, None]"
        )
    if shape[0] != 1:
        return _PER_ROW, PerRow(array, "the dense operand")
    shape = shape[rank:]
    if not isinstance(array, da.Array):
        return (array.reshape(shape).copy(),), None
    if entries and entries.stream.count == 1:
        single = streams.apply(entries.stream.label, _reshaped, entries.stream, shape=shape)
        return _WHOLE, Shared(single, NumpyType(array.dtype, shape))
    return _WHOLE, Shared(
        from_array(array.reshape(shape).rechunk(-1)), NumpyType(array.dtype, shape)
    )


def cast(values: NDArray, dtype: DType) -> NDArray:
    is_numeric = values.dtype.kind in "biuf" and dtype.kind in "biufc" and values.dtype != dtype
    return copied(values, dtype) if is_numeric and values.ndim else values.astype(dtype, copy=False)


def index_values(values: NDArray, key: tuple[Any, ...]) -> NDArray:
    return owned(values[(slice(None), *key)])


def _list_operand(rows: Frame, leader: Frame) -> Frame:
    """The list with as many inner axes as the leader, for axes of size 1 that stand for levels."""
    missing = leader.list_type.ragged_rank - rows.list_type.ragged_rank
    inner = rows.list_type.inner
    if len(inner) == len(leader.list_type.inner):
        return rows
    if missing and rows.list_type.ndim == leader.list_type.ndim and set(inner[:missing]) == {1}:
        return map_values("index-inner", partial(index_values, key=(0,) * missing), rows)
    raise ValueError(
        f"rows of shape {leader.list_type.element_shape} and {rows.list_type.element_shape} do not "
        "broadcast; reduce inner axes with keepdims=True, or add one with rows[:, :, None]"
    )


def map_values(label: str, function: Callable[..., Any], *arguments: Any) -> Frame:
    """``function(*arguments)`` on the values of the lists among them."""
    lists = [given for given in arguments if isinstance(given, Frame)]
    leader = max(lists, key=lambda rows: rows.list_type.ragged_rank)
    slots: list[Any] = []
    operands: list[Frame | PerRow | Shared | None] = []
    slot: Any
    operand: Frame | PerRow | Shared | None
    for argument in arguments:
        if isinstance(argument, Frame):
            slot = _LIST
            operand = _list_operand(argument, leader)
        elif isinstance(argument, Shared):
            slot, operand = _WHOLE, argument
        elif argument is None or type(argument) in (
            bool,
            int,
            float,
            complex,
        ):  # they adapt to the dtype
            slot = (argument,)
            operand = None
        else:
            slot, operand = _dense_operand(as_dense(argument), leader)
        slots.append(slot)
        operands.append(operand)
    options = {
        "function": function,
        "slots": tuple(slots),
        "ragged_rank": leader.list_type.ragged_rank,
    }
    return apply_to_list(Call(ELEMENTWISE, options, label), *filter(None, operands))
