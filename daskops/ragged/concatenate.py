"""Append lists to one another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from dask.task_spec import TaskRef

from daskops.arrow.columns import unify_fields
from daskops.arrow.export import items_to_arrow
from daskops.kernels.arrays import Shape
from daskops.kernels.block import Block
from daskops.ragged import streams
from daskops.ragged.rows import Kept, Rows
from daskops.ragged.streams import Stream


def _renumbered(
    item: Any, first_row: int | None, empty_inner: Shape | None, field: pa.Field | None
) -> Any:
    if not isinstance(item, Block):
        return item if field is None or item.type == field.type else item.cast(field.type)
    values = item.values if empty_inner is None else item.values.reshape(0, *empty_inner)
    return replace(item, values=values, first_row=first_row)


def _chain(
    lists: Sequence[Rows],
    parts: Sequence[Stream],
    inner: Shape | None = None,
    field: pa.Field | None = None,
) -> Stream:
    calls, first_row, known = [], 0, all(rows.row_counts for rows in lists)
    for rows, stream in zip(lists, parts):
        for i in range(rows.block_count):
            calls.append(
                (
                    _renumbered,
                    TaskRef((stream.name, i)),
                    first_row if known else None,
                    None if rows.has_shape else inner,
                    field,
                )
            )
            first_row += rows.row_counts[i] if rows.row_counts else 0
    return streams.from_calls("concatenate", [stream.name for stream in parts], calls, parts)


def _chain_column(lists: Sequence[Rows], name: str) -> Kept:
    kept = [rows.columns[name] for rows in lists]
    fields = [
        (f"list {i}", column.field) for i, column in enumerate(kept) if column.field is not None
    ]
    if fields and len(fields) < len(kept):
        kept = [_as_arrow(column, name) for column in kept]
        fields = [(f"list {i}", column.field) for i, column in enumerate(kept)]
    if not fields and len({(column.dtype, column.inner) for column in kept}) > 1:
        raise TypeError(f"the kept column {name!r} differs in dtype or shape between the lists")
    field = unify_fields(fields) if fields else None
    stream = _chain(lists, [column.stream for column in kept], field=field)
    return (
        Kept(stream, kept[0].dtype, kept[0].inner)
        if field is None
        else Kept.of_arrow(stream, field)
    )


def _as_arrow(column: Kept, name: str) -> Kept:
    if column.field is not None:
        return column
    return column._replace(
        stream=streams.apply("to-arrow", items_to_arrow, column.stream),
        field=column.arrow_field(name),
    )


def concatenate(lists: Sequence[Rows]) -> Rows:
    first = next((rows for rows in lists if rows.has_shape), lists[0])
    for i, rows in enumerate(lists):
        if rows.dtype != first.dtype:
            raise TypeError(
                f"list {i} is {rows.dtype} and another is {first.dtype}; cast one with astype()"
            )
        if rows.has_shape and rows.inner != first.inner:
            raise ValueError(
                f"list {i} has rows of shape {rows.element_shape} and another {first.element_shape}"
            )
        if set(rows.columns) != set(first.columns):
            raise ValueError(
                f"list {i} keeps the columns {list(rows.columns)} and another {list(first.columns)}"
            )

    def joined(counts: list[Any]) -> Any:
        return None if None in counts else tuple(n for own in counts for n in own)

    outlined = all(rows.outline is not None for rows in lists)
    lengths = {rows.length for rows in lists if rows.row_counts != (0,)}
    return replace(
        first,
        data=_chain(lists, [rows.data for rows in lists], first.inner),
        outline=_chain(lists, [rows.structure for rows in lists]) if outlined else None,
        columns={name: _chain_column(lists, name) for name in first.columns},
        length=lengths.pop() if len(lengths) == 1 else None,
        row_counts=joined([rows.row_counts for rows in lists]),
        item_counts=joined([rows.item_counts for rows in lists]),
    ).without_empty_blocks()
