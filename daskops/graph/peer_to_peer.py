"""Pass parcels from block to block with distributed's peer-to-peer shuffle.

Its only public entry is the DataFrame's, so a parcel travels as one row of a DataFrame.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.task_spec import GraphNode, Task, TaskRef

from daskops.columns.arrow.nested_types import from_numbers
from daskops.columns.parcels import open_parcels, parcels_of
from daskops.graph.streams import Bundle
from daskops.kernels.memory import POOL, joined
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of

# The shuffle holds about five copies of a frame while it sends it, so a block goes in parts.
_FRAMES_A_BLOCK = 3


def _as_frame(source: int, parcels: Sequence[tuple[int, pa.Buffer]]) -> pd.DataFrame:
    data = joined(
        [np.empty(0, np.uint8), *(np.frombuffer(parcel, np.uint8) for _, parcel in parcels)]
    )
    offsets = from_numbers(offsets_of([len(parcel) for _, parcel in parcels]))
    buffers = [None, offsets.buffers()[1], pa.py_buffer(data)]
    payload = pa.Array.from_buffers(pa.large_binary(), len(parcels), buffers)
    return pd.DataFrame(
        {
            "destination": np.array([destination for destination, _ in parcels], np.int64),
            "source": np.full(len(parcels), source),
            "payload": pd.arrays.ArrowExtensionArray(payload),
        }
    )


def _free_memory() -> None:
    """Empty Arrow's pool and ours: the shuffle copies each frame, and cannot reuse their memory."""
    pa.default_memory_pool().release_unused()
    POOL.release_unused()


def _send(source: int, addressed: tuple[Bundle, NDArray], no_rows: Bundle) -> Bundle:
    parcels = list(parcels_of(*addressed, no_rows))
    edges = [len(parcels) * part // _FRAMES_A_BLOCK for part in range(_FRAMES_A_BLOCK + 1)]
    return Bundle(_as_frame(source, parcels[start:stop]) for start, stop in pairwise(edges))


def _hand_over(frames: Bundle, part: int) -> pd.DataFrame:
    _free_memory()
    return frames[part]


def _receive(frame: pd.DataFrame, no_rows: Bundle) -> Any:
    _free_memory()
    payload = frame["payload"].array.__arrow_array__()
    parcels = [scalar.as_buffer() for scalar in payload]
    return open_parcels([parcels[i] for i in np.argsort(frame["source"].to_numpy())], no_rows)


def shuffle_tasks(
    name: str, sources: Sequence[Any], count: int, no_rows: Bundle
) -> dict[Any, GraphNode]:
    packings = [
        Task((f"pack-{name}", i), _send, i, TaskRef(key), no_rows) for i, key in enumerate(sources)
    ]
    sends = [
        Task((f"send-{name}", i), _hand_over, packing.ref(), part)
        for i, (packing, part) in enumerate(product(packings, range(_FRAMES_A_BLOCK)))
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        frames = dd.from_graph(
            {task.key: task for task in (*packings, *sends)},
            _as_frame(0, []),
            (None,) * (len(sends) + 1),
            [task.key for task in sends],
            f"parcels-{name}",
        )
        divisions = [*range(count), count - 1]
        arrived = frames.set_index("destination", divisions=divisions, shuffle_method="p2p")
        arrived = arrived.optimize()
        tasks = dict(arrived.__dask_graph__())
    keys = enumerate(arrived.__dask_keys__())
    return tasks | {(name, i): Task((name, i), _receive, TaskRef(key), no_rows) for i, key in keys}
