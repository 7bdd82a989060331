"""Round trips, other tools' reading, and outputs that appear whole or not at all."""

import os
import resource
import signal
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import zarr

import daskops as do
from daskops.storage import folder_swaps
from tests.helpers import DATA, assert_identical, assert_rows, computed, cut, random_rows
from tests.servers import wait_until

FORMATS = ["parquet", "ipc", "npy", "zarr"]
OLD, NEW = [np.array([1, 2]), np.array([3])], [np.array([4]), None, np.array([5, 6, 7])]


def write(format, rows, path, **options):
    return getattr(do, f"to_{format}")(rows, path, **options)


def read(format, path, keep=(), **options):
    return getattr(do, f"read_{format}")(
        path, **options, **({"keep": keep} if format in ("parquet", "ipc") else {})
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("dtype", "inner"),
    [
        ("bool", ()),
        ("uint64", ()),
        ("float16", (2,)),
        ("float64", (2, 3)),
        ("complex64", ()),
        ("complex128", (1,)),
    ],
)
def test_round_trip_after_a_filter(tmp_path, format, dtype, inner):
    elements = random_rows(np.random.default_rng(0), 30, dtype, inner, nulls=0.2)
    if np.dtype(dtype).kind in "fc":
        elements += [np.full((2, *inner), value, dtype) for value in (np.nan, -0.0, -np.inf)]
    ids = np.arange(len(elements))
    rows = cut(elements, size=4).with_columns(id=ids, half=ids * 0.5)
    chosen = (ids < 3) | (ids > 12)
    written = write(format, rows[chosen], tmp_path / "new" / "out")
    back = read(format, tmp_path / "new" / "out", keep=["id", "half"], blocksize=200)
    assert_rows(back, [elements[i] for i in ids[chosen]])
    assert_identical(computed(back.column("half")), ids[chosen] * 0.5)
    assert back.element_shape == (None, *inner) and written[:2] == (chosen.sum(), len(back.values))
    assert os.listdir(tmp_path / "new") == ["out"]


@pytest.mark.parametrize("format", FORMATS)
def test_fixed_shapes_and_empty_lists_round_trip(tmp_path, format):
    rows = do.tensor_list([np.ones((2, 3), "int8"), None])
    write(format, rows, tmp_path / "fixed")
    write(format, rows[rows.lengths > 9], tmp_path / "empty")
    fixed, empty = (read(format, tmp_path / name) for name in ("fixed", "empty"))
    assert fixed.element_shape == empty.element_shape == (2, 3) and empty.to_list() == []
    assert_identical(computed(fixed.values), rows.values.compute())
    assert_rows(fixed, rows.to_list())


@pytest.mark.parametrize("format", ["parquet", "ipc"])
def test_other_tools_read_parts(tmp_path, format):
    count = 24
    table = pa.table(
        {
            "iq": [
                None if i == 3 else [{"real": float(i), "imag": -1.0}] * (i % 3)
                for i in range(count)
            ],
            "name": pa.array([f"n{i % 5}" for i in range(count)]),
            "when": pa.array(range(count), pa.timestamp("us")),
            "tags": [[str(i)] for i in range(count)],
        }
    )
    rows, out = (
        do.from_arrow(table, "iq", keep=["name", "when", "tags"], blocksize=100),
        tmp_path / "out",
    )
    write(format, rows, out)
    assert len(os.listdir(out)) > 11
    found = [
        ds.dataset(out, format=format).to_table(),
        pa.table(rows),
        pl.DataFrame(rows).to_arrow(),
    ]
    with duckdb.connect() as connection:
        found.append(pa.table(connection.sql("from rows")))
        if format == "parquet":
            found += [
                pa.table(connection.sql(f"from '{out}/*.parquet'")),
                pl.read_parquet(out).to_arrow(),
            ]
            found.append(pa.table(pd.read_parquet(out)))
        else:
            found.append(pl.read_ipc(out / "*.arrow").to_arrow())
    for other in found:
        assert other.to_pylist() == table.to_pylist()
    assert (
        pa.table(read(format, out, keep=["name", "when", "tags"])).schema.types[1:]
        == table.schema.types[1:]
    )


def test_numpy_and_zarr_open_the_arrays(tmp_path):
    for name, elements in ("old", OLD), ("new", NEW):
        do.to_npy(do.tensor_list(elements), tmp_path / name)
        do.to_zarr(do.tensor_list(elements), tmp_path / f"{name}.zarr")
    assert sorted(zarr.open(tmp_path / "old.zarr", mode="r")) == ["lengths", "tensor"]
    assert not (tmp_path / "old/is_null.npy").exists()
    for name, expected in (
        ("tensor", [4, 5, 6, 7]),
        ("lengths", [1, 0, 3]),
        ("is_null", [False, True, False]),
    ):
        assert np.load(tmp_path / f"new/{name}.npy", mmap_mode="r").tolist() == expected
        assert zarr.open(tmp_path / "new.zarr", mode="r")[name][:].tolist() == expected


@pytest.mark.parametrize("format", ["npy", "zarr"])
@pytest.mark.parametrize(
    ("name", "entries"),
    [("text", ["a"]), ("gap", pa.array([None], pa.int8())), ("../up", [1]), ("tensor", [1])],
)
def test_what_arrays_cannot_hold_is_refused(tmp_path, format, name, entries):
    with pytest.raises((TypeError, ValueError), match=f"'{name}'"):
        write(
            format,
            do.from_arrow(pa.table({"x": [[1]], name: entries}), keep=[name]),
            tmp_path / "out",
        )
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_released_formats_still_open(format):
    rows = read(format, DATA / "formats/1" / format, keep=["id"])
    assert_rows(
        rows, [np.array([[1 + 2j, -0.0]], "c8"), None, np.array([[3, 4j], [np.inf, 5]], "c8")]
    )
    assert computed(rows.column("id")).tolist() == [7, 8, 9]


@pytest.mark.parametrize("format", FORMATS)
def test_overwriting(tmp_path, format):
    out = tmp_path / "out"
    do.to_npy(do.tensor_list(OLD), out)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(format, do.tensor_list(NEW), out)
    write(format, do.tensor_list(NEW), out, overwrite=True)
    write(format, read(format, out)[::-1], out, overwrite=True)  # the folder being read
    assert_rows(read(format, out), NEW[::-1])
    (out / "thesis.txt").write_text("precious")
    for path in out, out / "thesis.txt", tmp_path:
        with pytest.raises(FileExistsError):
            write(format, do.tensor_list(OLD), path, overwrite=True)
    assert (out / "thesis.txt").read_text() == "precious" and os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_output(tmp_path, format, error):
    def fail_late(values):
        if 7 in values:
            raise error
        return values

    write(format, do.tensor_list(OLD), tmp_path / "out")
    rows = cut(NEW, size=1)
    for name in "out", "parent/other":
        with pytest.raises(error):
            write(
                format,
                rows.with_values(rows.values.map_blocks(fail_late, dtype=int)),
                tmp_path / name,
                overwrite=True,
            )
    assert_rows(read(format, tmp_path / "out"), OLD)
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk(tmp_path, format):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    write(format, do.tensor_list(OLD), tmp_path / "out")
    do.to_ipc(do.tensor_list([np.random.default_rng(0).random(10**6)]), tmp_path / "in")
    command = [
        sys.executable,
        "-m",
        "daskops",
        "concat",
        "in",
        "-o",
        "out",
        "--format",
        format,
        "--overwrite",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert done.returncode == 1 and "out" in done.stderr and done.stderr.count("\n") == 1
    assert_rows(read(format, tmp_path / "out"), OLD)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


@pytest.mark.parametrize("format", FORMATS)
def test_kill_9_leaves_the_earlier_output(tmp_path, format):
    write(format, do.tensor_list(OLD), tmp_path / "out")
    code = f"""if True:
        import time, daskops as do
        rows = do.tensor_list([[1], [2], [3]], blocksize=16)
        stall = lambda values: (open("stalled", "w"), time.sleep(600)) if 2 in values else values
        rows = rows.with_values(rows.values.map_blocks(stall, dtype=int))
        do.to_{format}(rows, "out", overwrite=True)"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as writer:
        try:
            wait_until((tmp_path / "stalled").exists)
        finally:
            writer.kill()
    assert_rows(read(format, tmp_path / "out"), OLD)
    write(format, do.tensor_list(NEW), tmp_path / "out", overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["out", "stalled"]


def test_a_disk_that_cannot_swap_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_swaps, "exchange", lambda *_: False)
    for elements in NEW, OLD:
        do.to_parquet(do.tensor_list(elements), tmp_path / "out", overwrite=True)
    assert os.listdir(tmp_path) == ["out"]
    os.rename(
        tmp_path / "out", tmp_path / ".out.daskops-earlier"
    )  # as if killed between the renames
    assert_rows(do.read_parquet(tmp_path / "out"), OLD)
    with pytest.raises(FileExistsError):
        do.to_parquet(do.tensor_list(NEW), tmp_path / "out")


@pytest.mark.parametrize(
    ("format", "name"),
    list(zip(FORMATS, ["part-00001.parquet", "part-00001.arrow", "is_null.npy", "tensor/c/0"])),
)
def test_an_output_with_a_file_missing_is_refused(tmp_path, format, name):
    write(format, cut(NEW, size=1), tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(ValueError, match=name):
        read(format, tmp_path)


def test_a_later_format_version_is_refused(tmp_path):
    do.to_npy(do.tensor_list(OLD), tmp_path)
    record = tmp_path / "_daskops.json"
    record.write_text(record.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(ValueError, match="upgrade"):
        do.read_npy(tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_complex_and_2d_columns_round_trip(tmp_path, format):
    columns = {"gain": np.array([1j, 2]), "centre": np.arange(6.0).reshape(2, 3)}
    write(format, do.tensor_list(OLD).with_columns(**columns), tmp_path / "out")
    assert_rows(read(format, tmp_path / "out"), OLD)
    for name, expected in columns.items():
        assert_identical(computed(read(format, tmp_path / "out", [name]).column(name)), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_text_rows_and_the_working_directory_are_refused(tmp_path, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="numbers"):
        write(format, do.tensor_list([["a"]]), "out")
    with pytest.raises(FileExistsError, match="working directory"):
        write(format, do.tensor_list(OLD), ".")
