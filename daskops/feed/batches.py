"""Feed batches to a training loop."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.bridge import to_arrow
from daskops.columns.null_marks import numbers_in
from daskops.columns.plain_columns import to_numpy
from daskops.columns.tree import Leaf, List
from daskops.columns.types import NumpyType
from daskops.compute.dense_rows import filler
from daskops.compute.operation import needs_one_level
from daskops.feed.packed_lines import by_column
from daskops.feed.schedule import Dealt, Epoch, Rows, Schedule, count_of_size, quota_within_budget
from daskops.graph import streams
from daskops.graph.block_getter import BlockGetter, in_windows
from daskops.graph.computation import collect
from daskops.graph.kept_streams import depends_on_arrival
from daskops.graph.streams import Bundle, Stream
from daskops.kernels import row_moves
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import gather_runs, offsets_of
from daskops.plan.frame import Frame, flattened, numeric_lists
from daskops.plan.lazy_column import LazyColumn

_NO_PLACES = np.empty((0, 2), np.int64)


def _int32_offsets(lengths: NDArray) -> NDArray:
    offsets = offsets_of(lengths)
    if offsets[-1] > np.iinfo(np.int32).max:
        raise ValueError(f"a batch of {offsets[-1]:,} values is too large for int32 offsets")
    return offsets.astype(np.int32)


class Batch(NamedTuple):
    """What `batches` yields. For a table, `values` and `lengths` are dicts by list column."""

    values: Any
    """The rows, padded to ``(rows, longest, *inner)``, or with ``pad=None`` end to end."""
    lengths: Any
    """Each row's length before padding."""
    columns: dict[str, NDArray]
    """The other columns, by name."""

    @property
    def offsets(self) -> Any:
        """Where the rows start and end without padding, as int32: ``cu_seqlens``."""
        if isinstance(self.lengths, dict):
            return {name: _int32_offsets(lengths) for name, lengths in self.lengths.items()}
        return _int32_offsets(self.lengths)


def _as_entries(column: Leaf | pa.Array, name: str) -> NDArray:
    if isinstance(column, Leaf) and column.is_null is None:
        return column.values
    return to_numpy(column if isinstance(column, pa.Array) else to_arrow(column), name)


def _entries(column: LazyColumn) -> Stream:
    return column.blocks.values if isinstance(column.type, NumpyType) else column.arrow()


def _least_fitting(widths: NDArray | None, lengths: Any) -> Any:
    return lengths if widths is None else widths[np.searchsorted(widths, lengths)]


def _longest(*lists: List, widths: Sequence[NDArray | None]) -> NDArray:
    """Of each row, in any of its lists. Small integers sort faster, and many are kept."""
    lengths = reduce(np.maximum, map(_least_fitting, widths, (each.lengths for each in lists)))
    return lengths.astype(np.min_scalar_type(lengths.max(initial=0)))


def _within(lists: List, name: str, most: int, argument: str) -> List:
    if lists.lengths.max(initial=0) > most:
        row = int((lists.lengths > most).argmax())
        raise ValueError(
            f"{lists.origin.name_row(row)} has {lists.lengths[row]} values in {name!r}, more than "
            f"{argument}={most}; cut rows with [:, :{most}] or windows({most})"
        )
    return lists


def _widths(pad_to: Any, max_tokens: int | None) -> NDArray | None:
    if pad_to is None:
        return None
    widths = np.unique(list(pad_to) if isinstance(pad_to, set | frozenset) else pad_to)
    if widths.dtype.kind not in "iu" or not widths.size or widths[0] < 1:
        raise ValueError(f"pad_to must be a width of 1 or more, or several, not {pad_to!r}")
    if max_tokens is not None and widths[-1] > max_tokens:
        raise ValueError(f"one row of pad_to={widths[-1]} is more than max_tokens={max_tokens}")
    return widths.astype(np.int64)


class _Landing(NamedTuple):
    """The pool that an epoch is resumed in."""

    places: NDArray
    """The block and the row there of each row that is still in it, in their order."""
    sizes: NDArray


class Feed:
    """The rows of a list or a table, and how a batch is made of some."""

    def __init__(
        self, rows: Frame, pad: object, pad_to: object, side: str, max_tokens: int | None
    ) -> None:
        self.partitioning = rows.partitioning
        self.is_list = rows.is_list
        if rows.is_list:
            self.lists, self.others = {rows.name: rows.numbers}, dict(rows.kept)
        else:
            self.lists = numeric_lists(rows)
            self.others = {n: other for n, other in flattened(rows.columns) if n not in self.lists}
        if any(column.list_type.ragged_rank > 1 for column in self.lists.values()):
            raise needs_one_level("batches")
        if not self.lists and not self.others:
            raise ValueError("batches needs a table with at least one column")
        fills = by_column(pad, list(self.lists), "pad", 0)
        self.fills = [
            None if pad is None else filler(fills[name], column.list_type.dtype, "pad")
            for name, column in self.lists.items()
        ]
        widths = by_column(pad_to, list(self.lists), "pad_to", may_lack=True)
        self.widths = [_widths(widths[name], max_tokens) for name in self.lists]
        self.side, self._max_tokens = side, max_tokens
        values = {name: column.blocks.values for name, column in self.lists.items()}
        contents = [*self._checked(values), *map(_entries, self.others.values())]
        self.bundles = streams.bundle("batches", contents)

    def _checked(self, lists: dict[str, Stream]) -> list[Stream]:
        checked = []
        for (name, stream), widths in zip(lists.items(), self.widths):
            most = self._max_tokens if widths is None else int(widths[-1])
            if most is not None:
                argument = "max_tokens" if widths is None else "pad_to"
                options: dict[str, Any] = {"name": name, "most": most, "argument": argument}
                stream = streams.apply("check-lengths", _within, stream, **options)
            checked.append(stream)
        return checked

    @property
    def _lengths(self) -> Stream:
        structures = {name: column.blocks.structure for name, column in self.lists.items()}
        return streams.apply(
            "row-lengths", _longest, *self._checked(structures), widths=self.widths
        )

    @cached_property
    def _all_lengths(self) -> list[NDArray]:
        lengths = collect(self._lengths)
        if self.partitioning.measured is None:
            self.partitioning.note_sizes(list(map(len, lengths)))
        return lengths

    def budgeted_lengths(self) -> list[NDArray]:
        """Every block's under `max_tokens`, where batches cannot be counted without them."""
        return [] if self._max_tokens is None else self._all_lengths

    def _lengths_at(self, places: NDArray) -> NDArray:
        blocks, which = np.unique(places[:, 0], return_inverse=True)
        if self._max_tokens is None:
            parts: Sequence[NDArray] = BlockGetter(self._lengths, blocks.tolist()).get(
                blocks.tolist()
            )
        else:
            parts = [self._all_lengths[block] for block in blocks]
        starts = offsets_of(list(map(len, parts)))
        return np.concatenate([np.empty(0, np.uint8), *parts])[starts[which] + places[:, 1]]

    def count(self, epoch: Epoch) -> int:
        """How many batches an epoch has."""
        if epoch.size is None or epoch.max_tokens is not None:
            return quota_within_budget(self.partitioning, epoch, self._all_lengths).batches
        ranks = epoch.shard[1] if epoch.shard else 1
        return count_of_size(
            sum(epoch.sizes(self.partitioning)), ranks, epoch.size, epoch.drop_last
        )

    def _schedule(self, epoch: Epoch) -> Schedule:
        quota = None
        if epoch.max_tokens is not None and (epoch.shard is not None or epoch.least_batches):
            quota = quota_within_budget(self.partitioning, epoch, self._all_lengths)
        schedule = Schedule(self.partitioning, epoch)
        if quota is not None:
            schedule.extra_batches = quota.extra
        return schedule

    def _deal_places(
        self, schedule: Schedule, waiting: NDArray, skipped: int
    ) -> tuple[NDArray, Dealt]:
        """Deal the next pool without reading any value. A place is a block and a row there."""
        arrivals = [waiting]
        for block in schedule.windows[schedule.dealt]:
            part = schedule.share[block]
            part = range(self.partitioning.measure()[block]) if part is None else part
            rows = np.arange(part.start, part.stop) if isinstance(part, range) else part
            arrivals.append(np.column_stack([np.full(len(rows), block), rows]))
        places = np.concatenate(arrivals)
        return places, schedule.deal(len(places), partial(self._lengths_at, places), skipped)

    def _places_in(self, epoch: Epoch, spans: Sequence[range]) -> Iterator[NDArray]:
        schedule, waiting, first = self._schedule(epoch), _NO_PLACES, 0
        for _ in schedule.windows:
            skipped = max(min(span.start for span in spans) - first, 0)
            places, dealt = self._deal_places(schedule, waiting, skipped)
            edges = offsets_of(dealt.sizes)
            for span in spans:
                start, stop = np.clip([span.start - first, span.stop - first], 0, len(edges) - 1)
                yield places[dealt.rows[edges[start] : edges[stop]]]
            waiting, first = places[dealt.left], first + len(dealt.sizes)

    def rows_in(self, shards: Sequence[Epoch], spans: Sequence[range]) -> list[Rows]:
        """The rows of each block that are in the batches of these numbers, in any shard."""
        sizes = self.partitioning.measure()
        bits = [np.zeros(-(-size // 8), np.uint8) for size in sizes]
        for places in chain.from_iterable(self._places_in(shard, spans) for shard in shards):
            for block in np.unique(places[:, 0]):
                is_in = np.zeros(sizes[block], bool)
                is_in[places[places[:, 0] == block, 1]] = True
                bits[block] |= np.packbits(is_in)
        found = (np.flatnonzero(np.unpackbits(each)) for each in bits)
        return [range(size) if len(rows) == size else rows for rows, size in zip(found, sizes)]

    def _skip(self, schedule: Schedule, batches: int) -> _Landing:
        """Pass over batches without reading any value."""
        landing = _Landing(_NO_PLACES, np.empty(0, np.int64))
        while batches and schedule.dealt < len(schedule.windows):
            places, dealt = self._deal_places(schedule, landing.places, batches)
            rest = dealt.after(batches)
            landing = _Landing(places[rest.rows], rest.sizes)
            batches = max(batches - len(dealt.sizes), 0)
        return landing

    def _pools(
        self, schedule: Schedule, landing: _Landing, mix: int
    ) -> Iterator[tuple[Bundle, Dealt]]:
        """A pool for each window of blocks, which takes over what is left in the one before."""
        places, windows = landing.places, schedule.windows[schedule.dealt :]
        if not windows and not len(landing.sizes):
            return
        resumed = np.unique(places[:, 0]).tolist() or ([0] if len(landing.sizes) else [])
        getter = BlockGetter(self.bundles, [*resumed, *chain.from_iterable(windows)])
        parts = [
            tree.take(bundle, places[places[:, 0] == block, 1])
            for window in in_windows(resumed, mix)
            for block, bundle in zip(window, getter.get(window))
        ]
        if parts:
            pool = tree.concat(parts)
            dealt = Dealt(np.argsort(np.argsort(places[:, 0], kind="stable")), landing.sizes)
            yield pool, dealt
            parts = [tree.take(pool, dealt.left)]
        for window, arrived in zip(windows, getter.ahead(windows)):
            parts += [tree.take(rows, schedule.share[b]) for b, rows in zip(window, arrived)]
            pool = tree.concat(parts)
            lengths = partial(_longest, *pool[: len(self.lists)], widths=self.widths)
            dealt = schedule.deal(tree.count_rows(pool), lengths)
            yield pool, dealt
            parts = [tree.take(pool, dealt.left)]

    def batches_of(self, pool: Bundle, dealt: Dealt) -> Iterator[Batch]:
        lists = [
            (numbers_in(column), column.lengths, offsets_of(column.lengths), fill, widths)
            for column, fill, widths in zip(pool, self.fills, self.widths)
        ]
        entries = dict(zip(self.others, map(_as_entries, pool[len(lists) :], self.others)))
        for start, stop in pairwise(offsets_of(dealt.sizes).tolist()):
            rows = dealt.rows[start:stop]
            values, lengths = [], []
            for numbers, counts, starts, fill, widths in lists:
                lengths.append(counts[rows])
                values.append(self._gathered(numbers, starts[rows], lengths[-1], fill, widths))
            columns = {name: column[rows] for name, column in entries.items()}
            if self.is_list:
                yield Batch(values[0], lengths[0], columns)
            else:
                yield Batch(dict(zip(self.lists, values)), dict(zip(self.lists, lengths)), columns)

    def _gathered(
        self,
        values: NDArray,
        starts: NDArray,
        lengths: NDArray,
        fill: NDArray | None,
        widths: NDArray | None,
    ) -> NDArray:
        if fill is None:
            return gather_runs(values, starts, lengths)
        width = int(_least_fitting(widths, lengths.max(initial=0)))
        return row_moves.pad(values, starts, lengths, width, fill, self.side)

    def batches(self, epoch: Epoch, start: int) -> Iterator[Batch]:
        """An epoch from one of its batches on. What must be measured is measured now."""
        if epoch.shard is not None and epoch.shard[1] > 1 and depends_on_arrival(self.bundles):
            raise ValueError(
                "a Dask DataFrame that was merged or shuffled comes in another order in each "
                "process, so shards of it would lose rows; write the table to files and read those"
            )
        schedule = self._schedule(epoch)
        pools = self._pools(schedule, self._skip(schedule, start), epoch.mix)
        return (batch for pool, dealt in pools for batch in self.batches_of(pool, dealt))
