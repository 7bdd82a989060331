"""`append=True` and `overwrite="partitions"`."""

import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import daskops as do
from tests.places import WRITABLE, on

STORED = Path(__file__).parents[1] / "data" / "formats"
both_formats = pytest.mark.parametrize("format", ["parquet", "ipc"])


def rows_of(ids, langs="en"):
    return [
        {"id": i, "x": list(range(i % 3)), "lang": langs.split()[i % len(langs.split())]}
        for i in ids
    ]


def table_of(rows, size=100):
    schema = pa.schema({"id": pa.int64(), "x": pa.list_(pa.int64()), "lang": pa.string()})
    pieces = [rows[i : i + size] for i in range(0, len(rows), size)] or [[]]
    return do.concatenate([do.table(pa.Table.from_pylist(piece, schema)) for piece in pieces])


def by_lang(rows):
    return sorted(rows, key=lambda row: row["lang"])


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def read(place):
    return place.read("table").compute().to_pylist()


def require_others_read(folder, format, expected):
    assert by_id(ds.dataset(folder, format=format, partitioning="hive").to_table().to_pylist()) == (
        by_id(expected)
    )
    scan = pl.scan_parquet if format == "parquet" else pl.scan_ipc
    assert by_id(scan(folder).collect().to_dicts()) == by_id(expected)
    if format == "parquet":
        query = duckdb.sql(f"select id from '{folder}/**/*.parquet' order by id")
        assert [i for (i,) in query.fetchall()] == sorted(row["id"] for row in expected)


@on(*WRITABLE)
@both_formats
@pytest.mark.parametrize("keys", [None, "lang", ["lang", "odd"]])
def test_any_series_of_writes_equals_that_on_a_list(place, format, keys):
    rng, expected, start = random.Random(format + str(keys)), [], 0
    names = [keys] if isinstance(keys, str) else keys or []

    def key_of(row):
        return [row[name] for name in names]

    for _ in range(4 if "s3" in place.url else 10):
        count = rng.choice([0, 1, 1, 2, 5])
        rows = rows_of(range(start, start + count), rng.choice(["en", "de", "de fr", "zh en"]))
        table = table_of(rows, rng.choice([2, 100]))
        table = table.with_columns(odd=table["id"] % 2)
        rows = [row | {"odd": row["id"] % 2} for row in rows]
        start += count
        if keys and rng.random() < 0.4:
            written = place.write(format, table, partition_on=keys, overwrite="partitions")
            expected = [row for row in expected if key_of(row) not in map(key_of, rows)]
        else:
            written = place.write(format, table, partition_on=keys, append=True)
        expected += rows
        assert written.rows == count
        assert read(place) == sorted(expected, key=key_of)
        if os.path.isabs(place.path):
            require_others_read(f"{place.path}/out", format, expected)


@on("disk", "s3")
def test_earlier_parts_stay_as_they_are_and_earlier_tables_keep_their_rows(place):
    first, second = rows_of(range(4), "en de"), rows_of(range(4, 9), "en de fr")
    place.write("parquet", table_of(first), partition_on="lang")
    earlier = place.read("table")
    place.write("parquet", table_of(second, 2), partition_on="lang", append=True)
    assert earlier.compute().to_pylist() == by_lang(first)
    place.write("parquet", place.read("table"), partition_on="lang", append=True)
    assert by_id(read(place)) == by_id((first + second) * 2)


@on("disk", "memory")
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[["id", "lang"]], {}, "lack its column 'x'"),
        (lambda t: t.with_columns(more=t["id"]), {}, "has no column 'more'"),
        (lambda t: t.with_columns(id=t["id"].astype("int32")), {}, "'id' is int64, .* int32"),
        (lambda t: t, {"partition_on": "id"}, "partition key 'lang'"),
        (lambda t: t, {"partition_on": None}, "partition key 'lang'"),
        (lambda t: t, {"overwrite": True}, "not both"),
    ],
)
def test_rows_that_do_not_fit_are_refused(place, change, options, message):
    rows = rows_of(range(3))
    place.write("parquet", table_of(rows), partition_on="lang")
    names = place.names()
    with pytest.raises(ValueError, match=message):
        place.write(
            "parquet", change(table_of(rows)), **{"partition_on": "lang", "append": True} | options
        )
    with pytest.raises(ValueError, match="is Parquet, so Arrow IPC"):
        place.write("ipc", table_of(rows), partition_on="lang", append=True)
    assert place.names() == names


def test_columns_may_come_in_another_order_and_rows_have_another_length(here):
    do.to_parquet(table_of(rows_of([1])), "out")
    do.to_parquet(table_of(rows_of([2]))[["lang", "x", "id"]], "out", append=True)
    assert do.read_table("out").compute().to_pylist() == rows_of([1, 2])
    for row in [1, 2], [3, 4, 5]:
        do.to_parquet(do.tensor_list([row], element_shape=(len(row),)), "fixed", append=True)
    assert [row.tolist() for row in do.read_parquet("fixed").to_list()] == [[1, 2], [3, 4, 5]]


def test_partitions_are_replaced_only_where_there_are_some(here):
    with pytest.raises(ValueError, match="needs partition_on"):
        do.to_parquet(table_of([]), "out", overwrite="partitions")
    with pytest.raises(ValueError, match="True, False or 'partitions'"):
        do.to_parquet(table_of([]), "out", overwrite="yes")


def meeting(rows, barrier):
    """A table that is not done until another has begun."""

    def meet(batch):
        barrier.wait()
        return batch

    table = table_of(rows)
    return table.map_batches(meet, schema=table.compute().schema)


def at_once(place, *writes):
    """The rows of those that were not refused."""
    barrier = threading.Barrier(len(writes), timeout=60)

    def attempt(write):
        rows, options = write
        try:
            place.write("parquet", meeting(rows, barrier), **options)
        except FileExistsError:
            return []
        return rows

    with dask.config.set(scheduler="sync"), ThreadPoolExecutor(len(writes)) as pool:
        return list(pool.map(attempt, writes))


@on("disk", "memory", "s3")
@pytest.mark.parametrize("keys", [None, "lang"])
@pytest.mark.parametrize("is_first", [False, True])
def test_of_several_appends_at_once_each_lands_or_raises(place, keys, is_first):
    options = {"partition_on": keys, "append": True}
    expected = [] if is_first else rows_of(range(2), "en de")
    if expected:
        place.write("parquet", table_of(expected), **options)
    for start in range(10, 40, 10):
        writes = [(rows_of([start + i, start + i + 5], "en de fr"), options) for i in range(3)]
        landed = at_once(place, *writes)
        assert all(landed) if place.url.startswith("/") else any(landed)
        expected += [row for rows in landed for row in rows]
        assert by_id(read(place)) == by_id(expected)


@on("disk", "memory")
@pytest.mark.parametrize("overwrite", [True, "partitions"])
def test_rows_that_were_committed_meanwhile_are_not_replaced(place, overwrite):
    def append(batch):
        place.write("parquet", table_of(rows_of([1])), partition_on="lang", append=True)
        return batch

    place.write("parquet", table := table_of(rows_of([0])), partition_on="lang")
    late = table.map_batches(append, schema=table.compute().schema)
    with dask.config.set(scheduler="sync"), pytest.raises(FileExistsError, match="another writer"):
        place.write("parquet", late, partition_on="lang", overwrite=overwrite)
    assert read(place) == rows_of([0, 1])


@pytest.mark.parametrize("url", ["", "arrowdisk://"])
@pytest.mark.parametrize(
    "folder",
    [
        f"{version}/{format}"
        for version in ["1", "1-tables", "2-partitioned", "3-partitioned"]
        for format in ["parquet", "ipc"]
    ]
    + ["1-variants/store-parquet", "2-partitioned/store-ipc", "3-partitioned/store-parquet"],
)
def test_an_output_of_an_earlier_release_takes_more_rows(tmp_path, url, folder):
    shutil.copytree(STORED / folder, tmp_path / "out")
    first = next((tmp_path / "out").rglob("part-*")).relative_to(tmp_path / "out")
    keys = [part.partition("=")[0] for part in first.parts[:-1]]
    stored = do.read_table(STORED / folder)
    write = do.to_ipc if folder.endswith("ipc") else do.to_parquet
    write(stored, f"{url}{tmp_path}/out", partition_on=keys, append=True)
    rows = do.read_table(tmp_path / "out").compute().to_pylist()
    assert sorted(map(repr, rows)) == sorted(map(repr, stored.compute().to_pylist() * 2))


@pytest.mark.parametrize("layout", ["flat", "keys", "store-flat", "store-keys", "pending"])
@both_formats
def test_version_4_still_opens(format, layout):
    rows = do.read_table(STORED / "4-appended" / f"{layout}-{format}").compute().to_pylist()
    expected = rows_of(range(6), "en de")
    assert rows == (by_lang(expected) if "keys" in layout else expected)


@on("disk", "memory", "s3")
@pytest.mark.parametrize("options", [{}, {"append": True}, {"overwrite": "partitions"}])
def test_rows_that_have_lost_their_manifest_are_not_taken_for_leftovers(place, options):
    for lang in "de", "en", "fr":
        place.write("parquet", table_of(rows_of([1], lang)), partition_on="lang", append=True)
    names = place.names()
    for flags in {}, {"append": True}, {"overwrite": True}:
        with pytest.raises(FileExistsError, match="is a partition of the output"):
            place.write("parquet", do.table({"id": [2]}), "out/lang=de", **flags)
    assert place.names() == names
    for name in place.names("out/lang=fr"):
        place.remove(f"out/lang=fr/{name}")
    names = place.names()
    with pytest.raises(FileExistsError, match="lost its manifest"):
        place.write("parquet", table_of(rows_of([1], "fr")), partition_on="lang", **options)
    assert place.names() == names


def test_a_dictionary_takes_the_wider_indices_of_the_output(here):
    for indices in pa.int32(), pa.int8():
        words = pa.array(["a"]).cast(pa.dictionary(indices, pa.string()))
        do.to_parquet(do.table(pa.table({"word": words})), "out", append=True)
    assert do.read_table("out").compute().to_pydict() == {"word": ["a", "a"]}
