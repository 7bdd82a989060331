"""The compiled loops of `values`. Each public one goes through a table of pages."""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet.bits_jit import (
    little_endian,
    next_run,
    varint,
    word,
    zigzag,
)
from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import word_within
from daskops.kernels.jit import jit, jit_inner, jit_leaf

u64 = np.uint64


@jit_leaf
def _look_up(data: NDArray, width: int, skip: int, dictionary: NDArray, out: NDArray) -> None:
    """Hybrid-encoded indices into `dictionary`."""
    if not 0 <= width <= 32:
        raise ValueError("dictionary indices are impossibly wide")
    mask, size = u64((1 << width) - 1), u64(len(dictionary))
    at = np.int64(0)
    done = -skip
    while done < len(out):
        packed, length, start, at = next_run(data, at, width, len(out) - done)
        first = min(max(-done, 0), length)
        if packed:
            position = done + first
            stop = done + length
            bit = 8 * start + first * width
            while position < stop:
                if width <= 28 and bit & 7 == 0:
                    # Eight indices at a time, two from each load, while the loads stay in the data.
                    byte = bit >> 3
                    groups = min((stop - position) >> 3, (len(data) - byte - 8) // max(width, 1))
                    for _ in range(groups):
                        for pair in range(4):
                            offset = 2 * pair * width
                            bits = word_within(data, byte + (offset >> 3)) >> u64(offset & 7)
                            low = bits & mask
                            high = bits >> u64(width) & mask
                            if low >= size or high >= size:
                                raise ValueError("an index is outside its dictionary")
                            out[u64(position)] = dictionary[low]
                            out[u64(position + 1)] = dictionary[high]
                            position += 2
                        byte += width
                    bit = 8 * byte
                if position < stop:
                    index = word(data, bit >> 3) >> u64(bit & 7) & mask
                    if index >= size:
                        raise ValueError("an index is outside its dictionary")
                    out[position] = dictionary[index]
                    position = position + 1
                    bit = bit + width
        elif length:
            index = little_endian(data, start, (width + 7) >> 3)
            if index >= size:
                raise ValueError("an index is outside its dictionary")
            value = dictionary[index]
            for i in range(done + first, done + length):
                out[u64(i)] = value
        done += length


@jit_leaf
def _add_deltas(data: NDArray, skip: int, out: NDArray) -> None:
    """DELTA_BINARY_PACKED. Sums wrap in 64 bits: DuckDB's int32 deltas can need 33."""
    block_size, at = varint(data, 0)
    miniblocks, at = varint(data, at)
    total, at = varint(data, at)
    raw, at = varint(data, at)
    if not u64(0) < miniblocks <= block_size < u64(2**31) or block_size % (miniblocks * u64(8)):
        raise ValueError("a delta-encoded page has an impossible block size")
    if total < u64(skip + len(out)):
        raise ValueError("a page holds fewer values than its levels say")
    per_miniblock = np.int64(block_size // miniblocks)
    value = u64(zigzag(raw))
    done = 1 - skip
    if skip == 0 and len(out):
        out[0] = value
    while done < len(out):
        raw, widths = varint(data, at)
        least = u64(zigzag(raw))
        at = widths + np.int64(miniblocks)
        for miniblock in range(np.int64(miniblocks)):
            length = min(per_miniblock, len(out) - done)
            if length <= 0:
                break
            width = np.int64(data[widths + miniblock]) if at <= len(data) else 65
            if width > 64 or at + (length * width + 7 >> 3) > len(data):
                raise ValueError("a delta-encoded page is damaged")
            mask = ~u64(0) >> u64(64 - width) if width else u64(0)
            for i in range(length):
                byte = at + (i * width >> 3)
                shift = i * width & 7
                delta = word(data, byte) >> u64(shift)
                if shift + width > 64:
                    delta |= word(data, byte + 8) << u64(64 - shift)
                value += least + (delta & mask)
                if done + i >= 0:
                    out[u64(done + i)] = value
            at += per_miniblock * width >> 3
            done += length


@jit_inner
def _values_of(data: NDArray, unpacked: NDArray, page: NDArray) -> NDArray:
    return (unpacked if page[c.IS_UNPACKED] else data)[page[c.VALUES] : page[c.CONTENT_STOP]]


@jit_inner
def _place_of(page: NDArray, out: NDArray) -> NDArray:
    return out[page[c.FIRST_SLOT] : page[c.FIRST_SLOT] + page[c.TAKE]]


@jit
def copy_plain(
    data: NDArray, unpacked: NDArray, table: NDArray, sample: NDArray, out: NDArray
) -> None:
    """Values that are stored in the dtype of `sample`."""
    for page in table:
        if not page[c.TAKE]:
            continue
        stored = _values_of(data, unpacked, page)
        place = _place_of(page, out)
        start = page[c.PASS] * sample.itemsize
        stop = (page[c.PASS] + len(place)) * sample.itemsize
        if stop > len(stored):
            raise ValueError("a page holds fewer values than it says")
        words = stored[start:stop].view(sample.dtype)
        for i in range(len(place)):
            place[i] = words[i]


@jit
def unpack_bools(data: NDArray, unpacked: NDArray, table: NDArray, out: NDArray) -> None:
    for page in table:
        if not page[c.TAKE]:
            continue
        stored = _values_of(data, unpacked, page)
        place = _place_of(page, out)
        skip = page[c.PASS]
        if skip + len(place) > 8 * len(stored):
            raise ValueError("a page holds fewer values than it says")
        for i in range(len(place)):
            place[i] = stored[u64((skip + i) >> 3)] >> ((skip + i) & 7) & 1


@jit
def look_up(
    data: NDArray,
    unpacked: NDArray,
    table: NDArray,
    is_bools: bool,
    dictionary: NDArray,
    out: NDArray,
) -> None:
    """Indices follow their width in bits; run-length encoded bools follow their size in bytes."""
    for page in table:
        if not page[c.TAKE]:
            continue
        stored = _values_of(data, unpacked, page)
        if not len(stored):
            raise ValueError("a page lacks its indices")
        start, width = (4, 1) if is_bools else (1, np.int64(stored[0]))
        _look_up(stored[start:], width, page[c.PASS], dictionary, _place_of(page, out))


@jit
def add_deltas(data: NDArray, unpacked: NDArray, table: NDArray, out: NDArray) -> None:
    for page in table:
        if page[c.TAKE]:
            _add_deltas(_values_of(data, unpacked, page), page[c.PASS], _place_of(page, out))


@jit
def join_streams(
    data: NDArray, unpacked: NDArray, table: NDArray, width: int, out: NDArray
) -> None:
    """BYTE_STREAM_SPLIT, for stored values of `width` bytes."""
    for page in table:
        if not page[c.TAKE]:
            continue
        stored = _values_of(data, unpacked, page)
        place = _place_of(page, out)
        total = page[c.TOTAL]
        if len(stored) != total * width:
            raise ValueError("a page holds more or fewer values than its levels say")
        for i in range(len(place)):
            value = u64(0)
            for byte in range(out.itemsize):
                value |= u64(stored[u64(byte * total + page[c.PASS] + i)]) << u64(8 * byte)
            place[i] = value


@jit
def spread(table: NDArray, missing: NDArray, out: NDArray) -> None:
    """Move each page's values from the start of its slots to the ones that are not missing."""
    for page in table:
        source = page[c.FIRST_SLOT] + page[c.TAKE]
        slot = page[c.FIRST_SLOT] + page[c.SLOTS]
        while slot > source:
            slot -= 1
            # Not one conditional expression: numba would make a float of 0 and an unsigned word.
            if missing[slot]:
                out[slot] = 0
            else:
                source -= 1
                out[slot] = out[source]
