"""Put rows in lines of one length, end to end or whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskops.columns.lossless.numpy_casts import exact_scalar
from daskops.columns.tree import List
from daskops.columns.types import ListType, NumpyType
from daskops.columns.weights import row_bytes
from daskops.compute.dense_rows import filler
from daskops.compute.lengths import held_to, shared_lengths
from daskops.compute.list_components import fixed_lists
from daskops.compute.operation import needs_one_level
from daskops.feed.best_fit_lines import BestFit
from daskops.feed.end_to_end_lines import EndToEnd
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.graph.entries import Entries
from daskops.graph.gather import recut_stream
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Stream
from daskops.kernels.block_cuts import Counts, in_steps, without_empty
from daskops.kernels.ndarrays import NDArray, wide_enough
from daskops.plan import block_sizes
from daskops.plan.frame import Frame, numeric_lists
from daskops.plan.lazy_column import Blocks, LazyColumn

_INT32 = NumpyType(np.dtype(np.int32))


@dataclass(frozen=True, kw_only=True)
class Packing:
    """The arguments of `pack`. For a table, `eos` and `value` may be dicts by column."""

    length: int
    eos: object
    value: object
    splits: bool
    keeps_remainder: bool


def _extent(lists: List) -> tuple[int, int]:
    return len(lists), len(lists.child)


def _lines(partitioning: Partitioning, blocks: Blocks, packing: Packing) -> EndToEnd | BestFit:
    rows, counts = partitioning.measured, (blocks.counts.known or (None,))[0]
    if rows is None or counts is None:
        rows, counts = zip(*collect(streams.apply("count", _extent, blocks.structure)))
    has_eos = packing.eos is not None
    counts = tuple(values + has_eos * documents for values, documents in zip(counts, rows))
    if packing.splits:
        return EndToEnd(blocks.structure, counts, packing.length, has_eos, packing.keeps_remainder)
    return BestFit(blocks.structure, rows, counts, packing.length, has_eos)


@dataclass(frozen=True)
class _Column:
    """A list that is to be packed, and its checked `eos` and `value`."""

    lists: LazyColumn
    eos: NDArray | None
    fill: NDArray

    @classmethod
    def of(cls, lists: LazyColumn, length: int, eos: object, value: object) -> "_Column":
        list_type = lists.list_type
        if list_type.ragged_rank > 1:
            raise needs_one_level("pack")
        dtype = list_type.dtype if eos is None else wide_enough(list_type.dtype, eos)
        end = None if eos is None else exact_scalar(eos, dtype, "eos")
        column = cls(lists, end, filler(value, dtype, "value"))
        block_sizes.require_within_limit("each line", length * column.entry.value_bytes)
        return column

    @property
    def entry(self) -> NumpyType:
        return NumpyType(self.fill.dtype, self.lists.list_type.inner)

    def in_lines(self, lines: EndToEnd | BestFit) -> Stream:
        return lines.values(self.lists.blocks.values, self.eos, self.fill)


def _bounded(lines: EndToEnd | BestFit, line_bytes: int, blocksize: int) -> Counts:
    """The blocks of the result. A window of whole documents may be larger than a block."""
    if isinstance(lines, EndToEnd):
        return lines.sizes
    most = blocksize // max(line_bytes, 1)
    parts = (in_steps([n], most) if n > 2 * most else [n] for n in lines.sizes)
    return without_empty([size for part in parts for size in part])


def pack(frame: Frame, packing: Packing) -> Entries:
    column = _Column.of(frame.numbers, packing.length, packing.eos, packing.value)
    lines = _lines(frame.partitioning, frame.numbers.blocks, packing)
    sizes = _bounded(lines, packing.length * column.entry.value_bytes, frame.partitioning.blocksize)
    stream = recut_stream(column.in_lines(lines), lines.sizes, sizes)
    return Entries(
        stream,
        frame.partitioning.with_sizes(sizes),
        column.entry.dtype,
        (packing.length, *column.entry.inner),
    )


def by_column(
    option: Any, names: list[str], argument: str, default: Any = None, may_lack: bool = False
) -> dict[str, Any]:
    """One value or a dict, as a dict. Unless it `may_lack` some, each name needs a value."""
    if not isinstance(option, Mapping):
        return dict.fromkeys(names, option)
    if unknown := [name for name in option if name not in names]:
        raise ValueError(f"{argument}= names {unknown[0]!r}, and the list columns are {names}")
    by_name = {name: option.get(name, default) for name in names}
    if not may_lack and (missing := [name for name, value in by_name.items() if value is None]):
        raise ValueError(f"{argument}= has no value for the list column {missing[0]!r}")
    return by_name


def _require_new_names(taken: list[str], **added: object) -> None:
    for argument, name in added.items():
        if not isinstance(name, str | None):
            raise TypeError(f"{argument}= is the name of the column to add, not {name!r}")
        if name in taken:
            raise ValueError(f"{argument}={name!r} is the name of a list column already")
        taken = taken if name is None else [*taken, name]


def _cut_for_positions(frame: Frame) -> Frame:
    """Positions outweigh small values, so the blocks are cut for them."""
    lists = numeric_lists(frame)
    if sum(column.list_type.leaf.value_bytes for column in lists.values()) >= _INT32.value_bytes:
        return frame
    weights = streams.apply("weigh", row_bytes, shared_lengths(lists, "pack"), value_bytes=8)
    return frame.moved(block_sizes.finer_for_weights(frame.partitioning, weights))


def pack_table(frame: Frame, packing: Packing, positions: str | None, lengths: str | None) -> Frame:
    _require_new_names(list(numeric_lists(frame)), positions=positions, lengths=lengths)
    if positions is not None or (lengths is not None and packing.splits):
        frame = _cut_for_positions(frame)
    lists = numeric_lists(frame)
    shared = shared_lengths(lists, "pack")
    ends = by_column(packing.eos, list(lists), "eos")
    fills = by_column(packing.value, list(lists), "value", 0)
    (first_name, first), *others = lists.items()
    for name, other in others:
        lists[name] = held_to(other, name, first.blocks.structure, first_name)
    columns = {
        name: _Column.of(lists[name], packing.length, ends[name], fills[name]) for name in lists
    }
    lines = _lines(frame.partitioning, Blocks(shared, counts=first.blocks.counts), packing)

    dense = {name: (column.in_lines(lines), column.entry) for name, column in columns.items()}
    if positions is not None:
        dense[positions] = lines.positions(), _INT32
    line_bytes = packing.length * sum(entry.value_bytes for _, entry in dense.values())
    sizes = _bounded(lines, line_bytes, frame.partitioning.blocksize)
    partitioning = frame.partitioning.with_sizes(sizes)
    packed = {
        name: fixed_lists(
            recut_stream(stream, lines.sizes, sizes), ListType(entry, packing.length), partitioning
        )
        for name, (stream, entry) in dense.items()
    }
    if lengths is not None:
        stream = recut_stream(lines.lengths(), lines.sizes, sizes)
        packed[lengths] = LazyColumn.of(ListType(_INT32), Blocks(stream))
    return Frame(partitioning=partitioning, columns=packed)
