"""One of two ranks on gloo, which runs every job and saves the rows that each of its epochs had.

python -m tests.training.rank FOLDER RANK
"""

import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import accelerate
import lightning
import torch
import transformers
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import daskops as do
from tests.training.test_causal_lm import tiny_model

ROWS = 46


def loader(size=4, rows=ROWS, **options):
    """Each row's tokens are its number plus 1."""
    ids = [[row + 1] * (2 + row * 5 % 7) for row in range(rows)]
    return do.Loader(do.table({"input_ids": ids}, blocksize=400), size, seed=0, **options)


def rows_in(item):
    return (item["input_ids"][:, 0] - 1).tolist()


def epoch_of(items):
    return [row for item in items for row in rows_in(item)]


def plain(source, kind=DataLoader, **options):
    return kind(source.to_torch(), **{"batch_size": None} | options)


def accelerator(**settings):
    config = accelerate.DataLoaderConfiguration(**settings)
    return accelerate.Accelerator(cpu=True, dataloader_config=config)


def accelerated(source, settings=None, **options):
    items = accelerator(**settings or {}).prepare(plain(source, **options))
    epochs = [list(items) for _ in range(2)]
    assert len(items) == len(epochs[0])
    return list(map(epoch_of, epochs))


def unprepared(source):
    accelerator()
    epochs = []
    for epoch in range(2):
        source.set_epoch(epoch)
        epochs.append(epoch_of(plain(source)))
    return epochs


def on_a_thread():
    accelerator()
    return ThreadPoolExecutor(1).submit(epoch_of, loader().to_torch()).result()


def accelerate_resumed_by_count():
    first, second = loader(), loader()
    first.set_epoch(3)
    seen = epoch_of(islice(accelerator().prepare(plain(first)), 2))
    state = [first.state_dict(taken=2) if torch.distributed.get_rank() == 0 else None]
    torch.distributed.broadcast_object_list(state)
    second.load_state_dict(state[0])
    items = accelerator().prepare(plain(second))
    epochs = [seen + epoch_of(items), epoch_of(items)]
    assert second.epoch == 4 or torch.distributed.get_rank()  # only rank 0 reads
    return epochs


def accelerate_resumed_statefully(workers):
    before, after = (
        accelerator(use_stateful_dataloader=True).prepare(plain(loader(), num_workers=workers))
        for _ in range(2)
    )
    seen = epoch_of(islice(before, 2))
    after.load_state_dict(before.state_dict())
    return [seen + epoch_of(after), epoch_of(after)]


def accelerate_resumed_from_rank_1():
    before, after = (
        accelerator(use_stateful_dataloader=True).prepare(plain(loader())) for _ in range(2)
    )
    epoch_of(islice(before, 2))
    state = [before.state_dict()]
    torch.distributed.broadcast_object_list(state, 1)
    after.load_state_dict(state[0])
    iter(after.base_dataloader)


def accelerate_registered():
    before, after = (plain(loader(), StatefulDataLoader) for _ in range(2))
    saver, resumer = accelerator(), accelerator()
    saver.register_for_checkpointing(before)
    seen = epoch_of(islice(before, 2))
    saver.save_state("registered")
    saver.wait_for_everyone()
    resumer.register_for_checkpointing(after)
    resumer.load_state("registered")
    epochs = [seen + epoch_of(after)]
    after.dataset.set_epoch(1)
    return [*epochs, epoch_of(after)]


def accelerated_packed_lines():
    rows = do.table({"input_ids": [[1, 2, 3], [4, 5]] * 4})
    lines = do.pack(rows, 5, split=False, positions="position_ids")
    items = DataLoader(do.Loader(lines, 2).to_torch(causal_lm=True), batch_size=None)
    (item,), model = accelerator().prepare(items), tiny_model()
    alone = model(torch.tensor([[4, 5]])).logits[0]
    return torch.allclose(model(**item).logits[0, 3:], alone, atol=1e-5)


class OwnLoader(transformers.Trainer):
    def get_train_dataloader(self):
        return DataLoader(self.train_dataset, batch_size=None)


def trained(source, kind=transformers.Trainer, collator=None, stop=None, **arguments):
    """With `stop`, training ends after so many steps, and is resumed."""
    epochs = defaultdict(list)

    def run(max_steps, checkpoint=None):
        model = tiny_model()
        settings = transformers.TrainingArguments(
            "trained", use_cpu=True, num_train_epochs=3, max_steps=max_steps, **arguments
        )
        dataset = source().to_torch(causal_lm=True)
        trainer = kind(model, settings, collator, dataset)
        model.register_forward_pre_hook(
            lambda _, __, item: epochs[int(trainer.state.epoch)].extend(rows_in(item)),
            with_kwargs=True,
        )
        trainer.train(checkpoint)
        torch.distributed.barrier()

    if stop:
        run(stop)
    run(-1, stop and f"trained/checkpoint-{stop}")
    return list(epochs.values())


def evaluated():
    settings = transformers.TrainingArguments("evaluated", use_cpu=True)
    dataset = loader(rows=ROWS - 1).to_torch(causal_lm=True)
    labels = transformers.Trainer(tiny_model(), settings).predict(dataset).label_ids
    return sorted((labels[:, 1] - 1).tolist())


class Recorder(lightning.LightningModule):
    def __init__(self, epochs):
        super().__init__()
        self.epochs, self.layer = epochs, torch.nn.Linear(1, 1)

    def training_step(self, item):
        self.epochs[self.current_epoch] += rows_in(item)
        return self.layer(item["input_ids"][:, :1].float()).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


def fitted(source, saving=None, stop=None, **options):
    """With `saving`, the epochs are those before a checkpoint and after resuming from it."""
    epochs = defaultdict(list)

    def fit(checkpoint=None, **limits):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            ".", "last", enable_version_counter=False, **saving or {}
        )
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, logger=False, callbacks=[saver], **limits
        )
        trainer.fit(Recorder(epochs), plain(source(), **options), ckpt_path=checkpoint)

    if stop:
        fit(**stop)
    fit(stop and "last.ckpt", max_epochs=8 if source is BUDGET else 3)
    return list(epochs.values())


BUDGET = partial(loader, None, max_tokens=16)
PERSISTENT = {"num_workers": 2, "persistent_workers": True}
FIRST = {"collator": lambda items: items[0], "per_device_train_batch_size": 1}
MIDWAY = {"saving": {"every_n_train_steps": 8}, "stop": {"max_steps": 8}}
LAST_BATCH = {"saving": {"every_n_train_steps": 6}, "stop": {"max_steps": 6}}
STATEFUL = {"kind": StatefulDataLoader}

# Each gives the rows of two or more epochs.
WHOLE = {
    "accelerate": lambda: accelerated(loader()),
    "accelerate, buckets and workers": lambda: accelerated(loader(bucket=True), **PERSISTENT),
    "accelerate, spawned": lambda: accelerated(
        loader(), num_workers=1, persistent_workers=True, multiprocessing_context="spawn"
    ),
    "accelerate, each rank reading": lambda: accelerated(
        loader(), {"dispatch_batches": False}, batch_size=1, collate_fn=FIRST["collator"]
    ),
    "accelerate, unprepared": lambda: unprepared(BUDGET()),
    "accelerate, resumed by count": accelerate_resumed_by_count,
    "accelerate, stateful": partial(accelerate_resumed_statefully, 0),
    "accelerate, stateful workers": partial(accelerate_resumed_statefully, 2),
    "accelerate, registered": accelerate_registered,
    "trainer": lambda: trained(loader),
    "trainer, workers": lambda: trained(partial(loader, bucket=True), dataloader_num_workers=2),
    "trainer, whole batches": lambda: trained(loader, **FIRST),
    "trainer, own collator": lambda: trained(
        loader, collator=lambda rows: transformers.default_data_collator(rows)
    ),
    "trainer, own loader": lambda: trained(BUDGET, OwnLoader),
    "trainer, resumed": lambda: trained(loader, stop=4),
    "lightning": lambda: fitted(loader),
    "lightning, workers": lambda: fitted(loader, num_workers=2),
    "lightning, persistent workers": lambda: fitted(loader, **PERSISTENT),
    "lightning, budget": lambda: fitted(BUDGET),
    "lightning, resumed": lambda: fitted(loader, stop={"max_epochs": 1}),
    "lightning, last batch": lambda: fitted(loader, **LAST_BATCH),
    "lightning, stateful last batch": lambda: fitted(loader, **LAST_BATCH, **STATEFUL),
    "lightning, stateful": lambda: fitted(loader, stop={"max_epochs": 1}, **STATEFUL),
    "lightning, stateful workers": lambda: fitted(
        loader, stop={"max_epochs": 1}, **STATEFUL, **PERSISTENT
    ),
    "lightning, midway": lambda: fitted(loader, **MIDWAY),
    "lightning, midway with workers": lambda: fitted(loader, **MIDWAY, **PERSISTENT),
    "lightning, stateful midway": lambda: fitted(loader, **MIDWAY, **STATEFUL),
    "lightning, stateful midway with workers": lambda: fitted(
        loader, **MIDWAY, **STATEFUL, num_workers=2
    ),
}
REFUSED = {
    "1 of the 45 rows twice": lambda: accelerated(loader(rows=45)),
    "max_tokens=": lambda: accelerated(BUDGET(), num_workers=1),
    "pad=None": lambda: accelerated(loader(pad=None)),
    "shards these batches too": lambda: accelerated(loader(shard=(0, 2))),
    "on this thread": on_a_thread,
    "split_batches": lambda: trained(loader, accelerator_config={"split_batches": True}),
}
OTHERS = {
    "filled": lambda: accelerated(loader(rows=45, shard=(0, 1))),
    "dropped": lambda: accelerated(loader(rows=45, drop_last=True)),
    "packed": accelerated_packed_lines,
    "evaluated": evaluated,
    "idle": accelerate_resumed_from_rank_1,
}


def main(folder, rank):
    os.chdir(folder)
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    results = {}
    for name, job in (REFUSED | OTHERS | WHOLE).items():
        print("##", name, flush=True)
        try:
            results[name] = job()
        except ValueError as error:
            results[name] = str(error)
    with open(f"{rank}.json", "w") as file:
        json.dump(results, file)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
