"""Reduce a stream's blocks to one, a few at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import GraphNode, Task, TaskRef

from daskops.columns import tree
from daskops.graph import streams
from daskops.graph.streams import Exchange, Exchanged, Stream


class _Fold(Exchange):
    count = 1
    reduces = True

    def __init__(self, label: str, merge: Callable[..., Any], width: int) -> None:
        self.label, self.token = label, f"{label} {width}"
        self._merge, self._width = merge, width
        self.takes_bundles = merge is _concatenated

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        """A tree in which each task merges `width` neighbours."""
        tasks: dict[Any, GraphNode] = {}
        level: list[Any] = [(inputs[0].name, block) for block in range(inputs[0].count)]
        while (name, 0) not in tasks:
            groups = [level[at : at + self._width] for at in range(0, len(level), self._width)]
            inner = [(name, len(level), i) for i in range(len(groups))]
            level = inner if len(inner) > 1 else [(name, 0)]
            for key, group in zip(level, groups):
                tasks[key] = Task(key, self._merge, *map(TaskRef, group))
        return tasks


def folded(label: str, merge: Callable[..., Any], stream: Stream) -> Stream:
    """A stream of one block. `merge` makes one block of several, and `label` stands for it."""
    return stream if stream.count == 1 else streams.exchanged(_Fold(label, merge, 8), stream)


def _concatenated(*blocks: tree.Chunk) -> tree.Chunk:
    return tree.concat(blocks)


def gathered(summaries: Stream) -> Stream:
    """One array of a stream of small arrays.

    All the summaries of the same rows that a computation needs are made by one task a block.
    Nothing is merged on the way, so a result does not depend on the shape of the tree.
    """
    # Dask takes a task's inputs in any order. Where neighbouring blocks are cut from the same ones,
    # a narrow tree keeps them together, or the parts that are left over would pile up.
    steps = streams.upstream([summaries], is_last=lambda step: step.ends_pass)
    is_recut = any(isinstance(step, Exchanged) and not step.ends_pass for step in steps)
    return streams.exchanged(_Fold("gather", _concatenated, 4 if is_recut else 64), summaries)
