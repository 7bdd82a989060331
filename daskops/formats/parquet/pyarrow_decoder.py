"""Have pyarrow decode some pages of one column.

pyarrow cannot start inside a row group, and it parses a whole footer however little is read. So
it is shown a small file instead: the wanted pages, and a footer that has this column alone.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.columns import tree
from daskops.columns.arrow.encodings import joinable
from daskops.columns.arrow.nested_types import (
    Path,
    array_at,
    count_leaves,
    field_at,
    is_list,
    items_of,
    leaves_of,
    level_of,
    make_lists,
    make_struct,
    nulls_of,
    numbers,
)
from daskops.columns.dotted_paths import has_clashing_names
from daskops.formats.parquet import thrift
from daskops.formats.parquet.footer import MAGIC, TopField, with_ending
from daskops.formats.parquet.leaves import INT96, PLAIN, WHOLE_CHUNK, Span
from daskops.formats.parquet.thrift import BINARY, I32, STRUCT
from daskops.storage.spliced_file import Spliced
from daskops.storage.store import OpenFile, Range

_BATCH_BYTES = 2**22
_BUFFER_BYTES = 2**20


def plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type with only large lists and no extensions, whose leaves pyarrow can read singly."""
    if isinstance(arrow_type, pa.BaseExtensionType) and arrow_type.storage_type.num_fields:
        return plain_type(arrow_type.storage_type)
    if is_list(arrow_type):
        return pa.large_list(_plain_field(arrow_type.value_field))
    if pa.types.is_struct(arrow_type):
        return pa.struct(map(_plain_field, arrow_type))
    return arrow_type


def _plain_field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, plain_type(field.type), field.nullable)


def _has_map(arrow_type: pa.DataType) -> bool:
    children = (arrow_type.field(i).type for i in range(arrow_type.num_fields))
    return pa.types.is_map(arrow_type) or any(map(_has_map, children))


def _are_same_times(fine: pa.Array, coarse: pa.Array) -> bool:
    if fine.type == coarse.type:
        return True
    nanoseconds, microseconds = (numbers(times.view(pa.int64()))[0] for times in (fine, coarse))
    return bool((abs(nanoseconds // 1000 - microseconds) <= 1).all())


def _zip_leaves(arrow_type: pa.DataType, arrays: Sequence[pa.Array]) -> pa.Array:
    """One array of several that each hold one of its leaves, inside all its lists and structs."""
    first = arrays[0]
    if len(arrays) == 1:
        return first
    if is_list(arrow_type):
        items = _zip_leaves(arrow_type.value_type, [items_of(array) for array in arrays])
        return make_lists(level_of(first), items)
    children = []
    start = 0
    for field in arrow_type:
        leaves = arrays[start : start + count_leaves(field.type)]
        children.append(_zip_leaves(field.type, [array.field(0) for array in leaves]))
        start += len(leaves)
    if any(len(child) != len(first) for child in children):
        raise ValueError("the fields of a struct have different lengths")
    struct = pa.struct((field.name, child.type) for field, child in zip(arrow_type, children))
    return make_struct(children, struct, len(first), nulls_of(first))


@dataclass(frozen=True, kw_only=True)
class PyarrowColumn:
    """A top-level column, or a field inside one."""

    top: TopField
    top_field: pa.Field
    physical_types: tuple[int, ...]
    """Those of all the top-level column's leaves."""
    path: Path
    leaves: range
    writer: bytes
    """pyarrow works round the faults of some writers."""
    int96_unit: str

    @property
    def reads_leaves_singly(self) -> bool:
        """Whether each leaf may begin at a row of its own."""
        return not (_has_map(plain_type(self.top_field.type)) or has_clashing_names(self.top_field))

    @property
    def _hint(self) -> pa.Field:
        """One row group can have more entries in its dictionary than the stored indices number."""
        field = _plain_field(self.top_field)
        return field.with_type(joinable(field.type))

    def _footer(self, chunks: dict[int, tuple[Span, int]], rows: int) -> bytes:
        """`chunks` has each leaf's span, and where its pages now start."""
        columns = []
        for leaf, physical in zip(self.top.leaves, self.physical_types):
            span, start = chunks.get(
                leaf, (Span(start=0, stop=0, codec=0, entries=0, is_covered=False), len(MAGIC))
            )
            size = thrift.i64(sum(stop - first for first, stop in span.byte_ranges()))
            metadata = {
                1: thrift.i32(physical),
                2: thrift.list_of(I32, [thrift.i32(PLAIN)]),
                3: thrift.list_of(BINARY, []),
                4: thrift.i32(span.codec),
                5: thrift.i64(span.entries),
                6: size,
                7: size,
                9: thrift.i64(start),
            }
            columns.append(thrift.struct({2: thrift.i64(0), 3: thrift.struct(metadata)}))
        group = {1: thrift.list_of(STRUCT, columns), 2: thrift.i64(0), 3: thrift.i64(rows)}
        root = thrift.struct({4: thrift.binary(b"schema"), 5: thrift.i32(1)})
        types = base64.b64encode(pa.schema([self._hint]).serialize())
        hint = thrift.struct({1: thrift.binary(b"ARROW:schema"), 2: thrift.binary(types)})
        fields = {
            1: thrift.i32(2),
            2: thrift.raw_list(STRUCT, 1 + self.top.element_count, root.data + self.top.elements),
            3: thrift.i64(rows),
            4: thrift.list_of(STRUCT, [thrift.struct(group)]),
            5: thrift.list_of(STRUCT, [hint]),
            6: thrift.binary(self.writer) if self.writer else None,
        }
        return MAGIC + with_ending(thrift.struct(fields).data)

    def _batches(
        self, handle: OpenFile, spans: dict[int, Span], rows: int, row_bytes: float
    ) -> Iterator[pa.Array]:
        """The wanted rows of leaves whose spans all begin at one row."""
        decode = partial(self._decode, handle, spans, rows, row_bytes)
        has_int96 = any(
            self.physical_types[leaf - self.top.leaves.start] == INT96 for leaf in spans
        )
        if not has_int96 or self.int96_unit != "ns":
            yield from decode(self.int96_unit)
            return
        # pyarrow lets nanoseconds wrap round, which only a coarser unit shows.
        for array, coarse in zip(decode("ns"), decode("us")):
            if not all(map(_are_same_times, leaves_of(array), leaves_of(coarse))):
                raise ValueError(
                    f"column {'.'.join(self.path)!r} holds INT96 times outside the years 1677 to "
                    "2262, which nanoseconds cannot count; set daskops.parquet.int96-unit to 'us' "
                    "in dask.config"
                )
            yield array

    def _decode(
        self, handle: OpenFile, spans: dict[int, Span], rows: int, row_bytes: float, int96_unit: str
    ) -> Iterator[pa.Array]:
        parts: list[Range | bytes] = [MAGIC]
        placed = {}
        position = len(MAGIC)
        for leaf, span in spans.items():
            placed[leaf] = span, position
            parts += span.byte_ranges()
            position += sum(stop - start for start, stop in span.byte_ranges())
        first = next(iter(spans.values()))
        skip = 0 if first.skip == WHOLE_CHUNK else first.skip
        metadata = pq.read_metadata(pa.BufferReader(self._footer(placed, skip + rows)))
        reader = pq.ParquetFile(
            pa.PythonFile(Spliced(handle, parts), "r"),
            metadata=metadata,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        )
        names = [reader.schema.column(leaf - self.top.leaves.start).path for leaf in spans]
        size = max(int(_BATCH_BYTES / max(row_bytes, 1)), 1)
        for batch in reader.iter_batches(min(size, skip + rows), columns=names, use_threads=False):
            array = batch.column(0).slice(min(skip, len(batch)), rows)
            skip = max(skip - len(batch), 0)
            rows = rows - len(array)
            if len(array):
                yield array_at(array, self.path[1:])
            if not rows:
                return
        raise ValueError("its pages hold fewer rows than its footer says")

    def arrays(
        self, handle: OpenFile, spans: Sequence[Span], rows: int, row_bytes: float
    ) -> Iterator[pa.Array]:
        """The rows, in the column's `plain_type`. `spans` has one for each leaf."""
        by_leaf = dict(zip(self.leaves, spans))
        if len({span.skip for span in spans}) == 1:
            yield from self._batches(handle, by_leaf, rows, row_bytes)
            return
        singly = [
            tree.concat(list(self._batches(handle, {leaf: span}, rows, row_bytes)))
            for leaf, span in by_leaf.items()
        ]
        yield _zip_leaves(field_at(_plain_field(self.top_field), self.path[1:]).type, singly)
