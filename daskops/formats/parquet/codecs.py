"""Compress pages, and decompress them, checking the size that comes out.

Snappy is cramjam's, which is faster and writes into memory of ours. The others are pyarrow's,
whose `Codec.decompress` returns a buffer of the size asked for even when the data is shorter.
"""

import cramjam
import numpy as np
import pyarrow as pa

from daskops.formats.parquet import codecs_jit
from daskops.kernels.arrays import NDArray, read_only
from daskops.kernels.memory import allocate

UNCOMPRESSED, SNAPPY, GZIP, BROTLI, ZSTD, LZ4_RAW = 0, 1, 2, 4, 6, 7
NAMES = {
    UNCOMPRESSED: "",
    SNAPPY: "snappy",
    GZIP: "gzip",
    BROTLI: "brotli",
    ZSTD: "zstd",
    LZ4_RAW: "lz4_raw",
}
# Zstandard gives no output for a block until all of it, up to this size, has been read.
ZSTD_BLOCK = 2**17


def _as_array(buffer: pa.Buffer) -> NDArray:
    return read_only(np.frombuffer(buffer, np.uint8))


def _stream(codec: int, data: NDArray, size: int) -> NDArray:
    with pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(data)), NAMES[codec]) as stream:
        return _as_array(stream.read_buffer(size))


def _decompress(codec: int, data: NDArray, out: NDArray) -> int:
    if codec == SNAPPY:
        return int(cramjam.snappy.decompress_raw_into(data.data, out.data))
    if codec in (GZIP, BROTLI):
        plain = _stream(codec, data, len(out) + 1)
    elif codec == LZ4_RAW and codecs_jit.lz4_size(data) != len(out):
        return 0
    else:
        plain = _as_array(pa.Codec(NAMES[codec]).decompress(data, len(out)))
    out[: len(plain)] = plain[: len(out)]
    return len(plain)


def decompress_into(codec: int, data: NDArray, out: NDArray) -> None:
    try:
        size = _decompress(codec, data, out) if len(out) else 0
    except (OSError, cramjam.DecompressionError) as error:
        raise ValueError(f"a page cannot be decompressed ({error})") from None
    if size != len(out):
        raise ValueError("a page's size is not what its header says")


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


def compress(codec: int, data: NDArray) -> NDArray:
    if codec == UNCOMPRESSED:
        return data
    if codec != SNAPPY:
        return _as_array(pa.Codec(NAMES[codec]).compress(data))
    out = allocate(cramjam.snappy.compress_raw_max_len(data.data), np.uint8)
    return out[: cramjam.snappy.compress_raw_into(data.data, out.data)]
