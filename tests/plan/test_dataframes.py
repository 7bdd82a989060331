"""The bridge to and from Dask DataFrames."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from tests import random_tables
from tests.helpers import TaskLog, assert_identical, examples, in_blocks


@examples(60)
@given(random_tables.tables(), st.lists(st.integers(0, 6), max_size=3), st.booleans())
def test_any_table_comes_back_as_it_went(table, edges, are_known):
    rows = in_blocks(table, edges, are_known)
    with TaskLog() as log:
        frame = rows.to_dask_dataframe()
        back = do.table(frame)
    assert not log.keys
    assert all(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes)
    assert back.compute().equals(rows.compute())


def test_two_large_tables_merge_as_in_polars(cluster):
    rng = np.random.default_rng(0)
    keys = rng.integers(300, size=(2, 500))
    left = pa.table({"k": keys[0], "x": [[n] * (n % 3) for n in range(500)], "a": range(500)})
    right = pa.table({"k": keys[1], "b": range(500)})
    frames = (in_blocks(side, [100, 100, 300]).to_dask_dataframe() for side in (left, right))
    merged = do.table(dd.merge(*frames, on="k", shuffle_method="tasks")).sort_by(["a", "b"])
    expected = pl.from_arrow(left).join(pl.from_arrow(right), "k").sort("a", "b")
    assert merged.compute().to_pydict() == expected.to_dict(as_series=False)


def test_a_named_index_becomes_a_column():
    table = in_blocks(pa.table({"kind": list("abab"), "n": [1, 2, 3, 4]}), [2])
    totals = table.to_dask_dataframe().groupby("kind", sort=True)["n"].sum()
    assert do.table(totals).compute().to_pydict() == {"kind": ["a", "b"], "n": [4, 6]}


def test_known_sizes_give_an_index_of_row_numbers():
    frame = in_blocks(pa.table({"n": [5, 6, 7, 8]}), [1, 3]).to_dask_dataframe()
    assert frame.loc[2:3].compute()["n"].tolist() == [7, 8]


def test_numpy_dtypes_and_objects_are_taken():
    columns = {
        "n": np.arange(4, dtype="int16"),
        "maybe": pd.array([1, None, 3, 4], "Int8"),
        "kind": pd.Categorical(list("abca")),
        "when": pd.date_range("2020", periods=4, tz="Asia/Tokyo"),
        "hits": [None, None, np.array([1.5], "f4"), np.array([], "f4")],
    }
    with dask.config.set({"dataframe.convert-string": False}):
        table = do.table(dd.from_pandas(pd.DataFrame(columns), npartitions=2))
    assert table["hits"].dtype == "float32"
    assert table.compute().to_pydict() == pa.table(pd.DataFrame(columns)).to_pydict()


def test_a_partition_of_another_type_is_named():
    parts = [dask.delayed(pd.DataFrame)({"n": [n]}) for n in (1, 2.5)]
    table = do.table(dd.from_delayed(parts, {"n": "int64"}, verify_meta=False))
    with pytest.raises(ValueError, match=r"partition 1.*'n'"):
        table.compute()


def test_a_frame_read_by_dask_keeps_its_lists(tmp_path):
    pq.write_table(pa.table({"x": [[1, 2], [], [3]]}), tmp_path / "x.parquet")
    table = do.table(dd.read_parquet(tmp_path / "x.parquet", dtype_backend="pyarrow"))
    assert np.sum(table["x"], axis=1).compute().tolist() == [3, 0, 3]


HITS = pd.DataFrame({"run": [7, 7, 8, 8], "side": list("lrll"), "e": [1.0, 2.0, 4.0, 8.0]})


def sorted_rows(frame):
    return sorted(tuple(row.values()) for row in do.table(frame).compute().to_pylist())


@pytest.mark.parametrize("make", [pd.DataFrame, lambda hits: dd.from_pandas(hits, 3)])
def test_group_keys_are_kept(make):
    hits = make(HITS)
    assert sorted_rows(hits.groupby(["run", "side"]).e.max()) == [
        (7, "l", 1),
        (7, "r", 2),
        (8, "l", 8),
    ]
    assert sorted_rows(hits.set_index("run", drop=False)) == sorted_rows(HITS)
    with pytest.raises(ValueError, match="both named 'run'"):
        sorted_rows(hits.groupby("run").run.count())


def test_an_index_that_only_the_partitions_show():
    groups = dd.from_pandas(HITS, 3).groupby("run").e
    assert sorted_rows(groups.apply(sorted, meta=("e", object))) == [(7, [1, 2]), (8, [4, 8])]
    totals = groups.apply(pd.Series.sum, meta=("e", float))
    with pytest.raises(ValueError, match="index 'run', which Dask's meta lacks"):
        sorted_rows(totals)
    assert sorted_rows(totals.reset_index(drop=True)) == [(3,), (12,)]
    meta = pd.Series(name="e", dtype=float, index=pd.Index([], int, name="run"))
    assert sorted_rows(groups.apply(pd.Series.sum, meta=meta)) == [(7, 3), (8, 12)]


@pytest.mark.parametrize(
    ("first", "later"),
    [({"a": 1}, {"b": 2}), (True, 0.25), (1, "02"), ("a", 2), (np.ones(1, "f4"), np.array([0.1]))],
)
def test_a_later_partition_is_not_forced_into_the_type_of_the_first(first, later):
    def partition(cell):
        return pd.DataFrame({"x": np.fromiter([None, cell], object)})

    with dask.config.set({"dataframe.convert-string": False}):
        table = do.table(dd.from_map(partition, [first, later], meta={"x": object}))
    with pytest.raises(ValueError, match=r"partition 1 of the column 'x'.*row 1"):
        table.compute()


def test_unknown_categories_have_the_type_of_their_values():
    frame = dd.from_pandas(HITS, 3).astype("category")
    assert do.table(frame).compute().to_pydict() == HITS.to_dict("list")


@pytest.mark.parametrize("make", [pd.DataFrame, lambda frame: dd.from_pandas(frame, 2)])
def test_complex_columns(make):
    z = np.array([1 + 2j, 3], "c8")
    assert_identical(do.table(make(pd.DataFrame({"z": z})))["z"].compute(), z)


def test_dictionaries_are_decoded_so_that_dask_counts_each_value_once():
    sides = pa.array(list("lrrlrr")).dictionary_encode()
    frame = in_blocks(pa.table({"side": sides}), [2, 4]).to_dask_dataframe()
    assert sorted(frame.side.value_counts().compute().items()) == [("l", 2), ("r", 4)]
