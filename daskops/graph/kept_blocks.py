"""Decide which blocks that may not repeat a computation needs kept, and keep them."""

import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import dask
import dask.array as da
from dask.optimization import cull

from daskops.graph import kept_streams, repeatability, spill, streams
from daskops.graph.cluster import current_client
from daskops.graph.kept_streams import Kept
from daskops.graph.layers import OBJECTS, as_objects, may_optimise
from daskops.graph.streams import Stream, boxed


def start_keeping(wanted: Mapping[Kept, Sequence[int]]) -> list[da.Array]:
    """Start to keep some blocks in the cluster's memory."""
    stamped = [
        as_objects(
            streams.apply(kept.label, kept_streams.stamp, kept, token=uuid.uuid4().hex), blocks
        )
        for kept, blocks in wanted.items()
    ]
    return list(dask.persist(*stamped, optimize_graph=may_optimise(*stamped)))


def blocks_of(persisted: da.Array) -> list[Any]:
    return [persisted.dask[key] for key in persisted.__dask_keys__()]


def _make_copies(wanted: Mapping[Kept, Sequence[int]], is_relied_on: bool) -> None:
    """Keep some blocks of some streams, in one computation."""
    with ExitStack() as on_failure:
        if current_client() is None:
            folders = [spill.new_folder() for _ in wanted]
            on_failure.callback(kept_streams.discard, folders)
            places = [[folder] * len(blocks) for folder, blocks in zip(folders, wanted.values())]
            sums = [
                as_objects(
                    streams.apply(kept.label, boxed, kept_streams.saved(kept, folder)), blocks
                )
                for folder, (kept, blocks) in zip(folders, wanted.items())
            ]
        else:
            persisted = start_keeping(wanted)
            places = list(map(blocks_of, persisted))
            sums = [array.map_blocks(_checksum_of, meta=OBJECTS) for array in persisted]
            on_failure.callback(kept_streams.discard, list(chain(*places)))
        checksums = dask.compute(*sums, optimize_graph=may_optimise(*sums))
        on_failure.pop_all()
    for (kept, blocks), where, of_blocks in zip(wanted.items(), places, checksums):
        if (copy := kept.copy) is not None:
            copy.add(dict(zip(blocks, where)))
        if is_relied_on:
            kept.checksums.update(zip(blocks, of_blocks))


def _checksum_of(stamped: kept_streams.Stamped) -> Any:
    return boxed(stamped.checksum)


def _uses(stream: Stream, blocks: Iterable[int]) -> tuple[dict[Any, Any], Counter[Any]]:
    """The tasks that some blocks need, and for each whether one block needs it, or two or more."""
    array = as_objects(stream)
    ends = [(array.name, block) for block in blocks]
    tasks, needs = cull(dict(array.dask), ends)
    uses: Counter[Any] = Counter()
    for end in ends:
        seen, waiting = {end}, [end]
        while waiting:
            if uses[key := waiting.pop()] < 2:
                uses[key] += 1
                waiting += (new := set(needs[key]) - seen)
                seen |= new
    return tasks, uses


def _is_indivisible(kept: Kept) -> bool:
    """Whether blocks of a user's graph agree with each other only if they are computed at once."""
    if not kept.origins:
        return False
    if len(kept_streams.relatives(kept.origins)) > 1:
        return True
    tasks, uses = _uses(kept.inputs[0], range(kept.count))
    return bool(repeatability.suspects_in([tasks[key] for key, count in uses.items() if count > 1]))


def keep_with_relatives(kept: Kept) -> None:
    """Those that were kept earlier are computed again, which shows whether they still agree."""
    copies = kept_streams.relatives(kept.origins)
    for copy in copies:
        copy.places.clear()
    _make_copies({copy.stream: range(copy.stream.count) for copy in copies}, True)


def keep(stream: Stream, blocks: Sequence[int], least_uses: int, is_relied_on: bool) -> None:
    """Keep what may not repeat, where at least so many of the blocks need it."""

    def lacking(kept: Kept) -> list[int]:
        have = {block for block in kept.places() if block in kept.checksums or not is_relied_on}
        return [block for block in range(kept.count) if block not in have]

    if unsettled := [
        kept for kept in kept_streams.kept_behind(stream) if kept.copy and lacking(kept)
    ]:
        uses = _uses(stream, blocks)[1]
    # Their names in that graph, which change as they are kept.
    for kept, name in [(kept, kept_streams.as_it_stands(kept).name) for kept in unsettled]:
        needed = [block for block in lacking(kept) if uses[name, block]]
        if needed and _is_indivisible(kept):
            keep_with_relatives(kept)
        elif needed := [block for block in needed if uses[name, block] >= least_uses]:
            _make_copies({kept: needed}, is_relied_on)
