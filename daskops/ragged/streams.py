"""The graph primitives: make a stream of blocks, map over it, and hand it out as an array.

A stream is a 1-D dask array whose chunks are arbitrary objects: blocks of rows, Arrow arrays
or NumPy arrays. That buys fusion, culling and `persist` from Dask, with no collection of our own.
Streams never reach users.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.tokenize import tokenize

from daskops.cluster import require_daskops_on_cluster
from daskops.kernels.arrays import DType, Shape

Stream = da.Array
Counts = tuple[int, ...]  # one for each block
Call = tuple[Any, ...]  # a function, then its arguments

_META = np.empty(0, object)


def _stream(graph: HighLevelGraph, name: str, count: int) -> Stream:
    return da.Array(graph, name, ((1,) * count,), meta=_META)


def from_layer(name: str, layer: dict[Any, Any], count: int, inputs: Sequence[Any] = ()) -> Stream:
    """A stream whose blocks are the keys ``(name, i)`` of `layer`."""
    require_daskops_on_cluster()
    return _stream(HighLevelGraph.from_collections(name, layer, dependencies=inputs), name, count)


def from_calls(label: str, token: Any, calls: Iterable[Call], inputs: Sequence[Any] = ()) -> Stream:
    """One block for each call. `token` must stand for all that the calls depend on."""
    name = f"{label}-{tokenize(token)}"
    layer = {(name, i): Task((name, i), *call) for i, call in enumerate(calls)}
    return from_layer(name, layer, len(layer), inputs)


def from_objects(label: str, objects: Sequence[Any], token: Any = None) -> Stream:
    # Without a token the name is random: hashing the data would cost more than most jobs.
    name = f"{label}-{uuid.uuid4().hex if token is None else tokenize(token)}"
    layer = {(name, i): DataNode((name, i), item) for i, item in enumerate(objects)}
    return from_layer(name, layer, len(layer))


def apply(label: str, function: Callable[..., Any], /, *inputs: Stream, **options: Any) -> Stream:
    """``function(*blocks, **options)`` on the blocks at each position; a lone block is repeated."""
    name = f"{label}-{tokenize(function, [stream.name for stream in inputs], options)}"
    return da.blockwise(
        partial(function, **options),
        "i",
        *(part for stream in inputs for part in (stream, "i")),
        name=name,
        meta=_META,
        align_arrays=False,
        adjust_chunks={"i": (1,) * max(stream.npartitions for stream in inputs)},
    )


def apply_each(
    label: str, function: Callable[..., Any], stream: Stream, arguments: Sequence[Any]
) -> Stream:
    """``function(block, argument)``, with an argument of its own for each block."""
    calls = ((function, TaskRef((stream.name, i)), own) for i, own in enumerate(arguments))
    return from_calls(label, (function, stream.name, arguments), calls, [stream])


def label_of(stream: Stream) -> str:
    """Fused tasks take the name of their last step, so a trivial step should repeat this."""
    return str(stream.name.rpartition("-")[0])


def _bundle(*items: Any) -> tuple[Any, ...]:
    return items


def bundle(label: str, *inputs: Stream) -> Stream:
    return apply(label, _bundle, *inputs)


def _same(item: Any) -> Any:
    return item


def boxed(item: Any) -> Any:
    box = np.empty(1, object)
    box[0] = item
    return box


def collect(stream: Stream) -> list[Any]:
    """Compute a stream, on the current scheduler."""
    return list(apply(label_of(stream), boxed, stream).compute())


def _array_name(stream_name: str) -> str:
    return stream_name + "0"


def to_array(stream: Stream, counts: Counts | None, inner: Shape, dtype: DType) -> da.Array:
    """A stream of NumPy arrays as a dask array cut along axis 0."""
    axes = tuple(range(1 + len(inner)))
    return da.blockwise(
        _same,
        axes,
        stream,
        (0,),
        name=_array_name(stream.name),
        meta=np.empty((0,) * len(axes), dtype),
        align_arrays=False,
        new_axes=dict(zip(axes[1:], inner)),
        adjust_chunks={0: counts or (math.nan,) * stream.npartitions},
    )


def from_array(array: da.Array) -> Stream:
    """The chunks of an array along axis 0, each with its other axes whole."""
    graph, origin = array.dask, array.name[:-1]
    if array.name == _array_name(origin) and graph.dependencies.get(array.name) == {origin}:
        # Dask does not fuse across a dropped axis, so go back to the stream behind the array.
        layers = {name: layer for name, layer in graph.layers.items() if name != array.name}
        graph = HighLevelGraph(layers, {name: graph.dependencies[name] for name in layers})
        return _stream(graph, origin, array.numblocks[0])
    return da.blockwise(
        np.asanyarray,
        (0,),
        array,
        tuple(range(array.ndim)),
        name=f"rows-of-{tokenize(array.name)}",
        meta=_META,
        align_arrays=False,
        concatenate=True if array.ndim > 1 else None,
        adjust_chunks={0: (1,) * array.numblocks[0]},
    )


def counts_of(array: da.Array) -> Counts | None:
    """An array's chunk sizes along axis 0, if they are known."""
    return None if math.isnan(array.shape[0]) else tuple(map(int, array.chunks[0]))
