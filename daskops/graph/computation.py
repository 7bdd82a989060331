"""Compute streams: for a result, for planning, or into memory."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

from daskops.columns.tree import Column
from daskops.graph import kept_streams, repeatability, streams
from daskops.graph.fork_safety import survive_forks
from daskops.graph.kept_blocks import keep, keep_with_relatives
from daskops.graph.layers import as_objects, may_optimise
from daskops.graph.streams import Bundle, Given, Stream, boxed

_MOST_TASKS, _MOST_JOBS_A_TASK = 256, 1000

survive_forks()


def compute(stream: Stream, scheduler: str | None = None) -> list[Any]:
    """Every block, computed by default on the current scheduler."""
    boxes = as_objects(streams.apply(stream.label, boxed, stream))
    return list(boxes.compute(scheduler=scheduler, optimize_graph=may_optimise(boxes)))


def collect(stream: Stream, scheduler: str | None = None) -> list[Any]:
    """`compute` for a step in planning, whose findings must still hold when the job runs."""
    with kept_streams.undone_on_failure(stream):
        keep(stream, range(stream.count), 1, is_relied_on=True)
        return compute(stream, scheduler)


def peek(stream: Stream) -> list[Any]:
    """`compute` for a look at some rows, for which a job need not run users' functions again."""
    with kept_streams.undone_on_failure(stream):
        keep(stream, range(stream.count), 1, is_relied_on=False)
        return compute(stream)


def from_graph(name: str, count: int, graph: HighLevelGraph) -> Stream:
    """The blocks of a user's collection."""
    stream = streams.given(name, count, graph)
    if not (origins := repeatability.unrepeatable_steps(graph)):
        return stream
    if repeatability.has_shuffle(origins):
        # It would come out otherwise if it were computed again to agree with another graph.
        origins = {name: set().union(*origins.values())}
    earlier = kept_streams.relatives(origins)
    for copy in earlier:
        if copy.stream.inputs[0].name == name:
            return replace(copy.stream, claim=copy)
    kept = kept_streams.kept(stream, origins)
    if any(copy.places or copy.stream.checksums for copy in earlier):
        keep_with_relatives(kept)
    return kept


def persist(stream: Stream) -> Stream:
    """What may not repeat is kept first, so that its other uses agree with these blocks."""
    with kept_streams.undone_on_failure(stream):
        keep(stream, range(stream.count), 1, is_relied_on=True)
    array = as_objects(stream)
    persisted = array.persist(optimize_graph=may_optimise(array))
    return _given(persisted.name, stream.count, persisted.dask)


def _given(name: str, count: int, graph: HighLevelGraph) -> Given:
    repeatability.TRUSTED.update(graph.layers)
    blocks = [graph[name, block] for block in range(count)]
    are_here = all(isinstance(block, Column | Bundle) for block in blocks)  # and not futures
    local_blocks = blocks if are_here else None
    return Given(name=name, count=count, graph=graph, is_persisted=True, held=local_blocks)


def rebuilt(stream: Stream, name: str, tasks: Mapping[Any, Any], ndim: int = 1) -> Stream:
    """A stream's blocks, from the graph of a collection that Dask has persisted or optimised."""
    graph = tasks
    if not isinstance(graph, HighLevelGraph):
        graph = HighLevelGraph({name: dict(tasks)}, {name: set()})
    if ndim != 1:
        flat = f"rows-of-{name}"
        keys: Iterable[Any] = ((name, i, *[0] * ndim)[: 1 + ndim] for i in range(stream.count))
        aliases: Any = {(flat, i): Alias((flat, i), key) for i, key in enumerate(keys)}
        graph = HighLevelGraph(
            {**graph.layers, flat: aliases}, {**graph.dependencies, flat: {name}}
        )
        name = flat
    return (from_graph if kept_streams.kept_behind(stream) else _given)(name, stream.count, graph)


def _run_all(jobs: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    return [function(job) for job in jobs]


def in_parallel(label: str, function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """``function(job)`` for each job, on the current scheduler."""
    if not jobs:
        return []
    size = min(-(-len(jobs) // _MOST_TASKS), _MOST_JOBS_A_TASK)
    each = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    tasks = streams.apply(label, _run_all, each=each, token=uuid.uuid4().hex, function=function)
    return [result for results in compute(tasks) for result in results]
