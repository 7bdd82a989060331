"""A list's methods: their rules, their errors and the graphs that they build."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.sizeof import sizeof

import daskops as do
from daskops.formats.stored import block_reads
from daskops.graph.computation import collect
from tests.helpers import (
    TaskLog,
    assert_identical,
    assert_rows,
    computed,
    cut,
    list_array,
    random_rows,
)

ELEMENTS = [np.arange(n, dtype=float) + 10 * i for i, n in enumerate([2, 0, 3, 1, 4, 2, 0, 5])]


@pytest.fixture
def rows():
    return cut(ELEMENTS)


@pytest.fixture
def on_file(tmp_path, monkeypatch):
    """Ten blocks of ten rows, and a log of (first row, lengths only) for each read."""
    table = pa.table({"x": list_array([4] * 100, np.arange(400.0)), "id": np.arange(100)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=10)
    reads, read = [], block_reads._read_share

    def logged(jobs, share):
        reads.extend((job.first_row, job.depth is not None) for job in jobs if job.column == "x")
        return read(jobs, share)

    monkeypatch.setattr(block_reads, "_read_share", logged)
    return do.read_parquet(tmp_path / "a.parquet", keep=["id"], blocksize=480), reads


def test_values_are_decoded_once_and_lengths_decode_none(on_file):
    rows, reads = on_file
    tensor, lengths = do.tensor_list_concat(rows)
    dask.compute(tensor.sum(), do.is_inf(tensor).any(), lengths.max(), rows.max(axis=1))
    assert sorted(first for first, outline in reads if not outline) == list(range(0, 100, 10))
    reads.clear()
    rows[rows.lengths > 1][:, :2].compute_chunk_sizes().lengths.compute()
    rows.column("id").compute()
    assert all(outline for _, outline in reads)


def test_values_are_counted_from_as_little_as_tells(on_file):
    rows, reads = on_file
    assert rows.count_values() == 400
    assert not reads
    assert rows[rows.column("id") < 25][:, :3].count_values() == 75
    assert {lengths_only for _, lengths_only in reads} == {True}
    assert rows[rows < 33].count_values() == 33


@pytest.mark.parametrize(
    ("column", "count"),
    [
        (pa.array([[1.0, None], None, [], [2.0]]), 3),
        (pa.array([[[1, 2], [3]], [], [[4]]]), 4),
        (pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)), 6),
        (pa.array([[[1, 2], [3, 4]], [[5, 6]]], pa.list_(pa.list_(pa.int8(), 2))), 3),
        (pa.array([], pa.list_(pa.int8())), 0),
    ],
)
@pytest.mark.parametrize("known_sizes", [False, True])
def test_values_are_counted_under_every_ragged_level(tmp_path, column, count, known_sizes):
    pq.write_table(pa.table({"x": column}), tmp_path / "a.parquet", row_group_size=2)
    rows = do.read_table(tmp_path, known_sizes=known_sizes)["x"]
    assert rows.count_values() == len(rows.flat_values.compute()) == count


def test_selection_reads_only_its_blocks(on_file):
    rows, reads = on_file
    assert rows[-1].compute().tolist() == [396, 397, 398, 399]
    rows[18:22].to_list()
    rows[[55, 51]].to_list()
    assert sorted(reads) == [(10, False), (20, False), (50, False), (90, False)]


def test_a_chain_is_one_task_a_block(on_file):
    rows, _ = on_file
    centred = np.sqrt(abs(rows - rows.mean(axis=1, keepdims=True))) * 2
    kept = centred[(centred.max(axis=1) > 0) & (rows.lengths > 1)]
    with TaskLog() as log:
        kept[kept > 2].sum(axis=1).compute()
    assert len(log.keys) <= 10 + 1  # and one to join the results


def test_batches_read_each_block_once_and_a_shared_mean_once(on_file):
    rows, reads = on_file
    assert len(list(do.batches(rows, 7, seed=0))) == 15
    assert sorted(reads) == [(first, False) for first in range(0, 100, 10)]
    reads.clear()
    assert sum(batch.values.sum() for batch in do.batches(rows - rows.mean(), 7)) == 0
    assert len(reads) == 20


def test_dense_operands(rows):
    scale = np.arange(8.0)[:, None]
    expected = [row * i for i, row in enumerate(ELEMENTS)]
    for operand in scale, da.from_array(scale, 5):
        assert_rows(rows * operand, expected)
        assert_rows(operand * rows, expected)
    assert_rows(da.from_array(scale, 5) < rows, [i < row for i, row in enumerate(ELEMENTS)])
    assert_rows(rows - rows.max(), [row - 74 for row in ELEMENTS])
    assert (rows.astype("float32") * 2.0).dtype == np.float32
    assert_rows(divmod(rows, 4)[1], [row % 4 for row in ELEMENTS])
    for operand in rows.mean(axis=1), np.ones((8, 2)):
        with pytest.raises(ValueError, match="keepdims=True"):
            rows - operand
    with pytest.raises(ValueError, match="7 entries"):
        rows * scale[:7]


def test_in_place_operators_leave_the_original(rows):
    other = rows
    other += 1
    assert_rows(rows, ELEMENTS)
    assert_rows(other, [row + 1 for row in ELEMENTS])


def test_combining_unites_marks_and_columns():
    left = cut([np.ones(1), None, np.ones(0), np.ones(2)], size=3).with_columns(
        a=[1] * 4, b=[2] * 4
    )
    right = cut([np.ones(1), np.ones(0), None, np.ones(2)], size=1).with_columns(
        b=[3] * 4, c=[4] * 4
    )
    both = left + right
    assert_rows(both, [np.full(1, 2.0), None, None, np.full(2, 2.0)])
    assert [computed(both.column(name))[0] for name in both.columns] == [1, 2, 4]


@pytest.mark.parametrize("changed", [{4: 3, 7: 9}, {4: 3, 5: 3}])
def test_different_lengths_name_the_first_such_row(rows, changed):
    other = cut([np.ones(changed.get(i, len(row))) for i, row in enumerate(ELEMENTS)], size=5)
    with pytest.raises(ValueError, match="row 4"):
        (rows + other).to_list()


def test_unknown_sizes_are_computed_when_they_are_needed(rows):
    kept = [row for row in rows.to_list() if len(row) > 1]

    def filtered():
        return rows[rows.lengths > 1]

    assert len(filtered()) == 5 and "unknown" in repr(filtered())
    assert_identical(filtered()[0].compute(), kept[0])
    assert_rows(filtered()[1:], kept[1:])
    assert_rows(filtered()[[4, 0]], [kept[4], kept[0]])
    assert_rows(filtered()[np.arange(5) > 2], kept[3:])


def test_blocks_of_unknown_size_are_never_broadcast(rows):
    first, second = rows[rows.lengths > 1], rows[rows.lengths < 4]
    for step in (
        lambda: first * second.sum(axis=1, keepdims=True),
        lambda: first.with_values(second.values),
        lambda: first[second.lengths > 0],
    ):
        with pytest.raises(ValueError, match=r"has \d+ entries, and there are"):
            step()


def test_indexing():
    elements = [np.arange(n * 6).reshape(n, 2, 3) for n in (1, 3, 2)]
    rows = cut(elements, size=2)
    assert_rows(rows[1:, ::-1, 0, 1:], [row[::-1, 0, 1:] for row in elements[1:]])
    assert_rows(rows[..., [2, 0]], [row[..., [2, 0]] for row in elements])
    assert_rows(rows[:, :, None], [row[:, None] for row in elements])
    assert_identical(computed(rows[:, -1]), np.stack([row[-1] for row in elements]))
    assert_identical(rows[1, 2, 1].compute(), elements[1][2, 1])
    for key in 3, [0, -4], (0, 0, 0, 0, 0), (slice(None), slice(None), 2):
        with pytest.raises(IndexError):
            rows[key]


def test_take_along_axis(rows):
    best = rows.take_along_axis(rows.argmax(axis=1, empty=-1))
    assert_identical(
        computed(best), np.array([row.max() if len(row) else np.nan for row in ELEMENTS])
    )
    assert rows.take_along_axis(rows.argmin(axis=1, keepdims=True, empty=9), empty=-1).compute()[
        :2
    ].tolist() == [[0], [-1]]
    with pytest.raises(IndexError, match="row 3"):
        rows.take_along_axis(np.ones(8, int)).compute()


def test_users_functions_are_checked(rows):
    firsts = rows.map_blocks(lambda values, lengths: (np.repeat(values, 2), 2 * lengths))
    assert_rows(firsts, [np.repeat(row, 2) for row in ELEMENTS])
    for lazy, error, words in [
        (rows.map_rows(lambda row: row > 0), TypeError, "dtype="),
        (rows.map_rows(lambda row: row[:, None]), ValueError, "element_shape="),
        (rows.map_rows(lambda row: row.sort()), ValueError, "read-only"),
        (rows.map_blocks(lambda values, lengths: (values[1:], lengths)), ValueError, "add up"),
        (rows.map_blocks(lambda values, lengths: (values, lengths[1:])), ValueError, "rows"),
    ]:
        with pytest.raises(error, match=words):
            lazy.to_list()


def test_conversions_say_what_to_call(rows):
    for convert in np.asarray, bool, list:
        with pytest.raises(TypeError, match=r"rows\.(to_list|any)"):
            convert(rows)


def test_repr_escapes_names():
    rows = do.from_arrow(pa.table({"<b>\x1b": [[1]], "<i>": [2]}), keep=["<i>"])
    assert "<b>" not in rows._repr_html_() and "&lt;i&gt;" in rows._repr_html_()
    assert "\x1b" not in repr(rows) and "rows=1" in repr(rows)


def test_blocks_own_their_memory_and_report_its_size():
    table = pa.table(
        {"x": list_array([100] * 1000, np.zeros(100_000)), "name": ["abcdefgh"] * 1000}
    )
    few = do.from_arrow(table, keep=["name"])[:10]._frame
    (block,), (names,) = collect(few.lists.blocks.values), collect(few.columns["name"].arrow())
    assert block.child.values.base is None and 0 <= sizeof(block) - 10 * 808 < 100
    assert len(pickle.dumps(names)) < 1000
    buffers = []
    assert len(pickle.dumps(block, 5, buffer_callback=buffers.append)) < 1000 and len(buffers) == 2


def test_inputs_are_neither_changed_nor_followed():
    values = np.array([3.0, 1.0, 2.0])
    rows = do.tensor_list_split(values, [3])
    rows.sort().to_list()
    rows.to_list()[0][:] = 0
    values[0] = 9
    assert_rows(rows, [np.array([3.0, 1.0, 2.0])])


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("filtered", [False, True])
def test_batches_give_every_row_once(seed, filtered):
    elements = random_rows(np.random.default_rng(0), 100, "int16", (2,))
    rows = cut(elements, size=7).with_columns(id=np.arange(100))
    rows = rows[rows.column("id") < 60] if filtered else rows
    batches = list(do.batches(rows, 8, seed=seed, pad=-1))
    ids = np.concatenate([batch.columns["id"] for batch in batches]).tolist()
    assert sorted(ids) == list(range(60 if filtered else 100)) and (ids == sorted(ids)) == (
        seed is None
    )
    assert {len(batch.lengths) for batch in batches[:-1]} == {8}
    assert ids == [i for batch in do.batches(rows, 8, seed=seed) for i in batch.columns["id"]]
    assert len(list(do.batches(rows, 8, seed=seed, drop_last=True))) == len(ids) // 8
    for values, lengths, columns in batches:
        assert values.shape[1] == lengths.max()
        for line, length, i in zip(values, lengths, columns["id"]):
            assert_identical(line[:length], elements[i])
            assert (line[length:] == -1).all()


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("total", "size", "ranks"), [(33, 8, 2), (50, 4, 3), (7, 1, 2), (2, 3, 4), (48, 8, 3)]
)
def test_shards_are_disjoint_and_equally_long(total, size, ranks, drop_last):
    rows = cut([np.ones(1)] * total, size=5).with_columns(id=np.arange(total))
    shards = [
        list(do.batches(rows, size, seed=1, shard=(rank, ranks), drop_last=drop_last))
        for rank in range(ranks)
    ]
    ids = [i for shard in shards for batch in shard for i in batch.columns["id"]]
    assert len({len(shard) for shard in shards}) == 1 and len(set(ids)) == len(ids)
    assert len(ids) == (total // ranks // size * size * ranks if drop_last else total)
    assert all(len(batch.lengths) <= size for shard in shards for batch in shard)


def test_columns_in_memory_keep_their_nulls_and_types():
    rows, ids = do.tensor_list([[1], [2]], blocksize=16), [2**53 + 1, None]
    zoned = pd.Series(pd.date_range("2020", periods=2, tz="Europe/Paris"))
    for given in pa.array(ids), pl.Series(ids), pd.Series(ids, dtype="Int64"), ids:
        assert pa.table(rows.with_columns(k=given))["k"].to_pylist() == ids
    table = pa.table(rows.with_columns(when=zoned, name=pd.Series(["a", None])))
    assert table["when"].type.tz == "Europe/Paris" and table["name"].to_pylist() == ["a", None]
    with pytest.raises(TypeError, match="'k'"):
        rows.with_columns(k=[object(), None])


def test_positions_that_numpy_would_pair_and_rows_in_errors():
    rows = do.tensor_list_from_tensor(np.arange(24).reshape(3, 4, 2))
    with pytest.raises(IndexError, match="two steps"):
        rows[[0, 2], 1, [0, 1]]
    with pytest.raises(IndexError, match="row 2"):
        rows[-1, 5].compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: do.combinations(rows, 2**40), "may be 65,536 at most"),
        (lambda rows: do.pack(rows, 2**40, split=False), "raise daskops.limits.block"),
        (lambda rows: do.pack(rows.to_table(), 2**63), "raise daskops.limits.block"),
        (lambda rows: do.pad(rows, 2**40), "raise daskops.limits.block"),
        (lambda rows: rows.windows(2**63), "size must be less than"),
        (lambda rows: do.frame(rows, 2, 2**70), "step must be less than"),
        (lambda rows: np.fft.rfft(rows, 2**63, axis=1), "n must be less than"),
    ],
)
def test_a_size_that_nothing_could_hold_is_refused_at_the_call(rows, call, message):
    with pytest.raises(ValueError, match=message):
        call(rows)
