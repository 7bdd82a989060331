"""An overwrite has its files on the disk before the earlier output goes."""

import errno
import os
import shutil

import dask
import dask.array as da
import numpy as np
import pytest

import daskops as do
from daskops.storage import disk_output

ROWS = do.table({"k": np.arange(4) % 2, "x": do.tensor_list([[1], None, [2, 3], []])})
WRITERS = {
    "parquet": lambda path: do.to_parquet(ROWS, path, overwrite=True),
    "partitions": lambda path: do.to_ipc(ROWS, path, partition_on="k", overwrite=True),
    "npy": lambda path: do.to_npy(ROWS, path, overwrite=True),
    "zarr": lambda path: do.to_zarr(ROWS, path, overwrite=True),
    "array": lambda path: do.to_npy(da.ones((4, 4), chunks=2), path, overwrite=True),
    "empty array": lambda path: do.to_npy(da.ones(0), path, overwrite=True),
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def state(status):
    return status.st_ino, status.st_size, status.st_mtime_ns


def states(path):
    return {state(own.stat()) for own in [path, *path.rglob("*")]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.npy"


@pytest.fixture
def synced(path, monkeypatch):
    """What each sync covered, and the inode that was at the path then."""
    log, fsync = [], os.fsync

    def noting(descriptor):
        log.append((state(os.fstat(descriptor)), path.stat().st_ino))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    return log


@every_writer
def test_only_an_overwrite_syncs_and_before_it_replaces(path, synced, write):
    with dask.config.set(scheduler="sync"):
        write(path)
        assert not synced
        earlier = path.stat().st_ino
        write(path)
    assert states(path) <= {covered for covered, standing in synced if standing == earlier}
    (inode, *_), standing = synced[-1]
    assert (inode, standing) == (path.parent.stat().st_ino, path.stat().st_ino)


def test_the_exchange_is_synced_before_anything_is_deleted(path, synced, monkeypatch):
    WRITERS["parquet"](path)
    remove, last_synced = shutil.rmtree, set()

    def noting(folder, **options):
        if os.path.exists(folder):
            last_synced.add(synced[-1][0][0])
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", noting)
    WRITERS["parquet"](path)
    assert last_synced == {path.parent.stat().st_ino}


@every_writer
def test_an_output_that_came_meanwhile_is_not_replaced(path, write, monkeypatch):
    begin, earlier = disk_output.DiskOutput.begin, []

    def overtaken(output):
        monkeypatch.setattr(disk_output.DiskOutput, "begin", begin)
        begin(output)
        write(path)
        earlier.append(path.stat().st_ino)

    monkeypatch.setattr(disk_output.DiskOutput, "begin", overtaken)
    with pytest.raises(FileExistsError, match="another writer"):
        write(path)
    assert [path.stat().st_ino] == earlier


@every_writer
def test_a_failed_sync_keeps_the_earlier_output(path, write, monkeypatch):
    def failing(descriptor):
        raise OSError(code, os.strerror(code))

    write(path)
    before, code = states(path), errno.EIO
    monkeypatch.setattr(os, "fsync", failing)
    with pytest.raises(OSError, match=r"out\.npy"):
        write(path)
    assert states(path) == before and os.listdir(path.parent) == [path.name]
    code = errno.EINVAL  # the file system cannot sync
    write(path)
    assert states(path) != before


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("partitions", "*/part*"), ("npy", "*.npy"), ("zarr", "*/c/*"), ("array", None)],
)
def test_workers_sync_what_they_wrote(cluster, path, tmp_path_factory, kind, pattern):
    def watch(log):
        fsync = os.fsync

        def noting(descriptor):
            with open(log, "a") as file:
                print(os.fstat(descriptor).st_ino, file=file)
            fsync(descriptor)

        noting.original, os.fsync = fsync, noting

    log = tmp_path_factory.mktemp("log") / "inodes"
    WRITERS[kind](path)
    cluster.client.run(watch, str(log))
    try:
        WRITERS[kind](path)
    finally:
        cluster.client.run(lambda: setattr(os, "fsync", os.fsync.original))
    files = list(path.glob(pattern)) if pattern else [path]
    assert files and {str(file.stat().st_ino) for file in files} <= set(log.read_text().split())
