"""Read some entries of a node in an uncompressed batch, and no other bytes than theirs.

pyarrow reads only whole batches, unless it maps the file. A mapping changes with its file, and
kills the process if that is cut short.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskops.columns import tree
from daskops.columns.arrow.nested_types import (
    UNVIEWED,
    bits_to_bools,
    bools_to_bits,
    from_numbers,
    list_like,
    number_dtype,
)
from daskops.columns.weights import OFFSET_BYTES, fixed_row_bytes
from daskops.formats.ipc.nodes import Node, plain_type
from daskops.formats.stored.layout import Layout
from daskops.kernels.memory import Workspace, allocate, joined
from daskops.kernels.ndarrays import DType, NDArray, as_bytes
from daskops.kernels.ragged import Level
from daskops.kernels.runs import gather_runs, interleave, offsets_of
from daskops.storage.store import OpenFile, Range

TEXT = pa.string(), pa.binary(), pa.large_string(), pa.large_binary()
_LISTS = pa.ListType | pa.LargeListType | pa.MapType
_LIST_VIEWS = pa.ListViewType | pa.LargeListViewType
_VIEW = np.dtype([("size", "<i4"), ("prefix", "V4"), ("buffer", "<i4"), ("start", "<i4")])
_LONGEST_INLINE = 12
# So much of each half of some complex numbers is read at a time, and stays in the cache.
_HALF_BYTES = 2**18
_DAMAGED_OFFSETS = "a list's offsets are damaged"


def _require_within(start: int, stop: int, length: int) -> None:
    if not 0 <= start <= stop <= length:
        raise ValueError("a column is shorter than its rows need: it is damaged")


def _position(buffer: Range, width: int, start: int, stop: int) -> int:
    """Where some of a buffer's entries are in the file."""
    _require_within(start * width, stop * width, buffer[1] - buffer[0])
    return buffer[0] + start * width


def _bytes(handle: OpenFile, buffer: Range, width: int, start: int, stop: int) -> NDArray:
    return handle.read(_position(buffer, width, start, stop), (stop - start) * width)


def _entries(handle: OpenFile, buffer: Range, dtype: DType, start: int, stop: int) -> NDArray:
    return _bytes(handle, buffer, dtype.itemsize, start, stop).view(dtype)


def _bits(handle: OpenFile, buffer: Range, start: int, stop: int) -> pa.Buffer:
    bits = pa.py_buffer(_bytes(handle, buffer, 1, start // 8, -(-stop // 8)))
    return bools_to_bits(bits_to_bools(bits, start % 8, stop - start)) if start % 8 else bits


def _is_null(handle: OpenFile, node: Node, start: int, stop: int) -> NDArray | None:
    if not node.null_count:
        return None
    is_valid = bits_to_bools(_bits(handle, node.buffers[0], start, stop), 0, stop - start)
    return None if is_valid.all() else ~is_valid


def _offset_dtype(plain: pa.DataType) -> DType:
    is_wide = isinstance(plain, pa.LargeListType | pa.LargeListViewType) or plain in TEXT[2:]
    return np.dtype("<i8" if is_wide else "<i4")


def _offsets(handle: OpenFile, node: Node, start: int, stop: int) -> NDArray:
    """Of lists or text: one more than there are entries, in order."""
    dtype = _offset_dtype(plain_type(node.type))
    if start == stop:  # an array of no entries may have no offset at all
        return np.zeros(1, dtype)
    offsets = _entries(handle, node.buffers[1], dtype, start, stop + 1)
    if offsets[0] < 0 or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(_DAMAGED_OFFSETS)
    return offsets


def _span(starts: NDArray, sizes: NDArray) -> Range:
    """The shortest range that holds some runs."""
    if not len(starts):
        return 0, 0
    stops = np.add(starts, sizes, dtype=np.int64)
    if starts.min() < 0 or (stops < starts).any():
        raise ValueError(_DAMAGED_OFFSETS)
    return int(starts.min()), int(stops.max())


class _Parts(NamedTuple):
    """What an array is made of, apart from its validity."""

    buffers: Sequence[NDArray | pa.Buffer] = ()
    children: Sequence[pa.Array] = ()


def _with_offsets(handle: OpenFile, node: Node, start: int, stop: int) -> _Parts:
    offsets = _offsets(handle, node, start, stop)
    first, last = int(offsets[0]), int(offsets[-1])
    offsets = offsets - offsets[0] if first else offsets
    if node.children:
        return _Parts([offsets], [read_slice(handle, node.children[0], first, last)])
    return _Parts([offsets, _bytes(handle, node.buffers[2], 1, first, last)])


def _list_views(handle: OpenFile, node: Node, start: int, stop: int) -> _Parts:
    dtype = _offset_dtype(plain_type(node.type))
    starts, sizes = (_entries(handle, buffer, dtype, start, stop) for buffer in node.buffers[1:])
    is_filled = sizes != 0
    first, last = _span(starts[is_filled], sizes[is_filled])
    items = read_slice(handle, node.children[0], first, last)
    return _Parts([np.where(is_filled, starts - first, 0), sizes], [items])


def _text_views(handle: OpenFile, node: Node, start: int, stop: int) -> _Parts:
    """Short text is inside its view, and other text anywhere in any of the further buffers."""
    views = _entries(handle, node.buffers[1], _VIEW, start, stop).copy()
    if (is_null := _is_null(handle, node, start, stop)) is not None:
        views["size"][is_null] = 0  # the view of a null may hold anything
    long = np.flatnonzero(views["size"] > _LONGEST_INLINE)
    long = long[np.argsort(views["buffer"][long], kind="stable")]
    numbers, firsts = np.unique(views["buffer"][long], return_index=True)
    buffers = [views]
    for number, members in zip(numbers.tolist(), np.split(long, firsts[1:])):
        _require_within(number, number + 1, len(node.buffers) - 2)
        starts, sizes = views["start"][members], views["size"][members]
        first, last = _span(starts, sizes)
        text, starts = _bytes(handle, node.buffers[2 + number], 1, first, last), starts - first
        if 2 * sizes.sum() < len(text):  # most of it is other rows' text
            text, starts = gather_runs(text, starts, sizes), offsets_of(sizes)[:-1]
        views["buffer"][members], views["start"][members] = len(buffers) - 1, starts
        buffers.append(text)
    return _Parts(buffers)


def _union(handle: OpenFile, node: Node, start: int, stop: int) -> _Parts:
    plain = plain_type(node.type)
    codes = _entries(handle, node.buffers[0], np.dtype("i1"), start, stop)
    if plain.mode == "sparse":
        return _Parts([codes], [read_slice(handle, child, start, stop) for child in node.children])
    offsets = _entries(handle, node.buffers[1], np.dtype("<i4"), start, stop).copy()
    children = []
    for code, child in zip(plain.type_codes, node.children):
        first, last = _span(offsets[codes == code], np.ones(1, int))
        offsets[codes == code] -= first
        children.append(read_slice(handle, child, first, last))
    return _Parts([codes, offsets], children)


def _runs(handle: OpenFile, node: Node, start: int, stop: int) -> _Parts:
    of_ends, of_values = node.children
    ends = _entries(handle, of_ends.buffers[1], np.dtype(str(of_ends.type)), 0, of_ends.length)
    first = int(ends.searchsorted(start, "right"))
    last = int(ends.searchsorted(stop)) + 1 if start < stop else first
    ends = (np.minimum(ends[first:last], stop, dtype=np.int64) - start).astype(ends.dtype)
    return _Parts([], [from_numbers(ends), read_slice(handle, of_values, first, last)])


def _parts(handle: OpenFile, node: Node, plain: pa.DataType, start: int, stop: int) -> _Parts:
    if isinstance(plain, _LISTS) or plain in TEXT:
        return _with_offsets(handle, node, start, stop)
    if isinstance(plain, pa.StructType | pa.FixedSizeListType):
        size = getattr(plain, "list_size", 1)
        children = [read_slice(handle, child, start * size, stop * size) for child in node.children]
        return _Parts([], children)
    if isinstance(plain, _LIST_VIEWS):
        return _list_views(handle, node, start, stop)
    if isinstance(plain, pa.UnionType):
        return _union(handle, node, start, stop)
    if isinstance(plain, pa.RunEndEncodedType):
        return _runs(handle, node, start, stop)
    if plain in UNVIEWED:
        return _text_views(handle, node, start, stop)
    if pa.types.is_null(plain):
        return _Parts()
    if pa.types.is_boolean(plain):
        return _Parts([_bits(handle, node.buffers[1], start, stop)])
    return _Parts([_bytes(handle, node.buffers[1], plain.bit_width // 8, start, stop)])


def read_slice(handle: OpenFile, node: Node, start: int, stop: int) -> pa.Array:
    """An array that holds nothing of other entries. Its values are yet to be validated."""
    _require_within(start, stop, node.length)
    plain = plain_type(node.type)
    node_buffers, children = _parts(handle, node, plain, start, stop)
    has_bits = node.null_count and node.buffers and not isinstance(plain, pa.UnionType)
    buffers = [_bits(handle, node.buffers[0], start, stop) if has_bits else None]
    buffers += [
        part if isinstance(part, pa.Buffer) else pa.py_buffer(part) for part in node_buffers
    ]
    if any(child.type != plain.field(index).type for index, child in enumerate(children)):
        fields = [pa.field(plain.field(i).name, child.type) for i, child in enumerate(children)]
        plain = pa.struct(fields) if pa.types.is_struct(plain) else list_like(plain, fields[0])
        return pa.Array.from_buffers(plain, stop - start, buffers, children=children)
    if node.dictionary is None:
        array = pa.Array.from_buffers(plain, stop - start, buffers, children=children or None)
    else:
        array = pa.DictionaryArray.from_buffers(plain, stop - start, buffers, node.dictionary)
    return _extended(array, node.type)


def _extended(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if not isinstance(arrow_type, pa.BaseExtensionType):
        return array
    return pa.ExtensionArray.from_storage(arrow_type, _extended(array, arrow_type.storage_type))


def _stored_bytes(node: Node) -> int:
    buffer_bytes = sum(stop - start for start, stop in node.buffers)
    return buffer_bytes + sum(map(_stored_bytes, node.children))


def bytes_before(handle: OpenFile, node: Node, edges: NDArray) -> NDArray:
    """What the entries from the first edge to each weigh, which their offsets tell."""
    start, stop = int(edges[0]), int(edges[-1])
    _require_within(start, stop, node.length)
    plain = plain_type(node.type)
    counts = edges - start
    if (fixed := fixed_row_bytes(plain)) is not None:
        return counts * float(fixed)
    if isinstance(plain, pa.StructType | pa.FixedSizeListType):
        edges = edges * getattr(plain, "list_size", 1)
        return np.sum([bytes_before(handle, child, edges) for child in node.children], axis=0)
    if plain in UNVIEWED:
        sizes = _entries(handle, node.buffers[1], _VIEW, start, stop)["size"].clip(0)
        return counts * OFFSET_BYTES + offsets_of(sizes)[counts]
    if not (isinstance(plain, _LISTS) or plain in TEXT):
        return counts * (_stored_bytes(node) / max(node.length, 1))
    offsets = _offsets(handle, node, start, stop)[counts].astype(np.int64)
    items = bytes_before(handle, node.children[0], offsets) if node.children else offsets
    return counts * OFFSET_BYTES + (items - items[0])


class Slice(NamedTuple):
    node: Node
    start: int
    stop: int


def _under_lists(handle: OpenFile, rows: Slice, depth: int) -> tuple[list[Level], Slice] | None:
    """Some levels of lists, and their items. None unless those follow one another."""
    node, start, stop = rows
    levels = []
    for _ in range(depth):
        _require_within(start, stop, node.length)
        plain = plain_type(node.type)
        if isinstance(plain, pa.FixedSizeListType):
            lengths = np.broadcast_to(np.int64(plain.list_size), stop - start)
            first, last = start * plain.list_size, stop * plain.list_size
        elif isinstance(plain, _LISTS):
            offsets = _offsets(handle, node, start, stop)
            lengths = np.subtract(offsets[1:], offsets[:-1], out=allocate(stop - start, np.int64))
            first, last = int(offsets[0]), int(offsets[-1])
        else:
            return None
        is_null = _is_null(handle, node, start, stop)
        if is_null is not None and lengths[is_null].any():
            return None
        levels.append(Level(lengths, is_null))
        node, start, stop = node.children[0], first, last
    _require_within(start, stop, node.length)
    return levels, Slice(node, start, stop)


def _positions(items: Slice, layout: Layout) -> list[int] | None:
    """Where the numbers, or each half of complex ones, begin. None unless they are plain."""
    node, start, stop = items
    leaves = [node]
    if layout.parts and isinstance(node.type, pa.StructType):
        leaves = [node.children[node.type.get_field_index(name)] for name in layout.parts]
    positions = []
    for leaf in leaves:
        is_plain = pa.types.is_floating(leaf.type) or pa.types.is_integer(leaf.type)
        if not is_plain or node.null_count or leaf.null_count:
            return None
        if number_dtype(leaf.type) != layout.dtype:
            return None
        _require_within(start, stop, leaf.length)
        positions.append(_position(leaf.buffers[1], leaf.type.byte_width, start, stop))
    return positions


def _read_halves(handle: OpenFile, positions: list[int], out: NDArray, scratch: Workspace) -> None:
    step = _HALF_BYTES // out.itemsize
    for start in range(0, len(out), step):
        pairs = out[start : start + step]
        halves = scratch.take(pairs.nbytes).reshape(2, -1)
        for position, half in zip(positions, halves):
            handle.read_into(position + start * out.itemsize, half)
        real, imag = halves.view(out.dtype)
        interleave(real, imag, pairs)


def _joined_level(levels: Sequence[Level]) -> Level:
    if len(levels) == 1:
        return levels[0]
    has_nulls = any(level.is_null is not None for level in levels)
    is_null = joined([level.null_mask() for level in levels]) if has_nulls else None
    return Level(joined([level.lengths for level in levels]), is_null)


def read_numbers(handle: OpenFile, slices: Sequence[Slice], layout: Layout) -> tree.Column | None:
    """Numbers, or lists of them, from some batches, read straight into one array.

    None if they need more work, as null values do.
    """
    if not layout.is_lists or layout.dtype is None:
        return None
    parts = []
    for rows in slices:
        lists = _under_lists(handle, rows, len(layout.levels))
        if lists is None or (positions := _positions(lists[1], layout)) is None:
            return None
        parts.append((lists[0], lists[1].stop - lists[1].start, positions))
    levels, counts, places = zip(*parts)
    values = allocate((sum(counts), 2) if layout.parts else sum(counts), layout.dtype)
    scratch = Workspace()
    for positions, count, stop in zip(places, counts, accumulate(counts)):
        out = values[stop - count : stop]
        if layout.parts:
            _read_halves(handle, positions, out, scratch)
        else:
            handle.read_into(positions[0], as_bytes(out))
    return tree.nested(list(map(_joined_level, zip(*levels))), tree.Leaf(values))
