"""Build a list's streams from files. Tasks hold paths and byte ranges, never data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import itemgetter

import numpy as np
import pyarrow as pa
from dask.tokenize import tokenize

from daskops.arrow.columns import unify_fields
from daskops.arrow.target import Request, Target, resolve_target
from daskops.io.discover import partition_values
from daskops.io.handle import Fetched, opened
from daskops.io.plan import BlockPlan, in_parallel, plan_blocks
from daskops.io.source import Group, Source
from daskops.io.store import File
from daskops.kernels.arrays import PartialShape
from daskops.kernels.block import Block, join_blocks
from daskops.ragged import streams
from daskops.ragged.recut import join, recut
from daskops.ragged.rows import Kept, Rows
from daskops.ragged.streams import Counts

Opener = Callable[[File, Request], tuple[Source, list[Group]]]

_FEW_FILES = 8  # whose footers are read sooner than a scheduler starts


@dataclass(frozen=True, repr=False)
class _Job:
    """What one task reads."""

    runs: BlockPlan
    target: Target
    first_row: int
    fetched: tuple[Fetched, ...] = ()  # for each run

    def __sizeof__(self) -> int:
        return sum(data.nbytes for parts in self.fetched for _, data in parts)


def _fetch(job: _Job) -> _Job:
    fetched = []
    for source, pieces in job.runs:
        with opened(source.file) as handle:
            handle.prefetch(part for piece in pieces for part in source.byte_ranges(piece))
            fetched.append(handle.fetched)
    return replace(job, fetched=tuple(fetched))


def _read(job: _Job, outline: bool = False) -> Block:
    blocks = []
    for (source, pieces), fetched in zip(job.runs, job.fetched or [()] * len(job.runs)):
        with opened(source.file, source.layout.name, fetched) as handle:
            block = (source.read_outline if outline else source.read)(handle, pieces, job.target)
            planned = [piece.items for piece in pieces if piece.items is not None]
            if len(planned) == len(pieces) and sum(planned) != len(block.values):
                raise ValueError(
                    f"from row {pieces[0].group.first_row + pieces[0].skip} on, column "
                    f"{source.layout.name!r} "
                    f"has {len(block.values)} values where its metadata promised {sum(planned)}"
                )
        blocks.append(block)
    nothing = Block(np.empty((0, *job.target.inner), job.target.dtype), np.empty(0, np.int64))
    return replace(join_blocks(blocks or [nothing]), first_row=job.first_row)


def _read_kept(job: _Job, fields: Sequence[pa.Field]) -> tuple[pa.Array, ...]:
    runs = []
    for source, pieces in job.runs:
        with opened(source.file) as handle:
            runs.append(source.read_kept(handle, [piece.group for piece in pieces], fields))
    return tuple(map(join, zip(*runs or [[pa.nulls(0, field.type) for field in fields]])))


def _kept_field(sources: Sequence[Source], name: str) -> pa.Field:
    fields = [
        (source.file.label, source.kept[name][1]) for source in sources if name in source.kept
    ]
    if lacking := [source for source in sources if name not in source.kept]:
        values = partition_values([source.file for source in lacking], name)
        if values is None:
            label = next(s.file.label for s in lacking if partition_values([s.file], name) is None)
            raise ValueError(f"{label}: there is no column or partition key {name!r} to keep")
        for source, value in zip(lacking, values):
            source.partition[name] = value
        fields.append((lacking[0].file.label, pa.field(name, values.type)))
    return unify_fields(fields)


def _kept_columns(
    jobs: Sequence[_Job], fields: list[pa.Field], counts: Counts, token: str
) -> dict[str, Kept]:
    """Kept columns are decoded a whole group at a time, and then cut where the values are."""
    firsts = [job for job in jobs if not job.runs or not job.runs[0].pieces[0].skip]
    have = tuple(
        sum(piece.group.rows for run in job.runs for piece in run.pieces) for job in firsts
    )
    tables = streams.from_calls("read-kept", token, ((_read_kept, job, fields) for job in firsts))
    return {
        field.name: Kept.of_arrow(
            recut(streams.apply("kept", itemgetter(i), tables), have, counts), field
        )
        for i, field in enumerate(fields)
    }


def _observe(files: Sequence[tuple[Source, list[Group]]]) -> PartialShape | None:
    for source, groups in files:
        if source.layout.dtype is not None:
            with opened(source.file, source.layout.name) as handle:
                if shape := source.observe(handle, groups):
                    return shape
    return None


def _sizes(runs: BlockPlan) -> list[tuple[int, int | None]]:
    """The (rows, items) of the blocks that one task's rows end up in."""
    pieces = [piece for run in runs for piece in run.pieces]
    known = [piece.items for piece in pieces if piece.items is not None]
    whole = sum(piece.rows for piece in pieces), sum(known) if len(known) == len(pieces) else None
    return list(pieces[0].parts) if pieces and pieces[0].parts else [whole]


def read_files(
    label: str,
    files: list[File],
    open_file: Opener,
    request: Request,
    blocksize: int,
    known_sizes: bool,
) -> Rows:
    if len(files) <= (_FEW_FILES if files[0].store.is_local else 1):
        described = [open_file(file, request) for file in files]
    else:
        described = in_parallel("read-footers", open_file, [(file, request) for file in files])
    for (source, _), file in zip(described, files):
        source.file = file  # not the copy that came back from a worker, with a store of its own
    # A file with no rows has no say in the type, unless all are so.
    described = [pair for pair in described if pair[1]] or described
    sources = [source for source, _ in described]
    if len(names := {source.layout.name: source.file.label for source in sources}) > 1:
        (one, here), (other, there), *_ = names.items()
        raise ValueError(
            f"the list column is {one!r} in {here} and {other!r} in {there}; pass column="
        )
    layouts = {source.file.label: source.layout for source in sources}
    target = resolve_target(layouts, request, lambda: _observe(described))
    fields = [_kept_field(sources, name) for name in request.keep]

    plans = plan_blocks(described, target, blocksize, known_sizes) or [()]
    sizes = [_sizes(runs) for runs in plans]
    have = tuple(sum(rows for rows, _ in parts) for parts in sizes)
    jobs = [
        _Job(runs, target, first_row) for runs, first_row in zip(plans, accumulate(have, initial=0))
    ]
    token = tokenize(
        "\0".join(file.token for file in files), open_file, request, blocksize, known_sizes
    )
    has_outline = bool(plans[0]) and all(
        group.divisible for _, groups in described for group in groups
    )
    if has_outline and not all(file.store.is_local for file in files):
        # Lengths and values share one download: a request for each page's levels would be slower.
        for_data = for_outline = streams.from_calls("fetch", token, ((_fetch, job) for job in jobs))
    else:
        # A copy of the plan for each, or Dask would not fuse it into the tasks that read.
        for_data, for_outline = (streams.from_objects("plan", jobs, (token, n)) for n in range(2))
    data = streams.apply(label, _read, for_data)
    outline = (
        streams.apply("read-lengths", _read, for_outline, outline=True) if has_outline else None
    )
    row_counts, item_counts = zip(*(part for parts in sizes for part in parts))
    rows = Rows(
        data,
        target.dtype,
        target.length,
        target.inner,
        have,
        None,
        outline,
        name=sources[0].layout.name,
    )
    return replace(
        rows.recut(row_counts),
        item_counts=None if None in item_counts else item_counts,
        columns=_kept_columns(jobs, fields, row_counts, token) if fields else {},
    )
