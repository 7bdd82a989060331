"""`compute=False`."""

import gc
import os

import dask
import numpy as np
import pyarrow as pa
import pytest

import daskops as do
from daskops.io import write_jobs
from daskops.storage.locations import locate_output
from tests.places import FORMATS, as_lists, on

ROWS = [[i] * (i % 4) for i in range(12)]
SCHEMA = pa.schema({"id": pa.int64(), "x": pa.list_(pa.int64())})


def logged(folder, failing=None):
    """A table whose function leaves a line in a file for each row that it is given."""

    def log(batch):
        ids = batch["id"].to_pylist()
        if failing in ids:
            raise RuntimeError("a bad row")
        with open(f"{folder}/log", "a") as file:
            file.write("".join(f"{i}\n" for i in ids))
        return batch

    table = pa.table({"id": range(12), "x": ROWS}, SCHEMA)
    blocks = [do.table(table[i : i + 3]) for i in range(0, 12, 3)]
    return do.concatenate(blocks).map_batches(log, schema=SCHEMA)


def require_one_pass(folder, compute):
    table = logged(folder)
    is_odd = table["id"] % 2 == 1
    lazy = (
        do.to_parquet(table[is_odd], folder / "odd", compute=False),
        do.to_ipc(table[~is_odd], folder / "even", partition_on="id", compute=False),
        table["x"].lengths.sum(),
    )
    assert os.listdir(folder) == []
    odd, even, total = compute(*lazy)
    assert (odd.rows, even.rows, odd.values + even.values, total) == (6, 6, 18, 18)
    assert sorted(map(int, (folder / "log").read_text().split())) == list(range(12))
    assert as_lists(do.read_parquet(folder / "odd", "x")) == ROWS[1::2]
    assert sorted(do.read_table(folder / "even")["id"].compute()) == list(range(0, 12, 2))
    assert sorted(os.listdir(folder)) == ["even", "log", "odd"]


def test_several_outputs_and_a_count_share_one_pass(tmp_path):
    require_one_pass(tmp_path, dask.compute)


def test_they_share_it_on_a_cluster(tmp_path, cluster):
    require_one_pass(tmp_path, lambda *lazy: cluster.client.compute(lazy, sync=True))


@on("disk", "memory", "s3")
@pytest.mark.parametrize("format", FORMATS)
def test_a_lazy_write_gives_what_one_that_runs_now_gives(place, format):
    rows = do.tensor_list(ROWS, blocksize=64)
    lazy = place.write(format, rows, compute=False)
    assert place.names() == []
    assert lazy.compute() == place.write(format, rows, "now")
    assert as_lists(place.read(format)) == ROWS
    with pytest.raises(FileExistsError):
        place.write(format, rows, compute=False)


def test_an_array_is_written_lazily(here):
    lazy = do.to_npy(do.complex_abs([3 + 4j, 1j]), "out.npy", compute=False)
    assert os.listdir() == []
    assert dask.compute(lazy)[0].values == 2
    assert np.load("out.npy").tolist() == [5, 1]


def test_a_failure_leaves_nothing(tmp_path):
    table = logged(tmp_path, failing=10)
    lazy = [do.to_parquet(table, tmp_path / name, compute=False) for name in "ab"]
    with pytest.raises(RuntimeError, match="a bad row"):
        dask.compute(*lazy, scheduler="sync")
    assert set(os.listdir(tmp_path)) <= {"log"}


@on("disk", "memory")
def test_an_append_that_is_computed_twice_lands_once(place):
    place.write("parquet", do.tensor_list([[0]]))
    lazy = place.write("parquet", do.tensor_list([[1]]), append=True, compute=False)
    assert lazy.compute() == lazy.compute()
    assert as_lists(place.read("parquet")) == [[0], [1]]
    assert len(place.names("out")) == 3


@on("s3")
def test_collecting_garbage_makes_no_request(place, s3):
    """It may happen in any thread, even the one that would have to carry the request."""
    gc.collect()
    begun = write_jobs._begin(
        os.getpid(),
        locate_output(place / "out", "parquet", False, place.options["storage_options"]),
    )
    requests = len(s3.log)
    del begun
    gc.collect()
    assert len(s3.log) == requests > 0
