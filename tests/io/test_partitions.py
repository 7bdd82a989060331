import datetime as dt
import itertools
import os
import re
import shutil
import sys
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.storage import file_identity
from daskops.storage.disk import Disk
from daskops.storage.remote_output import RemoteOutput
from tests.helpers import DATA, in_blocks
from tests.places import WRITABLE, on
from tests.storage.test_s3 import refuse_changes_after

FORMATS = ["parquet", "ipc"]
DOCS = pa.table(
    {
        "id": [1, 2, 3, 4, 5],
        "lang": ["en", "de", None, "en", "de"],
        "year": pa.array([2020, 2021, 2020, 2020, None], pa.int16()),
        "ids": pa.array([[1], [2, 3], None, [], [4]], pa.list_(pa.int32())),
    }
)
AWKWARD_TEXT = [
    *("a/b", "..", ".", "../../up", "/", "a=b", "=", "", " ", "a b", "a+b", "a%20b", "%", "a\\b"),
    *("NULL", "null", "__HIVE_DEFAULT_PARTITION__", None, "007", "7", "é", "\0", "\n"),
    *["e\u0301"] * (sys.platform != "darwin"),  # a Mac's disk takes it for the other é
    *("*", "[a]", "?x#y", "_hidden", "a.", "a", "Köln", "東京 😀", "a:b", "a.\n"),
]


def write(format, *arguments, **options):
    return getattr(do, f"to_{format}")(*arguments, **options)


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


@on(*WRITABLE, "http")
@pytest.mark.parametrize("format", FORMATS)
def test_a_table_comes_back_with_its_keys(place, format):
    written = place.write(format, in_blocks(DOCS, [3, 3]), partition_on=["lang", "year"])
    assert (written.rows, written.values) == (5, 4)
    found = place.read("table").compute()
    assert found.schema == DOCS.schema and by_id(found) == by_id(DOCS)
    assert {name.rpartition("/")[0] for name in place.names("out")} == {
        "lang=en/year=2020",
        "lang=de/year=2021",
        "lang=de/year=__HIVE_DEFAULT_PARTITION__",
        "lang=__HIVE_DEFAULT_PARTITION__/year=2020",
    }
    german = place.read("table", "out/lang=de").compute()
    assert german.schema == DOCS.drop_columns("lang").schema
    assert german["id"].to_pylist() == [2, 5]
    english = place.read("table", "out", ["ids"], filters=[("lang", "=", "en")])
    assert english.compute().to_pydict() == {"ids": [[1], []]}


def test_other_tools_read_it(here):
    do.to_parquet(in_blocks(DOCS, [2]), "out", partition_on=["lang", "year"])
    do.to_ipc(in_blocks(DOCS, [2]), "arrow", partition_on=["lang", "year"])
    for found in (
        ds.dataset("out", partitioning="hive").to_table(),
        ds.dataset("arrow", format="ipc", partitioning="hive").to_table(),
        pl.scan_parquet("out").collect().to_arrow(),
        pl.scan_ipc("arrow").collect().to_arrow(),
        duckdb.sql("from read_parquet('out/**/*.parquet', hive_partitioning = 1)").to_arrow_table(),
    ):
        assert by_id(found) == by_id(DOCS)


@on("disk", "s3", "http")
def test_text_stays_in_its_own_folder(place):
    table = pa.table({"id": range(len(AWKWARD_TEXT)), "k (é)#%": AWKWARD_TEXT})
    place.write("parquet", do.table(table), partition_on="k (é)#%")
    assert all(name.startswith("out/") and name.count("/") == 2 for name in place.names())
    assert by_id(place.read("table").compute()) == by_id(table)


@pytest.mark.parametrize("name", ["size(mm)", "größe", "a b", "50%", "a:b", "x[0]", "a_.+#"])
def test_other_tools_read_names_and_values(here, name):
    texts = [text for text in AWKWARD_TEXT if text != "__HIVE_DEFAULT_PARTITION__"]
    table = pa.table({"id": range(len(texts)), name: texts})
    do.to_parquet(do.table(table), "out", partition_on=name)
    for found in (
        do.read_table("out").compute(),
        ds.dataset("out", partitioning="hive").to_table(),
        pl.read_parquet("out").to_arrow(),
        duckdb.sql("from read_parquet('out/*/*.parquet', hive_partitioning = 1)").to_arrow_table(),
    ):
        assert by_id(found) == by_id(table)
    # Spark takes each escape for a character, and not for a byte.
    as_spark = {
        re.sub("%([0-9A-F]{2})", lambda m: chr(int(m[1], 16)), f) for f in os.listdir("out")
    }
    assert as_spark >= {f"{name}={text}" for text in texts if text is not None}


@pytest.mark.parametrize("name", ["../k", "a=b", "_key", ".key", "a%41", "why?", "a\\b", "a\nb"])
def test_a_name_that_some_reader_would_misread_is_refused(here, name):
    with pytest.raises(ValueError, match=r"cannot name folders.*rename"):
        do.to_parquet(do.table({"id": [1], name: [2]}), "out", partition_on=name)
    assert not os.listdir()


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([True, False, None]),
        pa.array([2**64 - 1, 0, None], pa.uint64()),
        pa.array([-128, 127, None], pa.int8()),
        pa.array(["1", "2", None]),
        pa.array(["a", "b", None], pa.string_view()),
        pa.array(["a", "b", None]).dictionary_encode(),
        pl.Series(["a", "b", None], dtype=pl.Categorical).to_arrow(
            compat_level=pl.CompatLevel.newest()
        ),
        pa.array([dt.date(2020, 2, 29), dt.date(1, 1, 1), None]),
        pa.array([1, 10**18 + 1, None], pa.timestamp("ns", "Asia/Kolkata")),
        pa.array([1, -1, None], pa.timestamp("s")),
        pa.array([0.1, -np.inf, None], pa.float32()),
        pa.array([Decimal("1.50"), Decimal("-0.01"), None], pa.decimal64(5, 2)),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_keep_their_types(here, keys):
    table = pa.table({"key": keys, "id": [0, 1, 2]})
    do.to_parquet(do.table(table), "out", partition_on="key")
    found = do.read_table("out").compute()
    assert found.schema == table.schema and by_id(found) == by_id(table)
    chosen = do.read_table("out", ["id"], filters=[("key", "=", keys[1].as_py())])
    assert chosen["id"].compute().tolist() == [1]


def test_times_in_a_zone_whose_offset_had_seconds(here):
    times = pa.array([0, 10**9, None], pa.timestamp("s", "Africa/Monrovia"))  # 44.5 minutes
    source = pa.table({"when": times, "id": range(3)})
    do.to_ipc(do.table(source), "out", partition_on="when")
    assert do.read_table("out").compute().sort_by("id").equals(source)


def test_nans_share_a_folder_and_zeros_keep_their_signs(here):
    keys = np.array([np.nan, -np.nan, 0.0, -0.0])
    do.to_parquet(do.table({"key": keys, "id": np.arange(4)}), "out", partition_on="key")
    assert sorted(os.listdir("out")) == ["key=-0", "key=0", "key=nan"]
    found = by_id(do.read_table("out").compute())
    assert [repr(row["key"]) for row in found] == ["nan", "nan", "0.0", "-0.0"]


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_keep_the_order_within_each_key(here, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 60))
    table = pa.table(
        {
            "a": pa.array(rng.integers(-1, 2, count), mask=rng.random(count) < 0.1),
            "id": np.arange(count),
            "b": [AWKWARD_TEXT[i] for i in rng.integers(0, 4, count)],
            "x": [[float(i)] * (i % 3) for i in range(count)],
        }
    )
    edges = rng.integers(0, count + 1, 3)
    rows = in_blocks(table, edges, are_known=bool(seed % 2))
    write(FORMATS[seed // 3], rows, "out", partition_on=["b", "a"])
    found = do.read_table("out").compute().to_pylist()
    groups = [list(run) for _, run in itertools.groupby(found, lambda row: (row["a"], row["b"]))]
    expected = {}
    for row in table.to_pylist():
        expected.setdefault((row["a"], row["b"]), []).append(row)
    assert sorted(groups, key=lambda run: run[0]["id"]) == list(expected.values())


def test_a_list_is_partitioned_on_a_kept_column(here):
    do.to_parquet(do.table(DOCS)[["ids", "lang"]], "plain")
    do.to_parquet(do.read_parquet("plain", keep="lang"), "out", partition_on="lang")
    assert do.read_parquet("out/lang=de").values.compute().tolist() == [2, 3, 4]


def test_many_keys_need_few_open_files(here):
    resource = pytest.importorskip("resource")
    table = pa.table({"key": np.arange(1200) % 600, "id": np.arange(1200)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        do.to_ipc(do.table(table), "out", partition_on="key")
        assert by_id(do.read_table("out").compute()) == table.to_pylist()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_table_without_rows_keeps_its_columns(here):
    assert do.to_parquet(do.table(DOCS)[:0], "out", partition_on="lang").rows == 0
    assert do.read_table("out").compute().equals(DOCS[:0])


@on(*WRITABLE)
def test_each_layout_replaces_another(place):
    for count, (format, keys) in enumerate(
        [("parquet", "lang"), ("parquet", "year"), ("ipc", None), ("ipc", "lang"), ("ipc", "lang")]
    ):
        place.write(format, do.table(DOCS[count:]), partition_on=keys, overwrite=True)
        assert by_id(place.read("table").compute()) == by_id(DOCS[count:])
    assert len([name for name in place.names("out") if not name.endswith(".hint")]) == 2
    with pytest.raises(FileExistsError, match="overwrite=True"):
        place.write("ipc", do.table(DOCS), partition_on="year")
    with pytest.raises(FileExistsError, match="is a partition of the output"):
        place.write("ipc", do.table(DOCS), "out/lang=de", overwrite=True)


def test_outputs_in_keyed_folders_are_not_one_output(here):
    for day in 1, 2:
        do.to_parquet(do.table(DOCS), f"log/day={day}", partition_on="year")
    found = do.read_table("log").compute()
    assert found.schema == DOCS.schema.append(pa.field("day", pa.int64())) and len(found) == 10
    with pytest.raises(FileExistsError, match="no part of an output"):
        do.to_parquet(do.table(DOCS), "log", overwrite=True)


@pytest.mark.parametrize("keys", [("lang", "lang"), (None, "lang"), ("lang", None)], ids=str)
def test_a_writer_that_dies_at_any_request_leaves_a_whole_output(s3, keys, monkeypatch):
    monkeypatch.setattr(RemoteOutput, "_clean_up", lambda *_: None)
    out, options = f"{s3.url}/out", {"storage_options": s3.options}
    old, new = DOCS[:2], DOCS[3:]
    for allowed in itertools.count():
        s3.fault = lambda method, path: None
        do.to_parquet(do.table(old), out, partition_on=keys[0], overwrite=True, **options)
        s3.fault = refuse_changes_after(allowed)
        try:
            do.to_parquet(do.table(new), out, partition_on=keys[1], overwrite=True, **options)
            break
        except PermissionError:
            assert by_id(do.read_table(out, **options).compute()) in (by_id(old), by_id(new))
            if all(keys):
                german = do.read_table(f"{out}/lang=de", **options)
                assert german["id"].compute().tolist() in ([2], [5])
    assert allowed > 2


@pytest.mark.parametrize("path", ["out", "out/lang=en", "out/*/*.parquet"])
def test_a_missing_partition_is_noticed(here, path):
    do.to_parquet(do.table(DOCS), "out", partition_on="lang")
    shutil.rmtree("out/lang=de")
    with pytest.raises(ValueError, match=r"not whole: 'lang=de/part-00000\.parquet' is missing"):
        do.read_table(path)


def test_a_partition_copied_elsewhere_is_ordinary_files(here):
    do.to_parquet(do.table(DOCS), "out", partition_on="lang")
    for lang, ids in ("de", [2, 5]), ("en", [1, 4]):
        shutil.copytree(f"out/lang={lang}", lang)
        assert do.read_table(lang)["id"].compute().tolist() == ids


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ("language", KeyError, "language"),
        ("ids", TypeError, "'ids' is list<item: int32>, and cannot name folders"),
        (["id", "lang", "year", "ids", "long"], TypeError, "'ids'"),
        ([1], TypeError, "list of names"),
        ("long", ValueError, "column 'long' is too long"),
    ],
)
def test_what_cannot_name_folders_is_refused(here, keys, error, message):
    table = do.table(DOCS.append_column("long", [["a", "b", "c", "d", "é" * 126]]))
    with pytest.raises(error, match=message):
        do.to_parquet(table, "out", partition_on=keys)
    with pytest.raises(ValueError, match="leaves none"):
        do.to_parquet(table[["id"]], "out", partition_on="id")
    assert not os.listdir()


def test_on_a_cluster(cluster, s3):
    table = DOCS.set_column(1, "lang", DOCS["lang"].dictionary_encode())
    out, options = f"{s3.url}/out", {"storage_options": s3.options}
    do.to_parquet(in_blocks(table, [2]), out, partition_on="lang", **options)
    assert by_id(do.read_table(out, **options).compute()) == by_id(DOCS)


CODES = pa.table({"code": ["01", "02", "03"], "part": ["1", "1", "2"], "id": [1, 2, 3]})


@on("disk", "memory", "http")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("lost", ["code=01/", "code=03/", "code=0[23]/", "_daskops", "3/.*part-"])
def test_whatever_an_output_loses_is_noticed_by_every_route(place, format, lost):
    place.write(format, do.table(CODES), "all/out", partition_on=["code", "part"])
    for name in place.names():
        if re.search(lost, name):
            place.remove(name)
    left = [name for name in place.names() if "/part-" in name]
    folder = left[0].rsplit("/", 2)[0]
    for route in "all", "all/out", "all/out/*", "all/**/part-*", folder, [folder], left, left[:1]:
        with pytest.raises(ValueError, match="not whole"):
            place.read("table", route)
    saved = place.read("table", left[0], ["code", "part", "id"]).compute()
    assert saved.to_pylist()[0] in CODES.to_pylist()


def test_a_partition_keeps_its_types_where_the_others_cannot_be_listed(here, monkeypatch):
    def children(store, folder, allowed=Disk.children):
        if folder.endswith("/out"):
            raise PermissionError(folder)
        return allowed(store, folder)

    do.to_parquet(do.table(CODES), "out", partition_on="code")
    monkeypatch.setattr(Disk, "children", children)
    assert do.read_table("out/code=01", ["code"]).compute().to_pydict() == {"code": ["01"]}


def test_the_mark_of_a_partition_stays_with_its_files(here):
    do.to_parquet(do.table(CODES), "out", partition_on="code")
    assert not do.read_table("out").schema.metadata
    marked = pq.read_table("out")
    do.to_parquet(do.table(marked), "plain")
    assert not pq.read_schema("plain/part-00000.parquet").metadata
    pq.write_to_dataset(marked, "theirs", ["part"])
    assert len(do.read_table("theirs")) == 3


@on("disk", "s3")
@pytest.mark.parametrize("is_ours", [True, False])
def test_lists_and_globs_keep_their_keys(place, is_ours):
    table = pa.table({"id": [1, 2, 3], "a": ["x", "x", "y"], "b": pa.array([5, 6, 6], pa.int8())})
    if is_ours:
        place.write("parquet", do.table(table), "run=7/out", partition_on=["a", "b"])
    else:
        table = table.set_column(2, "b", table["b"].cast(pa.int64()))
        for row in table.to_pylist():
            place.save(f"run=7/out/a={row['a']}/b={row['b']}/part-00000", id=[row["id"]])
    files = [name for name in place.names() if "/part-" in name]
    x, y = "run=7/out/a=x", "run=7/out/a=y"
    for route, rows in [
        (files, [0, 1, 2]),
        (files[::-1], [2, 1, 0]),
        (files[:1], [0]),
        ([y, x], [2, 0, 1]),
        ([x, files[2]], [0, 1, 2]),
        ([f"{x}/*", f"{y}/*/p*"], [0, 1, 2]),
        ("run=7/out/*", [0, 1, 2]),
        (f"{x}/b=6/*.parquet", [1]),
    ]:
        assert place.read("table", route).compute().equals(table.take(rows))


@on("disk")
def test_keys_above_listed_tables_are_columns_if_they_tell_them_apart(place):
    for name in "year=1/people", "year=2/people", "other":
        place.save(f"{name}/a", id=[len(name)])
    assert place.read("table", ["year=1/people", "year=2/people"]).compute().to_pydict() == {
        "id": [13, 13],
        "year": [1, 2],
    }
    assert list(place.read("table", ["year=1/people", "other"]).columns) == ["id"]


@on("disk")
def test_a_folder_above_the_table_has_no_say_in_its_columns(place):
    place.save("year=9/site=3/t/a", id=[1])
    place.save("year=9/site=3/t/b", id=[2], year=[5])
    root = "year=9/site=3/t"
    for route in root, f"{root}/*", [f"{root}/a.parquet", f"{root}/b.parquet"]:
        found = place.read("table", route, missing_columns="null")
        assert found.compute().to_pydict() == {"id": [1, 2], "year": [None, 5]}
        found = place.read("table", route, missing_columns="null", filters=[("year", "=", 5)])
        assert found["id"].compute().tolist() == [2]
        with pytest.raises(ValueError, match="no column 'year'"):
            place.read("table", route)
        found = place.read("table", route, ["site"], filters=[("site", "=", 3)])
        assert found.compute().to_pydict() == {"site": [3, 3]}


@pytest.mark.parametrize("pattern", ["k={}", "k={}/part-00000.parquet", "k={}/*"])
def test_a_list_lists_each_folder_a_few_times(here, monkeypatch, pattern):
    do.to_parquet(do.table({"k": np.arange(40), "id": np.arange(40)}), "out", partition_on="k")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    assert len(do.read_table([f"out/{pattern.format(k)}" for k in range(40)])) == 40
    assert max(map(listed.count, listed)) <= 3


def test_null_is_text_unless_an_early_duckdb_wrote_it(here, monkeypatch):
    table = pa.table({"id": [0, 1, 2], "word": ["NULL", "1", None]})
    pq.write_to_dataset(table, "pyarrow", ["word"])
    pl.from_arrow(table).write_parquet("polars", partition_by="word")
    for path in "pyarrow", "polars":
        assert by_id(do.read_table(path).compute()) == by_id(table)
    for writer, word in [
        ("DuckDB", None),
        ("DuckDB version v1.4.1 (build b390a7c376)", None),
        ("DuckDB version v1.10.0 (build b390a7c376)", "NULL"),
    ]:
        monkeypatch.setattr(file_identity, "created_by", lambda file, writer=writer: writer)
        assert by_id(do.read_table("pyarrow").compute())[0]["word"] == word


def levels(indices, categories):
    key = pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), categories, ordered=True)
    return pa.table({"level": key, "id": range(len(indices))})


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("categories", [["low", "unused", "mid", "high"], [30, 5, 20, 10]])
def test_an_ordered_key_keeps_its_categories(here, format, categories):
    table = levels([3, 0, None, 2, 3], categories)
    write(format, in_blocks(table, [2]), "out", partition_on="level")
    found = do.read_table("out").compute()
    assert found.schema == table.schema and by_id(found) == by_id(table)
    some = do.read_table("out", filters=[("level", "=", categories[2])]).compute()
    for own in found, some, do.read_table([f"out/level={categories[3]}"]).compute():
        assert own.to_pandas()["level"].cat.categories.tolist() == categories


def test_the_orders_of_several_outputs_are_merged_or_refused(here):
    for day, categories in enumerate([["low", "high"], ["low", "mid", "high"]]):
        do.to_ipc(do.table(levels([0, 1], categories)), f"log/day={day}", partition_on="level")
    found = do.read_table("log").compute().to_pandas()["level"]
    assert found.cat.categories.tolist() == ["low", "mid", "high"]
    do.to_ipc(do.table(levels([0], ["high", "low"])), "log/day=2", partition_on="level")
    with pytest.raises(ValueError, match="disagree on the order"):
        do.read_table("log")


@pytest.mark.parametrize("below", ["code=01", "code=03", "code=03/part=2"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_partition_is_not_replaced_alone(here, below, overwrite):
    do.to_parquet(do.table(CODES), "out", partition_on=["code", "part"])
    with pytest.raises(FileExistsError, match=r"a partition of the output \S*/out; .*append=True"):
        do.to_parquet(do.table({"id": [9]}), f"out/{below}", overwrite=overwrite)
    assert do.read_table("out").compute().equals(CODES)


STORED = ["parquet", "ipc", "store-parquet", "store-ipc"]


@pytest.mark.parametrize("name", STORED)
def test_version_2_still_opens(name):
    found = do.read_table(DATA / "formats/2-partitioned" / name).compute()
    assert found.schema == DOCS.schema and by_id(found) == by_id(DOCS)


@pytest.mark.parametrize("name", STORED)
def test_version_3_still_opens(here, name):
    shutil.copytree(DATA / "formats/3-partitioned" / name, "out")
    found = do.read_table("out").compute()
    assert by_id(found) == [
        {"level": "high", "id": 0, "code": "01"},
        {"level": "low", "id": 1, "code": "東京 a/b"},
        {"level": None, "id": 2, "code": "NULL"},
    ]
    assert found.schema == levels([0], ["low"]).schema.append(pa.field("code", pa.string()))
    assert found.to_pandas()["level"].cat.categories.tolist() == ["low", "mid", "high"]
    shutil.rmtree("out/level=low")
    with pytest.raises(ValueError, match="not whole"):
        do.read_table("out")


@pytest.fixture
def folding_disk(monkeypatch):
    """As on a Mac, a folder is also found by its other spellings. Here links stand for those."""
    mkdir, spellings = os.mkdir, [["k=us", "k=US"], ["k=\u00e9", "k=e\u0301"]]

    def make_with_links(path, *arguments, **options):
        mkdir(path, *arguments, **options)
        parent, name = os.path.split(path)
        for alike in spellings:
            for other in (
                set(alike) - {name} if name in alike and armed and sys.platform == "linux" else ()
            ):
                os.symlink(name, f"{parent}/{other}")

    monkeypatch.setattr(os, "mkdir", make_with_links)
    return (armed := [])


@pytest.mark.parametrize("keys", [["us", "US"], ["\u00e9", "e\u0301"]])
@pytest.mark.parametrize("options", [None, {"append": True}, {"overwrite": "partitions"}])
def test_keys_that_a_disk_takes_for_one_are_never_merged(tmp_path, folding_disk, keys, options):
    table, path = do.table({"x": [1, 2], "k": keys, "j": [0, 1]}), tmp_path / "out"
    if sys.platform == "linux":
        do.to_parquet(table, tmp_path / "apart", partition_on=["k", "j"])
        assert do.read_table(tmp_path / "apart").sort_by("x").compute()["k"].to_pylist() == keys
    do.to_parquet(table[:1], path, partition_on=["k", "j"])
    folding_disk.append(True)
    with pytest.raises(ValueError, match=r"takes the partitions 'k=.*' and 'k=.*' for one folder"):
        rows = table[1:] if options else table
        do.to_parquet(rows, path, partition_on=["k", "j"], **options or {"overwrite": True})
    assert do.read_table(path).compute().to_pydict() == {"x": [1], "k": keys[:1], "j": [0]}
