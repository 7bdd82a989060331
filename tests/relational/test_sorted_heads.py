"""`head` and `show` of sorted rows, which need no sort of them all."""

import dask
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from tests import random_tables
from tests.helpers import TaskLog, examples, in_blocks
from tests.relational.test_shuffles import KEYS


@examples(60)
@given(random_tables.tables(), st.lists(st.integers(0, 6), max_size=3), st.integers(0, 8))
def test_rows_of_any_type_come_along(table, edges, count):
    keys = [row % 3 for row in range(len(table))]
    rows = in_blocks(table.append_column("key", pa.array(keys, pa.int8())), edges, False)
    expected = sorted(rows.compute().to_pylist(), key=lambda row: row["key"])
    assert rows.sort_by("key").head(count).to_pylist() == expected[:count]


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("descending", [[False, True], [True, False]])
def test_it_is_the_start_of_the_whole_sort(name, descending):
    rng, pool = np.random.default_rng(0), do.table({"key": KEYS[name]})
    table = pool[rng.integers(0, len(pool), 900)].compute()
    table = table.append_column("tie", [rng.integers(0, 3, 900)]).append_column("id", [range(900)])
    rows = in_blocks(table, [0, 5, *range(300, 400, 10)])
    whole = rows.sort_by(["key", "tie"], descending)["id"].compute().tolist()
    for count in 0, 1, 7, 120, 1000:
        top = rows.sort_by(["key", "tie"], descending).head(count)
        assert top["id"].to_pylist() == whole[:count]


def test_it_takes_one_pass_and_no_temporary_files(tmp_path, capsys):
    seen = []

    def note(batch):
        seen.extend(batch["id"].to_pylist())
        return batch

    table = pa.table({"id": [3, 1, 4, 2], "x": [[3], [1], None, [2, 2]]})
    rows = in_blocks(table, [1, 3]).map_batches(note, schema=table.schema)
    with dask.config.set({"temporary-directory": str(tmp_path / "no" / "such")}):
        with TaskLog() as log:
            ordered = rows.sort_by("id", descending=True)
            assert (ordered.columns, ordered.schema) == (("id", "x"), table.schema)
        assert not log.keys
        assert ordered.head(2).to_pydict() == {"id": [4, 3], "x": [None, [3]]}
    assert sorted(seen) == [1, 2, 3, 4]
    assert not (tmp_path / "no").exists()
    ordered.show(1)
    assert capsys.readouterr().out.split()[-3:] == ["0", "4", "null"]


def test_a_list_on_a_cluster(cluster):
    rows = do.tensor_list([[i] * (i % 5) for i in range(40)], blocksize=64)
    top = rows.sort_by(rows.lengths, descending=True).head(2)
    assert [row.tolist() for row in top] == [[4] * 4, [9] * 4]
