"""Streams as layers of Dask's graph, whose tasks are made once it is known what is wanted.

Dask's optimiser culls the layers from the last to the first. A `StreamLayer` makes no task then:
it passes on a request, as if that were a key that it needs. The `_SharedLayer` behind it is culled
after all that share it, so it sees every request, and has `fusion` plan them together. If nothing
culls the graph, each `StreamLayer` is the whole plan of its own stream.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.base import clone_key
from dask.blockwise import Blockwise, blockwise_token
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import GraphNode, Task, TaskRef

from daskops.graph import streams
from daskops.graph.cluster import check_environment
from daskops.graph.fusion import FusedTasks, plan_for
from daskops.graph.kept_streams import as_it_stands
from daskops.graph.streams import Exchanged, Given, Mapped, Stream, rewritten, upstream

OBJECTS = np.empty(0, object)
NO_GRAPH = HighLevelGraph({}, {})


def _first(value: object = None, *_: object) -> object:
    return value


def _annotation(plan: FusedTasks, kind: str, key: Any) -> Any:
    value = plan.annotations.get(key[0], {}).get(kind)
    return value(key) if callable(value) else value


def _annotations(plan: FusedTasks) -> dict[str, Any] | None:
    """A layer's annotations, as functions of a key. The scheduler passes over a None."""
    kinds = {kind for annotations in plan.annotations.values() for kind in annotations}
    return {kind: partial(_annotation, plan, kind) for kind in kinds} or None


class _Request(str):
    """A key that asks a shared layer for some blocks. It never reaches a scheduler."""

    shared: str
    stream: Stream
    keys: Mapping[int, Any]
    """The key that each wanted block is to have."""


class _SharedLayer(MaterializedLayer):
    """There is one for each set of given streams, since it must be culled before their layers."""

    def __init__(self, name: str, given: Sequence[str]) -> None:
        # Nothing needs this task. Dask's checks want one behind each dependency between layers.
        super().__init__({name: Task(name, _first, *(TaskRef((source, 0)) for source in given))})
        self.name, self.annotations = name, None

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> tuple[Layer, Any]:
        requests = sorted(
            key for key in keys if isinstance(key, _Request) and key.shared == self.name
        )
        plan = plan_for({request.stream: request.keys for request in requests})
        layer = MaterializedLayer(plan.tasks)
        layer.annotations = _annotations(plan)
        return layer, {self.name: plan.given_keys} if requests else {}

    def clone(self, keys: set[Any], seed: Hashable, bind_to: Any = None) -> tuple[Layer, bool]:
        return MaterializedLayer({}), False


def _detached(stream: Stream) -> Stream:
    """As a computation that starts now needs it, without the graphs that other layers hold."""
    if isinstance(stream, Given):
        return replace(stream, graph=NO_GRAPH, behind=(), held=None)
    return as_it_stands(stream)


class StreamLayer(Layer):
    """The blocks of a pinned stream."""

    has_legacy_tasks = False

    def __init__(self, steps: Sequence[Stream], shared: str, given: Sequence[str]) -> None:
        """`steps` end with the stream. Each is after its inputs, so no pickle recurses."""
        super().__init__()
        self.stream, self._shared, self._given = steps[-1], shared, given
        self._needs_key = (
            f"needs-{self.stream.name}"  # only for Dask's checks, as the shared one is
        )
        self._plan: FusedTasks | None = None
        kinds = {
            kind for step in steps if isinstance(step, Mapped) for kind in step.annotations or ()
        }
        self.annotations = {kind: partial(self._annotation, kind) for kind in kinds} or None

    def _annotation(self, kind: str, key: Any) -> Any:
        return _annotation(self._plan or self._whole_plan(), kind, key)

    def _whole_plan(self) -> FusedTasks:
        """It is made anew, since more of what may not repeat may have been kept meanwhile."""
        keys = {block: (self.stream.name, block) for block in range(self.stream.count)}
        self._plan = plan_for({rewritten(self.stream, _detached): keys})
        needs: list[Any] = [self._shared, *((source, 0) for source in self._given)]
        self._plan.tasks[self._needs_key] = Task(self._needs_key, _first, *map(TaskRef, needs))
        return self._plan

    def __getitem__(self, key: Any) -> Any:
        return (self._plan or self._whole_plan()).tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._whole_plan().tasks)

    def __len__(self) -> int:
        return len((self._plan or self._whole_plan()).tasks)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return {(self.stream.name, block) for block in range(self.stream.count)}

    def requesting(self, name: str, keys: Collection[Any]) -> tuple[Layer, Any]:
        """What `cull` gives, to have blocks made under the keys of this name that are wanted."""
        wanted = [key for key in keys if isinstance(key, tuple) and key[0] == name]
        request = _Request(f"request-{name}")
        if wanted:
            request.shared, request.keys = self._shared, {(*key, 0)[1]: key for key in wanted}
            request.stream = replace(rewritten(self.stream, _detached), name=name)
        return MaterializedLayer({}), dict.fromkeys(wanted, frozenset([request]))

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> tuple[Layer, Any]:
        return self.requesting(self.stream.name, keys)

    def clone(self, keys: set[Any], seed: Hashable, bind_to: Any = None) -> tuple[Layer, bool]:
        """For `dask.graph_manipulation`, whose own way does not look inside a `Task`."""
        tasks, cloned, is_bound = self._whole_plan().tasks, {}, False
        del tasks[self._needs_key]
        self._plan = None
        for key, task in tasks.items():
            if not isinstance(task, GraphNode):  # a future
                cloned[key] = task
                continue
            names = {
                k: clone_key(k, seed)
                for k in task.dependencies
                if k in keys or isinstance(tasks.get(k), GraphNode)
            }
            key = clone_key(key, seed)
            cloned[key] = task.substitute(names, key)
            if bind_to is not None and not names:
                cloned[key], is_bound = Task(key, _first, cloned[key], TaskRef(bind_to)), True
        return MaterializedLayer(cloned), is_bound

    def __reduce__(self) -> tuple[type[Layer], tuple[object, ...]]:
        steps = list(upstream([rewritten(self.stream, _detached)]))
        return StreamLayer, (steps, self._shared, self._given)


class _ArrayLayer(Blockwise):
    """A stream's blocks under an array's keys.

    Dask fuses it with any steps of its own that follow. If there are none, it needs no tasks.
    """

    def __init__(self, name: str, source: Stream, layer: Layer, ndim: int) -> None:
        function = streams.same if ndim else itemgetter(0)  # with no axis, it gets a list of blocks
        axes = [f".{axis}" for axis in range(max(ndim, 1))]
        super().__init__(
            name,
            axes[:ndim],
            Task(name, function, TaskRef(blockwise_token(0))),
            [(source.name, axes[:1])],
            numblocks={source.name: (source.count,)},
            new_axes=dict.fromkeys(axes[1:], 1),
        )
        self.annotations = None  # those of the moment are not for an array that was made earlier
        self._source = layer

    def cull(self, keys: set[Any], all_hlg_keys: Any) -> tuple[Layer, Any]:
        if isinstance(self._source, StreamLayer):
            return self._source.requesting(self.output, keys)
        return super().cull(keys, all_hlg_keys)


def pinned(stream: Stream) -> Stream:
    """The same blocks, under keys that say what is read and what is done last."""
    if isinstance(stream, Given):
        return stream
    name = f"{stream.title}-{streams.digest(stream.name)}"
    return Mapped(
        name=name, count=stream.count, inputs=(stream,), function=streams.same, is_pinned=True
    )


def _graph_without_shuffles(end: Stream) -> HighLevelGraph:
    if isinstance(end, Given):
        return end.graph
    steps = list(upstream([end]))
    layers: dict[str, Any] = {}
    dependencies: dict[str, set[str]] = {}
    given = sorted(step.name for step in steps if isinstance(step, Given))
    for step in steps:
        if isinstance(step, Given):
            layers |= step.graph.layers
            dependencies |= step.graph.dependencies
    shared = f"shared-{streams.digest(*given)}"
    layers |= {shared: _SharedLayer(shared, given), end.name: StreamLayer(steps, shared, given)}
    dependencies |= {shared: set(given), end.name: {shared, *given}}
    return HighLevelGraph(layers, dependencies)


def _with_shuffle_given(stream: Stream) -> Stream:
    """A shuffle gets a layer now, since its tasks depend on the client's scheduler."""
    if not isinstance(stream, Exchanged) or stream.label != streams.SHUFFLE:
        return stream
    source = pinned(stream.inputs[0])
    graph = _graph_without_shuffles(source)
    layers = {**graph.layers, stream.name: stream.exchange.tasks(stream.name, [source])}
    graph = HighLevelGraph(layers, {**graph.dependencies, stream.name: {source.name}})
    return streams.given(stream.name, stream.count, graph)


def graph_of(end: Stream) -> HighLevelGraph:
    """A graph with the keys of a `pinned` stream."""
    check_environment()
    return _graph_without_shuffles(rewritten(end, _with_shuffle_given))


def array_graph(name: str, stream: Stream, ndim: int) -> HighLevelGraph:
    """That of an array which is cut only along axis 0."""
    end = pinned(stream)
    graph = graph_of(end)
    layer = _ArrayLayer(name, end, graph.layers[end.name], ndim)
    return HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: {end.name}})


def as_objects(stream: Stream, blocks: Sequence[int] | None = None) -> da.Array:
    """Some blocks, or all, as the chunks of an array, to hand to Dask's own functions."""
    end = pinned(stream)
    array = da.Array(graph_of(end), end.name, ((1,) * end.count,), meta=OBJECTS)
    return array if blocks is None or len(blocks) == end.count else array.blocks[list(blocks)]


def may_optimise(*arrays: da.Array) -> bool:
    """Dask's optimiser drops annotations, and a stream's layer is fused without it."""
    return not any(layer.annotations for array in arrays for layer in array.dask.layers.values())
