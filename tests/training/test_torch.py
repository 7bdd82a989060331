"""A Loader under the real PyTorch."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from itertools import chain, islice

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader

import daskops as do
from tests.feed.corpora import documents, log_normal, rows_in

DATA = documents(log_normal(121, 8, longest=40))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def new_loader(**options):
    return do.Loader(do.table(DATA, blocksize=800), max_tokens=60, seed=0, **options)


def torch_loader(loader, workers, context="fork", **options):
    if workers:
        options |= {"multiprocessing_context": context, "timeout": 120}
    return DataLoader(loader.to_torch(), batch_size=None, num_workers=workers, **options)


def rows_of_items(items):
    return [item["row"].tolist() for item in items]


def test_items_of_a_table():
    times = pa.array([1, 2], pa.timestamp("s"))
    table = do.table({"ids": [[1, 2], [3]], "text": ["a", None], "ok": [True, False], "at": times})
    (item,) = torch_loader(do.Loader(table, 2), 0)
    assert item.pop("text") == ["a", None]
    assert {name: tensor.tolist() for name, tensor in item.items()} == {
        "ids": [[1, 2], [3, 0]],
        "ids_lengths": [2, 1],
        "ok": [True, False],
        "at": [1, 2],
    }


def test_a_bool_that_was_stored_as_255_is_one():
    rows = do.tensor_list_split(np.array([255, 0, 2], "u1").view(bool), [3])
    (item,) = torch_loader(do.Loader(rows, 1), 0)
    assert item["values"].view(torch.uint8).tolist() == [[1, 0, 1]]


def test_items_of_a_list_without_padding():
    rows = do.tensor_list([[1.5, 2], [3]], dtype=ml_dtypes.bfloat16)
    (item,) = torch_loader(do.Loader(rows, 2, pad=None), 0)
    assert {name: (tensor.dtype, tensor.tolist()) for name, tensor in item.items()} == {
        "values": (torch.bfloat16, [1.5, 2, 3]),
        "values_lengths": (torch.int64, [2, 1]),
        "values_offsets": (torch.int32, [0, 2, 3]),
    }


def test_items_of_columns_that_torch_cannot_take_as_they_are():
    columns = {
        "big": np.array([1, 258], ">i4"),
        "at": np.array([1, 258], ">M8[s]"),
        "record": np.array([(1, 0.5), (2, 1.5)], [("a", "i4"), ("b", "f4")]),
    }
    (item,) = torch_loader(do.Loader(do.table(columns), 2), 0)
    assert item["big"].tolist() == item["at"].tolist() == [1, 258]
    assert item["record"] == [{"a": 1, "b": 0.5}, {"a": 2, "b": 1.5}]


def test_a_loader_itself_is_no_dataset():
    with pytest.raises(TypeError, match="to_torch"):
        list(DataLoader(new_loader(), batch_size=None))


def test_names_that_clash_are_refused():
    with pytest.raises(ValueError, match="two tensors named 'ids_lengths'"):
        do.Loader(do.table({"ids": [[1]], "ids_lengths": [5]}), 1).to_torch()


@pytest.mark.parametrize(
    ("workers", "context", "are_persistent"),
    [(0, None, False), (3, "fork", False), (2, "fork", True), (2, "spawn", True)],
)
def test_workers_share_each_epoch(workers, context, are_persistent):
    table = do.table(DATA, blocksize=800)
    table = table.with_columns(ids=do.map_rows(lambda row: -row, table["ids"], dtype=np.int32))
    loader = do.Loader(table, max_tokens=60, seed=0)
    items = torch_loader(loader, workers, context, persistent_workers=are_persistent)
    orders = []
    for epoch in range(2):
        loader.set_epoch(epoch)
        found = list(items)
        orders.append(sorted(rows_of_items(found)))
        assert orders[-1] == sorted(rows_in(loader)) and len(items) == len(found)
        for item in found:
            for row, ids, length in zip(item["row"].tolist(), item["ids"], item["ids_lengths"]):
                assert (-ids[:length]).tolist() == DATA["ids"][row].as_py()
    assert orders[0] != orders[1]


def test_forked_workers_of_a_clusters_client(cluster):
    assert sorted(chain(*rows_of_items(torch_loader(new_loader(), 2)))) == list(range(121))


def test_workers_say_that_they_cannot_reach_a_clusters_memory(cluster):
    loader = do.Loader(do.table(DATA).persist(), 121)
    assert rows_of_items(torch_loader(loader, 0)) == [list(range(121))]
    with pytest.raises(ValueError, match="persisted on a cluster; use num_workers=0"):
        list(torch_loader(loader, 1))


@pytest.mark.parametrize(("before", "after"), [(0, 0), (2, 2), (3, 0), (0, 2), (2, 3)])
def test_resuming_gives_each_batch_once(before, after):
    first, second = new_loader(), new_loader()
    first.set_epoch(1)
    epoch = rows_of_items(torch_loader(first, before))
    used = rows_of_items(islice(torch_loader(first, before), 5))
    items = torch_loader(second, after, persistent_workers=after == 2)
    second.load_state_dict(json.loads(json.dumps(first.state_dict(taken=5))))
    second.set_epoch(1)
    rest = rows_of_items(items)
    assert sorted(used + rest) == sorted(epoch)
    assert before != after or used + rest == epoch
    for again in items, torch_loader(second, after + 1):
        assert sorted(rows_of_items(again)) == sorted(epoch)


def test_a_state_cannot_know_what_workers_have_read_ahead():
    first = new_loader()
    next(iter(torch_loader(first, 2)))
    with pytest.raises(ValueError, match="StatefulDataLoader, or give state_dict"):
        first.state_dict()
    with pytest.raises(ValueError, match="taken=9 is more"):
        first.state_dict(taken=9)
    next(iter(torch_loader(first, 2, in_order=False)))
    with pytest.raises(ValueError, match="did not come in turn"):
        first.state_dict(taken=1)


@pytest.mark.parametrize(("workers", "are_persistent"), [(0, False), (2, False), (2, True)])
def test_an_unused_iterator_leaves_a_loaded_state(workers, are_persistent):
    epoch, loader = rows_in(new_loader()), new_loader(start=5)
    items = torch_loader(loader, workers, persistent_workers=are_persistent)
    iter(items)
    assert sorted(rows_of_items(items)) == sorted(epoch[5:])
    assert sorted(rows_of_items(items)) == sorted(epoch)


@pytest.mark.parametrize("are_persistent", [False, True])
def test_a_slow_worker_stays_in_the_pass_that_it_was_started_for(are_persistent):
    released, loader = multiprocessing.get_context("fork").Event(), new_loader()
    epoch, state = rows_in(loader), new_loader(start=5).state_dict()
    options = {"worker_init_fn": lambda worker: worker and released.wait(60)}
    items = torch_loader(loader, 2, persistent_workers=are_persistent, **options)
    running = iter(items)
    first = next(running)
    loader.load_state_dict(state)
    released.set()
    assert sorted(rows_of_items([first, *running])) == sorted(epoch)
    assert sorted(rows_of_items(items)) == sorted(epoch[5:])


def test_tensors_from_a_worker_are_what_they_were():
    columns = {
        "half": np.arange(3).astype(ml_dtypes.bfloat16),
        "ok": [True, False, True],
        "text": ["a", "b", None],
        "large": np.ones((3, 2**17)),
        "none": do.tensor_list([[], [], []], dtype="i4"),
    }
    loader = do.Loader(do.table(columns, blocksize="16MB"), 3)
    (here,), (there,) = torch_loader(loader, 0), torch_loader(loader, 1)
    assert type(there) is dict and list(there) == list(here)
    assert there.pop("text") == here.pop("text")
    torch.testing.assert_close(there, here, rtol=0, atol=0)
    there["half"] += 1  # they can be written to


def _as_a_rank(loader, dataset, turn, results):
    """Goes on from a state that the launcher loaded, and then to the next epoch."""
    items = DataLoader(
        dataset,
        batch_size=None,
        num_workers=1,
        multiprocessing_context="fork",
        persistent_workers=True,
    )
    with turn:
        rest = rows_of_items(items)
        loader.set_epoch(2)
        results.put([rest, rows_of_items(items)])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_ranks_that_a_launcher_gives_one_dataset_keep_their_own_places(method):
    first, loader = new_loader(), new_loader()
    first.set_epoch(2)
    following = rows_in(first)
    first.set_epoch(1)
    epoch = rows_in(first)
    loader.load_state_dict(first.state_dict(taken=5))
    context = torch.multiprocessing.get_context(method)
    turn, results = context.Lock(), context.Queue()
    arguments = loader, loader.to_torch(), turn, results
    ranks = [context.Process(target=_as_a_rank, args=arguments) for _ in range(2)]
    for rank in ranks:
        rank.start()
    try:
        assert [results.get(timeout=120) for _ in ranks] == [[epoch[5:], following]] * 2
    finally:
        for rank in ranks:
            rank.join(30)
            rank.kill()


def test_a_dataset_that_is_copied_with_its_loader_follows_it():
    table = do.table(DATA, blocksize=800)
    table = table.with_columns(ids=do.map_rows(lambda row: -row, table["ids"], dtype=np.int32))
    original = do.Loader(table, 7, seed=0)
    loader, dataset = pickle.loads(pickle.dumps((original, original.to_torch())))
    items = DataLoader(dataset, batch_size=None, num_workers=1, multiprocessing_context="fork")
    loader.set_epoch(1)
    found = rows_of_items(items)
    assert loader.state_dict(taken=3)["left"] == [[3, 18]]
    assert found == rows_in(loader) != rows_in(original)


RANK = """
import json, sys
import torch, torch.distributed as dist
import daskops as do

if __name__ == "__main__":
    folder, rank = sys.argv[1], int(sys.argv[2])
    table = do.read_table(f"{folder}/in.parquet", blocksize=800)
    loader = do.Loader(table, max_tokens=60, bucket=True, seed=0)
    dataset = loader.to_torch()
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    workers = {"num_workers": 2, "multiprocessing_context": ["spawn", "fork"][rank]}
    items = torch.utils.data.DataLoader(dataset, batch_size=None, **workers)
    rows, total = [], 0
    for item in items:
        count = torch.tensor(len(item["row"]))
        dist.all_reduce(count)  # a rank with a batch more would wait here for ever
        rows, total = [*rows, item["row"].tolist()], total + int(count)
    print(json.dumps([rows, total, len(items), loader.state_dict(taken=3)]))
    dist.destroy_process_group()
"""


def test_two_ranks_on_gloo(tmp_path):
    pq.write_table(DATA, tmp_path / "in.parquet", row_group_size=20)
    (tmp_path / "rank.py").write_text(RANK)
    ranks = [
        subprocess.Popen(
            [sys.executable, tmp_path / "rank.py", tmp_path, str(rank)],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        results = [json.loads(rank.communicate(timeout=180)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    batches, totals, lengths, states = zip(*results)
    assert sorted(chain(*batches[0], *batches[1])) == list(range(121)) and totals == (121, 121)
    assert lengths[0] == lengths[1]

    table = do.read_table(tmp_path / "in.parquet", blocksize=800)
    alone = do.Loader(table, max_tokens=60, bucket=True, seed=0)
    alone.load_state_dict(states[0])
    used = [*batches[0][:3], *batches[1][:3]]
    assert sorted(chain(*used, *rows_in(alone))) == list(range(121))
