"""Decode the rows that some spans hold, a page at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.arrow.unpack import Stored
from daskops.kernels.arrays import DType, NDArray, Shape, read_only
from daskops.parquet import levels, pages, values
from daskops.parquet.base import Leaf, Limits, ReadAt, Span, Unsupported

Run = tuple[int, Span]  # a number of rows, and where one leaf has them


class _Rows:
    """Collects lengths and null marks, dropping the rows of a page that are another block's."""

    def __init__(self, count: int) -> None:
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
        low, high = (min(max(edge - row, 0), count) for edge in (self._start, self._stop))
        self.lengths[max(row + low, 0) : max(row + high, 0)] = page.lengths[low:high]
        if len(page.null_rows):
            if self.is_null is None:
                self.is_null = np.zeros(len(self.lengths), bool)
            self.is_null[
                row + page.null_rows[(page.null_rows >= low) & (page.null_rows < high)]
            ] = True
        stop = page.head + int(page.lengths[:high].sum())
        if self._start < row <= self._stop:
            self.lengths[row - 1] += page.head
            return range(stop)
        return range(page.head + int(page.lengths[:low].sum()), stop)

    def end(self) -> None:
        if self._next < self._stop:
            raise ValueError("its pages hold fewer rows than its footer says")


class _Decoded(NamedTuple):
    rows: _Rows
    slots: int
    holes: list[NDArray]


@dataclass(frozen=True)
class Column:
    """A numeric list column: one leaf, or the real and imaginary ones."""

    leaves: tuple[Leaf, ...]
    dtype: DType
    limits: Limits

    def _pages(self, read: ReadAt, runs: Sequence[Run], rows: _Rows) -> Iterator[pages.Page | None]:
        """The pages of each run, with None before each run's."""
        for count, span in runs:
            rows.begin(count, span)
            yield None
            yield from pages.walk(read, span, self.limits)
            rows.end()

    def read_lengths(self, read: ReadAt, runs: Sequence[Run]) -> tuple[NDArray, NDArray | None]:
        """Row lengths and null marks from the first leaf's levels alone."""
        rows = _Rows(self._checked_rows(runs))
        for page in self._pages(read, runs, rows):
            if page and page.kind != pages.DICTIONARY:
                rows.add(
                    levels.count_items(pages.read_levels(read, page), page.entries, self.leaves[0])
                )
        return rows.lengths, rows.is_null

    def _checked_rows(self, runs: Sequence[Run]) -> int:
        count = sum(rows for rows, _ in runs)
        self.limits.check("block", 8 * count)
        return count

    def _read_leaf(
        self, read: ReadAt, leaf: Leaf, runs: Sequence[Run], sizes: NDArray, out: NDArray
    ) -> _Decoded:
        rows, filled, all_holes = _Rows(self._checked_rows(runs)), 0, []
        dictionary = None
        for page in self._pages(read, runs, rows):
            if page is None:
                dictionary = None
                continue
            encoded_levels, data = pages.read_page(read, page)
            if page.kind == pages.DICTIONARY:
                if page.encoding not in (values.PLAIN, values.PLAIN_DICTIONARY):
                    raise Unsupported
                dictionary = read_only(
                    values.plain(data, leaf.word, 0, page.entries).astype(out.dtype)
                )
                continue
            found = levels.count_slots(encoded_levels, page.entries, leaf)
            slots = rows.add(found)
            if len(sizes):
                levels.require_regular(
                    encoded_levels, page.entries, leaf, found.empties, slots, filled, sizes
                )
            if filled + len(slots) > len(out):
                raise Unsupported  # the general path tells which row or size is wrong
            place = out[filled : filled + len(slots)]
            total = page.entries - len(found.empties) - len(found.holes)

            def decode(skip: int, into: NDArray) -> None:
                values.decode(data, page.encoding, leaf.word, dictionary, total, skip, into)  # noqa: B023

            if len(found.holes):
                all_holes.append(filled + _decode_around(found.holes, slots, place, decode))
            else:
                decode(slots.start, place)
            filled += len(slots)
        return _Decoded(rows, filled, all_holes)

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
        sizes = np.array([math.prod(inner[depth:]) for depth in range(len(inner))], np.int64)
        room = sum(spans[0].entries for _, spans in runs)
        room = room if items is None else min(room, items * per_item)
        nbytes = room * parts * self.dtype.itemsize
        self.limits.check("block", nbytes)
        # Arrow's pool hands freed blocks out again; new pages from the system cost a fault each.
        out = np.frombuffer(pa.allocate_buffer(nbytes), f"u{self.dtype.itemsize}")
        decoded = [
            self._read_leaf(
                read, leaf, [(rows, spans[part]) for rows, spans in runs], sizes, out[part::parts]
            )
            for part, leaf in enumerate(self.leaves)
        ]
        rows, slots, _ = decoded[0]
        if not all(np.array_equal(other.rows.lengths, rows.lengths) for other in decoded[1:]):
            raise ValueError("its real and imaginary parts have different lengths")
        if slots % per_item:
            raise Unsupported
        missing = np.zeros(slots * parts, bool) if any(leaf.holes for leaf in decoded) else None
        for part, leaf in enumerate(decoded):
            if missing is not None and leaf.holes:
                missing[np.concatenate(leaf.holes) * parts + part] = True
        out = out[: slots * parts]
        if slots < 0.8 * room:  # do not keep much unused room alive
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
