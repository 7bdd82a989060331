"""Feed padded, shuffled batches to a training loop."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from daskops.arrow.columns import to_numpy_or_objects
from daskops.kernels import within_rows
from daskops.kernels.arrays import NDArray, offsets_of
from daskops.ragged.iterate import windows, with_kept
from daskops.ragged.recut import join, take
from daskops.ragged.rows import Rows


class Batch(NamedTuple):
    """What `batches` yields."""

    values: NDArray
    """The rows, padded to the longest in the batch: ``(rows, longest, *inner)``."""
    lengths: NDArray
    """Each row's length before padding."""
    columns: dict[str, NDArray]
    """The kept columns, by name."""


def _share(
    counts: Sequence[int], order: list[int], start: int, stop: int
) -> dict[int, slice | None]:
    """The part of each block that falls between two rows, with the blocks put in `order`."""
    share: dict[int, slice | None] = {}
    for block, first in zip(order, offsets_of([counts[block] for block in order]).tolist()):
        low, high = max(start - first, 0), min(stop - first, counts[block])
        if low < high:
            share[block] = None if high - low == counts[block] else slice(low, high)
    return share


def _shard_sizes(own: int, total: int, ranks: int, size: int, drop_last: bool) -> list[int]:
    """Batch sizes for a rank with `own` rows, such that every rank has as many batches."""
    if drop_last:
        return [size] * (total // ranks // size)
    sizes = [size] * (own // size) + [own % size] * (own % size > 0)
    if len(sizes) < -(-total // (ranks * size)):  # other ranks have one row, and one batch, more
        last = sizes.pop() if sizes else None
        sizes += [0] if last is None else [last - last // 2, last // 2]
    return sizes


class _Pool:
    """The rows in memory, and the order in which they leave."""

    def __init__(
        self, bundles: Sequence[Sequence[Any]], random: np.random.Generator | None
    ) -> None:
        self.items = [join(parts) for parts in zip(*bundles)]
        self.block = self.items[0]
        self.starts = offsets_of(self.block.lengths)
        self.kept = [
            c if isinstance(c, np.ndarray) else to_numpy_or_objects(c) for c in self.items[1:]
        ]
        self.order = (
            np.arange(len(self.block)) if random is None else random.permutation(len(self.block))
        )

    def leftovers(self) -> list[Any]:
        return [take(item, self.order) for item in self.items]

    def pop(self, size: int, names: Sequence[str], fill: NDArray) -> Batch:
        chosen, self.order = self.order[:size], self.order[size:]
        lengths = self.block.lengths[chosen]
        longest = int(lengths.max(initial=0))
        values = within_rows.pad(self.block.values, self.starts[chosen], lengths, longest, fill)
        return Batch(
            values, lengths, {name: entries[chosen] for name, entries in zip(names, self.kept)}
        )


def batches(
    rows: Rows,
    size: int,
    seed: Any,
    fill: NDArray,
    drop_last: bool,
    shard: tuple[int, int] | None,
    mix: int,
) -> Iterator[Batch]:
    # Every rank draws the same order of blocks, and then its own order of rows.
    random = None if seed is None else np.random.default_rng(seed)
    order = (
        list(range(rows.block_count))
        if random is None
        else random.permutation(rows.block_count).tolist()
    )
    share: dict[int, slice | None] = dict.fromkeys(order)
    sizes: Iterator[int] = repeat(size)
    if shard is not None:
        (rank, ranks), counts = shard, rows.known_row_counts("shard=")
        start, stop = (sum(counts) * edge // ranks for edge in (rank, rank + 1))
        share = _share(counts, order, start, stop) or {0: slice(0)}
        sizes = iter(_shard_sizes(stop - start, sum(counts), ranks, size, drop_last))
        random = random and random.spawn(ranks)[rank]

    def generate() -> Iterator[Batch]:
        names, selectors = list(rows.columns), iter(share.values())
        wanted = next(sizes, None)
        leftovers: list[list[Any]] = []
        for window in windows(with_kept(rows, "batches"), list(share), mix):
            arrived = [
                [take(item, own) for item in bundle] for bundle, own in zip(window, selectors)
            ]
            pool = _Pool([*leftovers, *arrived], random)
            while wanted is not None and len(pool.order) >= wanted:
                yield pool.pop(wanted, names, fill)
                wanted = next(sizes, None)
            leftovers = [pool.leftovers()]
        if shard is None and not drop_last and len(pool.order):
            yield pool.pop(size, names, fill)

    return generate()
