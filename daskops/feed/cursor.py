"""Keep a loader's place: where its next pass starts, and how far the present one has come.

A DataLoader's workers share that record with their parent. The first of them to begin a pass
decides where it starts, so they agree however late the others are.
"""

import pickle
import uuid
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from daskops.feed.batches import Batch
from daskops.feed.epochs import Dealing, Epochs, Position, left_after
from daskops.feed.saved_states import SavedStates
from daskops.feed.shared_value import SharedValue
from daskops.feed.trainers import Caller
from daskops.plan.pickle_order import nodes_behind

_PASSES_KEPT = 4  # a worker of an earlier one has been left behind by its DataLoader
_USE_STATEFUL = "use the state_dict of torchdata's StatefulDataLoader"


@dataclass
class _Pass:
    start: Position
    given: list[int]
    """How many batches each lane has given."""
    prefetch: int
    is_ahead: bool
    """Whether it may have given batches that the training loop has not had."""
    is_in_turn: bool
    """Whether a count of the batches that the loop has had tells which they were."""
    ended: set[int] = field(default_factory=set)
    """The lanes that have given all that they have."""

    @property
    def has_ended(self) -> bool:
        return len(self.ended) == len(self.given)

    @property
    def is_used(self) -> bool:
        """Whether it has gone further than an iterator does that is only made."""
        return max(self.given) > self.prefetch or self.has_ended


@dataclass
class _Record:
    start: Position
    is_told: bool
    """Whether `start` was set by the user, and no pass has used it yet."""
    lead: int = 0
    """How far our epochs are ahead of a framework's count, which may have begun again at 0."""
    passes: dict[Hashable, _Pass] = field(default_factory=dict)
    present: Hashable = None

    def move_to(self, start: Position) -> None:
        self.start, self.is_told, self.present = start, True, None

    def next_start(self, caller: Caller) -> Position:
        """What the user has said comes before a framework's count."""
        if caller.epoch is None or (self.is_told and not is_outdated(self.start, caller)):
            return self.start
        epoch = max(caller.epoch + self.lead, 0)
        last = next(reversed(self.passes.values()), None)
        # Accelerate does not count a pass that `skip_first_batches` made, or a state had finished.
        is_done = last is not None and last.has_ended and last.start.epoch == epoch
        return Position(epoch + (is_done and caller.is_prepared and not caller.measures_once))


def is_outdated(position: Position, caller: Caller) -> bool:
    """Whether a framework that was restored has gone on to a later epoch."""
    is_later = caller.restores_steps and (caller.epoch or 0) > position.epoch
    return is_later and position.left is not None


class Cursor:
    def __init__(self, epochs: Epochs, start: Position) -> None:
        self.epochs, self.states = epochs, SavedStates(epochs)
        self.record = SharedValue(_Record(start, is_told=start.left is not None))

    def next_start(self, caller: Caller) -> Position:
        with self.record.locked() as record:
            return record.next_start(caller)

    def load(self, state: Mapping[str, Any]) -> None:
        start = self.states.position_in(state)
        with self.record.locked() as record:
            record.move_to(start)

    def set_epoch(self, epoch: int) -> None:
        with self.record.locked() as record:
            present = record.passes.get(record.present)
            if epoch != record.start.epoch:
                record.move_to(Position(epoch))
            elif present is None or present.is_used:  # else it is about to be
                record.move_to(record.start)

    def begin(
        self,
        key: Hashable,
        dealing: Dealing,
        caller: Caller,
        lanes: int = 1,
        resumed: Position | None = None,
    ) -> Position:
        """Where the pass of this key starts. With `resumed`, a StatefulDataLoader has said so."""
        with self.record.locked() as record:
            if key not in record.passes:
                if resumed is not None:
                    if record.is_told and record.start.epoch != resumed.epoch:
                        return self.epochs.dealt(resumed, dealing)  # `set_epoch` meant the next
                    record.move_to(resumed if lanes == 1 else Position(resumed.epoch))
                record.start, record.present = record.next_start(caller), key
                if caller.epoch is not None:
                    record.lead = record.start.epoch - caller.epoch
                record.passes = dict(list(record.passes.items())[1 - _PASSES_KEPT :])
                start = self.epochs.dealt(record.start, dealing)
                if record.start.left is None and resumed is None and caller.taken:
                    start = start._replace(left=left_after(start.left or (), caller.taken, lanes))
                record.passes[key] = _Pass(
                    start,
                    given=[0] * lanes,
                    prefetch=caller.prefetch,
                    is_ahead=caller.is_prepared or caller.prefetch > 0,
                    is_in_turn=lanes == 1 or (caller.is_in_order and resumed is None),
                )
            return record.passes[key].start

    def note(self, key: Hashable, lane: int, given: int = 0, ended: bool = False) -> None:
        """A place within an epoch holds for one pass that is used. The next has all of it again."""
        with self.record.locked() as record:
            if (each := record.passes.get(key)) is not None:
                each.given[lane] += given
                each.ended |= {lane} if ended else set()
                if key == record.present and each.is_used:
                    record.start, record.is_told = Position(each.start.epoch), False

    def expect_pass(self) -> None:
        """An iterator was made. It may never be used, so only a finished pass is forgotten."""
        with self.record.locked() as record:
            present = record.passes.get(record.present)
            if present and sum(present.given) == sum(map(len, present.start.left or ())):
                record.present = None

    def batches(self) -> Iterator[Batch]:
        key, (rank, ranks) = uuid.uuid4().int, self.epochs.first.shard or (0, 0)
        for batch in self.epochs.batches(self.begin(key, Dealing(ranks), Caller()), rank):
            self.note(key, 0, given=1)
            yield batch
        self.note(key, 0, ended=True)

    def position(self, taken: int | None) -> Position:
        """After the batches that this pass has given, or after so many of them."""
        with self.record.locked() as record:
            start, present = record.start, record.passes.get(record.present)
        if present is None:
            if taken:
                raise ValueError(f"taken={taken}, but no pass over this epoch has begun")
            return start
        if not present.is_in_turn:
            raise ValueError(
                "the workers' batches did not come in turn, so the loader cannot tell which were "
                f"used; {_USE_STATEFUL}"
            )
        if taken is None and present.is_ahead:
            raise ValueError(
                "a DataLoader's workers and Accelerate read ahead, so the loader cannot tell which "
                f"batches were used; {_USE_STATEFUL}, or give state_dict(taken=) how many"
            )
        taken = present.given[0] if taken is None else taken
        lanes = len(present.given)
        if any(len(range(lane, taken, lanes)) > n for lane, n in enumerate(present.given)):
            raise ValueError(
                f"taken={taken} is more than this pass has given in this process; count the "
                "batches since it began or was resumed"
            )
        return present.start._replace(left=left_after(present.start.left or (), taken, lanes))

    def __getstate__(self) -> dict[str, Any]:
        # Users' functions need cloudpickle, which multiprocessing does not use.
        plans = cloudpickle.dumps((nodes_behind(self.epochs), self.epochs, self.states))
        return {"plans": plans, "record": self.record}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _, self.epochs, self.states = pickle.loads(state["plans"])
        self.record = state["record"]
