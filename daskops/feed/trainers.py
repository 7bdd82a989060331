"""Learn which framework is asking a dataset for batches, and what it will do with them.

None of them tells an IterableDataset. Accelerate deals out what rank 0 reads, so a dataset that
shards too loses rows. Lightning never says that an epoch has begun. Both are on the call stack when
they ask, so their settings are read from there. Nothing of theirs is imported or changed.
"""

import inspect
import math
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from types import FrameType
from typing import Any

_DATALOADERS = "torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"
_LIGHTNING = "lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"
_TEAMS: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_NUMBERS = count()


@dataclass
class Caller:
    """By default, a loop that was written by hand."""

    shard: tuple[int, int] | None = None
    """This process among those that each want other rows, if there are several."""
    epoch: int | None = None
    """The framework's own count."""
    measures_once: bool = False
    """Whether it takes the first epoch's length for that of all."""
    restores_steps: bool = False
    """Whether its checkpoints restore its counts of epochs and of batches."""
    taken: int = 0
    """The batches of this epoch that its checkpoint had used. It will ask only for the rest."""
    doubt: str = ""
    """Why it cannot be told how the batches will be shared, if so."""

    # The DataLoader
    team: int | None = None
    """A number for the workers that it is starting."""
    prefetch: int = 0
    """How many batches each worker is asked for before any is used."""
    batch_size: int | None = None
    is_in_order: bool = True
    is_stateful: bool = False

    # Accelerate
    is_prepared: bool = False
    """Whether it drives the DataLoader. It then reads one step ahead."""
    is_starting: bool = False
    """Whether it is beginning a pass, and calls `set_epoch` unasked."""
    processes: int = 0
    """Among how many it deals the batches; 0 if it works in one process."""
    dispatches: bool = False
    """Whether it joins an item for each process on rank 0, and cuts that in equal parts."""
    wants_rows: bool = False
    """Whether a collator will take each item for one row."""
    masking_collator: str = ""
    """The name of one of transformers' collators that adds an attention mask, if it is used."""
    is_evaluating: bool = False
    """Whether Trainer will drop the rows that Accelerate repeats to fill its last step."""

    @property
    def is_idle(self) -> bool:
        """Whether this process reads nothing, since Accelerate sends it rank 0's batches."""
        return self.dispatches and self.processes > 1 and bool(self.shard and self.shard[0])


def in_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _frames() -> Iterator[FrameType]:
    """From the outermost on, so that a nearer framework has the last word."""
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        frames.append(frame)
    return reversed(frames)


def _accelerate_processes() -> int:
    state = sys.modules.get("accelerate.state")
    return state.PartialState().num_processes if state and state.is_initialized() else 1


def _note_dataloader(caller: Caller, loader: Any) -> None:
    caller.batch_size, caller.prefetch = loader.batch_size, loader.prefetch_factor or 0
    caller.is_in_order = getattr(loader, "in_order", True) or loader.num_workers < 2


def _note_accelerate(caller: Caller, loader: Any, dataset: object) -> None:
    kind, processes = type(loader).__name__, _accelerate_processes()
    if kind in ("SkipDataLoader", "IterableDatasetShard"):  # the first shards nothing
        return
    if kind not in ("DataLoaderDispatcher", "DataLoaderShard"):
        caller.doubt = f"Accelerate's {kind} is not known to daskops" * (processes > 1)
        return
    _note_dataloader(caller, loader)
    caller.is_prepared, caller.epoch = True, getattr(loader, "iteration", 0)
    caller.dispatches = kind == "DataLoaderDispatcher"
    dealer, inner = loader, loader.dataset
    if type(inner).__name__ == "IterableDatasetShard":
        dealer, inner, caller.processes = inner, inner.dataset, inner.num_processes
    elif processes > 1:  # under tensor parallelism all ranks have the same batch
        is_dealt = caller.dispatches and not getattr(loader, "submesh_tp", None)
        caller.processes = processes if is_dealt else 1
    if caller.processes > 1 and getattr(dealer, "split_batches", False):
        caller.doubt = "Accelerate's split_batches=True may drop rows"
    collator = getattr(loader.collate_fn, "data_collator", loader.collate_fn)
    is_theirs = getattr(collator, "__module__", "").startswith("transformers.")
    # With a batch size of 1, the user's own collator may just hand on a whole batch.
    least_rows = 1 if is_theirs else 2 if caller.measures_once else math.inf
    caller.wants_rows = inner is dataset and (loader.batch_size or 0) >= least_rows
    name = getattr(collator, "__name__", type(collator).__name__)
    caller.masking_collator = name if is_theirs and "default" not in name.lower() else ""


def _note_lightning(caller: Caller, trainer: Any) -> None:
    # When it resumes, it makes its iterator before `current_epoch` counts an epoch that had ended.
    epochs = trainer.fit_loop.epoch_progress.current
    caller.epoch = epochs.started if trainer.is_last_batch else epochs.processed
    caller.measures_once = caller.restores_steps = True
    if trainer.training and trainer.fit_loop.restarting and caller.epoch < epochs.started:
        caller.taken = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
    caller.shard = (ranks["rank"], ranks["num_replicas"]) if ranks["num_replicas"] > 1 else None


def caller_of(dataset: object) -> Caller:
    caller, ranks = Caller(), sys.modules["torch"].distributed
    if ranks.is_available() and ranks.is_initialized() and ranks.get_world_size() > 1:
        caller.shard = ranks.get_rank(), ranks.get_world_size()
    for frame in _frames():
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module == "transformers.trainer":
            caller.measures_once = True
            caller.epoch = frame.f_locals.get("epoch", caller.epoch)
            caller.is_evaluating |= function in ("evaluate", "predict")
        elif module in _LIGHTNING and "self" in frame.f_locals:
            _note_lightning(caller, frame.f_locals["self"])
        elif module == "accelerate.data_loader" and "self" in frame.f_locals:
            _note_accelerate(caller, frame.f_locals["self"], dataset)
            caller.is_starting |= function == "__iter__"
        elif module in _DATALOADERS:
            caller.is_stateful |= module.startswith("torchdata")
            if function == "__init__" and (loader := frame.f_locals.get("loader")) is not None:
                _note_dataloader(caller, loader)
                if loader.num_workers:
                    caller.team = _TEAMS.setdefault(frame.f_locals["self"], next(_NUMBERS))
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main or caller.is_prepared) and _accelerate_processes() > 1:
        caller.doubt = "on this thread it cannot be seen whether Accelerate shards the batches"
    return caller
