"""The compiled loop of `pages`."""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet.thrift_jit import ABSENT, CUT_SHORT, MALFORMED, STRUCT, walk
from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit, jit_inline

UNSUPPORTED = -3


@jit
def read_headers(
    data: NDArray, paths: NDArray, has_levels: int, entries_left: int, table: NDArray
) -> tuple[int, int]:
    """Fill `table` with the pages whose headers are in `data`, whether or not their bodies are.

    Gives their count, and 0 or an error code for the header after them. Bit 0 of `has_levels`
    says that there are definition levels, and bit 1 that there are repetition levels.
    """
    fields = np.empty((1, len(paths) + 2), np.int64)
    at = count = 0
    while count < len(table) and entries_left > 0:
        # The types of the arguments are those of other callers, so that it is compiled once.
        end, _ = walk(data, np.int64(at), np.int64(STRUCT), np.int64(0), paths, fields)
        if end < 0:
            return count, CUT_SHORT if end == CUT_SHORT else MALFORMED
        found, page = fields[0], table[count]
        kind, full_size, size = found[0], found[1], found[2]
        entries = encoding = repetition_size = definition_size = 0
        is_compressed = True
        if kind == c.DATA_V1:
            entries, encoding = found[4], found[5]
            packed_definition = has_levels & 1 and found[6] != c.RLE
            if entries > 0 and (packed_definition or (has_levels & 2 and found[7] != c.RLE)):
                return count, UNSUPPORTED
        elif kind == c.DICTIONARY:
            entries, encoding = found[8], found[9]
        elif kind == c.DATA_V2:
            entries, encoding = found[10], found[11]
            definition_size, repetition_size, is_compressed = found[12], found[13], found[14] != 0
        largest = max(size, full_size, entries, repetition_size, definition_size)
        if min(kind, size, full_size, entries, repetition_size, definition_size) < 0:
            return count, MALFORMED
        if largest >= 2**31 or repetition_size + definition_size > min(size, full_size):
            return count, MALFORMED
        page[c.KIND], page[c.HEADER], page[c.BODY], page[c.STOP] = kind, at, end, end + size
        page[c.FULL_SIZE], page[c.CHECKSUM] = full_size, found[3]
        page[c.ENTRIES], page[c.ENCODING], page[c.IS_COMPRESSED] = entries, encoding, is_compressed
        page[c.REPETITION_SIZE], page[c.DEFINITION_SIZE] = repetition_size, definition_size
        page[c.IS_UNPACKED], page[c.CONTENT], page[c.CONTENT_STOP] = 0, end, end + size
        entries_left -= 0 if kind == c.DICTIONARY else entries
        at, count = end + size, count + 1
        if at >= len(data):
            break
    return count, 0


@jit_inline
def claimed_size(page: NDArray) -> int:
    """Besides the page, its entries need memory: four bytes in a dictionary, and else four bits."""
    room = page[c.ENTRIES] * 4 if page[c.KIND] == c.DICTIONARY else page[c.ENTRIES] // 2
    return max(page[c.STOP] - page[c.BODY], page[c.FULL_SIZE], room)


@jit
def take_pages(
    data: NDArray,
    paths: NDArray,
    has_levels: int,
    entries_left: int,
    has_codec: bool,
    most_unpacked: int,
    table: NDArray,
) -> tuple[int, int, int, int, bool, int]:
    """Like `read_headers`, for the first pages that are whole in `data` and are encoded alike.

    Compressed ones are given their places among the unpacked bytes. After the count and the error
    code come their entries, their unpacked size, whether one has a checksum, and the largest size
    that one claims. If there are none and there is no error, the table has the first page.
    """
    found, fault = read_headers(data, paths, has_levels, entries_left, table)
    count = entries = unpacked = largest = 0
    has_checksum = False
    for page in table[:found]:
        is_packed = has_codec and page[c.IS_COMPRESSED] != 0
        size, first = page[c.STOP] - page[c.BODY], table[0]
        differs = page[c.ENCODING] != first[c.ENCODING] or page[c.KIND] != first[c.KIND]
        is_full = is_packed and unpacked + page[c.FULL_SIZE] > most_unpacked
        if page[c.STOP] > len(data) or (count and (differs or is_full)):
            break
        if is_packed:
            page[c.IS_UNPACKED], page[c.CONTENT] = 1, unpacked
            unpacked += page[c.FULL_SIZE]
            page[c.CONTENT_STOP] = unpacked
        elif size != page[c.FULL_SIZE]:
            raise ValueError("a page's size is not what its header says")
        largest = max(largest, claimed_size(page))
        has_checksum |= page[c.CHECKSUM] != ABSENT
        count += 1
        if page[c.KIND] == c.DICTIONARY:
            break
        entries += page[c.ENTRIES]
    return count, 0 if found else fault, entries, unpacked, has_checksum, largest
