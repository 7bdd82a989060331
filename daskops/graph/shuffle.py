"""The one way that rows go from every block to every other: each is sent to a block.

The caller gives each row the number of its new block: at random, by a key's hash, or by a range of
keys. Each old block is split into parcels, one for each destination, and each new block joins its
parcels in the order of their senders. So the result does not depend on which task ran first.
Parcels wait on a disk, not in memory: in `spill`'s files on one machine, and in those of
distributed's own shuffle on a cluster.
"""

from collections.abc import Sequence
from typing import Any

from dask.task_spec import GraphNode

from daskops.columns import tree
from daskops.graph import streams
from daskops.graph.alignment import check_size
from daskops.graph.cluster import current_client
from daskops.graph.spill import spill_tasks
from daskops.graph.streams import Bundle, Exchange, Stream
from daskops.kernels.ndarrays import NDArray


class _Shuffle(Exchange):
    label = streams.SHUFFLE

    def __init__(self, token: str, count: int, no_rows: Bundle) -> None:
        self.token, self.count, self._no_rows = token, count, no_rows

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        sources = [(inputs[0].name, i) for i in range(inputs[0].count)]
        if current_client() is None:
            return spill_tasks(name, sources, self.count, self._no_rows)
        from daskops.graph.peer_to_peer import shuffle_tasks  # imports pandas

        return shuffle_tasks(name, sources, self.count, self._no_rows)


def _addressed(bundle: Bundle, destinations: NDArray) -> Bundle:
    for chunk in bundle:
        check_size(len(destinations), tree.count_rows(chunk), "the key")
    return Bundle((bundle, destinations))


def _staying(addressed: Bundle) -> Bundle:
    return addressed[0]


def send_rows(bundles: Stream, destinations: Stream, count: int, no_rows: Bundle) -> Stream:
    """`count` blocks, each with the rows whose destination is its number, in their old order."""
    addressed = streams.apply("address", _addressed, bundles, destinations)
    if bundles.count == count == 1:
        return streams.apply("stay", _staying, addressed)
    return streams.exchanged(_Shuffle(f"{addressed.name} {count}", count, no_rows), addressed)
