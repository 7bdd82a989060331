"""Decode the rows that some spans hold, a page at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from daskops.arrow.memory import allocate
from daskops.arrow.unpack import Stored
from daskops.kernels.arrays import DType, NDArray, Shape, read_only
from daskops.parquet import levels, pages, values
from daskops.parquet.base import Leaf, Limits, ReadAt, Span, Unsupported

Run = tuple[int, Span]  # a number of rows, and where one leaf has them


class _Rows:
    """Collects lengths and null marks, dropping the rows of a page that are another block's."""

    def __init__(self, runs: Sequence[Run], limits: Limits) -> None:
        count = sum(rows for rows, _ in runs)
        limits.check("block", 8 * count)
        self.lengths = np.empty(count, np.int64)
        self.is_null: NDArray | None = None
        self._start = self._stop = self._next = 0

    def begin(self, count: int, span: Span) -> None:
        self._start, self._stop = self._stop, self._stop + count
        self._next, self._whole = self._start - (span.skip or 0), span.skip is None

    def add(self, page: levels.PageRows) -> range:
        """Take a page's rows; gives the items or slots of the page that belong to them."""
        row, count = self._next, len(page.lengths)
        self._next += count
        if self._whole and ((page.head and row == self._start) or self._next > self._stop):
            raise ValueError("its pages hold other rows than its footer says")
        low, high = min(max(self._start - row, 0), count), min(max(self._stop - row, 0), count)
        self.lengths[max(row + low, 0) : max(row + high, 0)] = page.lengths[low:high]
        if len(page.null_rows):
            if self.is_null is None:
                self.is_null = np.zeros(len(self.lengths), bool)
            self.is_null[
                row + page.null_rows[(page.null_rows >= low) & (page.null_rows < high)]
            ] = True
        stop = page.size - (int(page.lengths[high:].sum()) if high < count else 0)
        if self._start < row <= self._stop:
            if page.head:
                self.lengths[row - 1] += page.head
            return range(stop)
        return range(page.head + (int(page.lengths[:low].sum()) if low else 0), stop)

    def end(self) -> None:
        if self._next < self._stop:
            raise ValueError("its pages hold fewer rows than its footer says")


def _pages(
    read: ReadAt, runs: Sequence[Run], rows: _Rows, limits: Limits
) -> Iterator[pages.Page | None]:
    """The pages of each run, with None before each run's."""
    for count, span in runs:
        rows.begin(count, span)
        yield None
        yield from pages.walk(read, span, limits)
        rows.end()


class _LeafDecoder:
    """Writes one leaf's values to `out`, a page at each `step`."""

    def __init__(
        self,
        read: ReadAt,
        leaf: Leaf,
        runs: Sequence[Run],
        inner: Shape,
        out: NDArray,
        limits: Limits,
    ) -> None:
        self._read, self._leaf, self._out = read, leaf, out
        self._sizes = np.array([math.prod(inner[depth:]) for depth in range(len(inner))], np.int64)
        self._dictionary: NDArray | None = None
        self.rows = _Rows(runs, limits)
        self._pages = _pages(read, runs, self.rows, limits)
        self.filled = 0
        self.holes: list[NDArray] = []

    def step(self) -> bool:
        """Whether there was a data page left."""
        for page in self._pages:
            if page is None:
                self._dictionary = None
            elif page.kind != pages.DICTIONARY:
                self._decode(page, *pages.read_page(self._read, page))
                return True
            elif page.encoding in (values.PLAIN, values.PLAIN_DICTIONARY):
                entries = values.plain(
                    pages.read_page(self._read, page)[1], self._leaf.word, 0, page.entries
                )
                self._dictionary = read_only(entries.astype(self._out.dtype))
            else:
                raise Unsupported
        return False

    def _decode(self, page: pages.Page, encoded: pages.Levels, data: NDArray) -> None:
        found = levels.count_slots(encoded, page.entries, self._leaf)
        slots = self.rows.add(found)
        if len(self._sizes):
            levels.require_regular(
                encoded, page.entries, self._leaf, found.empties, slots, self.filled, self._sizes
            )
        place = self._out[self.filled : self.filled + len(slots)]
        if len(place) < len(slots):
            raise Unsupported  # the general path tells which row or size is wrong
        total = found.size - len(found.holes)
        decode = partial(
            values.decode, data, page.encoding, self._leaf.word, self._dictionary, total
        )
        if len(found.holes):
            self.holes.append(self.filled + _decode_around(found.holes, slots, place, decode))
        else:
            decode(slots.start, place)
        self.filled += len(slots)


@dataclass(frozen=True)
class Column:
    """A numeric list column: one leaf, or the real and imaginary ones."""

    leaves: tuple[Leaf, ...]
    dtype: DType
    limits: Limits

    def inner_sizes(self, read: ReadAt, chunk: Span) -> Shape | None:
        """The sizes of the inner lists, as the first item that shows them has them."""
        left = chunk.entries
        for page in pages.walk(read, chunk, self.limits):
            if page.kind != pages.DICTIONARY:
                left -= page.entries
                encoded = pages.read_levels(read, page)
                if sizes := levels.first_item_sizes(
                    encoded, page.entries, self.leaves[0], not left
                ):
                    return sizes
        return None

    def read_lengths(self, read: ReadAt, runs: Sequence[Run]) -> tuple[NDArray, NDArray | None]:
        """Row lengths and null marks from the first leaf's levels alone."""
        rows = _Rows(runs, self.limits)
        for page in _pages(read, runs, rows, self.limits):
            if page and page.kind != pages.DICTIONARY:
                encoded = pages.read_levels(read, page)
                rows.add(levels.count_items(encoded, page.entries, self.leaves[0]))
        return rows.lengths, rows.is_null

    def read(
        self,
        read: ReadAt,
        runs: Sequence[tuple[int, Sequence[Span]]],
        inner: Shape,
        items: int | None,
    ) -> Stored:
        """Decode runs of (rows, a span for each leaf) whose inner lists have the sizes `inner`."""
        if 0 in inner:
            raise Unsupported
        per_item, parts = math.prod(inner), len(self.leaves)
        room = sum(spans[0].entries for _, spans in runs)
        room = room if items is None else min(room, items * per_item)
        self.limits.check("block", room * parts * self.dtype.itemsize)
        out = allocate(room * parts, np.dtype(f"u{self.dtype.itemsize}"))
        decoders = [
            _LeafDecoder(
                read, leaf, [(n, spans[i]) for n, spans in runs], inner, out[i::parts], self.limits
            )
            for i, leaf in enumerate(self.leaves)
        ]
        # The leaves keep in step, so that each writes to memory that the other left in the cache.
        busy = list(decoders)
        while busy:
            if not (behind := min(busy, key=attrgetter("filled"))).step():
                busy.remove(behind)
        rows, slots = decoders[0].rows, decoders[0].filled
        if not all(np.array_equal(other.rows.lengths, rows.lengths) for other in decoders[1:]):
            raise ValueError("its real and imaginary parts have different lengths")
        if slots % per_item:
            raise Unsupported
        missing = np.zeros(slots * parts, bool) if any(leaf.holes for leaf in decoders) else None
        for part, leaf in enumerate(decoders):
            if missing is not None and leaf.holes:
                missing[np.concatenate(leaf.holes) * parts + part] = True
        out = out[: slots * parts]
        if slots < 0.95 * room:  # do not keep unused room alive, unknown to Dask
            out = out.copy()
        lengths = rows.lengths // per_item if per_item > 1 else rows.lengths
        return Stored(out.view(self.dtype), lengths, rows.is_null, missing)


def _decode_around(
    holes: NDArray, slots: range, place: NDArray, decode: Callable[[int, NDArray], None]
) -> NDArray:
    """Fill `place` with values and with zeros for the null ones; gives where those are."""
    before, upto = np.searchsorted(holes, [slots.start, slots.stop]).tolist()
    own = holes[before:upto].astype(np.int64) - slots.start
    packed = np.empty(len(place) - len(own), place.dtype)
    decode(slots.start - before, packed)
    present = np.ones(len(place), bool)
    present[own], place[own] = False, 0
    place[present] = packed
    return own
