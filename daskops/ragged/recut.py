"""Move rows between blocks. One routine serves blocks of rows, NumPy arrays and Arrow arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from daskops.arrow.columns import take_entries
from daskops.kernels.arrays import NDArray, owned
from daskops.kernels.block import Block, Selector, join_blocks
from daskops.ragged.streams import Counts, Stream, from_layer


class Source(NamedTuple):
    block: int
    selector: Selector | range | None = None  # None takes the whole block
    is_most: bool = False  # so much of the block that cutting it out first would save nothing


class Recipe(NamedTuple):
    """How to make one new block."""

    sources: list[Source]
    first_row: int | None
    order: NDArray | None = None  # applied once the sources are joined


def take(item: Any, selector: Selector | range | None) -> Any:
    """Some rows of a block or an array, in memory of their own."""
    if selector is None:
        return item
    if isinstance(selector, range):
        selector = np.arange(selector.start, selector.stop, selector.step)
    if isinstance(item, Block):
        return item.take(selector)
    return take_entries(item, selector) if isinstance(item, pa.Array) else owned(item[selector])


def join(items: Sequence[Any]) -> Any:
    if len(items) == 1:
        return items[0]
    if isinstance(items[0], Block):
        return join_blocks(items)
    return pa.concat_arrays(items) if isinstance(items[0], pa.Array) else np.concatenate(items)


def _assemble(recipe: Recipe, *items: Any) -> Any:
    parts = [
        # Joining copies, so a view of an array will do.
        item[source.selector]
        if len(items) > 1 and isinstance(item, np.ndarray) and isinstance(source.selector, slice)
        else take(item, source.selector)
        for item, source in zip(items, recipe.sources)
    ]
    whole = take(join(parts), recipe.order)
    return replace(whole, first_row=recipe.first_row) if isinstance(whole, Block) else whole


def gather(label: str, stream: Stream, recipes: Sequence[Recipe], token: Any) -> Stream:
    """A new block for each recipe. Small parts are cut out before they travel."""
    token = tokenize(stream.name, token)
    name = f"{label}-{token}"
    layer: dict[Any, Task] = {}
    for i, recipe in enumerate(recipes):
        inputs, sources = [], []
        for j, source in enumerate(recipe.sources):
            key: tuple[Any, ...] = (stream.name, source.block)
            if len(recipe.sources) > 1 and source.selector is not None and not source.is_most:
                whole, key = TaskRef(key), (f"{label}-part-{token}", i, j)
                layer[key] = Task(key, take, whole, source.selector)
                source = Source(source.block)
            inputs.append(TaskRef(key))
            sources.append(source)
        layer[name, i] = Task((name, i), _assemble, recipe._replace(sources=sources), *inputs)
    return from_layer(name, layer, len(recipes), [stream])


def recut(stream: Stream, have: Counts, want: Counts) -> Stream:
    """The same rows in blocks of other sizes. Rows past the end of `want` are dropped."""
    if have == want:
        return stream
    recipes, block, used, first_row = [], 0, 0, 0
    for count in want:
        sources, left = [], count
        # Blocks planned as empty still run, so that a wrong plan is noticed.
        while block < len(have) and (left or not have[block]):
            size = min(left, have[block] - used)
            selector = None if size == have[block] else slice(used, used + size)
            sources.append(Source(block, selector, is_most=2 * size >= have[block]))
            left, used = left - size, used + size
            if used == have[block]:
                block, used = block + 1, 0
        recipes.append(Recipe(sources or [Source(min(block, len(have) - 1), slice(0))], first_row))
        first_row += count
    return gather("recut", stream, recipes, (have, want))


def without_empty(counts: Counts) -> Counts:
    """Sizes with no zero among them, unless that is all there is: Dask mishandles such chunks."""
    return tuple(count for count in counts if count) or (0,)
