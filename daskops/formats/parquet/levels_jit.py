"""Turn a page's levels into lengths and null marks, at every depth.

Levels are never expanded. Each question about them, such as "does a row start here?", is answered
by a bitmap with a bit for each entry, and a length is a count of bits between two others.
"""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet.bits_jit import (
    little_endian,
    next_run,
    trailing_zeros,
    word,
)
from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import count_ones
from daskops.kernels.jit import jit_in_place, jit_inline, jit_leaf

u64 = np.uint64
ALL = ~u64(0)
_EVEN_BITS = u64(0x5555555555555555)

# What a decoder carries from page to page.
ROWS_BEGUN, ROWS_WANTED, SLOTS_FILLED, HAS_MISSING, IS_WHOLE, STATE_SIZE = range(6)
# What it keeps for each level of lists: where its part of the output starts and stops, the place
# of the next list, and whether one was null. The first place in each part is not a list's.
FIRST, LIMIT, NEXT, HAS_NULL, LEVEL_SIZE = range(5)
BITMAPS = 4


@jit_inline
def _set_bits(bits: NDArray, at: int, some: np.uint64) -> None:
    index, shift = u64(at >> 6), u64(at & 63)
    bits[index] |= some << shift
    bits[index + u64(1)] |= some >> u64(1) >> (u64(63) - shift)


@jit_inline
def _squeeze(bits: np.uint64) -> np.uint64:
    """Move the even bits of a word, whose odd ones are 0, next to one another."""
    bits = (bits | bits >> u64(1)) & u64(0x3333333333333333)
    bits = (bits | bits >> u64(2)) & u64(0x0F0F0F0F0F0F0F0F)
    bits = (bits | bits >> u64(4)) & u64(0x00FF00FF00FF00FF)
    bits = (bits | bits >> u64(8)) & u64(0x0000FFFF0000FFFF)
    return (bits | bits >> u64(16)) & u64(0x00000000FFFFFFFF)


@jit_leaf
def mark_below(data: NDArray, count: int, highest: int, below: int, bits: NDArray) -> np.uint64:
    """Set the bit of each level under `below`, at least 1. Gives a bit for each level found."""
    for index in range((count >> 6) + 2):
        bits[index] = 0
    width = 0
    while highest >> width:
        width += 1
    mask = u64((1 << width) - 1)
    seen = u64(1) << u64(highest)
    at = done = np.int64(0)  # for a literal, numba would compile `next_run` twice
    while done < count and highest:
        packed, length, start, at = next_run(data, at, width, count - done)
        if not packed:
            level = min(u64(data[start]), u64(63))
            seen |= u64(1) << level
            if level < u64(below):
                for first in range(0, length, 64):
                    _set_bits(bits, done + first, ALL >> u64(max(first + 64 - length, 0)))
        elif width == 1:
            for first in range(0, length, 64):
                zeros = ~word(data, start + (first >> 3)) & ALL >> u64(max(first + 64 - length, 0))
                _set_bits(bits, done + first, zeros)
                seen |= u64(zeros != 0)
        elif width == 2:
            for first in range(0, length, 32):
                levels = word(data, start + (first >> 2))
                used = _EVEN_BITS >> u64(2 * max(first + 32 - length, 0))
                low = levels & used
                high = levels >> u64(1) & used
                zero = used & ~(high | low)
                one = low & ~high
                two = high & ~low
                some = zero | (one if below > 1 else u64(0)) | (two if below > 2 else u64(0))
                _set_bits(bits, done + first, _squeeze(some))
                seen |= u64(zero != 0) | u64(one != 0) << u64(1) | u64(two != 0) << u64(2)
                seen |= u64(high & low != 0) << u64(3)
        else:
            for first in range(0, length, 8):
                levels = word(data, start + (first >> 3) * width)
                some = u64(0)
                for i in range(min(length - first, 8)):
                    level = levels >> u64(i * width) & mask
                    some |= u64(level < u64(below)) << u64(i)
                    seen |= u64(1) << level
                _set_bits(bits, done + first, some)
        done += length
    if seen >> u64(highest) > u64(1):
        raise ValueError("a level is higher than the schema allows")
    return seen


@jit_inline
def _within(index: int, low: int, high: int) -> np.uint64:
    """The bits of word `index` that stand for the entries from `low` to `high`."""
    first = index << 6
    return ALL << u64(max(low - first, 0)) & ALL >> u64(max(first + 64 - high, 0))


@jit_leaf
def count_marks(bits: NDArray, low: int, high: int) -> int:
    if low >= high:
        return 0
    first = low >> 6
    last = (high - 1) >> 6
    total = 0
    for index in range(first + 1, last):
        total += np.int64(count_ones(bits[u64(index)]))
    total += np.int64(count_ones(bits[first] & _within(first, low, high)))
    if last > first:
        total += np.int64(count_ones(bits[last] & _within(last, low, high)))
    return total


@jit_leaf
def _find_mark(bits: NDArray, count: int, number: int) -> int:
    """The position of a mark by its number from 0, or `count` if there are not so many."""
    for index in range((count + 63) >> 6):
        some = bits[index]
        if number < np.int64(count_ones(some)):
            for _ in range(number):
                some &= some - u64(1)
            return (index << 6) + np.int64(trailing_zeros(some))
        number -= np.int64(count_ones(some))
    return count


@jit_leaf
def _measure_lists(
    starts: NDArray, items: NDArray, low: int, high: int, lengths: NDArray, place: int
) -> None:
    """Count the items from each start to the next. Those before the first go to the last list."""
    last = u64(place - 1)
    before = -lengths[place - 1]
    total = 0
    for index in range(low >> 6, (high + 63) >> 6):
        own_starts = starts[u64(index)]
        own_items = items[u64(index)]
        if index << 6 < low or (index << 6) + 64 > high:
            inside = _within(index, low, high)
            own_starts = own_starts & inside
            own_items = own_items & inside
        while own_starts:
            lower = own_starts - u64(1)
            here = total + np.int64(count_ones(own_items & lower & ~own_starts))
            lengths[last] = here - before
            last = last + u64(1)
            before = here
            own_starts = own_starts & lower
        total += np.int64(count_ones(own_items))
    lengths[last] = total - before


@jit_leaf
def _flag(places: NDArray, marks: NDArray, low: int, high: int, flags: NDArray, first: int) -> bool:
    """Set the flag of each place that is marked, counting places from `first`; say if any was."""
    found = False
    for index in range(low >> 6, (high + 63) >> 6):
        own = places[index] & _within(index, low, high)
        marked = own & marks[index]
        while marked:
            lower = marked - u64(1)
            flags[first + np.int64(count_ones(own & lower & ~marked))] = found = True
            marked &= lower
        first += np.int64(count_ones(own))
    return found


@jit_leaf
def find_levels(
    source: NDArray, page: NDArray, depth: int, value_level: int
) -> tuple[int, int, int]:
    """Where a page's repetition levels start and stop, and where its definition levels start.

    It notes where its values start, which is where those stop.
    """
    at, stop = page[c.CONTENT], page[c.CONTENT_STOP]
    prefix = 4 if page[c.KIND] == c.DATA_V1 else 0
    size = page[c.REPETITION_SIZE]
    if prefix and depth:
        size = np.int64(little_endian(source, at, prefix))
        at = at + prefix
    start = at
    middle = at + size
    at = middle
    size = page[c.DEFINITION_SIZE]
    if prefix and value_level:
        size = np.int64(little_endian(source, at, prefix))
        at = at + prefix
    if at + size > stop:
        raise ValueError("a page's levels are longer than the page")
    page[c.VALUES] = at + size
    return start, middle, at


@jit_leaf
def _wanted_entries(starts: NDArray, count: int, depth: int, state: NDArray) -> tuple[int, int]:
    """The entries of a page that belong to the wanted rows."""
    begun = state[ROWS_BEGUN]
    left = state[ROWS_WANTED] - state[ROWS_BEGUN]
    if depth:
        rows = count_marks(starts, np.int64(0), count)
        low = _find_mark(starts, count, -begun) if begun <= 0 else 0
        high = count if left >= rows else _find_mark(starts, count, left) if left >= 0 else 0
        state[ROWS_BEGUN] += rows
    else:
        low, high = min(max(-begun, 0), count), min(max(left, 0), count)
        state[ROWS_BEGUN] += count
    if state[IS_WHOLE] and (low or high < count):
        raise ValueError("its pages hold other rows than its footer says")
    return low, max(low, high)


@jit_in_place
def decode_levels(
    data: NDArray,
    unpacked: NDArray,
    table: NDArray,
    list_levels: NDArray,
    value_level: int,
    state: NDArray,
    outputs: NDArray,
    lengths: NDArray,
    is_null: NDArray,
    missing: NDArray,
    wants_values: bool,
    bitmaps: NDArray,
) -> None:
    """Add the data pages' lists to `lengths` and `is_null`, for each level that `outputs` has.

    With `wants_values`, also mark the null ones in `missing` and note in `table` where they go.
    `bitmaps` is room to work in: `BITMAPS` lines of two words more than any page's entries fill.
    """
    depth = len(list_levels)
    starts, items, absent, spare = bitmaps[0], bitmaps[1], bitmaps[2], bitmaps[3]
    for line in range(len(table)):
        page = table[line]
        count = page[c.ENTRIES]
        page[c.TAKE] = 0
        page[c.SLOTS] = 0
        if page[c.KIND] == c.DICTIONARY or not count:
            continue
        source = unpacked if page[c.IS_UNPACKED] else data
        words = (count + 63) >> 6
        start, middle, at = find_levels(source, page, depth, value_level)
        repetition, definition = source[start:middle], source[at : page[c.VALUES]]
        mark_below(repetition, count, depth, np.int64(1), starts)
        low, high = _wanted_entries(starts, count, depth, state)
        if low == high:
            continue
        seen = mark_below(definition, count, value_level, value_level, absent)
        if not (depth):
            for index in range(words):
                items[index] = ALL
        for level in range(len(outputs)):
            output = outputs[level]
            item_level = list_levels[level]
            if level:
                starts, items = items, starts
            itemless = absent
            if seen >> u64(item_level) != u64(1) << u64(value_level - item_level):
                itemless = spare
                mark_below(definition, count, value_level, item_level, itemless)
            if level + 1 < depth:
                mark_below(repetition, count, depth, level + 2, items)
            stray = u64(0)
            deepest = u64(0) if level + 1 < depth else ALL
            for index in range(words):
                items[index] = (items[index] | deepest) & ~itemless[index]
                stray |= itemless[index] & ~starts[index]
            lists = count_marks(starts, low, high)
            if (stray and not level) or output[NEXT] + lists > output[LIMIT]:
                raise ValueError("its repetition and definition levels disagree")
            _measure_lists(starts, items, low, high, lengths, output[NEXT])
            if lengths[output[FIRST]]:
                raise ValueError("its repetition and definition levels disagree")
            if seen & ((u64(1) << u64(item_level - 1)) - u64(1)):
                mark_below(definition, count, value_level, item_level - 1, spare)
                output[HAS_NULL] |= _flag(starts, spare, low, high, is_null, output[NEXT])
            output[NEXT] += lists
        if wants_values:
            slots = count_marks(items, low, high)
            first = state[SLOTS_FILLED]
            if first + slots > len(missing):
                raise ValueError("it has more values than its metadata promised")
            before, among = count_marks(absent, np.int64(0), low), count_marks(absent, low, high)
            page[c.PASS] = low - before
            page[c.TAKE] = high - low - among
            page[c.TOTAL] = count - before - among - count_marks(absent, high, count)
            page[c.FIRST_SLOT] = first
            page[c.SLOTS] = slots
            state[SLOTS_FILLED] = first + slots
            if page[c.TAKE] < slots:
                state[HAS_MISSING] |= _flag(items, absent, low, high, missing, first)
