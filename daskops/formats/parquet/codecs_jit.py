"""What the libraries' codecs cannot do: stop Snappy early, and tell LZ4's true size."""

import numpy as np

from daskops.formats.parquet.bits_jit import little_endian, varint
from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit


@jit
def snappy_prefix(data: NDArray, out: NDArray) -> int:
    """Decompress until `out` is full or `data` runs out; gives the number of bytes made."""
    _, at = varint(data, 0)
    made = 0
    while made < len(out) and at + 5 <= len(data):
        kind = data[at] & 3
        size = np.int64(data[at] >> 2)
        at += 1
        if kind == 0:
            extra = max(size - 59, 0)
            size = (np.int64(little_endian(data, at, extra)) if extra else size) + 1
            at += extra
            for i in range(min(size, len(out) - made, len(data) - at)):
                out[np.uint64(made)] = data[np.uint64(at + i)]
                made += 1
            at += size
            continue
        extra = 1 << (kind - 1)
        back = np.int64(little_endian(data, at, extra))
        at += extra
        if kind == 1:
            back = back | (size >> 3) << 8
            size = (size & 7) + 3
        if not 0 < back <= made:
            raise ValueError("a page's Snappy data is damaged")
        for _ in range(min(size + 1, len(out) - made)):
            out[made] = out[made - back]
            made += 1
    return made


@jit
def lz4_size(data: NDArray) -> int:
    """The number of bytes that an LZ4 block decompresses to."""
    at = total = 0
    while at < len(data):
        token = np.int64(data[at])
        at += 1
        for literal in (True, False):
            size = token >> 4 if literal else token & 15
            more = size == 15
            while more and at < len(data):
                size += data[at]
                more = data[at] == 255
                at += 1
            total += size if literal else size + 4
            if literal:
                at += size + 2  # the bytes themselves, then the match's offset
                if at > len(data):
                    return total
    return total
