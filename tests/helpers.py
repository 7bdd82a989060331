"""Comparisons and data makers that the tests share."""

import json
import os
from itertools import pairwise
from pathlib import Path

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pyarrow as pa
from dask.callbacks import Callback
from hypothesis import HealthCheck, settings

import daskops as do

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parent.parent


def examples(count):
    """Hypothesis' settings: the same cases in every run, and no clock."""
    return settings(
        max_examples=int(os.environ.get("DASKOPS_EXAMPLES", count)),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def load_json(path):
    return json.loads(Path(path).read_text())


def from_json(array):
    dtype = np.dtype(ml_dtypes.bfloat16 if array["dtype"] == "bfloat16" else array["dtype"])
    values = [float(v) if isinstance(v, str) else v for v in array["values"]]
    part = np.empty(0, dtype).real.dtype
    return np.array(values, part).view(dtype).reshape(array["shape"])


def assert_identical(actual, expected):
    """Equal in dtype, shape and value; NaN equals NaN, and 0.0 does not equal -0.0."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "c":
        assert_identical(actual.real, expected.real)
        assert_identical(actual.imag, expected.imag)
        return
    np.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def computed(array):
    """Compute an array, checking that each block is what its metadata promises."""
    blocks = dask.compute(*array.to_delayed().ravel())
    for index, block in zip(np.ndindex(array.numblocks), blocks):
        assert block.dtype == array.dtype
        for axis, size in enumerate(block.shape):
            promised = array.chunks[axis][index[axis]]
            assert np.isnan(promised) or promised == size
    if array.ndim and array.shape[0] > 0:
        assert 0 not in array.chunks[0]
    return array.compute()


def assert_rows(rows, expected):
    actual = rows.to_list()
    assert [row is None for row in actual] == [row is None for row in expected]
    for got, want in zip(actual, expected):
        if want is not None:
            assert_identical(got, want)
    assert computed(rows.is_null).tolist() == [row is None for row in expected]
    for length, want in zip(computed(rows.lengths), expected, strict=True):
        assert want is None or length == len(want)


def random_values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        part = np.empty(0, dtype).real.dtype
        return random_values(rng, part, (*shape, 2)).view(dtype).reshape(shape)
    if dtype.kind == "f":
        return np.round(rng.standard_normal(shape) * 100, 1).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_rows(rng, count, dtype="float32", inner=(), longest=6, nulls=0.0):
    return [
        None
        if rng.random() < nulls
        else random_values(rng, dtype, (rng.integers(longest + 1), *inner))
        for _ in range(count)
    ]


def cut(elements, rng=None, size=3, **options):
    """A list in blocks of `size` rows, or of random sizes."""
    whole = do.tensor_list(elements, **options)
    edges = range(0, len(elements), size)
    if rng is not None:
        edges = [0, *sorted(rng.integers(0, len(elements) + 1, rng.integers(5)))]
    blocks = [whole[a:b] for a, b in zip(edges, [*edges[1:], len(elements)])]
    return do.concatenate(blocks).compute_chunk_sizes().persist()


def list_array(lengths, values):
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values)


def write_ipc(table, path, stream=False, rows=None, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(
        path, table.schema, options=options
    ) as writer:
        writer.write_table(table, rows)
    return path


class TaskLog(Callback):
    """Records the keys of the tasks that the local schedulers run."""

    def __init__(self):
        super().__init__()
        self.keys = []

    def _pretask(self, key, graph, state):
        self.keys.append(key)


def windows_of(row, size, step):
    found = []
    for start in range(0, len(row), step):
        found.append(row[start : start + size])
        if start + size >= len(row):
            break
    return found


def in_blocks(table, edges, are_known=True):
    """An Arrow table as a `Table` that is cut before these rows. Some blocks may be empty."""
    edges = [0, *sorted(min(edge, len(table)) for edge in edges), len(table)]
    whole = do.table(table)
    blocks = do.concatenate([whole[a:b] for a, b in pairwise(edges)])
    if are_known:
        return blocks
    return blocks[da.ones(len(table), dtype=bool, chunks=max(len(table), 1))]


def block_bytes(table):
    """The size in Arrow of each block of a `Table`."""
    frame = table.to_dask_dataframe()
    return frame.map_partitions(lambda part: part.memory_usage(index=False).sum()).compute()
