"""An output appears whole or not at all, and a write leaves nothing else behind."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import unquote

import dask
import dask.array as da
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import daskops as do
from daskops.storage import remote_output
from daskops.storage.locations import locate_output
from daskops.storage.output import LEFTOVER
from tests.helpers import TaskLog, cut
from tests.places import FORMATS, WRITABLE, as_lists, on

every_format = pytest.mark.parametrize("format", FORMATS)


def write(format, *arguments, **options):
    return getattr(do, f"to_{format}")(*arguments, **options)


@on(*WRITABLE[:3], "simplecache::memory")
def test_each_format_replaces_another(place):
    for number, format in enumerate([*FORMATS, "npy", "parquet"]):
        columns = {"id": [number, 9], "x": [[number, 2], None]}
        table = do.table({"id": np.array(columns["id"]), "x": cut(columns["x"], size=1)})
        place.write(format, table, overwrite=True)
        assert place.read("table").compute().to_pydict() == columns
        assert not any(map(LEFTOVER.search, place.names()))


@every_format
@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_writers_on_a_disk_one_wins_whole(here, format, overwrite):
    both_running = threading.Barrier(2, timeout=60)

    def attempt(number):
        def meet(row):
            both_running.wait()
            return row

        last = do.tensor_list([[number]]).map_rows(meet, dtype="int64", element_shape=(1,))
        with suppress(FileExistsError):
            rows = do.concatenate([do.tensor_list([[number]]), last])
            write(format, rows, "out", overwrite=overwrite)
            return number

    with dask.config.set(scheduler="sync"), ThreadPoolExecutor(2) as pool:
        winners = [number for number in pool.map(attempt, [1, 2]) if number]
    assert len(winners) == 1
    assert as_lists(getattr(do, f"read_{format}")("out")) in [[[n], [n]] for n in winners]
    assert os.listdir() == ["out"]


@on("memory")
@every_format
def test_a_writer_on_an_object_store_that_is_overtaken_says_so(place, format, monkeypatch):
    publish = remote_output.RemoteOutput._publish

    def overtaken(output, record):
        monkeypatch.undo()
        place.write(format, do.tensor_list([[2]]), overwrite=True)
        publish(output, record)

    place.write(format, do.tensor_list([[0]]))
    monkeypatch.setattr(remote_output.RemoteOutput, "_publish", overtaken)
    with pytest.raises(FileExistsError, match="another writer"):
        place.write(format, do.tensor_list([[1]]), overwrite=True)
    assert as_lists(place.read(format)) == [[2]]


@on(*WRITABLE)
@pytest.mark.parametrize("format", ["parquet", "npy"])
def test_tasks_that_outlive_ctrl_c_leave_nothing(place, format):
    output = locate_output(place / "out", format, False, place.options["storage_options"])
    with pytest.raises(KeyboardInterrupt), output.writing() as staging:
        with staging.create(output.part_name(0, 2, ".parquet")) as sink:
            sink.write(b"early")
        raise KeyboardInterrupt
    with pytest.raises(OSError), staging.create(output.part_name(1, 2, ".parquet")) as sink:
        sink.write(b"late")
    assert place.names() == []
    if os.path.isabs(place.path):
        assert os.listdir(place.path) == []


@every_format
def test_a_folder_of_empty_folders_can_be_written_to(here, format):
    os.makedirs("out/empty")
    assert write(format, do.tensor_list([[1]]), "out").rows == 1


@pytest.mark.parametrize(
    ("format", "wrapper"), [("parquet", ""), ("npy", "simplecache::"), ("zarr", "dir::")]
)
def test_no_bucket_is_created(s3, format, wrapper):
    options = {"s3": s3.options} if wrapper else s3.options
    rows = do.tensor_list([[1]])
    with TaskLog() as log, pytest.raises(FileNotFoundError):
        url = f"dir://out::{s3.url}-typo" if wrapper == "dir::" else f"{wrapper}{s3.url}-typo/out"
        write(format, rows, url, storage_options=options)
    assert not log.keys
    assert not s3.fs.exists(f"{s3.url}-typo")


@on("s3")
def test_rights_to_one_prefix_suffice(place, s3):
    def only_ours(method, path):
        return None if "/ours/" in path or "prefix=ours/" in unquote(path) else 403

    s3.fault = only_ours
    for format in "ipc", "npy":
        place.write(format, do.tensor_list([[2]]), "ours/out", overwrite=True)
        assert as_lists(place.read(format, "ours/out")) == [[2]]


@on("memory")
@pytest.mark.parametrize("format", FORMATS[2:])
def test_staged_files_stay_until_their_copies_are_whole(place, format, monkeypatch):
    monkeypatch.setattr(remote_output, "_COPY_SECONDS", 0)
    with monkeypatch.context() as slow:
        slow.setattr(MemoryFileSystem, "cp_file", lambda fs, _, to: fs.pipe_file(to, b""))
        with pytest.raises(OSError, match="copy has not finished"):
            place.write(format, do.tensor_list([[1, 2]]))
    assert as_lists(place.read(format)) == [[1, 2]]
    assert place.read("table").compute().to_pydict() == {"values": [[1, 2]]}
    place.write(format, do.tensor_list([[3]]), overwrite=True)
    assert not any(map(LEFTOVER.search, place.names()))


@on("s3")
def test_an_array_too_large_to_copy_is_refused_before_any_work(place, monkeypatch):
    monkeypatch.setattr(remote_output, "_LARGEST_OBJECT", 1000)
    rows = do.tensor_list([np.zeros(1000)])
    with TaskLog() as log, pytest.raises(ValueError, match="copies at most"):
        place.write("npy", rows)
    assert not log.keys and not place.names()


@every_format
@pytest.mark.parametrize(
    "dtype", ["f2", ">i4", "g", "G", "M8[s]", "M8[Y]", "m8[h]", "U2", "S2", "V2", "i2,i2"]
)
@pytest.mark.parametrize("as_column", [False, True])
def test_a_dtype_comes_back_or_is_refused_before_any_work(here, format, dtype, as_column):
    values = np.ones(2, dtype)
    with TaskLog() as log:
        try:
            if as_column:
                rows = do.tensor_list([[1], [2]]).with_columns(c=da.from_array(values))
            else:
                rows = do.tensor_list_split(values, [1, 1])
            log.keys.clear()
            write(format, rows, "out")
        except TypeError:
            assert not log.keys and not os.listdir()
            return
    table = do.read_table("out")
    back = table["c"] if as_column else table["values"].values
    assert (back.compute().astype(dtype) == values).all()


@pytest.mark.parametrize("format", FORMATS[2:])
def test_what_arrays_cannot_be_named_is_refused(here, format):
    with pytest.raises(ValueError, match="cannot have a column named"):
        write(format, do.table({"n" * 300: np.arange(2)}), "out")
    with pytest.raises(ValueError, match="column"):
        write(format, do.table({"n": np.arange(2)}).drop("n"), "out")


def test_zarr_is_missed_before_any_work(here, monkeypatch):
    rows = do.tensor_list([[1], [2, 3]])
    monkeypatch.setitem(sys.modules, "zarr", None)
    with TaskLog() as log, pytest.raises(ModuleNotFoundError, match="zarr extra"):
        do.to_zarr(rows[rows.sum(axis=1) > 1], "out")
    assert not log.keys


def test_http_is_refused_by_name(web):
    with pytest.raises(OSError, match="HTTP can be read, but not written"):
        do.to_parquet(do.tensor_list([[1]]), f"{web.url}/out")
