"""Locks on folders, which the system lifts when their process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def locked(folder: str, wait: bool = True, is_shared: bool = False) -> Iterator[bool]:
    """Lock a folder until the block or the process ends; BlockingIOError if another has it.

    It gives False where there is no such folder, or the file system has no locks.
    """
    with ExitStack() as stack:
        is_locked = False
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            kind = fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            is_locked = True
        except BlockingIOError:
            raise
        except OSError:
            pass
        yield is_locked
