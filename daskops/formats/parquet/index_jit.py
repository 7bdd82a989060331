"""The compiled loop of `index`."""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet.bits_jit import trailing_zeros
from daskops.formats.parquet.levels_jit import count_marks, find_levels, mark_below
from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import count_ones
from daskops.kernels.jit import jit

u64 = np.uint64


@jit
def mark_rows(
    unpacked: NDArray,
    table: NDArray,
    list_levels: NDArray,
    value_level: int,
    stride: int,
    wanted: NDArray,
    totals: NDArray,
    page_rows: NDArray,
    marks: NDArray,
) -> int:
    """Note running totals at each page's first row, at `wanted` rows, and every `stride` entries.

    A line of `marks`, like `totals`, is a count of rows and then of items at each level. A line of
    `page_rows` gets the rows that start before a page, and whether it begins inside one. Gives the
    number of marks.
    """
    depth = len(list_levels)
    most = 0
    found = 0
    next_wanted = 0
    for page in table:
        most = max(most, page[c.ENTRIES])
    bitmaps = np.empty((depth + 2, (most >> 6) + 2), np.uint64)
    starts, itemless = bitmaps[0], bitmaps[depth + 1]
    for line in range(len(table)):
        count = table[line, c.ENTRIES]
        words = (count + 63) >> 6
        start, middle, at = find_levels(unpacked, table[line], depth, value_level)
        repetition, definition = unpacked[start:middle], unpacked[at : table[line, c.VALUES]]
        mark_below(repetition, count, depth, np.int64(1), starts)
        page_rows[line, 0] = totals[0]
        page_rows[line, 1] = ~starts[0] & u64(1)
        for level in range(depth):
            items = bitmaps[level + 1]
            mark_below(definition, count, value_level, list_levels[level], itemless)
            if level + 1 < depth:
                mark_below(repetition, count, depth, level + 2, items)
            for index in range(words):
                items[index] = (items[index] if level + 1 < depth else ~u64(0)) & ~itemless[index]
        counted = 0
        due = 0
        row = totals[0]
        for index in range(words):
            own = starts[index]
            rows = np.int64(count_ones(own))
            while next_wanted < len(wanted) and wanted[next_wanted] < row:
                next_wanted += 1
            any_wanted = next_wanted < len(wanted) and wanted[next_wanted] < row + rows
            if not any_wanted and (index << 6) + 63 < due:
                row += rows
                continue
            while own:
                entry = (index << 6) + np.int64(trailing_zeros(own))
                is_wanted = next_wanted < len(wanted) and wanted[next_wanted] == row
                if (is_wanted or entry >= due) and found < len(marks):
                    for level in range(depth + 1):
                        totals[level] += count_marks(bitmaps[level], counted, entry)
                        marks[found, level] = totals[level]
                    counted = entry
                    due = entry + stride
                    found = found + 1
                next_wanted += is_wanted
                own = own & (own - u64(1))
                row = row + 1
        for level in range(depth + 1):
            totals[level] += count_marks(bitmaps[level], counted, count)
    return found
