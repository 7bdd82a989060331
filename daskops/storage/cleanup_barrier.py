"""Stop this process's tasks from adding to a run that is being cleaned up.

Dask's threads go on with the tasks that they have begun, after a failure or Ctrl-C.
"""

import errno
import os
import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

# Waiting ends after this many seconds, in case a request hangs.
_LONGEST_WAIT = 60

_changed = threading.Condition()
_writing: Counter[str] = Counter()
_closed: deque[str] = deque(maxlen=1024)


@contextmanager
def writing(run: str) -> Iterator[None]:
    with _changed:
        if run in _closed:
            raise OSError(errno.ECANCELED, "the write was given up")
        _writing[run] += 1
    try:
        yield
    finally:
        with _changed:
            _writing[run] -= 1
            if not _writing[run]:
                del _writing[run]
            _changed.notify_all()


def close(run: str) -> None:
    """Refuse the run's new files, and wait for those that have been begun."""
    with _changed:
        _closed.append(run)
        _changed.wait_for(lambda: run not in _writing, _LONGEST_WAIT)


def _forget_parents_tasks() -> None:
    global _changed
    _changed = threading.Condition()
    _writing.clear()


os.register_at_fork(after_in_child=_forget_parents_tasks)
