"""Run users' own functions on rows and blocks, and check what they return."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
from dask.utils import funcname

from daskops.columns.errors import Misfit, UnusableType
from daskops.columns.lossless.numpy_casts import cast_values
from daskops.columns.types import ListType, NumpyType
from daskops.compute.list_calls import PerRow, apply
from daskops.compute.operation import Call, Lengths, Operation
from daskops.compute.random_generators import Seed, Seeding, Watched, noting_rows
from daskops.graph.entries import Entries, as_numpy
from daskops.kernels.block_cuts import without_empty
from daskops.kernels.memory import copied, joined
from daskops.kernels.ndarrays import (
    DType,
    NDArray,
    PartialShape,
    is_standard_number,
    read_only,
    row_of,
)
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_batches import Scratch
from daskops.plan.frame import Frame


def _no_values(promised: ListType) -> NDArray:
    return np.empty((0, *promised.inner), promised.dtype)


def _is_python(result: Any) -> bool:
    """Whether it is Python's own values, which have no dtype."""
    if isinstance(result, list | tuple):
        kinds = set(map(type, result))
        return kinds <= {bool, int, float, complex} or all(map(_is_python, result))
    return not hasattr(result, "dtype") or result.dtype == object


def _converted(result: Any, dtype: DType, is_declared: bool) -> NDArray:
    """Where the user declared no dtype, an array of another is refused whatever its values are."""
    values = as_numpy(result)
    if values.dtype == dtype:
        return values
    is_text = values.dtype.kind == dtype.kind and dtype.kind in "SU"  # as wide as it had to be
    if not (is_declared or is_text or _is_python(result)):
        raise TypeError(f"it is {values.dtype}, not {dtype}; pass dtype=")
    return cast_values(np.atleast_1d(values), dtype, is_declared=True).reshape(values.shape)


def _unfit(error: Exception, what: str) -> UnusableType:
    if isinstance(error, Misfit):
        return UnusableType(f"the function's result for {what} {error.problem}")
    return UnusableType(f"the function's result for {what} cannot be used: {error}")


def _checked_values(result: Any, promised: ListType, is_declared: bool) -> NDArray:
    if isinstance(result, list | tuple) and not result:  # [] has no dtype or shape
        return _no_values(promised)
    values = _converted(result, promised.dtype, is_declared)
    if values.ndim == 0 or values.shape[1:] != promised.inner:
        raise ValueError(
            f"its shape {values.shape} does not fit {promised.element_shape}; pass element_shape="
        )
    return values


def _checked_lengths(old: Ragged, values: NDArray, lengths: NDArray, promised: ListType) -> Ragged:
    if promised.length is not None and (wrong := lengths != promised.length).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"the function gave {old.name_row(row)} the length {lengths[row]}, not "
            f"{promised.length}; pass element_shape={(None, *promised.inner)}"
        )
    return Ragged(values, lengths)


def _results(
    operands: tuple[Any, ...], function: Watched, keep: Callable[[Any], Any]
) -> tuple[Ragged, list[Any]]:
    """`keep` takes each result at once, since the function may write to the same memory again."""
    rows = [
        operand.with_values(read_only(operand.values)).rows()
        if isinstance(operand, Ragged)
        else read_only(operand)
        for operand in operands
    ]
    block = next(operand for operand in operands if isinstance(operand, Ragged))
    results: list[Any] = []
    with (
        function.watching(),
        noting_rows(lambda: f"map_rows was at {block.name_row(len(results))}"),
    ):
        for arguments in zip(*rows):
            result = function.function(*arguments)
            try:
                results.append(keep(result))
            except (TypeError, ValueError) as error:
                raise _unfit(error, block.name_row(len(results))) from None
    return block, results


def _owner(array: NDArray) -> object:
    """NumPy makes this the base of the array's views."""
    return array.base if isinstance(array.base, np.ndarray) else array


def _each_row(*operands: Any, function: Watched, promised: ListType, is_declared: bool) -> Ragged:
    dtype, inner = promised.dtype, promised.inner
    ours = {id(_owner(operand.values)) for operand in operands if isinstance(operand, Ragged)}

    def keep(row: Any) -> NDArray:
        if type(row) is not np.ndarray or row.dtype != dtype or inner or row.ndim != 1:
            row = _checked_values(row, promised, is_declared)
        return row if id(row.base) in ours else row.copy()

    block, rows = _results(operands, function, keep)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return _checked_lengths(block, joined([_no_values(promised), *rows]), lengths, promised)


def _each_scalar(
    *operands: Any, function: Watched, promised: ListType, is_declared: bool
) -> NDArray:
    dtype = promised.dtype
    # Scalars of these classes need no look, and Python's numbers are cast together at the end.
    is_plain = is_standard_number(dtype)
    exact = {dtype.type, bool} if is_plain else set()

    def keep(result: Any) -> Any:
        if type(result) in exact or (is_plain and type(result) in (int, float)):
            return result
        if dtype.kind == "O":
            return copy(result) if isinstance(result, np.ndarray | list | dict) else result
        if np.ndim(result):
            raise ValueError(
                f"its shape is {np.shape(result)}, and element_shape=() asks for a scalar"
            )
        return _converted(result, dtype, is_declared)[()]

    block, results = _results(operands, function, keep)
    if not is_plain:
        return np.fromiter(results, dtype, len(results))
    try:
        return cast_values(np.fromiter(results, object, len(results)), dtype, is_declared=True)
    except Misfit as error:
        raise _unfit(error, block.name_row(error.row)) from None


def _own(result: NDArray, returned: NDArray) -> NDArray:
    """A copy, unless it is a slice of what the function was given."""
    return result if np.may_share_memory(result, returned) else copied(result)


def _whole_block(block: Ragged, function: Watched, promised: ListType, is_declared: bool) -> Ragged:
    if not len(block):
        return block.with_values(_no_values(promised))
    with function.watching():
        result = function.function(read_only(block.values), read_only(block.lengths))
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"the function must return (values, lengths), not {type(result).__name__}")
    lengths = np.asarray(result[1])
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"the function gave lengths of {lengths.dtype}, not integers")
    if lengths.shape != (len(block),):
        raise ValueError(
            f"the function gave lengths of shape {lengths.shape} for {len(block)} rows"
        )
    try:
        values = _checked_values(result[0], promised, is_declared)
    except Misfit as error:
        row = min(row_of(error.row, lengths), len(block) - 1)
        raise _unfit(error, block.name_row(row)) from None
    except (TypeError, ValueError) as error:
        raise _unfit(error, "a block") from None
    if lengths.min() < 0 or lengths.max() > len(values) or lengths.sum() != len(values):
        raise ValueError(
            f"the function gave {len(values)} values, and lengths that are negative or do not "
            "add up to that"
        )
    return _checked_lengths(block, _own(values, block.values), lengths.astype(np.int64), promised)


def _promised_entry(*_: NumpyType, promised: ListType, **__: object) -> NumpyType:
    return NumpyType(promised.dtype, promised.inner)


def _promised_length(*_: object, promised: ListType, **__: object) -> int | None:
    return promised.length


def _on_one_row(*rows: NDArray, function: Watched, **_: object) -> object:
    return function.function(*rows)


EACH_ROW = Operation(
    name="map_rows",
    kernel=_each_row,
    definition=_on_one_row,
    lengths=Lengths.FROM_VALUES,
    result=_promised_entry,
    fixed_length=_promised_length,
    needs_same_lengths=False,
    is_users=True,
    scratch=Scratch(per_row=400),  # NumPy's arrays for the row and for the result
)
EACH_SCALAR = replace(EACH_ROW, kernel=_each_scalar, lengths=Lengths.REMOVED)
WHOLE_BLOCK = replace(
    EACH_ROW, name="map_blocks", kernel=_whole_block, definition=None, scratch=None
)


@dataclass(frozen=True)
class _Seeded:
    """Takes a row's number after its operands, and gives the function that row's generator."""

    function: Callable[..., Any]
    seeding: Seeding

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments[:-1], rng=self.seeding.generator(int(arguments[-1])))


def _row_numbers(frame: Frame) -> PerRow:
    sizes = frame.partitioning.measure()
    return PerRow(da.arange(sum(sizes), chunks=(without_empty(sizes),)), "the rows' numbers")


def map_function(
    operation: Operation,
    function: Callable[..., Any],
    operands: list[Frame | PerRow],
    dtype: DType | None,
    element_shape: PartialShape | None,
    seed: Seed = None,
) -> Frame | Entries:
    """An `element_shape` of no axes asks `EACH_ROW` for a scalar a row."""
    if not callable(function):
        raise TypeError(f"a function is needed, not {type(function).__name__}")
    leader = next(operand for operand in operands if isinstance(operand, Frame))
    first = leader.list_type
    if element_shape == ():
        operation = EACH_SCALAR
        element_shape = (None,)
    length, *inner = element_shape or (first.length, *first.inner)
    if None in inner:
        raise ValueError(
            f"only the first size of element_shape may be unknown, not {element_shape}"
        )
    entry = NumpyType(first.dtype if dtype is None else dtype, tuple(size or 0 for size in inner))
    promised = ListType(entry, length)
    label = funcname(function).strip("<>_")
    if (seeding := Seeding.of(seed)) is not None:
        function, operands = _Seeded(function, seeding), [*operands, _row_numbers(leader)]
    options = {
        "function": Watched(function),
        "promised": promised,
        "is_declared": dtype is not None,
    }
    return apply(Call(operation, options, label), *operands)
