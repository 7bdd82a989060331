"""Join lists along the ragged axis: each row of one, and then that of the next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from daskops.columns.type_inference import common_type
from daskops.columns.types import ListType, NumpyType, depth_of
from daskops.compute.lengths import only_lengths
from daskops.compute.list_calls import PerRow, apply_to_list
from daskops.compute.operation import Call, Lengths, Operation, derive, needs_one_level
from daskops.graph.entries import inner_shape
from daskops.kernels import row_moves
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Ragged
from daskops.plan.frame import Frame, has_lists, is_list, lined_up, records_of_each
from daskops.plan.inputs import as_dense
from daskops.plan.lazy_column import LazyColumn
from daskops.plan.number_lists import as_numbers
from daskops.plan.records import bare_records, zipped


def _joined_entry(*entries: NumpyType) -> NumpyType:
    shapes = [(None, *entry.inner) for entry in entries]
    if others := [shape for shape in shapes if shape != shapes[0]]:
        raise ValueError(f"rows of shape {shapes[0]} and {others[0]} cannot be joined along axis 1")
    return NumpyType(np.result_type(*(entry.dtype for entry in entries)), entries[0].inner)


def _define_join(*rows: NDArray) -> NDArray:
    return np.concatenate(rows)


JOIN = Operation(
    name="concatenate-rows",
    kernel=row_moves.join_rows,
    definition=_define_join,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=row_moves.joined_lengths,
    result=_joined_entry,
    needs_same_lengths=False,
    chooses_among=slice(None),
)


def _as_rows(rows: Ragged, dense: NDArray | None = None, *, same: NDArray, length: int) -> Ragged:
    dense = np.broadcast_to(same, (len(rows), *same.shape)) if dense is None else dense
    values = dense.reshape(len(rows) * length, *dense.shape[2:])
    return Ragged(values, _equal_lengths(rows, length=length))


def _define_as_rows(
    row: NDArray, dense: NDArray | None = None, *, same: NDArray, length: int
) -> NDArray:
    return same if dense is None else dense


def _equal_lengths(rows: Ragged, *_: NDArray, length: int, **__: object) -> NDArray:
    return np.full(len(rows), length)


def _given_length(same: NDArray | None, length: int) -> int:
    return length


def _dense_entry(
    _: NumpyType, dense: NumpyType | None = None, *, same: NDArray, length: int
) -> NumpyType:
    if dense is None:
        return NumpyType(same.dtype, same.shape[1:])
    return NumpyType(dense.dtype, dense.inner[1:])


AS_ROWS = Operation(
    name="as-rows",
    kernel=_as_rows,
    definition=_define_as_rows,
    lengths=Lengths.FROM_LENGTHS,
    new_lengths=_equal_lengths,
    result=_dense_entry,
    fixed_length=_given_length,
)


def _as_list(value: object, like: Frame) -> Frame:
    """An array of shape (rows, length, ...), or (1, length, ...) for the same in every row."""
    array = as_dense(value)
    what = "the dense operand"
    if array.ndim != 2 + len(like.list_type.inner):
        raise ValueError(
            f"an array of shape {array.shape} cannot be joined to rows of shape "
            f"{like.list_type.element_shape}, which count as (rows, var, ...)"
        )
    like = Frame.of_list(like.partitioning, only_lengths(like.numbers))
    length = inner_shape(array, what)[0]
    if array.shape[0] == 1 and isinstance(array, np.ndarray):
        return apply_to_list(Call(AS_ROWS, {"same": array[0].copy(), "length": length}), like)
    return apply_to_list(Call(AS_ROWS, {"same": None, "length": length}), like, PerRow(array, what))


def join_lists(operands: Sequence[object]) -> Frame:
    """At least one operand is a list, and the others may be arrays."""
    first = next(operand for operand in operands if isinstance(operand, Frame))
    lists = [side if isinstance(side, Frame) else _as_list(side, first) for side in operands]
    if any(frame.list_type.ragged_rank > 1 for frame in lists):
        raise needs_one_level(JOIN.name)
    joined = apply_to_list(Call(JOIN), *lists)
    return joined.as_list(joined.lists, first.name, joined.kept)


def _join_items(parts: Sequence[LazyColumn], name: str) -> LazyColumn:
    lists = [as_numbers(part) or part for part in parts]
    items = [column.list_type.item for column in lists]
    if not all(isinstance(item, NumpyType) for item in items):
        wanted = ListType(common_type(items, name, in_list=True))
        lists = [column.cast(wanted, name) for column in lists]
    return derive(Call(JOIN), *lists)


def _join_column(parts: Sequence[LazyColumn], name: str) -> LazyColumn:
    tables = [part.fields() for part in parts]
    if all(tables):
        fields = _join_columns([table or {} for table in tables], f"{name}.")
        return zipped(fields, _join_records(parts))
    if not all(map(is_list, parts)):
        raise TypeError(f"the column {name!r} is not a list in every table")
    return _join_items(parts, name)


def _join_records(parts: Sequence[LazyColumn]) -> LazyColumn | None:
    """The bare records of the joined columns, if all are nested alike."""
    depths = {depth_of(part.type) for part in parts}
    if len(depths) > 1:
        return None
    bare = [bare_records(part, max(depths)) for part in parts]
    return derive(Call(JOIN), *bare) if max(depths) else bare[0]


def _join_columns(
    tables: Sequence[Mapping[str, LazyColumn]], prefix: str = ""
) -> dict[str, LazyColumn]:
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table[name] for table in tables if name in table]
        if not any(map(has_lists, parts)):
            joined[name] = parts[0]
        elif len(parts) < len(tables):
            raise ValueError(
                f"only some of the tables have the list column {prefix + name!r}; all need the "
                "same list columns"
            )
        else:
            joined[name] = _join_column(parts, prefix + name)
    return joined


def join_tables(tables: Sequence[Frame]) -> Frame:
    """List columns are joined by name. Of the others, the first table to have one gives it."""
    lined = lined_up([(f"table {i}", frame) for i, frame in enumerate(tables)])
    joined = lined[0].with_columns(_join_columns([frame.columns for frame in lined]))
    records = records_of_each(lined)
    return replace(joined, records=_join_records(records) if records else None)
