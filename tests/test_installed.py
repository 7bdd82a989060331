"""A quick check of any build, which each wheel is given. It needs only pytest and daskops."""

import hashlib
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import daskops as do


def test_the_five_ops_from_a_file_and_the_command(tmp_path):
    rows = [np.arange(n, dtype="c8") * (3 + 4j) for n in range(400)]
    do.to_parquet(do.tensor_list(rows), tmp_path / "bursts", column="iq")
    assert pq.read_table(tmp_path / "bursts")["iq"][2].as_py()[1] == {"real": 3, "imag": 4}
    tensor, lengths = do.tensor_list_concat(do.read_parquet(tmp_path / "bursts"))
    assert lengths.compute().tolist() == list(range(400))
    assert do.complex_abs(tensor).max().compute() == 5 * 398
    assert not do.is_inf(do.imag(tensor)).any().compute()
    assert not do.empty(tensor.shape, "float32", init=True).any().compute()
    command = [sys.executable, "-m", "daskops", "inspect", tmp_path / "bursts"]
    assert "79,800" in subprocess.check_output(command, text=True)


def numbers(count, dtype):
    """Of many sizes and both signs, so that the order of additions shows. Integers make them."""
    words = np.arange(1, count + 1, dtype=np.uint64) ** 3 * np.uint64(0x9E3779B97F4A7C15)
    digits, exponents = (words >> 11).astype("i8") - 2**52, (words >> 5) % 8
    return np.ldexp(digits.astype("f8"), exponents.astype("i4") - 56).astype(dtype)


def results(dtype):
    lengths = np.array([*range(1, 41), 257, 1000, 4099])
    rows = do.tensor_list_split(numbers(lengths.sum(), dtype), lengths)
    ids, table = rows.local_index() * 7 % 50, numbers(150, dtype).reshape(50, 3)
    yield "sum", rows.sum(axis=1)
    yield "total", rows.sum()
    yield "mean", rows.mean(axis=1)
    yield "var", rows.var(axis=1)
    yield "prod", np.prod(rows[:, :20], axis=1)
    yield "cumsum", np.cumsum(rows, axis=1).values
    yield "unwrap", np.unwrap(rows, axis=1).values
    yield "convolve", np.convolve(rows, table[:7, 0]).values
    yield "interp", np.interp(np.arange(40) / 3, rows.local_index(), rows)
    yield "quantile", np.quantile(rows, 0.3, axis=1)
    yield "sort", rows.sort(descending=True).values
    yield "embedding_bag", do.embedding_bag(table, ids)
    yield "complex_abs", do.complex_abs(do.complex(rows, np.flip(rows, 1))).values
    yield "hash", rows.hash()


# From g++ 12 on x86-64. Other tests say that these results are right, and this that they are equal.
DIGESTS = {
    "float32": {
        "sum": "893eb3bd",
        "total": "7c2dac2d",
        "mean": "b7ff98d2",
        "var": "c3416901",
        "prod": "3b74abee",
        "cumsum": "7091c6b8",
        "unwrap": "08495a38",
        "convolve": "5df47adf",
        "interp": "9e298e88",
        "quantile": "8540a035",
        "sort": "229f3cbf",
        "embedding_bag": "56feefdf",
        "complex_abs": "c433dd23",
        "hash": "ae5bcab7",
    },
    "float64": {
        "sum": "9b8a54c6",
        "total": "e0c4269d",
        "mean": "a7d13ef4",
        "var": "eb4b8500",
        "prod": "ba0e5d82",
        "cumsum": "7d31f43f",
        "unwrap": "64105b73",
        "convolve": "82ddf023",
        "interp": "9e94e0de",
        "quantile": "16a84654",
        "sort": "4b24e990",
        "embedding_bag": "4e8f2f1a",
        "complex_abs": "0ad3380e",
        "hash": "3f7285be",
    },
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_compiler_and_processor_gives_the_same_bits(dtype):
    found = {
        name: hashlib.sha256(result.compute().tobytes()).hexdigest()[:8]
        for name, result in results(dtype)
    }
    assert found == DIGESTS[dtype]
