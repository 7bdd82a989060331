"""Write one block as a Parquet file."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from daskops.arrow import chunks
from daskops.arrow.nesting import is_list, storage_type
from daskops.kernels.extents import cut_rows

# pyarrow makes two levels for each value that it is given, and widens small integers.
_SLICE_BYTES = 2**21


def _in_slices(array: pa.Array) -> pa.ChunkedArray:
    if array.nbytes <= 2 * _SLICE_BYTES or not array.type.num_fields:
        return pa.chunked_array([array])
    edges = cut_rows(chunks.row_bytes(array), _SLICE_BYTES).tolist()
    return pa.chunked_array([array[start:stop] for start, stop in pairwise(edges)])


def _write(sink: BinaryIO, batch: pa.RecordBatch, **options: Any) -> None:
    table = pa.Table.from_arrays(list(map(_in_slices, batch.columns)), schema=batch.schema)
    with pq.ParquetWriter(sink, batch.schema, **options) as writer:
        writer.write_table(table)


def _has_empty_axis(arrow_type: pa.DataType) -> bool:
    arrow_type = storage_type(arrow_type)
    if pa.types.is_fixed_size_list(arrow_type) and not arrow_type.list_size:
        return True
    return is_list(arrow_type) and _has_empty_axis(arrow_type.value_type)


def parquet_encoder(
    schema: pa.Schema, compression: str | None
) -> Callable[[BinaryIO, pa.RecordBatch], None]:
    """Refuses now what could not be written."""
    for field in schema:
        if _has_empty_axis(field.type):
            raise ValueError(
                f"Parquet cannot hold the column {field.name!r}, which has an axis of size 0; "
                "use to_ipc"
            )
    options: dict[str, Any] = {"compression": compression or "none", "write_batch_size": 2**16}
    trial = pa.BufferOutputStream()
    try:
        pq.ParquetWriter(trial, schema, **options).close()
    except pa.ArrowNotImplementedError as error:
        raise TypeError(f"Parquet cannot hold a column ({error}); use to_ipc") from None
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"compression={compression!r} is not a codec that Parquet has here"
        ) from None
    # Measured values rarely repeat, and finding that out takes a third of the time.
    options["use_dictionary"] = [
        leaf.path
        for leaf in pq.ParquetFile(pa.BufferReader(trial.getvalue())).schema
        if not (leaf.max_repetition_level and leaf.physical_type in ("FLOAT", "DOUBLE"))
    ]
    return partial(_write, **options)
