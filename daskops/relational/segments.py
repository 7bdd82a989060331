"""Make a row of each run of true in a flat mask.

A first pass finds each block's runs. Only its first and its last can go on in other blocks, so the
client gets those two and a count of the rest, and joins them. A second pass finds the inner runs
again and takes the values, which then move to the block in which their segment starts. Where runs
are few the client gets them all, and the second pass needs no mask.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskops.columns.origin import Origin
from daskops.columns.tree import Column, Leaf, List
from daskops.columns.types import ListType, NumpyType
from daskops.graph import streams
from daskops.graph.alignment import check_size, common_partitioning, cut_array
from daskops.graph.computation import collect
from daskops.graph.entries import Dense, as_numpy, entries_of
from daskops.graph.gather import recut_stream, some_blocks
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.block_cuts import Counts, in_steps, merged_edges
from daskops.kernels.ndarrays import NDArray, with_plain_bools
from daskops.kernels.runs import gather_runs, offsets_of
from daskops.plan.block_sizes import TOLERATED_EXCESS, require_within_limit
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import Blocks, LazyColumn
from daskops.plan.values_per_block import ValueCounts

_ROW_BYTES = 16  # a start and a length
_MOST_RUNS_ON_THE_CLIENT = 2**16
Span = tuple[int, int]


class _Rule(NamedTuple):
    min_length: int
    max_gap: int


def _runs(mask: NDArray, max_gap: int) -> NDArray:
    """A start and a stop for each, with those that are near enough joined."""
    mask = with_plain_bools(as_numpy(mask).astype(bool, copy=False))
    changes = np.flatnonzero(mask[1:] != mask[:-1]) + 1
    ends = np.flatnonzero(mask[:1]), changes, np.flatnonzero(mask[-1:]) + len(mask)
    edges = np.concatenate(ends)
    if max_gap and len(edges):
        gaps = edges[1:-1].reshape(-1, 2)
        wide = gaps[gaps[:, 1] - gaps[:, 0] > max_gap]
        edges = np.concatenate([edges[:1], wide.reshape(-1), edges[-1:]])
    return edges.reshape(-1, 2)


def _inner(runs: NDArray, min_length: int) -> NDArray:
    """The segments that no other block can change."""
    runs = runs[1:-1]
    return runs[runs[:, 1] - runs[:, 0] >= min_length]


class _Survey(NamedTuple):
    outer: list[Span]
    """The runs that the client gets: the first and the last, and the others if they are few."""
    rows: int
    values: int
    longest: Span


def _survey(place: Span, mask: NDArray, rule: _Rule, few: int) -> _Survey:
    first, size = place
    check_size(len(mask), size, "the mask")
    runs = _runs(mask, rule.max_gap) + first
    inner = _inner(runs, rule.min_length)
    outer = runs[:: max(len(runs) - 1, 1)].tolist()
    if len(inner) <= few:
        return _Survey([*outer[:1], *inner.tolist(), *outer[1:]], 0, 0, (0, 0))
    lengths = inner[:, 1] - inner[:, 0]
    return _Survey(outer, len(inner), int(lengths.sum()), inner[lengths.argmax()].tolist())


def _outer_segments(surveys: Sequence[_Survey], rule: _Rule) -> list[Span]:
    spans: list[Span] = []
    for survey in surveys:
        for number, (start, stop) in enumerate(survey.outer):
            if spans and not number and start - spans[-1][1] <= rule.max_gap:
                start = spans.pop()[0]
            spans.append((start, stop))
    return [(start, stop) for start, stop in spans if stop - start >= rule.min_length]


@dataclass
class _Share:
    """What one block of the signal has of the segments."""

    first: int
    stop: int
    rows: int
    """The segments that start in it."""
    values: int
    """All their values, in later blocks too."""
    held: int
    """Its values that are in any segment."""
    has_inner: bool
    """Whether it has segments that the client does not know."""
    outer: list[Span] = field(default_factory=list)
    """The outer segments that it has a part of."""


def _shares(surveys: Sequence[_Survey], outer: Sequence[Span], offsets: list[int]) -> list[_Share]:
    places = pairwise(offsets)
    shares = [_Share(*at, s.rows, s.values, s.values, s.rows > 0) for at, s in zip(places, surveys)]
    for start, stop in outer:
        first, last = (bisect_right(offsets, position) - 1 for position in (start, stop - 1))
        shares[first].rows += 1
        shares[first].values += stop - start
        for share in shares[first : last + 1]:
            share.outer.append((start, stop))
            share.held += min(stop, share.stop) - max(start, share.first)
    return shares


def _cut_out(share: _Share, values: NDArray, *mask: NDArray, rule: _Rule) -> Bundle:
    """The spans that start in a block, and its values that are in any."""
    check_size(len(values), share.stop - share.first, "values")
    spans = np.array(share.outer, np.int64).reshape(-1, 2)
    if share.has_inner:
        inner = _inner(_runs(mask[0], rule.max_gap), rule.min_length) + share.first
        spans = np.insert(inner, np.searchsorted(inner[:, 0], spans[:, 0]), spans, axis=0)
    starts, stops = (np.clip(spans, share.first, share.stop) - share.first).T
    held = gather_runs(as_numpy(values), starts, stops - starts)
    if len(held) != share.held:
        raise ValueError("the mask has changed since its segments were found; persist() it first")
    return Bundle((spans[spans[:, 0] >= share.first], held))


def _starts(first_row: int, spans: NDArray) -> Column:
    return Leaf(spans[:, 0].copy(), origin=Origin(first_row))


def _lists(first_row: int, spans: NDArray, values: NDArray) -> Column:
    return List(spans[:, 1] - spans[:, 0], Leaf(values), origin=Origin(first_row))


def _common_sizes(values: Dense, mask: Dense, most: int) -> Counts:
    named = [("values", entries_of(values).rows), ("the mask", entries_of(mask).rows)]
    change, _ = common_partitioning(named)
    sizes = (change.partitioning if change else named[0][1]).measure()
    return sizes if max(sizes) <= TOLERATED_EXCESS * most else in_steps(sizes, most)


def _table(pieces: Stream, shares: Sequence[_Share], entry: NumpyType, blocksize: int) -> Frame:
    """Segments may be few, so neighbouring blocks' are put together."""
    rows, values, held = zip(*((share.rows, share.values, share.held) for share in shares))
    weights = np.multiply(rows, _ROW_BYTES) + np.multiply(values, entry.value_bytes)
    firsts = merged_edges(weights.tolist(), blocksize)[:-1]
    sizes, counts = (tuple(np.add.reduceat(each, firsts).tolist()) for each in (rows, values))
    spans = recut_stream(streams.unbundled(pieces, 0), rows, sizes)
    flat = recut_stream(streams.unbundled(pieces, 1), held, counts)
    partitioning = Partitioning.known(sizes, blocksize)
    starts = streams.apply("starts", _starts, spans, each=partitioning.first_rows())
    lists = streams.apply("segments", _lists, spans, flat, each=partitioning.first_rows())
    columns = {
        "start": LazyColumn.of(NumpyType(np.dtype(np.int64)), starts),
        "values": LazyColumn.of(ListType(entry), Blocks(lists, None, ValueCounts((counts,)))),
    }
    return Frame(partitioning=partitioning, columns=columns)


def segments(values: Dense, mask: Dense, min_length: int, max_gap: int, blocksize: int) -> Frame:
    rule, entry = _Rule(min_length, max_gap), NumpyType(values.dtype, entries_of(values).inner)
    sizes = _common_sizes(values, mask, max(blocksize // max(entry.value_bytes, 1), 1))
    signal, marks = (cut_array(array, sizes, "", "") for array in (values, mask))
    offsets = offsets_of(sizes).tolist()
    places, few = list(zip(offsets, sizes)), _MOST_RUNS_ON_THE_CLIENT // len(sizes)
    surveys = collect(streams.apply("find-runs", _survey, marks, each=places, rule=rule, few=few))
    outer = _outer_segments(surveys, rule)
    start, stop = max([*outer, *(s.longest for s in surveys)], key=lambda s: s[1] - s[0])
    require_within_limit(f"the segment that starts at {start}", (stop - start) * entry.value_bytes)

    shares = _shares(surveys, outer, offsets)
    inputs = (signal, marks) if any(share.has_inner for share in shares) else (signal,)
    pieces = streams.apply("cut-segments", _cut_out, *inputs, each=shares, rule=rule)
    needed = [block for block, share in enumerate(shares) if share.held] or [0]
    chosen = some_blocks(pieces, needed)
    assert chosen is not None
    return _table(chosen, [shares[block] for block in needed], entry, blocksize)
