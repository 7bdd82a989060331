"""Blocks, and what kernels are given at a time, follow `blocksize`. No peak is measured."""

import gc
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.sizeof import sizeof

import daskops as do
from daskops import settings
from daskops.columns.arrow import equality
from daskops.compute import selections_and_sorts
from daskops.graph import streams
from daskops.graph.computation import collect
from daskops.kernels import memory, row_batches
from tests.helpers import assert_rows, list_array, random_rows

BLOCKSIZE = 2**14


def small_integers(blocksize=BLOCKSIZE, length=100, count=500):
    values = (np.arange(count * length) % 100).astype(np.int8)
    return do.from_arrow(list_array([length] * count, values), blocksize=blocksize)


def largest_block(result):
    if isinstance(result, da.Array):
        return max(block.nbytes for block in dask.compute(*result.to_delayed().ravel()))
    contents = [column.blocks.values for column in result._frame.contents()]
    return max(collect(streams.apply("size", sizeof, streams.bundle("all", contents))))


GROWING = {
    "astype": lambda x: x.astype("f4"),
    "in small steps": lambda x: x.astype("i2").astype("f4").astype("f8").astype("c16"),
    "after a filter": lambda x: x[x.lengths > 0].astype("i2").astype("f4").astype("f8"),
    "after a mask": lambda x: x[x > 0].astype("f4").astype("c8"),
    "after a rechunk": lambda x: x.astype("f8").astype("i1").rechunk(BLOCKSIZE).astype("f8"),
    "after appending": lambda x: do.concatenate([x.astype("i2"), x.astype("i2")]).astype("f8"),
    "new values": lambda x: x.with_values(np.ones(50_000, "i2")).astype("f4").astype("f8"),
    "a wider operand": lambda x: x + x.astype("f8").rechunk(BLOCKSIZE),
    "broadcasting": lambda x: x[:, :, None] * np.ones(8, "i1"),
    "argsort": lambda x: x.argsort(),
    "pad": lambda x: do.pad(x[x.lengths > 0], 1000),
    "repeated rows": lambda x: x[np.zeros(2000, int)],
    "map_rows": lambda x: x.map_rows(np.float64, dtype="f8"),
    "kept text": lambda x: x.with_columns(text=pa.array(["a" * 500] * 500)).rechunk(BLOCKSIZE),
}


@pytest.mark.parametrize("grow", GROWING.values(), ids=GROWING)
def test_results_that_grow_are_cut_finer(grow):
    assert largest_block(grow(small_integers())) <= 2.5 * BLOCKSIZE


def test_a_list_that_was_cut_finer_lines_up_with_the_one_before():
    rows = small_integers()
    some = rows[rows.lengths > 0]
    assert (some.astype("f8") - some).max().compute() == 0


def test_a_kernel_that_lists_positions_gets_a_part_of_a_block(monkeypatch):
    name = "STRIDED_SLICE"
    operation, sizes = getattr(selections_and_sorts, name), []

    def kernel(block, *others, **options):
        sizes.append(len(block.values))
        return operation.kernel(block, *others, **options)

    kernel.__dask_tokenize__ = lambda: name
    monkeypatch.setattr(selections_and_sorts, name, replace(operation, kernel=kernel))
    small_integers(2**20, count=10_000)[:, ::-1].max().compute()
    assert sum(sizes) == 10**6 and 8 * max(sizes) <= 2**20


def test_pieces_give_what_whole_blocks_do(monkeypatch):
    elements = random_rows(np.random.default_rng(0), 300, "int8", longest=40, nulls=0.1)
    rows, starts = do.tensor_list(elements), np.arange(300) % 3
    monkeypatch.setattr(row_batches, "_SMALLEST_PIECE", 64)

    def each(function):
        return [None if row is None else function(row) for row in elements]

    assert_rows(rows[rows > 0], each(lambda row: row[row > 0]))
    assert_rows(rows[rows.argsort()], each(np.sort))
    assert_rows(rows[:, :, None].max(axis=2), elements)
    assert_rows(rows.map_rows(np.flip), each(np.flip))
    assert_rows(
        rows[:, starts::2],
        [None if row is None else row[start::2] for row, start in zip(elements, starts)],
    )


def test_a_fault_in_a_piece_names_the_row_of_the_list(monkeypatch):
    monkeypatch.setattr(row_batches, "_SMALLEST_PIECE", 64)
    rows = do.tensor_list([[1]] * 250 + [[]], dtype="int8")
    with pytest.raises(IndexError, match="row 250,"):
        rows[:, 0].compute()


def test_small_workers_get_advice_and_the_same_blocks(monkeypatch, caplog):
    monkeypatch.setattr(settings, "worker_sizes", lambda: [(10**10, 2), (10**9, 8)])
    assert settings.blocksize() == 2**25
    assert "daskops.blocksize to 7MiB" in caplog.text  # (0.6 GB - 0.3 GB) / (8 threads * 5)


def test_a_block_of_a_giant_page_keeps_only_its_own_memory(tmp_path):
    values = np.arange(2**22, dtype="f4")
    pairs = pa.StructArray.from_arrays([values, -values], ["real", "imag"])
    lists = pa.ListArray.from_arrays(np.arange(0, 2**22 + 1, 2**12), pairs)
    options = {"data_page_size": 2**25, "use_dictionary": False}
    pq.write_table(pa.table({"x": lists}), tmp_path / "0.parquet", **options)
    rows = do.read_parquet(tmp_path, blocksize="8MiB")
    blocks = dask.compute(*rows.values.to_delayed())
    assert np.array_equal(np.concatenate(blocks), values - 1j * values)
    assert len(blocks) > 3 and all(own.base.nbytes == own.nbytes for own in blocks)


def test_a_shuffled_dictionary_does_not_keep_the_other_columns_alive(monkeypatch):
    monkeypatch.setattr(memory, "POOL", pool := memory.Pool())
    lists = pa.ListArray.from_arrays(np.arange(0, 10**6 + 1, 1000), np.arange(10**6))
    words = pa.array(["a", "b"] * 500).dictionary_encode()
    table = do.table(pa.table({"x": lists, "word": words}), blocksize="2MB")
    found = table.shuffle(0)[["word"]].compute()
    gc.collect()
    pool.release_unused()
    assert len(found) == 1000 and pool._lent_bytes < 10**5


def test_a_dictionary_is_compared_without_decoding_it_all(monkeypatch):
    decoded, storage_of = [], equality.storage_of

    def noting(array):
        decoded.append(plain := storage_of(array))
        return plain

    monkeypatch.setattr(equality, "storage_of", noting)
    indices = pa.array([0, 1, None, 2, 3] * 4000, pa.int8())
    texts = pa.DictionaryArray.from_arrays(indices, ["a" * 1000, "b" * 1000, "a" * 1000, None])
    is_first = equality.first_of_each([texts], equality.hash_columns([texts]))
    assert np.flatnonzero(is_first).tolist() == [0, 1, 2]
    assert max(own.nbytes for own in decoded) < 4 * 10**6


@pytest.mark.parametrize(("size", "kept"), [(2**24, 7), (2**26, 4), (2**28, 1), (2**29, 0)])
def test_a_busy_pool_keeps_a_few_buffers(size, kept):
    pool = memory.Pool()
    pool._timer_is_set = True  # so that nothing goes idle
    held = [pool.lend(size) for _ in range(9)]
    del held
    assert pool.spare_bytes // size == kept


def test_the_pool_gives_back_what_goes_unused(monkeypatch):
    pool, now = memory.Pool(), [0.0]
    pool._timer_is_set = True  # its work is done by hand here
    monkeypatch.setattr(memory, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    held = [pool.lend(2**24) for _ in range(20)]
    del held
    assert 0 < pool.spare_bytes <= 2**27
    now[0] += 2
    pool._release_idle()
    assert pool.spare_bytes == 0
