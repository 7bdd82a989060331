"""Pass parcels from block to block through Dask's temporary directory, on one machine.

Each sender writes one file: where each destination's parcel starts, and then the parcels.
"""

import errno
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dask
import numpy as np
import pyarrow as pa
from dask.callbacks import Callback
from dask.task_spec import GraphNode, Task, TaskRef

from daskops.arrow.parcels import open_parcels, parcels_of
from daskops.graph.streams import Bundle
from daskops.kernels.arrays import NDArray


def _remove(path: str) -> None:
    with suppress(OSError):
        # Renamed first, so that tasks which are still running cannot add to it.
        os.rename(path, f"{path}-done")
    shutil.rmtree(f"{path}-done", ignore_errors=True)


class Folder:
    """It is a task's result, and is removed when the scheduler in its owner's process drops it."""

    def __init__(self, path: str, owner: int) -> None:
        self.path, self._owner = path, owner
        if owner == os.getpid():
            weakref.finalize(self, _remove, path)

    @classmethod
    def at(cls, path: str, owner: int) -> "Folder":
        return _FOLDERS.get(path) or _FOLDERS.setdefault(path, cls(path, owner))

    def __reduce__(self) -> tuple[Callable[..., "Folder"], tuple[str, int]]:
        return Folder.at, (self.path, self._owner)


_FOLDERS: weakref.WeakValueDictionary[str, Folder] = weakref.WeakValueDictionary()


def _remove_after_failure(graph: Any, state: dict[str, Any], has_failed: bool) -> None:
    """The traceback keeps the scheduler's results alive, for as long as anyone keeps it."""
    for key, result in state.get("cache", {}).items() if has_failed else ():
        if isinstance(result, Folder) and key in state["finished"]:
            _remove(result.path)


_CLEANER = Callback(finish=_remove_after_failure)


@contextmanager
def _explaining(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "set temporary-directory in dask.config to a folder with room for all the rows"
        if error.errno == errno.ENOENT and _is_on_worker():
            advice = "on a cluster, make the Client before taking arrays from moved rows"
        problem = f"moving rows through {place} failed: {os.strerror(error.errno or errno.EIO)}"
        raise OSError(error.errno, f"{problem}; {advice}") from None


def _is_on_worker() -> bool:
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


def _make_folder(parent: str | None, client: int) -> Folder:
    parent = os.path.abspath(parent or tempfile.gettempdir())
    with _explaining(parent):
        os.makedirs(parent, exist_ok=True)
        path = tempfile.mkdtemp(prefix="daskops-rows-", dir=parent)
    return Folder.at(path, os.getpid() if _is_on_worker() else client)


def _send(folder: Folder, source: int, count: int, addressed: tuple[Bundle, NDArray]) -> None:
    ends = np.zeros(count + 1, np.int64)
    with _explaining(os.path.dirname(folder.path)), open(f"{folder.path}/{source}", "wb") as file:
        ends[0] = file.seek(ends.nbytes)
        for destination, parcel in parcels_of(*addressed):
            file.write(parcel)
            ends[destination + 1] = file.tell()
        file.seek(0)
        file.write(np.maximum.accumulate(ends).data)


def _when_all_are_sent(folder: Folder, *_: None) -> Folder:
    return folder


def _receive(folder: Folder, destination: int, sources: int, no_rows: Bundle) -> Any:
    parcels = []
    with _explaining(os.path.dirname(folder.path)):
        for source in range(sources):
            with pa.OSFile(f"{folder.path}/{source}") as file:
                start, stop = np.frombuffer(file.read_at(16, 8 * destination), np.int64).tolist()
                if start < stop:
                    file.seek(start)
                    parcels.append(file.read_buffer(stop - start))
    return open_parcels(parcels, no_rows)


def spill_tasks(
    name: str, sources: Sequence[Any], count: int, no_rows: Bundle
) -> dict[Any, GraphNode]:
    _CLEANER.register()
    parent = dask.config.get("temporary-directory", None)
    folder = Task(f"spill-folder-{name}", _make_folder, parent and os.fspath(parent), os.getpid())
    sends = [
        Task((f"send-{name}", i), _send, folder.ref(), i, count, TaskRef(key))
        for i, key in enumerate(sources)
    ]
    barrier = Task(f"sent-{name}", _when_all_are_sent, folder.ref(), *(own.ref() for own in sends))
    receives = [
        Task((name, i), _receive, barrier.ref(), i, len(sources), no_rows) for i in range(count)
    ]
    return {task.key: task for task in (folder, *sends, barrier, *receives)}
