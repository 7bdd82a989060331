"""Write one block as a Parquet file, of column chunks from the encoder and from pyarrow."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskops.columns.arrow.nested_types import conform, is_list, storage_type
from daskops.columns.arrow.viewless_writer import parquet_writer, plain_schema
from daskops.columns.weights import fixed_row_bytes, row_bytes
from daskops.formats.parquet import codecs, encoder, thrift
from daskops.formats.parquet.encoder import LeafChunk
from daskops.formats.parquet.footer import MAGIC, Schema, with_ending
from daskops.formats.parquet.leaves import LeafColumn
from daskops.formats.parquet.nan_counts import has_floats, with_nan_counts
from daskops.formats.parquet.thrift import STRUCT, Fields, Value, i64
from daskops.kernels.block_cuts import cut_rows
from daskops.version import __version__

# Field ids in parquet.thrift.
_SCHEMA, _ROWS, _GROUPS, _METADATA, _WRITER = range(2, 7)
_FULL_SIZE, _SIZE, _DATA_PAGE, _DICTIONARY_PAGE = 6, 7, 9, 11
# pyarrow makes two levels for each value that it is given, widens small integers, and ends a page
# of text only between slices.
_SLICE_BYTES = 2**21
# pyarrow is through a smaller column sooner than the encoder's Python is.
_FEWEST_BYTES_ENCODED = 2**17
# pyarrow writes no more rows than this in one row group.
_MOST_ROWS_A_GROUP = 2**26
_CODECS = {"none": codecs.UNCOMPRESSED, "lz4": codecs.LZ4_RAW} | {
    name: codec for codec, name in codecs.NAMES.items()
}


def _footer_of(file: pa.Buffer) -> dict[int, Value]:
    """The fields of the FileMetaData of a file that pyarrow has just written."""
    length = int.from_bytes(file[-8:-4], "little")
    return thrift.fields_of(Value(STRUCT, file[-8 - length : -8].to_pybytes()))


class _Template(NamedTuple):
    """What every file of one schema shares, as pyarrow writes it."""

    footer: Fields
    leaves: list[list[LeafColumn]]
    """Each top-level column's."""
    paths: list[list[tuple[bytes, ...]]]
    """The names from the top down to each of those leaves."""

    @classmethod
    def of(cls, empty_file: pa.Buffer) -> "_Template":
        footer = _footer_of(empty_file)
        schema = Schema(footer[_SCHEMA], footer.get(_METADATA))
        elements = map(thrift.fields_of, thrift.structs_of(footer[_SCHEMA])[1:])
        return cls(
            footer,
            [[schema.leaves[leaf] for leaf in top.leaves] for top in schema.top_fields],
            [list(_paths(elements)) for _ in schema.top_fields],
        )


def _paths(elements: Iterator[Fields]) -> Iterator[tuple[bytes, ...]]:
    """The leaves under the next element of a schema, which lists them depth first."""
    element = next(elements)
    name = thrift.bytes_of(element[4])
    if 5 not in element:
        yield (name,)
        return
    for _ in range(thrift.number_of(element[5])):
        yield from ((name, *below) for below in _paths(elements))


class _WrittenChunk:
    """A column chunk in a file of one row group that is in memory."""

    def __init__(self, file: pa.Buffer, chunk: Value) -> None:
        self._file = file
        self._fields = thrift.fields_of(thrift.fields_of(chunk)[3])

    def write(self, sink: BinaryIO) -> Fields:
        places = {
            field: thrift.number_of(self._fields[field])
            for field in (_DATA_PAGE, _DICTIONARY_PAGE)
            if field in self._fields
        }
        start = min(places.values())
        size = thrift.number_of(self._fields[_SIZE])
        shift = sink.tell() - start
        sink.write(np.frombuffer(self._file, np.uint8, size, start).data)
        return self._fields | {field: i64(place + shift) for field, place in places.items()}


def _chunks_in(file: pa.Buffer) -> list[_WrittenChunk]:
    (group,) = thrift.structs_of(_footer_of(file)[_GROUPS])
    return [_WrittenChunk(file, chunk) for chunk in thrift.structs_of(thrift.fields_of(group)[1])]


def _write_file(
    sink: BinaryIO,
    template: _Template,
    rows: int,
    codec: int,
    chunks: Sequence[LeafChunk | _WrittenChunk],
) -> None:
    """One row group of these chunks."""
    sink.write(MAGIC)
    written = [
        chunk.write(sink, codec) if isinstance(chunk, LeafChunk) else chunk.write(sink)
        for chunk in chunks
    ]
    columns = [thrift.struct({2: i64(0), 3: thrift.struct(fields)}) for fields in written]
    group = {
        1: thrift.list_of(STRUCT, columns),
        2: i64(sum(thrift.number_of(fields[_FULL_SIZE]) for fields in written)),
        3: i64(rows),
        5: i64(len(MAGIC)),
        6: i64(sink.tell() - len(MAGIC)),
    }
    writer = f"daskops version {__version__} (build pyarrow {pa.__version__})"
    fields = {
        **template.footer,
        _ROWS: i64(rows),
        _GROUPS: thrift.list_of(STRUCT, [thrift.struct(group)]),
        _WRITER: thrift.binary(writer.encode()),
    }
    sink.write(with_ending(thrift.struct(fields).data))


def _in_slices(array: pa.Array) -> pa.ChunkedArray:
    if array.nbytes <= 2 * _SLICE_BYTES or (
        fixed_row_bytes(array.type) and not array.type.num_fields
    ):
        return pa.chunked_array([array])
    edges = cut_rows(row_bytes(array), _SLICE_BYTES).tolist()
    return pa.chunked_array([array[start:stop] for start, stop in pairwise(edges)])


def _with_pyarrow(sink: Any, batch: pa.RecordBatch, options: dict[str, Any], **more: Any) -> None:
    plain = plain_schema(batch.schema)
    columns = [_in_slices(conform(column, field.type)) for column, field in zip(batch, plain)]
    table = pa.Table.from_arrays(columns, schema=plain)
    counts_nans = len(batch) and any(map(has_floats, batch.schema.types))
    file = io.BytesIO() if counts_nans else sink
    with parquet_writer(file, batch.schema, **options) as writer:
        writer.write_table(table, **more)
    if counts_nans:
        data = file.getbuffer()
        footer_start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        sink.write(data[:footer_start])
        sink.write(with_ending(with_nan_counts(data[footer_start:-8].tobytes(), batch)))


def _is_worth_encoding(column: pa.Array) -> bool:
    return is_list(storage_type(column.type)) and column.nbytes >= _FEWEST_BYTES_ENCODED


def _write(
    sink: BinaryIO, batch: pa.RecordBatch, options: dict[str, Any], empty_file: bytes, codec: int
) -> None:
    """The encoder takes the columns that it can, and pyarrow the others."""
    encoded: dict[int, Sequence[encoder.LeafChunk] | None] = {}
    worthwhile = [i for i, column in enumerate(batch.columns) if _is_worth_encoding(column)]
    if worthwhile and 0 < len(batch) <= _MOST_ROWS_A_GROUP:
        template = _template(empty_file)
        for i in worthwhile:
            encoded[i] = encoder.leaf_chunks(batch[i], template.leaves[i], template.paths[i])
    others = [i for i in range(batch.num_columns) if not encoded.get(i)]
    if len(others) == batch.num_columns:
        _with_pyarrow(sink, batch, options)
        return
    written: Iterator[_WrittenChunk] = iter(())
    if others:
        file = io.BytesIO()  # which grows in place, where Arrow's buffer is copied
        _with_pyarrow(file, batch.select(others), options, row_group_size=len(batch))
        written = iter(_chunks_in(pa.py_buffer(file.getbuffer())))
    chunks = [
        chunk
        for i, leaves in enumerate(template.leaves)
        for chunk in encoded.get(i) or islice(written, len(leaves))
    ]
    _write_file(sink, template, len(batch), codec, chunks)


@lru_cache(maxsize=4)
def _template(empty_file: bytes) -> _Template:
    return _Template.of(pa.py_buffer(empty_file))


def _has_empty_axis(arrow_type: pa.DataType) -> bool:
    arrow_type = storage_type(arrow_type)
    if pa.types.is_fixed_size_list(arrow_type) and not arrow_type.list_size:
        return True
    return is_list(arrow_type) and _has_empty_axis(arrow_type.value_type)


def parquet_encoder(
    schema: pa.Schema, compression: str | None, only_pyarrow: bool
) -> Callable[[BinaryIO, pa.RecordBatch], None]:
    """Refuses now what could not be written."""
    for field in schema:
        if _has_empty_axis(field.type):
            raise ValueError(
                f"Parquet cannot hold the column {field.name!r}, which has an axis of size 0; "
                "use to_ipc"
            )
    options: dict[str, Any] = {"compression": compression or "none", "write_batch_size": 2**16}
    options["write_page_index"] = False  # its positions would not survive stitching
    trial = pa.BufferOutputStream()
    try:
        parquet_writer(trial, schema, **options).close()
    except pa.ArrowNotImplementedError as error:
        raise TypeError(f"Parquet cannot hold a column ({error}); use to_ipc") from None
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"compression={compression!r} is not a codec that Parquet has here"
        ) from None
    # Measured values rarely repeat, and finding that out takes a third of the time.
    empty_file = trial.getvalue().to_pybytes()
    options["use_dictionary"] = [
        leaf.path
        for leaf in pq.ParquetFile(pa.BufferReader(empty_file)).schema
        if not (leaf.max_repetition_level and leaf.physical_type in ("FLOAT", "DOUBLE"))
    ]
    codec = _CODECS.get(str(options["compression"]).lower())
    if only_pyarrow or codec is None:
        return partial(_with_pyarrow, options=options)
    return partial(_write, options=options, empty_file=empty_file, codec=codec)
