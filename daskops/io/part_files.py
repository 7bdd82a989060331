"""Write a folder of Parquet or Arrow IPC files: one for each block, or for each key in a block."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskops.columns import tree
from daskops.columns.arrow.encodings import TooManyCategories
from daskops.columns.arrow.nested_types import is_list, level_of, storage_of, storage_type
from daskops.columns.dotted_paths import no_such_column
from daskops.columns.errors import UnknownColumn
from daskops.columns.metadata import RECORDS_KEY
from daskops.columns.types import depth_of, holds_numbers
from daskops.filters.literals import computable
from daskops.graph import streams
from daskops.graph.computation import compute
from daskops.graph.streams import Bundle
from daskops.io import hive
from daskops.kernels.ndarrays import NDArray, is_standard_number
from daskops.plan.frame import Frame
from daskops.plan.row_export import arrow_bundles, as_batch, schema_of, widened
from daskops.storage.manifest import PARTITION_KEYS
from daskops.storage.output import Output, Staging

Encoder = Callable[[BinaryIO, pa.RecordBatch], None]


class Written(NamedTuple):
    """What a writer returns."""

    rows: int
    values: int
    """What the rows' lengths add up to; for a table, in all its list columns."""
    nbytes: int
    """The size of the data files."""


class _WrittenBlock(NamedTuple):
    rows: int
    values: int
    sizes: dict[str, int]
    """Of its files, by their paths in the output."""
    categories: dict[str, list[str]]
    """Of its ordered keys."""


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
    staging: Staging
    schema: pa.Schema
    """Of the files. The columns of a bundle that come after these are the keys."""
    encode: Encoder
    keys: Sequence[str]
    counted: Sequence[int]
    """The columns whose values are counted."""

    def write(self, path: str, bundle: Bundle) -> int:
        batch = as_batch(bundle, self.schema)
        with self.staging.create(path) as sink:
            self.encode(sink, batch)
            return sink.tell()

    def write_by_key(self, name: str, bundle: Bundle) -> dict[str, int]:
        """One file after another, so that only one is open, and one key's rows copied."""
        count = len(self.schema)
        sizes = {}
        for folder, rows in _rows_by_folder(dict(zip(self.keys, bundle[count:]))):
            part = Bundle(
                array if len(rows) == len(array) else tree.take(array, rows)
                for array in bundle[:count]
            )
            sizes[f"{folder}/{name}"] = self.write(f"{folder}/{name}", part)
        return sizes


def _write_block(place: tuple[int, str], bundle: Bundle, writer: _PartWriter) -> _WrittenBlock:
    index, name = place
    rows = len(bundle[0])
    if writer.keys:
        sizes = writer.write_by_key(name, bundle) if rows else {}
    else:  # the first part is always there, to carry the schema
        sizes = {name: writer.write(name, bundle)} if rows or not index else {}
    values = sum(int(level_of(storage_of(bundle[i])).lengths.sum()) for i in writer.counted)
    keys = zip(writer.keys, bundle[len(writer.schema) :])
    categories = {n: hive.categories_of(n, key) for n, key in keys if hive.is_ordered(key.type)}
    return _WrittenBlock(rows, values, sizes, categories)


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
        self._counted = [0] if rows.is_list else lists

    def write(
        self, locate: Callable[[], Output], suffix: str, encoder_for: Callable[[pa.Schema], Encoder]
    ) -> Written:
        """All parts have one schema, so if one needs wider indices, all are written again."""
        while True:
            encode = encoder_for(self.schema)
            try:
                return self._write(locate(), suffix, encode, encoder_for)
            except TooManyCategories as error:
                self.schema = widened(self.schema, error.column)

    def _write(
        self,
        output: Output,
        suffix: str,
        encode: Encoder,
        encoder_for: Callable[[pa.Schema], Encoder],
    ) -> Written:
        count = self._rows.partitioning.count
        label = f"write-{output.format}"
        names = [output.part_name(index, count, suffix) for index in range(count)]
        with output.writing() as staging:
            writer = _PartWriter(staging, self.schema, encode, self._keys.names, self._counted)
            bundles = arrow_bundles(self._rows, label)
            places = list(enumerate(names))
            blocks = compute(
                streams.apply(
                    label, _write_block, bundles, each=places, token=output.run, writer=writer
                )
            )
            sizes = {path: size for block in blocks for path, size in block.sizes.items()}
            if not sizes:  # with no row there is no key, so one file carries all the columns
                schema = self._whole.with_metadata(self.schema.metadata or {})
                whole = writer._replace(schema=schema, encode=encoder_for(schema))
                sizes[names[0]] = whole.write(
                    names[0], Bundle(pa.nulls(0, t) for t in schema.types)
                )
                output.commit(sizes, {}, schema)
            elif self._keys:
                categories = {
                    name: hive.merged_order(name, (block.categories[name] for block in blocks))
                    for name in blocks[0].categories
                }
                details = hive.Partitioned(self._keys, self._whole.names, categories).as_details()
                output.commit(sizes, details, self.schema, home=posixpath.dirname(max(sizes)))
            else:
                output.commit(sizes, {}, self.schema)
        rows, values = sum(block.rows for block in blocks), sum(block.values for block in blocks)
        return Written(rows, values, sum(sizes.values()))


def _key_fields(schema: pa.Schema, keys: Sequence[str]) -> pa.Schema:
    for name in keys:
        if name not in schema.names:
            raise UnknownColumn(f"partition_on: {no_such_column(name, schema.names)}")
        hive.require_key(schema.field(name))
        hive.require_safe_name(name)
    if keys and len(keys) == len(schema):
        raise ValueError("partition_on names every column, which leaves none for the files")
    return pa.schema([schema.field(name) for name in keys])
