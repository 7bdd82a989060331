"""Compute a stream a few blocks at a time."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull

from daskops.graph import kept_streams, streams
from daskops.graph.computation import collect
from daskops.graph.kept_blocks import keep
from daskops.graph.layers import as_objects
from daskops.graph.streams import Stream

_MOST_SECONDS_FOR_UNWANTED_BLOCKS = 5


def _shuffle_barriers(graph: HighLevelGraph) -> set[str]:
    """The tasks of shuffles that belong to no one block. Their results hold no rows."""
    layers = (
        layer for name, layer in graph.layers.items() if name.startswith(f"{streams.SHUFFLE}-")
    )
    return {key for layer in layers for key in layer if isinstance(key, str)}


class _Prefetch:
    """Blocks that another thread is computing. A forked child, which lacks it, computes its own."""

    def __init__(
        self, get: Callable[[Sequence[int]], tuple[Any, ...]], blocks: Sequence[int]
    ) -> None:
        self._get = partial(get, blocks)
        self._process = os.getpid()
        thread = ThreadPoolExecutor(1, "daskops-prefetch")
        self._future = thread.submit(self._get)
        thread.shutdown(wait=False)

    def abandon(self) -> None:
        """Wait, but not for ever: garbage may be collected under a lock that the blocks need."""
        if self._process == os.getpid():
            wait([self._future], _MOST_SECONDS_FOR_UNWANTED_BLOCKS)

    def result(self) -> tuple[Any, ...]:
        return self._future.result() if self._process == os.getpid() else self._get()


class BlockGetter:
    """Computes any blocks of a stream. The graph is optimised once, for all that may be wanted."""

    def __init__(self, stream: Stream, blocks: Sequence[int]) -> None:
        keep(stream, blocks, 2, is_relied_on=True)  # or it would be computed in several windows
        array = as_objects(stream)
        self._name = array.name
        keys = [(array.name, block) for block in blocks]
        layers = array.dask.layers.values()
        self._annotated = [(set(layer), layer.annotations) for layer in layers if layer.annotations]
        graph = array.dask if self._annotated else array.__dask_optimize__(array.dask, keys)
        optimised = dict(graph)
        self._graph, self._needs = cull(optimised, keys)
        # What every block needs, such as a mean over all rows, is computed once and kept. So is a
        # shuffle that only some blocks need, or each window would send all its rows again.
        barriers = _shuffle_barriers(array.dask)
        uses = Counter(key for needed in self._needs.values() for key in set(needed))
        self._shared = {
            key
            for key, count in uses.items()
            if count >= (2 if key in barriers else max(len(keys), 2))
        }

    def _nearest_shared(self, keys: Sequence[Any]) -> list[Any]:
        """Those behind them are not kept: an earlier shuffle's files can go."""
        seen = set(keys)
        waiting = list(keys)
        while waiting:
            if (key := waiting.pop()) not in self._shared:
                waiting += (new := set(self._needs[key]) - seen)
                seen |= new
        return list(seen & self._shared)

    def _delayed(self, keys: Sequence[Any]) -> list[Delayed]:
        needed = cull(self._graph, list(keys))[0]
        layers = [
            MaterializedLayer({k: needed.pop(k) for k in needed.keys() & noted}, annotations)
            for noted, annotations in self._annotated
        ]
        graph = HighLevelGraph.merge(needed, *layers)
        return [Delayed(key, graph, layer=next(iter(graph.layers))) for key in keys]

    def get(self, blocks: Sequence[int]) -> tuple[Any, ...]:
        keys = [(self._name, block) for block in blocks]
        if shared := self._nearest_shared(keys):
            for persisted in dask.persist(*self._delayed(shared), optimize_graph=False):
                self._graph[persisted.key] = persisted.dask[persisted.key]
                self._needs[persisted.key] = []
            self._shared.difference_update(shared)
        return tuple(dask.compute(*self._delayed(keys), optimize_graph=False))

    def ahead(self, windows: Sequence[Sequence[int]]) -> Iterator[tuple[Any, ...]]:
        """The blocks of each window, with the next window's computed meanwhile."""
        if not windows:
            return
        coming = _Prefetch(self.get, windows[0])
        try:
            for window in windows[1:]:
                ready = coming.result()
                coming = _Prefetch(self.get, window)
                yield ready
            yield coming.result()
        finally:
            coming.abandon()


def in_windows(blocks: Sequence[int], size: int) -> list[Sequence[int]]:
    return [blocks[start : start + size] for start in range(0, len(blocks), size)]


def _doubling(blocks: range, first: int) -> Iterator[range]:
    start = 0
    while window := blocks[start : max(2 * start, first, 1)]:
        yield window
        start = window.stop


def _getters(stream: Stream, first: int, is_relied_on: bool) -> Iterator[tuple[range, Any]]:
    """Windows of blocks that double in size, each with a `BlockGetter` for it."""
    blocks = range(stream.count)
    # Keeping changes the graph, and so then each window needs one of its own.
    whole = None if kept_streams.kept_behind(stream) else BlockGetter(stream, blocks)
    for window in _doubling(blocks, first):
        keep(stream, window, 1, is_relied_on)
        yield window, whole or BlockGetter(stream, window)


def one_by_one(stream: Stream) -> Iterator[Any]:
    """The blocks in order, for a look at the first few. Each is computed when it is asked for."""
    with kept_streams.undone_on_failure(stream):
        for window, getter in _getters(stream, 1, is_relied_on=False):
            yield from (getter.get([block])[0] for block in window)


def collect_checking(stream: Stream, first: int, check: Callable[[list[Any]], None]) -> list[Any]:
    """`collect`, with a check that can end it early: after the `first` blocks, and ever rarer."""
    results: list[Any] = []
    with kept_streams.undone_on_failure(stream):
        if stream.count <= first:
            check(results := collect(stream))
        else:
            for window, getter in _getters(stream, first, is_relied_on=True):
                results += getter.get(window)
                check(results)
    return results
