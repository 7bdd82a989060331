"""`Table.explode` and `Table.filter`, against Polars and a plain loop."""

import dask
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from tests import random_tables
from tests.helpers import block_bytes, examples, in_blocks, list_array

EDGES = st.lists(st.integers(0, 6), max_size=3)


@examples(100)
@given(random_tables.tables(), EDGES, st.booleans(), st.sampled_from([16, 2**20]))
def test_other_columns_of_any_type_are_repeated(table, edges, are_known, blocksize):
    with dask.config.set({"daskops.blocksize": blocksize}):
        rows = in_blocks(table, edges, are_known)
        exploded = rows.explode("x").compute()
    whole = rows.compute()
    assert exploded.to_pylist() == [row | {"x": x} for row in whole.to_pylist() for x in row["x"]]
    assert exploded.schema.field("c") == whole.schema.field("c")


@examples(100)
@given(st.data(), random_tables.TYPES, EDGES, st.sampled_from([16, 2**20]))
def test_items_of_any_type_become_rows(data, item_type, edges, blocksize):
    lists = data.draw(st.lists(random_tables.entries(pa.list_(item_type)), max_size=6))
    column = pa.array(lists, pa.list_(item_type))
    table = pa.table({"id": pa.array(range(len(lists)), pa.int64()), "c": column})
    with dask.config.set({"daskops.blocksize": blocksize}):
        rows = in_blocks(table, edges)
        exploded = rows.explode().compute()
    expected = [row | {"c": c} for row in rows.compute().to_pylist() for c in row["c"] or []]
    assert exploded.to_pylist() == expected


def events(count=300):
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, size=count)
    total = lengths.sum()
    return pa.table(
        {
            "id": range(count),
            "name": [f"event {n}" if n % 7 else None for n in range(count)],
            "pt": list_array(lengths, rng.random(total)),
            "kind": list_array(lengths, pa.array(rng.choice(["e", "mu"], total))),
        }
    )


def exploded_by_polars(table):
    frame = pl.from_arrow(table).filter(pl.col("pt").list.len() > 0)
    return pl.select(
        frame["id", "name"]
        .gather(np.repeat(np.arange(len(frame)), frame["pt"].list.len()))
        .get_columns()
    ).with_columns(frame["pt"].list.explode(), frame["kind"].list.explode())


def test_lists_explode_together_and_group_rows_undoes_it(tmp_path):
    pq.write_table(table := events(), tmp_path / "events.parquet", row_group_size=40)
    exploded = do.read_table(tmp_path / "events.parquet", blocksize=2000).explode()
    assert exploded.compute().to_pydict() == exploded_by_polars(table).to_dict(as_series=False)
    grouped = do.group_rows(exploded, ["id", "name"]).compute()
    assert grouped.to_pylist() == [row for row in table.to_pylist() if row["pt"]]


def test_explode_and_filter_on_a_cluster(cluster):
    exploded = in_blocks(events(), [50, 50, 200], False).explode()
    kept = exploded.filter((pc.field("kind") == "mu") & (pc.field("pt") > 0.5))
    expected = exploded_by_polars(events()).filter(pl.col("pt") > 0.5, kind="mu")
    assert kept.compute().to_pydict() == expected.to_dict(as_series=False)


def test_lists_that_cannot_explode_say_why():
    table = do.table({"id": [1, 2], "a": [[1], [2, 3]], "b": [[1], [2]]})
    with pytest.raises(ValueError, match=r"'a' and 'b'.*row 1.*2 and 1"):
        table.explode().compute()
    with pytest.raises(TypeError, match="'id' is not one"):
        table.explode("id")
    with pytest.raises(ValueError, match="explode"):
        table[["id"]].explode()
    with pytest.raises(KeyError, match="'c'"):
        table.explode(["c"])


def test_even_one_row_explodes_into_bounded_blocks():
    with dask.config.set({"daskops.blocksize": "256KiB"}):
        table = do.table({"text": ["x" * 1000, "y"], "n": [np.arange(5000), np.arange(3)]})
        exploded = table.explode()
        assert block_bytes(exploded).max() <= 2 * 256 * 1024
        assert exploded["n"].compute().tolist() == [*range(5000), *range(3)]


@pytest.mark.parametrize(
    "condition",
    [
        pc.field("id") > 250.5,
        pc.field("name").is_null() | (pc.field("id") < 3),
        ~pc.field("name").isin(["event 1"]),
        pc.list_value_length(pc.field("pt")) == 2,
        pc.scalar(False),
        [[("id", "<", 5)], [("name", "=", "event 99")]],
    ],
    ids=str,
)
def test_filter_keeps_what_a_reader_would(tmp_path, condition):
    pq.write_table(table := events(), tmp_path / "events.parquet", row_group_size=40)
    expression = pq.filters_to_expression(condition)
    kept = in_blocks(table, [100, 100, 120], False).filter(condition).compute()
    assert kept.to_pylist() == table.filter(expression).to_pylist()
    read = do.read_table(tmp_path / "events.parquet", filters=condition).compute()
    assert kept.to_pylist() == read.to_pylist()


def test_filter_takes_computed_columns_and_names_a_missing_one():
    table = do.table({"x": [[1, 2], [5]]})
    table = table.with_columns(total=np.sum(table["x"], axis=1))
    assert table.filter(pc.field("total") > 3).compute().to_pylist() == [{"x": [5], "total": 5}]
    with pytest.raises(ValueError, match="'totl'"):
        table.filter(pc.field("totl") > 3)


@examples(100)
@given(st.data(), random_tables.TYPES, EDGES, st.sampled_from([16, 2**20]))
def test_a_list_with_no_items_may_give_a_null(data, item_type, edges, blocksize):
    lists = data.draw(st.lists(random_tables.entries(pa.list_(item_type)), max_size=6))
    column = pa.array(lists, pa.list_(item_type))
    table = pa.table({"id": pa.array(range(len(lists)), pa.int64()), "c": column, "d": column})
    with dask.config.set({"daskops.blocksize": blocksize}):
        rows = in_blocks(table, edges)
        exploded = rows.explode(keep_empty=True).compute()
    whole = rows.compute().to_pylist()
    expected = [row | {"c": c, "d": c} for row in whole for c in row["c"] or [None]]
    assert exploded.to_pylist() == expected


@pytest.mark.parametrize("items", [[1, 2], [[1, 2], [3, 4]], [1j, 2j]])
def test_computed_lists_with_no_items_give_nulls(here, items):
    rows = do.tensor_list([items, np.array(items)[:0], None]) * 1
    exploded = do.table({"id": [1, 2, 3], "x": rows}).explode(keep_empty=True)
    do.to_parquet(exploded, "out")
    for found in exploded.compute(), pq.read_table("out"):
        assert found["id"].to_pylist() == [1, 1, 2, 3]
        assert found["x"].is_null().to_pylist() == [False, False, True, True]
