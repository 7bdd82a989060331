"""A small object that a process and its DataLoader's workers can all read and change."""

import fcntl
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any, Generic, TypeVar

from daskops.feed.trainers import in_worker

Value = TypeVar("Value")


class SharedValue(Generic[Value]):
    """Once workers are started, the value is a pickle in a file that has no name."""

    def __init__(self, value: Value) -> None:
        self._value = value
        self._file: int | None = None
        self._owner: int | None = os.getpid()

    def _claim(self) -> None:
        """A rank that had this from its launcher goes on with a copy of its own."""
        if self._owner != os.getpid() and not in_worker():
            self._file, self._owner = None, os.getpid()

    def _hold(self, file: int) -> int:
        self._file = file
        weakref.finalize(self, os.close, file)
        return file

    def share(self) -> int:
        """Call this before a fork. Gives the file's descriptor."""
        self._claim()
        if self._file is not None:
            return self._file
        with tempfile.TemporaryFile() as file:
            pickle.dump(self._value, file)
            return self._hold(os.dup(file.fileno()))

    @contextmanager
    def locked(self) -> Iterator[Value]:
        self._claim()
        if (file := self._file) is None:
            yield self._value
            return
        fcntl.lockf(file, fcntl.LOCK_EX)
        try:
            self._value = pickle.loads(os.pread(file, os.fstat(file).st_size, 0))
            yield self._value
            os.pwrite(file, pickle.dumps(self._value), 0)
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN)

    def __getstate__(self) -> tuple[Value, Any]:
        with self.locked() as value:
            pass
        return value, get_spawning_popen() and DupFd(self.share())

    def __setstate__(self, state: tuple[Value, Any]) -> None:
        self._value, self._file, self._owner = state[0], None, None
        if state[1] is not None:
            self._hold(state[1].detach())
