"""Decide which rows each task reads: measure the groups, split large ones, merge small ones."""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

from daskops.arrow.target import Target
from daskops.io.handle import naming, opened
from daskops.io.source import Group, Piece, Source
from daskops.kernels.cuts import Budget, group_sizes
from daskops.ragged import streams

_MOST_TASKS = 256
_FEW_GROUPS, _FEW_ROWS = 64, 10**6  # whose mapped offsets are read sooner than a scheduler starts


class Run(NamedTuple):
    """Neighbouring pieces of one file."""

    source: Source
    pieces: tuple[Piece, ...]


BlockPlan = tuple[Run, ...]


class _Batch:
    """Calls for one task, kept from Dask's search for keys in lists and tuples."""

    def __init__(self, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> None:
        self.function, self.jobs = function, jobs

    def __call__(self) -> list[Any]:
        return [self.function(*job) for job in self.jobs]


def in_parallel(
    label: str, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]
) -> list[Any]:
    """``function(*job)`` for each job, on the current scheduler."""
    if not jobs:
        return []
    size = min(-(-len(jobs) // _MOST_TASKS), 1000)
    calls = [(_Batch(function, jobs[start : start + size]),) for start in range(0, len(jobs), size)]
    return [
        result
        for batch in streams.collect(streams.from_calls(label, uuid.uuid4().hex, calls))
        for result in batch
    ]


def _budget(group: Group, target: Target, blocksize: int) -> Budget:
    return Budget(blocksize, target.item_bytes, 8 + group.kept_bytes / group.rows)


def _items(source: Source, group: Group, target: Target) -> tuple[int | None, int]:
    """The group's items if they are known without reading it, and a guess in any case."""
    if target.length is not None:
        return (group.rows * target.length,) * 2
    if group.items is not None:
        return (group.items // target.ratio(source.layout),) * 2
    stored = source.layout.dtype
    widening = (
        target.dtype.itemsize
        / (stored.itemsize if stored else 1)
        / (2 if target.paired or source.layout.parts else 1)
    )
    return None, int(group.value_bytes * widening / max(target.item_bytes, 1))


def _without_reading(
    source: Source, group: Group, target: Target, blocksize: int, known_sizes: bool
) -> Piece | None:
    """The group as one piece, or None if it has to be measured first."""
    items, guess = _items(source, group, target)
    parts = min(_budget(group, target, blocksize).parts(group.rows, guess), group.rows)
    if parts == 1:
        return None if items is None and known_sizes else Piece(group, 0, group.rows, items)
    if group.divisible or (known_sizes and target.length is None):
        return None
    with naming(source.file.label):
        source.limits.check("block", guess * target.item_bytes + 8 * group.rows)
    counts = [
        stop - start for start, stop in pairwise(group.rows * i // parts for i in range(parts + 1))
    ]
    return Piece(
        group,
        0,
        group.rows,
        items,
        parts=tuple((n, target.length and n * target.length) for n in counts),
    )


def _measure(
    source: Source, groups: Sequence[Group], target: Target, blocksize: int
) -> list[list[Piece]]:
    with opened(source.file, source.layout.name) as handle:
        return source.measure(
            handle, groups, target, [_budget(g, target, blocksize) for g in groups]
        )


def _split_by(items: Sequence[Any], sizes: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    remaining = iter(items)
    return (tuple(islice(remaining, size)) for size in sizes)


def _pieces(
    files: Sequence[tuple[Source, list[Group]]], target: Target, blocksize: int, known_sizes: bool
) -> list[list[Piece]]:
    """Each file's pieces."""
    ready = [
        [_without_reading(source, group, target, blocksize, known_sizes) for group in groups]
        for source, groups in files
    ]
    jobs = []
    for (source, groups), pieces in zip(files, ready):
        waiting = [group for group, piece in zip(groups, pieces) if piece is None]
        sizes = group_sizes([group.value_bytes for group in waiting], max(2 * blocksize, 2**20))
        jobs += [(source, some, target, blocksize) for some in _split_by(waiting, sizes)]
    rows = [g.rows if source.is_mapped(g) else math.inf for source, some, *_ in jobs for g in some]
    if len(rows) <= _FEW_GROUPS and sum(rows) <= _FEW_ROWS:
        results = [_measure(*job) for job in jobs]
    else:
        results = in_parallel("measure", _measure, jobs)
    measured = (pieces for job in results for pieces in job)
    return [
        [one for piece in pieces for one in ([piece] if piece else next(measured))]
        for pieces in ready
    ]


def _weight(source: Source, piece: Piece, target: Target) -> float:
    items = _items(source, piece.group, target)[1] if piece.items is None else piece.items
    weight = _budget(piece.group, target, 1).weigh(piece.rows, items)
    if weight > source.limits.block:
        with naming(source.file.label):
            source.limits.check("block", weight)
    return weight


def plan_blocks(
    files: Sequence[tuple[Source, list[Group]]], target: Target, blocksize: int, known_sizes: bool
) -> list[BlockPlan]:
    blocks: list[list[tuple[Source, Piece]]] = []
    total, is_open = 0.0, False
    for (source, _), pieces in zip(files, _pieces(files, target, blocksize, known_sizes)):
        weights = [_weight(source, piece, target) for piece in pieces]
        # Joining two files costs a copy, which is spared if both make fair blocks alone.
        is_open = is_open and min(total, sum(weights)) < blocksize / 3
        for piece, weight in zip(pieces, weights):
            is_whole = piece.rows == piece.group.rows and not piece.parts
            if not (is_open and is_whole and total + weight / 2 <= blocksize):
                blocks.append([])
                total = 0.0
            blocks[-1].append((source, piece))
            total, is_open = total + weight, is_whole
    return [tuple(_runs(block)) for block in blocks]


def _runs(block: list[tuple[Source, Piece]]) -> Iterator[Run]:
    for _, entries in groupby(block, key=lambda entry: id(entry[0])):
        sources, pieces = zip(*entries)
        yield Run(sources[0], pieces)
