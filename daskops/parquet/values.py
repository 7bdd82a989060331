"""Decode a page's values into their final place."""

import numpy as np

from daskops.kernels.arrays import DType, NDArray, read_only
from daskops.parquet import values_jit
from daskops.parquet.base import Unsupported

PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, DELTA, RLE_DICTIONARY, BYTE_STREAM_SPLIT = (
    0,
    2,
    3,
    4,
    5,
    8,
    9,
)
DICTIONARY_ENCODINGS = {PLAIN_DICTIONARY, RLE_DICTIONARY}
# Some writers list BIT_PACKED for levels that a column does not have.
ENCODINGS = {PLAIN, RLE, BIT_PACKED, DELTA, BYTE_STREAM_SPLIT, *DICTIONARY_ENCODINGS}

_BOOLS = read_only(np.array([0, 1], np.uint8))


def plain(data: NDArray, word: DType, start: int, stop: int) -> NDArray:
    """The plain-encoded values from `start` to `stop`: a view, except of bools."""
    if stop * (1 if word.kind == "b" else 8 * word.itemsize) > 8 * len(data):
        raise ValueError("a page holds fewer values than it says")
    if word.kind == "b":
        bits = np.unpackbits(data[start // 8 : -(-stop // 8)], bitorder="little")
        return bits[start % 8 :][: stop - start]
    return data[start * word.itemsize : stop * word.itemsize].view(word)


def decode(
    data: NDArray,
    encoding: int,
    word: DType,
    dictionary: NDArray | None,
    total: int,
    skip: int,
    out: NDArray,
) -> None:
    """Fill `out`, of unsigned integers, with the page's `total` values from `skip` on."""
    if not len(out):
        return
    if encoding == PLAIN:
        np.copyto(out, plain(data, word, skip, skip + len(out)), casting="unsafe")
    elif encoding in DICTIONARY_ENCODINGS:
        if dictionary is None or not len(data):
            raise ValueError("a page lacks its dictionary or its indices")
        values_jit.look_up(data[1:], int(data[0]), skip, dictionary, out)
    elif encoding == RLE and word.kind == "b":
        values_jit.look_up(data[4:], 1, skip, _BOOLS, out)
    elif encoding == DELTA and word.itemsize >= 4:
        values_jit.add_deltas(data, skip, out)
    elif encoding == BYTE_STREAM_SPLIT and word.kind != "b":
        if len(data) != total * word.itemsize:
            raise ValueError("a page holds more or fewer values than its levels say")
        values_jit.join_streams(data.reshape(word.itemsize, total), skip, out)
    else:
        raise Unsupported
