"""What the message headers of an Arrow IPC file or stream tell the planner."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from daskops.columns.arrow.nested_types import Path, is_list
from daskops.columns.weights import fixed_row_bytes
from daskops.formats.ipc import messages
from daskops.formats.ipc.ipc_reader import BODY, STOP, IpcReader
from daskops.formats.ipc.nodes import Extent, buffer_count, node_types
from daskops.formats.ipc.slices import TEXT
from daskops.formats.limits import Limits
from daskops.formats.source import PLACE, UNKNOWN, ColumnReader, Source, opened
from daskops.formats.stored.layout import Layout
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.runs import offsets_of
from daskops.storage.spliced_file import Spliced
from daskops.storage.store import OpenFile

_USUAL_COMPRESSION = 3
# Reading this much costs about as much as making another call.
_CHEAP_GAP = 2**15
_LONGEST_READ = 2**22


def _entry_bytes(node: pa.DataType) -> float:
    """What each of a node's entries weighs, apart from its children and its text."""
    if node.num_fields:
        return 8 if is_list(node) and not pa.types.is_fixed_size_list(node) else 0
    fixed = fixed_row_bytes(node)
    return 8 if fixed is None else fixed


def _integers_at(handle: OpenFile, places: NDArray, width: int) -> NDArray:
    """Those that are near one another come in one read."""
    order = places.argsort(kind="stable")
    places = places[order]
    is_apart = (np.diff(places) > _CHEAP_GAP) | (np.diff(places // _LONGEST_READ) > 0)
    parts = []
    for near in np.split(places, np.flatnonzero(is_apart) + 1):
        data = handle.read(int(near[0]), int(near[-1] - near[0]) + width)
        parts.append(data[(near - near[0])[:, None] + np.arange(width)])
    integers = np.empty(len(places), np.int64)
    integers[order] = np.concatenate(parts).view(f"<i{width}")[:, 0]
    return integers


class IpcSource(Source):
    def __init__(
        self,
        handle: OpenFile,
        is_wanted: Callable[[str], bool] | None,
        bounded: Sequence[Path],
        *,
        limits: Limits,
    ) -> None:
        """IPC has no statistics, so nothing is known of the `bounded` fields."""
        self.bounds = {}
        self.file = handle.file
        self._limits = limits
        is_stream = messages.is_stream(handle)
        list_contents = messages.stream_contents if is_stream else messages.file_contents
        self._schema_message, is_big_endian, contents = list_contents(handle, limits)
        self._schema = pa.ipc.open_stream(Spliced(handle, self._schema_message)).schema
        self._types = [list(node_types(field.type)) for field in self._schema]
        self._extents = list(accumulate(self._types, Extent.after, initial=Extent()))
        batches = [message for message in contents if message.kind == messages.RECORD_BATCH]
        others = [message for message in contents if message.kind != messages.RECORD_BATCH]
        dictionaries = (
            byte_range for m in others if m.is_compressed for byte_range in m.buffer_ranges()
        )
        limits.check("block", messages.decompressed_size(handle, dictionaries))
        # A file's dictionaries hold for all its batches, wherever they are.
        listed = [(m.start if is_stream else 0, m.start, m.stop) for m in others]
        self._dictionaries = np.array(listed, np.int64).reshape(-1, 3)
        firsts = {m.dictionary_id: m for m in reversed(others) if m.kind == messages.DICTIONARY}
        blanks = [messages.emptied(m) for m in others if firsts.get(m.dictionary_id) is m]
        self._blank_dictionaries = b"".join(blanks)
        table = np.array([batch[1:6] for batch in batches], np.int64).reshape(-1, 5)
        self.group_rows = table[:, 3].copy()
        is_compressed = table[:, 4] > 0
        whole = self._extents[-1]
        # Before Arrow 1.0, unions had a buffer more.
        self._has_known_buffers = all(
            len(batch.view_buffers) == whole.views and batch.buffer_count == whole.buffers_in(batch)
            for batch in batches
        )
        # From afar, a request for each buffer of each block would cost more than it saves.
        has_slices = self._has_known_buffers and not (is_big_endian or self.file.store.is_remote)
        self.is_selected = self.group_rows > 0
        self.is_splittable = ~is_compressed & has_slices
        self._batches = np.column_stack([table[:, :3], self.is_splittable, is_compressed])
        self._nbytes = self._measure(batches, is_compressed)
        # `counts` needs these parts of the headers.
        kept = batches if has_slices else []
        self._nodes = b"".join(batch.nodes for batch in kept)
        self._buffers = b"".join(batch.buffers for batch in kept)
        self._view_buffers = np.array([batch.view_buffers for batch in kept], np.int64)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _measure(self, batches: list[messages.Message], is_compressed: NDArray) -> NDArray:
        """About what each column decodes to in each batch."""
        columns = self._types
        nodes = [node for column in columns for node in column]
        if any(len(batch.nodes) != 16 * len(nodes) for batch in batches):
            raise ValueError("a batch has more or fewer fields than the schema")
        lengths = np.frombuffer(b"".join(batch.nodes for batch in batches), "<i8")
        lengths = np.maximum(lengths.reshape(len(batches), len(nodes), 2)[..., 0], 0)
        nbytes = lengths * np.array([_entry_bytes(node) for node in nodes], float)
        growth = np.where(is_compressed, _USUAL_COMPRESSION, 1)
        firsts = list(accumulate(map(buffer_count, nodes), initial=0))
        # Views have a varying number of buffers.
        is_regular = all(len(batch.buffers) == 16 * firsts[-1] for batch in batches)
        texts = [
            i
            for i, node in enumerate(nodes)
            if not node.num_fields and fixed_row_bytes(node) is None
        ]
        if is_regular:
            sizes = np.frombuffer(b"".join(batch.buffers for batch in batches), "<i8")[1::2]
            sizes = np.maximum(sizes.reshape(len(batches), firsts[-1]), 0)
            texts = [index for index in texts if nodes[index] in TEXT]
            nbytes[:, texts] += sizes[:, [firsts[index] + 2 for index in texts]] * growth[:, None]
        else:
            body = np.array([batch.stop - batch.body for batch in batches]) * growth
            nbytes[:, texts] += np.maximum(body - nbytes.sum(axis=1), 0)[:, None]
        edges = [extent.nodes for extent in self._extents]
        return np.add.reduceat(nbytes, edges[:-1], axis=1) if columns else nbytes

    def _places(self, path: Path) -> NDArray:
        return self._batches

    def reader(self, path: Path, layout: Layout | None, for_arrow: bool) -> ColumnReader:
        number = self.schema.get_field_index(path[0])
        start, stop = self._extents[number : number + 2]
        return IpcReader(
            file=self.file,
            layout=layout,
            limits=self._limits,
            path=path,
            field_number=number,
            field_type=self.schema.field(number).type,
            has_dictionaries=any(map(pa.types.is_dictionary, self._types[number])),
            extents=(start, stop) if self._has_known_buffers else None,
            schema=self._schema_message,
            dictionaries=self._dictionaries,
            blank_dictionaries=self._blank_dictionaries,
        )

    def group_bytes(self, paths: Sequence[Path] | None) -> NDArray:
        if paths is None:
            return self._nbytes
        return self._nbytes[:, [self.schema.get_field_index(path[0]) for path in paths]]

    def counts(self, path: Path, layout: Layout) -> NDArray:
        """For one level of lists with no null, from the first and the last offset of each batch."""
        counts = super().counts(path, layout)
        number = self.schema.get_field_index(path[0])
        arrow_type = self.schema.field(number).type
        is_simple = type(arrow_type) in (pa.ListType, pa.LargeListType) and len(layout.levels) == 1
        if not (is_simple and layout.is_lists and self._nodes):
            return counts
        before = self._extents[number]
        nodes = np.frombuffer(self._nodes, "<i8").reshape(len(counts), -1, 2)
        nulls, items = nodes[:, before.nodes, 1], nodes[:, before.nodes + 1, 0]
        firsts = offsets_of(self._extents[-1].buffers + self._view_buffers.sum(axis=1))[:-1]
        of_offsets = firsts + before.buffers + self._view_buffers[:, : before.views].sum(axis=1) + 1
        start, size = np.frombuffer(self._buffers, "<i8").reshape(-1, 2)[of_offsets].T
        width = 8 if pa.types.is_large_list(arrow_type) else 4
        body = self._batches[:, BODY - PLACE]
        is_sound = self.is_splittable & (nulls == 0) & (size // width > self.group_rows)
        is_sound &= (start >= 0) & (size <= self._batches[:, STOP - PLACE] - body - start)
        if not is_sound.any():  # which spares opening the file again
            return counts
        places = (body + start)[is_sound, None] + np.outer(self.group_rows[is_sound], [0, width])
        with opened(self.file) as handle:
            first, last = _integers_at(handle, places.reshape(-1), width).reshape(-1, 2).T
        has_order = (first >= 0) & (first <= last) & (last <= items[is_sound])
        counts[is_sound, 0] = np.where(has_order, last - first, UNKNOWN)
        return counts

    def shows_items(self, path: Path) -> bool:
        stored = self.schema.field(path[0]).type
        weight = self.group_bytes([path])[:, 0]
        return is_list(stored) and bool((weight > _entry_bytes(stored) * self.group_rows).any())

    def has_cheap_lengths(self, path: Path, layout: Layout) -> bool:
        return bool(self.is_splittable[self.is_selected].all())
