"""Readers' filters, on ordinary columns, against the rows that pyarrow chooses."""

import datetime as dt
from decimal import Decimal
from operator import and_, or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.filters import filter_steps
from tests.helpers import computed
from tests.table_files import assert_same, chunks_read, events, reads, save

field = pc.field
FORMATS = ["parquet", "ipc"]
DAY = dt.date(2024, 1, 1)
NOON = dt.datetime(2024, 1, 3, 12, tzinfo=dt.UTC)


def with_gaps(values, every, arrow_type=None):
    return pa.array([None if i % every == 1 else own for i, own in enumerate(values)], arrow_type)


def varied():
    table, rows = events(), range(120)
    more = {
        "score": with_gaps([np.nan if i % 11 == 0 else i / 4 for i in rows], 7),
        "small": with_gaps([i % 5 for i in rows], 6, pa.int8()),
        "flag": with_gaps([i % 3 == 0 for i in rows], 4),
        "day": with_gaps([DAY + dt.timedelta(i // 10) for i in rows], 9),
        "time": with_gaps([NOON + dt.timedelta(hours=i - 50) for i in rows], 8),
        "kind": with_gaps(["abc"[i % 3] for i in rows], 5).dictionary_encode(),
        "price": with_gaps([Decimal(i) / 2 for i in rows], 5, pa.decimal128(6, 1)),
        "ids": with_gaps([list(range(i % 4)) for i in rows], 5),
    }
    return pa.table(dict(zip(table.column_names, table.columns)) | more)


VARIED = varied()
SIMPLE = [
    field("run") >= 7,
    field("event").isin([3, 64, 119]),
    field("score") > 20,
    field("score").is_nan(),
    field("small") != 2,
    field("small").is_null(),
    ~field("small").isin([1, 2]),
    field("flag"),
    field("day") < DAY + dt.timedelta(4),
    field("time") >= NOON,
    field("kind") == "b",
    field("price") > Decimal("40.5"),
    field("met", "phi") < -100,
    field("event") * 2 > field("score") + 100,
    pc.ends_with(field("name"), "7"),
    pc.list_value_length(field("ids")) > 1,
    field("run") > 99,
    pc.scalar(True),
    pc.scalar(False),
]
TUPLES = [
    [("run", ">=", 7), ("small", "<", 3)],
    [[("run", "=", 1)], [("name", "==", "event 99")]],
    [("kind", "in", {"a", "c"})],
    [("small", "not in", [0, 4])],
    [("day", "=", DAY)],
]


@pytest.fixture(scope="module", params=FORMATS)
def path(request, tmp_path_factory):
    return save(VARIED, tmp_path_factory.mktemp("filters") / "varied", request.param, 30)


def by_pyarrow(filters, table=VARIED):
    return table.filter(pq.filters_to_expression(filters))


def test_each_kind_of_filter(path):
    names = ["event", "ids", "name"]
    for number, filters in enumerate([*SIMPLE, *TUPLES]):
        expected, known_sizes = by_pyarrow(filters).select(names), bool(number % 2)
        table = do.read_table(path, names, filters=filters, known_sizes=known_sizes, blocksize=700)
        assert table.compute().to_pylist() == expected.to_pylist(), filters
        assert not known_sizes or len(table) == len(expected)


@pytest.mark.parametrize("seed", range(6))
def test_random_filters(path, seed):
    random = np.random.default_rng(seed)

    def draw(depth):
        if not depth:
            return SIMPLE[random.integers(len(SIMPLE))]
        joined = [and_, or_][random.integers(2)](draw(depth - 1), draw(random.integers(depth)))
        return ~joined if random.random() < 0.3 else joined

    filters, known_sizes = draw(2), bool(seed % 2)
    expected = by_pyarrow(filters)
    options = {"blocksize": int(random.integers(500, 5000)), "known_sizes": known_sizes}
    reader = do.read_parquet if path.suffix == ".parquet" else do.read_ipc
    ids = reader(path, "ids", keep=["event"], filters=filters, **options)
    assert [row if row is None else row.tolist() for row in ids.to_list()] == (
        expected["ids"].to_pylist()
    )
    assert computed(ids.column("event")).tolist() == expected["event"].to_pylist()
    table = do.read_table(path, ["muons", "day", "pt"], filters=filters, **options)
    assert table.compute().to_pylist() == expected.select(table.columns).to_pylist()
    values = computed(table["pt"].values)
    assert values.tolist() == pc.list_flatten(expected["pt"]).to_pylist()
    if known_sizes:
        assert ids.values.shape == (len(pc.list_flatten(expected["ids"])),)
        assert table["pt"].values.shape == values.shape


def test_bad_filters_are_refused_when_the_graph_is_built(path):
    for filters, error, message in [
        ([("rum", ">", 1)], ValueError, "no column 'rum'"),
        (field("met", "phy") > 1, ValueError, "phy"),
        ([("run", "~", 1)], ValueError, "filters must be"),
        ("run > 1", ValueError, "filters must be"),
        ([("name", ">", 1)], TypeError, "types"),
        (field("run") + 1, (TypeError, ValueError), "bool"),
    ]:
        with pytest.raises(error, match=message):
            do.read_table(path, ["pt"], filters=filters, known_sizes=False)


@pytest.fixture(scope="module", params=FORMATS)
def partitioned(request, tmp_path_factory):
    """The folder, and its rows with their keys."""
    folder, parts = tmp_path_factory.mktemp("partitioned"), []
    for number, (year, site) in enumerate([(9, "a b"), (9, "c"), (10, "c"), (11, None)]):
        spelled = (site or "__HIVE_DEFAULT_PARTITION__").replace(" ", "%20")
        part = VARIED[30 * number : 30 * number + 30]
        save(part, folder / f"year={year}/site={spelled}/data", request.param, 10)
        part = part.append_column("year", pa.array([year] * 30))
        parts.append(part.append_column("site", pa.array([site] * 30, pa.string())))
    return folder, pa.concat_tables(parts)


def test_partition_keys(partitioned):
    folder, whole = partitioned
    names = ["event", "site", "year", "ids"]
    assert do.read_table(folder).columns == tuple(whole.column_names)
    for filters in [
        [("year", ">", 9)],
        [("site", "=", "a b")],
        [("site", "!=", "c")],
        [("site", "not in", ["c"])],
        [[("year", "=", 11)], [("run", "=", 0)]],
        [("year", "=", 1999)],
        field("site").is_null(),
        field("year") > field("run") + 5,
    ]:
        table = do.read_table(folder, names, filters=filters)
        expected = by_pyarrow(filters, whole).select(names)
        assert table.compute().to_pylist() == expected.to_pylist(), filters


def test_files_that_their_path_excludes_are_not_opened(partitioned):
    folder, whole = partitioned
    every_type = SIMPLE[4] & SIMPLE[7] & SIMPLE[9] & SIMPLE[12] | SIMPLE[14] | SIMPLE[15]
    for other in [*SIMPLE[:-1], every_type]:
        filters = other & (field("year") == 10)
        with reads() as log:
            found = do.read_table(folder, ["event"], filters=filters).compute()
        assert_same(found, by_pyarrow(filters, whole).select(["event"]))
        assert {path.parent.parent.name for path in log} == {"year=10"}, other


@pytest.mark.parametrize("known_sizes", [True, False])
def test_what_a_filter_rules_out_is_not_read(tmp_path, known_sizes):
    path = save(events(8000), tmp_path / "events", "parquet", 2000)
    for filters, named, groups in [
        (field("event") >= 6000, "event", [3]),
        (pc.match_like(field("name"), "% 7___") & (field("event") >= 6000), "name", [3]),
        (pc.match_like(field("name"), "% 7___"), "name", [0, 1, 2, 3]),
    ]:
        with reads() as log:
            table = do.read_table(path, ["pt"], filters=filters, known_sizes=known_sizes)
            assert table.compute() == pq.read_table(path, columns=["pt"], filters=filters)
        found = chunks_read(log, path)
        assert sorted(group for group, name in found if name == named) == groups
        assert {group for group, name in found if name == "pt"} == {3}


@pytest.mark.parametrize("format", FORMATS)
def test_files_that_differ(tmp_path, format):
    save(pa.table({"id": pa.array([1, 2], pa.int8()), "x": [[1], [2]]}), tmp_path / "a", format)
    save(pa.table({"id": [300, 4], "x": [[3], [4]], "late": [5, None]}), tmp_path / "b", format)
    schema = pa.schema({"id": pa.int64(), "x": pa.list_(pa.int64()), "late": pa.int64()})
    whole = ds.dataset(tmp_path, schema, format)
    for filters in field("id") < 300, field("late") == 5, field("late").is_null():
        table = do.read_table(tmp_path, filters=filters, missing_columns="null")
        assert table.compute().to_pylist() == whole.to_table(filter=filters).to_pylist()
    with pytest.raises(ValueError, match='missing_columns="null"'):
        do.read_table(tmp_path, ["x"], filters=field("late") == 5)


@pytest.mark.parametrize("change", ["unreadable", "misread"])
def test_an_expression_whose_pickle_has_changed_is_evaluated_whole(change, tmp_path, monkeypatch):
    def entries(schema, real=filter_steps.metadata_entries):
        if change == "unreadable":
            raise KeyError("another form")
        return ((key, value.replace(b"less", b"greater")) for key, value in real(schema))

    pq.write_table(pa.table({"n": range(6)}), tmp_path / "a.parquet", row_group_size=2)
    assert filter_steps.of_expression(pc.field("n") < 3) is not None
    monkeypatch.setattr(filter_steps, "metadata_entries", entries)
    uncached = filter_steps._is_pickle_understood.__wrapped__
    monkeypatch.setattr(filter_steps, "_is_pickle_understood", uncached)
    found = do.read_table(tmp_path, filters=pc.field("n") < 3)
    assert found["n"].compute().tolist() == [0, 1, 2]
