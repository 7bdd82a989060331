"""Resuming with torchdata's StatefulDataLoader."""

import pickle
import time
from itertools import chain, islice

import accelerate
import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from tests.feed.corpora import rows_in
from tests.training.test_torch import new_loader, rows_of_items

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def stateful(loader, workers=0, wrap=lambda dataset: dataset, **options):
    dataset = wrap(loader.to_torch())
    return StatefulDataLoader(dataset, batch_size=None, num_workers=workers, **options)


def saved(items):
    return pickle.loads(pickle.dumps(items.state_dict()))


class Wrapper(torch.utils.data.IterableDataset):
    def __init__(self, inner):
        self.inner = inner
        self.state_dict, self.load_state_dict = inner.state_dict, inner.load_state_dict

    def __iter__(self):
        return (dict(item) for item in self.inner)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"workers": 2},
        {"workers": 3, "persistent_workers": True},
        {"workers": 2, "snapshot_every_n_steps": 3},
        {"workers": 2, "wrap": Wrapper},
    ],
)
def test_it_goes_on_with_the_next_batch_each_time(options):
    loader = new_loader()
    loader.set_epoch(3)
    epoch, items, seen = rows_of_items(stateful(loader, **options)), stateful(loader, **options), []
    for taken in 0, 5, 2, len(epoch) - 8, None:
        seen += rows_of_items(islice(items, taken))
        state, loader = saved(items), new_loader()
        items = stateful(loader, **options)
        items.load_state_dict(state)
    assert seen == epoch
    loader.set_epoch(4)  # the last state was of a finished pass
    assert sorted(rows_of_items(items)) == sorted(rows_in(loader)) != sorted(epoch)


def slow_in(number):
    def collate(item):
        time.sleep(0.05 * (torch.utils.data.get_worker_info().id == number))
        return item

    return collate


@pytest.mark.parametrize("slow", [0, 1])
def test_batches_that_come_in_any_order(slow):
    before = stateful(new_loader(), 2, in_order=False, collate_fn=slow_in(slow))
    seen = rows_of_items(islice(before, 7))
    after = stateful(new_loader(), 2, in_order=False, collate_fn=slow_in(1 - slow))
    after.load_state_dict(saved(before))
    assert sorted(chain(*seen, *rows_of_items(after))) == list(range(121))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1)])
def test_one_ranks_state_loads_on_another_number_of_ranks(workers, before, after):
    old = [stateful(new_loader(shard=(rank, before)), workers) for rank in range(before)]
    seen = [rows for items in old for rows in rows_of_items(islice(items, 3))]
    new = [stateful(new_loader(shard=(rank, after)), workers) for rank in range(after)]
    for items in new:
        items.load_state_dict(saved(old[-1]))
    rest = list(map(rows_of_items, new))
    assert len(set(map(len, rest))) == 1
    assert sorted(chain(*seen, *chain(*rest))) == list(range(121))


def prepared(is_stateful=True, **options):
    config = accelerate.DataLoaderConfiguration(use_stateful_dataloader=is_stateful)
    items = torch.utils.data.DataLoader(new_loader().to_torch(), batch_size=None, **options)
    return accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(items)


@pytest.mark.parametrize("workers", [0, 2])
def test_accelerate_goes_on_from_an_epochs_last_step(workers):
    whole, before, after = (prepared(num_workers=workers) for _ in range(3))
    epochs = [rows_of_items(whole) for _ in range(4)]
    list(before)
    for _ in before:
        state = saved(before)
    after.load_state_dict(state)
    assert list(filter(None, (rows_of_items(after) for _ in range(3))))[:2] == epochs[2:]


def test_accelerate_goes_on_after_skipping_batches():
    whole, items = prepared(False), prepared(False)
    epochs = [rows_of_items(whole) for _ in range(3)]
    items.set_epoch(1)
    assert rows_of_items(accelerate.skip_first_batches(items, 2)) == epochs[1][2:]
    assert rows_of_items(items) == epochs[2]
