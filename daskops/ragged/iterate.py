"""Bring a list to this process a few blocks at a time, computing the next few meanwhile."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask
import pyarrow as pa
from dask.delayed import Delayed
from dask.optimization import cull

from daskops.arrow.export import rows_field, to_record_batch
from daskops.ragged import streams
from daskops.ragged.rows import Rows
from daskops.ragged.streams import Stream

WINDOW = 4  # blocks computed at a time


def with_kept(rows: Rows, label: str) -> Stream:
    """Tuples of a block and its kept columns."""
    return streams.bundle(label, rows.data, *(kept.stream for kept in rows.columns.values()))


def _part_of(graph: dict[Any, Any], keys: Sequence[Any]) -> list[Delayed]:
    needed = cull(graph, list(keys))[0]
    return [Delayed(key, needed) for key in keys]


def windows(stream: Stream, order: Sequence[int], size: int) -> Iterator[tuple[Any, ...]]:
    """The blocks in `order`, `size` at a time."""
    keys = [(stream.name, i) for i in order]
    if not keys:
        return
    # Optimised once: asking the array for each window would walk its whole graph each time.
    graph, needs = cull(dict(stream.__dask_optimize__(stream.__dask_graph__(), keys)), keys)
    if len(keys) > size:
        # What every block needs, such as a mean over all rows, is computed once and kept.
        uses = Counter(key for needed in needs.values() for key in set(needed))
        shared = [key for key, count in uses.items() if count >= len(keys)]
        for held in dask.persist(*_part_of(graph, shared), optimize_graph=False):
            graph[held.key] = held.dask[held.key]

    def compute(start: int) -> tuple[Any, ...]:
        return tuple(
            dask.compute(*_part_of(graph, keys[start : start + size]), optimize_graph=False)
        )

    with ThreadPoolExecutor(1, "daskops-prefetch") as pool:
        coming = pool.submit(compute, 0)
        for start in range(size, len(keys), size):
            ready = coming.result()
            coming = pool.submit(compute, start)
            yield ready
        yield coming.result()


def arrow_schema(rows: Rows, name: str) -> pa.Schema:
    if name in rows.columns:
        raise ValueError(
            f"the rows and a kept column are both named {name!r}; pass another column="
        )
    kept = [column.arrow_field(own) for own, column in rows.columns.items()]
    return pa.schema([rows_field(name, rows.dtype, rows.length, rows.inner), *kept])


def arrow_reader(rows: Rows) -> pa.RecordBatchReader:
    schema = arrow_schema(rows, rows.name)
    batches = (
        to_record_batch(schema, block, kept)
        for window in windows(with_kept(rows, "to-arrow"), range(rows.block_count), WINDOW)
        for block, *kept in window
    )
    return pa.RecordBatchReader.from_batches(schema, batches)
