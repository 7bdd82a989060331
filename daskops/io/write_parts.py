"""Write a folder of Parquet or Arrow IPC files, one for each block."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.arrow.export import to_record_batch
from daskops.io.output import Folder, Output
from daskops.ragged import streams
from daskops.ragged.iterate import arrow_schema, with_kept
from daskops.ragged.rows import Rows

Encoder = Callable[[Any, pa.RecordBatch], None]


class Written(NamedTuple):
    """What a writer returns."""

    rows: int
    values: int
    """Steps along the ragged axis, in all the rows."""
    nbytes: int
    """The size of the data files."""


def file_schema(rows: Rows, column: str | None) -> pa.Schema:
    if rows.dtype.kind not in "biufc":  # no reader of ours could take it back
        raise TypeError(
            f"rows are written as numbers or bools, not {rows.dtype}; cast with astype()"
        )
    return arrow_schema(rows, rows.name if column is None else column)


def _write_parquet(sink: Any, batch: pa.RecordBatch, **options: Any) -> None:
    with pq.ParquetWriter(sink, batch.schema, **options) as writer:
        writer.write_batch(batch)


def parquet_encoder(rows: Rows, schema: pa.Schema, compression: str | None) -> Encoder:
    if 0 in rows.inner:
        raise ValueError(f"Parquet cannot hold rows of shape {rows.element_shape}; use to_ipc")
    options: dict[str, Any] = {"compression": compression or "none", "write_batch_size": 2**16}
    trial = pa.BufferOutputStream()
    try:
        pq.ParquetWriter(trial, schema, **options).close()
    except pa.ArrowNotImplementedError as error:
        raise TypeError(f"Parquet cannot hold a kept column ({error}); use to_ipc") from None
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"compression={compression!r} is not a codec that Parquet has here"
        ) from None
    if (
        rows.dtype.kind in "fc"
    ):  # measured values rarely repeat, and finding that out takes a third of the time
        leaves = pq.ParquetFile(pa.BufferReader(trial.getvalue())).schema
        options["use_dictionary"] = [
            leaves.column(i).path for i in range(1 + (rows.dtype.kind == "c"), len(leaves))
        ]
    return partial(_write_parquet, **options)


def _write_ipc(sink: Any, batch: pa.RecordBatch, compression: str | None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)


def ipc_encoder(compression: str | None) -> Encoder:
    if compression not in (None, "lz4", "zstd"):
        raise ValueError(f"compression must be None, 'lz4' or 'zstd', not {compression!r}")
    return partial(_write_ipc, compression=compression)


def _write_part(
    bundle: tuple[Any, ...],
    place: tuple[int, str],
    folder: Folder,
    schema: pa.Schema,
    encode: Encoder,
) -> Written | None:
    (block, *kept), (index, name) = bundle, place
    if index and not len(block):  # the first part is always there, to carry the schema
        return None
    batch = to_record_batch(schema, block, kept)
    with folder.create(name) as sink:
        encode(sink, batch)
        size = sink.tell()
    return Written(len(block), len(batch.column(0).values), size)


def write_parts(
    rows: Rows, output: Output, schema: pa.Schema, suffix: str, encode: Encoder
) -> Written:
    names = [output.part_name(i, rows.block_count, suffix) for i in range(rows.block_count)]
    label = f"write-{output.format}"
    write = partial(_write_part, folder=output.folder, schema=schema, encode=encode)
    with output:
        parts = streams.collect(
            streams.apply_each(label, write, with_kept(rows, label), list(enumerate(names)))
        )
        output.commit({name: part.nbytes for name, part in zip(names, parts) if part}, {}, schema)
    return Written(*map(sum, zip(*filter(None, parts))))
