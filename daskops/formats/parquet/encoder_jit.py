"""The compiled loops of `encoder`: lists to levels, and levels or indices to runs.

A *segment* is entries that follow one another and share a definition level: the values of one
innermost list, or the single entry that stands for a list with no items. Only its first entry has
a repetition level below the highest.
"""

import numpy as np

from daskops.formats.parquet.bits_jit import put_varint
from daskops.kernels.arrays import NDArray
from daskops.kernels.bytes_jit import put_word, word_within
from daskops.kernels.jit import jit, jit_inline

u64 = np.uint64

# `write_runs` may look at this many entries, and write this many bytes, past the end.
PADDING = 32
# A bit-packed run has at most this many groups of eight, so that its header is one byte.
_MOST_GROUPS = 63


@jit
def descend(
    parents: tuple[NDArray, NDArray, NDArray],
    lengths: NDArray,
    is_null: NDArray,
    depth: int,
    item_level: int,
    value_level: int,
    out: tuple[NDArray, NDArray, NDArray],
) -> None:
    """Replace each segment that has items by a segment for each of them, the lists at `depth`.

    Segments are counts of items, first repetition levels and definition levels.
    """
    counts, repetitions, definitions = out
    made = u64(0)
    child = u64(0)
    has_nulls = len(is_null) > 0
    for parent in range(len(parents[0])):
        first = made
        items = parents[0][parent]
        if items == 0:
            counts[made] = 0
            definitions[made] = parents[2][parent]
            made += u64(1)
        for i in range(items):
            own = child + u64(i)
            place = made + u64(i)
            counts[place] = lengths[own]
            repetitions[place] = depth
            itemless = item_level - 1 - (has_nulls and is_null[own])
            definitions[place] = value_level if lengths[own] else itemless
        made = made + u64(items)
        child = child + u64(items)
        repetitions[first] = parents[1][parent]


@jit
def cut_pages(counts: NDArray, repetitions: NDArray, entries_a_page: int, edges: NDArray) -> int:
    """Note the segments, entries, values and rows before each page and after the last."""
    edges[0] = 0
    found = 1
    due = entries_a_page
    entries = values = rows = 0
    for segment in range(len(counts) + 1):
        is_end = segment == len(counts)
        if is_end or (entries >= due and repetitions[u64(segment)] == 0):
            edges[found, 0], edges[found, 1] = segment, entries
            edges[found, 2], edges[found, 3] = values, rows
            found = found + 1
            due = entries + entries_a_page
            if is_end:
                break
        count = counts[u64(segment)]
        entries += max(count, 1)
        values += count
        rows += repetitions[u64(segment)] == 0
    return found


@jit
def expand(counts: NDArray, firsts: NDArray, highest: int, out: NDArray) -> None:
    """A level for each entry: the highest, but for each segment's first."""
    for entry in range(len(out)):
        out[entry] = highest
    entry = u64(0)
    for segment in range(len(counts)):
        out[entry] = firsts[segment]
        entry += u64(max(counts[segment], 1))


@jit_inline
def _are_equal(numbers: NDArray, start: int, count: int) -> bool:
    if numbers.itemsize == 1:
        repeated = u64(numbers[u64(start)]) * u64(0x0101010101010101)
        different = u64(0)
        for i in range(0, count, 8):
            different |= word_within(numbers, start + i) ^ repeated
        return different == 0
    first = numbers[u64(start)]
    differences = numbers.dtype.type(0)
    for i in range(count):
        differences = numbers.dtype.type(differences | (numbers[u64(start + i)] ^ first))
    return differences == 0


@jit_inline
def _pack_group(numbers: NDArray, start: int, width: int, out: NDArray, at: int) -> None:
    """Eight numbers into `width` bytes. `width` is at most 28."""
    bits = u64(0)
    if numbers.itemsize == 1:  # join neighbours, then pairs of them, then the two halves
        bits = word_within(numbers, start)
        for step, low in (1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF):
            bits = bits & u64(low) | (bits & ~u64(low)) >> u64(step * (8 - width))
        put_word(out, at, bits)
        return
    if width <= 8:
        for i in range(8):
            bits |= u64(numbers[u64(start + i)]) << u64(i * width)
        put_word(out, at, bits)
        return
    held = 0
    for i in range(0, 8, 2):
        pair = u64(numbers[u64(start + i)]) | u64(numbers[u64(start + i + 1)]) << u64(width)
        bits |= pair << u64(held)
        put_word(out, at, bits)
        held += 2 * width
        at = at + (held >> 3)
        bits = bits >> u64(held & ~7)
        held = held & 7


@jit
def write_runs(numbers: NDArray, count: int, width: int, out: NDArray, at: int) -> int:
    """The RLE/bit-packed hybrid of the first `count` numbers. Gives the position after it."""
    for i in range(count, count + PADDING):
        numbers[i] = 0
    done = groups = header = 0
    while done < count:
        # A short run of narrow numbers would save less than its header and a wrong guess cost.
        is_run = _are_equal(numbers, done, 8) if width > 3 else _are_equal(numbers, done, 16)
        if is_run:
            stop = done + 7
            while stop < count and _are_equal(numbers, stop, PADDING):
                stop += PADDING - 1
            while stop < count and numbers[u64(stop)] == numbers[u64(done)]:
                stop += 1
            at = put_varint(out, at, (min(stop, count) - done) << 1)
            put_word(out, at, u64(numbers[done]))
            at = at + ((width + 7) >> 3)
            done = stop
            groups = 0
            continue
        if groups in (0, _MOST_GROUPS):
            header = at
            at = at + 1
            groups = 0
        _pack_group(numbers, done, width, out, at)
        at = at + width
        done = done + 8
        groups = groups + 1
        out[u64(header)] = groups << 1 | 1
    return at
