"""Select, sort and index within each row."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskops.columns.types import ListType, NumpyType
from daskops.compute.item_choice import FIRST
from daskops.compute.kernel_task import NO_ITEM
from daskops.compute.list_calls import PerRow
from daskops.compute.list_elementwise import index_values, map_values
from daskops.compute.list_reductions import empty_result
from daskops.compute.operation import Call, Lengths, Operation, unchanged
from daskops.graph.entries import inner_shape
from daskops.kernels import lookups, row_moves, sorts
from daskops.kernels.ndarrays import DType, NDArray, Shape, wide_enough
from daskops.kernels.ragged import Ragged
from daskops.kernels.row_batches import Scratch
from daskops.plan.frame import Frame
from daskops.plan.inputs import as_dense

# This stands in for a bound that differs from row to row, and comes as an operand.
_PER_ROW = "per row"


def _bounds(window: tuple[Any, ...], per_row: Sequence[Any]) -> list[Any]:
    remaining = iter(per_row)
    return [next(remaining) if isinstance(bound, str) else bound for bound in window]


def _slice_rows(block: Ragged, *per_row: NDArray, window: tuple[Any, ...]) -> Ragged:
    return row_moves.slice_rows(block, *_bounds(window, per_row))


def _sliced_lengths(block: Ragged, *per_row: NDArray, window: tuple[Any, ...]) -> NDArray:
    return row_moves.slice_runs(block.lengths, *_bounds(window, per_row))[1]


def _define_slice(row: NDArray, *per_row: NDArray, window: tuple[Any, ...]) -> NDArray:
    return row[slice(*_bounds(window, per_row))]


SLICE = Operation(
    name="slice-within",
    kernel=_slice_rows,
    definition=_define_slice,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=_sliced_lengths,
    result=unchanged,
    chooses_among=FIRST,
)
STRIDED_SLICE = replace(SLICE, scratch=Scratch(per_value=8, per_row=48))


def _compress(block: Ragged, mask: Ragged) -> Ragged:
    return row_moves.compress(block, mask.values.reshape(-1))


def _define_mask(row: NDArray, mask: NDArray) -> NDArray:
    return row[mask.reshape(-1)]


MASK = Operation(
    name="mask-values",
    kernel=_compress,
    definition=_define_mask,
    lengths=Lengths.FROM_VALUES,
    result=unchanged,
    takes_nested=True,
    chooses_among=FIRST,
)


def _taken_entry(entry: NumpyType, *_: NumpyType, empty: NDArray | None, **__: object) -> NumpyType:
    """Text is widened to hold what an empty row gives."""
    return entry if empty is None else NumpyType(empty.dtype, entry.inner)


def _take_many(block: Ragged, indices: Ragged, empty: NDArray | None) -> Ragged:
    return indices.with_values(lookups.take_within(block, indices.values, indices.lengths, empty))


def _define_take(row: NDArray, indices: NDArray, empty: NDArray | None) -> NDArray:
    if not len(row) and empty is not None:
        return np.full((len(indices), *row.shape[1:]), empty)
    row = row if empty is None else row.astype(empty.dtype)
    return row[indices] if indices.ndim == 1 else np.take_along_axis(row, indices, axis=0)


TAKE = Operation(
    name="take-within",
    kernel=_take_many,
    definition=_define_take,
    lengths=Lengths.SAME,
    result=_taken_entry,
    follows=1,
    needs_same_lengths=False,
    chooses_among=FIRST,
)
# Each lane of the inner axes has indices of its own, so no entry is copied whole.
TAKE_BY_LANE = replace(TAKE, chooses_among=None)


def _take_one(
    block: Ragged, indices: Any = None, *, same: Any, keepdims: bool, empty: NDArray | None
) -> NDArray:
    indices = np.full(len(block), same) if indices is None else indices
    ones = np.ones(len(block), np.int64)
    out = lookups.take_within(block, indices[:, 0] if keepdims else indices, ones, empty)
    return out[:, None] if keepdims else out


def _define_take_one(
    row: NDArray, index: Any = None, *, same: Any, keepdims: bool, empty: NDArray | None
) -> NDArray:
    index = np.asarray(same if index is None else index)
    taken = _define_take(row, index if keepdims else index[None], empty)
    return taken if keepdims else taken[0]


def _one_entry(
    entry: NumpyType, *_: NumpyType, keepdims: bool, empty: NDArray | None, **__: object
) -> NumpyType:
    taken = _taken_entry(entry, empty=empty)
    return NumpyType(taken.dtype, (1, *taken.inner)) if keepdims else taken


TAKE_ONE = Operation(
    name="take-one",
    kernel=_take_one,
    definition=_define_take_one,
    lengths=Lengths.REMOVED,
    result=_one_entry,
    chooses_among=FIRST,
)
TAKE_ONE_BY_LANE = replace(TAKE_ONE, chooses_among=None)


def _define_argsort(row: NDArray, descending: bool) -> NDArray:
    if row.ndim > 1:
        lanes = [_define_argsort(row[:, i], descending) for i in range(row.shape[1])]
        return np.stack(lanes, axis=1) if lanes else np.empty(row.shape, np.int64)
    comparable = [i for i in range(len(row)) if row[i] == row[i]]
    order = sorted(comparable, key=row.__getitem__, reverse=descending)
    return np.array(order + [i for i in range(len(row)) if row[i] != row[i]], np.int64)


def _define_sort(row: NDArray, descending: bool) -> NDArray:
    return np.take_along_axis(row, _define_argsort(row, descending), axis=0)


SORT = Operation(
    name="sort",
    kernel=sorts.sort,
    definition=_define_sort,
    lengths=Lengths.SAME,
    takes_nested=True,
)
ARGSORT = replace(SORT, name="argsort", kernel=sorts.argsort, definition=_define_argsort)


def slicing(window: slice) -> tuple[Call, list[PerRow]]:
    """The call for ``row[window]``, and the bounds that differ from row to row."""
    bounds: list[Any] = []
    per_row = []
    for bound in window.start, window.stop:
        if bound is None or not np.ndim(bound):
            bounds.append(None if bound is None else operator.index(bound))
            continue
        array = as_dense(bound)
        if array.dtype.kind not in "iu" or array.ndim != 1:
            raise TypeError(
                "a bound must be an integer, or a 1-D array of them with one entry a row, not "
                f"{array.dtype} of shape {array.shape}"
            )
        bounds.append(_PER_ROW)
        per_row.append(PerRow(array, "the array of bounds"))
    step = 1 if window.step is None else operator.index(window.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    return Call(SLICE if step == 1 else STRIDED_SLICE, {"window": (*bounds, step)}), per_row


def is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key.start is key.stop is key.step is None


def by_inner_key(rows: Frame, key: tuple[Any, ...]) -> Frame:
    if all(map(is_everything, key)):
        return rows
    picks = [part for part in key if not (part is None or isinstance(part, slice))]
    if len(picks) > 1 and any(np.ndim(part) for part in picks):
        raise IndexError(
            "a list of positions on an inner axis cannot be combined with other positions"
        )
    return map_values("index-inner", partial(index_values, key=key), rows)


def check_mask(mask: ListType) -> None:
    if any(size != 1 for size in mask.inner):
        raise ValueError(
            f"a mask of shape {mask.element_shape} must have one entry for each step along the "
            "ragged axis; reduce its inner axes with any() or all()"
        )


def _check_indices(rows: ListType, dtype: DType, inner: Shape) -> None:
    if dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {dtype}")
    lanes = _lanes(rows)
    fits = len(inner) == len(lanes) and all(a in (1, b) for a, b in zip(inner, lanes))
    if inner and not fits:
        raise ValueError(
            f"indices with the inner shape {inner} do not fit rows of shape {(rows.length, *lanes)}"
        )


def _lanes(rows: ListType) -> Shape:
    return rows.item.inner if isinstance(rows.item, NumpyType) else ()


def _empty_entry(empty: object, rows: ListType) -> NDArray | None:
    """What an empty row gives, if that is not an error. Anything but a number becomes null."""
    if not isinstance(rows.item, NumpyType):
        return np.array(NO_ITEM)
    return empty_result(empty, rows.dtype if empty is None else wide_enough(rows.dtype, empty))


def taking_many(rows: ListType, indices: ListType, empty: object) -> Call:
    _check_indices(rows, indices.dtype, indices.inner)
    options = {"empty": None if empty is None else _empty_entry(empty, rows)}
    return Call(TAKE_BY_LANE if indices.inner else TAKE, options)


def taking_one(rows: ListType, positions: object, empty: object) -> tuple[Call, list[PerRow]]:
    """The call for one index a row, and the indices if they differ from row to row."""
    indices = as_dense(positions)
    what = "the array of indices"
    if not isinstance(rows.item, NumpyType) and indices.shape[1:] == (1,):
        indices = indices[:, 0]
    same = np.asarray(indices) if indices.ndim == 0 else None
    inner = () if same is not None else inner_shape(indices, what)
    keepdims = len(inner) == len(_lanes(rows)) + 1 and inner[0] == 1
    _check_indices(rows, indices.dtype, inner[1:] if keepdims else inner)
    options = {"same": same, "keepdims": keepdims, "empty": _empty_entry(empty, rows)}
    call = Call(TAKE_ONE_BY_LANE if inner else TAKE_ONE, options)
    return call, [] if same is not None else [PerRow(indices, what)]
