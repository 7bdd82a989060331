"""Run a user's function on record batches, and its ``setup=`` once in each process."""

import os
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import pyarrow as pa
from dask.utils import funcname

from daskops.columns.arrow import array_rows as arrow_rows
from daskops.columns.arrow.nested_types import leaves_of
from daskops.compute.random_generators import Seeding, Watched, noting_rows, seeded_generators_in
from daskops.graph import streams
from daskops.graph.computation import compute
from daskops.graph.kept_streams import kept
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Bundle
from daskops.kernels.block_cuts import in_steps, without_empty
from daskops.kernels.runs import offsets_of
from daskops.plan import block_sizes, row_export
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import of_arrays
from daskops.relational.returned_batches import as_batch, detached, joined

# A task holds the results of all its batches, so with `batch_rows` it gets only so many.
_BATCHES_A_TASK = 16
_MOST_TASKS_ADDED = 20_000
_ROWS_TRIED = 100


class Setup:
    """A process has one of each, however often it is unpickled. The result goes when that does."""

    def __init__(self, function: Watched, token: str | None = None) -> None:
        self._function = function
        self._is_copy = token is not None
        self._token = token or uuid.uuid4().hex
        self._by_process: dict[int, tuple[threading.Lock, list[Any]]] = {}
        if not self._is_copy:
            _KNOWN[self._token] = self

    def result(self) -> Any:
        # A forked child sets up anew: a connection or a GPU's state cannot be shared.
        lock, results = self._by_process.setdefault(os.getpid(), (threading.Lock(), []))
        with lock:
            if not results:
                results.append(self._function.function())
                if self._is_copy:
                    _RECENT_COPIES.append(self)
        return results[0]

    def generators(self) -> list[Any]:
        """Those in its result that start alike in every process that sets up."""
        return seeded_generators_in(self.result()) if self._function.is_copy else []

    def fingerprinted(self) -> object:
        return (self._function,)

    def __reduce__(self) -> tuple[Callable[..., "Setup"], tuple[Watched, str]]:
        return _unpickled, (self._function, self._token)


_KNOWN: weakref.WeakValueDictionary[str, Setup] = weakref.WeakValueDictionary()
# A worker never learns that a table is gone, so it keeps a few from one task to the next.
_RECENT_COPIES: deque[Setup] = deque(maxlen=8)


def _unpickled(function: Watched, token: str) -> Setup:
    return _KNOWN.setdefault(token, Setup(function, token))


@dataclass(frozen=True, kw_only=True)
class BatchFunction:
    function: Watched
    setup: Setup | None
    seeding: Seeding | None
    batch_rows: int | None
    schema: pa.Schema | None
    is_declared: bool
    """Whether the schema is the user's, and not that of a trial."""

    def __call__(self, batch: pa.RecordBatch, first_row: int, rows: str) -> dict[str, pa.Array]:
        more = [] if self.setup is None else [self.setup.result()]
        rng = {} if self.seeding is None else {"rng": self.seeding.generator(first_row)}
        set_up = [] if self.setup is None else self.setup.generators()
        with self.function.watching(set_up), noting_rows(lambda: f"map_batches was at {rows}"):
            result = self.function.function(batch, *more, **rng)
            return as_batch(result, self.schema, self.is_declared)


def _mapped(
    place: tuple[int, int | None], bundle: Bundle, input_schema: pa.Schema, call: BatchFunction
) -> Bundle:
    assert call.schema is not None
    block, first_row = place
    results: list[Iterable[pa.Array]] = []
    row = first_row or 0
    for whole in row_export.as_batches(bundle, input_schema):
        for size in filter(None, in_steps([len(whole)], call.batch_rows or len(whole))):
            rows = f"rows {row} to {row + size - 1}" + (f" of block {block}" * (first_row is None))
            if results:  # the function may write to the same memory again
                results[-1] = detached(results[-1], whole.columns)
            results.append(call(whole[:size], row, rows).values())
            whole, row = whole[size:], row + size
    results = results or [[pa.nulls(0, field.type) for field in call.schema]]
    return Bundle(map(joined, zip(*results)))


def _tried_schema(frame: Frame, call: BatchFunction) -> pa.Schema:
    first = row_export.to_arrow(frame, min(call.batch_rows or _ROWS_TRIED, _ROWS_TRIED))
    arrays = [arrow_rows.concat(column.chunks or [pa.nulls(0, column.type)]) for column in first]
    batch = pa.RecordBatch.from_arrays(arrays, names=first.column_names)
    trial = partial(call, first_row=0, rows=f"its trial of the first {len(batch)} rows")
    if dask.get_annotations():  # it may need what only some workers have
        tried = streams.apply("trial", trial, streams.from_objects("rows", [batch]))
        (columns,) = compute(streams.annotated(tried))
    else:
        columns = trial(batch)
    for name, array in columns.items():
        is_passed_on = name in first.column_names and first[name].type == array.type
        if not is_passed_on and any(pa.types.is_null(leaf.type) for leaf in leaves_of(array)):
            raise ValueError(
                f"the first rows do not show the type of the column {name!r}; pass schema="
            )
    return pa.schema((name, array.type) for name, array in columns.items())


def _in_whole_batches(frame: Frame, batch_rows: int, must_align: bool) -> Frame:
    """In blocks of few batches. If they must align, batches do not depend on the old blocks."""
    old = frame.partitioning
    most = _BATCHES_A_TASK * batch_rows
    if not must_align and old.row_bound is not None and old.row_bound <= most:
        return frame
    edges = offsets_of(old.measure())
    total = int(edges[-1])
    if must_align:
        edges[:-1] -= edges[:-1] % batch_rows
    step = max(most, total // _MOST_TASKS_ADDED // batch_rows * batch_rows)
    sizes = without_empty(in_steps((edges[1:] - edges[:-1]).tolist(), step))
    return block_sizes.resized(frame, sizes)


def map_batches(frame: Frame, call: BatchFunction) -> Frame:
    schema = _tried_schema(frame, call) if call.schema is None else call.schema
    if call.batch_rows is not None:
        frame = _in_whole_batches(frame, call.batch_rows, must_align=call.seeding is not None)
    elif call.seeding is not None:
        frame = block_sizes.resized(frame, frame.partitioning.measure())
    label = funcname(call.function.function).strip("<>_")
    mapped = streams.apply(
        label,
        _mapped,
        row_export.arrow_bundles(frame, "batches"),
        each=list(enumerate(frame.partitioning.first_rows())),
        token=uuid.uuid4().hex,
        input_schema=row_export.schema_of(frame),
        call=replace(call, schema=schema),
    )
    results = kept(streams.annotated(mapped))
    return Frame(
        partitioning=Partitioning.like(results, None, frame.partitioning.blocksize),
        columns={f.name: of_arrays(streams.unbundled(results, i), f) for i, f in enumerate(schema)},
    )
