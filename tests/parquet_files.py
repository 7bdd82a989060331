"""Random list columns, and Parquet files of them from three writers."""

from itertools import pairwise
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import list_array, random_values

DTYPES = [
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
]  # fmt: skip
FILL = 1


class Column(NamedTuple):
    table: pa.Table
    rows: list  # what reading it with fill_value=FILL must give
    ragged_rank: int = 1


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_column(rng, most_rows=1500, dtypes=DTYPES):
    dtype, inner = np.dtype(pick(rng, dtypes)), pick(rng, [(), (), (), (3,), (2, 2)])
    count = int(rng.integers(1, most_rows))
    lengths = rng.integers(0, pick(rng, [2, 9, 9, 120]), count)
    is_null = rng.random(count) < pick(rng, [0, 0, 0.05, 0.9])
    lengths[0], is_null[0] = 2, False
    lengths[is_null] = 0
    size = int(lengths.sum() * np.prod(inner))
    flat = random_values(rng, dtype, (size,))
    if rng.random() < 0.6:  # few distinct values at first, in runs, as dictionaries like
        common = size if rng.random() < 0.5 else size // 2
        flat[:common] = np.repeat(
            flat[rng.integers(0, min(size, 300), common)], pick(rng, [1, 30])
        )[:common]
    missing = rng.random(size) < pick(rng, [0, 0, 0.02, 0.6])
    if dtype.kind == "c":
        parts = [pa.array(flat.real), pa.array(flat.imag)]
        items = pa.StructArray.from_arrays(parts, ["re", "im"], mask=pa.array(missing))
    else:
        items = pa.array(flat, mask=missing)
    for width in reversed(inner):
        items = list_array([width] * (len(items) // width), items)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, items, mask=pa.array(is_null))
    filled = np.where(missing, dtype.type(FILL), flat).reshape(-1, *inner)
    rows = [None if null else row for row, null in zip(np.split(filled, offsets[1:-1]), is_null)]
    return Column(pa.table({"id": np.arange(count), "x": lists}), rows)


def nested(rng, column):
    """The column with a level more: its rows are put in lists, some of them empty or null."""
    count = len(column.rows)
    edges = rng.integers(1, count + 1, count // pick(rng, [1, 3, 20]))
    offsets = np.sort([0, *edges, count]).astype(np.int32)
    is_null = (np.diff(offsets) == 0) & (rng.random(len(offsets) - 1) < pick(rng, [0, 0.5]))
    items = column.table["x"].combine_chunks()
    lists = pa.ListArray.from_arrays(offsets, items, mask=pa.array(is_null))
    rows = [None if null else column.rows[a:b] for (a, b), null in zip(pairwise(offsets), is_null)]
    return Column(pa.table({"id": np.arange(len(rows)), "x": lists}), rows, column.ragged_rank + 1)


def write_with_pyarrow(rng, table, path):
    leaf = table["x"].type
    while pa.types.is_list(leaf):
        leaf = leaf.value_type
    encodings = ["PLAIN", "RLE"] if pa.types.is_boolean(leaf) else ["PLAIN", "BYTE_STREAM_SPLIT"]
    encodings += ["DELTA_BINARY_PACKED"] * pa.types.is_integer(leaf)
    options = {"dictionary_pagesize_limit": pick(rng, [200, 2**20])}
    if rng.random() < 0.5:
        pq.write_table(table[:0], path)
        leaves = pq.read_metadata(path).schema
        names = [leaves.column(i).path for i in range(1, len(leaves))]
        options = {
            "use_dictionary": False,
            "column_encoding": dict.fromkeys(names, pick(rng, encodings)),
        }
    pq.write_table(
        table,
        path,
        row_group_size=pick(rng, [100, 700, 10**6]),
        data_page_size=pick(rng, [100, 3000, 2**15, 2**20]),
        write_batch_size=pick(rng, [50, 1024]),
        data_page_version=pick(rng, ["1.0", "2.0"]),
        compression=pick(rng, ["none", "snappy", "snappy", "zstd", "gzip", "brotli", "lz4"]),
        write_page_checksum=rng.random() < 0.2,
        write_statistics=rng.random() < 0.7,
        **options,
    )


def write_with_polars(rng, table, path):
    pl.from_arrow(table).write_parquet(
        path,
        compression=pick(rng, ["uncompressed", "snappy", "zstd", "lz4", "gzip"]),
        row_group_size=pick(rng, [200, 10**6]),
        data_page_size=pick(rng, [500, 2**20]),
    )


def write_with_duckdb(rng, table, path):
    codec, version = (
        pick(rng, ["uncompressed", "snappy", "zstd", "lz4_raw"]),
        pick(rng, ["v1", "v2"]),
    )
    with duckdb.connect() as connection:
        connection.register("source", table)
        connection.execute(
            f"copy source to '{path}' (compression {codec}, parquet_version {version})"
        )


def write_random_file(seed, path, most_rows=1500, ragged_rank=1):
    rng = np.random.default_rng(seed)
    write = [write_with_pyarrow, write_with_pyarrow, write_with_polars, write_with_duckdb][seed % 4]
    dtypes = (
        DTYPES if write is write_with_pyarrow else [dtype for dtype in DTYPES if dtype != "float16"]
    )
    column = random_column(rng, most_rows, dtypes)
    while column.ragged_rank < ragged_rank:
        column = nested(rng, column)
    write(rng, column.table, path)
    return column
