"""Decompress pages, checking the size that comes out.

The codecs are pyarrow's, except Snappy: cramjam's takes 40% less time on token ids.
`Codec.decompress` returns a buffer of the size asked for even when the data is shorter, with
uninitialised bytes at its end, so each codec but Zstandard needs a check of its own.
"""

import cramjam
import numpy as np
import pyarrow as pa

from daskops.arrow.memory import BYTE, allocate
from daskops.kernels.arrays import NDArray, read_only
from daskops.parquet import codecs_jit

UNCOMPRESSED, SNAPPY, GZIP, BROTLI, ZSTD, LZ4_RAW = 0, 1, 2, 4, 6, 7
NAMES = {
    UNCOMPRESSED: "",
    SNAPPY: "snappy",
    GZIP: "gzip",
    BROTLI: "brotli",
    ZSTD: "zstd",
    LZ4_RAW: "lz4_raw",
}
ZSTD_BLOCK = 2**17  # nothing of a Zstandard block comes out until all of it is in


def _as_array(buffer: pa.Buffer) -> NDArray:
    return read_only(np.frombuffer(buffer, np.uint8))


def _stream(codec: int, data: NDArray, size: int) -> NDArray:
    with pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(data)), NAMES[codec]) as stream:
        return _as_array(stream.read_buffer(size))


def decompress(codec: int, data: NDArray, size: int) -> NDArray:
    try:
        if codec == UNCOMPRESSED or not size:
            out = data[:size]
        elif codec in (GZIP, BROTLI):
            out = _stream(codec, data, size + 1)
        elif codec == SNAPPY:
            out = allocate(
                size if cramjam.snappy.decompress_raw_len(data.data) == size else 0, BYTE
            )
            out = read_only(out[: cramjam.snappy.decompress_raw_into(data.data, out.data)])
        elif codec == LZ4_RAW and codecs_jit.lz4_size(data) != size:
            out = data[:0]
        else:
            out = _as_array(pa.Codec(NAMES[codec]).decompress(data, size))
    except (OSError, cramjam.DecompressionError) as error:
        raise ValueError(f"a page cannot be decompressed ({error})") from None
    if len(out) != size:
        raise ValueError("a page's size is not what its header says")
    return out


def decompress_start(codec: int, data: NDArray, size: int) -> NDArray:
    """Up to `size` bytes from the start of a page's data; fewer if that is all they give."""
    if codec == UNCOMPRESSED:
        return data[:size]
    if codec == SNAPPY:
        out = np.empty(size, np.uint8)
        return read_only(out[: codecs_jit.snappy_prefix(data, out)])
    try:
        return data[:0] if codec == LZ4_RAW else _stream(codec, data, size)
    except OSError:  # cut off too soon
        return data[:0]
