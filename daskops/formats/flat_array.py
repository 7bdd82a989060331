"""An array whose values lie one after another in a file: .npy, SigMF, or raw values."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskops.formats.source import opened
from daskops.kernels.memory import copied, joined
from daskops.kernels.ndarrays import DType, NDArray, Shape, part_dtype
from daskops.storage.store import File, Range


class Segment(NamedTuple):
    """Values that have no other bytes between them. They go on until the next segment's."""

    first_value: int
    first_byte: int


@dataclass(frozen=True, kw_only=True)
class FlatArray:
    file: File
    shape: Shape
    stored_dtype: DType
    """One value in the file. A pair of integers stands for a complex number."""
    segments: tuple[Segment, ...]
    is_fortran: bool = False

    @property
    def dtype(self) -> DType:
        if self.stored_dtype.shape:
            return np.result_type(self.stored_dtype.base, np.complex64)
        return in_native_order(self.stored_dtype)

    @property
    def kind(self) -> str:
        """What its values are, in words. Arrays of different kinds may be on different scales."""
        pairs = f"pairs of {in_native_order(self.stored_dtype.base)}"
        return pairs if self.stored_dtype.shape else str(self.dtype)

    @property
    def has_scale(self) -> bool:
        """Whether arrays of its dtype may be of another `kind`."""
        return bool(self.stored_dtype.shape)

    @property
    def nbytes(self) -> int:
        """In the file."""
        return math.prod(self.shape) * self.stored_dtype.itemsize

    @property
    def token(self) -> str:
        layout = self.shape, self.stored_dtype, self.segments, self.is_fortran
        return f"{self.file.token}:{layout}"

    def _byte_ranges(self, first: int, count: int) -> list[Range]:
        ranges = []
        stop = first + count
        following = bisect_right(self.segments, first, key=lambda segment: segment.first_value)
        while first < stop:
            segment = self.segments[following - 1]
            is_last = following == len(self.segments)
            end = stop if is_last else min(stop, self.segments[following].first_value)
            start = segment.first_byte + (first - segment.first_value) * self.stored_dtype.itemsize
            ranges.append((start, start + (end - first) * self.stored_dtype.itemsize))
            first = end
            following += 1
        return ranges

    def read(self, first: int, count: int) -> NDArray:
        """So many values, flat and in the file's order."""
        if not count:
            return np.empty(0, self.dtype)
        ranges = self._byte_ranges(first, count)
        with opened(self.file) as handle:
            handle.prefetch(ranges)
            parts = [handle.read(start, stop - start) for start, stop in ranges]
        values = (parts[0] if len(parts) == 1 else joined(parts)).view(self.stored_dtype.base)
        if self.stored_dtype.shape:
            return copied(values, part_dtype(self.dtype)).view(self.dtype)
        return values if values.dtype == self.dtype else copied(values, self.dtype)


def in_native_order(dtype: DType) -> DType:
    native = dtype.newbyteorder("=")
    return dtype if native == dtype else native


def whole_count(nbytes: int, step: int, what: str) -> int:
    """How many steps fill so many bytes; `what` names the steps."""
    count, rest = divmod(nbytes, step)
    if rest:
        raise ValueError(
            f"its {nbytes:,} bytes of data are not a whole number of {what}, of {step:,} bytes "
            f"each: {rest:,} would be left over"
        )
    return count


def raw_array(file: File, dtype: DType, offset: int, stop: int) -> FlatArray:
    """The bytes from `offset` to `stop`. A dtype with a shape of its own gives further axes."""
    if offset > stop:
        raise ValueError(f"it has only {stop:,} bytes, so none at the offset {offset:,}")
    count = whole_count(stop - offset, dtype.itemsize, f"{dtype} values")
    return FlatArray(
        file=file,
        shape=(count, *dtype.shape),
        stored_dtype=dtype.base,
        segments=(Segment(0, offset),),
    )
