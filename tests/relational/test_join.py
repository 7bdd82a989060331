"""`Table.join`, against DuckDB and a plain loop."""

import datetime as dt
from decimal import Decimal
from math import nan

import dask
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from daskops.relational import key_index
from tests import random_tables
from tests.helpers import TaskLog, block_bytes, examples, in_blocks

HOWS = ["inner", "left", "semi", "anti"]
INTEGERS = [pa.int8(), pa.uint8(), pa.int32(), pa.int64(), pa.uint64()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
EDGES = st.lists(st.integers(0, 8), max_size=3)


@st.composite
def sides(draw):
    """Keys `n` and `s`, with nulls and repeats, and numbers that wrap onto one another."""
    number_type, count = draw(st.sampled_from(INTEGERS)), draw(st.integers(0, 8))
    limits = np.iinfo(number_type.to_pandas_dtype())
    numbers = [n for n in (0, 1, -1, 255, 257, 2**64 - 1) if limits.min <= n <= limits.max]

    def some(choices):
        return draw(st.lists(st.sampled_from([*choices, None]), min_size=count, max_size=count))

    return pa.table(
        {
            "n": pa.array(some(numbers), number_type),
            "s": pa.array(some(["", "a"]), pa.string()).cast(draw(st.sampled_from(TEXTS))),
            "row": pa.array(range(count), pa.int64()),
            "c": draw(random_tables.columns([draw(st.integers(0, 2)) for _ in range(count)])),
        }
    )


def matched_by_duckdb(left, right, on, how):
    """The numbers of the left's and the right's rows."""
    with duckdb.connect() as database:
        for name, side in {"l": left, "r": right}.items():
            database.register(name, side.select(["n", "s", "row"]))
        condition = " and ".join(f"l.{key} = r.{key}" for key in on)
        rows = "l.row" if how in ("semi", "anti") else "l.row, r.row"
        query = f"select {rows} from l {how} join r on {condition} order by {rows}"
        return database.sql(query).fetchall()


@examples(150)
@given(
    sides(),
    sides(),
    st.sampled_from([["n"], ["s"], ["s", "n"]]),
    st.sampled_from(HOWS),
    st.tuples(EDGES, EDGES, st.booleans()),
    st.sampled_from([64, 2**20]),
)
def test_a_join_matches_the_rows_that_duckdb_does(left, right, on, how, layout, blocksize):
    left_edges, right_edges, are_known = layout
    with dask.config.set({"daskops.blocksize": blocksize}):
        lazy = in_blocks(left, left_edges, are_known), in_blocks(right, right_edges, are_known)
        joined = lazy[0].join(lazy[1], on, how).compute()
    lefts, rights = (side.compute().to_pylist() for side in lazy)
    others = [name for name in right.column_names if name not in on]
    expected = [
        lefts[row]
        | {
            f"{name}_right": None if other is None else rights[other][name]
            for other in match
            for name in others
        }
        for row, *match in matched_by_duckdb(left, right, on, how)
    ]
    assert joined.to_pylist() == expected
    assert joined.schema.types[:4] == lazy[0].compute().schema.types


NOON = dt.datetime(2020, 1, 1, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("left", "right", "matches"),
    [
        (pa.array([0.0, nan, 1.5, None]), pa.array([1.5, -0.0, -nan]), [1, 2, 0, None]),
        (pa.array([2**53 + 1, 2**53, 1]), pa.array([2.0**53, 1.5]), [None, 0, None]),
        (pa.array([2.0**53, 1.5, nan]), pa.array([2**53 + 1, 1, 2**53]), [2, None, None]),
        (pa.array([0.1, 0.5], pa.float32()), pa.array([0.1, 0.5]), [None, 1]),
        (pa.array([Decimal("2.00"), Decimal("2.50")]), pa.array([3, 2]), [1, None]),
        (pa.array([True, False]), pa.array([False]), [None, 0]),
        (pa.array([b"a", b"b"]), pa.array([b"b"], pa.large_binary()), [None, 0]),
        (pa.array([1, 2]), pa.nulls(2), [None, None]),
        (pa.nulls(2), pa.array(["a"]), [None, None]),
        (
            pa.array([NOON], pa.timestamp("s", "Asia/Tokyo")),
            pa.array([NOON + dt.timedelta(milliseconds=1), NOON], pa.timestamp("ns", "UTC")),
            [1],
        ),
    ],
)
def test_keys_match_by_value(left, right, matches):
    labels = pa.table({"key": right, "row": range(len(right))})
    joined = do.table({"key": left}).join(labels, "key", "left")
    assert joined.compute()["row"].to_pylist() == matches


def test_keys_with_one_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(key_index, "hash_columns", lambda keys: np.zeros(len(keys[0]), np.uint64))
    joined = do.table({"k": list("cxab")}).join({"k": list("abca"), "v": [0, 1, 2, 3]}, "k")
    assert joined.compute().to_pydict() == {"k": list("caab"), "v": [2, 0, 3, 1]}


@pytest.mark.parametrize("make", [dict, pa.table, pd.DataFrame, pl.DataFrame, do.table])
def test_the_right_side_is_anything_that_table_takes(make):
    joined = do.table({"k": [2, 3]}).join(make({"k": [1, 2], "x": [[1.5], [2.5, 3.5]]}), "k")
    assert np.sum(joined["x"], axis=1).compute().tolist() == [6.0]


@pytest.mark.parametrize(
    ("right", "options", "error", "message"),
    [
        ({"k": ["1"]}, {}, TypeError, "'k' is int64 on the left and .*string on the right"),
        ({"k": [[1]]}, {}, TypeError, "a key must be one number"),
        ({"other": [1]}, {}, KeyError, "'k'"),
        ({"k": [1]}, {"how": "outer"}, ValueError, "how must be"),
        ({"k": [1], "v": [1]}, {"suffix": ""}, ValueError, "two columns would be named 'v'"),
        ({"k": [1]}, {"on": []}, ValueError, "at least one column"),
        (3, {}, TypeError, "not int"),
    ],
)
def test_a_join_that_cannot_be_made_says_why(right, options, error, message):
    with pytest.raises(error, match=message):
        do.table({"k": [1], "v": [2]}).join(right, **{"on": "k"} | options)


def test_only_needed_columns_count_towards_the_limit():
    right = {"k": np.arange(100), "small": np.arange(100), "large": np.ones((100, 2000))}
    with dask.config.set({"daskops.limits.join": "100kB"}):
        joined = do.table({"k": [5]}).join(right, "k")
        assert joined["small"].compute().tolist() == [5]
        with pytest.raises(ValueError, match=r"'large'.*100,000.*to_dask_dataframe"):
            joined.compute()
        with pytest.raises(ValueError, match="to_dask_dataframe"):
            do.table({"k": [5]}).join({"k": np.arange(10_000)}, "k", "semi")


@pytest.mark.parametrize(
    "right",
    [
        {"k": np.zeros(20_000, int), "v": np.arange(20_000)},
        {"k": [0], "v": [np.arange(20_000)]},
    ],
    ids=["many matches", "one large match"],
)
def test_a_join_that_multiplies_rows_keeps_blocks_bounded(right):
    with dask.config.set({"daskops.blocksize": "256KiB"}):
        joined = do.table({"k": np.arange(40) % 2}).join(right, "k")
        assert block_bytes(joined).max() <= 2 * 256 * 1024
        assert np.sum(joined["v"]).compute() == 20 * sum(range(20_000))


def test_a_join_of_unique_keys_does_not_read_the_left_when_planned(tmp_path):
    pq.write_table(pa.table({"k": range(1000)}), tmp_path / "left.parquet", row_group_size=100)
    left = do.read_table(tmp_path / "left.parquet", blocksize=800)
    with TaskLog() as log:
        left.join({"k": [1], "v": [2]}, "k")
    assert not [key for key in log.keys if "read" in str(key) or "find-keys" in str(key)]


@pytest.mark.parametrize("how", HOWS)
def test_a_join_on_a_cluster_gives_what_polars_does(cluster, how):
    rng = np.random.default_rng(0)
    left = pa.table({"k": rng.integers(500, size=3000).astype(str), "row": range(3000)})
    right = pa.table({"k": rng.integers(400, size=600).astype(str), "v": range(600)})
    expected = pl.from_arrow(left).join(pl.from_arrow(right), "k", how, maintain_order="left_right")
    joined = in_blocks(left, [700, 700, 2000], False).join(in_blocks(right, [100]), "k", how)
    assert joined.compute().to_pydict() == expected.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.join(t, None), TypeError, "on= is a list of names, not None"),
        (lambda t: t.join(t, "k", suffix=None), TypeError, "suffix= is a string"),
        (lambda t: t.explode([]), ValueError, "columns= needs at least one column"),
        (lambda t: t.filter(t["k"] > 0), TypeError, r"use table\[mask\]"),
        (lambda t: t.map_batches(len, schema={}), ValueError, "schema= needs at least one"),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(do.table({"k": [1], "x": [[2]]}))


@pytest.mark.parametrize(("how", "kept"), [("anti", ["a", "b"]), ("inner", [])])
def test_an_empty_list_of_keys_has_no_say_in_their_type(how, kept):
    joined = do.table({"domain": ["a", "b"]}).join({"domain": []}, "domain", how)
    assert joined.compute()["domain"].to_pylist() == kept


def test_periods_of_different_lengths_are_not_joined_by_their_numbers():
    def periods(length):
        return do.table(pd.DataFrame({"p": pd.PeriodIndex.from_ordinals([1, 2], freq=length)}))

    assert len(periods("D").join(periods("D"), "p")) == 2
    with pytest.raises(TypeError, match="period"):
        periods("D").join(periods("M"), "p")
    with pytest.raises(TypeError, match="period"):
        do.concatenate([periods("D"), periods("M")]).compute()


@pytest.mark.parametrize("dtype", ["int64", "uint32", "float64", "datetime64[ms]"])
@pytest.mark.parametrize("most_hashed", [0, 10**6])
def test_a_semi_join_on_numbers_holds_16_bytes_a_key(dtype, most_hashed, monkeypatch):
    monkeypatch.setattr(key_index, "_MOST_KEYS_HASHED", most_hashed)
    rng = np.random.default_rng(0)
    left, right = (
        pa.array(rng.integers(-3000, 3000, size).astype(dtype), mask=rng.random(size) < 0.1)
        for size in (2000, 5000)
    )
    table = in_blocks(pa.table({"id": left}), [7, 900])
    others = in_blocks(pa.table({"id": right}), [0, 3000])
    is_there = pc.is_in(left, right, skip_nulls=True)
    with dask.config.set({"daskops.limits.join": 16 * 5000}):
        for how, mask in {"semi": is_there, "anti": pc.invert(is_there)}.items():
            assert table.join(others, "id", how).compute()["id"] == pa.chunked_array(
                [left.filter(mask)]
            )
    with (
        dask.config.set({"daskops.limits.join": 8 * 5000}),
        pytest.raises(ValueError, match="limit"),
    ):
        table.join(others, "id", "anti")
