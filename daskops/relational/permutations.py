"""Put a table's rows in another order: a random one, that of some positions, or that of keys."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from daskops.columns import tree, types
from daskops.columns.arrow.nested_types import from_numbers
from daskops.columns.arrow.sort_keys import order_of
from daskops.compute.random_generators import Seed, seed_words
from daskops.graph import selections, streams
from daskops.graph.alignment import check_size
from daskops.graph.computation import collect, in_parallel
from daskops.graph.shuffle import send_rows
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.block_cuts import Counts, cut_rows
from daskops.kernels.hash_functions import random_keys
from daskops.kernels.ndarrays import NDArray
from daskops.plan import block_sizes
from daskops.plan.frame import Frame

# Up to this many parts for each old and new block, positions are taken straight from the blocks.
_MOST_PARTS_A_BLOCK = 4
_MOST_COUNTING_JOBS = 64


def _with_keys(keys: Bundle, *contents: Any) -> Bundle:
    return Bundle((*contents, *keys))


def _in_order(
    place: tuple[int, int], arrived: Bundle, contents: int, descending: Sequence[bool]
) -> Bundle:
    first_row, size = place
    check_size(tree.count_rows(arrived), size, "the key, which has changed since it was counted,")
    order = order_of(arrived[contents:], descending)
    return tree.renumbered(tree.take(Bundle(arrived[:contents]), order), first_row)


def reordered(
    rows: Frame,
    keys: Stream,
    key_types: Sequence[pa.DataType],
    destinations: Stream,
    sizes: Counts,
    descending: Sequence[bool] = (),
) -> Frame:
    """Send each row to its destination, which has `sizes` rows, and sort it there by its keys.

    All the columns travel together. If each went alone, Dask would have to hold the whole of one
    until another had arrived.
    """
    columns = rows.contents()
    contents = [column.blocks.values for column in columns]
    empty = [types.no_rows(column.type) for column in columns]
    no_rows = Bundle((*empty, *(pa.nulls(0, key_type) for key_type in key_types)))
    bundles = streams.apply("rows", _with_keys, keys, *contents)
    arrived = send_rows(bundles, destinations, len(sizes), no_rows)
    places = list(zip(accumulate(sizes, initial=0), sizes))
    options = {"contents": len(contents), "descending": tuple(descending)}
    ordered = streams.apply("order", _in_order, arrived, each=places, **options)
    moved = (streams.unbundled(ordered, index) for index in range(len(contents)))
    result = rows.map_contents(
        lambda column: column.held_in(next(moved), keeps_counts=False),
        rows.partitioning.with_sizes(sizes),
    )
    return block_sizes.without_empty_blocks(replace(result, metadata=rows.metadata.reordered()))


def _random_keys(place: tuple[int, int], words: NDArray) -> Bundle:
    return Bundle([from_numbers(random_keys(*place, words))])


def _random_destinations(place: tuple[int, int], words: NDArray, count: int) -> NDArray:
    """By the keys' highest bits, so that the blocks are in the keys' order too."""
    return ((random_keys(*place, words) >> 32) * count >> 32).view(np.int64)


def _count_arrivals(places: Sequence[tuple[int, int]], words: NDArray, count: int) -> NDArray:
    counts = (
        np.bincount(_random_destinations(place, words, count), minlength=count) for place in places
    )
    return sum(counts, np.zeros(count, np.int64))


def shuffle(rows: Frame, seed: Seed) -> Frame:
    """The rows in the order of a hash of the seed and their number, which no cut changes."""
    words = seed_words(seed)
    sizes = rows.partitioning.measure()
    places = list(zip(accumulate(sizes, initial=0), sizes))
    count = max(sum(size > 0 for size in sizes), 1)
    counting = partial(_count_arrivals, words=words, count=count)
    jobs = [places[i::_MOST_COUNTING_JOBS] for i in range(min(len(places), _MOST_COUNTING_JOBS))]
    is_quick = sum(sizes) <= 2**22
    arrivals = (
        counting(places) if is_quick else sum(in_parallel("count-shuffled-rows", counting, jobs))
    )
    keys = streams.apply("random-keys", _random_keys, each=places, words=words)
    destinations = streams.apply(
        "destinations", _random_destinations, each=places, words=words, count=count
    )
    return reordered(rows, keys, [pa.uint64()], destinations, tuple(np.asarray(arrivals).tolist()))


def _weights_at(rows: Frame, positions: NDArray) -> NDArray:
    distinct, places = np.unique(positions, return_inverse=True)
    blocks = selections.blocks_holding(rows.partitioning, distinct)
    edges = np.concatenate([[0], np.flatnonzero(np.diff(blocks)) + 1, [len(distinct)]])
    chosen = selections.by_positions(rows.partitioning, distinct, edges).stream(
        block_sizes.row_bytes(rows.partitioning, rows.contents())
    )
    return np.concatenate(collect(chosen))[places]


def _as_keys(places: NDArray) -> Bundle:
    return Bundle([from_numbers(places)])


def _blocks_of(places: NDArray, edges: NDArray) -> NDArray:
    return np.searchsorted(edges, places, side="right") - 1


def _take_scattered(rows: Frame, positions: NDArray, weights: NDArray, edges: NDArray) -> Frame:
    """Take the rows in their old order, repeats included, and then send each to its place."""
    places = np.argsort(positions, kind="stable")
    old_edges = cut_rows(weights[places], rows.partitioning.blocksize)
    taken = rows.moved(selections.by_positions(rows.partitioning, positions[places], old_edges))
    by_block = streams.from_objects("places", [places[a:b].copy() for a, b in pairwise(old_edges)])
    keys = streams.apply("keys", _as_keys, by_block)
    destinations = streams.apply("destinations", _blocks_of, by_block, edges=edges)
    return reordered(taken, keys, [pa.int64()], destinations, tuple(np.diff(edges).tolist()))


def take_rows(rows: Frame, indices: NDArray) -> Frame:
    """The rows at some positions. They are weighed now, unless they are sure to fit in a block."""
    positions = selections.positions_within(rows.partitioning, indices)
    blocks = selections.blocks_holding(rows.partitioning, positions)
    edges = np.array([0, len(positions)])
    used = len(np.unique(blocks))
    if used > 1 or len(np.unique(positions)) < len(positions):
        weights = _weights_at(rows, positions)
        edges = cut_rows(weights, rows.partitioning.blocksize)
        parts = sum(len(np.unique(blocks[a:b])) for a, b in pairwise(edges))
        if parts > _MOST_PARTS_A_BLOCK * (used + len(edges) - 1):
            return _take_scattered(rows, positions, weights, edges)
    return rows.moved(selections.by_positions(rows.partitioning, positions, edges))
