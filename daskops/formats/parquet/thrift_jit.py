"""Walk Thrift's compact encoding, and copy the wanted fields into a table."""

import numpy as np

from daskops.formats.parquet.bits_jit import zigzag
from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit, jit_inline

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID = range(1, 14)
MAX_DEPTH = 32
# A path of field ids is written as the digits of one number in this base.
FIELD_IDS = 32
ABSENT = -(2**63)
CUT_SHORT = -1
MALFORMED = -2


@jit_inline
def _varint(data: NDArray, at: int) -> tuple[np.uint64, int]:
    """A number and the position after it, which is past the data's end if it is not whole."""
    value = np.uint64(0)
    shift = 0
    while at < len(data) and shift < 70:
        byte = data[np.uint64(at)]
        value |= np.uint64(byte & 0x7F) << np.uint64(shift)
        at = at + 1
        shift = shift + 7
        if byte < 0x80:
            return value, at
    return value, len(data) + 1


@jit
def walk(
    data: NDArray, at: int, kind: int, record: int, paths: NDArray, table: NDArray
) -> tuple[int, int]:
    """Walk the struct or list at `at`: where it ends, or an error code, and its count of records.

    Each struct at the path `record` fills a line of `table`, as far as that reaches: a column
    for each of `paths`, and then where the struct starts and stops. A number or bool is copied,
    and of anything else its position is. A list adds nothing to a path.
    """
    # For each open struct or list: its path; its last field id, or the elements that it has left;
    # and the type of those.
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    depth = -1
    count = 0
    path = 0
    in_list = True
    width = len(paths)
    while True:
        value = at
        if I16 <= kind <= I64:
            raw, at = _varint(data, at)
            value = zigzag(raw)
        elif kind <= FALSE and not in_list:
            value = np.int64(kind == TRUE)
        elif kind <= BYTE or kind in (DOUBLE, UUID):
            at += 1 if kind <= BYTE else 8 if kind == DOUBLE else 16
        elif kind == BINARY:
            raw, at = _varint(data, at)
            at += np.int64(min(raw, np.uint64(len(data))))
        elif kind == MAP or kind > UUID or depth + 1 == MAX_DEPTH:
            return MALFORMED, count
        else:
            depth += 1
            stack[depth, 0] = path
            stack[depth, 1] = 0
            stack[depth, 2] = 0
            if kind == STRUCT and path == record:
                if count < len(table):
                    for column in range(width + 2):
                        table[count, column] = at if column == width else ABSENT
                count += 1
            elif kind != STRUCT:
                if at >= len(data):
                    return CUT_SHORT, count
                stack[depth, 1] = data[at] >> 4
                stack[depth, 2] = max(data[at] & 15, 1)
                at += 1
                if stack[depth, 1] == 15:
                    raw, at = _varint(data, at)
                    stack[depth, 1] = min(raw, np.uint64(len(data)))
        if not in_list and 0 < count <= len(table):
            for column in range(width):
                if paths[column] == path:
                    table[count - 1, column] = value

        # Find the next value, closing whatever has ended.
        while True:
            if at > len(data):
                return CUT_SHORT, count
            if depth < 0:
                return at, count
            path, kind = stack[depth, 0], stack[depth, 2]
            in_list = kind != 0
            if in_list:
                stack[depth, 1] -= 1
                if stack[depth, 1] >= 0:
                    break
            else:
                if at == len(data):
                    return CUT_SHORT, count
                byte = np.int64(data[at])
                at = at + 1
                kind = byte & 15
                if kind:
                    field = stack[depth, 1] + (byte >> 4)
                    if byte >> 4 == 0:
                        raw, at = _varint(data, at)
                        field = zigzag(raw)
                    stack[depth, 1] = field
                    is_nameable = 0 <= path < 2**50 and 0 < field < FIELD_IDS
                    path = path * FIELD_IDS + field if is_nameable else -1
                    break
                if path == record and count <= len(table):
                    table[count - 1, width + 1] = at
            depth -= 1


@jit
def read_int_lists(data: NDArray, positions: NDArray, out: NDArray, sizes: NDArray) -> None:
    """Copy the lists of numbers at `positions`. A size stays 0 if its list is unfit or absent."""
    for line in range(len(positions)):
        at = positions[line]
        if not 0 <= at < len(data) or not I16 <= data[at] & 15 <= I64:
            continue
        size = np.int64(data[at] >> 4)
        at = at + 1
        if size == 15:
            raw, at = _varint(data, at)
            size = np.int64(min(raw, np.uint64(len(data))))
        if size <= out.shape[1]:
            for i in range(size):
                raw, at = _varint(data, at)
                out[line, i] = zigzag(raw)
            sizes[line] = size
