"""Write a folder of Parquet or Arrow IPC files: one for each block, or for each key in a block."""

import json
import posixpath
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.encodings import TooManyCategories, with_wide_indices
from daskops.columns.arrow.nested_types import is_list, level_of, storage_of, storage_type
from daskops.columns.dotted_paths import no_such_column
from daskops.columns.errors import UnknownColumn
from daskops.columns.metadata import RECORDS_KEY
from daskops.columns.types import depth_of, holds_numbers
from daskops.filters.literals import computable
from daskops.graph.fingerprints import Doubt, fingerprint
from daskops.graph.gather import some_blocks
from daskops.graph.streams import Bundle
from daskops.io import extensions, hive
from daskops.io.write_jobs import Job, LazyWrite, RunAll, Staged, Written, write_later, write_now
from daskops.kernels.ndarrays import NDArray, is_standard_number
from daskops.plan.frame import Frame
from daskops.plan.row_export import arrow_bundles, as_batch, schema_of, widened
from daskops.storage.manifest import PARTITION_KEYS, Manifest, first_fault
from daskops.storage.output import Output, Staging

Encoder = Callable[[BinaryIO, pa.RecordBatch], None]


class Encoding(NamedTuple):
    """A format, with its options."""

    suffix: str
    encoder_for: Callable[[pa.Schema], Encoder]
    token: str


class _WrittenBlock(NamedTuple):
    number: int
    rows: int
    values: int
    sizes: dict[str, int]
    """Of its files, by their paths in the output."""
    categories: dict[str, list[str]]
    """Of its ordered keys."""


class Mode(NamedTuple):
    """How a write treats what is at its path, beyond ``overwrite=True``."""

    appends: bool = False
    replaces_keys: bool = False
    resumes: bool = False


def _rows_by_folder(keys: dict[str, pa.Array]) -> Iterator[tuple[str, NDArray]]:
    """Each folder that some rows belong in, and those rows in their order."""
    folders, codes = [], []
    for name, column in keys.items():
        encoded = pc.dictionary_encode(computable(column), null_encoding="encode")
        # NaNs may differ in their bits, and yet have one spelling.
        names, merged = np.unique(hive.folders_for(name, encoded.dictionary), return_inverse=True)
        folders.append(names)
        codes.append(merged.astype(np.min_scalar_type(len(names)))[encoded.indices.to_numpy()])
    order = np.lexsort(codes)
    changes = np.any([np.diff(code[order]) != 0 for code in codes], axis=0)
    for rows in np.split(order, np.flatnonzero(changes) + 1):
        yield "/".join(names[code[rows[0]]] for names, code in zip(folders, codes)), rows


class _PartWriter(NamedTuple):
    schema: pa.Schema
    """Of the files. The columns of a bundle that come after these are the keys."""
    encode: Encoder
    keys: Sequence[str]
    counted: Sequence[int]
    """The columns whose values are counted."""
    extends: bool
    """Whether there is an output to add to."""
    writes_receipts: bool

    def write(self, staging: Staging, path: str, bundle: Bundle) -> int:
        batch = as_batch(bundle, self.schema)
        with staging.create(path) as sink:
            self.encode(sink, batch)
            return sink.tell()

    def write_by_key(self, staging: Staging, name: str, bundle: Bundle) -> dict[str, int]:
        """One file after another, so that only one is open, and one key's rows copied."""
        count = len(self.schema)
        sizes = {}
        for folder, rows in _rows_by_folder(dict(zip(self.keys, bundle[count:]))):
            part = Bundle(
                array if len(rows) == len(array) else tree.take(array, rows)
                for array in bundle[:count]
            )
            sizes[f"{folder}/{name}"] = self.write(staging, f"{folder}/{name}", part)
        return sizes


def _write_block(
    place: tuple[int, str], bundle: Bundle, writer: _PartWriter, staging: Staging
) -> _WrittenBlock:
    index, name = place
    rows = len(bundle[0])
    if writer.keys:
        sizes = writer.write_by_key(staging, name, bundle) if rows else {}
    else:  # a new output always has its first part, to carry the schema
        sizes = (
            {name: writer.write(staging, name, bundle)}
            if rows or not (index or writer.extends)
            else {}
        )
    values = sum(int(level_of(storage_of(bundle[i])).lengths.sum()) for i in writer.counted)
    keys = zip(writer.keys, bundle[len(writer.schema) :])
    categories = {n: hive.categories_of(n, key) for n, key in keys if hive.is_ordered(key.type)}
    written = _WrittenBlock(index, rows, values, sizes, categories)
    if writer.writes_receipts:
        staging.write_receipt(f"{index}.json", json.dumps(written).encode())
    return written


def _finished_blocks(output: Output) -> dict[int, _WrittenBlock]:
    """Those that earlier runs of the job have written, and whose files are still as they were."""
    blocks = []
    for receipt in output.receipts():
        with suppress(ValueError, TypeError):  # a power cut may have torn it
            blocks.append(_WrittenBlock(*json.loads(receipt)))
    files = output.finished_parts() if blocks else {}
    return {block.number: block for block in blocks if first_fault(block.sizes, files) is None}


@dataclass(frozen=True)
class _Commit:
    """What is left to do once the blocks are written. A lazy write does it in a task."""

    writer: _PartWriter
    whole: _PartWriter
    """Of a file that has the keys too."""
    keys: pa.Schema
    order: Sequence[str]
    first_name: str
    finished: Sequence[_WrittenBlock]

    def __call__(self, output: Output, written: list[_WrittenBlock], run_all: RunAll) -> Written:
        blocks = sorted([*self.finished, *written], key=lambda block: block.number)
        sizes = {path: size for block in blocks for path, size in block.sizes.items()}
        if not sizes and not (output.merge and output.began_at):
            # With no row there is no key, so one file carries all the columns.
            no_rows = Bundle(pa.nulls(0, arrow_type) for arrow_type in self.whole.schema.types)
            sizes[self.first_name] = self.whole.write(output.staging, self.first_name, no_rows)
            output.commit(sizes, {}, self.whole.schema)
        elif self.keys and sizes:
            categories = {
                name: hive.merged_order(name, (block.categories[name] for block in blocks))
                for name in blocks[0].categories
            }
            details = hive.Partitioned(self.keys, self.order, categories).as_details()
            output.commit(sizes, details, self.writer.schema, home=posixpath.dirname(max(sizes)))
        else:
            output.commit(sizes, {}, self.writer.schema)
        rows, values = sum(block.rows for block in blocks), sum(block.values for block in blocks)
        return Written(rows, values, sum(sizes.values()))


class Parts:
    """A list or a table that is to be written. What could not be read back is refused now."""

    def __init__(self, rows: Frame, column: str | None, keys: Sequence[str] = ()) -> None:
        if column is not None and not rows.is_list:
            raise TypeError("column= names a list; a table's columns are renamed with rename()")
        table = rows.as_table(column, as_stored=False) if rows.is_list else rows
        for written in table.columns.values():
            if holds_numbers(written.type) and not is_standard_number(written.list_type.dtype):
                raise TypeError(
                    f"rows are written as numbers or bools, not {written.list_type.dtype}; "
                    "cast with astype()"
                )
        self._whole = schema_of(table)
        self._keys = _key_fields(self._whole, keys)
        stored = [name for name in table.columns if name not in keys]
        self._rows = replace(
            table, columns={name: table.columns[name] for name in [*stored, *keys]}
        )
        metadata = table.metadata
        if keys:
            metadata = metadata.with_names({name: name for name in stored}).reordered()
        entries = metadata.entries_for(stored)
        entries.pop(PARTITION_KEYS, None)
        if keys:
            entries[PARTITION_KEYS] = hive.encoded_keys(self._keys)
        if table.records is not None:
            entries[RECORDS_KEY] = str(depth_of(table.records.type)).encode()
        self.schema = pa.schema([f for f in self._whole if f.name not in keys], entries)
        lists = [i for i, field in enumerate(self.schema) if is_list(storage_type(field.type))]
        self._counted = [self.schema.names[i] for i in ([0] if rows.is_list else lists)]

    def _fit_to(self, earlier: Manifest) -> None:
        """Take an output's order of columns, and the wider indices that its dictionaries needed."""
        names = extensions.stored_names(earlier)
        if earlier.schema is not None and sorted(names) == sorted(self.schema.names):
            self.schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
            for field in self.schema:
                if (
                    field.type
                    != earlier.schema.field(field.name).type
                    == with_wide_indices(field.type)
                ):
                    self.schema = widened(self.schema, field.name)
            columns = {name: self._rows.columns[name] for name in [*names, *self._keys.names]}
            self._rows = replace(self._rows, columns=columns)

    def _prepare(self, output: Output, mode: Mode, encoding: Encoding) -> None:
        """Tell the output what it must know before it begins."""
        if mode.appends or mode.replaces_keys:
            output.merge = partial(
                extensions.merged, label=output.label, replaces_keys=mode.replaces_keys
            )
            if (earlier := output.check()) is not None:
                self._fit_to(earlier)
                new = Manifest(output.format, {}, {}, schema=self.schema)
                extensions.require_alike(earlier, new, output.label)
        if mode.resumes:
            bundles = arrow_bundles(self._rows, "write")
            settings = output.format, mode, str(self.schema), self.schema.metadata, encoding.token
            try:
                output.job = fingerprint(bundles, *settings)[:12]
            except Doubt as doubt:  # it is written as any other, and leaves nothing for a later run
                warnings.warn(f"this write cannot be resumed: {doubt}", stacklevel=4)

    def _plan(self, output: Output, staged: Staged, encoding: Encoding) -> Job:
        earlier = output.began_at if output.merge else None
        first, count = extensions.next_part(earlier), self._rows.partitioning.count
        names = [output.part_name(first + i, first + count, encoding.suffix) for i in range(count)]
        writer = _PartWriter(
            schema=self.schema,
            encode=encoding.encoder_for(self.schema),
            keys=self._keys.names,
            counted=list(map(self.schema.names.index, self._counted)),
            extends=earlier is not None,
            writes_receipts=output.job is not None,
        )
        schema = pa.schema(self._whole, self.schema.metadata) if self._keys else self.schema
        whole = writer._replace(schema=schema, encode=encoding.encoder_for(schema))
        finished = _finished_blocks(output) if output.job else {}
        label = f"write-{output.format}"
        write = partial(_write_block, writer=writer)
        blocks = staged(label, write, arrow_bundles(self._rows, label), each=list(enumerate(names)))
        left = some_blocks(blocks, [block for block in range(count) if block not in finished])
        done = list(finished.values())
        return Job(left, _Commit(writer, whole, self._keys, self._whole.names, names[0], done))

    def write(
        self, locate: Callable[[], Output], encoding: Encoding, mode: Mode, is_lazy: bool
    ) -> Written | LazyWrite:
        """All parts have one schema, so if one needs wider indices, all are written again."""
        encoding.encoder_for(self.schema)  # a wrong codec is refused before anything is looked at
        plan = partial(self._plan, encoding=encoding)
        while True:
            output = locate()
            self._prepare(output, mode, encoding)
            try:
                return write_later(output, plan) if is_lazy else write_now(output, plan)
            except TooManyCategories as error:
                self.schema = widened(self.schema, error.column)


def _key_fields(schema: pa.Schema, keys: Sequence[str]) -> pa.Schema:
    for name in keys:
        if name not in schema.names:
            raise UnknownColumn(f"partition_on: {no_such_column(name, schema.names)}")
        hive.require_key(schema.field(name))
        hive.require_safe_name(name)
    if keys and len(keys) == len(schema):
        raise ValueError("partition_on names every column, which leaves none for the files")
    return pa.schema([schema.field(name) for name in keys])
