import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.cli import main
from tests.helpers import assert_identical
from tests.servers import wait_until
from tests.test_cluster import bursts

COMMAND = [sys.executable, "-m", "daskops"]


@pytest.fixture
def tensor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.concatenate(bursts("a.parquet"))


def test_ops_apply_in_order_and_overwriting_is_asked_for(tensor, capsys):
    arguments = ["concat", "a.parquet", "--output", "out", "--apply", "imag"]
    assert main(arguments) == 0
    assert capsys.readouterr().out.startswith(f"600 rows, {len(tensor):,} values, ")
    assert main([*arguments, "--apply", "is_inf"]) == 1 and "--overwrite" in capsys.readouterr().err
    assert_identical(np.load("out/tensor.npy"), tensor.imag)
    assert main([*arguments, "--apply", "is_inf", "--overwrite"]) == 0
    assert_identical(np.load("out/tensor.npy"), np.isinf(tensor.imag))


def test_formats_are_detected_and_chosen(tensor):
    for source, target, flags in [
        ("a.parquet", "b.arrow", ["--keep", "id"]),
        ("b.arrow", "c.zarr", ["--keep", "id"]),
        ("c.zarr", "d", []),
        ("d", "e", ["--format", "parquet"]),
    ]:
        assert main(["concat", source, "-o", target, *flags]) == 0
    rows = do.read_parquet("e", "iq", keep=["id"])
    assert_identical(rows.values.compute(), tensor)
    assert rows.column("id").compute().tolist() == list(range(600))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["missing"], "missing"),
        (["a.parquet", "--column", "no\x1b[2J\n"], "no\\x1b"),
        (["a.parquet", "--apply", "imag", "--apply", "imag"], "float32"),
        (["a.parquet", "--blocksize", "large"], "blocksize"),
        (["a.parquet", "--memory-limit", "1GB"], "--workers"),
        (["a.parquet", "--apply", "sqrt"], "sqrt"),
        (["a.parquet", "--column", "iq.i", "--dtype", "int8", "--workers", "1"], "row 0"),
    ],
)
def test_bad_input_gives_one_line(tensor, flags, words):
    done = subprocess.run([*COMMAND, "concat", *flags, "-o", "out"], capture_output=True, text=True)
    assert done.returncode and done.stderr.count("\n") == 1 and words in done.stderr, done.stderr
    assert os.listdir() == ["a.parquet"]


@pytest.mark.parametrize("flags", [[], ["--workers", "2", "--memory-limit", "1GB"]])
def test_a_terminal_gets_a_progress_bar(tensor, flags):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        done = subprocess.run(
            [*COMMAND, "concat", "a.parquet", "-o", "out", *flags],
            stdout=subprocess.PIPE,
            stderr=theirs,
        )
        assert b"100% Completed" in terminal.read(10**5)
    os.close(theirs)
    assert done.returncode == 0 and done.stdout.count(b"\n") == 1
    assert_identical(np.load("out/tensor.npy"), tensor)


def test_ctrl_c_leaves_nothing(tensor):
    arguments = ["concat", *["a.parquet"] * 60, "-o", "out", "--blocksize", "2kB"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(os.listdir()) > 1)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "daskops: interrupted\n"
    assert process.returncode == 130 and os.listdir() == ["a.parquet"]


def test_inspect(tmp_path, capsys):
    path = str(tmp_path / "a.parquet")
    columns = {
        "x": [[1.0, None, np.inf, np.nan], None, [0.0], []],
        "w\x1bords": [["a"]] * 4,
        "m": [[{"pt": 1}]] * 4,
    }
    pq.write_table(pa.table(columns | {"id": [1] * 4}), path)
    assert main(["inspect", path]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "column  dtype    element shape  rows  values",
        "x       float64  (None,)           4       5",
        "m.pt    int64    (None,)           4       4",
        "not usable: w\\x1bords: its values are string, not numbers or bools",
    ]
    assert main(["inspect", path, "--column", "x", "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["columns"]
    assert [found[key] for key in ("null_rows", "null_values", "infinities", "nans")] == [
        1,
        1,
        1,
        1,
    ]
    for percent, length in found["length_percentiles"].items():
        assert length == np.percentile([4, 0, 1, 0], int(percent), method="inverted_cdf")
    assert [entry["rows"] for entry in found["length_histogram"]] == [2, 1, 0, 0, 1]
    assert main(["inspect", path, "--column", "x"]) == 0 and "1 | ####" in capsys.readouterr().out


def test_values_that_begin_with_a_dash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"x": [[1.0, None]]}), "a.parquet")
    assert (
        main(
            ["concat", "a.parquet", "-o", "out", "--element-shape", "-1,2", "--fill-value", "-inf"]
        )
        == 0
    )
    assert np.load("out/tensor.npy").tolist() == [[1, -np.inf]]
