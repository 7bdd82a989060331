"""Walk a Thrift compact struct without building it."""

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.kernels.jit import jit_brief
from daskops.parquet.bits_jit import varint, zigzag

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID = range(1, 14)
MAX_DEPTH = 32


@jit_brief
def walk_struct(data: NDArray, at: int, numbers: NDArray) -> int:
    """Where the struct at `at` ends.

    Its number and bool fields go to ``numbers[id, 0]``, and those of its own structs to
    ``numbers[id, inner id]``, as far as `numbers` reaches.
    """
    # One entry a level: a struct's last field id, or a list's elements left and their type.
    counters, element_types = np.zeros(MAX_DEPTH, np.int64), np.zeros(MAX_DEPTH, np.int64)
    depth = 0
    while depth >= 0:
        if at >= len(data):
            raise ValueError("a header runs past the end of its data")
        kind = element_types[depth]
        in_list = kind != 0
        if in_list:
            counters[depth] -= 1
            if counters[depth] < 0:
                depth -= 1
                continue
        else:
            byte = np.int64(data[at])
            at += 1
            kind = byte & 15
            if kind == 0:
                depth -= 1
                continue
            counters[depth] += byte >> 4
            if byte >> 4 == 0:
                raw, at = varint(data, at)
                counters[depth] = zigzag(raw)
        if kind <= FALSE and not in_list:
            value = np.int64(kind == TRUE)
        elif I16 <= kind <= I64:
            raw, at = varint(data, at)
            value = zigzag(raw)
        else:
            if kind <= BYTE or kind in (DOUBLE, UUID):
                at += 1 if kind <= BYTE else 8 if kind == DOUBLE else 16
            elif kind == BINARY:
                raw, at = varint(data, at)
                at += np.int64(min(raw, np.uint64(len(data))))
            elif kind == MAP or kind > UUID or depth + 1 == MAX_DEPTH or at >= len(data):
                raise ValueError("a header is malformed")
            else:
                depth += 1
                counters[depth], element_types[depth] = 0, 0
                if kind != STRUCT:
                    counters[depth], element_types[depth] = data[at] >> 4, max(data[at] & 15, 1)
                    at += 1
                    if counters[depth] == 15:
                        raw, at = varint(data, at)
                        counters[depth] = min(raw, np.uint64(len(data)))
            continue
        outer, inner = counters[0], counters[1] if depth else 0
        if (
            depth <= 1
            and not in_list
            and 0 <= outer < len(numbers)
            and 0 <= inner < numbers.shape[1]
        ):
            numbers[outer, inner] = value
    return at
