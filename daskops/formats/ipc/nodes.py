"""Where an Arrow IPC batch has a column: a node for each type inside it, with its buffers."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from daskops.columns.arrow.nested_types import UNVIEWED, Path, storage_type
from daskops.formats.ipc.messages import Message
from daskops.storage.store import Range

# The fields of a tensor or of Spark's vector that tell its length.
_SHAPE_FIELDS = "shape", "size", "type"


def plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type under any extension."""
    while isinstance(arrow_type, pa.BaseExtensionType):
        arrow_type = arrow_type.storage_type
    return arrow_type


def node_types(arrow_type: pa.DataType) -> Iterator[pa.DataType]:
    """The type and those inside it, in the order in which a batch lists them."""
    yield (plain := plain_type(arrow_type))
    for index in range(plain.num_fields):
        yield from node_types(plain.field(index).type)


def buffer_count(plain: pa.DataType) -> int:
    """Less the buffers that views point into, whose number each batch gives."""
    if isinstance(plain, pa.RunEndEncodedType) or pa.types.is_null(plain):
        return 0
    return int(plain.num_buffers) - isinstance(plain, pa.UnionType)


class Extent(NamedTuple):
    """How many nodes, buffers and nodes of views some columns have."""

    nodes: int = 0
    buffers: int = 0
    views: int = 0

    def after(self, types: Sequence[pa.DataType]) -> "Extent":
        return Extent(
            self.nodes + len(types),
            self.buffers + sum(map(buffer_count, types)),
            self.views + sum(plain in UNVIEWED for plain in types),
        )

    def buffers_in(self, batch: Message) -> int:
        return self.buffers + sum(batch.view_buffers[: self.views])


class Node(NamedTuple):
    type: pa.DataType
    length: int
    null_count: int
    buffers: Sequence[Range] = ()
    children: Sequence["Node"] = ()
    dictionary: pa.Array | None = None


def _dictionaries(array: pa.Array) -> Iterator[pa.Array]:
    """Those inside an array, in the order of its nodes."""
    if isinstance(array, pa.ExtensionArray):
        yield from _dictionaries(array.storage)
    elif isinstance(array, pa.DictionaryArray):
        yield array.dictionary
    else:
        has_members = isinstance(array, pa.StructArray | pa.UnionArray)
        for index in range(array.type.num_fields if has_members else 0):
            yield from _dictionaries(array.field(index))
        if array.type.num_fields and not has_members:
            yield from _dictionaries(array.values)


def column_node(
    batch: Message, arrow_type: pa.DataType, start: Extent, stop: Extent, empty: pa.Array | None
) -> Node:
    """The column between two extents. `empty` is an array of no rows that has its dictionaries."""
    lines = struct.iter_unpack("<qq", batch.nodes[16 * start.nodes : 16 * stop.nodes])
    buffers = batch.buffer_ranges(start.buffers_in(batch), stop.buffers_in(batch))[::-1]
    view_buffers = iter(batch.view_buffers[start.views :])
    dictionaries = iter(()) if empty is None else _dictionaries(empty)

    def node_of(arrow_type: pa.DataType) -> Node:
        plain = plain_type(arrow_type)
        length, null_count = next(lines)
        count = buffer_count(plain) + (next(view_buffers) if plain in UNVIEWED else 0)
        node_buffers = [buffers.pop() for _ in range(count)]
        children = [node_of(plain.field(index).type) for index in range(plain.num_fields)]
        dictionary = next(dictionaries) if isinstance(plain, pa.DictionaryType) else None
        return Node(arrow_type, length, null_count, node_buffers, children, dictionary)

    return node_of(arrow_type)


def only_path(node: Node, path: Path) -> Node:
    """Without the fields of structs that are not on the path."""
    plain = plain_type(node.type)
    if not path or not node.children:
        return node
    if not isinstance(plain, pa.StructType):
        return node._replace(type=plain, children=[only_path(node.children[0], path)])
    index = plain.get_field_index(path[0])
    child = only_path(node.children[index], path[1:])
    return node._replace(type=pa.struct([plain.field(index)]), children=[child])


def only_lengths(node: Node) -> Node:
    """With nulls, which are not read, in place of all that tells no length."""
    plain = plain_type(node.type)
    if not storage_type(plain).num_fields:
        return Node(pa.null(), node.length, node.length)
    children = [
        child if plain.field(index).name in _SHAPE_FIELDS else only_lengths(child)
        for index, child in enumerate(node.children)
    ]
    return node._replace(children=children)
