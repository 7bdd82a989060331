"""Keep a loader's place: where its next pass starts, and how far the present one has come."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cloudpickle

from daskops.feed.batches import Batch
from daskops.feed.epochs import Epochs, Position, Shard, cut, left_after, ranks_of
from daskops.plan.pickle_order import nodes_behind


class Activity(NamedTuple):
    """What other processes have done since they were given a start."""

    passes: int
    workers: int
    ranks: int


class Workers(Protocol):
    """Other processes that make passes for a cursor."""

    def publish(self, start: Position) -> None: ...

    def activity(self) -> Activity: ...


@dataclass
class _Iteration:
    start: Position
    taken: int = 0


class Cursor:
    def __init__(self, epochs: Epochs, start: Position) -> None:
        self.epochs, self._start = epochs, start
        self._pass: _Iteration | None = None
        self.workers: Any = None

    @property
    def epoch(self) -> int:
        return self._start.epoch

    def share(self, new_workers: Callable[[], Workers]) -> Any:
        if self.workers is None:
            self.workers = new_workers()
            self.workers.publish(self._start)
        return self.workers

    def _activity(self) -> Activity:
        return Activity(0, 0, 0) if self.workers is None else self.workers.activity()

    def _next_start(self) -> Position:
        """A place within an epoch holds for one pass. The next has all of it again."""
        return Position(self.epoch) if self._activity().passes else self._start

    def move_to(self, start: Position) -> None:
        self._start, self._pass = start, None
        if self.workers is not None:
            self.workers.publish(start)

    def set_epoch(self, epoch: int) -> None:
        self.move_to(self._next_start() if epoch == self.epoch else Position(epoch))

    def _spelled_out(self, position: Position, shard: Shard) -> Position:
        return Position(position.epoch, self.epochs.left(position, shard), ranks_of(shard))

    def iterate(self, shard: Shard) -> Iterator[Batch]:
        present = _Iteration(self._spelled_out(self._next_start(), shard))
        self.move_to(Position(self.epoch))
        self._pass = present

        def counted() -> Iterator[Batch]:
            for batch in self.epochs.batches(present.start, shard):
                present.taken += 1
                yield batch

        return counted()

    def position(self, taken: int | None) -> Position:
        """After the batches that this pass has given, or after so many of them."""
        passes, workers, ranks = self._activity()
        if passes:
            if taken is None:
                warnings.warn(
                    "a DataLoader's workers read ahead, so the loader cannot tell which batches "
                    "were used, and this state repeats the pass; give state_dict(taken=) how many",
                    stacklevel=3,
                )
            shard = self.epochs.shard or (None if ranks == 1 else (0, ranks))
            start = self._spelled_out(self._start if passes == 1 else Position(self.epoch), shard)
            return start._replace(left=left_after(start.left or (), taken or 0, workers))
        if self._pass is None:
            if taken:
                raise ValueError(f"taken={taken}, but no pass over this epoch has begun")
            return self._start
        start = self._pass.start
        taken = self._pass.taken if taken is None else taken
        return start._replace(left=cut(start.left or (), taken))

    def __getstate__(self) -> dict[str, Any]:
        # Users' functions need cloudpickle, which multiprocessing does not use.
        epochs = cloudpickle.dumps((nodes_behind(self.epochs), self.epochs))
        return vars(self) | {"epochs": epochs, "workers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, epochs=pickle.loads(state["epochs"])[1])
