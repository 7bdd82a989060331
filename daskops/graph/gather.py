"""Make new blocks from parts of old ones."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import GraphNode, Task, TaskRef
from dask.tokenize import tokenize

from daskops.columns import tree
from daskops.columns.tree import Chunk, Selector
from daskops.graph import streams
from daskops.graph.streams import Exchange, Exchanged, Stream
from daskops.kernels.block_cuts import Counts
from daskops.kernels.ndarrays import NDArray


class Part(NamedTuple):
    """Some rows of one old block."""

    block: int
    size: int
    """The rows that the old block should have."""
    selector: Selector | range | None = None
    """None takes them all."""

    @property
    def is_most(self) -> bool:
        """Whether it is so much of the block that cutting it out first would save nothing."""
        selector = self.selector
        return selector is None or (
            isinstance(selector, slice) and 2 * (selector.stop - selector.start) >= self.size
        )


class BlockParts(NamedTuple):
    """How to make one new block."""

    parts: list[Part]
    first_row: int | None
    order: NDArray | Callable[[], NDArray] | None = None
    """Applied once the parts are joined. A function keeps it out of the graph."""


def parts_between(offsets: NDArray, start: int, stop: int) -> list[Part]:
    """Some rows of the blocks that have these edges. No rows are an empty part of the first."""
    first, last = np.searchsorted(offsets, [start, stop - 1], side="right") - 1
    parts = []
    for block in range(first, last + 1):
        begin, end = offsets[block : block + 2].tolist()
        rows = slice(max(start - begin, 0), min(stop, end) - begin)
        parts.append(Part(block, end - begin, None if rows == slice(0, end - begin) else rows))
    return [part for part in parts if part.size] or [Part(0, int(offsets[1]), slice(0, 0))]


def _require_size(part: Part, chunk: Chunk) -> None:
    if (actual := tree.count_rows(chunk)) != part.size:
        raise ValueError(
            f"a block had {part.size} entries when its size was computed and has {actual} now; "
            "persist() a list that depends on random numbers or on changing data"
        )


def _cut_out(part: Part | None, chunk: Chunk, may_be_view: bool = False) -> Chunk:
    if part is None:
        return chunk
    _require_size(part, chunk)
    if may_be_view and isinstance(chunk, np.ndarray) and isinstance(part.selector, slice):
        return chunk[part.selector]
    return tree.take(chunk, part.selector)


def _assemble(recipe: BlockParts, *taken: Chunk) -> Chunk:
    will_be_copied = len(taken) > 1
    parts = [_cut_out(part, chunk, will_be_copied) for part, chunk in zip(recipe.parts, taken)]
    order = recipe.order() if callable(recipe.order) else recipe.order
    return tree.renumbered(tree.take(tree.concat(parts), order), recipe.first_row)


def _side_by_side(recipe: BlockParts, *blocks: Chunk) -> list[tuple[Chunk, Any]]:
    for part, chunk in zip(recipe.parts, blocks):
        if part is not None:
            _require_size(part, chunk)
    return [(chunk, part and part.selector) for part, chunk in zip(recipe.parts, blocks)]


class Gather(Exchange):
    """A new block for each recipe. Small parts are cut out before they travel."""

    def __init__(
        self,
        label: str,
        recipes: Sequence[BlockParts],
        token: Any,
        assemble: Callable[..., Any] = _assemble,
    ) -> None:
        self.label = label
        self.token = tokenize(label, token)
        self.count = len(recipes)
        self.recipes = recipes
        self._assemble = assemble
        self.takes_bundles = assemble is _assemble

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        layer: dict[Any, GraphNode] = {}
        for i, recipe in enumerate(self.recipes):
            references, parts = [], []
            for j, part in enumerate(recipe.parts):
                key: tuple[Any, ...] = (inputs[0].name, part.block)
                is_cut_first = len(recipe.parts) > 1 and not part.is_most
                if is_cut_first:
                    whole = TaskRef(key)
                    key = (f"part-of-{name}", i, j)
                    layer[key] = Task(key, _cut_out, part, whole)
                references.append(TaskRef(key))
                parts.append(None if is_cut_first else part)
            remaining = recipe._replace(parts=parts)  # type: ignore[arg-type]
            layer[name, i] = Task((name, i), self._assemble, remaining, *references)
        return layer

    def __call__(self, stream: Stream) -> Stream:
        stays = stream.count == self.count and all(
            [part.block for part in recipe.parts] == [i] for i, recipe in enumerate(self.recipes)
        )
        if stays:  # so that it fuses with the steps around it
            return streams.apply(
                self.label, self._assemble, stream, each=self.recipes, token=self.token
            )
        return streams.exchanged(self, stream)

    def carried(self, counts: Sequence[int]) -> Counts | None:
        """A number for each old block, summed for each new one, unless a block is split."""
        parts = [recipe.parts for recipe in self.recipes]
        if any(part.selector is not None for of_block in parts for part in of_block):
            return None
        return tuple(sum(counts[part.block] for part in of_block) for of_block in parts)


def recutting(have: Counts, want: Counts) -> Gather:
    """The same rows in blocks of other sizes. Rows past the end of `want` are dropped."""
    recipes = []
    block = 0
    used = 0
    first_row = 0
    for count in want:
        parts = []
        left = count
        # Blocks planned as empty still run, so that a wrong plan is noticed.
        while block < len(have) and (left or not have[block]):
            size = min(left, have[block] - used)
            selector = None if size == have[block] else slice(used, used + size)
            parts.append(Part(block, have[block], selector))
            left = left - size
            used = used + size
            if used == have[block]:
                block = block + 1
                used = 0
        nearest = min(block, len(have) - 1)
        recipes.append(BlockParts(parts or [Part(nearest, have[nearest], slice(0, 0))], first_row))
        first_row += count
    return Gather("recut", recipes, (have, want))


def recut_stream(stream: Stream, have: Counts, want: Counts) -> Stream:
    return stream if have == want else recutting(have, want)(stream)


def recut_in_parts(stream: Stream, have: Counts, want: Counts) -> Stream:
    """For a step that copies the rows anyway, each new block is left as a list of its parts.

    A part is a chunk, and the slice of its rows that is meant, or None for all.
    """
    return Gather("parts", recutting(have, want).recipes, (have, want), _side_by_side)(stream)


class _Chain(Exchange):
    """The blocks of several streams, one stream after another."""

    label = "concatenate"
    takes_bundles = True

    def __init__(self, token: str, count: int, sizes: Counts | None) -> None:
        self.token, self.count, self._sizes = token, count, sizes

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        keys = [(stream.name, i) for stream in inputs for i in range(stream.count)]
        firsts = [None] * len(keys) if self._sizes is None else accumulate(self._sizes, initial=0)
        return {
            (name, i): Task((name, i), tree.renumbered, TaskRef(key), first)
            for i, (key, first) in enumerate(zip(keys, firsts))
        }


def chained(inputs: Sequence[Stream], sizes: Counts | None) -> Stream:
    """Chains among the inputs are opened, so that appending in a loop adds no layer each time."""
    flat: list[Stream] = []
    shapes = []
    for stream in inputs:
        if isinstance(stream, Exchanged) and isinstance(stream.exchange, _Chain):
            flat += stream.inputs
            shapes.append(stream.exchange.token)
        else:
            flat.append(stream)
            shapes.append(str(stream.count))
    token = tokenize(shapes, hash(sizes) if sizes else "")
    chain = _Chain(token, sum(stream.count for stream in inputs), sizes)
    name = f"{chain.label}-{tokenize(token, [stream.name for stream in inputs])}"
    return Exchanged(name=name, count=chain.count, inputs=tuple(flat), exchange=chain)


class Choice(Exchange):
    """The blocks at some positions."""

    label = "choose-blocks"

    def __init__(self, blocks: Sequence[int]) -> None:
        self.token, self.count, self._blocks = tokenize(blocks), len(blocks), blocks

    def tasks(self, name: str, inputs: Sequence[Stream]) -> dict[Any, GraphNode]:
        sources = ((inputs[0].name, block) for block in self._blocks)
        return {
            (name, i): Task((name, i), streams.same, TaskRef(key)) for i, key in enumerate(sources)
        }


def some_blocks(stream: Stream, blocks: Sequence[int]) -> Stream | None:
    """Those at some rising positions. The others are not made. None if there is none."""
    if len(blocks) == stream.count:
        return stream
    return streams.exchanged(Choice(blocks), stream) if blocks else None
