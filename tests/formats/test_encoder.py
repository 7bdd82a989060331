"""Files that the encoder writes, as pyarrow, Polars and DuckDB read them."""

import dask
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.formats.parquet import encoder, footer, parquet_writer
from daskops.formats.source import opened
from daskops.settings import limits
from daskops.storage.disk import DISK
from examples import sample_data
from tests.helpers import random_values
from tests.parquet_files import pick

DTYPES = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(parquet_writer, "_FEWEST_BYTES_ENCODED", 0)
    monkeypatch.setattr(encoder, "_PAGE_BYTES", 1000)


def random_numbers(rng, dtype, count, nulls):
    values = random_values(rng, dtype, (max(count, 300),))
    kind = pick(rng, ["any", "few", "narrow", "runs", "constant"])
    if kind == "few":
        values = rng.choice(values[: pick(rng, [2, 7, 300])], count)
    elif kind == "narrow" and values.dtype.kind in "iu":
        values = values.min() + rng.integers(0, 60, count).astype(dtype)
    elif kind in ("runs", "constant"):
        values = np.repeat(values, rng.integers(1, 70, len(values)) if kind == "runs" else count)
    return pa.array(values[:count], mask=rng.random(count) < 0.1 if nulls else None)


def random_lists(rng, count, levels, leaves):
    if not levels:
        return leaves(count)
    if levels[0]:
        items = random_lists(rng, count * levels[0], levels[1:], leaves)
        return pa.FixedSizeListArray.from_arrays(items, levels[0])
    is_null = rng.random(count) < pick(rng, [0, 0, 0.2, 1])
    longest = pick(rng, [0, 1, 5, 5, 90 // len(levels) ** 2])
    lengths = np.where(is_null, 0, rng.integers(0, longest + 1, count))
    items = random_lists(rng, int(lengths.sum()), levels[1:], leaves)
    kind = pick(rng, [pa.ListArray, pa.LargeListArray])
    return kind.from_arrays(np.cumsum([0, *lengths]), items, mask=pa.array(is_null))


def random_column(rng, dtype, count):
    has_null_values, is_struct = rng.random(2) < [0.1, 0.3]

    def leaves(size):
        if not is_struct:
            return random_numbers(rng, dtype, size, has_null_values)
        parts = [random_numbers(rng, own, size, has_null_values) for own in (dtype, "f4")]
        return pa.StructArray.from_arrays(parts, ["a", "b.c"])

    levels = pick(rng, [(0,), (0,), (0, 3), (0, 0), (4,), (0, 2, 2), (0, 0, 0), (2, 0)])
    return random_lists(rng, count, levels, leaves)


def as_lists(value):
    if isinstance(value, dict):
        return {name: as_lists(own) for name, own in value.items()}
    return [as_lists(own) for own in value] if isinstance(value, list | tuple) else value


def level_counts(path):
    file = DISK.stat(str(path))
    with opened(file) as handle:
        parsed = footer.Footer(footer.read_footer(handle, limits()), file.size)
    return parsed.chunks(np.arange(len(parsed.schema.leaves))).counts.tolist()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", DTYPES)
def test_random_columns_read_back_everywhere(dtype, seed, tmp_path, small_pages):
    rng = np.random.default_rng([seed, DTYPES.index(dtype)])
    count = pick(rng, [1, 9, 200])
    table = pa.table(
        {
            "id": np.arange(count),
            "x": random_column(rng, dtype, count),
            "name": [f"row {i % 7}" for i in range(count)],
            "y": random_column(rng, pick(rng, DTYPES), count),
        }
    )
    compression = pick(rng, ["snappy", "snappy", None, "zstd", "gzip", "lz4", "brotli"])
    do.to_parquet(do.table(table), tmp_path / "out", compression=compression)
    (path,) = (tmp_path / "out").glob("part-*")
    expected = table.to_pylist()
    assert pq.read_table(path).equals(table)
    assert do.read_table(path).compute().equals(table)
    assert pl.read_parquet(path).to_dicts() == expected
    rows = duckdb.read_parquet(str(path)).fetchall()
    assert as_lists(rows) == [list(row.values()) for row in expected]

    pq.write_table(table, tmp_path / "plain.parquet")
    ours, theirs = pq.read_metadata(path), pq.read_metadata(tmp_path / "plain.parquet")
    assert level_counts(path) == level_counts(tmp_path / "plain.parquet")
    for leaf in range(theirs.num_columns):
        one, other = (own.row_group(0).column(leaf) for own in (ours, theirs))
        assert (one.path_in_schema, one.num_values) == (other.path_in_schema, other.num_values)
        found, wanted = one.statistics.to_dict(), other.statistics.to_dict()
        for key in wanted:
            assert found[key] == wanted[key], key


def test_slices_extensions_and_required_fields_sit_beside_pyarrows_columns(tmp_path, small_pages):
    offsets, numbers = pa.array(np.arange(301) * 2, "int32"), np.arange(600, dtype="i2")
    required = pa.field("a", pa.int16(), nullable=False)
    fields = [required, pa.field("b", pa.int16())]
    records = pa.StructArray.from_arrays([numbers, numbers], fields=fields)
    columns = {
        "kind": pa.array(["a", "b", None] * 100).dictionary_encode(),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(numbers.reshape(300, 1, 2)),
        "records": pa.ListArray.from_arrays(offsets, records),
        "point": records[:300],
        'é "q".x': pa.ListArray.from_arrays(offsets, numbers, pa.list_(required)),
        "nulls": pa.nulls(300, pa.list_(pa.bool_())),
    }
    table = pa.table(columns)[11:-5]
    do.to_parquet(do.table(table), tmp_path / "out")
    (path,) = (tmp_path / "out").glob("part-*")
    assert pq.read_metadata(path).created_by.startswith("daskops")
    for found in pq.read_table(path), do.read_table(path).compute():
        assert found.to_pylist() == table.to_pylist()
    assert pq.read_table(path, filters=[("kind", "=", "a")]).num_rows == 95


def test_special_floats_keep_their_bits_and_stay_out_of_the_bounds(tmp_path, small_pages):
    values = np.array([np.nan, -0.0, 0.0, np.inf, -np.nan] * 50, "f4")
    do.to_parquet(do.tensor_list([values, values[:1]]), tmp_path / "out")
    (path,) = (tmp_path / "out").glob("part-*")
    stored = pq.read_table(path)[0].chunk(0).values.to_numpy()
    assert stored.tobytes() == values.tobytes() + values[:1].tobytes()
    statistics = pq.read_metadata(path).row_group(0).column(0).statistics
    assert (repr(statistics.min), statistics.max) == ("-0.0", np.inf)


def masks(rng, rows):
    return sample_data.ragged(rng, rows, 2000, lambda n: pa.array(np.arange(n) % 999 < 900, "bool"))


def quantised(rng, rows):
    return sample_data.ragged(rng, rows, 2000, lambda n: pa.array(rng.integers(0, 999, n) / 7))


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (sample_data.bursts, 300),
        (sample_data.tokens, 1000),
        (sample_data.hits, 100_000),
        (sample_data.clouds, 1000),
        (masks, 2000),
        (quantised, 300),
    ],
)
def test_files_are_at_most_a_tenth_larger_than_pyarrows(make, rows, tmp_path):
    lists, sizes = do.from_arrow(make(np.random.default_rng(0), rows)), {}
    for writer, name in ("auto", "daskops"), ("pyarrow", "parquet-cpp"):
        with dask.config.set({"daskops.parquet.writer": writer}):
            sizes[writer] = do.to_parquet(lists, tmp_path / writer).nbytes
        assert pq.read_metadata(tmp_path / writer / "part-00000.parquet").created_by.startswith(
            name
        )
    table = pq.read_table(tmp_path / "pyarrow")
    assert pq.read_table(tmp_path / "auto").equals(table)
    pq.write_table(table, tmp_path / "default")
    assert sizes["auto"] <= 1.1 * min(sizes["pyarrow"], (tmp_path / "default").stat().st_size)
