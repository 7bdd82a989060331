"""Lay rows end to end, and cut them into lines of one length."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from daskops.arrow import chunks
from daskops.graph import streams
from daskops.graph.arrays import to_array
from daskops.graph.cuts import Cuts
from daskops.graph.recut import recut_stream
from daskops.graph.running import collect
from daskops.graph.streams import Stream
from daskops.kernels import within_rows
from daskops.kernels.arrays import NDArray, exact_scalar, wide_enough
from daskops.kernels.block import Block
from daskops.kernels.extents import without_empty
from daskops.kernels.list_type import ListType
from daskops.kernels.memory import joined
from daskops.ragged import list_columns, sizing
from daskops.ragged.columns import ListColumn
from daskops.ragged.dense import filler
from daskops.ragged.operation import needs_one_level
from daskops.ragged.rows import ListRows, Rows


def _end_to_end(block: Block, eos: NDArray | None) -> NDArray:
    return block.values if eos is None else within_rows.append_to_rows(block, eos)


def _as_lines(values: NDArray, length: int, value: NDArray) -> NDArray:
    if short := -len(values) % length:
        values = joined([values, np.full((short, *values.shape[1:]), value)])
    lines = values.reshape(len(values) // length, length, *values.shape[1:])
    return lines.astype(value.dtype, copy=False)


def _extent(block: Block) -> tuple[int, int]:
    return len(block), len(block.values)


class _Lines:
    """Where the lines fall. Each block passes what does not fill a line on to the next."""

    def __init__(self, rows: ListRows, length: int, has_eos: bool, keeps_remainder: bool) -> None:
        sizes = rows.cuts.measured
        counts = rows.level_counts()
        if sizes is None or counts is None:
            sizes, counts = zip(*collect(streams.apply("count", _extent, rows.front.structure)))
        self._have = tuple(n + rows for n, rows in zip(counts, sizes)) if has_eos else counts
        edges = [total - total % length for total in accumulate(self._have, initial=0)]
        if keeps_remainder:
            edges[-1] = sum(self._have)
        self._want = without_empty([stop - start for start, stop in pairwise(edges)])
        self.length = length
        self.sizes = tuple(-(-n // length) for n in self._want)

    def of_values(self, flat: Stream, fill: NDArray) -> Stream:
        moved = recut_stream(flat, self._have, self._want)
        return streams.apply("pack", _as_lines, moved, length=self.length, value=fill)

    def of_list(self, column: ListColumn, eos: Any, value: Any) -> tuple[Stream, ListType]:
        if column.type.ragged_rank > 1:
            raise needs_one_level("pack")
        dtype = column.type.dtype if eos is None else wide_enough(column.type.dtype, eos)
        fill = filler(value, dtype, "value")
        end = None if eos is None else exact_scalar(eos, dtype, "eos")
        lines = self.of_values(streams.apply("end-to-end", _end_to_end, column.data, eos=end), fill)
        return lines, ListType(dtype=fill.dtype, length=self.length, inner=column.type.inner)


def pack(rows: ListRows, length: int, eos: Any, keeps_remainder: bool, value: Any) -> da.Array:
    lines = _Lines(rows, length, eos is not None, keeps_remainder)
    stream, packed = lines.of_list(rows.front, eos, value)
    return to_array(stream, lines.sizes, (length, *packed.inner), packed.dtype)


def by_column(given: Any, names: list[str], argument: str, default: Any = None) -> dict[str, Any]:
    """One value or a dict, as a dict. Without a default, no name may be left out."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{argument}= names {unknown[0]!r}, and the list columns are {names}")
    found = {name: given.get(name, default) for name in names}
    if missing := [name for name, value in found.items() if value is None]:
        raise ValueError(f"{argument}= has no value for the list column {missing[0]!r}")
    return found


def _positions_in_documents(block: Block, has_eos: bool) -> NDArray:
    return within_rows.local_index(block.lengths + 1 if has_eos else block.lengths, np.int32)


def _restarted(lines: NDArray) -> NDArray:
    return np.minimum(lines, np.arange(lines.shape[1], dtype=lines.dtype))


def equal_rows(dense: NDArray) -> Block:
    values = dense.reshape(dense.shape[0] * dense.shape[1], *dense.shape[2:])
    return Block(values, np.full(len(dense), dense.shape[1], np.int64))


def _equal_outline(rows: int, length: int) -> Block:
    return Block(np.empty((rows * length, 0), np.uint8), np.full(rows, length, np.int64))


def fixed_lists(dense: Stream, list_type: ListType, cuts: Cuts) -> ListColumn:
    """A list column of the rows of dense arrays."""
    length = list_type.length or 0
    column = ListColumn(data=streams.apply("as-rows", equal_rows, dense), type=list_type)
    if cuts.sizes is None:
        return column
    outline = streams.apply("outline", _equal_outline, cuts.counter, length=length)
    return replace(column, outline=outline, counts=(tuple(rows * length for rows in cuts.sizes),))


def pack_table(
    rows: Rows, length: int, eos: Any, keeps_remainder: bool, value: Any, positions: str | None
) -> Rows:
    lists = list_columns.numeric_lists(rows.columns)
    if not isinstance(positions, str | None):
        raise TypeError(f"positions= is the name of the column to add, not {positions!r}")
    if positions in lists:
        raise ValueError(f"positions={positions!r} is the name of a list column already")
    outline = list_columns.shared_outline(lists, "pack")
    if positions is not None and sum(own.type.value_bytes for own in lists.values()) < 4:
        # The positions outweigh the values, so the blocks are cut for them.
        weights = streams.apply("weigh", chunks.list_row_bytes, outline, value_bytes=8)
        rows = rows.moved(sizing.room_for(rows.cuts, weights))
        lists = list_columns.numeric_lists(rows.columns)
        outline = list_columns.shared_outline(lists, "pack")
    ends, fills = by_column(eos, list(lists), "eos"), by_column(value, list(lists), "value", 0)
    first = next(iter(lists.values()))
    counted = ListColumn(data=outline, type=first.type, counts=first.counts)
    lines = _Lines(
        ListRows(cuts=rows.cuts, columns={}, front=counted),
        length,
        eos is not None,
        keeps_remainder,
    )
    checked = list_columns.checked_together(lists)
    packed = {name: lines.of_list(own, ends[name], fills[name]) for name, own in checked.items()}
    if positions is not None:
        flat = streams.apply("positions", _positions_in_documents, outline, has_eos=eos is not None)
        stream = streams.apply("restart", _restarted, lines.of_values(flat, np.zeros((), np.int32)))
        packed[positions] = stream, ListType(dtype=np.dtype(np.int32), length=length)
    cuts = Cuts.known(lines.sizes, rows.cuts.family)
    return Rows(cuts=cuts, columns={name: fixed_lists(*own, cuts) for name, own in packed.items()})
