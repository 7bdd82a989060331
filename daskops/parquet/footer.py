"""What the footer says about the chosen leaves: their levels, byte ranges and sizes."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskops.arrow.layout import Layout, Path, is_list
from daskops.arrow.tensor_types import storage_type
from daskops.kernels.arrays import NDArray, read_only
from daskops.parquet import codecs, values
from daskops.parquet.base import Leaf, Limits, ReadAt, Span
from daskops.parquet.thrift import ListOf, Reader

MAGIC = b"PAR1"
_REQUIRED, _REPEATED = 0, 2
# Physical type: the kinds of dtype that it stores, and its width.
_PHYSICAL = {0: ("b", 1), 1: ("iu", 4), 2: ("iu", 8), 4: ("f", 4), 5: ("f", 8), 7: ("f", 2)}
# These releases left the dictionary page's header out of a chunk's size.
_SHORT_CHUNKS = re.compile(rb"parquet-mr( version 1\.[012]\.|$)")

_NODE = {1: ("type", int), 3: ("repetition", int), 5: ("children", int)}
_SIZES = {1: ("text", int), 2: ("repetitions", ListOf(int)), 3: ("definitions", ListOf(int))}
_METADATA = {
    2: ("encodings", ListOf(int)),
    4: ("codec", int),
    5: ("entries", int),
    6: ("full_size", int),
    7: ("size", int),
    9: ("data", int),
    11: ("dictionary", int),
    16: ("sizes", _SIZES),
}
_CHUNK = {1: ("file", bytes), 3: ("metadata", _METADATA)}


class Chunk(NamedTuple):
    """One leaf in one row group."""

    span: Span
    covered: bool  # whether its codec and encodings are the decoder's
    items: int | None  # in the outermost lists, if the level histograms tell
    nbytes: int  # a guess at its decoded size


class RowGroup(NamedTuple):
    rows: int
    chunks: dict[int, Chunk]  # by leaf number


class _Node(NamedTuple):
    physical: int
    list_levels: tuple[int, ...]  # the definition level of each repeated ancestor
    value_level: int


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError) as error:
        raise ValueError(f"its footer is damaged ({error})") from None


def read_footer(read: ReadAt, size: int, limits: Limits) -> NDArray:
    """The footer, with its length and magic number after it."""
    tail = read(size - 8, 8).tobytes() if size >= 12 else b""
    if tail[4:] == b"PARE":
        raise ValueError("it is encrypted")
    if tail[4:] != MAGIC:
        raise ValueError("it does not end as a Parquet file does: it is cut short, or not Parquet")
    length = int.from_bytes(tail[:4], "little")
    if length > size - 12:
        raise ValueError("its footer is damaged (it is longer than the file)")
    limits.check("footer", length)
    return read(size - 8 - length, length + 8)


def _count_leaves(arrow_type: pa.DataType) -> int:
    arrow_type = storage_type(arrow_type)
    return sum(_count_leaves(arrow_type.field(i).type) for i in range(arrow_type.num_fields)) or 1


class Footer:
    def __init__(self, data: NDArray, file_size: int, schema: pa.Schema) -> None:
        self._data, self._data_end, self._schema = read_only(data), file_size - len(data), schema
        self._nodes: list[_Node] = []
        self._first_leaves: list[int] = []  # of each top-level field
        with _parsing():
            elements = Reader(self._data).struct({2: ("schema", ListOf(_NODE))}, "schema")["schema"]
            self._read_schema(elements)

    def _read_schema(self, elements: list[dict[str, int]]) -> None:
        # Each open group: children left, definition level, levels of its repeated ancestors.
        groups: list[list[Any]] = [[elements[0].get("children", 0), 0, ()]]
        for element in elements[1:]:
            while not groups[-1][0]:
                groups.pop()
            if len(groups) == 1:
                self._first_leaves.append(len(self._nodes))
            groups[-1][0] -= 1
            repetition = element.get("repetition", _REQUIRED)
            level = groups[-1][1] + (repetition != _REQUIRED)
            list_levels = groups[-1][2] + (level,) * (repetition == _REPEATED)
            if element.get("children") or "type" not in element:
                groups.append([element.get("children", 0), level, list_levels])
            else:
                self._nodes.append(_Node(element["type"], list_levels, level))
        self._first_leaves.append(len(self._nodes))
        if len(self._first_leaves) != len(self._schema) + 1:
            raise ValueError("its two schemas disagree")

    def leaves_under(self, path: Path) -> range:
        """The numbers of the leaves under a field. Arrow and Parquet keep them in one order."""
        top = self._schema.get_field_index(path[0])
        first, arrow_type = self._first_leaves[top], self._schema.field(top).type
        if first + _count_leaves(arrow_type) != self._first_leaves[top + 1]:
            raise ValueError("its footer is damaged (its two schemas disagree)")
        for name in path[1:]:
            while is_list(arrow_type := storage_type(arrow_type)):
                arrow_type = arrow_type.value_type
            index = arrow_type.get_field_index(name)
            first += sum(_count_leaves(arrow_type.field(i).type) for i in range(index))
            arrow_type = arrow_type.field(index).type
        return range(first, first + _count_leaves(arrow_type))

    def value_leaves(self, layout: Layout) -> list[int]:
        """The leaves that hold a column; for complex numbers, the real one first."""
        paths = [(*layout.path, part) for part in layout.parts or ()] or [layout.path]
        return [leaf for path in paths for leaf in self.leaves_under(path)]

    def describe_leaves(self, layout: Layout) -> tuple[Leaf, ...]:
        """The column's leaves, or none if the decoder does not cover their types."""
        nodes = [self._nodes[leaf] for leaf in self.value_leaves(layout)]
        kinds, width = _PHYSICAL.get(nodes[0].physical, ("", 0))
        dtype = layout.dtype
        if not (
            layout.is_lists
            and dtype is not None
            and dtype.kind in kinds
            and (dtype.itemsize == width or (dtype.kind in "iu" and dtype.itemsize < width))
            and all(node.physical == nodes[0].physical for node in nodes)
            and all(len(n.list_levels) == len(layout.levels) and n.value_level < 128 for n in nodes)
        ):
            return ()
        word = np.dtype(bool if dtype.kind == "b" else f"u{width}")
        return tuple(
            Leaf(word, len(lists), lists[0], lists[-1], level) for _, lists, level in nodes
        )

    def _chunk(self, fields: dict[str, Any], node: _Node, rows: int, trusted: bool) -> Chunk:
        if fields.get("file"):
            raise ValueError("it points to other files, as a _metadata file does")
        metadata = fields["metadata"]
        start, entries = metadata["data"], metadata["entries"]
        if 0 < metadata.get("dictionary", 0) < start:
            start = metadata["dictionary"]
        stop = start + metadata["size"]
        if not len(MAGIC) <= start <= stop <= self._data_end or entries < rows:
            raise ValueError("a column chunk's size is impossible")
        covered = (
            metadata["codec"] in codecs.NAMES and set(metadata["encodings"]) <= values.ENCODINGS
        )
        sizes = metadata.get("sizes", {})
        nbytes = max(metadata["full_size"], 8 * entries + sizes.get("text", 0))
        span = Span(start, stop, metadata["codec"], entries)
        return Chunk(span, covered and trusted, _items(sizes, node, rows, entries), nbytes)

    def row_groups(self, leaves: Collection[int]) -> list[RowGroup]:
        group = {1: ("chunks", ListOf(_CHUNK, only=set(leaves))), 3: ("rows", int)}
        wanted = {3: ("rows", int), 4: ("groups", ListOf(group)), 6: ("writer", bytes)}
        with _parsing():
            footer = Reader(self._data).struct(wanted)
            trusted = not _SHORT_CHUNKS.match(footer.get("writer", b""))
            counts = [group["rows"] for group in footer["groups"]]
            if min(counts, default=0) < 0 or footer["rows"] not in (0, sum(counts)):
                raise ValueError("its row counts disagree")
            return [
                RowGroup(
                    rows,
                    {
                        i: self._chunk(group["chunks"][i], self._nodes[i], rows, trusted)
                        for i in leaves
                        if rows
                    },
                )
                for rows, group in zip(counts, footer["groups"])
            ]


def _items(sizes: dict[str, Any], node: _Node, rows: int, entries: int) -> int | None:
    """The outermost items by the level histograms, if there are any and they add up."""
    repetitions, definitions = sizes.get("repetitions", []), sizes.get("definitions", [])
    if not (
        node.list_levels
        and len(definitions) == node.value_level + 1
        and sum(definitions) == entries
        and min(definitions + repetitions) >= 0
        and (itemless := sum(definitions[: node.list_levels[0]])) <= rows
    ):
        return None
    if len(node.list_levels) == 1:
        return entries - itemless
    agree = len(repetitions) == len(node.list_levels) + 1 and repetitions[0] == rows
    return sum(repetitions[:2]) - itemless if agree and sum(repetitions) == entries else None
