"""Put blocks aside in Dask's temporary directory, or pass parcels between them, on one machine.

In a shuffle each sender writes one file: where each destination's parcel starts, and the parcels.
"""

import errno
import io
import os
import pickle
import re
import shutil
import struct
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask
import numpy as np
import pyarrow as pa
from dask.task_spec import GraphNode, Task, TaskRef

from daskops.columns.parcels import open_parcels, parcels_of
from daskops.graph import failures
from daskops.graph.placement import current_worker
from daskops.graph.streams import Bundle, Exchange, Stream
from daskops.kernels.memory import allocate
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.storage.locks import locked
from daskops.utils import to_the_end

_BOUNDS = struct.Struct("=2q")  # where a parcel starts and stops
_MAKING = threading.Lock()
_NAME = re.compile(r"daskops-rows-\d+-[0-9a-f]{32}")


def _remove(path: str, owner: int, lock: ExitStack) -> None:
    def remove() -> None:
        with suppress(OSError):
            # Renamed first, so that tasks which are still running cannot add to it.
            os.rename(path, f"{path}-done")
        shutil.rmtree(f"{path}-done", ignore_errors=True)
        lock.close()

    if owner == os.getpid():  # a forked child inherits its parent's finalizers
        to_the_end(remove)


class Folder(failures.Temporary):
    """It is a task's result, and is removed when the scheduler in its owner's process drops it."""

    def __init__(self, path: str, owner: int) -> None:
        self.path, self.owner = path, owner
        self.parent = os.path.dirname(path)
        self.watch()

    def watch(self) -> None:
        """See to it that the folder is removed, once."""
        self._lock, self._is_locked = ExitStack(), False
        self.remove = weakref.finalize(self, _remove, self.path, self.owner, self._lock)

    def discard(self) -> None:
        self.remove()

    def lock(self) -> Self:
        """Show other processes that its owner is alive."""
        if self.owner == os.getpid() and not self._is_locked:
            self._is_locked = self._lock.enter_context(locked(self.path))
        return self

    def __reduce__(self) -> tuple[Callable[..., "Folder"], tuple[str, int]]:
        return _folder_at, (self.path, self.owner)


_FOLDERS: weakref.WeakValueDictionary[str, Folder] = weakref.WeakValueDictionary()


def _folder_at(path: str, owner: int) -> Folder:
    """One object a process for each path. cloudpickle would send a class method by value."""
    return (_FOLDERS.get(path) or _FOLDERS.setdefault(path, Folder(path, owner))).lock()


def _remove_abandoned(parent: str) -> None:
    """Remove the rows of killed processes. A folder is locked before any go into it."""
    for name in filter(_NAME.match, os.listdir(parent)):
        path = os.path.join(parent, name)
        with suppress(OSError):
            if os.listdir(path):
                with locked(path, wait=False) as is_abandoned:
                    if is_abandoned:
                        shutil.rmtree(path)


@contextmanager
def explaining(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "set temporary-directory in dask.config to a folder with room for all the rows"
        if error.errno == errno.ENOENT and current_worker():
            advice = "on a cluster, make the Client before taking arrays from moved or mapped rows"
        problem = f"keeping rows in {place} failed: {os.strerror(error.errno or errno.EIO)}"
        raise OSError(error.errno, f"{problem}; {advice}") from None


def _name_folder(parent: str | None, client: int) -> Folder:
    owner = os.getpid() if current_worker() else client
    path = os.path.join(parent or tempfile.gettempdir(), f"daskops-rows-{owner}-{uuid.uuid4().hex}")
    return _folder_at(os.path.abspath(path), owner)


def _make_folder(folder: Folder) -> Folder:
    """It is named first, so that its owner knows of it before it exists."""
    with explaining(folder.parent):
        os.makedirs(folder.path, mode=0o700, exist_ok=True)
    if not folder.remove.alive:  # another task has failed, and the cleaning up came before this
        folder.watch()
    with suppress(PermissionError):  # a shared folder need not be one that can be listed
        _remove_abandoned(folder.parent)
    return folder.lock()


def temporary_directory() -> str | None:
    parent = dask.config.get("temporary-directory", None)
    return parent and os.fspath(parent)


def new_folder() -> Folder:
    return _make_folder(_name_folder(temporary_directory(), os.getpid()))


def save(number: int, folder: Folder, block: object) -> None:
    with explaining(folder.parent), open(f"{folder.path}/{number}", "wb") as file:
        pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)


def load(number: int, folder: Folder) -> Any:
    with explaining(folder.parent), open(f"{folder.path}/{number}", "rb") as file:
        return pickle.load(file)  # what `save` wrote, where only its owner can


@dataclass(frozen=True)
class _Parked(failures.Temporary):
    number: int
    folder: Folder

    def discard(self) -> None:
        self.folder.discard()


def _park(number: int, folder: Folder, block: object) -> object:
    if current_worker():  # which spills by itself, and may not see the folder
        return block
    with _MAKING:
        if not os.path.isdir(folder.path):
            _make_folder(folder)
    save(number, folder, block)
    return _Parked(number, folder)


def unpark(parked: object) -> object:
    return load(parked.number, parked.folder) if isinstance(parked, _Parked) else parked


class Parking(Exchange):
    """Blocks that wait on a disk until `unpark` is called."""

    label = token = "park"

    def __init__(self, count: int) -> None:
        self.count = count

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        # No task makes the folder, since Dask might run that last, and hold the blocks till then.
        folder, source = _name_folder(temporary_directory(), os.getpid()), inputs[0].name
        failures.watch_for(folder)
        keys = [(name, i) for i in range(self.count)]
        return {key: Task(key, _park, key[1], folder, TaskRef((source, key[1]))) for key in keys}


def _send(
    folder: Folder, source: int, count: int, addressed: tuple[Bundle, NDArray], no_rows: Bundle
) -> None:
    sizes = np.zeros(count + 1, np.int64)
    with explaining(folder.parent), open(f"{folder.path}/{source}", "wb") as file:
        sizes[0] = file.seek(sizes.nbytes)
        for destination, parcel in parcels_of(*addressed, no_rows):
            sizes[destination + 1] = file.write(parcel)
        file.seek(0)
        file.write(sizes.cumsum().data)


def _when_all_are_sent(folder: Folder, *_: None) -> Folder:
    return folder


def _find_parcel(path: str, destination: int) -> tuple[int, int]:
    with io.FileIO(path) as file:
        file.seek(8 * destination)
        return _BOUNDS.unpack(file.read(_BOUNDS.size))


def _read_into(parcel: NDArray, path: str, start: int) -> pa.Buffer:
    with open(path, "rb") as file:
        file.seek(start)
        if file.readinto(parcel.data) < len(parcel):
            raise OSError(errno.EIO, "the file was cut short")
    return pa.py_buffer(parcel)


def _receive(folder: Folder, destination: int, sources: int, no_rows: Bundle) -> Any:
    """Reads the parcels into one block-sized buffer, so the pool can reuse one that was sent."""
    paths = [f"{folder.path}/{source}" for source in range(sources)]
    with explaining(folder.parent):
        starts, stops = np.array([_find_parcel(path, destination) for path in paths]).T
        edges = offsets_of(stops - starts)
        places = np.split(allocate(edges[-1], np.uint8), edges[1:-1])
        parcels = [
            _read_into(place, path, start)
            for place, path, start in zip(places, paths, starts.tolist())
            if len(place)
        ]
    return open_parcels(parcels, no_rows)


def spill_tasks(
    name: str, sources: Sequence[Any], count: int, no_rows: Bundle
) -> dict[Any, GraphNode]:
    name_folder = partial(_name_folder, temporary_directory(), os.getpid())
    failures.watch_for(name_folder)
    folder = Task(f"spill-folder-{name}", name_folder)
    made = Task(f"make-folder-{name}", _make_folder, folder.ref())
    sends = [
        Task((f"send-{name}", i), _send, made.ref(), i, count, TaskRef(key), no_rows)
        for i, key in enumerate(sources)
    ]
    barrier = Task(
        f"sent-{name}", _when_all_are_sent, folder.ref(), *(send.ref() for send in sends)
    )
    receives = [
        Task((name, i), _receive, barrier.ref(), i, len(sources), no_rows) for i in range(count)
    ]
    return {task.key: task for task in (folder, made, *sends, barrier, *receives)}
