"""The compiled loop of `pages`."""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet.thrift_jit import CUT_SHORT, MALFORMED, STRUCT, walk
from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit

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
