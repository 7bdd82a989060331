"""`resume=True`, and writes that are killed."""

import io
import itertools
import os
import shutil
import signal
import subprocess
import sys

import dask
import dask.array as da
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.storage import disk_output, uploads
from daskops.storage.output import LEFTOVER, Output
from daskops.storage.remote_output import _RemoteStaging
from tests.places import on

SCHEMA = pa.schema({"id": pa.int64(), "key": pa.int64()})


def source(folder, start=0):
    path = f"{folder}/source.parquet"
    ids = range(start, start + 8)
    pq.write_table(pa.table({"id": ids, "key": [i % 2 for i in ids]}), path, row_group_size=1)
    return path


def job(folder, step=0):
    """It logs its rows, and fails at the fifth call while there is a file named "fail"."""

    def add(batch):
        with open(f"{folder}/log", "a+") as file:
            file.seek(0)
            if os.path.exists(f"{folder}/fail") and len(file.read()) >= 4:
                raise RuntimeError("a bad moment")
            file.write("x")
        return {"id": batch["id"].to_numpy() + step, "key": batch["key"]}

    table = do.read_table(f"{folder}/source.parquet", blocksize=1)
    assert table["id"].npartitions == 8
    return table.map_batches(add, schema=SCHEMA)


def fail_once(folder, place, **options):
    (folder / "fail").touch()
    with pytest.raises(RuntimeError, match="a bad moment"):
        dask.compute(place.write("parquet", job(folder), resume=True, **options))
    (folder / "fail").unlink()
    (folder / "log").unlink()


def ids_in(place):
    return place.read("table")["id"].compute().tolist()


@pytest.fixture
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    source(folder)
    with dask.config.set(scheduler="sync"):
        yield folder


@on("disk", "memory", "s3")
@pytest.mark.parametrize("compute", [True, False])
@pytest.mark.parametrize("options", [{}, {"partition_on": "key", "append": True}])
def test_only_the_rest_is_done(folder, place, options, compute):
    if options:
        for name in "out", "calm":
            place.write("parquet", do.table({"id": [-1], "key": [0]}), name, **options)
    fail_once(folder, place, compute=compute, **options)
    (written,) = dask.compute(
        [place.write("parquet", job(folder), resume=True, compute=compute, **options)]
    )
    assert len((folder / "log").read_text()) == 4
    assert written == [place.write("parquet", job(folder), "calm", **options)]
    assert place.read("table").compute() == place.read("table", "calm").compute()
    assert len(place.names("out")) == len(place.names("calm"))
    assert not any(LEFTOVER.search(name) or ".out." in name for name in place.names())


@on("disk", "s3")
def test_a_cluster_resumes_what_threads_began(folder, place, cluster):
    with dask.config.set(scheduler="sync"):  # the cluster's client has become the default
        fail_once(folder, place)
    with dask.config.set(scheduler=cluster.client):
        place.write("parquet", job(folder), resume=True)
    assert len((folder / "log").read_text()) == 4
    assert ids_in(place) == list(range(8))


@on("disk", "memory")
@pytest.mark.parametrize("change", ["function", "file", "compression"])
def test_another_job_starts_again(folder, place, change):
    fail_once(folder, place)
    if change == "file":
        source(folder, start=100)
    table = job(folder, step=100 * (change == "function"))
    compression = "zstd" if change == "compression" else "snappy"
    place.write("parquet", table, resume=True, compression=compression)
    start = 0 if change == "compression" else 100
    assert ids_in(place) == list(range(start, start + 8))
    assert len((folder / "log").read_text()) == 8
    assert len(place.names()) == 9


SCRIPT = """
import os, signal, dask, daskops as do

def helper(ids):
    return ids + {step}

def add(batch):
    with open("log", "a") as file:
        file.write("x")
    if os.path.exists("kill") and os.path.getsize("log") > 4:
        os.kill(os.getpid(), signal.SIGKILL)
    return {{"id": helper(batch["id"].to_numpy())}}

dask.config.set(scheduler="sync")
table = do.read_table("source.parquet", blocksize=1)
table = table[table["id"] >= 0].join(do.table({{"id": [-5]}}), on="id", how="anti")
do.to_parquet(table.map_batches(add, schema={{"id": "int64"}}), "out", resume=True)
"""


@pytest.mark.parametrize(("step", "calls"), [(0, 4), (100, 8)])
def test_a_new_process_resumes_unless_the_code_was_edited(folder, step, calls):
    def run(step):
        return subprocess.run([sys.executable, "-c", SCRIPT.format(step=step)], cwd=folder)

    (folder / "kill").touch()
    assert run(0).returncode == -signal.SIGKILL
    (folder / "kill").unlink()
    (folder / "log").unlink()
    assert run(step).returncode == 0
    assert len((folder / "log").read_text()) == calls
    assert do.read_table(folder / "out")["id"].compute().tolist() == list(range(step, step + 8))
    assert sorted(os.listdir(folder)) == ["log", "out", "source.parquet"]


class Killed(BaseException):
    pass


def kill_at(moment, patch):
    """From some change to the files on, none happens, and nothing is cleaned up."""
    changes = itertools.count()

    def mortal(function):
        def call(*arguments, **options):
            if next(changes) >= moment:
                raise Killed
            return function(*arguments, **options)

        return call

    for owner, names in {
        os: ["rename", "replace", "remove", "link"],
        disk_output: ["exchange", "replace_folder"],
        uploads: ["put", "put_if_absent"],
        _RemoteStaging: ["remove"],
    }.items():
        for name in names:
            patch.setattr(owner, name, mortal(getattr(owner, name)))
    patch.setattr(Output, "clean_up", lambda output: None)
    patch.setattr(disk_output.DiskOutput, "clean_up", lambda output: output._held_locks.close())


@on("disk", "memory")
@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    ("keys", "options", "kept"),
    [
        ([0], {"append": True}, [0, 1]),
        ([0, 1], {"append": True}, [0, 1]),
        ([0], {"append": True, "partition_on": "key"}, [0, 1]),
        ([2], {"append": True, "partition_on": "key"}, [0, 1]),
        ([0, 2], {"append": True, "partition_on": "key"}, [0, 1]),
        ([1], {"overwrite": "partitions", "partition_on": "key"}, [0]),
        ([0, 2], {"overwrite": "partitions", "partition_on": "key"}, [1]),
        ([0, 2], {"overwrite": True, "partition_on": "key"}, []),
    ],
)
def test_a_kill_at_any_step_leaves_all_the_rows_or_none(folder, place, keys, options, kept, resume):
    new = do.concatenate([do.table({"id": [10 + key], "key": [key]}) for key in keys])
    before, after = [0, 1], kept + [10 + key for key in keys]
    partition_on = options.get("partition_on")
    for moment in itertools.count():
        place.write("parquet", do.table({"id": before, "key": before}), partition_on=partition_on)
        with pytest.MonkeyPatch.context() as patch:
            kill_at(moment, patch)
            try:
                place.write("parquet", new, resume=resume, **options)
                break
            except Killed:
                pass
        seen = sorted(ids_in(place))
        assert seen in (before, after)
        if os.path.isabs(place.path):
            others = ds.dataset(place / "out", partitioning="hive").to_table()
            assert sorted(others["id"].to_pylist()) == seen
        if seen == before or "overwrite" in options:
            place.write("parquet", new, resume=resume, **options)
        place.write(
            "parquet", do.table({"id": [99], "key": [0]}), partition_on=partition_on, append=True
        )
        assert sorted(ids_in(place)) == [*after, 99]
        parts = [name for name in place.names() if "part-" in name and name.startswith("out/")]
        files = [io.BytesIO(place.fs.cat_file(f"{place.path}/{name}")) for name in parts]
        assert sum(pq.read_metadata(file).num_rows for file in files) == len(after) + 1
        if os.path.isabs(place.path):
            assert os.listdir(place.path) == ["out"]
            shutil.rmtree(place / "out")
        else:
            place.fs.rm(f"{place.path}/out", recursive=True)
    assert moment > 1
    assert sorted(ids_in(place)) == after


PROGRAM = """
import functools, os, sys
import daskops as do
from daskops.graph.fingerprints import fingerprint
from daskops.plan.row_export import arrow_bundles
import config

def scale(settings):
    return settings.K

def add(batch, k=0):
    return batch

def by_submodule(batch):
    from package import text
    return text.K

add_with_attribute = lambda batch: add_with_attribute.k
add_with_attribute.k = K = int(sys.argv[1])
for f in [
    by_submodule,
    lambda batch: scale(config),
    lambda batch: getattr(config, "K"),
    functools.update_wrapper(functools.partial(add, k=K), add),
    functools.cache(lambda batch: K),
    add_with_attribute,
    lambda batch: sys.argv[1],
    lambda batch: os.environ["K"],
]:
    rows = do.table({"id": [1]}).map_batches(f, schema={"id": "int64"})
    print(fingerprint(arrow_bundles(rows._frame, "write")))
"""


def test_whatever_a_function_reaches_tells_jobs_apart(tmp_path):
    def fingerprints(k):
        for name in "config.py", "package/text.py":
            (tmp_path / name).write_text(f"K = {k}")
        command, env = [sys.executable, "-B", "-c", PROGRAM, k], os.environ | {"K": k}
        return subprocess.check_output(command, cwd=tmp_path, env=env).split()

    (tmp_path / "package").mkdir()
    first, again, edited = map(fingerprints, "112")
    assert len(first) == 8 and first == again
    assert [one != other for one, other in zip(first, edited)] == [True] * 8


def test_a_job_that_cannot_be_resumed_says_so(here):
    with pytest.warns(UserWarning, match="cannot be resumed: it has a Dask graph"):
        assert do.to_parquet(do.table({"id": da.arange(3)}), "out", resume=True).rows == 3
