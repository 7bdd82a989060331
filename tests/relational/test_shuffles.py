"""Shuffling, sorting, deduplicating, grouping and hashing, against plain Python."""

import errno
import gc
import itertools
import os
import re
import resource
import shutil
import signal
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from decimal import Decimal
from math import inf, nan
from multiprocessing import get_context

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st

import daskops as do
from daskops.columns import parcels
from daskops.columns.arrow import equality
from daskops.graph.partitioning import Partitioning
from daskops.graph.spill import _make_folder, new_folder
from daskops.plan import memory_columns
from daskops.plan.frame import Frame
from daskops.relational import duplicates, permutations, sorts_and_groups
from examples import sample_data, token_corpus
from tests.helpers import TaskLog, assert_rows, cut, examples, random_rows
from tests.servers import wait_until

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

# Each column's rows are drawn from one of these.
KEYS = {
    "text": pa.array(["b", "", None, "é", "a" * 20]),
    "view": pa.array(["b", None, "a" * 20], pa.string_view()),
    "dictionary": pa.array(["b", None, "a"]).dictionary_encode(),
    "null_entry": pa.array(["b", None, "a"]).dictionary_encode("encode"),
    "time": pa.array([5, None, -3], pa.timestamp("ms")),
    "decimal": pa.array([Decimal("1.5"), None, Decimal(-2)], pa.decimal32(5, 2)),
    "float": pa.array([0.0, -0.0, None, nan, -nan, 1.5, -inf]),
    "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "flag": pa.array([True, None, False]),
    "nothing": pa.nulls(1),
}
POOLS = KEYS | {
    "struct": pa.array([{"a": 1, "b": "x"}, None, {"a": None, "b": None}, {"a": 0, "b": ""}]),
    "structs": pa.array([[{"a": 1, "b": "x"}], None, [], [None]]),
    "nested": pa.array([[[1], []], None, [[], [1]], [None], [[]], [[0]], [[None]]]),
    "tags": pa.array([["a", None], None, ["b"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
    "fixed": pa.array([[1, 2], None, [0, 0]], pa.list_(pa.int8(), 2)),
    "complex": pa.array([[{"real": 0.0, "imag": nan}], [{"real": -0.0, "imag": nan}], None, []]),
    "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())),
}


@pytest.fixture(autouse=True)
def spill(tmp_path):
    """Dask's temporary directory, which every test must leave empty."""
    (folder := tmp_path / "spill").mkdir()
    with dask.config.set({"temporary-directory": str(folder)}):
        yield folder
    assert not os.listdir(folder)


@pytest.fixture
def _sync():
    with dask.config.set(scheduler="sync"):
        yield


def mixed(count, names=POOLS, seed=0):
    rng, columns = np.random.default_rng(seed), {"id": np.arange(count)}
    for name in names:
        pool = POOLS[name]
        drawn = [pool[i : i + 1] for i in rng.integers(len(pool), size=count)]
        columns[name] = pa.concat_arrays([pool[:0], *drawn])
    return pa.table(columns)


def in_blocks(data, blocks):
    """Blocks of equal numbers of rows, with a `blocksize` to match."""
    data = pa.table(data)
    edges = np.linspace(0, len(data), blocks + 1).astype(int).tolist()
    partitioning = Partitioning.known(np.diff(edges).tolist(), max(data.nbytes // blocks, 1))
    columns = {f.name: memory_columns.of_arrow(data[f.name], f, edges) for f in data.schema}
    return do.Table(Frame(partitioning=partitioning, columns=columns))


def numbered(count=400, blocks=8):
    lists = pa.array([[i] * (i % 5) for i in range(count)], pa.list_(pa.int64()))
    return in_blocks({"id": np.arange(count), "key": np.arange(count) % 7, "x": lists}, blocks)


def assert_table(table, expected):
    """By `repr`, so that NaN equals NaN and the two zeros differ."""
    found = table.compute()
    found.validate(full=True)
    assert found.schema == table.schema
    assert repr(found.to_pylist()) == repr(expected)


def is_missing(key):
    return key is None or key != key


def sorted_by(rows, name, descending=False):
    present = [row for row in rows if not is_missing(row[name])]
    present.sort(key=lambda row: row[name], reverse=descending)
    return present + [row for row in rows if is_missing(row[name])]


def firsts(rows, names):
    found = {}
    for row in rows:
        found.setdefault(repr([row[name] for name in names]).replace("-0.0", "0.0"), row)
    return list(found.values())


def grouped(rows, name):
    groups = {}
    for row in sorted_by(rows, name):
        groups.setdefault(None if is_missing(row[name]) else row[name], []).append(row)
    return [
        {name: own[0][name]} | {key: [row[key] for row in own] for key in own[0] if key != name}
        for own in groups.values()
    ]


def mix(word):
    word %= 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


GOLDEN, NULL = 0x9E3779B97F4A7C15, 0x6E756C6C206D6172


def shuffled(rows, seed):
    first, second = np.random.SeedSequence(seed).generate_state(2, np.uint64).tolist()
    order = sorted(range(len(rows)), key=lambda i: mix(mix(i * GOLDEN + first) ^ second))
    return [rows[i] for i in order]


def hash_words(words):
    total = sum(mix(word + (i + 1) * GOLDEN) for i, word in enumerate(words))
    return mix(total % 2**64 ^ mix(len(words) + 1))


def words_of(number):
    if isinstance(number, complex):
        return words_of(number.real) + words_of(number.imag)
    if isinstance(number, float):
        return struct.unpack("<Q", struct.pack("<d", nan if number != number else number + 0.0))
    return (int(number),)


def hash_row(row):
    if row is None:
        return NULL
    if isinstance(row, list):
        return hash_words([hash_row(inner) for inner in row])
    flat = hash_words([word for number in row.ravel().tolist() for word in words_of(number)])
    return flat if row.ndim == 1 else hash_words([flat, *row.shape])


@pytest.mark.usefixtures("_sync")
@pytest.mark.parametrize("count", [0, 30])
def test_every_type_moves_and_is_compared(count):
    data = mixed(count)
    table, rows = in_blocks(data, 3), data.to_pylist()
    assert table.shuffle(1).schema == data.schema
    assert_table(table.shuffle(1), shuffled(rows, 1))
    assert_table(do.concatenate([table, table]).drop_duplicates(), rows)
    assert_table(do.group_rows(table, "flag"), grouped(rows, "flag") if count else [])


@pytest.mark.usefixtures("_sync")
@pytest.mark.parametrize("name", POOLS)
def test_each_type_as_a_key(name):
    data = mixed(24, [name])
    table, rows = in_blocks(data, 2), data.to_pylist()
    assert_table(table.drop_duplicates(name), firsts(rows, [name]))
    if name not in KEYS:
        with pytest.raises(TypeError, match=name):
            table.sort_by(name)
        return
    assert_table(table.sort_by(name, descending=True), sorted_by(rows, name, True))
    assert_table(do.group_rows(table, name), grouped(rows, name))


@pytest.mark.usefixtures("_sync")
@examples(7)
@given(st.integers(0, 99), st.integers(0, 40), st.integers(1, 5), st.integers(0, 40))
def test_any_blocks_and_unknown_sizes(seed, count, blocks, least):
    data = mixed(count, ["float", "text", "structs"], seed)
    table, rows = in_blocks(data, blocks), data.to_pylist()[least // 2 :]
    table = table[table["id"] >= least // 2]
    assert_table(table.shuffle(seed), shuffled(rows, seed))
    both = sorted_by(sorted_by(rows, "text", True), "float")
    assert_table(table.sort_by(("float", "text"), [False, True]), both)
    assert_table(table.drop_duplicates(["float", "structs"]), firsts(rows, ["float", "structs"]))
    assert_table(do.group_rows(table, "float"), grouped(rows, "float"))


def test_null_values_in_memory_can_be_sorted_after_a_filter():
    table = do.table(pa.table({"id": [2, 1, 0], "x": [[1, None], [2], []]}))
    assert table[table["id"] > 0].sort_by("id").compute()["x"].to_pylist() == [[2], [1, None]]


@pytest.mark.usefixtures("_sync")
@pytest.mark.parametrize(("dtype", "inner"), [("complex64", ()), ("bool", (2, 3)), ("f2", (0,))])
def test_lists_with_kept_columns(dtype, inner):
    elements = random_rows(np.random.default_rng(0), 9, dtype, inner, nulls=0.2) * 2
    names = np.array(list("abc" * 6))
    rows = cut(elements, size=6).with_columns(id=np.arange(18), name=names)
    texts = [repr(None if own is None else (own.shape, own.tolist())) for own in elements]
    lengths = [0 if own is None else len(own) for own in elements]
    for moved, order in [
        (rows.shuffle(2), shuffled(range(18), 2)),
        (rows.sort_by("name"), sorted(range(18), key=names.__getitem__)),
        (rows.sort_by(rows.lengths, True), sorted(range(18), key=lambda i: -lengths[i])),
        (rows.drop_duplicates(), [i for i in range(18) if texts.index(texts[i]) == i]),
        (rows.drop_duplicates("name"), [0, 1, 2]),
    ]:
        assert_rows(moved, [elements[i] for i in order])
        assert moved.columns == ("id", "name") and moved.column("id").compute().tolist() == order


def test_bfloat16_rows_are_compared():
    rows = cut([np.array([value], ml_dtypes.bfloat16) for value in (1, 2, 1, nan, nan)])
    assert repr(rows.drop_duplicates().values.compute().tolist()) == "[1.0, 2.0, nan]"


@pytest.mark.usefixtures("_sync")
def test_scattered_indices():
    table = numbered(600, 16)
    rows, indices = table.compute().to_pylist(), np.random.default_rng(0).integers(-600, 600, 700)
    taken = table[indices]
    with TaskLog() as log:
        assert_table(taken, [rows[i] for i in indices])
    assert count_shuffles(log.keys) == 1


@pytest.mark.parametrize("bytes_at_a_time", [100, 2**20])
def test_rows_are_compared_when_hashes_collide(monkeypatch, bytes_at_a_time):
    monkeypatch.setattr(equality, "_BYTES_COMPARED_AT_ONCE", bytes_at_a_time)
    monkeypatch.setattr(duplicates, "hash_columns", lambda own: np.zeros(len(own[0]), np.uint64))
    data = mixed(40)
    for names in ["float", "text"], ["nested"], ["struct", "tags"], ["complex", "map", "fixed"]:
        chosen = data.select(["id", *names])
        assert_table(in_blocks(chosen, 2).drop_duplicates(names), firsts(chosen.to_pylist(), names))


def test_shuffle_is_uniform():
    # `shuffled` is what the other tests hold the whole of `shuffle` to.
    keys = (permutations.random_keys(0, 4, permutations.seed_words(seed)) for seed in range(4800))
    orders = [tuple(np.argsort(own).tolist()) for own in keys]
    assert all(list(orders[seed]) == shuffled(range(4), seed) for seed in range(50))
    counts = Counter(orders)
    assert (
        sum((counts[own] - 200) ** 2 / 200 for own in itertools.permutations(range(4))) < 50
    )  # p = 0.001
    ids = in_blocks({"id": np.arange(40_000)}, 4).shuffle(0)["id"].compute()
    for one, other in (np.arange(40_000), ids), (ids[1:], ids[:-1]):
        cells = np.bincount(one // 4000 * 10 + other // 4000)
        assert ((cells - 400) ** 2 / 400).sum() < 127  # p = 0.001


def test_arguments():
    table = numbered(10, 2)
    assert table.shuffle(np.random.SeedSequence(3)).compute() == table.shuffle(3).compute()
    first, second = (table.shuffle(np.random.default_rng(3)).compute() for _ in range(2))
    assert first == second
    for error, words, call in [
        (ValueError, "seed", lambda: table.shuffle(-1)),
        (TypeError, "seed", lambda: table.shuffle(0.5)),
        (TypeError, "descending", lambda: table.sort_by("id", "no")),
        (TypeError, "descending", lambda: table.sort_by("id", [True, False])),
        (ValueError, "'sort key' has 3", lambda: table.sort_by(np.arange(3))),
        (KeyError, "nope", lambda: table.drop_duplicates("nope")),
        (ValueError, "one column", lambda: do.group_rows(table, [])),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_blocks_that_belie_their_dtype_are_refused():
    integers = da.arange(8, chunks=4).map_blocks(np.copy, dtype=float)
    with pytest.raises(ValueError, match=r"declared as float64.* is int64"):
        do.table({"x": integers}).shuffle(0)["x"].compute()


def test_a_large_parcel_is_a_stream(monkeypatch):
    monkeypatch.setattr(parcels, "_LARGEST_BARE_BATCH", 1000)
    table = do.concatenate([numbered(5, 1), numbered(200, 1)])
    assert_table(table.shuffle(0), shuffled(table.compute().to_pylist(), 0))


def test_dictionaries_follow_their_blocks():
    def block(number, count, index_type):
        words = pa.array([f"word {number} {i}" for i in range(count)]).dictionary_encode()
        words = words.cast(pa.dictionary(index_type, pa.string()))
        lists = pa.ListArray.from_arrays(np.arange(count + 1), words)
        return do.table(pa.table({"a": words, "b": pa.StructArray.from_arrays([lists], ["c"])}))

    table = do.concatenate([block(i, 500, pa.int32()) for i in range(4)])
    assert_table(table.shuffle(0), shuffled(table.compute().to_pylist(), 0))
    for batch in table.shuffle(0).compute().to_batches():
        assert len(batch["a"].dictionary) == len(batch)
        assert len(batch["b"].field(0).values.dictionary) == len(batch)
    narrow = do.concatenate([block(i, 100, pa.int8()) for i in range(2)])
    assert narrow.shuffle(0).compute().to_pylist() == shuffled(narrow.compute().to_pylist(), 0)

    ranked = pa.DictionaryArray.from_arrays([2, 0] * 5, ["low", "middle", "high"], ordered=True)
    found = in_blocks({"rank": ranked}, 2).shuffle(0).compute()["rank"]
    assert all(own.dictionary == ranked.dictionary for own in found.chunks)


def test_recorded_hashes():
    def hashes(*rows):
        return do.tensor_list(list(rows)).hash().compute().tolist()

    assert hashes(np.array([1, -2]), np.array([], int), None) == [
        0x1AB15EAE6D0FD474,
        0x7AB40E090F363A7D,
        0x6E756C6C206D6172,
    ]
    assert (
        hashes(np.array([-0.0, nan], "f4")) == hashes(np.array([0.0, -nan])) == [0xD44997EDBD11ADA6]
    )
    assert hashes(np.array([[1 + 2j, 3]])) == [0xC6696A907EE31F99]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
def test_hash_follows_its_definition(dtype):
    for inner in (), (2, 3), (0,):
        elements = random_rows(np.random.default_rng(0), 12, dtype, inner, nulls=0.2)
        found = cut(elements, size=6).hash().compute()
        assert found.dtype == np.uint64 and found.tolist() == list(map(hash_row, elements))


def test_hash_at_several_levels():
    rows = do.from_arrow(POOLS["nested"][:6], ragged_rank=2)
    assert rows.hash().compute().tolist() == list(map(hash_row, rows.to_list()))
    assert len(set(rows.hash().compute())) == 6


def check_every_move(blocks):
    data = mixed(40, ["float", "dictionary", "structs"])
    table, rows = in_blocks(data, blocks), data.to_pylist()
    assert_table(table.shuffle(0), shuffled(rows, 0))
    assert_table(table.sort_by("float"), sorted_by(rows, "float"))
    assert_table(table.drop_duplicates("structs"), firsts(rows, ["structs"]))
    assert_table(do.group_rows(table, "dictionary"), grouped(rows, "dictionary"))


def test_on_threads():
    check_every_move(4)


def test_on_processes():
    with (
        ProcessPoolExecutor(2, get_context("spawn")) as pool,
        dask.config.set(scheduler="processes", pool=pool),
    ):
        check_every_move(2)
        with pytest.raises(ZeroDivisionError):
            failing(lambda: 1 / 0).compute()
    gc.collect()


def count_shuffles(keys):
    return sum(str(key).startswith(("sent-", "shuffle-barrier")) for key in keys)


def fed_ids(table):
    return [i for batch in do.batches(table, 16, mix=1) for i in batch.columns["id"].tolist()]


def test_on_a_cluster(cluster):
    check_every_move(2)
    table = numbered(60, 3)
    rows, moved = shuffled(table.compute().to_pylist(), 0), table.shuffle(0)
    held = moved.persist()
    assert moved.head(3).to_pylist() == rows[:3]
    for own in moved, moved, held:
        assert_table(own, rows)
    unfinished = do.batches(moved, 4, mix=1)
    next(unfinished)
    assert fed_ids(moved) == [row["id"] for row in rows]
    unfinished.close()
    with get_task_stream() as stream:
        assert len(fed_ids(do.concatenate([table.shuffle(1), table]))) == 120
    assert count_shuffles(task["key"] for task in stream.data) == 1
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler=pool):
        assert_table(moved, rows)


def test_a_worker_is_killed_in_a_shuffle(cluster, tmp_path):
    def stall_once(block):
        if block[0] == 50 and not (tmp_path / "stalled").exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            (tmp_path / "stalled").touch()
            time.sleep(60)
        return block

    def kill():
        wait_until((tmp_path / "stalled").exists)
        wait_until(lambda: cluster.client.run_on_scheduler(has_sent))
        pids = [worker.pid for worker in cluster.workers]
        cluster.kill_worker(pids.index(int((tmp_path / "pid").read_text())))

    def has_sent(dask_scheduler):
        tasks = dask_scheduler.tasks.values()
        return any("shuffle-transfer" in str(own.key) and own.state == "memory" for own in tasks)

    ids = da.arange(60, chunks=10).map_blocks(stall_once, meta=np.empty(0, int))
    (killer := threading.Thread(target=kill)).start()
    found = do.table({"id": ids}).shuffle(0).compute()
    killer.join()
    assert len(cluster.workers) == 1 and found["id"].to_pylist() == shuffled(range(60), 0)


@pytest.mark.usefixtures("_sync")
def test_what_follows_a_shuffle(tmp_path):
    table = numbered(100, 4)
    moved, rows = table.shuffle(0), shuffled(table.compute().to_pylist(), 0)
    for format in "parquet", "ipc", "npy", "zarr":
        getattr(do, f"to_{format}")(moved, tmp_path / format)
        assert_table(do.read_table(tmp_path / format), rows)
    stream = [value for row in rows for value in [*row["x"], -1]]
    assert do.pack(moved["x"], 10, eos=-1).compute().ravel().tolist() == stream
    assert moved.head(3).to_pylist() == rows[:3]
    # None of these may send the rows again for each block that it takes.
    with TaskLog() as log:
        assert moved[moved["id"] > 95].head().to_pylist() == [r for r in rows if r["id"] > 95]
        assert pa.table(moved).to_pylist() == rows
        assert fed_ids(do.concatenate([moved, table])) == [*(r["id"] for r in rows), *range(100)]
    assert count_shuffles(log.keys) == 3


def failing(fail):
    """A shuffle whose last block fails."""

    def make(block):
        return fail() if block[0] == 70 else block

    ids = da.arange(80, chunks=10).map_blocks(make, meta=np.empty(0, int))
    return do.table({"id": ids}).shuffle(0)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_a_failure_leaves_no_files(spill, scheduler):
    moved = numbered().shuffle(0)["id"].map_blocks(lambda _: 1 / 0, meta=np.empty(0, int))
    for job in failing(lambda: 1 / 0), moved:
        with dask.config.set(scheduler=scheduler), pytest.raises(ZeroDivisionError) as caught:
            job.compute()
        assert caught.traceback and not any(files for *_, files in os.walk(spill))
        del caught
    gc.collect()


def test_a_folder_that_is_made_after_the_cleaning_up_is_removed_too(spill):
    """A thread may start its task just as another's fails."""
    folder = new_folder()
    folder.remove()
    _make_folder(folder)
    assert os.listdir(spill)
    del folder
    assert not os.listdir(spill)


def test_ctrl_c_leaves_no_files(spill):
    def interrupt(block):
        if any(spill.glob("*/*")) and once.acquire(blocking=False):
            time.sleep(0.1)  # so that the scheduler is waiting, as it mostly is
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return block

    once, ids = threading.Lock(), numbered(400, 20).shuffle(0)["id"]
    with pytest.raises(KeyboardInterrupt) as caught:
        ids.map_blocks(interrupt, meta=np.empty(0, int), name="interrupt").compute(num_workers=1)
    assert caught.traceback and not os.listdir(spill)


@pytest.mark.usefixtures("_sync")
def test_a_full_temporary_directory(spill, tmp_path):
    table = in_blocks({"id": np.arange(40_000)}, 2)
    do.to_parquet(table.shuffle(0), tmp_path / "out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"{re.escape(str(spill))}.*temporary-dir") as caught:
            do.to_parquet(table.shuffle(1), tmp_path / "out", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert do.read_table(tmp_path / "out").compute() == table.shuffle(0).compute()


@pytest.mark.parametrize("blocks", [1, 8])
def test_a_group_past_the_limit_is_refused_by_its_key(blocks):
    keys = np.where(np.arange(2000) % 2, "heavy", np.arange(2000).astype(str))
    table = in_blocks({"key": keys, "x": np.arange(2000)}, blocks)
    with (
        dask.config.set({"daskops.limits.block": 7000}),
        pytest.raises(ValueError, match=r"key 'heavy'.*daskops\.limits\.block"),
    ):
        do.group_rows(table, "key").compute()


class Held(Callback):
    """Counts the tasks, and the most bytes that a local scheduler held at one time."""

    tasks = most = 0

    def _posttask(self, key, result, graph, state, worker):
        self.tasks += 1
        self.most = max(self.most, sum(map(sizeof, state["cache"].values())))


MOVES = {
    "shuffle": lambda t: t.shuffle(0),
    "sort by a heavy key": lambda t: t.sort_by(t["id"] % 2 * t["id"]),
    "deduplicate": lambda t: t.drop_duplicates(),
    "deduplicate equal rows": lambda t: t[["x"]].drop_duplicates(),
    "group": lambda t: do.group_rows(t.with_columns(key=t["id"] % 500), "key"),
    "indices": lambda t: t[np.random.default_rng(0).permutation(len(t))],
}
BLOCK = 200_000


@pytest.fixture(scope="module")
def blocks_on_disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    for i in range(32):
        block = pa.table({"id": np.arange(50) + 50 * i, "x": [np.ones(500)] * 50})
        pq.write_table(block, folder / f"{i:02}.parquet")
    return sorted(folder.iterdir())


@pytest.mark.parametrize("move", MOVES)
def test_tasks_are_linear_and_few_blocks_are_held(move, blocks_on_disk, tmp_path):
    few, many = Held(), Held()
    for count, held in (16, few), (32, many):
        table = do.read_table(blocks_on_disk[:count], blocksize=BLOCK)
        with held, dask.config.set(scheduler="sync"):  # one of two threads may stall
            do.to_ipc(MOVES[move](table), tmp_path / "out", overwrite=True)
    assert many.tasks <= 2.2 * few.tasks
    assert many.most < 10 * BLOCK


def test_the_token_corpus_job(tmp_path):
    folder = sample_data.save(tmp_path / "corpus", "tokens", sample_data.tokens, 20, groups=2)
    shutil.copy(folder / "0.parquet", folder / "1.parquet")
    corpus = pq.read_table(folder / "0.parquet")["tokens"].to_pylist()
    documents = shuffled([tokens[:1536] for tokens in corpus if len(tokens) >= 64], 5)
    lines = token_corpus.prepared(do.read_table(folder, blocksize="80kB"), 5).compute()
    ids = [token for own in documents for token in [*own, token_corpus.END]]
    labels = [label for own in documents for label in [*[-100] * 16, *own[16:], -100]]
    positions = [i for own in documents for i in range(len(own) + 1)]
    positions = [min(own, i % 2048) for i, own in enumerate(positions)]
    assert len(lines) == len(ids) // 2048
    for name, expected in ("input_ids", ids), ("labels", labels), ("position_ids", positions):
        assert np.ravel(lines[name].to_pylist()).tolist() == expected[: 2048 * len(lines)]


@pytest.mark.parametrize("zero", [0, 0.0, False, [0], {"a": 0}])
def test_null_and_zero_do_not_hash_alike(zero):
    null = [None] if isinstance(zero, list) else {"a": None} if isinstance(zero, dict) else None
    columns = [pa.array(column) for column in zip(*itertools.product([zero, null], repeat=8))]
    assert len(set(equality.hash_columns(columns))) == 2**8


@pytest.mark.parametrize("shared_start", ["", "x" * 3000])
def test_long_keys_are_sampled_by_their_starts(shared_start, monkeypatch):
    texts = [shared_start + np.random.default_rng(i).bytes(2**15).hex() for i in range(64)]
    sampled = []
    sample = sorts_and_groups._sample

    def noted(*arguments, **options):
        sampled.append(sample(*arguments, **options))
        return sampled[-1]

    monkeypatch.setattr(sorts_and_groups, "_sample", noted)
    found = do.table(pa.table({"text": texts}), blocksize=2**19).sort_by("text").compute()["text"]
    assert found.to_pylist() == sorted(texts)
    assert max(map(len, found.chunks)) <= 16
    assert sum(keys[0].nbytes for keys, _ in sampled) < found.nbytes / 6


def test_sort_by_takes_pyarrows_pairs():
    rows = pa.table({"a": [1, 2, 1, 2], "b": [5, 6, 7, 8]})
    keys = [("a", "descending"), ("b", "ascending")]
    assert do.table(rows).sort_by(keys).compute() == rows.sort_by(keys)
    with pytest.raises(ValueError, match="'ascending' or 'descending'"):
        do.table(rows).sort_by([("a", "down")])
