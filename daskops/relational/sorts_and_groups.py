"""Sort a table's rows by keys, and group them. Both cut the keys' range at a sample of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskops import settings
from daskops.columns import tree
from daskops.columns.arrow.nested_types import from_numbers, make_lists
from daskops.columns.arrow.sort_keys import (
    Keys,
    begins_group,
    buckets_of,
    comparable,
    first_in_order,
    order_of,
    require_sortable,
    shortened,
)
from daskops.columns.weights import row_bytes
from daskops.graph import streams
from daskops.graph.computation import collect, compute
from daskops.graph.folds import folded
from daskops.graph.partitioning import Partitioning
from daskops.graph.shuffle import send_rows
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.block_cuts import merged_edges
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.ragged import Level
from daskops.plan import block_sizes
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn, of_arrays
from daskops.plan.row_export import arrow_bundles, schema_of
from daskops.relational.permutations import reordered

# With so many, a block's size is within about a fifth of the one that was aimed for.
_SAMPLES_A_BLOCK = 256
# Sorting needs this much for each row: its number, its destination and its rank.
_ROW_BYTES = 32


class _Key(NamedTuple):
    stream: Stream
    """Bundles of `comparable` arrays."""
    types: list[pa.DataType]

    @classmethod
    def of(cls, columns: dict[str, LazyColumn]) -> "_Key":
        if not columns:
            raise ValueError("a key needs at least one column")
        fields = [column.arrow_field(name) for name, column in columns.items()]
        for field in fields:
            require_sortable(field)
        stream = streams.apply(
            "keys", _comparable, *(column.arrow() for column in columns.values())
        )
        return cls(stream, [comparable(pa.nulls(0, field.type)).type for field in fields])


def _comparable(*columns: pa.Array) -> Bundle:
    return Bundle(map(comparable, columns))


def _numbered(block: int, keys: Bundle) -> Bundle:
    """Keys that all differ, and still sort as before. Equal ones can then be cut apart."""
    return Bundle((*keys, from_numbers(np.arange(len(keys[0])) + (block << 40))))


def _sample(block: int, keys: Bundle, weights: NDArray, spacing: float) -> tuple[Bundle, NDArray]:
    """The keys of the rows at one random byte in each `spacing` bytes, and how often each came."""
    running = np.cumsum(weights + _ROW_BYTES)
    total = running[-1] if len(running) else 0
    count = int(total / spacing) + 1
    places = (np.arange(count) + np.random.default_rng(block).random(count)) * spacing
    rows, hits = np.unique(np.searchsorted(running, places[places < total]), return_counts=True)
    return Bundle(map(shortened, tree.take(keys, rows))), hits


def _splitters(rows: Frame, keys: Stream, descending: Sequence[bool]) -> Bundle:
    """Distinct keys, in order, with about a block of rows between each two."""
    spacing = rows.partitioning.blocksize / _SAMPLES_A_BLOCK
    blocks = range(keys.count)
    weights = block_sizes.row_bytes(rows.partitioning, rows.contents())
    by_block, hits = zip(
        *collect(
            streams.apply("sample-sort-keys", _sample, keys, weights, each=blocks, spacing=spacing)
        )
    )
    samples = tree.concat(by_block)
    order = order_of(samples, descending)
    running = np.concatenate(hits)[order].cumsum()
    total = running.max(initial=0)
    parts = max(round(total / _SAMPLES_A_BLOCK), 1)
    places = np.unique(running.searchsorted(np.arange(1, parts) * total // parts, "right"))
    chosen = tree.take(samples, order[places])
    return tree.take(chosen, np.flatnonzero(begins_group(chosen)))


def _between(keys: Keys, splitters: Keys, descending: Sequence[bool]) -> NDArray:
    return (buckets_of(keys, splitters, descending) + 1) // 2


def _count(destinations: NDArray, weights: NDArray | None = None, *, count: int) -> NDArray:
    return np.bincount(destinations, weights, minlength=count)


def _directions(descending: bool | Sequence[bool], count: int) -> tuple[bool, ...]:
    flags = np.asarray(descending)
    if flags.dtype.kind not in "bi" or flags.shape not in ((), (count,)):
        raise TypeError(f"descending must be a bool, or one for each key, not {descending!r}")
    return tuple(map(bool, np.broadcast_to(flags, count)))


def _best(*blocks: Bundle, contents: int, count: int, descending: Sequence[bool]) -> Bundle:
    """The first rows, in order, of some neighbouring bundles of contents and then keys."""
    rows = tree.concat(blocks)
    return tree.take(rows, first_in_order(rows[contents:], count, descending))


def _best_in_block(keys: Bundle, *contents: Any, best: Callable[[Bundle], Bundle]) -> Bundle:
    return best(Bundle((*contents, *keys)))


class Sort:
    """Rows that are to be sorted. Nothing is computed until it is known whether all are wanted."""

    def __init__(
        self, rows: Frame, columns: dict[str, LazyColumn], descending: bool | Sequence[bool]
    ) -> None:
        self.rows, self._key = rows, _Key.of(columns)
        self._descending = _directions(descending, len(columns))

    def whole(self) -> Frame:
        """The keys are computed now, to cut the blocks."""
        rows, key, descending = self.rows, self._key, self._descending
        blocks = range(rows.partitioning.count)
        distinct = streams.apply("number", _numbered, key.stream, each=blocks)
        splitters = _splitters(rows, distinct, descending)
        shared = streams.from_objects("splitters", [splitters])
        destinations = streams.apply(
            "destinations", _between, distinct, shared, descending=descending
        )
        counts = streams.apply(
            "count-sorted-rows", _count, destinations, count=len(splitters[0]) + 1
        )
        sizes = tuple(np.sum(collect(counts), axis=0).tolist())
        return reordered(rows, key.stream, key.types, destinations, sizes, descending)

    def start(self, count: int) -> Frame:
        """Compute the first rows. Each block gives its own, and those are merged."""
        contents = [column.blocks.values for column in self.rows.contents()]
        best = partial(_best, contents=len(contents), count=count, descending=self._descending)
        by_block = streams.apply("top", _best_in_block, self._key.stream, *contents, best=best)
        (top,) = compute(folded("merge-top", best, by_block))
        columns = (streams.from_objects("top", [part]) for part in tree.renumbered(top, 0))
        return self.rows.map_contents(
            lambda column: column.held_in(next(columns), keeps_counts=False),
            self.rows.partitioning.with_sizes([tree.count_rows(top)]),
        )


def _require_within_limit(keys: Keys, nbytes: NDArray, limit: int) -> None:
    if len(nbytes) and nbytes.max() > limit:
        key = [column[int(nbytes.argmax())].as_py() for column in keys]
        raise ValueError(
            f"the group of the key {key[0] if len(key) == 1 else tuple(key)!r} has "
            f"{nbytes.max():.3g} bytes, and it becomes one row, so it is past the limit of "
            f"{limit:,}; if that is right, raise daskops.limits.block in dask.config"
        )


def _destinations(buckets: NDArray, edges: NDArray) -> NDArray:
    return np.searchsorted(edges, buckets, side="right") - 1


def _with_keys(keys: Bundle, columns: Bundle) -> Bundle:
    return Bundle((*columns, *keys))


def _grouped(arrived: Bundle, is_key: Sequence[bool], limit: int) -> Bundle:
    columns, keys = Bundle(arrived[: len(is_key)]), Bundle(arrived[len(is_key) :])
    order = order_of(keys)
    starts = np.flatnonzero(begins_group(tree.take(keys, order)))
    if sum(column.nbytes for column in columns) + 8 * len(order) * len(columns) > limit:
        nbytes = np.add.reduceat(row_bytes(columns)[order], starts)
        _require_within_limit(tree.take(keys, order[starts]), nbytes, limit)
    level = Level(np.diff(starts, append=len(order)))
    return Bundle(
        tree.take(column, order[starts]) if flag else make_lists(level, tree.take(column, order))
        for column, flag in zip(columns, is_key)
    )


def group_rows(table: Frame, names: Sequence[str]) -> Frame:
    key_columns = {name: table.find(name) for name in names}
    rows = replace(table.with_columns({**key_columns, **table.columns}), records=None)
    key = _Key.of(key_columns)
    splitters = _splitters(rows, key.stream, ())
    limit = settings.limits().block
    shared = streams.from_objects("splitters", [splitters])
    buckets = streams.apply("buckets", buckets_of, key.stream, shared)
    # A key that has more than a block of rows is a splitter, so it has a bucket of its own.
    count = 2 * len(splitters[0]) + 1
    weighing = streams.apply(
        "weigh-keys",
        _count,
        buckets,
        block_sizes.row_bytes(rows.partitioning, rows.contents()),
        count=count,
    )
    nbytes = np.sum(collect(weighing), axis=0)
    _require_within_limit(splitters, nbytes[1::2], limit)
    edges = np.array(merged_edges(nbytes.tolist(), rows.partitioning.blocksize))
    schema = schema_of(rows)
    arrived = send_rows(
        streams.apply("rows", _with_keys, key.stream, arrow_bundles(rows, "rows")),
        streams.apply("destinations", _destinations, buckets, edges=edges),
        len(edges) - 1,
        Bundle(pa.nulls(0, arrow_type) for arrow_type in (*schema.types, *key.types)),
    )
    is_key = [name in key_columns for name in schema.names]
    groups = streams.apply("group", _grouped, arrived, is_key=is_key, limit=limit)
    columns: dict[str, Any] = {}
    for index, field in enumerate(schema):
        grouped = field if is_key[index] else pa.field(field.name, pa.large_list(field.type))
        columns[field.name] = of_arrays(streams.unbundled(groups, index), grouped)
    metadata = rows.metadata.with_names({name: name for name in key_columns}).reordered()
    return Frame(
        partitioning=Partitioning.like(groups, None, rows.partitioning.blocksize),
        columns=columns,
        metadata=metadata,
    )
