"""What Dask sees of our arrays: a graph and chunks that are each made when first asked for."""

import math
from typing import Any, Self

import dask.array as da
from dask.highlevelgraph import HighLevelGraph

from daskops.graph import streams
from daskops.graph.entries import Entries
from daskops.graph.gather import recut_stream
from daskops.graph.layers import NO_GRAPH, array_graph
from daskops.kernels.block_cuts import without_empty


class MeasuredArray(da.Array):
    """Dask would broadcast or refuse chunks of unknown size, so it is never shown any."""

    entries: Entries | None = None
    """None if only Dask knows how it is made."""
    _graph: HighLevelGraph | None
    _shown: streams.Stream
    """The stream of its chunks. Once it is measured, it lacks the empty blocks of `entries`."""
    _is_measured = True

    def _show(self) -> None:
        """Take on the name and the chunks of the entries, as far as those are known."""
        assert self.entries is not None
        stream, rows, _, inner = self.entries
        sizes = () if rows is None else rows.measured
        self._is_measured = sizes is not None
        if sizes and 0 in sizes:  # some of Dask's functions fail on an empty chunk
            stream, sizes = recut_stream(stream, sizes, without_empty(sizes)), without_empty(sizes)
        if stream is not getattr(self, "_shown", None):
            self._shown, self._graph = stream, None
            self._name = f"{stream.title}-{streams.digest(stream.name, 'array')}"
        first = () if rows is None else (sizes or (math.nan,) * stream.count,)
        self._chunks = (*first, *((size,) for size in inner))

    def _measure(self) -> None:
        if not self._is_measured and self.entries is not None:
            self.entries.rows.measure()
            self._show()

    def _plain(self) -> da.Array:
        """As it stands, with nothing measured for it."""
        return da.Array(self.dask, self._name, self._chunks, meta=self._meta)

    # What may change once it is measured must measure it. The rest serves `compute` and `repr`.

    @da.Array.chunks.getter  # type: ignore[attr-defined, untyped-decorator]
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        self._measure()
        return self._chunks

    @da.Array.name.getter  # type: ignore[attr-defined, untyped-decorator]
    def name(self) -> str:
        self._measure()
        return self._name

    @property
    def blocks(self) -> Any:
        self._measure()
        return super().blocks

    def to_delayed(self, optimize_graph: bool = True) -> Any:
        self._measure()
        return super().to_delayed(optimize_graph)

    def compute_chunk_sizes(self) -> Self:
        self._measure()
        return self if self.entries is not None else super().compute_chunk_sizes()

    @property
    def dask(self) -> HighLevelGraph:
        if self._graph is None:
            self._graph = array_graph(self._name, self._shown, self.ndim)
        return self._graph

    @dask.setter
    def dask(self, graph: HighLevelGraph) -> None:
        """Dask assigns to an array in place by giving it another graph."""
        self._graph, self.entries = graph, None
        vars(self).pop("note", None)

    @property
    def ndim(self) -> int:
        return len(self._chunks)

    @property
    def npartitions(self) -> int:
        """Until it is measured, blocks that will turn out to be empty count too."""
        return math.prod(map(len, self._chunks))

    def __dask_layers__(self) -> tuple[str]:
        return (self._name,)

    def __dask_tokenize__(self) -> str:
        return self._name

    def __dask_keys__(self) -> list[Any]:
        if self.entries is None:
            return super().__dask_keys__()
        if not self.ndim:
            return [(self._name,)]
        keys: list[Any] = [
            (self._name, i, *[0] * (self.ndim - 1)) for i in range(self._shown.count)
        ]
        for _ in range(self.ndim - 1):
            keys = [[key] for key in keys]
        return keys

    def __repr__(self) -> str:
        return repr(da.Array(NO_GRAPH, self._name, self._chunks, meta=self._meta))

    def _repr_html_(self) -> str:
        return self._plain()._repr_html_()

    def copy(self) -> Self:
        array: Self = type(self)(NO_GRAPH, self._name, self._chunks, meta=self._meta)
        vars(array).update(vars(self))
        return array
