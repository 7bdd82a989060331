"""The allocator that all kernels share.

Dask's workers have malloc hand memory back to the system at once, so every large temporary would
be faulted in again, page by page. Freed buffers are kept here instead, until they go unused.
"""

import math
import mmap
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from daskops.kernels.ndarrays import NDArray, Shape

# malloc reuses smaller buffers by itself.
_SMALLEST_POOLED = 2**16
_SMALLEST_MAPPED = 2**21
# Dask counts an array's size, so its buffer must not be much larger than that.
_MOST_WASTE = 1.3
_IDLE_SECONDS = 1.0
# This much stays in the pool for good: it is not worth a timer to free it.
_KEPT_WHEN_IDLE = 2**24
_KEPT_WHEN_BUSY = 2**27
# A giant page is decoded whole, and the next one needs as many large buffers again.
_LARGE_BUFFERS_KEPT = 4
_MOST_KEPT_FOR_LARGE_BUFFERS = 2**29


def _new_pages(size: int) -> mmap.mmap:
    """Zeros straight from the system. malloc would keep them, in pieces, once they are freed."""
    try:
        return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise MemoryError(f"{size:,} bytes cannot be allocated") from None


class _Spare(NamedTuple):
    buffer: memoryview
    since: float


class Pool:
    """Lends buffers, and takes each back when the last array that uses it is gone."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        # A finalizer can run on any thread, even inside the lock, so it only appends to this.
        self._returned: deque[_Spare] = deque()
        self._spares: list[_Spare] = []  # oldest first
        self._lent_bytes = self._most_lent_bytes = self.spare_bytes = 0
        self._timer_is_set = False

    def lend(self, size: int) -> NDArray:
        with self._lock:
            self._collect()
            buffer = self._reuse(size) or self._make(size)
            self._lent_bytes += len(buffer)
            self._most_lent_bytes = max(self._most_lent_bytes, self._lent_bytes)
        lease = np.frombuffer(buffer, np.uint8, size)
        weakref.finalize(lease, self._take_back, buffer).atexit = False
        return lease

    def _reuse(self, size: int) -> memoryview | None:
        # The newest is the likeliest to be in the processor's cache.
        for index in reversed(range(len(self._spares))):
            if size <= len(self._spares[index].buffer) <= size * _MOST_WASTE:
                buffer = self._spares.pop(index).buffer
                self.spare_bytes -= len(buffer)
                return buffer
        return None

    def _make(self, size: int) -> memoryview:
        # Spare buffers of the wrong sizes must not add much to the peak.
        peak = max(self._most_lent_bytes, self._lent_bytes + size)
        self._shrink_to(peak + peak // 4 + _KEPT_WHEN_IDLE - self._lent_bytes - size)
        # The next block may be a little larger. Pages that are never touched cost nothing.
        size += size // 8
        if size < _SMALLEST_MAPPED:
            return np.empty(size, np.uint8).data
        pages = _new_pages(size)
        with suppress(AttributeError, OSError):  # only Linux has them
            pages.madvise(mmap.MADV_HUGEPAGE)
        return memoryview(pages)

    def _take_back(self, buffer: memoryview) -> None:
        self._returned.append(_Spare(buffer, time.monotonic()))
        if self._lock.acquire(blocking=False):
            try:
                self._collect()
            finally:
                self._lock.release()

    def _collect(self) -> None:
        while self._returned:
            spare = self._returned.popleft()
            self._spares.append(spare)
            self.spare_bytes += len(spare.buffer)
            self._lent_bytes -= len(spare.buffer)
        if self.spare_bytes > _KEPT_WHEN_BUSY:
            self._shrink_to(self._worth_keeping() + self._lent_bytes // 4)
        if self.spare_bytes > _KEPT_WHEN_IDLE and not self._timer_is_set:
            timer = threading.Timer(_IDLE_SECONDS / 2, self._release_idle)
            timer.daemon = True
            try:
                timer.start()
            except RuntimeError:  # the interpreter is shutting down
                return
            self._timer_is_set = True

    def _worth_keeping(self) -> int:
        largest = max(len(spare.buffer) for spare in self._spares)
        if largest <= _KEPT_WHEN_BUSY // 2:
            return _KEPT_WHEN_BUSY
        return min(_LARGE_BUFFERS_KEPT * largest, _MOST_KEPT_FOR_LARGE_BUFFERS)

    def _shrink_to(self, size: int) -> None:
        while self._spares and self.spare_bytes > size:
            self.spare_bytes -= len(self._spares.pop(0).buffer)

    def release_unused(self) -> None:
        with self._lock:
            self._collect()
            self._shrink_to(0)

    def _release_idle(self) -> None:
        with self._lock:
            recent = time.monotonic() - _IDLE_SECONDS
            self._shrink_to(
                sum(len(spare.buffer) for spare in self._spares if spare.since > recent)
            )
            if not self._spares:
                self._most_lent_bytes = self._lent_bytes
            self._timer_is_set = False
            self._collect()


POOL = Pool()
os.register_at_fork(after_in_child=POOL.reset)


def allocate(shape: int | Shape, dtype: npt.DTypeLike) -> NDArray:
    """Like ``np.empty``."""
    dtype = np.dtype(dtype)
    size = (math.prod(map(int, shape)) if isinstance(shape, tuple) else int(shape)) * dtype.itemsize
    if size < _SMALLEST_POOLED or dtype.hasobject:
        return np.empty(shape, dtype)
    return POOL.lend(size).view(dtype).reshape(shape)


class Workspace:
    """Bytes that are used again and again, and so stay in the processor's cache."""

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)

    def take(self, size: int) -> NDArray:
        if size > len(self._bytes):
            self._bytes = allocate(size + size // 8, np.uint8)
        return self._bytes[:size]


def rarely_marked(size: int) -> NDArray:
    """Bytes that are all 0, and cost neither time nor memory where they are left so."""
    is_small = size < _SMALLEST_POOLED
    return np.zeros(size, np.uint8) if is_small else np.frombuffer(_new_pages(size), np.uint8)


def filled(shape: int | Shape, value: NDArray) -> NDArray:
    """Like ``np.full``, with the dtype of `value`."""
    out = allocate(shape, value.dtype)
    out[...] = value
    return out


def copied(array: NDArray, dtype: npt.DTypeLike | None = None) -> NDArray:
    """A contiguous copy, cast as by ``astype``."""
    out = allocate(array.shape, array.dtype if dtype is None else dtype)
    np.copyto(out, array, casting="unsafe")
    return out


def joined(arrays: Sequence[NDArray]) -> NDArray:
    """Like ``np.concatenate``."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    dtypes = {array.dtype for array in arrays}
    return np.concatenate(arrays, out=allocate(shape, np.result_type(*dtypes)))
