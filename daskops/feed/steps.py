"""Fit a loader's batches to a framework's steps, or refuse what would lose or repeat rows.

Accelerate joins an item for each process and cuts the whole in equal parts, so those items must
have one width. Under it a batch has the rows of a whole step, and is given in pieces.
"""

from itertools import pairwise
from typing import Any

from daskops.feed.batches import Batch
from daskops.feed.epochs import Dealing, Epochs, Position
from daskops.feed.torch_items import Items
from daskops.feed.trainers import Caller

_UNPREPARED = (
    "keep the DataLoader from accelerator.prepare (for Trainer, return it from "
    "get_train_dataloader), and give the Loader shard=(accelerator.process_index, "
    "accelerator.num_processes)"
)


class Steps:
    def __init__(self, epochs: Epochs, items: Items, caller: Caller) -> None:
        self._epochs, self._items, self.caller = epochs, items, caller
        first, processes = epochs.first, max(caller.processes, 1)
        self._is_regrouped = processes > 1 or caller.wants_rows
        self._pieces = processes * (caller.batch_size or 1) if self._is_regrouped else 1
        size = self._pieces * (1 if caller.wants_rows else first.size or 1)
        self.rank, ranks = first.shard or (None if caller.processes else caller.shard) or (0, 0)
        varies = first.max_tokens is not None and first.seed is not None
        self.dealing = Dealing(
            ranks, size if self._is_regrouped else None, caller.measures_once and varies
        )
        # The pieces of a step must follow one another. And a StatefulDataLoader that takes batches
        # as they come resumes by skipping some number of them, which must be the same ones.
        is_racing = caller.is_stateful and not caller.is_in_order
        self.needs_one_lane = processes > 1 or is_racing

    def check(self) -> None:
        first, caller = self._epochs.first, self.caller
        if caller.doubt and (first.shard is None or caller.is_prepared):
            raise ValueError(
                f"{caller.doubt}; {_UNPREPARED}. To leave all sharding to the framework, pass "
                "shard=(0, 1)"
            )
        if caller.masking_collator and self._items.is_packed:
            raise ValueError(
                f"{caller.masking_collator} would let packed documents see each other; give "
                "Trainer data_collator=transformers.default_data_collator"
            )
        if not self._is_regrouped:
            return
        dealer = "Trainer" if caller.wants_rows else "Accelerate"
        if self.dealing.ranks > 1:
            raise ValueError(
                f"{dealer} shards these batches too, which would lose rows; leave out shard=, or "
                f"{_UNPREPARED}"
            )
        if first.max_tokens is not None or self._items.has_offsets:
            argument = "pad=None" if first.max_tokens is None else "max_tokens="
            raise ValueError(
                f"{dealer} needs batches of one shape, which {argument} does not give; "
                f"{_UNPREPARED}"
            )
        self.check_rows(Position(0, None, self.dealing))

    def check_rows(self, start: Position) -> None:
        """Accelerate fills its last step with rows that it has given before."""
        first, caller = self._epochs.first, self.caller
        if caller.processes < 2 or caller.is_evaluating or first.drop_last or first.shard:
            return
        multiple = caller.processes if caller.dispatches else self._pieces**caller.wants_rows
        if start.left != () and (lacking := -(rows := self._epochs.rows(start)) % multiple):
            raise ValueError(
                f"Accelerate would give {lacking} of the {rows:,} rows twice, to fill the last "
                f"step of its {caller.processes} processes. To leave that step out, pass "
                "drop_last=True; to allow it, pass shard=(0, 1). To have each row once, "
                f"{_UNPREPARED}"
            )

    def check_resuming(self, start: Position) -> None:
        before = start.dealing.ranks or 1 if start.dealing and start.left else None
        if self.caller.restores_steps and before is not None and before < self.dealing.ranks:
            raise ValueError(
                f"the state is from the middle of an epoch of {before} ranks, and Lightning would "
                f"end that epoch too early on {self.dealing.ranks}; resume from an epoch's end"
            )

    def count(self, epoch: int) -> int:
        """The items of a whole epoch."""
        whole = Position(epoch, None, self.dealing)
        items = self._epochs.count(whole) * self._pieces
        return min(items, self._epochs.rows(whole)) if self.caller.wants_rows else items

    def items(self, batch: Batch) -> list[dict[str, Any]]:
        item, caller = self._items.of(batch), self.caller
        rows = len(next(iter(item.values()))) if self._is_regrouped else 0
        if caller.wants_rows:
            return [{name: value[row] for name, value in item.items()} for row in range(rows)]
        is_joined = caller.dispatches and self._is_regrouped
        if is_joined and (lists := [n for n, value in item.items() if isinstance(value, list)]):
            raise ValueError(
                f"Accelerate can send only tensors to other processes, and not the column "
                f"{lists[0]!r}; leave it out, or {_UNPREPARED}"
            )
        items = [item]
        if self._is_regrouped:
            edges = pairwise(rows * piece // self._pieces for piece in range(self._pieces + 1))
            items = [{name: value[a:b] for name, value in item.items()} for a, b in edges]
        if self._items.is_causal and "attention_mask" not in item:
            # With a cache, transformers lets packed documents see each other. Trainer turns it off
            # itself. Accelerate cannot join bools, but passes on an empty tuple, which is false.
            items = [each | {"use_cache": () if is_joined else False} for each in items]
        return items
