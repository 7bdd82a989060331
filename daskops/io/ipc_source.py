"""Arrow IPC files and streams. Uncompressed ones on a local disk are memory-mapped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from daskops.arrow.layout import find_layout
from daskops.arrow.target import Request
from daskops.io import formats, ipc_messages
from daskops.io.handle import Handle, Range, Spliced, opened
from daskops.io.source import Group, KeptFields, Source, find_kept
from daskops.io.store import File
from daskops.parquet.base import Limits

_USUAL_COMPRESSION = 2


def _index(handle: Handle, limits: Limits) -> tuple[pa.Schema, list[ipc_messages.Message], bool]:
    """The schema, the messages, and whether the file is a stream."""
    formats.require_not_other(handle, "ipc")
    size = handle.file.size
    if not ipc_messages.is_stream(handle.read, size):
        messages = list(ipc_messages.file_batches(handle.read, size, limits))
        with handle.for_arrow() as source:
            return pa.ipc.open_file(source).schema, messages, False
    try:
        messages = list(ipc_messages.stream_messages(handle.read, size, limits))
    except ValueError:
        if formats.by_content(handle):
            raise
        messages = []
    if not messages or messages[0].kind != ipc_messages.SCHEMA:
        raise ValueError("it is not an Arrow IPC file or stream")
    return pa.ipc.read_schema(pa.py_buffer(handle.read(0, messages[0].stop))), messages, True


def read_schema(handle: Handle, limits: Limits) -> pa.Schema:
    return _index(handle, limits)[0]


@dataclass
class IpcSource(Source):
    fields: tuple[list[int], list[int]]  # of the values, and of the kept columns
    memory_map: bool
    preamble: list[Range] | None  # a stream's schema and dictionaries; None for a file

    def is_mapped(self, group: Group) -> bool:
        return group.divisible

    def _stream_ranges(self, groups: Sequence[Group]) -> list[Range]:
        """A shorter stream: only these batches, and the dictionaries that came before them."""
        before = [part for part in self.preamble or () if part < groups[-1].where]
        return sorted([*before, *(group.where for group in groups)])

    def tables(self, handle: Handle, groups: Sequence[Group], kept: bool) -> Iterator[pa.Table]:
        # Naming fields makes pyarrow copy them, and the others cost nothing while they stay mapped.
        fields = None if all(map(self.is_mapped, groups)) else self.fields[kept]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with handle.for_arrow(self.memory_map) as source:
            if self.preamble is None:
                batches = map(
                    pa.ipc.open_file(source, options=options).get_batch, (g.number for g in groups)
                )
            else:
                handle.prefetch(ranges := self._stream_ranges(groups))
                spliced = Spliced(source.read_buffer() if self.memory_map else handle, ranges)
                batches = pa.ipc.open_stream(spliced, options=options)
            for batch in batches:
                wanted = batch.select(self.fields[kept]) if fields is None else batch
                wanted.validate(full=True)  # nothing else checks the offsets that the file gives
                yield pa.Table.from_batches([wanted])


def _kept_bytes(kept: KeptFields, rows: int, body: int) -> int:
    types = [field.type for _, field in kept.values()]
    if all(pa.types.is_primitive(arrow_type) for arrow_type in types):
        return (
            rows
            * sum(arrow_type.bit_width for arrow_type in types if not pa.types.is_null(arrow_type))
            // 8
        )
    return body // 2  # within a factor of two of the block's weight, whichever column has the bytes


def open_ipc(
    file: File, request: Request, limits: Limits, memory_map: bool
) -> tuple[Source, list[Group]]:
    with opened(file) as handle:
        schema, messages, is_stream = _index(handle, limits)
        layout, kept = (
            find_layout(schema, request.column, request.complex, request.keep),
            find_kept(schema, request.keep, file),
        )
    memory_map = memory_map and file.store.is_local
    groups, first_row = [], 0
    for index, batch in enumerate(m for m in messages if m.kind == ipc_messages.RECORD_BATCH):
        if batch.rows:
            body = (batch.stop - batch.start) * (_USUAL_COMPRESSION if batch.compressed else 1)
            kept_bytes, divisible = (
                _kept_bytes(kept, batch.rows, body),
                memory_map and not batch.compressed,
            )
            groups.append(
                Group(
                    index,
                    first_row,
                    batch.rows,
                    None,
                    body,
                    kept_bytes,
                    divisible,
                    (batch.start, batch.stop),
                )
            )
        first_row += batch.rows
    fields = (
        [schema.get_field_index(layout.path[0])],
        sorted({schema.get_field_index(path[0]) for path, _ in kept.values()}),
    )
    preamble = (
        [(m.start, m.stop) for m in messages if m.kind != ipc_messages.RECORD_BATCH]
        if is_stream
        else None
    )
    return IpcSource(file, layout, kept, limits, fields, memory_map, preamble), groups
