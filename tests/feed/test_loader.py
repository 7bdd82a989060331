"""Epochs of a Loader, and its saved state."""

import json
import pickle
import subprocess
import sys
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskops as do
from tests import helpers
from tests.feed.corpora import documents, log_normal, rows_in
from tests.helpers import in_blocks, load_json

DATA = documents(log_normal(120, 8, longest=40))
OPTIONS = [
    {"size": 7},
    {"size": 7, "seed": 1, "shard": (1, 3), "drop_last": True},
    {"max_tokens": 60, "seed": 1, "bucket": True, "mix": 2},
    {"max_tokens": 60, "seed": [1, 2], "pad": None, "shard": (0, 2)},
]


def loader(data=DATA, **options):
    return do.Loader(do.table(data, blocksize=800), **options)


def through_json(state):
    return json.loads(json.dumps(state))


@pytest.mark.parametrize("options", OPTIONS)
def test_passes_repeat_and_epoch_zero_is_batches(options):
    first = loader(**options)
    expected = rows_in(do.batches(do.table(DATA, blocksize=800), **options))
    assert rows_in(first) == rows_in(first) == expected and len(first) == len(expected)
    assert rows_in(pickle.loads(pickle.dumps(first))) == expected


@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.default_rng(0)])
def test_an_epoch_depends_on_the_seed_and_its_number_alone(seed):
    forwards, backwards = (loader(max_tokens=60, seed=seed()) for _ in range(2))
    orders = []
    for epoch in range(3):
        forwards.set_epoch(epoch)
        orders.append(rows_in(forwards))
        assert len(forwards) == len(orders[-1]) and sorted(chain(*orders[-1])) == list(range(120))
    for epoch in 2, 1, 0:
        backwards.set_epoch(epoch)
        assert rows_in(backwards) == orders[epoch] != orders[epoch - 1]
    other = loader(max_tokens=60, seed=1)
    assert rows_in(other) not in orders


@pytest.mark.parametrize("options", OPTIONS)
def test_a_state_resumes_at_the_next_batch(options):
    first = loader(**options)
    first.set_epoch(2)
    epoch = rows_in(first)
    for taken in 0, 1, len(epoch) // 2, len(epoch):
        list(islice(first, taken))
        second, third = loader(**options), loader(**options)
        second.load_state_dict(through_json(first.state_dict()))
        second.set_epoch(2)  # as a training loop does
        assert second.epoch == 2 and rows_in(islice(second, 2)) == epoch[taken : taken + 2]
        third.load_state_dict(through_json(second.state_dict()))
        assert rows_in(third) == epoch[taken + 2 :]
        assert rows_in(third) == epoch


def test_another_epoch_starts_from_its_beginning():
    first, second = loader(size=7, seed=0), loader(size=7, seed=0)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    for each in first, second:
        each.set_epoch(1)
    assert len(rows_in(second)) == len(second) and first.state_dict()["left"] is None


def test_start_holds_for_one_pass():
    epoch, late = rows_in(loader(size=7, seed=0)), loader(size=7, seed=0, start=5)
    resumed = loader(size=7, seed=0)
    resumed.load_state_dict(through_json(late.state_dict()))
    assert rows_in(late) == rows_in(resumed) == epoch[5:] and rows_in(late) == epoch


RESUME_WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = None
import daskops as do
loader = do.Loader(do.read_table(sys.argv[1], blocksize=800), max_tokens=60, seed=3)
loader.load_state_dict(json.loads(sys.argv[2]))
print([batch.columns["row"].tolist() for batch in loader])
try:
    loader.to_torch()
except ImportError as error:
    print(error)
"""


def test_a_new_process_without_torch_resumes_from_moved_files(tmp_path):
    pq.write_table(DATA, tmp_path / "here.parquet", row_group_size=20)
    first = do.Loader(
        do.read_table(tmp_path / "here.parquet", blocksize=800), max_tokens=60, seed=3
    )
    first.set_epoch(1)
    batches = iter(first)
    list(islice(batches, 4))
    state, rest = json.dumps(first.state_dict()), rows_in(batches)
    moved = (tmp_path / "here.parquet").rename(tmp_path / "there.parquet")
    command = [sys.executable, "-c", RESUME_WITHOUT_TORCH, moved, state]
    rows, advice = subprocess.check_output(command, text=True, timeout=120).splitlines()
    assert json.loads(rows) == rest and "pip install torch" in advice and len(state) < 500


@pytest.mark.parametrize(
    "change",
    [
        {"size": 8},
        {"seed": 1},
        {"seed": None},
        {"max_tokens": 500},
        {"bucket": True},
        {"drop_last": True},
        {"pad_to": 64},
        {"mix": 1},
        {"pad": None},
        {"side": "left"},
    ],
)
def test_a_state_from_other_arguments_is_refused(change):
    state = loader(size=7, seed=0).state_dict()
    with pytest.raises(ValueError, match=f"another {next(iter(change))}"):
        loader(**{"size": 7, "seed": 0} | change).load_state_dict(state)


def test_a_state_from_other_rows_is_refused():
    table = do.table(DATA, blocksize=800)
    state = do.Loader(table, 7).state_dict()
    others = table[1:], table.with_columns(ids=table["ids"] + 1), do.table(DATA), table[["ids"]]
    for other in others:
        with pytest.raises(ValueError, match="other rows"):
            do.Loader(other, 7).load_state_dict(state)
    for wrong in {}, None, state | {"epoch": "0"}:
        with pytest.raises(ValueError, match="not what"):
            do.Loader(table, 7).load_state_dict(wrong)


def test_a_state_is_refused_if_other_lengths_would_give_other_batches():
    def of(middle):
        data = pa.table({"ids": [[1], [2], middle, [4], [5], [6]]})
        return do.Loader(in_blocks(data, [2, 4]), max_tokens=3)

    state = of([3]).state_dict()
    of([3]).load_state_dict(state)
    with pytest.raises(ValueError, match="other rows"):
        of([3, 3]).load_state_dict(state)


@pytest.mark.parametrize("make", [do.batches, do.Loader])
@pytest.mark.parametrize("shard", [(0.5, 2), (0, 2.5), 1, (0, 1, 2), (2, 2), ("0", "2")])
def test_a_shard_is_two_whole_numbers(make, shard):
    with pytest.raises(ValueError, match=r"shard must be \(rank, count\)"):
        make(do.table(DATA), 7, shard=shard)


RELEASED = helpers.DATA / "formats" / "1-loader-states"


@pytest.mark.parametrize("case", load_json(RELEASED / "states.json"))
def test_states_of_version_1_go_on_as_they_did(case):
    rows = do.read_table(RELEASED / "rows.parquet", blocksize=600)
    resumed = do.Loader(rows, **case["arguments"])
    resumed.load_state_dict(case["state"])
    assert rows_in(resumed) == case["rest"]


@pytest.mark.parametrize("seed", range(40))
def test_each_row_comes_once_however_often_the_ranks_change(seed):
    random = np.random.default_rng(seed)
    options = [{"size": 1}, {"size": 5}, {"max_tokens": 60}, {"max_tokens": 80, "size": 4}][
        seed % 4
    ]
    options |= {"seed": seed if seed % 5 else None, "bucket": seed % 3 == 0, "mix": 1 + seed % 2}
    seen, state = [], None
    for taken in *random.integers(0, 6, 3).tolist(), None:
        count = int(random.integers(0, 6))
        ranks = [loader(shard=(rank, count), **options) for rank in range(count)]
        ranks = ranks or [loader(**options)]
        for rank in ranks:
            rank.set_epoch(1) if state is None else rank.load_state_dict(state)
        found = [rows_in(islice(rank, taken)) for rank in ranks]
        assert len(set(map(len, found))) == 1
        seen += chain.from_iterable(chain(*found))
        state = through_json(ranks[random.integers(len(ranks))].state_dict())
    assert sorted(seen) == list(range(120))


def test_an_iterator_that_is_not_used_changes_nothing():
    first, second = loader(size=7, seed=0), loader(size=7, seed=0)
    epoch, batches = rows_in(first), iter(first)
    list(islice(batches, 5))
    iter(first)
    second.load_state_dict(first.state_dict())
    iter(second)
    assert rows_in(second) == rows_in(batches) == epoch[5:]


def test_more_taken_than_given_is_refused():
    resumed = loader(size=7, start=8)
    list(islice(resumed, 2))
    assert resumed.state_dict(taken=2) == resumed.state_dict()
    with pytest.raises(ValueError, match="taken=3 is more"):
        resumed.state_dict(taken=3)


def test_on_a_cluster(cluster):
    first, second = (loader(max_tokens=60, seed=0, shard=(1, 2)) for _ in range(2))
    epoch = rows_in(first)
    list(islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert rows_in(second) == epoch[3:] != []
