"""A loader as PyTorch's IterableDataset, which fits what it gives to the framework that asks."""

import os
import uuid
import weakref
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from daskops.feed.cursor import Cursor, is_outdated
from daskops.feed.epochs import Position, cut, lanes
from daskops.feed.steps import Steps
from daskops.feed.torch_items import Items, WorkerItem
from daskops.feed.trainers import Caller, caller_of, in_worker


class _Lane:
    """One process's share of one pass."""

    def __init__(
        self, cursor: Cursor, steps: Steps, key: Hashable, resumed: Position | None
    ) -> None:
        self._cursor, self._steps, self._key = cursor, steps, key
        self._resumed = None if resumed and is_outdated(resumed, steps.caller) else resumed
        worker = torch.utils.data.get_worker_info()
        self._number = 0 if worker is None else worker.id
        self._lanes = 1 if worker is None or steps.needs_one_lane else worker.num_workers
        self._start: Position | None = None
        self._given = 0
        self.is_idle = steps.caller.is_idle

    def begin(self) -> Position:
        if self._start is None:
            steps, resumed = self._steps, self._resumed
            start = resumed or self._cursor.next_start(steps.caller)
            steps.check_resuming(start)
            if self._number >= self._lanes:
                start = resumed or Position(start.epoch, ())
            else:
                start = self._cursor.begin(
                    self._key, steps.dealing, steps.caller, self._lanes, resumed
                )
                start = start._replace(left=lanes(start.left or (), self._lanes)[self._number])
            self._start = self._cursor.epochs.dealt(resumed, steps.dealing) if resumed else start
            steps.check_rows(self._start)
            if resumed and not self._start.left:  # a StatefulDataLoader may never ask for more
                self._note(ended=True)
        return self._start

    def position(self) -> Position:
        if self._start is None:
            return self._resumed or self._cursor.next_start(self._steps.caller)
        return self._start._replace(left=cut(self._start.left or (), self._given))

    def _note(self, given: int = 0, ended: bool = False) -> None:
        self._given += given
        if self._number < self._lanes:
            self._cursor.note(self._key, self._number, given, ended)

    def items(self) -> Iterator[dict[str, Any]]:
        for batch in self._cursor.epochs.batches(self.begin(), self._steps.rank):
            *items, last = self._steps.items(batch)
            yield from items
            self._note(given=1)  # only now, since Accelerate saves its state within a step
            yield last
        self._note(ended=True)


def _from_a_worker(items: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    try:
        yield from map(WorkerItem, items)
    except ValueError as error:
        if not str(error).startswith("Missing dependency"):  # Dask's words for a future
            raise
        raise ValueError(
            "a DataLoader's workers cannot reach rows that are persisted on a cluster; "
            "use num_workers=0, or write the rows and read them back"
        ) from error


class TorchDataset(torch.utils.data.IterableDataset[dict[str, Any]]):
    def __init__(self, cursor: Cursor, is_causal: bool) -> None:
        self._cursor, self._items = cursor, Items(cursor.epochs.feed, is_causal)
        self._parents_caller: Caller | None = None
        self._passes_in_worker = 0
        self._lane: _Lane | None = None
        self._resumed: Position | None = None
        _DATASETS.add(self)
        len(self)  # measured now, so that each worker need not

    def _caller(self) -> Caller:
        """A worker is told nothing of later epochs, but makes one pass for each."""
        if not in_worker():
            return caller_of(self)
        caller = self._parents_caller or caller_of(self)
        if caller.epoch is None or not self._passes_in_worker:
            return caller
        return replace(caller, epoch=caller.epoch + self._passes_in_worker, taken=0)

    def _steps(self, caller: Caller) -> Steps:
        return Steps(self._cursor.epochs, self._items, caller)

    def before_workers_start(self) -> None:
        if not in_worker() and (caller := caller_of(self)).team is not None:
            self._parents_caller = caller
            self._cursor.record.share()

    def __len__(self) -> int:
        caller = self._caller()
        return self._steps(caller).count(self._cursor.next_start(caller).epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        caller = self._caller()
        steps = self._steps(caller)
        steps.check()
        key: Hashable = uuid.uuid4().int
        if in_worker():
            key = caller.team, self._passes_in_worker
            self._passes_in_worker += 1
        else:
            self._cursor.expect_pass()
        was_finished = self._resumed is not None and self._resumed.left == ()
        self._lane, self._resumed = _Lane(self._cursor, steps, key, self._resumed), None
        # Otherwise nothing changes until a batch is asked for. Accelerate asks only on rank 0.
        if in_worker() or (caller.is_prepared and (was_finished or not caller.is_stateful)):
            self._lane.begin()
        return _from_a_worker(self._lane.items()) if in_worker() else self._lane.items()

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        if (caller := self._caller()).is_starting:  # each rank hears of a refusal, so none waits
            self._steps(caller).check()
        else:
            self._cursor.set_epoch(epoch)

    def state_dict(self, *, taken: int | None = None) -> dict[str, Any]:
        """As `Loader.state_dict`. A StatefulDataLoader gets the place of each of its workers."""
        if self._lane is not None and (in_worker() or caller_of(self).is_stateful):
            state = self._cursor.states.state(self._lane.position())
            return state | {"idle": True} if self._lane.is_idle else state
        return self._cursor.states.state(self._cursor.position(taken))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """As `Loader.load_state_dict`. A StatefulDataLoader's holds only for its next iterator."""
        if in_worker() or caller_of(self).is_stateful:
            if state.get("idle") and not self._caller().is_idle:
                raise ValueError(
                    "the state is from a rank that read nothing, so it has no place: Accelerate "
                    "reads on rank 0, but save_state has all ranks write one file. Save rank 0's "
                    "state_dict(), or keep a StatefulDataLoader from accelerator.prepare and give "
                    "it to register_for_checkpointing"
                )
            self._resumed = self._cursor.states.position_in(state)
        else:
            self._cursor.load(state)

    def __getstate__(self) -> dict[str, Any]:
        self.before_workers_start()
        return vars(self) | {"_lane": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _DATASETS.add(self)


_DATASETS: weakref.WeakSet[TorchDataset] = weakref.WeakSet()


def _before_fork() -> None:
    for dataset in list(_DATASETS):
        dataset.before_workers_start()


os.register_at_fork(before=_before_fork)
