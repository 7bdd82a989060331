"""What ``rows[key]`` and ``table[key]`` mean."""

import operator
from typing import Any, SupportsIndex, TypeGuard

import dask.array as da
import numpy as np

from daskops.columns.types import holds_numbers
from daskops.compute import channels, lengths, list_components, selections_and_sorts
from daskops.compute.item_choice import calling, choose_in, choosing_once
from daskops.compute.list_calls import apply, apply_to_list, require_same_totals
from daskops.compute.operation import Call, derive, needs_one_level
from daskops.graph import selections, streams
from daskops.graph.alignment import line_up
from daskops.graph.entries import Entries
from daskops.plan.frame import Frame, lined_up, list_columns
from daskops.plan.inputs import as_dense
from daskops.plan.lazy_column import LazyColumn
from daskops.relational import permutations


def _is_integer(key: object) -> TypeGuard[SupportsIndex]:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def choose_rows(frame: Frame, key: object) -> Frame:
    partitioning = frame.partitioning
    if isinstance(key, slice):
        return (
            frame
            if selections_and_sorts.is_everything(key)
            else frame.moved(selections.by_slice(partitioning, key))
        )
    array = as_dense(key)
    if array.ndim == 1 and array.dtype == bool:
        return frame.moved(
            selections.by_mask(partitioning, line_up(array, partitioning, "the mask"))
        )
    if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size):
        return permutations.take_rows(frame, np.asarray(array))
    if array.dtype.kind in "biu":
        raise IndexError(f"rows are chosen by a 1-D array, not one of shape {array.shape}")
    advice = f"; a kept column is rows.column({key!r})" if isinstance(key, str) else ""
    raise TypeError(f"rows are chosen by integers, slices or masks, not {array.dtype}{advice}")


def _beside(frame: Frame, other: Frame, what: str) -> tuple[Frame, LazyColumn]:
    """A frame and another list's column, cut alike."""
    name = "the list" if frame.is_list else "the table"
    lined, lined_other = lined_up([(name, frame), (what, other.with_kept({}))])
    return lined, lined_other.numbers


def _masked(frame: Frame, mask_frame: Frame) -> Frame:
    selections_and_sorts.check_mask(mask_frame.list_type)
    call = Call(selections_and_sorts.MASK, depth=mask_frame.list_type.ragged_rank)
    if frame.is_list and frame.list_type.ragged_rank == call.depth:
        return apply_to_list(call, frame, mask_frame)
    frame, mask = _beside(frame, mask_frame, "the mask")
    lists = list_columns(frame)
    lengths.require_lists(lists, "a mask of values")
    if mask.blocks.counts.known:
        for name, column in lists.items():
            require_same_totals(column, mask, f"the column {name!r} and the mask: their")
    choose = calling(call, mask, other="the mask")
    if call.depth == 1 and len(lists) > 1:
        choose = choosing_once(frame, lambda column: derive(call, column, mask), mask, "the mask")
    return choose_in(frame, choose)


def _sliced(frame: Frame, window: slice) -> Frame:
    if selections_and_sorts.is_everything(window):
        return frame
    call, bounds = selections_and_sorts.slicing(window)
    return choose_in(frame, calling(call, *(bound.cut_as(frame.partitioning) for bound in bounds)))


def take_along_axis(frame: Frame, indices: object, empty: object) -> Frame | Entries:
    if frame.list_type.ragged_rank > 1:
        raise needs_one_level("take_along_axis")
    if isinstance(indices, Frame):
        return apply(
            selections_and_sorts.taking_many(frame.list_type, indices.list_type, empty),
            frame,
            indices,
        )
    call, operands = selections_and_sorts.taking_one(frame.list_type, indices, empty)
    return apply(call, frame, *operands)


def _expand(key: tuple[Any, ...], ndim: int) -> tuple[Any, ...]:
    """The key with an entry for every axis."""
    dots = [i for i, part in enumerate(key) if part is Ellipsis]
    missing = ndim - sum(part is not None and part is not Ellipsis for part in key)
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a list with {ndim} axes, counting the rows'")
    at = dots[0] if dots else len(key)
    return (*key[:at], *[slice(None)] * missing, *key[at + 1 :])


def _below_first_level(frame: Frame, key: list[Any]) -> Frame:
    """Index the axes that follow the first ragged one."""
    if frame.list_type.ragged_rank == 1 or all(map(selections_and_sorts.is_everything, key)):
        return selections_and_sorts.by_inner_key(frame, tuple(key))
    return list_components.with_values(
        frame, list_item(list_components.sublists(frame), (slice(None), *key))
    )


def list_item(frame: Frame, key: object) -> Frame | Entries:
    if isinstance(key, Frame):
        return (
            _masked(frame, key)
            if key.list_type.dtype == bool
            else take_along_axis(frame, key, None)
        )
    which, along, *inner = _expand(key if isinstance(key, tuple) else (key,), frame.list_type.ndim)
    if which is None or not (isinstance(along, slice) or _is_integer(along)):
        raise IndexError(
            "the ragged axis takes a slice or an integer, and new axes go after it; "
            "use take_along_axis for other positions"
        )
    if isinstance(which, da.Array | np.ndarray) and which.ndim == 0 and which.dtype.kind in "iu":
        which = int(which)
    is_single = _is_integer(which)
    if not (is_single or isinstance(which, slice)) and any(map(np.ndim, inner)):
        raise IndexError(
            "NumPy would pair these two lists of positions; index in two steps instead"
        )
    if is_single:
        frame = frame.moved(selections.one_row(frame.partitioning, operator.index(which)))
    else:
        frame = choose_rows(frame, which)
    if not isinstance(along, slice) and frame.list_type.ragged_rank > 1:
        frame = frame.with_lists(channels.sublist_at(frame.numbers, int(along)))
        return list_item(frame, (0 if is_single else slice(None), *inner))
    if not isinstance(along, slice):
        frame = frame.with_lists(channels.long_enough(frame.numbers, int(along)))
        taken = take_along_axis(_below_first_level(frame, inner), along, None)
        assert isinstance(taken, Entries)
        if not is_single:
            return taken
        first = streams.apply("take-row", operator.itemgetter(0), taken.stream, token="0")
        return Entries.whole(first, taken.dtype, taken.inner)
    frame = _below_first_level(_sliced(frame, along), inner)
    return list_components.values(frame) if is_single else frame


def take_in_table(frame: Frame, indices: Any, empty: object, is_subscript: bool = False) -> Frame:
    """A subscript is one index for all rows, which must each be long enough."""
    positions = None
    if isinstance(indices, Frame):
        frame, positions = _beside(frame, indices, "the indices")
    lists = list_columns(frame)
    shared = lengths.shared_lengths(lists, "take_along_axis")

    def choose(column: LazyColumn, name: str) -> LazyColumn:
        column = lengths.held_to(column, name, shared, next(iter(lists)))
        if positions is not None:
            return derive(
                selections_and_sorts.taking_many(column.list_type, positions.list_type, empty),
                column,
                positions,
            )
        if holds_numbers(column.type) and column.list_type.ragged_rank > 1:
            if is_subscript:
                return channels.sublist_at(column, indices)
            raise needs_one_level("taking one index a row")
        column = channels.long_enough(column, indices) if is_subscript else column
        call, operands = selections_and_sorts.taking_one(column.list_type, indices, empty)
        return derive(call, column, *(operand.cut_as(frame.partitioning) for operand in operands))

    is_plain = positions is not None and empty is None and not positions.list_type.inner
    return choose_in(frame, choose, by_field=not is_plain)


def table_item(frame: Frame, key: object) -> Frame:
    """Any key but a column's name."""
    if isinstance(key, Frame):
        return (
            _masked(frame, key) if key.list_type.dtype == bool else take_in_table(frame, key, None)
        )
    which, along = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
    if _is_integer(which) or isinstance(which, tuple | str):
        raise TypeError(
            "a table takes a column's name, a list of names, a slice, a mask or an array of "
            f"positions, not {key!r}; one row is table[i : i + 1]"
        )
    frame = choose_rows(frame, which)
    if _is_integer(along):
        return take_in_table(frame, operator.index(along), None, is_subscript=True)
    if not isinstance(along, slice):
        raise IndexError("the ragged axis takes a slice or an integer; see take_along_axis")
    return _sliced(frame, along)
