"""Mixing tables by weight, against the rule that is promised."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from daskops.formats.stored import block_reads
from tests.helpers import in_blocks


def source(number, size):
    lists = pa.array([[row] * (row % 4) for row in range(size)], pa.list_(pa.int32()))
    names = pa.array([None if row % 5 == 0 else f"{number} {row}" for row in range(size)], "string")
    return pa.table({"source": np.full(size, number), "ids": lists, "name": names})


def held_somehow(data, random, path):
    kind = random.integers(5)
    if kind == 0:
        pq.write_table(data, path, row_group_size=5)
        return do.read_table(path, blocksize=300)
    if kind == 1:
        return in_blocks(data, random.integers(0, len(data), 3).tolist(), random.random() < 0.5)
    table = do.table(data, blocksize=int(random.choice([200, 10**6])))
    if kind == 2:
        return table.map_batches(lambda batch: batch, schema=data.schema)
    return table.persist() if kind == 3 else table


def check(found, sources, weights):
    numbers = found["source"].to_numpy()
    for number, (data, share) in enumerate(zip(sources, np.divide(weights, sum(weights)))):
        own = found.filter(numbers == number)
        assert own.equals(data.take(np.arange(len(own)) % len(data)))
        behind = np.cumsum(numbers == number) - share * np.arange(1, len(found) + 1)
        assert np.abs(behind).max(initial=0) <= len(sources) * (share > 0)


@pytest.mark.parametrize("seed", range(60))
def test_order_and_shares(seed, tmp_path):
    random = np.random.default_rng(seed)
    sources = [source(n, int(random.integers(1, 60))) for n in range(random.integers(1, 6))]
    weights = [1, *random.choice([0, 0.001, 0.3, 1, 1, 7], len(sources) - 1)]
    weights, rows = random.permutation(weights), int(random.choice([0, 1, 17, 400]))
    tables = [
        held_somehow(data, random, tmp_path / f"{n}.parquet") for n, data in enumerate(sources)
    ]
    mixed = do.interleave(tables, weights, rows)
    found = mixed.compute()
    assert len(mixed) == len(found) == rows
    check(found, sources, weights)
    assert found.equals(do.interleave(map(do.table, sources), weights, rows).compute())
    assert mixed["ids"].lengths.compute().tolist() == list(map(len, found["ids"].to_pylist()))


def test_many_files_are_read_less_than_twice(tmp_path, monkeypatch):
    columns = ["source", "ids"]
    sources = [source(n, 4000) for n in range(8)]
    for number, data in enumerate(sources):
        pq.write_table(data, tmp_path / f"{number}.parquet", row_group_size=50)
    tables = [do.read_table(path, columns, blocksize="64kB") for path in sorted(tmp_path.iterdir())]
    read, counts = block_reads.read, []

    def counting(jobs, rows):
        blocks = read(jobs, rows)
        counts.append(len(blocks[0]))
        return blocks

    monkeypatch.setattr(block_reads, "read", counting)
    found = do.interleave(tables, [1] * 8, 32_000).compute()
    check(found, [data.select(columns) for data in sources], [1] * 8)
    assert 32_000 <= sum(counts) < 2 * 32_000


def test_a_source_that_needs_a_reduction():
    rows = do.tensor_list([[1.0], [2, 3], [6]], dtype="f8", blocksize=8)
    mixed = do.interleave([rows - rows.mean(), rows], [1, 1], 8)
    assert [row[0] for row in mixed.to_list()] == [-2, 1, -1, 2, 3, 6, -2, 1]


def test_a_billion_rows_are_a_small_plan():
    mixed = do.interleave([do.table(source(0, 7)), do.table(source(1, 11))], [3, 1], 10**9)
    assert len(mixed) == 10**9 and len(pickle.dumps(mixed)) < 2e6
    last = mixed[-8:].compute()
    assert sorted(last["source"].to_pylist()) == [0] * 6 + [1] * 2
    own = source(0, 7).take(np.arange(750_000_000 - 6, 750_000_000) % 7)
    assert last.filter(last["source"].to_numpy() == 0).equals(own)


def test_on_a_cluster_and_fed(cluster):
    sources = [source(0, 50), source(1, 9)]
    mixed = do.interleave([do.table(data, blocksize=300) for data in sources], [1, 1], 120)
    check(mixed.compute(), sources, [1, 1])
    assert sum(batch.columns["source"].sum() for batch in do.Loader(mixed, 7, seed=0)) == 60


@pytest.mark.parametrize(
    ("weights", "rows", "message"),
    [
        ([1], 5, "a weight for each of the 2"),
        ([0, 0], 5, "not all 0"),
        ([1, -1], 5, "0 or more"),
        ([1, np.nan], 5, "finite"),
        ([1, 0], -1, "rows"),
        ([1, 1], 5, "table 1 has no rows"),
    ],
)
def test_bad_arguments(weights, rows, message):
    with pytest.raises(ValueError, match=message):
        do.interleave([do.table(source(0, 3)), do.table(source(1, 0))], weights, rows)
