"""Walk a span's pages, and cut each into its levels and its values."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.parquet import codecs, thrift_jit, values
from daskops.parquet.base import Limits, OverLimit, ReadAt, Span, Unsupported

DATA_V1, DICTIONARY, DATA_V2 = 0, 2, 3
_ABSENT = np.iinfo(np.int64).min
_NO_FIELDS = np.full((9, 8), _ABSENT)
_LONGEST_HEADER = 2**24


class Page(NamedTuple):
    kind: int
    start: int  # of its header
    body: int
    stop: int
    full_size: int  # decompressed
    codec: int
    checksum: int | None
    entries: int  # levels, or a dictionary's values
    encoding: int
    level_sizes: tuple[int, int] = (0, 0)  # V2 only: repetition, definition


class Levels(NamedTuple):
    repetition: NDArray
    definition: NDArray


def _header(read: ReadAt, start: int, stop: int) -> tuple[list[list[int]], int]:
    """The header's numbers by field id, and where it ends. Only parsing it tells its size."""
    window = 256
    while True:
        fields = _NO_FIELDS.copy()
        data = read(start, min(window, stop - start))
        try:
            end = start + thrift_jit.walk_struct(data, 0, fields)
        except ValueError:
            if window >= min(stop - start, _LONGEST_HEADER):
                raise ValueError("a page header is damaged") from None
            window *= 16
        else:
            return fields.tolist(), end


def _page(read: ReadAt, start: int, stop: int, codec: int, limits: Limits) -> Page:
    fields, body = _header(read, start, stop)
    kind, full_size, size, checksum = fields[1][0], fields[2][0], fields[3][0], fields[4][0]
    _, entries, encoding, *_ = fields[7]
    level_sizes = (0, 0)
    if kind == DATA_V1:
        _, entries, encoding, definition, repetition, *_ = fields[5]
        if entries > 0 and not definition == repetition == values.RLE:
            raise Unsupported
    elif kind == DATA_V2:
        _, entries, _, _, encoding, definition, repetition, is_compressed = fields[8]
        level_sizes = repetition, definition
        codec = codec if is_compressed else codecs.UNCOMPRESSED
    elif kind != DICTIONARY:
        entries = 0
    if (
        min(kind, size, entries, *level_sizes) < 0
        or entries >= 2**31
        or body + size > stop
        or sum(level_sizes) > min(size, full_size)
    ):
        raise ValueError("a page header is damaged")
    limits.check("page", max(size, full_size, 4 * entries if kind == DICTIONARY else 0))
    crc = None if checksum == _ABSENT else checksum & 0xFFFFFFFF
    return Page(
        kind, start, body, body + size, full_size, codec, crc, entries, encoding, level_sizes
    )


def walk(read: ReadAt, span: Span, limits: Limits) -> Iterator[Page]:
    """The dictionary page, if any, and the data pages that are not empty."""
    if span.dictionary:
        yield _page(read, *span.dictionary, span.codec, limits)
    position, left = span.start, span.entries
    while left > 0 and position < span.stop:
        page = _page(read, position, span.stop, span.codec, limits)
        position = page.stop
        left -= 0 if page.kind == DICTIONARY else page.entries
        if left >= 0 and (page.entries or page.kind == DICTIONARY):
            yield page
    if left:
        raise ValueError("its pages hold more or fewer values than its footer says")


def check_claims(read: ReadAt, span: Span, limits: Limits) -> None:
    """Hold page sizes to the limits before pyarrow allocates them. Other faults are its to find."""
    try:
        for _ in walk(read, span, limits):
            pass
    except OverLimit:
        raise
    except (Unsupported, ValueError):
        pass


def _split_v1(data: NDArray) -> tuple[Levels, int]:
    """The two length-prefixed level streams and their end, which is past `data` if it is short."""
    middle = 4 + int.from_bytes(data[:4].data, "little")
    end = middle + 4 + int.from_bytes(data[middle : middle + 4].data, "little")
    return Levels(data[4:middle], data[middle + 4 : end]), end


def _split_v2(data: NDArray, page: Page) -> Levels:
    return Levels(data[: page.level_sizes[0]], data[page.level_sizes[0] : sum(page.level_sizes)])


def read_page(read: ReadAt, page: Page) -> tuple[Levels, NDArray]:
    """A page's levels and its values, decompressed but still encoded."""
    data = read(page.body, page.stop - page.body)
    if page.checksum is not None and zlib.crc32(data.data) != page.checksum:
        raise ValueError("a page does not match its checksum")
    plain = sum(page.level_sizes)
    rest = codecs.decompress(page.codec, data[plain:], page.full_size - plain)
    if page.kind != DATA_V1:
        return _split_v2(data, page), rest
    levels, end = _split_v1(rest)
    if end > len(rest):
        raise ValueError("a page's levels are longer than the page")
    return levels, rest[end:]


def read_levels(read: ReadAt, page: Page) -> Levels:
    """A page's levels, reading and decompressing as little else as can be."""
    if page.checksum is not None:  # it covers the whole page
        return read_page(read, page)[0]
    if page.kind == DATA_V2:
        return _split_v2(read(page.body, sum(page.level_sizes)), page)
    slack = codecs.ZSTD_BLOCK if page.codec == codecs.ZSTD else 1024
    wanted = max(slack // 2, 4096)
    while 2 * wanted < page.full_size:
        data = read(page.body, min(wanted + wanted // 4 + slack, page.stop - page.body))
        start = codecs.decompress_start(page.codec, data, wanted)
        levels, end = _split_v1(start)
        if end <= len(start):
            return levels
        if len(start) < wanted:
            break
        wanted = 2 * end
    return read_page(read, page)[0]
