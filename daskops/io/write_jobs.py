"""Run a write now, or make it a lazy result that can share a pass with others.

Either way it has three steps: begin, write the blocks, and commit. A write that runs now begins and
commits in this process. A lazy one does both in tasks, so nothing exists until it is computed.
"""

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeAlias

import dask.array as da

from daskops.graph import failures, streams
from daskops.graph.computation import compute, in_parallel
from daskops.graph.folds import gathered
from daskops.graph.layers import as_objects, may_optimise
from daskops.graph.placement import current_worker
from daskops.graph.streams import Stream, boxed
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.output import Output


class Written(NamedTuple):
    """What a writer returns."""

    rows: int
    values: int
    """What the rows' lengths add up to; for a table, in all its list columns."""
    nbytes: int
    """The size of the data files."""


class LazyWrite:
    """What a writer returns with ``compute=False``. Computing it gives a `Written`."""

    def __init__(self, result: da.Array, label: str) -> None:
        """The one block of `result` is an array that holds the `Written`."""
        self._result, self._label = result, label

    def compute(self, **options: Any) -> Written:
        """Write the output. The options are those of ``dask.compute``."""
        options.setdefault("optimize_graph", may_optimise(self._result))
        return _unboxed([self._result.compute(**options)])

    def __repr__(self) -> str:
        return f"LazyWrite<{self._label}>"

    def __dask_graph__(self) -> Mapping[Any, Any]:
        return self._result.__dask_graph__()

    def __dask_layers__(self) -> Sequence[str]:
        return self._result.__dask_layers__()

    def __dask_keys__(self) -> list[Any]:
        return self._result.__dask_keys__()

    def __dask_tokenize__(self) -> str:
        return str(self._result.name)

    def __dask_postcompute__(self) -> tuple[Callable[..., Written], tuple[object, ...]]:
        return _unboxed, ()

    def __dask_postpersist__(self) -> tuple[Callable[..., "LazyWrite"], tuple[object, ...]]:
        return self._rebuilt, ()

    def _rebuilt(self, graph: Mapping[Any, Any], **options: Any) -> "LazyWrite":
        rebuild, arguments = self._result.__dask_postpersist__()
        return LazyWrite(rebuild(graph, *arguments, **options), self._label)

    # Those of arrays, since dask.compute can mix up collections whose optimisers differ.
    __dask_optimize__ = staticmethod(da.Array.__dask_optimize__)
    __dask_scheduler__ = staticmethod(da.Array.__dask_scheduler__)


def _unboxed(blocks: Sequence[Any]) -> Written:
    return blocks[0][0]


@dataclass(frozen=True)
class Begun(failures.Temporary):
    """An output that has begun: the result of a lazy write's first task."""

    output: Output

    def discard(self) -> None:
        self.output.clean_up()


def _begin(owner: int, output: Output) -> Begun:
    begun = Begun(copy(output))  # the graph's own stays fresh, for it may be computed again
    if owner == os.getpid() and not current_worker() and not output.store.is_remote:
        # Its computation may have failed while this ran. Elsewhere a copy may outlive the result.
        # A finalizer must make no request, since it may run in the thread that would carry that.
        weakref.finalize(begun, begun.output.clean_up)
    try:
        begun.output.begin()
    except BaseException:
        begun.discard()
        raise
    return begun


def beginning(output: Output) -> Stream:
    """The first task of a lazy write."""
    failures.watch_for(output)
    return streams.apply("begin", _begin, each=[os.getpid()], token=output.run, output=output)


class Staged(Protocol):
    """Like `streams.apply`, for a function that also takes ``staging=``."""

    def __call__(
        self, label: str, function: Callable[..., Any], *inputs: Stream, each: Sequence[Any]
    ) -> Stream: ...


# Calls a function on each of some items, at the same time.
RunAll: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class Job(NamedTuple):
    """How some rows are written."""

    blocks: Stream | None
    """A small result for each block that is written. None if all have been."""
    commit: Callable[[Output, list[Any], RunAll], Written]
    """Takes those results."""


Planner: TypeAlias = Callable[[Output, Staged], Job]


def write_now(output: Output, plan: Planner) -> Written:
    def staged(label: str, function: Callable[..., Any], *inputs: Stream, each: Any) -> Stream:
        token = f"{output.run} {label} {next(numbers)}"
        step = partial(function, staging=output.staging)
        return streams.apply(label, _call, *inputs, each=each, token=token, function=step)

    numbers = count()
    with output.writing():
        job = plan(output, staged)
        results = [] if job.blocks is None else compute(job.blocks)
        return job.commit(output, results, partial(in_parallel, f"commit-{output.format}"))


def _call(*arguments: Any, function: Callable[..., Any]) -> Any:
    """The stream is named for this, which spares hashing all that `function` holds."""
    return function(*arguments)


def _call_once_begun(*arguments: Any, function: Callable[..., Any]) -> Any:
    return function(*arguments[:-1], staging=arguments[-1].output.staging)


def _commit(begun: Begun, results: Any = (), *, commit: Callable[..., Written]) -> Any:
    run_all = partial(overlapped, width=begun.output.store.requests_at_once)
    try:
        return boxed(commit(begun.output, list(results), run_all))
    finally:
        begun.discard()


def write_later(output: Output, plan: Planner) -> LazyWrite:
    def staged(label: str, function: Callable[..., Any], *inputs: Stream, each: Any) -> Stream:
        token = f"{output.run} {label} {next(numbers)}"
        return streams.apply(
            label, _call_once_begun, *inputs, begun, each=each, token=token, function=function
        )

    numbers = count()
    output.began_at = output.check()  # what is sure to fail is refused now
    begun = beginning(output)
    job = plan(output, staged)
    results = [] if job.blocks is None else [gathered(streams.apply("written", boxed, job.blocks))]
    end = streams.apply("commit", _commit, begun, *results, token=output.run, commit=job.commit)
    return LazyWrite(as_objects(end), output.label)
