"""The header of an .npy file, and ranges of its entries."""

import io
import math
from typing import NamedTuple

from numpy.lib import format as npy_format

from daskops.formats.source import opened
from daskops.kernels.arrays import DType, NDArray, Shape, entry_size
from daskops.storage.store import File

_LONGEST_HEADER = 12_000


def header_of(dtype: DType, shape: Shape) -> bytes:
    sink = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(sink, fields)
    return sink.getvalue()


class NpyArray(NamedTuple):
    file: File
    start: int
    stored_dtype: DType
    shape: Shape

    @classmethod
    def open(cls, file: File) -> "NpyArray":
        with opened(file) as handle:
            header = io.BytesIO(handle.read(0, min(file.size, _LONGEST_HEADER)).tobytes())
            if npy_format.read_magic(header) == (1, 0):
                shape, fortran_order, dtype = npy_format.read_array_header_1_0(header)
            else:
                shape, fortran_order, dtype = npy_format.read_array_header_2_0(header)
            if dtype.kind not in "biufc" or not shape or (fortran_order and len(shape) > 1):
                raise ValueError(
                    "it must hold numbers or bools, in C order, with at least one axis"
                )
            if min(shape) < 0 or header.tell() + math.prod(shape) * dtype.itemsize > file.size:
                raise ValueError("it is cut short")
        return cls(file, header.tell(), dtype, shape)

    @property
    def dtype(self) -> DType:
        return self.stored_dtype.newbyteorder("=")

    @property
    def token(self) -> str:
        return self.file.token

    def read(self, first: int, count: int) -> NDArray:
        step = entry_size(self.dtype, self.shape[1:])
        with opened(self.file) as handle:
            data = handle.read(self.start + first * step, count * step)
        entries = data.view(self.stored_dtype).reshape(count, *self.shape[1:])
        return entries.astype(self.dtype, copy=False)
